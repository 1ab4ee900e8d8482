"""The blocks that summaries and reports share."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import compress

import numpy as np
import pandas as pd

from copmodels.copulas import Vine
from copmodels.copulas.base import Pair
from copmodels.engine.covariance import Covariance
from copmodels.engine.groups.panel import Panel
from copmodels.errors import UnsupportedError
from copmodels.fitted.equations import Equation
from copmodels.fitted.keys import CoefficientKey, Keyed, Role
from copmodels.fitted.model import CRITERIA, FittedModel
from copmodels.fitted.specification import Specification
from copmodels.inference.bootstrap import Replicates
from copmodels.margins.masses import Hurdle, Inflated
from copmodels.predict.ratios import hazard_ratios, ratios
from copmodels.predict.survival import censored_times
from copmodels.reporting.document import Table
from copmodels.reporting.document.grid import HEADERS
from copmodels.reporting.wording import joined, only_if

Rename = Callable[[str], str]
"""Gives the text to show for a variable, a term or an equation."""
MEASURES = {
    "tau": "Kendall's tau",
    "tail_lower": "Lower tail dependence",
    "tail_upper": "Upper tail dependence",
}
CUTS = "Cuts of {}"
# How many standard errors an interval's centre may lie from its estimate before a reader wonders why.
VISIBLE_SHIFT = 0.1
# Degrees of freedom beyond which an upper end is not worth stating, and beyond which none is.
MANY_DF, AS_GOOD_AS_INFINITE = 10_000, 1e8


def interval_headers(alpha: float) -> dict[str, str]:
    """Return headers for the columns ``lower`` and ``upper`` of an interval."""
    return {"lower": f"{50 * alpha:.3g}%", "upper": f"{100 - 50 * alpha:.4g}%"}


def pair_text(spec: Specification, pair: Pair, rename: Rename, separator: str = " and ") -> str:
    """Return "a and b"."""
    return separator.join(rename(spec.members[j]) for j in pair)


def group_sizes(panel: Panel) -> str:
    """Return the range of the groups' sizes, as in "2 to 5"."""
    return " to ".join(dict.fromkeys(f"{size:,}" for size in (panel.sizes.min(), panel.sizes.max())))


def copula_name(spec: Specification, name: str) -> str:
    """Return the `name` of a model's copula, with its structure over groups where that is not plain."""
    structure = spec.within
    has_forms = structure is not None and spec.copula.name in ("gaussian", "t")
    return f"{name} {structure.title}" if structure and has_forms else name


def given_text(spec: Specification, pair: Pair, rename: Rename, separator: str = " and ") -> str:
    """Return "a and c", or "a and c given b" where the copula describes their dependence so."""
    given = ", ".join(rename(spec.responses[j]) for j in spec.copula.given(pair))
    return pair_text(spec, pair, rename, separator) + only_if(given, f" given {given}")


def vine_notes(spec: Specification) -> list[str]:
    """Return what a reader needs to know of how a vine was chosen, and what its errors leave out."""
    vine = spec.copula
    if not isinstance(vine, Vine):
        return []
    notes = []
    if vine.chosen_by:
        notes.append(
            f"The vine was chosen from the data, tree by tree, with each pair's family by "
            f"{vine.chosen_by.upper()}. The errors, tests and criteria take the chosen structure as given."
        )
    if independent := len(vine.copulas) - len(vine.links):
        notes.append(
            f"Of its {len(vine.copulas):,} pairs, the vine takes {independent:,} to be independent, given "
            "any responses between them."
        )
    return notes


def row_facts(spec: Specification) -> dict[str, object]:
    """Return the counts of rows."""
    facts: dict[str, object] = {"Observations": spec.nobs}
    if spec.panel is not None and not spec.panel.is_series:
        facts |= {"Groups": len(spec.panel.sizes), "Rows in a group": group_sizes(spec.panel)}
    partial = [outcome for outcome in spec.sample.outcomes if not outcome.seen.all()]
    facts |= {f"With {outcome.name}": int(spec.used(outcome.seen).sum()) for outcome in partial}
    if spec.sample.n_dropped:
        facts["Dropped (missing)"] = spec.sample.n_dropped
    if not spec.weights.is_likelihood:
        facts["Weights"] = "sampling"
    elif spec.weights.values is not None:
        facts["Sum of weights"] = f"{spec.count:,.10g}"
    return facts


def criteria_facts(model: FittedModel, names: Sequence[str] = CRITERIA) -> dict[str, object]:
    """Return the log-likelihood and some information criteria."""
    size, prefix = model.complexity, "Pairwise " if model.spec.is_pairwise else ""
    facts = {
        f"{prefix}log-likelihood".capitalize(): model.llf,
        "Parameters": int(size) if size % 1 == 0 else size,
    }
    return {**facts, **{prefix + HEADERS[name]: model.criteria[name] for name in names}}


def link_name(equation: Equation) -> str:
    """Return the name of an equation's link."""
    parameter = equation.parameter
    return f"log({parameter.name} - 1)" if parameter.link == "log_minus_one" else parameter.link


def equation_title(spec: Specification, equation: Equation, rename: Rename = str) -> str:
    """Return an equation's label with its family and link."""
    subject, parameter = rename(equation.label), equation.parameter
    if equation.role is Role.LOCATION:
        return f"{subject}: {spec.margins[equation.position].label}"
    if equation.role is Role.SHAPE:
        return f"{subject}: {link_name(equation)} link"
    copula = spec.copula.family_of(parameter) if isinstance(spec.copula, Vine) else spec.copula
    return f"{subject}: {copula.name} copula ({link_name(equation)} link)"


def is_cut(spec: Specification, equation: Equation) -> bool:
    """Tell whether an equation is that of a cut between two levels of an ordinal response."""
    return equation.role is Role.SHAPE and spec.margins[equation.position].ordered


def constant_cuts(spec: Specification) -> dict[CoefficientKey, tuple[str, str]]:
    """Return the response and the name of each cut that is one number, by its coefficient."""
    return {
        equation.keys[0]: (spec.responses[equation.position], equation.parameter.stem)
        for equation in spec.equations
        if is_cut(spec, equation) and equation.design.is_constant
    }


def coefficient_rows(spec: Specification, rename: Rename = str) -> list[tuple[str, str]]:
    """Return the heading and the label of each coefficient."""
    titles = [equation_title(spec, equation, rename) for equation in spec.equations]
    cuts = {key: (CUTS.format(rename(response)), cut) for key, (response, cut) in constant_cuts(spec).items()}
    pairs = [cuts.get(key, (title, key.term)) for title, e in zip(titles, spec.equations) for key in e.keys]
    return [(title, rename(term) if shown else term) for (title, term), shown in zip(pairs, spec.listed)]


def _unlisted_note(spec: Specification) -> list[str]:
    terms = dict.fromkeys(
        f"the {span.stop - span.start:,} of {term}"
        for equation in spec.equations
        for term, span in equation.design.terms.items()
        if equation.keys[span.start].is_readable and not spec.listed[equation.columns.start + span.start]
    )
    note = f"Of the coefficients, {' and '.join(terms)} are left out; summary_frame() has them."
    return [note] if terms else []


def reference_notes(specs: Sequence[Specification]) -> list[str]:
    """Return a note of the reference level of each factor in some models, if they have any."""
    designs = (equation.design for spec in specs for equation in spec.equations)
    levels = dict.fromkeys(
        f"{name} = {level}" for design in designs for name, level in design.references.items()
    )
    return [f"Reference levels: {', '.join(levels)}."] if levels else []


def coefficient_table(
    spec: Specification,
    frame: pd.DataFrame,
    alpha: float,
    notes: Sequence[str] = (),
    rows: Sequence[tuple[str, str]] | None = None,
    headers: Mapping[str, str] | None = None,
) -> Table:
    """Return a frame with a row per coefficient, in a block per equation. Those of smooths are left out."""
    labelled = frame.set_axis(pd.MultiIndex.from_tuples(rows or coefficient_rows(spec)))
    return Table(
        labelled[spec.listed],
        "Coefficients",
        [*notes, *reference_notes([spec]), *_unlisted_note(spec)],
        name="coefficients",
        headers={"statistic": "z", **interval_headers(alpha), **(headers or {})},
    )


def time_ratio_table(model: FittedModel, alpha: float, rename: Rename = str) -> Table | None:
    """Return the ratios of the censored times, if they have any, under a heading for each kind."""
    spec, rows = model.spec, {}
    keys = {
        key.name: key
        for j in censored_times(spec)
        for key in compress(spec.locations[j].keys, spec.listed[spec.locations[j].columns])
    }
    for kind in (ratios, hazard_ratios) if keys else ():
        with suppress(UnsupportedError):
            for name, row in kind(model, model.uncertainty, alpha).iterrows():
                if key := keys.get(str(name)):
                    heading = f"{row['ratio'].capitalize()} of {rename(key.equation)}"
                    rows[heading, rename(key.term)] = row[["estimate", "lower", "upper", "pvalue"]]
    if not rows:
        return None
    frame = pd.DataFrame(list(rows.values()), pd.MultiIndex.from_tuples(list(rows)), dtype=float)
    note = "Per unit of each term. Above 1, a hazard or odds ratio means sooner events, and any other later."
    return Table(frame, "Ratios", [note], name="ratios", headers=interval_headers(alpha))


def dependence_table(
    spec: Specification, found: Keyed[tuple[Pair, str]], alpha: float, rename: Rename = str
) -> Table:
    """Return the table of average dependence."""
    if spec.copula.edges:
        title, rows = (
            "Kendall's tau by pair",
            [given_text(spec, pair, rename, ", ") for pair, _ in found.keys],
        )
    else:
        title, rows = "Dependence", [MEASURES.get(measure, measure) for _, measure in found.keys]
    if spec.likelihood.dependence.varies:
        title += ", averaged over the rows"
    frame = found.frame.set_axis(rows)
    if isinstance(spec.copula, Vine):
        links = [spec.copula.link_of[pair] for pair, _ in found.keys]
        frame.insert(0, "Family", [link.copula.name for link in links])
        frame.index = pd.MultiIndex.from_arrays([[f"Tree {link.edge.tree}" for link in links], rows])
    return Table(frame, title, name="dependence", headers=interval_headers(alpha))


def bootstrap_table(replicates: Replicates, spec: Specification, alpha: float, method: str) -> Table:
    """Return the table of a bootstrap's coefficients, with the counts of replicates."""
    name = "BCa" if method.lower() == "bca" else "percentile"
    note = joined(
        f"{100 - 100 * alpha:g}% {name} intervals from {replicates.reps} replicates.",
        only_if(replicates.n_boundary, f"{replicates.n_boundary} ended on a boundary and were kept."),
        only_if(replicates.n_failed, f"{replicates.n_failed} did not converge and were left out."),
    )
    if replicates.is_rescaled:
        note += " The rows or clusters are few, so the replicates are rescaled to match a t law."
    frame = replicates.summary_frame(alpha, method)
    crowded = [
        key.name for key, is_listed in zip(spec.keys, spec.listed) if key.is_readable and not is_listed
    ]
    notes = [note, *_unlisted_note(spec)]
    return Table(frame.drop(crowded, errors="ignore"), f"{replicates.kind.capitalize()} bootstrap", notes)


def rows_assumed(covariance: Covariance) -> str:
    """Say what the intervals assume of the rows."""
    if covariance.assumes_independent_rows:
        return (
            "The rows are taken to be independent; cov_type='cluster' or 'HAC' allows for rows that are not."
        )
    return f"The intervals allow for dependence among the rows ({covariance.title})."


def statistic_header(model: FittedModel) -> dict[str, str]:
    """Return the header of the estimates over their errors."""
    return {"statistic": "t" if np.isfinite(model.estimates.df).any() else "z"}


def law_notes(df: np.ndarray) -> list[str]:
    """Return a note of the degrees of freedom behind some tests, unless all are infinite."""
    if not len(finite := df[df < AS_GOOD_AS_INFINITE]):
        return []
    low, high = (f"{round(end, 1 if end < 30 else 0):,.10g}" for end in (finite.min(), finite.max()))
    is_open = finite.max() > max(MANY_DF, 2 * finite.min()) or len(finite) < np.isfinite(df).sum()
    ends = f"{low} or more" if is_open else low if low == high else f"{low} to {high}"
    others = "" if np.isfinite(df).all() else ", or where no dispersion is estimated, the normal law"
    return [f"Tests and intervals use t laws on {ends} degrees of freedom{others}."]


def lopsided_notes(frame: pd.DataFrame) -> list[str]:
    """Return a note on the intervals that are visibly off their estimates, if there are any."""
    shift = (frame["lower"] + frame["upper"]) / 2 - frame["estimate"]
    note = (
        "Where an interval is not centred on its estimate, it and the p-value allow for a skewness that "
        "the statistic ignores."
    )
    return [note] if (shift.abs() > VISIBLE_SHIFT * frame["se"]).any() else []


def ratio_subject(spec: Specification, equation: Equation, rename: Rename) -> str:
    """Name what an equation's ratios are of. A location says nothing of its margin's point masses."""
    name = rename(equation.label)
    margin = spec.margins[equation.position] if equation.role is Role.LOCATION else None
    if isinstance(margin, Hurdle):
        return f"{name} above zero"
    return f"{name} apart from its point masses" if isinstance(margin, Inflated) else name
