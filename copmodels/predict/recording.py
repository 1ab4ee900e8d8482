"""How a response comes to be recorded: the limits at which it is censored, and the event that selects it."""

import numpy as np

from copmodels.errors import UnsupportedError
from copmodels.fitted.specification import Specification
from copmodels.predict.given import Conditions


def censoring_limits(spec: Specification, j: int) -> tuple[float, float] | None:
    """Return the floor and the ceiling of a response, if it is censored. All rows must share them."""
    values, lower, upper, _ = spec.coded[j].observed
    if lower is None or upper is None or not np.any(lower < upper):
        return None
    left, right = np.isinf(lower) & np.isfinite(upper), np.isinf(upper) & np.isfinite(lower)
    floor, ceiling = upper[left].max(initial=-np.inf), lower[right].min(initial=np.inf)
    in_intervals = (lower < upper) & np.isfinite(upper - lower)
    seen = values[left | right | (lower == upper)]
    if in_intervals.any() or np.any((seen < floor) | (seen > ceiling)):
        raise UnsupportedError(
            f"The rows of {spec.responses[j]!r} are censored at different limits, which the model does not "
            "describe, so it has no observed mean.",
            "which='mean' gives the mean before censoring.",
        )
    return float(floor), float(ceiling)


def selectors(spec: Specification, j: int) -> list[int]:
    """Return the response that decides whether another is seen, then any that decides that, and so on."""
    if j not in spec.selections:
        return []
    return [spec.selections[j].by, *selectors(spec, spec.selections[j].by)]


def where_seen(spec: Specification, j: int, conditions: Conditions) -> Conditions:
    """Return some conditions, together with the events under which a response is seen."""
    known, above, below = dict(conditions.known), dict(conditions.above), dict(conditions.below)
    for selection in (spec.selections[k] for k in [j, *selectors(spec, j)][:-1]):
        by, lower, upper = selection
        if by in known:
            known[by] = np.where(selection.holds(known[by]), known[by], np.nan)
        elif by not in conditions.outside:
            if lower > -np.inf:
                above[by] = np.maximum(above.get(by, [-np.inf]), lower)
            if upper < np.inf:
                below[by] = np.minimum(below.get(by, [np.inf]), upper)
    return Conditions(known, above, below, conditions.outside)


def regimes(spec: Specification) -> list[int]:
    """Return the two responses that ``switching()`` makes of one, if the model has them."""
    return [j for j, response in enumerate(spec.formula.responses) if response.regime is not None]
