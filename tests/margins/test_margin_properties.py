"""Every registered margin, and a sample of wrapped ones, gets these tests."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats
from support import assert_derivatives, shapes_of

from copmodels import InputError, margins

WRAPPED = ["zero_inflated_gamma", "zero_inflated_normal", "zero_one_inflated_beta", "one_inflated_mbur"]
WRAPPED += ["zero_inflated_negbin", "zero_truncated_poisson", "zero_truncated_negbin"]
WRAPPED += ["hurdle_negbin", "hurdle_lognormal"]
NAMES = [name for name, family in margins.REGISTRY.items() if family.is_likelihood] + WRAPPED
LEVELS = np.array([1e-7, 0.02, 0.3, 0.55, 0.8, 0.97, 1 - 1e-7])


@pytest.fixture(params=NAMES, scope="module")
def margin(request):
    return margins.get(request.param)


def values(margin, location=0.3):
    first = margin.parameters[0]
    return [first.natural(first.from_predictor(location)), *shapes_of(margin)]


@settings(max_examples=8)
@given(location=st.floats(-1, 1))
def test_derivatives_match_finite_differences(margin, location):
    params = values(margin, location)
    observed = margins.Observed(margin.ppf(LEVELS[1:-1], *params))
    free = [(p, value) for p, value in zip(margin.parameters, params) if not p.is_given]
    etas = [np.full(5, p.to_predictor(p.working(value))) for p, value in free]

    def terms(*etas):
        working = [p.from_predictor(eta) for p, eta in zip(margin.parameters, etas)]
        own, span = margin.observe(observed, working + params[len(free) :], True)
        return own + 0.7 * span.upper - 0.2 * span.lower

    assert_derivatives(terms, *etas)


def test_the_distribution_has_mass_one_and_the_stated_moments(margin):
    params = values(margin)
    atoms = np.arange(400.0) if margin.support.discrete else np.array(getattr(margin, "at", ()), dtype=float)

    def moment(k):
        mass = np.sum(atoms**k * margin.pdf(atoms, *params))
        if margin.support.discrete:
            return mass
        ends = [margin.support.low, margin.support.high]
        cuts = np.unique([*ends, *margin.ppf([0, *LEVELS, 1], *params), *atoms, params[0]])
        return mass + sum(
            integrate.quad(lambda y: y**k * margin.pdf(y, *params) * (y not in atoms), a, b)[0]
            for a, b in zip(cuts, cuts[1:])
        )

    assert moment(0) == pytest.approx(1, abs=1e-7)
    assert margin.mean(*params) == pytest.approx(moment(1), abs=1e-6)
    assert margin.var(*params) == pytest.approx(moment(2) - moment(1) ** 2, abs=1e-6)


def test_quantiles_invert_the_cdf(margin):
    params = values(margin)
    y = margin.ppf(LEVELS, *params)
    np.testing.assert_allclose(margin.ppf(margin.cdf(y, *params), *params), y, rtol=1e-6, atol=1e-12)
    if margin.is_continuous:
        np.testing.assert_allclose(margin.cdf(y, *params), LEVELS, rtol=1e-8)
    else:
        assert np.all(margin.cdf(y, *params) >= LEVELS * (1 - 1e-8))
        assert np.all(margin.cdf(y - 1e-9, *params) <= LEVELS * (1 + 1e-8))


def test_draws_follow_the_cdf(margin):
    params = values(margin)
    draws, cuts = margin.rvs(*params, size=20_000, rng=1), margin.ppf(LEVELS, *params)
    assert np.abs((draws[:, None] <= cuts).mean(axis=0) - margin.cdf(cuts, *params)).max() < 0.012


def test_the_ends_of_the_line_have_no_mass(margin):
    params = values(margin)
    assert margin.cdf([-np.inf, np.inf], *params).tolist() == [0, 1]
    assert margin.pdf([-np.inf, np.inf], *params).tolist() == [0, 0]
    assert np.isnan(margin.ppf(np.nan, *params))


@pytest.mark.parametrize("name", ["mbur", "kumaraswamy", "ald"])
@pytest.mark.parametrize("q", [0.05, 0.5, 0.9])
def test_the_first_parameter_is_the_quantile(name, q):
    margin = margins.get(name, q=q)
    params = values(margin)
    assert margin.ppf(q, *params) == pytest.approx(params[0], rel=1e-12)


def test_tails_past_the_range_of_floats():
    mpmath = pytest.importorskip("mpmath")
    mpmath.mp.dps = 40
    cases = [
        (margins.Gamma().logsf(2000, 2, 0.5), mpmath.gammainc(4, 4000, mpmath.inf, regularized=True)),
        (margins.Gamma().logcdf(0.01, 2, 0.05), mpmath.gammainc(400, 0, 2, regularized=True)),
        (margins.Beta().logcdf(0.01, 0.5, 900), mpmath.betainc(450, 450, 0, 0.01, regularized=True)),
        (margins.Poisson().logcdf(3, 2000), mpmath.gammainc(4, 2000, mpmath.inf, regularized=True)),
        (
            margins.StudentT().logsf(300, 0, 1, 400),
            mpmath.betainc(200, 0.5, 0, 400 / 90400, regularized=True) / 2,
        ),
    ]
    for found, exact in cases:
        assert found == pytest.approx(float(mpmath.log(exact)), rel=1e-10)
        assert found < -745


def test_point_masses_match_their_definition():
    inflated = margins.get("zero_one_inflated_beta")
    np.testing.assert_allclose(
        inflated.pdf([0, 0.4, 1], 0.3, 10, 0.2, 0.5), [0.2, 0.4 * stats.beta.pdf(0.4, 3, 7), 0.4]
    )
    assert margins.get("zero_truncated_poisson").pdf(2, 1.5) == pytest.approx(
        stats.poisson.pmf(2, 1.5) / (1 - np.exp(-1.5))
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: margins.get("gama"), "Did you mean 'gamma'"),
        (lambda: margins.get("mbur", link="logti"), "Did you mean 'logit'"),
        *[(lambda q=q: margins.get("mbur", q=q), "between 0 and 1") for q in (0, 1, 50, np.nan)],
        (lambda: margins.get("gamma", q=0.3), "does not model a quantile"),
        (lambda: margins.get("zero_truncated_gamma"), "count margin"),
        (lambda: margins.Normal().logpdf(0, 1), "mu, sigma"),
        (lambda: margins.Normal().logpdf(0, 1, -1), "sigma"),
        (lambda: margins.Normal().ppf(2, 0, 1), "between 0 and 1"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_an_ordinal_margin_takes_any_number_of_cut_points():
    found = margins.get("ordinal", link="probit").pdf([0, 1, 2, 3, 4], 0.5, -1, 0, 1)
    np.testing.assert_allclose(found, np.diff(stats.norm.cdf([-np.inf, -1, 0, 1, np.inf, np.inf], 0.5)))
    assert margins.Poisson().pdf([0, 1], 0).tolist() == [1, 0]
