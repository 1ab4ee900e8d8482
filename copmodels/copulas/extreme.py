"""Extreme-value copulas of two responses: C = exp(-l(x, y)), where x = -log u and y = -log v."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace

import numpy as np
from scipy import special

from copmodels.copulas.archimedean import ABOVE_ONE, INDEPENDENCE, POSITIVE, Gumbel
from copmodels.copulas.base import Copula
from copmodels.numerics.jet import Floats, Real
from copmodels.numerics.parameters import Parameter, Reduction
from copmodels.numerics.quadrature import integrate, tanh_sinh
from copmodels.numerics.special import (
    HALF_LOG_2PI,
    log1mexp,
    log_mills,
    log_rest,
    log_softplus,
    logaddexp,
    logsumexp,
    odds_of_hazard,
    softplus,
)
from copmodels.numerics.tails import normal_log_odds, normal_score

# Keeps the logs of a weight and of its rest finite at the ends.
TINY = 1e-300
STARTING_WEIGHT = 0.85
SHARE = Parameter("psi1", "log_odds", below=INDEPENDENCE, above="a share of one", trades_off=True)


class HuslerReiss(Copula):
    """Hüsler-Reiss, for theta > 0: the limit of maxima of normal pairs, dependent in the upper tail.

    l = x Φ(a) + y Φ(b), where a and b are 1 / theta ± theta · log(x / y) / 2.
    """

    name = "husler_reiss"
    title = "Hüsler-Reiss"
    parameters = (POSITIVE,)

    def _terms(self, x: Sequence[Real], theta: Real) -> tuple[Real, Real, Real, Real]:
        """Return log x, log y, a and b."""
        first, second = log_softplus(-x[0]), log_softplus(-x[1])
        lean, level = 0.5 * theta * (first - second), 1.0 / theta
        return first, second, level + lean, level - lean

    def log_density(self, x: Sequence[Real], theta: Real) -> Real:
        first, second, a, b = self._terms(x, theta)
        joint = np.log(0.5 * theta) - second - 0.5 * a**2 - HALF_LOG_2PI
        gain = np.exp(first) * special.ndtr(-a) + np.exp(second) * special.ndtr(-b)
        return gain + logaddexp(special.log_ndtr(a) + special.log_ndtr(b), joint)

    def distribution(self, x: Sequence[Real], theta: Real) -> Real:
        first, second, a, b = self._terms(x, theta)
        return np.exp(-np.exp(first) * special.ndtr(a) - np.exp(second) * special.ndtr(b))

    def conditional(self, x: Sequence[Real], theta: Real) -> Real:
        _, second, a, b = self._terms(x, theta)
        # That is the log of l - x, whose two terms share a factor, since x φ(a) = y φ(b).
        rise = second + special.log_ndtr(b) + log1mexp(log_mills(a) - log_mills(-b))
        return -odds_of_hazard(logaddexp(rise, log_softplus(-normal_log_odds(a))))

    def kendall(self, theta: Floats) -> Floats:
        def share(place: np.ndarray, theta: np.ndarray) -> np.ndarray:
            # Pickands' integral is the mean of x / l, where a is standard normal.
            a = normal_score(place)
            other = special.log_ndtr(2 / theta - a) - 2 * (a - 1 / theta) / theta
            return np.exp(-np.logaddexp(special.log_ndtr(a), other))

        return self.by_interpolation(lambda theta: integrate(share, tanh_sinh(1 / 64, 3.2), theta), theta)

    def tails(self, theta: Floats) -> tuple[Floats, Floats]:
        return 0.0, 2.0 * special.ndtr(-1.0 / theta)


class _OneShare(Copula):
    """Tawn's copula with a first share of one. It only marks the way to Gumbel's, for nested tests."""

    name = "tawn_with_one_share"

    def reductions(self) -> list[Reduction[Copula]]:
        return [Reduction("psi2", np.inf, Gumbel())]


class Tawn(Copula):
    """Tawn's asymmetric logistic, for theta >= 1: Gumbel's copula in the shares psi1 and psi2 of x and y.

    l = (1 - psi1) x + (1 - psi2) y + G, where G^theta = (psi1 x)^theta + (psi2 y)^theta.
    """

    name = "tawn"
    title = "Tawn"
    parameters = (replace(ABOVE_ONE, trades_off=True), SHARE, replace(SHARE, name="psi2"))
    swapped = False

    def reductions(self) -> list[Reduction[Copula]]:
        return [Reduction("psi1", np.inf, _OneShare())]

    def among(self, kept: Sequence[int], *params: Real) -> tuple[Copula, Sequence[Real]]:
        if list(kept) != [1, 0]:
            return self, params
        other = copy(self)
        other.swapped = not self.swapped
        return other, params

    def _terms(
        self, x: Sequence[Real], theta: Real, *shares: Real
    ) -> tuple[list[Real], list[Real], list[Real]]:
        """Return, for each response: its share, the log of that share of x or y, and log log(G / that)."""
        own = list(shares[::-1] if self.swapped else shares)
        parts = [log_softplus(-place) + np.log(share + TINY) for place, share in zip(x, own)]
        gap = theta * (parts[0] - parts[1])
        return own, parts, [log_softplus(gap * side) - np.log(theta) for side in (-1.0, 1.0)]

    def _log_slope(self, share: Real, loglog: Real, theta: Real) -> Real:
        """Return the log of l's slope by one response."""
        return logaddexp(np.log(1.0 - share + TINY), np.log(share + TINY) - (theta - 1.0) * np.exp(loglog))

    def _log_gain(self, parts: Sequence[Real], loglogs: Sequence[Real]) -> Real:
        """Return log(C / uv)."""
        return np.exp(parts[0]) + np.exp(parts[1]) - np.exp(parts[0] + np.exp(loglogs[0]))

    def log_density(self, x: Sequence[Real], theta: Real, psi1: Real, psi2: Real) -> Real:
        shares, parts, loglogs = self._terms(x, theta, psi1, psi2)
        first, second = (self._log_slope(share, loglog, theta) for share, loglog in zip(shares, loglogs))
        factor = np.log(psi1 + TINY) + np.log(psi2 + TINY) + np.log(theta - 1.0 + TINY)
        joint = factor - parts[0] - theta * np.exp(loglogs[0]) - (theta - 1.0) * np.exp(loglogs[1])
        return self._log_gain(parts, loglogs) + logaddexp(first + second, joint)

    def distribution(self, x: Sequence[Real], theta: Real, psi1: Real, psi2: Real) -> Real:
        _, parts, loglogs = self._terms(x, theta, psi1, psi2)
        return np.exp(self._log_gain(parts, loglogs) - softplus(-x[0]) - softplus(-x[1]))

    def conditional(self, x: Sequence[Real], theta: Real, psi1: Real, psi2: Real) -> Real:
        (share, other), (part, _), (loglog, _) = self._terms(x, theta, psi1, psi2)
        # The log-odds of one less l's slope by the first response.
        shortfall = np.log(share + TINY) + log_rest(np.log(theta - 1.0 + TINY) + loglog)
        shortfall = shortfall - self._log_slope(share, loglog, theta)
        apart = np.log(1.0 - other + TINY) + log_softplus(-x[1])
        return -odds_of_hazard(logsumexp([apart, part + odds_of_hazard(loglog), log_softplus(shortfall)]))

    def kendall(self, theta: Floats, psi1: Floats, psi2: Floats) -> Floats:
        def share(gap: np.ndarray, theta: np.ndarray, *shares: np.ndarray) -> np.ndarray:
            # Pickands' integral is Gumbel's tau times the mean of G / l, where the gap is logistic.
            apart = (
                (1 - own) / (own + TINY) * np.exp(-softplus(gap * side) / theta)
                for own, side in zip(shares, (-1, 1))
            )
            return 1 / sum(apart, np.ones(1))

        return (1.0 - 1.0 / theta) * integrate(share, tanh_sinh(1 / 16), theta, psi1, psi2)

    def tails(self, theta: Floats, psi1: Floats, psi2: Floats) -> tuple[Floats, Floats]:
        joined = np.exp(np.logaddexp(theta * np.log(psi1 + TINY), theta * np.log(psi2 + TINY)) / theta)
        return 0.0, psi1 + psi2 - joined

    def start(self, correlation: np.ndarray) -> list[Floats]:
        (theta,) = Gumbel().start(correlation)
        return [1.0 + (theta - 1.0) / STARTING_WEIGHT**2, *[np.full(1, STARTING_WEIGHT)] * 2]
