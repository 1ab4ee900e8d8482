"""All that a covariance says of an estimate: its spread, its bias, and how well that spread is known."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from copmodels.engine.matrices import Matrix, quadratic_forms
from copmodels.engine.terms import Rows
from copmodels.numerics.branches import quiet

# A value gets no error if more than this share of its variance lies where the data cannot measure it.
MOST_UNMEASURED = 0.02


def spread_out(slopes: np.ndarray, columns: Rows, size: int) -> np.ndarray:
    """Return slopes by the coefficients at `columns`, which may repeat, as slopes by all `size`."""
    columns = np.arange(size)[columns]
    if np.array_equal(columns, np.arange(size)):
        return slopes
    result = np.zeros((len(slopes), size))
    if len(np.unique(columns)) == len(columns):
        result[:, columns] = slopes
    else:
        np.add.at(result.T, columns, slopes.T)
    return result


class Freedom(Protocol):
    """The degrees of freedom of the variances in one equation, whose coefficients are at `columns`."""

    @property
    def columns(self) -> slice: ...

    def inverse(self, slopes: np.ndarray) -> np.ndarray:
        """Return one over the degrees of freedom of each row's combination of those coefficients."""


class EvenFreedom(NamedTuple):
    """The same degrees of freedom in every direction."""

    columns: slice
    df: float

    def inverse(self, slopes: np.ndarray) -> np.ndarray:
        return np.full(len(slopes), 1 / self.df)


class CappedFreedom(NamedTuple):
    """Degrees of freedom that are at `most` so many."""

    uncapped: Freedom
    most: float

    @property
    def columns(self) -> slice:
        return self.uncapped.columns

    def inverse(self, slopes: np.ndarray) -> np.ndarray:
        return np.maximum(self.uncapped.inverse(slopes), 1 / self.most)


class Unmeasured(NamedTuple):
    """A part, root · root', of the covariance at `columns` that is only a guess, and why."""

    columns: slice
    root: np.ndarray
    reason: str


@dataclass(frozen=True, eq=False)
class Errors:
    """The uncertainty of the standardised coefficients.

    Attributes
    ----------
    cov : ndarray
    shift : ndarray or None
        What to add to the estimate to take out a known bias. Intervals and tests are centred there.
    freedoms : sequence of Freedom
        An equation without one has infinite degrees of freedom.
    unmeasured : sequence of Unmeasured
    is_sandwich : bool
        Whether each entry of `cov` is estimated, and not only a common scale. Joint tests then lose more.
    """

    cov: np.ndarray
    shift: np.ndarray | None = None
    freedoms: Sequence[Freedom] = field(default_factory=list)
    unmeasured: Sequence[Unmeasured] = field(default_factory=list)
    is_sandwich: bool = False

    def by_all(self, slopes: np.ndarray, columns: Rows) -> Matrix:
        """Return slopes by the coefficients at `columns` in the form that `df` and `lacking` take."""
        return spread_out(slopes, columns, len(self.cov))

    @quiet
    def df(self, slopes: np.ndarray) -> np.ndarray:
        """Return the degrees of freedom of each row's combination of all the coefficients.

        Across equations they are a harmonic mean, weighted by the variance that each supplies.
        """
        noise, own, pieces = np.zeros(len(slopes)), slopes.copy(), []
        for freedom in self.freedoms:
            part = slopes[:, freedom.columns]
            if part.any():
                pieces.append(np.abs(quadratic_forms(part, self.cov[freedom.columns, freedom.columns])))
                noise += np.nan_to_num(pieces[-1] * freedom.inverse(part))
                own[:, freedom.columns] = 0.0
        if not pieces:
            return np.full(len(slopes), np.inf)
        whole = sum(pieces) + (np.abs(quadratic_forms(own, self.cov)) if own.any() else 0.0)
        return np.where(noise > 0, whole / noise, np.inf)

    def lacking(self, slopes: np.ndarray, variances: np.ndarray) -> np.ndarray:
        """Tell, with shape (unmeasured, rows), which parts keep each combination from having an error."""
        guessed = [((slopes[:, part.columns] @ part.root) ** 2).sum(axis=1) for part in self.unmeasured]
        return np.reshape(guessed, (-1, slopes.shape[0])) > MOST_UNMEASURED * variances
