"""Average marginal effects of the data's columns, on the responses and on Kendall's tau."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from copmodels.arguments import as_list, require_order
from copmodels.copulas.base import Pair
from copmodels.errors import InputError
from copmodels.fitted.equations import Equation
from copmodels.fitted.estimands import Tangent
from copmodels.fitted.keys import Keyed, distinct
from copmodels.fitted.model import FittedModel
from copmodels.fitted.specification import variables_of
from copmodels.fitted.uncertainty import COLUMNS, Interval
from copmodels.formula.factors import Factor
from copmodels.predict.averages import (
    ROUNDING,
    Contrast,
    Group,
    Grouping,
    Labelled,
    Mean,
    Measure,
    Unfolded,
    estimate_table,
    read_groups,
    usable,
)
from copmodels.predict.changes import Change, Move, moves_of
from copmodels.predict.dependence import distinct_pairs, measures, pair_name
from copmodels.predict.given import ByName, as_dict, with_settings
from copmodels.predict.prediction import Levels, Target, detail_names, prediction, read_targets
from copmodels.predict.quantity import Quantity
from copmodels.predict.scenario import Scenario
from copmodels.sizes import require_within


class EffectKey(NamedTuple):
    """The effect of a change on the response at `response` or, if that is None, on the tau of `pair`."""

    change: Change
    response: int | None
    pair: Pair | None


class _Outcome(NamedTuple):
    response: int | None
    pair: Pair | None
    label: tuple[object, ...]
    equations: list[Equation]
    quantity: Callable[[Scenario], Quantity]


def _tau(pair: Pair, scenario: Scenario) -> Quantity:
    return measures(scenario, pair)["tau"]


def _read_by(quantity: Quantity, equations: list[Equation]) -> list[Equation]:
    columns = [source.columns for source in quantity.inputs]
    return [equation for equation in equations if equation.columns in columns]


def _outcomes(model: FittedModel, targets: list[Target], with_tau: bool) -> Iterator[_Outcome]:
    spec, scenario = model.spec, Scenario(model)
    for j, request, label in targets:
        predicted = partial(prediction, j=j, request=request)
        yield _Outcome(j, None, label, _read_by(predicted(scenario), spec.equations), predicted)
    for pair in distinct_pairs(spec) if with_tau and spec.likelihood.is_joined else ():
        name = f"tau({pair_name(spec, pair)})" if spec.copula.edges else "tau"
        name = distinct(name, spec.responses, f"Kendall's {name}")
        yield _Outcome(
            None, pair, (name,), _read_by(_tau(pair, scenario), spec.dependence), partial(_tau, pair)
        )


def _readers(outcomes: list[_Outcome], name: str) -> dict[tuple[Factor, ...], list[int]]:
    """Return the positions of the outcomes that depend on a column, by the factors through which they do."""
    readers: dict[tuple[Factor, ...], list[int]] = {}
    for position, outcome in enumerate(outcomes):
        # A binomial's trials are no covariate.
        equations = (equation for equation in outcome.equations if not equation.parameter.is_given)
        factors = (factor for equation in equations for factor in equation.design.factors_of(name))
        if key := tuple(dict.fromkeys(factors)):
            readers.setdefault(key, []).append(position)
    return readers


def _rests_on_unmeasured(up: Mean, down: Mean) -> bool:
    """Tell whether the change in any predictor has no error, which a flat prediction would hide."""
    model = up.model
    if not (model.errors.unmeasured and len(up.group.rows)):
        return False
    changes: dict[int, np.ndarray] = {}
    for (high, _), (low, _) in zip(up.parts(), down.parts()):
        for k, (first, second) in enumerate(zip(high.quantity.inputs, low.quantity.inputs)):
            changes[k] = (
                changes.get(k, 0.0) + first.predictor.sums(high.weights) - second.predictor.sums(low.weights)
            )
    for source, change in zip(high.quantity.inputs, changes.values()):
        change[np.abs(change) < ROUNDING * np.abs(up.group.shares).sum()] = 0.0
        if model.delta.lacking(Tangent(np.zeros(1), change[None], source.columns)).any():
            return True
    return False


def _on_rows(outcome: _Outcome, side: Scenario, model: FittedModel, rows: np.ndarray) -> Unfolded:
    return Unfolded.plainly(outcome.quantity(side.of(model).on_rows(rows)))


def _effect(outcome: _Outcome, sides: list[Scenario], move: Move, group: Group, measure: Measure) -> Interval:
    distances = np.broadcast_to(move.distance, sides[0].size)[group.rows]
    per_unit = group._replace(shares=group.shares / distances)
    up, down = (Mean(side.model, partial(_on_rows, outcome, side), per_unit) for side in sides)
    found = measure.of(Contrast([up, down]), outcome.response is not None and len(outcome.equations) > 1)
    return found.withheld(np.array([_rests_on_unmeasured(up, down)]))


def _settings(at: ByName) -> tuple[list[str], list[dict[str, ArrayLike]]]:
    """Return the columns that have several values in a user's `at`, and each combination of its values."""
    stated = as_dict(at, "set and at", "value, as in at={'age': [30, 50]}")
    for values in stated.values():
        require_order(values, "at")
    lists = {name: as_list(values) for name, values in stated.items()}
    if not all(lists.values()):
        raise InputError("at has an empty list.", "Give each column at least one value.")
    require_within("entries in a list", *map(len, lists.values()))
    varied = [name for name, values in stated.items() if np.iterable(values) and not isinstance(values, str)]
    return varied, [dict(zip(lists, values)) for values in product(*lists.values())]


def marginal_effects(
    scenario: Scenario,
    measure: Measure,
    which: str | None = None,
    q: Levels = None,
    at: ByName = None,
    by: Grouping = None,
) -> Keyed[EffectKey]:
    """Return the mean change in each prediction under each of a column's `moves_of`."""
    spec, (varied, settings) = scenario.spec, _settings(at)
    targets = read_targets(spec, which, q, range(len(spec.responses)))
    details, parameters = detail_names(targets), {e.parameter.name for e in spec.equations}
    outcomes = list(_outcomes(scenario.model, targets, not details and which not in parameters))
    found: list[list[tuple[Change, Labelled]]] = [[] for _ in outcomes]
    worlds = [with_settings(scenario, setting)[0] for setting in settings]
    every, names = read_groups(scenario, by)
    groups = [usable(scenario, every, worlds[0].has(variables_of(outcome.equations))) for outcome in outcomes]
    # Hundreds of contrasts would each take a pass over the rows, and make a table that nobody reads.
    crowded = spec.crowded
    for name in (name for name in spec.covariates if name not in crowded):
        for (factors, positions), (setting, world) in product(
            _readers(outcomes, name).items(), zip(settings, worlds)
        ):
            for move in moves_of(world, name, factors):
                sides = [world.with_columns({name: value}) for value in (move.high, move.low)]
                for position, group in ((k, group) for k in positions for group in groups[k]):
                    outcome = outcomes[position]
                    label = (
                        *outcome.label,
                        move.change.label(),
                        *(setting[key] for key in varied),
                        *group.label,
                    )
                    found[position].append(
                        (move.change, (label, _effect(outcome, sides, move, group, measure)))
                    )
    rows = [(outcome, *effect) for outcome, effects in zip(outcomes, found) for effect in effects]
    keys = [EffectKey(change, outcome.response, outcome.pair) for outcome, change, _ in rows]
    levels = ["outcome", *details, "variable", *varied, *names]
    table = estimate_table([row for _, _, row in rows], levels, COLUMNS)
    if any(len(kept.rows) < len(group.rows) for own in groups for kept, group in zip(own, every)):
        table.attrs["notes"] = ["Each effect is averaged over the rows that have its outcome's covariates."]
    if crowded:
        note = f"The many levels of {', '.join(crowded)} are left out. treatment_effect() contrasts any two."
        table.attrs["notes"] = [*table.attrs.get("notes", []), note]
    return Keyed(table, keys)
