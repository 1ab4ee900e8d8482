"""The beta-binomial distribution function, which is a sum over all the possible counts."""

from collections.abc import Iterator

import numpy as np

from copmodels.numerics.jet import Real, compose, order_of, value_of

# Counts that are worked on at once.
BLOCK = 20_000


def _alike(trials: np.ndarray) -> Iterator[np.ndarray]:
    """Split the rows into runs with about as many trials, so that one large row does not slow the rest."""
    order = np.argsort(-trials, kind="stable")
    while order.size:
        size = max(BLOCK // int(trials[order[0]] + 1), 1)
        yield order[:size]
        order = order[size:]


def _sums(y: np.ndarray, n: np.ndarray, a: np.ndarray, b: np.ndarray, order: int) -> list[np.ndarray]:
    """Return each of `beta_binomial_tails` and, for jets, its derivatives by a, b, aa, ab and bb."""
    counts = np.arange(n.max() + 1.0)[:, None]
    k, left = counts[:-1], np.maximum(n - counts[:-1], 1.0)
    up, down = 1.0 / (a + k), 1.0 / (b + (left - 1.0))

    def from_y(steps: np.ndarray) -> np.ndarray:
        """Add up the steps from each count to the next, starting from zero at y."""
        sums = np.concatenate([np.zeros_like(steps[:1]), np.cumsum(steps, axis=0)])
        return sums - sums[y.astype(int), np.arange(len(y))]

    logs, moments = from_y(np.log(left * down / ((k + 1.0) * up))), []
    if order:
        by_a, by_b = from_y(up), from_y(-down)
        moments = [by_a, by_b, by_a**2 - from_y(up**2), by_a * by_b, by_b**2 + from_y(down**2)]

    def log_total(mask: np.ndarray) -> np.ndarray:
        kept = np.where(mask | ((counts == y) & ~mask.any(axis=0)), logs, -np.inf)
        top = kept.max(axis=0)
        weights = np.exp(kept - top)
        whole = weights.sum(axis=0)
        if not order:
            return (top + np.log(whole))[None]
        da, db, aa, ab, bb = (np.einsum("kr,kr->r", weights, moment) / whole for moment in moments)
        return np.array([top + np.log(whole), da, db, aa - da**2, ab - da * db, bb - db**2])

    return [log_total(counts < y), log_total((counts > y) & (counts <= n))]


def beta_binomial_tails(y: np.ndarray, trials: np.ndarray, a: Real, b: Real) -> list[Real]:
    """Return the logs of P(Y < y) and of P(Y > y), each over P(Y = y), under a beta with shapes a and b.

    A tail that holds no count gives 0.
    """
    arrays, order = np.broadcast_arrays(y, trials, value_of(a), value_of(b)), order_of([a, b])
    flat = [array.ravel() for array in arrays]
    found, known = np.full((2, 6 if order else 1, flat[0].size), np.nan), np.flatnonzero(flat[0] <= flat[1])
    for rows in (known[run] for run in _alike(flat[1][known])):
        count, n, first, second = (array[rows] for array in flat)
        found[..., rows] = _sums(count, n, first, second, order)
    return [
        compose(value, dict(zip((0, 1), slopes)), dict(zip([(0, 0), (0, 1), (1, 1)], slopes[2:])), [a, b])
        for value, *slopes in found.reshape(*found.shape[:2], *arrays[0].shape)
    ]
