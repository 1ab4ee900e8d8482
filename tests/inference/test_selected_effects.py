"""Predictions and effects where a response is selected or switches, against closed forms."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from selection_samples import HECKMAN, PROBIT, ROY, heckman, roy, treated_and_selected

import copmodels as cm

SELECTED, SWITCHING = heckman(np.random.default_rng(0), 500), roy(np.random.default_rng(0), 600)


def mills(index):
    return stats.norm.pdf(index) / special.ndtr(index)


@cache
def fitted(formula):
    data = SELECTED if formula == HECKMAN else SWITCHING
    return cm.copreg(formula, data, margins={"s": PROBIT}).fit()


def covariance(b, name="y", theta="theta"):
    return np.tanh(b[f"{theta}:Intercept"]) * np.exp(b[f"sigma({name}):Intercept"])


def test_heckmans_conditional_mean_and_its_marginal_effects():
    results = fitted(HECKMAN)
    b, (selection, mean) = results.params, results.predict(which="linear").T.to_numpy()
    assert_allclose(results.predict()["y"], mean)
    expected = mean + covariance(b) * mills(selection)
    assert_allclose(results.predict(which="observed")["y"], expected, atol=1e-6)
    assert_allclose(results.predict(given={"s": 1})["y"], expected, atol=1e-6)
    assert_allclose(
        results.predict(which="observed", given="s")["y"], np.where(SELECTED.s, expected, np.nan), 1e-5
    )
    shrinking = covariance(b) * (mills(selection) * (mills(selection) + selection)).mean()
    effects = results.get_margeff("observed").loc["y", "estimate"]
    assert_allclose(effects[["x", "z"]], [b["y:x"] - b["s:x"] * shrinking, -b["s:z"] * shrinking], rtol=1e-5)
    seen = results.average_prediction(which="observed", by="s").loc[("y", 1)]
    assert_allclose(seen[["estimate", "se"]], [SELECTED.y.mean(), SELECTED.y.sem()], rtol=0.02)


def test_draws_lack_the_response_where_they_are_not_selected():
    draws = fitted(HECKMAN).simulate(rng=0)
    assert draws["y"].isna().equals(draws["s"] == 0)
    draws = fitted(ROY).simulate(rng=0)
    assert draws["y[0]"].isna().equals(draws["s"] == 1) and draws["y[1]"].isna().equals(draws["s"] == 0)


def test_the_roy_models_effects():
    results = fitted(ROY)
    b, (selection, control, treated) = results.params, results.predict(which="linear").T.to_numpy()
    sorting = covariance(b, "y[1]", "theta[1]") - covariance(b, "y[0]", "theta[0]")
    gain, is_treated = treated - control, SWITCHING.s == 1
    expected = {
        "ate": gain.mean(),
        "att": (gain + sorting * mills(selection))[is_treated].mean(),
        "atu": (gain - sorting * mills(-selection))[~is_treated].mean(),
    }
    for kind, value in expected.items():
        assert_allclose(results.treatment_effect("s", "y", kind)["estimate"], value, rtol=1e-6)
    observed = control - covariance(b, "y[0]", "theta[0]") * mills(-selection)
    assert_allclose(results.predict(which="observed")["y[0]"], observed, atol=1e-6)
    assert list(results.predict(given={"y[1]": 2.0}).columns) == ["s"]
    assert_allclose(results.treatment_effect("x", on="y[1]")["estimate"], b["y[1]:x"])
    with pytest.raises(cm.UnsupportedError, match="both regimes"):
        results.expect(lambda y: y["y[1]"] > y["y[0]"])
    with pytest.raises(cm.UnsupportedError, match="different people"):
        results.treatment_effect("s", which="observed")


def test_an_endogenous_treatment_of_a_selected_outcome():
    data = treated_and_selected(np.random.default_rng(0), 400)
    formula = "d ~ w + x | s ~ z + d | selected(y, s == 1) ~ d + x"
    results = cm.copreg(formula, data, margins=[PROBIT, PROBIT, "normal"]).fit()
    b = results.params
    for kind in ("ate", "att"):
        assert_allclose(results.treatment_effect("d", "y", kind)["estimate"], b["y:d"])
    rho = results.dependence(data.head(1))["theta"].droplevel(0)["s, y"]
    before, after = (mills(b["s:Intercept"] + b["s:z"] * data.z + b["s:d"] * d).mean() for d in (0, 1))
    expected = b["y:d"] + rho * np.exp(b["sigma(y):Intercept"]) * (after - before)
    assert_allclose(results.treatment_effect("d", "y", which="observed")["estimate"], expected, rtol=1e-6)
    with pytest.raises(cm.InputError, match="set="):
        results.probability(data.assign(d=1), above={"y": 0})


def test_a_covariate_that_only_the_selected_have():
    rng, is_seen = np.random.default_rng(1), SELECTED.s == 1
    data = SELECTED.assign(
        tenure=np.where(is_seen, rng.uniform(1, 3, 500), np.nan), t=rng.integers(2, size=500)
    )
    formula = "s ~ x + z | selected(y, s == 1) ~ x + t + log(tenure) | theta ~ tenure"
    results = cm.copreg(formula, data, margins={"s": PROBIT}).fit()
    assert results.predict()["y"].notna().equals(is_seen) and results.predict()["s"].notna().all()
    effects = results.get_margeff()
    expected = results.params["y:log(tenure)"] * (1 / data.tenure).mean()
    assert_allclose(effects.loc[("y", "tenure"), "estimate"], expected, rtol=1e-6)
    assert "rows that have" in effects.notes[0]
    for call in (results.average_prediction, lambda: results.treatment_effect("t")):
        with pytest.raises(cm.UnsupportedError, match="for everyone"):
            call()
    assert_allclose(results.treatment_effect("t", new=data)["estimate"], results.params["y:t"])
    assert f"{results.dependence()['tau'].mean():.3f}" in str(results.summary())
    assert "nan" not in results.report(reps=0).to_text().lower().split()
