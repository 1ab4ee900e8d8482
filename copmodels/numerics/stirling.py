"""The log of the gamma function with its derivatives, which share most of their work."""

from math import log, pi

import numpy as np
from scipy import special

from copmodels.numerics.jet import Floats, Jet, Real, order_of, value_of

HALF_LOG_2PI = 0.5 * log(2 * pi)
# Stirling's series for log Γ has these coefficients of 1 / x, 1 / x³ and so on. From x = 8 on it is exact.
COEFFICIENTS = np.array([1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156])
POWERS = 1.0 + 2 * np.arange(len(COEFFICIENTS))
SERIES = COEFFICIENTS, -POWERS * COEFFICIENTS, POWERS * (POWERS + 1) * COEFFICIENTS
# For fewer values than this SciPy is quicker, and past the second a product of eight would overflow.
FEWEST, LARGEST = 500, 1e30
# Above this, the error of Stirling's approximation is taken from the series itself.
SERIES_FROM = 30


def _series(x: Floats, order: int, terms: int = len(COEFFICIENTS)) -> list[Floats]:
    """Return Stirling's series and its derivatives up to an `order`."""
    inverse = 1.0 / x
    square, found = inverse * inverse, []
    for coefficients, factor in zip(SERIES[: order + 1], (inverse, square, square * inverse)):
        value = coefficients[terms - 1] * square
        for coefficient in coefficients[terms - 2 : 0 : -1]:
            value += coefficient
            value *= square
        found.append((value + coefficients[0]) * factor)
    return found


def log_gamma_terms(x: Floats, order: int) -> list[Floats]:
    """Return log Γ(x) and its derivatives up to an `order`."""
    if np.size(x) < FEWEST or not 0 < np.min(x) <= np.max(x) < LARGEST:
        functions = special.gammaln, special.digamma, lambda x: special.zeta(2.0, x)
        return [function(x) for function in functions[: order + 1]]
    # Γ(x + 8) is Γ(x) times x (x + 1) ... (x + 7), whose factors pair up from the outside in.
    far, outer = x + 8.0, x * (x + 7.0)
    pairs, log_far, series = (
        (outer, outer + 6.0, outer + 10.0, outer + 12.0),
        np.log(far),
        _series(far, order),
    )
    log_product = np.log(pairs[0] * pairs[1] * pairs[2] * pairs[3])
    found: list[Floats] = [(x + 7.5) * log_far - far + HALF_LOG_2PI + series[0] - log_product]
    if order:
        inverses, slope, inverse = [1.0 / pair for pair in pairs], 2.0 * x + 7.0, 1.0 / far
        whole = sum(inverses[1:], inverses[0])
        found.append(log_far - 0.5 * inverse + series[1] - slope * whole)
    if order == 2:
        squares = sum((slope * each) ** 2 for each in inverses)
        found.append(inverse * (1.0 + 0.5 * inverse) + series[2] + squares - 2.0 * whole)
    return found


def _carried(x: Real, terms: list[Floats]) -> Real:
    return x.through(*terms) if type(x) is Jet else terms[0]


def log_gamma(x: Real) -> Real:
    """Return log Γ(x)."""
    return _carried(x, log_gamma_terms(value_of(x), order_of([x])))


def stirling_error(x: Real) -> Real:
    """Return log Γ(x) less Stirling's approximation."""
    at, order = value_of(x), order_of([x])
    is_far = np.asarray(at > SERIES_FROM)
    if is_far.all():
        return _carried(x, _series(at, order, 4))
    log_x, inverse = np.log(at), 1.0 / at
    plain = (at - 0.5) * log_x - at + HALF_LOG_2PI, log_x - 0.5 * inverse, inverse * (1.0 + 0.5 * inverse)
    terms = [exact - part for exact, part in zip(log_gamma_terms(at, order), plain)]
    if is_far.any():
        terms = [np.where(is_far, far, near) for far, near in zip(_series(at, order, 4), terms)]
    return _carried(x, terms)


def log_rising(x: Real, steps: Real) -> Real:
    """Return log(Γ(x + steps) / (Γ(x) · x^steps)), which tends to zero as x grows."""
    end = x + steps
    return (end - 0.5) * np.log1p(steps / x) - steps + stirling_error(end) - stirling_error(x)
