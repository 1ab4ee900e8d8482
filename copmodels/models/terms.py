"""Wald tests of whole terms, with the options and the table of statsmodels."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from statsmodels.stats.contrast import WaldTestResults

from copmodels.arguments import Names, as_list
from copmodels.engine.levels import unit_rows
from copmodels.errors import InputError, suggest
from copmodels.fitted.coefficients import Coefficients
from copmodels.fitted.keys import Kind, Role
from copmodels.formula import parse_constraint

Constraint = tuple[str, object]
"""A row's name, and anything that `parse_constraint` reads."""


def _tests(coefficients: Coefficients, constraints: Sequence[Constraint]) -> pd.DataFrame:
    tests = [
        coefficients.delta.wald(coefficients.combined(*parse_constraint(constraint, coefficients.names)))
        for _, constraint in constraints
    ]
    rows = [(test.statistic, test.df, test.pvalue) for test in tests]
    table = pd.DataFrame(rows, [name for name, _ in constraints], ["statistic", "df", "pvalue"], dtype=float)
    return table.astype({"df": int})


def coefficient_tests(coefficients: Coefficients) -> pd.DataFrame:
    """Test each slope in the responses' own equations, in a model whose terms all have one column."""
    rows = zip(coefficients.keys, np.eye(len(coefficients.keys)))
    return _tests(
        coefficients,
        [(key.name, row) for key, row in rows if (key.role, key.kind) == (Role.LOCATION, Kind.SLOPE)],
    )


def _containing(text: str, coefficients: Coefficients) -> Constraint:
    terms = [key.term for key in coefficients.keys]
    if not any(found := [str(text) in term for term in terms]):
        raise InputError(f"No term contains {text!r}.", suggest(text, terms))
    return text, unit_rows(np.flatnonzero(found), len(terms))


def term_results(
    table: pd.DataFrame,
    coefficients: Coefficients,
    skip_single: bool,
    extra: Sequence[Constraint] | None,
    combined: Names,
) -> WaldTestResults:
    """Return a `table` of the terms' tests, with the rows that a user leaves out or adds."""
    added = [_containing(text, coefficients) for text in as_list([] if combined is None else combined)]
    added += as_list([] if extra is None else extra)
    if not all(isinstance(row, tuple | list) and len(row) == 2 for row in added):
        raise InputError("extra_constraints is a list of pairs, such as [('equal', 'y1:x = y2:x')].")
    if skip_single:
        table = table[table["df"] > 1]
    if added:
        table = pd.concat([table, _tests(coefficients, added)])
    columns = table[["statistic", "pvalue", "df"]].rename(columns={"df": "df_constraint"})
    return WaldTestResults(None, "chi2", None, table=columns)
