"""The limits on the sizes that a caller can state. Those of a formula are in `copmodels.formula.limits`."""

import math
from typing import SupportsInt

from copmodels.errors import InputError

#: By the words that messages and the manual use.
LIMITS = {
    "reps": 1_000_000,
    "reps times rows": 100_000_000_000,
    "simulated values": 200_000_000,
    "terms of an integral": 200_000_000,
    "chains": 1_000,
    "draws": 1_000_000,
    "chains times draws times coefficients": 200_000_000,
    "chains times draws times rows": 500_000_000,
    "fits in a table": 10_000,
    "folds times reps": 100_000,
    "return levels times rows": 5_000_000,
    "bins": 10_000,
    "maxiter": 1_000_000,
    "maxlags": 100_000,
    "n_jobs": 1_024,
    "entries in a list": 2_000,
    "constraints": 10_000,
    "panels in a figure": 200,
    "categories": 50,
    "dim": 10_000,
}


def require_within(what: str, *factors: SupportsInt, remedy: str = "Ask for fewer.") -> None:
    """Refuse a size, the product of `factors`, that is past the limit on `what`."""
    # Python's integers cannot overflow, as NumPy's would.
    if math.prod(map(int, factors)) > LIMITS[what]:
        raise InputError(f"This is past the limit on {what}, which is {LIMITS[what]:,}.", remedy)
