"""The estimating equations of a fit whose locations have fixed effects for very many levels.

With the effects partialled out of the other columns, what is left is a small model that has the same errors
(Frisch and Waugh 1933), and any kind of covariance can measure that.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from copmodels.engine.elimination import Marginal
from copmodels.engine.estimating import EstimatingEquations
from copmodels.engine.layout import Layout
from copmodels.engine.levels import Levels, has_term, require_affordable
from copmodels.engine.likelihood import Snapshot
from copmodels.engine.mixed import level_blocks
from copmodels.engine.predictor import Predictor, laid_out
from copmodels.engine.stages import Stage
from copmodels.engine.terms import Dense
from copmodels.numerics.branches import quiet


class Absorbed(NamedTuple):
    """One predictor's effects.

    Attributes
    ----------
    columns, constant : ndarray, int
        Where they lie among all the coefficients, and where their common level lies in the small model.
    follows : ndarray, shape (levels, small model)
        How they follow its coefficients.
    unused : ndarray, shape (levels, small model)
        The part of that which its design does not already hold.
    curvature : ndarray
        Each row's information on the predictor.
    """

    number: int
    term: Levels
    columns: np.ndarray
    constant: int
    follows: np.ndarray
    unused: np.ndarray
    curvature: np.ndarray


class Partialled(EstimatingEquations):
    """The equations of the small model. Their scores are restored for the leverage that `restored` gives."""

    effects: Sequence[Absorbed] = ()
    restored: Sequence[tuple[np.ndarray, np.ndarray]] = ()

    def scores(self, stages: Sequence[Stage] | None = None) -> np.ndarray:
        scores, likelihood = super().scores(stages), self.at.likelihood
        slopes = [scores[:, effect.constant].copy() for effect in self.effects]
        for effect, slope in zip(self.effects, slopes):
            unused = np.flatnonzero(effect.unused[:, : scores.shape[1]].any(axis=0))
            scores[:, unused] += (slope * effect.term.values)[:, None] * effect.unused[:, unused][
                effect.term.codes
            ]
        for effect, slope, (cells, gains) in zip(self.effects, slopes, self.restored):
            hidden = (gains * np.bincount(cells, slope * self.weights.per_row))[cells] * effect.curvature
            scores[:, likelihood.columns[effect.number]] += (
                hidden[:, None] * likelihood.predictors[effect.number].dense()
            )
        return scores


class AbsorbedEquations(EstimatingEquations):
    """The estimating equations of such a fit. They are written out only if something asks for that."""

    is_written_out = False

    @cached_property
    def penalty(self) -> np.ndarray:
        require_affordable(size := self.at.likelihood.size, size)
        return super().penalty

    def scores(self, stages: Sequence[Stage] | None = None) -> np.ndarray:
        require_affordable(self.at.data.nobs, self.at.likelihood.size)
        return super().scores(stages)

    @property
    def has_several_stages(self) -> bool:
        """Whether the effects of several responses were fitted apart."""
        return len(self._eliminated) > 1

    def pull_on(self, slopes: np.ndarray) -> np.ndarray:
        return self.working.pull_on(slopes @ self.lift)

    @cached_property
    @quiet
    def _eliminated(self) -> list[tuple[Stage, Marginal, np.ndarray]]:
        """Each stage that has effects, with its objective at the estimate and the information there."""
        found = []
        for stage in self.stages:
            if has_term(self.at.likelihood.predictors[stage.numbers], Levels):
                objective, coefs = stage.objective(self.at), self.at.coefs[0, stage.block]
                marginal = Marginal(objective, layout := Layout(objective.predictors), coefs)
                found.append((stage, marginal, -marginal(layout.kept(coefs)[None]).hessian[0]))
        return found

    @cached_property
    def places(self) -> np.ndarray:
        """Where each coefficient of the small model lies among all. A common level is at its first effect."""
        kept = np.ones(self.at.likelihood.size, bool)
        for stage, marginal, _ in self._eliminated:
            kept[stage.block.start + marginal.layout.leading.columns[1:]] = False
        return np.flatnonzero(kept)

    def _stage_effects(
        self, stage: Stage, marginal: Marginal, schur: np.ndarray
    ) -> tuple[list[Absorbed], np.ndarray]:
        """Return a stage's effects, and its Hessian in the small model."""
        layout, leading, size = marginal.layout, marginal.layout.leading, len(self.places)
        kept, constants = (
            np.searchsorted(self.places, stage.block.start + c) for c in (layout.places, leading.columns[0])
        )
        moves, ones, first = np.zeros((leading.count, leading.dim, size)), np.empty(leading.columns.shape), 0
        for part in marginal.parts:
            moves[first : (first := first + len(part.effects)), :, kept[part.columns]] = part.moves
        unused, own = moves.copy(), laid_out(predictor.size for predictor in layout.predictors)
        for a, (term, j) in enumerate(zip(leading.terms, leading.owners)):
            ones[term.codes, a], unused[:, a, kept[own[j]]] = 1 / term.values, 0.0
        weights = ones[..., None] * np.linalg.inv(np.vstack([part.spread for part in marginal.parts]))
        level = (weights * ones[:, None]).sum(axis=0)
        # Given the other coefficients, the common levels are at `mean` times those.
        mean = np.linalg.solve(level, np.einsum("gab,gbt->at", weights, unused))
        gap = np.eye(size)[constants] - mean
        information = gap.T @ level @ gap
        information[np.ix_(kept, kept)] += schur
        effects, objective = [], marginal.whole
        for a, (term, j) in enumerate(zip(leading.terms, leading.owners)):
            curvature = np.maximum(
                np.nan_to_num(-objective.curvatures(self.at.coefs[0, stage.block], j)), 0.0
            )
            effects.append(
                Absorbed(
                    stage.numbers.start + j, term, stage.block.start + leading.columns[:, a], constants[a],
                    moves[:, a] + ones[:, a, None] * gap[a], unused[:, a] - ones[:, a, None] * mean[a],
                    curvature,
                )
            )  # fmt: skip
        block = slice(*np.searchsorted(self.places, [stage.block.start, stage.block.stop]))
        return effects, -information[None, block, block]

    def _without_effects(self, effect: Absorbed, coefs: np.ndarray) -> Predictor:
        """Return a predictor with a constant for its effects, which are partialled out of the rest."""
        likelihood = self.at.likelihood
        old, columns = likelihood.predictors[effect.number], likelihood.columns[effect.number]
        levels, others = old.terms
        own = slice(effect.constant, effect.constant + 1 + others.size)
        design = (effect.follows - effect.unused)[:, own][effect.term.codes] * effect.term.values[:, None]
        design[:, 1:] += others.dense()
        penalties = tuple(
            p._replace(directions=np.pad(p.directions, ((0, 0), (1, 0)))) for p in others.penalties
        )
        offset = old.at(self.at.coefs[:, columns])[0] - design @ coefs[own]
        return Predictor(old.parameter, [Dense(np.asfortranarray(design), penalties)], offset, old.unit)

    @cached_property
    @quiet
    def working(self) -> Partialled:
        coefs, predictors = self.at.coefs[0, self.places], list(self.at.likelihood.predictors)
        hessians = {
            int(np.searchsorted(self.places, start)): known for start, known in self._hessians.items()
        }
        effects, absorbed = [], np.zeros(len(coefs))
        for stage, marginal, schur in self._eliminated:
            own, hessians[int(np.searchsorted(self.places, stage.block.start))] = self._stage_effects(
                stage, marginal, schur
            )
            effects += own
        for effect in effects:
            predictors[effect.number], absorbed[effect.constant] = (
                self._without_effects(effect, coefs),
                effect.term.size - 1,
            )
        at = Snapshot(self.at.likelihood.with_predictors(predictors), self.at.data, coefs[None])
        small = Partialled(at, self.estimator, self.weights, self.smoothing, hessians)
        small.effects, small.absorbed = effects, absorbed
        return small

    @property
    def kept_freedom(self) -> tuple[np.ndarray, np.ndarray]:
        """Some coefficients, among which are all that are penalised, and their block of `freedom`."""
        return self.places, self.working.freedom

    @cached_property
    def lift(self) -> np.ndarray:
        """How all the coefficients follow those of the small model."""
        lift = np.zeros((self.at.likelihood.size, len(self.places)))
        lift[self.places, np.arange(len(self.places))] = 1.0
        for effect in self.working.effects:
            lift[effect.columns] = effect.follows
        return lift

    @cached_property
    def spread(self) -> sparse.csr_array:
        """The model's covariance of the effects, given the other coefficients."""
        return sum(
            level_blocks(
                stage.block.start + marginal.layout.leading.columns,
                np.vstack([part.spread for part in marginal.parts]),
                self.at.likelihood.size,
            )
            for stage, marginal, _ in self._eliminated
        )
