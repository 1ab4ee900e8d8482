"""Panels of very many estimates: a surface over two variables, and intervals in order of size."""

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from copmodels.reporting.plotting.lettering import SMALL_SIZE
from copmodels.reporting.plotting.painters import Surface
from copmodels.reporting.plotting.style import COLOURS, GREY, INK, PALE, label, styled


@styled()
def heights(ax: Axes, surface: Surface, levels: np.ndarray, shown: np.ndarray, **labels: str) -> None:
    """Draw a surface where it is `shown`, in shades and labelled contours at `levels` either side of zero."""
    x, y, z = (
        np.asarray(surface.x),
        np.asarray(surface.y),
        np.ma.masked_invalid(np.where(shown, surface.z, np.nan)),
    )
    if z.count():
        reach = 1.4 * np.abs(levels).max()
        ax.contourf(x, y, z, levels=levels, cmap="RdBu_r", vmin=-reach, vmax=reach)
        lines = ax.contour(x, y, z, levels=levels, colors=INK, linewidths=0.5)
        ax.clabel(lines, fontsize=SMALL_SIZE - 1, fmt="%g")
    label(ax, **labels)


@styled()
def caterpillar(
    ax: Axes, x: ArrayLike, estimates: ArrayLike, lower: ArrayLike, upper: ArrayLike, **labels: str
) -> None:
    """Draw estimates with their intervals, about a line at zero."""
    ax.vlines(x, lower, upper, color=PALE, linewidth=0.8)
    ax.axhline(0, color=GREY, linewidth=0.7)
    ax.plot(x, estimates, "o", color=COLOURS[0], markersize=2, markeredgewidth=0)
    label(ax, **labels)
