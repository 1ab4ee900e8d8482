"""How the factors of a formula respond to one numeric column: smoothly, in steps, or both.

The factors are tried on values, since the code may be the user's own. Each function takes the column's
`name`, and its sorted distinct `values`.
"""

from collections.abc import Sequence

import numpy as np

from copmodels.errors import DataError, FormulaError
from copmodels.formula.factors import Factor

# How many places along a column are tried, and on how many rows a factor that also reads other columns.
PLACES, ROWS = 256, 8
# A share of a gap that no threshold is likely to lie at.
BETWEEN = np.pi / 10
# After so many halvings of an interval, a change of this share of a factor's range is a jump.
HALVINGS, JUMP = 32, 1e-5
# Slopes that move by this share when their step shrinks are not yet derivatives.
UNSETTLED = 0.01
# The share of a factor's range that may be rounding.
ROUNDING = 1e-11


def _some(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def _rows(factor: Factor, most: int) -> np.ndarray:
    """Return training rows that span the factor's values, and so those of its other columns."""
    if len(factor.variables) == 1:
        return np.zeros(1, int)
    order = np.argsort(factor.values.reshape(len(factor.values), -1)[:, 0], kind="stable")
    return order[_some(len(order), most)]


def _table(factor: Factor, name: str, points: np.ndarray) -> np.ndarray:
    """Return a row for each of `points`: the factor there, on each of a few training rows."""
    rows = _rows(factor, ROWS)
    return factor.at(name, np.repeat(points, len(rows)), np.tile(rows, len(points))).reshape(len(points), -1)


def _size(factor: Factor) -> float:
    return float(np.ptp(factor.values))


def _between(values: np.ndarray, share: float = BETWEEN) -> np.ndarray:
    gaps = _some(len(values) - 1, PLACES)
    return values[gaps] + share * (values[gaps + 1] - values[gaps])


def takes_any_value(factors: Sequence[Factor], name: str, values: np.ndarray) -> bool:
    """Tell whether the factors are defined between the values, as ``C(k)`` and ``k.map(scores)`` are not."""
    for factor in (factor for factor in factors if not factor.is_column):
        try:
            if np.isnan(factor.at(name, _between(values), np.zeros(min(len(values) - 1, PLACES), int))).all():
                return False
        except DataError:
            return False
        except FormulaError:  # It reads other rows, which only a prediction has to refuse.
            continue
    return True


def is_flat(factor: Factor, name: str, values: np.ndarray) -> bool:
    """Tell whether a factor moves only in steps."""
    if factor.levels is not None or factor.is_column:
        return factor.levels is not None
    here, near = (_table(factor, name, _between(values, share)) for share in (BETWEEN, BETWEEN + 1e-3))
    return np.array_equal(here, near, equal_nan=True)


def groups(factors: Sequence[Factor], name: str, values: np.ndarray) -> np.ndarray:
    """Number the values from 0, alike where no factor tells them apart."""
    table = np.hstack([_table(factor, name, values) for factor in factors])
    _, first, inverse = np.unique(table, axis=0, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse.ravel()]


def jumps(factor: Factor, name: str, values: np.ndarray) -> bool:
    """Tell whether a numeric factor has a step: a change that stays as an interval closes in on it."""
    edges = values[_some(len(values), PLACES + 1)].astype(float)
    # Short intervals show a small step on a steep slope. Whole ones show a step that moves from row to row.
    rows = _rows(factor, PLACES)
    low = np.append(edges[:-1], np.full(len(rows), edges[0]))
    high = np.append(edges[1:], np.full(len(rows), edges[-1]))
    rows = np.append(np.resize(rows, len(edges) - 1), rows)
    below, above = factor.at(name, low, rows), factor.at(name, high, rows)
    changes = []
    for _ in range(HALVINGS):
        middle = low / 2 + high / 2
        there = factor.at(name, middle, rows)
        is_left = np.abs(there - below).max(axis=1) >= np.abs(above - there).max(axis=1)
        low, below = np.where(is_left, low, middle), np.where(is_left[:, None], below, there)
        high, above = np.where(is_left, middle, high), np.where(is_left[:, None], there, above)
        changes.append(np.abs(above - below).max(axis=1))
    return bool(np.any((changes[-1] > JUMP * _size(factor)) & (changes[-1] > 0.9 * changes[-5])))


def is_steep(factor: Factor, name: str, values: np.ndarray, steps: np.ndarray) -> bool:
    """Tell whether a factor has no finite slope at some value, as ``sqrt(x)`` has none at 0.

    `steps` holds a small step for each of `values`. Such a slope keeps changing as the step shrinks.
    """
    chosen = np.union1d(_some(len(values), PLACES), np.flatnonzero(values == 0))
    points = values[chosen].astype(float)
    inward = np.where(points + steps[chosen] > values[-1], -steps[chosen], steps[chosen])
    here = _table(factor, name, points)
    far, near = (np.abs(_table(factor, name, points + share * inward) - here) for share in (1, 1 / 16))
    return bool(np.abs(16 * near - far).sum() > UNSETTLED * far.sum())


def is_straight(factor: Factor, name: str, values: np.ndarray) -> bool:
    """Tell whether a numeric factor is linear in the column."""
    points = values[_some(len(values), PLACES)].astype(float)
    table, shares = _table(factor, name, points), (points - points[0]) / np.ptp(points)
    line = table[0] + shares[:, None] * (table[-1] - table[0])
    return np.allclose(table, line, rtol=ROUNDING, atol=ROUNDING * _size(factor))
