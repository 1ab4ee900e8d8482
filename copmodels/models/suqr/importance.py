"""Leave-one-out by Pareto-smoothed importance sampling (Vehtari et al. 2024), for many rows at once."""

import numpy as np
from scipy import special

from copmodels.numerics.branches import quiet

# The shape is shrunk towards this value, as if by so many draws.
PRIOR_SHAPE, PRIOR_DRAWS = 0.5, 10


def _pareto(excesses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the shape and scale of each row of sorted excesses, as Zhang and Stephens (2009) find them."""
    count = excesses.shape[1]
    points, quartile = 30 + int(np.sqrt(count)), excesses[:, [int(count / 4 + 0.5) - 1]]
    rates = 1 / excesses[:, -1:] + (1 - np.sqrt(points / (np.arange(points) + 0.5))) / (3 * quartile)
    shapes = np.column_stack([np.log1p(-rate[:, None] * excesses).mean(axis=1) for rate in rates.T])
    weights = special.softmax(count * (np.log(-rates / shapes) - shapes - 1), axis=1)
    rate = (weights * rates).sum(axis=1, keepdims=True)
    shape = np.log1p(-rate * excesses).mean(axis=1, keepdims=True)
    return (count * shape + PRIOR_DRAWS * PRIOR_SHAPE) / (count + PRIOR_DRAWS), -shape / rate


@quiet
def leave_one_out(logliks: np.ndarray) -> np.ndarray:
    """Return each row's log predictive density, Pareto k and effective parameters, from (rows, draws)."""
    draws = logliks.shape[1]
    count = max(int(min(3 * np.sqrt(draws), draws / 5)), min(5, draws - 1))
    # A draw's weight is one over its likelihood, here as a share of the largest.
    logliks = np.sort(logliks, axis=1)
    weights = np.exp(logliks[:, :1] - logliks)
    tail, cutoff = weights[:, count - 1 :: -1], weights[:, [count]]
    shape, scale = _pareto(tail - cutoff)
    beyond = 1 - (np.arange(count) + 0.5) / count
    smoothed = np.minimum(cutoff + scale * np.expm1(-shape * np.log(beyond)) / shape, 1.0)
    # A tail that is mostly ties has no shape, and stays as it is.
    smoothed = np.where(np.isfinite(shape * scale), smoothed, tail)
    # Only the smoothed weights do not cancel their likelihoods.
    ratios = np.log(smoothed) + logliks[:, count - 1 :: -1] - logliks[:, :1]
    weighted = np.logaddexp(special.logsumexp(ratios, axis=1), np.log(draws - count))
    left_out = logliks[:, 0] + weighted - np.log(smoothed.sum(axis=1) + weights[:, count:].sum(axis=1))
    fitted = logliks[:, -1] + np.log(np.exp(logliks - logliks[:, -1:]).mean(axis=1))
    return np.column_stack([left_out, np.where(np.isnan(shape), np.inf, shape)[:, 0], fitted - left_out])
