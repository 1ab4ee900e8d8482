"""The curves of groups of a fit's own rows, as the model gives them and as Kaplan and Meier do."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from copmodels.fitted.competing import has_ordered_events, limits
from copmodels.fitted.estimands import Tangent
from copmodels.fitted.model import FittedModel
from copmodels.fitted.specification import Specification
from copmodels.fitted.uncertainty import Interval
from copmodels.numerics.branches import quiet
from copmodels.numerics.kaplan_meier import kaplan_meier
from copmodels.predict.averages import Group, exponentiated
from copmodels.predict.given import Conditions, read_given
from copmodels.predict.probability import ancestors
from copmodels.predict.scenario import Scenario
from copmodels.predict.survival import STEP, Curve, curve_at

# A group's mean curve is taken over at most this many rows, spread evenly through its predictors.
STANDING_ROWS = 200


Starts = Mapping[int, float]
"""By position, the time that a response is taken to have lasted beyond."""


def first_entries(spec: Specification, responses: Sequence[int], groups: Sequence[Group] = ()) -> Starts:
    """Return where the curves of some responses start, if delayed entry leaves too few at risk before then.

    That is once the cube root of the rows' number have entered, in each of any groups. An event among fewer
    would move the whole curve (Lai and Ying 1991).
    """
    starts = {}
    for j, y in enumerate(spec.data.responses):
        if y.entry is None or not (j in responses or spec.likelihood.is_joined):
            continue
        entry, found = y.entry[0], []
        for rows in [group.rows for group in groups] or [np.arange(spec.nobs)]:
            if len(rows := rows[~np.isnan(entry[rows] + y.values[0, rows])]):
                copies = spec.weights.copies[rows]
                share = min(copies.sum() ** (-2 / 3), 1.0)
                found.append(float(np.quantile(entry[rows], share, weights=copies, method="inverted_cdf")))
        if max(found) > spec.margins[j].support.low:
            starts[j] = max(found)
    return starts


def lasting_to(conditions: Conditions, starts: Starts) -> Conditions:
    """Return the conditions, and that some responses last beyond their `starts`."""
    return replace(conditions, above={**conditions.above, **{j: np.array([t]) for j, t in starts.items()}})


def as_observed(scenario: Scenario, curve: Curve, starts: Starts) -> Conditions:
    """Return the conditions of lasting to some `starts`, with each regressor at its value in the rows."""
    spec = scenario.spec
    known = read_given(scenario, [spec.responses[j] for j in ancestors(spec, curve.responses)])
    return lasting_to(Conditions(), starts).with_known(known)


def having(spec: Specification, curve: Curve) -> np.ndarray:
    """Tell which rows have all the responses of a curve."""
    return spec.data.seen_count(curve.responses)[0] == len(curve.responses)


def standing_for(model: FittedModel, curve: Curve, group: Group) -> Group:
    """Return a few rows whose mean curve is that of a group, whatever the order of the data."""
    if len(group.rows) <= STANDING_ROWS:
        return group
    margins, ties = model.spec.likelihood.margins, np.argsort(model.spec.content_order)[group.rows]
    level = sum(
        margins[j].predictors[0].at(model.at.coefs[:, margins[j].columns[0]]) for j in curve.responses
    )
    order = np.lexsort([ties, (level + np.zeros((1, model.spec.nobs)))[0, group.rows].astype(np.float32)])
    shares = (np.arange(STANDING_ROWS) + 0.5) / STANDING_ROWS
    rows = group.rows[order[np.searchsorted(np.cumsum(group.shares[order]), shares)]]
    return Group(rows, np.full(STANDING_ROWS, 1 / STANDING_ROWS), group.label)


@quiet
def group_curve(
    model: FittedModel, curve: Curve, group: Group, times: np.ndarray, kind: str, alpha: float, starts: Starts
) -> Interval:
    """Return a group's mean "survival", or the "hazard" of that mean. Bands are even in the log hazard."""
    scenario, (rows, shares, _) = Scenario(model), standing_for(model, curve, group)
    conditions = as_observed(scenario, curve, starts)

    def cumulative_hazard(times: np.ndarray) -> Tangent:
        each = np.tile(rows, len(times)), np.repeat(times, len(rows))
        line = curve_at(scenario, curve, "survival", conditions, *each).tangent(model.coefs)
        mean = line.value.reshape(len(times), -1) @ shares
        slopes = shares @ line.slopes.reshape(len(times), len(rows), -1)
        return Tangent(-np.log(mean), -slopes / mean[:, None], line.columns)

    found = cumulative_hazard(times)
    if kind == "hazard":
        # The slopes are differences already, so this one takes a longer step.
        steps = 100 * STEP * np.abs(times)
        later = cumulative_hazard(times + steps)
        slopes = (later.slopes - found.slopes) / steps[:, None]
        found = Tangent((later.value - found.value) / steps, slopes, found.columns)
    logs = Tangent(np.log(found.value), found.slopes / found.value[:, None], found.columns)
    hazard = exponentiated(model.delta.along(logs, alpha))
    if kind == "hazard":
        return hazard
    estimate, lower, upper = np.exp(-np.array([hazard.estimate, hazard.upper, hazard.lower]))
    return Interval(estimate, estimate * hazard.se, lower, upper, hazard.pvalue)


def product_limit(spec: Specification, curve: Curve, group: Group, start: float) -> pd.Series | None:
    """Return a group's Kaplan-Meier curve from a time on, unless its events are in no known order."""
    own = [spec.data.responses[j].indexed(lambda array: array[0, group.rows]) for j in curve.responses]
    if not all(map(has_ordered_events, own)):
        return None
    ended = [limits(y)[1] < np.inf for y in own]
    exits = [np.where(mask, upper, lower) for mask, (lower, upper) in zip(ended, map(limits, own))]
    times = np.min(exits, axis=0)
    events = np.any([mask & (end == times) for end, mask in zip(exits, ended)], axis=0)
    entry = np.max([np.full(len(times), -np.inf) if y.entry is None else y.entry for y in own], axis=0)
    # The first event of a pair may come before the other member has entered.
    kept = times > np.maximum(entry, start)
    distinct, surviving = kaplan_meier(times[kept], events[kept], entry[kept], group.shares[kept])
    steps, origin = np.r_[1.0, surviving], start if start > -np.inf else min(0.0, times.min())
    return pd.Series(np.r_[steps, steps[-1]], np.r_[origin, distinct, times.max()])
