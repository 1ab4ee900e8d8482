"""Adding to an interval an error that the coefficients do not carry."""

import numpy as np
from scipy import special

from copmodels.fitted.uncertainty import Interval
from copmodels.numerics.branches import quiet
from copmodels.numerics.jet import Floats


@quiet
def widened(found: Interval, reaches: Floats, se: Floats, correlation: float = 0.0) -> Interval:
    """Return an interval with a further error `se`, which alone `reaches` so far below and above.

    The distances to each end add as errors do (Zou and Donner 2008).
    """

    def added(own: np.ndarray, further: Floats) -> np.ndarray:
        return np.sqrt((own + correlation * further) ** 2 + (1 - correlation**2) * further**2)

    before = np.array([found.estimate - found.lower, found.upper - found.estimate])
    after = added(before, reaches)
    # The p-value follows the interval's reach towards zero.
    kept = np.nan_to_num(np.where(found.estimate > 0, *np.abs(before / after)), nan=1.0)
    pvalue = 2 * special.ndtr(special.ndtri(found.pvalue / 2) * kept)
    return Interval(
        found.estimate, added(found.se, se), found.estimate - after[0], found.estimate + after[1], pvalue
    )


def within(found: Interval, least: float, most: float) -> Interval:
    """Return an interval whose ends stay in the range that its estimand has."""
    return found._replace(lower=np.maximum(found.lower, least), upper=np.minimum(found.upper, most))
