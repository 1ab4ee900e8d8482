"""Which variables the default takes as they stand, and the refusal where that matters but cannot be told."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from copmodels.errors import DataError
from copmodels.margins import Normal
from copmodels.models.path.diagram import Diagram
from copmodels.models.path.evidence import Evidence
from copmodels.models.path.fit import PathFit
from copmodels.models.path.latent.specification import LatentSpecification
from copmodels.models.path.specification import PathSpecification

# The levels at which a cause's numbers replace its score: where one copula joins all the variables, which is
# the paper's model, over all of them; and otherwise for each.
PLAINLY, CLEARLY = 0.001, 0.01
# Two readings of a mediator disagree if only one finds a path at this level, and so many errors part them.
LEVEL, APART = 0.05, 0.5


def as_favoured(spec: PathSpecification, free: Collection[str]) -> Diagram:
    """Return the diagram, with those `free` variables whose own numbers the data favour as `observed`."""
    structure, diagram = spec.structure, spec.diagram
    columns = [v for v in spec.places if structure.names[v] in free]
    groups = pd.factorize(spec.sample.extras.get("by", np.zeros(spec.nobs)))[0]
    found = [Evidence(spec, columns, groups == group) for group in range(groups.max() + 1)]
    for name in (structure.names[v] for evidence in found for v in evidence.multiplicative):
        raise DataError(
            f"The terms of {name!r} add on the scale of its logarithm, with errors that are not normal. The "
            "transform that the default would estimate bends that scale, and would show false moderation.",
            f"Write log({name}) in its place, or keep the transform with margins={{{name!r}: 'empirical'}}.",
        )
    lead = {v: sum(evidence.as_cause[v] for evidence in found) for v in columns}
    clear, plain = special.chdtri(1, [CLEARLY, PLAINLY / len(columns)])
    needed = clear if isinstance(spec, LatentSpecification) else plain
    # Thresholds, which undo the attenuation of a coarse item, stay unless they would bias another path.
    matters = [v for v in columns if v not in spec.thresholded or any(e.stakes[v] > APART for e in found)]
    observed = {v for v in matters if lead[v] > needed}.union(*(evidence.additive for evidence in found))
    if observed:
        # The model then conditions on its exogenous variables, as it would beside a factor.
        observed |= {v for v in columns if lead[v] > -plain and structure.names[v] not in diagram.sides}
    undecided = [
        v
        for v in columns
        if v in spec.thresholded and v in structure.responses and any(v in own for own in structure.causes)
        if lead[v] > -clear
    ]
    names = [structure.names[v] for v in sorted(observed)]
    return replace(
        diagram,
        covariates=(*diagram.covariates, *(name for name in names if name not in diagram.sides)),
        observed=tuple(names),
        undecided=tuple(structure.names[v] for v in undecided if v not in observed),
    )


def refuse_undecided(fit: PathFit) -> None:
    """Refuse a direct path that exists only if a mediator acts by its latent score, which nothing shows."""
    spec, structure = fit.spec, fit.spec.structure
    mediators, reach = list(map(structure.names.index, spec.diagram.undecided)), structure.reach()
    past = {
        key.name: structure.names[m]
        for key, (source, target) in zip(structure.keys, structure.paths)
        for m in mediators
        if m in structure.causes[target] and source != m and reach[m, source]
        # The path of a mediator's moderator depends on the mediator's zero, and so is not comparable.
        if source not in structure.moderators(m, target)
    }
    if not past or not fit.converged:
        return
    latent = fit.path_frame(LEVEL).loc[list(past)]
    if not len(latent := latent[latent["pvalue"] < LEVEL]):
        return
    margins = dict(zip(spec.responses, spec.margins)) | dict.fromkeys(spec.diagram.undecided, Normal())
    other = fit.estimated(type(spec)(spec.sample, spec.diagram, margins, spec.chosen), fit.covariance)
    observed = other.path_frame(LEVEL).loc[latent.index]
    is_apart = (latent["estimate"] - observed["estimate"]).abs() > APART * latent["se"]
    for path in latent.index[is_apart & (observed["pvalue"] > LEVEL)]:
        name, (first, second) = past[path], (frame.loc[path] for frame in (latent, observed))
        raise DataError(
            f"The path {path!r} is {first['estimate']:.3f} (p = {first['pvalue']:.2g}) if {name!r} acts by a "
            f"latent score behind its values, and {second['estimate']:.3f} (p = {second['pvalue']:.2g}) if "
            "the values themselves act. The data cannot tell which.",
            f"Choose margins={{{name!r}: 'normal'}} for the values, as in PROCESS, or "
            f"margins={{{name!r}: 'ordinal'}} for the score, as under lavaan's ordered=.",
        )
