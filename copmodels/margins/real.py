"""Margins on the whole line, each a shifted and scaled standard distribution."""

from collections.abc import Sequence
from math import pi

import numpy as np
from scipy import special

from copmodels.errors import DataError
from copmodels.margins.base import Average, Margin, Observed
from copmodels.numerics.branches import patch, where
from copmodels.numerics.jet import Floats, Real, value_of
from copmodels.numerics.parameters import Parameter, Reduction
from copmodels.numerics.special import (
    HALF_LOG_2PI,
    grown,
    log1p_ratio,
    log_softplus,
    odds_of_hazard,
    softplus,
)
from copmodels.numerics.tails import normal_log_odds, normal_score, t_log_kernel, t_log_odds, t_score

MU, SIGMA = Parameter("mu"), Parameter("sigma", "log", variance_power=2)


class LocationScale(Margin):
    """mu + sigma · Z. A subclass describes Z, which may have shape parameters."""

    parameters: tuple[Parameter, ...] = (MU, SIGMA)
    starting_shape: tuple[float, ...] = ()

    def standard_log_density(self, z: Real, *shape: Real) -> Real:
        raise NotImplementedError

    def standard_log_odds(self, z: Real, *shape: Real) -> Real:
        raise NotImplementedError

    def standard_quantile(self, x: np.ndarray, *shape: Floats) -> np.ndarray:
        raise NotImplementedError

    def standard_moments(self, *shape: Floats) -> tuple[Floats, Floats]:
        raise NotImplementedError

    def log_density(self, y: np.ndarray, mu: Real, sigma: Real, *shape: Real) -> Real:
        return self.standard_log_density((y - mu) / sigma, *shape) - np.log(sigma)

    def log_odds(self, y: np.ndarray, mu: Real, sigma: Real, *shape: Real) -> Real:
        return self.standard_log_odds((y - mu) / sigma, *shape)

    def quantile(self, x: np.ndarray, mu: Floats, sigma: Floats, *shape: Floats) -> np.ndarray:
        return mu + sigma * self.standard_quantile(x, *shape)

    def moments(self, mu: Floats, sigma: Floats, *shape: Floats) -> tuple[Floats, Floats]:
        mean, variance = self.standard_moments(*shape)
        return mu + sigma * mean, sigma**2 * variance

    def rough_shape(self, y: np.ndarray, location: np.ndarray, average: Average) -> Sequence[Floats]:
        variance = average((y - location) ** 2) / self.standard_moments(*self.starting_shape)[1]
        return [np.sqrt(variance), *self.starting_shape]


class Normal(LocationScale):
    """Normal, with mean mu and standard deviation sigma."""

    name = "normal"

    def standard_log_density(self, z: Real) -> Real:
        return -0.5 * z**2 - HALF_LOG_2PI

    def standard_log_odds(self, z: Real) -> Real:
        return normal_log_odds(z)

    def standard_quantile(self, x: np.ndarray) -> np.ndarray:
        return normal_score(x)

    def standard_moments(self) -> tuple[Floats, Floats]:
        return 0.0, 1.0


class Logistic(LocationScale):
    """Logistic, with location mu and scale sigma."""

    name = "logistic"

    def for_response(self, name: str, observed: Observed, levels: Sequence[object] | None) -> Margin:
        if observed.lower is None and np.isin(observed.values, (0, 1)).all():
            raise DataError(f"{name!r} is binary, and the logistic margin is continuous. Write 'logit'.")
        return super().for_response(name, observed, levels)

    def standard_log_density(self, z: Real) -> Real:
        return z - 2.0 * softplus(z)

    def standard_log_odds(self, z: Real) -> Real:
        return z

    def standard_quantile(self, x: np.ndarray) -> np.ndarray:
        return x

    def standard_moments(self) -> tuple[Floats, Floats]:
        return 0.0, pi**2 / 3


class GumbelL(LocationScale):
    """The left-skewed Gumbel distribution, of minima, with mode mu and scale sigma."""

    name = "gumbel_l"
    title = "Gumbel (minima)"

    def standard_log_density(self, z: Real) -> Real:
        return z - np.exp(z)

    def standard_log_odds(self, z: Real) -> Real:
        return odds_of_hazard(z)

    def standard_quantile(self, x: np.ndarray) -> np.ndarray:
        return log_softplus(x)

    def standard_moments(self) -> tuple[Floats, Floats]:
        return -np.euler_gamma, pi**2 / 6

    def rough_shape(self, y: np.ndarray, location: np.ndarray, average: Average) -> Sequence[Floats]:
        # The short tail is doubly exponential, so start wide enough to hold the furthest row.
        sigma, *shape = super().rough_shape(y, location, average)
        return [np.maximum(sigma, np.abs(y - location).max(axis=-1, keepdims=True) / 12), *shape]


class GumbelR(GumbelL):
    """The right-skewed Gumbel distribution, of maxima, with mode mu and scale sigma."""

    name = "gumbel_r"
    title = "Gumbel (maxima)"
    is_of_extremes = True

    def standard_log_density(self, z: Real) -> Real:
        return super().standard_log_density(-z)

    def standard_log_odds(self, z: Real) -> Real:
        return -odds_of_hazard(-z)

    def standard_quantile(self, x: np.ndarray) -> np.ndarray:
        return -log_softplus(-x)

    def standard_moments(self) -> tuple[Floats, Floats]:
        return np.euler_gamma, pi**2 / 6


class GEV(GumbelR):
    """Generalised extreme value, with location mu, scale sigma and shape xi (heavy-tailed if positive)."""

    name = "gev"
    title = "GEV"
    parameters = (MU, SIGMA, Parameter("xi"))
    starting_shape = (0.0,)

    def reductions(self) -> list[Reduction[Margin]]:
        return [Reduction("xi", 0.0, GumbelR(**self.options))]

    def standard_log_density(self, z: Real, xi: Real) -> Real:
        gumbel = z * log1p_ratio(xi * z)
        inside = super().standard_log_density(gumbel) - xi * gumbel
        return where(value_of(xi) * value_of(z) <= -1, -np.inf, inside)

    def standard_log_odds(self, z: Real, xi: Real) -> Real:
        inside = super().standard_log_odds(z * log1p_ratio(xi * z))
        return where(value_of(xi) * value_of(z) <= -1, np.copysign(np.inf, value_of(z)), inside)

    def standard_quantile(self, x: np.ndarray, xi: Floats) -> np.ndarray:
        return grown(super().standard_quantile(x), xi)

    def standard_moments(self, xi: Floats) -> tuple[Floats, Floats]:
        def log_gamma_slope(t: Floats) -> Floats:
            series = np.euler_gamma + t * (pi**2 / 12 + t * special.zeta(3) / 3)
            return np.where(np.abs(t) < 1e-4, series, np.divide(special.gammaln(1 - t), t))

        first, second = log_gamma_slope(xi), log_gamma_slope(2 * xi)
        bend = np.where(np.abs(xi) < 1e-4, pi**2 / 6 + 2 * special.zeta(3) * xi, 2 * (second - first) / xi)
        variance = np.exp(2 * xi * first) * bend * special.exprel(bend * xi**2)
        return np.where(xi < 1, first * special.exprel(xi * first), np.inf), np.where(
            xi < 0.5, variance, np.inf
        )


class StudentT(LocationScale):
    """Student's t, with location mu, scale sigma and df degrees of freedom."""

    name = "t"
    parameters: tuple[Parameter, ...] = (MU, SIGMA, Parameter("df", "log", above="a normal margin"))
    starting_shape: tuple[float, ...] = (6.0,)
    discounts_outliers = True

    def reductions(self) -> list[Reduction[Margin]]:
        return [Reduction("df", np.inf, Normal(**self.options))]

    def standard_log_density(self, z: Real, df: Real) -> Real:
        def far(z: Real, df: Real) -> Real:
            return t_log_kernel(0.0, df) - (df + 1.0) * np.log(np.abs(z) / np.sqrt(df))

        return patch(t_log_kernel(z**2, df), np.abs(value_of(z)) > 1e150, far, z, df)

    def standard_log_odds(self, z: Real, df: Real) -> Real:
        return t_log_odds(z, df)

    def standard_quantile(self, x: np.ndarray, df: Floats) -> np.ndarray:
        return t_score(x, df)

    def standard_moments(self, df: Floats) -> tuple[Floats, Floats]:
        return np.where(df > 1, 0.0, np.nan), np.where(df > 2, np.divide(df, df - 2), np.inf)

    def rough_shape(self, y: np.ndarray, location: np.ndarray, average: Average) -> Sequence[Floats]:
        return [1.1 * average(np.abs(y - location)), *self.starting_shape]
