"""Comparisons with R's lavaan and quantreg, on public-domain data that statsmodels ships."""

import json

import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from support import PLAIN, REFERENCE

import copmodels as cm

EXPECTED = json.loads((REFERENCE / "public_data.json").read_text())
LAVAAN, QUANTREG = EXPECTED["lavaan"], EXPECTED["quantreg"]
COLUMNS = ["estimate", "se"]


def load(name):
    return getattr(sm.datasets, name).load_pandas().data


def path_fit(name):
    return cm.pathmodel(LAVAAN[name]["formula"], load("statecrime"), margins="normal").fit(cov_kwds=PLAIN)


@pytest.mark.parametrize("name", LAVAAN)
def test_paths_and_their_errors_equal_lavaans(name):
    res, expected = path_fit(name), pd.DataFrame(LAVAAN[name]["paths"]).T
    assert_allclose(res.params[expected.index], expected["estimate"], atol=1e-5)
    assert_allclose(res.bse[expected.index], expected["se"], rtol=1e-4)
    assert dict(res.rsquared) == pytest.approx(LAVAAN[name]["rsquared"], abs=1e-5)


@pytest.mark.parametrize("name", LAVAAN)
def test_mediated_effects_equal_lavaans(name):
    res = path_fit(name)
    effects = res.effect_intervals("murder").loc["hs_grad"]
    for effect, expected in LAVAAN[name]["effects"].items():
        if effect == "chain":
            found = res.paths("murder").loc["hs_grad -> poverty -> single -> murder"]
        else:
            found = effects.loc[effect]
        assert dict(found[COLUMNS]) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("name", ["restricted", "parallel"])
def test_the_models_chi_square_equals_lavaans(name):
    expected = [LAVAAN[name][key] for key in ("chisq", "pvalue", "df")]
    assert list(path_fit(name).saturated_test()) == pytest.approx(expected, rel=1e-5)


def test_a_model_without_degrees_of_freedom_in_lavaan_is_saturated():
    assert [path_fit(name).is_saturated for name in LAVAAN] == [case["df"] == 0 for case in LAVAAN.values()]


@pytest.mark.parametrize(
    ("name", "q"), [(name, q) for name, case in QUANTREG.items() for q in case["params"]]
)
def test_quantile_regressions_equal_quantregs(name, q):
    case = QUANTREG[name]
    res = cm.copreg(case["formula"], load(name), margins=cm.margins.ALD(q=float(q))).fit(cov_kwds=PLAIN)
    expected = pd.Series(case["params"][q])
    assert_allclose(res.params[expected.index], expected, rtol=1e-6, atol=1e-6)
