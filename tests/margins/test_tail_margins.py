"""The margins of extremes and lopsided tails, against their definitions in mpmath."""

import mpmath as mp
import numpy as np
import pytest
from support import assert_exact

import copmodels as cm


def gpd(y, sigma, xi):
    log_above = -mp.log1p(xi * y / sigma) / xi if xi else -y / sigma
    return (1 + xi) * log_above - mp.log(sigma), -mp.expm1(log_above), mp.exp(log_above)


def pearson3(y, mu, sigma, skew):
    shape, rate = 4 / skew**2, 2 / (skew * sigma)
    g = shape + rate * (y - mu)
    sides = mp.gammainc(shape, 0, g, regularized=True), mp.gammainc(shape, g, mp.inf, regularized=True)
    density = (shape - 1) * mp.log(g) - g - mp.loggamma(shape) + mp.log(abs(rate))
    return density, *(sides if skew > 0 else sides[::-1])


def skew_t(y, mu, sigma, df, skew):
    stretch = skew if y >= mu else 1 / skew
    z = (y - mu) / sigma / stretch
    kernel = -(df + 1) / 2 * mp.log1p(z**2 / df) - mp.log(mp.sqrt(df) * mp.beta(df / 2, 0.5))
    tail = mp.betainc(df / 2, 0.5, 0, df / (df + z**2), regularized=True) / (1 + stretch**-2)
    sides = (1 - tail, tail) if y >= mu else (tail, 1 - tail)
    return kernel + mp.log(2 / (skew + 1 / skew) / sigma), *sides


CASES = [
    *((gpd, (2.0, xi), [1e-200, 1e-9, 0.3, 30.0, 1400.0]) for xi in (0.0, 1e-9, -1e-4, 0.3, 4.0)),
    (gpd, (2.0, 0.5), [1e150]),
    (gpd, (2.0, -0.5), [0.1, 3.9, 4 - 2**-30]),
    *((pearson3, (1.0, 2.0, skew), [-30.0, -3.0, 1.0, 6.0, 40.0]) for skew in (0.01, -0.1)),
    (pearson3, (1.0, 2.0, 1.0), [-3 + 2**-30, -2.0, 1.0, 50.0, 3000.0]),
    (pearson3, (1.0, 2.0, -4.0), [-5000.0, -10.0, 1.0, 2 - 2**-30]),
    *(
        (skew_t, (1.0, 2.0, df, skew), [-1e100, -300.0, 0.5, 1.0, 1.5, 300.0, 1e100])
        for df, skew in ((0.7, 1.0), (4.0, 1.5), (300.0, 0.2), (3.0, 50.0))
    ),
]


@pytest.mark.parametrize(("definition", "params", "values"), CASES)
def test_extreme_points_match_mpmath(definition, params, values):
    margin = cm.margins.get(definition.__name__)
    with mp.workdps(60):
        exact = [definition(*map(mp.mpf, (y, *params))) for y in values]
        exact = np.array([(density, mp.log(below), mp.log(above)) for density, below, above in exact], float)
    assert_exact(
        np.array([f(values, *params) for f in (margin.logpdf, margin.logcdf, margin.logsf)]), exact.T
    )


def test_beyond_an_endpoint_there_is_no_mass():
    bounded = cm.margins.get("gpd", threshold=10)
    assert bounded.cdf([9, 10, 14, 15], 2, -0.5).tolist() == [0, 0, 1, 1]
    assert bounded.ppf([0, 1], 2, -0.5).tolist() == [10, 14]
    assert cm.margins.get("pearson3").pdf([-3.5, 0], 1, 2, 1).tolist()[0] == 0


@pytest.mark.parametrize(("margin", "simpler"), [("pearson3", "normal"), ("skew_t", "t")])
def test_symmetry_is_a_nested_hypothesis(margin, simpler):
    data = {"y": np.random.default_rng(0).standard_t(8, 300)}
    full, null = (
        cm.copreg("y ~ 1", data, margins=name).fit(cov_type="nonrobust") for name in (margin, simpler)
    )
    test = full.compare_lr_test(null)
    assert (test.df, test.statistic) == (1, pytest.approx(2 * (full.llf - null.llf)))
