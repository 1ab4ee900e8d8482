"""The table of a path model in the variables' own units, as PROCESS and lavaan print it."""

import pandas as pd

from copmodels.inference.bootstrap import Replicates
from copmodels.models.path import notes
from copmodels.models.path.routes import KINDS, is_focal, moderated
from copmodels.models.path.summary import PROBED_ROUTES, few_routes
from copmodels.models.path.tables import Tables, moderator_name, usual_values
from copmodels.reporting.document import Table
from copmodels.reporting.figures.axes import spelled
from copmodels.reporting.summaries import Rename, interval_headers


def unstandardised_table(
    tables: Tables, alpha: float, rename: Rename, replicates: Replicates | None
) -> Table:
    """Return the paths, the indirect and conditional effects, and the indices of moderated mediation."""
    spec, structure = tables.fit.spec, tables.fit.spec.structure
    names, routes = list(map(rename, structure.names)), few_routes(tables.fit, structure.outcome, KINDS[:2])
    paths = tables.coefficients(False, alpha).iloc[: len(structure.paths)]
    parts = {"Paths": paths.set_axis([f"{names[source]} -> {names[to]}" for source, to in structure.paths])}
    if mediated := [route for route in routes if route.kind == "mediated"]:
        labels = [route.label(names) for route in mediated]
        parts["Indirect effects"] = tables.routes(mediated, alpha, False).set_axis(labels)
    pairs = [pair for pair in moderated(structure, routes) if is_focal(structure, *pair)]
    for route, v in (pair for pair in pairs[:PROBED_ROUTES] if pair[1] not in spec.thresholded):
        name, values = moderator_name(spec, v), usual_values(spec, v)
        frame = tables.routes([route], alpha, False, {name: values})
        parts[f"{route.label(names)}, by {rename(name)}"] = frame.set_axis(list(map(spelled, values)))
    if indexed := [(route, v) for route, v in pairs if route.kind == "mediated"]:
        labels = [f"{route.label(names)}, by {names[v]}" for route, v in indexed]
        parts["Index of moderated mediation"] = tables.indices(indexed, alpha, False).set_axis(labels)
    frame = pd.concat(parts)[["estimate", "se", "pvalue", "lower", "upper"]]
    told = [*notes.moderation_notes(structure, rename=rename), notes.interval_note(replicates)]
    told = [*notes.unit_notes(spec, rename), *told]
    return Table(
        frame, "Unstandardised effects", told, name="unstandardised", headers=interval_headers(alpha)
    )
