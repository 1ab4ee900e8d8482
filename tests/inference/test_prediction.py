"""Predictions and probabilities, against closed forms and against simulation."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from support import simulate

import copmodels as cm

NEW = {"x": 0.7, "z": 0.2}
MODELS = [
    (["gamma", "beta"], "gumbel", [1.8]),
    (["poisson", "normal"], "clayton90", [1.5]),
    (["ordinal", "negbin"], "frank", [4.0]),
    (["zero_inflated_gamma", "zero_inflated_lognormal"], "t", [0.5, 4]),
    (["ald", "mbur"], "bb1", [0.6, 1.4]),
    (["normal", "gamma", "logistic"], "joe180", [2.0]),
    (["normal", "bernoulli", "weibull"], "gaussian", [0.5]),
    (["logistic", "normal", "gamma", "poisson"], "t", [0.4, 4]),
]


@pytest.fixture(scope="module", params=MODELS, ids=lambda m: "+".join([*m[0], m[1]]))
def fitted(request):
    margins, copula, theta = request.param
    data = simulate(margins, copula, 500, 1, theta)
    left = " + ".join(data.columns[2:])
    results = cm.copreg(f"{left} ~ x | theta ~ z", data, margins=margins, copula=copula).fit()
    return results, results.simulate(NEW, reps=100_000, rng=0)


def test_moments_and_quantiles_match_simulation(fitted):
    results, draws = fitted
    np.testing.assert_allclose(results.predict(NEW, "mean").iloc[0], draws.mean(), rtol=0.02, atol=0.02)
    np.testing.assert_allclose(results.predict(NEW, "variance").iloc[0], draws.var(), rtol=0.1)
    quantiles = results.predict(NEW, q=0.8).iloc[0]
    assert (draws < quantiles).mean().max() - 0.005 < 0.8 < (draws <= quantiles).mean().min() + 0.005


def test_probabilities_match_simulation(fitted):
    results, draws = fitted
    limits = draws.quantile(0.55, interpolation="lower")
    below, above = limits.iloc[:1].to_dict(), limits.iloc[1:].to_dict()
    holds = pd.concat([draws.iloc[:, :1] <= limits.iloc[:1], draws.iloc[:, 1:] > limits.iloc[1:]], axis=1)
    assert results.probability(NEW, below, above).item() == pytest.approx(holds.all(axis=1).mean(), abs=0.005)
    assert results.probability(NEW, below, above, "any").item() == pytest.approx(
        holds.any(axis=1).mean(), abs=0.005
    )
    assert results.probability(NEW, below).item() == pytest.approx(holds.iloc[:, 0].mean(), abs=0.005)


@pytest.mark.parametrize("level", [0.2, 0.7])
def test_conditioning_matches_simulation(fitted, level):
    results, draws = fitted
    value, low, high = draws.y2.quantile([level, level - 0.03, level + 0.03], interpolation="lower")
    near = draws[draws.y2 == value if (draws.y2 == value).sum() > 100 else draws.y2.between(low, high)]
    given, others, spread = {"y2": value}, near.drop(columns="y2"), draws.drop(columns="y2").std()
    assert ((results.predict(NEW, "mean", given=given).iloc[0] - others.mean()) / spread).abs().max() < 0.05
    np.testing.assert_allclose(results.predict(NEW, "variance", given=given).iloc[0], others.var(), rtol=0.2)
    median = results.predict(NEW, "median", given=given)["y1"].item()
    assert (near.y1 < median).mean() - 0.025 < 0.5 < (near.y1 <= median).mean() + 0.025
    found = results.probability(NEW, below={"y1": median}, given=given).item()
    assert found == pytest.approx((near.y1 <= median).mean(), abs=0.025)


def test_intervals_hold_the_estimate_and_missing_rows_stay_in_place(fitted):
    results, _ = fitted
    new = pd.DataFrame({"x": [0.1, np.nan, 1.0], "z": 0.3}, index=list("aab"))
    for options in ({}, {"q": 0.3}, {"given": {"y2": results.model.endog[0, 1]}}):
        table = results.get_prediction(new, **options).summary_frame()["y1"]
        assert table.index.equals(new.index)
        assert table.isna().all(axis=1).tolist() == [False, True, False]
        assert table.dropna().eval("lower <= estimate <= upper").all()
    assert results.simulate(new.iloc[:0]).empty
    assert results.simulate(new, rng=0).isna().all(axis=1).tolist() == [False, True, False]


def test_everything_else_runs_for_every_kind_of_model(fitted):
    results, _ = fitted
    assert results.gof(4, rng=0)["statistic"].gt(0).all()
    assert results.lr_test("theta ~ 1", reps=4, rng=0).n_failed == 0
    assert results.get_margeff().loc[("y1", "x"), "pvalue"] < 0.05
    assert results.residuals().std().between(0.9, 1.1).all()
    assert results.tail_probabilities().eval("lower <= empirical <= upper").mean() > 0.8


@pytest.fixture(scope="module")
def normal():
    data = simulate(["normal"] * 3, "gaussian", 300, 2)
    return cm.copreg("y1 + y2 + y3 ~ x", data).fit(), data


def test_the_conditional_normal_is_least_squares(normal):
    results, data = normal
    ols = smf.ols("y1 ~ x + y2 + y3", data).fit()
    given = ["y2", "y3"]
    np.testing.assert_allclose(results.predict(data, given=given)["y1"], ols.fittedvalues, atol=1e-6)
    np.testing.assert_allclose(results.predict(None, "variance", given=given)["y1"], ols.ssr / 300, rtol=1e-5)
    expected = stats.norm.ppf(0.9, ols.fittedvalues, np.sqrt(ols.ssr / 300))
    np.testing.assert_allclose(results.predict(q=0.9, given=given)["y1"], expected, atol=1e-6)


def test_prediction_errors_are_those_of_least_squares(normal):
    results, data = normal
    expected = smf.ols("y2 ~ x", data).fit().get_prediction().se_mean
    np.testing.assert_allclose(results.get_prediction().summary_frame()["y2", "se"], expected, rtol=1e-6)


def test_marginal_effects_are_those_of_statsmodels():
    data = simulate(["bernoulli", "normal"], "gaussian", 500, 3).assign(g=np.tile(["a", "b"], 250))
    expected = smf.logit("y1 ~ x + g", data).fit(disp=False).get_margeff(dummy=True)
    results = cm.copreg("y1 ~ x + g | y2 ~ 1 | theta ~ z", data, margins=["bernoulli", "normal"]).fit()
    effects = results.get_margeff()
    np.testing.assert_allclose(effects.loc["y1", "estimate"][["g[b - a]", "x"]], expected.margeff, rtol=1e-5)
    np.testing.assert_allclose(effects.loc["y1", "se"][["g[b - a]", "x"]], expected.margeff_se, rtol=1e-4)
    slope = 2 / np.pi * results.params["theta:z"] * np.sqrt(1 - results.dependence()["theta"] ** 2).mean()
    assert effects.loc[("tau", "z"), "estimate"] == pytest.approx(slope, rel=1e-5)


def test_the_quantile_process_reports_crossing():
    data = simulate(["normal", "normal"], "gaussian", 60, 4)
    process = cm.copreg("y1 + y2 ~ x + z", data, margins="ald").fit().quantile_process([0.45, 0.5, 0.9])
    low, middle = (smf.quantreg("y1 ~ x + z", data).fit(q, p_tol=1e-10, max_iter=9999) for q in (0.45, 0.5))
    np.testing.assert_allclose(process.params.loc[0.45, "y1:x"], low.params["x"], atol=1e-4)
    assert process.crossing["y1"].iloc[0] == pytest.approx(
        np.mean(low.fittedvalues > middle.fittedvalues + 1e-4)
    )
    assert "cross in" in str(process)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: r.predict(which="meen"), "Did you mean 'mean'"),
        (lambda r: r.predict(q=50), "between 0 and 1"),
        (lambda r: r.predict(which="mean", q=0.5), "level of a quantile"),
        (lambda r: r.predict({"z": 1}), "'x'"),
        (lambda r: r.predict(given={"y4": 1}), "not a response"),
        (lambda r: r.predict(given={"y2": [1, 2]}), "one for each"),
        (lambda r: r.predict(given={"y2": "high"}), "must be numbers"),
        (lambda r: r.probability(), "Name a limit"),
        (lambda r: r.probability(below=0.5), "dicts"),
        (lambda r: r.dependence(alpha=5), "between 0 and 1"),
        (lambda r: r.simulate(reps=0), "at least 1"),
        (lambda r: r.simulate(rng="seed"), "rng"),
        (lambda r: r.quantile_process(), "No margin models a quantile"),
    ],
)
def test_bad_requests_are_named(normal, call, message):
    with pytest.raises(cm.InputError, match=message):
        call(normal[0])
