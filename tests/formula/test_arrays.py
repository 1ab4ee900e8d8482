import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from copmodels.errors import DataError
from copmodels.formula import frame_from_arrays


def test_unnamed_arrays(data):
    y, x = data[["y", "v"]].to_numpy(), data[["x", "z"]].to_numpy()
    text, frame = frame_from_arrays(y, [np.c_[x, np.ones(120)], x[:, 0]], {"theta": x[:, 1], "df": None})
    assert text == "y1 ~ x1 + x2 | y2 ~ 0 + x3 | theta ~ 0 + z1 | df ~ 1"
    assert_array_equal(frame, np.c_[y, x, x])
    assert frame_from_arrays(y[:, 0], x.tolist())[0] == "y1 ~ 0 + x1 + x2"
    assert frame_from_arrays(y, None)[0] == "y1 + y2 ~ 1"


def test_pandas_names_and_index_are_kept(data):
    data = data.rename(columns={"v": "theta", "z": "a b"}).assign(const=1.0).set_axis(range(7, 127))
    parts = {"theta": data[["const", "x"]], "df": data.x * 2}
    text, frame = frame_from_arrays(
        data[["y", "theta"]], data[["const", "x", "a b"]], parts, reserved=["theta"]
    )
    assert text == 'y + Q("theta") ~ x + Q("a b") | theta ~ x | df ~ 0 + x_2'
    assert frame.index.equals(data.index)


def test_two_thousand_columns_with_long_names(sample_of):
    rng = np.random.default_rng(4)
    exog = pd.DataFrame(rng.normal(size=(2010, 2000))).add_prefix("a_long_name_")
    sample = sample_of(*frame_from_arrays(rng.normal(size=2010), exog))
    assert_array_equal(sample.design(sample.formula.responses[0].rhs).matrix, exog)


def test_mismatches(data):
    for exog, message in [(data.x[::-1], "index"), (np.ones(5), "5 rows"), ([data.x] * 3, "list of 3")]:
        with pytest.raises(DataError, match=message):
            frame_from_arrays(data[["y", "v"]], exog)
