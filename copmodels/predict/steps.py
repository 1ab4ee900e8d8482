"""Finding the values of single responses at which a user's function jumps, as at the ends of a band.

Nodes can miss a narrow band altogether. The function alone is cheap, so it is searched far more finely.
"""

from collections.abc import Callable, Mapping

import numpy as np

from copmodels.numerics.branches import quiet
from copmodels.predict.given import Known

Heights = Callable[[Known], np.ndarray]

# Each response is searched along a line of this many points.
LINE = 100_000
# The lines cross a cloud of this many points where the function has these of its quantiles.
CLOUD, CROSSINGS = 32_768, (0.0, 0.5, 1.0)
# A jump is this many times as steep as the function nearby, and keeps this share when it is closed in on.
STEEPER, KEPT, BISECTIONS = 4.0, 0.25, 40
# A function with more jumps is a staircase, which fine nodes average well.
MOST_STEPS = 64
# The other responses are moved by this share, to tell a jump that depends on them.
NUDGE = 1e-6


def _line(values: np.ndarray, is_discrete: bool) -> np.ndarray:
    """Return many points among some values, closest where those are."""
    distinct = np.unique(values)
    points = np.interp(np.linspace(0, len(distinct) - 1, LINE), np.arange(len(distinct)), distinct)
    return np.unique(points.round() if is_discrete else points)


def _jumps(along: Callable[[np.ndarray], np.ndarray], line: np.ndarray, is_discrete: bool) -> np.ndarray:
    """Return the points just below and above each jump of a function, of shape (2, jumps)."""
    rises = np.abs(np.diff(heights := along(line)))
    slopes = np.pad(rises / np.diff(line), 2, "edge")
    is_real = rises > 1e-9 * np.abs(heights[1:])
    cells = np.flatnonzero(is_real & (slopes[2:-2] > STEEPER * np.minimum(slopes[:-4], slopes[4:])))
    ends, at_ends = line[[cells, cells + 1]], heights[[cells, cells + 1]]
    for _ in range(BISECTIONS if cells.size else 0):
        middle = np.floor(ends.mean(axis=0)) if is_discrete else ends.mean(axis=0)
        height = along(middle)
        flatter = np.abs(at_ends - height).argmin(axis=0), np.arange(len(cells))
        ends[flatter], at_ends[flatter] = middle, height
    return ends[:, np.abs(at_ends[1] - at_ends[0]) > KEPT * rises[cells]]


@quiet
def steps_of(heights: Heights, seen: Known, searched: Mapping[int, bool]) -> dict[int, np.ndarray]:
    """Return the values past which a function jumps, whatever the other continuous responses are.

    `seen` holds likely values of all that it reads. `searched` tells, for some responses, if they are counts.
    """
    rng, found = np.random.default_rng(0), {}
    lines = {j: _line(seen[j], is_discrete) for j, is_discrete in searched.items()}
    cloud = {j: rng.choice(lines.get(j, values), CLOUD) for j, values in seen.items()}
    order = np.argsort(np.nan_to_num(heights(cloud), posinf=0.0, neginf=0.0), kind="stable")
    crossings = order[(np.array(CROSSINGS) * (CLOUD - 1)).astype(int)][: None if len(seen) > 1 else 1]
    for j, line in lines.items():
        steps = []
        for crossing in crossings:
            held = {k: values[crossing] for k, values in cloud.items()}
            nudged = held | {k: held[k] * (1 + NUDGE * rng.random()) for k in lines if not searched[k]}

            def along(points: np.ndarray, others: Known = held, j: int = j) -> np.ndarray:
                return heights({k: np.full(len(points), y) for k, y in others.items()} | {j: points})

            if (ends := _jumps(along, line, searched[j])).size:
                own, moved = (along(ends[1], others) - along(ends[0], others) for others in (held, nudged))
                steps += ends[0, np.abs(moved) > KEPT * np.abs(own)].tolist()
        if 0 < len(distinct := np.unique(steps)) <= MOST_STEPS:
            found[j] = distinct
    return found
