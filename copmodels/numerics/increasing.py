"""Increasing quadratic splines, known by their slopes at the knots."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from copmodels.numerics.combination import combination
from copmodels.numerics.jet import Floats, Real

# Designs of up to this many rows, as a fit's blocks are, are kept for its next step.
KEPT_ROWS = 8192


def _heights(knots: np.ndarray) -> np.ndarray:
    """Return the matrix that takes the slopes at the knots to the heights there, 0 at the middle one."""
    size = len(knots)
    rises = 0.5 * np.diff(knots)[:, None] * (np.eye(size - 1, size) + np.eye(size - 1, size, 1))
    heights = np.vstack([np.zeros(size), np.cumsum(rises, axis=0)])
    return heights - heights[size // 2]


def _design(knots: np.ndarray, x: np.ndarray, of_slope: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns of the curve or its slope: the other knots', on a last axis, and the middle's."""
    flat, size = x.ravel(), len(knots)
    piece = np.searchsorted(knots[1:-1], flat)
    width = np.diff(knots)[piece]
    along = np.clip((flat - knots[piece]) / width, 0.0, 1.0)
    # The middle knot's column comes last, apart from those that have a coefficient.
    order = np.r_[np.delete(np.arange(size), size // 2), size // 2]
    if of_slope:
        columns, ends = np.zeros((size, flat.size)), (1.0 - along, along)
    else:
        columns, later = _heights(knots).T[order].take(piece, axis=1), 0.5 * along**2 * width
        before, beyond = np.minimum(flat - knots[0], 0.0), np.maximum(flat - knots[-1], 0.0)
        ends = along * width - later + before, later + beyond
    for side, weight in enumerate(ends):
        columns.reshape(-1)[np.argsort(order)[piece + side] * flat.size + np.arange(flat.size)] += weight
    columns = columns.reshape(size, *x.shape)
    return np.moveaxis(columns[:-1], 0, -1), columns[-1]


@lru_cache(maxsize=12)
def _kept_design(knots: bytes, x: bytes, of_slope: bool) -> tuple[np.ndarray, np.ndarray]:
    return _design(np.frombuffer(knots), np.frombuffer(x)[None], of_slope)


class IncreasingSpline:
    """Curves whose slope runs straight from knot to knot, and stays as it is beyond the outer ones.

    At the middle knot, the `anchor`, each is 0 and has a slope of 1. Methods take the positive slopes at the
    other knots, in order. These are the I-splines of Ramsay (1988).
    """

    def __init__(self, knots: np.ndarray) -> None:
        self.knots, self.widths, self.anchor = knots, np.diff(knots), len(knots) // 2

    @property
    def differences(self) -> np.ndarray:
        """The matrix that takes the logs of the slopes to their changes from knot to knot."""
        return np.delete(np.diff(np.eye(len(self.knots)), axis=0), self.anchor, axis=1)

    def _combined(self, x: np.ndarray, slopes: Sequence[Real], of_slope: bool) -> Real:
        x = np.asarray(x, float)
        if x.shape == (1, x.size) and x.size <= KEPT_ROWS:
            columns, fixed = _kept_design(self.knots.tobytes(), x.tobytes(), of_slope)
        else:
            columns, fixed = _design(self.knots, x, of_slope)
        return combination(columns, slopes) + fixed

    def value(self, x: np.ndarray, slopes: Sequence[Real]) -> Real:
        """Return the curve at x."""
        return self._combined(x, slopes, of_slope=False)

    def slope(self, x: np.ndarray, slopes: Sequence[Real]) -> Real:
        """Return the curve's slope at x."""
        return self._combined(x, slopes, of_slope=True)

    def inverse(self, height: Floats, slopes: Sequence[Floats]) -> np.ndarray:
        """Return where the curve has a height."""
        every = np.broadcast_arrays(*slopes[: self.anchor], 1.0, *slopes[self.anchor :])
        table, size = np.stack(every, axis=-1), len(self.knots)
        heights = table @ _heights(self.knots).T
        piece = sum((height > heights[..., k] for k in range(1, size - 1)), np.zeros((), np.int16))
        at = size * np.arange(every[0].size).reshape(every[0].shape) + piece
        low, high, left, right = (array.take(at + side) for array in (heights, table) for side in (0, 1))
        rise = np.clip(height, low, high) - low
        reached = np.sqrt(np.maximum(left**2 + 2.0 * (right - left) / self.widths[piece] * rise, 0.0))
        beyond = np.minimum(height - low, 0.0) / left + np.maximum(height - high, 0.0) / right
        return self.knots[piece] + 2.0 * rise / (left + reached) + beyond
