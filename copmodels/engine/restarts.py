"""Looking for other maxima, from other amounts of dependence, in one batch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from copmodels.copulas.base import Pair
from copmodels.engine.endings import Status, has_converged, pinned
from copmodels.engine.estimating import EstimatingEquations
from copmodels.engine.held import Held
from copmodels.engine.likelihood import Likelihood, Snapshot
from copmodels.engine.matrices import positive_inverse, quadratic_forms
from copmodels.engine.newton import Optimum, maximise
from copmodels.numerics.branches import quiet

CORRELATIONS = (-0.8, -0.4, 0.4, 0.8)
# How far a start moves one of several parameters up, and the others down.
TRADE = 1.5
# The tolerances of the searches that only settle the margins, and that only find a hill.
SETTLING, ROUGHLY, MOST_ITERATIONS = 1.0, 0.01, 30
# Two searches are on one hill if the square of their distance, in standard errors, is under this.
SAME_HILL = 0.25
# Many rows are first screened on so few of them, or on enough to give the dependence this standard error.
FEWEST_SCREENED, SCREENED_ERROR = 1000, 0.15
# Maxima are the same if their log-likelihoods differ by less than this.
SAME_HEIGHT = 1e-4


class Maxima(NamedTuple):
    """Local maxima: how far each lies above the fit that was first found, and all its coefficients."""

    rises: np.ndarray
    coefs: np.ndarray


def _dependence_starts(likelihood: Likelihood, coefs: np.ndarray, pairs: Sequence[Pair]) -> np.ndarray:
    """Return copies of an estimate with other dependence. In `pairs`, one explains or selects another."""
    dependence, copula = likelihood.dependence, likelihood.dependence.copula
    dim = max(len(likelihood.margins), 2)
    starts = [coefs[:0]]
    if pairs := [*pairs] or [(0, 1)] * copula.kinked:
        matrices = np.tile(np.eye(dim), (len(pairs), len(CORRELATIONS), 1, 1))
        for matrix, (i, j) in zip(matrices, pairs):
            matrix[:, i, j] = matrix[:, j, i] = CORRELATIONS
        starts.append(np.repeat(coefs, len(pairs) * len(CORRELATIONS), axis=0))
        dependence.start_at(starts[-1], copula.start(matrices.reshape(-1, dim, dim)))
    # The degrees of freedom of a t copula set its tails alone, and so compete with no other parameter.
    if len(copula.parameters) > 1 and not (copula.radially_symmetric or copula.is_layered):
        for raised in dependence.predictors:
            starts.append(coefs.copy())
            for predictor, columns in zip(dependence.predictors, dependence.columns):
                starts[-1][:, columns] = predictor.closest(0.0 if predictor is raised else -TRADE)
    return np.unique(np.vstack(starts), axis=0) if len(starts) > 1 else starts[0]


def _climbed(equations: EstimatingEquations, at: Snapshot, starts: np.ndarray) -> Optimum:
    """Return the hills of the last stage that some starts lead to, roughly, on the rows of a snapshot."""
    stage, dependence = equations.stages[-1], at.likelihood.dependence
    objective, penalty = stage.objective(at), equations.penalty[stage.block, stage.block]
    coefs = starts[:, stage.block]
    if stage.block != dependence.block:
        # The margins must adapt to each start's dependence before that is free to slide back.
        held = Held(objective, np.eye(at.likelihood.size)[None, dependence.block], penalty)
        coefs = maximise(held, coefs, 0 * penalty, MOST_ITERATIONS, SETTLING).coefs
    return maximise(objective, coefs, penalty, MOST_ITERATIONS, ROUGHLY, dependence.copula.kinked)


def _is_plainly_alone(equations: EstimatingEquations, starts: np.ndarray) -> bool:
    """Tell whether, on a part of the rows that still measures the dependence well, all starts end alike."""
    at, own = equations.at, equations.at.likelihood.dependence.block
    cov, nobs = equations.naive[own, own], at.data.nobs
    count = max(FEWEST_SCREENED, nobs * np.trace(cov) / SCREENED_ERROR**2)
    if not 2 * count < nobs or at.data.weights is not None or equations.penalty.any():
        return False
    rows = at.likelihood.representative_rows(at.data, int(count))
    part = Snapshot(at.likelihood.on_rows(rows), at.data.on_rows(rows), at.coefs)
    found = _climbed(equations, part, np.vstack([at.coefs, starts]))
    ends = found.coefs[:, own.start - own.stop :]
    gaps = quadratic_forms(ends - ends[0], positive_inverse(cov)) * count / nobs
    return bool(np.all(found.status == Status.CONVERGED) and np.all(gaps < SAME_HILL))


@quiet
def other_maxima(equations: EstimatingEquations, pairs: Sequence[Pair]) -> Maxima:
    """Return the maxima of a fit's last stage that other starts lead to. Most models need no such search."""
    at, likelihood = equations.at, equations.at.likelihood
    own = likelihood.dependence.block
    is_last = own.stop > own.start >= equations.stages[-1].block.start
    starts = _dependence_starts(likelihood, at.coefs, pairs) if is_last else at.coefs[:0]
    if not len(starts) or _is_plainly_alone(equations, starts):
        return Maxima(np.zeros(0), starts[:0])
    block, kinked = equations.stages[-1].block, likelihood.dependence.copula.kinked
    objective, penalty = equations.stages[-1].objective(at), equations.penalty[block, block]
    rough = _climbed(equations, at, starts)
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
