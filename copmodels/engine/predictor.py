"""Linear predictors, in the standardised coordinates in which models are solved."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from copmodels.engine.terms import ALL, Penalty, Rows, Term
from copmodels.numerics.parameters import Parameter


def laid_out(sizes: Iterable[int], start: int = 0) -> list[slice]:
    """Return where things of these sizes lie when they are laid end to end."""
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=start))]


class Predictor:
    """One parameter's linear predictor: the sum of its terms and an offset.

    Parameters
    ----------
    parameter : Parameter
    terms : sequence of Term
        Their columns are about orthogonal, and of unit mean square.
    offset : ndarray, optional
    unit : float
        A large change in the predictor. It is 1 unless the predictor has the units of the data.

    Attributes
    ----------
    is_constant : bool
        Whether it is the same in every row.
    """

    def __init__(
        self, parameter: Parameter, terms: Sequence[Term], offset: np.ndarray | None = None, unit: float = 1.0
    ) -> None:
        self.parameter, self.terms, self.offset, self.unit = parameter, terms, offset, unit
        self.columns = laid_out(term.size for term in terms)
        self.nobs, self.size = terms[0].nobs, self.columns[-1].stop
        self.is_constant = offset is None and len(terms) == 1 and terms[0].is_constant

    def at(self, coefs: np.ndarray, rows: slice = ALL) -> np.ndarray:
        """Return the predictor for a batch of coefficients, of shape (batch, rows or 1)."""
        eta = self.terms[0].times(coefs[:, self.columns[0]], rows)
        for term, columns in zip(self.terms[1:], self.columns[1:]):
            eta = eta + term.times(coefs[:, columns], rows)
        return eta if self.offset is None else eta + self.offset[rows]

    def sums(self, values: np.ndarray, rows: slice = ALL) -> np.ndarray:
        """Return X'g over all of the terms."""
        return np.concatenate([term.sums(values, rows) for term in self.terms], axis=-1)

    def dense(self, rows: slice = ALL) -> np.ndarray:
        """Return the matrix of all of the terms."""
        matrices = [term.dense(rows) for term in self.terms]
        return matrices[0] if len(matrices) == 1 else np.hstack(matrices)

    def filled(self, rows: slice = ALL) -> tuple[np.ndarray, np.ndarray]:
        """Return which columns may be other than zero in some rows, and the matrix of those."""
        if self.is_constant:
            return np.zeros(1, int), np.ones((1, 1))
        own, matrices = zip(*(term.filled(rows) for term in self.terms))
        columns = np.concatenate([place.start + some for place, some in zip(self.columns, own)])
        return columns, matrices[0] if len(matrices) == 1 else np.hstack(matrices)

    @cached_property
    def mean(self) -> np.ndarray:
        """Each column's mean: the coefficients of a constant 1, if the terms can express that."""
        return self._projected(np.ones(self.nobs))

    @cached_property
    def is_fixed(self) -> np.ndarray:
        """Which coefficients are ordinary ones, rather than random effects or their spread."""
        return np.repeat([term.is_fixed for term in self.terms], [term.size for term in self.terms])

    @property
    def free(self) -> int:
        """How many coefficients neither a penalty nor a distribution holds."""
        return sum(term.size - sum(s.rank for s in term.penalties) for term in self.terms if term.is_fixed)

    def _projected(self, values: np.ndarray) -> np.ndarray:
        return self.sums(values) / self.nobs * self.is_fixed

    @property
    def spans_constant(self) -> bool:
        """Whether the terms can express a constant."""
        return bool(self.mean @ self.mean > 1 - 1e-8)

    @cached_property
    def penalties(self) -> list[Penalty]:
        """The terms' penalties, as combinations of all of the predictor's coefficients."""
        return [
            penalty._replace(directions=widened(penalty.directions, columns, self.size))
            for term, columns in zip(self.terms, self.columns)
            for penalty in term.penalties
        ]

    def on_rows(self, rows: Rows) -> Predictor:
        """Return the predictor of some rows."""
        offset = None if self.offset is None else self.offset[rows]
        return Predictor(self.parameter, [term.on_rows(rows) for term in self.terms], offset, self.unit)

    def closest(self, eta: np.ndarray | float) -> np.ndarray:
        """Return the coefficients that come closest to a batch of predictors, or of constants."""
        target = np.atleast_2d(eta if self.offset is None else eta - self.offset)
        if self.is_constant:
            return target.mean(axis=1, keepdims=True)
        if np.size(eta) == len(target):
            return target.mean(axis=1, keepdims=True) * self.mean
        return self._projected(target)


def widened(directions: np.ndarray, columns: slice, size: int) -> np.ndarray:
    """Return combinations of the coefficients from `columns` on as combinations of at least `size`."""
    stop = columns.start + directions.shape[1]
    result = np.zeros((len(directions), max(size, stop)))
    result[:, columns.start : stop] = directions
    return result


def units_of(predictors: Sequence[Predictor]) -> np.ndarray:
    """Return a large change in each coefficient."""
    return np.repeat([p.unit for p in predictors], [p.size for p in predictors])


def penalised_directions(predictors: Sequence[Predictor]) -> np.ndarray:
    """Return a row for each penalised combination of the coefficients, smooth after smooth."""
    places = laid_out(predictor.size for predictor in predictors)
    size = places[-1].stop if places else 0
    rows = [
        widened(penalty.directions, columns, size)
        for predictor, columns in zip(predictors, places)
        for penalty in predictor.penalties
    ]
    return np.vstack([np.zeros((0, size)), *rows])
