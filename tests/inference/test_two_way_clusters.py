"""Clusters that cross."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from statsmodels.stats.sandwich_covariance import cov_cluster_2groups
from support import PLAIN

import copmodels as cm

BOTH = {"cov_type": "cluster", "cov_kwds": {"groups": ["firm", "year"]}}


@pytest.fixture(scope="module")
def panel():
    rng = np.random.default_rng(0)
    firm, year = np.divmod(np.arange(1500), 25)
    x, e, f = (
        rng.normal(size=(3, 60))[:, firm] + rng.normal(size=(3, 25))[:, year] + rng.normal(size=(3, 1500))
    )
    frame = pd.DataFrame({"firm": firm, "year": year, "x": x, "y": x + e, "w": e + f})
    return frame.assign(d=1 * (frame["x"] > 0)).sample(frac=0.9, random_state=0)


def least_squares_errors(formula, panel):
    fit = smf.ols(formula, panel).fit()
    ways = [panel[name].to_numpy() for name in ("firm", "year")]
    return (
        pd.Series(np.diag(cov_cluster_2groups(fit, *ways, use_correction=False)[0]), fit.params.index) ** 0.5
    )


def test_the_plain_errors_are_those_of_statsmodels(panel):
    results = cm.copreg("y ~ x", panel).fit(cov_type="cluster", cov_kwds=BOTH["cov_kwds"] | PLAIN)
    np.testing.assert_allclose(results.bse.iloc[:2], least_squares_errors("y ~ x", panel), rtol=1e-6)


def test_fixed_effects_get_no_errors_and_leave_the_slope_its_own(panel):
    with pytest.warns(cm.FitWarning, match="single cluster"):
        results = cm.copreg("y ~ x + C(firm)", panel).fit(**BOTH)
    assert np.isnan(results.bse["y:C(firm)[T.7]"])
    assert results.bse["y:x"] == pytest.approx(least_squares_errors("y ~ x + C(firm)", panel)["x"], rel=0.15)
    assert results.dof["y:x"] < 24


def test_every_spelling_and_order_gives_the_same(panel):
    model = cm.copreg("y + w ~ x", panel)
    expected, table = model.fit(**BOTH), panel[["year", "firm"]]
    assert expected.cov_type == "cluster"
    assert "25 by 60 groups" in str(expected.summary())
    for groups in (table, table.to_numpy(), (panel["firm"].astype(str), panel["year"])):
        np.testing.assert_allclose(
            model.fit(cov_type="cluster", cov_kwds={"groups": groups}).bse, expected.bse
        )
    with pytest.raises(cm.InputError, match="two ways at most"):
        model.fit(cov_type="cluster", cov_kwds={"groups": ["firm", "year", "d"]})


def test_nested_ways_are_the_coarser(panel):
    model = cm.copreg("y ~ x", panel.assign(industry=panel["firm"] // 5))
    both, coarser = (
        model.fit(cov_type="cluster", cov_kwds={"groups": g}) for g in (["firm", "industry"], "industry")
    )
    np.testing.assert_array_equal(both.bse, coarser.bse)


def test_what_derives_from_the_fit_keeps_both_ways(panel, tmp_path):
    results = cm.copreg("y + w ~ x", panel).fit(**BOTH)
    results.save(tmp_path / "fit.cm")
    pd.testing.assert_frame_equal(cm.load(tmp_path / "fit.cm").summary_frame(), results.summary_frame())
    assert results.bootstrap(200, rng=0).bse["y:x"] == pytest.approx(results.bse["y:x"], rel=0.2)


@pytest.mark.parametrize("cause", ["x", "d"])
def test_a_path_model_takes_two_ways(panel, cause):
    paths = cm.pathmodel(f"y ~ {cause}", panel, margins="normal").fit(**BOTH).paths(standardized=False)
    assert paths["se"].iloc[0] == pytest.approx(least_squares_errors(f"y ~ {cause}", panel)[cause], rel=0.1)


def test_suqr_takes_two_ways(panel):
    expected = cm.copreg("y + w ~ x", panel, margins="ald").fit(**BOTH).bse["y:x"]
    found = cm.suqr("y + w ~ x", panel).fit(draws=250, rng=0, **BOTH).bse["y:x"]
    assert found == pytest.approx(expected, rel=0.2)
