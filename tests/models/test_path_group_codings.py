"""Groups are compared only in paths that mean the same in each."""

import numpy as np
import pandas as pd
import pytest

import copmodels as cm


def twins(lacking):
    """Return two groups with the same rows, except that one lacks a level."""
    rng = np.random.default_rng(0)
    job, x = rng.choice(["boss", "clerk", "hand"], 300), rng.normal(size=300)
    m = pd.Series(job).map({"boss": 0, "clerk": -2, "hand": -4}) + rng.normal(size=300)
    data = pd.DataFrame({"job": job, "x": x, "m": m, "y": 0.5 * m + 2 * x * (job != "boss")})
    data["y"] += rng.normal(size=300)
    return pd.concat([data.assign(g="A"), data[data["job"] != lacking].assign(g="B")], ignore_index=True)


def fitted(formula, lacking):
    return cm.pathmodel(formula, twins(lacking), margins="normal", by="g").fit()


@pytest.mark.parametrize(("job", "lacking"), [("job", "boss"), ("C(job, Sum)", "clerk")])
def test_contrasts_that_differ_are_not_compared(job, lacking):
    results = fitted(f"m ~ {job} | y ~ m + {job} * x", lacking)
    with pytest.warns(cm.FitWarning, match="lacks the reference level"):
        test = results.equality_test()
    assert test.name.endswith("y:m") and test.pvalue > 0.1
    with pytest.raises(cm.DataError, match="lacks the reference level"):
        results.equality_test("y:x")
    for text in (str(results.summary()), results.report(sections=["summary"], reps=0).to_text()):
        assert f"The paths of {job} are not compared" in " ".join(text.split())


def test_a_route_from_such_a_contrast_is_refused():
    with pytest.raises(cm.DataError, match="lacks the reference level"):
        fitted("m ~ job | y ~ m", "boss").equality_test("job[T.hand] -> m -> y")


def test_groups_may_have_no_path_in_common():
    results = fitted("m ~ job", "boss")
    with pytest.raises(cm.DataError, match="not compared"):
        results.equality_test()
    assert "are not compared" in str(results.summary())
    assert "are not compared" in " ".join(results.report(reps=0).to_text().split())


@pytest.mark.parametrize(("job", "lacking"), [("job", "clerk"), ("C(job, Treatment('clerk'))", "boss")])
def test_a_common_reference_is_enough(job, lacking):
    assert fitted(f"m ~ {job}", lacking).equality_test().statistic == pytest.approx(0, abs=1e-12)
