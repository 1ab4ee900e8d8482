"""The distribution function of two correlated standard normal variables, to about 1e-16."""

import numpy as np
from scipy import special

from copmodels.numerics.branches import patch
from copmodels.numerics.jet import Floats
from copmodels.numerics.quadrature import legendre

# Up to this arctanh of the correlation, a quadrature is quicker than Owen's function.
STRONGEST = 1.5
# The nodes that reach rounding error: so many, and so many more for each unit of that arctanh.
LEAST_NODES, MORE_NODES = 5, 9.5
# For fewer values than this, Owen's function is quicker at any correlation.
FEWEST = 500


def _by_owen(h: Floats, k: Floats, rho: Floats) -> Floats:
    # The formula divides by each score.
    h, k = (np.where(z == 0, 1e-100, z) for z in (h, k))
    root = np.sqrt((1.0 - rho) * (1.0 + rho))
    owen = special.owens_t(h, (k - rho * h) / root / h) + special.owens_t(k, (h - rho * k) / root / k)
    return 0.5 * (special.ndtr(h) + special.ndtr(k) - ((h < 0) != (k < 0))) - owen


def bivariate_normal(h: Floats, k: Floats, rho: Floats) -> Floats:
    """Return P(X <= h, Y <= k). Its slope in the correlation is the density (Plackett 1954)."""
    if np.broadcast(h, k, rho).size < FEWEST:
        return _by_owen(h, k, rho)
    is_strong = ~(np.abs(reach := np.arctanh(rho)) < STRONGEST)
    if is_strong.all():
        return _by_owen(h, k, rho)
    reach = np.where(is_strong, 0.0, reach)
    rule = legendre(LEAST_NODES + int(MORE_NODES * np.abs(reach).max()))
    across, along, area = -0.125 * (h - k) ** 2, -0.125 * (h + k) ** 2, 0.0
    for node, weight in zip(special.expit(rule.nodes), rule.weights):
        # With the correlation tanh(u), this is exp(u).
        growth = np.exp(node * reach)
        square = growth * growth
        area = area + np.exp(across * square + along / square) * (weight * growth / (1.0 + square))
    value = special.ndtr(h) * special.ndtr(k) + area * np.exp(across + along) * (reach / np.pi)
    return patch(value, is_strong, _by_owen, h, k, rho)
