"""Linear predictors, in the standardised coordinates in which models are solved."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from copmodels.numerics.parameters import Parameter


class Penalty(NamedTuple):
    """One smooth's penalised combinations of its predictor's coefficients, and the roughness of each."""

    directions: np.ndarray
    roughness: np.ndarray

    @property
    def rank(self) -> int:
        return len(self.roughness)


@dataclass(frozen=True, eq=False)
class Predictor:
    """One parameter's linear predictor: basis · coefficients + offset.

    Attributes
    ----------
    basis : ndarray, shape (n, k)
        The design, with its columns made orthogonal and of unit mean square.
    constant : bool
        Whether it is the same in every row, and so needs computing only once.
    unit : float
        A large change in the predictor. It is 1 unless the predictor has the units of the data.
    """

    parameter: Parameter
    basis: np.ndarray
    offset: np.ndarray | None = None
    constant: bool = False
    unit: float = 1.0
    penalties: tuple[Penalty, ...] = ()

    @property
    def size(self) -> int:
        return self.basis.shape[1]

    def at(self, coefs: np.ndarray, rows: slice = slice(None)) -> np.ndarray:
        """Return the predictor for a batch of coefficients, of shape (batch, rows or 1)."""
        if self.constant:
            return coefs
        eta = coefs @ self.basis[rows].T
        return eta if self.offset is None else eta + self.offset[rows]

    def on_rows(self, rows: Any) -> "Predictor":
        """Return the predictor of some rows."""
        return replace(
            self, basis=self.basis[rows], offset=None if self.offset is None else self.offset[rows]
        )

    def closest(self, eta: Any) -> np.ndarray:
        """Return the coefficients that come closest to a batch of predictors, or of constants."""
        target = np.atleast_2d(eta if self.offset is None else eta - self.offset)
        if self.constant:
            return target.mean(axis=1, keepdims=True)
        if self.offset is not None and np.size(eta) == len(target):
            target = target.mean(axis=1, keepdims=True)
        return (
            target * self.basis.mean(axis=0)
            if target.shape[1] == 1
            else target @ self.basis / len(self.basis)
        )


def columns_of(predictors: Sequence[Predictor]) -> list[slice]:
    """Return where each predictor's coefficients lie when they are laid end to end."""
    columns, start = [], 0
    for predictor in predictors:
        columns.append(slice(start, start + predictor.size))
        start += predictor.size
    return columns


def penalised_directions(predictors: Sequence[Predictor]) -> np.ndarray:
    """Return a row for each penalised combination of the coefficients, smooth after smooth."""
    size = sum(predictor.size for predictor in predictors)
    rows = [
        np.pad(penalty.directions, ((0, 0), (columns.start, size - columns.stop)))
        for predictor, columns in zip(predictors, columns_of(predictors))
        for penalty in predictor.penalties
    ]
    return np.vstack([np.zeros((0, size)), *rows])
