"""The columns of a linear predictor, known only by their products with vectors.

Nothing that fits a model asks for the matrix X itself, so a term with structure need not store it.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple, TypeAlias

import numpy as np

from copmodels.numerics.combination import Combined

Rows: TypeAlias = slice | np.ndarray
"""Some rows: a run of them, or their positions."""
ALL = slice(None)
# From so many columns on, the symmetry of X'WX repays the work of using it.
WIDE = 40
# A marginal effect is tried at the estimate, and on either side of it.
KEPT_PRODUCTS = 3


class Penalty(NamedTuple):
    """One smooth's penalised combinations of coefficients, and the roughness of each.

    Those of a family's own curve reach on from its first coefficient into the predictors that follow. The
    penalty is `share` times that which would fit the curve best. A surface's roughness is the sum of its
    `sides`, each of which gets a multiplier of its own.
    """

    directions: np.ndarray
    roughness: np.ndarray
    share: float = 1.0
    sides: np.ndarray | None = None

    @property
    def rank(self) -> int:
        return len(self.roughness)


class Term(ABC):
    """Some columns X of a predictor. Values by row lie along the last axis of every array.

    Attributes
    ----------
    nobs, size : int
        The shape of X.
    is_constant : bool
        Whether X is one column of ones.
    is_fixed : bool
        Whether its coefficients are ordinary ones, rather than random effects or their spread.
    penalties : tuple of Penalty
    """

    nobs: int
    size: int
    is_constant = False
    is_fixed = True
    penalties: tuple[Penalty, ...] = ()

    @abstractmethod
    def times(self, coefs: np.ndarray, rows: slice = ALL) -> np.ndarray:
        """Return Xb for a batch of coefficients, of shape (batch, rows or 1)."""

    @abstractmethod
    def sums(self, values: np.ndarray, rows: slice = ALL) -> np.ndarray:
        """Return X'g, with the term's columns in place of the last axis of `values`."""

    @abstractmethod
    def scaled(self, values: np.ndarray, rows: slice = ALL) -> np.ndarray:
        """Return X'W for a batch of diagonals, of shape (batch, size, rows)."""

    @abstractmethod
    def on_rows(self, rows: Rows) -> Term:
        """Return the term of some rows."""

    def cross(self, values: np.ndarray, other: Term, rows: slice = ALL) -> np.ndarray:
        """Return X'WZ, where Z is another term's matrix, of shape (batch, size, other's size)."""
        if other.is_constant:
            return self.sums(values, rows)[:, :, None]
        return other.sums(self.scaled(values, rows), rows)

    def dense(self, rows: slice = ALL) -> np.ndarray:
        """Return X itself, for work whose result is as large."""
        return self.scaled(np.ones((1, len(range(self.nobs)[rows]))), rows)[0].T

    def filled(self, rows: slice = ALL) -> tuple[np.ndarray, np.ndarray]:
        """Return which columns may be other than zero in some rows, and X at those."""
        return np.arange(self.size), self.dense(rows)


class Constant(Term):
    """An intercept alone. What depends only on it is computed once for all rows."""

    size = 1
    is_constant = True

    def __init__(self, nobs: int, penalties: tuple[Penalty, ...] = ()) -> None:
        self.nobs, self.penalties = nobs, penalties

    def times(self, coefs: np.ndarray, rows: slice = ALL) -> np.ndarray:
        return coefs

    def sums(self, values: np.ndarray, rows: slice = ALL) -> np.ndarray:
        return values.sum(axis=-1, keepdims=True)

    def scaled(self, values: np.ndarray, rows: slice = ALL) -> np.ndarray:
        return values[:, None, :]

    def cross(self, values: np.ndarray, other: Term, rows: slice = ALL) -> np.ndarray:
        return other.sums(values, rows)[:, None, :]

    def on_rows(self, rows: Rows) -> Term:
        return Constant(len(range(self.nobs)[rows]) if isinstance(rows, slice) else len(rows), self.penalties)


class Dense(Term):
    """Columns that are held as a matrix."""

    def __init__(self, matrix: np.ndarray, penalties: tuple[Penalty, ...] = ()) -> None:
        self.matrix, self.penalties = matrix, penalties
        self.nobs, self.size = matrix.shape

    def times(self, coefs: np.ndarray, rows: slice = ALL) -> np.ndarray:
        return coefs @ self.matrix[rows].T

    def sums(self, values: np.ndarray, rows: slice = ALL) -> np.ndarray:
        return values @ self.matrix[rows]

    def scaled(self, values: np.ndarray, rows: slice = ALL) -> np.ndarray:
        return self.matrix[rows].T * values[:, None, :]

    def cross(self, values: np.ndarray, other: Term, rows: slice = ALL) -> np.ndarray:
        if other is not self or self.size < WIDE or len(values) > 1:
            return super().cross(values, other, rows)
        # BLAS takes half the time over Z'Z. The few rows of the other sign are then taken out twice.
        sign = 1.0 if np.count_nonzero(values > 0) > np.count_nonzero(values < 0) else -1.0
        root = self.matrix[rows] * np.sqrt(np.abs(values)).T
        others = root[sign * values[0] < 0]
        return sign * (root.T @ root - 2.0 * (others.T @ others))[None]

    def on_rows(self, rows: Rows) -> Term:
        return Dense(self.matrix[rows], self.penalties)

    def dense(self, rows: slice = ALL) -> np.ndarray:
        return self.matrix[rows]


class Mapped(Term):
    """The columns ``matrix @ transform + level``, never multiplied out.

    It suits new rows, which are used too few times to repay that product.
    """

    def __init__(self, matrix: np.ndarray, transform: np.ndarray, level: np.ndarray) -> None:
        self.matrix, self.transform, self.level = matrix, transform, level
        self.nobs, self.size = matrix.shape

    def times(self, coefs: np.ndarray, rows: slice = ALL) -> np.ndarray:
        return coefs @ self.transform.T @ self.matrix[rows].T + (coefs @ self.level)[:, None]

    def sums(self, values: np.ndarray, rows: slice = ALL) -> np.ndarray:
        return values @ self.matrix[rows] @ self.transform + values.sum(axis=-1, keepdims=True) * self.level

    def scaled(self, values: np.ndarray, rows: slice = ALL) -> np.ndarray:
        return self.dense(rows).T * values[:, None, :]

    def on_rows(self, rows: Rows) -> Term:
        return Mapped(self.matrix[rows], self.transform, self.level)

    def dense(self, rows: slice = ALL) -> np.ndarray:
        return self.matrix[rows] @ self.transform + self.level


class Remembered(Dense):
    """A matrix that keeps its last few products, which are the same under every patch to it."""

    def __init__(self, matrix: np.ndarray) -> None:
        super().__init__(matrix)
        self._kept: list[tuple[np.ndarray, slice, np.ndarray]] = []

    def times(self, coefs: np.ndarray, rows: slice = ALL) -> np.ndarray:
        if len(coefs) > KEPT_PRODUCTS:
            return super().times(coefs, rows)
        return np.array([self._times(own, rows) for own in coefs])

    def _times(self, coefs: np.ndarray, rows: slice) -> np.ndarray:
        found = next((k for k in self._kept if k[1] == rows and np.array_equal(k[0], coefs)), None)
        found = found or (coefs.copy(), rows, self.matrix[rows] @ coefs)
        self._kept = [found, *(kept for kept in self._kept if kept is not found)][: 2 * KEPT_PRODUCTS]
        return found[2]


class Patched(Term):
    """Another term's columns plus ``change @ transform``, where `change` has only a few columns."""

    def __init__(self, whole: Term, change: np.ndarray, transform: np.ndarray) -> None:
        self.whole, self.patch = whole, Mapped(change, transform, np.zeros(whole.size))
        self.nobs, self.size = whole.nobs, whole.size

    def times(self, coefs: np.ndarray, rows: slice = ALL) -> np.ndarray:
        return self.whole.times(coefs, rows) + self.patch.times(coefs, rows)

    def sums(self, values: np.ndarray, rows: slice = ALL) -> np.ndarray:
        return self.whole.sums(values, rows) + self.patch.sums(values, rows)

    def scaled(self, values: np.ndarray, rows: slice = ALL) -> np.ndarray:
        return self.whole.scaled(values, rows) + self.patch.scaled(values, rows)

    def on_rows(self, rows: Rows) -> Term:
        return Patched(self.whole.on_rows(rows), self.patch.matrix[rows], self.patch.transform)


class CombinedColumns(Term):
    """The columns of a `Combined` variable in one block of rows. Each member of the batch scales them."""

    def __init__(self, variable: Combined) -> None:
        self.columns, self.factors = variable.columns, variable.first
        _, self.nobs, self.size = self.columns.shape

    def unscaled_sums(self, values: np.ndarray) -> np.ndarray:
        """Return `sums` before the batch's factors."""
        if values.ndim == 3:
            return values @ self.columns
        return values @ self.columns[0] if len(self.columns) == 1 else (values[:, None] @ self.columns)[:, 0]

    def times(self, coefs: np.ndarray, rows: slice = ALL) -> np.ndarray:
        return (self.columns @ (coefs * self.factors)[..., None])[..., 0]

    def sums(self, values: np.ndarray, rows: slice = ALL) -> np.ndarray:
        return self.unscaled_sums(values) * (self.factors[:, None] if values.ndim == 3 else self.factors)

    def scaled(self, values: np.ndarray, rows: slice = ALL) -> np.ndarray:
        return (self.columns * values[..., None]).swapaxes(1, 2) * self.factors[..., None]

    def cross(self, values: np.ndarray, other: Term, rows: slice = ALL) -> np.ndarray:
        if other.is_constant:
            return super().cross(values, other, rows)
        return other.sums((self.columns * values[..., None]).swapaxes(1, 2), rows) * self.factors[..., None]

    def on_rows(self, rows: Rows) -> Term:
        raise NotImplementedError("It belongs to one block.")
