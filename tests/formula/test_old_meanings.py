"""Results of format 1 keep the meaning of formulas that would now be refused, or read otherwise."""

import pickle

import numpy as np
import pandas as pd
import pytest
from support import REFERENCE

import copmodels as cm

SAVED = REFERENCE / "saved"
pytestmark = pytest.mark.filterwarnings("ignore::copmodels.FitWarning")


def diff(a, b):
    """The function of its own that one of the formulas calls."""
    return a - b


@pytest.fixture(scope="module")
def rows():
    data = pd.read_csv(SAVED / "meanings-1-data.csv", dtype={"age": "category"})
    return data.assign(
        when=pd.Timestamp("2021-03-01", tz="America/New_York") + pd.to_timedelta(data.hour, "h")
    )


@pytest.mark.parametrize("name", ["operators", "smooths", "masks", "neighbours", "quantiles", "paths"])
def test_old_results_open_whole_and_save_again(name, rows, tmp_path):
    loaded, expected = cm.load(SAVED / f"meanings-{name}-1.cm"), pd.read_csv(SAVED / "meanings-1.csv")
    loaded.save(tmp_path / "fit")
    for results in (loaded, cm.load(tmp_path / "fit"), pickle.loads(pickle.dumps(loaded))):
        for response, values in results.predict(None if name == "neighbours" else rows).items():
            np.testing.assert_allclose(values, expected[f"{name}:{response}"].dropna(), atol=1e-5)
    assert "Provenance" in loaded.report(reps=0).to_text()
    if name != "quantiles":
        assert loaded.model.fit().llf == pytest.approx(loaded.llf)


def test_old_results_are_tested_against_their_own_terms():
    results = cm.load(SAVED / "meanings-operators-1.cm")
    assert results.lr_test("y ~ I(k^2) + I(p + r) + (1 | k)").df == 1
