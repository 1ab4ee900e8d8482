"""Archimedean copulas in any dimension: C = ψ(s), where s is the sum of each response's generator."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial, reduce
from itertools import product

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from copmodels.copulas.base import MAX_DIM, Copula
from copmodels.errors import InputError
from copmodels.numerics.branches import patch, where
from copmodels.numerics.jet import Floats, Real, chain, total, value_of
from copmodels.numerics.parameters import Parameter
from copmodels.numerics.roots import invert
from copmodels.numerics.span import Span
from copmodels.numerics.special import (
    expit,
    log1p_ratio,
    log_expit,
    log_exprel,
    log_softplus,
    logaddexp,
    logsumexp,
    odds_of_hazard,
    other_hazard,
    softplus,
)
from copmodels.numerics.tails import log_odds_of

# Past these log-odds, a search takes the place of formulas that may underflow.
FAR = 200.0
# Halley's steps, which reach rounding error from the start that they are given.
HALLEY_STEPS = 4
INDEPENDENCE = "independence"
POSITIVE = Parameter("theta", "log", below=INDEPENDENCE, ceiling=12.0)
ABOVE_ONE = Parameter("theta", "log_minus_one", below=INDEPENDENCE, ceiling=12.0)


def _log_polynomial(
    log_x: Real, order: int, keep: Callable[[int, int], Real], lift: Callable[[int], Real]
) -> Real:
    """Return log Σ a[order, k] x^(k-1), where a[1, 1] = 1 and a[n+1, k] = keep · a[n, k] + lift · a[n, k-1].

    No term is negative, so nothing cancels in any dimension.
    """
    a: list[Real] = [1.0]
    for n in range(1, order):
        middle = [keep(n, k) * a[k - 1] + lift(k) * a[k - 2] for k in range(2, n + 1)]
        a = [keep(n, 1) * a[0], *middle, lift(n + 1) * a[-1]]
    at = value_of(log_x)
    top = reduce(np.maximum, [np.log(value_of(c)) + k * at for k, c in enumerate(a)])
    # Where a coefficient is zero, its power of x could overflow.
    powers = [np.exp(k * log_x - np.maximum(top, k * at - 700)) for k in range(1, order)]
    return (
        np.log(total([a[0] * np.exp(np.minimum(-top, 700)), *(c * p for c, p in zip(a[1:], powers))])) + top
    )


def _log_gamma_draw(rng: np.random.Generator, shape: Floats, size: tuple[int, ...]) -> np.ndarray:
    return np.log(rng.gamma(shape + 1.0, size=size)) - rng.exponential(size=size) / shape


def _log_geometric_draw(rng: np.random.Generator, odds: np.ndarray) -> np.ndarray:
    """Draw the log of the number of trials up to a first success, whose log-odds are `odds`."""
    log_wait = np.log(rng.exponential(size=odds.shape)) - log_softplus(odds)
    return np.where(log_wait > 36, log_wait, np.log1p(np.floor(np.exp(log_wait))))


class Archimedean(Copula):
    """A copula given by its generator and the derivatives of the generator's inverse, ψ."""

    max_dim = MAX_DIM
    most_intervals = 5

    def generator(self, x: Real, theta: Real) -> tuple[Real, Real]:
        """Return the logs of the generator and of the size of its slope, at log-odds x."""
        raise NotImplementedError

    def log_derivative(self, log_s: Real, theta: Real, order: int) -> Real:
        """Return the log of the size of a derivative of ψ. It may omit what the slopes make up for."""
        raise NotImplementedError

    def log_frailty(self, rng: np.random.Generator, shape: tuple[int, ...], theta: Floats) -> np.ndarray:
        """Draw the log of the variable whose Laplace transform is ψ."""
        raise NotImplementedError

    def _log_sum(self, x: Sequence[Real], theta: Real) -> Real:
        return logsumexp([self.generator(column, theta)[0] for column in x])

    def log_density(self, x: Sequence[Real], theta: Real) -> Real:
        logs, slopes = zip(*(self.generator(column, theta) for column in x))
        kernel = chain(lambda log_s, theta: self.log_derivative(log_s, theta, len(x)), logsumexp(logs), theta)
        return total([kernel, *slopes])

    def distribution(self, x: Sequence[Real], theta: Real) -> Real:
        return np.exp(self.log_derivative(self._log_sum(x, theta), theta, 0))

    def log_mixed(self, points: Sequence[Real], intervals: Sequence[Span], theta: Real) -> Real:
        known = [self.generator(x, theta)[0] for x in points]

        def log_slope(logs: Sequence[Real]) -> Real:
            if not logs:
                return 0.0
            return chain(lambda s, theta: self.log_derivative(s, theta, len(points)), logsumexp(logs), theta)

        # An open upper end adds nothing to the sum of the generators.
        sides = [
            [
                ([], 1.0 * span.open_above),
                *(([self.generator(x, theta)[0]], sign) for x, sign in span.edges()),
            ]
            for span in intervals
        ]
        alone, corners = log_slope(known), []
        for ends in product(*sides):
            if np.any(sign := reduce(np.multiply, [sign for _, sign in ends])):
                corners.append(
                    np.exp(log_slope([*known, *(x for end, _ in ends for x in end)]) - alone) * sign
                )
        probability = total(corners)
        log_probability = np.log(where(value_of(probability) > 1e-300, probability, 1e-300))
        return log_probability + self.log_density(points, theta) if len(points) > 1 else log_probability

    def corner(self, given: Sequence[Floats], below: Sequence[Floats], theta: Floats) -> Floats:
        joint = self.log_derivative(self._log_sum([*given, *below], theta), theta, len(given))
        return np.exp(
            joint - self.log_derivative(self._log_sum(given, theta), theta, len(given)) if given else joint
        )

    def _pair_quantile(self, x: Floats, level: Floats, theta: Floats) -> Floats:
        """Return `conditional_quantile` of a pair. A family's own formula need not hold far out."""
        return super().conditional_quantile([x], level, theta)

    def conditional_quantile(self, given: Sequence[Floats], level: Floats, theta: Floats) -> Floats:
        if len(given) == 1:
            found = self._pair_quantile(given[0], level, theta)
            search = partial(Copula.conditional_quantile, self)
            is_far = ~np.isfinite(found) | (np.abs(given[0]) > FAR) | (np.abs(level) > FAR)
            return patch(found, is_far, lambda x, *rest: search([x], *rest), given[0], level, theta)

        def log_corner(x: Floats, log_s: Floats, alone: Floats, theta: Floats) -> Floats:
            return (
                self.log_derivative(logaddexp(log_s, self.generator(x, theta)[0]), theta, len(given)) - alone
            )

        log_s = self._log_sum(given, theta)
        return invert(
            log_corner, log_expit(level), log_s, self.log_derivative(log_s, theta, len(given)), theta
        )

    def sample(
        self, rng: np.random.Generator, shape: tuple[int, ...], dim: int, theta: Floats
    ) -> list[Floats]:
        frailty = self.log_frailty(rng, shape, theta)
        draws = (np.log(rng.exponential(size=shape)) - frailty for _ in range(dim))
        return [log_odds_of(self.log_derivative(log_s, theta, 0)) for log_s in draws]


class Clayton(Archimedean):
    """Clayton, for theta > 0: dependence in the lower tail."""

    name = "clayton"
    title = "Clayton"
    parameters = (POSITIVE,)

    def stated(self, dim: int, params: Sequence[ArrayLike]) -> tuple[Copula, Sequence[np.ndarray]]:
        copula, (theta,) = super().stated(dim, params)
        return copula, [np.maximum(theta, 1e-30)]

    def generator(self, x: Real, theta: Real) -> tuple[Real, Real]:
        log_w = log_softplus(-x)
        return odds_of_hazard(log_w + np.log(theta)), (1.0 + theta) * np.exp(log_w)

    def log_derivative(self, log_s: Real, theta: Real, order: int) -> Real:
        return total(np.log1p(k * theta) for k in range(1, order)) - (order + 1.0 / theta) * softplus(log_s)

    def log_density(self, x: Sequence[Real], theta: Real) -> Real:
        # Unless a power overflows, the generators can be summed as they are, at half the cost.
        w, dim = [softplus(-column) for column in x], len(x)
        log_sum = np.log1p(total(np.expm1(theta * each) for each in w))
        plain = (
            (1.0 + theta) * total(w)
            - (dim + 1.0 / theta) * log_sum
            + total(np.log1p(k * theta) for k in range(1, dim))
        )
        in_logs = super().log_density
        return patch(plain, value_of(log_sum) > 200, lambda theta, *x: in_logs(x, theta), theta, *x)

    def log_gain(self, x: Sequence[Real], theta: Real) -> Real:
        """Return the log of theta · log(u / C(u, v))."""
        return log_softplus(self.generator(x[1], theta)[0] - theta * softplus(-x[0]))

    def conditional(self, x: Sequence[Real], theta: Real) -> Real:
        return -odds_of_hazard(np.log1p(1.0 / theta) + self.log_gain(x, theta))

    def _pair_quantile(self, x: Floats, level: Floats, theta: Floats) -> Floats:
        log_generator = odds_of_hazard(log_softplus(-level) - np.log1p(1.0 / theta)) + theta * softplus(-x)
        return -odds_of_hazard(log_softplus(log_generator) - np.log(theta))

    def log_frailty(self, rng: np.random.Generator, shape: tuple[int, ...], theta: Floats) -> np.ndarray:
        return _log_gamma_draw(rng, 1.0 / theta, shape)

    def kendall(self, theta: Floats) -> Floats:
        return theta / (theta + 2.0)

    def tails(self, theta: Floats) -> tuple[Floats, Floats]:
        return 2.0 ** (-1.0 / theta), 0.0


class Gumbel(Archimedean):
    """Gumbel, for theta >= 1: dependence in the upper tail."""

    name = "gumbel"
    title = "Gumbel"
    parameters = (ABOVE_ONE,)

    def generator(self, x: Real, theta: Real) -> tuple[Real, Real]:
        log_w = log_softplus(-x)
        log_generator = theta * log_w
        return log_generator, log_generator + (np.exp(log_w) - log_w)

    def log_derivative(self, log_s: Real, theta: Real, order: int) -> Real:
        log_x = log_s / theta
        x = np.exp(log_x)
        if not order:
            return -x
        if order == 2:
            polynomial = np.log(x + (theta - 1.0) + 1e-300)
        else:
            polynomial = _log_polynomial(
                log_x, order, lambda n, k: n * (theta - 1.0) + (n - k), lambda k: 1.0
            )
        return polynomial + (log_x - x) - order * log_s

    def conditional(self, x: Sequence[Real], theta: Real) -> Real:
        log_w = log_softplus(-x[0])
        log_rise = log_softplus(theta * (log_softplus(-x[1]) - log_w)) - np.log(theta)
        return -odds_of_hazard(
            log_rise + np.log(np.exp(log_w + log_exprel(np.exp(log_rise))) + (theta - 1.0))
        )

    def _pair_quantile(self, x: Floats, level: Floats, theta: Floats) -> Floats:
        # With w = -log u and -log C = w exp(rise), the hazard is w (exp(rise) - 1) + (theta - 1) rise.
        w, hazard, excess = softplus(-x), softplus(-level), theta - 1.0
        rise = np.minimum(np.log1p(hazard / w), hazard / (w + excess))
        for _ in range(HALLEY_STEPS):
            grown = w * np.expm1(rise)
            gap, bend = grown + excess * rise - hazard, grown + w
            slope = bend + excess
            rise -= gap / (slope - 0.5 * gap * bend / slope)
        return -odds_of_hazard(np.log(w) + rise + np.log(-np.expm1(-theta * rise)) / theta)

    def log_frailty(self, rng: np.random.Generator, shape: tuple[int, ...], theta: Floats) -> np.ndarray:
        # Kanter's representation of a positive stable variable.
        alpha, angle = 1.0 / theta, rng.uniform(0.0, np.pi, shape)
        mixing = special.xlogy(theta - 1.0, np.sin((1.0 - alpha) * angle) / rng.exponential(size=shape))
        return np.log(np.sin(alpha * angle)) - theta * np.log(np.sin(angle)) + mixing

    def kendall(self, theta: Floats) -> Floats:
        return 1.0 - 1.0 / theta

    def tails(self, theta: Floats) -> tuple[Floats, Floats]:
        return 0.0, 2.0 - 2.0 ** (1.0 / theta)


class Joe(Archimedean):
    """Joe, for theta >= 1: dependence in the upper tail, and less in the lower than Gumbel's."""

    name = "joe"
    title = "Joe"
    parameters = (ABOVE_ONE,)

    def generator(self, x: Real, theta: Real) -> tuple[Real, Real]:
        log_w = log_softplus(x)
        log_generator = other_hazard(log_w + np.log(theta))
        return log_generator, np.exp(log_generator) - (theta - 1.0) * np.exp(log_w)

    def log_derivative(self, log_s: Real, theta: Real, order: int) -> Real:
        log_x = -odds_of_hazard(log_s)
        if not order:
            return log_expit(odds_of_hazard(log_softplus(log_x) - np.log(theta)))
        polynomial = _log_polynomial(
            log_x, order, lambda n, k: k * theta, lambda k: (k - 1) * (theta - 1.0) + (k - 2)
        )
        return polynomial + (1.0 - 1.0 / theta) * softplus(log_x) - np.exp(log_s)

    def conditional(self, x: Sequence[Real], theta: Real) -> Real:
        first, second = (log_softplus(column) + np.log(theta) for column in x)
        shared = np.log(1.0 - 1.0 / theta + 1e-300) + log_softplus(odds_of_hazard(first) - np.exp(second))
        return -odds_of_hazard(logaddexp(shared, other_hazard(second)))

    def log_frailty(self, rng: np.random.Generator, shape: tuple[int, ...], theta: Floats) -> np.ndarray:
        # Sibuya's distribution is geometric, with a beta probability.
        rest = np.maximum(1.0 - 1.0 / theta, 1e-300)
        return _log_geometric_draw(
            rng, _log_gamma_draw(rng, 1.0 / theta, shape) - _log_gamma_draw(rng, rest, shape)
        )

    def kendall(self, theta: Floats) -> Floats:
        gap = 2.0 / theta - 1.0
        slope = (special.digamma(2.0 + gap) - special.digamma(2.0)) / gap
        near = special.polygamma(1, 2.0) + gap * (
            special.polygamma(2, 2.0) / 2 + gap * special.polygamma(3, 2.0) / 6
        )
        return 1.0 - 2.0 / theta * np.where(np.abs(gap) < 1e-4, near, slope)

    def tails(self, theta: Floats) -> tuple[Floats, Floats]:
        return 0.0, 2.0 - 2.0 ** (1.0 / theta)


class Frank(Archimedean):
    """Frank: symmetric, without tail dependence. theta is any number for two responses, else positive."""

    name = "frank"
    title = "Frank"
    parameters = (Parameter("theta", ceiling=1e5),)

    def for_responses(self, names: Sequence[str]) -> Copula:
        self.check_dim(len(names))
        positive = copy(self)
        positive.parameters = (POSITIVE,)
        return positive if len(names) > 2 else self

    def stated(self, dim: int, params: Sequence[ArrayLike]) -> tuple[Copula, Sequence[np.ndarray]]:
        copula, (theta,) = super().stated(dim, params)
        if dim > 2 and np.any(theta < 0):
            raise InputError("For three or more responses, the frank copula needs theta of 0 or more.")
        return copula, [theta if dim == 2 else np.maximum(theta, 1e-30)]

    def generator(self, x: Real, theta: Real) -> tuple[Real, Real]:
        scaled = theta * special.expit(x)
        log_ratio = log_exprel(scaled)
        log_generator = log_softplus(log_exprel(scaled - theta) - log_ratio - x)
        return log_generator, np.exp(log_generator) - scaled - log_exprel(-theta)

    def log_derivative(self, log_s: Real, theta: Real, order: int) -> Real:
        # x = p e^-s / m, where p = 1 - e^-theta and m = e^-theta + p (1 - e^-s).
        log_p, s = np.log(-np.expm1(-theta)), np.exp(log_s)
        log_x = log_p - s - logaddexp(-theta, log_p + log_expit(odds_of_hazard(log_s)))
        if not order:
            return log_softplus(log_x) - np.log(theta)
        polynomial = _log_polynomial(log_x, order, lambda n, k: float(k), lambda k: k - 1.0)
        return polynomial + log_x - np.log(theta)

    def _halves(self, x: Sequence[Real], theta: Real) -> tuple[Real, Real, Real]:
        """Return theta (u + v), and the logs of two terms in the ratio P(V <= v | u) : P(V > v | u)."""
        u, v = theta * special.expit(x[0]), theta * special.expit(x[1])
        log_v = log_expit(x[1])
        return u + v, log_v + log_exprel(-v) - u, (log_v - x[1]) + log_exprel(v - theta) - v

    def log_density(self, x: Sequence[Real], theta: Real) -> Real:
        if len(x) > 2:
            return super().log_density(x, theta)
        # Unless theta is tiny or a power overflows, the terms can be summed as they are, at half the cost.
        v, size = expit(x[1]), np.abs(value_of(theta))
        gap = theta * (expit(x[0]) - v)
        both = np.expm1(-theta * v) + np.exp(gap) * np.expm1(-theta * expit(-x[1]))
        plain = gap - 2.0 * np.log(both * (-1.0 / theta)) + log_exprel(-theta)
        return patch(plain, (size < 0.1) | (size > 100), self._pair_density_in_logs, theta, *x)

    def _pair_density_in_logs(self, theta: Real, *x: Real) -> Real:
        both, below, above = self._halves(x, theta)
        return log_exprel(-theta) - both - 2.0 * logaddexp(below, above)

    def conditional(self, x: Sequence[Real], theta: Real) -> Real:
        _, below, above = self._halves(x, theta)
        return below - above

    def distribution(self, x: Sequence[Real], theta: Real) -> Real:
        u, v = special.expit(x[0]), special.expit(x[1])
        scale = log_exprel(-theta)
        share = u * v * np.exp(log_exprel(-theta * u) + log_exprel(-theta * v) - scale)
        strong = (scale - logaddexp(*self._halves(x, theta)[1:])) / theta
        return where(
            np.abs(value_of(theta) * value_of(share)) < 0.5, share * log1p_ratio(-theta * share), strong
        )

    def log_frailty(self, rng: np.random.Generator, shape: tuple[int, ...], theta: Floats) -> np.ndarray:
        # The logarithmic distribution is geometric, with probability exp(-theta · uniform).
        return _log_geometric_draw(rng, log_odds_of(-theta * rng.uniform(size=shape)))

    def sample(
        self, rng: np.random.Generator, shape: tuple[int, ...], dim: int, theta: Floats
    ) -> list[Floats]:
        draws = super().sample(rng, shape, dim, np.maximum(np.abs(theta), 1e-30))
        return [np.where(theta < 0, -draws[0], draws[0]), *draws[1:]]

    def kendall(self, theta: Floats) -> Floats:
        size, square = np.abs(theta), theta * theta
        area = np.pi**2 / 6 + size * np.log(-np.expm1(-size)) - special.spence(-np.expm1(-size))
        series = theta * (1 / 9 - square * (1 / 900 - square / 52920))
        return np.where(size < 0.1, series, np.sign(theta) * (1.0 - 4.0 / size + 4.0 * area / square))

    def tails(self, theta: Floats) -> tuple[Floats, Floats]:
        return 0.0, 0.0
