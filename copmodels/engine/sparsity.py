"""The density of a response at its fitted quantile, on which the errors of a quantile regression rest."""

from typing import NamedTuple

import numpy as np
from scipy import special

from copmodels.numerics.branches import quiet

# A residual under this share of the typical one is zero but for rounding.
ON_THE_LINE = 1e-9


def snapped(residuals: np.ndarray) -> np.ndarray:
    """Return residuals, along the last axis, with those of the rows on the line exactly zero."""
    sizes = np.abs(residuals)
    typical = np.quantile(sizes, 0.9, axis=-1, keepdims=True, method="lower")
    return np.where(sizes < ON_THE_LINE * typical, 0.0, residuals)


class Window(NamedTuple):
    """The residuals about a quantile from which its density is estimated.

    Attributes
    ----------
    densities : ndarray
        Each row's part of the estimate. Their mean is the density.
    rows : float
        The observations in the window.
    df : float
        The degrees of freedom of a standard deviation that is as precise as the estimate.
    tied : float
        The observations on the line, beyond the one that each coefficient puts there.
    """

    densities: np.ndarray
    rows: float
    df: float
    tied: float


def _quantiles(values: np.ndarray, weights: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return quantiles that put the k-th of n observations at level k / (n + 1)."""
    order = np.argsort(values)
    order = order[weights[order] > 0]
    last = np.cumsum(weights[order])
    places = np.column_stack([last - np.maximum(weights[order] - 1, 0), last]).ravel()
    return np.interp(levels * (last[-1] + 1), places, np.repeat(values[order], 2))


@quiet
def window(residuals: np.ndarray, weights: np.ndarray, q: float, size: float) -> Window:
    """Estimate the density at the quantile of a regression with `size` coefficients.

    Its level is a difference of the residuals' quantiles, over the window of Hall and Sheather (1988), taken
    on the scale of normal scores so that it stays true in a tail. Powell's kernel shares it among the rows.
    """
    # The fit puts as many rows on the line as it has coefficients, which would pass for a high density.
    on_line = weights[residuals == 0].sum()
    forced = min(size, on_line, weights.sum() - 2)
    free = weights * np.where(residuals == 0, 1 - forced / on_line, 1.0)
    count, score = max(free.sum(), 2.0), special.ndtri(q)
    height = np.exp(-0.5 * score**2) / np.sqrt(2 * np.pi)
    reach = (1.96**2 * 1.5 / height / (2 * score**2 + 1) / weights.sum()) ** (1 / 3)
    # Past the extreme residual there is nothing to measure, so the window stays inside.
    outermost = -special.ndtri(1 / (count + 1))
    centre = np.clip(score, -outermost, outermost)
    scores = np.clip(centre + np.array([-reach, reach]), -outermost, outermost)
    low, high = _quantiles(residuals, free, levels := special.ndtr(scores))
    width = max(high - low, 1e-3 * np.median(np.abs(residuals))) or np.abs(residuals).mean()
    kernel = np.exp(-6 * (residuals / width) ** 2) + 1e-12
    densities = kernel / np.average(kernel, weights=weights) * height * np.ptp(scores) / width
    # The covariance of two quantiles gives the relative variance of their difference.
    slopes = np.array([-1, 1]) * np.exp(0.5 * scores**2) * np.sqrt(2 * np.pi) / np.ptp(scores)
    noise = slopes @ (np.minimum.outer(levels, levels) - np.outer(levels, levels)) @ slopes / count
    return Window(densities, count * np.ptp(levels), 0.5 / noise, on_line - forced)
