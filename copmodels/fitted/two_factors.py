"""The distribution of a product of two estimates (MacKinnon, Lockwood and Williams 2004).

Given one factor, the product rises or falls with the other. So its distribution is one integral.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special

# The normal scores of the second factor, which the integral runs over.
NODES = np.linspace(-7.0, 7.0, 2800)
WEIGHTS = special.softmax(-(NODES**2) / 2)


class TwoFactors(NamedTuple):
    """The law of ``centre + a + b + cross · a · b``.

    The changes a and b are `first` and `second` at the normal scores `first_scores` and `second_scores`,
    which have some `correlation`. The first rises with its score.
    """

    centre: float
    first: np.ndarray
    first_scores: np.ndarray
    second: np.ndarray
    second_scores: np.ndarray
    cross: float
    correlation: float

    def summary(self, alpha: float) -> tuple[float, float, float]:
        """Return the ends of the central interval, and the level at which that reaches zero."""
        second = np.interp(NODES, self.second_scores, self.second)
        levels, slopes = self.centre + second, 1 + self.cross * second
        signs = np.sign(slopes) / np.sqrt(1 - self.correlation**2)

        def beyond(value: float, side: int) -> float:
            scores = np.interp((value - levels) / slopes, self.first, self.first_scores, -np.inf, np.inf)
            return WEIGHTS @ special.ndtr(side * signs * (self.correlation * NODES - scores))

        reach = 1.01 * np.abs(levels + slopes * self.first[[0, -1], None]).max()
        lower, upper = (
            optimize.brentq(lambda x, side: beyond(x, side) - alpha / 2, -reach, reach, side, 1e-12 * reach)
            for side in (-1, 1)
        )
        return lower, upper, min(2 * beyond(0.0, -1), 2 * beyond(0.0, 1), 1.0)
