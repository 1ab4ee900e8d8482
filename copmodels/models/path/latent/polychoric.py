"""From the moments of working scores to those of the latent scores behind ordinal variables.

A working score already has the latent one's covariance with any normal variable. Its variance is too large,
by a known amount. Between two of them the covariance is a power series in the latent correlation, by
Mehler's formula, which is solved for it. That gives polyserial and polychoric correlations by the method of
moments, without the bivariate normal probability of any row.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial import hermite_e
from scipy import special

from copmodels.models.path.latent.scales import Thresholds

# The terms of the series. At a correlation of 0.95, those that are left out add about 0.002.
TERMS = 24
STRONGEST, MOST_STEPS, PRECISION = 0.999, 30, 1e-12
# The terms depend a little on the linear predictors, and are averaged as if those were normal.
_NODES, _WEIGHTS = hermite_e.hermegauss(5)
_EXPANSION = (
    hermite_e.hermevander(_NODES, 3)
    * _WEIGHTS[:, None]
    / _WEIGHTS.sum()
    / np.sqrt(special.factorial(range(4)))
)


class Tier(NamedTuple):
    """Variables whose scales are estimated `given` the same columns."""

    given: list[int]
    members: list[int]


def _solved(series: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the correlation at which each series, along the first axis, equals its target; or NaN."""
    rho = np.clip(target / series[0], -0.9, 0.9)
    for _ in range(MOST_STEPS):
        value, slope = np.zeros((2, *target.shape))
        for term in series[::-1]:
            value, slope = (value + term) * rho, slope * rho + value + term
        step = (target - value) / np.maximum(slope, 1e-3)
        rho = np.clip(rho + step, -STRONGEST, STRONGEST)
        if not np.any((np.abs(step) > np.sqrt(PRECISION)) & (np.abs(rho) < STRONGEST)):
            break
    return np.where(np.abs(step) < 1e-4, rho, np.nan)


def _series(
    scales: Sequence[Thresholds], params: Sequence[np.ndarray], means: np.ndarray, explained: np.ndarray
) -> np.ndarray:
    """Return each pair's coefficients, of shape (terms, batch, pairs), from its predictors' moments."""
    spreads = np.sqrt(np.maximum(np.diagonal(explained, 0, 1, 2), 1e-12))
    expanded = []
    for j, (scale, values) in enumerate(zip(scales, params)):
        terms = scale.hermite_terms(values, means[:, j, None] + spreads[:, j, None] * _NODES, TERMS)
        expanded.append(_EXPANSION.T @ terms)
    table = np.stack(expanded, axis=-1).transpose(1, 2, 0, 3)
    table, (a, b) = table / table[0, 0], np.triu_indices(len(scales), 1)
    agreement = np.clip(explained[:, a, b] / (spreads[:, a] * spreads[:, b]), -1, 1)
    return np.asarray(sum(agreement**power * part[..., a] * part[..., b] for power, part in enumerate(table)))


def latent_moments(
    moments: np.ndarray,
    tier: Tier,
    scales: Mapping[int, Thresholds],
    params: Mapping[int, np.ndarray],
    products: Mapping[int, Sequence[int]],
) -> np.ndarray:
    """Return what to add to the moments of working scores, for the ordinal variables of one tier.

    `products` lists, for each of those, the columns that multiply its expected score by something.
    """
    change, ordinal = np.zeros_like(moments), [v for v in tier.members if v in scales]
    if not ordinal:
        return change
    given, rows = np.array([*tier.given, -1])[:, None], np.array(ordinal)[:, None]
    cross = moments[:, given[:, 0]]
    fitted = np.linalg.solve(moments[:, given, given.T], cross[..., ordinal]).swapaxes(1, 2) @ cross
    partial, means = moments[:, ordinal] - fitted, moments[:, -1, ordinal]
    seen_shares = np.hstack([params[v][:, -1:] for v in ordinal])
    change[:, ordinal, ordinal] = 1 - 1 / seen_shares
    for j, v in enumerate(ordinal):
        for u in products[v]:
            change[:, v, u] = change[:, u, v] = (seen_shares[:, j] - 1) * partial[:, j, u]
    if len(ordinal) > 1:
        a, b = np.triu_indices(len(ordinal), 1)
        residual = partial[..., ordinal] + change[:, rows, ordinal]
        spreads = np.sqrt(np.diagonal(residual, 0, 1, 2))
        explained = fitted[..., ordinal] - means[:, None] * means[..., None]
        if not tier.given:
            means, explained = np.zeros_like(means[:1]), np.zeros_like(explained[:1])
        series = _series([scales[v] for v in ordinal], [params[v] for v in ordinal], means, explained)
        units, first, second = spreads[:, a] * spreads[:, b], rows[a, 0], rows[b, 0]
        found = _solved(series, residual[:, a, b] / units) * units
        change[:, first, second] = change[:, second, first] = found - residual[:, a, b]
    return change
