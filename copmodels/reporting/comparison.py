"""Models side by side."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd

from copmodels.errors import InputError
from copmodels.fitted.keys import CoefficientKey, Role
from copmodels.fitted.model import FittedModel
from copmodels.inference.hypotheses import likelihood_scale, same_responses
from copmodels.reporting.document import Table
from copmodels.reporting.labels import Labels
from copmodels.reporting.summaries import copula_name, criteria_facts
from copmodels.reporting.wording import listed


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


def _cells(column: ModelColumn) -> dict[Row, tuple[float, float]]:
    """Return the estimates and errors by row. A smooth's are left out."""
    frame, spec = column.model.estimates.frame(0.05), column.model.spec
    unlisted = {key for key, is_listed in zip(spec.keys, spec.listed) if not is_listed}
    return {
        Row(column.heading(key), key.equation, key.term): (
            estimate,
            se if column.has_errors else float("nan"),
        )
        for key, estimate, se in zip(column.model.keys, frame["estimate"], frame["se"])
        if key.is_readable and key not in unlisted
    }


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


def comparison(columns: Mapping[str, ModelColumn], labels: Labels, title: str = "Models compared") -> Table:
    """Return a column for each model: its coefficients over their errors, then its description and fit."""
    cells = {name: _cells(column) for name, column in columns.items()}
    rows = list(dict.fromkeys(row for known in cells.values() for row in known))
    headings = sorted(dict.fromkeys(row.heading for row in rows), key=lambda heading: heading.is_dependence)
    rows.sort(key=lambda row: headings.index(row.heading))
    index = _index(rows, labels)
    absent = float("nan"), float("nan")
    estimates, errors = (
        pd.DataFrame(
            {name: [known.get(row, absent)[part] for row in rows] for name, known in cells.items()}, index
        )
        for part in (0, 1)
    )
    notes, groups = (
        ["Coefficients are on each model's link scale, with standard errors in parentheses."],
        _comparable_groups(columns),
    )
    for name, column in columns.items():
        if smooths := column.model.spec.smooths:
            notes.append(f"{name} also has the smooths {listed(labels(key.name) for key in smooths)}.")
        notes += [f"{name}: {warning}" for warning in column.model.warnings]
    if len(groups) > 1:
        notes.append(
            "Criteria compare only within a row. Models that differ in their responses, rows or kind of "
            "likelihood have rows of their own, numbered in brackets."
        )
    return Table(estimates, title, notes, name="comparison", errors=errors, footer=_footer(columns, groups))
