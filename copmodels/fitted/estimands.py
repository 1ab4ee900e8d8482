"""Estimands: functions of the coefficients that get a standard error and an interval."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from copmodels.engine.levels import require_affordable, unit_rows
from copmodels.engine.matrices import Matrix, dense
from copmodels.engine.terms import ALL, Rows
from copmodels.numerics.quadrature import slices

Batched = Callable[[np.ndarray], np.ndarray]
"""Maps a batch of standardised coefficients to a row of values for each."""


class Tangent(NamedTuple):
    """An estimand near one vector of coefficients.

    Attributes
    ----------
    value : ndarray, shape (m,)
    slopes : ndarray, shape (m, k)
        Its derivatives by the coefficients at `columns`.
    moved : callable, optional
        Gives each value after its own row of changes to those coefficients. Without it, the estimand is
        taken to be straight.
    exactly : callable, optional
        For values that are otherwise taken to be straight, gives them all after each of a batch of changes.
    """

    value: np.ndarray
    slopes: np.ndarray
    columns: Rows = ALL
    moved: Callable[[np.ndarray], np.ndarray] | None = None
    exactly: Batched | None = None

    def after(self, changes: np.ndarray) -> np.ndarray:
        """Return each value after its own row of changes to the coefficients, or after one row for all."""
        if self.moved is None:
            return self.value + (self.slopes * changes).sum(axis=1)
        return self.moved(np.broadcast_to(changes, (max(len(changes), len(self.slopes)), changes.shape[1])))


Factors = Callable[[Tangent], np.ndarray]
"""Splits a tangent's slopes among the factors of its values, with shape (factors, m, k).

A value that is no product, nor a sum of products, gets zeros.
"""


class Estimand(Protocol):
    """Some numbers that follow from the standardised coefficients."""

    def at(self, coefs: np.ndarray) -> np.ndarray:
        """Return their values for a batch of coefficients, of shape (batch, m)."""

    def tangent(self, coefs: np.ndarray) -> Tangent:
        """Return their values and slopes at one vector of coefficients."""


@dataclass(frozen=True, eq=False)
class Linear:
    """The combinations, in the rows of `matrix`, of the coefficients at `columns`."""

    matrix: np.ndarray
    columns: Rows = field(default_factory=lambda: ALL)

    @classmethod
    def of_rows(cls, matrix: Matrix) -> "Linear":
        """Return combinations of all the coefficients as ones of only those that they involve."""
        involved = np.flatnonzero(abs(matrix).sum(axis=0))
        require_affordable(matrix.shape[0], len(involved))
        return cls(dense(matrix[:, involved]), involved)

    def at(self, coefs: np.ndarray) -> np.ndarray:
        return coefs[:, self.columns] @ self.matrix.T

    def tangent(self, coefs: np.ndarray) -> Tangent:
        return Tangent(self.at(coefs[None])[0], self.matrix, self.columns)


@dataclass(frozen=True, eq=False)
class Straight:
    """An estimand that follows, from the coefficients `origin`, the tangent that it has there."""

    line: Tangent
    origin: np.ndarray

    def at(self, coefs: np.ndarray) -> np.ndarray:
        return self.line.value + (coefs - self.origin)[:, self.line.columns] @ self.line.slopes.T

    def tangent(self, coefs: np.ndarray) -> Tangent:
        return self.line._replace(value=self.at(coefs[None])[0])


@dataclass(frozen=True, eq=False)
class Differenced:
    """A smooth function whose slopes by the coefficients at `columns` are central differences.

    `units` holds a large change in each of those coefficients, of which `at_once` are moved in a batch.
    """

    function: Batched
    columns: Sequence[int]
    units: np.ndarray
    step: float = 1e-5
    at_once: int = 100

    def at(self, coefs: np.ndarray) -> np.ndarray:
        return self.function(coefs)

    def tangent(self, coefs: np.ndarray) -> Tangent:
        columns = np.array(self.columns)
        steps = self.step * np.maximum(self.units, np.abs(coefs[columns]))[:, None]
        places = unit_rows(columns, len(coefs))
        moves = places * steps
        changes = [
            self.at(coefs + moves[part]) - self.at(coefs - moves[part])
            for part in slices(len(moves), self.at_once)
        ]
        slopes = (np.vstack(changes) / (2 * steps)).T
        return Tangent(
            self.at(coefs[None])[0], slopes, columns, exactly=lambda by: self.at(coefs + by @ places)
        )
