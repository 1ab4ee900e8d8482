"""Drawing responses from a fit, and recording them as the real ones were recorded."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from copmodels.engine.data import Data
from copmodels.fitted.competing import limits
from copmodels.fitted.model import FittedModel
from copmodels.fitted.specification import variables_of
from copmodels.margins import Margin, Observed
from copmodels.numerics.branches import quiet
from copmodels.predict.entry import entered_pair
from copmodels.predict.given import Known, regressor_column
from copmodels.predict.new_groups import has_new_groups, over_all_groups, with_drawn_effects
from copmodels.predict.scenario import Scenario
from copmodels.predict.selected import as_selected, require_known_covariates

# No exponential draw is as large as this.
CERTAIN_HAZARD = 1000.0


class Batch(NamedTuple):
    """Samples to refit. `frame` holds the regressors, where responses among them were redrawn."""

    data: Data
    frame: pd.DataFrame | None = None


def _with_drawn_regressors(scenario: Scenario, j: int, drawn: Known, count: int) -> Scenario:
    """Return the rows repeated for each draw, with the responses that `j` uses at their drawn values."""
    spec = scenario.spec
    columns = {regressor_column(spec, k): spec.coded[k].decoded(drawn[k].ravel()) for k in spec.regressors(j)}
    for name in columns:
        spec.by_hand.refuse_change(name)
    others = [name for name in variables_of(spec.of_response(j)) if name not in columns]
    tiled = scenario.columns(others).iloc[np.tile(np.arange(scenario.size), count)]
    return Scenario(scenario.model, tiled.reset_index(drop=True).assign(**columns))


def _within_groups(
    scenario: Scenario, params: list[np.ndarray], rng: np.random.Generator, count: int
) -> np.ndarray:
    """Draw each row's probability together with those of its group."""
    grouping, structure = scenario.spec.grouping, scenario.spec.within
    assert grouping is not None and structure is not None
    if scenario.new is not None:
        structure = grouping.on_new(scenario.new, structure, params)
    return structure.sample(rng, count, list(map(np.nan_to_num, params)))


def draw(scenario: Scenario, rng: np.random.Generator, count: int) -> list[np.ndarray]:
    """Draw each response `count` times in every row, as arrays of shape (count, rows).

    The rows of the fit pass any delayed entry, as the data did. New rows are followed from the start. A new
    group draws its random effects afresh each time.
    """
    random = [equation for equation in scenario.spec.equations if equation.random]
    if not has_new_groups(scenario.inputs(random)):
        return _draw_given_effects(scenario, rng, count)
    levels = {
        key.block.grouping: key.block.build(scenario.rows_for(equation))[0]
        for equation in random
        for key in equation.random
    }
    variants = (scenario.of(with_drawn_effects(scenario.model, levels, rng)) for _ in range(count))
    return list(map(np.vstack, zip(*(_draw_given_effects(variant, rng, 1) for variant in variants))))


@quiet
def _draw_given_effects(scenario: Scenario, rng: np.random.Generator, count: int) -> list[np.ndarray]:
    spec, (copula, params) = scenario.spec, scenario.copula()
    missing = 0.0 * sum(params)
    late, shape = spec.data.delayed if scenario.new is None else [], (count, scenario.size)
    if late and spec.likelihood.is_joined:
        places = entered_pair(copula, params, scenario.model.at.entry_places, rng.logistic(size=(2, *shape)))
        late = []
    elif spec.grouping is not None:
        places = [_within_groups(scenario, list(params), rng, count)]
    else:
        places = copula.sample(rng, shape, len(spec.responses), *map(np.nan_to_num, params))
    values: dict[int, np.ndarray] = {}
    for j in spec.formula.order:
        x = np.asarray(places[j] + missing)
        if spec.regressors(j):
            margin, params = _with_drawn_regressors(scenario, j, values, count).margin(j)
            params = [p.reshape(shape) if p.size > 1 else p for p in params]
        else:
            margin, params = scenario.margin(j)
        if j in late:
            entry = margin.entry_span(spec.data.filled.responses[j], params)
            x = np.asarray(entry.at(x))
        values[j] = margin.value_at(x, *params)
    return [values[j] for j in range(len(values))]


def rounding_step(margin: Margin, observed: Observed) -> float | None:
    """Return the step to which a response was rounded, if that shows as ties."""
    values = observed.values[~np.isnan(observed.values)]
    distinct = np.unique(values)
    if not margin.is_continuous or observed.lower is not None or len(distinct) == values.size:
        return None
    top = np.floor(np.log10(np.diff(distinct).min() * 1.001))
    for step in np.outer(10.0 ** (top - np.arange(3)), [5, 2.5, 2, 1]).ravel():
        if step > 1e-9 * np.abs(distinct).max() and np.allclose(
            distinct / step, np.round(distinct / step), 0, 1e-4
        ):
            return float(step)
    return None


def _censoring_limits(
    y: np.ndarray, censored: np.ndarray, rng: np.random.Generator, count: int, entry: np.ndarray | None = None
) -> np.ndarray:
    """Draw each row's upper limit: its own if it was censored, else a later one by Kaplan and Meier."""
    # A row that did not have the response may draw any limit.
    y = np.nan_to_num(y, nan=-np.inf)
    times, events = np.unique(y[censored], return_counts=True)
    at_risk = (
        np.sum(~censored)
        - np.searchsorted(np.sort(y[~censored]), times, "left")
        + np.cumsum(events[::-1])[::-1]
    )
    if entry is not None:
        entry = np.sort(np.nan_to_num(entry[0], nan=-np.inf))
        at_risk -= len(entry) - np.searchsorted(entry, times, "right")
    # Where everyone at risk is censored, later entrants must still have a finite hazard to add to.
    hazard = np.r_[0.0, np.cumsum(np.minimum(-np.log1p(-events / at_risk), CERTAIN_HAZARD))]
    reached = hazard[np.searchsorted(times, y, "left")] + rng.exponential(size=(count, len(y)))
    return np.where(
        censored, y, np.r_[times, np.inf][np.minimum(np.searchsorted(hazard[1:], reached), len(times))]
    )


def _censor(
    values: np.ndarray, observed: Observed, rng: np.random.Generator, ceiling: np.ndarray | None = None
) -> Observed:
    """Censor draws like the data, or at a `ceiling`. A row within an interval is inspected at that width."""
    y, low, high = (array[0] for array in observed[:3])  # type: ignore[index]
    if ceiling is None:
        ceiling = _censoring_limits(y, high == np.inf, rng, len(values), observed.entry)
    floor = -_censoring_limits(-y, low == -np.inf, rng, len(values))
    width = np.where(np.isfinite(high - low), high - low, np.nan)
    bounded = width > 0
    lower = upper = values
    if bounded.any():
        # A row that was censored would have been inspected like a typical one.
        width = np.where(np.isnan(width), np.nanmedian(width), width)
        start = np.where(bounded, low, np.nan_to_num(y))
        cell = start + np.floor((values - start) / width) * width
        lower, upper = np.where(width > 0, cell, values), np.where(width > 0, cell + width, values)
    over, under = values > ceiling, values < floor
    lower = np.where(over, ceiling, np.where(under, -np.inf, np.maximum(lower, floor)))
    upper = np.where(over, np.inf, np.where(under, floor, np.minimum(upper, ceiling)))
    lower = lower if observed.entry is None else np.fmax(lower, observed.entry)
    return Observed(np.clip(values, lower, upper), lower, upper, observed.entry)


@quiet
def simulated(
    model: FittedModel, rng: np.random.Generator, count: int, *, rounded: bool = False, frames: bool = False
) -> Iterator[Batch]:
    """Yield `count` samples from a model: as one batch, or singly where each needs its own regressors."""
    spec, responses = model.spec, []
    require_known_covariates(spec)
    drawn = draw(Scenario(over_all_groups(model)), rng, count)
    for margin, observed, values in zip(spec.margins, spec.data.responses, drawn):
        if rounded and (step := rounding_step(margin, observed)):
            values = np.clip(
                np.round(values / step) * step, margin.support.low + step, margin.support.high - step
            )
        responses.append(Observed(values) if observed.lower is None else _censor(values, observed, rng))
    for j, k in spec.ending_pairs:
        # One follow-up serves both, unless the data show that it stopped sooner for the second.
        observed, (followed, until) = spec.data.responses[k], limits(spec.data.responses[k])
        sooner = (until == np.inf) & (followed < limits(spec.data.responses[j])[0])
        own = _censoring_limits(observed.values[0], sooner[0], rng, count, observed.entry)
        lower, upper = limits(responses[j])
        responses[k] = _censor(drawn[k], observed, rng, np.fmin(own, np.where(upper < np.inf, upper, lower)))
    responses = as_selected(spec, responses, lacking=True)
    if not (frames or spec.is_recursive):
        return iter([Batch(Data(responses, spec.data.weights))])

    def single(b: int) -> Batch:
        one = [y.indexed(lambda array: array[b : b + 1]) for y in responses]
        columns = {
            coded.outcome.column: coded.decoded(y.values[0])
            for coded, y in zip(spec.coded, one)
            if coded.outcome.column
        }
        return Batch(Data(one, spec.data.weights), spec.frame.assign(**columns))

    return map(single, range(count))
