"""The errors of a fit whose locations have fixed effects for very many levels.

With the effects partialled out of the other columns, what is left is a small model that has the same errors
(Frisch and Waugh 1933), and any kind of covariance can measure that. Each effect adds an error of its own.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from copmodels.engine.covariance import Covariance, Stratified
from copmodels.engine.dispersion import allowances
from copmodels.engine.elimination import Marginal
from copmodels.engine.errors import Unmeasured
from copmodels.engine.estimating import EstimatingEquations
from copmodels.engine.factored import Factored, GroupedErrors
from copmodels.engine.layout import Layout
from copmodels.engine.levels import Levels, has_term, require_affordable
from copmodels.engine.leverage import ALONE
from copmodels.engine.likelihood import Snapshot
from copmodels.engine.mixed import level_blocks
from copmodels.engine.predictor import Predictor, laid_out
from copmodels.engine.stages import Stage
from copmodels.engine.terms import Dense
from copmodels.numerics.branches import quiet

# An effect whose standard error is over this many units of its predictor has no finite estimate.
ENDLESS = 30.0
ENDLESS_REASON = (
    "the response is at the same limit in every row of some levels, so that their effects are infinite. The "
    "other coefficients are unharmed. If the reference level is one of them, choose another"
)


class _Absorbed(NamedTuple):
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


class _Partialled(EstimatingEquations):
    """The equations of the small model. Their scores are restored for the leverage that `restored` gives."""

    effects: Sequence[_Absorbed] = ()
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

    def pull_on(self, slopes: np.ndarray) -> np.ndarray:
        return self.working.pull_on(slopes @ self._lift)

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
    ) -> tuple[list[_Absorbed], np.ndarray]:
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
                _Absorbed(
                    stage.numbers.start + j, term, stage.block.start + leading.columns[:, a], constants[a],
                    moves[:, a] + ones[:, a, None] * gap[a], unused[:, a] - ones[:, a, None] * mean[a],
                    curvature,
                )
            )  # fmt: skip
        block = slice(*np.searchsorted(self.places, [stage.block.start, stage.block.stop]))
        return effects, -information[None, block, block]

    def _without_effects(self, effect: _Absorbed, coefs: np.ndarray) -> Predictor:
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
    def working(self) -> _Partialled:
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
        small = _Partialled(at, self.estimator, self.weights, self.smoothing, hessians)
        small.effects, small.absorbed = effects, absorbed
        return small

    @property
    def kept_freedom(self) -> tuple[np.ndarray, np.ndarray]:
        """Some coefficients, among which are all that are penalised, and their block of `freedom`."""
        return self.places, self.working.freedom

    @cached_property
    def _lift(self) -> np.ndarray:
        lift = np.zeros((self.at.likelihood.size, len(self.places)))
        lift[self.places, np.arange(len(self.places))] = 1.0
        for effect in self.working.effects:
            lift[effect.columns] = effect.follows
        return lift

    @cached_property
    def _spread(self) -> sparse.csr_array:
        """The model's covariance of the effects, given the other coefficients."""
        return sum(
            level_blocks(
                stage.block.start + marginal.layout.leading.columns,
                np.vstack([part.spread for part in marginal.parts]),
                self.at.likelihood.size,
            )
            for stage, marginal, _ in self._eliminated
        )

    def _cells(self, effect: _Absorbed, units: np.ndarray | None) -> tuple[np.ndarray, ...]:
        """Return each row's cell of a level and a unit; and each cell's level, information and leverage."""
        codes, weights = effect.term.codes, self.weights
        held, cells, levels = effect.curvature * weights.per_row, np.arange(len(codes)), codes
        whole = np.bincount(codes, held) + 1e-300
        if units is None:
            return cells, levels, held, effect.curvature * weights.each / whole[codes]
        keys, cells = np.unique(units.astype(np.int64) * len(whole) + codes, return_inverse=True)
        held, levels = np.bincount(cells, held), keys % len(whole)
        return cells, levels, held, held / whole[levels]

    def _effect_scores(
        self, units: np.ndarray | None, gains: Sequence[np.ndarray | float]
    ) -> sparse.csr_array:
        """Return the independent units' scores on the effects, times each row's gain."""
        weights, small = self.weights, self.working
        scale = np.sqrt(weights.copies) * weights.each if units is None else weights.per_row
        scores, units = (
            EstimatingEquations.scores(
                small, [s for s in small.stages if s.block.start <= small.effects[-1].constant]
            ),
            np.arange(weights.nobs) if units is None else units,
        )
        shape = units.max() + 1, self.at.likelihood.size
        return sum(
            sparse.csr_array(
                (scores[:, e.constant] * e.term.values * scale * gain, (units, e.columns[e.term.codes])),
                shape,
            )
            for e, gain in zip(small.effects, gains)
        )

    def _by_model(self, covariance: Covariance) -> tuple[sparse.csr_array, np.ndarray]:
        """Return the effects' own covariance under the model, with the allowance for a dispersion."""
        own, factors = self._spread, np.ones(self.at.likelihood.size)
        if len(self._eliminated) > 1:
            scores = self._effect_scores(None, [1.0] * len(self.working.effects))
            cross = scores.T @ scores
            matched = sparse.diags_array(np.sqrt(own.diagonal() / (cross.diagonal() + 1e-300)))
            cross = matched @ cross @ matched
            own = own + cross - sparse.diags_array(cross.diagonal())
        if covariance.correction:
            stretch = np.diag(allowances(self.working)[0])
            for effect in self.working.effects:
                factors[effect.columns] = stretch[effect.constant]
        return own, factors

    @quiet
    def errors(self, covariance: Covariance, on_boundary: np.ndarray) -> GroupedErrors:
        """Return the errors under some assumptions."""
        small, size, units = self.working, self.at.likelihood.size, covariance.units(self.weights.nobs)
        noise, alone, endless = np.zeros(size), np.zeros(size, bool), np.zeros(size, bool)
        if covariance.assumes_model:
            own, factors = self._by_model(covariance)
            shared, own = covariance.errors(small, on_boundary), factors[:, None] * own * factors
            for effect in small.effects:
                noise[effect.columns] = 1 / shared.df(np.eye(len(shared.cov))[[effect.constant]])
        else:
            is_restored = (
                covariance.correction and units is not None and not isinstance(covariance, Stratified)
            )
            power, gains, restored = 0.5 if is_restored else getattr(covariance, "power", 0.0), [], []
            for effect in small.effects:
                cells, levels, held, leverages = self._cells(effect, units)
                gain = np.where(leverages < ALONE, (1 - np.minimum(leverages, ALONE)) ** -power, 1.0)
                gains.append(gain[cells])
                restored.append((cells, (gain - 1) / (held + 1e-300)))
                squares = np.bincount(levels, leverages * held) / (np.bincount(levels, held) + 1e-300)
                noise[effect.columns], alone[effect.columns] = (
                    1 / np.maximum(1 / squares - 1, 1.0),
                    squares > ALONE,
                )
            scores, small.restored = self._effect_scores(units, gains) @ self._spread, restored
            try:
                shared, own = covariance.errors(small, on_boundary), scores.T @ scores
            finally:
                small.restored = ()
        variances = self._spread.diagonal()
        for effect in small.effects:
            reach = np.zeros(effect.term.size)
            reach[effect.term.codes] = effect.term.values / self.at.likelihood.predictors[effect.number].unit
            endless[effect.columns] = variances[effect.columns] * reach**2 > ENDLESS**2
        reasons = [
            (endless, ENDLESS_REASON),
            (alone & ~endless & covariance.correction, covariance.alone_reason if alone.any() else ""),
        ]
        roots = [
            (sparse.diags_array(np.sqrt(variances), format="csr")[:, np.flatnonzero(mask)], why)
            for mask, why in reasons
            if mask.any()
        ]
        guessed = endless * (not covariance.assumes_model) | alone & covariance.correction
        own = sparse.csr_array(own + sparse.diags_array(variances * guessed))
        unmeasured = [Unmeasured(slice(0, size), root, why) for root, why in roots]
        unmeasured += [
            Unmeasured(slice(0, size), self._lift[:, p.columns] @ p.root, p.reason) for p in shared.unmeasured
        ]
        shift = None if shared.shift is None else np.bincount(self.places, shared.shift, size)
        return GroupedErrors(
            self._factored(own, shared.cov), shift, shared.freedoms, unmeasured, shared.is_sandwich,
            shared=replace(shared, unmeasured=[]), own_noise=noise * covariance.correction,
        )  # fmt: skip

    def _factored(self, own: sparse.csr_array, cov: np.ndarray) -> Factored:
        """Return the covariance of all. The small model holds the effects' mean error, so `own` loses it."""
        effects = self.working.effects
        ones, means = np.zeros((2, own.shape[0], len(effects)))
        for k, effect in enumerate(effects):
            ones[effect.columns, k] = effect.follows[:, effect.constant]
            means[effect.columns, k] = ones[effect.columns, k] / self._spread.diagonal()[effect.columns]
        means /= (means * ones).sum(axis=0)
        unit, lift = np.eye(len(effects)), np.hstack([self._lift, ones, own @ means])
        centring = np.block([[means.T @ own @ means, -unit], [-unit, 0 * unit]])
        return Factored(own, lift, linalg.block_diag(cov, centring), lift)
