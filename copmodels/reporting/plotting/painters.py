"""General panels: arrays in, one Axes drawn on.

Every painter takes ``title``, ``xlabel`` and ``ylabel`` as literal text, and ignores values that are not
finite. Large samples are thinned, evenly and the same way each time, except for their extremes.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from copmodels.reporting.plotting.lettering import LINE_HEIGHT, SMALL_SIZE, name_stems, panel_size, wrap
from copmodels.reporting.plotting.style import (
    COLOURS,
    DASHES,
    GREY,
    INK,
    MARKERS,
    PALE,
    label,
    make_literal,
    styled,
)

MAX_POINTS = 4000
_MAX_VECTOR_POINTS = 400
MAX_STEMS = 500
_NAMED_STEMS = 3
MAX_TRACE = 250
MAX_CHAINS = 4


@dataclass(frozen=True)
class Series:
    """Values `y` along `x`, with an optional interval and an entry for the legend."""

    x: ArrayLike
    y: ArrayLike
    lower: ArrayLike | None = None
    upper: ArrayLike | None = None
    label: str = ""


@dataclass(frozen=True)
class Surface:
    """Heights `z`, of shape (len(y), len(x)), over a grid."""

    x: ArrayLike
    y: ArrayLike
    z: ArrayLike
    label: str = ""


@styled()
def histogram(
    ax: Axes, values: ArrayLike, fitted: Sequence[Series] = (), *, discrete: bool = False, **labels: str
) -> None:
    """Draw the density of `values` under `fitted` curves, or if `discrete` each value's share and markers."""
    (data,) = _finite(values)
    if discrete:
        levels, counts = np.unique(data, return_counts=True)
        ax.bar(levels, counts / len(data), width=0.8, color=PALE)
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    else:
        _bins(ax, data)
    for position, series in enumerate(fitted):
        marks = {"marker": MARKERS[position % len(MARKERS)], "markersize": 3, "linewidth": 0.7}
        _curve(ax, series, position, **(marks if discrete else {}))
    ax.set_ylim(bottom=0)
    _finish(ax, {"ylabel": "Share" if discrete else "Density"} | labels)


@styled()
def curves(
    ax: Axes,
    lines: Sequence[Series] = (),
    *,
    points: tuple[ArrayLike, ArrayLike] | None = None,
    steps: Sequence[Series] = (),
    estimates: Series | None = None,
    rug: ArrayLike | None = None,
    reference: float | None = None,
    band: tuple[float, float] | None = None,
    joined: bool = True,
    **labels: str,
) -> None:
    """Draw `lines` with their bands.

    Parameters
    ----------
    ax : Axes
    lines : sequence of Series
    points : (x, y), optional
        Data, drawn under the lines.
    steps : sequence of Series
        A step function of the data for each of `lines`, in its colour.
    estimates : Series, optional
        Markers with error bars, such as local estimates.
    rug : array_like, optional
        Where the data lie along x.
    reference : float, optional
        The height of a level line.
    band : (low, high), optional
        The heights of a level band.
    joined : bool
        If False, as along the levels of a factor, `lines` are markers with error bars.
    """
    if band is not None:
        ax.axhspan(*band, color=PALE, alpha=0.45, linewidth=0, zorder=0)
    if points is not None:
        _scatter(ax, *points)
    if reference is not None:
        ax.axhline(reference, color=GREY, linewidth=0.7, zorder=1)
    for position, series in enumerate(steps):
        kept, colour = _evenly(np.size(series.x), _MAX_VECTOR_POINTS), _line_style(position)["color"]
        ax.step(_floats(series.x)[kept], _floats(series.y)[kept], where="post", color=colour, linewidth=0.6)
    for position, series in enumerate(lines):
        (_curve if joined else _markers)(ax, series, position)
    if estimates is not None:
        x, y = _floats(estimates.x), _floats(estimates.y)
        if estimates.lower is not None and estimates.upper is not None:
            ax.vlines(x, _floats(estimates.lower), _floats(estimates.upper), color=INK, linewidth=0.7)
        ax.plot(
            x, y, "o", color=INK, markerfacecolor="white", markersize=4, label=_entry(ax, estimates.label)
        )
    if rug is not None:
        ticks = np.unique(_finite(rug)[0])
        ticks = ticks[_evenly(len(ticks), _MAX_VECTOR_POINTS // 2)]
        marks: dict[str, Any] = {"marker": 2, "markersize": 4, "markeredgewidth": 0.5, "linestyle": "none"}
        ax.plot(ticks, np.zeros(len(ticks)), color=GREY, transform=ax.get_xaxis_transform(), **marks)
    _finish(ax, labels)


@styled()
def qq(
    ax: Axes,
    expected: ArrayLike,
    observed: ArrayLike,
    band: tuple[ArrayLike, ArrayLike] | None = None,
    **labels: str,
) -> None:
    """Draw a QQ or PP plot: sorted `observed` against `expected`, the diagonal and a reference `band`."""
    x, y = _floats(expected), _floats(observed)
    keep = sorted_to_draw(len(x))
    if band is not None:
        lower, upper = (_floats(edge)[keep] for edge in band)
        ax.fill_between(x[keep], lower, upper, color=PALE, alpha=0.7, linewidth=0)
    ax.plot(x[keep], x[keep], color=GREY, linewidth=0.8)
    ax.plot(x[keep], y[keep], "o", color=COLOURS[0], markersize=2.8, markeredgewidth=0)
    _finish(ax, {"xlabel": "Expected", "ylabel": "Observed"} | labels)


def _roomiest(density: Surface, contours: Sequence[Sequence[np.ndarray]]) -> list[tuple[float, float]]:
    """Return each contour's point farthest from the peak, where there is most room for a label."""
    x, y, z = _floats(density.x), _floats(density.y), _floats(density.z)
    row, column = np.unravel_index(np.nanargmax(z), z.shape)
    lines = [np.vstack(pieces) for pieces in contours if sum(map(len, pieces))]
    offsets = [(line - [x[column], y[row]]) / [np.ptp(x), np.ptp(y)] for line in lines]
    return [tuple(line[np.hypot(*offset.T).argmax()]) for line, offset in zip(lines, offsets)]


@styled()
def contours(
    ax: Axes,
    surfaces: Sequence[Surface],
    *,
    levels: Mapping[float, str] | None = None,
    points: tuple[ArrayLike, ArrayLike] | None = None,
    **labels: str,
) -> None:
    """Draw the contours of `surfaces` at the same `levels`, whose names label the first, over `points`.

    By default the first surface is taken for a density, and the contours hold 25, 50, 75 and 95% of the mass
    that lies on its grid.
    """
    if points is not None:
        _scatter(ax, *points)
    names = _mass_levels(surfaces[0]) if levels is None else levels
    for position, surface in enumerate(surfaces):
        line: dict[str, Any] = _line_style(position) | {"linewidth": 1.0}
        drawn = ax.contour(
            _floats(surface.x),
            _floats(surface.y),
            np.ma.masked_invalid(_floats(surface.z)),
            levels=sorted(names),
            colors=line["color"],
            linestyles=[line["linestyle"]],
            linewidths=line["linewidth"],
        )
        if not position:
            places = _roomiest(surface, drawn.allsegs) if levels is None else False
            ax.clabel(drawn, fmt=dict(names), fontsize=SMALL_SIZE - 1, inline_spacing=2, manual=places)
        ax.add_line(Line2D([], [], label=_entry(ax, surface.label), **line))
    _finish(ax, labels)


@styled()
def forest(
    ax: Axes,
    names: Sequence[object],
    estimates: ArrayLike,
    lower: ArrayLike,
    upper: ArrayLike,
    **labels: str,
) -> None:
    """Draw named estimates with intervals, from the top down. Allow a quarter of an inch for each.

    A marker is hollow where the interval holds zero.
    """
    x, low, high = _floats(estimates), _floats(lower), _floats(upper)
    rows = np.arange(len(names))
    clear = (low > 0) | (high < 0)
    ax.axvline(0, color=GREY, linewidth=0.7)
    ax.hlines(rows, low, high, color=COLOURS[0], linewidth=1.3)
    for chosen, face in ((clear, COLOURS[0]), (~clear, "white")):
        ax.plot(x[chosen], rows[chosen], "o", color=COLOURS[0], markerfacecolor=face, markersize=4.5)
    width, height = panel_size(ax)
    lines = max(int(height / max(len(names), 1) / (SMALL_SIZE * LINE_HEIGHT)), 1)
    ticks = [wrap(name, 0.45 * width, SMALL_SIZE, min(lines, 3)) for name in names]
    ax.set_yticks(rows, ticks, parse_math=False, usetex=False)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    _finish(ax, labels)


@styled()
def distribution(
    ax: Axes, draws: ArrayLike, estimate: float, interval: tuple[float, float], **labels: str
) -> None:
    """Draw a histogram of `draws`, with a solid line at `estimate` and dashed ones at the interval's ends."""
    (data,) = _finite(draws)
    # A few wild replicates would squeeze the rest into one bin.
    low, high = np.quantile(data, [0.01, 0.99]) if len(data) else (0, 0)
    _bins(ax, data[(data >= 2 * low - high) & (data <= 2 * high - low)])
    ax.axvline(estimate, **_line_style(0))
    for end in interval:
        ax.axvline(end, linewidth=1.0, **_line_style(1))
    ax.set_yticks([])
    ax.spines["left"].set_visible(False)
    _finish(ax, labels)


@styled()
def stems(
    ax: Axes,
    values: ArrayLike,
    names: Sequence[object],
    *,
    threshold: float | None = None,
    **labels: str,
) -> None:
    """Draw a stem for each row, and name the longest few. A dashed line marks ±`threshold`."""
    y = np.nan_to_num(_floats(values), nan=0, posinf=0, neginf=0)
    longest = np.argsort(-np.abs(y), kind="stable")[:MAX_STEMS]
    ax.vlines(longest + 1, 0, y[longest], color=COLOURS[0], linewidth=1.2 if len(y) < 100 else 0.6)
    ax.axhline(0, color=GREY, linewidth=0.6)
    if threshold is not None:
        for side in (1, -1) if (y < 0).any() else (1,):
            ax.axhline(side * threshold, linewidth=0.8, **_line_style(1))
    # Room beyond the longest stem for every name, should they all be neighbours.
    bottom, top = ax.get_ylim()
    room = _NAMED_STEMS * SMALL_SIZE * LINE_HEIGHT * (top - bottom) / panel_size(ax)[1]
    tips = y[longest[:_NAMED_STEMS]]
    ax.set_ylim(bottom - room * (tips < 0).any(), top + room * (tips >= 0).any())
    ax.set_xlim(0.5 - 0.02 * len(y), 0.5 + 1.02 * len(y))
    ax.xaxis.set_major_locator(MaxNLocator(3, integer=True, steps=[1, 2, 5, 10]))
    ax.plot(longest[:_NAMED_STEMS] + 1, tips, "o", color=COLOURS[0], markersize=3)
    name_stems(
        ax, longest + 1, y[longest], dict(enumerate(map(list(names).__getitem__, longest[:_NAMED_STEMS])))
    )
    _finish(ax, {"xlabel": "Row"} | labels)


@styled()
def traces(ax: Axes, draws: ArrayLike, **labels: str) -> None:
    """Draw the first four chains of `draws`, which has shape (chains, draws), thinned to 250 each."""
    chains = np.atleast_2d(_floats(draws))
    keep = _evenly(chains.shape[1], MAX_TRACE)
    for position, chain in enumerate(chains[:MAX_CHAINS]):
        ax.plot(keep + 1, chain[keep], linewidth=0.5, alpha=0.8, **_line_style(position))
    ax.margins(x=0)
    _finish(ax, {"xlabel": "Draw"} | labels)


def sorted_to_draw(size: int) -> np.ndarray:
    """Return which of so many sorted points `qq` draws. They hide each other except in the tails."""
    if size <= _MAX_VECTOR_POINTS:
        return np.arange(size)
    return np.union1d(_evenly(size, _MAX_VECTOR_POINTS - 80), np.r_[:40, size - 40 : size])


def bin_edges(data: np.ndarray) -> np.ndarray:
    """Return the edges of the bins of a histogram."""
    return np.histogram_bin_edges(data, int(np.clip(2 * len(data) ** (1 / 3), 5, 50)))


def _floats(values: ArrayLike) -> np.ndarray:
    return np.asarray(values, dtype=float)


def _finite(*arrays: ArrayLike) -> np.ndarray:
    """Stack `arrays`, without the positions at which any of them is not finite."""
    stacked = np.array([_floats(array).ravel() for array in arrays])
    return stacked[:, np.isfinite(stacked).all(axis=0)]


def _evenly(size: int, most: int) -> np.ndarray:
    return np.linspace(0, size - 1, min(size, most)).round().astype(int)


def _line_style(position: int) -> dict[str, Any]:
    return {"color": COLOURS[position % len(COLOURS)], "linestyle": DASHES[position % len(DASHES)]}


def _entry(ax: Axes, text: str) -> str:
    # Matplotlib leaves a label out of the legend if it starts with an underscore.
    wrapped = wrap(text, max(0.6 * panel_size(ax)[0], 100), SMALL_SIZE, max_lines=2)
    return " " + wrapped if wrapped.startswith("_") else wrapped


def _finish(ax: Axes, labels: dict[str, str]) -> None:
    label(ax, **labels)
    if ax.get_legend_handles_labels()[0]:
        make_literal(ax.legend(loc="best"))


def _curve(ax: Axes, series: Series, position: int, **marks: Any) -> None:
    order = np.argsort(_floats(series.x), kind="stable")
    order = order[_evenly(len(order), _MAX_VECTOR_POINTS)]
    x, line = _floats(series.x)[order], _line_style(position)
    if series.lower is not None and series.upper is not None:
        lower, upper = _floats(series.lower)[order], _floats(series.upper)[order]
        ax.fill_between(x, lower, upper, color=line["color"], alpha=0.16, linewidth=0)
    ax.plot(x, _floats(series.y)[order], label=_entry(ax, series.label), **line, **marks)


def _markers(ax: Axes, series: Series, position: int) -> None:
    x, colour = _floats(series.x), _line_style(position)["color"]
    if series.lower is not None and series.upper is not None:
        ax.vlines(x, _floats(series.lower), _floats(series.upper), color=colour, linewidth=1.3)
    marker, entry = MARKERS[position % len(MARKERS)], _entry(ax, series.label)
    ax.plot(x, _floats(series.y), marker, color=colour, markersize=4.5, label=entry)


def _scatter(ax: Axes, x: ArrayLike, y: ArrayLike) -> None:
    both = _finite(x, y)
    if both.shape[1] > MAX_POINTS:
        extremes = np.argsort(both, axis=1)[:, np.r_[:10, -10:0]].ravel()
        both = both[:, np.union1d(_evenly(both.shape[1], MAX_POINTS - len(extremes)), extremes)]
    dense = both.shape[1] > _MAX_VECTOR_POINTS
    size, alpha = (1.8, 0.35) if dense else (2.4, 0.5) if both.shape[1] > 100 else (3.2, 0.7)
    ax.plot(
        *both, "o", color=GREY, markersize=size, alpha=alpha, markeredgewidth=0, zorder=1, rasterized=dense
    )


def _bins(ax: Axes, data: np.ndarray) -> None:
    if len(data):
        density, edges = np.histogram(data, bin_edges(data), density=True)
        ax.stairs(density, edges, fill=True, facecolor=PALE, edgecolor=GREY, linewidth=0.4)


def _mass_levels(surface: Surface) -> dict[float, str]:
    areas = np.outer(np.gradient(_floats(surface.y)), np.gradient(_floats(surface.x)))
    heights, areas = _finite(surface.z, areas)
    if not heights.size:
        return {1.0: ""}
    order = np.argsort(-heights)
    mass = np.cumsum((heights * np.abs(areas))[order])
    return {
        heights[order][np.searchsorted(mass, share * mass[-1])]: f"{share:.0%}"
        for share in (0.25, 0.5, 0.75, 0.95)
    }
