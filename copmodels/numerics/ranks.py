"""Ranks of weighted rows."""

import numpy as np


def rank_log_odds(values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Return the log-odds of average rank / (n + 1) along the last axis, with `weights` as counts."""
    values, counts = np.broadcast_arrays(values, 1.0 if weights is None else weights.astype(float))
    order = np.argsort(values, axis=-1)
    ordered, counts = np.take_along_axis(values, order, -1), np.take_along_axis(counts, order, -1)
    through = np.cumsum(counts, axis=-1)
    whole, before = through[..., -1:].copy(), through - counts
    tied = ordered[..., 1:] == ordered[..., :-1]
    if tied.any():
        before[..., 1:][tied], through[..., :-1][tied] = 0.0, np.inf
        before = np.maximum.accumulate(before, axis=-1)
        through = np.minimum.accumulate(through[..., ::-1], axis=-1)[..., ::-1]
    rank = 0.5 * (before + through + 1.0)
    result = np.empty(values.shape)
    np.put_along_axis(result, order, np.log(rank / (whole + 1.0 - rank)), -1)
    return result


def dominance_counts(u: np.ndarray, v: np.ndarray) -> np.ndarray:
    """Count, for each point of each row, the points at or below it in both coordinates.

    This takes time n log n and memory n: ranks are compared one binary digit at a time.
    """
    batch, n = u.shape
    starts = n * np.arange(batch)[:, None]
    by_v = np.argsort(v, axis=1, kind="stable") + starts
    order = by_v.ravel()[np.argsort(u.ravel()[by_v], axis=1, kind="stable") + starts]
    first, second = u.ravel()[order], v.ravel()[order]
    by_rank = np.argsort(second, axis=1, kind="stable") + starts
    position = np.arange(n)
    rank, counts = np.empty((batch, n), int), np.ones((batch, n), int)
    rank.ravel()[by_rank] = position
    for digit in reversed(range(int(n - 1).bit_length())):
        # Ranks that agree in the higher digits are side by side, in their original order.
        high, group = (rank >> digit) & 1, position >> (digit + 1) << (digit + 1)
        ones = np.cumsum(high, axis=1) - high
        ones -= ones[:, group]
        zeros = position - group - ones
        target = starts + group + np.where(high, ones + (1 << digit), zeros)
        counts.ravel()[target], rank.ravel()[target] = counts + high * zeros, rank.copy()
    ordered = np.empty((batch, n))
    ordered.ravel()[by_rank] = counts
    # Identical points all take the count of the last of them.
    repeated = (first[:, 1:] == first[:, :-1]) & (second[:, 1:] == second[:, :-1])
    last = np.where(np.pad(repeated, ((0, 0), (0, 1))), n, position)
    result = np.empty((batch, n))
    result.ravel()[order] = ordered.ravel()[np.minimum.accumulate(last[:, ::-1], axis=1)[:, ::-1] + starts]
    return result
