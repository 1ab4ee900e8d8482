import zipfile

import numpy as np
import pytest

from copmodels.errors import InputError
from copmodels.storage import archive as storage
from copmodels.storage.archive import read_state, write_state


def test_round_trip(tmp_path):
    arrays = [
        np.eye(3, order="F"),
        np.array(["2020-01-01"], "M8[D]"),
        np.array(["é"]),
        np.empty((4, 0), bool),
    ]
    state = {
        "a": [np.nan, -np.inf, 0.1, None, True, "θ"],
        "b": {1: arrays, (2, 3): 4},
        "c": {"$copmodels": 1},
    }
    write_state(tmp_path / "f", state)
    loaded = read_state(tmp_path / "f")
    np.testing.assert_equal(loaded, state)
    assert [array.dtype for array in loaded["b"][1]] == [array.dtype for array in arrays]


@pytest.mark.parametrize("value", [object(), np.array([None])])
def test_a_failed_write_leaves_the_old_file(tmp_path, value):
    write_state(tmp_path / "f", 1)
    with pytest.raises(InputError, match="not plain data"):
        write_state(tmp_path / "f", [value])
    assert read_state(tmp_path / "f") == 1


def test_truncated_damaged_and_foreign_files(tmp_path):
    path = tmp_path / "f"
    write_state(path, np.arange(500.0))
    whole = path.read_bytes()
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("other.txt", "")
    for content in (path.read_bytes(), b"", b"a,b\n", whole[:-30], whole[:999] + b"\x01\x02" + whole[1001:]):
        path.write_bytes(content)
        with pytest.raises(InputError, match="truncated or damaged"):
            read_state(path)


def test_a_newer_version(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT_VERSION", 99)
        write_state(tmp_path / "f", {})
    with pytest.raises(InputError, match="version 99.*Upgrade"):
        read_state(tmp_path / "f")
