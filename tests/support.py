"""Paths and helpers that several test modules share."""

from pathlib import Path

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
