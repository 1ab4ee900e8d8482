"""Rules for the mean of a function of independent standard normal variables."""

from functools import cache
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from scipy import special

# The nodes along each axis of ever finer rules, and the most nodes that a rule may have in all.
NODES_PER_AXIS, MOST_NODES = (3, 5, 9, 15, 25, 41, 71), 750


class NormalRule(NamedTuple):
    """Nodes of shape (nodes, dim), the middle one of which is the origin, and weights that sum to one."""

    nodes: np.ndarray
    weights: np.ndarray


@cache
def gauss_hermite(count: int, dim: int) -> NormalRule:
    """Return the product of Gauss-Hermite rules of an odd `count` of nodes."""
    nodes, weights = special.roots_hermitenorm(count)
    places = np.array(list(product(range(count), repeat=dim)))
    return NormalRule(nodes[places], (weights / weights.sum())[places].prod(axis=1))


def _symmetric(dim: int) -> NormalRule:
    """Return the rule of McNamee and Stenger (1967), which is exact to degree five on 2 dim² + 1 nodes."""
    axes = np.sqrt(3) * np.eye(dim)
    pairs = [a + sign * b for a, b in combinations(axes, 2) for sign in (1, -1)]
    half, weights = np.vstack([axes, pairs]), np.repeat([(4 - dim) / 18, 1 / 36], [dim, len(pairs)])
    return NormalRule(np.vstack([-half, np.zeros(dim), half]), np.r_[weights, 1 - 2 * weights.sum(), weights])


@cache
def normal_rules(dim: int) -> list[NormalRule]:
    """Return ever finer rules. The first is exact to degree five."""
    first = gauss_hermite(3, dim) if dim < 4 else _symmetric(dim)
    return [first, *(gauss_hermite(count, dim) for count in NODES_PER_AXIS[1:] if count**dim <= MOST_NODES)]


@cache
def even_normal(step: float = 0.125, reach: float = 6.0) -> NormalRule:
    """Return the trapezoid rule in one dimension, which suits functions that rise in a narrow range."""
    nodes = step * np.arange(-round(reach / step), round(reach / step) + 1)
    weights = np.exp(-0.5 * nodes**2)
    return NormalRule(nodes[:, None], weights / weights.sum())
