"""Every registered copula, and each kind of rotation, gets these tests."""

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats
from support import assert_derivatives

from copmodels import InputError, copulas
from copmodels.copulas.rectangles import log_dependence, log_pair_probability
from copmodels.numerics.quadrature import tanh_sinh
from copmodels.numerics.span import Span

NAMES = [name for name in copulas.REGISTRY if name != "independence"]
NAMES += ["clayton90", "gumbel180", "joe270", "bb790", "clayton_signed", "gumbel_signed", "joe_signed"]
NAMES += ["tawn90", "tawn180"]
MANY = [name for name in NAMES if copulas.get(name).max_dim > 2]
GRID = np.array([(u, v) for u in (1e-4, 0.2, 0.6, 0.995) for v in (0.003, 0.35, 0.9)])


@pytest.fixture(params=NAMES, scope="module")
def copula(request):
    return copulas.get(request.param)


def predictors(copula, first=0.6):
    return [
        {"df": 1.5, "delta": -0.3, "psi1": 0.2, "psi2": 1.6}.get(p.name, first) for p in copula.parameters
    ]


def values(copula, first=0.6):
    return [p.from_predictor(eta) for p, eta in zip(copula.parameters, predictors(copula, first))]


@pytest.mark.parametrize(
    "kinds", ["point point", "point interval", "interval point", "interval interval", "far far"]
)
@settings(max_examples=3)
@given(first=st.sampled_from([-0.8, 0.3, 1.1]))
def test_derivatives_match_finite_differences(copula, kinds, first):
    def terms(u, v, *etas):
        spans = [
            Span.point(x)
            if kind == "point"
            else Span(x + 12 * side, x + 12 * side + 0.8)
            if kind == "far"
            else Span(x, x + 0.8)
            for x, kind, side in zip((u, v), kinds.split(), (1, -1))
        ]
        return log_dependence(copula, spans, [p.from_predictor(e) for p, e in zip(copula.parameters, etas)])

    assert_derivatives(terms, [-2.0, 0.3, 1.0], [-1.0, 0.4, -0.5], *predictors(copula, first))


@pytest.mark.parametrize("dim", [3, 9])
@pytest.mark.parametrize("name", MANY)
def test_derivatives_in_more_dimensions(name, dim):
    copula = copulas.get(name).for_responses([str(j) for j in range(dim)])
    rng = np.random.default_rng(dim)
    etas = np.array(predictors(copula, 0.4))[:, None] + rng.uniform(-0.2, 0.2, (len(copula.parameters), 2))

    def terms(*args):
        return copula.log_density(
            args[:dim], *[p.from_predictor(e) for p, e in zip(copula.parameters, args[dim:])]
        )

    assert_derivatives(terms, *rng.normal(size=(dim, 2)), *etas)


def test_the_density_integrates_to_the_h_function_and_that_to_the_cdf(copula):
    params, rule = values(copula), tanh_sinh(1 / 16, 3.0)
    nodes = special.expit(rule.nodes)
    for u, v in [(0.3, 0.7), (0.8, 0.4), (0.5, 1.0)]:
        line = np.column_stack([np.full_like(nodes, u), v * nodes])
        assert v * copula.pdf(line, *params) @ rule.weights == pytest.approx(
            copula.hfunc([u, v], *params), abs=1e-8
        )
        assert v * copula.hfunc(line, *params, given=1) @ rule.weights == pytest.approx(
            copula.cdf([u, v], *params), abs=1e-8
        )
    assert (copula.hfunc([0.5, 1], *params), copula.cdf([0.5, 1], *params)) == pytest.approx((1, 0.5))
    assert copula.cdf([[0, 0.4], [1, 1]], *params).tolist() == [0, 1]


@pytest.mark.parametrize("first", [-0.8, 0.6, 1.5])
def test_inverses_round_trip(copula, first):
    params = values(copula, first)
    v = copula.hinv(GRID, *params)
    np.testing.assert_allclose(copula.hfunc(np.c_[GRID[:, 0], v], *params), GRID[:, 1], rtol=1e-7)
    u = copula.hinv(GRID, *params, given=1)
    np.testing.assert_allclose(copula.hfunc(np.c_[u, GRID[:, 1]], *params, given=1), GRID[:, 0], rtol=1e-7)
    assert copula.tau_inverse(copula.tau(*params), *params[1:]) == pytest.approx(params[0], rel=1e-7)


def test_samples_have_each_rows_tau(copula):
    low, high = values(copula, -0.5), values(copula, 1.2)
    u = copula.rvs(*[np.repeat(pair, 6000) for pair in zip(low, high)], rng=2)
    for half, params in ((u[:6000], low), (u[6000:], high)):
        assert stats.kendalltau(*half.T).statistic == pytest.approx(copula.tau(*params), abs=0.03)
        assert np.mean(np.all(half <= (0.2, 0.7), axis=1)) == pytest.approx(
            copula.cdf([0.2, 0.7], *params), abs=0.015
        )
    assert min(stats.kstest(column, "uniform").pvalue for column in u.T) > 1e-3


@pytest.mark.parametrize("name", MANY)
def test_samples_in_more_dimensions_follow_the_cdf(name):
    copula = copulas.get(name)
    params, corner = values(copula), [0.5, 0.8, 0.6, 0.9]
    u = copula.rvs(*params, size=40_000, dim=4, rng=3)
    assert np.mean(np.all(u <= corner, axis=1)) == pytest.approx(copula.cdf(corner, *params), abs=0.008)


def test_the_limit_at_independence_is_continuous(copula):
    limits = [
        25.0
        if p.above and p.name == "df"
        else -25.0
        if "Copula" in p.below.title() or p.below == "independence"
        else 1e-10
        for p in copula.parameters
    ]
    params = [p.from_predictor(eta) for p, eta in zip(copula.parameters, limits)]
    np.testing.assert_allclose(copula.logpdf(GRID, *params), 0, atol=1e-7)
    np.testing.assert_allclose(copula.cdf(GRID, *params), GRID.prod(axis=1), atol=1e-8)
    assert copula.tau(*params) == pytest.approx(0, abs=1e-8)


def test_tau_of_many_rows_equals_tau_of_each(copula):
    theta, *rest = values(copula, np.linspace(-2.0, 2.5, 200))
    some = np.array([copula.tau(value, *rest) for value in theta[::40]])
    np.testing.assert_allclose(copula.tau(theta, *rest)[::40], some, atol=1e-7)


def test_a_correlation_matrix_gives_scipys_density():
    matrix, u = (
        np.array([[1, 0.6, -0.3], [0.6, 1, 0.2], [-0.3, 0.2, 1]]),
        np.array([[0.1, 0.7, 0.4], [0.99, 0.5, 0.02]]),
    )
    z = stats.t.ppf(u, 4)
    expected = stats.multivariate_t(shape=matrix, df=4).logpdf(z) - stats.t.logpdf(z, 4).sum(axis=1)
    np.testing.assert_allclose(copulas.get("t").logpdf(u, matrix, 4), expected)
    expected = stats.multivariate_normal(cov=matrix).cdf(stats.norm.ppf(u))
    np.testing.assert_allclose(copulas.get("gaussian").cdf(u, matrix), expected, atol=1e-4)


@pytest.mark.parametrize(
    "ends", [(30, 31, 29, 33), (-40, -39, 25, 26), (0, 1e-4, 1, 1.0001), (20, np.inf, -np.inf, -20)]
)
@pytest.mark.parametrize("theta", [0.5, 6])
def test_small_rectangles_do_not_cancel(ends, theta):
    with mpmath.workdps(400):
        a, b, c, d = (1 / (1 + mpmath.exp(-mpmath.mpf(end))) for end in ends)

        def clayton(u, v):
            return (u**-theta + v**-theta - 1) ** (-1 / mpmath.mpf(theta)) if u * v else 0

        exact = float(mpmath.log(clayton(b, d) - clayton(a, d) - clayton(b, c) + clayton(a, c)))
    spans = [Span.between(*np.array(pair, dtype=float)[:, None]) for pair in (ends[:2], ends[2:])]
    with np.errstate(all="ignore"):
        assert log_pair_probability(copulas.Clayton(), *spans, [np.array(float(theta))]) == pytest.approx(
            exact, abs=1e-7
        )


@pytest.mark.parametrize(("name", "theta"), [("gumbel", 1.0), ("frank", 0.0)])
def test_derivatives_are_finite_at_exact_independence(name, theta):
    copula = copulas.get(name)
    assert_derivatives(lambda u, v, theta: copula.log_density([u, v], theta), [-1.0, 2.0], [0.5, 1.0], theta)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: copulas.get("gumble"), "Did you mean 'gumbel'"),
        (lambda: copulas.get("amh").logpdf([0.1, 0.2, 0.3], 0.5), "exactly 2"),
        (lambda: copulas.get("gumbel").cdf([0.1, 0.2], 0.5), "between 1 and inf"),
        (lambda: copulas.get("gumbel").cdf([0.1, 1.2], 2), "between 0 and 1"),
        (lambda: copulas.get("fgm").tau_inverse(0.5), "cannot reach"),
        (lambda: copulas.get("frank_signed"), "cannot switch sign"),
        (lambda: copulas.get("gaussian").rvs(-0.6, size=2, dim=3), "above -0.5"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
