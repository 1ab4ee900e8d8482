"""Quantities that have a value in each row, and the estimands made from them: rows' values, and averages."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from copmodels.engine.levels import Levels
from copmodels.engine.predictor import Predictor, laid_out
from copmodels.engine.terms import ALL, Rows
from copmodels.fitted.estimands import Tangent
from copmodels.fitted.uncertainty import Interval, Uncertainty
from copmodels.numerics.branches import quiet
from copmodels.numerics.jet import Floats, Real, value_of, variable
from copmodels.numerics.quadrature import slices

# Values that are computed at once.
BLOCK, SLOPES_AT_ONCE = 16384, 4_000_000
# A row involves one level of a grouping, so a short run of rows needs slopes by only so many of them.
LEVELS_AT_ONCE = 400
# The step of a central difference, in units of the predictor. A marginal effect takes differences of these
# slopes, and for a second difference rounding is least harmful near the fourth root of the precision.
STEP = 1e-4
# On a boundary a predictor's error is huge. These keep the ends of an interval from overflowing: the
# furthest that a row's predictor is moved, in its units, and the furthest that an average's may lie.
LONGEST_SHIFT, LARGEST_PREDICTOR = 60.0, 300.0

RowFunction = Callable[[slice, Sequence[np.ndarray]], Floats]
"""Gives a quantity in a run of rows, from predictors of shape (batch, rows or 1)."""


class Input(NamedTuple):
    """One equation's predictor on some rows, and its coefficients among all."""

    predictor: Predictor
    columns: slice

    def at(self, coefs: np.ndarray, rows: slice = ALL) -> np.ndarray:
        """Return the predictor for a batch of all the standardised coefficients."""
        return self.predictor.at(coefs[:, self.columns], rows)

    @property
    def step(self) -> float:
        """How far the predictor is moved to find a slope."""
        return STEP * self.predictor.unit


@dataclass(frozen=True, eq=False)
class Quantity:
    """Something to compute in each of `size` rows.

    Attributes
    ----------
    function : callable
    inputs : sequence of Input
        The predictors that it depends on.
    reduce : callable
        Maps those predictors, which may be jets, to fewer before `function` gets them.
    guide : callable, optional
        A smooth stand-in whose slopes serve, for a `function` that moves in steps.
    """

    function: RowFunction
    inputs: Sequence[Input]
    size: int
    reduce: Callable[[list[Real]], list[Real]] = list
    guide: RowFunction | None = None

    @quiet
    def at(self, coefs: np.ndarray, rows: slice) -> np.ndarray:
        """Return its values for a batch of coefficients, of shape (batch, rows or 1)."""
        etas = [source.at(coefs, rows) for source in self.inputs]
        missing = np.isnan(sum(etas, np.zeros((len(coefs), 1))))
        return np.where(missing, np.nan, self.function(rows, self.reduce(etas)))

    def values(self, coefs: np.ndarray) -> np.ndarray:
        """Return its value in every row, at one vector of coefficients."""
        result = np.empty((1, self.size))
        for rows in slices(self.size, BLOCK):
            result[:, rows] = self.at(coefs[None], rows)
        return result[0]

    def tangent(self, coefs: np.ndarray) -> Tangent:
        """Return its value and its slopes in every row."""
        return _InRows(self, ALL).tangent(coefs)

    def intervals(self, uncertainty: Uncertainty, alpha: float) -> Interval:
        """Return its value in every row, with an error and an interval."""
        result = np.empty((len(Interval._fields), self.size))
        for rows in slices(self.size, min(uncertainty.rows_at_once, self._rows_at_once)):
            result[:, rows] = uncertainty.interval(_InRows(self, rows), alpha)
        return Interval(*result)

    @property
    def _rows_at_once(self) -> int:
        terms = [term for source in self.inputs for term in source.predictor.terms]
        if any(isinstance(term, Levels) and term.size > LEVELS_AT_ONCE for term in terms):
            return LEVELS_AT_ONCE
        return SLOPES_AT_ONCE // (len(self.columns) + 1)

    @property
    def columns(self) -> np.ndarray:
        """The coefficients of each input in turn. Inputs of one equation on different rows repeat them."""
        runs = (np.arange(source.columns.start, source.columns.stop) for source in self.inputs)
        return np.concatenate([np.zeros(0, int), *runs])

    @property
    def places(self) -> list[slice]:
        """Where each input's coefficients lie among `columns`."""
        return laid_out(source.predictor.size for source in self.inputs)


class _Local:
    """A quantity in a run of rows, near one vector of coefficients.

    Attributes
    ----------
    etas : list of ndarray
        The reduced predictors.
    chains : list of dict
        For each of those, its slope in each input that it depends on.
    slopes : list of ndarray
        The quantity's slope in each input.
    """

    def __init__(self, quantity: Quantity, coefs: np.ndarray, rows: slice) -> None:
        inputs, function = quantity.inputs, quantity.guide or quantity.function
        reduced = quantity.reduce([variable(x.at(coefs[None], rows), i, 1) for i, x in enumerate(inputs)])
        self.etas, self.chains = [value_of(eta) for eta in reduced], [eta.grad for eta in reduced]
        self.missing = 0.0 * sum(self.etas, np.zeros((1, 1)))
        self.value = quantity.function(rows, self.etas) + self.missing
        self.slopes = [self.missing] * len(inputs)
        for k, chain in enumerate(self.chains):
            step = min(inputs[i].step for i in chain)
            up, down = (
                function(rows, [*self.etas[:k], self.etas[k] + by, *self.etas[k + 1 :]])
                for by in (step, -step)
            )
            for i, link in chain.items():
                self.slopes[i] = self.slopes[i] + (up - down) / (2 * step) * link


@dataclass(frozen=True, eq=False)
class _InRows:
    """The estimand of a quantity's values in a run of rows."""

    quantity: Quantity
    rows: slice

    def at(self, coefs: np.ndarray) -> np.ndarray:
        return self.quantity.at(coefs, self.rows)

    @quiet
    def tangent(self, coefs: np.ndarray) -> Tangent:
        quantity, rows, local = self.quantity, self.rows, _Local(self.quantity, coefs, self.rows)
        columns, designs = np.zeros(0, int), []
        for source in quantity.inputs:
            filled, design = source.predictor.filled(rows)
            columns = np.append(columns, source.columns.start + filled)
            designs.append(design)
        places = laid_out(design.shape[1] for design in designs)
        slopes = np.empty((local.value.shape[1], len(columns)))
        for place, slope, design in zip(places, local.slopes, designs):
            slopes[:, place] = slope.T * design
        longest = LONGEST_SHIFT * max((source.predictor.unit for source in quantity.inputs), default=1.0)

        def moved(shifts: np.ndarray) -> np.ndarray:
            changes = [(shifts[:, place] * design).sum(axis=1) for place, design in zip(places, designs)]
            etas = [
                eta + np.clip(sum(changes[i] * link for i, link in chain.items()), -longest, longest)
                for eta, chain in zip(local.etas, local.chains)
            ]
            return (quantity.function(rows, etas) + local.missing)[0]

        return Tangent(local.value[0], slopes, columns, moved)


@dataclass(frozen=True, eq=False)
class Average:
    """The estimand of a quantity's sum over the rows, under `weights`."""

    quantity: Quantity
    weights: np.ndarray

    def _total(self, values: np.ndarray, rows: slice) -> np.ndarray:
        return values @ self.weights[rows] if values.shape[1] > 1 else values[:, 0] * self.weights[rows].sum()

    def at(self, coefs: np.ndarray) -> np.ndarray:
        runs = slices(self.quantity.size, 12 * BLOCK // len(coefs))
        return np.sum([self._total(self.quantity.at(coefs, rows), rows) for rows in runs], axis=0)[:, None]

    @quiet
    def tangent(self, coefs: np.ndarray) -> Tangent:
        quantity, columns = self.quantity, self.quantity.columns
        value, slopes = np.zeros(1), np.zeros((1, len(columns)))
        for rows in slices(quantity.size, BLOCK):
            local = _Local(quantity, coefs, rows)
            value += self._total(local.value, rows)
            for source, place, slope in zip(quantity.inputs, quantity.places, local.slopes):
                slopes[:, place] += source.predictor.sums(slope * self.weights[rows], rows)

        def moved(shifts: np.ndarray) -> np.ndarray:
            there = coefs.copy()
            there[columns] = coefs[columns] + shifts[0]
            etas = [
                np.clip(x.at(there[None]), -LARGEST_PREDICTOR, LARGEST_PREDICTOR) for x in quantity.inputs
            ]
            end = self._total(quantity.function(ALL, quantity.reduce(etas)) + np.zeros((1, 1)), ALL)
            return np.where(end > 1e100, np.inf, end)

        return Tangent(value, slopes, columns, moved)


def cut(array: np.ndarray, rows: Rows) -> np.ndarray:
    """Return some rows of an array that has one for each, or a single one for all."""
    return array if len(array) == 1 else array[rows]
