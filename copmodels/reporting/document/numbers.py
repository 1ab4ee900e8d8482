"""How a value is written in a table."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from copmodels.errors import InputError

DIGITS = 3
FORMATS = ("number", "pvalue", "integer", "percent", "text")
MISSING = "–"


def check_digits(digits: object) -> None:
    """Raise `InputError` unless `digits` is a usable number of decimal places."""
    if not isinstance(digits, Integral) or not 1 <= int(digits) <= 12:
        raise InputError(f"digits must be a whole number from 1 to 12, not {digits!r}.")


def is_number(value: object) -> bool:
    """Tell whether `value` is a real number, and not a truth value."""
    return isinstance(value, Real) and not isinstance(value, bool)


def is_missing(value: object) -> bool:
    """Tell whether `value` is None, NaN or one of pandas' missing values."""
    return pd.isna(value) is True or pd.isna(value) is np.True_


def format_value(value: Any, kind: str | None = None, digits: int = DIGITS) -> str:
    """Return `value` as text.

    Parameters
    ----------
    value : object
    kind : str, optional
        One of `FORMATS`. By default the type of the value decides.
    digits : int
        Decimal places. Tiny and huge numbers keep significant digits instead.
    """
    if is_missing(value):
        return MISSING
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if kind == "text" or not is_number(value):
        return str(value)
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    if kind == "integer" or (kind is None and isinstance(value, Integral)):
        # No comma in four digits, which may be a year.
        return f"{round(value):,}" if abs(value) >= 10_000 else str(round(value))
    if kind == "percent":
        return f"{100 * value:z.{max(digits - 2, 0)}f}%"
    if kind == "pvalue":
        places = max(digits, 3)
        return f"<{10.0**-places:.{places}f}" if value < 10.0**-places else f"{value:.{places}f}"
    return _format_number(float(value), digits)


def with_minus(number: str) -> str:
    """Return a formatted number with true minus signs."""
    return number.replace("-", "−")


def _format_number(value: float, digits: int) -> str:
    if value == 0:
        return f"{0:.{digits}f}"
    two_digits = f"{value:.1e}"
    exponent = int(two_digits.partition("e")[2])
    if exponent >= 8 or exponent < -max(digits, 4):
        return f"{value:.{max(digits - 1, 1)}e}"
    return f"{value:.{max(digits, 1 - exponent)}f}"
