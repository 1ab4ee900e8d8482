"""The tables, summary and diagram of a path model."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import pandas as pd

from copmodels.errors import UnsupportedError
from copmodels.fitted.keys import Role
from copmodels.inference.bootstrap import Replicates
from copmodels.inference.hypotheses import TestResult
from copmodels.models.path.estimators import is_least_squares
from copmodels.models.path.findings import PathFindings
from copmodels.models.path.fit import PathFit
from copmodels.models.path.routes import KINDS, Route, find_routes, sources_of
from copmodels.models.path.structure import Structure
from copmodels.reporting.comparison import ModelColumn, described
from copmodels.reporting.document import Summary, Table
from copmodels.reporting.document.blocks import Block, Code, Facts, Notice, Paragraph
from copmodels.reporting.document.numbers import check_digits
from copmodels.reporting.summaries import (
    Rename,
    criteria_facts,
    interval_headers,
    row_facts,
    statistic_header,
)
from copmodels.reporting.wording import p_equals

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# A summary lists the routes into a response only up to this many.
LISTED_ROUTES = 24
NORMALITY_HEADERS = {
    "skewness": "Skewness",
    "kurtosis": "Excess kurtosis",
    "ks": "Lilliefors",
    "ks_pvalue": "p-value",
    "jb": "Jarque-Bera",
    "jb_pvalue": "p-value",
}
EFFECT_HEADERS = {"directed": "Direct + mediated"}


def _method(fit: PathFit) -> tuple[str, str]:
    """Name the estimator and the covariance."""
    if fit.spec.likelihood.ranked:
        return "pseudo-likelihood", f"{fit.covariance.title}, rank-corrected"
    return fit.estimator.title, fit.covariance.title


def path_facts(fit: PathFit) -> Facts:
    """Return the families, the estimator, the counts of rows and the information criteria."""
    spec, names, (estimator, covariance) = fit.spec, {m.name for m in fit.spec.margins}, _method(fit)
    families = {"Copula": spec.chosen.name, "Margins": names.pop() if len(names) == 1 else "mixed"}
    method = {"Estimator": estimator, "Covariance": covariance}
    return Facts({**families, **method, **row_facts(spec), "Converged": fit.converged, **criteria_facts(fit)})


def path_column(fit: PathFit) -> ModelColumn:
    """Return the column of a path model in a comparison."""
    headings = {key.equation: "{}" for key in fit.keys}
    for key in fit.spec.structure.keys:
        headings[key.equation] = "{}, standardised paths" if key.role is Role.LOCATION else "Correlations"
    description = described(fit, "Path model", *_method(fit)) | {"Links": ""}
    return replace(ModelColumn.of_maximum(fit, description), headings=headings)


def coefficient_table(fit: PathFit, alpha: float, rename: Rename = str) -> Table:
    """Return the paths by equation and then the correlations, beside those of the least-squares fit."""
    structure, frame = fit.spec.structure, fit.path_frame(alpha)
    shares, names = [f"R² {share:.3f}" for share in fit.explained], list(map(rename, structure.names))
    if not is_least_squares(fit.spec.likelihood):
        frame["least_squares"] = fit.least_squares.path_frame(alpha)["estimate"]
        shares = [
            f"{text}; least squares {share:.3f}" for text, share in zip(shares, fit.least_squares.explained)
        ]
    headings = {v: f"{names[v]} ({text})" for v, text in zip(structure.responses, shares)}
    rows = [(headings[target], names[source]) for source, target in structure.paths]
    rows += [
        ("Residual correlations" if structure.parents[a] else "Correlations", f"{names[a]} <-> {names[b]}")
        for a, b in structure.links
    ]
    headers = statistic_header(fit) | {"least_squares": "Least squares"} | interval_headers(alpha)
    frame = frame.set_axis(pd.MultiIndex.from_tuples(rows))
    return Table(frame, "Standardised paths", name="coefficients", headers=headers)


def effect_notes(columns: Sequence[str]) -> list[str]:
    """Return the notes that explain a table with these effects."""
    if "directed" not in columns:
        return [
            "Total is the implied correlation. No variable mediates, so all of the indirect part is "
            "association through correlated or common causes."
        ]
    return [
        "Mediated runs along the arrows; correlated is association through correlated or common causes; "
        "indirect is their sum. Total is the implied correlation. Direct + mediated (directed) is what "
        "lavaan calls the total effect."
    ]


def route_notes(structure: Structure, routes: Sequence[Route]) -> list[str]:
    """Return the note that explains why a route may differ from the product of the printed coefficients."""
    if any(route.is_bridged and structure.parents[route.forth[0]] for route in routes):
        return ["Between responses, <-> contributes the residuals' covariance, not their correlation."]
    return []


def interval_note(replicates: Replicates | None) -> str:
    """Say where intervals come from: these replicates, or else the delta method."""
    if replicates is None:
        return "Intervals and p-values are by the delta method."
    count = len(replicates.draws)
    return f"Intervals and p-values are percentiles of {count} {replicates.kind} bootstrap replicates."


def effects_table(fit: PathFit, response: int, rename: Rename = str) -> Table:
    """Return the effects on a response."""
    frame, title = (
        fit.effects(response).rename(index=rename),
        f"Effects on {rename(fit.spec.responses[response])}",
    )
    return Table(frame, title, effect_notes(list(frame)), name="effects", headers=EFFECT_HEADERS)


def route_tables(fit: PathFit, response: int, alpha: float, rename: Rename = str) -> list[Block]:
    """Return the routes into a response, if they are few enough to read and not all direct."""
    structure, names = fit.spec.structure, list(map(rename, fit.spec.responses))
    # Where mediators make for many routes, the directed ones are those that readers look for.
    for kinds, title in ((KINDS, "Routes"), (KINDS[:2], "Directed routes")):
        with suppress(UnsupportedError):
            routes = find_routes(structure, sources_of(structure, response), response, kinds, LISTED_ROUTES)
            if all(route.kind == "direct" for route in routes):
                break
            frame = fit.route_intervals(routes, fit.uncertainty, alpha).drop(columns="statistic")
            frame, notes = (
                frame.set_axis([route.label(names) for route in routes]),
                route_notes(structure, routes),
            )
            return [
                Table(
                    frame,
                    f"{title} to {names[response]}",
                    notes,
                    name="routes",
                    headers=interval_headers(alpha),
                )
            ]
    return []


def family_tables(findings: PathFindings, rename: Rename = str) -> list[Block]:
    """Return the parameters of the copula and the margins that are not paths, if there are any."""
    spec = findings.spec
    if not spec.others:
        return []
    families = [
        f"{spec.chosen.name} copula"
        if e.role is Role.DEPENDENCE
        else f"{spec.margins[e.position].name} margin"
        for e in spec.others
    ]
    frame = findings.coefficients.iloc[-len(families) :].assign(Family=families).rename(index=rename)
    return [Table(frame[["Family", "estimate", "se"]], "Other parameters", name="families")]


def normality_table(frame: pd.DataFrame) -> Table:
    """Return the checks of each variable's normality."""
    note = "Small p-values speak against normal margins, and so against least squares."
    formats = {"ks_pvalue": "pvalue", "jb_pvalue": "pvalue"}
    return Table(frame, "Normality of each variable", [note], formats, "normality", headers=NORMALITY_HEADERS)


def path_notes(fit: PathFit, test: TestResult | None) -> list[str]:
    """Return the test of the paths left out, and what a reader needs to know of the method."""
    spec, notes = fit.spec, []
    if test is not None:
        notes.append(
            f"{test.name}: {test.statistic:.3f} on {test.df:g} df, {p_equals(test.pvalue, 3)} "
            f"({test.method}). A small p-value says that a path or correlation is missing."
        )
    if is_least_squares(spec.likelihood):
        notes.append("With normal margins and a Gaussian copula, the paths are those of least squares.")
    if not spec.by_pair:
        notes.append(
            f"The {spec.chosen.name} copula joins every pair alike. Its paths follow from the one "
            "correlation sin(πτ/2), so they cannot tell regressors apart."
        )
    if not all(margin.is_likelihood for margin in spec.margins):
        notes.append(
            "The log-likelihood leaves out the empirical margins, so it and the criteria compare only with "
            "those of models that rank the same variables."
        )
    return notes


def path_summary(findings: PathFindings, title: str | None) -> Summary:
    """Return the summary of a path model."""
    fit, alpha, outcome = findings.model, findings.alpha, findings.spec.structure.outcome
    blocks: list[Block] = [
        *map(Notice, fit.warnings),
        Code(fit.spec.diagram.text),
        path_facts(fit),
        coefficient_table(fit, alpha),
        effects_table(fit, outcome),
        *route_tables(fit, outcome, alpha),
        *family_tables(findings),
        normality_table(findings.normality),
        *map(Paragraph, path_notes(fit, findings.omissions)),
    ]
    return Summary(title or "Copula path analysis", blocks)


def path_diagram(
    fit: PathFit,
    ax: Axes | None = None,
    *,
    alpha: float = 0.05,
    digits: int = 2,
    pyplot: bool = True,
    rename: Rename = str,
) -> Figure:
    """Draw a fitted path model. Arrows whose interval at level `alpha` holds zero are dashed."""
    from copmodels.reporting.plotting.diagram import draw_path_diagram

    check_digits(digits)
    structure, table, names = fit.spec.structure, fit.path_frame(alpha), list(map(rename, fit.spec.responses))
    if len(set(names)) < len(names):
        names = structure.names
    pairs = [(names[a], names[b]) for a, b in (*structure.paths, *structure.links)]
    values, count = list(zip(pairs, table["estimate"])), len(structure.paths)
    return draw_path_diagram(
        names,
        dict(values[:count]),
        dict(values[count:]),
        digits=digits,
        weak=[pair for pair, pvalue in zip(pairs, table["pvalue"]) if pvalue > alpha],
        captions={
            names[v]: f"R² = {share:.{digits}f}" for v, share in zip(structure.responses, fit.explained)
        },
        ax=ax,
        pyplot=pyplot,
    )
