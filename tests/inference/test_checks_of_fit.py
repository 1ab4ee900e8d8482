"""Tests of fit whose replicates fail, and the margins that `select` offers."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import copmodels as cm

pytestmark = pytest.mark.filterwarnings("ignore::copmodels.FitWarning")


@pytest.fixture(scope="module")
def fragile():
    """A binary response that x all but separates, beside one that is far from normal."""
    x = np.linspace(-2, 2, 40)
    d = (x > 0) * 1
    d[[19, 20]] = 1, 0
    return pd.DataFrame({"x": x, "d": d, "y": np.random.default_rng(0).lognormal(0, 2, 40)})


@pytest.mark.parametrize("estimator", ["ifm", "fml"])
def test_a_failure_counts_only_against_its_own_equation(fragile, estimator):
    results = cm.copreg("d + y ~ x", fragile, margins={"d": "bernoulli"}, copula="frank").fit(estimator)
    found = results.gof(99, rng=0)
    assert found.attrs["n_failed"] > 50
    assert (found.loc[["ks(y)", "ad(y)", "cvm(y)"], "pvalue"] < 0.02).all()
    assert found.loc[["ks(d)", "cvm", "kendall"], "pvalue"].isna().all()
    assert "The tests of the margin of d have no p-value" in " ".join(found.attrs["notes"])


def test_a_report_names_the_margin_that_is_rejected_despite_failures(fragile, tmp_path):
    results = cm.copreg("d + y ~ x", fragile, margins={"d": "bernoulli"}, copula="independence").fit()
    results.report(tmp_path / "report.txt", sections=["summary"], reps=39, rng=0)
    assert "casts doubt on the margin of y" in " ".join((tmp_path / "report.txt").read_text().split())


def test_a_few_failures_do_not_shield_a_wrong_copula():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 150))
    rare = np.arange(150) < 4
    d = np.where(rare, np.arange(150) == 0, np.abs(y) > 0.7) * 1
    data = pd.DataFrame({"x": x, "y": y, "d": d, "rare": rare})
    found = cm.copreg("d ~ rare | y ~ x", data, margins={"d": "bernoulli"}).fit().gof(99, rng=0)
    assert 10 < found.attrs["n_failed"] < 50 and found.loc["ad", "pvalue"] < 0.05


def tried(y):
    return cm.select("y ~ 1", pd.DataFrame({"y": y})).by_margin


@pytest.mark.parametrize("shift", [-4, 4, 0.4])
def test_maxima_get_the_extreme_value_margins_wherever_they_lie(shift):
    y = stats.genextreme.rvs(0.25, shift, 0.05, 2000, random_state=0)
    table = tried(y)
    assert {"gev", "gumbel_r", "gumbel_l", "t", "logistic", "normal"} <= set(table["margin"])
    expected = stats.genextreme.logpdf(y, *stats.genextreme.fit(y, 0.25, loc=shift, scale=0.05)).sum()
    assert table.set_index("margin").loc["gev", "llf"] == pytest.approx(expected, abs=1e-3)
    assert table.set_index("margin")["aic"].idxmin() == "gev"


def test_other_values_get_the_margins_that_suit_them():
    rng = np.random.default_rng(0)
    assert set(tried(rng.integers(1, 3, 100))["margin"]) == {"ordinal"}
    assert tried(rng.choice([1, 2, 3, 4, 5], 300, p=[0.35, 0.1, 0.1, 0.1, 0.35]))["margin"][0] == "ordinal"
    assert "ordinal" not in set(tried(rng.poisson(2, 300))["margin"])
    shares = tried(rng.beta(2, 9, 200) * (rng.random(200) < 0.8))
    assert {"zero_inflated_beta", "zero_inflated_gamma"} <= set(shares["margin"][shares["llf"].notna()])
