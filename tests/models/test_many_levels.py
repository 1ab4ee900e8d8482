"""A factor that is held as its levels gives what its columns would, and a surface what mgcv's does."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from level_samples import height, levels, surface
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose
from scipy import stats
from support import ROOT

import copmodels as cm
from copmodels.formula import wide

REFERENCE = json.loads((ROOT / "tests" / "reference" / "levels.json").read_text())
DATA = levels(np.random.default_rng(4), 45, 10).assign(
    h=np.random.default_rng(0).integers(25, size=450),
    f=np.array(list("abc"))[np.arange(450) % 3],
    count=lambda data: data["count"] + np.arange(450) % 2,
    time=lambda data: np.exp(data["y"]),
)
MODEL = {"cov_type": "nonrobust"}


def both(monkeypatch, formula, options=None, fitting=MODEL):
    """Return the fit with the factor's columns written out, and the one without."""
    written = cm.copreg(formula, DATA, **(options or {})).fit(**fitting)
    monkeypatch.setattr(wide, "FEWEST_VALUES", 1)
    held = cm.copreg(formula, DATA, **(options or {})).fit(**fitting)
    assert held.model.exog.shape[1] < 20 < written.model.exog.shape[1]
    return written, held


@pytest.mark.parametrize(
    ("formula", "options", "fitting", "tolerance"),
    [
        ("y ~ x + f + C(g)", {}, MODEL, 1e-6),
        ("y ~ 0 + C(g) + x", {}, MODEL, 1e-6),
        ("count ~ C(g, Treatment(7)) + f + s(z)", {"margins": "poisson"}, MODEL, 5e-3),
        ("time ~ x + C(g)", {"margins": "weibull"}, MODEL, 1e-3),
        ("y + y2 ~ x + C(g)", {"copula": "frank"}, MODEL | {"estimator": "fml"}, 1e-3),
        ("y ~ x + C(g)", {}, {"cov_type": "HC1"}, 0.02),
        ("y ~ x + C(g)", {}, {"cov_type": "HC3"}, 0.02),
        ("y ~ x + C(g)", {}, {"cov_type": "cluster", "cov_kwds": {"groups": "h"}}, 0.05),
    ],
)
def test_estimates_and_errors_are_those_of_the_columns(monkeypatch, formula, options, fitting, tolerance):
    written, held = both(monkeypatch, formula, options, fitting)
    pd.testing.assert_series_equal(held.params, written.params, atol=1e-5)
    assert_allclose([held.llf, held.aic], [written.llf, written.aic], atol=1e-3)
    assert_allclose(held.bse, written.bse, tolerance)
    ours, theirs = (res.get_prediction(DATA.iloc[::50]).summary_frame() for res in (held, written))
    assert_allclose(ours.iloc[:, :2], theirs.iloc[:, :2], 2 * tolerance)


def test_tests_effects_and_covariances_are_those_of_the_columns(monkeypatch):
    written, held = both(monkeypatch, "y + y2 ~ x + C(g)")
    assert_allclose(held.cov_params().iloc[:-1, :-1], written.cov_params().iloc[:-1, :-1], atol=5e-3)
    terms = ["y:C(g)", "y2:x"]
    assert_allclose(held.wald_test_terms().table.loc[terms], written.wald_test_terms().table.loc[terms], 1e-5)
    for call in (
        lambda res: res.t_test("y:C(g)[T.3] = y:C(g)[T.9]").pvalue,
        lambda res: res.lr_test("y ~ C(g)").statistic,
        lambda res: res.average_prediction(),
        lambda res: res.bootstrap(4, "pairs", rng=0).draws["y:x"].mean(),
    ):
        assert_allclose(call(held), call(written), 1e-3)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
def test_a_copula_that_is_fitted_later_gets_the_errors_of_the_effects(monkeypatch, cov_type):
    written, held = both(monkeypatch, "y ~ x + C(g) | y2 ~ x", {"copula": "clayton"}, {"cov_type": cov_type})
    # The two differ in terms of the order of one over a level's rows.
    assert_allclose(held.bse["theta:Intercept"], written.bse["theta:Intercept"], 1 / 10)


def test_clusters_that_are_the_levels_measure_the_slopes_alone(monkeypatch):
    with pytest.warns(cm.FitWarning, match="single cluster"):
        written, held = both(
            monkeypatch, "y ~ x + C(g)", {}, {"cov_type": "cluster", "cov_kwds": {"groups": "g"}}
        )
    assert_allclose(held.bse, written.bse, 1e-3)
    assert held.bse.isna().sum() == 45


@pytest.fixture(scope="module")
def many():
    return levels(np.random.default_rng(5), 2500, 4).assign(g=lambda data: data["g"].map("firm {}".format))


def test_thousands_of_levels_give_the_within_estimator_and_a_short_report(many):
    res, file = cm.copreg("y ~ x + g", many).fit(), io.BytesIO()
    x, y = (many[["x", "y"]] - many.groupby("g")[["x", "y"]].transform("mean")).to_numpy().T
    slope = x @ y / (x @ x)
    variance = np.sum((y - slope * x) ** 2) / (10_000 - 2501) / (x @ x)
    assert_allclose([res.params["y:x"], res.bse["y:x"] ** 2, res.dof["y:x"]], [slope, variance, 7499], 1e-6)
    ratio = 10_000 * np.log(y @ y / np.sum((y - slope * x) ** 2))
    assert_allclose(res.lr_test("y ~ g").statistic, ratio, 1e-6)
    assert list(res.get_margeff().index) == [("y", "x")]
    res.save(file)
    text = str(res.summary())
    assert text == str(cm.load(io.BytesIO(file.getvalue())).summary())
    assert len(text.splitlines()) < 45 and "the 2,499 of g are left out" in text and "too small" in text
    assert len(res.report(sections=["summary", "coefficients", "tests"]).to_text().splitlines()) < 120


def test_predictions_in_any_order_have_the_within_estimators_intervals(many):
    means = many.groupby("g")[["x", "y"]].transform("mean")
    x, y = (many[["x", "y"]] - means).to_numpy().T
    slope = x @ y / (x @ x)
    fitted = means["y"] + slope * x
    se = np.sqrt(np.sum((y - slope * x) ** 2) / 7499 * (1 / 4 + x**2 / (x @ x)))
    reach = stats.t.ppf(0.975, 7499) * se
    shuffled = many.sample(frac=1, random_state=0)
    found = cm.copreg("y ~ x + g", many).fit().get_prediction(shuffled).summary_frame()
    assert_allclose(found.sort_index(), np.transpose([fitted, se, fitted - reach, fitted + reach]), atol=1e-6)


def test_levels_of_zero_counts_lose_only_their_own_errors(many):
    data = many.assign(count=many["count"] + (many["g"] == "firm 0"))
    with pytest.warns(cm.FitWarning, match="effects are infinite"):
        res = cm.copreg("count ~ x + g", data, margins="poisson").fit(**MODEL)
    is_empty = data.groupby("g")["count"].transform("sum") == 0
    rest = cm.copreg("count ~ x + g", data[~is_empty], margins="poisson").fit(**MODEL)
    assert res.converged and res.bse.isna().sum() == data["g"][is_empty].nunique()
    assert_allclose(
        [res.params["count:x"], res.bse["count:x"]], [rest.params["count:x"], rest.bse["count:x"]], 1e-4
    )


def test_binary_rows_with_an_effect_for_every_few_are_warned_of(many):
    with pytest.warns(cm.FitWarning, match=r"too large. Give the levels random effects with re\(\)"):
        assert np.isnan(cm.copreg("flag ~ x + g", many, margins="bernoulli").fit().bse["flag:x"])


def test_a_column_that_is_constant_within_levels_is_named(many):
    with pytest.raises(cm.InputError, match="'w' .* constant within each level"):
        cm.copreg("y ~ x + w + g", many)


@pytest.mark.parametrize("formula", ["y ~ te(x, z)", "count ~ te(x, z)", "y ~ te(x, z, k=[7, 4])"])
def test_a_surface_is_that_of_mgcv(formula):
    data, expected = surface(np.random.default_rng(3), 400), REFERENCE[formula]
    res = cm.copreg(formula, data, margins="poisson" if "count" in formula else None).fit()
    found = res.get_prediction({"x": [0.1, 0.5, 0.9], "z": [0.2, 0.5, 0.9]}, "linear").summary_frame()
    assert np.all(np.abs(found.iloc[:, 0] - expected["fit"]) < 0.05 * np.array(expected["se"]))
    assert_allclose(found.iloc[:, 1], expected["se"], 0.02)
    assert_allclose(res.edf, expected["edf"], 0.02)


def test_a_surface_grows_along_the_side_that_needs_it_and_is_saved_and_drawn():
    data = surface(np.random.default_rng(0), 800).assign(y=lambda data: data["y"] + np.sin(18 * data["x"]))
    res, file = cm.copreg("y ~ te(x, z)", data).fit(), io.BytesIO()
    assert len(res.params) - 1 in (9 * 5, 17 * 5)
    assert np.std(res.fittedvalues["y"] - height(data["x"], data["z"]) - np.sin(18 * data["x"])) < 0.15
    res.save(file)
    pd.testing.assert_frame_equal(cm.load(io.BytesIO(file.getvalue())).predict(data), res.predict(data))
    figure = res.plot_smooths()
    assert [ax.get_title()[:5] for ax in figure.axes] == ["y:te(", "", "Lower", "Upper"]
    assert len(figure.axes[1].patches) == len(figure.axes[0].collections[0].levels) - 1
    plt.close(figure)


@pytest.mark.parametrize(
    ("term", "in_mgcv"), [("te(x, z)", 6.99), ("te(x, z, by=f)", 4.68), ("te(x, z, by=w)", 4.38)]
)
def test_a_surface_whose_truth_is_a_plane_is_about_as_flat_as_mgcvs(term, in_mgcv):
    res = cm.copreg(f"y ~ {term}", DATA.assign(y=DATA["x"] + np.random.default_rng(1).normal(size=450))).fit()
    assert res.converged and res.edf.mean() == pytest.approx(in_mgcv, abs=1)


def test_averages_cover_although_short_levels_shrink_sigma():
    rng, g = np.random.default_rng(6), np.arange(12_000) // 2
    x = rng.normal(size=12_000)
    line = 0.4 * x + 0.5 * np.sin(g)
    data = pd.DataFrame({"g": g, "x": x, "y": line + rng.normal(size=12_000)})
    res = cm.copreg("v ~ x + C(g)", data.assign(v=np.exp(data["y"])), margins="lognormal").fit()
    effect = res.get_margeff().loc["v", "x"]
    assert effect["lower"] < 0.4 * np.exp(line + 0.5).mean() < effect["upper"]
    total = cm.copreg("y ~ x + C(g)", data[:600]).fit().expect(lambda y: y["y"] ** 2, total=True).iloc[0]
    assert total["lower"] < np.sum(line[:600] ** 2 + 1) < total["upper"]
    assert total["lower"] < total["estimate"] - 1.5 * total["se"]


def test_expectations_that_need_too_large_a_table_are_refused():
    res = cm.copreg("y ~ x + C(g)", levels(np.random.default_rng(7), 8000, 2)).fit()
    with pytest.raises(cm.InputError, match="so many levels"):
        res.expect(lambda y: y["y"] ** 2, total=True)
