"""The tables and the summary of a path model."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import pandas as pd

from copmodels.errors import DataError, UnsupportedError
from copmodels.fitted.keys import Role
from copmodels.inference.bootstrap import Replicates
from copmodels.models.path import notes
from copmodels.models.path.adequacy import fit_indices
from copmodels.models.path.equality import equality_test, recoding_note, shared_paths
from copmodels.models.path.findings import PathFindings
from copmodels.models.path.fit import PathFit
from copmodels.models.path.groups import GroupedFit
from copmodels.models.path.joint.specification import JointSpecification
from copmodels.models.path.routes import (
    KINDS,
    Route,
    find_routes,
    is_focal,
    moderated,
    routes_function,
    sources_of,
)
from copmodels.models.path.tables import At, Points, Tables, moderator_name, usual_values
from copmodels.reporting.comparison import ModelColumn, described
from copmodels.reporting.document import Summary, Table
from copmodels.reporting.document.blocks import Block, Code, Facts, Notice, Paragraph
from copmodels.reporting.summaries import (
    Rename,
    criteria_facts,
    interval_headers,
    row_facts,
    statistic_header,
)
from copmodels.reporting.wording import listed, number, only_if, p_equals

# A summary lists the routes into a response only up to this many, and probes only so many moderated ones.
LISTED_ROUTES, PROBED_ROUTES = 24, 8
INDEX_HEADERS = {
    "chisq": "Chi-square",
    "cfi": "CFI",
    "tli": "TLI",
    "rmsea": "RMSEA",
    "rmsea_lower": "5%",
    "rmsea_upper": "95%",
    "srmr": "SRMR",
}
NORMALITY_HEADERS = {
    "skewness": "Skewness",
    "kurtosis": "Excess kurtosis",
    "ks": "Lilliefors",
    "ks_pvalue": "p-value",
    "jb": "Jarque-Bera",
    "jb_pvalue": "p-value",
}


def path_facts(fit: PathFit | GroupedFit) -> Facts:
    """Return the families, the estimator, the counts of rows and the information criteria."""
    spec, names, (estimator, covariance) = fit.spec, {m.name for m in fit.spec.margins}, fit.method
    families = {"Copula": spec.chosen.name, "Margins": names.pop() if len(names) == 1 else "mixed"}
    method = {"Estimator": estimator, "Covariance": covariance}
    criteria = {} if spec.thresholded else criteria_facts(fit)
    return Facts({**families, **method, **row_facts(spec), "Converged": fit.converged, **criteria})


def path_column(fit: PathFit | GroupedFit) -> ModelColumn:
    """Return the column of a path model in a comparison."""
    headings = {
        key.equation: "{}, standardised paths" if key.role is Role.LOCATION else "{}" for key in fit.keys
    }
    headings |= {
        key.equation: "Correlations" for key in fit.spec.structure.keys if key.role is Role.DEPENDENCE
    }
    column = ModelColumn.of_maximum(fit, described(fit, "Path model", *fit.method) | {"Links": ""})
    # The two estimators leave out empirical margins in different ways.
    scale = None if isinstance(fit.spec, JointSpecification) or fit.spec.is_normal else fit.spec.tag
    return replace(
        column, headings=headings, scale=scale, criteria={} if fit.spec.thresholded else column.criteria
    )


def coefficient_table(fit: PathFit, alpha: float, rename: Rename = str) -> Table:
    """Return the paths by equation and then the correlations, beside those of the least-squares fit."""
    spec, structure, frame, told = fit.spec, fit.spec.structure, fit.path_frame(alpha), []
    shares, names = [f"R² {share:.3f}" for share in fit.explained], list(map(rename, structure.names))
    if structure.covariates:
        frame["unstandardised"], told = (
            fit.system.coefficients(standardized=False)[0],
            notes.unit_notes(spec, rename),
        )
    if not spec.is_normal:
        frame["least_squares"] = fit.least_squares.system.coefficients()[0]
        shares = [
            f"{text}; least squares {share:.3f}" for text, share in zip(shares, fit.least_squares.explained)
        ]
    headings = {v: f"{names[v]} ({text})" for v, text in zip(structure.responses, shares)}
    rows = [(headings[target], names[source]) for source, target in structure.paths]
    rows += [
        ("Residual correlations" if structure.parents[a] else "Correlations", f"{names[a]} <-> {names[b]}")
        for a, b in structure.correlations
    ]
    headers = {"least_squares": "Least squares", "unstandardised": "Unstandardised"}
    frame, headers = frame.set_axis(pd.MultiIndex.from_tuples(rows)), headers | interval_headers(alpha)
    return Table(
        frame, "Standardised paths", told, name="coefficients", headers=headers | statistic_header(fit)
    )


def effects_table(fit: PathFit, response: int, rename: Rename = str) -> Table:
    """Return the effects on a response."""
    structure, frame = fit.spec.structure, Tables(fit, fit.uncertainty).effects(response).rename(index=rename)
    headers, told = notes.effect_headers(list(frame)), notes.effect_notes(list(frame))
    told += notes.moderation_notes(structure, rename=rename)
    title = f"Standardised effects on {rename(structure.names[response])}"
    return Table(frame[list(headers)], title, told, name="effects", headers=headers)


def _route_rows(tables: Tables, routes: Sequence[Route], alpha: float, at: At = None) -> pd.DataFrame:
    """Return the routes' intervals and, beside any covariates, their unstandardised products."""
    fit, frame = tables.fit, tables.routes(routes, alpha, at=at).drop(columns=["source", "kind", "statistic"])
    if fit.spec.structure.covariates:
        frame["Unstandardised"] = routes_function(routes, False, Points.read(fit, at).holds)(fit.system)[0]
    return frame


def few_routes(fit: PathFit, response: int, kinds: Sequence[str]) -> list[Route]:
    """Return the routes of some kinds into a response, or none if they are too many to read."""
    structure = fit.spec.structure
    with suppress(UnsupportedError):
        return find_routes(structure, sources_of(structure, response), response, kinds, LISTED_ROUTES)
    return []


def route_tables(fit: PathFit, response: int, alpha: float, rename: Rename = str) -> list[Block]:
    """Return the routes into a response, if they are few enough to read and not all direct."""
    structure, names = fit.spec.structure, list(map(rename, fit.spec.structure.names))
    # Where there are covariates or many routes, the directed ones are those that readers look for.
    every = [] if structure.covariates else few_routes(fit, response, KINDS)
    routes = every or few_routes(fit, response, KINDS[:2])
    if all(route.kind == "direct" for route in routes):
        return []
    frame = _route_rows(Tables(fit, fit.uncertainty), routes, alpha).set_axis(
        [r.label(names) for r in routes]
    )
    title, told = (
        f"Standardised {'' if every else 'directed '}routes to {names[response]}",
        notes.route_notes(structure, routes),
    )
    return [Table(frame, title, told, name="routes", headers=interval_headers(alpha))]


def moderation_tables(
    tables: Tables, alpha: float, rename: Rename = str, replicates: Replicates | None = None
) -> list[Block]:
    """Return the moderated routes into the outcome along their moderators, and the mediated ones' indices."""
    spec, structure = tables.fit.spec, tables.fit.spec.structure
    names, routes = list(map(rename, structure.names)), few_routes(tables.fit, structure.outcome, KINDS[:2])
    pairs, parts = [pair for pair in moderated(structure, routes) if is_focal(structure, *pair)], {}
    for route, v in (pair for pair in pairs[:PROBED_ROUTES] if pair[1] not in spec.thresholded):
        name, values = moderator_name(spec, v), usual_values(spec, v)
        shown = [
            f"{rename(name)} = {value:.4g}" if isinstance(value, float) else f"{rename(name)} = {value}"
            for value in values
        ]
        parts[route.label(names), name] = _route_rows(tables, [route], alpha, {name: values}).set_axis(shown)
    suffix, told = only_if(replicates, ", by bootstrap"), [notes.interval_note(replicates)]
    headers, blocks = interval_headers(alpha), list[Block]()
    if parts:
        frame, title = (
            pd.concat(parts).droplevel(1),
            f"Standardised conditional effects on {names[structure.outcome]}{suffix}",
        )
        blocks.append(
            Table(frame, title, told, name=f"conditional{only_if(replicates, '_bootstrap')}", headers=headers)
        )
    if mediated := [(route, v) for route, v in pairs if route.kind == "mediated"]:
        frame = tables.indices(mediated, alpha).drop(columns="statistic")
        frame["Unstandardised"] = tables.indices(mediated, alpha, standardized=False)["estimate"]
        frame = frame.set_axis([f"{route.label(names)}, by {names[v]}" for route, v in mediated])
        told, title = (
            [notes.INDEX.format("standard deviation, or unit,"), *told],
            f"Index of moderated mediation{suffix}",
        )
        blocks.append(
            Table(frame, title, told, name=f"moderation{only_if(replicates, '_bootstrap')}", headers=headers)
        )
    return blocks


def family_tables(findings: PathFindings, rename: Rename = str) -> list[Block]:
    """Return the parameters of the copula and the margins that are not paths, if there are any."""
    spec = findings.spec
    if not isinstance(spec, JointSpecification) or not spec.others:
        return []
    families = [
        f"{spec.chosen.name} copula"
        if e.role is Role.DEPENDENCE
        else f"{spec.margins[e.position].name} margin"
        for e in spec.others
    ]
    frame = findings.coefficients.iloc[-len(families) :].assign(Family=families).rename(index=rename)
    # One slope of a spline means nothing alone.
    frame = frame.loc[[not e.parameter.in_curve for e in spec.others], ["Family", "estimate", "se"]]
    return [Table(frame, "Other parameters", name="families")]


def indices_table(indices: pd.Series) -> Table:
    """Return the indices of fit."""
    frame = indices.to_frame().T.reset_index(drop=True)
    note = (
        "5% and 95% are the ends of the RMSEA's interval. Unless margins are normal and errors the model's "
        "own, the chi-square is scaled, and its p-value is that of the likelihood-ratio test."
    )
    return Table(frame, "Indices of fit", [note], {"df": "integer"}, "fit_indices", headers=INDEX_HEADERS)


def group_tables(fit: GroupedFit, rename: Rename = str) -> list[Block]:
    """Return each path in each group with the test that they agree, and any indices of fit."""
    names, keys = shared_paths(fit), {key.name: key for key in fit.first.spec.structure.keys}
    linking, tests, values = fit.linking, {}, {}
    for name in names:
        with suppress(DataError):
            tests[name] = equality_test(fit, [name], standardized=False)
    for (level, own), units in zip(fit.fits.items(), linking.log_units):
        found = linking.applied(own.system, units[None]).coefficients(standardized=False)[0]
        values[str(level)] = pd.Series(found, [key.name for key in own.spec.structure.keys])[names]
    rows = pd.MultiIndex.from_tuples(
        [(rename(keys[name].equation), rename(keys[name].term)) for name in names], names=[None, None]
    )
    frame, told = pd.DataFrame(values).set_axis(rows), []
    for column in ("statistic", "df", "pvalue"):
        entries = [getattr(tests[name], column) if name in tests else float("nan") for name in names]
        frame.insert(frame.shape[1], column, entries, allow_duplicates=True)
    if tests:
        whole = equality_test(fit, list(tests), standardized=False)
        verdict = f"chi-square {whole.statistic:.3f} on {whole.df:g} df, {p_equals(whole.pvalue, 3)}"
        told = [f"{whole.name}: {verdict}."]
    told += notes.unit_notes(fit.spec, rename)
    if linking.names:
        told.append(f"In this table the groups share one unit of {listed(map(rename, linking.names))}.")
    if linking.apart:
        told.append(f"They share too few values of {listed(map(rename, linking.apart))} to test its paths.")
    blocks: list[Block] = [Paragraph(recoding_note(list(map(rename, fit.recoded))))] if fit.recoded else []
    if names:
        blocks.insert(0, Table(frame, "Unstandardised paths by group", told, {"df": "integer"}, "groups"))
    if fit.spec.structure.restrictions:
        blocks.append(indices_table(fit_indices(list(fit.fits.values()))))
    return blocks


def normality_table(frame: pd.DataFrame) -> Table:
    """Return the checks of the residuals' normality."""
    note = "Small p-values say that the errors of least squares are not normal. Its regressors need not be."
    formats = {"ks_pvalue": "pvalue", "jb_pvalue": "pvalue"}
    return Table(
        frame,
        "Normality of the least-squares residuals",
        [note],
        formats,
        "normality",
        headers=NORMALITY_HEADERS,
    )


def unjoined_notes(findings: PathFindings, rename: Rename = str) -> list[str]:
    """Name the responses whose residuals are taken as uncorrelated, and say whether the data agree."""
    structure, names = findings.spec.structure, list(map(rename, findings.spec.structure.names))
    if not findings.unjoined:
        many = "The residuals of responses with no arrow and no ~~ between them are taken as uncorrelated."
        return [many] if structure.unjoined else []
    told, agreeing = [], []
    for (a, b), row in findings.unjoined.items():
        found = f"{number(row['estimate'], 3)}, {p_equals(row['pvalue'], 3)}"
        if row["pvalue"] * len(findings.unjoined) <= findings.alpha:
            told.append(
                f"The residuals of {names[a]} and {names[b]} are taken as uncorrelated, but the data "
                f"disagree (correlation {found}). Add {structure.names[a]} ~~ {structure.names[b]}, or "
                "an arrow."
            )
        else:
            agreeing.append(f"{names[a]} and {names[b]} (correlation {found})")
    if agreeing:
        several = only_if(len(findings.unjoined) > 1, f", allowing for {len(findings.unjoined)} tests")
        told.append(
            f"The residuals of {listed(agreeing, 4)} are taken as uncorrelated, and the data agree{several}."
        )
    return told


def fit_blocks(findings: PathFindings) -> list[Block]:
    """Return the indices of fit and the test of the paths that are left out, if any are."""
    if (test := findings.omissions) is None:
        return []
    verdict = (
        f"{test.name}: {test.statistic:.3f} on {test.df:g} df, {p_equals(test.pvalue, 3)} "
        f"({test.method}). A small p-value says that a path or correlation is missing."
    )
    return [indices_table(findings.indices), *map(Paragraph, [verdict, *unjoined_notes(findings)])]


def estimate_blocks(findings: PathFindings) -> list[Block]:
    """Return the tables of the paths and of what follows from them."""
    fit, alpha, outcome = findings.model, findings.alpha, findings.spec.structure.outcome
    return [
        coefficient_table(fit, alpha),
        effects_table(fit, outcome),
        *route_tables(fit, outcome, alpha),
        *moderation_tables(findings.tables, alpha),
        *family_tables(findings),
    ]


def path_summary(findings: PathFindings, title: str | None) -> Summary:
    """Return the summary of a path model."""
    fit = findings.model
    blocks: list[Block] = [
        *map(Notice, fit.warnings),
        Code(fit.spec.diagram.text),
        path_facts(fit),
        *estimate_blocks(findings),
        normality_table(findings.normality),
        *fit_blocks(findings),
        *map(Paragraph, notes.method_notes(fit.spec)),
    ]
    return Summary(title or "Copula path analysis", blocks)
