"""The law of log(G) / kappa, where G is gamma with mean 1 and variance kappa². At zero it is normal."""

from math import factorial

import numpy as np

from copmodels.numerics.branches import patch, where
from copmodels.numerics.jet import Floats, Real, chain, value_of
from copmodels.numerics.roots import invert
from copmodels.numerics.special import HALF_LOG_2PI, log_mills, power_series
from copmodels.numerics.stirling import stirling_error
from copmodels.numerics.tails import gamma_log_odds, gamma_score, normal_log_odds, normal_score

# Within these sizes of kappa and of log G, the expansion about the normal law is good to ten digits.
NEAR_NORMAL, NEAR_ONE = 0.1, 0.3

_excess_series = power_series([1 / factorial(k + 2) for k in range(12)])
_stirling_series = power_series([0, 1 / 12, 0, -1 / 360, 0, 1 / 1260])
# The first three coefficients of the uniform expansion of the incomplete gamma function (Temme 1979).
_TEMME = (
    power_series([-1 / 3, 1 / 12, -2 / 135, 1 / 864, 1 / 2835, -139 / 777600, 1 / 25515, -571 / 261273600]),
    power_series([-1 / 540, -1 / 288, 1 / 378, -77 / 77760, 1 / 4860]),
    power_series([25 / 6048, -139 / 51840, 1 / 1296]),
)


def _excess(t: Real) -> Real:
    """Return (exp(t) - 1 - t) / t², smooth through zero."""
    return chain(
        lambda t: patch((np.expm1(t) - t) / t**2, np.abs(value_of(t)) < NEAR_ONE, _excess_series, t), t
    )


def log_gamma_density(z: Real, kappa: Real) -> Real:
    """Return the log density."""
    square = kappa**2
    is_near = np.abs(value_of(kappa)) < NEAR_NORMAL
    error = where(is_near, _stirling_series(square), stirling_error(1.0 / (square + is_near)))
    return -(z**2) * _excess(kappa * z) - (error + HALF_LOG_2PI)


def _near_normal(z: Real, kappa: Real) -> Real:
    root = z * np.sqrt(2.0 * _excess_series(kappa * z))
    first, second, third = (series(kappa * root) for series in _TEMME)
    moved = kappa * (first + kappa**2 * (second + kappa**2 * third))
    below, above = (np.log1p(moved * side * np.exp(-log_mills(root * side))) for side in (-1.0, 1.0))
    return normal_log_odds(root) + below - above


def _by_gamma(z: Real, kappa: Real) -> Real:
    return gamma_log_odds(kappa * z, -np.log(kappa**2)) * np.sign(value_of(kappa))


def log_gamma_odds(z: Real, kappa: Real) -> Real:
    """Return the log-odds of the distribution function."""
    size = np.abs(value_of(kappa))
    is_near = (size < NEAR_NORMAL) & (size * np.abs(value_of(z)) < NEAR_ONE)
    if not np.any(is_near):
        return _by_gamma(z, kappa)
    return patch(chain(_near_normal, z, kappa), ~is_near, _by_gamma, z, kappa)


def log_gamma_score(x: Floats, kappa: Floats) -> np.ndarray:
    """Invert `log_gamma_odds`, for values only."""
    is_near = np.abs(kappa) < 0.01
    far = np.where(is_near, 1.0, kappa)
    score = gamma_score(x * np.sign(far), -np.log(far**2)) / far

    def searched(x: np.ndarray, kappa: np.ndarray) -> np.ndarray:
        return invert(log_gamma_odds, x, kappa, start=np.nan_to_num(normal_score(x), posinf=0.0, neginf=0.0))

    return patch(score, is_near | np.isinf(score), searched, x, kappa)
