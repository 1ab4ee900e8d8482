"""Quantiles of a place whose conditional density alone is known."""

from collections.abc import Callable

import numpy as np
from scipy import special

from copmodels.numerics.jet import Floats

# The sizes of the grids that close in on a density, and their reach in the arcsinh of its deviations.
GRIDS, REACH = (33, 33, 161), 3.6


def quantile_of_density(
    log_density: Callable[[np.ndarray], np.ndarray], level: Floats, rows: np.ndarray
) -> np.ndarray:
    """Return quantiles of a place, from its log density relative to the logistic one, to about four digits.

    `log_density` takes places of shape (grid, rows or 1), and `rows` says which row each level belongs to.
    """
    centre, scale = np.zeros(1), np.full(1, 1.8)
    for size in GRIDS:
        grid = np.linspace(-REACH, REACH, size)[:, None]
        x = centre + scale * np.sinh(grid)
        logs = log_density(x) + special.log_expit(x) + special.log_expit(-x) + np.log(np.cosh(grid))
        logs = np.maximum(logs - logs.max(axis=0), -500.0)
        if size != GRIDS[-1]:
            weights = special.softmax(logs, axis=0)
            centre = (weights * x).sum(axis=0)
            scale = np.hypot(np.sqrt((weights * (x - centre) ** 2).sum(axis=0)), 0.1 * scale)
    # The log density is taken to be straight between the points of the last grid.
    rises = np.diff(logs, axis=0) + 1e-12
    masses = np.exp(logs[:-1]) * special.exprel(rises)
    masses /= masses.sum(axis=0)
    reached = np.cumsum(masses, axis=0)
    chance, rows = np.broadcast_arrays(special.expit(level), rows)
    step = sum(1 * (row[rows] < chance) for row in reached[:-1])
    share = np.clip(1 - (reached[step, rows] - chance) / masses[step, rows], 0.0, 1.0)
    within = np.clip(np.log1p(share * np.expm1(rises[step, rows])) / rises[step, rows], 0.0, 1.0)
    return centre[rows] + scale[rows] * np.sinh(-REACH + 2 * REACH * (step + within) / len(masses))
