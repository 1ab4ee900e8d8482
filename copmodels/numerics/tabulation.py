"""Replacing a costly smooth function of many rows by its Chebyshev series, where that is exact."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from copmodels.numerics.jet import Floats, Jet, Real, compose, order_of, seeded, value_of
from copmodels.numerics.quadrature import slices

TERMS = 56
NODES = chebyshev.chebpts1(TERMS)
TO_SERIES = np.linalg.inv(chebyshev.chebvander(NODES, TERMS - 1)).T
# Below this many rows, the function itself is as quick.
LEAST_ROWS = 8 * TERMS
# Values without derivatives are tabulated in blocks of this many, which keeps the basis small.
BLOCK_ROWS = 8000
# A series has converged, and may end, where so many terms are below this share of its largest.
SPARE_TERMS, ROUNDING = 4, 2e-14


def _basis(t: np.ndarray, terms: int) -> np.ndarray:
    """Return Chebyshev's polynomials at `t`, along a new axis before its last."""
    basis, twice = np.empty((terms, *t.shape)), 2.0 * t
    basis[0], basis[1] = 1.0, t
    for k in range(2, terms):
        np.multiply(twice, basis[k - 1], out=basis[k])
        basis[k] -= basis[k - 2]
    return np.moveaxis(basis, 0, -2)


def tabulated(function: Callable[[Real, Real], Real]) -> Callable[[Real, Real], Real]:
    """Speed up ``function(x, shape)`` where x has shape (batch, rows) and `shape` is constant across rows.

    The series runs over the range of arcsinh(x), and is used only if it has converged to rounding error.
    """

    @wraps(function)
    def quick(x: Real, shape: Real, may_halve: bool = True) -> Real:
        at, order = value_of(x), order_of([x, shape])
        if (
            not order
            and np.size(shape) == 1
            and np.size(at) >= LEAST_ROWS
            and (np.shape(at)[:-1] != (1,) or at.size > BLOCK_ROWS)
        ):
            parts = [
                quick(np.ravel(at)[None, rows], np.reshape(shape, (1, 1)))
                for rows in slices(at.size, BLOCK_ROWS)
            ]
            return np.hstack(parts).reshape(np.broadcast_shapes(at.shape, np.shape(shape)))
        if np.ndim(at) != 2 or at.shape[1] < LEAST_ROWS or np.shape(value_of(shape))[-1:] not in ((), (1,)):
            return function(x, shape)
        place = np.arcsinh(at)
        low, high = place.min(axis=1, keepdims=True), place.max(axis=1, keepdims=True)
        centre, reach = 0.5 * (high + low), 0.5 * (high - low) + 1e-3
        nodes = np.sinh(centre + reach * NODES)
        local = function(*seeded([Jet(nodes, {}, None) if type(x) is Jet else nodes, shape], order))
        first, second = (local.grad, local.hess or {}) if order else ({}, {})
        series = (
            np.stack(np.broadcast_arrays(value_of(local), *first.values(), *second.values()), 1) @ TO_SERIES
        )
        sizes = np.abs(series[:, 0]) / np.abs(series[:, 0]).max(axis=1, keepdims=True)
        if not np.all(sizes[:, -SPARE_TERMS:] < ROUNDING):
            if order or len(at) > 1 or not may_halve:
                return function(x, shape)
            # The nodes of a quadrature reach far out on both sides, and each side alone converges.
            halves, is_low = np.empty(at.shape), place < centre
            for side in (is_low, ~is_low):
                halves[side] = np.ravel(quick(at[side][None], shape, may_halve=False))
            return halves
        series = series[..., : np.flatnonzero((sizes >= ROUNDING).any(axis=0))[-1] + 1 + SPARE_TERMS]
        value, *slopes = (series @ _basis((place - centre) / reach, series.shape[-1])).swapaxes(0, 1)
        return compose(value, dict(zip(first, slopes)), dict(zip(second, slopes[len(first) :])), [x, shape])

    return quick


class _Frozen(NamedTuple):
    """An array as a key of a cache."""

    data: bytes
    shape: tuple[int, ...]

    @classmethod
    def of(cls, array: Floats) -> "_Frozen":
        return cls(np.asarray(array, float).tobytes(), np.shape(array))


@lru_cache(maxsize=128)
def _series(function: Callable[..., np.ndarray], *arrays: _Frozen) -> np.ndarray:
    """Return the coefficients of a function whose first argument is Chebyshev's nodes on some range."""
    values = function(*(np.frombuffer(data).reshape(shape) for data, shape in arrays))
    terms = values.shape[-1]
    series = values @ np.linalg.inv(chebyshev.chebvander(chebyshev.chebpts1(terms), terms - 1)).T
    # A result that overflows anywhere is all but infinite everywhere.
    series[np.isinf(values).any(axis=-1)] = np.r_[np.inf, np.zeros(terms - 1)]
    return np.moveaxis(series, 0, -2)


def interpolated(function: Callable[..., np.ndarray], x: Floats, *others: Floats) -> np.ndarray:
    """Speed up ``function(x, *others)``, which stacks some results, where only x differs between rows.

    The function must be smooth over a unit of x. The range is rounded outwards, so that the slightly
    different rows of one effect after another share a series.
    """
    known = np.asarray(x)[np.isfinite(x)]
    low, high = (np.floor(known.min()), np.floor(known.max()) + 1) if known.size else (0.0, 1.0)
    terms = 12 + 4 * int(high - low)
    if np.shape(x)[-1:] < (2 * terms,) or any(np.shape(other)[-1:] not in ((), (1,)) for other in others):
        return function(x, *others)
    centre, reach = 0.5 * (high + low), 0.5 * (high - low)
    nodes = (centre + reach * chebyshev.chebpts1(terms)).reshape((1,) * (np.ndim(x) - 1) + (-1,))
    series, t = _series(function, *map(_Frozen.of, (nodes, *others))), np.asarray((x - centre) / reach)
    runs = slices(t.shape[-1], BLOCK_ROWS * t.shape[-1] // t.size)
    found = np.concatenate([series @ _basis(t[..., rows], terms) for rows in runs], axis=-1)
    return np.moveaxis(found, -2, 0) + 0.0 * t
