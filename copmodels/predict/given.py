"""The values of responses that a user gives."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from copmodels.arguments import as_list, by_name
from copmodels.errors import DataError, UnsupportedError
from copmodels.fitted.families import find_name
from copmodels.fitted.specification import Specification
from copmodels.predict.scenario import Scenario

Given: TypeAlias = Mapping[str, ArrayLike] | Sequence[str] | str | None
"""Responses to condition on: their values by name, or names whose values are in the rows."""
Known: TypeAlias = Mapping[int, np.ndarray]
"""By position, responses' values as their margins take them: one for each row, or one for all."""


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
        j = find_name(key, spec.responses)
        stated = _from_rows(scenario, j) if values is None else values
        found[j] = spec.coded[j].encoded(scenario.per_row(stated, f"The given value of {key!r}"))
        if not np.all(spec.margins[j].allows(found[j]) | np.isnan(found[j])):
            raise DataError(
                f"A given value of {key!r} is impossible under its {spec.margins[j].name} margin."
            )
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
