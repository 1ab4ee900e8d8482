"""Columns times coefficients that are the same in every row, as a single variable of a jet.

A spline of the response has a dozen coefficients. As variables of their own they would give every later step
a hundred second derivatives in each row. As one variable they cost what a predictor does, and the columns
enter once, as a design, when the rows are summed.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count

import numpy as np

from copmodels.numerics.jet import ONE, Jet, Real, order_of, total, value_of

# Numbers that no predictor has.
_NUMBERS = count(2**40)


class Combined(int):
    """The number of a variable that stands for Σ columns[..., k] · c[k], each c a function of one variable.

    Attributes
    ----------
    columns : ndarray, shape (batch or 1, rows, k)
    variables : list of int
        The variable of each c.
    first, second : ndarray, shape (batch, k)
        The derivatives of each c.
    """

    columns: np.ndarray
    variables: list[int]
    first: np.ndarray
    second: np.ndarray


def _is_shared(x: Real) -> bool:
    return np.shape(value_of(x))[1:] == (1,) and (type(x) is not Jet or len(x.grad) == 1)


def combination(columns: np.ndarray, coefs: Sequence[Real]) -> Real:
    """Return the sum of ``columns[..., k] * coefs[k]``.

    Where each coefficient has shape (batch, 1), the result has one `Combined` variable, which an `Objective`
    resolves.
    """
    kinds = {(type(c), np.shape(value_of(c))) for c in coefs}
    if columns.ndim != 3 or len(kinds) > 1 or not all(map(_is_shared, coefs)):
        return total(c * columns[..., k] for k, c in enumerate(coefs))
    values = np.hstack([value_of(c) for c in coefs])
    value = values @ columns[0].T if len(columns) == 1 else (columns @ values[..., None])[..., 0]
    if not (order := order_of(coefs)):
        return value
    number = Combined(next(_NUMBERS))
    number.columns, number.variables = columns, [i for c in coefs for i in c.grad]
    number.first, number.second = np.empty((2, *values.shape))
    for k, (c, i) in enumerate(zip(coefs, number.variables)):
        number.first[:, k : k + 1], number.second[:, k : k + 1] = c.grad[i], (c.hess or {}).get((i, i), 0.0)
    return Jet(value, {number: ONE}, {} if order == 2 else None)
