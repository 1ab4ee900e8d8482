import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from copmodels.errors import InputError
from copmodels.formula import Sample
from copmodels.storage.archive import read_state, write_state

INDEXES = {
    "range": pd.RangeIndex(5, 125),
    "text": pd.Index([f"é{j % 7}" for j in range(120)], name="who"),
    "mixed": pd.Index([1, "a", (2, "b")] * 40),
    "dates": pd.date_range("2020", periods=120),
    "zoned": pd.date_range("2020", periods=120, tz="Europe/Paris"),
    "periods": pd.period_range("2020", periods=120, freq="M"),
    "quarters": pd.period_range("2020", periods=120, freq="Q"),
    "categories": pd.CategoricalIndex(["u", "v"] * 60),
    "multi": pd.MultiIndex.from_product([["a", "b"], pd.date_range("2020", periods=60)], names=["g", "t"]),
}


def halve(x):
    return x / 2


@pytest.mark.parametrize("index", INDEXES)
def test_round_trip_through_a_file(sample_of, data, tmp_path, index):
    data = data.assign(band=pd.cut(data.v, 3), day=pd.date_range("2001", periods=120)).set_axis(
        INDEXES[index]
    )
    data.iloc[3, 0] = np.nan
    rhs = "bs(x, knots=knots) + xp.sin(z) + log1p(k) + band + flag + g.map(score) + s(day, k=size)"
    environment = {"knots": np.array([2.0, 3.0]), "xp": np, "log1p": np.log1p, "size": np.int64(5)}
    environment["score"] = {"a": 1, "b": 2, "c": 5}
    sample = sample_of(f"y ~ {rhs}", data, environment, extras={"groups": "h", "weights": "x"})
    write_state(tmp_path / "sample", sample.to_state())
    loaded = Sample.from_state(read_state(tmp_path / "sample"))
    assert (loaded.formula, loaded.n_dropped) == (sample.formula, 1)
    pd.testing.assert_index_equal(loaded.index, sample.index)
    pd.testing.assert_frame_equal(loaded.data, sample.data)
    pd.testing.assert_frame_equal(pd.DataFrame(loaded.extras), pd.DataFrame(sample.extras))
    assert loaded.design(rhs).names == sample.design(rhs).names
    assert_array_equal(loaded.design(rhs).build(data)[0], sample.design(rhs).build(data)[0])


def test_own_functions_must_be_supplied(sample_of, data):
    sample = sample_of("y ~ halve(x)", data, {"halve": halve})
    with pytest.raises(InputError, match="your own 'halve'"):
        Sample.from_state(sample.to_state())
    for copy in (Sample.from_state(sample.to_state(), {"halve": halve}), pickle.loads(pickle.dumps(sample))):
        assert_array_equal(copy.evaluate("halve(x)"), data.x / 2)


def test_damaged_state():
    with pytest.raises(InputError, match="damaged"):
        Sample.from_state({"formula": "y ~ x"})
