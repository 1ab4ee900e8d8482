"""The spherical normal and t distributions, on which elliptical copulas are built."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from copmodels.copulas.base import Box
from copmodels.numerics.binormal import bivariate_normal
from copmodels.numerics.jet import Floats, Jet, Real, compose, order_of, seeded, value_of
from copmodels.numerics.quadrature import blockwise, integrate, tanh_sinh
from copmodels.numerics.special import HALF_LOG_2PI
from copmodels.numerics.tails import (
    normal_log_odds,
    normal_score,
    shape_differences,
    t_log_kernel,
    t_log_odds,
    t_score,
)

# In logs: the largest t score whose powers are finite, and a ratio beside which a smaller score is nothing.
LARGEST_SCORE, DECISIVE_RATIO = 100.0, 40.0


class Scores(NamedTuple):
    """The scores `z` of some responses, scaled down if need be, and what to add to results found from those.

    Attributes
    ----------
    log_density : array or Jet
        For the copula's log density.
    conditional : array or Jet
        For the log-odds of the last response, given the first.
    """

    z: list[Real]
    log_density: Real = 0.0
    conditional: Real = 0.0


@cache
def cube_points(dim: int) -> np.ndarray:
    """Return fixed, evenly spread points of the unit cube, so that a probability never varies by call."""
    if dim == 1:
        return special.expit(tanh_sinh(1 / 12).nodes)[None, :]
    from scipy.stats import qmc

    return qmc.Sobol(dim, rng=0).random_base2(11).T


class Radial:
    """A spherical distribution. Its methods take its shape parameters last."""

    start: tuple[np.ndarray, ...] = ()

    def score(self, x: Real, *shape: Real) -> Real:
        """Return one coordinate's quantile at log-odds x."""
        raise NotImplementedError

    def scores(self, x: Sequence[Real], *shape: Real) -> Scores:
        """Return the `score` of each response."""
        return Scores([self.score(column, *shape) for column in x])

    def log_odds(self, z: Real, *shape: Real) -> Real:
        """Return the log-odds of one coordinate's distribution function."""
        raise NotImplementedError

    def log_kernel(self, square: Real, dim: int, *shape: Real) -> Real:
        """Return the log density at a squared length."""
        raise NotImplementedError

    def given(self, square: Real, count: int, *shape: Real) -> tuple[Real, Sequence[Real]]:
        """Return the scale and shape of the other coordinates, given `count` with this squared length."""
        raise NotImplementedError

    def tail(self, rho: Floats, *shape: Floats) -> Floats:
        """Return the coefficient of tail dependence."""
        raise NotImplementedError

    def mixed(self, rng: np.random.Generator, normals: np.ndarray, shape: Sequence[Floats]) -> list[Floats]:
        """Turn correlated normal draws into draws of the copula, as log-odds."""
        raise NotImplementedError

    def pair_distribution(self, first: Real, second: Real, rho: Real, *shape: Real) -> Real:
        """Return the distribution function of two correlated coordinates."""
        raise NotImplementedError

    def _whitened(self, factor: np.ndarray, given: Sequence[Floats], shape: Sequence[Floats]) -> list[Floats]:
        """Return the spherical coordinates of the first responses."""
        known: list[Floats] = []
        for i, x in enumerate(given):
            known.append((self.score(x, *shape) - _centre(factor, known)) / factor[..., i, i])
        return known

    def conditional_quantile(
        self, factor: np.ndarray, given: Sequence[Floats], level: Floats, shape: Sequence[Floats]
    ) -> Floats:
        """Return the last response's quantile given the others, from the correlations' Cholesky factor."""
        known = self._whitened(factor, given, shape)
        stretch, remaining = self.given(sum(w * w for w in known), len(known), *shape)
        return self.log_odds(
            _centre(factor, known) + factor[..., -1, -1] * stretch * self.score(level, *remaining), *shape
        )

    def box(
        self, factor: np.ndarray, given: Sequence[Floats], limits: Box, shape: Sequence[Floats]
    ) -> Floats:
        """Return the probability of a box given the first responses, conditioning on one at a time."""
        dim, count = factor.shape[-1], len(limits)
        points = cube_points(count - 1) if count > 1 else np.zeros((0, 1))
        weights = tanh_sinh(1 / 12).weights if count == 2 else np.full(points.shape[1], 1 / points.shape[1])
        ends = [self.score(np.asarray(x), *shape) for pair in limits for x in pair]
        entries = [factor[..., i, j] for i in range(dim) for j in range(dim)]

        def block(*columns: np.ndarray) -> np.ndarray:
            rest = iter(column[:, None] for column in columns)
            lower = np.stack(np.broadcast_arrays(*[next(rest) for _ in entries]), -1).reshape(-1, 1, dim, dim)
            known, row_shape = [next(rest) for _ in given], [next(rest) for _ in shape]
            probability = 1.0
            for step in range(count):
                i, centre = len(known), _centre(lower, known)
                stretch, remaining = self.given(sum(w * w for w in known), i, *row_shape)
                low, high = ((next(rest) - centre) / (lower[..., i, i] * stretch) for _ in range(2))
                # Work in the lower tail, where probabilities keep their digits.
                side = np.where(low > 0, -1.0, 1.0)
                start, stop = (special.expit(self.log_odds(side * z, *remaining)) for z in (low, high))
                probability = probability * np.maximum(side * (stop - start), 0.0)
                if step < count - 1:
                    level = np.clip(special.logit(start + points[step] * (stop - start)), -190, 36)
                    known.append(side * stretch * self.score(level, *remaining))
            return probability @ weights

        known = self._whitened(factor, given, shape)
        return blockwise(block, *entries, *known, *shape, *ends, size=max(1, 32768 // points.shape[1]))


def _centre(factor: np.ndarray, known: Sequence[Floats]) -> Floats:
    return sum(factor[..., len(known), j] * w for j, w in enumerate(known))


class NormalRadial(Radial):
    """The spherical normal distribution."""

    def score(self, x: Real) -> Real:
        return normal_score(x)

    def log_odds(self, z: Real) -> Real:
        return normal_log_odds(z)

    def log_kernel(self, square: Real, dim: int) -> Real:
        return -0.5 * square - dim * HALF_LOG_2PI

    def given(self, square: Real, count: int) -> tuple[Real, Sequence[Real]]:
        return 1.0, ()

    def tail(self, rho: Floats) -> Floats:
        return 0.0

    def mixed(self, rng: np.random.Generator, normals: np.ndarray, shape: Sequence[Floats]) -> list[Floats]:
        return list(normal_log_odds(normals))

    def pair_distribution(self, first: Real, second: Real, rho: Real) -> Real:
        h, k, r = map(value_of, (first, second, rho))
        value = bivariate_normal(h, k, r)
        if not order_of([first, second, rho]):
            return value
        rest = (1.0 - r) * (1.0 + r)
        root = np.sqrt(rest)
        k_given_h, h_given_k = (k - r * h) / root, (h - r * k) / root
        square = h * h + k_given_h**2
        density = np.exp(-0.5 * square) / (2 * np.pi * root)
        slopes, curves = {2: density}, {(2, 2): density * (r + h * k - r * square) / rest, (0, 1): density}
        for i, z, at, other_given_at, at_given_other in (
            (0, first, h, k_given_h, h_given_k),
            (1, second, k, h_given_k, k_given_h),
        ):
            if type(z) is Jet:
                slopes[i] = np.exp(-0.5 * at * at - HALF_LOG_2PI) * special.ndtr(other_given_at)
                curves[i, i], curves[i, 2] = -at * slopes[i] - r * density, -density * at_given_other / root
        return compose(value, slopes, curves, [first, second, rho])


def _t_pair_distribution(h: Floats, k: Floats, rho: Floats, log_df: Floats) -> Floats:
    """Integrate the slope in the correlation from the nearer of the perfect dependences."""

    def slope(x: np.ndarray, h: np.ndarray, k: np.ndarray, reach: np.ndarray, df: np.ndarray) -> np.ndarray:
        half = np.sin(0.5 * reach * special.expit(x)) ** 2
        return np.exp(-0.5 * df * np.log1p(((h - k) ** 2 / (4 * half) + h * k) / ((1 - half) * df)))

    df, sign, reach = np.exp(log_df), np.where(rho < 0, -1.0, 1.0), np.arccos(np.abs(rho))
    area = reach / (2 * np.pi) * integrate(slope, tanh_sinh(1 / 16, 2.8), h, sign * k, reach, df)
    u, v = special.stdtr(df, h), special.stdtr(df, sign * k)
    return np.where(sign > 0, np.minimum(u, v) - area, np.maximum(u - v, 0.0) + area)


class StudentRadial(Radial):
    """The spherical t distribution."""

    start = (np.array(8.0),)

    def score(self, x: Real, df: Real) -> Real:
        return t_score(x, df)

    def scores(self, x: Sequence[Real], df: Real) -> Scores:
        values, nu = [value_of(column) for column in x], value_of(df)
        if not any(np.any(np.abs(column) > LARGEST_SCORE * nu) for column in values):
            return super().scores(x, df)
        # Far out, the log of a score is |x| / df plus a constant, and every density is a power of the largest
        # score. So narrowing a decisive gap between the log-odds changes a log density by a known amount.
        sizes = np.nan_to_num(np.abs(np.broadcast_arrays(*values, nu)[:-1]), posinf=0.0)
        order = np.argsort(sizes, axis=0)
        gaps = np.diff(np.take_along_axis(sizes, order, 0), axis=0, prepend=0.0)
        excess = np.cumsum(np.maximum(gaps - DECISIVE_RATIO * nu, 0.0), axis=0)
        shifts = np.take_along_axis(excess, np.argsort(order, axis=0), 0)
        nearer = [column - np.copysign(shift, at) for column, shift, at in zip(x, shifts, values)]
        return Scores(
            super().scores(nearer, df).z,
            ((df + 1.0) * shifts.sum(axis=0) - (df + len(x)) * excess[-1]) / df,
            (df + 1.0) / df * np.copysign(np.maximum(shifts[-1] - shifts[0], 0.0), values[-1]),
        )

    def log_odds(self, z: Real, df: Real) -> Real:
        return t_log_odds(z, df)

    def log_kernel(self, square: Real, dim: int, df: Real) -> Real:
        return t_log_kernel(square, df, dim)

    def given(self, square: Real, count: int, df: Real) -> tuple[Real, Sequence[Real]]:
        return np.sqrt((df + square) / (df + count)), (df + count,)

    def tail(self, rho: Floats, df: Floats) -> Floats:
        return 2.0 * special.stdtr(df + 1, -np.sqrt((df + 1) * (1 - rho) / (1 + rho)))

    def mixed(self, rng: np.random.Generator, normals: np.ndarray, shape: Sequence[Floats]) -> list[Floats]:
        (df,) = shape
        return list(t_log_odds(normals * np.sqrt(df / rng.chisquare(df, normals.shape[1:])), df))

    def pair_distribution(self, first: Real, second: Real, rho: Real, df: Real) -> Real:
        args = [first, second, rho, np.log(df)]
        value, order = _t_pair_distribution(*map(value_of, args)), order_of(args)
        if not order:
            return value
        slopes, curves = shape_differences(_t_pair_distribution, value, args, [3])
        # The slopes in the scores and the correlation have closed forms, whose own slopes give the rest.
        h, k, r, log_df = seeded(args, order - 1)
        nu, rest = np.exp(log_df), (1.0 - r) * (1.0 + r)
        closed = {
            2: np.exp(-0.5 * nu * np.log1p((h**2 + (k - r * h) ** 2 / rest) / nu))
            / (2 * np.pi * np.sqrt(rest))
        }
        for i, at, other in ((0, h, k), (1, k, h)):
            residual = (other - r * at) / np.sqrt(rest * (nu + at**2) / (nu + 1.0))
            closed[i] = np.exp(t_log_kernel(at**2, nu)) * special.expit(t_log_odds(residual, nu + 1.0))
        for i, slope in closed.items():
            slopes[i] = value_of(slope)
            if type(slope) is Jet:
                curves.update({(i, j): d for j, d in slope.grad.items() if i <= j})
        return compose(value, slopes, curves, args)


NORMAL, STUDENT = NormalRadial(), StudentRadial()
