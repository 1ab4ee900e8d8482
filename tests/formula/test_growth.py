"""Smooths take the knots that they need, and whole numbers wrap one step past the last."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import copmodels as cm


@pytest.fixture(scope="module")
def waves():
    rng, n = np.random.default_rng(0), 1500
    frame = pd.DataFrame({"x": rng.uniform(0, 1, n), "z": rng.normal(size=n), "g": rng.choice(["a", "b"], n)})
    frame["truth"] = np.sin(26 * frame.x)
    return frame.assign(y=frame.truth + rng.normal(size=n) / 4, v=frame.x + rng.normal(size=n))


def knots(results):
    return [len(key.smooth.penalty) + 1 for key in results.model.spec.smooths]


def error(results, waves):
    return np.sqrt(np.mean((results.predict(waves)["y"] - waves.truth) ** 2))


def test_only_a_crowded_smooth_without_k_grows(waves, tmp_path):
    results, held = (cm.copreg(f"y + v ~ {term}", waves).fit() for term in ("s(x)", "s(x, k=10)"))
    assert knots(results) == [37, 10] and knots(held) == [10, 10]
    assert error(results, waves) < 0.04 and error(held, waves) > 0.15
    results.save(tmp_path / "fit")
    loaded = cm.load(tmp_path / "fit")
    pd.testing.assert_frame_equal(loaded.predict(waves), results.predict(waves))
    assert loaded.lr_test("v ~ 1").statistic == pytest.approx(results.lr_test("v ~ 1").statistic)


@pytest.mark.filterwarnings("ignore::copmodels.FitWarning")
def test_quantile_regression_and_selection_grow(waves, tmp_path):
    cm.suqr("y + v ~ s(x)", waves).fit(draws=50, chains=2, rng=0).save(tmp_path / "fit")
    assert error(cm.load(tmp_path / "fit"), waves) < 0.06
    chosen = cm.select("y + v ~ s(x)", waves, margins=["normal"], copulas=["gaussian"])
    assert error(chosen.best, waves) < 0.04


def test_growth_stops_at_the_cap_and_at_the_distinct_values(waves):
    rough = waves.assign(y=sum(np.sin(13 * 2**j * waves.x) / 2**j for j in range(7)))
    assert knots(cm.copreg("y ~ s(x)", rough).fit()) == [145]
    assert knots(cm.copreg("y ~ s(x)", waves.assign(x=(waves.x * 13).round())).fit()) == [14]


def test_restricted_models_stay_nested(waves):
    full = cm.copreg("y ~ z + s(x, by=g)", waves).fit()
    assert min(knots(full)) > 10
    without_z = full.lr_test("y ~ s(x, by=g)")
    assert without_z.df == pytest.approx(1, abs=0.3) and without_z.pvalue > 0.01
    assert full.lr_test("y ~ z + s(x)").pvalue > 0.01
    assert full.lr_test("y ~ z + s(x, k=10)").pvalue < 1e-10
    apart = cm.copreg("y ~ z + s(x)", waves).fit()
    assert full.compare_lr_test(apart).statistic == pytest.approx(full.lr_test("y ~ z + s(x)").statistic)


@pytest.mark.parametrize(("values", "period"), [(range(1, 13), 12), (range(24), 24), (range(0, 60, 5), 60)])
def test_whole_numbers_wrap_one_step_past_the_last(values, period):
    t = np.tile(values, 20)
    frame = pd.DataFrame({"t": t, "y": np.sin(2 * np.pi * t / period) + np.sin(np.arange(len(t)) ** 2) / 9})
    results, truth = (
        cm.copreg(f"y ~ s(t, {how})", frame).fit() for how in ("cyclic=True", f"period={period}")
    )
    assert_allclose(results.predict(), truth.predict(), atol=1e-9)
    assert_allclose(results.predict({"t": t[0] + period}), results.predict({"t": t[0]}), atol=1e-9)
