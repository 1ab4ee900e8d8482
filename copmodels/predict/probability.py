"""Joint and conditional probabilities of events."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from copmodels.arguments import by_name
from copmodels.engine.predictor import laid_out
from copmodels.errors import InputError, UnsupportedError, choose
from copmodels.fitted.families import find_name
from copmodels.fitted.specification import Specification
from copmodels.numerics.jet import Floats
from copmodels.predict.conditioning import Conditioning
from copmodels.predict.given import Given, Known, read_given, with_regressors
from copmodels.predict.quantity import Quantity, cut
from copmodels.predict.scenario import Responses, Scenario

Limits = Mapping[str, ArrayLike] | None


class Event(NamedTuple):
    """Conditions that responses are `above` or at most `below` their limits: all, or `any_of` them."""

    above: Known
    below: Known
    any_of: bool

    @property
    def responses(self) -> list[int]:
        return list(dict.fromkeys([*self.above, *self.below]))


def _read_limits(scenario: Scenario, limits: Limits) -> Known:
    limits = by_name(limits, "A limit")
    if isinstance(limits, pd.Series | pd.DataFrame | np.ndarray) or not isinstance(limits or {}, Mapping):
        raise InputError("below and above are dicts from a response to its limit, as in below={'y': 0.5}.")
    found = {}
    for key, values in (limits or {}).items():
        j = find_name(key, scenario.spec.responses)
        found[j] = scenario.spec.coded[j].encoded(
            scenario.per_row(values, f"The limit of {key!r}"), between=True
        )
    return found


def _summed_over(spec: Specification, event: Event, known: Known) -> list[int]:
    """Return the responses that are regressors, directly or not, of those in question, and are not known."""
    used = {k for j in (*event.responses, *known) for k in spec.regressors(j)}
    for j in reversed(spec.formula.order):
        if j in used:
            used.update(spec.regressors(j))
    summed = sorted(used - known.keys())
    endless = any(
        spec.margins[j].support.high == np.inf or not spec.margins[j].support.discrete for j in summed
    )
    if endless or (summed and known):
        names = ", ".join(repr(spec.responses[j]) for j in summed)
        raise UnsupportedError(
            f"{names} is a regressor of another response. Put it in given, or use simulate()."
        )
    return summed


def event_probability(scenario: Scenario, below: Limits, above: Limits, how: str, given: Given) -> Quantity:
    """Return the probability of an event.

    Where a response is a regressor of another, the probability is a sum over that response's values.
    """
    spec, known = scenario.spec, read_given(scenario, given)
    any_of = choose("value of how", how, ("all", "any")) == "any"
    event = Event(_read_limits(scenario, above), _read_limits(scenario, below), any_of)
    if not event.responses or known.keys() & set(event.responses):
        raise InputError("Name a limit in below or above, for at least one response that is not in given.")
    summed, parts = _summed_over(spec, event, known), []
    for codes in product(*(range(int(spec.margins[j].support.high) + 1) for j in summed)):
        fixed = {j: np.array([float(code)]) for j, code in zip(summed, codes)}
        parts.append(_probability(with_regressors(scenario, known | fixed), event, known, fixed))
    places = laid_out(len(part.inputs) for part in parts)

    def added(rows: slice, etas: Sequence[np.ndarray]) -> Floats:
        return sum(part.function(rows, etas[place]) for part, place in zip(parts, places))

    return Quantity(added, [source for part in parts for source in part.inputs], scenario.size)


def _probability(scenario: Scenario, event: Event, known: Known, fixed: Known) -> Quantity:
    """Return the probability that the event happens and the discrete responses `fixed` take their values."""
    targets = list(dict.fromkeys([*event.responses, *fixed]))
    responses = Responses(scenario, [*targets, *known])
    stated = [*known.values(), *event.above.values(), *event.below.values()]

    def compute(rows: slice, etas: Sequence[np.ndarray]) -> Floats:
        joint = responses.at(rows, etas)

        def place(j: int, value: np.ndarray) -> Floats:
            return joint.margins[j].family.log_odds_anywhere(cut(value, rows), *joint.margins[j].params)

        def between(lower: Known, upper: Known) -> Floats:
            box = []
            for j in targets:
                low = place(j, lower[j]) if j in lower else -np.inf
                high = place(j, upper[j]) if j in upper else np.inf
                if j in fixed:
                    low, high = np.maximum(low, place(j, fixed[j] - 1)), np.minimum(high, place(j, fixed[j]))
                box.append((low, high))
            return Conditioning.on(joint, known, targets, rows).probability(box)

        missing = sum(np.where(np.isnan(cut(values, rows)), np.nan, 0.0) for values in stated)
        if not event.any_of:
            return missing + between(event.above, event.below)
        # None of the conditions holds where each response is above its `below` and at most its `above`.
        return missing + (between({}, {}) if fixed else 1.0) - between(event.below, event.above)

    return Quantity(compute, responses.inputs, scenario.size)
