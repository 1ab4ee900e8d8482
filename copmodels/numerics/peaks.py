"""Rules for integrating over a probability, which close in on each row's peak however narrow it is."""

from collections.abc import Callable

import numpy as np
from scipy import special

from copmodels.numerics.quadrature import Rule

# A rule reaches so far, in the arcsinh of its scale. The first scale is the logistic distribution's.
REACH, FIRST_SCALE = 3.6, 1.8
# The rounds of the search, the nodes of each, and the share of its scale that the next keeps at least.
ROUNDS, SEARCH_NODES, KEPT_SCALE = 2, 29, 0.1


def log_logistic(x: np.ndarray) -> np.ndarray:
    """Return the log density of the log-odds of a uniform variable."""
    return special.log_expit(x) + special.log_expit(-x)


def rule_about(centre: np.ndarray, scale: np.ndarray, size: int) -> Rule:
    """Return the trapezoid rule in the arcsinh of the distance from a centre, along the last axis."""
    grid, step = np.linspace(-REACH, REACH, size, retstep=True)
    nodes = centre + scale * np.sinh(grid)
    return Rule(nodes, np.log(step * scale * np.cosh(grid)) + log_logistic(nodes))


def peak_of(log_integrand: Callable[[np.ndarray], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's centre and scale, from an integrand of log-odds that lie along the last axis."""
    centre, scale = np.zeros(1), np.full(1, FIRST_SCALE)
    for _ in range(ROUNDS):
        nodes, log_weights = rule_about(centre, scale, SEARCH_NODES)
        shares = special.softmax(np.fmax(log_integrand(nodes) + log_weights, -1e300), axis=-1)
        centre = (shares * nodes).sum(axis=-1, keepdims=True)
        variance = (shares * (nodes - centre) ** 2).sum(axis=-1, keepdims=True)
        scale = np.hypot(np.sqrt(variance), KEPT_SCALE * scale)
    return centre, scale
