"""How a response comes to be recorded: the limits at which it is censored."""

import numpy as np

from copmodels.errors import UnsupportedError
from copmodels.fitted.specification import Specification


def censoring_limits(spec: Specification, j: int) -> tuple[float, float] | None:
    """Return the floor and the ceiling of a response, if it is censored. All rows must share them."""
    values, lower, upper = spec.coded[j].observed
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
