"""Margins for positive amounts."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from copmodels.margins.base import Average, Margin, Ratio
from copmodels.margins.real import MU, SIGMA, GumbelL, LocationScale, Logistic, Normal
from copmodels.margins.support import POSITIVE
from copmodels.numerics.jet import Floats, Real
from copmodels.numerics.parameters import Parameter
from copmodels.numerics.special import HALF_LOG_2PI, log1mexp, log_mills, logaddexp
from copmodels.numerics.tails import gamma_log_density, gamma_log_odds, gamma_score

MEAN = Parameter("mu", "log")
MEAN_RATIOS = {"log": Ratio("mean ratio")}


class LogLocationScale(Margin):
    """A margin whose logarithm follows `on_logs`, with location log(scale) and scale 1 / shape."""

    parameters: tuple[Parameter, ...] = (
        Parameter("scale", "log"),
        Parameter("shape", "log", variance_power=-2),
    )
    support = POSITIVE
    ratios = {"log": Ratio("quantile ratio", if_censored="time ratio")}
    on_logs: LocationScale

    def location_scale(self, scale: Real, shape: Real, *others: Real) -> tuple[Real, ...]:
        """Return the parameters of the logarithm."""
        return np.log(scale), 1.0 / shape, *others

    def log_density(self, y: np.ndarray, *params: Real) -> Real:
        log_y = np.log(y)
        return self.on_logs.log_density(log_y, *self.location_scale(*params)) - log_y

    def log_odds(self, y: np.ndarray, *params: Real) -> Real:
        return self.on_logs.log_odds(np.log(y), *self.location_scale(*params))

    def quantile(self, x: np.ndarray, *params: Floats) -> np.ndarray:
        return np.exp(self.on_logs.quantile(x, *self.location_scale(*params)))

    def rough_shape(self, y: np.ndarray, location: np.ndarray, average: Average) -> Sequence[Floats]:
        return [1.0 / self.on_logs.rough_shape(np.log(y), np.log(location), average)[0]]


class OnLogs(LogLocationScale):
    """A margin whose parameters are those of its logarithm."""

    ratios = {"identity": Ratio("median ratio", if_censored="time ratio")}

    def location_scale(self, mu: Real, sigma: Real, *others: Real) -> tuple[Real, ...]:
        return mu, sigma, *others

    def rough_location(self, y: np.ndarray) -> np.ndarray:
        return np.log(y)


class LogNormal(OnLogs):
    """Lognormal: the logarithm has mean mu and standard deviation sigma."""

    name = "lognormal"
    parameters = (MU, SIGMA)
    on_logs = Normal()

    def moments(self, mu: Floats, sigma: Floats) -> tuple[Floats, Floats]:
        mean = np.exp(mu + 0.5 * sigma**2)
        return mean, mean**2 * np.expm1(sigma**2)

    def rough_shape(self, y: np.ndarray, location: np.ndarray, average: Average) -> Sequence[Floats]:
        return self.on_logs.rough_shape(np.log(y), location, average)


class Weibull(LogLocationScale):
    """Weibull, with survival function exp(-(y / scale)^shape)."""

    name = "weibull"
    title = "Weibull"
    on_logs = GumbelL()

    def moments(self, scale: Floats, shape: Floats) -> tuple[Floats, Floats]:
        mean = scale * special.gamma(1 + 1 / shape)
        return mean, scale**2 * special.gamma(1 + 2 / shape) - mean**2


class Fisk(LogLocationScale):
    """Fisk, or log-logistic, with median `scale` and odds (y / scale)^shape."""

    name = "fisk"
    title = "Fisk"
    on_logs = Logistic()

    def moments(self, scale: Floats, shape: Floats) -> tuple[Floats, Floats]:
        mean = np.where(shape > 1, scale / np.sinc(1 / shape), np.inf)
        return mean, np.where(shape > 2, scale**2 / np.sinc(2 / shape) - mean**2, np.inf)


class Gamma(Margin):
    """Gamma, with mean mu and variance sigma² mu²."""

    name = "gamma"
    parameters = (MEAN, SIGMA)
    support = POSITIVE
    ratios = MEAN_RATIOS

    def log_density(self, y: np.ndarray, mu: Real, sigma: Real) -> Real:
        log_y = np.log(y)
        return gamma_log_density(log_y - np.log(mu), -2.0 * np.log(sigma)) - log_y

    def log_odds(self, y: np.ndarray, mu: Real, sigma: Real) -> Real:
        return gamma_log_odds(np.log(y) - np.log(mu), -2.0 * np.log(sigma))

    def quantile(self, x: np.ndarray, mu: Floats, sigma: Floats) -> np.ndarray:
        return mu * np.exp(gamma_score(x, -2.0 * np.log(sigma)))

    def moments(self, mu: Floats, sigma: Floats) -> tuple[Floats, Floats]:
        return mu, (sigma * mu) ** 2

    def rough_shape(self, y: np.ndarray, location: np.ndarray, average: Average) -> Sequence[Floats]:
        return [np.sqrt(2.0 * (np.log(average(y / location)) - average(np.log(y / location))))]


class InverseGaussian(Margin):
    """Inverse Gaussian, with mean mu and variance sigma² mu³."""

    name = "invgauss"
    title = "inverse Gaussian"
    parameters = (MEAN, SIGMA)
    support = POSITIVE
    ratios = MEAN_RATIOS

    def log_density(self, y: np.ndarray, mu: Real, sigma: Real) -> Real:
        return -0.5 * ((y / mu - 1.0) / sigma) ** 2 / y - np.log(sigma) - (1.5 * np.log(y) + HALF_LOG_2PI)

    def log_odds(self, y: np.ndarray, mu: Real, sigma: Real) -> Real:
        ratio, slope = y / mu, 1.0 / (sigma * np.sqrt(y))
        near, mirrored = (ratio - 1.0) * slope, log_mills((ratio + 1.0) * slope)
        above = log_mills(near)
        return logaddexp(log_mills(-near), mirrored) - above - log1mexp(mirrored - above)

    def quantile(self, x: np.ndarray, mu: Floats, sigma: Floats) -> np.ndarray:
        # At mean one the search starts in the right place, whatever the units.
        return mu * super().quantile(x, 1.0, sigma * np.sqrt(mu))

    def moments(self, mu: Floats, sigma: Floats) -> tuple[Floats, Floats]:
        return mu, sigma**2 * mu**3

    def rough_shape(self, y: np.ndarray, location: np.ndarray, average: Average) -> Sequence[Floats]:
        return [np.sqrt(average((y / location - 1.0) ** 2 / y))]
