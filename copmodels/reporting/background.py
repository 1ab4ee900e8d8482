"""The sections that describe any model before and after its results: specification, data and provenance."""

import platform
from collections.abc import Collection, Sequence
from importlib.metadata import version
from itertools import combinations

import numpy as np
import pandas as pd

from copmodels.copulas.regimes import Regimes
from copmodels.fitted.equations import Equation
from copmodels.fitted.keys import Role
from copmodels.fitted.specification import Specification
from copmodels.inference.description import kendall_test, moments_table
from copmodels.reporting.document import Table
from copmodels.reporting.document.blocks import Block, Equations, Facts, Paragraph
from copmodels.reporting.figures.axes import spelled
from copmodels.reporting.labels import Labels
from copmodels.reporting.summaries import pair_text
from copmodels.reporting.wording import centre_name, joined, listed, only_if
from copmodels.version import __version__

GREEK = {"mu": "μ", "sigma": "σ", "phi": "φ", "alpha": "α", "xi": "ξ", "theta": "θ", "delta": "δ", "df": "ν"}
MAX_EQUATIONS = 20
MAX_LEVELS = 12
MAX_PAIRS = 28
ROUNDING = 1e-12
name = Equations.name


def _symbol(spec: Specification, equation: Equation, labels: Labels) -> str:
    stem = equation.parameter.stem
    symbol = GREEK.get(stem) or name(stem)
    if equation.role is not Role.DEPENDENCE:
        return f"{symbol}_{{{equation.position + 1}}}" if len(spec.responses) > 1 else symbol
    edge = dict(zip(spec.dependence, spec.copula.edges)).get(equation)
    if edge is None:
        return symbol
    between = spec.copula.given(edge) if spec.copula.is_layered else range(edge[0])
    given = ",".join(labels(spec.responses[j]) for j in between) if spec.panel is None else ""
    return symbol + name(f"({pair_text(spec, edge, labels, ',')}{only_if(given, ';')}{given})")


def _predictor_line(spec: Specification, equation: Equation, number: int, labels: Labels) -> str:
    symbol, link, design = _symbol(spec, equation, labels), equation.parameter.link, equation.design
    left = {"identity": symbol, "log_minus_one": f"log({symbol} − 1)"}.get(link, f"{link}({symbol})")
    smooths = [smooth.name for smooth in design.smooths]
    plain = [term for term in design.terms if term not in smooths]
    terms = [
        f"β_{{{number},{k}}}" + only_if(k, f" {name(labels(term))}")
        for k, term in enumerate(plain, start=0 if design.has_intercept else 1)
    ]
    terms += [
        name(labels(code))
        for code in (*smooths, *(block.name for block in design.random), *design.side.offsets)
    ]
    return f"{left} = {' + '.join(terms)}"


def _pair_note(spec: Specification) -> str:
    if isinstance(spec.copula, Regimes):
        return "Each regime has its own θ with the switch. No row shows both regimes, so none joins them."
    return only_if(
        len(spec.copula.edges) > 1 and spec.panel is None and not spec.copula.is_layered,
        "Each θ is the partial correlation of a pair, given the responses before the first of the two.",
    )


def model_equations(spec: Specification, labels: Labels) -> list[Block]:
    """Return each response's distribution, the copula, and the predictors that have covariates."""
    count, lines = len(spec.responses), []
    by_level: dict[float, list[str]] = {}
    for j, (response, margin) in enumerate(zip(spec.responses[:MAX_EQUATIONS], spec.margins)):
        symbols = [_symbol(spec, e, labels) for e in spec.of_response(j) if not e.parameter.in_curve]
        if margin.ordered:
            symbols[1:] = [name("cuts")]
        lines.append(f"{name(labels(response))} ~ {name(margin.title)}({', '.join(symbols)})")
        if margin.q is not None:
            by_level.setdefault(margin.q, []).append(labels(response))
    levels = [f"the {centre_name(q)} of {listed(names)}" for q, names in by_level.items()]
    if len(spec.members) > 1:
        shared = dict.fromkeys(GREEK.get(p.stem, name(p.stem)) for p in spec.copula.parameters)
        inner = "F_1, F_2" if count == 2 else f"F_1, …, F_{{{count if count > 1 else 'n'}}}"
        arguments = "; ".join(filter(None, [inner, ", ".join(shared)]))
        lines.append(f"F = C_{name(spec.copula.title)}({arguments})")
    varying = [equation for equation in spec.equations if not equation.design.is_constant]
    lines += [_predictor_line(spec, e, number, labels) for number, e in enumerate(varying[:MAX_EQUATIONS], 1)]
    text = joined(
        only_if(
            len(spec.members) > 1,
            "F is the joint distribution function, C the copula, and each numbered F that of one "
            + ("response." if spec.panel is None else "row of a group."),
        ),
        only_if(levels, f"The location μ is {listed(levels)}."),
        only_if(
            any(margin.ordered for margin in spec.margins),
            "The chance of an ordinal level or a lower one is the inverse link of its cut less μ.",
        ),
        _pair_note(spec),
        only_if(
            any(equation.design.references for equation in varying),
            "A factor has a coefficient for each of its contrasts.",
        ),
        only_if(
            len(varying) < len(spec.equations), "Parameters without an equation are the same in every row."
        ),
        only_if(
            max(count, len(varying)) > MAX_EQUATIONS,
            f"Only the first {MAX_EQUATIONS} responses and equations are written out.",
        ),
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
        rows |= {(labels(variable), spelled(level)): (n, n / column.count()) for level, n in counts.items()}
    frame = pd.DataFrame(list(rows.values()), pd.MultiIndex.from_tuples(list(rows)), ["Rows", "Share"])
    return Table(frame, "Levels of the factors", notes, {"Share": "percent"}, name="levels")


def _known_together(x: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
    """Return two columns on the rows that have both, unless one is constant there."""
    known = ~np.isnan(x + y)
    return [x[known], y[known]] if known.any() and np.ptp(x[known]) > 0 < np.ptp(y[known]) else []


def _rank_correlations(
    columns: dict[str, np.ndarray], responses: Sequence[str], labels: Labels
) -> list[Block]:
    names = sorted(columns, key=lambda name: name not in responses)
    pairs = [(a, b) for a, b in combinations(names, 2) if a in responses]
    rows = {
        (labels(a), labels(b)): kendall_test(*both)
        for a, b in pairs[:MAX_PAIRS]
        if (both := _known_together(columns[a], columns[b]))
    }
    if not rows:
        return []
    frame = pd.DataFrame(list(rows.values()), pd.MultiIndex.from_tuples(list(rows)), ["tau", "pvalue"])
    note = joined(
        "Kendall's tau-b of the raw values, with no allowance for covariates, clusters or order.",
        only_if(len(pairs) > MAX_PAIRS, f"The first {MAX_PAIRS} of {len(pairs):,} pairs."),
    )
    return [Table(frame, "Rank correlations with the responses", [note], name="correlations")]


def data_blocks(
    spec: Specification, responses: Sequence[str], coded: Collection[str], labels: Labels, rows: str
) -> list[Block]:
    """Return a sentence on the `rows`, and tables of the variables. Those that are `coded` are factors."""
    columns = {
        outcome.name: pd.Series(
            outcome.values
            if outcome.levels is None
            else pd.Categorical.from_codes(np.nan_to_num(outcome.values, nan=-1).astype(int), outcome.levels)
        )
        for outcome in spec.sample.outcomes
    }
    columns |= {variable: spec.frame[variable] for variable in spec.covariates if variable not in columns}
    columns |= {
        variable: spec.frame[variable].astype("category") for variable in coded if variable in columns
    }
    factors = {
        key: column for key, column in columns.items() if isinstance(column.dtype, pd.CategoricalDtype)
    }
    times = {key: column for key, column in columns.items() if column.dtype.kind in "Mm"}
    numbers = {key: column.to_numpy(float) for key, column in columns.items() if key not in factors | times}
    spans = [
        f"{labels(key)} runs from {spelled(column.min())} to {spelled(column.max())}."
        for key, column in times.items()
    ]
    blocks: list[Block] = [Paragraph(joined(f"The model uses {rows}.", *spans))]
    if numbers:
        moments = moments_table(pd.DataFrame(numbers))
        # A centred column's mean, and a balanced one's skewness, are zero but for rounding.
        moments.loc[moments["mean"].abs() < ROUNDING * moments["sd"], "mean"] = 0.0
        moments.loc[moments["skewness"].abs() < ROUNDING, "skewness"] = 0.0
        notes = []
        if spec.weights.values is not None:
            notes.append("These describe the rows as they stand, without their weights.")
        if any(outcome.lower is not None for outcome in spec.sample.outcomes):
            notes.append("A censored row counts at its limit, or the middle of its interval.")
        if spec.data.has_gaps:
            notes.append("Each variable is described on the rows that have it.")
        frame = moments[["mean", "sd", "min", "median", "max", "skewness"]].rename(index=labels)
        blocks.append(Table(frame, "Numeric variables", notes, name="data", headers={"skewness": "Skewness"}))
    if factors:
        blocks.append(_level_counts(factors, labels))
    # Times that share their end of follow-up would look dependent for that alone.
    censored = {outcome.name for outcome in spec.sample.outcomes if outcome.lower is not None}
    exact = {name: column for name, column in numbers.items() if name not in censored}
    return blocks + _rank_correlations(exact, responses, labels)


def provenance(facts: dict[str, object]) -> list[Block]:
    """Return `facts` about the computation, and the versions of the software."""
    libraries = {"NumPy": "numpy", "SciPy": "scipy", "pandas": "pandas", "statsmodels": "statsmodels"}
    versions = {"copmodels": __version__, "Python": platform.python_version()}
    return [Facts({**facts, **versions, **{title: version(package) for title, package in libraries.items()}})]
