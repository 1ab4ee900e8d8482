import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats
from support import assert_derivatives

from copmodels.numerics import special as stable
from copmodels.numerics import tails
from copmodels.numerics.jet import variable
from copmodels.numerics.quantile import quantile_regression
from copmodels.numerics.ranks import dominance_counts, rank_log_odds

UFUNCS = [np.exp, np.expm1, np.log, np.log1p, np.sqrt, np.square, np.abs, np.tanh, np.arctanh, np.arcsinh]
UFUNCS += [np.sinh, np.arctan, np.sin, np.cos, special.expit, special.gammaln, special.ndtr, special.log_ndtr]
OWN = [stable.softplus, stable.log_softplus, stable.odds_of_hazard, stable.log_exprel, stable.log_mills]


@pytest.mark.parametrize("function", UFUNCS)
def test_numpy_functions_take_jets(function):
    assert_derivatives(lambda x, y: function(x * y) / y**1.5 + 2**x - x**y, [0.2, 0.9], [0.5, 0.7])


@pytest.mark.parametrize("function", OWN)
def test_stable_functions_across_their_branches(function):
    assert_derivatives(function, [-900, -41, -39, -11, -1, -0.04, 0, 0.06, 3, 5])


@settings(max_examples=40)
@given(st.integers(1, 70), st.integers(2, 100), st.integers(0, 10**6))
def test_counts_and_ranks_match_brute_force(n, distinct, seed):
    rng = np.random.default_rng(seed)
    u, v = rng.integers(distinct, size=(2, 3, n)).astype(float)
    below = (u[:, None, :] <= u[:, :, None]) & (v[:, None, :] <= v[:, :, None])
    np.testing.assert_array_equal(dominance_counts(u, v), below.sum(axis=2))
    weights = rng.integers(1, 4, n)
    expected = stats.rankdata(np.repeat(u[0], weights))[np.cumsum(weights) - 1] / (weights.sum() + 1)
    np.testing.assert_allclose(special.expit(rank_log_odds(u[0], weights)), expected)


@pytest.mark.parametrize("q", [0.05, 0.5, 0.8])
def test_quantile_regression_solves_the_linear_programme(q):
    rng = np.random.default_rng(0)
    x = np.c_[np.ones(120), rng.normal(size=(120, 3))]
    y, weights = (
        x.sum(axis=1) + rng.standard_t(2, (3, 120)),
        rng.uniform(0, 2, (3, 120)) * (rng.random((3, 120)) > 0.3),
    )
    for found, own, w in zip(quantile_regression(y, x, q, weights, np.zeros((4, 4))), y, weights):
        bounds = [(None, None)] * 4 + [(0, None)] * 240
        exact = optimize.linprog(
            np.r_[np.zeros(4), q * w, (1 - q) * w],
            A_eq=np.c_[x, np.eye(120), -np.eye(120)],
            b_eq=own,
            bounds=bounds,
        )
        np.testing.assert_allclose(found, exact.x[:4], atol=1e-8)


@pytest.mark.parametrize(("a", "b"), [(0.05, 0.3), (5, 5), (3, 1), (2, 1900), (900, 1000), (40, 3000)])
def test_the_beta_distribution_function(a, b):
    levels = np.array([1e-9, 0.01, 0.3, 0.45, 0.5, 0.55, 0.7, 0.99])
    odds = special.logit(stats.beta.ppf(levels, a, b))
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(tails.beta_log_odds(odds, a, b), special.logit(levels), atol=1e-10)
    spread = np.sqrt(1 / a + 1 / b)

    def shifted(z, log_a, log_b):
        return tails.beta_log_odds(
            odds + spread * (z + log_a - log_b), a * np.exp(spread * log_a), b * np.exp(spread * log_b)
        )

    assert_derivatives(shifted, 0.0, 0.0, 0.0)


@pytest.mark.parametrize("function", [tails.gamma_log_odds, tails.t_log_odds, tails.t_score])
@pytest.mark.parametrize("far", [3.0, 300.0])
def test_many_rows_at_once_equal_a_few_at_a_time(function, far):
    x, shape = np.r_[-far, np.linspace(-3, 2, 999)][None], np.array([[1.5], [4.0]])
    with np.errstate(all="ignore"):
        whole, some = (function(variable(x[:, ::step], 0, 2), variable(shape, 1, 2)) for step in (1, 37))
    np.testing.assert_allclose(whole.value[:, ::37], some.value, rtol=1e-11, atol=1e-11)
    for key in some.hess:
        np.testing.assert_allclose(whole.hess[key][:, ::37], some.hess[key], rtol=1e-5, atol=1e-5)
