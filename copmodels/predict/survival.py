"""Survival curves, hazards and restricted means. Each follows from the probability of lasting past a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from copmodels.arguments import Names, as_list, require_order
from copmodels.errors import InputError, UnsupportedError
from copmodels.fitted.families import find_name
from copmodels.fitted.keys import distinct
from copmodels.fitted.model import FittedModel
from copmodels.fitted.specification import Specification
from copmodels.fitted.uncertainty import Delta, Interval, Uncertainty, critical_value
from copmodels.fitted.widening import within
from copmodels.margins import POSITIVE
from copmodels.numerics.branches import quiet
from copmodels.numerics.jet import Floats
from copmodels.numerics.quadrature import slices, tanh_sinh
from copmodels.predict.averages import (
    ESTIMATE_COLUMNS,
    RUN,
    Contrast,
    Group,
    Labelled,
    Mean,
    Measure,
    Unfolded,
    usable,
)
from copmodels.predict.given import Conditions
from copmodels.predict.probability import event_probability, read_event
from copmodels.predict.quantity import Quantity
from copmodels.predict.scenario import Scenario
from copmodels.sizes import require_within

KINDS = ("survival", "hazard", "cumulative_hazard", "restricted_mean")
# A hazard looks forward, so its difference is one-sided: by these shares of the time, with these weights.
STEP = 1e-4
AHEAD, DIFFERENCE = STEP * np.arange(3), np.array([1.5, -2.0, 0.5]) / STEP
AREA = tanh_sinh(1 / 12, 2.5)
NEGLIGIBLE = 1e-9


class Curve(NamedTuple):
    """The chance that all of some responses last beyond a time."""

    label: str
    responses: tuple[int, ...]


def censored_times(spec: Specification) -> list[int]:
    """Return the responses that are positive, and censored or delayed: those that are times to an event."""
    return [j for j, y in enumerate(spec.data.responses) if y.lower is not None and _is_positive(spec, j)]


def _is_positive(spec: Specification, j: int) -> bool:
    return spec.margins[j].support == POSITIVE and spec.margins[j].is_continuous


def read_curves(spec: Specification, names: Names, stated: Sequence[int] = ()) -> list[Curve]:
    """Return the curve of each response that a user names, or of each time, and of several the joint one."""
    every = range(len(spec.responses))
    if names is None:
        censored = [j for j in every if spec.data.responses[j].lower is not None]
        times = censored_times(spec) or censored or [j for j in every if _is_positive(spec, j)]
        chosen = [j for j in times if j not in stated]
    else:
        chosen = list(dict.fromkeys(find_name(name, spec.responses) for name in as_list(names)))
    if not chosen:
        raise UnsupportedError(
            "No response is left that is a time: one that is censored, or has a margin such as 'weibull'.",
            "Name one in responses=, or use probability(above=...).",
        )
    for j in chosen:
        if not (spec.margins[j].is_continuous and spec.likelihood.margins[j].assumes_distribution):
            raise UnsupportedError(
                f"The {spec.margins[j].name} margin of {spec.responses[j]!r} has no hazard.",
                "Use probability(above=...), or cm.copreg with a continuous margin such as 'spline_ph'.",
            )
    curves = [Curve(spec.responses[j], (j,)) for j in chosen]
    # Nobody is in both regimes of a switching response.
    if len(chosen) > 1 and all(spec.formula.responses[j].regime is None for j in chosen):
        curves.append(Curve(distinct("joint", spec.responses, "all jointly"), tuple(chosen)))
    return curves


def last_time(spec: Specification, responses: Sequence[int]) -> float:
    """Return the time up to which all of some responses were followed."""
    return min(float(np.nanmax(spec.data.responses[j].values)) for j in responses)


def start_of(curves: Sequence[Curve], starts: Mapping[int, float], otherwise: float = 0.0) -> float:
    """Return the time from which all of some curves run, given where their responses' do."""
    return max((starts[j] for curve in curves for j in curve.responses if j in starts), default=otherwise)


def among_survivors(starts: Mapping[int, float], names: Sequence[str]) -> str:
    """Return a phrase such as "given that age lasts beyond 65", if any curve starts late."""
    parts = [f"{names[j]} lasts beyond {start:g}" for j, start in starts.items()]
    return f"given that {' and '.join(parts)}" if parts else ""


def read_times(
    spec: Specification, curves: Sequence[Curve], times: ArrayLike | None, start: float
) -> np.ndarray:
    """Return a user's times or, by default, a few round ones between `start` and the end of follow-up."""
    if times is None:
        last = abs(last_time(spec, [j for curve in curves for j in curve.responses])) or 1.0
        start = start if start < last else 0.0
        steps = 10.0 ** np.floor(np.log10((last - start) / 3)) * np.array([1, 2, 5])
        step = steps[steps <= (last - start) / 3][-1]
        return np.array(
            [float(f"{step * k:.12g}") for k in range(int(start / step + 1e-9) + 1, int(last / step) + 1)]
        )
    require_order(times, "times")
    found = np.atleast_1d(np.asarray(times))
    found = pd.to_numeric(found, errors="coerce") if found.dtype == object and found.ndim == 1 else found
    if found.ndim > 1 or not found.size or found.dtype.kind not in "iuf" or not np.isfinite(found).all():
        raise InputError(
            "times must be one finite number or a list of them, in the units of the response.",
            "Write the rows first, as in survival(new, times=[1, 2, 5]).",
        )
    return np.unique(found.astype(float))


def _nodes(
    kind: str, curve: Curve, conditions: Conditions, times: np.ndarray
) -> tuple[np.ndarray, Callable[[np.ndarray, slice], Floats]]:
    """Return, for each row, the times at which survival is needed; and what to make of it there."""
    if kind == "hazard":
        if not times.all():
            raise InputError("A hazard may have no limit at time 0.", "Give times above 0.")
        sizes = np.abs(times)
        return times[:, None] + np.outer(sizes, AHEAD), lambda s, rows: np.log(s) @ DIFFERENCE / sizes[rows]
    if kind == "restricted_mean":
        if np.any(times < 0):
            raise InputError("A restricted mean runs from time 0.", "Give times of 0 or more.")
        # A curve stays at 1 for as long as it is known to, and has a corner there.
        known = [conditions.above.get(j, np.zeros(1)) for j in curve.responses]
        start = np.clip(np.min(np.broadcast_arrays(*known), axis=0), 0.0, times)
        width, weights = times - start, AREA.weights / AREA.weights.sum()
        nodes = start[:, None] + np.outer(width, special.expit(AREA.nodes))
        return nodes, lambda s, rows: start[rows] + width[rows] * (s @ weights)
    return times[:, None], lambda s, rows: s[..., 0] if kind == "survival" else 0.0 - np.log(s[..., 0])


def curve_at(
    scenario: Scenario, curve: Curve, kind: str, conditions: Conditions, rows: np.ndarray, times: np.ndarray
) -> Quantity:
    """Return one of the `KINDS` at the positions of some rows, each at its own time."""
    nodes, combined = _nodes(kind, curve, conditions.on_rows(rows), times)
    count = nodes.shape[1]

    def lasting(rows: np.ndarray, times: np.ndarray) -> Quantity:
        # One time for all spares a spline its basis in each row.
        times = times[:1] if np.all(times == times[:1]) else times
        above = {scenario.spec.responses[j]: times for j in curve.responses}
        own = scenario.on_rows(rows)
        return event_probability(own, read_event(own, None, above), conditions.on_rows(rows))

    at_nodes = lasting(np.repeat(rows, count), nodes.ravel())

    def compute(run: slice, etas: Sequence[np.ndarray]) -> Floats:
        start, stop, _ = run.indices(len(rows))
        repeated = [np.repeat(eta, count, axis=-1) if eta.shape[-1] > 1 else eta for eta in etas]
        found = at_nodes.function(slice(start * count, stop * count), repeated)
        found = found + np.zeros((1, (stop - start) * count))
        return combined(found.reshape(len(found), -1, count), run)

    return Quantity(compute, (at_nodes if count == 1 else lasting(rows, times)).inputs, len(rows))


def _rows_at_once(kind: str) -> int:
    return RUN // 16 if kind == "restricted_mean" else RUN


@quiet
def _finished(found: Interval, kind: str, times: Floats, uncertainty: Uncertainty, alpha: float) -> Interval:
    """Return a curve's interval within its range, and without a p-value, since zero is no hypothesis.

    Following a poorly known spline, an end can turn back towards the estimate. So each reaches at least as
    far as that of the usual interval, which is even in the log of the cumulative hazard.
    """
    found = found._replace(pvalue=np.full_like(found.pvalue, np.nan))
    most = np.inf if "hazard" in kind else 1.0 if kind == "survival" else times
    if isinstance(uncertainty, Delta):
        reach = critical_value(alpha) * np.array([[-1.0], [1.0]]) * found.se / found.estimate
        if "hazard" in kind:
            lower, upper = found.estimate * np.exp(reach)
        else:
            hazard = -np.log(found.estimate / most)
            lower, upper = most * np.exp(-hazard * np.exp(-reach / hazard))
        # Next to an end of the range that scale magnifies rounding, or says nothing.
        is_inside = (found.estimate > NEGLIGIBLE) & (found.estimate < most * (1 - NEGLIGIBLE))
        found = found._replace(
            lower=np.where(is_inside, np.fmin(found.lower, lower), found.lower),
            upper=np.where(is_inside, np.fmax(found.upper, upper), found.upper),
        )
    return within(found, 0.0, most)


def survival_table(
    scenario: Scenario,
    curves: Sequence[Curve],
    kind: str,
    conditions: Conditions,
    times: np.ndarray,
    uncertainty: Uncertainty,
    alpha: float,
) -> pd.DataFrame:
    """Return an estimate table with a row for each row of the scenario, curve and time."""
    shape = scenario.size, len(curves), len(times)
    require_within("simulated values", *shape, remedy="Give fewer rows or times, or average=True.")
    found = np.empty((len(Interval._fields), *shape))
    for run in slices(scenario.size, _rows_at_once(kind) // len(times)) if scenario.size else ():
        rows = np.arange(run.start, run.stop)
        for k, curve in enumerate(curves):
            each = np.repeat(rows, len(times)), np.tile(times, len(rows))
            interval = curve_at(scenario, curve, kind, conditions, *each).intervals(uncertainty, alpha)
            interval = _finished(interval, kind, each[1], uncertainty, alpha)
            found[:, run, k] = np.reshape(interval, (-1, len(rows), len(times)))
    index = by_row(scenario, {"response": [curve.label for curve in curves], "time": times})
    return Interval(*found.reshape(len(found), -1)).frame(index, ESTIMATE_COLUMNS)


def by_row(scenario: Scenario, details: Mapping[str, Sequence[object] | np.ndarray]) -> pd.MultiIndex:
    """Return an index with each of a scenario's rows, and within those every combination of some details."""
    row, *places = np.indices((scenario.size, *map(len, details.values()))).reshape(1 + len(details), -1)
    labels = scenario.index[row]
    levels = [labels.get_level_values(level) for level in range(labels.nlevels)]
    levels += [pd.Index(values)[own] for values, own in zip(details.values(), places)]
    return as_ordered(pd.MultiIndex.from_arrays(levels, names=[*labels.names, *details]))


def as_ordered(index: pd.Index) -> pd.MultiIndex:
    """Return an index whose levels are in the order of its rows, which pandas then takes as sorted."""
    found = [pd.factorize(index.get_level_values(level)) for level in range(index.nlevels)]
    return pd.MultiIndex([level for _, level in found], [codes for codes, _ in found], names=index.names)


def mean_survival(
    scenario: Scenario,
    curves: Sequence[Curve],
    kind: str,
    conditions: Conditions,
    times: np.ndarray,
    groups: Sequence[Group],
    measure: Measure,
) -> Iterator[Labelled]:
    """Yield the mean over each group of rows, for each curve and time."""
    if "hazard" in kind:
        raise UnsupportedError(
            "A mean of the rows' hazards is not the hazard of their group, whose frail members leave first.",
            "Average which='survival' or 'restricted_mean', or draw plot_survival(which='hazard').",
        )

    def of_rows(curve: Curve, time: float, model: FittedModel, rows: np.ndarray) -> Unfolded:
        at = np.full(len(rows), time)
        return Unfolded.plainly(curve_at(scenario.of(model), curve, kind, conditions, rows, at))

    every = np.arange(scenario.size)
    first = [curve_at(scenario, curve, "survival", conditions, every, 0.0 * every) for curve in curves]
    complete = np.all([~np.isnan(quantity.values(scenario.model.coefs)) for quantity in first], axis=0)
    for group in usable(scenario, groups, complete, for_all=True):
        for curve in curves:
            for time in times.tolist():
                mean = Mean(scenario.model, partial(of_rows, curve, time), group, _rows_at_once(kind))
                found = measure.of(Contrast([mean], [1.0]), uses_distribution=False)
                found = _finished(found, kind, time, measure.uncertainty, measure.alpha)
                yield (*group.label, curve.label, time), found
