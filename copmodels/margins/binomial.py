"""Margins for the successes in a known number of trials. Their methods receive mu as log-odds."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from copmodels.margins.base import Average, Margin
from copmodels.margins.discrete import Bernoulli, Count, log_factorial
from copmodels.margins.unit import MU
from copmodels.numerics.beta_binomial import beta_binomial_tails
from copmodels.numerics.branches import where
from copmodels.numerics.jet import Floats, Real
from copmodels.numerics.parameters import Parameter, Reduction
from copmodels.numerics.span import Span
from copmodels.numerics.special import softplus
from copmodels.numerics.stirling import log_rising
from copmodels.numerics.tails import beta_log_odds

TRIALS = Parameter("trials", is_given=True)


def _whole(trials: Floats) -> np.ndarray:
    """Return the trials without the nudge that a slope gives them, or NaN if they are no count."""
    rounded = np.round(trials)
    return np.where((np.abs(trials - rounded) < 1e-3) & (rounded >= 0), rounded, np.nan)


class Binomial(Count):
    """The successes in a number of `trials`, each with probability mu."""

    name = "binomial"
    parameters: tuple[Parameter, ...] = (MU, TRIALS)
    ratios = Bernoulli.ratios

    def log_density(self, y: np.ndarray, mu: Real, *others: Real) -> Real:
        n = _whole(others[-1])
        k = np.minimum(y, n)
        ways = log_factorial(n) - log_factorial(k) - log_factorial(n - k)
        # Each form keeps its digits, and its slopes, where its own outcome is the likely one.
        kernel = -(softplus(-mu) * k + softplus(mu) * (n - k))
        return kernel + self._log_excess(k, n, mu, *others[:-1]) + np.where(y > n, -np.inf, ways)

    def _log_excess(self, k: np.ndarray, n: np.ndarray, mu: Real, *shape: Real) -> Real:
        """Return the log of the probability over the binomial's."""
        return 0.0

    def log_odds(self, y: np.ndarray, mu: Real, trials: Floats) -> Real:
        n = _whole(trials)
        k = np.where(y >= n, 0.0, y)
        return where(y >= n, np.inf, beta_log_odds(-mu, np.maximum(n - k, 1.0), k + 1.0))

    def _inflation(self, n: np.ndarray, *shape: Floats) -> Floats:
        """Return the variance over the binomial's."""
        return 1.0

    def moments(self, mu: Floats, *others: Floats) -> tuple[Floats, Floats]:
        n = _whole(others[-1])
        mean = n * special.expit(mu)
        return mean, mean * special.expit(-mu) * self._inflation(n, *others[:-1])

    def quantile(self, x: np.ndarray, *params: Floats) -> np.ndarray:
        return np.minimum(super().quantile(x, *params), _whole(params[-1]))

    def rough_location(self, y: np.ndarray) -> np.ndarray:
        return np.zeros_like(y)


class BetaBinomial(Binomial):
    """The successes in some `trials`, whose probability is beta with mean mu and precision 1 / alpha."""

    name = "beta_binomial"
    title = "beta-binomial"
    parameters = (MU, Parameter("alpha", "log", below="a binomial margin"), TRIALS)

    def reductions(self) -> list[Reduction[Margin]]:
        return [Reduction("alpha", -np.inf, Binomial(**self.options))]

    def _log_excess(self, k: np.ndarray, n: np.ndarray, mu: Real, alpha: Real) -> Real:
        a, b = special.expit(mu) / alpha, special.expit(-mu) / alpha
        return log_rising(a, k) + log_rising(b, n - k) - log_rising(1.0 / alpha, n)

    def _span(self, y: np.ndarray, density: Real, mu: Real, alpha: Real, trials: Floats) -> Span:
        """Find both ends from one sum over the counts."""
        n = _whole(trials)
        k = np.clip(y, 0.0, n)
        below, above = beta_binomial_tails(k, n, special.expit(mu) / alpha, special.expit(-mu) / alpha)
        lower = where(k == 0, -np.inf, below - where(k == n, 0.0, softplus(above)))
        return Span.between(lower, where(k == n, np.inf, where(k == 0, 0.0, softplus(below)) - above))

    def log_odds(self, y: np.ndarray, *params: Real) -> Real:
        span = self._span(y, None, *params)
        return where(span.open_above, np.inf, span.upper)

    def _inflation(self, n: np.ndarray, alpha: Floats) -> Floats:
        return 1.0 + (n - 1.0) * alpha / (1.0 + alpha)

    def rough_shape(self, y: np.ndarray, location: np.ndarray, average: Average) -> Sequence[Floats]:
        return [0.2, 0.0]
