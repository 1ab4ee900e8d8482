"""What a user says of some responses: their values, events that they are in, or values set from outside."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from copmodels.arguments import as_list, by_name
from copmodels.errors import DataError, InputError, UnsupportedError
from copmodels.fitted.families import find_name
from copmodels.fitted.specification import Specification
from copmodels.numerics.jet import Floats
from copmodels.predict.quantity import cut
from copmodels.predict.scenario import Scenario

Given: TypeAlias = Mapping[str, ArrayLike] | Sequence[str] | str | None
"""Responses to condition on: their values by name, or names whose values are in the rows."""
ByName: TypeAlias = Mapping[str, ArrayLike] | None
"""By a response's or a column's name, one value, or one for each row."""
Known: TypeAlias = Mapping[int, np.ndarray]
"""By position, responses' values as their margins take them: one for each row, or one for all."""


@dataclass(frozen=True, eq=False)
class Conditions:
    """What is taken to hold: responses are `known`, or lie `above` some limits and at most `below` others.

    The responses that are set from `outside` tell nothing of the rest, and are not predicted. `columns`
    names those of the data that are set, of responses and of covariates.
    """

    known: Known = field(default_factory=dict)
    above: Known = field(default_factory=dict)
    below: Known = field(default_factory=dict)
    outside: Known = field(default_factory=dict)
    columns: tuple[str, ...] = ()

    @property
    def responses(self) -> list[int]:
        """The responses that are conditioned on."""
        return list(dict.fromkeys([*self.known, *self.above, *self.below]))

    def on_rows(self, rows: np.ndarray) -> Conditions:
        """Return the conditions of some rows."""
        known, above, below = (
            {j: cut(values, rows) for j, values in part.items()}
            for part in (self.known, self.above, self.below)
        )
        return Conditions(known, above, below, self.outside)

    def with_known(self, known: Known) -> Conditions:
        """Return the conditions with more values known, which take the place of any events of theirs."""
        above, below = (
            {j: y for j, y in part.items() if j not in known} for part in (self.above, self.below)
        )
        return Conditions({**self.known, **known}, above, below, self.outside)

    def missing(self, rows: slice) -> Floats:
        """Return NaN in the rows where a value or a limit is missing, and zero in the others."""
        stated = [*self.known.values(), *self.above.values(), *self.below.values()]
        return sum(np.where(np.isnan(cut(values, rows)), np.nan, 0.0) for values in stated)


NO_CONDITIONS = Conditions()


def as_dict(given: object, what: str, example: str) -> Mapping[str, ArrayLike]:
    """Return an argument that holds values by name."""
    given = by_name(given, what)
    if not isinstance(given, Mapping | None):
        raise InputError(f"{what} are dicts from a name to its {example}.")
    return given or {}


def find_response(spec: Specification, key: object) -> int:
    """Return the position of the response that a user names."""
    if key in {response.stem for response in spec.formula.responses if response.regime is not None}:
        raise InputError(
            f"{key!r} switches, and here the model takes only its potential outcomes, {key}[0] and {key}[1].",
            f"expect() takes the outcome that is realised, as in expect(lambda y: y[{key!r}] > 0) for a "
            "probability.",
        )
    return find_name(key, spec.responses)


def _from_rows(scenario: Scenario, j: int) -> ArrayLike:
    spec = scenario.spec
    outcome = spec.sample.outcomes[j] if scenario.new is None else spec.sample.outcome(j, scenario.new)
    if outcome.lower is not None and np.any(outcome.lower < outcome.upper):
        raise DataError(f"Some rows of {spec.responses[j]!r} are censored. Give its values in a dict.")
    return outcome.values if outcome.levels is None else spec.coded[j].decoded(outcome.values)


def read_given(scenario: Scenario, given: Given) -> dict[int, np.ndarray]:
    """Return the known responses' values by position."""
    spec, found = scenario.spec, {}
    given = by_name(given, "given")
    pairs = given if isinstance(given, Mapping) else dict.fromkeys([] if given is None else as_list(given))
    for key, values in pairs.items():
        j = find_response(spec, key)
        stated = _from_rows(scenario, j) if values is None else values
        found[j] = spec.coded[j].encoded(scenario.per_row(stated, f"The given value of {key!r}"))
        if not np.all(spec.margins[j].allows(found[j]) | np.isnan(found[j])):
            raise DataError(
                f"A given value of {key!r} is impossible under its margin, {spec.margins[j].label}."
            )
    return found


def read_limits(scenario: Scenario, limits: ByName, what: str = "below and above") -> Known:
    """Return the limits of an event by position."""
    found = {}
    for key, values in as_dict(limits, what, f"limit, as in {what.split()[0]}={{'y': 0.5}}").items():
        j = find_response(scenario.spec, key)
        per_row = scenario.per_row(values, f"The limit of {key!r}")
        found[j] = scenario.spec.coded[j].encoded(per_row, between=True)
    return found


def regressor_column(spec: Specification, j: int) -> str:
    """Return the data column of a response that is a regressor of another."""
    outcome = spec.sample.outcomes[j]
    if outcome.column is None:
        raise UnsupportedError(
            f"The response {outcome.name!r} is a regressor too, so this needs it to be a plain column. "
            "Add it to the data under a name of its own."
        )
    return outcome.column


def with_regressors(scenario: Scenario, known: Known) -> Scenario:
    """Return the scenario in which the known responses that are also regressors have their values."""
    spec = scenario.spec
    used = {k for j in range(len(spec.responses)) for k in spec.regressors(j)}
    columns = {
        regressor_column(spec, j): spec.coded[j].decoded(np.broadcast_to(values, scenario.size))
        for j, values in known.items()
        if j in used
    }
    return scenario.with_columns(columns)


def column_named(spec: Specification, key: object) -> tuple[str | None, int | None]:
    """Return the column that a name stands for, if any equation reads it, and its position as a response."""
    names = [*spec.responses, *spec.covariates]
    place = find_name(key, names, "variable") if key not in names else names.index(str(key))
    if place >= len(spec.responses):
        columns = [outcome.column for outcome in spec.sample.outcomes]
        return names[place], columns.index(names[place]) if names[place] in columns else None
    is_read = any(place == cause for cause, _ in spec.explained_pairs)
    return regressor_column(spec, place) if is_read else None, place


def with_settings(scenario: Scenario, settings: ByName) -> tuple[Scenario, Known]:
    """Return the scenario with a user's values in some columns, and the responses among those."""
    spec, columns, outside = scenario.spec, {}, dict[int, np.ndarray]()
    for key, stated in as_dict(settings, "set and at", "value, as in set={'treated': 1}").items():
        column, j = column_named(spec, key)
        values = scenario.per_row(stated, f"The value that {key!r} is set to")
        if j is not None:
            outside |= read_given(scenario, {spec.responses[j]: values})
        if column is not None:
            every = pd.DataFrame({column: np.broadcast_to(values, scenario.size)})
            columns[column] = spec.sample.clean(every, [column])[column].array
    return scenario.with_columns(columns), outside


def read_conditions(
    scenario: Scenario,
    given: Given = None,
    below: ByName = None,
    above: ByName = None,
    settings: ByName = None,
) -> tuple[Scenario, Conditions]:
    """Return the rows with their regressors as a user gives or sets them, and what is conditioned on.

    A response that is both given and set informs the others at the one value, and acts on them at the other.
    """
    known, what = read_given(scenario, given), "given_below and given_above"
    lower, upper = read_limits(scenario, above, what), read_limits(scenario, below, what)
    for j in known.keys() & {*lower, *upper}:
        raise InputError(f"{scenario.spec.responses[j]!r} is both given and given a limit.", "Keep one.")
    for j in (j for j in lower.keys() & upper.keys() if np.any(lower[j] >= upper[j])):
        name = scenario.spec.responses[j]
        raise InputError(
            f"{name!r} cannot be above given_above and at most given_below.", "Widen the limits."
        )
    scenario, outside = with_settings(with_regressors(scenario, known), settings)
    named = (column_named(scenario.spec, key)[0] for key in as_dict(settings, "set and at", "value"))
    return scenario, Conditions(known, lower, upper, outside, tuple(filter(None, named)))
