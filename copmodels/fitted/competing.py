"""Events that end the follow-up of another time, whose censoring is then not independent of it.

Where each ends the other's, no data can show their dependence (Tsiatis 1975). Where only one does, the rows
that have both events show it, and the full likelihood is right (Fine, Jiang and Chappell 2001).
"""

from collections.abc import Sequence
from itertools import permutations

import numpy as np

from copmodels.engine.data import Data
from copmodels.errors import UnsupportedError
from copmodels.margins import Observed

# An event ends a follow-up if that stops with it in this share of the rows where it could go on, which
# leaves room for slips in the data, and in so many rows that this is no accident.
NEARLY_ALL, FEWEST_ROWS = 0.9, 5
APART = (
    "Give copula='independence', whose ratios are of cause-specific hazards. Its 'joint' curve is then the "
    "chance of no event, but one minus another curve is not the share who have that event."
)


def limits(y: Observed) -> tuple[np.ndarray, np.ndarray]:
    """Return the ends of each row's interval, which are equal where its value is exact."""
    return (y.values, y.values) if y.lower is None or y.upper is None else (y.lower, y.upper)


def has_ordered_events(y: Observed) -> bool:
    """Tell whether each event is exact or in one of a set of periods, so that any two are in order or tie."""
    lower, upper = limits(y)
    ended = upper < np.inf
    starts, ends = np.unique([lower[ended], upper[ended]], axis=1)
    rounding = 1e-9 * np.abs(ends[:-1])
    return bool(np.all(starts > -np.inf) and np.all(starts[1:] >= ends[:-1] - rounding))


def _ends(event: Observed, other: Observed) -> bool:
    (start, end), (followed, until) = limits(event), limits(other)
    # An event at the very end of the study, or at a ceiling, shows nothing.
    could_go_on = (end < np.nanmax(followed)) & (until > end)
    stopped = could_go_on & (until == np.inf) & (start <= followed) & (followed <= end)
    could_go_on &= followed >= start
    return stopped.sum() >= max(FEWEST_ROWS, NEARLY_ALL * could_go_on.sum()) and has_ordered_events(event)


def ending_pairs(data: Data) -> list[tuple[int, int]]:
    """Return the pairs of responses in which the first one's event censors the second."""
    own = data.responses
    return [
        (j, k)
        for j, k in permutations(range(len(own)), 2)
        if own[k].lower is not None and _ends(own[j], own[k])
    ]


def refuse_competing_risks(data: Data, names: Sequence[str]) -> None:
    """Refuse to join times whose dependence the data cannot show, or that a fit by pairs would bias."""
    pairs = ending_pairs(data)
    for j, k in pairs:
        has_both = (limits(data.responses[j])[1] < np.inf) & (limits(data.responses[k])[1] < np.inf)
        if (k, j) in pairs or not has_both.any():
            raise UnsupportedError(
                f"{names[j]!r} and {names[k]!r} are competing risks: the first event ends the follow-up of "
                "both. Their dependence is not identified, so a copula would only repeat its assumptions.",
                APART,
            )
    for j, k in pairs if len(names) > 2 else ():
        raise UnsupportedError(
            f"The event of {names[j]!r} ends the follow-up of {names[k]!r} (semi-competing risks). More than "
            "two responses are fitted by pairs, which cannot allow for that.",
            f"Fit these two alone. Or: {APART}",
        )
