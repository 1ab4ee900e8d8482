"""One design in standardised coordinates, in which its columns are orthogonal and of unit mean square."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from copmodels.engine.terms import Constant, Dense, Mapped, Patched, Penalty, Remembered, Term
from copmodels.formula import DataLike, Design, Smooth
from copmodels.formula.rank import triangular_root


def penalty_of(smooth: Smooth, transform: np.ndarray) -> Penalty:
    """Return a smooth's penalty, given what takes standardised coefficients to those of its columns."""
    rough = smooth.penalty > 0
    sides = smooth.roughness[:, rough] if len(smooth.axes) > 1 else None
    return Penalty(transform[rough], smooth.penalty[rough], sides=sides)


class Basis:
    """One design in standardised coordinates.

    Attributes
    ----------
    root, transform : ndarray
        They take the design's named coefficients to standardised ones, and back.
    """

    def __init__(self, design: Design) -> None:
        self.design = design

    @property
    def root(self) -> np.ndarray:
        return self.design.root

    @property
    def transform(self) -> np.ndarray:
        return self.design.transform

    @property
    def matrix(self) -> np.ndarray:
        """The standardised columns on the training rows."""
        return self.design.basis

    @cached_property
    def means(self) -> np.ndarray:
        """The means of the named columns."""
        return self.design.matrix.mean(axis=0)

    @cached_property
    def _level(self) -> np.ndarray:
        return self.matrix.mean(axis=0)

    @property
    def removed(self) -> np.ndarray:
        """What each standardised column would gain if the predictor were that of the named coefficients."""
        return np.zeros(len(self.root))

    @cached_property
    def terms(self) -> list[Term]:
        """The terms on the training rows."""
        if self.design.is_constant and self.design.names:
            return [Constant(len(self.design.matrix))]
        penalties = tuple(penalty_of(s, self.transform[s.columns]) for s in self.design.smooths)
        return [Dense(self.matrix, penalties)]

    def terms_on(self, matrix: np.ndarray) -> list[Term]:
        """Return the terms on other rows of the design."""
        if self._level @ self._level < 1 - 1e-8 and not self.removed.any():
            return [Mapped(matrix, self.transform, self.removed)]
        # Centring first keeps the digits of a column that lies far from zero.
        return [Mapped(matrix - self.means, self.transform, self._level)]

    def on_new(self, frame: DataLike) -> tuple[list[Term], np.ndarray | None]:
        """Return the terms and the offset on new rows."""
        matrix, offset = self.design.build(frame)
        return self.terms_on(matrix), offset

    @cached_property
    def _unchanged(self) -> Term:
        return Remembered(term.matrix) if type(term := self.terms[0]) is Dense else term

    def on_changed(self, changes: Mapping[str, object]) -> tuple[list[Term], np.ndarray | None] | None:
        """Return `on_new` of the training rows with some changes, if a patch to its one term can serve."""
        if len(self.terms) > 1 or (rebuilt := self.design.rebuild(changes)) is None:
            return None
        places, matrix = rebuilt
        patched = Patched(self._unchanged, matrix - self.design.matrix[:, places], self.transform[places])
        return [patched], self.design.offset


class CentredBasis(Basis):
    """A design with no intercept, centred so that it is orthogonal to the cut points that stand for one."""

    @cached_property
    def root(self) -> np.ndarray:
        centred, penalty = self.design.matrix - self.means, np.zeros(len(self.means))
        for smooth in self.design.smooths:
            penalty[smooth.columns] = smooth.penalty
        return triangular_root(centred, len(centred) * penalty) / np.sqrt(len(centred))

    @cached_property
    def transform(self) -> np.ndarray:
        return np.linalg.inv(self.root)

    @cached_property
    def matrix(self) -> np.ndarray:
        return np.asfortranarray((self.design.matrix - self.means) @ self.transform)

    @property
    def removed(self) -> np.ndarray:
        return self.means @ self.transform
