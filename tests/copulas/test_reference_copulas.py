import numpy as np
import pandas as pd
import pytest
from support import REFERENCE, assert_exact

from copmodels import copulas

PAIRS, MANY, MEASURES = (
    pd.read_csv(REFERENCE / "families" / f"copula_{name}.csv")
    for name in ("bivariate", "multivariate", "measures")
)


def parameters(rows):
    return rows[["theta", "second"]].dropna(axis=1).to_numpy().T


@pytest.mark.parametrize(("column", "method"), [("logpdf", "logpdf"), ("cdf", "cdf"), ("h", "hfunc")])
@pytest.mark.parametrize("family", PAIRS.family.unique())
def test_pairs_match_mpmath(family, column, method):
    rows = PAIRS[PAIRS.family == family]
    found, known = (
        getattr(copulas.get(family), method)(rows[["u", "v"]], *parameters(rows)),
        rows[column].notna(),
    )
    assert np.isfinite(found).all()
    assert_exact(found[known], rows[column][known])
    if column != "logpdf":
        tiny = known & (rows[column] < 1e-6) & (rows[column] > 1e-300)
        np.testing.assert_allclose(found[tiny], rows[column][tiny], rtol=1e-6)


@pytest.mark.parametrize("family", MANY.family.unique())
def test_densities_in_many_dimensions_match_mpmath(family):
    for _, rows in MANY[MANY.family == family].groupby("d"):
        u = np.array([text.split() for text in rows.u], dtype=float)
        assert_exact(copulas.get(family).logpdf(u, *parameters(rows)), rows.logpdf)


@pytest.mark.parametrize("family", MEASURES.family.unique())
def test_tau_and_tail_dependence_match_mpmath(family):
    rows, copula = MEASURES[MEASURES.family == family], copulas.get(family)
    known = rows.tau.notna()
    assert_exact(copula.tau(*parameters(rows))[known], rows.tau[known])
    assert_exact(np.array(copula.tail_dependence(*parameters(rows))), rows[["lower", "upper"]].T)


@pytest.mark.parametrize(
    ("family", "method", "u", "theta", "value"),
    [
        ("gumbel", "logpdf", 0.998, 60, 8.918415866336),
        ("gumbel180", "logpdf", 0.002, 60, 8.918415866336),
        ("frank", "cdf", 0.5, 80, 0.491335660243),
        ("clayton", "cdf", 0.5, 10_000, 0.499965343842),
        ("gumbel", "cdf", 0.5, 3_000, 0.499919921660),
        ("clayton180", "cdf", 0.1, 2, 0.025028647325),
        ("gumbel", "pdf", 0.3, 1, 1),
        ("frank", "pdf", 0.3, 0, 1),
        ("clayton", "pdf", 0.3, 0, 1),
        ("joe", "pdf", 0.3, 1, 1),
    ],
)
def test_values_that_clipping_gets_wrong(family, method, u, theta, value):
    assert getattr(copulas.get(family), method)([[u, u]], theta) == pytest.approx(value, abs=1e-11)
