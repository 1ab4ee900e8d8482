"""Log-odds of the normal, gamma, beta and t distribution functions, and their inverses."""

from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np
from scipy import special

from copmodels.numerics.beta import fraction_log_odds
from copmodels.numerics.branches import patch, quiet, where
from copmodels.numerics.jet import (
    Floats,
    Gradient,
    Hessian,
    Jet,
    Mask,
    Real,
    compose,
    order_of,
    seeded,
    value_of,
    variable,
)
from copmodels.numerics.quadrature import blockwise
from copmodels.numerics.roots import invert
from copmodels.numerics.special import HALF_LOG_2PI, log1mexp, log_expit, softplus
from copmodels.numerics.stirling import log_gamma_terms, log_rising, stirling_error
from copmodels.numerics.tabulation import tabulated

# Below this a probability has lost digits, and its log is computed directly.
TINY = 1e-280
# The step in the log of a shape that balances rounding against truncation.
STEP = 2e-4
# Past this sum of a beta's shapes, SciPy's expansions beat the continued fraction.
LARGE_SHAPES = 2000.0
# From so many values on, a few of Halley's steps find beta quantiles quicker than SciPy does.
FEWEST_SEARCHED, HALLEY_STEPS = 2000, 6


def normal_log_odds(z: Real) -> Real:
    """Return the log-odds of Φ(z)."""
    at = value_of(z)
    size = np.abs(at)
    tail = special.ndtr(-size)
    log_tail = patch(np.log(tail), tail < TINY, lambda size: special.log_ndtr(-size), size)
    log_rest = np.log(1.0 - tail)
    value = np.copysign(log_rest - log_tail, at)
    if type(z) is not Jet:
        return value
    first = np.exp(-0.5 * at * at - HALF_LOG_2PI - log_tail - log_rest)
    if z.hess is None:
        return z.through(value, first)
    return z.through(value, first, first * (np.copysign(1.0 - 2.0 * tail, at) * first - at))


def normal_score(x: Real) -> Real:
    """Return the standard normal quantile at log-odds x."""
    at = value_of(x)
    size = np.abs(at)
    small = np.exp(-size)
    tail = small / (1.0 + small)
    z = np.copysign(patch(special.ndtri(tail), tail < TINY, lambda size: special.ndtri_exp(-size), size), at)
    if type(x) is not Jet:
        return z
    first = np.exp(0.5 * z * z + HALF_LOG_2PI - size) * (1.0 - tail) ** 2
    if x.hess is None:
        return x.through(z, first)
    return x.through(z, first, first * (z * first - np.copysign(1.0 - 2.0 * tail, at)))


def shape_differences(
    function: Callable[..., Floats], value: Floats, args: Sequence[Real], shapes: Sequence[int]
) -> tuple[Gradient, Hessian]:
    """Differentiate `function` by the jets among its log-shape arguments, by central differences.

    SciPy has no derivative of the incomplete gamma and beta functions by their shapes.
    """
    moving = [i for i in shapes if type(args[i]) is Jet]

    def at(step: float, *which: int) -> Floats:
        return function(*[value_of(x) + step if i in which else value_of(x) for i, x in enumerate(args)])

    first, second = {}, {}
    for i in moving:
        up, down = at(STEP, i), at(-STEP, i)
        first[i] = (up - down) / (2 * STEP)
        second[i, i] = (up + down - 2.0 * value) / STEP**2
    if order_of(args) == 2:
        for i, j in combinations(moving, 2):
            along = (at(STEP, i, j) + at(-STEP, i, j) - 2.0 * value) / STEP**2
            second[i, j] = 0.5 * (along - second[i, i] - second[j, j])
    return first, second


def _distribution(log_odds: Callable[..., Floats], log_density: Callable[..., Real], *args: Real) -> Real:
    """Give the log-odds of a distribution function of (z, *log shapes) its derivatives."""
    value = log_odds(*map(value_of, args))
    order = order_of(args)
    if not order:
        return value
    first, second = shape_differences(log_odds, value, args, range(1, len(args)))
    if type(args[0]) is Jet:
        density = log_density(*seeded(args, order - 1))
        first[0] = slope = np.exp(value_of(density) + 2.0 * softplus(value) - value)
        if order == 2:
            lean = np.tanh(0.5 * value)
            second.update({(0, i): slope * (density.grad[i] + lean * d) for i, d in first.items()})
    return compose(value, first, second, args)


def _log_fraction(term: Callable[[int], Floats]) -> Floats:
    """Return log(1 + t1 / (1 + t2 / ...)). Far out in a tail, these fractions converge at once."""
    value: Floats = 1.0
    for k in range(60, 0, -1):
        value = 1.0 + term(k) / value
    return np.log(value)


def _from_tail(log_tail: Floats, lower: Mask) -> Floats:
    odds = log_tail - np.log(-np.expm1(log_tail))
    return np.where(lower, odds, -odds)


def gamma_log_density(z: Real, log_shape: Real) -> Real:
    """Return the log density of z, the log of a gamma variable of mean one."""
    shape = np.exp(log_shape)
    return shape * (z - np.expm1(z)) + (0.5 * log_shape - HALF_LOG_2PI - stirling_error(shape))


def _deep_gamma(z: Floats, log_shape: Floats) -> Floats:
    a, x = np.exp(log_shape), np.exp(z + log_shape)
    below = _log_fraction(lambda k: (-(a + k // 2) if k % 2 else k // 2) * x / ((a + k - 1) * (a + k)))
    above = _log_fraction(lambda k: ((k + 1) // 2 - a if k % 2 else k // 2) / x)
    return gamma_log_density(z, log_shape) - log_shape - np.where(z < 0, below, above + z)


def _gamma_log_odds(z: Floats, log_shape: Floats) -> Floats:
    a, x = np.broadcast_arrays(np.exp(log_shape), np.exp(z + log_shape))
    lower = x < a
    tail = np.empty(x.shape)
    tail[lower] = special.gammainc(a[lower], x[lower])
    tail[~lower] = special.gammaincc(a[~lower], x[~lower])
    return _from_tail(patch(np.log(tail), (tail < TINY) & np.isfinite(z), _deep_gamma, z, log_shape), lower)


@tabulated
def gamma_log_odds(z: Real, log_shape: Real) -> Real:
    """Return the log-odds that a gamma variable of mean one is below exp(z)."""
    return _distribution(_gamma_log_odds, gamma_log_density, z, log_shape)


@tabulated
def gamma_score(x: Floats, log_shape: Floats) -> Floats:
    """Invert `gamma_log_odds`, for values only."""
    shape = np.exp(log_shape)
    near = special.gammaincinv(shape, special.expit(x))
    return (
        np.log(patch(near, x > 3, lambda a, x: special.gammainccinv(a, special.expit(-x)), shape, x))
        - log_shape
    )


def _beta_log_density(z: Real, log_a: Real, log_b: Real) -> Real:
    a, b, x = np.exp(log_a), np.exp(log_b), z + log_a - log_b
    # The larger shape comes first, which keeps the log of the beta function exact when it is huge.
    swap = value_of(log_a) < value_of(log_b)
    gap = (log_b - log_a) * swap
    log_large, small = log_a + gap, np.exp(log_b - gap)
    log_beta = special.gammaln(small) - log_rising(np.exp(log_large), small) - small * log_large
    return -a * softplus(-x) - b * softplus(x) - log_beta


def _beta_log_odds(z: Floats, log_a: Floats, log_b: Floats) -> Floats:
    lower = z < 0
    z, log_a, log_b = -np.abs(z), np.where(lower, log_a, log_b), np.where(lower, log_b, log_a)
    a, b, x = np.exp(log_a), np.exp(log_b), z + log_a - log_b
    tail = special.betainc(a, b, special.expit(x))
    tail = patch(tail, x > 7, lambda a, b, x: special.betaincc(b, a, special.expit(-x)), a, b, x)
    deep = ((tail < TINY) | (x < -700)) & np.isfinite(z)
    return _from_tail(patch(np.log(tail), deep, fraction_log_odds, x, a, b), lower)


def _large_beta_log_odds(odds: Real, a: Real, b: Real) -> Real:
    log_a, log_b = np.log(a), np.log(b)
    # Differences by the shapes are smooth only if the distance from the mean is held.
    return _distribution(_beta_log_odds, _beta_log_density, odds - log_a + log_b, log_a, log_b)


def beta_log_odds(odds: Real, a: Real, b: Real, log_area: Real = None) -> Real:
    """Return the log-odds of the beta distribution function, at the value whose own log-odds are `odds`.

    `log_area` is the `log_beta` of the shapes, if that is known.
    """
    large = np.asarray(value_of(a) + value_of(b) > LARGE_SHAPES)
    if not large.any():
        return fraction_log_odds(odds, a, b, log_area)
    if large.all():
        return _large_beta_log_odds(odds, a, b)
    moderate = [where(large, 1.0, shape) for shape in (a, b)]
    return patch(fraction_log_odds(odds, *moderate), large, _large_beta_log_odds, odds, a, b)


def _beta_quantile_by_scipy(x: Floats, a: Floats, b: Floats) -> Floats:
    near = special.betaincinv(a, b, special.expit(x))
    return patch(near, x > 10, lambda a, b, x: special.betainccinv(a, b, special.expit(-x)), a, b, x)


def _beta_quantile_by_halley(x: np.ndarray, a: np.ndarray, b: np.ndarray) -> Floats:
    """Search among the value's own log-odds, which are about normal in the middle and straight far out."""
    (log_a, mean_a, variance_a), (log_b, mean_b, variance_b) = (log_gamma_terms(s, 2) for s in (a, b))
    log_area, z = log_a + log_b - log_gamma_terms(a + b, 0)[0], normal_score(x)
    odds = mean_a - mean_b + z * np.sqrt(variance_a + variance_b)
    for _ in range(HALLEY_STEPS):
        found = fraction_log_odds(variable(odds, 0, 2), a, b, log_area)
        gap, slope = found.value - x, found.grad[0]
        odds = odds - gap / slope / np.clip(1.0 - 0.5 * gap * found.hess[0, 0] / slope**2, 0.5, 2.0)
        # The next gap would be about the cube of this one.
        if np.mean(is_open := ~(np.abs(gap) < 2e-5)) < 0.02:
            break
    return patch(special.expit(odds), is_open, _beta_quantile_by_scipy, x, a, b)


@quiet
def beta_quantile(x: Floats, a: Floats, b: Floats) -> Floats:
    """Return the beta quantile at log-odds x, for values only. On many rows it is quicker than SciPy's."""
    if np.broadcast(x, a, b).size < FEWEST_SEARCHED or not np.all(a + b < LARGE_SHAPES):
        return _beta_quantile_by_scipy(x, a, b)
    return blockwise(_beta_quantile_by_halley, x, a, b, size=8192)


def t_log_kernel(square: Real, df: Real, dim: int = 1) -> Real:
    """Return the log density of a standard t vector in `dim` dimensions at a squared length."""
    return (log_rising(0.5 * df, 0.5 * dim) - dim * HALF_LOG_2PI) - 0.5 * (df + dim) * np.log1p(square / df)


def _t_log_odds(z: Floats, log_df: Floats) -> Floats:
    def deep(z: Floats, log_df: Floats) -> Floats:
        return fraction_log_odds(log_df - 2.0 * np.log(np.abs(z)), 0.5 * np.exp(log_df), 0.5) - np.log(2)

    tail = special.stdtr(np.exp(log_df), -np.abs(z))
    lost = ((tail < TINY) | (np.abs(z) > 1e150)) & np.isfinite(z)
    return _from_tail(patch(np.log(tail), lost, deep, z, log_df), z < 0)


@tabulated
def t_log_odds(z: Real, df: Real) -> Real:
    """Return the log-odds of Student's distribution function."""
    return _distribution(_t_log_odds, lambda z, log_df: t_log_kernel(z**2, np.exp(log_df)), z, np.log(df))


def _far_t_score(x: Floats, df: Floats) -> Floats:
    return np.exp(invert(lambda s, df: np.log(t_log_odds(np.exp(s), df)), np.log(x), df, start=4.0))


def _t_score(x: Real, df: Real) -> Real:
    at, nu = value_of(x), value_of(df)
    size = np.abs(at)
    z = patch(
        -special.stdtrit(nu, special.expit(-size)), (size > 200) & (size < np.inf), _far_t_score, size, nu
    )
    z = np.copysign(np.where(size == np.inf, np.inf, z), at)
    order = order_of([x, df])
    if not order:
        return z
    # Differentiate log_odds(z, df) = x implicitly.
    forward = t_log_odds(*seeded([Jet(z, {}, None), df], order))
    slope = 1.0 / forward.grad[0]
    drift = -forward.grad.get(1, 0.0) * slope
    second = {}
    if order == 2:
        zz, zn, nn = (forward.hess.get(key, 0.0) for key in ((0, 0), (0, 1), (1, 1)))
        second[0, 0] = -zz * slope * slope * slope
        second[0, 1] = -(zz * drift + zn) * slope * slope
        second[1, 1] = -(zz * drift * drift + 2.0 * zn * drift + nn) * slope
    return compose(z, {0: slope, 1: drift}, second, [x, df])


@tabulated
def _compressed_t_score(x: Real, df: Real) -> Real:
    return np.arcsinh(_t_score(x, df))


def t_score(x: Real, df: Real) -> Real:
    """Return Student's quantile at log-odds x."""
    return np.sinh(_compressed_t_score(x, df))


def log_odds_of(log_p: Real) -> Real:
    """Return the log-odds of a probability, given its log."""
    return log_p - log1mexp(log_p)


def log_between(lower: Real, upper: Real) -> Real:
    """Return the log of the difference of two probabilities, given their log-odds."""
    return log_expit(upper) - softplus(lower) + log1mexp(lower - upper)
