"""Functions that take another way on many rows, against references that know nothing of it."""

import mpmath
import numpy as np
import pytest
from scipy import special, stats

import copmodels as cm
from copmodels.engine.data import Data
from copmodels.engine.terms import Dense
from copmodels.formula.rank import triangular_root
from copmodels.numerics import stirling, tails
from copmodels.numerics.binormal import bivariate_normal
from copmodels.numerics.jet import variable


def test_log_gamma_and_its_derivatives_on_many_rows():
    x = np.geomspace(1e-12, 1e25, 2000)
    value, first, second = stirling.log_gamma_terms(x, 2)
    np.testing.assert_allclose(value, special.gammaln(x), rtol=1e-14, atol=2e-14)
    np.testing.assert_allclose(first, special.digamma(x), rtol=1e-14, atol=1e-14)
    np.testing.assert_allclose(second, special.polygamma(1, x), rtol=1e-13)


def test_the_error_of_stirlings_approximation_keeps_its_digits():
    x = np.geomspace(1e-3, 1e9, 600)
    with mpmath.workdps(50):
        exact = [
            mpmath.loggamma(a) - (a - 0.5) * mpmath.log(a) + a - mpmath.log(2 * mpmath.pi) / 2
            for a in map(mpmath.mpf, x)
        ]
    np.testing.assert_allclose(stirling.stirling_error(x), np.array(exact, float), rtol=5e-11)


@pytest.mark.parametrize("rho", [0.0, 0.09, -0.3, 0.55, -0.8, 0.9, -0.99])
def test_the_bivariate_normal_on_many_rows(rho):
    h, k = np.random.default_rng(0).normal(0, 2.5, (2, 600))
    h[0] = 0.0

    def exact(h, k):
        def slice_at(x):
            return mpmath.npdf(x) * mpmath.ncdf((k - rho * x) / mpmath.sqrt(1 - mpmath.mpf(rho) ** 2))

        with mpmath.workdps(25):
            return float(mpmath.quad(slice_at, mpmath.linspace(-12, h, 12), method="gauss-legendre"))

    # Every other row has a correlation for which the quadrature is not used.
    found = bivariate_normal(h, k, np.where(np.arange(600) % 2, 0.97, rho))
    np.testing.assert_allclose(found[:8:2], list(map(exact, h[:8:2], k[:8:2])), rtol=0, atol=1e-15)
    np.testing.assert_allclose(found[1::2], bivariate_normal(h[1::2], k[1::2], 0.97), rtol=0, atol=1e-15)


@pytest.mark.parametrize("moving", [(1,), (2,), (0, 1), (1, 2), (0, 1, 2)])
@pytest.mark.parametrize("point", [(-0.7, 2.5, 4.0), (1.5, 2.5, 4.0), (0.2, 0.3, 7.0)])
def test_the_beta_function_has_exact_derivatives_by_any_of_its_arguments(point, moving):
    def exact(w, a, b):
        p = mpmath.betainc(a, b, 0, 1 / (1 + mpmath.exp(-w)), regularized=True)
        return mpmath.log(p / (1 - p))

    found = tails.beta_log_odds(*(variable(np.array([x]), i, 2 * (i in moving)) for i, x in enumerate(point)))
    assert set(found.grad) == set(moving)
    for by, value in [*(((i,), slope) for i, slope in found.grad.items()), *found.hess.items()]:
        with mpmath.workdps(30):
            wanted = float(mpmath.diff(exact, point, np.bincount(by, minlength=3).tolist()))
        np.testing.assert_allclose(value, wanted, rtol=1e-7, atol=1e-8)


@pytest.mark.parametrize(
    ("name", "params", "law"),
    [
        ("poisson", [1e-6], stats.poisson(1e-6)),
        ("poisson", [30.0], stats.poisson(30)),
        ("negbin", [5.0, 1000.0], stats.nbinom(1e-3, 1 / 5001)),
        ("negbin", [20.0, 0.05], stats.nbinom(20, 0.5)),
        ("binomial", [special.logit(0.999), 40.0], stats.binom(40, 0.999)),
        ("binomial", [special.logit(0.02), 40.0], stats.binom(40, 0.02)),
    ],
)
def test_both_ends_of_a_count_keep_their_tails(name, params, law):
    y = np.arange(41.0)
    with np.errstate(all="ignore"):
        found = cm.margins.get(name).span(y, *map(np.array, params)).limits()
        wanted = [np.log(law.cdf(k)) - np.log(law.sf(k)) for k in (y - 1, y)]
    for end, exact in zip(found, wanted):
        is_known = (np.abs(exact) < 600) | (y == 0)
        np.testing.assert_allclose(end[is_known], exact[is_known], rtol=1e-10, atol=1e-13)


@pytest.mark.parametrize("scale", [1.0, 1e-170, 1e170])
@pytest.mark.parametrize("centre", [0.0, 2000.0])
def test_a_long_design_is_made_orthogonal_however_it_is_conditioned(centre, scale):
    x = centre + np.random.default_rng(0).normal(size=6000)
    matrix = np.column_stack([np.ones_like(x), x * scale, x**2])
    basis = matrix @ np.linalg.inv(triangular_root(matrix, np.zeros(3)))
    np.testing.assert_allclose(basis.T @ basis, np.eye(3), atol=1e-7)


@pytest.mark.parametrize("shapes", [(0.02, 0.05), (0.4, 30.0), (3.0, 6.0), (900.0, 2.0), (700.0, 800.0)])
def test_many_beta_quantiles_are_those_of_scipy(shapes):
    x, (a, b) = np.linspace(-36, 36, 4000), shapes
    wanted = np.where(
        x < 0, special.betaincinv(a, b, special.expit(x)), special.betainccinv(a, b, special.expit(-x))
    )
    np.testing.assert_allclose(tails.beta_quantile(x, a, b), wanted, rtol=1e-10, atol=1e-300)


@pytest.mark.parametrize("level", [-2.0, 0.0, 2.0])
def test_a_wide_cross_product_takes_weights_of_either_sign(level):
    rng = np.random.default_rng(0)
    term, weights = Dense(rng.normal(size=(200, 50))), rng.normal(level, 1, (1, 150))
    x = term.matrix[50:]
    np.testing.assert_allclose(term.cross(weights, term, slice(50, 200))[0], x.T * weights @ x, atol=1e-11)


@pytest.mark.parametrize("copula", ["gaussian", "t"])
def test_many_responses_by_pair_have_the_hessian_of_their_gradient(copula):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(150, 1))
    y = x + rng.standard_t(5, (150, 1)) + rng.standard_t(5, (150, 9))
    fit = cm.CopulaRegression(y, np.column_stack([np.ones(150), x]), copula=copula).fit()._fit
    objective = fit.spec.likelihood.joint(Data(fit.spec.data.responses, rng.exponential(size=(1, 150))))
    coefs, move = (
        fit.coefs + 0.01 * rng.normal(size=(2, len(fit.coefs))),
        1e-5 * rng.normal(size=len(fit.coefs)),
    )
    change = objective(coefs + move, order=1).gradient - objective(coefs - move, order=1).gradient
    np.testing.assert_allclose(objective(coefs).hessian @ move, change / 2, rtol=1e-5, atol=1e-8)


def test_an_effect_that_is_not_straight_is_found_in_every_replicate():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    results = cm.copreg("y ~ x", {"x": x, "y": rng.poisson(np.exp(0.4 * x))}, margins="poisson").fit()
    bootstrap = results.bootstrap(399, rng=0, progress=False)
    a, b = bootstrap.draws.to_numpy().T[..., None]
    wanted = np.quantile((b * np.exp(a + b * x)).mean(axis=1), [0.025, 0.975], method="weibull")
    np.testing.assert_allclose(bootstrap.get_margeff(new={"x": x})[["lower", "upper"]], [wanted], rtol=1e-5)
