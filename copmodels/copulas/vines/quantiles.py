"""Quantiles of a place whose conditional density alone is known."""

from collections.abc import Callable

import numpy as np
from scipy import special

from copmodels.numerics.jet import Floats
from copmodels.numerics.peaks import REACH, peak_of, rule_about

NODES = 161


def quantile_of_density(
    log_density: Callable[[np.ndarray], np.ndarray], level: Floats, rows: np.ndarray
) -> np.ndarray:
    """Return quantiles of a place, from the log density of its probability, to about four digits.

    `log_density` takes places of shape (grid, rows or 1), and `rows` says which row each level belongs to.
    """
    centre, scale = peak_of(lambda x: log_density(np.atleast_2d(x).T).T)
    nodes, log_weights = rule_about(centre, scale, NODES)
    logs = log_density(nodes.T) + log_weights.T
    logs = np.maximum(logs - logs.max(axis=0), -500.0)
    # The log density is taken to be straight between the nodes.
    rises = np.diff(logs, axis=0) + 1e-12
    masses = np.exp(logs[:-1]) * special.exprel(rises)
    masses /= masses.sum(axis=0)
    reached = np.cumsum(masses, axis=0)
    chance, rows = np.broadcast_arrays(special.expit(level), rows)
    step = sum(1 * (row[rows] < chance) for row in reached[:-1])
    share = np.clip(1 - (reached[step, rows] - chance) / masses[step, rows], 0.0, 1.0)
    within = np.clip(np.log1p(share * np.expm1(rises[step, rows])) / rises[step, rows], 0.0, 1.0)
    return centre[rows, 0] + scale[rows, 0] * np.sinh(REACH * (2 * (step + within) / len(masses) - 1))
