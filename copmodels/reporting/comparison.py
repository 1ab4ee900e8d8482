"""Models side by side."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import compress
from typing import NamedTuple

import pandas as pd

from copmodels.errors import InputError, UnsupportedError
from copmodels.fitted.keys import CoefficientKey, Role
from copmodels.fitted.model import FittedModel
from copmodels.fitted.uncertainty import Uncertainty
from copmodels.inference.hypotheses import likelihood_scale, same_responses
from copmodels.predict.averages import Measure, averaged_rows
from copmodels.predict.marginal_effects import marginal_effects
from copmodels.predict.ratios import hazard_ratios, ratios
from copmodels.reporting.document import Table
from copmodels.reporting.labels import Labels
from copmodels.reporting.summaries import (
    CUTS,
    MEASURES,
    constant_cuts,
    copula_name,
    criteria_facts,
    reference_notes,
)
from copmodels.reporting.wording import centre_name, listed

ALPHA = 0.05


class Heading(NamedTuple):
    """What a group of rows is about. In `template`, ``{}`` stands for the equation."""

    is_dependence: bool
    template: str
    equation: str

    def text(self, rename: Callable[[str], str]) -> str:
        """Return it as a reader sees it."""
        return self.template.replace("{}", rename(self.equation))


class Row(NamedTuple):
    """What a row is about. Models share a row where this agrees, whatever their labels."""

    heading: Heading
    equation: str
    term: str


@dataclass(frozen=True, eq=False)
class ModelColumn:
    """What a model shows of itself beside others.

    Attributes
    ----------
    description, criteria : mapping
        The rows of the footer.
    has_errors : bool
    scale : hashable
        What must agree, beside the data and the kind of likelihood, for criteria to compare.
    headings : mapping
        By equation, a template for its heading, in which ``{}`` is its name.
    """

    model: FittedModel
    description: Mapping[str, object]
    criteria: Mapping[str, object]
    has_errors: bool = True
    scale: Hashable = None
    headings: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of_maximum(cls, fit: FittedModel, description: Mapping[str, object]) -> ModelColumn:
        """Return the column of a maximum, which has neither errors nor criteria unless it converged."""
        return cls(
            fit, description, criteria_facts(fit, ["aic", "bic"]) if fit.converged else {}, fit.converged
        )

    def compares_with(self, other: ModelColumn) -> bool:
        """Tell whether two models' criteria are on one scale."""
        try:
            same_responses(self.model, other.model)
        except InputError:
            return False
        first, second = (
            (likelihood_scale(c.model.spec), c.model.spec.pairing, c.scale) for c in (self, other)
        )
        return first == second

    def heading(self, key: CoefficientKey) -> Heading:
        """Return the heading that a coefficient stands under."""
        if key.equation in self.headings:
            template = self.headings[key.equation]
            return Heading(False, template, key.equation if "{}" in template else "")
        # The copulas' parameters have different links and meanings, so each family has its own rows.
        if key.role is Role.DEPENDENCE:
            return Heading(True, f"{{}}, {self.model.spec.copula.title} copula", key.equation)
        return Heading(False, "{}", key.equation)


def described(model: FittedModel, kind: str, estimator: str, errors: str) -> dict[str, object]:
    """Return the description of a model in the footer."""
    spec = model.spec
    margins = (
        margin.title if margin.q is None else f"{margin.title} ({margin.q:g})" for margin in spec.margins
    )
    return {
        "Model": kind,
        "Margins": ", ".join(dict.fromkeys(margins)),
        "Links": ", ".join(dict.fromkeys(str(margin.options["link"]) for margin in spec.margins)),
        "Copula": copula_name(spec, spec.copula.title) if len(spec.members) > 1 else "",
        "Estimator": estimator,
        "Standard errors": errors,
        "Observations": spec.nobs,
        "Groups": "" if spec.panel is None else len(spec.panel.sizes),
    }


def _comparable_groups(columns: Mapping[str, ModelColumn]) -> list[list[str]]:
    groups: list[list[str]] = []
    for name, column in columns.items():
        if column.criteria:
            group = next((group for group in groups if columns[group[0]].compares_with(column)), None)
            if group is None:
                groups.append(group := [])
            group.append(name)
    return groups


def _footer(columns: Mapping[str, ModelColumn], groups: list[list[str]]) -> pd.DataFrame:
    cells = {name: dict(column.description) for name, column in columns.items()}
    rows = list(next(iter(cells.values())))
    for position, group in enumerate(groups):
        mark = f" [{position + 1}]" if len(groups) > 1 else ""
        for name in group:
            criteria = {key + mark: value for key, value in columns[name].criteria.items()}
            cells[name] |= criteria
            rows += [key for key in criteria if key not in rows]
    frame = pd.DataFrame(
        {name: [known.get(row, "") for row in rows] for name, known in cells.items()}, rows, dtype=object
    )
    return frame[(frame != "").any(axis=1)]


Cells = dict[Row, pd.Series]
"""By row, a model's estimate with its error, interval and p-value."""


def _coefficients(column: ModelColumn) -> Cells:
    """Return the coefficients, bar those of smooths."""
    frame, spec = column.model.estimates.frame(ALPHA), column.model.spec
    unlisted = {key for key, is_listed in zip(spec.keys, spec.listed) if not is_listed}
    cuts = {
        key: Row(Heading(False, CUTS, response), key.equation, cut)
        for key, (response, cut) in constant_cuts(spec).items()
    }
    return {
        cuts.get(key, Row(column.heading(key), key.equation, key.term)): values
        for key, (_, values) in zip(column.model.keys, frame.iterrows())
        if key.is_readable and key not in unlisted
    }


def _ratios(find: Callable[[FittedModel, Uncertainty, float], pd.DataFrame], column: ModelColumn) -> Cells:
    """Return the ratios that `find` gives. Each kind has its own rows, since kinds do not compare."""
    model, cells = column.model, {}
    keys = {key.name: key for key in compress(model.spec.keys, model.spec.listed)}
    for name, values in find(model, model.uncertainty, ALPHA).iterrows():
        if key := keys.get(str(name)):
            heading = Heading(False, f"{{}}, {values['ratio']}", key.equation)
            cells[Row(heading, key.equation, key.term)] = values
    return cells


def _marginal_effects(column: ModelColumn) -> Cells:
    """Return the average marginal effects. Those on different summaries of a response have their own rows."""
    model, cells = column.model, {}
    found = marginal_effects(averaged_rows(model), Measure(model.uncertainty, ALPHA))
    for key, ((outcome, *_, change), values) in zip(found.keys, found.frame.iterrows()):
        if key.response is None:
            heading = (
                Heading(True, "{}", outcome)
                if model.spec.copula.edges
                else Heading(True, MEASURES["tau"], "")
            )
        else:
            heading = Heading(False, f"{{}}, {centre_name(model.spec.margins[key.response].q)}", outcome)
        cells[Row(heading, outcome, change)] = values
    return cells


class Estimates(NamedTuple):
    """What a comparison can show of each model: how to find it, and the note that says what it is."""

    cells: Callable[[ModelColumn], Cells]
    note: str
    has_symmetric_errors: bool = True


_RATIO_NOTE = (
    f"Ratios are per unit of each term, with {1 - ALPHA:.0%} intervals in brackets and tests against 1. "
    "Terms that have no such ratio are left out."
)
SHOWN = {
    "coefficients": Estimates(
        _coefficients, "Coefficients are on each model's link scale, with standard errors in parentheses."
    ),
    "ratios": Estimates(partial(_ratios, ratios), _RATIO_NOTE, has_symmetric_errors=False),
    "hazard_ratios": Estimates(partial(_ratios, hazard_ratios), _RATIO_NOTE, has_symmetric_errors=False),
    "marginal_effects": Estimates(
        _marginal_effects,
        "Average marginal effects, per unit of a number or between the levels of a factor, with standard "
        "errors in parentheses.",
    ),
}


def _cells(name: str, column: ModelColumn, shown: Estimates) -> Cells:
    """Return what is shown of one model: its estimates alone, if it has no errors."""
    try:
        cells = shown.cells(column)
    except UnsupportedError as error:
        raise UnsupportedError(f"{name}: {error.cause}", "Leave it out, or choose another show=.") from error
    return cells if column.has_errors else {row: values[["estimate"]] for row, values in cells.items()}


def _index(rows: Sequence[Row], labels: Labels) -> pd.MultiIndex:
    """Label the rows. Headings or terms that would read alike keep their spelling in the formula."""
    titles = {row.heading: row.heading.text(labels) for row in rows}
    uses = Counter(titles.values())
    titles = {heading: title if uses[title] == 1 else heading.text(str) for heading, title in titles.items()}
    pairs = [(titles[row.heading], labels(row.term)) for row in rows]
    repeats = Counter(pairs)
    return pd.MultiIndex.from_tuples(
        [pair if repeats[pair] == 1 else (pair[0], row.term) for row, pair in zip(rows, pairs)],
        names=[None, None],
    )


def comparison(
    columns: Mapping[str, ModelColumn],
    labels: Labels,
    title: str = "Models compared",
    show: str = "coefficients",
) -> Table:
    """Return a column for each model: the estimates that `show` names, then its description and fit."""
    shown = SHOWN[show]
    cells = {name: _cells(name, column, shown) for name, column in columns.items()}
    rows = list(dict.fromkeys(row for known in cells.values() for row in known))
    headings = sorted(dict.fromkeys(row.heading for row in rows), key=lambda heading: heading.is_dependence)
    rows.sort(key=lambda row: headings.index(row.heading))
    index = _index(rows, labels)

    def across(part: str) -> pd.DataFrame:
        values = {name: [known.get(row, {}).get(part) for row in rows] for name, known in cells.items()}
        return pd.DataFrame(values, index, dtype=float).rename_axis(columns="model")

    notes, groups = [shown.note], _comparable_groups(columns)
    notes += reference_notes([column.model.spec for column in columns.values()])
    for name, column in columns.items():
        if smooths := column.model.spec.smooths:
            notes.append(f"{name} also has the smooths {listed(labels(key.name) for key in smooths)}.")
        notes += [f"{name}: {warning}" for warning in column.model.warnings]
    if len(groups) > 1:
        notes.append(
            "Criteria compare only within a row. Models that differ in their responses, rows or kind of "
            "likelihood have rows of their own, numbered in brackets."
        )
    return Table(
        across("estimate"),
        title,
        notes,
        name="comparison",
        errors=across("se") if shown.has_symmetric_errors else None,
        intervals=(across("lower"), across("upper")),
        pvalues=across("pvalue"),
        footer=_footer(columns, groups),
    )
