"""Estimating a path model in three stages, as Muthén (1984) does: scales, moments and paths.

Every step takes a batch of samples, each a row of weights.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from enum import Enum, auto
from itertools import groupby, pairwise, takewhile
from typing import NamedTuple

import numpy as np

from copmodels.engine.endings import Status
from copmodels.engine.weights import Weights
from copmodels.errors import DataError
from copmodels.models.path.iteration import fixed_point, is_positive, or_identity
from copmodels.models.path.latent.coding import Coding
from copmodels.models.path.latent.moments import Patterns, raw
from copmodels.models.path.latent.polychoric import Tier, latent_moments
from copmodels.models.path.latent.scales import (
    Columns,
    Limits,
    Scale,
    Scores,
    Solution,
    Thresholds,
    Transformation,
)
from copmodels.models.path.structure import Structure
from copmodels.numerics.branches import quiet

Params = Mapping[int, np.ndarray]
"""The parameters of each variable's scale, of shape (batch, parameters)."""


class Measure(Enum):
    """How a variable stands for its score."""

    LINEAR = auto()
    TRANSFORMED = auto()
    THRESHOLDED = auto()


class Scored(NamedTuple):
    """Every column's scores at some parameters, with a constant last."""

    params: dict[int, np.ndarray]
    scores: list[Scores]

    @property
    def columns(self) -> list[np.ndarray]:
        return [found.working for found in self.scores]


class Estimated(NamedTuple):
    """A batch of estimates.

    Attributes
    ----------
    observed, latent : ndarray
        The moments of the working scores, with their gaps filled, and those of the latent ones.
    unsolved : dict
        By variable, the samples in which its scale was not found.
    """

    status: np.ndarray
    coefs: np.ndarray
    params: dict[int, np.ndarray]
    observed: np.ndarray
    latent: np.ndarray
    unsolved: dict[int, np.ndarray]
    iterations: int


class Scoring:
    """The columns of a structure on some rows, and the way from their values to latent moments.

    Columns are centred and scaled by constants, which keeps their digits. The latent scores need neither.

    Parameters
    ----------
    values : mapping
        Each column that is no product, with NaN where it is unseen.
    measures : mapping
        By variable. Any other column is linear.

    Attributes
    ----------
    values : dict
        The same, less those that a row's gaps keep it from contributing.
    tiers : list of Tier
    centres, spreads : ndarray
    """

    def __init__(
        self,
        structure: Structure,
        values: Mapping[int, np.ndarray],
        measures: Mapping[int, Measure],
        weights: Weights,
    ) -> None:
        self.structure, self.values, self._weights = structure, dict(values), weights
        self.seen = np.ones((structure.size + 1, weights.nobs), bool)
        self.tiers = self._tiers(measures)
        self.patterns = Patterns(self.seen)
        self.scales: dict[int, Scale] = {
            v: self._scale(v, measures[v], tier)
            for tier in self.tiers
            for v in tier.members
            if measures.get(v, Measure.LINEAR) is not Measure.LINEAR
        }
        self.ordinal = {v: scale for v, scale in self.scales.items() if isinstance(scale, Thresholds)}
        self._late = [v for v in structure.products if v not in structure.covariates]
        self._centre()

    def _tiers(self, measures: Mapping[int, Measure]) -> list[Tier]:
        """Group the variables by what their scales are estimated given, and set `seen`.

        That is the covariates; after a product of responses, also all before it, without which the variable
        would not be normal; and for a variable with gaps, those without, on which its gaps may depend.
        A linear variable need not be normal either, so those after it are estimated given it.
        """
        structure, tiers = self.structure, []
        columns = range(len(structure.covariates), structure.size)
        for is_product, run in groupby(columns, structure.products.__contains__):
            members = list(run)
            known = self.seen[: members[0]].all(axis=0)
            for v in members:
                self.seen[v] = known if is_product else known & ~np.isnan(self.values[v])
            if not is_product:
                self.values |= {v: np.where(known, self.values[v], np.nan) for v in members}
                whole, before = [v for v in members if self.seen[v, known].all()], list(range(members[0]))
                # Thresholds stay in one tier, within which their polychoric correlations are found.
                plain = list(takewhile(lambda v: measures[v] is not Measure.THRESHOLDED, whole))
                ends = [0, *(k + 1 for k, v in enumerate(plain) if measures[v] is Measure.LINEAR), len(whole)]
                tiers += [Tier(before + whole[:start], whole[start:end]) for start, end in pairwise(ends)]
                tiers.append(Tier(before + whole, [v for v in members if v not in whole]))
        return [tier for tier in tiers if tier.members]

    def _scale(self, v: int, measure: Measure, tier: Tier) -> Scale:
        weights, values = self._weights, self.values[v]
        if len(np.unique(values[self.seen[v]])) < 2:
            raise DataError(f"{self.structure.names[v]!r} is constant in the rows that can be used for it.")
        if measure is Measure.THRESHOLDED:
            return Thresholds(
                values, weights.per_row, [self.values[u] for u in tier.given if u in self.values]
            )
        return Transformation(values, weights.per_row, weights.copies[self.seen[v]].sum())

    def _centre(self) -> None:
        """Set the constants by which columns are centred and scaled, and the columns that never change."""
        structure, size = self.structure, self.structure.size
        self.centres, self.spreads = np.zeros(size), np.ones(size)
        # A product of an ordinal score is estimated less its slope at the means times that score, since the
        # rest, unlike the whole, misses the latent product by an error that is unrelated to the score.
        self._slopes = np.eye(size + 1)
        rough: list[np.ndarray] = []
        for v in range(size):
            if v in structure.products:
                product, factors = structure.products[v], structure.factors[v]
                rough.append(np.asarray(product.of([rough[u] for u in factors])))
                slopes = product.slopes([self.centres[u] for u in factors])
                self._slopes[v] = sum(slope * self._slopes[u] for u, slope in zip(factors, slopes))
            else:
                rough.append(self.scales[v].rough if v in self.scales else self.values[v])
            if v not in self.scales:
                seen, shares = rough[v][self.seen[v]], self._weights.per_row[self.seen[v]]
                self.centres[v] = np.average(seen, weights=shares)
                self.spreads[v] = np.sqrt(np.average((seen - self.centres[v]) ** 2, weights=shares)) or 1.0
        is_ordinal = np.isin(np.arange(size + 1), list(self.ordinal))
        self._slopes = (self._slopes - np.eye(size + 1)) * is_ordinal / np.r_[self.spreads, 1.0][:, None]
        table = [
            np.where(seen, (column - centre) / spread, 0.0)[None]
            for column, centre, spread, seen in zip(rough, self.centres, self.spreads, self.seen)
        ]
        self._fixed = [Scores(column, column) for column in (*table, np.ones((1, self._weights.nobs)))]

    def _product(self, v: int, scores: list[Scores]) -> Scores:
        factors = [self.centres[u] + self.spreads[u] * scores[u].expected for u in self.structure.factors[v]]
        whole = (np.asarray(self.structure.products[v].of(factors)) - self.centres[v]) / self.spreads[v]
        linear = sum(self._slopes[v, u] * scores[u].expected for u in np.flatnonzero(self._slopes[v]))
        return Scores(whole * self.seen[v], (whole - linear) * self.seen[v])

    def scored(
        self, params_of: Callable[[int, Columns], np.ndarray | None], known: Scored | None = None
    ) -> Scored:
        """Score each variable in turn, at the parameters that a function gives for it and its design.

        Where that gives None, the variable keeps its `known` scores.
        """
        found = Scored(dict(known.params), list(known.scores)) if known else Scored({}, list(self._fixed))
        waiting = list(self._late)
        for tier in self.tiers:
            while waiting and waiting[0] in tier.given:
                found.scores[waiting[0]] = self._product(waiting[0], found.scores)
                waiting.pop(0)
            design = [found.scores[u].working for u in tier.given]
            for v in filter(self.scales.__contains__, tier.members):
                if (params := params_of(v, design)) is not None:
                    found.params[v], found.scores[v] = params, self.scales[v].scores(params, design)
        return found

    @quiet
    def latent(self, moments: np.ndarray, params: Params) -> np.ndarray:
        """Return the moments of the latent scores, from those of the working ones."""
        if not self.ordinal:
            return moments
        products = {v: [u for u in self._late if v in self.structure.bases(u)] for v in self.ordinal}
        moments = moments + sum(
            latent_moments(moments, t, self.ordinal, params, products) for t in self.tiers
        )
        whole = np.eye(len(self._slopes)) + self._slopes
        return whole @ moments @ whole.T if self._late else moments

    def _filled(self, sums: np.ndarray, coding: Coding, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the moments with their gaps filled by the EM algorithm, and where that converged."""
        patterns, total = self.patterns, sums.sum(axis=1)
        if not patterns.has_gaps:
            return total, np.ones(len(sums), bool)
        shares = sums[..., -1, -1] @ patterns.seen[:, :-1] + 1e-300
        means = total[:, -1, :-1] / shares
        variances = np.diagonal(total, 0, 1, 2)[:, :-1] / shares - means**2
        # Each step divides by the covariates' moments, so samples in which those are singular sit it out.
        valid = is_positive(total)
        start = or_identity(raw(means, variances[..., None] * np.eye(means.shape[1])), valid)
        sums = np.where(valid[:, None, None, None], sums, 0.0)

        def step(moments: np.ndarray) -> np.ndarray:
            moments = self.expected(moments + 1e-13 * np.eye(moments.shape[1]), coding)
            return or_identity(patterns.completed(sums, moments), valid)

        start = or_identity(patterns.completed(sums, start), valid)
        moments, converged = fixed_point(step, start, is_positive, tolerance)
        return np.where(valid[:, None, None], moments, total), converged

    def expected(self, moments: np.ndarray, coding: Coding) -> np.ndarray:
        """Return the moments by which gaps are filled: the model's, unless it is not that of the columns."""
        return (
            moments
            if self.ordinal or not coding.structure.restrictions
            else coding.moments(coding.fitted(moments))
        )

    @quiet
    def estimate(
        self, coding: Coding, weights: np.ndarray, start: Params | None, limits: Limits
    ) -> Estimated:
        """Return the estimate of each sample."""
        solutions: dict[int, Solution] = {}

        def solved(v: int, design: Columns) -> np.ndarray:
            solutions[v] = self.scales[v].solve(design, weights, start[v] if start else None, limits)
            return solutions[v].params

        scored = self.scored(solved)
        sums = self.patterns.sums(scored.columns, weights / weights.sum(axis=1, keepdims=True))
        observed, converged = self._filled(sums, coding, limits.tolerance)
        valid = is_positive(observed)
        latent = self.latent(or_identity(observed, valid), scored.params)
        if self.ordinal:
            valid &= is_positive(latent)
        coefs = coding.fitted(or_identity(latent, valid))
        unsolved = {v: ~solution.found for v, solution in solutions.items()}
        unfinished = np.any([~converged, np.isnan(coefs).any(axis=1), *unsolved.values()], axis=0)
        status = np.select([~valid, unfinished], [Status.INVALID, Status.UNFINISHED], Status.CONVERGED)
        steps = sum(solution.steps for solution in solutions.values())
        return Estimated(status, coefs, scored.params, observed, latent, unsolved, steps)
