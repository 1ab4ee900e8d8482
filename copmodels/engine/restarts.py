"""Looking for other maxima, from other amounts of dependence, in one batch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from copmodels.copulas.base import Pair
from copmodels.engine.endings import has_converged, pinned
from copmodels.engine.estimating import EstimatingEquations
from copmodels.engine.held import Held
from copmodels.engine.likelihood import Likelihood
from copmodels.engine.matrices import quadratic_forms
from copmodels.engine.newton import maximise
from copmodels.numerics.branches import quiet

CORRELATIONS = (-0.8, -0.4, 0.4, 0.8)
# How far a start moves one of several parameters up, and the others down.
TRADE = 1.5
# The tolerances of the searches that only settle the margins, and that only find a hill.
SETTLING, ROUGHLY, MOST_ITERATIONS = 1.0, 0.01, 30
# Two searches are on one hill if the square of their distance, in standard errors, is under this.
SAME_HILL = 0.25
# Maxima are the same if their log-likelihoods differ by less than this.
SAME_HEIGHT = 1e-4


class Maxima(NamedTuple):
    """Local maxima: how far each lies above the fit that was first found, and all its coefficients."""

    rises: np.ndarray
    coefs: np.ndarray


def _dependence_starts(likelihood: Likelihood, coefs: np.ndarray, pairs: Sequence[Pair]) -> np.ndarray:
    """Return copies of an estimate with other dependence. In `pairs`, one response explains another."""
    dependence, copula, dim = likelihood.dependence, likelihood.dependence.copula, len(likelihood.margins)
    starts = [coefs[:0]]
    if pairs := [*pairs] or [(0, 1)] * copula.kinked:
        matrices = np.tile(np.eye(dim), (len(pairs), len(CORRELATIONS), 1, 1))
        for matrix, (i, j) in zip(matrices, pairs):
            matrix[:, i, j] = matrix[:, j, i] = CORRELATIONS
        starts.append(np.repeat(coefs, len(pairs) * len(CORRELATIONS), axis=0))
        dependence.start_at(starts[-1], copula.start(matrices.reshape(-1, dim, dim)))
    # The degrees of freedom of a t copula set its tails alone, and so compete with no other parameter.
    if len(copula.parameters) > 1 and not copula.radially_symmetric:
        for raised in dependence.predictors:
            starts.append(coefs.copy())
            for predictor, columns in zip(dependence.predictors, dependence.columns):
                starts[-1][:, columns] = predictor.closest(0.0 if predictor is raised else -TRADE)
    return np.unique(np.vstack(starts), axis=0)


@quiet
def other_maxima(equations: EstimatingEquations, pairs: Sequence[Pair]) -> Maxima:
    """Return the maxima of a fit's last stage that other starts lead to. Most models need no such search."""
    at, likelihood = equations.at, equations.at.likelihood
    starts = _dependence_starts(likelihood, at.coefs, pairs) if likelihood.is_joined else at.coefs[:0]
    if not len(starts):
        return Maxima(np.zeros(0), starts)
    block, kinked = equations.stages[-1].block, likelihood.dependence.copula.kinked
    objective, penalty, coefs = (
        equations.stages[-1].objective(at),
        equations.penalty[block, block],
        starts[:, block],
    )
    if block != likelihood.dependence.block:
        # The margins must adapt to each start's dependence before that is free to slide back.
        held = Held(objective, np.eye(likelihood.size)[None, likelihood.dependence.block], penalty)
        coefs = maximise(held, coefs, 0 * penalty, MOST_ITERATIONS, SETTLING).coefs
    rough = maximise(objective, coefs, penalty, MOST_ITERATIONS, ROUGHLY, kinked)
    hills = [at.coefs[0, block]]
    for found in rough.coefs[has_converged(rough.status)]:
        gaps = np.array(hills) - found
        if np.all(np.abs(quadratic_forms(gaps, equations.information[block, block])) > SAME_HILL):
            hills.append(found)
    if len(hills) == 1:
        return Maxima(np.zeros(0), starts[:0])
    tops = maximise(objective, np.array(hills[1:]), penalty, kinked=kinked)
    every = np.vstack([hills[0], pinned(objective, tops.coefs, tops.culprits)[has_converged(tops.status)]])
    heights = objective(every, order=0).value
    heights -= heights[0]
    kept = [i for i in np.argsort(-heights) if i and np.all(np.abs(heights[:i] - heights[i]) > SAME_HEIGHT)]
    whole = np.repeat(at.coefs, len(kept), axis=0)
    whole[:, block] = every[kept]
    return Maxima(heights[kept], whole)
