"""Panels of very many estimates: a surface over two variables, and intervals in order of size."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from copmodels.reporting.plotting.painters import Surface
from copmodels.reporting.plotting.style import COLOURS, GREY, INK, PALE, label, styled


def _shades(levels: np.ndarray) -> np.ndarray:
    """Return the colour between each two levels: blue below zero, and red above."""
    return colormaps["RdBu_r"](0.5 + 0.22 * (levels[:-1] + levels[1:]) / np.abs(levels).max())


@styled()
def heights(ax: Axes, surface: Surface, levels: np.ndarray, shown: np.ndarray, **labels: str) -> None:
    """Draw a surface where it is `shown`, in shades and contours at `levels` either side of zero."""
    x, y, z = (
        np.asarray(surface.x),
        np.asarray(surface.y),
        np.ma.masked_invalid(np.where(shown, surface.z, np.nan)),
    )
    if z.count():
        ax.contourf(x, y, z, levels=levels, colors=_shades(levels))
        ax.contour(x, y, z, levels=levels, colors=INK, linewidths=0.3)
    label(ax, **labels)


@styled()
def key_of_heights(ax: Axes, levels: np.ndarray, **labels: str) -> None:
    """Fill the left of a panel with the key to the shades of `heights`."""
    ax.barh(levels[:-1], 1.0, np.diff(levels), align="edge", color=_shades(levels), ec=INK, linewidth=0.3)
    ax.set(xlim=(0, 12), ylim=(levels[0], levels[-1]), xticks=[], yticks=levels, frame_on=False)
    ax.grid(False)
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
