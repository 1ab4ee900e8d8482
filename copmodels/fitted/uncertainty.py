"""Standard errors, intervals and p-values of any estimand: by the delta method, or from draws."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from copy import copy
from dataclasses import replace
from typing import ClassVar, Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from copmodels.arguments import checked_level
from copmodels.engine.errors import Errors, spread_out
from copmodels.engine.matrices import positive_inverse, positive_root, whitening
from copmodels.fitted.estimands import Estimand, Factors, Linear, Tangent
from copmodels.numerics.branches import quiet

COLUMNS = ["estimate", "se", "statistic", "pvalue", "lower", "upper"]
INTERVAL_COLUMNS = ["estimate", "se", "lower", "upper"]
# A value that no move of this many standard errors changes is constant. Any other that is flat is tried in so
# many directions.
FAR, PROBES = 6.0, 200
# An end that is on the wrong side by less than this share of its interval is there by rounding.
TURNED = 1e-6
# A 95% interval that is off centre by this many standard errors still covers 92%.
HARMLESS_SHIFT = 0.5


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

    def withheld(self, where: np.ndarray) -> "Interval":
        """Return the same estimates, some of them with NaN for all else."""
        return Interval(self.estimate, *np.where(where, np.nan, self[1:])) if where.any() else self

    def frame(self, index: pd.Index | Sequence[Hashable], columns: Sequence[str] = COLUMNS) -> pd.DataFrame:
        """Return a table of some of the `COLUMNS`."""
        known = self._asdict() | {"statistic": self.statistic}
        return pd.DataFrame({column: known[column] for column in columns}, index)


def critical_value(alpha: float) -> float:
    """Return the normal quantile of a two-sided interval."""
    return float(-special.ndtri(checked_level(alpha, "alpha") / 2))


def critical_values(alpha: float, df: np.ndarray) -> np.ndarray:
    """Return the t quantiles of two-sided intervals."""
    distinct, places = np.unique(df.round(8), return_inverse=True)
    return -special.stdtrit(distinct, checked_level(alpha, "alpha") / 2)[places]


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

    def of_products(self, estimand: Estimand, factors: Factors, alpha: float) -> Interval:
        """Return `interval`, for an estimand that multiplies some `factors`, as a mediated effect does."""
        return self.interval(estimand, alpha)

    def for_average(self, estimand: Estimand) -> list["Uncertainty"]:
        """Return the uncertainties whose intervals that of an average over rows must take in."""
        return [self]


class JointTest(NamedTuple):
    """Wald's statistic on the scale of a chi-square, the number of restrictions, and the p-value."""

    statistic: float
    df: int
    pvalue: float = np.nan
    denominator: float = np.inf
    """The second degrees of freedom of the F law that gives the p-value."""


def widest(tangent: Tangent, size: int) -> np.ndarray:
    """Return an estimand's slopes by all `size` coefficients."""
    return spread_out(tangent.slopes, tangent.columns, size)


class Delta(Uncertainty):
    """A normal or t distribution about the estimate, carried to an estimand along its tangent."""

    rows_at_once = 16384

    def __init__(self, coefs: np.ndarray, errors: Errors) -> None:
        self.coefs, self.errors, self.cov = coefs, errors, errors.cov

    @quiet
    def _with_coefficients(self, tangent: Tangent) -> np.ndarray:
        """Return the covariance of each value with the coefficients that it depends on."""
        return tangent.slopes @ self.cov[tangent.columns][:, tangent.columns]

    def _shift(self, tangent: Tangent) -> np.ndarray:
        return (np.zeros(len(self.coefs)) if self.errors.shift is None else self.errors.shift)[
            tangent.columns
        ]

    @quiet
    def for_average(self, estimand: Estimand) -> list[Uncertainty]:
        # The spread that a fit's sigma lacks is in its fitted lines, so a mean over the rows may have no
        # bias to take out, while a mean of quantiles has all of it.
        if self.errors.shift is None:
            return [self]
        tangent = estimand.tangent(self.coefs)
        variances = (self._with_coefficients(tangent) * tangent.slopes).sum(axis=1)
        if not np.any((tangent.slopes @ self._shift(tangent)) ** 2 > HARMLESS_SHIFT**2 * variances):
            return [self]
        unshifted = copy(self)
        unshifted.errors = replace(self.errors, shift=None)
        return [self, unshifted]

    def without_data(self, tangent: Tangent) -> Tangent:
        """Return a tangent that gets the same intervals, once all that needs the data is done."""
        return tangent._replace(exactly=None)

    @quiet
    def lacking(self, tangent: Tangent) -> np.ndarray:
        """Tell, with shape (unmeasured parts, values), what keeps each value from having an error."""
        if not self.errors.unmeasured:
            return np.zeros((0, len(tangent.slopes)), bool)
        variances = (self._with_coefficients(tangent) * tangent.slopes).sum(axis=1)
        return self.errors.lacking(self.errors.by_all(tangent.slopes, tangent.columns), variances)

    def df(self, tangent: Tangent) -> np.ndarray:
        """Return each value's degrees of freedom."""
        if not self.errors.freedoms:
            return np.full(len(tangent.slopes), np.inf)
        slopes = tangent.slopes if np.isfinite(tangent.slopes).all() else np.nan_to_num(tangent.slopes)
        return self.errors.df(self.errors.by_all(slopes, tangent.columns))

    @quiet
    def covariance(self, tangent: Tangent) -> np.ndarray:
        """Return the covariance of an estimand's values, with NaN for those that have no error."""
        matrix = self._with_coefficients(tangent) @ tangent.slopes.T
        # Beside a flat direction's huge variance, rounding can turn another's sign.
        np.fill_diagonal(matrix, np.abs(np.diag(matrix)))
        matrix[self.lacking(tangent).any(axis=0)] = np.nan
        return 0.5 * (matrix + matrix.T)

    def interval(self, estimand: Estimand, alpha: float) -> Interval:
        return self.along(estimand.tangent(self.coefs), alpha)

    @quiet
    def along(self, tangent: Tangent, alpha: float) -> Interval:
        """Return the interval of an estimand whose tangent is known."""
        shared = self._with_coefficients(tangent)
        se = np.sqrt(np.abs((shared * tangent.slopes).sum(axis=1)))
        found = self._found(tangent, shared, se, alpha)
        if tangent.moved is not None and not se.all():
            found = self._beyond_flats(tangent, found, critical_value(alpha))
        return Interval(*np.broadcast_arrays(*found)).withheld(
            self.lacking(tangent).any(axis=0) | ~np.isfinite(se)
        )

    def _ends(self, tangent: Tangent, changes: np.ndarray) -> np.ndarray:
        """Return the ends of intervals, from a pair of changes to the coefficients for each value."""
        ends = [tangent.after(change) for change in changes]
        if tangent.moved is None:
            return np.array(ends)
        lower, upper = np.fmin(*ends), np.fmax(*ends)
        # A value that turns back on the way has both ends on one side, and no known limit on the other.
        centre = tangent.value if self.errors.shift is None else tangent.after(self._shift(tangent)[None])
        slack = TURNED * (upper - lower) + 1e-9 * np.abs(centre)
        turned = [lower > centre + slack, upper < centre - slack]
        return np.where(turned, np.nan, [np.fmin(lower, tangent.value), np.fmax(upper, tangent.value)])

    def _found(self, tangent: Tangent, shared: np.ndarray, se: np.ndarray, alpha: float) -> Interval:
        shift, df = self._shift(tangent), self.df(tangent)
        # Move the coefficients the way that changes each value most, so that its ends stay in range.
        moves = np.where(se[:, None] == 0, 0.0, (critical_values(alpha, df) / se)[:, None] * shared)
        pvalue = 2 * special.stdtr(df, -np.abs((tangent.value + tangent.slopes @ shift) / se))
        lower, upper = self._ends(tangent, np.array([shift - moves, shift + moves]))
        return Interval(tangent.value, se, lower, upper, pvalue)

    def _beyond_flats(self, tangent: Tangent, found: Interval, reach: float) -> Interval:
        """Widen the interval of a value that is flat at the estimate, as past an endpoint."""
        cov, is_flat = self.cov[tangent.columns][:, tangent.columns], found.se == 0
        root = positive_root(cov) if cov.size else cov
        if not any(
            np.any(is_flat & (tangent.after(FAR * m[None]) != found.estimate)) for m in (*root.T, *-root.T)
        ):
            return found
        directions = np.random.default_rng(0).standard_normal((PROBES, len(root)))
        directions = directions / np.linalg.norm(directions, axis=1, keepdims=True) @ root.T
        values = [found.estimate, *(tangent.after(reach * direction[None]) for direction in directions)]
        lower, upper = (
            np.fmin.reduce(np.broadcast_arrays(*values)),
            np.fmax.reduce(np.broadcast_arrays(*values)),
        )
        ends = np.where(is_flat, [lower, upper], [found.lower, found.upper])
        return Interval(
            found.estimate,
            np.where(is_flat & (lower < upper), np.nan, found.se),
            ends[0],
            ends[1],
            found.pvalue,
        )

    def joint_law(self, slopes: np.ndarray, statistic: float) -> JointTest:
        """Return the law of a chi-square statistic for these combinations of all the coefficients."""
        count, white = len(slopes), whitening(slopes @ self.cov @ slopes.T).T @ slopes
        if self.errors.lacking(white, np.ones(count)).any():
            return JointTest(np.nan, count)
        noise = np.mean(1 / self.errors.df(white))
        if not noise:
            return JointTest(statistic, count, float(special.chdtrc(count, statistic)))
        # Where every entry of the covariance is estimated, the law is Hotelling's (Pustejovsky and Tipton
        # 2018).
        left = 1 / noise - (count - 1 if self.errors.is_sandwich else 0)
        if left <= 0:
            return JointTest(np.nan, count)
        return JointTest(
            statistic, count, float(special.fdtrc(count, left, statistic / count * left * noise)), left
        )

    @quiet
    def wald(self, tangent: Tangent) -> JointTest:
        """Return Wald's test that all of an estimand's values are zero."""
        cov = self.cov[tangent.columns][:, tangent.columns]
        spread = np.sqrt(np.abs(np.diag(cov))) + 1e-300
        slopes = tangent.slopes * spread
        sizes = np.linalg.norm(slopes, axis=1)
        if not (np.isfinite(sizes).all() and sizes.all()):
            return JointTest(np.nan, len(sizes))
        # Restating the hypothesis in orthogonal directions keeps its digits, and drops what it repeats.
        left, singular, directions = np.linalg.svd(slopes / sizes[:, None], full_matrices=False)
        kept, value = singular > 1e-13 * singular[0], tangent.value + tangent.slopes @ self._shift(tangent)
        gap, directions = (value / sizes) @ left[:, kept] / singular[kept], directions[kept] / spread
        statistic = float(gap @ positive_inverse(directions @ cov @ directions.T) @ gap)
        return self.joint_law(widest(Tangent(gap, directions, tangent.columns), len(self.coefs)), statistic)


class Draws(Uncertainty):
    """Draws of the coefficients, of shape (draws, coefficients), whose percentiles give the intervals.

    What the normal approximation `screen` finds that the data cannot measure gets none.

    Attributes
    ----------
    kind, interval_word : str
        What to call the draws, and their intervals.
    """

    kind: ClassVar[str]
    interval_word: ClassVar[str]
    _quantile_rule: ClassVar[Literal["weibull", "linear"]]

    def __init__(self, coefs: np.ndarray, draws: np.ndarray, screen: Delta) -> None:
        self.coefs, self.draws, self.rows_at_once = coefs, draws, max(200_000 // len(draws), 1)
        self._screen = Delta(coefs, screen.errors)

    def _screened(self, found: Interval, estimand: Estimand) -> Interval:
        if not self._screen.errors.unmeasured:
            return found
        return found.withheld(np.asarray(self._screen.lacking(estimand.tangent(self.coefs)).any(axis=0)))

    def values(self, estimand: Estimand) -> np.ndarray:
        """Return an estimand in each draw."""
        return estimand.at(self.draws)

    @quiet
    def quantiles(self, values: np.ndarray, levels: Sequence[float] | np.ndarray) -> np.ndarray:
        """Return quantiles of an estimand's `values`, along the first axis."""
        # Sorting is several times quicker than NumPy's own selection of a few values.
        ordered = np.sort(values, axis=0)
        places = np.quantile(np.arange(len(values)), levels, method=self._quantile_rule)
        below, above = ordered[np.floor(places).astype(int)], ordered[np.ceil(places).astype(int)]
        between = np.where(below == above, below, below + ((above - below).T * (places % 1)).T)
        return np.where(np.isnan(ordered[-1]), np.nan, between)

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
        return self._screened(
            self.about(estimand.at(self.coefs[None])[0], self.values(estimand), alpha), estimand
        )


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

    @quiet
    def summary_of_draws(self, values: np.ndarray, alpha: float) -> Interval:
        """Return `summarised`, screened by the line that best fits the values to the draws."""
        found = self.summarised(values, alpha)
        if not self._screen.errors.unmeasured:
            return found
        slopes = np.linalg.lstsq(
            self.draws - self.coefs, np.nan_to_num(values - found.estimate, posinf=0, neginf=0)
        )[0].T
        return self._screened(found, Linear(slopes))

    def summary(self, estimand: Estimand, alpha: float) -> Interval:
        return self._screened(self.summarised(self.values(estimand), alpha), estimand)
