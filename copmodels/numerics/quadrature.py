"""Rules for integrating over a probability, with nodes given as log-odds."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from copmodels.numerics.jet import Floats


class Rule(NamedTuple):
    """Nodes in (0, 1), as log-odds, with the logs of their weights."""

    nodes: np.ndarray
    log_weights: np.ndarray

    @property
    def weights(self) -> np.ndarray:
        return np.exp(self.log_weights)


@cache
def tanh_sinh(step: float, reach: float = 3.2) -> Rule:
    """Return the double-exponential rule, which resolves whatever happens at either end."""
    t = step * np.arange(-round(reach / step), round(reach / step) + 1)
    x = np.pi * np.sinh(t)
    return Rule(x, np.log(step * np.pi * np.cosh(t)) + special.log_expit(x) + special.log_expit(-x))


@cache
def legendre(count: int) -> Rule:
    """Return the Gauss-Legendre rule, for integrands that are nearly flat."""
    t, weights = np.polynomial.legendre.leggauss(count)
    return Rule(2.0 * np.arctanh(t), np.log(0.5 * weights))


def slices(count: int, size: int) -> Iterator[slice]:
    """Split a range into about equal slices of at most `size`."""
    pieces = max(1, -(-count // max(1, size)))
    for i in range(pieces):
        yield slice(i * count // pieces, (i + 1) * count // pieces)


def blockwise(function: Callable[..., Floats], *args: Floats, size: int = 16384) -> np.ndarray:
    """Apply an elementwise function to flat blocks of its arguments, which keeps it within the cache."""
    shape = np.broadcast_shapes(*map(np.shape, args))
    flat = [np.reshape(a, 1) if np.size(a) == 1 else np.broadcast_to(a, shape).ravel() for a in args]
    result = np.empty(int(np.prod(shape)))
    for rows in slices(result.size, size):
        result[rows] = function(*[a if a.size == 1 else a[rows] for a in flat])
    return result.reshape(shape)


def integrate(function: Callable[..., Floats], rule: Rule, *args: Floats) -> np.ndarray:
    """Return the mean of ``function(log-odds of U, *args)`` over a uniform U, for each row of `args`."""

    def block(*columns: np.ndarray) -> np.ndarray:
        return function(rule.nodes, *[column[:, None] for column in columns]) @ rule.weights

    return blockwise(block, *args, size=32768 // rule.nodes.size)
