"""joblib's back ends, and programs whose stderr is a log or is missing."""

import sys

import joblib
import pandas as pd
import pytest
from joblib.externals.loky import get_reusable_executor
from three_models import DATA, FORMULA, fitted, model_of

import copmodels as cm
from copmodels import repetition


def replicated(**options):
    table = cm.suqr_table(FORMULA, DATA, ["independence", "gaussian"], [0.5], rng=0, **options)
    draws = [fitted(kind).bootstrap(30, rng=0, **options).draws for kind in ("copreg", "pathmodel")]
    return [table.summary_frame(), *draws, fitted("pathmodel").cross_validate(2, reps=2, rng=0, **options)]


def test_a_program_without_a_console(monkeypatch):
    get_reusable_executor().shutdown()  # So that workers are started afresh.
    monkeypatch.setattr(sys, "stderr", None)
    monkeypatch.setattr(sys, "stdout", None)
    for progress in (None, True):
        assert len(fitted("copreg").bootstrap(30, rng=0, n_jobs=2, progress=progress).draws) == 30
        assert model_of("suqr").fit(rng=0, progress=progress).converged


@pytest.mark.parametrize("backend", ["multiprocessing", "threading", "loky"])
def test_every_back_end_gives_the_same_draws(backend, monkeypatch):
    monkeypatch.setattr(repetition, "BATCH_VALUES", 410)
    expected = replicated()
    with joblib.parallel_config(backend=backend):
        found = replicated(n_jobs=2, progress=backend != "threading")
    for one, other in zip(found, expected):
        pd.testing.assert_frame_equal(one, other, check_exact=True)


def test_there_is_no_bar_unless_one_is_asked_for(capsys):
    with repetition.progress_bar("Slow", None) as bar:
        assert bar.disable
    replicated()
    assert capsys.readouterr() == ("", "")
