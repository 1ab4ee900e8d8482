"""How much of an equation's information each independent unit holds: a row, or a cluster.

A fit bends towards a unit that holds much, which hides part of that unit's error from a sandwich. The
remedies here are those of Bell and McCaffrey (2002), with each equation's own curvature as the working model.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from copmodels.engine.components import Component, MarginComponent
from copmodels.engine.estimating import EstimatingEquations
from copmodels.engine.likelihood import Snapshot
from copmodels.engine.matrices import whitening
from copmodels.engine.weights import Weights
from copmodels.numerics.quadrature import slices
from copmodels.numerics.tails import normal_score

# A unit with a leverage above this is all that the data know of some direction.
ALONE = 1 - 1e-7
# Units of less leverage than this are too small to cost any degrees of freedom one by one.
NOTABLE = 0.01
# Values that are held at once while the shares of units are found.
SHARES_AT_ONCE = 2_000_000


class UnitFreedom(NamedTuple):
    """Degrees of freedom from the number of units that effectively supply a variance.

    That number is one over the sum of their squared shares (Carter, Schnepel and Steigerwald 2017).

    Attributes
    ----------
    whiten : ndarray
        Takes slopes to the coordinates in which the information is the identity.
    directions : ndarray
        In those coordinates, rows whose squares sum to the information of the notable units.
    starts, copies : ndarray
        Where each notable unit's rows begin, and how many units it stands for.
    others : float
        How many units are not notable.
    most : float
        The degrees of freedom of units that are all alike.
    worth : float
        How many independent units each is worth.
    """

    columns: slice
    whiten: np.ndarray
    directions: np.ndarray
    starts: np.ndarray
    copies: np.ndarray
    others: float
    most: float
    worth: float = 1.0

    def units(self, slopes: np.ndarray) -> np.ndarray:
        """Return the effective number of units behind each row's combination."""
        along = slopes @ self.whiten
        along /= np.linalg.norm(along, axis=1, keepdims=True) + 1e-300
        squares, rest = np.zeros(len(along)), np.ones(len(along))
        for rows in slices(len(along), SHARES_AT_ONCE // len(self.directions)) if self.starts.size else ():
            shares = np.add.reduceat((along[rows] @ self.directions.T) ** 2, self.starts, axis=1)
            squares[rows], rest[rows] = shares**2 @ self.copies, 1 - shares @ self.copies
        return 1 / (squares + (rest**2 / self.others if self.others else 0.0) + 1e-300)

    def inverse(self, slopes: np.ndarray) -> np.ndarray:
        return 1 / np.clip(self.worth * self.units(slopes) - 1, 1.0, self.worth * self.most)


class _Alike(NamedTuple):
    """Units with equally many rows: their numbers, and the leverages and directions of each."""

    units: np.ndarray
    leverages: np.ndarray
    directions: np.ndarray


def _by_unit(rows: np.ndarray, groups: np.ndarray | None) -> Iterator[_Alike]:
    """Split each unit's part of the information, rows' rows, into its principal directions."""
    if groups is None:
        lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
        yield _Alike(np.arange(len(rows)), lengths**2, (rows / (lengths + 1e-300))[:, None])
        return
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    starts = np.cumsum(sizes) - sizes
    for size in np.unique(sizes):
        units = np.flatnonzero(sizes == size)
        held = rows[order[starts[units, None] + np.arange(size)]]
        _, lengths, directions = np.linalg.svd(held, full_matrices=False)
        yield _Alike(units, lengths**2, directions)


def _gain(leverages: np.ndarray, power: float) -> np.ndarray:
    """Return (1 - leverage)^-power - 1. A unit that is alone has no score left to restore."""
    return np.where(leverages < ALONE, (1 - np.minimum(leverages, ALONE)) ** -power - 1, 0.0)


class Leverage(Protocol):
    """The leverages of units on one equation, whose scores are at `columns`."""

    columns: slice

    def restore(self, scores: np.ndarray, power: float) -> None:
        """Multiply, in place, each unit's scores by (I - H)^-power, H being its leverage."""

    def restore_on_average(self, scores: np.ndarray) -> None:
        """Rescale, in place, the scores of all rows alike, by what the fit hides from the units together."""

    @property
    def unmeasured(self) -> np.ndarray:
        """A root of the model's covariance along the directions that one unit alone decides."""

    def freedom(self) -> UnitFreedom:
        """Return the degrees of freedom of a sandwich over these units."""


class ConstantLeverage:
    """The leverages on a constant: the `shares` of the weight, each of which so many `copies` have."""

    unmeasured = np.zeros((1, 0))

    def __init__(self, columns: slice, shares: np.ndarray, copies: np.ndarray) -> None:
        self.columns, self._shares, self._squares = columns, shares, float(copies @ shares**2)

    @classmethod
    def of_units(cls, columns: slice, weights: Weights, groups: np.ndarray | None) -> ConstantLeverage:
        """Return the leverages of some clusters or, without any, of the observations."""
        if groups is None:
            return cls(columns, weights.each / weights.per_row.sum(), weights.copies)
        return cls(columns, np.bincount(groups, weights.shares), np.ones(groups.max() + 1))

    def restore(self, scores: np.ndarray, power: float) -> None:
        scores[:, self.columns] *= 1 + _gain(self._shares, power)[:, None]

    def restore_on_average(self, scores: np.ndarray) -> None:
        scores[:, self.columns] *= 1 + _gain(np.array(self._squares), 0.5)

    def freedom(self) -> UnitFreedom:
        units, none = 1 / self._squares, np.zeros((0, 1))
        return UnitFreedom(self.columns, np.ones((1, 1)), none, none, none, units, max(units, 1.0))


def _working_curvature(at: Snapshot, component: Component, index: int) -> np.ndarray:
    """Return each row's information on an equation, up to a factor.

    That on a spread or on dependence grows with the square of the residuals, so that under a margin whose
    tails are too light a few rows hold nearly all of it.
    """
    curvature, margins = component.curvature(at.data, at.coefs, index), at.likelihood.margins
    if isinstance(component, MarginComponent):
        margins = [component] if index else []
    squares = [
        np.nan_to_num(normal_score(at.spans[margin.position].at(0.0))[0]) ** 2
        for margin in margins
        if margin.assumes_distribution and not margin.margin.support.discrete
    ]
    return curvature * sum(squares) if squares else curvature


class DesignLeverage:
    """The leverages on an equation with covariates.

    Parameters
    ----------
    own : slice
        Its coefficients.
    working : tuple
        The design of its working model, the coefficients that this involves, and the embedding between them.
    curvature : ndarray
        That of one observation of each row, with its weight.
    penalty : ndarray or float
    groups : ndarray, optional
        Each row's cluster. By default every observation is a unit.
    """

    def __init__(
        self,
        own: slice,
        working: tuple[np.ndarray, slice, np.ndarray],
        curvature: np.ndarray,
        penalty: np.ndarray | float,
        weights: Weights,
        groups: np.ndarray | None,
    ) -> None:
        self._own, (design, self.columns, self._embedding) = own, working
        self._whiten = whitening((design.T * (curvature * weights.copies)) @ design + penalty)
        self._copies = weights.copies if groups is None else np.ones(groups.max() + 1)
        held = curvature * (1.0 if groups is None else weights.copies)
        self._alike = list(_by_unit(np.sqrt(held)[:, None] * (design @ self._whiten), groups))

    @classmethod
    def of_regression(
        cls,
        own: slice,
        design: np.ndarray,
        curvature: np.ndarray,
        weights: Weights,
        groups: np.ndarray | None,
    ) -> DesignLeverage:
        """Return the leverages on a regression that has no penalty."""
        return cls(own, (design, own, np.eye(design.shape[1])), curvature, 0.0, weights, groups)

    @classmethod
    def of_equation(
        cls, equations: EstimatingEquations, component: Component, index: int, groups: np.ndarray | None
    ) -> DesignLeverage:
        """Return the leverages on one of a component's equations."""
        weights, own = equations.weights, component.columns[index]
        design, columns, embedding = working = component.working_design(index)
        curvature = _working_curvature(equations.at, component, index) * weights.each
        penalty = embedding.T @ equations.penalty[columns, columns] @ embedding
        # A working curvature may be right only up to a factor, which the true information supplies.
        true = np.trace((equations.information - equations.penalty)[own, own])
        supposed = (curvature * weights.copies) @ (design[:, : own.stop - own.start] ** 2).sum(axis=1)
        factor = max(abs(true), 1e-100) / max(supposed, 1e-100)
        return cls(own, working, factor * curvature, penalty, weights, groups)

    def restore(self, scores: np.ndarray, power: float) -> None:
        to_white = self._embedding @ self._whiten
        white, back = scores[:, self.columns] @ to_white, np.linalg.pinv(to_white)
        for units, leverages, directions in self._alike:
            along = np.einsum("ukp,up->uk", directions, white[units])
            white[units] = np.einsum("uk,ukp->up", _gain(leverages, power) * along, directions)
        scores[:, self.columns] += white @ back

    def restore_on_average(self, scores: np.ndarray) -> None:
        to_white = self._embedding @ self._whiten
        hidden = np.vstack([(d * h[..., None]).reshape(-1, d.shape[2]) for _, h, d in self._alike])
        values, vectors = np.linalg.eigh(hidden.T @ hidden)
        gain = (vectors * _gain(values, 0.5)) @ vectors.T
        scores[:, self.columns] += scores[:, self.columns] @ (to_white @ gain @ np.linalg.pinv(to_white))

    @property
    def unmeasured(self) -> np.ndarray:
        alone = np.vstack([directions[leverages > ALONE] for _, leverages, directions in self._alike])
        return self._embedding @ self._whiten @ alone.T

    def freedom(self) -> UnitFreedom:
        rows, sizes, counted = [], [], []
        for units, leverages, directions in self._alike:
            notable, copies = leverages[:, 0] > NOTABLE, self._copies[units]
            lengths = np.sqrt(leverages[notable])
            rows.append((lengths[..., None] * directions[notable]).reshape(-1, directions.shape[2]))
            sizes += [leverages.shape[1]] * notable.sum()
            counted += list(copies[notable])
        size, starts = self._own.stop - self._own.start, np.cumsum([0, *sizes])[:-1]
        whiten, most = self._whiten[:size], max(self._copies.sum() - 1, 1.0)
        return UnitFreedom(
            self._own,
            whiten,
            np.vstack(rows),
            starts,
            np.array(counted),
            max(self._copies.sum() - sum(counted), 0.0),
            most,
        )


def leverages(
    equations: EstimatingEquations, groups: np.ndarray | None
) -> Iterator[tuple[Component, int, Leverage]]:
    """Yield each equation, as a component and an index within it, with the leverages of the units on it."""
    data = equations.at.data
    for component in equations.at.likelihood.components:
        for index, (predictor, columns) in enumerate(zip(component.predictors, component.columns)):
            if predictor.is_constant and not data.has_gaps and component.informed(data).all():
                yield component, index, ConstantLeverage.of_units(columns, equations.weights, groups)
            elif predictor.size:
                yield component, index, DesignLeverage.of_equation(equations, component, index, groups)
