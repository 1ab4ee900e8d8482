"""``lag()`` and ``diff()``: columns that hold an earlier row's value.

They are made before any row is dropped, and from then on are columns like the rest. The lag of some code is
that code on the lags of its columns, and ``diff(x)`` is ``x - lag(x)``.
"""

import ast
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from copmodels.errors import DataError, FormulaError
from copmodels.formula.columns import Raw, is_missing
from copmodels.formula.limits import quoted
from copmodels.formula.tokens import quote

LAG_FUNCTIONS = ("lag", "diff")


class Step(NamedTuple):
    """Going back `k` rows, among those that agree in the columns `by`. `k` may name a constant."""

    k: int | str
    by: tuple[str, ...]


class Lag(NamedTuple):
    """The column `root`, after each of `steps` in turn."""

    root: str
    steps: tuple[Step, ...]

    @property
    def name(self) -> str:
        """Its name as a column, which does not depend on how the call was spelt."""
        name = quote(self.root)
        for k, by in self.steps:
            groups = ", ".join(map(quote, by))
            within = "" if not by else f", by={groups}" if len(by) == 1 else f", by=[{groups}]"
            name = f"lag({name}{'' if k == 1 else f', {k}'}{within})"
        return name

    def values(self, read: Callable[[str], Raw], constants: Mapping[str, object]) -> Raw:
        """Return the column, missing where there is no such row. `read` gives a whole column by name."""
        raw = read(self.root)
        if isinstance(raw, np.ndarray) and raw.dtype.kind in "biuSU":
            raw = pd.array(raw)  # These types have no missing value.
        for written, by in self.steps:
            k = constants.get(written) if isinstance(written, str) else written
            if not isinstance(k, int | np.integer) or k < 1:
                raise FormulaError(
                    f"k in {quoted(self.name)} must be a whole number of 1 or more. Groups are given as by=."
                )
            groups = [read(name) for name in by]
            try:
                earlier = _earlier_rows(len(raw), int(k), groups)
            except TypeError as error:
                raise DataError(
                    f"The groups of {quoted(self.name)} must be labels, such as text or numbers: {error}."
                ) from error
            raw = pd.api.extensions.take(raw, earlier, allow_fill=True)
        return raw


def _earlier_rows(n: int, k: int, groups: list[Raw]) -> np.ndarray:
    """Return for each row the position of the one `k` before it in its group, or -1."""
    positions, k = pd.Series(np.arange(n)), min(k, n)
    if not groups:
        return positions.shift(k, fill_value=-1).to_numpy()
    earlier = positions.groupby([pd.factorize(group)[0] for group in groups]).shift(k, fill_value=-1)
    return np.where(np.any([is_missing(group) for group in groups], axis=0), -1, earlier)


def _column(node: ast.expr, as_typed: Callable[[ast.Name], str]) -> str | None:
    match node:
        case ast.Name():
            return as_typed(node)
        case ast.Constant(str(name)) | ast.Call(ast.Name("Q"), [ast.Constant(str(name))]):
            return name
    return None


def read_step(call: ast.Call, as_typed: Callable[[ast.Name], str]) -> Step | None:
    """Return the step of a call of ``lag`` or ``diff``, or None if these are not its arguments."""
    is_lag = isinstance(call.func, ast.Name) and call.func.id == "lag"
    positional = ("k", "by") if is_lag else ()
    given = dict(zip(positional, call.args[1:])) | {str(word.arg): word.value for word in call.keywords}
    if len(given) != len(call.args) + len(call.keywords) - 1 or not given.keys() <= {*positional, "by"}:
        return None
    match given.get("by", ast.Constant(None)):
        case ast.Constant(None):
            by = []
        case ast.List(items) | ast.Tuple(items):
            by = [_column(item, as_typed) for item in items]
        case one:
            by = [_column(one, as_typed)]
    if None in by:
        return None
    match given.get("k", ast.Constant(1)):
        case ast.Constant(int(k)):
            return Step(k, tuple(map(str, by)))
        case ast.Name() as constant:
            return Step(as_typed(constant), tuple(map(str, by)))
    return None
