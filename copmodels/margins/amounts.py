"""Margins for positive amounts with a second shape, which sets one tail apart from the other."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from copmodels.margins.base import Average, Margin
from copmodels.margins.positive import Fisk, LogLocationScale, LogNormal, OnLogs, Weibull
from copmodels.margins.real import MU, SIGMA, LocationScale
from copmodels.numerics.jet import Floats, Real
from copmodels.numerics.log_gamma import log_gamma_density, log_gamma_odds, log_gamma_score
from copmodels.numerics.parameters import Parameter, Reduction
from copmodels.numerics.special import log_softplus, odds_of_hazard, softplus
from copmodels.numerics.stirling import log_rising


class _LogBurr(LocationScale):
    """The logarithm of a Singh-Maddala variable or, if `side` is -1, of its reciprocal."""

    def __init__(self, side: float) -> None:
        self.side = side

    def standard_log_density(self, z: Real, k: Real) -> Real:
        z = self.side * z
        return z - (k + 1.0) * softplus(z - np.log(k))

    def standard_log_odds(self, z: Real, k: Real) -> Real:
        log_k = np.log(k)
        return self.side * odds_of_hazard(log_k + log_softplus(self.side * z - log_k))

    def standard_quantile(self, x: np.ndarray, k: Floats) -> np.ndarray:
        return self.side * (np.log(k) + odds_of_hazard(log_softplus(self.side * x) - np.log(k)))


class SinghMaddala(LogLocationScale):
    """Singh-Maddala, or Burr XII, with survival function (1 + (y / scale)^shape / shape2)^-shape2."""

    name = "singh_maddala"
    title = "Singh-Maddala"
    parameters = (*Fisk.parameters, Parameter("shape2", "log", above="a Weibull margin"))
    on_logs: _LogBurr = _LogBurr(1.0)

    def reductions(self) -> list[Reduction[Margin]]:
        return [
            Reduction("shape2", 0.0, Fisk(**self.options)),
            Reduction("shape2", np.inf, Weibull(**self.options)),
        ]

    def moments(self, scale: Floats, shape: Floats, shape2: Floats) -> tuple[Floats, Floats]:
        def moment(order: int) -> np.ndarray:
            step = self.on_logs.side * order / shape
            value = scale**order * np.exp(special.gammaln(1.0 + step) + log_rising(shape2, -step))
            return np.where((step > -1) & (step < shape2), value, np.inf)

        mean, square = moment(1), moment(2)
        return mean, np.where(square == np.inf, np.inf, square - mean**2)

    def rough_shape(self, y: np.ndarray, location: np.ndarray, average: Average) -> Sequence[Floats]:
        return [*Fisk().rough_shape(y, location, average), 1.0]


class Dagum(SinghMaddala):
    """Dagum, or Burr III, with distribution function (1 + (y / scale)^-shape / shape2)^-shape2."""

    name = "dagum"
    title = "Dagum"
    parameters = (*Fisk.parameters, Parameter("shape2", "log", above="a Fréchet distribution"))
    on_logs = _LogBurr(-1.0)

    def reductions(self) -> list[Reduction[Margin]]:
        return [Reduction("shape2", 0.0, Fisk(**self.options))]


class _LogGamma(LocationScale):
    """The logarithm of a generalised gamma variable."""

    def standard_log_density(self, z: Real, kappa: Real) -> Real:
        return log_gamma_density(z, kappa)

    def standard_log_odds(self, z: Real, kappa: Real) -> Real:
        return log_gamma_odds(z, kappa)

    def standard_quantile(self, x: np.ndarray, kappa: Floats) -> np.ndarray:
        return log_gamma_score(x, kappa)


class GeneralizedGamma(OnLogs):
    """Generalised gamma, in the form of Prentice (1974): its logarithm has location mu and scale sigma.

    It is lognormal where kappa is 0, Weibull where kappa is 1, and gamma where kappa equals sigma.
    """

    name = "generalized_gamma"
    title = "generalised gamma"
    parameters = (MU, SIGMA, Parameter("kappa"))
    on_logs = _LogGamma()

    def reductions(self) -> list[Reduction[Margin]]:
        return [Reduction("kappa", 0.0, LogNormal(**self.options))]

    def moments(self, mu: Floats, sigma: Floats, kappa: Floats) -> tuple[Floats, Floats]:
        # Nearer to zero than this, rounding would cost more than the change does.
        kappa = np.copysign(np.maximum(np.abs(kappa), 1e-8), kappa)
        first, second = (log_rising(kappa**-2.0, order * sigma / kappa) for order in (1, 2))
        mean = np.where(sigma * kappa <= -1, np.inf, np.exp(mu + first))
        return mean, np.where(sigma * kappa <= -0.5, np.inf, mean**2 * np.expm1(second - 2.0 * first))

    def rough_shape(self, y: np.ndarray, location: np.ndarray, average: Average) -> Sequence[Floats]:
        return [*LogNormal().rough_shape(y, location, average), 0.0]
