"""The error that ranked residuals give a prediction, against the laws of plain counts."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import copmodels as cm

N, ROW = 400, pd.DataFrame(index=[0])


@cache
def sample(rho=0.6):
    scores = np.random.default_rng(0).multivariate_normal([0, 0], [[1, rho], [rho, 1]], N)
    return pd.DataFrame(scores, columns=["a", "b"])


def fitted(data, margins="empirical"):
    return cm.copreg("a + b ~ 1", data, margins=margins).fit()


def wilson(share, count):
    return stats.binomtest(round(share * count), count).proportion_ci(method="wilson")


@pytest.mark.parametrize("margin", ["empirical", "ald"])
@pytest.mark.parametrize(("low", "high"), [(-0.5, 0.5), (0.3, 0.5), (1.0, 1.5), (0.0, 2.5)])
def test_a_band_has_the_error_of_a_count(margin, low, high):
    found = fitted(sample(), margin).probability(ROW, above={"a": low}, below={"a": high}, alpha=0.05).iloc[0]
    lower, upper = wilson(found["estimate"], N)
    assert found["upper"] - found["lower"] == pytest.approx(upper - lower, rel=0.03)


def test_a_tail_within_a_tail_has_the_error_of_the_rows_in_it():
    found = fitted(sample()).probability(ROW, above={"a": 1.2}, given_above={"a": 0.5}, alpha=0.05).iloc[0]
    count = int((sample()["a"] > 0.5).sum())
    assert_allclose(found[["lower", "upper"]], wilson(found["estimate"], count), atol=0.005)


def test_the_expectation_of_a_band_has_the_error_of_a_count():
    found = fitted(sample()).expect(lambda y: np.abs(y["a"]) < 0.5, ROW).iloc[0]
    assert found["se"] == pytest.approx(np.sqrt(found["estimate"] * (1 - found["estimate"]) / N), rel=0.02)


def test_skewness_does_not_inflate_the_error_of_a_chance():
    data = np.exp(3 * sample())
    found = fitted(data).probability(ROW, below={"a": data["a"].median()}, alpha=0.05).iloc[0]
    assert_allclose(found[["lower", "upper"]], wilson(0.5, N), atol=0.001)


def test_an_empirical_margins_mean_keeps_the_error_of_least_squares():
    data = np.exp(sample())
    found = fitted(data).get_prediction(ROW).summary_frame()["a"].iloc[0]
    assert_allclose(found[["estimate", "se"]], [data["a"].mean(), data["a"].sem()], rtol=0.002)


@pytest.mark.parametrize(
    ("margin", "spread", "correlation"), [("empirical", 0.5, 0.91), ("normal", stats.norm.pdf(0), 0.79)]
)
def test_close_margins_err_together(margin, spread, correlation):
    results = fitted(sample(0.99), ["empirical", margin])
    found = results.probability(ROW, below={"a": 0, "b": 0}, alpha=0.05)["se"].item()
    # The chance moves by half of each margin's, which a count of signs or a mean measures.
    variance = (0.5**2 + spread**2 + 2 * correlation * 0.5 * spread) / 4
    assert found == pytest.approx(np.sqrt(variance / N), rel=0.1)


def test_an_error_does_not_jump_between_neighbouring_residuals():
    data = sample().assign(x=np.random.default_rng(1).normal(size=N))
    results, limits = cm.copreg("a + b ~ x", data, margins="empirical").fit(), np.linspace(-1, 1, 200)
    found = results.probability({"x": np.full(200, 1.0)}, below={"a": limits}, alpha=0.05)["se"]
    # To the count's variance, the slope's error adds the density's square.
    variances = stats.norm.cdf(limits) * stats.norm.sf(limits) + stats.norm.pdf(limits) ** 2
    assert_allclose(found, np.sqrt(variances / N), rtol=0.3)
