"""Standard errors, intervals and p-values of any estimand: by the delta method, or from draws."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import ClassVar, Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from copmodels.arguments import checked_level
from copmodels.engine.matrices import positive_inverse
from copmodels.fitted.estimands import Estimand, Tangent
from copmodels.numerics.branches import quiet

COLUMNS = ["estimate", "se", "statistic", "pvalue", "lower", "upper"]
INTERVAL_COLUMNS = ["estimate", "se", "lower", "upper"]


class Interval(NamedTuple):
    """Some estimates, with their standard errors, the ends of their intervals, and p-values for zero."""

    estimate: np.ndarray
    se: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    pvalue: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Interval"]) -> "Interval":
        """Return several laid end to end."""
        return cls(*np.hstack([np.empty((len(cls._fields), 0)), *parts]))

    @property
    @quiet
    def statistic(self) -> np.ndarray:
        """The estimates over their errors."""
        return self.estimate / self.se

    def frame(self, index: pd.Index | Sequence[Hashable], columns: Sequence[str] = COLUMNS) -> pd.DataFrame:
        """Return a table of some of the `COLUMNS`."""
        known = self._asdict() | {"statistic": self.statistic}
        return pd.DataFrame({column: known[column] for column in columns}, index)


def critical_value(alpha: float) -> float:
    """Return the normal quantile of a two-sided interval."""
    return float(-special.ndtri(checked_level(alpha, "alpha") / 2))


class Uncertainty(ABC):
    """What is known of the standardised coefficients, whose estimate is `coefs`.

    Attributes
    ----------
    rows_at_once : int
        How many rows' values to ask for in one estimand, which bounds memory.
    """

    coefs: np.ndarray
    rows_at_once: int

    @abstractmethod
    def interval(self, estimand: Estimand, alpha: float) -> Interval:
        """Return an estimand's value at `coefs`, with its error, interval and p-value."""

    def summary(self, estimand: Estimand, alpha: float) -> Interval:
        """Return `interval`, with the best estimate of the estimand itself."""
        return self.interval(estimand, alpha)


class Delta(Uncertainty):
    """A normal distribution about the estimate, carried to an estimand along its tangent."""

    rows_at_once = 16384

    def __init__(self, coefs: np.ndarray, cov: np.ndarray) -> None:
        self.coefs, self.cov = coefs, cov

    def _with_coefficients(self, tangent: Tangent) -> np.ndarray:
        """Return the covariance of each value with the coefficients that it depends on."""
        return tangent.slopes @ self.cov[tangent.columns][:, tangent.columns]

    def covariance(self, tangent: Tangent) -> np.ndarray:
        """Return the covariance of an estimand's values."""
        matrix = self._with_coefficients(tangent) @ tangent.slopes.T
        # Beside a flat direction's huge variance, rounding can turn another's sign.
        np.fill_diagonal(matrix, np.abs(np.diag(matrix)))
        return 0.5 * (matrix + matrix.T)

    def interval(self, estimand: Estimand, alpha: float) -> Interval:
        return self.along(estimand.tangent(self.coefs), alpha)

    @quiet
    def along(self, tangent: Tangent, alpha: float) -> Interval:
        """Return the interval of an estimand whose tangent is known."""
        value, reach, shared = tangent.value, critical_value(alpha), self._with_coefficients(tangent)
        se = np.sqrt(np.abs((shared * tangent.slopes).sum(axis=1)))
        lower, upper = value - reach * se, value + reach * se
        if tangent.moved is not None:
            # Move the coefficients the way that changes each value most, so that its ends stay in range.
            shifts = np.nan_to_num(reach * shared / se[:, None])
            lower, upper = np.fmin(tangent.moved(-shifts), value), np.fmax(tangent.moved(shifts), value)
        return Interval(*np.broadcast_arrays(value, se, lower, upper, 2 * special.ndtr(-np.abs(value / se))))

    def wald(self, tangent: Tangent) -> tuple[float, int]:
        """Return Wald's statistic that all of an estimand's values are zero, and its degrees of freedom."""
        cov = self.cov[tangent.columns][:, tangent.columns]
        spread = np.sqrt(np.abs(np.diag(cov))) + 1e-300
        slopes = tangent.slopes * spread
        sizes = np.linalg.norm(slopes, axis=1)
        if not np.isfinite(sizes).all():
            return np.nan, len(sizes)
        # Restating the hypothesis in orthogonal directions keeps its digits, and drops what it repeats.
        left, singular, directions = np.linalg.svd(slopes / sizes[:, None], full_matrices=False)
        kept = singular > 1e-13 * singular[0]
        gap, directions = (tangent.value / sizes) @ left[:, kept] / singular[kept], directions[kept] / spread
        return float(gap @ positive_inverse(directions @ cov @ directions.T) @ gap), int(kept.sum())


class Draws(Uncertainty):
    """Draws of the coefficients, of shape (draws, coefficients), whose percentiles give the intervals.

    Attributes
    ----------
    kind, interval_word : str
        What to call the draws, and their intervals.
    """

    kind: ClassVar[str]
    interval_word: ClassVar[str]
    _quantile_rule: ClassVar[Literal["weibull", "linear"]]

    def __init__(self, coefs: np.ndarray, draws: np.ndarray) -> None:
        self.coefs, self.draws, self.rows_at_once = coefs, draws, 200_000 // len(draws)

    def values(self, estimand: Estimand) -> np.ndarray:
        """Return an estimand in each draw."""
        return estimand.at(self.draws)

    def quantiles(self, values: np.ndarray, levels: Sequence[float] | np.ndarray) -> np.ndarray:
        """Return quantiles of an estimand's `values`, along the first axis."""
        return np.quantile(values, levels, axis=0, method=self._quantile_rule)

    @quiet
    def about(self, estimate: np.ndarray, values: np.ndarray, alpha: float) -> Interval:
        """Return the interval of an estimand whose `values` in the draws are known.

        The p-value is the level at which the interval reaches zero. An estimand that is fixed there has none.
        """
        tail = checked_level(alpha, "alpha") / 2
        beyond = np.minimum(np.sum(values <= 0, axis=0), np.sum(values >= 0, axis=0))
        pvalue = np.where(values.any(axis=0), np.minimum(2 * (1 + beyond) / (1 + len(values)), 1.0), np.nan)
        found = values.std(axis=0, ddof=1), *self.quantiles(values, [tail, 1 - tail]), pvalue
        return Interval(estimate, *np.where(np.isnan(estimate), np.nan, found))

    def interval(self, estimand: Estimand, alpha: float) -> Interval:
        return self.about(estimand.at(self.coefs[None])[0], self.values(estimand), alpha)


class BootstrapDraws(Draws):
    """Refits to resampled data. The k-th of B is at level k / (B + 1), as in a bootstrap test."""

    kind = interval_word = "bootstrap"
    _quantile_rule = "weibull"


class PosteriorDraws(Draws):
    """Draws from a posterior. Their quantiles are those that pandas and ArviZ give."""

    kind, interval_word = "posterior", "credible"
    _quantile_rule = "linear"

    @quiet
    def summarised(self, values: np.ndarray, alpha: float) -> Interval:
        """Return the posterior mean and the interval of an estimand whose `values` are known."""
        return self.about(values.mean(axis=0), values, alpha)

    def summary(self, estimand: Estimand, alpha: float) -> Interval:
        return self.summarised(self.values(estimand), alpha)
