import numpy as np
import pandas as pd
import pytest
from support import simulate

import copmodels as cm


def curved(seed, n=400):
    data = simulate(["normal", "normal"], "gaussian", n, seed)
    return data.assign(y1=data.y1 + np.sin(3 * data.z), truth=0.2 + 0.4 * data.x + np.sin(3 * data.z))


def test_a_straight_line_has_about_one_degree_of_freedom():
    fits = [
        cm.copreg(
            "y1 + y2 ~ s(x)",
            simulate(["gamma", "normal"], "gaussian", 400, seed),
            margins=["gamma", "normal"],
        ).fit()
        for seed in range(8)
    ]
    assert np.median([fit.edf for fit in fits]) < 1.1
    assert fits[0].k_params == pytest.approx(5 + fits[0].edf.sum(), abs=0.01)


def test_bands_cover_the_curve():
    covered = []
    for seed in range(40):
        data = curved(seed)
        band = cm.copreg("y1 ~ x + s(z) | y2 ~ x", data).fit().get_prediction().summary_frame()["y1"]
        covered.append(data.truth.between(band["lower"], band["upper"]).mean())
    assert 0.92 < np.mean(covered) < 0.98


def test_a_smooth_is_tested_and_extends_as_a_line():
    results = cm.copreg("y1 ~ x + s(z) | y2 ~ x + s(z)", curved(0)).fit()
    table = results.wald_test_terms().table
    assert table.loc["y1:s(z)", "pvalue"] < 1e-10 < 0.05 < table.loc["y2:s(z)", "pvalue"]
    assert results.lr_test("y1 ~ x + z").pvalue < 1e-10
    beyond = results.predict({"x": 0.0, "z": [2.0, 3.0, 4.0]})["y1"]
    assert np.diff(beyond, 2) == pytest.approx(0, abs=1e-9)
    assert "s(z)" in str(results.summary())
    np.testing.assert_allclose(results.predict(curved(0).iloc[[7]]), results.predict().iloc[[7]], rtol=1e-13)


@pytest.mark.parametrize("margin", ["ald", "empirical", "logistic"])
def test_smooths_work_through_the_bootstrap(margin):
    data = curved(1)
    results = cm.copreg("y1 ~ x + s(z) | y2 ~ x", data, margins=margin).fit()
    # A median's error is the square root of pi / 2 times a mean's.
    assert np.sqrt(np.mean((results.predict()["y1"] - data.truth) ** 2)) < 0.12 * (
        np.sqrt(np.pi / 2) if margin == "ald" else 1
    )
    assert results.bootstrap(60, "pairs", rng=0).bse["y1:x"] == pytest.approx(results.bse["y1:x"], rel=0.35)


def test_dependence_that_changes_with_the_season():
    month = np.arange(2400) % 12
    truth = 0.5 + 0.5 * np.cos(2 * np.pi * month / 12)
    data = simulate(["normal", "normal"], "gaussian", 2400, 2, [np.tanh(truth)]).assign(month=month)
    results = cm.copreg("y1 + y2 ~ x | theta ~ s(month, period=12)", data).fit(cov_type="HAC")
    assert np.abs(np.arctanh(results.dependence()["theta"]) - truth).max() < 0.12
    wrapped = results.dependence(pd.DataFrame({"month": [0.5, 12.5]}))["tau"]
    assert wrapped[0] == pytest.approx(wrapped[1])
