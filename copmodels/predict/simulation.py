"""Drawing responses from a fit, and recording them as the real ones were recorded."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from copmodels.engine.likelihood import Data
from copmodels.fitted.fit import Fit
from copmodels.margins import Margin, Observed
from copmodels.numerics.branches import quiet
from copmodels.predict.conditioning import regressor_column
from copmodels.predict.scenario import Law

Batch = tuple[Data, pd.DataFrame | None]
"""Samples to refit. The frame holds the regressors, where responses among them were redrawn."""


@quiet
def draw(law: Law, rng: np.random.Generator, count: int) -> list[np.ndarray]:
    """Draw each response `count` times in every row, as arrays of shape (count, rows)."""
    spec, (copula, params) = law.spec, law.part(-1)
    missing = 0.0 * sum(params)
    odds = copula.sample(rng, (count, law.size), len(spec.responses), *map(np.nan_to_num, params))
    values: dict[int, np.ndarray] = {}
    for j in spec.formula.order:
        own, used = law, spec.formula.regressors[spec.responses[j]]
        if used:
            drawn = {
                regressor_column(law, k): spec.decoded(k, values[k].ravel())
                for k in map(spec.responses.index, used)
            }
            others = [
                name
                for i in law.numbers(j)
                for name in spec.equations[i].design.variables
                if name not in drawn
            ]
            tiled = law.columns(list(dict.fromkeys(others))).iloc[np.tile(np.arange(law.size), count)]
            own = Law(law.fit, tiled.reset_index(drop=True).assign(**drawn))
        margin, params = own.part(j)
        x = odds[j] + missing
        values[j] = margin.value_at(x.reshape(1, -1) if used else x, *params).reshape(x.shape)
    return [values[j] for j in range(len(values))]


def rounding_step(margin: Margin, observed: Observed) -> float | None:
    """Return the step to which a response was rounded, if that shows as ties."""
    distinct = np.unique(observed.values)
    if not margin.is_continuous or observed.lower is not None or len(distinct) == observed.values.size:
        return None
    top = np.floor(np.log10(np.diff(distinct).min() * 1.001))
    for step in np.outer(10.0 ** (top - np.arange(3)), [5, 2.5, 2, 1]).ravel():
        if step > 1e-9 * np.abs(distinct).max() and np.allclose(
            distinct / step, np.round(distinct / step), 0, 1e-4
        ):
            return float(step)
    return None


def _censoring_limits(
    y: np.ndarray, censored: np.ndarray, rng: np.random.Generator, count: int
) -> np.ndarray:
    """Draw each row's upper limit: its own if it was censored, else a later one by Kaplan and Meier."""
    times, events = np.unique(y[censored], return_counts=True)
    at_risk = (
        np.sum(~censored)
        - np.searchsorted(np.sort(y[~censored]), times, "left")
        + np.cumsum(events[::-1])[::-1]
    )
    hazard = np.r_[0.0, np.cumsum(-np.log1p(-events / at_risk))]
    reached = hazard[np.searchsorted(times, y, "left")] + rng.exponential(size=(count, len(y)))
    return np.where(
        censored, y, np.r_[times, np.inf][np.minimum(np.searchsorted(hazard[1:], reached), len(times))]
    )


def _censor(values: np.ndarray, observed: Observed, rng: np.random.Generator) -> Observed:
    """Censor draws like the data. A row known within an interval is inspected at steps of that width."""
    y, low, high = (array[0] for array in observed)  # type: ignore[index]
    ceiling = _censoring_limits(y, high == np.inf, rng, len(values))
    floor = -_censoring_limits(-y, low == -np.inf, rng, len(values))
    width = np.where(np.isfinite(high - low), high - low, np.nan)
    bounded = width > 0
    lower = upper = values
    if bounded.any():
        # A row that was censored would have been inspected like a typical one.
        width = np.where(np.isnan(width), np.nanmedian(width), width)
        start = np.where(bounded, low, y)
        cell = start + np.floor((values - start) / width) * width
        lower, upper = np.where(width > 0, cell, values), np.where(width > 0, cell + width, values)
    over, under = values > ceiling, values < floor
    lower = np.where(over, ceiling, np.where(under, -np.inf, np.maximum(lower, floor)))
    upper = np.where(over, np.inf, np.where(under, floor, np.minimum(upper, ceiling)))
    return Observed(np.clip(values, lower, upper), lower, upper)


@quiet
def simulated(
    fit: Fit, rng: np.random.Generator, count: int, *, rounded: bool = False, frames: bool = False
) -> Iterator[Batch]:
    """Yield `count` samples from a fit: as one batch, or singly where each needs its own regressors."""
    spec, law = fit.spec, Law(fit)
    responses = []
    for margin, observed, values in zip(spec.margins, spec.data.responses, draw(law, rng, count)):
        if rounded and (step := rounding_step(margin, observed)):
            values = np.clip(
                np.round(values / step) * step, margin.support.low + step, margin.support.high - step
            )
        responses.append(Observed(values) if observed.lower is None else _censor(values, observed, rng))
    if not (frames or spec.is_recursive):
        return iter([(Data(responses, spec.data.weights), None)])

    def single(b: int) -> Batch:
        own = [y.indexed(lambda array: array[b : b + 1]) for y in responses]
        named = [(outcome.column, j) for j, outcome in enumerate(spec.sample.outcomes) if outcome.column]
        columns: dict[Any, Any] = {column: spec.decoded(j, own[j].values[0]) for column, j in named}
        return Data(own, spec.data.weights), spec.frame.assign(**columns)

    return map(single, range(count))
