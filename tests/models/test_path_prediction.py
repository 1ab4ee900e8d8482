"""The regression function of a path model, its residuals, and cross-validation."""

import json
import runpy

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from models.path_samples import MEDIATION, SYSTEM, system
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from support import REFERENCE, ROOT

import copmodels as cm


@pytest.mark.parametrize(
    ("margin", "params", "key"),
    [("normal", [0, 1], "normal_response"), ("gamma", [1, 1], "exponential_response")],
)
def test_the_t_copulas_mean_equals_direct_integration(margin, params, key):
    case = json.loads((REFERENCE / "path.json").read_text())["t_copula_mean"]
    matrix = np.array(case["corr"])
    model = cm.pathmodel("y ~ x + z", np.exp(system()), margins=[margin, "normal", "normal"], copula="t")
    values = [*np.linalg.solve(matrix[1:, 1:], matrix[0, 1:]), matrix[1, 2], case["df"], 0, 1, 0, 1, *params]
    new = pd.DataFrame([stats.norm.ppf(case["u_x"])], columns=["x", "z"])
    assert model.predict(values, new).iloc[0, 0] == pytest.approx(case[key], rel=1e-5)


@pytest.mark.parametrize(
    ("copula", "regressors"),
    [
        *(
            (name, ["x", "c"])
            for name in ("gaussian", "t", "t_exchangeable", "clayton", "gumbel", "frank", "joe180")
        ),
        *((name, ["c"]) for name in ("t", "plackett", "clayton")),
    ],
)
def test_moments_and_quantiles_equal_the_papers_integral(copula, regressors):
    data = system(df=4)
    res = cm.pathmodel(f"y ~ {' + '.join(regressors)}", data, margins="normal", copula=copula).fit()
    laws = {name: stats.norm(*res.params[[f"mu({name})", f"sigma({name})"]]) for name in res.correlations}
    theta = res.params["theta"] if "theta" in res.params else res.correlations.to_numpy()
    params = [theta, *res.params.filter(["df"])]
    new = pd.DataFrame({"x": [0.3, 2.5], "c": [-1.2, 1.9]})
    y = laws["y"].ppf(special.ndtr(np.linspace(-7, 7, 4001)))
    mean, variance, quantile = (res.predict(new, **o)["y"] for o in ({}, {"which": "variance"}, {"q": 0.9}))
    for i, row in new.iterrows():
        u = np.column_stack([*(np.full(len(y), laws[x].cdf(row[x])) for x in regressors), laws["y"].cdf(y)])
        density = cm.copulas.get(copula).pdf(u, *params) * laws["y"].pdf(y)
        density /= integrate.simpson(density, x=y)
        assert mean[i] == pytest.approx(integrate.simpson(y * density, x=y), abs=1e-5)
        assert variance[i] == pytest.approx(integrate.simpson((y - mean[i]) ** 2 * density, x=y), abs=1e-4)
        below = integrate.cumulative_simpson(density, x=y, initial=0)
        assert np.interp(quantile[i], y, below) == pytest.approx(0.9, abs=1e-5)


def test_normal_predictions_and_residuals_are_those_of_least_squares():
    data = system()
    res, ols = cm.pathmodel(MEDIATION, data, margins="normal").fit(), smf.ols("y ~ a + x", data).fit()
    new, spread = data.head() * 15, np.sqrt(ols.ssr / len(data))
    assert_allclose(res.predict(new)["y"], ols.predict(new), atol=1e-8)
    assert_allclose(res.predict(new, "variance")["y"], spread**2)
    assert_allclose(
        res.predict(new[["x"]], given="x")["y"], smf.ols("y ~ x", data).fit().predict(new), atol=1e-8
    )
    assert_allclose(res.residuals("response")["y"], ols.resid, atol=1e-9)
    for kind in ("quantile", "pearson"):
        assert_allclose(res.residuals(kind)["y"], ols.resid / spread, atol=1e-8)


def test_the_empirical_margin_finds_a_skewed_regression_function():
    data = system(5000)
    ols = smf.ols("y ~ c + b", data).fit()
    new = pd.DataFrame({"c": [-1.5, 0, 1.5], "b": [-1, 0, 1]})
    res = cm.pathmodel("y ~ c + b", np.exp(data / 2)).fit()
    assert_allclose(
        res.predict(np.exp(new / 2))["y"], np.exp(ols.predict(new) / 2 + ols.scale / 8), rtol=0.02
    )


@pytest.mark.parametrize("copula", ["gaussian", "t", "gumbel"])
def test_predictions_go_on_past_the_data_and_do_not_depend_on_other_rows(copula):
    data = system(df=4)
    res = cm.pathmodel("y ~ c + a", data, copula=copula).fit()
    far = [-1e6, -8, -4, 0, 4, 8, 1e6]
    new = pd.DataFrame({"c": [*far, np.nan], "a": [*far, 0]}, list("abcdefgh"))
    found = res.predict(new)["y"]
    assert np.all(np.diff(found.iloc[:-1]) > 0) and np.isnan(found["h"]) and found["g"] > data["y"].max()
    assert res.predict(new.loc[["e"]]).iloc[0, 0] == pytest.approx(found["e"], rel=1e-12)
    assert_allclose(res.residuals("pit")["y"].lt(0.3), data["y"] < res.predict(q=0.3)["y"])
    assert res.predict(new.tail(1)).isna().all(axis=None) and res.predict(new.head(0)).shape == (0, 1)


def test_a_new_extreme_of_a_skewed_regressor_does_not_overshoot():
    data = system(200)
    ols = smf.ols("c ~ a", data).fit()
    res = cm.pathmodel("c ~ a", data.assign(a=np.exp(data["a"])), margins={"c": "normal"}).fit()
    new = pd.DataFrame({"a": [data["a"].max() + 2]})
    assert res.predict(np.exp(new)).iloc[0, 0] == pytest.approx(ols.predict(new)[0], rel=0.25)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"new": {"a": [1.0]}}, "'x'"),
        ({"new": {"a": [1.0], "x": [-1.0]}}, "impossible under its gamma margin"),
        ({"q": 50}, "between 0 and 1"),
        ({"q": 0.5, "which": "mean"}, "does not go with"),
        ({"given": ["a", "y"]}, "none is left"),
        ({"given": {"x": 1}}, "belong in the new rows"),
        ({"which": "maen"}, "Did you mean 'mean'"),
    ],
)
def test_bad_predictions_are_explained(options, message):
    res = cm.pathmodel(MEDIATION, np.exp(system(50)), margins={"x": "gamma"}).fit()
    with pytest.raises(cm.InputError, match=message):
        res.predict(**options)


def test_cross_validation_estimates_on_the_training_rows_alone():
    data = np.exp(system(90) / 2).assign(fold=np.arange(90) % 3)
    table = cm.pathmodel("y ~ c + b", data).fit().cross_validate(folds="fold")
    rows = []
    for _, test in data.groupby("fold"):
        train = data.drop(test.index)
        ols, own = smf.ols("y ~ c + b", train).fit(), cm.pathmodel("y ~ c + b", train).fit()
        errors = [np.mean((part["y"] - ols.predict(part)) ** 2) for part in (train, test)]
        loglik = stats.norm(ols.predict(test), np.sqrt(errors[0])).logpdf(test["y"]).sum()
        copula = np.mean((test["y"] - own.predict(test)["y"]) ** 2)
        rows.append(
            [*np.divide([*errors, copula], data["y"].var(ddof=0)), loglik, ols.aic + 2, ols.bic + np.log(60)]
        )
    mean, sd = np.mean(rows, axis=0), np.std(rows, axis=0, ddof=1)
    assert_allclose(table.loc["least squares"], [mean[0], sd[0], mean[1], sd[1], 3 * mean[3], *mean[4:]])
    assert_allclose(table.loc["copula", ["test_mse", "test_mse_sd"]], [mean[2], sd[2]])


def test_an_empirical_margins_held_out_likelihood_is_near_the_true_one():
    data = system(2000)
    table = cm.pathmodel("y ~ c + b", data).fit().cross_validate(3, rng=0)
    assert_allclose(*table[["test_loglik", "aic"]].to_numpy(), rtol=0.01)
    # A flat window has about as many parameters as it takes windows to cover the data.
    rows = 2000 * 2 / 3
    windows = np.ptp(data["y"]) / (2 * 1.57 * data["y"].std() * rows**-0.2)
    assert_allclose((table["bic"] - table["aic"]) / (np.log(rows) - 2), [2 + windows, 4], rtol=0.15)


def test_the_copula_gains_on_skewed_data():
    res = cm.pathmodel(SYSTEM, np.exp(system(400) / 1.5)).fit()
    table = res.cross_validate(3, "c", reps=2, rng=0)
    assert table["test_mse"].idxmin() == table["test_loglik"].idxmax() == table["aic"].idxmin() == "copula"
    for options in ({"k": 1}, {"k": 401}, {"folds": np.zeros(400)}):
        with pytest.raises(cm.InputError, match="k must|folds must"):
            res.cross_validate(**options)


def test_normality_is_checked_for_each_variable():
    data = system().assign(y=lambda d: np.exp(d["y"]))
    table = cm.pathmodel("y ~ x", data).fit().normality(residuals=False)
    for name in "xy":
        z = (data[name] - data[name].mean()) / data[name].std()
        expected = [
            stats.skew(z),
            stats.kurtosis(z),
            stats.kstest(z, "norm").statistic,
            *stats.jarque_bera(z),
        ]
        assert_allclose(table.loc[name].drop("ks_pvalue"), expected)
    assert table.loc["y", "ks_pvalue"] < 0.001 and table.loc["x", "ks_pvalue"] > 0.05


def test_the_papers_simulation_runs():
    effects, validation = runpy.run_path(str(ROOT / "docs/examples/path_simulation.py"))["simulate"]([100])
    assert len(effects) == 15 and len(validation) == 12
    assert_allclose(effects["copula", "direct"], effects["true", "direct"], atol=0.3)
