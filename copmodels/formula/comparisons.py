"""Finding conditions that no row could meet, as when a column holds labels and the formula their codes."""

import ast
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from copmodels.errors import DataError, warn
from copmodels.formula.columns import Raw
from copmodels.formula.expressions import Expression, syntax
from copmodels.formula.factors import Scope
from copmodels.formula.habits import VALUE_LABELS
from copmodels.formula.limits import quoted
from copmodels.formula.outcomes import Outcome
from copmodels.formula.program import ORDER_METHODS, refuse_numbers_as_categories
from copmodels.formula.responses import Response

_METHODS = ORDER_METHODS | {"eq", "ne", "isin", "equal", "not_equal"}
_MOST_SHOWN = 12

WholeColumn = Callable[[str], Raw | None]
"""Gives a column before any row was left out, or None if that is no longer known."""


class _Comparison(NamedTuple):
    subject: ast.expr
    other: ast.expr
    by_order: bool


def _comparisons(code: str) -> Iterator[_Comparison]:
    for node in ast.walk(syntax(code)):
        match node:
            case ast.Compare(left, [operator], [right]):
                by_order = isinstance(operator, ast.Lt | ast.LtE | ast.Gt | ast.GtE)
                yield from (_Comparison(left, right, by_order), _Comparison(right, left, by_order))
            case ast.Call(ast.Attribute(ast.Name("np"), name), [left, right, *_]) if name in _METHODS:
                yield _Comparison(left, right, False)
            case ast.Call(ast.Attribute(subject, name), given, words) if name in _METHODS:
                named = [word.value for word in words if word.arg in ("values", "other", "left", "right")]
                for other in [*given[: 2 if name == "between" else 1], *named]:
                    yield _Comparison(subject, other, name in ORDER_METHODS)


def _column_of(node: ast.expr, code: str, scope: Scope) -> str | None:
    """Return the name of the column that a piece of `code` is, or is an earlier row of."""
    inner = node
    while isinstance(inner, ast.Call) and getattr(inner.func, "id", None) in ("lag", "Q") and inner.args:
        inner = inner.args[0]
    if not isinstance(inner, ast.Name | ast.Constant):
        return None
    piece = scope.context.read(ast.get_source_segment(code, node) or "")
    names = [name for name in piece.names if name in scope.columns]
    return names[0] if len(names) == 1 and not piece.functions else None


def _constants(node: ast.expr, code: str, scope: Scope) -> list[Any]:
    """Return the values of a piece of `code`, or none if it reads a column."""
    if isinstance(node, ast.Constant):
        values: Any = node.value
    else:
        program = scope.program(f"({ast.get_source_segment(code, node)})")
        values = [] if program.variables else program.run(scope.columns)
    listed = values if pd.api.types.is_list_like(values) else [values]
    return [value for value in listed if pd.api.types.is_scalar(value) and not pd.isna(value)]


def _listed(values: Sequence[Any]) -> str:
    """List values so that text can be told from numbers."""
    shown = (quoted(value) if isinstance(value, str) else str(value) for value in values[:_MOST_SHOWN])
    return ", ".join(shown) + (f" and {len(values) - _MOST_SHOWN} more" if len(values) > _MOST_SHOWN else "")


def _review_levels(
    code: str, name: str, values: list[Any], by_order: bool, scope: Scope, whole: WholeColumn
) -> None:
    column = scope.columns[name]
    assert isinstance(column, pd.Categorical)
    levels, is_text = scope.context.declared.get(name, column.categories), name in scope.context.text
    # Any text has a place in the alphabet.
    unknown = [v for v in values if v not in levels and not (is_text and by_order and isinstance(v, str))]
    if unknown and is_text and all(isinstance(value, str) for value in unknown):
        if (raw := whole(name)) is None:
            return
        levels = pd.Index(sorted({str(label) for label in pd.unique(raw) if not pd.isna(label)}))
        unknown = [value for value in unknown if value not in levels]
    if not unknown:
        return
    if by_order:
        scope.program(code).refuse_disguised_text()
        refuse_numbers_as_categories(name, column)
    raise DataError(
        f"{quoted(code)} compares {quoted(name)} with {_listed(unknown)}, which is not among its levels: "
        f"{_listed(levels.tolist())}.",
        f"Write one of these, or declare the other with pd.Categorical(values, categories). {VALUE_LABELS}",
    )


def review_comparisons(expressions: Iterable[Expression], scope: Scope, whole: WholeColumn) -> None:
    """Refuse a comparison of labels with what is none of them, or of numbers with text."""
    if scope.context.legacy:
        return
    for expression in expressions:
        if "Compare" not in expression.kinds and expression.attributes.isdisjoint(_METHODS):
            continue
        code, held = expression.code, scope.context.read(expression.code).names
        has_labels = any(isinstance(scope.columns.get(name), pd.Categorical) for name in held)
        if not (has_labels or "'" in code or '"' in code or not scope.columns.keys() >= set(held)):
            continue
        for subject, other, by_order in _comparisons(code):
            if (name := _column_of(subject, code, scope)) is None:
                continue
            column, values = scope.columns[name], _constants(other, code, scope)
            if isinstance(column, pd.Categorical):
                _review_levels(code, name, values, by_order, scope, whole)
            elif column.dtype.kind in "bif" and (text := [v for v in values if isinstance(v, str)]):
                raise DataError(
                    f"{quoted(code)} compares {quoted(name)} with the text {_listed(text)}, but its values "
                    f"are {_listed(np.unique(column).tolist())}.",
                    "Write the value without quotes, or a value label's number in its place.",
                )


def _values_of(name: str, scope: Scope) -> str:
    values = pd.Series(scope.columns[name]).drop_duplicates().sort_values().tolist()
    is_few = len(values) <= _MOST_SHOWN
    return f"{quoted(name)} " + (
        f"holds {_listed(values)}" if is_few else f"runs from {values[0]} to {values[-1]}"
    )


def review_masks(responses: Sequence[Response], outcomes: Sequence[Outcome], scope: Scope) -> None:
    """Warn of a mask that censors no row, unless it is a limit that the other side makes plausible."""
    for response, outcome in zip(responses, outcomes):
        for side, ends in (("left", outcome.lower), ("right", outcome.upper)):
            if ends is None or side not in response.arguments or np.isinf(ends).any():
                continue
            mask = response.expressions[side]
            if "Eq" in mask.kinds or np.array_equal(outcome.lower, outcome.upper, True):  # type: ignore[arg-type]
                found = ", and ".join(_values_of(name, scope) for name in scope.factor(mask.code).variables)
                warn(
                    f"The mask {side}={mask.code} censors no row of {quoted(outcome.name)}: {found}. Check "
                    "which values mark the censored rows."
                    + (" Where R's status is 1 or 2, they have 1." if "Eq" in mask.kinds else "")
                )
