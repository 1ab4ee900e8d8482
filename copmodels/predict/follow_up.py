"""The curves of groups of a fit's own rows, as the model gives them and as Kaplan and Meier do."""

import numpy as np
import pandas as pd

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


def as_observed(scenario: Scenario, curve: Curve) -> Conditions:
    """Return the conditions that keep each response that is a regressor at its value in the rows."""
    spec = scenario.spec
    return Conditions(read_given(scenario, [spec.responses[j] for j in ancestors(spec, curve.responses)]))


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
    model: FittedModel, curve: Curve, group: Group, times: np.ndarray, kind: str, alpha: float
) -> Interval:
    """Return a group's mean "survival", or the "hazard" of that mean. Bands are even in the log hazard."""
    scenario, (rows, shares, _) = Scenario(model), standing_for(model, curve, group)
    conditions = as_observed(scenario, curve)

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


def product_limit(spec: Specification, curve: Curve, group: Group) -> pd.Series | None:
    """Return a group's Kaplan-Meier curve to the end of its follow-up, unless an event has no exact time."""
    own = [spec.data.responses[j].indexed(lambda array: array[0, group.rows]) for j in curve.responses]
    ended = [np.ones(len(y.values), bool) if y.upper is None else y.upper < np.inf for y in own]
    if any(y.lower is not None and np.any(mask & (y.lower != y.upper)) for y, mask in zip(own, ended)):
        return None
    exits = [y.values if y.lower is None else y.lower for y in own]
    times = np.min(exits, axis=0)
    events = np.any([mask & (end == times) for end, mask in zip(exits, ended)], axis=0)
    entry = np.max([np.full(len(times), -np.inf) if y.entry is None else y.entry for y in own], axis=0)
    # The first event of a pair may come before the other member has entered.
    kept = times > entry
    distinct, surviving = kaplan_meier(times[kept], events[kept], entry[kept], group.shares[kept])
    steps = np.r_[1.0, surviving]
    return pd.Series(np.r_[steps, steps[-1]], np.r_[min(0.0, times.min()), distinct, times.max()])
