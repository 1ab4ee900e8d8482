"""Increasing quadratic splines, known by their slopes at the knots."""

from collections.abc import Sequence

import numpy as np

from copmodels.numerics.combination import combination
from copmodels.numerics.jet import Floats, Real


class IncreasingSpline:
    """Curves whose slope runs straight from knot to knot, and stays as it is beyond the outer ones.

    At the middle knot, the `anchor`, each is 0 and has a slope of 1. Methods take the positive slopes at the
    other knots, in order. These are the I-splines of Ramsay (1988).
    """

    def __init__(self, knots: np.ndarray) -> None:
        self.knots, self.widths, self.anchor = knots, np.diff(knots), len(knots) // 2
        size = len(knots)
        rises = 0.5 * self.widths[:, None] * (np.eye(size - 1, size) + np.eye(size - 1, size, 1))
        heights = np.vstack([np.zeros(size), np.cumsum(rises, axis=0)])
        # The anchor's column is kept last, apart from those that have a coefficient.
        order = np.r_[np.delete(np.arange(size), self.anchor), self.anchor]
        self._heights, self._column = (heights - heights[self.anchor])[:, order], np.argsort(order)

    @property
    def differences(self) -> np.ndarray:
        """The matrix that takes the logs of the slopes to their changes from knot to knot."""
        return np.delete(np.diff(np.eye(len(self.knots)), axis=0), self.anchor, axis=1)

    def _pieces(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the piece that each value is in or nearest to, and how far along it."""
        piece = np.searchsorted(self.knots[1:-1], x)
        return piece, np.clip((x - self.knots[piece]) / self.widths[piece], 0.0, 1.0)

    def _combined(
        self, columns: np.ndarray, piece: np.ndarray, ends: Sequence[Floats], slopes: Sequence[Real]
    ) -> Real:
        """Add the weights of each piece's two `ends` to the columns, and multiply by the slopes."""
        flat, starts = columns.reshape(-1), len(self.knots) * np.arange(piece.size).reshape(piece.shape)
        for side, weight in enumerate(ends):
            flat[starts + self._column[piece + side]] += weight
        return combination(columns[..., :-1], slopes) + columns[..., -1]

    def value(self, x: np.ndarray, slopes: Sequence[Real]) -> Real:
        """Return the curve at x."""
        piece, along = self._pieces(x)
        run = along * self.widths[piece]
        later = 0.5 * along * run
        ends = run - later + np.minimum(x - self.knots[0], 0.0), later + np.maximum(x - self.knots[-1], 0.0)
        return self._combined(self._heights.take(piece, axis=0), piece, ends, slopes)

    def slope(self, x: np.ndarray, slopes: Sequence[Real]) -> Real:
        """Return the curve's slope at x."""
        piece, along = self._pieces(x)
        return self._combined(np.zeros((*piece.shape, len(self.knots))), piece, (1.0 - along, along), slopes)

    def inverse(self, height: Floats, slopes: Sequence[Floats]) -> np.ndarray:
        """Return where the curve has a height."""
        every = np.broadcast_arrays(*slopes[: self.anchor], 1.0, *slopes[self.anchor :])
        table, size = np.stack(every, axis=-1), len(self.knots)
        heights = table @ self._heights[:, self._column].T
        piece = sum((height > heights[..., k] for k in range(1, size - 1)), np.zeros((), np.int16))
        at = size * np.arange(every[0].size).reshape(every[0].shape) + piece
        low, high, left, right = (array.take(at + side) for array in (heights, table) for side in (0, 1))
        rise = np.clip(height, low, high) - low
        reached = np.sqrt(np.maximum(left**2 + 2.0 * (right - left) / self.widths[piece] * rise, 0.0))
        beyond = np.minimum(height - low, 0.0) / left + np.maximum(height - high, 0.0) / right
        return self.knots[piece] + 2.0 * rise / (left + reached) + beyond
