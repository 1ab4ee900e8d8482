"""Choosing how smooth each smooth is.

The multiplier of each penalty is that of restricted maximum likelihood (REML), raised to the AIC's choice
where that is smoother. REML leaves very smooth curves too wiggly, and the AIC alone sometimes chases noise.
"""

from collections.abc import Callable, Sequence

import numpy as np

from copmodels.engine.endings import has_converged
from copmodels.engine.matrices import positive_inverse, positive_root, quadratic_forms
from copmodels.engine.newton import Optimum
from copmodels.engine.predictor import Predictor, penalised_directions

# Multipliers, relative to the information in the smoothest direction. At the top the curve is a line.
GRID = np.exp(np.arange(-26, 13, 0.05))[:, None]
# Half the log of the ratio of a surface's two multipliers is sought on these grids, in turn.
BALANCES = np.arange(-7.0, 8.0), np.linspace(-0.8, 0.8, 9), np.linspace(-0.1, 0.1, 3)
# A direction is as good as held at this multiple of the information, and any more would only cost digits.
STIFFEST = 1e5

# The multiplier to start from, for each row.
STARTING_MULTIPLIER = 0.003
# Alternations of the fit with the choice, which has settled once each smooth moves by this many df.
MOST_ROUNDS, SETTLED_DF = 10, 0.1


def starting_smoothing(predictors: Sequence[Predictor], count: float) -> np.ndarray:
    """Return a moderate precision for each penalised direction, given the number of rows."""
    return np.concatenate(
        [
            [],
            *(STARTING_MULTIPLIER * count / p.unit**2 * s.roughness for p in predictors for s in p.penalties),
        ]
    )


def _criteria(information: np.ndarray, slope: np.ndarray, roughness: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return multipliers of a penalty, with REML and the AIC at each, for slope'c - c' information c / 2."""
    spread = roughness**-0.5
    values, vectors = np.linalg.eigh(information * spread * spread[:, None])
    values, signal = np.maximum(values, 0.0), (vectors.T @ (slope * spread)) ** 2
    multipliers = GRID * max(values[-1], 1e-300)
    kept, fit = values / (values + multipliers), signal / (values + multipliers)
    reml, aic = fit - np.log1p(values / multipliers), 2.0 * kept - (2.0 - kept) * fit
    return multipliers, reml.sum(axis=1), aic.sum(axis=1)


def _best_precision(information: np.ndarray, slope: np.ndarray, roughness: np.ndarray) -> np.ndarray:
    """Choose the penalty of one curve."""
    multipliers, reml, aic = _criteria(information, slope, roughness)
    return multipliers[max(reml.argmax(), aic.argmin())] * roughness


def _best_surface(information: np.ndarray, slope: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Choose the penalty of a surface by REML alone: the balance of its sides, and their multiplier."""

    def best(balance: float) -> tuple[float, float, np.ndarray]:
        roughness = np.exp([balance, -balance]) @ sides
        multipliers, reml, _ = _criteria(information, slope, roughness)
        return reml.max(), balance, multipliers[reml.argmax()] * roughness

    balance = 0.0
    for steps in BALANCES:
        _, balance, precision = max(map(best, balance + steps), key=lambda found: found[0])
    return np.minimum(precision, STIFFEST * np.abs(np.diag(information)).max())


def _update(
    predictors: Sequence[Predictor], optimum: Optimum, smoothing: np.ndarray, start: np.ndarray
) -> tuple[np.ndarray, float]:
    """Choose each smooth in turn on the quadratic model of the log-likelihood, with no pass over the data.

    Returns the precisions, and how far the degrees of freedom moved.
    """
    root = positive_root(-optimum.hessian[0])
    information = root @ root.T
    slope, rows = information @ optimum.coefs[0] + optimum.gradient[0], penalised_directions(predictors)

    def covariance(precision: np.ndarray) -> np.ndarray:
        return positive_inverse(information + (rows.T * precision) @ rows)

    smooths, chosen = [s for p in predictors for s in p.penalties], smoothing.copy()
    for _ in range(min(len(smooths), 2)):
        for smooth, stop in zip(smooths, np.cumsum([s.rank for s in smooths])):
            # Integrate out all else, under a moderate penalty on this smooth that is then taken off.
            directions = slice(stop - smooth.rank, stop)
            chosen[directions] = start[directions]
            spread = rows[directions] @ covariance(chosen)
            precision = positive_inverse(spread @ rows[directions].T)
            own = precision - np.diag(start[directions]), precision @ spread @ slope
            chosen[directions] = smooth.share * (
                _best_precision(*own, smooth.roughness)
                if smooth.sides is None
                else _best_surface(*own, smooth.sides)
            )
    before, after = (quadratic_forms(rows, covariance(p)) * p for p in (smoothing, chosen))
    return chosen, float(np.abs(after - before).sum() / len(smooths))


def smooth(
    predictors: Sequence[Predictor],
    solve: Callable[[np.ndarray, np.ndarray, bool], Optimum],
    coefs: np.ndarray,
    smoothing: np.ndarray,
    count: float,
) -> Optimum:
    """Alternate ``solve(coefs, smoothing, roughly)`` with updates of the smoothing until both settle."""
    start = starting_smoothing(predictors, count)
    for _ in range(MOST_ROUNDS):
        optimum = solve(coefs, smoothing, True)
        coefs = optimum.coefs
        if not has_converged(optimum.status[0]):
            return optimum
        smoothing, change = _update(predictors, optimum, smoothing, start)
        if change < SETTLED_DF:
            break
    return solve(coefs, smoothing, False)
