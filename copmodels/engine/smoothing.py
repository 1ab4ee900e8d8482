"""Choosing how smooth each smooth is, by restricted maximum likelihood."""

from collections.abc import Callable, Sequence

import numpy as np

from copmodels.engine.newton import Optimum, Status, positive_inverse, spectrum
from copmodels.engine.predictor import Predictor, columns_of

# How far a multiplier may move from its start. At the top, the smooth is a straight line.
RANGE = 1e7


def starting_smoothing(predictors: Sequence[Predictor], count: float) -> np.ndarray:
    """Return a moderate multiplier for each smooth, given the number of rows."""
    return np.array([0.003 * count / p.unit**2 for p in predictors for _ in p.penalties])


def _fellner_schall(
    predictors: Sequence[Predictor], optimum: Optimum, smoothing: np.ndarray, start: np.ndarray
) -> tuple[np.ndarray, float]:
    """Iterate on the quadratic model of the log-likelihood, which needs no pass over the data.

    Returns the multipliers and the largest change in degrees of freedom.
    """
    values, vectors = spectrum(-optimum.hessian[0])
    root = np.linalg.inv(vectors)
    information = (root.T * np.abs(values)) @ root
    pull = information @ optimum.coefs[0] + optimum.gradient[0]
    smooths = [(columns, s) for p, columns in zip(predictors, columns_of(predictors)) for s in p.penalties]
    history = []
    for _ in range(200):
        total = information.copy()
        for multiplier, (columns, smooth) in zip(smoothing, smooths):
            total[columns, columns] += multiplier * smooth.matrix
        inverse = positive_inverse(total)
        coefs = inverse @ pull
        freedom = np.array(
            [s.rank - m * np.sum(inverse[c, c] * s.matrix) for m, (c, s) in zip(smoothing, smooths)]
        )
        history.append(freedom)
        if len(history) > 1 and np.abs(freedom - history[-2]).max() < 2e-4:
            break
        roughness = np.array([coefs[c] @ s.matrix @ coefs[c] for c, s in smooths])
        smoothing = np.clip(
            np.maximum(freedom, 1e-9) / np.maximum(roughness, 1e-300), start / RANGE, start * RANGE
        )
    return smoothing, float(np.abs(history[-1] - history[0]).max())


def smooth(
    predictors: Sequence[Predictor],
    solve: Callable[[np.ndarray, np.ndarray, bool], Optimum],
    coefs: np.ndarray,
    smoothing: np.ndarray,
    count: float,
) -> tuple[Optimum, np.ndarray]:
    """Alternate ``solve(coefs, smoothing, roughly)`` with updates of the smoothing until both settle."""
    start = starting_smoothing(predictors, count)
    for _ in range(25):
        optimum = solve(coefs, smoothing, True)
        coefs = optimum.coefs
        if optimum.status[0] > Status.BOUNDARY:
            break
        smoothing, change = _fellner_schall(predictors, optimum, smoothing, start)
        if change < 0.02:
            break
    return solve(coefs, smoothing, False), smoothing
