"""The Hüsler-Reiss and Tawn copulas, against derivatives of their definitions in mpmath."""

import mpmath as mp
import numpy as np
import pytest
from support import assert_exact

import copmodels as cm

POINTS = [(1e-12, 1e-12), (1e-12, 0.7), (0.3, 0.6), (0.999, 0.02), (0.9, 1 - 1e-10), (1 - 1e-10, 1 - 2e-10)]


def husler_reiss(x, y, theta):
    lean = theta / 2 * mp.log(x / y)
    return x * mp.ncdf(1 / theta + lean) + y * mp.ncdf(1 / theta - lean)


def tawn(x, y, theta, psi1, psi2):
    return (1 - psi1) * x + (1 - psi2) * y + ((psi1 * x) ** theta + (psi2 * y) ** theta) ** (1 / theta)


CASES = [
    *((husler_reiss, (theta,)) for theta in (0.1, 0.9, 2.0)),
    *((tawn, params) for params in ((1.001, 0.5, 0.9), (2.5, 1.0, 0.4), (8.0, 0.2, 1.0), (3.0, 1.0, 1.0))),
]


@pytest.mark.parametrize(("definition", "params"), CASES)
def test_extreme_points_match_mpmath(definition, params):
    def cdf(u, v):
        return mp.exp(-definition(-mp.log(u), -mp.log(v), *map(mp.mpf, params)))

    with mp.workdps(220):
        orders = (0, 0), (1, 0), (0, 1), (1, 1)
        exact = np.array(
            [[mp.log(mp.diff(cdf, point, order)) for point in POINTS] for order in orders], float
        )
    copula = cm.copulas.get(definition.__name__)
    chances = [copula.cdf(POINTS, *params), *(copula.hfunc(POINTS, *params, given=j) for j in (0, 1))]
    assert_exact(np.vstack([np.log(chances), copula.logpdf(POINTS, *params)]), exact)


@pytest.mark.parametrize(("definition", "params"), [*CASES[1:3], *CASES[4:]])
def test_tau_and_the_tail_follow_from_pickands_function(definition, params):
    def pickands(t):
        return definition(t, 1 - t, *map(mp.mpf, params))

    def integrand(t):
        return t * (1 - t) * mp.diff(pickands, t, 2) / pickands(t) if 1e-12 < t < 1 - 1e-12 else 0

    copula = cm.copulas.get(definition.__name__)
    assert_exact(copula.tau(*params), float(mp.quad(integrand, mp.linspace(0, 1, 7))))
    assert_exact(np.array(copula.tail_dependence(*params)), [0, float(2 - 2 * pickands(mp.mpf(0.5)))])


def test_swapping_the_responses_swaps_the_shares():
    u = cm.copulas.get("tawn").rvs(3, 0.4, 0.9, size=600, rng=0)
    data = {"a": np.floor(4 * u[:, 0]), "b": np.log(u[:, 1] / (1 - u[:, 1]))}
    margins = {"a": "ordinal", "b": "logistic"}
    one, other = (
        cm.copreg(f"{left} ~ 1", data, margins=margins, copula="tawn").fit() for left in ("a + b", "b + a")
    )
    assert one.llf == pytest.approx(other.llf)
    assert one.params["psi1:Intercept"] == pytest.approx(other.params["psi2:Intercept"], abs=1e-4)


def test_a_response_may_be_named_like_a_share():
    data = dict(zip(["psi1", "psi2"], np.random.default_rng(0).normal(size=(2, 50))))
    assert "psi2:Intercept" in cm.copreg("psi1 + psi2 ~ 1", data).fit().params


def test_gumbel_is_nested_in_tawn():
    u = cm.copulas.get("tawn").rvs(3, 0.4, 0.9, size=400, rng=0)
    model = cm.CopulaRegression(np.log(u / (1 - u)), None, "logistic", "tawn")
    test = model.fit().lr_test(copula="gumbel")
    assert (test.df, test.pvalue < 1e-3) == (2, True)
