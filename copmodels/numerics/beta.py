"""The incomplete beta function with its exact derivatives, from its continued fraction.

I(x; a, b) = x^a (1 - x)^b / (B(a, b) g), where g = a + N1 / (a + 1 + N2 / (a + 2 + ...)),
N(2m+1) = -(a + m)(a + b + m) x and N(2m) = m (b - m) x. It converges fast for x below the mean.
"""

from itertools import combinations_with_replacement

import numpy as np

from copmodels.numerics.jet import Floats, Jet, Real, compose, order_of, value_of
from copmodels.numerics.special import softplus
from copmodels.numerics.stirling import log_gamma

MOST_STEPS = 400


def _fraction(x: Floats, a: Floats, b: Floats, keep: bool) -> tuple[Floats, list[Floats]]:
    """Return g, by Steed's method, and if `keep` the numerators that it took."""
    both_x, bx = (a + b) * x, b * x
    numerators, below = [-a * both_x], a + 1.0
    change = numerators[0] / below
    value, bound = a + change, np.abs(change)
    for m in range(1, MOST_STEPS // 2):
        mx = m * x
        even, odd = (bx - mx) * m, (-m - a) * (both_x + mx)
        if keep:
            numerators += [even, odd]
        first = even / below
        middle = a + 2 * m + first
        second = odd / middle
        # A whole b ends the fraction early but not its slope in b, so the bound ignores that zero.
        bound = bound * (np.abs(first) + mx / np.abs(below))
        below = a + (2 * m + 1) + second
        first, second = change * first / middle, second / below
        change, bound = first * second, bound * second / middle
        value = value + (change - first)
        if not np.greater(np.abs(bound), 1e-14 * value).any():
            break
    return value, numerators


def _slopes(
    x: Floats, a: Floats, b: Floats, numerators: list[Floats], along_a: np.ndarray, order: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return g's slopes by some shapes, and H such that H + H' are its second derivatives by them.

    Each shape has a row of `along_a`, which is 1 where it is a and 0 where it is b.
    """
    # Derivatives need fewer digits than the value, so the deepest quarter of the terms is left out.
    depth = len(numerators) - len(numerators) // 4
    # The slopes of N(2m) are m · even, and those of N(2m+1) are -(odd + m · odd_step).
    even, odd, odd_step = (1.0 - along_a) * x, (a + along_a * (a + b)) * x, (1.0 + along_a) * x
    odd_half = along_a[:, None] * x
    g, slopes, half = a + depth, along_a, np.zeros(odd_half.shape[:1] + along_a.shape)
    for k in range(depth, 0, -1):
        minus, ratio = -1.0 / g, numerators[k - 1] / g
        own = ratio * slopes
        own += odd + (k // 2) * odd_step if k % 2 else -(k // 2) * even
        own *= minus
        if order == 2:
            half *= ratio
            half += own[:, None] * slopes
            if k % 2:
                half += odd_half
            half *= minus
        g, slopes = a + (k - 1) + ratio, own + along_a
    return slopes, half


def log_beta(a: Real, b: Real, both: Real) -> Real:
    """Return log B(a, b) for moderate shapes, given their sum, which is often the same in all rows."""
    return log_gamma(a) + log_gamma(b) - log_gamma(both)


def fraction_log_odds(odds: Real, first: Real, second: Real, log_area: Real = None) -> Real:
    """Return the log-odds of the beta distribution function at log-odds `odds`, for moderate shapes.

    `log_area` is their `log_beta`, if that is known.
    """
    args = odds, first, second
    (w, p, q), order = map(value_of, args), order_of(args)
    # Above the mean, work with the mirror image.
    mirrored = w > np.log((p + 1.0) / (q + 1.0))
    sign = 1.0 - 2.0 * mirrored
    a, b = np.where(mirrored, q, p), np.where(mirrored, p, q)
    logs = {1: -softplus(-w), 2: -softplus(w)}
    x = np.exp(np.where(mirrored, logs[2], logs[1]))
    moving = [i for i in logs if type(args[i]) is Jet]
    g, numerators = _fraction(x, a, b, bool(moving))
    slopes, curves = {0: sign * g}, {(0, 0): g * (a - (a + b) * x - g)} if type(odds) is Jet else {}
    if moving:
        along_a = np.array([mirrored if i == 2 else ~mirrored for i in moving], float)
        by, half = (part / g for part in _slopes(x, a, b, numerators, along_a, order))
        slopes |= {i: logs[i] - slope for i, slope in zip(moving, by)}
        curves |= {(0, i): slopes[0] * slope for i, slope in zip(moving, by)}
        for i, j in combinations_with_replacement(range(len(moving)), 2):
            curves[moving[i], moving[j]] = by[i] * by[j] - half[i, j] - half[j, i]
    tail = compose(p * logs[1] + q * logs[2] - np.log(g), slopes, curves, args)
    tail = tail - (log_beta(first, second, first + second) if log_area is None else log_area)
    rest = -np.expm1(value_of(tail))
    value = sign * (value_of(tail) - np.log(rest))
    return tail.through(value, sign / rest, sign * (1.0 - rest) / rest**2) if type(tail) is Jet else value
