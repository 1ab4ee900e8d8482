import json

import numpy as np
import pandas as pd
import pytest
from support import PLAIN, REFERENCE

import copmodels as cm

OECD = json.loads((REFERENCE / "oecd.json").read_text())
FITS = json.loads((REFERENCE / "fits" / "fits.json").read_text())


def assert_errors(results, expected, tolerance):
    np.testing.assert_allclose(results.bse[list(expected)], list(expected.values()), rtol=tolerance)


def assert_estimates(results, expected, tolerance):
    gaps = (results.params - pd.Series(expected)) / results.bse
    assert gaps[list(expected)].abs().max(skipna=False) < tolerance


def simulated_case(case):
    links = case.get("links", [None, None])
    margins = [cm.margins.get(name, link) for name, link in zip(case["margins"], links)]
    data = pd.read_csv(REFERENCE / "fits" / case["data"])
    return cm.copreg(
        case["formula"], data, margins=margins, copula=case["copula"], freq_weights=case.get("freq_weights")
    ), data


@pytest.mark.parametrize(
    "case", OECD["cases"], ids=lambda c: f"{c['link']}-{c['copula']}-{c['estimator']}-{c['formula'][38:]}"
)
def test_oecd(case):
    model = cm.copreg(
        case["formula"], cm.datasets.oecd(), margins=cm.margins.MBUR(link=case["link"]), copula=case["copula"]
    )
    results = model.fit(estimator=case["estimator"], cov_kwds=PLAIN)
    assert results.converged
    assert list(results.params.index) == list(case["params"])
    assert (results.llf, results.llf_copula) == pytest.approx((case["llf"], case["llf_copula"]), abs=1e-6)
    assert_estimates(results, case["params"], 1e-3)
    assert_errors(results, case["bse"], 1e-3)
    if "bse_hc0" in case:
        assert_errors(
            model.fit(estimator=case["estimator"], cov_type="HC0", cov_kwds=PLAIN), case["bse_hc0"], 1e-3
        )


@pytest.mark.parametrize("case", OECD["single_margins"], ids=lambda c: f"{c['formula']}-{c['link']}")
def test_one_response_is_a_plain_regression(case):
    results = cm.copreg(case["formula"], cm.datasets.oecd(), margins=cm.margins.MBUR(link=case["link"])).fit()
    assert results.llf == pytest.approx(case["llf"], abs=1e-6)
    assert_estimates(results, case["params"], 1e-3)
    assert_errors(results, case["bse"], 1e-3)
    test = results.lr_test(case["formula"].split("~")[0] + "~ 1")
    assert test.statistic == pytest.approx(2 * (case["llf"] - case["llf_null"]), abs=1e-6)
    assert results.residual_trends()["trend_tau"].item() == pytest.approx(case["residual_kendall_tau"])


@pytest.mark.parametrize("case", [c for c in FITS if "smooth" not in c], ids=lambda c: c["name"])
def test_full_ml_matches_gjrm(case):
    results = simulated_case(case)[0].fit(estimator="fml", cov_kwds=PLAIN)
    assert results.converged
    assert (results.nobs, len(results.params)) == (case["nobs"], case["n_params"])
    assert results.llf == pytest.approx(case["llf"], abs=1e-4)
    assert_estimates(results, case["params"], 0.01)
    assert_errors(results, case["bse"], 0.005)
    if "df" in case:
        assert results.dependence()["df"].iloc[0] == pytest.approx(case["df"], rel=1e-3)


@pytest.mark.parametrize("case", [c for c in FITS if "smooth" in c], ids=lambda c: c["name"])
def test_smooths_are_as_close_to_the_truth_as_gjrms(case):
    (model, data), smooth = simulated_case(case), case["smooth"]
    results = model.fit(estimator="fml")
    fitted = (
        np.arctanh(results.dependence()["theta"])
        if smooth["predictor"] == "theta"
        else results.predict(which="linear")["y1"]
    )
    assert np.sqrt(np.mean((fitted - data[smooth["true_column"]]) ** 2)) < 1.1 * smooth["rmse"]
