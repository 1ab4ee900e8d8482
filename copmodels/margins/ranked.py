"""Margins that only locate a response, leaving its distribution to the ranks of the residuals."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from copmodels.errors import DataError, UnsupportedError
from copmodels.margins.base import Average, Margin, Observed, QuantileMargin
from copmodels.margins.real import MU, LocationScale
from copmodels.numerics.jet import Floats, Jet, Real, value_of
from copmodels.numerics.quantile import quantile_regression
from copmodels.numerics.special import log_expit


class Ranked(Margin):
    """A margin whose log density is only a loss to minimise."""

    ranked = True

    def for_response(self, name: str, observed: Observed, levels: Sequence[object] | None) -> Margin:
        if observed.lower is not None:
            raise DataError(
                f"The response {name!r} is censored, but the {self.name} margin works on ranks, which "
                "censoring hides. Use a parametric margin."
            )
        return super().for_response(name, observed, levels)


class AsymmetricLaplace(QuantileMargin, LocationScale):
    """Asymmetric Laplace, with q-quantile mu and scale sigma. Fitting it is quantile regression."""

    name = "ald"
    title = "asymmetric Laplace"

    def standard_log_density(self, z: Real) -> Real:
        at = value_of(z)
        value = np.log(self.q * (1 - self.q)) - np.maximum(self.q * at, (self.q - 1) * at)
        if type(z) is not Jet:
            return value
        # A row on the line, to rounding, takes the mean of the two slopes.
        slope = 0.5 * (at < 1e-9) + 0.5 * (at < -1e-9) - self.q
        return z.through(value, slope)

    def standard_log_odds(self, z: Real) -> Real:
        lower = value_of(z) < 0
        log_tail = z * (lower - self.q) + np.where(lower, np.log(self.q), np.log1p(-self.q))
        return (log_tail - np.log1p(-np.exp(log_tail))) * (2.0 * lower - 1.0)

    def standard_quantile(self, x: np.ndarray) -> np.ndarray:
        below = (log_expit(x) - np.log(self.q)) / (1 - self.q)
        return np.where(below < 0, below, (np.log1p(-self.q) - log_expit(-x)) / self.q)

    def standard_moments(self) -> tuple[Floats, Floats]:
        spread = self.q * (1 - self.q)
        return (1 - 2 * self.q) / spread, (1 - 2 * spread) / spread**2

    def rough_shape(self, y: np.ndarray, location: np.ndarray, average: Average) -> Sequence[Floats]:
        return [average((y - location) * (self.q - (y < location)))]

    def locate(
        self, y: np.ndarray, design: np.ndarray, weights: np.ndarray, penalty: np.ndarray
    ) -> np.ndarray:
        """Return the coefficients of the location, which Newton's method cannot find."""
        return quantile_regression(y, design, self.q, weights, penalty)


class ALD(Ranked, AsymmetricLaplace):
    """Quantile regression: the asymmetric Laplace density is its loss, and no claim about the errors."""


class Empirical(Ranked):
    """No distribution: average ranks / (n + 1) of the response, or of its least-squares residual."""

    name = "empirical"
    parameters = (MU,)
    is_likelihood = False
    spread = 1.0

    def for_response(self, name: str, observed: Observed, levels: Sequence[object] | None) -> Margin:
        scaled = copy(self)
        scaled.spread = float(observed.values.std())
        return Ranked.for_response(scaled, name, observed, levels)

    def log_density(self, y: np.ndarray, mu: Real) -> Real:
        return -0.5 * ((y - mu) / self.spread) ** 2

    def log_odds(self, y: np.ndarray, mu: Real) -> Real:
        raise UnsupportedError("The empirical margin has no distribution until a model has been fitted.")

    def logpdf(self, y: ArrayLike, *params: ArrayLike) -> np.ndarray:
        raise UnsupportedError("The empirical margin has no density.")


def wilson_limit(share: np.ndarray, step: Floats) -> np.ndarray:
    """Return Wilson's limit for a share. `step` is a signed normal quantile over the root of the count."""
    return (share + step**2 / 2 + step * np.sqrt(share * (1 - share) + step**2 / 4)) / (1 + step**2)


class Residuals(LocationScale):
    """mu + sigma · Z, where Z has the distribution of a sample of residuals.

    The quantile function joins the sample's values, placed at rank / (n + 1), by straight lines on the
    scale of log-odds, and goes on past the extremes with the slope of the outer tenth.

    Parameters
    ----------
    sample, weights : ndarray
    q : float, optional
        The level of the quantile that mu models.
    """

    name = "residuals"

    def __init__(self, sample: np.ndarray, weights: np.ndarray | None = None, q: float | None = None) -> None:
        values, group = np.unique(sample, return_inverse=True)
        counts = np.bincount(group, weights).astype(float)
        values, counts = values[counts > 0], counts[counts > 0]
        counts /= min(1.0, counts.min())
        odds = special.logit((np.cumsum(counts) - 0.5 * counts + 0.5) / (counts.sum() + 1))
        outer = max(1, len(values) // 10)
        low, high = ((values[a] - values[b]) / (odds[a] - odds[b]) for a, b in ((0, outer), (-1, -1 - outer)))
        self.values = np.r_[values[0] - 1e6 * low, values, values[-1] + 1e6 * high]
        self.odds = np.r_[odds[0] - 1e6, odds, odds[-1] + 1e6]
        self.average = np.average(values, weights=counts)
        squares = (values - self.average) ** 2
        self.variance, self.q = np.average(squares, weights=counts), q
        self.squares_spread = np.sqrt(np.average((squares / self.variance - 1) ** 2, weights=counts))

    def moved(self, reach: float, count: float) -> Residuals:
        """Return the distribution that lies `reach` standard errors higher, for a sample worth `count` rows.

        Each probability goes to Wilson's limit. Past the sample, the tail on that side is three times as
        long, and the other has no length.
        """
        result, step = copy(self), reach / np.sqrt(count)
        odds = special.logit(wilson_limit(special.expit(self.odds[1:-1]), -step))
        result.odds, result.values = np.r_[odds[0] - 1e6, odds, odds[-1] + 1e6], self.values.copy()
        for end, inner, outwards in ((0, 1, reach < 0), (-1, -2, reach > 0)):
            result.values[end] += (self.values[end] - self.values[inner]) * (2.0 if outwards else 1e-6 - 1)
        result.average = self.average + step * np.sqrt(self.variance)
        result.variance = self.variance * np.exp(step * self.squares_spread)
        return result

    def standard_log_odds(self, z: Floats) -> Floats:
        return np.interp(z, self.values, self.odds)

    def standard_quantile(self, x: np.ndarray) -> np.ndarray:
        return np.interp(x, self.odds, self.values)

    def standard_log_density(self, z: Floats) -> Floats:
        # Between neighbouring values the slope is noise, so take it across a window.
        width = 0.9 * np.sqrt(self.variance) * len(self.values) ** -0.2
        lower, upper = (special.expit(self.standard_log_odds(z + side * width)) for side in (-1, 1))
        return np.log((upper - lower) / (2 * width))

    def standard_moments(self) -> tuple[Floats, Floats]:
        return self.average, self.variance
