"""The bias of a copula that is fitted to the ranks of residuals, from samples of the fit itself.

Ranks never reach the tails, which overstates dependence in a small sample. And the lines' error scrambles
them, which understates it where a line is poorly known or the errors pile up against a limit.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from copmodels.engine.components import CopulaComponent, Place
from copmodels.engine.data import Data
from copmodels.engine.likelihood import Snapshot
from copmodels.engine.matrices import positive_inverse, pseudo_power
from copmodels.engine.predictor import Predictor
from copmodels.engine.terms import Constant
from copmodels.engine.weights import Weights
from copmodels.margins import Observed
from copmodels.margins.ranked import Residuals
from copmodels.numerics.branches import quiet
from copmodels.numerics.ranks import rank_log_odds
from copmodels.numerics.span import Span

# Rows in all the samples together, and in one of them. Past the second, ranking alone has no bias to speak
# of.
SIMULATED_ROWS, LONGEST_SAMPLE = 4000, 1000
# Near a boundary a Newton step is long, and means nothing on the predictor's scale.
LONGEST_STEP = 0.75


class RankBias(NamedTuple):
    """The two biases of the copula's coefficients."""

    by_ranking: np.ndarray
    by_scrambling: np.ndarray


def _line_errors(at: Snapshot, cov: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return errors of the ranked margins' lines, each at a typical distance, and zero for all else."""
    lines = np.r_[tuple(component.columns[0] for component in at.likelihood.ranked)]
    draws, spread = rng.standard_normal((count, len(lines))), np.sqrt(np.diag(cov)[lines]) + 1e-100
    draws *= np.sqrt(len(lines)) / np.linalg.norm(draws, axis=1, keepdims=True)
    errors = np.zeros((count, len(cov)))
    errors[:, lines] = (
        draws @ pseudo_power(cov[np.ix_(lines, lines)] / spread / spread[:, None], 0.5) * spread
    )
    return errors


def _scrambled(
    at: Snapshot, weights: Weights, places: Sequence[np.ndarray], errors: np.ndarray
) -> list[np.ndarray]:
    """Return the ranks that residuals at these places would have, if the lines had these errors."""
    result, size = list(places), places[0].shape[1]
    order = at.likelihood.content_order(at.data)
    rows = order[np.searchsorted(np.cumsum(weights.shares[order]), (np.arange(size) + 0.5) / size + 1e-9)]
    for component in at.likelihood.ranked:
        residuals, scale = component.residuals_and_scale(at.data, at.coefs)
        law, design = (
            Residuals((residuals / scale)[0], weights.values),
            component.predictors[0].on_rows(rows).dense(),
        )
        changes = (
            errors[:, component.columns[0]] @ design.T / np.broadcast_to(scale, residuals.shape)[:, rows]
        )
        result[component.position] = rank_log_odds(
            law.standard_quantile(places[component.position]) - changes
        )
    return result


@quiet
def rank_bias(at: Snapshot, weights: Weights, cov: np.ndarray) -> RankBias:
    """Return the biases of the copula's mean level, as Newton steps on the changes in its score."""
    likelihood, dependence, count = at.likelihood, at.likelihood.dependence, round(weights.worth)
    has_lines = not all(component.predictors[0].is_constant for component in likelihood.ranked)
    is_small, none = count <= LONGEST_SAMPLE, np.zeros(dependence.size)
    if not (likelihood.ranked and likelihood.is_joined and (is_small or has_lines)):
        return RankBias(none, none)
    size, rng = min(count, LONGEST_SAMPLE), np.random.default_rng(0)
    shape, pairs = (SIMULATED_ROWS // size, size), zip(dependence.predictors, dependence.columns)
    levels = np.hstack(
        [at.data.average(p.at(at.coefs[:, columns]) + np.zeros(p.nobs)) for p, columns in pairs]
    )
    constants = [Predictor(p.parameter, [Constant(size)]) for p in dependence.predictors]
    copula = CopulaComponent(dependence.copula, constants, Place(0, 0, 0))
    places = dependence.copula.sample(rng, shape, len(likelihood.margins), *copula.parameters(levels))

    def step(seen: Sequence[np.ndarray]) -> np.ndarray:
        objective = copula.objective(list(map(Span.point, seen)), Data([Observed(np.zeros(shape))]))
        _, gradient, hessian = objective(np.repeat(levels, shape[0], axis=0))
        return np.nan_to_num(positive_inverse(-hessian.mean(axis=0)) @ gradient.mean(axis=0))

    def spread_over(change: np.ndarray) -> np.ndarray:
        changes = np.clip(change, -LONGEST_STEP, LONGEST_STEP)
        return np.concatenate([one * p.mean for one, p in zip(changes, dependence.predictors)])

    ranked = step([rank_log_odds(x) if j in at.ranks else x for j, x in enumerate(places)])
    by_ranking = spread_over(ranked - step(places)) if is_small else none
    if not has_lines:
        return RankBias(by_ranking, none)
    scrambled = _scrambled(at, weights, places, _line_errors(at, cov, shape[0], rng))
    return RankBias(by_ranking, spread_over(step(scrambled) - ranked))
