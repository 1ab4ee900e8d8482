"""The sections that describe any model before and after its results: specification, data and provenance."""

import platform
from collections.abc import Sequence
from importlib.metadata import version
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from copmodels.fitted.specification import Equation, Specification
from copmodels.formula.terms import parse_right_side
from copmodels.inference.description import describe_columns, kendall_test
from copmodels.predict.profiles import spelled
from copmodels.reporting.document import Table
from copmodels.reporting.document.blocks import Block, Equations, Facts, Paragraph
from copmodels.reporting.labels import Labels
from copmodels.reporting.wording import centre_name, family_name, joined, listed
from copmodels.version import __version__

GREEK = {"mu": "μ", "sigma": "σ", "phi": "φ", "alpha": "α", "xi": "ξ", "theta": "θ", "delta": "δ", "df": "ν"}
MAX_EQUATIONS = 20
MAX_LEVELS = 12
MAX_PAIRS = 28
name = Equations.name


def _symbol(spec: Specification, equation: Equation, labels: Labels) -> str:
    base, bracket, pair = equation.parameter.name.partition("(")
    symbol = GREEK.get(base) or name(base)
    if equation.response is None:
        return symbol + name(labels(bracket + pair)) if pair else symbol
    return f"{symbol}_{{{equation.response + 1}}}" if len(spec.responses) > 1 else symbol


def _predictor_line(spec: Specification, equation: Equation, number: int, labels: Labels) -> str:
    symbol, link, design = _symbol(spec, equation, labels), equation.parameter.link, equation.design
    left = {"identity": symbol, "log_minus_one": f"log({symbol} − 1)"}.get(link, f"{link}({symbol})")
    smooths = [smooth.name for smooth in design.smooths]
    plain = [term for term in design.terms if term not in smooths]
    terms = [
        f"β_{{{number},{k}}}" + ("" if term == "Intercept" else f" {name(labels(term))}")
        for k, term in enumerate(plain, start="Intercept" not in plain)
    ]
    terms += [name(labels(code)) for code in (*smooths, *parse_right_side(equation.rhs).offsets)]
    return f"{left} = {' + '.join(terms)}"


def model_equations(spec: Specification, labels: Labels) -> list[Block]:
    """Return each response's distribution, the copula, and the predictors that have covariates."""
    count, lines = len(spec.responses), []
    by_level: dict[float, list[str]] = {}
    for j, (response, margin) in enumerate(zip(spec.responses[:MAX_EQUATIONS], spec.margins)):
        symbols = [_symbol(spec, e, labels) for e in spec.equations if e.response == j]
        lines.append(f"{name(labels(response))} ~ {name(family_name(margin.name))}({', '.join(symbols)})")
        if margin.q is not None:
            by_level.setdefault(margin.q, []).append(labels(response))
    levels = [f"the {centre_name(q)} of {listed(names)}" for q, names in by_level.items()]
    joint = [e for e in spec.equations if e.response is None]
    if count > 1:
        shared = dict.fromkeys(GREEK.get(base := e.label.partition("(")[0], name(base)) for e in joint)
        inner = "F_1, F_2" if count == 2 else f"F_1, …, F_{{{count}}}"
        arguments = "; ".join(filter(None, [inner, ", ".join(shared)]))
        lines.append(f"F = C_{name(family_name(spec.copula.name))}({arguments})")
    varying = [equation for equation in spec.equations if not equation.design.is_constant]
    lines += [_predictor_line(spec, e, number, labels) for number, e in enumerate(varying[:MAX_EQUATIONS], 1)]
    text = joined(
        "F is the joint distribution function, C the copula, and each numbered F that of one response."
        * (count > 1),
        f"The location μ is {listed(levels)}." if levels else "",
        "Each θ is the partial correlation of a pair, given the responses before the first of the two."
        * bool(spec.copula.edges),
        "A factor has a coefficient for each of its contrasts."
        * any(equation.design.references for equation in varying),
        "Parameters without an equation are the same in every row." * (len(varying) < len(spec.equations)),
        f"Only the first {MAX_EQUATIONS} responses and equations are written out."
        * (max(count, len(varying)) > MAX_EQUATIONS),
    )
    return [Equations(lines), *([Paragraph(text)] if text else [])]


def _level_counts(columns: dict[str, pd.Series], labels: Labels) -> Table:
    rows: dict[tuple[str, str], tuple[int, float]] = {}
    notes = []
    for variable, column in columns.items():
        counts = column.value_counts(sort=False)
        if len(counts) > MAX_LEVELS:
            notes.append(f"The {MAX_LEVELS} commonest of the {len(counts):,} levels of {labels(variable)}.")
            counts = counts.nlargest(MAX_LEVELS)
        rows |= {(labels(variable), str(level)): (n, n / len(column)) for level, n in counts.items()}
    frame = pd.DataFrame(list(rows.values()), pd.MultiIndex.from_tuples(list(rows)), ["Rows", "Share"])
    return Table(frame, "Levels of the factors", notes, {"Share": "percent"}, name="levels")


def _rank_correlations(
    columns: dict[str, np.ndarray], responses: Sequence[str], labels: Labels
) -> list[Block]:
    names = sorted(columns, key=lambda name: name not in responses)
    pairs = [(a, b) for a, b in combinations(names, 2) if a in responses]
    rows = {(labels(a), labels(b)): kendall_test(columns[a], columns[b]) for a, b in pairs[:MAX_PAIRS]}
    if not rows:
        return []
    frame = pd.DataFrame(list(rows.values()), pd.MultiIndex.from_tuples(list(rows)), ["tau", "pvalue"])
    note = joined(
        "Kendall's tau-b of the raw values, with no allowance for covariates, clusters or serial order.",
        f"The first {MAX_PAIRS} of {len(pairs):,} pairs." * (len(pairs) > MAX_PAIRS),
    )
    return [Table(frame, "Rank correlations with the responses", [note], name="correlations")]


def data_blocks(spec: Specification, responses: Sequence[str], labels: Labels, rows: str) -> list[Block]:
    """Return a sentence on the `rows`, and tables that describe the responses and covariates."""
    columns = {
        outcome.name: pd.Series(
            outcome.values
            if outcome.levels is None
            else pd.Categorical.from_codes(outcome.values.astype(int), outcome.levels)
        )
        for outcome in spec.sample.outcomes
    }
    columns |= {variable: spec.frame[variable] for variable in spec.covariates if variable not in columns}
    factors = {key: own for key, own in columns.items() if isinstance(own.dtype, pd.CategoricalDtype)}
    times = {key: own for key, own in columns.items() if own.dtype.kind in "Mm"}
    numbers = {key: own.to_numpy(float) for key, own in columns.items() if key not in factors | times}
    spans = [
        f"{labels(key)} runs from {spelled(own.min())} to {spelled(own.max())}." for key, own in times.items()
    ]
    blocks: list[Block] = [Paragraph(joined(f"The model uses {rows}.", *spans))]
    if numbers:
        moments = pd.concat([describe_columns({key: own}, None, False)[0] for key, own in numbers.items()])
        notes = ["These describe the rows as they stand, without their weights."] * (spec.weights is not None)
        notes += ["A censored row counts at its limit, or the middle of its interval."] * any(
            outcome.lower is not None for outcome in spec.sample.outcomes
        )
        shown = moments[["mean", "sd", "min", "median", "max", "skewness"]].rename(index=labels)
        blocks.append(Table(shown, "Numeric variables", notes, name="data", headers={"skewness": "Skewness"}))
    if factors:
        blocks.append(_level_counts(factors, labels))
    varied = {key: own for key, own in numbers.items() if np.ptp(own) > 0}
    return blocks + _rank_correlations(varied, responses, labels)


def provenance(facts: dict[str, Any]) -> list[Block]:
    """Return `facts` about the computation, and the versions of the software."""
    libraries = {"NumPy": "numpy", "SciPy": "scipy", "pandas": "pandas", "statsmodels": "statsmodels"}
    versions = {"copmodels": __version__, "Python": platform.python_version()}
    return [Facts(facts | versions | {title: version(package) for title, package in libraries.items()})]
