"""Refusing curves that the rounding of the times would move.

Events that are recorded at the end of their week came half a week sooner, on average. A margin that takes
them for exact has its curve late by that much, though its ratios hardly change.
"""

from collections.abc import Sequence

import numpy as np

from copmodels.errors import DataError
from copmodels.fitted.competing import limits
from copmodels.fitted.model import FittedModel
from copmodels.fitted.specification import Specification
from copmodels.predict.averages import Group
from copmodels.predict.follow_up import first_entries, group_curve, having
from copmodels.predict.survival import Curve

# A bias of this many standard errors takes an interval's coverage from 95% to 92%.
NOTABLE_BIAS = 0.5
# A smaller shift does not show in a whole percentage, however many rows there are.
LEAST_SHIFT = 0.005
# The shares of a stretch of time at which a curve is tried.
ALONG = (np.arange(20) + 0.5) / 20


def recording_step(spec: Specification, j: int) -> float:
    """Return the typical gap before an exact event's time, or 0 unless most such events are tied."""
    lower, upper = (end[0] for end in limits(spec.data.responses[j]))
    exact, recorded = lower == upper, np.unique(lower[np.isfinite(lower)])
    if not exact.any() or len(recorded) < 2:
        return 0.0
    counts = np.bincount(np.searchsorted(recorded, lower[exact]), spec.weights.copies[exact], len(recorded))
    gaps = np.diff(recorded, prepend=2 * recorded[0] - recorded[1]) * (counts > 1)
    return float(np.quantile(gaps, 0.5, weights=counts, method="inverted_cdf"))


def refuse_coarse_times(
    model: FittedModel, curves: Sequence[Curve], times: np.ndarray, up_to: bool = False
) -> None:
    """Refuse where half a step moves the mean curve notably: at some times, or on average `up_to` them."""
    spec = model.spec
    for j in dict.fromkeys(j for curve in curves for j in curve.responses):
        if not (step := recording_step(spec, j)):
            continue
        name = spec.responses[j]
        curve, starts = Curve(name, (j,)), first_entries(spec, [j])
        start = starts.get(j, 0.0)
        if not len(later := times[times > start]):
            continue
        tried = start + np.maximum(np.outer(later - start, ALONG if up_to else 1.0), step).ravel()
        rows = Group(np.arange(spec.nobs), spec.weights.shares).among(having(spec, curve))
        at, after = (
            group_curve(model, curve, rows, t, "survival", 0.05, starts) for t in (tried, tried + step / 2)
        )
        shift, se = (a.reshape(len(later), -1).mean(axis=1) for a in (at.estimate - after.estimate, at.se))
        for k in np.flatnonzero(shift > np.maximum(NOTABLE_BIAS * se, LEAST_SHIFT)):
            raise DataError(
                f"The times of {name!r} are tied in steps of {step:g}, but were fitted as exact. That moves "
                f"its curve by {shift[k]:.3f} {'up to' if up_to else 'at'} time {later[k]:g}, where the "
                f"standard error is {se[k]:.3f}.",
                "Fit the response as interval(lo, hi), with two new columns. For an event, lo is the time "
                f"less {step:g} and hi is the time; for a censored row, lo is the time and hi is missing.",
            )
