"""Solving and differentiating a batch of small problems at once."""

from collections.abc import Callable

import numpy as np

from copmodels.numerics.branches import quiet
from copmodels.numerics.quadrature import slices

Step = Callable[[np.ndarray], np.ndarray]
MOST_CYCLES, LONGEST_LEAP = 300, 64.0
# A covariance matrix of standardised columns with an eigenvalue below this counts as singular.
SINGULAR = 1e-11


def is_positive(matrices: np.ndarray) -> np.ndarray:
    """Tell which of a batch of symmetric matrices are finite and positive definite."""
    finite = np.isfinite(matrices).all(axis=(1, 2))
    return np.linalg.eigvalsh(np.where(finite[:, None, None], matrices, 0.0))[:, 0] > SINGULAR


def or_identity(matrices: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Replace the matrices that are not valid, so that the rest of the batch can go on."""
    return np.where(valid[:, None, None], matrices, np.eye(matrices.shape[1]))


@quiet
def fixed_point(
    step: Step, start: np.ndarray, is_valid: Step, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the matrices that a step leaves alone, and which of the batch reached them.

    Each pair of steps is extrapolated, as in the SQUAREM of Varadhan and Roland (2008).
    """
    current, reach = start, 1.0
    for _ in range(MOST_CYCLES):
        once = step(current)
        first = once - current
        gap = np.abs(first).max(axis=(1, 2))
        if not np.any(gap > tolerance):
            break
        twice = step(once)
        bend, reach = twice - once - first, min(4 * reach, LONGEST_LEAP)
        sizes = [np.linalg.norm(move, axis=(1, 2), keepdims=True) for move in (first, bend)]
        length = np.clip(np.nan_to_num(sizes[0] / sizes[1]), 1.0, reach)
        leap = current + 2 * length * first + length**2 * bend
        current = np.where(is_valid(leap)[:, None, None], leap, twice)
    return once, gap <= tolerance


def differenced(function: Step, point: np.ndarray, at_once: int, step: float = 1e-4) -> np.ndarray:
    """Return the slopes, of shape (values, inputs), of a function that takes a batch of vectors."""
    moves = step * np.eye(len(point))
    parts = (moves[part] for part in slices(len(moves), max(at_once, 1)))
    return np.vstack([function(point + move) - function(point - move) for move in parts]).T / (2 * step)
