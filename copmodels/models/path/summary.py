"""The tables, summary and diagram of a path model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from copmodels.engine.newton import Status
from copmodels.errors import UnsupportedError
from copmodels.inference.hypotheses import TestResult
from copmodels.models.path.estimators import is_least_squares
from copmodels.models.path.fit import PathFit
from copmodels.models.path.routes import (
    KINDS,
    Route,
    effect_names,
    effects_function,
    find_routes,
    routes_function,
    sources_of,
)
from copmodels.models.path.structure import Structure
from copmodels.reporting.document import Summary, Table
from copmodels.reporting.document.blocks import Block, Code, Facts, Notice, Paragraph
from copmodels.reporting.document.numbers import check_digits
from copmodels.reporting.summaries import covariance_text, criteria_facts, interval_headers, row_facts

if TYPE_CHECKING:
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


def coefficient_frame(fit: PathFit, alpha: float) -> pd.DataFrame:
    """Return each path and correlation with its error, test and interval, under any copula."""
    structure = fit.spec.structure
    return fit.delta_table(structure.coefficients, pd.Index(structure.labels), alpha)


def explained(fit: PathFit) -> pd.Series:
    """Return each response's R², on the scale of the copula's scores."""
    structure = fit.spec.structure
    residual = np.diag(structure.decompose(fit.correlation[None])[1][0])[structure.responses]
    return pd.Series(1.0 - residual, [structure.names[v] for v in structure.responses], name="rsquared")


def path_facts(fit: PathFit) -> Facts:
    """Return the families, the estimator, the counts of rows and the information criteria."""
    spec, names = fit.spec, {margin.name for margin in fit.spec.margins}
    estimator = "full ML" if fit.settings.estimator == "fml" else "two-stage (IFM)"
    facts: dict[str, Any] = {
        "Copula": spec.chosen.name,
        "Margins": names.pop() if len(names) == 1 else "mixed",
        "Estimator": "pseudo-likelihood" if spec.is_ranked else estimator,
        "Covariance": "rank-corrected sandwich" if spec.is_ranked else covariance_text(fit),
    }
    return Facts(facts | row_facts(spec) | {"Converged": fit.status <= Status.BOUNDARY} | criteria_facts(fit))


def coefficient_table(fit: PathFit, normal: PathFit, alpha: float) -> Table:
    """Return the paths by equation and then the correlations, beside those of the least-squares fit."""
    structure, frame = fit.spec.structure, coefficient_frame(fit, alpha)
    shares = {name: f"R² {share:.3f}" for name, share in explained(fit).items()}
    if not is_least_squares(fit.spec.likelihood):
        frame["least_squares"] = structure.coefficients(normal.correlation[None])[0]
        shares = {
            name: f"{shares[name]}; least squares {share:.3f}" for name, share in explained(normal).items()
        }
    rows = [(f"{name} ({shares[name]})", term) for name, term in structure.terms[: len(structure.paths)]]
    rows += [
        (
            "Residual correlations" if structure.parents[a] else "Correlations",
            f"{structure.names[a]} <-> {structure.names[b]}",
        )
        for a, b in structure.links
    ]
    headers = {"statistic": "z", "least_squares": "Least squares"} | interval_headers(alpha)
    return Table(
        frame.set_axis(pd.MultiIndex.from_tuples(rows)),
        "Standardised paths",
        name="coefficients",
        headers=headers,
    )


def effects_frame(fit: PathFit, response: int) -> pd.DataFrame:
    """Return the effects on a response, with a row for each source."""
    structure = fit.spec.structure
    sources = [structure.names[v] for v in sources_of(structure, response)]
    values = effects_function(structure, response)(fit.correlation[None]).reshape(len(sources), -1)
    return pd.DataFrame(values, sources, effect_names(structure, response))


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
    between_residuals = any(route.is_bridged and structure.parents[route.forth[0]] for route in routes)
    return [
        "Between responses, <-> contributes the residuals' covariance, not their correlation."
    ] * between_residuals


def effect_tables(fit: PathFit, response: int, alpha: float) -> list[Block]:
    """Return the effects on a response and, if they are few enough to read, its routes."""
    structure, frame = fit.spec.structure, effects_frame(fit, response)
    name, sources = structure.names[response], sources_of(structure, response)
    blocks: list[Block] = [
        Table(frame, f"Effects on {name}", effect_notes(list(frame)), name="effects", headers=EFFECT_HEADERS)
    ]
    # Where mediators make for many routes, the directed ones are those that readers look for.
    for kinds, title in ((KINDS, "Routes"), (KINDS[:2], "Directed routes")):
        with suppress(UnsupportedError):
            routes = find_routes(structure, sources, response, kinds, LISTED_ROUTES)
            if all(route.kind == "direct" for route in routes):
                break
            index = pd.Index([route.label(structure.names) for route in routes])
            table = fit.delta_table(routes_function(structure, routes), index, alpha).drop(
                columns="statistic"
            )
            return [
                *blocks,
                Table(
                    table,
                    f"{title} to {name}",
                    route_notes(structure, routes),
                    name="routes",
                    headers=interval_headers(alpha),
                ),
            ]
    return blocks


def family_table(fit: PathFit, frame: pd.DataFrame) -> list[Block]:
    """Return the parameters of the copula and the margins that are not paths, from a ``summary_frame``."""
    spec = fit.spec
    if not spec.others:
        return []
    families = [
        f"{spec.chosen.name} copula" if j is None else f"{spec.margins[j].name} margin"
        for j in (spec.equations[i].response for i in spec.others)
    ]
    table = frame.iloc[-len(families) :].assign(Family=families)[["Family", "estimate", "se"]]
    return [Table(table, "Other parameters", name="families")]


def normality_table(frame: pd.DataFrame) -> Table:
    """Return the checks of each variable's normality."""
    note = "Small p-values speak against normal margins, and so against least squares."
    formats = {"ks_pvalue": "pvalue", "jb_pvalue": "pvalue"}
    return Table(frame, "Normality of each variable", [note], formats, "normality", headers=NORMALITY_HEADERS)


def path_notes(fit: PathFit, test: TestResult | None) -> list[str]:
    """Return the test of the paths left out, and what a reader needs to know of the method."""
    spec, notes = fit.spec, []
    if test is not None:
        pvalue = "< 0.001" if test.pvalue < 0.001 else f"= {test.pvalue:.3f}"
        notes.append(
            f"{test.name}: {test.statistic:.3f} on {test.df:g} df, p {pvalue} ({test.method}). A small "
            "p-value says that a path or correlation is missing."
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


def path_summary(results: Any, fit: PathFit, normal: PathFit, alpha: float, title: str | None) -> Summary:
    """Return the summary of path results, given their fit and that of least squares."""
    structure = fit.spec.structure
    blocks: list[Block] = [*map(Notice, results.warnings), Code(fit.spec.diagram.text), path_facts(fit)]
    blocks += [coefficient_table(fit, normal, alpha), *effect_tables(fit, structure.outcome, alpha)]
    blocks += [
        *family_table(fit, results.summary_frame(alpha)),
        normality_table(pd.DataFrame(results.normality())),
    ]
    notes = path_notes(fit, results.saturated_test() if structure.restrictions else None)
    return Summary(title or "Copula path analysis", [*blocks, *map(Paragraph, notes)])


def path_diagram(
    fit: PathFit,
    ax: Any = None,
    *,
    alpha: float = 0.05,
    digits: int = 2,
    pyplot: bool = True,
    rename: Callable[[str], str] = str,
) -> Figure:
    """Draw a fitted path model. Arrows whose interval at level `alpha` holds zero are dashed."""
    from copmodels.reporting.plotting.diagram import draw_path_diagram

    check_digits(digits)
    spec, table = fit.spec, coefficient_frame(fit, alpha)
    names = list(map(rename, spec.responses))
    if len(set(names)) < len(names):
        names = spec.responses
    pairs = [(names[a], names[b]) for a, b in (*spec.structure.paths, *spec.structure.links)]
    labels = [(pair, f"{value:z.{digits}f}") for pair, value in zip(pairs, table["estimate"])]
    count, shares = len(spec.structure.paths), zip(spec.structure.responses, explained(fit))
    return draw_path_diagram(
        names,
        dict(labels[:count]),
        dict(labels[count:]),
        weak=[pair for pair, pvalue in zip(pairs, table["pvalue"]) if pvalue > alpha],
        captions={names[v]: f"R² = {share:.{digits}f}" for v, share in shares},
        ax=ax,
        pyplot=pyplot,
    )
