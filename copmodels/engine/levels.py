"""Terms with a column for each level of a grouping, which are held as each row's level."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from copmodels.engine.predictor import Predictor
from copmodels.engine.terms import ALL, Rows, Term
from copmodels.errors import UnsupportedError

# The most values of an array that is written out for work that cannot use the structure of its groups.
MOST_DENSE_VALUES = 100_000_000


def require_affordable(*shape: int) -> None:
    """Refuse to write out an array with an axis along the levels, if it is too large."""
    if np.prod(shape, dtype=float) > MOST_DENSE_VALUES:
        raise UnsupportedError(
            f"This needs a table of {' by '.join(f'{size:,}' for size in shape)} values, because the model "
            "has so many levels.",
            "Ask for fewer rows or coefficients at a time.",
        )


def unit_rows(places: ArrayLike, size: int) -> np.ndarray:
    """Return some rows of an identity matrix, which may itself be too large to write out."""
    require_affordable(np.size(places), size)
    return np.equal.outer(np.arange(size)[places], np.arange(size)).astype(float)  # type: ignore[index]


class Effect(NamedTuple):
    """One quantity that each level of a grouping has: the one with this number in an equation."""

    grouping: str
    equation: int
    number: int


class Levels(Term):
    """Columns of which each row has one: that of its level in `codes`, where it holds its `values`."""

    def __init__(self, effect: Effect, codes: np.ndarray, values: np.ndarray, size: int) -> None:
        self.effect, self.codes, self.values = effect, codes, values
        self.nobs, self.size = len(codes), size

    def times(self, coefs: np.ndarray, rows: slice = ALL) -> np.ndarray:
        return coefs[:, self.codes[rows]] * self.values[rows]

    def sums(self, values: np.ndarray, rows: slice = ALL) -> np.ndarray:
        codes, weighted = self.codes[rows], values * self.values[rows]
        totals = [np.bincount(codes, line, self.size) for line in weighted.reshape(-1, len(codes))]
        return np.reshape(totals, (*weighted.shape[:-1], self.size))

    def scaled(self, values: np.ndarray, rows: slice = ALL) -> np.ndarray:
        codes = self.codes[rows]
        require_affordable(len(values) * len(codes), self.size)
        result = np.zeros((len(values), self.size, len(codes)))
        result[:, codes, np.arange(len(codes))] = values * self.values[rows]
        return result

    def cross(self, values: np.ndarray, other: Term, rows: slice = ALL) -> np.ndarray:
        return self.sums(other.scaled(values, rows), rows).swapaxes(1, 2)

    def filled(self, rows: slice = ALL) -> tuple[np.ndarray, np.ndarray]:
        seen, codes = np.unique(self.codes[rows], return_inverse=True)
        return seen, Levels(self.effect, codes, self.values[rows], len(seen)).dense()

    def on_rows(self, rows: Rows) -> Term:
        return type(self)(self.effect, self.codes[rows], self.values[rows], self.size)


class RandomLevels(Levels):
    """Levels whose coefficients are draws from a normal law. A row of a new level has a value of zero."""

    is_fixed = False


class Loading(Term):
    """An entry of the triangular root L of the covariance of a level's random effects, which are L z.

    Its coefficient is what `effect` takes of the standard normal z of `source`. It adds nothing to a row.

    Attributes
    ----------
    unseen : ndarray or None
        What multiplies `effect` in each row whose level is new, and zero in the others.
    """

    size, is_fixed = 1, False

    def __init__(self, effect: Effect, source: Effect, nobs: int, unseen: np.ndarray | None = None) -> None:
        self.effect, self.source, self.nobs, self.unseen = effect, source, nobs, unseen

    def times(self, coefs: np.ndarray, rows: slice = ALL) -> np.ndarray:
        return np.zeros((len(coefs), 1))

    def sums(self, values: np.ndarray, rows: slice = ALL) -> np.ndarray:
        return np.zeros((*values.shape[:-1], 1))

    def scaled(self, values: np.ndarray, rows: slice = ALL) -> np.ndarray:
        return np.zeros_like(values)[:, None, :]

    def on_rows(self, rows: Rows) -> Term:
        nobs = len(range(self.nobs)[rows]) if isinstance(rows, slice) else len(rows)
        return Loading(self.effect, self.source, nobs, None if self.unseen is None else self.unseen[rows])


def has_term(predictors: Iterable[Predictor], kind: type[Term]) -> bool:
    """Tell whether any of some predictors has a term of a kind."""
    return any(isinstance(term, kind) for predictor in predictors for term in predictor.terms)
