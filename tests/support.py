"""Paths and helpers that several test modules share."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]
REFERENCE = ROOT / "tests" / "reference"
OUTSIDE_DATA = ROOT.parent / "shared" / "data"


def outside_csv(name):
    """Read a data set whose licence keeps it out of the repository, or skip the test."""
    if not (OUTSIDE_DATA / name).exists():
        pytest.skip(f"{name} may not be redistributed and is not in ../shared/data")
    return pd.read_csv(OUTSIDE_DATA / name)


def assert_exact(found, expected):
    """Compare to 1e-8, relative for values larger than one."""
    expected = np.asarray(expected, dtype=float)
    error = np.abs(found - expected) / np.maximum(1, np.abs(expected))
    assert np.all(error <= 1e-8), f"{np.sum(~(error <= 1e-8))} differ, by up to {error.max():.2g}"
