"""The ticks, limits and heights of panels."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from copmodels.reporting.plotting.lettering import LINE_HEIGHT, SMALL_SIZE, panel_size, wrap
from copmodels.reporting.plotting.style import PAGE_WIDTH

MAX_TICKS = 8


def name_ticks(ax: Axes, axis: str, names: Sequence[object]) -> None:
    """Label positions 0, 1, 2, ... of the "x" or "y" axis with `names`; with only some, if they are many."""
    ticks, width = range(0, len(names), -(-len(names) // MAX_TICKS)), panel_size(ax)[0]
    room = width / len(ticks) - 6 if axis == "x" else 0.3 * width
    texts = [wrap(names[i], room, SMALL_SIZE, max_lines=2) for i in ticks]
    (ax.set_xticks if axis == "x" else ax.set_yticks)(ticks, texts, parse_math=False)


def forest_height(names: Sequence[object], columns: int) -> float:
    """Return the height in inches of a panel that lists `names`, in a figure of so many columns."""
    room = 0.45 * (72 * PAGE_WIDTH / columns - 58)
    lines = max(wrap(name, room, SMALL_SIZE, max_lines=3).count("\n") + 1 for name in names)
    return 0.95 + len(names) * (lines * SMALL_SIZE * LINE_HEIGHT + 5) / 72


def crop_band(ax: Axes, curve: np.ndarray) -> bool:
    """Cut off a band so wide that it would flatten `curve`, and tell whether it did."""
    values = curve[np.isfinite(curve)]
    if not values.size:
        return False
    reach = 2 * max(np.ptp(values), np.abs(values).max() / 2, 0.5)
    low, high = ax.dataLim.intervaly
    bottom, top = max(low, values.min() - reach), min(high, values.max() + reach)
    if (bottom, top) != (low, high):
        ax.set_ylim(bottom - 0.05 * (top - bottom), top)
    return (bottom, top) != (low, high)


def share_limits(axes: Sequence[Axes]) -> None:
    """Give panels of contours and points the same limits, just wide enough for what is drawn."""
    drawn = [path.vertices for ax in axes for lines in ax.collections for path in lines.get_paths()]
    points = np.vstack([np.empty((0, 2)), *drawn, *(line.get_xydata() for ax in axes for line in ax.lines)])
    if len(points) and np.ptp(points, axis=0).all():
        margin = 0.05 * np.ptp(points, axis=0)
        low, high = points.min(axis=0) - margin, points.max(axis=0) + margin
        for ax in axes:
            ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))


def log_periods(ax: Axes) -> None:
    """Give the horizontal axis a log scale, with plain numbers at its ticks."""
    ax.set_xscale("log")
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())
