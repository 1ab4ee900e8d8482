"""The Tweedie margin, for amounts that are often zero."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from copmodels.errors import DataError
from copmodels.margins.base import Average, Margin, Observed
from copmodels.margins.positive import MEAN, MEAN_RATIOS
from copmodels.margins.support import AT_TIME_ZERO, POSITIVE
from copmodels.numerics.branches import patch, where
from copmodels.numerics.jet import Floats, Real, chain
from copmodels.numerics.parameters import Parameter
from copmodels.numerics.quadrature import blockwise
from copmodels.numerics.roots import invert
from copmodels.numerics.span import Span
from copmodels.numerics.tails import log_odds_of
from copmodels.numerics.tweedie import compound_log_density, compound_log_odds


def _compound(y: np.ndarray, mu: Real, phi: Real, power: Real) -> tuple[Real, Real, Real]:
    """Return the log of y in the scale of one amount, the log of the mean count, and an amount's shape."""
    log_mu, above, below = np.log(mu), power - 1.0, 2.0 - power
    log_x = np.log(y) - (above * log_mu + np.log(phi * above))
    return log_x, below * log_mu - np.log(phi * below), below / above


class Tweedie(Margin):
    """A Poisson number of gamma amounts, with mean mu and variance phi · mu^power. It can be zero."""

    name = "tweedie"
    title = "Tweedie"
    parameters = (
        MEAN,
        Parameter("phi", "log", variance_power=1),
        Parameter("power", "power", below="nearly a multiple of a count", above="nearly a gamma margin"),
    )
    support = POSITIVE
    ratios = MEAN_RATIOS
    at = (0,)

    @property
    def is_continuous(self) -> bool:
        return False

    def allows(self, y: np.ndarray) -> np.ndarray:
        return self.support.contains(y) | (y == 0)

    def for_response(self, name: str, observed: Observed, levels: Sequence[object] | None) -> Margin:
        y = observed.values
        if observed.lower is not None:
            raise DataError(
                f"The response {name!r} is censored, so it cannot also have the tweedie margin's mass at "
                f"zero. Use a continuous margin. {AT_TIME_ZERO}"
            )
        if y.min() < 0:
            raise DataError(
                f"The tweedie margin needs values of 0 or more, but {np.sum(y < 0)} of the {y.size} rows of "
                f"{name!r} are negative. Use a margin on the whole line, such as 'normal' or 't'."
            )
        self.support.check(self.name, name, y[y != 0], levels)
        return self

    def log_density(self, y: np.ndarray, *params: Real) -> Real:
        amount = np.where(y == 0, np.nanmax(y, initial=1e-300), y)
        log_x, log_count, shape = _compound(amount, *params)
        # The series is needed for the amounts alone, so zeros take a value that keeps it short.
        density = compound_log_density(log_x * (y != 0), log_count, shape) - np.log(amount)
        return where(y == 0, -np.exp(log_count), density)

    def log_density_anywhere(self, y: np.ndarray, *params: Real) -> Real:
        inside = self.allows(y) | np.isnan(y)
        return where(inside, self.log_density(np.where(inside, y, 0.0), *params), -np.inf)

    def log_odds(self, y: np.ndarray, *params: Real) -> Real:
        log_x, log_count, shape = _compound(np.where(y == 0, 1.0, y), *params)
        odds = chain(compound_log_odds, log_x * (y != 0), log_count, shape)
        return patch(odds, y == 0, lambda log_count: log_odds_of(-np.exp(log_count)), log_count)

    def log_odds_anywhere(self, y: np.ndarray, *params: Real) -> Real:
        outside = (y < 0) | (y == np.inf)
        return where(outside, np.copysign(np.inf, y), self.log_odds(np.where(outside, 0.0, y), *params))

    def span(self, y: np.ndarray, *params: Real) -> Span:
        edge = self.log_odds(y, *params)
        return Span(edge, edge, open_below=y == 0, exact=y != 0)

    def quantile(self, x: np.ndarray, *params: Floats) -> np.ndarray:
        def block(x: np.ndarray, *params: np.ndarray) -> np.ndarray:
            log_unit, log_count, shape = _compound(np.ones(()), *params)
            zero = log_odds_of(-np.exp(log_count))
            # The search starts from the gamma law that has the moments of the amounts above zero.
            some, count = -np.expm1(-np.exp(log_count)), np.exp(log_count)
            mean = count * shape / some
            scale = (1.0 + shape + count * shape) - mean
            above = np.clip(special.expit(-x) / some, 1e-300, 1 - 1e-12)
            start = np.log(scale * special.gammainccinv(mean / scale, above) + 1e-300)
            # The probability of zero itself must not round past that step.
            target = np.where(x <= zero + 1e-12 * (1.0 + np.abs(zero)), -np.inf, x)
            return np.exp(invert(compound_log_odds, target, log_count, shape, start=start) - log_unit)

        return blockwise(block, x, *params)

    value_at = quantile

    def moments(self, mu: Floats, phi: Floats, power: Floats) -> tuple[Floats, Floats]:
        return mu, phi * mu**power

    def rough_location(self, y: np.ndarray) -> np.ndarray:
        # Halfway to the mean, the logs of amounts and of zeros average about the log of the mean.
        return 0.55 * (y + y.mean(axis=-1, keepdims=True))

    def rough_shape(self, y: np.ndarray, location: np.ndarray, average: Average) -> Sequence[Floats]:
        return [average((y - location) ** 2 / location**1.5), 1.5]
