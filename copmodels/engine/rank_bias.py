"""The bias of a copula that is fitted to the ranks of residuals, from samples of the fit itself.

Ranks never reach the tails, which overstates dependence in a small sample. And the lines' error scrambles
them, which understates it where a line is poorly known or the errors pile up against a limit.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from copmodels.copulas import Vine
from copmodels.copulas.vines.likelihood import PairByPair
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
# One Newton step measures a bias up to this size. A larger one takes more.
SHORT_STEP, MOST_STEPS = 0.15, 3
LARGE_BIAS = 0.05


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


def _biases(at: Snapshot, weights: Weights, cov: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return the two biases of a constant copula's predictors, as Newton steps on its score."""
    likelihood, dependence, count = at.likelihood, at.likelihood.dependence, round(weights.worth)
    size, rng = min(count, LONGEST_SAMPLE), np.random.default_rng(0)
    shape, constants = (
        (SIMULATED_ROWS // size, size),
        [Predictor(p.parameter, [Constant(size)]) for p in dependence.predictors],
    )
    # Ranks are fitted in stages, and so a vine pair by pair.
    family = PairByPair(dependence.copula.links) if isinstance(dependence.copula, Vine) else dependence.copula
    copula, found = (
        CopulaComponent(family, constants, Place(0, 0, 0)),
        np.zeros((2, len(constants))),
    )
    drawn = dependence.copula.sample(rng, shape, len(likelihood.margins), *copula.parameters(levels))
    places = list(map(np.asarray, drawn))

    def step(seen: Sequence[np.ndarray]) -> np.ndarray:
        objective = copula.objective(list(map(Span.point, seen)), Data([Observed(np.zeros(shape))]))
        moved = np.zeros(levels.shape[1])
        for _ in range(MOST_STEPS):
            _, gradient, hessian = objective(np.repeat(levels + moved, shape[0], axis=0))
            change = np.nan_to_num(positive_inverse(-hessian.mean(axis=0)) @ gradient.mean(axis=0))
            moved += change
            if not SHORT_STEP < np.abs(change).max() < LONGEST_STEP:
                break
        return moved

    ranked = step([rank_log_odds(x) if j in at.ranks else x for j, x in enumerate(places)])
    if count <= LONGEST_SAMPLE:
        found[0] = ranked - step(places)
    if _has_lines(at):
        found[1] = step(_scrambled(at, weights, places, _line_errors(at, cov, shape[0], rng))) - ranked
    return np.clip(found, -LONGEST_STEP, LONGEST_STEP)


def _has_lines(at: Snapshot) -> bool:
    return not all(component.predictors[0].is_constant for component in at.likelihood.ranked)


@quiet
def rank_bias(at: Snapshot, weights: Weights, cov: np.ndarray) -> RankBias:
    """Return the biases of the copula's coefficients, taken to be those of its mean level."""
    likelihood, dependence = at.likelihood, at.likelihood.dependence
    if not (
        likelihood.ranked
        and likelihood.is_joined
        and len(likelihood.margins) > 1
        and (round(weights.worth) <= LONGEST_SAMPLE or _has_lines(at))
    ):
        return RankBias(*np.zeros((2, dependence.size)))
    pairs = zip(dependence.predictors, dependence.columns)
    levels = np.hstack(
        [at.data.average(p.at(at.coefs[:, columns]) + np.zeros(p.nobs)) for p, columns in pairs]
    )
    before, found = np.zeros(levels.shape[1]), _biases(at, weights, cov, levels)
    # Stronger dependence is scrambled more, so a large bias is found again at the truth that it implies.
    for _ in range(MOST_STEPS):
        if np.abs(found[1] - before).max() <= LARGE_BIAS:
            break
        before, found = found[1], _biases(at, weights, cov, levels - found.sum(axis=0))
    return RankBias(
        *(np.concatenate([one * p.mean for one, p in zip(bias, dependence.predictors)]) for bias in found)
    )
