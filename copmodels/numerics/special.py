"""Special functions that stay exact in the tails, for arrays and jets alike.

Probabilities travel as log-odds, which hold log p and log(1 - p) at once, so none is ever clipped.
Importing this module also lets NumPy's and SciPy's common ufuncs take jets.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from math import log, pi, sqrt

import numpy as np
from scipy import special

from copmodels.numerics.branches import patch
from copmodels.numerics.jet import UFUNCS, Floats, Jet, Real, compose, order_of, total, value_of
from copmodels.numerics.stirling import HALF_LOG_2PI, log_gamma

# Below these log-odds, the log cumulative hazard equals them to rounding.
HAZARD_FLOOR = -40.0
Rule = Callable[[Floats, Floats], tuple[Floats, Floats | None]]


def primitive(function: Callable[[Floats], Floats], rule: Rule) -> Callable[[Real], Real]:
    """Make `function` take jets. ``rule(x, value)`` gives its first two derivatives."""

    def lifted(x: Real) -> Real:
        if type(x) is not Jet:
            return function(x)
        value = function(x.value)
        return x.through(value, *rule(x.value, value))

    return lifted


def _log_rule(x: Floats) -> tuple[Floats, Floats]:
    inverse = 1.0 / x
    return inverse, -inverse * inverse


def _softplus(x: Floats) -> Floats:
    return np.maximum(x, 0.0) + np.log1p(np.exp(-np.abs(x)))


def softplus(x: Real) -> Real:
    """Return log(1 + exp(x)), which is -log(1 - p) at log-odds x."""
    if type(x) is not Jet:
        return _softplus(x)
    small = np.exp(-np.abs(x.value))
    large = 1.0 / (1.0 + small)
    value = np.maximum(x.value, 0.0) + np.log1p(small)
    # The maximum chooses between 1 and `small`, several times quicker than np.where.
    return x.through(
        value, np.maximum(small, x.value > 0) * large, None if x.hess is None else small * large * large
    )


def log_expit(x: Real) -> Real:
    """Return log p at log-odds x."""
    return -softplus(-x)


def expit(x: Real) -> Real:
    """Return the probability with log-odds x, on many rows quicker than SciPy."""
    at = value_of(x)
    small = np.exp(-np.abs(at))
    large = 1.0 / (1.0 + small)
    p = np.maximum(small, at > 0) * large
    if type(x) is not Jet:
        return p
    slope = small * large * large
    return x.through(p, slope, None if x.hess is None else slope * (1.0 - 2.0 * p))


def _log_ndtr_rule(x: Floats, value: Floats) -> tuple[Floats, Floats]:
    hazard = np.exp(-0.5 * x * x - HALF_LOG_2PI - value)
    return hazard, -hazard * (x + hazard)


def _ndtr_rule(x: Floats, value: Floats) -> tuple[Floats, Floats]:
    density = np.exp(-0.5 * x * x - HALF_LOG_2PI)
    return density, -x * density


_RULES: dict[np.ufunc, Rule] = {
    np.exp: lambda x, y: (y, y),
    np.expm1: lambda x, y: (np.exp(x),) * 2,
    np.log: lambda x, y: _log_rule(x),
    np.log1p: lambda x, y: _log_rule(1.0 + x),
    np.sqrt: lambda x, y: (0.5 / y, -0.25 / (x * y)),
    np.square: lambda x, y: (2.0 * x, 2.0),
    np.absolute: lambda x, y: (np.where(x < 0, -1.0, 1.0), None),
    np.tanh: lambda x, y: (slope := 1.0 / np.cosh(x) ** 2, -2.0 * y * slope),
    np.arctanh: lambda x, y: (slope := 1.0 / ((1.0 - x) * (1.0 + x)), 2.0 * x * slope * slope),
    np.arcsinh: lambda x, y: (slope := 1.0 / np.hypot(1.0, x), -(x * slope) * slope * slope),
    np.arctan: lambda x, y: (slope := 1.0 / (1.0 + x * x), -2.0 * x * slope * slope),
    np.sinh: lambda x, y: (np.hypot(1.0, y), y),
    np.sin: lambda x, y: (np.cos(x), -y),
    np.cos: lambda x, y: (-np.sin(x), -y),
    special.ndtr: _ndtr_rule,
    special.log_ndtr: _log_ndtr_rule,
}
UFUNCS.update({ufunc: primitive(ufunc, rule) for ufunc, rule in _RULES.items()})
UFUNCS.update({special.expit: expit, special.gammaln: log_gamma})


def _log1mexp(x: Floats) -> Floats:
    return np.where(x > -0.7, np.log(-np.expm1(x)), np.log1p(-np.exp(x)))


def _log1mexp_rule(x: Floats, value: Floats) -> tuple[Floats, Floats]:
    odds = np.exp(x - value)
    return -odds, -odds * (1.0 + odds)


log1mexp = primitive(_log1mexp, _log1mexp_rule)
"""log(1 - exp(x)), for x < 0."""


def log_softplus(x: Real) -> Real:
    """Return log(log(1 + exp(x))): the log cumulative hazard, log(-log(1 - p)), at log-odds x."""
    floored = np.maximum(value_of(x), HAZARD_FLOOR)
    small = np.exp(-np.abs(floored))
    hazard = np.maximum(floored, 0.0) + np.log1p(small)
    value = np.log(hazard) + (value_of(x) - floored)
    if type(x) is not Jet:
        return value
    p = np.maximum(small, floored > 0) / (1.0 + small)
    first = p / hazard
    return x.through(value, first, None if x.hess is None else first * (1.0 - p - first))


def odds_of_hazard(t: Real) -> Real:
    """Return log(exp(exp(t)) - 1): the inverse of `log_softplus`."""
    floored = np.maximum(value_of(t), HAZARD_FLOOR)
    hazard = np.exp(floored)
    p = -np.expm1(-hazard)
    value = hazard + np.log(p) + (value_of(t) - floored)
    if type(t) is not Jet:
        return value
    first = hazard / p
    return t.through(value, first, None if t.hess is None else first * (1.0 + (hazard - first)))


def other_hazard(t: Real) -> Real:
    """Return log(-log(1 - p)), given t = log(-log p)."""
    return log_softplus(-odds_of_hazard(t))


def log_rest(t: Real) -> Real:
    """Return log(1 - p), given t = log(-log p)."""
    return log_expit(odds_of_hazard(t))


def logsumexp(terms: Sequence[Real]) -> Real:
    """Return the log of the sum of the exponentials of `terms`."""
    values = [value_of(term) for term in terms]
    if len(terms) == 2:
        gap = values[0] - values[1]
        small = np.exp(-np.abs(gap))
        value = np.maximum(*values) + np.log1p(small)
        if not order_of(terms):
            return np.where(values[0] == values[1], values[0] + log(2), value)
        large = 1.0 / (1.0 + small)
        first = {0: np.maximum(small, gap > 0) * large, 1: np.maximum(small, gap <= 0) * large}
        curve = small * large * large
        return compose(value, first, {(0, 0): curve, (0, 1): -curve, (1, 1): curve}, terms)
    top = np.nan_to_num(reduce(np.maximum, values), neginf=0.0, posinf=0.0)
    return np.log(total(np.exp(term - top) for term in terms)) + top


def logaddexp(a: Real, b: Real) -> Real:
    """Return log(exp(a) + exp(b))."""
    return logsumexp([a, b])


UFUNCS[np.logaddexp] = logaddexp


def power_series(coefficients: Sequence[float]) -> Callable[[Real], Real]:
    """Return the polynomial with these coefficients, the constant first, as a function that takes jets."""
    series = np.array(coefficients[::-1], dtype=float)
    first, second = np.polyder(series), np.polyder(series, 2)
    return primitive(
        lambda x: np.polyval(series, x), lambda x, y: (np.polyval(first, x), np.polyval(second, x))
    )


def _log_exprel_rule(x: Floats, value: Floats) -> tuple[Floats, Floats]:
    near, square = np.abs(x) < 0.05, x * x
    tilt = 0.5 / np.tanh(0.5 * x)
    first = np.where(near, x * (1 / 12 - square * (1 / 720 - square / 30240)), tilt - 1.0 / x)
    second = np.where(near, 1 / 12 - square * (1 / 240 - square / 6048), 1.0 / square + 0.25 - tilt * tilt)
    return 0.5 + first, second


def _log_exprel(x: Floats) -> Floats:
    size = np.maximum(np.abs(x), 1e-300)
    return np.maximum(x, 0.0) + np.log(-np.expm1(-size) / size)


log_exprel = primitive(_log_exprel, _log_exprel_rule)
"""log((exp(x) - 1) / x), smooth through zero."""

_log1p_series = power_series([(-1) ** k / (k + 1) for k in range(10)])


def log1p_ratio(x: Real) -> Real:
    """Return log(1 + x) / x, smooth through zero."""
    return patch(np.log1p(x) / x, np.abs(value_of(x)) < 0.02, _log1p_series, x)


def grown(x: Floats, rate: Floats) -> np.ndarray:
    """Return (exp(rate · x) - 1) / rate, which undoes x · log1p_ratio(rate · x), for values only."""
    return np.where(rate == 0, x, np.expm1(rate * x) / rate)


def _log_mills(z: Floats) -> Floats:
    ratio = np.log(sqrt(pi / 2) * special.erfcx(z / sqrt(2)))
    return np.where(z < -10, 0.5 * z * z + HALF_LOG_2PI, ratio)


def _log_mills_rule(z: Floats, value: Floats) -> tuple[Floats, Floats]:
    hazard = np.exp(-value)
    return z - hazard, 1.0 + (z - hazard) * hazard


log_mills = primitive(_log_mills, _log_mills_rule)
"""log(Φ(-z) / φ(z))."""
