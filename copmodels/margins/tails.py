"""Margins for extremes and lopsided tails."""

from collections.abc import Sequence
from math import isfinite, log
from numbers import Real as Number
from typing import Any

import numpy as np

from copmodels.errors import DataError, InputError
from copmodels.margins.base import Average, Margin, Observed, Ratio
from copmodels.margins.real import MU, SIGMA, LocationScale, Normal, StudentT
from copmodels.margins.support import Support
from copmodels.numerics.branches import where
from copmodels.numerics.jet import Floats, Real, value_of
from copmodels.numerics.log_gamma import log_gamma_density, log_gamma_odds, log_gamma_score
from copmodels.numerics.parameters import Parameter, Reduction
from copmodels.numerics.special import grown, log1p_ratio, log_expit, odds_of_hazard, softplus
from copmodels.numerics.tails import log_odds_of, t_log_kernel, t_log_odds, t_score

# Values plainly start above 0 if they start this many times further up than the lowest few lie apart.
WIDEST_GAP, LOWEST = 25, 12


class GPD(Margin):
    """Generalised Pareto, for the values above a threshold, with scale sigma and shape xi.

    Parameters
    ----------
    threshold : float, optional
        By default 0, for responses that are excesses already.
    link : str, optional
        The link of sigma.
    """

    name = "gpd"
    title = "generalised Pareto"
    parameters = (Parameter("sigma", "log"), Parameter("xi"))
    ratios = {"log": Ratio("ratio of excesses")}
    is_of_extremes = True

    def __init__(self, threshold: float | None = None, link: str | None = None) -> None:
        super().__init__(link)
        self._is_stated, threshold = threshold is not None, 0.0 if threshold is None else threshold
        if isinstance(threshold, bool) or not isinstance(threshold, Number) or not isfinite(threshold):
            raise InputError(
                f"threshold must be one finite number, not {threshold!r}.",
                "For one that varies, model the excess over it, as in I(y - u) ~ x.",
            )
        self.threshold: float = float(threshold)
        self.support = Support(self.threshold)

    @property
    def options(self) -> dict[str, Any]:
        return super().options | {"threshold": self.threshold}

    @property
    def label(self) -> str:
        return f"{self.name} (above {self.threshold:g}, {self.options['link']} link)"

    def for_response(self, name: str, observed: Observed, levels: Sequence[object] | None) -> Margin:
        under = observed.values <= self.threshold
        if levels is None and observed.lower is None and under.any():
            raise DataError(
                f"The gpd margin describes only values above its threshold, {self.threshold:g}, and "
                f"{under.sum()} of the {under.size} rows of {name!r} are not.",
                f"Keep the others, as in subset=data[{name!r}] > {self.threshold:g}. "
                "cm.margins.get('gpd', threshold=) sets the threshold.",
            )
        lowest = np.unique(observed.values)[:LOWEST]
        if not self._is_stated and len(lowest) > 1 and lowest[0] > WIDEST_GAP * np.diff(lowest).mean():
            raise DataError(
                f"The gpd margin is densest at its threshold, by default 0, but {name!r} starts at "
                f"{lowest[0]:g}.",
                "Give the threshold that chose these rows, as in cm.margins.get('gpd', threshold=).",
            )
        return super().for_response(name, observed, levels)

    def log_density(self, y: np.ndarray, sigma: Real, xi: Real) -> Real:
        z = (y - self.threshold) / sigma
        inside = -(1.0 + xi) * z * log1p_ratio(xi * z) - np.log(sigma)
        return where(value_of(xi) * value_of(z) <= -1, -np.inf, inside)

    def log_odds(self, y: np.ndarray, sigma: Real, xi: Real) -> Real:
        z = (y - self.threshold) / sigma
        inside = odds_of_hazard(np.log(z * log1p_ratio(xi * z)))
        return where(value_of(xi) * value_of(z) <= -1, np.inf, inside)

    def quantile(self, x: np.ndarray, sigma: Floats, xi: Floats) -> np.ndarray:
        return self.threshold + sigma * grown(softplus(x), xi)

    def moments(self, sigma: Floats, xi: Floats) -> tuple[Floats, Floats]:
        excess = np.where(xi < 1, np.divide(sigma, 1 - xi), np.inf)
        return self.threshold + excess, np.where(xi < 0.5, excess**2 / (1 - 2 * xi), np.inf)

    def rough_location(self, y: np.ndarray) -> np.ndarray:
        excess = y - self.threshold
        # The log of a tiny excess would drag the line down.
        return 0.8 * excess + 0.4 * np.median(excess, axis=-1, keepdims=True)

    def rough_shape(self, y: np.ndarray, location: np.ndarray, average: Average) -> Sequence[Floats]:
        return [0.1]


class Pearson3(LocationScale):
    """Pearson's type III: a shifted or reflected gamma with mean mu, standard deviation sigma and skew."""

    name = "pearson3"
    title = "Pearson III"
    parameters = (MU, SIGMA, Parameter("skew"))
    starting_shape = (0.0,)
    is_of_extremes = True

    def reductions(self) -> list[Reduction[Margin]]:
        return [Reduction("skew", 0.0, Normal(**self.options))]

    def standard_log_density(self, z: Real, skew: Real) -> Real:
        kappa = 0.5 * skew
        log_gamma = z * log1p_ratio(kappa * z)
        inside = log_gamma_density(log_gamma, kappa) - kappa * log_gamma
        return where(value_of(kappa) * value_of(z) <= -1, -np.inf, inside)

    def standard_log_odds(self, z: Real, skew: Real) -> Real:
        kappa = 0.5 * skew
        is_outside = value_of(kappa) * value_of(z) <= -1
        within = where(is_outside, 0.0, z)
        inside = log_gamma_odds(within * log1p_ratio(kappa * within), kappa)
        return where(is_outside, np.copysign(np.inf, value_of(z)), inside)

    def standard_quantile(self, x: np.ndarray, skew: Floats) -> np.ndarray:
        return grown(log_gamma_score(x, 0.5 * skew), 0.5 * skew)

    def standard_moments(self, skew: Floats) -> tuple[Floats, Floats]:
        return 0.0 * skew, 1.0


class SkewT(StudentT):
    """The t law of Fernández and Steel, stretched by skew above its mode mu and shrunk by it below."""

    name = "skew_t"
    parameters = (
        MU,
        SIGMA,
        Parameter("df", "log", above="two halves of normal laws"),
        Parameter("skew", "log"),
    )
    starting_shape = (6.0, 1.0)

    def reductions(self) -> list[Reduction[Margin]]:
        return [Reduction("skew", 0.0, StudentT(**self.options))]

    def standard_log_density(self, z: Real, df: Real, skew: Real) -> Real:
        side = np.where(value_of(z) < 0, -1.0, 1.0)
        symmetric = z * np.exp(np.log(skew) * -side)
        return super().standard_log_density(symmetric, df) - np.log(0.5 * (skew + 1.0 / skew))

    def standard_log_odds(self, z: Real, df: Real, skew: Real) -> Real:
        side = np.where(value_of(z) < 0, -1.0, 1.0)
        stretch = np.log(skew) * side
        log_tail = log(2) + log_expit(2.0 * stretch) + log_expit(t_log_odds(z * -side * np.exp(-stretch), df))
        return log_odds_of(log_tail) * -side

    def standard_quantile(self, x: np.ndarray, df: Floats, skew: Floats) -> np.ndarray:
        side = np.where(x < -2.0 * np.log(skew), -1.0, 1.0)
        stretch = np.log(skew) * side
        log_tail = log_expit(-side * x) - log(2) - log_expit(2.0 * stretch)
        return -side * np.exp(stretch) * t_score(log_odds_of(log_tail), df)

    def standard_moments(self, df: Floats, skew: Floats) -> tuple[Floats, Floats]:
        absolute = 2 * np.exp(t_log_kernel(0.0, df)) * np.divide(df, df - 1)
        mean = np.where(df > 1, absolute * (skew - 1 / skew), np.nan)
        square = np.divide(df, df - 2) * (skew**2 - 1 + skew**-2.0)
        return mean, np.where(df > 2, square - mean**2, np.inf)
