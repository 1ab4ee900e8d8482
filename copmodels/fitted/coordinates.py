"""Standardised coordinates, in which every design's columns are orthogonal and of unit mean square.

Fits, covariances, draws and the delta method all stay in them. A named coefficient's variance can be 1e18
times that of a prediction, so a quadratic form in the named coordinates would have no digits left.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from copmodels.arguments import by_coefficient
from copmodels.engine.terms import Constant, Dense, Mapped, Penalty, Term
from copmodels.errors import InputError
from copmodels.fitted.equations import Equation
from copmodels.fitted.keys import Role
from copmodels.formula import Design
from copmodels.formula.rank import triangular_root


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
        penalties = tuple(
            Penalty(self.transform[s.columns][s.penalty > 0], s.penalty[s.penalty > 0])
            for s in self.design.smooths
        )
        return [Dense(self.matrix, penalties)]

    def terms_on(self, matrix: np.ndarray) -> list[Term]:
        """Return the terms on other rows of the design."""
        if self._level @ self._level < 1 - 1e-8 and not self.removed.any():
            return [Mapped(matrix, self.transform, self.removed)]
        # Centring first keeps the digits of a column that lies far from zero.
        return [Mapped(matrix - self.means, self.transform, self._level)]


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


class Coordinates:
    """The map between a model's named coefficients and its standardised ones.

    Parameters
    ----------
    equations : sequence of Equation
    ordered : collection of int
        The responses whose other parameters are cut points, from which the location is subtracted.

    Attributes
    ----------
    bases : list of Basis
        One for each equation.
    transform, root : ndarray
        The matrices that take standardised coefficients to the named ones, and back.
    """

    def __init__(self, equations: Sequence[Equation], ordered: Collection[int]) -> None:
        self.names = [key.name for equation in equations for key in equation.keys]
        shared = {id(equation.design): Basis(equation.design) for equation in equations}
        self.bases = [shared[id(equation.design)] for equation in equations]
        self.transform, self.root = np.zeros((2, len(self.names), len(self.names)))
        for location in (e for e in equations if e.role is Role.LOCATION and e.position in ordered):
            cuts = [e for e in equations if e.role is Role.SHAPE and e.position == location.position]
            if location.design.names and all(cut.design.has_intercept for cut in cuts):
                self.bases[location.number] = basis = CentredBasis(location.design)
                intercepts = [cut.columns.start for cut in cuts]
                self.transform[intercepts, location.columns] = basis.removed
                self.root[intercepts, location.columns] = -basis.means
        for equation, standard in zip(equations, self.bases):
            self.transform[equation.columns, equation.columns] = standard.transform
            self.root[equation.columns, equation.columns] = standard.root

    def named(self, coefs: np.ndarray) -> np.ndarray:
        """Return the named coefficients, from standardised ones along the last axis."""
        return coefs @ self.transform.T

    def standardised(self, params: np.ndarray) -> np.ndarray:
        """Undo `named`."""
        return params @ self.root.T

    def read(self, params: ArrayLike) -> np.ndarray:
        """Return the standardised coefficients of named ones that a user gives."""
        return self.standardised(in_order(params, self.names))


def in_order(params: ArrayLike, names: Sequence[str]) -> np.ndarray:
    """Return a user's coefficients as an array. A labelled Series is taken by its labels."""
    # Another model's estimates, under its own names, may serve by position unless a name is out of place.
    labels = params.index if isinstance(params, pd.Series) else ()
    if isinstance(params, set | frozenset) or any(a != b and a in names for a, b in zip(labels, names)):
        params = by_coefficient(params, names, "The list of parameters")
    values = np.asarray(params, dtype=float)
    if values.shape != (len(names),):
        raise InputError(f"Expected {len(names)} parameters, in the order of exog_names; got {values.size}.")
    return values
