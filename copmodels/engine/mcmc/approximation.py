"""Finding a posterior's modes, and a normal distribution that resembles it, from gradients alone.

The check loss has corners and no curvature, so a Hessian at the mode says little of a posterior's width.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from copmodels.numerics.branches import quiet

Target = Callable[[np.ndarray, int], tuple[np.ndarray, np.ndarray]]
"""Gives points' log densities, minus infinity outside the model, and for order 1 their gradients."""

# The climb's trust radius, in standard deviations: at the start, at which it gives up, and its factors.
FIRST_RADIUS, LEAST_RADIUS = 8.0, 1e-6
GROWTH, SHRINKAGE = 3.0, 0.4
# A climb ends after this many steps in a row that promise little gain.
CALM_STEPS = 2
# A step has met a cliff if it loses this much log density, or shows this much curvature.
CLIFF_DROP, CLIFF_CURVATURE = 20.0, 1e6
# The BFGS update divides by the curvature along a step.
LEAST_CURVE = 1e-10
# A normal with a smaller share of its draws inside the model is narrowed by this factor.
LEAST_INSIDE, NARROWING = 0.7, 0.3
# One Newton step may scale a precision within this range, and move this many standard deviations.
PRECISION_RANGE, LONGEST_STEP = (0.25, 100.0), 2.0
MOST_NEWTON_STEPS = 10


class Approximation(NamedTuple):
    """The distribution of ``centre + root @ z``, where z is standard normal."""

    centre: np.ndarray
    root: np.ndarray

    def at(self, z: np.ndarray) -> np.ndarray:
        """Return the points whose standard coordinates lie along the last axis of `z`."""
        return self.centre + z @ self.root.T

    def standard(self, points: np.ndarray) -> np.ndarray:
        """Undo `at` for a batch of points."""
        return np.linalg.solve(self.root, (points - self.centre).T).T

    def whitened(self, target: Target) -> Target:
        """Return a target as a function of the standard coordinates."""

        def standardised(z: np.ndarray, order: int) -> tuple[np.ndarray, np.ndarray]:
            value, gradient = target(self.at(z), order)
            return value, gradient @ self.root if order else gradient

        return standardised


def matrix_power(matrix: np.ndarray, power: float, floor: float = 1e-12) -> np.ndarray:
    """Return a power of a symmetric matrix of moderate scale, whose eigenvalues count as at least `floor`."""
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, floor) ** power) @ vectors.T


@quiet
def climb(target: Target, start: np.ndarray, maxiter: int = 300) -> tuple[np.ndarray, np.ndarray]:
    """Run BFGS from each row of `start` to well within a standard deviation of a mode.

    The target should be roughly standard in scale. Returns the points and their log densities.
    """
    points, (value, gradient) = start.copy(), target(start, 1)
    count, size = start.shape
    inverse, radius, calm = (
        np.tile(np.eye(size), (count, 1, 1)),
        np.full(count, FIRST_RADIUS),
        np.zeros(count),
    )
    little_gain = 0.1 + 0.02 * size
    for _ in range(maxiter):
        active = np.flatnonzero((calm < CALM_STEPS) & (radius > LEAST_RADIUS) & np.isfinite(value))
        if not active.size:
            break
        step = (inverse[active] @ gradient[active, :, None])[..., 0]
        promised = (step * gradient[active]).sum(axis=1)
        step *= np.minimum(1.0, radius[active] / np.linalg.norm(step, axis=1))[:, None]
        trial, slope = target(points[active] + step, 1)
        change = gradient[active] - slope
        curve = (step * change).sum(axis=1)
        # A failed step teaches the curvature too, but a cliff's would stunt every later step.
        gentle = np.linalg.norm(change, axis=1) < CLIFF_CURVATURE * np.linalg.norm(step, axis=1)
        taught = (curve > LEAST_CURVE) & (trial > value[active] - CLIFF_DROP) & gentle
        unit = (step / curve[:, None])[taught, :, None]
        left = np.eye(size) - unit * change[taught, None, :]
        inverse[active[taught]] = (
            left @ inverse[active[taught]] @ left.swapaxes(1, 2) + unit * step[taught, None, :]
        )
        better = trial > value[active]
        inverse[active[better & ~taught]] *= GROWTH
        radius[active] = np.linalg.norm(step, axis=1) * np.where(better, GROWTH, SHRINKAGE)
        calm[active] = np.where(promised < little_gain, calm[active] + 1, 0)
        moved = active[better]
        points[moved] += step[better]
        value[moved], gradient[moved] = trial[better], slope[better]
    return points, value


@quiet
def _improved(
    target: Target, normal: Approximation, count: int, rng: np.random.Generator
) -> tuple[Approximation, float]:
    """Take a Newton step with the gradient's average slope over draws. Also return how far it went."""
    z = rng.standard_normal((count, len(normal.centre)))
    value, gradient = normal.whitened(target)(z, 1)
    inside = np.isfinite(value)
    if inside.mean() < LEAST_INSIDE:
        return Approximation(normal.centre, NARROWING * normal.root), np.inf
    fitted = np.linalg.lstsq(np.column_stack([np.ones(count), z])[inside], gradient[inside])[0]
    values, vectors = np.linalg.eigh(-0.5 * (fitted[1:] + fitted[1:].T))
    values = np.clip(values, *PRECISION_RANGE)
    step = np.clip(fitted[0] @ vectors / values, -LONGEST_STEP, LONGEST_STEP)
    distance = max(np.abs(np.log(values)).max(), np.abs(step).max())
    return Approximation(normal.at(vectors @ step), normal.root @ vectors / np.sqrt(values)), distance


def fit_normal(target: Target, guess: Approximation, rng: np.random.Generator) -> Approximation:
    """Return the variational normal approximation, from a guess near a mode.

    Under it the gradient averages zero, and its regression on the points is minus the precision.
    """
    size = len(guess.centre)
    rough_draws, final_draws = 3 * size + 16, 8 * size + 64
    for _ in range(MOST_NEWTON_STEPS):
        guess, distance = _improved(target, guess, rough_draws, rng)
        if distance < 1.0:
            break
    return _improved(target, guess, final_draws, rng)[0]
