"""Choosing between formulas row by row, for arrays and jets alike."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from copmodels.numerics.jet import Floats, Jet, Key, Mask, Real, order_of, value_of

# Both sides of a branch are computed, so overflow in the side not taken is normal.
quiet = np.errstate(all="ignore")


def each(function: Callable[..., Floats], x: Real) -> Real:
    """Apply a linear operation on arrays to `x` and to its derivatives."""
    return x.map(function) if type(x) is Jet else function(x)


def _combine(function: Callable[..., Any], parts: Sequence[Real]) -> Real:
    order = order_of(parts)
    if not order:
        return function(*parts)
    jets = [x.expanded() if type(x) is Jet else Jet(x, {}, {}) for x in parts]

    def joined(tables: list[dict[Key, Floats]]) -> dict[Key, Floats]:
        keys = dict.fromkeys(key for table in tables for key in table)
        return {key: function(*[table.get(key, 0.0) for table in tables]) for key in keys}

    hess = joined([x.hess or {} for x in jets]) if order == 2 else None
    return Jet(function(*[x.value for x in jets]), joined([x.grad for x in jets]), hess)


def where(mask: Mask, chosen: Real, other: Real) -> Real:
    """Return `chosen` where `mask` holds and `other` elsewhere. NaN on the side not taken is dropped."""
    return _combine(lambda a, b: np.where(mask, a, b), [chosen, other])


def select(mask: np.ndarray, x: Real) -> Real:
    """Return the entries of `x`, broadcast to the shape of `mask`, where it holds."""
    return each(lambda a: np.broadcast_to(a, mask.shape)[mask], x)


def scatter(shape: tuple[int, ...], masks: Sequence[np.ndarray], parts: Sequence[Real]) -> Real:
    """Undo `select`: put each part where its mask holds, and zero where none does."""

    def placed(*arrays: Floats) -> np.ndarray:
        result = np.zeros(shape)
        for mask, array in zip(masks, arrays):
            result[mask] = array
        return result

    return _combine(placed, parts)


def patch(x: Real, mask: Mask, function: Callable[..., Real], *args: Real) -> Real:
    """Return `x`, replaced where `mask` holds by `function` of `args`, computed on those entries alone."""
    if not np.count_nonzero(mask):
        return x
    shape = np.broadcast_shapes(np.shape(mask), np.shape(value_of(x)))
    mask = np.broadcast_to(mask, shape)
    # Positions are quicker to go by than the mask, once for each derivative.
    places = np.nonzero(mask) if shape else mask

    def picked(array: Floats) -> np.ndarray:
        return (np.asarray(array) if np.shape(array) == shape else np.broadcast_to(array, shape))[places]

    def replaced(old: Floats, new: Floats) -> np.ndarray:
        result = np.full(shape, old, float)
        result[places] = new
        return result

    return _combine(replaced, [x, function(*[each(picked, a) for a in args])])
