"""Average marginal effects of the data's columns, on the responses and on Kendall's tau."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from copmodels.copulas.base import Pair
from copmodels.fitted.equations import Equation
from copmodels.fitted.estimands import Tangent
from copmodels.fitted.keys import Keyed, distinct
from copmodels.fitted.model import FittedModel
from copmodels.fitted.uncertainty import Interval
from copmodels.formula.factors import Factor
from copmodels.predict.changes import Change, moves_of
from copmodels.predict.dependence import distinct_pairs, measures, pair_name
from copmodels.predict.prediction import Request, prediction
from copmodels.predict.quantity import Average, Quantity
from copmodels.predict.residual_error import with_residual_error
from copmodels.predict.scenario import Scenario

# The relative error of a prediction's slopes by the coefficients.
SLOPE_ROUNDING = 1e-9


class EffectKey(NamedTuple):
    """The effect of a change on the response at `response` or, if that is None, on the tau of `pair`."""

    change: Change
    response: int | None
    pair: Pair | None


class _Outcome(NamedTuple):
    response: int | None
    pair: Pair | None
    label: str
    equations: list[Equation]
    quantity: Callable[[Scenario], Quantity]


def _tau(pair: Pair, scenario: Scenario) -> Quantity:
    return measures(scenario, pair)["tau"]


def _read_by(quantity: Quantity, equations: list[Equation]) -> list[Equation]:
    columns = [source.columns for source in quantity.inputs]
    return [equation for equation in equations if equation.columns in columns]


def _outcomes(model: FittedModel, request: Request) -> Iterator[_Outcome]:
    spec, scenario = model.spec, Scenario(model)
    for j, name in enumerate(spec.responses):
        predicted = partial(prediction, j=j, request=request)
        yield _Outcome(j, None, name, _read_by(predicted(scenario), spec.of_response(j)), predicted)
    for pair in distinct_pairs(spec) if spec.likelihood.is_joined else ():
        label = f"tau({pair_name(spec, pair)})" if spec.copula.edges else "tau"
        label = distinct(label, spec.responses, f"Kendall's {label}")
        yield _Outcome(
            None, pair, label, _read_by(_tau(pair, scenario), spec.dependence), partial(_tau, pair)
        )


def _readers(outcomes: list[_Outcome], name: str) -> dict[tuple[Factor, ...], list[int]]:
    """Return the positions of the outcomes that depend on a column, by the factors through which they do."""
    readers: dict[tuple[Factor, ...], list[int]] = {}
    for position, outcome in enumerate(outcomes):
        factors = (factor for equation in outcome.equations for factor in equation.design.factors_of(name))
        if key := tuple(dict.fromkeys(factors)):
            readers.setdefault(key, []).append(position)
    return readers


def _rests_on_unmeasured(model: FittedModel, up: Average, down: Average) -> bool:
    """Tell whether the change in any predictor has no error, which a flat prediction would hide."""
    for high, low in zip(up.quantity.inputs, down.quantity.inputs) if model.errors.unmeasured else ():
        change = high.predictor.sums(up.weights) - low.predictor.sums(up.weights)
        change[np.abs(change) < SLOPE_ROUNDING * np.abs(up.weights).sum()] = 0.0
        if model.delta.lacking(Tangent(np.zeros(1), change[None], high.columns)).any():
            return True
    return False


def _effect(outcome: _Outcome, sides: list[Scenario], shares: np.ndarray, alpha: float) -> Interval:
    def averages(model: FittedModel) -> list[Average]:
        return [Average(outcome.quantity(side.of(model)), shares) for side in sides]

    model = sides[0].model
    up, down = averages(model)
    high, low = up.tangent(model.coefs), down.tangent(model.coefs)
    slopes = high.slopes - low.slopes
    # An offset's effect can owe nothing to the coefficients, and rounding must not pass for its error.
    if np.abs(slopes).max(initial=0.0) < SLOPE_ROUNDING * np.abs(high.slopes).max(initial=0.0):
        slopes = np.zeros_like(slopes)

    def exactly(changes: np.ndarray) -> np.ndarray:
        coefs = np.tile(model.coefs, (len(changes), 1))
        coefs[:, high.columns] += changes
        return up.at(coefs) - down.at(coefs)

    def value(variant: FittedModel) -> np.ndarray:
        first, second = (average.at(model.coefs[None])[0] for average in averages(variant))
        return first - second

    found = model.delta.along(Tangent(high.value - low.value, slopes, high.columns, exactly=exactly), alpha)
    if outcome.response is not None and len(up.quantity.inputs) > 1:
        found = with_residual_error(found, model, value, alpha)
    return found.withheld(np.array([_rests_on_unmeasured(model, up, down)]))


def marginal_effects(model: FittedModel, request: Request, alpha: float) -> Keyed[EffectKey]:
    """Return the mean change in each prediction under each of a column's `moves_of`."""
    spec, outcomes = model.spec, list(_outcomes(model, request))
    found: list[list[tuple[Change, Interval]]] = [[] for _ in outcomes]
    for name in spec.covariates:
        for factors, positions in _readers(outcomes, name).items():
            for move in moves_of(spec, name, factors):
                sides = [Scenario(model, overrides={name: value}) for value in (move.high, move.low)]
                shares = spec.weights.shares / move.distance
                for position in positions:
                    found[position].append((move.change, _effect(outcomes[position], sides, shares, alpha)))
    rows = [(outcome, *effect) for outcome, effects in zip(outcomes, found) for effect in effects]
    labels = [(outcome.label, change.label()) for outcome, change, _ in rows]
    index = pd.MultiIndex.from_tuples(labels, names=["outcome", "variable"])
    keys = [EffectKey(change, outcome.response, outcome.pair) for outcome, change, _ in rows]
    return Keyed(Interval.joined([interval for _, _, interval in rows]).frame(index), keys)
