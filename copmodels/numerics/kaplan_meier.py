"""The product-limit estimate of a survival curve (Kaplan and Meier 1958)."""

import numpy as np


def kaplan_meier(
    times: np.ndarray, events: np.ndarray, entry: np.ndarray | None = None, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct times of `events`, and the estimated probability of lasting beyond each.

    A row is at risk after its `entry`, and up to and at its time.
    """
    weights = np.ones(len(times)) if weights is None else weights
    distinct, groups = np.unique(times[events], return_inverse=True)

    def from_each(starts: np.ndarray) -> np.ndarray:
        """Return the weight of the rows whose `starts` are at or after each distinct time."""
        counts = np.bincount(np.searchsorted(distinct, starts, "right"), weights, len(distinct) + 1)
        return np.cumsum(counts[::-1])[::-1][1:]

    at_risk = from_each(times) - (0.0 if entry is None else from_each(entry))
    return distinct, np.cumprod(np.maximum(1.0 - np.bincount(groups, weights[events]) / at_risk, 0.0))
