"""The blocks that summaries and reports share, and the summary of a copula regression."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from copmodels.engine.newton import Status
from copmodels.fitted.fit import Fit, information_criteria
from copmodels.fitted.specification import Equation, Specification
from copmodels.inference.hypotheses import smooth_tests
from copmodels.predict.dependence import average_dependence
from copmodels.reporting.document import Summary, Table
from copmodels.reporting.document.blocks import Block, Code, Facts, Notice, Paragraph

MEASURES = {
    "tau": "Kendall's tau",
    "tail_lower": "Lower tail dependence",
    "tail_upper": "Upper tail dependence",
}


def interval_headers(alpha: float) -> dict[str, str]:
    """Return headers for the columns ``lower`` and ``upper`` of an interval."""
    return {"lower": f"{50 * alpha:.3g}%", "upper": f"{100 - 50 * alpha:.4g}%"}


def estimator_text(fit: Fit) -> str:
    """Name the estimator."""
    if not fit.spec.copula.parameters:
        return (
            "each margin alone"
            if len(fit.spec.responses) > 1
            else "minimum loss"
            if fit.spec.is_ranked
            else "maximum likelihood"
        )
    name = "two-stage (IFM)" if fit.settings.estimator == "ifm" else "full ML"
    return name + ", pairwise" * fit.spec.is_pairwise


def covariance_text(fit: Fit) -> str:
    """Name the covariance."""
    choice = fit.choice
    if choice.groups is not None:
        return f"cluster, {choice.groups.max() + 1} groups"
    return {"nonrobust": "nonrobust", "HAC": f"HAC, {choice.maxlags} lags"}.get(
        choice.kind, f"{choice.kind} sandwich"
    )


def row_facts(spec: Specification) -> dict[str, Any]:
    """Return the counts of rows."""
    facts: dict[str, Any] = {"Observations": spec.data.nobs}
    if spec.sample.n_dropped:
        facts["Dropped (missing)"] = spec.sample.n_dropped
    if spec.weights is not None:
        facts |= {"Weights": "sampling"} if spec.sampled else {"Sum of weights": f"{spec.count:,.10g}"}
    return facts


def criteria_facts(fit: Fit) -> dict[str, Any]:
    """Return the log-likelihood and the information criteria."""
    size, prefix = fit.complexity, "Pairwise " if fit.spec.is_pairwise else ""
    facts = {
        f"{prefix}log-likelihood".capitalize(): fit.llf,
        "Parameters": int(size) if size == int(size) else size,
    }
    criteria = information_criteria(fit.llf, size, fit.spec.count)
    return facts | {prefix + name.upper().replace("AICC", "AICc"): value for name, value in criteria.items()}


def method_notes(fit: Fit) -> list[str]:
    """Return what a reader needs to know of an objective that is not a plain likelihood."""
    spec, notes = fit.spec, []
    if spec.is_pairwise:
        notes.append(
            "With three or more responses, some of them discrete or censored, the fit is by pairwise "
            "likelihood. Errors are sandwiches, and the criteria compare only between pairwise fits."
        )
    if spec.is_ranked and spec.copula.parameters:
        notes.append(
            "The copula is fitted to the ranks of the residuals, and its errors allow for the ranking."
        )
    for name, levels, margin, y in zip(spec.responses, spec.levels, spec.margins, spec.data.responses):
        if levels is not None:
            notes.append(
                f"Levels of {name}: {' < '.join(map(str, levels))}."
                if margin.ordered
                else f"{name} is 1 for {levels[-1]}."
            )
        if y.lower is not None:
            notes.append(f"{name} is censored in {int((y.lower != y.upper).sum())} rows.")
    return notes


def equation_title(spec: Specification, equation: Equation) -> str:
    """Return an equation's label with its family and link."""
    j, link = equation.response, equation.parameter.link
    if j is not None and equation.label == spec.responses[j]:
        return f"{equation.label}: {spec.margins[j].label}"
    family = f"{spec.copula.name} copula " if j is None else ""
    link = f"log({equation.parameter.name} - 1)" if link == "log_minus_one" else link
    return f"{equation.label}: {family}({link} link)"


def smooth_coefficients(spec: Specification) -> set[str]:
    """Return the names of the smooths' coefficients, which mean nothing one at a time."""
    return {
        f"{e.label}:{name}"
        for e in spec.equations
        for s in e.design.smooths
        for name in e.design.names[s.columns]
    }


def coefficient_table(
    spec: Specification, frame: pd.DataFrame, alpha: float, notes: Sequence[str] = (), **headers: str
) -> Table:
    """Return a results' ``summary_frame`` with a block per equation. Smooths' coefficients are left out."""
    titles = {equation.label: equation_title(spec, equation) for equation in spec.equations}
    shown = frame[~frame.index.isin(smooth_coefficients(spec))].assign(
        equation=lambda table: table["equation"].map(titles)
    )
    references = {factor: level for e in spec.equations for factor, level in e.design.references.items()}
    if references:
        notes = [
            *notes,
            "Reference levels: "
            + ", ".join(f"{factor} = {level}" for factor, level in references.items())
            + ".",
        ]
    table = shown.set_index(["equation", "term"]).rename_axis([None, None])
    return Table(
        table,
        "Coefficients",
        notes,
        name="coefficients",
        headers={"statistic": "z"} | interval_headers(alpha) | headers,
    )


def smooth_table(fit: Fit) -> list[Table]:
    """Return the table of the smooths, if there are any."""
    if not fit.estimate.smoothing.size:
        return []
    note = (
        "The p-values, that a curve is zero, are approximate. Raise k where a curve uses nearly all k - 1 df."
    )
    return [
        Table(smooth_tests(fit), "Smooth terms", [note], name="smooths", headers={"statistic": "Chi-square"})
    ]


def dependence_table(fit: Fit, alpha: float) -> list[Table]:
    """Return the table of average dependence, if the copula has parameters."""
    spec = fit.spec
    if not spec.copula.parameters:
        return []
    varies = not all(e.design.is_constant for e in spec.equations if e.response is None)
    by_pair = bool(spec.copula.edges)
    table = average_dependence(
        fit, alpha, ["tau"] if by_pair else list(MEASURES) if varies else None
    ).rename_axis([None, None])
    table = table[(table["estimate"] != 0) | (table["se"] != 0)].droplevel(int(by_pair)).rename(MEASURES)
    title = "Kendall's tau by pair" if by_pair else "Dependence"
    return [
        Table(
            table,
            title + ", averaged over the rows" * varies,
            name="dependence",
            headers=interval_headers(alpha),
        )
    ]


def regression_summary(
    fit: Fit, frame: pd.DataFrame, warnings: Sequence[str], alpha: float, title: str | None
) -> Summary:
    """Return the summary of a copula regression, whose ``summary_frame`` is `frame`."""
    spec, several = fit.spec, len(fit.spec.responses) > 1
    facts: dict[str, Any] = ({"Copula": spec.copula.name} if several else {}) | {
        "Estimator": estimator_text(fit),
        "Covariance": covariance_text(fit),
    }
    facts |= row_facts(spec) | {"Converged": fit.status <= Status.BOUNDARY}
    blocks: list[Block] = [
        *map(Notice, warnings),
        Code(spec.formula.text),
        Facts(facts | criteria_facts(fit)),
    ]
    blocks += [coefficient_table(spec, frame, alpha), *smooth_table(fit), *dependence_table(fit, alpha)]
    return Summary(
        title or ("Copula regression" if several else "Regression"),
        [*blocks, *map(Paragraph, method_notes(fit))],
    )
