"""Joint and conditional probabilities of events."""

from collections.abc import Collection, Iterable, Sequence
from functools import reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from copmodels.engine.predictor import laid_out
from copmodels.errors import InputError, UnsupportedError, choose
from copmodels.fitted.specification import Specification
from copmodels.formula.source import Source
from copmodels.numerics.jet import Floats
from copmodels.predict.conditioning import Conditioning, likelihood
from copmodels.predict.given import ByName, Conditions, Known, read_limits, with_regressors
from copmodels.predict.new_groups import Mixture, effect_errors
from copmodels.predict.quantity import Quantity, cut
from copmodels.predict.scenario import Responses, Scenario


class Event(NamedTuple):
    """Conditions that responses are `above` or at most `below` their limits: all, or `any_of` them."""

    above: Known
    below: Known
    any_of: bool

    @property
    def responses(self) -> list[int]:
        return list(dict.fromkeys([*self.above, *self.below]))


def read_event(scenario: Scenario, below: ByName, above: ByName, how: str = "all") -> Event:
    """Check a user's limits, and whether all of them must hold."""
    any_of = choose("value of how", how, ("all", "any")) == "any"
    return Event(read_limits(scenario, above), read_limits(scenario, below), any_of)


def ancestors(spec: Specification, responses: Iterable[int], outside: Collection[int] = ()) -> list[int]:
    """Return, causes first, the responses that act on some others, unless only through those `outside`."""
    used = {k for j in responses for k in spec.regressors(j)}
    for j in reversed(spec.formula.order):
        if j in used and j not in outside:
            used.update(spec.regressors(j))
    return [j for j in spec.formula.order if j in used and j not in outside]


def refuse_held_responses(scenario: Scenario, random: Iterable[int]) -> None:
    """Refuse new rows that hold constant a response whose column is about to be ignored."""
    for j in random if scenario.new is not None else ():
        column = scenario.spec.sample.outcomes[j].column
        if column is None or Source(scenario.new).find(column) is None:
            continue
        if len(values := scenario.columns([column])[column].dropna().unique().tolist()) == 1:
            raise InputError(
                f"The new rows hold {column!r} at {values[0]!r}, but the model draws that response.",
                f"To set it from outside, write set={{{column!r}: {values[0]!r}}}. To take it as observed, "
                f"write given={{{column!r}: {values[0]!r}}}. To leave it random, drop its column.",
            )


def summed_over(spec: Specification, event: Event, conditions: Conditions) -> list[int]:
    """Return the responses that are regressors, directly or not, of those in question, and are random."""
    causes = ancestors(spec, [*event.responses, *conditions.responses], conditions.outside)
    summed = [j for j in causes if j not in conditions.known]
    for j in summed:
        if spec.margins[j].support.high == np.inf or not spec.margins[j].support.discrete:
            raise UnsupportedError(
                f"{spec.responses[j]!r} is a regressor of another response. Put it in given or set, or use "
                "expect() or simulate()."
            )
    return summed


def event_probability(scenario: Scenario, event: Event, conditions: Conditions) -> Quantity:
    """Return the probability of an event, under some conditions.

    Where a response is a regressor of another, the probability is a sum over that response's values.
    """
    spec, known = scenario.spec, conditions.known
    if not event.responses or {*known, *conditions.outside} & set(event.responses):
        raise InputError(
            "Name a limit in below or above, for at least one response that is not in given or set."
        )
    summed, parts = summed_over(spec, event, conditions), []
    refuse_held_responses(scenario, set(summed) - {*event.responses, *conditions.responses})
    for codes in product(*(range(int(spec.margins[j].support.high) + 1) for j in summed)):
        fixed = {j: np.array([float(code)]) for j, code in zip(summed, codes)}
        parts.append(_Part(with_regressors(scenario, fixed), event, conditions, fixed))
    places = laid_out(len(part.responses.inputs) for part in parts)

    def compute(rows: slice, etas: Sequence[np.ndarray]) -> Floats:
        chances = [part.chances(rows, etas[place]) for part, place in zip(parts, places)]
        with_event, whole = map(sum, zip(*chances))
        missing = conditions.missing(rows) + Conditions({}, event.above, event.below).missing(rows)
        return missing + np.minimum(with_event / whole, 1.0)

    inputs = [source for part in parts for source in part.responses.inputs]
    errors = None if conditions.responses else effect_errors(scenario.model, inputs)
    if errors is None and not any(part.responses.has_new_groups for part in parts):
        return Quantity(compute, inputs, scenario.size)
    mixture = Mixture(inputs, scenario.size, errors)
    return mixture.quantity(mixture.mean_of(compute, is_steep=True))


class _Part:
    """The term of a probability in which the discrete regressors `fixed` take their values."""

    def __init__(self, scenario: Scenario, event: Event, conditions: Conditions, fixed: Known) -> None:
        self.event, self.conditions, self.fixed = event, conditions, fixed
        self.limited = list(dict.fromkeys([*conditions.above, *conditions.below, *fixed]))
        self.targets = list(dict.fromkeys([*event.responses, *self.limited]))
        self.responses = Responses(
            scenario, [*self.targets, *conditions.known], None, not conditions.responses
        )

    def chances(self, rows: slice, etas: Sequence[np.ndarray]) -> tuple[Floats, Floats]:
        """Return the chances of the conditions and those values, with the event and without it."""
        joint, event, conditions = self.responses.at(rows, etas), self.event, self.conditions
        known = Conditions(conditions.known)

        def end(j: int, limits: Sequence[Known], tighter: np.ufunc, open_end: float) -> Floats:
            margin, params = joint.margins[j]
            ends = (margin.log_odds_anywhere(cut(part[j], rows), *params) for part in limits if j in part)
            return reduce(tighter, ends, open_end)

        def between(targets: Sequence[int], lower: Known, upper: Known) -> Floats:
            lows = [lower, conditions.above, {j: code - 1 for j, code in self.fixed.items()}]
            highs = [upper, conditions.below, self.fixed]
            box = [(end(j, lows, np.maximum, -np.inf), end(j, highs, np.minimum, np.inf)) for j in targets]
            return Conditioning.on(joint, known, targets, rows).probability(box) if targets else 1.0

        whole = between(self.limited, {}, {})
        if event.any_of:
            # None of the conditions holds where each response is above its `below` and at most its `above`.
            with_event = whole - between(self.targets, event.below, event.above)
        else:
            with_event = between(self.targets, event.above, event.below)
        if not (self.fixed and conditions.known):
            return with_event, whole
        # The known values are more likely at some values of the regressors than at others.
        weight = likelihood(joint, known, rows)
        return weight * with_event, weight * whole
