"""Python's operators, refused on operands for which R and Stata mean something else by them."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from copmodels.errors import FormulaError
from copmodels.formula.limits import quoted


def _is_boolean(value: object) -> bool:
    return np.asarray(value).dtype == bool


def _change(now: Any, before: Any) -> object:
    return now.astype(int) - before if _is_boolean(now) else now - before


#: By the name of their class in `ast`. "Change" is the subtraction of ``diff()``.
OPERATORS: dict[str, Callable[..., object]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "USub": operator.neg,
    "BitXor": operator.xor,
    "BitAnd": operator.and_,
    "BitOr": operator.or_,
    "Invert": operator.invert,
    "Change": _change,
}


def _is_indicator(value: object) -> bool:
    values = np.asarray(value)
    return values.dtype.kind in "bi" and bool(np.isin(values, (0, 1)).all())


def _objection(kind: str, operands: tuple[object, ...]) -> str | None:
    if kind in ("Add", "Sub", "USub"):
        if all(map(_is_boolean, operands)) and any(isinstance(x, pd.Series | np.ndarray) for x in operands):
            return (
                "does arithmetic on booleans, which Python takes for logic. To count them, write "
                "I(1*p + 1*q); for either of them, I(p | q)."
            )
    elif kind == "BitXor" and not all(map(_is_boolean, operands)):
        return "uses '^', which is not a power in Python. Write '**', as in I(x**2)."
    elif kind == "Invert" and not _is_boolean(operands[0]):
        return "uses '~' on numbers, whose bits it would flip. Write a condition, as in I(x == 0)."
    elif kind in ("BitAnd", "BitOr") and not all(map(_is_indicator, operands)):
        is_bit_mask = kind == "BitAnd" and isinstance(operands[1], int)
        if not is_bit_mask:
            return (
                "uses '&' or '|' on values that are not true or false. Join conditions, each in brackets, as "
                "in I((x > 0) & (z > 0))."
            )
    return None


def summing(code: str, function: Callable[..., object], *args: object, **options: object) -> object:
    """Call one of NumPy's or pandas' functions for ``+`` and ``-``, and refuse what `operate` would."""
    owner = getattr(function, "__self__", None)
    operands = (owner, *args[:1]) if isinstance(owner, pd.Series) else args
    operands += (options["other"],) if "other" in options else ()
    if "dtype" not in options and (objection := _objection("Add", operands)):
        raise FormulaError(f"{quoted(code)} {objection}")
    return function(*args, **options)


def is_sum(function: object) -> bool:
    """Tell whether a function is one for `summing`."""
    is_theirs = isinstance(function, np.ufunc) or isinstance(getattr(function, "__self__", None), pd.Series)
    return is_theirs and getattr(function, "__name__", "") in ("add", "radd", "sub", "rsub", "subtract")


def operate(code: str, kind: str, *operands: object) -> object:
    """Apply one of the `OPERATORS` within the factor `code`."""
    if objection := _objection(kind, operands):
        raise FormulaError(f"{quoted(code)} {objection}")
    return OPERATORS[kind](*operands)
