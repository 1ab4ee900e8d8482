"""A few numbers that tell whether a saved formula still gives the columns that it gave."""

from collections.abc import Sequence

import numpy as np

from copmodels.errors import FormulaError
from copmodels.formula.limits import quoted

# How far a column may move, as a share of its spread and of its size. Machines round differently.
_OF_SPREAD, _OF_SIZE = 1e-8, 1e-12


def fingerprint(columns: np.ndarray) -> np.ndarray:
    """Return each column's mean, its spread, and two means under weights that differ in every row."""
    # Multiples of an irrational number fill the unit interval, and are the same on every machine.
    weights = np.outer(np.sqrt([2.0, 3.0]), np.arange(len(columns))) % 1.0 - 0.5
    result = np.empty((4, columns.shape[1]))
    for j, column in enumerate(columns.T):
        centred = column - column.mean()
        result[:, j] = column.mean(), np.abs(centred).mean(), *(weights @ centred / len(column))
    return result


def changed_code(name: str) -> FormulaError:
    """Return the error for a term or response whose values are no longer those of the fit."""
    return FormulaError(
        f"{quoted(name)} no longer gives the values that the model was fitted to: a function of yours, or "
        "something that it reads, has changed. Restore it, or fit the model again."
    )


def require_match(columns: np.ndarray, saved: np.ndarray, names: Sequence[str]) -> None:
    """Raise unless the columns have the `saved` fingerprint."""
    found = fingerprint(columns)
    if found.shape != saved.shape:
        raise changed_code(", ".join(names))
    tolerance = _OF_SPREAD * saved[1] + _OF_SIZE * np.abs(saved[0])
    moved = np.flatnonzero(~(np.abs(found - saved) <= tolerance).all(axis=0))
    if moved.size:
        raise changed_code(names[moved[0]])
