"""Profile likelihoods: the best fit at each value of a combination of coefficients, and how much it loses."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from copmodels.engine.endings import has_converged, pinned
from copmodels.engine.estimating import EstimatingEquations
from copmodels.engine.free_margins import FreeMargins
from copmodels.engine.held import Held
from copmodels.engine.matrices import quadratic_forms
from copmodels.engine.newton import maximise
from copmodels.engine.predictor import units_of
from copmodels.engine.score_test import ScoreTest
from copmodels.engine.stages import Stage
from copmodels.numerics.branches import quiet

# The first points on each side, in standard errors that are at most the longest step, in units of a
# predictor.
FIRST_STEPS, LONGEST_STEP = np.array([1.0, 2.0, 3.0, 4.5]), 0.75
# A side goes on until the root of the likelihood ratio passes this, or the combination has moved so far.
FAR_ROOT, FURTHEST = 3.5, 40.0
# Short of that, neighbouring points may differ by at most this in their roots.
WIDEST_GAP = 1.3
# A side on which the root gains less than this as the distance doubles has levelled off.
LEVEL = 0.15
MOST_ROUNDS, MOST_ITERATIONS, TOLERANCE = 7, 25, 1e-6
# Past this root, which ends a 99% interval, the margins are no longer freed.
LAST_FREED = 2.6


class Trace(NamedTuple):
    """Points along one profile, in order.

    Attributes
    ----------
    offsets : ndarray
        The combination less its estimate.
    coefs : ndarray, shape (points, the stage's coefficients)
    roots : ndarray
        The root of the likelihood ratio against the maximum, over that ratio's weight.
    """

    offsets: np.ndarray
    coefs: np.ndarray
    roots: np.ndarray

    def is_level(self, end: int) -> bool:
        """Tell whether the root has all but stopped changing over the outer half of a side."""
        half = np.interp(self.offsets[end] / 2, self.offsets, self.roots)
        return bool(self.offsets[end] and self.roots[end] < FAR_ROOT and self.roots[end] - half < LEVEL)

    def trimmed(self, null: float) -> Trace:
        """Return it without the outer points that only repeat a level root, but for the offset `null`.

        Rounding decides whether a search so far out succeeds, and should not decide an interval. Points that
        lose nothing stay, since predictions must reach them.
        """
        for end, others in ((0, slice(1, None)), (-1, slice(-1))):
            if len(self.offsets) > 2 and self.offsets[end] != null:
                shorter = Trace(*(part[others] for part in self))
                if shorter.roots[end] == self.roots[end] > 0 and shorter.is_level(end):
                    return shorter.trimmed(null)
        return self

    def joined(self, other: Trace) -> Trace:
        """Return the points of both."""
        offsets, first = np.unique(np.r_[self.offsets, other.offsets], return_index=True)
        return Trace(
            offsets, np.vstack([self.coefs, other.coefs])[first], np.r_[self.roots, other.roots][first]
        )


class Profiler:
    """The profiles of one stage of a fit, along combinations of its coefficients.

    Parameters
    ----------
    equations : EstimatingEquations
    stage : Stage
    directions : ndarray, shape (profiles, the stage's coefficients)
        Each of unit length.
    weights : ndarray
        What each likelihood ratio is divided by.
    free : FreeMargins, optional
        If given, a value counts as no worse than it does there.
    score_test : ScoreTest, optional
        Likewise.
    """

    def __init__(
        self,
        equations: EstimatingEquations,
        stage: Stage,
        directions: np.ndarray,
        weights: np.ndarray,
        free: FreeMargins | None,
        score_test: ScoreTest | None,
    ) -> None:
        self.at, self.stage, self.score_test = equations.at, stage, score_test
        self.directions, self.weights, self.free = directions, weights, free
        block = self.stage.block
        self.objective, self.penalty = self.stage.objective(self.at), equations.penalty[block, block]
        self.estimate, moves = self.at.coefs[0, block], directions @ equations.naive[block, block]
        variances = (moves * directions).sum(axis=1)
        self.lines = moves / variances[:, None]
        self.units = np.linalg.norm(directions * units_of(self.objective.predictors), axis=1)
        self.steps = np.minimum(np.sqrt(variances * np.minimum(weights, 2.0)), LONGEST_STEP * self.units)
        self.top = self._penalised(self.objective(self.estimate[None], order=0).value, self.estimate[None])[0]

    def _penalised(self, values: np.ndarray, coefs: np.ndarray) -> np.ndarray:
        return values - 0.5 * quadratic_forms(coefs, self.penalty)

    @quiet
    def _visit(self, traces: Sequence[Trace], wanted: Sequence[np.ndarray]) -> list[Trace]:
        """Return the traces with the `wanted` offsets added, all found in one batch."""
        owners, offsets = np.repeat(np.arange(len(traces)), list(map(len, wanted))), np.concatenate(wanted)
        starts = np.vstack(
            [self._starts(j, trace, new) for j, (trace, new) in enumerate(zip(traces, wanted))]
        )
        directions = self.directions[owners]
        found = maximise(
            Held(self.objective, directions[:, None], self.penalty),
            starts,
            0 * self.penalty,
            MOST_ITERATIONS,
            TOLERANCE,
            self.at.likelihood.dependence.copula.kinked,
        )
        losses = self.top - found.value
        coefs = np.where(directions, found.coefs, pinned(self.objective, found.coefs, found.culprits))
        known = np.concatenate([np.interp(new, t.offsets, t.roots) for t, new in zip(traces, wanted)])
        if self.free and (near := np.flatnonzero(known < LAST_FREED)).size:
            changes = (
                offsets[near, None] * np.array(list(map(self.free.completed, self.directions)))[owners[near]]
            )
            freed = self.free.losses(changes)
            less = freed < losses[near]
            coefs[near[less]], losses[near[less]] = self.estimate + changes[less], freed[less]
        roots = np.sqrt(np.maximum(2 * losses, 0.0) / self.weights[owners])
        # A search that failed still bounds the profile, which settles the matter where it loses little.
        kept = np.isfinite(roots) & (has_converged(found.status) | (roots < FAR_ROOT))
        mine = [kept & (owners == j) for j in range(len(traces))]
        return [trace.joined(Trace(offsets[m], coefs[m], roots[m])) for trace, m in zip(traces, mine)]

    def _capped(self, traces: list[Trace], nulls: np.ndarray) -> list[Trace]:
        if self.score_test is None:
            return traces
        return list(map(self.score_test.capped, range(len(traces)), traces, self.directions, nulls))

    def _starts(self, j: int, trace: Trace, offsets: np.ndarray) -> np.ndarray:
        """Start between the known points or, beyond them, on the line of the normal approximation."""
        inside = np.clip(offsets, trace.offsets[0], trace.offsets[-1])
        known = np.column_stack([np.interp(inside, trace.offsets, column) for column in trace.coefs.T])
        return known + (offsets - inside)[:, None] * self.lines[j]

    def _next(self, j: int, trace: Trace, tried: np.ndarray) -> np.ndarray:
        """Return the offsets that would fill a trace's gaps, and carry on the sides that end too soon."""
        offsets, roots = trace.offsets, trace.roots
        gaps = (np.abs(np.diff(roots)) > WIDEST_GAP) & (np.minimum(roots[1:], roots[:-1]) < FAR_ROOT - 0.5)
        wanted = [offsets[:-1][gaps] + share * np.diff(offsets)[gaps] for share in (1 / 3, 2 / 3)]
        for end, side in ((0, -1), (-1, 1)):
            if roots[end] < FAR_ROOT and abs(offsets[end]) < FURTHEST * self.units[j]:
                failed = side * tried[side * tried > side * offsets[end]]
                if (failed.size or (self.free and roots[end])) and trace.is_level(end):
                    continue
                further = np.array([1.6, 2.5, 4.0]) * abs(offsets[end])
                wanted.append(
                    side * (np.array([abs(offsets[end]) + failed.min()]) / 2 if failed.size else further)
                )
        return np.setdiff1d(np.concatenate(wanted), tried)

    def traces(self, nulls: np.ndarray, rivals: np.ndarray) -> list[Trace]:
        """Return each profile. It passes through its offset in `nulls`, and through the `rivals`' maxima."""
        traces = [Trace(np.zeros(1), self.estimate[None], np.zeros(1))] * len(self.directions)
        if len(rivals):
            ratios = np.maximum(
                2 * (self.top - self._penalised(self.objective(rivals, order=0).value, rivals)), 0.0
            )
            traces = [
                trace.joined(Trace((rivals - self.estimate) @ direction, rivals, np.sqrt(ratios / weight)))
                for trace, direction, weight in zip(traces, self.directions, self.weights)
            ]
        tried = wanted = [
            np.r_[-FIRST_STEPS * step, FIRST_STEPS * step, null] for step, null in zip(self.steps, nulls)
        ]
        for _ in range(MOST_ROUNDS):
            traces = self._visit(traces, wanted)
            wanted = [self._next(j, trace, tried[j]) for j, trace in enumerate(self._capped(traces, nulls))]
            tried = [np.r_[old, new] for old, new in zip(tried, wanted)]
            if not any(map(len, wanted)):
                break
        return list(map(Trace.trimmed, self._capped(traces, nulls), nulls))
