"""The incomplete beta function with its exact derivatives, from its continued fraction.

I(x; a, b) = x^a (1 - x)^b / (B(a, b) g), where g = a + N1 / (a + 1 + N2 / (a + 2 + ...)),
N(2m+1) = -(a + m)(a + b + m) x and N(2m) = m (b - m) x. It converges fast for x below the mean.
"""

import numpy as np
from scipy import special

from copmodels.numerics.jet import Floats, Jet, Real, compose, order_of, value_of
from copmodels.numerics.special import softplus, trigamma

MOST_STEPS = 400


def _fraction(x: Floats, a: Floats, b: Floats, keep: bool) -> tuple[Floats, list[Floats]]:
    """Return g, by Steed's method, and if `keep` the numerators that it took."""
    both, numerators = a + b, [-a * (a + b) * x]
    ratio = 1.0 / (a + 1.0)
    change = numerators[0] * ratio
    value, bound = a + change, np.abs(change)
    for k in range(2, MOST_STEPS):
        m = k // 2
        numerator = (-m - a) * (both + m) * x if k % 2 else (b - m) * (m * x)
        if keep:
            numerators.append(numerator)
        product = numerator * ratio
        # A whole b ends the fraction early but not its slope in b, so the bound ignores that zero.
        bound = bound * (product if k % 2 else np.abs(product) + (m * x) * np.abs(ratio))
        ratio = 1.0 / (a + k + product)
        change, bound = change * product * -ratio, bound * ratio
        value = value + change
        if k % 2 and not np.any(np.abs(bound) > 1e-14 * value):
            break
    return value, numerators


def _slopes(x: Floats, a: Floats, b: Floats, numerators: list[Floats], order: int) -> tuple[Floats, ...]:
    """Return the derivatives of g by a, b, aa, ab and bb, working back from its last numerator."""
    # Derivatives need fewer digits than the value, so the deepest quarter of the terms is left out.
    depth = len(numerators) - len(numerators) // 4
    g = a + depth
    ga: Floats = 1.0
    gb: Floats = 0.0
    gaa: Floats = 0.0
    gab: Floats = 0.0
    gbb: Floats = 0.0
    ax, both_x = a * x, (2.0 * a + b) * x
    for k in range(depth, 0, -1):
        mx, minus = (k // 2) * x, -1.0 / g
        r = numerators[k - 1] / g
        ra = (r * ga + both_x + 2.0 * mx) * minus if k % 2 else r * ga * minus
        rb = (r * gb + ax + mx if k % 2 else r * gb - mx) * minus
        if order == 2:
            gaa = (2.0 * (ra * ga + x if k % 2 else ra * ga) + r * gaa) * minus
            gab = (ra * gb + rb * ga + (r * gab + x if k % 2 else r * gab)) * minus
            gbb = (2.0 * rb * gb + r * gbb) * minus
        g, ga, gb = a + (k - 1) + r, ra + 1.0, rb
    return ga, gb, gaa, gab, gbb


def fraction_log_odds(odds: Real, first: Real, second: Real) -> Real:
    """Return the log-odds of the beta distribution function at log-odds `odds`, for moderate shapes."""
    w, p, q, order = *map(value_of, (odds, first, second)), order_of([odds, first, second])
    # Above the mean, work with the mirror image.
    mirrored = w > np.log((p + 1.0) / (q + 1.0))
    sign = 1.0 - 2.0 * mirrored
    a, b = np.where(mirrored, q, p), np.where(mirrored, p, q)
    log_rest = -softplus(w)
    log_x = -softplus(-w)
    x = special.expit(sign * w)
    g, numerators = _fraction(x, a, b, order > 0)
    tail = (
        p * log_x
        + q * log_rest
        + special.gammaln(p + q)
        - special.gammaln(p)
        - special.gammaln(q)
        - np.log(g)
    )
    if order:
        ga, gb, gaa, gab, gbb = _slopes(x, a, b, numerators, order)
        swap, whole = mirrored * (gb - ga), special.digamma(p + q)
        by_p, by_q = (ga + swap) / g, (gb - swap) / g
        slopes = {
            0: sign * g,
            1: log_x + whole - special.digamma(p) - by_p,
            2: log_rest + whole - special.digamma(q) - by_q,
        }
        curves = {}
        if order == 2:
            swap, whole = mirrored * (gbb - gaa), trigamma(p + q)
            curves = {(0, 0): g * (a - (a + b) * x - g), (0, 1): slopes[0] * by_p, (0, 2): slopes[0] * by_q}
            curves[1, 1] = whole - trigamma(p) - (gaa + swap) / g + by_p**2
            curves[1, 2] = whole - gab / g + by_p * by_q
            curves[2, 2] = whole - trigamma(q) - (gbb - swap) / g + by_q**2
        tail = compose(tail, slopes, curves, [odds, first, second])
    rest = -np.expm1(value_of(tail))
    value = sign * (value_of(tail) - np.log(rest))
    return tail.through(value, sign / rest, sign * (1.0 - rest) / rest**2) if type(tail) is Jet else value
