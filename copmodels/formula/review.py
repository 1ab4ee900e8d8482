"""Refusing formulas that would run, but fit another model than the one that was meant.

Only what a user writes is reviewed. A saved model has been fitted already, and opens as it is.
"""

import ast
import re
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from copmodels.errors import DataError, FormulaError
from copmodels.formula import habits
from copmodels.formula.bars import is_random
from copmodels.formula.columns import MOST_NUMERALS, Raw, is_missing
from copmodels.formula.context import Context
from copmodels.formula.environment import DEFAULTS, find_function
from copmodels.formula.expressions import Expression, analyse, syntax
from copmodels.formula.factors import MarkedCategorical, Scope
from copmodels.formula.grammar import Formula
from copmodels.formula.limits import quoted, rows
from copmodels.formula.program import Program, refuse_numbers_as_categories
from copmodels.formula.source import Source
from copmodels.formula.terms import RightSide
from copmodels.formula.tokens import quote

_CONTRASTS = ("Treatment", "Sum", "Helmert", "Diff", "Poly", "ContrastMatrix")
_GAP_FILLERS = {
    "fillna", "ffill", "bfill", "interpolate", "combine_first", "nan_to_num",
    "isna", "isnull", "notna", "notnull", "isnan",
}  # fmt: skip
# Syntax that needs a closer look.
_SUSPECT = frozenset(["BitOr", "BitAnd", "BoolOp", "Not", "IfExp", "Compare"])
# An ordinal margin takes this many levels, so a response that has no more may well be meant for one.
_MOST_ORDINAL_LEVELS = 50


def _binds_first(comparison: ast.Compare) -> bool:
    """Tell whether ``&`` or ``|`` stands unbracketed beside a comparison, as in ``p & x > 0``."""
    first, last = comparison.left, comparison.comparators[-1]
    bare = [first] * (first.col_offset == comparison.col_offset)
    bare += [last] * (last.end_col_offset == comparison.end_col_offset)
    return any(isinstance(side, ast.BinOp) and isinstance(side.op, ast.BitAnd | ast.BitOr) for side in bare)


def _review_logic(expression: Expression, columns: Collection[str]) -> None:
    code, tree = expression.code, syntax(expression.code)
    if isinstance(tree, ast.BinOp) and isinstance(tree.op, ast.BitOr) and "Compare" not in expression.kinds:
        raise FormulaError(
            f"Cannot fit ({code}). {habits.RANDOM_EFFECTS} A logical 'or' is written I(p | q)."
        )
    for node in ast.walk(tree):
        # Python's own logic is at home among constants.
        if not any(isinstance(name, ast.Name) and name.id in (*columns, "Q") for name in ast.walk(node)):
            continue
        match node:
            case ast.Compare(ops=[ast.In() | ast.NotIn()]):
                raise FormulaError(f"Cannot read {quoted(code)}. {habits.MEMBERSHIP}")
            case ast.Compare() if len(node.ops) > 1 or _binds_first(node):
                raise FormulaError(f"Cannot read {quoted(code)}. {habits.CONDITIONS}")
            case ast.BoolOp() | ast.UnaryOp(ast.Not()):
                raise FormulaError(f"Cannot read {quoted(code)}. {habits.CONDITIONS}")
            case ast.IfExp(test) if any(getattr(name, "id", None) in columns for name in ast.walk(test)):
                raise FormulaError(f"Cannot read {quoted(code)}. {habits.FUNCTIONS['ifelse']}")


def _review_dots(expression: Expression, columns: Collection[str], context: Context) -> None:
    for node in ast.walk(syntax(expression.code)):
        match node:
            case ast.Attribute() if (
                name := ast.unparse(node)
            ) in columns and f"{name}(" not in expression.code:
                raise FormulaError(f"The column {quoted(name)} is written {quote(name)} in a formula.")
            case ast.Attribute(ast.Name(prefix), name) if name in columns:
                is_own = hasattr(pd.Series if prefix in columns else context.bindings.get(prefix), name)
                if re.fullmatch(habits.STATA_PREFIX, prefix) and not is_own:
                    raise FormulaError(f"Cannot read {quoted(expression.code)}. {habits.STATA}")


def _review_signs(side: RightSide, columns: Collection[str]) -> None:
    """Refuse a column's name that the algebra of terms would take apart, and a subtraction of nothing."""
    outside = re.sub(r"\"[^\"]*\"|'[^']*'|\s", "", side.text)
    while (shorter := re.sub(r"\w\([^()]*\)", "", outside)) != outside:
        outside = shorter
    for column in (name for name in columns if re.fullmatch(r"\w+([-/]\w+)+", name)):
        if re.search(rf"(?<!\w){re.escape(column)}(?!\w)", outside):
            raise FormulaError(
                f"{quoted(side.text)} takes the name of the column {quoted(column)} for two terms. Write "
                f"{quote(column)}."
            )
    if side.unremoved:
        raise FormulaError(
            f"{quoted(side.text)} removes the term {quoted(side.unremoved[0])}, which it does not have. A "
            "difference is written I(a - b), and a range of columns must be named one by one."
        )


@lru_cache(maxsize=256)
def _require_named_masks(code: str, name: str) -> None:
    call = syntax(code)
    if isinstance(call, ast.Call) and len(call.args) > 1:
        raise FormulaError(
            f"{quoted(code)} does not say on which side rows are censored. Name the mask: "
            f"censored({name}, right=status == 0) where a status of 0 means that the event had not yet "
            f"happened, or censored({name}, left=mask) for values at most {name}."
        )


def review_text(formula: Formula, source: Source | None, context: Context) -> None:
    """Refuse what is misleading as it is written. `context` binds the caller's whole environment."""
    if context.legacy:
        return
    for response in formula.responses:
        if response.arguments.keys() & {"left", "right"}:
            _require_named_masks(response.code, response.stem)
    for side in formula.sides:
        if side.has_multiplier:
            raise FormulaError(f"Cannot fit {quoted(side.text)}. {habits.FIXED_COEFFICIENTS}")
    calls = [expression for expression in formula.expressions if expression.program]
    signed = [side for side in formula.sides if "-" in side.text or "/" in side.text]
    columns = source.names if source and (calls or signed) else {}
    for expression in calls:
        if not expression.kinds.isdisjoint(_SUSPECT):
            _review_logic(expression, columns)
        if expression.attributes:
            _review_dots(expression, columns, context)
        if "te" in expression.calls and find_function("te", context.bindings) is DEFAULTS["te"]:
            raise FormulaError(
                f"Cannot fit {quoted(expression.code)}. {habits.TENSORS} For patsy's unpenalised product of "
                "bases, import patsy and write patsy.te(...)."
            )
        if (head := expression.head) in _CONTRASTS and find_function(head, context.bindings) is DEFAULTS[
            head
        ]:
            raise FormulaError(f"{quoted(expression.code)} is a contrast, not a term. {habits.USAGE[head]}")
    for side in signed:
        _review_signs(side, columns)


def review_gaps(formula: Formula, raws: Mapping[str, Raw], kept: np.ndarray) -> None:
    """Refuse code that fills or tests missing values, if there are any among the rows `kept`."""
    ends = {end.code for r in formula.responses if "lo" in r.arguments for end in r.measured}
    for expression in formula.expressions:
        if expression.attributes.isdisjoint(_GAP_FILLERS) or expression.code in ends:
            continue
        for name in expression.names:
            if name in raws and (count := is_missing(raws[name][kept]).sum()):
                raise DataError(
                    f"{quoted(expression.code)} would never see the {rows(count)} in which {quoted(name)} is "
                    "missing, which are dropped first. Compute it as a column of the data. For earlier "
                    "rows, write lag(x) or diff(x)."
                )


def _as_table(result: Any) -> pd.DataFrame:
    values = np.asarray(result.data if isinstance(result, MarkedCategorical) else result)
    return pd.DataFrame(values.reshape(len(values), -1) if values.ndim else values.reshape(1, 1))


def _follows_its_rows(program: Program, scope: Scope, values: pd.DataFrame) -> bool:
    """Tell whether shuffling the rows only shuffles the values."""
    order = np.random.default_rng(0).permutation(scope.n)
    again = _as_table(program.run({name: scope.columns[name][order] for name in program.variables}))
    expected = values.iloc[order].reset_index(drop=True)
    if again.shape != expected.shape or any(kind.kind != "f" for kind in (*again.dtypes, *expected.dtypes)):
        return again.equals(expected)
    size = np.abs(expected.to_numpy()[np.isfinite(expected)]).max(initial=0)
    return np.allclose(again, expected, rtol=0, atol=1e-6 * size, equal_nan=True)


def review_order(formula: Formula, scope: Scope, has_all_rows: bool) -> None:
    """Refuse code that reads neighbouring rows, unless it has them all and gives each a value."""
    if scope.context.legacy:
        return
    for expression in formula.expressions:
        if expression.program is None:
            continue
        program = scope.program(expression.code)
        if not (program.variables and program.is_opaque):
            continue
        values = _as_table(program.run(scope.columns))
        is_whole = len(values) == scope.n
        if len(values) == 1 or (is_whole and has_all_rows and values.notna().all(axis=None)):
            continue
        if not is_whole or not _follows_its_rows(program, scope, values):
            cause = "leaves some without a value" if has_all_rows else "would miss those that are left out"
            raise FormulaError(
                f"{quoted(expression.code)} reads neighbouring rows, and {cause}. Write lag(x, k=1, by=g) or "
                "diff(x, by=g), which see every row, or compute it as a column of the data."
            )


def _review_categories(code: str, scope: Scope, most: int) -> None:
    """Refuse a factor of more than `most` levels that come from a column of numbers held as categories."""
    expression = scope.context.read(code)
    if expression.head == "C":
        return
    for name in (name for name in expression.names if name not in scope.context.text):
        column = scope.columns.get(name)
        if isinstance(column, pd.Categorical) and most < len(column.categories) == scope.factor(code).width:
            refuse_numbers_as_categories(name, column)


def review_values(formula: Formula, scope: Scope, has_all_rows: bool) -> None:
    """Refuse what is misleading on these columns."""
    if scope.context.legacy:
        return
    review_order(formula, scope, has_all_rows)
    for side in formula.sides:
        for code in side.squared:
            if is_random(code) or analyse(code).head in ("s", "te", "offset"):
                continue
            factor = scope.factor(code)
            if factor.levels is None and len(np.unique(factor.values)) > 2:
                raise FormulaError(
                    f"{quoted(side.text)} loses the power of {quoted(code)}, because a term times itself is "
                    f"that term. Write I({code}**2)."
                )
    if any(isinstance(column, pd.Categorical) for column in scope.columns.values()):
        for code in (code for side in formula.sides for code in side.factors):
            _review_categories(code, scope, MOST_NUMERALS)
        for response in formula.responses:
            _review_categories(response.stem, scope, _MOST_ORDINAL_LEVELS)
