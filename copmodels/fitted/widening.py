"""Adding to an interval an error that the coefficients do not carry."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from copmodels.fitted.uncertainty import Interval
from copmodels.numerics.branches import quiet
from copmodels.numerics.jet import Floats


@quiet
def widened(
    found: Interval, reaches: Floats, se: Floats, correlation: float = 0.0, critical: Floats | None = None
) -> Interval:
    """Return an interval with a further error `se`, which alone `reaches` so far below and above.

    The distances to each end add as errors do (Zou and Donner 2008). `critical` is the normal quantile of
    the interval's level, where the reaches are not that many errors.
    """

    def added(own: np.ndarray, further: Floats) -> np.ndarray:
        return np.sqrt((own + correlation * further) ** 2 + (1 - correlation**2) * further**2)

    before = np.array([found.estimate - found.lower, found.upper - found.estimate])
    after = added(before, reaches)
    # The p-value gives the reach towards zero that it stands for, which is then added to in the same way.
    reaches = np.broadcast_to(reaches, before.shape)
    critical = np.sqrt(np.mean(reaches**2, axis=0)) / se if critical is None else critical
    size, towards = critical * np.abs(found.estimate), np.where(found.estimate > 0, reaches[0], reaches[1])
    score = size / added(size / -special.ndtri(found.pvalue / 2), towards)
    pvalue = np.fmax(found.pvalue, 2 * special.ndtr(-score))
    return Interval(
        found.estimate, added(found.se, se), found.estimate - after[0], found.estimate + after[1], pvalue
    )


def spanning(intervals: Sequence[Interval]) -> Interval:
    """Return the interval that takes in several of one estimate, with the largest of their p-values."""
    _, _, lower, upper, pvalue = np.swapaxes(intervals, 0, 1)
    return intervals[0]._replace(lower=lower.min(axis=0), upper=upper.max(axis=0), pvalue=pvalue.max(axis=0))


def within(found: Interval, least: float, most: Floats) -> Interval:
    """Return an interval whose ends stay in the range that its estimand has."""
    return found._replace(lower=np.maximum(found.lower, least), upper=np.minimum(found.upper, most))
