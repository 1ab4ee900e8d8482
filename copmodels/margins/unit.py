"""Margins for proportions. Their methods receive mu as log-odds."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from copmodels.margins.base import Average, Margin, Observed, QuantileMargin
from copmodels.margins.support import UNIT
from copmodels.numerics.beta import log_beta
from copmodels.numerics.jet import Floats, Real
from copmodels.numerics.parameters import Parameter
from copmodels.numerics.span import Span
from copmodels.numerics.special import (
    expit,
    log1mexp,
    log_expit,
    log_softplus,
    odds_of_hazard,
    other_hazard,
    softplus,
)
from copmodels.numerics.stirling import log_rising
from copmodels.numerics.tails import beta_log_odds, beta_quantile

MU = Parameter("mu", "logit")


def _log_smoothstep_root(x: Floats) -> Floats:
    """Return log r, where 3r² - 2r³ is the probability with log-odds x."""
    angle = 2 / 3 * np.arcsin(np.exp(0.5 * log_expit(-np.abs(x))))
    nearer = np.sin(0.5 * angle) ** 2 + np.sqrt(0.75) * np.sin(angle)
    return np.where(x < 0, np.log(nearer), np.log1p(-nearer))


class MBUR(QuantileMargin):
    """Median-based unit Rayleigh, F = 3r² - 2r³ with r = y^(1/A), and mu its q-quantile."""

    name = "mbur"
    title = "MBUR"
    parameters = (MU,)
    support = UNIT

    def __init__(self, q: float = 0.5, link: str | None = None) -> None:
        super().__init__(q, link)
        self._log_root = float(_log_smoothstep_root(special.logit(self.q)))

    def _power(self, mu: Real) -> Real:
        return -self._log_root / softplus(-mu)

    def log_density(self, y: np.ndarray, mu: Real) -> Real:
        power, log_y = self._power(mu), np.log(y)
        log_r = power * log_y
        return np.log(6.0 * power) + log1mexp(log_r) + 2.0 * log_r - log_y

    def log_odds(self, y: np.ndarray, mu: Real) -> Real:
        log_r = self._power(mu) * np.log(y)
        return 2.0 * (log_r - log1mexp(log_r)) + np.log(2.0 / (0.5 + np.exp(log_r)) - 1.0)

    def quantile(self, x: np.ndarray, mu: Floats) -> np.ndarray:
        return np.exp(_log_smoothstep_root(x) / self._power(mu))

    def moments(self, mu: Floats) -> tuple[Floats, Floats]:
        a = 1.0 / self._power(mu)
        mean = 6 / ((2 + a) * (3 + a))
        return mean, mean**2 * a**2 * (13 + 10 * a + a**2) / (6 * (2 + 2 * a) * (3 + 2 * a))


class Kumaraswamy(QuantileMargin):
    """Kumaraswamy, F = 1 - (1 - y^shape)^b, with b such that mu is its q-quantile."""

    name = "kumaraswamy"
    title = "Kumaraswamy"
    parameters = (MU, Parameter("shape", "log", variance_power=-2))
    support = UNIT

    def _log_b(self, mu: Real, shape: Real) -> Real:
        return np.log(-np.log1p(-self.q)) - other_hazard(np.log(shape) + log_softplus(-mu))

    def log_density(self, y: np.ndarray, mu: Real, shape: Real) -> Real:
        log_b, log_y = self._log_b(mu, shape), np.log(y)
        inner = other_hazard(np.log(shape) + np.log(-log_y))
        return np.log(shape) + log_b + (shape - 1.0) * log_y + np.exp(inner) - np.exp(log_b + inner)

    def log_odds(self, y: np.ndarray, mu: Real, shape: Real) -> Real:
        return odds_of_hazard(self._log_b(mu, shape) + other_hazard(np.log(shape) + np.log(-np.log(y))))

    def quantile(self, x: np.ndarray, mu: Floats, shape: Floats) -> np.ndarray:
        return np.exp(-np.exp(other_hazard(log_softplus(x) - self._log_b(mu, shape))) / shape)

    def moments(self, mu: Floats, shape: Floats) -> tuple[Floats, Floats]:
        # The k-th moment is Γ(1 + k/shape) Γ(1 + b) / Γ(1 + b + k/shape). In logs, since b may overflow.
        log_size = softplus(self._log_b(mu, shape))
        size = np.exp(np.minimum(log_size, 300.0))
        first, second = (special.gammaln(1 + k / shape) - log_rising(size, k / shape) for k in (1, 2))
        log_square = second - 2 * log_size / shape
        return np.exp(first - log_size / shape), -np.exp(log_square) * np.expm1(2 * first - second)

    def rough_shape(self, y: np.ndarray, location: np.ndarray, average: Average) -> Sequence[Floats]:
        spread = np.log(y) - log_expit(location)
        return [
            np.minimum(1.0 / np.sqrt(average(spread**2)), 10.0 / np.abs(spread.max(axis=-1, keepdims=True)))
        ]


class Beta(Margin):
    """Beta, with mean mu and precision phi: the variance is mu (1 - mu) / (1 + phi)."""

    name = "beta"
    parameters = (MU, Parameter("phi", "log", variance_power=-1))
    support = UNIT

    def _shapes(self, mu: Real, phi: Real) -> tuple[Real, Real, Real]:
        """Return the two shapes, and the log of their beta function."""
        a, b = phi * expit(mu), phi * expit(-mu)
        return a, b, log_beta(a, b, phi)

    def _log_density(self, y: np.ndarray, a: Real, b: Real, log_area: Real) -> Real:
        return (a - 1.0) * np.log(y) + (b - 1.0) * np.log1p(-y) - log_area

    def log_density(self, y: np.ndarray, mu: Real, phi: Real) -> Real:
        return self._log_density(y, *self._shapes(mu, phi))

    def log_odds(self, y: np.ndarray, mu: Real, phi: Real) -> Real:
        return beta_log_odds(np.log(y / (1.0 - y)), *self._shapes(mu, phi))

    def observe(self, observed: Observed, params: Sequence[Real], place: bool) -> tuple[Real, Span | None]:
        if observed.lower is not None or not place:
            return super().observe(observed, params, place)
        y, shapes = observed.values, self._shapes(*params)
        return self._log_density(y, *shapes), Span.point(beta_log_odds(np.log(y / (1.0 - y)), *shapes))

    def quantile(self, x: np.ndarray, mu: Floats, phi: Floats) -> np.ndarray:
        return np.asarray(beta_quantile(x, phi * special.expit(mu), phi * special.expit(-mu)))

    def moments(self, mu: Floats, phi: Floats) -> tuple[Floats, Floats]:
        mean = special.expit(mu)
        return mean, mean * special.expit(-mu) / (1 + phi)

    def rough_shape(self, y: np.ndarray, location: np.ndarray, average: Average) -> Sequence[Floats]:
        mean = special.expit(location)
        return [np.maximum(average(mean * (1 - mean)) / average((y - mean) ** 2) - 1, 0.5)]
