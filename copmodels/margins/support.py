"""The values that a margin allows, and what to tell a user whose data lie elsewhere."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from scipy import special

from copmodels.errors import DataError
from copmodels.numerics.jet import Floats

INF = float("inf")
AT_TIME_ZERO = (
    "An event at time 0 came within the first unit of time: give those rows half a unit, such as 0.5 "
    "for days, or write the response as interval(lo, hi), with 0 and one unit as their ends. For amounts "
    "that are truly zero, drop the censoring and use a margin such as 'hurdle_gamma'."
)
Values = TypeVar("Values", float, np.ndarray)


@dataclass(frozen=True)
class Support:
    """An open interval, or the whole numbers of a closed one if `discrete`."""

    low: float = -INF
    high: float = INF
    discrete: bool = False

    @property
    def member(self) -> float:
        """Some value inside."""
        return self.low if self.discrete else float(self.from_line(0.0))

    def contains(self, y: np.ndarray) -> np.ndarray:
        if self.discrete:
            return (y >= self.low) & (y <= self.high) & (y == np.floor(y)) & (y < INF)
        return (y > self.low) & (y < self.high)

    def has_none_below(self, y: np.ndarray) -> np.ndarray:
        """Tell where P(Y <= y) is zero."""
        return y < self.low if self.discrete else y <= self.low

    def from_line(self, s: Values) -> Values:
        """Map the real line onto the interval."""
        if self.low == -INF:
            return np.sinh(s) if self.high == INF else self.high - np.exp(-s)
        return self.low + (np.exp(s) if self.high == INF else (self.high - self.low) * special.expit(s))

    def clip(self, y: np.ndarray, x: Floats) -> np.ndarray:
        """Keep quantiles at finite log-odds `x` inside, and put those at infinite ones on the ends."""
        if self.discrete:
            return np.clip(y, self.low, self.high)
        inside = np.clip(y, np.nextafter(self.low, INF) + 1e-300, np.nextafter(self.high, -INF))
        return np.where(
            np.isinf(x) & np.isnan(y), np.where(x < 0, self.low, self.high), np.where(np.isinf(x), y, inside)
        )

    def check(
        self,
        margin: str,
        response: str,
        values: np.ndarray,
        levels: Sequence[object] | None = None,
        lower: np.ndarray | None = None,
        upper: np.ndarray | None = None,
    ) -> None:
        """Raise a `DataError` that names a remedy, unless the response suits the margin."""
        if levels is not None and not (self.discrete and self.high < INF):
            remedy = "'bernoulli'" if len(levels) == 2 else "'ordinal', if they are ordered"
            raise DataError(
                f"The response {response!r} has {len(levels)} categories, but the {margin} margin needs "
                f"numbers. Use the margin {remedy}. If they are value labels of numbers, read the file with "
                "convert_categoricals=False."
            )
        wrong = ~self.contains(values)
        if lower is not None and upper is not None:
            if self.discrete:
                raise DataError(f"The response {response!r} is censored, which needs a continuous margin.")
            empty = (upper <= self.low) | (lower >= self.high)
            wrong = np.where(lower == upper, wrong, empty)
        if wrong.any():
            at_zero = lower is not None and self == POSITIVE and not values[wrong].any()
            raise DataError(
                f"The {margin} margin needs {self._description()}, but {wrong.sum()} of the {wrong.size} "
                f"rows of {response!r} are not (such as {values[wrong][0]:g}). "
                + (AT_TIME_ZERO if at_zero else self._remedy(margin, response, values, values[wrong]))
            )

    def _description(self) -> str:
        kind = "whole numbers" if self.discrete else "values"
        if self.high == INF:
            return f"{kind} of {self.low:g} or more" if self.discrete else f"{kind} above {self.low:g}"
        return f"{kind} {'' if self.discrete else 'strictly '}between {self.low:g} and {self.high:g}"

    def _remedy(self, margin: str, response: str, values: np.ndarray, wrong: np.ndarray) -> str:
        ends = [word for end, word in ((0, "zero"), (1, "one")) if np.any(wrong == end)]
        if np.isin(values, (0, 1)).all():
            return "For a response of zeros and ones, use the margin 'bernoulli'."
        if len(np.unique(values)) == 2:
            return f"For two values, use the margin 'bernoulli' on I({response} == {values.max():g})."
        if not self.discrete and np.isin(wrong, (0, 1)).all():
            inflated = f"'{'_'.join(ends)}_inflated_{margin}'" + (
                ", or 'tweedie'" if self == POSITIVE else ""
            )
            return f"To give those values a probability, use the margin {inflated}."
        if len(wrong) < 0.05 * len(values) and values.min() >= 0:
            return "Check those rows, which may be totals or slips, or use another margin."
        if self == UNIT and values.min() >= 0 and values.max() <= 100:
            return f"If they are percentages, write I({response} / 100)."
        if values.min() < 0:
            return "For negative values, use a margin on the whole line, such as 'normal' or 't'."
        if np.all(values == np.floor(values)):
            return "Use 'poisson' or 'negbin' for counts, or 'ordinal' for ordered categories."
        return "For amounts, use a margin such as 'gamma' or 'lognormal'; for proportions, 'beta'."


REAL = Support()
POSITIVE = Support(0.0)
UNIT = Support(0.0, 1.0)
COUNTS = Support(0.0, INF, discrete=True)
