"""Average marginal effects of the data's columns, on the responses and on Kendall's tau."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from copmodels.copulas.base import Pair
from copmodels.errors import DataError
from copmodels.fitted.equations import Equation
from copmodels.fitted.estimands import Tangent
from copmodels.fitted.keys import Keyed, distinct
from copmodels.fitted.model import FittedModel
from copmodels.fitted.specification import Specification, variables_of
from copmodels.fitted.uncertainty import Interval
from copmodels.predict.dependence import distinct_pairs, measures, pair_name
from copmodels.predict.prediction import Request, prediction
from copmodels.predict.quantity import Average, Quantity
from copmodels.predict.scenario import Scenario

# Half of the step of a slope, as a share of the column's spread or of a positive value.
STEP = 1e-4
# The relative error of a prediction's slopes by the coefficients.
SLOPE_ROUNDING = 1e-9


class Change(NamedTuple):
    """A change in one column of the data: by a unit, or from the level `reference` to `level`."""

    column: str
    level: object = None
    reference: object = None

    @property
    def is_contrast(self) -> bool:
        return self.level is not None

    def label(self, column: str | None = None) -> str:
        """Return its name in a table, perhaps under another name for the column."""
        name = column or self.column
        return f"{name}[{self.level} - {self.reference}]" if self.is_contrast else name


class EffectKey(NamedTuple):
    """The effect of a change on the response at `response` or, if that is None, on the tau of `pair`."""

    change: Change
    response: int | None
    pair: Pair | None


class _Outcome(NamedTuple):
    response: int | None
    pair: Pair | None
    label: str
    variables: list[str]
    quantity: Callable[[Scenario], Quantity]


def is_continuous(spec: Specification, name: str) -> bool:
    """Tell whether a column varies smoothly: it holds numbers, more than two of them, and is no factor."""
    column = spec.frame[name]
    if not pd.api.types.is_numeric_dtype(column) or column.nunique() <= 2:
        return False
    between = spec.frame.iloc[:1].assign(
        **{name: column.min() + np.pi * 1e-3 * (column.max() - column.min())}
    )
    try:
        for equation in spec.equations:
            if name in equation.design.variables and equation.design.references:
                equation.design.build(between)
    except DataError:
        return False
    return True


def _changes(spec: Specification, name: str) -> Iterator[tuple[Change, object, object, np.ndarray | float]]:
    """Yield each change in a column, with its two settings and the distance between them."""
    column = spec.frame[name]
    if is_continuous(spec, name):
        step = STEP * np.minimum(column.std(), np.where(column.min() > 0, column, np.inf))
        high, low = np.minimum(column + step, column.max()), np.maximum(column - step, column.min())
        yield Change(name), high.to_numpy(), low.to_numpy(), (high - low).to_numpy()
    elif not pd.api.types.is_datetime64_any_dtype(column):
        reference, *others = column.drop_duplicates().sort_values()
        for level in others:
            is_unit = len(others) == 1 and reference == 0 and level == 1
            yield Change(name) if is_unit else Change(name, level, reference), level, reference, 1.0


def _tau(pair: Pair, scenario: Scenario) -> Quantity:
    return measures(scenario, pair)["tau"]


def _read_by(quantity: Quantity, equations: list[Equation]) -> list[str]:
    columns = [source.columns for source in quantity.inputs]
    return variables_of([equation for equation in equations if equation.columns in columns])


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


def _effect(model: FittedModel, up: Average, down: Average, alpha: float) -> Interval:
    high, low = up.tangent(model.coefs), down.tangent(model.coefs)
    slopes = high.slopes - low.slopes
    # An offset's effect can owe nothing to the coefficients, and rounding must not pass for its error.
    if np.abs(slopes).max(initial=0.0) < SLOPE_ROUNDING * np.abs(high.slopes).max(initial=0.0):
        slopes = np.zeros_like(slopes)
    return model.delta.along(Tangent(high.value - low.value, slopes, high.columns), alpha)


def marginal_effects(model: FittedModel, request: Request, alpha: float) -> Keyed[EffectKey]:
    """Return the mean slope of each prediction in each numeric column, and its mean change across levels."""
    spec, outcomes = model.spec, list(_outcomes(model, request))
    found: list[list[tuple[Change, Interval]]] = [[] for _ in outcomes]
    for name in spec.covariates:
        for change, high, low, distance in _changes(spec, name):
            sides = [Scenario(model, overrides={name: value}) for value in (high, low)]
            for outcome, effects in zip(outcomes, found):
                if name in outcome.variables:
                    up, down = (
                        Average(outcome.quantity(side), spec.weights.shares / distance) for side in sides
                    )
                    effects.append((change, _effect(model, up, down, alpha)))
    rows = [(outcome, *effect) for outcome, effects in zip(outcomes, found) for effect in effects]
    labels = [(outcome.label, change.label()) for outcome, change, _ in rows]
    index = pd.MultiIndex.from_tuples(labels, names=["outcome", "variable"])
    keys = [EffectKey(change, outcome.response, outcome.pair) for outcome, change, _ in rows]
    return Keyed(Interval.joined([interval for _, _, interval in rows]).frame(index), keys)
