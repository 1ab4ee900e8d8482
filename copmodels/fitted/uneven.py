"""Noticing a spread that is so uneven that the errors of least squares do not hold."""

import numpy as np
from scipy import special

from copmodels.fitted.equations import Equation
from copmodels.fitted.fit import Fit
from copmodels.fitted.keys import Kind
from copmodels.numerics.ranks import rank_log_odds
from copmodels.numerics.tails import normal_score

# Users check least squares against other programs, so its errors stay until they are a fifth too small.
TOLERATED = 1.5
# The level of the tests of an even spread, over all of an equation's slopes.
LEVEL = 0.01
# Slopes are looked at if there are at most so many.
MOST_SLOPES = 100
# Where effectively under this many rows decide a slope, their errors say little of their variance.
FEW_PULLING = 3
# Newton's steps towards the slope of a log variance, and the longest of them.
STEPS, LONGEST_STEP = 6, 0.5


def _spreads(along: np.ndarray, squares: np.ndarray, copies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit a log variance that is linear in each row of `along`. Return the variances, over their mean.

    Also return the evidence for each slope, in signed standard errors. That is the likelihood ratio of Harvey
    (1976), scaled down where the tails are heavier than the normal.
    """
    count, slopes = copies.sum(), np.zeros((len(along), 1))
    x = along - (along @ copies)[:, None] / count
    x /= np.sqrt(x**2 @ copies / count)[:, None] + 1e-300
    for _ in range(STEPS):
        left = copies * squares * np.exp(-slopes * x)
        mean, square = ((left * x**k).sum(axis=1, keepdims=True) / left.sum(axis=1)[:, None] for k in (1, 2))
        slopes += np.clip(mean / (square - mean**2), -LONGEST_STEP, LONGEST_STEP)
    left = squares / (variances := np.exp(slopes * x))
    ratios = count * np.log(squares @ copies / (left @ copies))
    kurtosis = count * (left**2 @ copies) / (left @ copies) ** 2
    scores = np.sign(slopes[:, 0]) * np.sqrt(ratios / np.maximum((kurtosis - 1) / 2, 1.0))
    return variances * count / (variances @ copies)[:, None], np.nan_to_num(scores)


def _of_slope(
    pulls: np.ndarray, fitted: np.ndarray, squares: np.ndarray, copies: np.ndarray, least: float
) -> float:
    """Return `unevenness` for one slope, given each row's pull on it, and the `least` evidence that counts.

    The evidence is a spread that goes with the rank of the pull or of the fitted value, or rises with the
    square of the pull. Where a few rows decide the slope, it is also the size of their own errors.
    """
    shares = pulls**2 / (copies @ pulls**2)
    pulling = 1 / (copies @ shares**2)
    # A row that pulls hard hides as much of its own error.
    ratio = shares / np.maximum(1 - shares, 1e-3) @ (copies * squares) * copies.sum() / (copies @ squares)
    # Few rows measure the ratio poorly, so it is allowed to be a standard error higher.
    matters = ratio > max(1.0, TOLERATED / (1 + np.sqrt(2 / pulling)))
    if not (matters or pulling < FEW_PULLING):
        return 0.0
    ranks = normal_score(rank_log_odds(np.array([pulls, fitted]), copies))
    variances, (by_pull, by_fitted, by_square) = _spreads(np.vstack([ranks, shares]), squares, copies)
    by_errors = -special.ndtri(special.chdtrc(pulling, pulling * ratio)) if pulling < FEW_PULLING else 0.0
    if matters:
        return float(ratio) if max(abs(by_pull), abs(by_fitted), by_square, by_errors) > least else 0.0
    implied = float(variances[0] @ (copies * shares))
    return implied if implied > TOLERATED and abs(by_pull) > least else 0.0


def unevenness(fit: Fit, equation: Equation) -> float:
    """Return how many times a slope's variance exceeds that of least squares, or 0 if within chance."""
    spec, columns, margin = fit.spec, equation.columns, fit.spec.likelihood.margins[equation.position]
    slopes = [columns.start + i for i, key in enumerate(equation.keys) if key.kind is Kind.SLOPE]
    if not 0 < len(slopes) <= MOST_SLOPES or not margin.is_point(spec.data):
        return 0.0
    location, (fitted, sigma, *_) = margin.predictors[0], margin.parameters(fit.at.coefs)
    squares = np.nan_to_num(normal_score(fit.at.spans[margin.position].at(0.0))[0], posinf=0, neginf=0) ** 2
    moves = spec.coordinates.transform[slopes, columns] @ fit.equations.naive[columns, columns]
    least, origin = -special.ndtri(LEVEL / 2 / len(slopes)), location.at(0 * moves[:1])
    every = (((location.at(move[None]) - origin) / sigma)[0] for move in moves)
    return max(_of_slope(pulls, fitted[0], squares, spec.weights.copies, least) for pulls in every)
