"""A table as unrounded data, and as a CSV file."""

import csv
import io
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from copmodels.reporting.document.blocks import Tabular, unused
from copmodels.reporting.document.characters import writable
from copmodels.reporting.document.grid import has_stub, values_of
from copmodels.reporting.document.numbers import is_missing, is_number

Datum = str | float | bool | None
# A spreadsheet runs a field that starts with one of these as a formula, even if it is in quotes.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def datum(value: Any) -> Datum:
    """Return `value` as a plain number, truth value or text, or as None if it is missing or empty."""
    if is_missing(value):
        return None
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if is_number(value):
        return int(value) if isinstance(value, Integral) else float(value)
    return writable(value) or None


def records(table: Tabular) -> list[list[Datum]]:
    """Return one row of distinct names, and then the data, with one kind of value in each column."""
    names, rows = _stacked(table) if table.beneath else _as_laid_out(table)
    distinct: dict[str, None] = {}
    for name in names:
        distinct[unused(writable(name), distinct)] = None
    return [list(distinct), *([datum(value) for value in row] for row in rows)]


def to_csv(table: Tabular) -> str:
    """Return the `records` as CSV. An apostrophe goes before text that would be taken for a formula."""
    output = io.StringIO()
    csv.writer(output, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_defused, row) for row in records(table))
    return output.getvalue()


def _defused(value: Datum) -> Datum:
    return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS) else value


def _labels(index: pd.Index) -> list[tuple[object, ...]]:
    return [label if index.nlevels > 1 else (label,) for label in index]


def _joined(index: pd.Index) -> list[str]:
    return [": ".join(str(part) for part in label if part != "") for label in _labels(index)]


def _stub_names(index: pd.Index) -> list[str]:
    defaults = [*["group"] * (index.nlevels - 1), "term"]
    return [default if name is None else str(name) for name, default in zip(index.names, defaults)]


def _as_laid_out(table: Tabular) -> tuple[list[str], list[list[object]]]:
    frame = table.frame
    if not has_stub(table):
        return _joined(frame.columns), values_of(frame)
    rows = [[*label, *values] for label, values in zip(_labels(frame.index), values_of(frame))]
    if table.footer is not None:
        blanks = [None] * (frame.index.nlevels - 1)
        rows += [
            [*blanks, label, *values] for label, values in zip(table.footer.index, values_of(table.footer))
        ]
    return [*_stub_names(frame.index), *_joined(frame.columns)], rows


def _stacked(table: Tabular) -> tuple[list[str], list[list[object]]]:
    """Return a row for each estimate of each column. The footer's rows become columns beside it."""
    frame = table.frame
    lower, upper = table.intervals or (None, None)
    known = {"estimate": frame, "se": table.errors, "lower": lower, "upper": upper, "pvalue": table.pvalues}
    parts = {name: values_of(part) for name, part in known.items() if part is not None}
    footer = frame.iloc[:0] if table.footer is None else table.footer
    rows = [
        [column, *label, *(part[i][j] for part in parts.values()), *facts]
        for j, (column, facts) in enumerate(zip(frame.columns, values_of(footer.T)))
        for i, label in enumerate(_labels(frame.index))
        if not is_missing(parts["estimate"][i][j])
    ]
    subject = str(frame.columns.name or "column")
    return [subject, *_stub_names(frame.index), *parts, *_joined(footer.index)], rows
