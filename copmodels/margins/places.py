"""The places, as log-odds, that a margin's point masses take up, and those that they leave over."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from copmodels.errors import UnsupportedError
from copmodels.margins.base import Margin
from copmodels.numerics.jet import Floats

Places = tuple[Floats, Floats]
"""The lower and upper limit of a place."""
EVERYWHERE: Places = (-np.inf, np.inf)
# Values further out than this, in log-odds, share one piece. The second keeps a limit off a value's own end.
FAR, INSIDE = 21.0, 1e-9
MOST_PIECES = 2000


def point_masses(margin: Margin, params: Sequence[Floats]) -> dict[float, Places]:
    """Return the places of each value that has a probability of its own in a margin that is not discrete."""
    spans = {} if margin.is_continuous else {y: margin.span(np.array(y), *params) for y in (0.0, 1.0)}
    return {y: span.limits() for y, span in spans.items() if not np.all(span.exact)}


def gaps_between(masses: Sequence[Places]) -> list[Places]:
    """Return the places that some runs of places, in order, leave over."""
    edges = [-np.inf, *(end for places in masses for end in places), np.inf]
    return [(low, high) for low, high in zip(edges[::2], edges[1::2]) if np.any(low < high)]


def pieces_within(margin: Margin, params: Sequence[Floats], limits: Places) -> list[Places]:
    """Cut a run of places at the ends of a margin's point masses. A piece may be empty in some rows."""
    low, high = limits
    if not margin.support.discrete:
        masses = list(point_masses(margin, params).values())
        return [(np.maximum(low, a), np.minimum(high, b)) for a, b in (*masses, *gaps_between(masses))]
    first = margin.value_at(np.maximum(low, np.minimum(high, 0.0) - FAR) + INSIDE, *params)
    last = margin.value_at(np.minimum(high, np.maximum(low, 0.0) + FAR) - INSIDE, *params)
    if (count := np.nanmax(np.where(low < high, last - first, 0.0), initial=0.0)) > MOST_PIECES:
        raise UnsupportedError(f"This would sum over more than {MOST_PIECES:,} counts.", "Use simulate().")
    cuts = (np.clip(margin.log_odds_anywhere(first + k, *params), low, high) for k in range(int(count)))
    return list(pairwise([low, *cuts, high]))
