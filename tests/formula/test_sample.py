from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from copmodels.errors import DataError, InputError
from copmodels.formula import capture_environment

RHS = "center(x) + I(k**5) + C(k):z + g + flag"
HOLDERS = {
    "nullable": lambda d: d.convert_dtypes(),
    "arrow": lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    "object": lambda d: d.astype(object),
    "small": lambda d: d.astype({"k": "Int8", "x": "float32"}),
    "decimal": lambda d: d.assign(z=d.z.map(Decimal)),
    "unused levels": lambda d: d.assign(g=pd.Categorical(d.g, ["0", "a", "b", "c", "d"])),
    "dict": lambda d: {name: d[name].to_numpy() for name in d},
    "lists": lambda d: d.to_dict("list"),
    "polars": lambda d: pl.from_pandas(d.convert_dtypes()),
    "polars categories": lambda d: pl.from_pandas(d.convert_dtypes()).cast({"g": pl.Categorical}),
    "arrow table": lambda d: pa.Table.from_pandas(d.convert_dtypes()),
    "duplicate index": lambda d: d.set_axis(["a", "b"] * 60),
    "multi-level index": lambda d: d.set_index(["h", "v"]),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_any_container_gives_the_clean_frames_design(sample_of, data, holder):
    messy = data.astype({"flag": object})
    for row, name in enumerate(["y", "x", "k", "g", "flag", "v"]):
        messy[name] = messy[name].mask(messy.index == row)
    held = HOLDERS[holder](messy)
    sample = sample_of(f"y ~ {RHS}", held)
    clean = sample_of(f"y ~ {RHS}", data[5:])
    assert sample.n_dropped == 5
    design = sample.design(RHS)
    assert_allclose(design.matrix, clean.design(RHS).matrix, atol=1e-6)
    assert_array_equal(sample.outcomes[0].values, data.y[5:])
    assert_allclose(design.build(sample.clean(held, design.variables))[0][5:], design.matrix)


def test_the_sample_and_the_callers_frame_share_nothing(sample_of, data):
    before = data.copy()
    sample = sample_of("y ~ x + g", data)
    pd.testing.assert_frame_equal(data, before)
    data.loc[0, ["x", "y"]] = 99.0
    pd.testing.assert_frame_equal(sample.data, before[["y", "x", "g"]].astype({"g": "category"}))


def test_rows_drop_jointly_over_formula_extras_and_subset(sample_of, data):
    data.index = [f"r{j}" for j in range(120)]
    weights = data.x.mask(data.index == "r1")[::-1]
    data.loc["r2", "h"] = None
    data.loc[["r3", "r119"], "z"] = np.nan
    options = {"subset": np.arange(120) < 100, "extras": {"w": weights, "groups": "h", "none": None}}
    sample = sample_of("y + v ~ 1 | theta ~ z", data, **options)
    kept = data.iloc[[0, *range(4, 100)]]
    assert sample.n_dropped == 3 and sample.index.equals(kept.index)
    assert {name: list(values) for name, values in sample.extras.items()} == {
        "w": list(kept.x),
        "groups": list(kept.h),
    }
    for given in ("k", data.k.to_numpy(), data.k[::-1], kept.k, kept.k[::-1], list(kept.k)):
        assert list(sample.align(given, "groups")) == list(kept.k)
    with pytest.raises(DataError, match=r"'z' \(1 row\)"):
        sample_of("y ~ z", data, missing="raise", **options)
    with pytest.raises(DataError, match="groups has 3 values"):
        sample.align([1, 2, 3], "groups")
    assert list(sample_of("y ~ x", data, subset=["r9", "r5", "r7"]).index) == ["r9", "r5", "r7"]
    with pytest.raises(DataError, match="lacks: 'q'"):
        sample_of("y ~ x", data, subset=["q"])


def test_arrays_of_the_environment_are_columns(sample_of, data):
    mask, power = (data.y < 0).to_numpy(), 2
    data.loc[0, "x"] = np.nan
    sample = sample_of("censored(y, left=mask) ~ I(x**power)", data, capture_environment(0))
    assert_array_equal(np.isinf(sample.outcomes[0].lower), mask[1:])
    assert_array_equal(sample.outcomes[0].upper, data.y[1:])
    assert_allclose(sample.evaluate("I(x**power)"), data.x[1:] ** power)


def test_intervals(sample_of):
    frame = pd.DataFrame({"lo": [1, None, 2, None, 3, -np.inf], "hi": [1, 4, None, None, 5, np.inf]})
    sample = sample_of("interval(lo, hi) ~ 1", frame)
    (outcome,) = sample.outcomes
    assert sample.n_dropped == 2
    assert_array_equal(outcome.lower, [1, -np.inf, 2, 3])
    assert_array_equal(outcome.upper, [1, 4, np.inf, 5])
    assert_array_equal(outcome.values, [1, 4, 2, 4])
    assert_array_equal(sample.take([1, 2]).outcomes[0].upper, [4, np.inf])
    assert_array_equal(sample.outcome(0, frame).values, [1, 4, 2, np.nan, 4, np.nan])


def test_labelled_responses(sample_of, data):
    data["grade"] = pd.Categorical(data.g, ["c", "x", "a", "b"], ordered=True)
    sample = sample_of("h + flag + grade ~ 1", data)
    found = [(outcome.levels, outcome.ordered) for outcome in sample.outcomes]
    assert found == [(("no", "yes"), False), ((False, True), False), (("c", "a", "b"), True)]
    assert_array_equal(sample.outcomes[0].values, data.h == "yes")
    assert_array_equal(sample.outcome(2, {"grade": ["b", None, "c"]}).values, [2, np.nan, 0])


def test_take_relearns_and_with_formula_keeps_rows(parse, sample_of, data):
    data.loc[0, "x"] = data.loc[5, "v"] = np.nan
    sample = sample_of("y ~ center(x) + g", data)
    part, rows = sample.take(sample.data.g != "a", dropped=2), data[1:].query("g != 'a'")
    assert part.n_dropped == 3 and part.design("g").names == ["Intercept", "g[T.c]"]
    assert_allclose(part.evaluate("center(x)", {"x": [0, None]}), [-rows.x.mean(), np.nan])
    assert_array_equal(part.with_formula(parse("y ~ z")).data.z, rows.z)
    with pytest.raises(DataError, match=r"'v' \(1 row\)"):
        sample.with_formula(parse("y ~ v"))
    with pytest.raises(DataError, match="'g' is categorical"):
        sample.evaluate("g")
    data.index = data.index[::-1]
    with pytest.raises(DataError, match="rows have changed"):
        sample.align("k", "groups")


@pytest.mark.parametrize(
    "values",
    [
        ["83.0", "2"],
        ["83,5", "1,2"],
        ["92%", "3%"],
        ["1,200", "$5"],
        [1.5, 2, "n/a"],
        ["2020-01-02", "2021-03-04"],
    ],
)
def test_text_that_looks_like_numbers_is_no_silent_factor(sample_of, design_of, data, values):
    data["t"] = values * (120 // len(values))
    for rhs in ("t", "log(t)", "I(t)"):
        with pytest.raises(DataError, match=r"'t' holds text that looks like .* C\(\)"):
            design_of(rhs, data)
    with pytest.raises(DataError, match="looks like"):
        sample_of("t ~ x", data)
    assert len(design_of("C(t)", data).names) == len(values)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ day", "holds dates"),
        ("y ~ age", "' age'.* stray spaces"),
        ("y ~ a_b", r'Q\("a.b"\)'),
        ("y ~ twice", "2 columns called"),
        ("y ~ empty", "every row has a missing value, in 'empty'"),
        ("y ~ identifier", "limit is 2,000. 'identifier' has 2,400 levels"),
        ("I(0 * y) ~ x", "constant"),
        ("y + I(y * 1) ~ x", "identical"),
        ("I(1 / (k - 1)) ~ x", "infinite"),
        ("y + v ~ x | thetta ~ x", "Did you mean 'theta'"),
        ("y ~ x | sigma ~ x", r"sigma\(y\)"),
        ("interval(x, y) ~ 1", "above the upper"),
        ("censored(y, left=0) ~ 1", "must mark"),
        ("censored(y, left=k) ~ 1", "must mark"),
        ("censored(y, left=flag, right=flag) ~ 1", "both left and right"),
    ],
)
def test_errors_name_the_cause(sample_of, data, text, message):
    data = pd.concat([data] * 20).assign(
        day=pd.Timestamp("2020"), empty=None, twice=1, **{" age": 1, "a.b": 1}
    )
    data["identifier"] = [f"id{j}" for j in range(len(data))]
    data.insert(0, "twice", 2, allow_duplicates=True)
    with pytest.raises(InputError, match=message):
        sample = sample_of(text, data)
        sample.design(sample.formula.responses[0].rhs)


def test_an_extra_does_not_hide_the_gaps_of_a_column_with_its_name(sample_of, data):
    data["groups"] = data.g.mask(data.index < 2)
    assert sample_of("y ~ groups", data, extras={"groups": "h"}).n_dropped == 2


def test_a_second_table_cannot_slip_out_of_line(sample_of, data):
    shuffled = data.sample(frac=1, random_state=0)
    with pytest.raises(DataError, match="'other' is a table outside the data"):
        sample_of("y ~ I(x * other.z)", shuffled, {"other": shuffled})
