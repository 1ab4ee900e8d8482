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
from scipy import sparse

from copmodels.arguments import by_coefficient
from copmodels.engine.matrices import Matrix
from copmodels.engine.predictor import laid_out
from copmodels.errors import InputError, UnsupportedError
from copmodels.fitted.bases import Basis, CentredBasis
from copmodels.fitted.equations import Equation
from copmodels.fitted.grouped_bases import RandomBasis, WideBasis
from copmodels.fitted.keys import Role
from copmodels.formula.wide import WideDesign


def _with_groups(basis: Basis, equation: Equation) -> Basis:
    if isinstance(equation.design, WideDesign):
        return WideBasis(equation)
    return RandomBasis(basis, equation) if equation.random else basis


def _diagonal(blocks: Sequence[Matrix], beside: Sequence[tuple[tuple[int, slice], np.ndarray]]) -> Matrix:
    """Return a matrix of blocks, with some runs of values `beside` them. It is sparse if any block is."""
    places = laid_out(block.shape[0] for block in blocks)
    if any(map(sparse.issparse, blocks)):
        matrix = (
            blocks[0] if len(blocks) == 1 else sparse.block_diag(list(map(sparse.csr_array, blocks)), "csr")
        )
        for (row, own), values in beside:
            matrix += sparse.csr_array(
                (values, ([row] * len(values), range(own.start, own.stop))), matrix.shape
            )
        return matrix
    matrix = np.zeros((places[-1].stop,) * 2)
    for own, block in zip(places, blocks):
        matrix[own, own] = block
    for at, values in beside:
        matrix[at] = values
    return matrix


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
    transform : ndarray or sparse array
        The matrix that takes standardised coefficients to the named ones.
    """

    def __init__(self, equations: Sequence[Equation], ordered: Collection[int]) -> None:
        self.names = [key.name for equation in equations for key in equation.keys]
        shared = {id(equation.design): Basis(equation.design) for equation in equations}
        self.bases = [shared[id(equation.design)] for equation in equations]
        levels = []
        for location in (e for e in equations if e.role is Role.LOCATION and e.position in ordered):
            cuts = [e for e in equations if e.role is Role.SHAPE and e.position == location.position]
            if location.design.names and all(cut.design.has_intercept for cut in cuts):
                self.bases[location.number] = basis = CentredBasis(location.design)
                own = location.among_all(slice(0, len(basis.means)))
                levels += [((cut.columns.start, own), basis) for cut in cuts]
        self.bases = [_with_groups(basis, equation) for basis, equation in zip(self.bases, equations)]
        self._levels = levels
        self.transform = _diagonal(
            [basis.transform for basis in self.bases], [(at, b.removed) for at, b in levels]
        )

    @cached_property
    def root(self) -> Matrix:
        """The inverse of `transform`."""
        return _diagonal([basis.root for basis in self.bases], [(at, -b.means) for at, b in self._levels])

    def named(self, coefs: np.ndarray) -> np.ndarray:
        """Return the named coefficients, from standardised ones along the last axis."""
        return coefs @ self.transform.T

    def standardised(self, params: np.ndarray) -> np.ndarray:
        """Undo `named`."""
        return params @ self.root.T

    def read(self, params: ArrayLike) -> np.ndarray:
        """Return the standardised coefficients of named ones that a user gives."""
        if any(isinstance(basis, RandomBasis) for basis in self.bases):
            raise UnsupportedError(
                "With random effects, the coefficients alone do not fix the model.",
                "Use the results' llf, cov_params() and predict(), and leave start_params out.",
            )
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
