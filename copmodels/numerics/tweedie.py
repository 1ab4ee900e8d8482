"""A Poisson number of gamma amounts, added up: the density and the distribution function of the sum.

The count has mean exp(`log_count`), each amount has `shape` and a scale of one, and the sum is exp(`log_x`).
Both functions are series over the count, taken around their largest term (Dunn and Smyth 2005).
"""

import numpy as np
from scipy import special

from copmodels.numerics.branches import each, patch
from copmodels.numerics.jet import Floats, Real, compose, order_of, value_of
from copmodels.numerics.special import log_expit, logaddexp
from copmodels.numerics.stirling import log_gamma_terms
from copmodels.numerics.tails import gamma_log_odds, log_odds_of

# Terms reach this many standard deviations to each side of the largest, and so many more into the long tail.
REACH, SKEW = 8.0, 13.0
# Past this count the terms form a smooth bell, and this many to a standard deviation sum it to rounding.
BELL_FROM, PER_DEVIATION = 60.0, 1.5
# Rows share one run of counts, and so its gamma functions, if it is no longer than this.
LONGEST_SHARED = 150
# The double series serves for at least so many rows, and for sums and counts that cannot overflow it.
FEWEST_ROWS, LARGEST = 20, 300.0
# One less the distribution function keeps its digits down to this.
SMALL_TAIL = 1e-5
# Only a wild trial step has a larger count than this.
HUGE = 1e15


def _column(x: Real) -> Real:
    return each(lambda a: np.asarray(a)[..., None], x)


def _is_shared(shape: Floats) -> bool:
    return np.shape(shape)[-1:] in ((), (1,))


def _largest_term(z: Floats, shape: Floats) -> np.ndarray:
    return np.nan_to_num(np.minimum(np.exp((z - shape * np.log(shape)) / (1.0 + shape)), HUGE))


def _window(peak: np.ndarray, narrowing: Floats) -> tuple[np.ndarray, np.ndarray]:
    """Return the first and last count that matter, for terms whose variance is peak / narrowing."""
    reach = REACH * np.sqrt(peak / narrowing)
    return np.maximum(np.floor(peak - reach), 1.0), peak + reach + SKEW / narrowing + 2.0


def _counts(peak: np.ndarray, shape: Floats, narrowing: Floats) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's counts along a new last axis, and the step between them."""
    first, last = _window(peak, narrowing)
    step = np.where(peak > BELL_FROM, np.fmax(np.sqrt(peak / (1.0 + shape)) / PER_DEVIATION, 1.0), 1.0)
    size = int(np.fmax.reduce((last - first) / step, axis=None, initial=1.0)) + 1
    return first[..., None] + step[..., None] * np.arange(size), step


def _log_series(z: Real, shape: Real) -> Real:
    """Return the log of the sum over counts j of exp(jz) / (j! Γ(j · shape))."""
    at, a = np.asarray(value_of(z)), np.asarray(value_of(shape))
    peak, step = _largest_term(at, a), np.ones(())
    last = np.fmax.reduce(_window(peak, 1.0 + a)[1], axis=None, initial=1.0)
    is_shared = _is_shared(a) and last <= LONGEST_SHARED
    if is_shared:
        j = np.arange(1.0, last)
    else:
        j, step = _counts(peak, a, 1.0 + a)
    sizes, centre = j * a[..., None], np.maximum(np.round(peak), 1.0)
    top = centre * at - special.gammaln(centre + 1.0) - special.gammaln(centre * a)
    log_gamma, *slopes = log_gamma_terms(sizes, 2 * bool(order_of([z, shape])))
    terms = at[..., None] * j - (special.gammaln(j + 1.0) + log_gamma)
    terms -= top[..., None]
    np.exp(terms, out=terms)
    if not slopes:
        return np.log(terms.sum(axis=-1) * step) + top
    # The derivatives are moments of the count, and of each term's slope by the shape.
    slope = -j * slopes[0]
    powers = np.stack(
        np.broadcast_arrays(1.0, j, slope, j * j, j * slope, slope**2 - j * j * slopes[1]), axis=-1
    )
    is_product = is_shared and a.ndim == at.ndim > 0
    sums = terms @ powers[..., 0, :, :] if is_product else (terms[..., None, :] @ powers)[..., 0, :]
    whole, *moments = np.moveaxis(sums, -1, 0)
    by_z, by_a, zz, za, aa = (moment / whole for moment in moments)
    second = {(0, 0): zz - by_z**2, (0, 1): za - by_z * by_a, (1, 1): aa - by_a**2}
    return compose(np.log(whole * step) + top, {0: by_z, 1: by_a}, second, [z, shape])


def compound_log_density(log_x: Real, log_count: Real, shape: Real) -> Real:
    """Return the log density of the log of the sum, where that sum is not zero."""
    return _log_series(log_count + shape * log_x, shape) - np.exp(log_count) - np.exp(log_x)


def _by_count(log_x: Real, log_count: Real, shape: Real) -> Real:
    """Return the log-odds from each count's gamma distribution function, which is exact in both tails."""
    x, mean, a = map(value_of, (log_x, log_count, shape))
    j, step = _counts(_largest_term(mean + a * x, a), a, 1.0)
    log_size = np.log(_column(shape) * j)
    odds = gamma_log_odds(_column(log_x) - log_size, log_size)
    # The window holds the terms of the smaller tail.
    side = np.where(x < mean + np.log(a), 1.0, -1.0)
    terms = _column(log_count) * j - special.gammaln(j + 1.0) + log_expit(odds * side[..., None])
    top = value_of(terms).max(axis=-1)
    tail = np.log(each(lambda t: t.sum(axis=-1), np.exp(terms - top[..., None]))) + (top + np.log(step))
    tail = logaddexp(tail, np.where(side > 0, 0.0, -1e300)) - np.exp(log_count)
    return log_odds_of(tail) * side


def _powers(ratio: np.ndarray, size: int) -> np.ndarray:
    """Return the powers from zero of a (batch, rows) array, of shape (batch, size, rows)."""
    result = np.empty((len(ratio), size, ratio.shape[1]))
    result[:, 0] = 1.0
    for k in range(1, size):
        np.multiply(result[:, k - 1], ratio, out=result[:, k])
    return result


def _log_double_series(z: Real, log_x: Real, shape: Real, counts: int) -> Real:
    """Return the log of 1 + exp(-x) Σ exp(jz) x^k / (j! Γ(j · shape + k + 1)), over j >= 1 and k >= 0.

    That is the distribution function over the probability of zero. The gamma functions are the same in
    every row, so the sum over k is one product of matrices. Arrays have shape (batch, rows or 1).
    """
    at, a, order = value_of(z), value_of(shape)[..., None], order_of([z, log_x, shape])
    x = np.exp(value_of(log_x))
    most, j = max(x.max(), 1.0), np.arange(1.0, counts)[:, None]
    k = np.arange(int(most + REACH * np.sqrt(most) + SKEW))
    sizes = j * a + k + 1.0
    table = np.exp((sizes - 1.0) * np.log(most) - special.gammaln(sizes))
    outer = at[:, None] - a * np.log(most)
    outer = np.exp(j * outer - special.gammaln(j + 1.0) - x[:, None])
    inner = _powers(x / most, len(k))
    terms = (table @ inner) * outer
    whole = 1.0 + terms.sum(axis=1)
    if not order:
        return np.log(whole)
    (_, digamma, trigamma), j = map(np.asarray, log_gamma_terms(sizes, 2)), j[:, 0]
    by_shape = ((table * digamma) @ inner) * outer
    curved = ((table * (digamma**2 - trigamma)) @ inner) * outer
    # By log x the sum over k telescopes, and leaves its first term: that of the density.
    first, size = table[..., :1] * outer, j * a
    moved = (size @ first)[:, 0] - (size @ terms)[:, 0]
    a = a[..., 0]
    slopes = {0: j @ terms, 1: moved, 2: -(j @ by_shape)}
    zz, za, density = j**2 @ terms, -(j**2 @ by_shape), a * (j @ first)
    zx = a * (j**2 @ first - zz)
    xa = moved / a - a * (((j**2 * digamma[..., 0])[:, None] @ first)[:, 0] + za)
    curves = {(0, 0): zz, (0, 1): zx, (0, 2): za, (1, 1): -x * density - a * zx, (1, 2): xa}
    return np.log(compose(whole, slopes, curves | {(2, 2): j**2 @ curved}, [z, log_x, shape]))


def compound_log_odds(log_x: Real, log_count: Real, shape: Real) -> Real:
    """Return the log-odds that the sum is at most exp(`log_x`)."""
    args = log_x, log_count, shape
    layout = np.broadcast_shapes(*(np.shape(value_of(arg)) for arg in args))
    if not order_of(args) and len(layout) != 2 and np.size(shape) and np.ptp(shape) == 0:
        x, mean = (np.broadcast_to(arg, layout).reshape(1, -1) for arg in args[:2])
        return compound_log_odds(x, mean, np.ravel(shape)[:1, None]).reshape(layout)
    if len(layout) != 2 or layout[1] < FEWEST_ROWS or not _is_shared(value_of(shape)):
        return _by_count(*args)
    fits = np.maximum(value_of(log_x), value_of(log_count)) < np.log(LARGEST)
    x, mean = (each(lambda a: np.where(fits, a, 0.0), arg) for arg in args[:2])
    most, a = np.exp(value_of(mean).max()), each(np.atleast_2d, shape)
    series = _log_double_series(mean + a * x, x, a, int(most + REACH * np.sqrt(most) + SKEW))
    odds = log_odds_of(series - np.exp(mean))
    return patch(odds, ~(fits & (value_of(odds) < -np.log(SMALL_TAIL))), _by_count, *args)
