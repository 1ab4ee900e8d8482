"""Naming the terms and levels that predict a discrete outcome perfectly."""

import numpy as np
import pandas as pd

from copmodels.fitted.equations import Equation
from copmodels.fitted.keys import Role
from copmodels.fitted.specification import Specification
from copmodels.formula.factors import Factor
from copmodels.formula.limits import quoted, quoted_list

# The parameters that are the probability of a point mass, and where that lies.
MASSES = {"zero": 0, "one": 1}

Ends = dict[str, np.ndarray]
"""The outcomes that a predictor makes certain by running away: how to say each, and the rows that have it."""


def _ends(spec: Specification, equation: Equation) -> Ends:
    response = spec.coded[equation.position]
    y, support = response.observed.values, response.margin.support
    if equation.role is not Role.LOCATION:
        mass = MASSES.get(equation.parameter.name)
        return {} if mass is None else {f"always {mass}": y == mass, f"never {mass}": y != mass}
    ends = [int(end) for end in (support.low, support.high) if support.discrete and np.isfinite(end)]
    labels = [response.levels[end] if response.levels else end for end in ends]
    words = [f"{label:g}" if isinstance(label, float) else label for label in labels]
    return {f"always {word}": y == end for word, end in zip(words, ends)}


def _cells(factors: list[Factor]) -> pd.Series | None:
    """Return each row's level of a term, unless one of its factors is a number with many values."""
    columns = []
    for factor in factors:
        if factor.levels is not None:
            columns.append(np.array([str(level) for level in factor.levels], object)[factor.values])
        elif factor.values.ndim == 1 and len(np.unique(factor.values)) == 2:
            columns.append(np.char.mod("%g", factor.values))
        else:
            return None
    return pd.Series([":".join(parts) for parts in zip(*columns)])


def _by_level(name: str, cells: pd.Series, ends: Ends) -> list[str]:
    found = []
    for outcome, rows in ends.items():
        is_certain = pd.Series(rows).groupby(cells).all()
        if is_certain.any():
            levels = is_certain.index[is_certain]
            found.append(f"{outcome} where {name} is {'one of ' * (len(levels) > 1)}{quoted_list(levels)}")
    return found


def _by_threshold(name: str, x: np.ndarray, ends: Ends) -> list[str]:
    """Describe a number that parts the rows at an end from all others, but perhaps for a tie."""
    found = []
    for outcome, rows in ends.items():
        if rows.any() and not rows.all():
            inside, others = x[rows], x[~rows]
            # With a single end, as for counts, the other rows must all share the threshold.
            if len(ends) == 1 and np.ptp(others):
                continue
            if inside.min() >= others.max():
                found.append(f"{outcome} where {name} is above {others.max():.6g}")
            elif inside.max() <= others.min():
                found.append(f"{outcome} where {name} is below {others.min():.6g}")
    return found


def separated_terms(spec: Specification, equation: Equation) -> str:
    """Return a sentence, after a space, on the terms that each separate an equation's outcomes; if any do."""
    if equation.role is Role.DEPENDENCE or not (ends := _ends(spec, equation)):
        return ""
    found: list[str] = []
    named: list[set[str]] = []
    for term in sorted(equation.design.side.terms, key=len):
        # The cells of an interaction repeat whatever its main effects have shown.
        if any(earlier <= set(term) for earlier in named):
            continue
        name, factors, clauses = quoted(":".join(term)), list(map(equation.design.factor, term)), []
        if (cells := _cells(factors)) is not None:
            clauses = _by_level(name, cells, ends)
        elif len(factors) == 1 and factors[0].values.ndim == 1:
            clauses = _by_threshold(name, factors[0].values, ends)
        if clauses:
            found += clauses
            named.append(set(term))
    return f" {spec.responses[equation.position]} is {', and '.join(found[:4])}." if found else ""
