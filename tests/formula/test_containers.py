"""Columns keep their meaning, whichever library or file they come from."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import copmodels as cm

MODELS = [cm.copreg, cm.suqr, cm.pathmodel]
ZONE = "America/New_York"


@pytest.fixture
def ages(data, tmp_path):
    """The same ages as three readers give them."""
    data = data.assign(age=np.arange(120) % 60 + 18).astype({"flag": int})
    data.to_stata(tmp_path / "file.dta", value_labels={"age": {77: "77 or older"}})
    data.to_csv(tmp_path / "file.csv")
    return [
        pd.read_stata(tmp_path / "file.dta"),
        pd.read_csv(tmp_path / "file.csv", dtype={"age": "category"}),
        data.astype({"age": "category"}),
    ]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("formula", ["y ~ age", "age ~ x", "y ~ log(age)", "y ~ s(age)", "y ~ I(age)"])
def test_numbers_held_as_categories_are_no_silent_factor(model, formula, ages):
    for frame in ages:
        with pytest.raises(cm.InputError, match=r"'age' holds 60 categories.*to_numeric.*C\(\)"):
            model(formula, frame)


def test_a_response_of_some_numeric_categories_is_ordinal_only_on_request(data):
    data["score"] = pd.Categorical.from_codes(np.arange(120) % 15, [*range(14), "more"], ordered=True)
    for model in (cm.copreg, cm.suqr):
        with pytest.raises(cm.InputError, match="to_numeric"):
            model("score ~ x", data)
    assert len(cm.copreg("score ~ x", data, margins="ordinal").exog_names) == 15


def test_declared_and_short_factors_of_numbers_stay(ages, data):
    for frame in ages:
        assert len(cm.copreg("y ~ C(age)", frame).exog_names) == 61
    data = data.assign(month=pd.Categorical(np.arange(120) % 12).rename_categories(str))
    data = data.assign(hour=pd.Categorical(np.arange(120) % 24), band=pd.qcut(data.z, 30))
    for name, levels in {"month": 12, "hour": 24, "band": 30}.items():
        assert len(cm.copreg(f"y ~ {name}", data).exog_names) == levels + 1


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    "hold",
    [
        lambda mask: mask.astype(int),
        lambda mask: mask.astype(float).where(mask),
        lambda mask: mask.astype("Int8")[::-1],
        lambda mask: mask.astype(int).tolist(),
        lambda mask: pl.Series(mask.to_numpy(int)),
        lambda mask: pa.array(mask.to_numpy(int)),
    ],
)
def test_zeros_and_ones_are_a_mask(model, hold, data):
    assert model("y ~ x", data, subset=hold(data.flag)).spec.index.equals(data.index[data.flag])


def test_other_subsets(data):
    with pytest.raises(cm.InputError, match="Write a condition"):
        cm.copreg("y ~ x", data, subset=data.k)
    resample = np.random.default_rng(0).integers(0, 120, 120)
    assert list(cm.copreg("y ~ x", data, subset=resample).spec.index) == list(resample)


@pytest.fixture
def timed(data):
    when = pd.date_range("2021-11-05", periods=120, freq="h", tz=ZONE)  # The clocks go back in between.
    return data[["y", "x"]].assign(when=when, y=data.y / 5 + np.sin(np.arange(120) / 15))


def holders(frame):
    utc = frame.assign(when=frame.when.dt.tz_convert("UTC"))
    arrow = pa.Table.from_pandas(frame)
    return [
        frame,
        utc,
        pl.from_pandas(frame),
        pl.from_pandas(utc).to_dict(),
        arrow,
        arrow.to_pandas(types_mapper=pd.ArrowDtype),
        frame.astype({"when": object}),
    ]


def test_an_instant_is_an_instant(timed):
    truth = cm.copreg("y ~ s(t)", timed.assign(t=np.arange(120))).fit().predict()
    for fitted in holders(timed):
        results = pickle.loads(pickle.dumps(cm.copreg("y ~ s(when)", fitted).fit()))
        for new in holders(timed):
            assert_allclose(results.predict(new), truth, atol=1e-6)


@pytest.mark.parametrize("zone", [ZONE, f"dateutil/{ZONE}"])
def test_the_clock_is_that_of_the_fitted_zone(timed, tmp_path, zone):
    timed["when"] = timed.when.dt.tz_convert(zone)
    cm.copreg("y ~ when.dt.hour + s(when)", timed).fit().save(tmp_path / "fit")
    results = cm.load(tmp_path / "fit")
    truth = cm.copreg("y ~ hour + s(when)", timed.assign(hour=timed.when.dt.hour)).fit()
    assert_allclose(
        results.predict(timed.assign(when=timed.when.dt.tz_convert("Asia/Tokyo"))), truth.predict()
    )
    assert_allclose(results.predict({"when": "2021-11-05T04:00Z"}), truth.predict()[:1])
    assert "when runs from" in results.report(reps=0).to_html()


def test_times_with_and_without_a_zone_do_not_mix(timed):
    naive = timed.assign(when=timed.when.dt.tz_localize(None))
    for fitted, new in ((timed, naive), (naive, timed), (timed, {"when": "2021-11-06"})):
        with pytest.raises(cm.InputError, match="tz_localize"):
            cm.copreg("y ~ s(when)", fitted).fit().predict(new)


def test_ordered_labels_keep_their_order(data):
    levels = ["low", "mid", "high"]
    frame = data[["y", "x"]].assign(grade=pd.qcut(data.x + data.v, 3, levels))
    arrow = pa.Table.from_pandas(frame)
    enum = pl.Series(frame.grade.tolist(), dtype=pl.Enum(levels))
    held = [
        arrow,
        arrow.to_pandas(types_mapper=pd.ArrowDtype),
        {name: arrow[name] for name in frame},
        {"y": frame.y.to_numpy(), "x": pl.Series(frame.x), "grade": enum},
    ]
    for formula, margin in (("grade ~ x", "ordinal"), ("y ~ grade", "normal")):
        truth = cm.copreg(formula, frame, margins=margin).fit().params
        for other in held:
            pd.testing.assert_series_equal(cm.copreg(formula, other, margins=margin).fit().params, truth)
    for other in (*held, pl.from_pandas(frame)):
        assert_allclose(cm.describe(other), cm.describe(frame))
    assert cm.CopulaRegression(enum, None, "ordinal").spec.coded[0].levels == tuple(levels)
