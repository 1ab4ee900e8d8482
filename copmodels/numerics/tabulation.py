"""Replacing a costly smooth function of many rows by its Chebyshev series, where that is exact."""

from collections.abc import Callable
from functools import wraps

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
        basis = np.empty((len(at), series.shape[-1], at.shape[1]))
        basis[:, 0], basis[:, 1] = 1.0, (place - centre) / reach
        twice = 2.0 * basis[:, 1]
        for k in range(2, series.shape[-1]):
            np.multiply(twice, basis[:, k - 1], out=basis[:, k])
            basis[:, k] -= basis[:, k - 2]
        value, *slopes = (series @ basis).swapaxes(0, 1)
        return compose(value, dict(zip(first, slopes)), dict(zip(second, slopes[len(first) :])), [x, shape])

    return quick


def interpolated(function: Callable[..., np.ndarray], x: Floats, *others: Floats) -> np.ndarray:
    """Speed up ``function(x, *others)``, which stacks some results, where only x differs between rows.

    The function must be smooth over a unit of x.
    """
    known = np.asarray(x)[np.isfinite(x)]
    low, high = (known.min(), known.max()) if known.size else (0.0, 0.0)
    terms = 12 + 4 * int(high - low + 1)
    if np.shape(x)[-1:] < (2 * terms,) or any(np.shape(other)[-1:] not in ((), (1,)) for other in others):
        return function(x, *others)
    nodes, centre, reach = chebyshev.chebpts1(terms), 0.5 * (high + low), 0.5 * (high - low) + 1e-3
    values = function((centre + reach * nodes).reshape((1,) * (np.ndim(x) - 1) + (-1,)), *others)
    series = np.moveaxis(values @ np.linalg.inv(chebyshev.chebvander(nodes, terms - 1)).T, -1, 0)
    found = chebyshev.chebval((x - centre) / reach, series[..., None], tensor=False)
    # A result that overflows anywhere is all but infinite everywhere.
    return np.where(np.isinf(values).any(axis=-1, keepdims=True), np.inf + 0.0 * x, found)
