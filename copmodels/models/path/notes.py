"""What a reader of a path model's tables needs to be told."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from copmodels.inference.bootstrap import Replicates
from copmodels.models.path.routes import Route
from copmodels.models.path.specification import PathSpecification, is_normal
from copmodels.models.path.structure import Structure
from copmodels.reporting.summaries import Rename
from copmodels.reporting.wording import counted, level_name, listed

AT_THE_MEANS = "Where an arrow is moderated, its slope is taken at the moderators' means."
INDEX = "The index of moderated mediation is the change in a route's product for each {} of its moderator."


def moderation_notes(structure: Structure, is_held: bool = False, rename: Rename = str) -> list[str]:
    """Say where moderated slopes are taken. `is_held` tells whether the user chose that."""
    notes = [AT_THE_MEANS] * bool(structure.products and not is_held)
    if structure.switches:
        names = listed(dict.fromkeys(rename(structure.terms[v][0]) for v in structure.switches))
        notes.append(
            f"The total of moving {names} is its direct effect at one value plus its mediated effect at the "
            "other. Unless at= holds it, each is the average of the two."
        )
    return notes


def effect_headers(columns: Sequence[str]) -> dict[str, str]:
    """Return the effects to print, in order, with headers that cannot be taken for other packages' terms."""
    if "directed" not in columns:
        return {"direct": "Direct", "indirect": "Through correlated causes", "total": "Overall association"}
    headers = {
        "direct": "Direct",
        "mediated": "Mediated",
        "directed": "Direct + mediated",
        "correlated": "Through correlated causes",
        "total": "Overall association",
    }
    return {name: header for name, header in headers.items() if name in columns}


def effect_notes(columns: Sequence[str], standardized: bool = True) -> list[str]:
    """Return the notes under a printed table of these effects."""
    overall = "the implied correlation" if standardized else "the slope on that variable alone"
    notes = [f"The overall association is {overall}."] if "total" in columns else []
    if "directed" not in columns:
        return [
            *notes,
            "No variable mediates, so all that is not direct runs through correlated or common causes.",
        ]
    return [
        "Mediated is what lavaan and PROCESS call the indirect effect, and direct + mediated their total.",
        *notes,
    ]


def column_notes(columns: Sequence[str]) -> list[str]:
    """Return the notes under a frame of these effects, which has its columns' own names."""
    if "total" not in columns:
        return ["directed is direct + mediated."]
    if "directed" not in columns:
        return [
            "No variable mediates, so indirect is no mediation, but association through correlated or common "
            "causes; total is the overall association."
        ]
    return [
        "mediated is what lavaan and PROCESS call the indirect effect, and directed (direct + mediated) "
        "their total. correlated is association through correlated or common causes; indirect adds it to "
        "mediated, and total is the overall association."
    ]


def unit_notes(spec: PathSpecification, rename: Rename = str) -> list[str]:
    """Say what unstandardised effects are measured in."""
    scored = [rename(name) for name, margin in zip(spec.responses, spec.margins) if not is_normal(margin)]
    if not scored:
        return []
    given = ", given the covariates" if spec.structure.covariates else ""
    return [f"Unstandardised, the unit of {listed(scored)} is the standard deviation of its score{given}."]


def route_notes(structure: Structure, routes: Sequence[Route]) -> list[str]:
    """Return the notes that explain why routes may differ from the products of the printed coefficients."""
    notes = []
    if any(route.is_bridged and structure.parents[route.forth[0]] for route in routes):
        notes.append("Between responses, <-> contributes the residuals' covariance, not their correlation.")
    if structure.products and any(route.kind == "correlated" for route in routes):
        notes.append("Association that runs through a product has no route here.")
    return notes


def interval_note(replicates: Replicates | None) -> str:
    """Say where intervals come from: these replicates, or else the delta method."""
    if replicates is None:
        return "Intervals and p-values are by the delta method, or the product's law through a mediator."
    count = len(replicates.draws)
    return f"Intervals and p-values are percentiles of {count} {replicates.kind} bootstrap replicates."


def _classical_note(spec: PathSpecification) -> str:
    structure, opening = spec.structure, "With normal margins and a Gaussian copula"
    if spec.data.has_gaps or not all(map(structure.is_block, structure.districts)):
        return f"{opening}, this is the classical path analysis by full maximum likelihood."
    if not structure.restrictions:
        return f"{opening}, the paths are those of least squares."
    return (
        f"{opening}, the unstandardised paths are those of least squares. They are standardised by the "
        "spreads that the model implies, which differ from the sample's where paths are left out."
    )


def role_notes(spec: PathSpecification, rename: Rename = str) -> list[str]:
    """Say which variables are conditioned on, have thresholds, or are products."""
    structure, notes = spec.structure, []
    if covariates := list(map(rename, spec.diagram.covariates)):
        notes.append(f"The model conditions on {listed(covariates)}. Covariates enter as they stand.")
    if observed := list(map(rename, spec.diagram.observed)):
        notes.append(
            f"The paths join the observed numbers of {listed(observed)}, since the data speak against normal "
            "scores. To keep a variable's score, name it in margins= as 'empirical' or 'ordinal'."
        )
    mediators = [v for v in structure.responses if any(v in causes for causes in structure.causes)]
    if latent := [rename(structure.names[v]) for v in mediators if v in spec.thresholded]:
        each = "each of " * (len(latent) > 1)
        notes.append(f"What {each}{listed(latent)} passes on is its latent score, not its values.")
    for v in (v for v in mediators if v not in spec.thresholded):
        if is_normal(spec.margins[spec.places[v]]) and pd.Series(spec.values(v)).nunique() == 2:
            notes.append(f"What {rename(structure.names[v])} passes on is its observed value, as in PROCESS.")
    if spec.thresholded:
        names = listed(rename(structure.names[v]) for v in spec.thresholded)
        notes.append(f"The values of {names} are read as thresholds on normal scores, which the paths join.")
    for outcome in spec.sample.outcomes:
        if labels := [repr(level_name(level)) for level in outcome.levels or ()]:
            top = f", so {labels[1]} counts as 1" if len(labels) == 2 else ""
            notes.append(f"The labels of {rename(outcome.name)} are in the order {' < '.join(labels)}{top}.")
    for code, product in spec.diagram.products.items():
        notes.append(f"{rename(code)} is taken as the product of {listed(map(rename, product.factors))}.")
        if structure.names.index(code) in structure.named_products:
            notes[-1] += " Its own effects are what it adds to theirs."
    if spec.set_aside:
        notes.append(
            f"The equations after a product of responses leave out {counted(spec.set_aside, 'row')} that "
            "lack an earlier response."
        )
    return notes


def method_notes(spec: PathSpecification, rename: Rename = str) -> list[str]:
    """Return what a reader needs to know of the method."""
    notes = [*([_classical_note(spec)] if spec.is_normal else []), *role_notes(spec, rename)]
    if not spec.by_pair:
        notes.append(
            f"The {spec.chosen.name} copula joins every pair alike. Its paths follow from the one "
            "correlation sin(πτ/2), so they cannot tell regressors apart."
        )
    if not spec.thresholded and not all(margin.is_likelihood for margin in spec.margins):
        notes.append(
            "The log-likelihood leaves out the empirical margins, so it and the criteria compare only with "
            "those of models that rank the same variables."
        )
    return notes


def with_effect_headers(frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Return a frame whose index has a level of effects, with those chosen, ordered and named for print."""
    kinds, level = frame.index.get_level_values("effect"), frame.index.names.index("effect")
    headers = effect_headers(names)
    blocks = pd.factorize(frame.index.droplevel(list(range(level, frame.index.nlevels))))[0]
    places = pd.Index(headers).get_indexer(kinds)
    order = np.lexsort((places, blocks))
    return frame.iloc[order[places[order] >= 0]].rename(index=headers, level="effect")
