"""Inverting increasing functions, for many rows at once."""

from collections.abc import Callable

import numpy as np
from scipy.optimize.elementwise import bracket_root, find_root

from copmodels.numerics.branches import quiet
from copmodels.numerics.jet import Floats


@quiet
def _secant(gap: Callable[..., np.ndarray], start: np.ndarray, args: list[np.ndarray]) -> np.ndarray:
    """Return the roots that a few secant steps find, and NaN for the rest."""
    roots, rows = np.full(start.shape, np.nan), np.arange(start.size)
    x, value, slope = start, gap(start, *args), np.ones(start.shape)
    for _ in range(14):
        step = np.clip(-value / slope, -4.0 - np.abs(x), 4.0 + np.abs(x))
        done = (np.abs(value) < 1e-8) & (np.abs(step) < 1e-9)
        roots[rows[done]] = (x + step)[done]
        going = ~done & (slope > 0)
        if not going.all():
            rows, x, value, step, *args = (array[going] for array in (rows, x, value, step, *args))
        if not rows.size:
            break
        x, before, value = x + step, value, gap(x + step, *args)
        slope = (value - before) / step
    return roots


def invert(function: Callable[..., Floats], target: Floats, *args: Floats, start: Floats = 0.0) -> np.ndarray:
    """Return x such that ``function(x, *args) == target``, for a function increasing on the real line.

    An infinite target gives itself, and a target that the function never reaches gives NaN.
    """

    def gap(x: np.ndarray, target: np.ndarray, *args: np.ndarray) -> np.ndarray:
        # The solvers stop at overflow, but need no more than its sign.
        values = function(x, *args) - target
        return np.clip(np.where(np.isnan(values), 1e100 * np.sign(x), values), -1e100, 1e100)

    target, start, *columns = np.broadcast_arrays(*[np.asarray(a, float) for a in (target, start, *args)])
    result = np.where(np.any([np.isnan(column) for column in (start, *columns)], axis=0), np.nan, target)
    wanted = np.isfinite(result)
    # On the scale of log-odds these functions are nearly straight, so few rows need a bracket.
    result[wanted] = _secant(gap, start[wanted], [column[wanted] for column in (target, *columns)])
    if (left := wanted & np.isnan(result)).any():
        rows = tuple(column[left] for column in (target, *columns))
        bracket = bracket_root(gap, start[left] - 0.5, start[left] + 0.5, args=rows, maxiter=60)
        root = find_root(gap, bracket.bracket, args=rows, tolerances={"xatol": 1e-14, "xrtol": 1e-14})
        result[left] = np.where(root.success, root.x, np.nan)
    return result


def invert_steps(
    function: Callable[..., Floats], target: Floats, *args: Floats, start: Floats = 0.0
) -> np.ndarray:
    """Return the least whole number k >= 0 with ``function(k, *args) >= target``, searching from `start`."""
    arrays = np.broadcast_arrays(*[np.asarray(a, float) for a in (target, start, *args)])
    goal, guess, *columns = (array.ravel() for array in arrays)
    low, high = np.full(goal.shape, -1.0), np.full(goal.shape, np.inf)
    trial, stride = np.floor(np.clip(np.nan_to_num(guess), 0, 1e15)), 1.0
    valid = ~np.isnan(goal + sum(columns, 0.0 * trial))
    rows = np.flatnonzero(valid & (goal < np.inf))
    while rows.size and stride < 1e40:
        reached = function(trial[rows], *[column[rows] for column in columns]) >= goal[rows]
        high[rows[reached]], low[rows[~reached]] = trial[rows[reached]], trial[rows[~reached]]
        rows = rows[high[rows] - low[rows] > np.maximum(1.0, 1e-15 * low[rows])]
        # Gallop away from the guess until the answer is enclosed, then bisect.
        middle = np.floor(0.5 * (low[rows] + high[rows]))
        trial[rows] = np.where(np.isinf(middle), low[rows] + stride, np.maximum(middle, high[rows] - stride))
        stride *= 2
    return np.where(valid, high, np.nan).reshape(arrays[0].shape)
