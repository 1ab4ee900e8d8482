"""A long sample is neared on a part of its rows, which must never change where the fit ends."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import copmodels as cm
from copmodels.engine.head_start import STEP

ROWS = 70_000
PLACES = np.arange(ROWS)


def counts(column):
    rng = np.random.default_rng(0)
    x = rng.normal(size=ROWS)
    return pd.DataFrame({"x": x, "d": column, "y": rng.poisson(np.exp(0.5 + 0.4 * x + 0.3 * column))})


@pytest.mark.parametrize(
    "column",
    [
        PLACES / ROWS,
        PLACES % STEP == 0,
        PLACES % STEP == 1,
        PLACES < 30,
        1.0 * (PLACES % STEP > 0) + PLACES % 2 / 100,
    ],
    ids=["sorted", "all of the part", "none of the part", "rare", "unlike the part"],
)
def test_the_maximum_is_that_of_all_rows(column):
    data = counts(1.0 * column)
    found, wanted = (
        cm.copreg("y ~ x + d", data, margins="poisson").fit(),
        smf.poisson("y ~ x + d", data).fit(disp=0),
    )
    np.testing.assert_allclose(found.params, wanted.params, atol=1e-6)
    np.testing.assert_allclose(found.bse, wanted.bse, rtol=2e-3)


def test_little_is_left_for_newtons_method():
    assert (
        cm.copreg("y ~ x + d", counts(PLACES / ROWS), margins="poisson").fit().mle_retvals["iterations"] <= 1
    )
