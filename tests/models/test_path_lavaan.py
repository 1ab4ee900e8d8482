"""Path models against lavaan, on psych's data."""

import json

import pandas as pd
import pytest
import statsmodels.formula.api as smf
from models.psych_samples import psych
from numpy.testing import assert_allclose
from support import PLAIN, REFERENCE

import copmodels as cm

CASES = json.loads((REFERENCE / "lavaan_psych.json").read_text())
NORMAL = [name for name, case in CASES.items() if "fit" in case]


def fitted(case, margins):
    """Return a fit, its unstandardised paths, and lavaan's."""
    model = cm.pathmodel(case["formula"], psych(case["data"]), **{"margins": margins} | case["options"])
    results, expected = (
        model.fit(cov_kwds=PLAIN),
        pd.DataFrame(case["paths"], ["est", "se", "std", "std_se"]).T,
    )
    found = results.coefficients(standardized=False)
    if model.by:
        found.index = [name.replace(":", f"[{level}]:", 1) for level, name in found.index]
    return results, found.loc[expected.index], expected


@pytest.mark.parametrize("name", NORMAL)
def test_normal_margins_equal_lavaan(name):
    results, found, expected = fitted(case := CASES[name], "normal")
    assert_allclose(found["estimate"], expected["est"], atol=1e-5)
    assert_allclose(found["se"], expected["se"], rtol=0.02)
    assert_allclose(results.params[expected.index], expected["std"], atol=1e-5)
    indices = results.fit_indices()
    assert dict(indices.dropna()) == pytest.approx(
        {key: case["fit"][key] for key in indices.dropna().index}, abs=1e-5, rel=1e-6
    )
    assert results.nobs == case["fit"]["ntotal"]
    # Numeric variables alone are all modelled, as under fixed.x = FALSE.
    if "fixed.x=FALSE" in case["lavaan_options"] or results.model.spec.diagram.covariates:
        assert_allclose(results.bse[expected.index], expected["std_se"], rtol=0.02)
        assert results.llf == pytest.approx(case["fit"]["logl"], abs=1e-3)


@pytest.mark.parametrize("name", [name for name in CASES if name not in NORMAL])
def test_ordinal_paths_are_near_lavaans(name):
    results, found, expected = fitted(CASES[name], "empirical")
    assert_allclose(found["estimate"], expected["est"], atol=0.01)
    assert_allclose(results.params[expected.index], expected["std"], atol=0.01)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0", "HC1", "HC2", "HC3"])
def test_unstandardised_paths_have_the_errors_of_least_squares(cov_type):
    data, side = psych("Garcia"), "liking ~ respappr * sexism + C(protest)"
    results = cm.pathmodel(f"respappr ~ C(protest) + sexism | {side}", data, margins="normal").fit(cov_type)
    ols = smf.ols(side, data).fit(cov_type=cov_type)
    found = results.coefficients(standardized=False).loc["liking:" + ols.params.index]
    assert_allclose(found["estimate"], ols.params, rtol=1e-8)
    assert_allclose(found["se"], ols.bse, rtol=1e-6)


def test_a_written_product_tests_what_least_squares_tests():
    data = psych("bfi").dropna(subset=["N1", "N2", "A1"])
    results = cm.pathmodel("N2 ~ N1 + A1 + I(N1 * A1)", data).fit("HC2")
    expected = smf.ols("N2 ~ N1 * A1", data).fit(cov_type="HC2").tvalues.iloc[-1]
    assert results.least_squares.tvalues.iloc[-1] == pytest.approx(expected, abs=0.01)
    assert max(abs(expected), abs(results.tvalues.iloc[-1])) < 1.96


def test_the_note_on_least_squares_is_true():
    data = psych("Tal_Or")
    results = cm.pathmodel(
        "pmi ~ age | weight ~ cond | reaction ~ pmi + weight", data, margins="normal"
    ).fit()
    slope = smf.ols("reaction ~ pmi + weight", data).fit().params["pmi"]
    assert results.coefficients(standardized=False).loc["reaction:pmi", "estimate"] == pytest.approx(slope)
    assert abs(results.params["reaction:pmi"] - slope * data["pmi"].std() / data["reaction"].std()) > 0.01
    text = " ".join(results.summary().as_text().split())
    assert "the unstandardised paths are those of least squares" in text
    assert "pmi and weight are taken as uncorrelated, but the data disagree" in text
