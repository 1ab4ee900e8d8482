"""Tabulating an expectation over the one or two indices that it depends on."""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

# Evenly spaced normal scores: exact for smooth margins, and fine enough for the corners of an empirical one.
NORMAL_SCORES = np.linspace(-7.0, 7.0, 225)
# The spacing of a table over one index, and over each of two.
FINE_STEP, COARSE_STEP = 0.05, 0.1


def from_lattice(
    function: Callable[..., np.ndarray], at: Sequence[np.ndarray], steps: Sequence[float]
) -> np.ndarray:
    """Return a slow, smooth function at many points, by cubic interpolation between multiples of `steps`.

    Only the knots that are needed are evaluated. They are fixed, so no row's value depends on the others.
    """
    scaled = [x / step for x, step in zip(at, steps)]
    cells = [np.floor(x) for x in scaled]
    # A complex number names a cell in one or two coordinates, and sorts far faster than a row does.
    occupied, cell = np.unique(sum(x * unit for x, unit in zip(cells, (1, 1j))), return_inverse=True)
    shifts = np.array(list(product(range(-1, 3), repeat=len(at)))) @ np.array([1, 1j][: len(at)])
    knots, around = np.unique((occupied[:, None] + shifts).ravel(), return_inverse=True)
    table = function(*(x * step for x, step in zip((knots.real, knots.imag), steps)))
    values = table[around].reshape(len(occupied), *[4] * len(at))[cell]
    for t in (x - low for x, low in zip(scaled, cells)):
        a, b, c = t + 1, t - 1, t - 2
        values = np.einsum(
            "in,ni...->n...", [-t * b * c / 6, a * b * c / 2, -a * t * c / 2, a * t * b / 6], values
        )
    return values
