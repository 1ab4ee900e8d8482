"""The errors of fixed effects for very many levels: those of the small model, and each level's own."""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from copmodels.engine.absorbed import Absorbed, AbsorbedEquations
from copmodels.engine.covariance import Covariance, Robust, Stratified
from copmodels.engine.dispersion import allowances, used_up
from copmodels.engine.errors import Errors, Unmeasured
from copmodels.engine.estimating import EstimatingEquations
from copmodels.engine.factored import Factored, GroupedErrors
from copmodels.engine.leverage import ALONE
from copmodels.engine.likelihood import Snapshot
from copmodels.engine.matrices import assembled
from copmodels.engine.weights import Weights, group_totals
from copmodels.numerics.branches import quiet

# An effect whose standard error is over this many units of its predictor has no finite estimate.
ENDLESS = 30.0
ENDLESS_REASON = (
    "the response is at the same limit in every row of some levels, so that their effects are infinite. The "
    "other coefficients are unharmed. If the reference level is one of them, choose another"
)
# The step of a difference, in units of a predictor.
STEP = 1e-6


class _Own(NamedTuple):
    """The small model's errors, and the levels' `own` covariance.

    `noise` is one over the degrees of freedom of each variance, and `alone` tells which one unit decides.
    """

    shared: Errors
    own: sparse.csr_array
    noise: np.ndarray
    alone: dict[str, np.ndarray]


def _level_scores(
    equations: AbsorbedEquations, units: np.ndarray | None, gains: list[np.ndarray | float]
) -> sparse.csr_array:
    """Return the independent units' scores on the effects, times each row's gain."""
    weights, small = equations.weights, equations.working
    scale = np.sqrt(weights.copies) * weights.each if units is None else weights.per_row
    rows = np.arange(weights.nobs) if units is None else units
    stages = [stage for stage in small.stages if stage.block.start <= small.effects[-1].constant]
    scores = EstimatingEquations.scores(small, stages)
    entries = [
        (
            scores[:, effect.constant] * effect.term.values * scale * gain,
            rows,
            effect.columns[effect.term.codes],
        )
        for effect, gain in zip(small.effects, gains)
    ]
    return assembled((rows.max() + 1, equations.at.likelihood.size), *entries)


def _copula_slopes(equations: AbsorbedEquations) -> np.ndarray:
    """Return how the equations of a later copula change with each effect, beyond what all share.

    The shape is (all coefficients, those of the small model).
    """
    small = equations.working
    likelihood, variances = small.at.likelihood, equations.spread.diagonal()
    slopes, block = np.zeros((len(variances), likelihood.size)), likelihood.dependence.block
    if small.is_maximum or not likelihood.dependence.size:
        return slopes
    stages = [stage for stage in small.stages if stage.block.start >= block.start]

    def scores(coefs: np.ndarray) -> np.ndarray:
        at = Snapshot(likelihood, small.at.data, coefs)
        return EstimatingEquations(at, small.estimator, small.weights, small.smoothing).scores(stages)[
            :, block
        ]

    base = scores(small.at.coefs)
    for effect in small.effects:
        step, ones = STEP * likelihood.predictors[effect.number].unit, effect.follows[:, effect.constant]
        changes = (scores(small.at.coefs + step * np.eye(likelihood.size)[effect.constant]) - base) / step
        rows = np.nan_to_num(changes) * (effect.term.values * small.weights.per_row)[:, None]
        own, shares = group_totals(rows, effect.term.codes), ones / variances[effect.columns]
        slopes[effect.columns, block] = own - np.outer(shares, ones @ own) / (shares @ ones)
    return slopes


def _by_model(equations: AbsorbedEquations, covariance: Covariance, on_boundary: np.ndarray) -> _Own:
    small, own = equations.working, equations.spread
    if equations.has_several_stages:
        # As for any margins that are fitted apart, their scores give their correlation.
        scores = _level_scores(equations, None, [1.0] * len(small.effects))
        cross = scores.T @ scores
        matched = sparse.diags_array(np.sqrt(own.diagonal() / (cross.diagonal() + 1e-300)))
        cross = matched @ cross @ matched
        own = own + cross - sparse.diags_array(cross.diagonal())
    shared, noise, factors = (
        covariance.errors(small, on_boundary),
        np.zeros(own.shape[0]),
        np.ones(own.shape[0]),
    )
    stretch = allowances(small)[0] if covariance.correction else np.eye(len(shared.cov))
    for effect in small.effects:
        factors[effect.columns] = stretch[effect.constant, effect.constant]
        noise[effect.columns] = 1 / shared.df(np.eye(len(shared.cov))[[effect.constant]])
    own, moves = sparse.csr_array(factors[:, None] * own * factors), _copula_slopes(equations) @ small.bread.T
    return _Own(replace(shared, cov=shared.cov + moves.T @ (own @ moves)), own, noise, {})


def _cells(effect: Absorbed, weights: Weights, units: np.ndarray | None) -> tuple[np.ndarray, ...]:
    """Return each row's cell of a level and a unit; and each cell's level, information and leverage."""
    codes, held = effect.term.codes, effect.curvature * weights.per_row
    whole = np.bincount(codes, held) + 1e-300
    if units is None:
        return np.arange(len(codes)), codes, held, effect.curvature * weights.each / whole[codes]
    keys, cells = np.unique(units.astype(np.int64) * len(whole) + codes, return_inverse=True)
    held, levels = np.bincount(cells, held), keys % len(whole)
    return cells, levels, held, held / whole[levels]


def _by_sandwich(equations: AbsorbedEquations, covariance: Robust, on_boundary: np.ndarray) -> _Own:
    small, weights, size = copy(equations.working), equations.weights, equations.at.likelihood.size
    units, noise, alone = covariance.units(weights.nobs), np.zeros(size), np.zeros(size, bool)
    is_restored = covariance.correction and units is not None and not isinstance(covariance, Stratified)
    gains, restored = [], []
    for effect in small.effects:
        cells, levels, held, leverages = _cells(effect, weights, units)
        gain = np.where(leverages < ALONE, 1 - leverages, 1.0) ** -(0.5 if is_restored else covariance.power)
        factor = covariance.factor(weights.count, used_up(small, small.at.likelihood.columns[effect.number]))
        gains.append(np.sqrt(factor) * gain[cells])
        restored.append((cells, (gain - 1) / (held + 1e-300)))
        squares = np.bincount(levels, leverages * held) / (np.bincount(levels, held) + 1e-300)
        noise[effect.columns] = covariance.correction / np.maximum(1 / squares - 1, 1.0)
        alone[effect.columns] = (squares > ALONE) & covariance.correction
    passed = equations.spread @ _copula_slopes(equations)
    small.effects = [
        effect._replace(unused=effect.unused + passed[effect.columns]) for effect in small.effects
    ]
    small.restored, pulls = restored, _level_scores(equations, units, gains) @ equations.spread
    return _Own(
        covariance.errors(small, on_boundary), pulls.T @ pulls, noise, {covariance.alone_reason: alone}
    )


def _endless(equations: AbsorbedEquations) -> np.ndarray:
    """Tell which coefficients are effects that have no finite estimate."""
    likelihood, variances = equations.at.likelihood, equations.spread.diagonal()
    for effect in equations.working.effects:
        variances[effect.columns] /= (
            effect.follows[:, effect.constant] * likelihood.predictors[effect.number].unit
        ) ** 2
    return variances > ENDLESS**2


def _factored(equations: AbsorbedEquations, own: sparse.csr_array, cov: np.ndarray) -> Factored:
    """Return the covariance of all. The small model holds the effects' mean error, so `own` loses it."""
    effects, variances = equations.working.effects, equations.spread.diagonal()
    ones, means = np.zeros((2, own.shape[0], len(effects)))
    for k, effect in enumerate(effects):
        ones[effect.columns, k] = effect.follows[:, effect.constant]
        means[effect.columns, k] = ones[effect.columns, k] / variances[effect.columns]
    means /= (means * ones).sum(axis=0)
    unit, lift = np.eye(len(effects)), np.hstack([equations.lift, ones, own @ means])
    centring = np.block([[means.T @ own @ means, -unit], [-unit, 0 * unit]])
    return Factored(own, lift, linalg.block_diag(cov, centring), lift)


@quiet
def level_errors(
    equations: AbsorbedEquations, covariance: Covariance, on_boundary: np.ndarray
) -> GroupedErrors:
    """Return the errors under some assumptions."""
    measure = _by_sandwich if isinstance(covariance, Robust) else _by_model
    shared, own, noise, alone = measure(equations, covariance, on_boundary)  # type: ignore[arg-type]
    everywhere, endless = slice(0, own.shape[0]), _endless(equations)
    unmeasured = [
        Unmeasured(everywhere, equations.lift[:, p.columns] @ p.root, p.reason) for p in shared.unmeasured
    ]
    for reason, levels in [
        (ENDLESS_REASON, endless),
        *((why, some & ~endless) for why, some in alone.items()),
    ]:
        if levels.any():
            root = sparse.diags_array(np.sqrt(equations.spread.diagonal()), format="csr")[
                :, np.flatnonzero(levels)
            ]
            unmeasured.append(Unmeasured(everywhere, root, reason))
            # A sandwich finds no variance there, so the model's stands in.
            own = own if covariance.assumes_model else own + root @ root.T
    shift = None if shared.shift is None else np.bincount(equations.places, shared.shift, own.shape[0])
    cov = _factored(equations, sparse.csr_array(own), shared.cov)
    return GroupedErrors(
        cov, shift, shared.freedoms, unmeasured, shared.is_sandwich, shared=shared, own_noise=noise
    )
