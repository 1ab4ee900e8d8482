"""A formula and a frame for models that are built from arrays."""

from collections.abc import Collection, Mapping
from itertools import count
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from copmodels.errors import DataError
from copmodels.formula.columns import Raw, is_missing
from copmodels.formula.grammar import GeneratedText
from copmodels.formula.limits import MAX_COLUMNS, rows
from copmodels.formula.source import DataLike, Source, as_raw, is_foreign
from copmodels.formula.tokens import quote


def _split_columns(array: ArrayLike | DataLike, what: str) -> list[tuple[str | None, Raw]]:
    """Return each column, with its name if it has one."""
    if hasattr(array, "columns") and not isinstance(array, pd.DataFrame):
        source = Source(array)
        return list(source.read(source.names).items())
    if is_foreign(array):
        return [(None, as_raw(array, what))]
    try:
        frame = pd.DataFrame(array, copy=False)
    except (ValueError, TypeError) as error:
        raise DataError(f"{what} must be an array of one or two dimensions: {error}") from error
    if frame.shape[1] > MAX_COLUMNS:
        raise DataError(f"{what} has {frame.shape[1]:,} columns; the limit is {MAX_COLUMNS:,}.")
    return [(name if isinstance(name, str) else None, as_raw(values, what)) for name, values in frame.items()]


def _is_ones(raw: Raw) -> bool:
    return raw.dtype.kind in "iufO" and not is_missing(raw).any() and bool((raw == 1).all())


class _Table:
    """Collects the columns of several arrays under distinct names."""

    def __init__(self) -> None:
        self.columns: dict[str, Raw] = {}
        self.index: pd.Index | None = None
        self.n: int | None = None
        self._numbers = {prefix: count(1) for prefix in "xyz"}
        self._sides: dict[int, str] = {}

    def read(self, array: ArrayLike | DataLike, what: str) -> list[tuple[str | None, Raw]]:
        columns = _split_columns(array, what)
        if columns:
            _, raw = columns[0]
            self.n = len(raw) if self.n is None else self.n
            if len(raw) != self.n:
                raise DataError(f"{what} has {rows(len(raw))}, but endog has {self.n:,}.")
        if isinstance(array, pd.Series | pd.DataFrame):
            self.index = array.index if self.index is None else self.index
            if not array.index.equals(self.index):
                raise DataError(f"The index of {what} differs from the other arrays'. Align them first.")
        return columns

    def add(self, name: str | None, raw: Raw, prefix: str) -> str:
        """Store a column and return its name. One that is already there under its name is shared."""
        if name in self.columns and pd.Series(raw).equals(pd.Series(self.columns[name])):
            return name
        numbered = (
            (f"{name}_{j}" for j in count(2)) if name else (f"{prefix}{j}" for j in self._numbers[prefix])
        )
        while name is None or name in self.columns:
            name = next(numbered)
        self.columns[name] = raw
        return name

    def right_side(self, array: ArrayLike | DataLike | None, what: str, prefix: str) -> str:
        if array is None:
            return "1"
        if id(array) not in self._sides:
            terms = ["0"]
            for name, raw in self.read(array, what):
                if terms[0] == "0" and _is_ones(raw[:1]) and _is_ones(raw):
                    terms[0] = "1"
                else:
                    terms.append(quote(self.add(name, raw, prefix)))
            self._sides[id(array)] = " + ".join(terms[1:] if terms[0] == "1" and terms[1:] else terms)
        return self._sides[id(array)]


def frame_from_arrays(
    endog: ArrayLike | DataLike,
    exog: Any,
    parts: Mapping[str, ArrayLike | DataLike | None] | None = None,
    *,
    reserved: Collection[str] = (),
) -> tuple[str, pd.DataFrame]:
    """Return the formula and the frame of a model that is given as arrays.

    Pandas names and index are kept. Other columns are called y1, y2, ... in `endog`, x1, x2, ... in
    `exog` and z1, z2, ... in `parts`. A column of ones becomes the intercept; none is added.

    Parameters
    ----------
    endog : array-like of shape (n,) or (n, d)
        The responses.
    exog : array-like, list of them, or None
        One design for all responses, or one for each. None is an intercept alone.
    parts : mapping, optional
        The designs of other parameters, by labels such as ``"theta"`` or ``"sigma(y1)"``.
    reserved : collection of str
        The copula's parameters. A response with one of these names is quoted.
    """
    table = _Table()
    names = [table.add(name, raw, "y") for name, raw in table.read(endog, "endog")]
    if not names:
        raise DataError("endog has no columns. Give one for each response.")
    responses = [f'Q("{name}")' if name in reserved else quote(name) for name in names]
    # A list of rows is one design; a list of designs has entries as long as the data.
    is_several = isinstance(exog, list | tuple) and len(exog) != table.n
    if isinstance(exog, list | tuple) and len(exog) == len(names) == table.n:
        is_several = any(design is None or np.ndim(design) == 2 for design in exog)
    if is_several and len(exog) != len(names):
        raise DataError(
            f"exog is a list of {len(exog)}, but needs a design for each of the {len(names)} responses."
        )
    if is_several:
        sides = [(name, table.right_side(design, "exog", "x")) for name, design in zip(responses, exog)]
    else:
        sides = [(" + ".join(responses), table.right_side(exog, "exog", "x"))]
    sides += [(label, table.right_side(design, label, "z")) for label, design in (parts or {}).items()]
    text = GeneratedText(" | ".join(f"{left} ~ {right}" for left, right in sides))
    return text, pd.DataFrame(table.columns, index=table.index, copy=False)
