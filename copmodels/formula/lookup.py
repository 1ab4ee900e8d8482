"""Finding what a formula's names refer to, and which rows have all that it needs."""

import copy
from collections.abc import Collection, Mapping
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from copmodels.errors import DataError, FormulaError
from copmodels.formula.columns import Column, Raw, is_missing, spread, typed
from copmodels.formula.context import Context
from copmodels.formula.environment import DEFAULTS, Environment, find_function
from copmodels.formula.expressions import analyse
from copmodels.formula.grammar import Formula
from copmodels.formula.limits import quoted, rows
from copmodels.formula.source import Source, no_such_column
from copmodels.formula.tokens import python_name

_ABSENT = object()
# What other packages call the copula's parameter.
_DEPENDENCE = ("rho", "athrho", "tau", "cor", "corr", "correlation", "copula", "dependence")


def _is_row_long(value: object, n: int) -> bool:
    if isinstance(value, list | tuple):
        return len(value) == n
    shape = getattr(value, "shape", None)
    return isinstance(shape, tuple) and shape[:1] == (n,)


def _unknown_name(name: str, formula: Formula, source: Source | None, held: Collection[str]) -> Exception:
    """Return the error for a name that is no column: perhaps it was meant as a parameter."""
    names = [response.name for response in formula.responses]
    columns = [*held, *(source.names if source else ())]
    if source and name in source.index.names:
        return source.lacks(name)
    if name in names[1:] and name in formula.vocabulary.margin:
        return FormulaError(
            f"The part {quoted(name)} must name its response, as in '{name}({names[0]}) ~ z'."
        )
    if name in names[1:] and name.lower() in _DEPENDENCE:
        return FormulaError(
            f"{quoted(name)} is no column or parameter. Every copula's dependence is called theta, as in "
            "'| theta ~ z'."
        )
    if name in names[1:]:
        matches = get_close_matches(name.lower(), [*columns, *formula.vocabulary.copula], n=1)
        if matches and matches[0] not in columns:
            return FormulaError(f"{quoted(name)} is no column or parameter. Did you mean {matches[0]!r}?")
    return no_such_column(name, columns)


class _Names:
    """Looks a name up: a column of the data, else an array of the environment as long, else a constant."""

    def __init__(self, source: Source | None, environment: Environment) -> None:
        self.source, self.environment = source, environment
        self.in_data = source.names if source else {}

    def outside(self, name: str, default: object = None) -> Any:
        """Return the variable of the calling code, whose name Python has respelt."""
        return self.environment.get(name if name in self.environment else python_name(name), default)

    def is_in_data(self, name: str) -> bool:
        return name in self.in_data or bool(self.source and not name.isascii() and self.source.find(name))

    def is_array(self, name: str) -> bool:
        return self.source is not None and _is_row_long(self.outside(name), len(self.source.index))

    def column(self, name: str) -> Raw:
        assert self.source is not None
        if self.is_in_data(name) or not self.is_array(name):
            return self.source.column(name)
        value = self.outside(name)
        if len(getattr(value, "shape", ())) > 1 and value.shape[1:] != (1,):
            raise DataError(
                f"{quoted(name)} is a table outside the data, whose rows cannot follow the data's. Add its "
                "columns to the data and name them alone."
            )
        return self.source.beside(value, f"The array {quoted(name)}")


def resolve(
    formula: Formula, source: Source | None, outer: Context, held: Collection[str] = ()
) -> tuple[dict[str, Raw], dict[str, object]]:
    """Return the columns that the formula reads, but for those `held`, and its constants and functions.

    `outer` binds the caller's whole environment.
    """
    names = _Names(source, outer.bindings)
    in_data, others = [], {}
    bindings: dict[str, object] = {}
    for expression in (outer.read(written.code) for written in formula.expressions):
        for name in expression.functions:
            if (function := find_function(name, outer.bindings)) is not DEFAULTS.get(name):
                bindings[name] = function
        for name in expression.names:
            if name in held or name in others:
                continue
            lag = expression.lags.get(name)
            root = lag.root if lag else name
            if names.is_in_data(name):
                in_data.append(name)
            elif names.is_in_data(root) or (root not in expression.settings and names.is_array(root)):
                others[name] = lag.values(names.column, bindings) if lag else names.column(name)
            elif (value := names.outside(root, DEFAULTS.get(root, _ABSENT))) is _ABSENT:
                raise _unknown_name(root, formula, source, held)
            elif value is not DEFAULTS.get(root, _ABSENT):
                # A copy, so that changing the knots later does not change the model.
                bindings[root] = copy.copy(value) if isinstance(value, list | dict | np.ndarray) else value
    columns = (source.read(dict.fromkeys(in_data)) if source else {}) | others
    for name in formula.lone_names:
        if name not in columns and name not in held:
            raise _unknown_name(name, formula, source, held)
    return columns, bindings


def only_groupings(formula: Formula) -> set[str]:
    """Return the columns that a formula reads only as the groups of random effects."""
    groups = {analyse(code).column for side in formula.sides for term in side.random for code in term.groups}
    if not groups:
        return set()
    others = [analyse(code) for side in formula.sides for code in side.factors]
    others += [value for response in formula.responses for value in response.expressions.values()]
    return set(filter(None, groups)).difference(*(expression.names for expression in others))


def context_of(
    formula: Formula,
    bindings: Environment,
    text: frozenset[str],
    declared: Mapping[str, pd.Index],
    legacy: bool = False,
) -> Context:
    """Return the context of a formula whose names are resolved."""
    groupings = frozenset(only_groupings(formula))
    context = Context(bindings, text, legacy=legacy, declared={} if legacy else declared, groupings=groupings)
    lagged = (context.read(expression.code) for expression in formula.expressions if expression.lags)
    lags = {name: lag for expression in lagged for name, lag in expression.lags.items()}
    return replace(context, lags=lags) if lags else context


def missing_rows(formula: Formula, columns: Mapping[str, Raw]) -> dict[str, np.ndarray]:
    """Return, for each column or interval with gaps, the rows that it makes unusable."""
    gaps = {name: is_missing(raw) for name, raw in columns.items()}
    needed = {name for expression in formula.predictors for name in expression.names}
    intervals = {}
    open_ended: set[str] = set()
    for response in formula.responses:
        own = response.expressions
        needed.update(*(value.names for role, value in own.items() if role not in ("lo", "hi")))
        if "lo" not in own:
            continue
        ends = [[name for name in end.names if name in columns] for end in response.measured]
        open_ended.update(*ends)
        if all(ends):
            is_open = [
                np.any([gaps[name] | _is_infinite(columns[name]) for name in end], axis=0) for end in ends
            ]
            intervals[response.code] = is_open[0] & is_open[1]
    unusable = {name: gap for name, gap in gaps.items() if name not in open_ended - needed} | intervals
    return {name: gap for name, gap in unusable.items() if gap.any()}


def _is_infinite(raw: Raw) -> np.ndarray:
    return pd.Series(raw).isin([-np.inf, np.inf]).to_numpy(dtype=bool)


def describe_gaps(gaps: Mapping[str, np.ndarray]) -> str:
    """Return a phrase such as "'x' (2 rows), 'y' (1 row)", with the worst first."""
    counts = sorted(((int(gap.sum()), name) for name, gap in gaps.items()), key=lambda pair: -pair[0])
    return ", ".join(f"{quoted(name)} ({rows(count)})" for count, name in counts[:8])


def typed_columns(formula: Formula, raws: Mapping[str, Raw]) -> dict[str, Column]:
    """Type the kept rows of each column, in which only the ends of intervals may still be missing."""
    ends = {
        name
        for response in formula.responses
        if "lo" in response.arguments
        for end in response.measured
        for name in end.names
    }
    columns = {}
    for name, raw in raws.items():
        if name in ends and not (present := ~is_missing(raw)).all():
            known = typed(raw[present], name) if present.any() else np.empty(0)
            if known.dtype.kind not in "if":
                raise DataError(
                    f"{quoted(name)} is an end of an interval, so it must hold numbers. Convert it."
                )
            columns[name] = spread(known, present)
        else:
            columns[name] = typed(raw, name)
    return columns


def declared_levels(raws: Mapping[str, Raw]) -> dict[str, pd.Index]:
    """Return the categories of each column that came as a categorical one."""
    return {name: raw.categories for name, raw in raws.items() if isinstance(raw, pd.Categorical)}


def text_columns(raws: Mapping[str, Raw], columns: Mapping[str, Column]) -> frozenset[str]:
    """Return the names of the columns that became categorical only by being text."""
    return frozenset(
        name
        for name, raw in raws.items()
        if isinstance(columns[name], pd.Categorical) and not isinstance(raw, pd.Categorical)
    )
