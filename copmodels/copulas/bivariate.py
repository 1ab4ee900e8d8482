"""Copulas for two responses only."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from copmodels.copulas.archimedean import ABOVE_ONE, POSITIVE, Clayton, Gumbel, Joe
from copmodels.copulas.base import Copula
from copmodels.numerics.branches import where
from copmodels.numerics.jet import Floats, Real, value_of
from copmodels.numerics.parameters import Parameter, Reduction
from copmodels.numerics.quadrature import integrate, tanh_sinh
from copmodels.numerics.special import (
    log_expit,
    log_exprel,
    log_rest,
    log_softplus,
    logaddexp,
    odds_of_hazard,
    other_hazard,
    softplus,
)

WEAK = Parameter("theta", "atanh", below="its most negative dependence", above="its strongest dependence")
CLAYTON = Clayton()


def _sides(x: Sequence[Real]) -> tuple[Real, Real, Real, Real]:
    """Return u, 1 - u, v and 1 - v, each to full precision."""
    return special.expit(x[0]), special.expit(-x[0]), special.expit(x[1]), special.expit(-x[1])


class FGM(Copula):
    """Farlie-Gumbel-Morgenstern, for theta in [-1, 1]: Kendall's tau within ±2/9."""

    name = "fgm"
    title = "FGM"
    parameters = (WEAK,)

    def log_density(self, x: Sequence[Real], theta: Real) -> Real:
        u, not_u, v, not_v = _sides(x)
        return np.log((1.0 + theta) * (u * v + not_u * not_v) + (1.0 - theta) * (u * not_v + not_u * v))

    def distribution(self, x: Sequence[Real], theta: Real) -> Real:
        u, not_u, v, not_v = _sides(x)
        return u * v * (1.0 + theta * (not_u * not_v))

    def conditional(self, x: Sequence[Real], theta: Real) -> Real:
        u, not_u, v, not_v = _sides(x)
        plus, minus = 1.0 + theta, 1.0 - theta
        return x[1] + np.log(
            (v + not_v * (plus * not_u + minus * u)) / (not_v + v * (minus * not_u + plus * u))
        )

    def kendall(self, theta: Floats) -> Floats:
        return 2.0 * theta / 9.0

    def tails(self, theta: Floats) -> tuple[Floats, Floats]:
        return 0.0, 0.0


class AMH(Copula):
    """Ali-Mikhail-Haq, for theta in [-1, 1]: Kendall's tau from -0.18 to 1/3."""

    name = "amh"
    title = "AMH"
    parameters = (WEAK,)

    def log_density(self, x: Sequence[Real], theta: Real) -> Real:
        u, not_u, v, _ = _sides(x)
        rest = 1.0 - theta
        top = rest**2 + theta * (rest * (u + v) + (1.0 + theta) * (u * v))
        return np.log(top) - 3.0 * np.log(rest + theta * (u + v * not_u))

    def distribution(self, x: Sequence[Real], theta: Real) -> Real:
        u, not_u, v, _ = _sides(x)
        return u * v / (1.0 - theta + theta * (u + v * not_u))

    def conditional(self, x: Sequence[Real], theta: Real) -> Real:
        u, not_u, v, _ = _sides(x)
        rest = 1.0 - theta
        above = (rest + theta * u) ** 2 + theta * v * (rest + theta * u * (1.0 + not_u))
        return x[1] + np.log((rest + theta * v) / above)

    def kendall(self, theta: Floats) -> Floats:
        series = sum(4 / 3 * theta**k / (k * (k + 1) * (k + 2)) for k in range(1, 10))
        direct = 1.0 - 2.0 * (theta + special.xlog1py((1.0 - theta) ** 2, -theta)) / (3.0 * theta**2)
        return np.where(np.abs(theta) < 0.05, series, direct)

    def tails(self, theta: Floats) -> tuple[Floats, Floats]:
        return 0.5 * (theta == 1), 0.0


class Plackett(Copula):
    """Plackett, where theta > 0 is the odds ratio of every split into four quadrants."""

    name = "plackett"
    title = "Plackett"
    parameters = (Parameter("theta", "log", ceiling=24.0),)

    def _lean(self, x: Sequence[Real], theta: Real) -> tuple[Real, Real, Real]:
        """Return 1 - u - v, the numerator of 1 - 2 P(V <= v | u), and the square of its denominator."""
        u, not_u, v, not_v = _sides(x)
        rest = not_u * not_v - u * v
        lean = rest + theta * (u * not_v - not_u * v)
        return rest, lean, lean**2 + 4.0 * theta * (v * not_v)

    def log_density(self, x: Sequence[Real], theta: Real) -> Real:
        u, not_u, v, not_v = _sides(x)
        top = (u * v + not_u * not_v) + theta * (u * not_v + not_u * v)
        return np.log(theta * top) - 1.5 * np.log(self._lean(x, theta)[2])

    def distribution(self, x: Sequence[Real], theta: Real) -> Real:
        u, v = special.expit(x[0]), special.expit(x[1])
        rest, _, square = self._lean(x, theta)
        middle, root = rest + theta * (u + v), np.sqrt(square)
        return where(
            value_of(middle) > 0, 2.0 * theta * u * v / (middle + root), (middle - root) / (2.0 * theta - 2.0)
        )

    def conditional(self, x: Sequence[Real], theta: Real) -> Real:
        log_spread = np.log(4.0 * theta) + x[1] - 2.0 * softplus(x[1])
        return -2.0 * np.arcsinh(self._lean(x, theta)[1] * np.exp(-0.5 * log_spread))

    def kendall(self, theta: Floats) -> Floats:
        # Strong positive dependence is the easier integral, and 1 / theta mirrors it.
        return np.sign(theta - 1.0) * super().kendall(np.maximum(theta, 1.0 / theta))

    def tails(self, theta: Floats) -> tuple[Floats, Floats]:
        return 0.0, 0.0


class Galambos(Copula):
    """Galambos, for theta > 0: an extreme-value copula, dependent in the upper tail."""

    name = "galambos"
    title = "Galambos"
    parameters = (POSITIVE,)

    def _terms(self, x: Sequence[Real], theta: Real) -> tuple[Real, Real, Real, Real]:
        """Return log w₂ and log G, for C = uv exp(G) and w = -log u, and log log(w / G) of each response."""
        first, second = log_softplus(-x[0]), log_softplus(-x[1])
        gap = theta * (first - second)
        loglog_u, loglog_v = log_softplus(gap) - np.log(theta), log_softplus(-gap) - np.log(theta)
        return second, first - np.exp(loglog_u), loglog_u, loglog_v

    def log_density(self, x: Sequence[Real], theta: Real) -> Real:
        _, log_g, loglog_u, loglog_v = self._terms(x, theta)
        power = np.log1p(theta)
        loglog_u, loglog_v = loglog_u + power, loglog_v + power
        joint = power - np.exp(loglog_u) - np.exp(loglog_v) - log_g
        return np.exp(log_g) + logaddexp(log_rest(loglog_u) + log_rest(loglog_v), joint)

    def distribution(self, x: Sequence[Real], theta: Real) -> Real:
        return np.exp(log_expit(x[0]) + log_expit(x[1]) + np.exp(self._terms(x, theta)[1]))

    def conditional(self, x: Sequence[Real], theta: Real) -> Real:
        second, _, loglog_u, loglog_v = self._terms(x, theta)
        return -odds_of_hazard(
            logaddexp(second + log_rest(loglog_v), other_hazard(loglog_u + np.log1p(theta)))
        )

    def kendall(self, theta: Floats) -> Floats:
        def integrand(s: np.ndarray, theta: np.ndarray) -> np.ndarray:
            # Pickands' integral, with the log-odds of its variable stretched to the width of the peak.
            x = s / (1.0 + theta)
            log_ratio_u, log_ratio_v = softplus(theta * x) / theta, softplus(-theta * x) / theta
            log_g = log_expit(x) - log_ratio_u
            stretch = x - 2.0 * softplus(x) - s + 2.0 * softplus(s)
            return np.exp(stretch - (1.0 + theta) * (log_ratio_u + log_ratio_v) - log_g) / -np.expm1(log_g)

        return self.by_interpolation(lambda theta: integrate(integrand, tanh_sinh(1 / 16, 3.6), theta), theta)

    def tails(self, theta: Floats) -> tuple[Floats, Floats]:
        return 0.0, 2.0 ** (-1.0 / theta)


class BB1(Copula):
    """Joe's BB1, for theta > 0 and delta >= 1: Clayton at delta = 1, Gumbel as theta falls to 0."""

    name = "bb1"
    title = "BB1"
    parameters = (
        replace(POSITIVE, below="a Gumbel copula", trades_off=True),
        replace(ABOVE_ONE, name="delta", below="a Clayton copula", trades_off=True),
    )

    def reductions(self) -> list[Reduction[Copula]]:
        return [Reduction("theta", -np.inf, Gumbel()), Reduction("delta", -np.inf, Clayton())]

    def log_density(self, x: Sequence[Real], theta: Real, delta: Real) -> Real:
        (first, first_slope), (second, second_slope) = (CLAYTON.generator(column, theta) for column in x)
        log_y = logaddexp(delta * first, delta * second) / delta
        bracket = logaddexp(np.log(theta * (delta - 1.0) + 1e-300), np.log1p(theta * delta) + log_y)
        kernel = (1.0 - 2.0 * delta) * log_y - (2.0 + 1.0 / theta) * softplus(log_y) + bracket
        return kernel + (delta - 1.0) * (first + second) + (first_slope + second_slope)

    def distribution(self, x: Sequence[Real], theta: Real, delta: Real) -> Real:
        first, second = (CLAYTON.generator(column, theta)[0] for column in x)
        return np.exp(-softplus(logaddexp(delta * first, delta * second) / delta) / theta)

    def conditional(self, x: Sequence[Real], theta: Real, delta: Real) -> Real:
        first, second = (CLAYTON.generator(column, theta)[0] for column in x)
        log_rise = log_softplus(delta * (second - first)) - np.log(delta)
        clayton = np.log1p(1.0 / theta) + log_softplus(log_expit(first) + odds_of_hazard(log_rise))
        return -odds_of_hazard(logaddexp(clayton, np.log(delta - 1.0 + 1e-300) + log_rise))

    def kendall(self, theta: Floats, delta: Floats) -> Floats:
        return 1.0 - 2.0 / (delta * (theta + 2.0))

    def tails(self, theta: Floats, delta: Floats) -> tuple[Floats, Floats]:
        return 2.0 ** (-1.0 / (theta * delta)), 2.0 - 2.0 ** (1.0 / delta)


class BB7(Copula):
    """Joe's BB7, for theta >= 1 and delta > 0: Clayton at theta = 1, Joe as delta falls to 0.

    It is 1 - (1 - K)^(1/theta), where K is Clayton's copula of 1 - (1 - u)^theta and 1 - (1 - v)^theta.
    """

    name = "bb7"
    title = "BB7"
    parameters = (
        replace(ABOVE_ONE, below="a Clayton copula", trades_off=True),
        replace(POSITIVE, name="delta", below="a Joe copula", trades_off=True),
    )

    def reductions(self) -> list[Reduction[Copula]]:
        return [Reduction("theta", -np.inf, Clayton()), Reduction("delta", -np.inf, Joe())]

    def _inner(self, x: Sequence[Real], theta: Real) -> list[Real]:
        return [odds_of_hazard(log_softplus(column) + np.log(theta)) for column in x]

    def log_density(self, x: Sequence[Real], theta: Real, delta: Real) -> Real:
        (first, first_slope), (second, second_slope) = (
            CLAYTON.generator(y, delta) for y in self._inner(x, theta)
        )
        log_hazard = log_softplus(logaddexp(first, second)) - np.log(delta)
        hazard, odds = np.exp(log_hazard), -odds_of_hazard(log_hazard)
        bracket = logaddexp(np.log(theta * (1.0 + delta)), np.log(theta - 1.0 + 1e-300) + odds)
        kernel = (1.0 - 1.0 / theta) * softplus(odds) - (1.0 + 2.0 * delta) * hazard + bracket
        return kernel + (first_slope + second_slope) - (theta - 1.0) * (softplus(x[0]) + softplus(x[1]))

    def distribution(self, x: Sequence[Real], theta: Real, delta: Real) -> Real:
        first, second = (CLAYTON.generator(y, delta)[0] for y in self._inner(x, theta))
        return -np.expm1(log_rest(log_softplus(logaddexp(first, second)) - np.log(delta)) / theta)

    def conditional(self, x: Sequence[Real], theta: Real, delta: Real) -> Real:
        inner = self._inner(x, theta)
        log_gain = CLAYTON.log_gain(inner, delta)
        joe = np.log(1.0 - 1.0 / theta + 1e-300) + log_softplus(inner[0] + log_rest(log_gain - np.log(delta)))
        return -odds_of_hazard(logaddexp(joe, np.log1p(1.0 / delta) + log_gain))

    def kendall(self, theta: Floats, delta: Floats) -> Floats:
        def ratio(x: np.ndarray, theta: np.ndarray, delta: np.ndarray) -> np.ndarray:
            """Return the generator over the size of its slope."""
            log_w = other_hazard(log_softplus(x) + np.log(theta))
            w = np.exp(log_w)
            return np.exp(log_w + log_exprel(-delta * w) - w + (theta - 1.0) * softplus(x)) / theta

        return 1.0 - 4.0 * integrate(ratio, tanh_sinh(1 / 16), theta, delta)

    def tails(self, theta: Floats, delta: Floats) -> tuple[Floats, Floats]:
        return 2.0 ** (-1.0 / delta), 2.0 - 2.0 ** (1.0 / theta)
