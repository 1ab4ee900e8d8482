"""The one style of all figures, grids of panels, and figures as bytes."""

import io
import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.ticker import MaxNLocator

from copmodels.errors import InputError, ignoring
from copmodels.reporting.document.characters import writable
from copmodels.reporting.plotting.lettering import (
    FONT_SIZE,
    LINE_HEIGHT,
    SMALL_SIZE,
    panel_size,
    text_width,
    wrap,
)
from copmodels.sizes import require_within

# Okabe and Ito's colours. Each series also has its own dashes and marker.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES: tuple[str | tuple[float, tuple[float, ...]], ...] = (
    "-",
    (0, (4, 1.6)),
    (0, (1, 1.2)),
    (0, (5, 1.2, 1, 1.2)),
    (0, (8, 2)),
    (0, (3, 1, 1, 1, 1, 1)),
)
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
INK, GREY, PALE = "#222222", "#6b737b", "#d3d9de"
PAGE_WIDTH = 6.45  # Inches: the text of the LaTeX report.
_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 14, 21, 34  # Points: the margins of a panel with one-line labels.

_RC: dict[Any, Any] = {
    "font.family": ["DejaVu Sans", "sans-serif"],
    "font.size": FONT_SIZE,
    "text.usetex": False,
    "text.color": INK,
    "axes.facecolor": "white",
    "axes.edgecolor": GREY,
    "axes.grid": False,
    "axes.labelcolor": INK,
    "axes.labelsize": FONT_SIZE,
    "axes.linewidth": 0.6,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": FONT_SIZE,
    "axes.titleweight": "normal",
    # A fixed height spares Matplotlib a measurement of the whole panel at every draw.
    "axes.titley": 1.0,
    "axes.formatter.limits": (-4, 6),
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "lines.linewidth": 1.4,
    "legend.fontsize": SMALL_SIZE,
    "legend.edgecolor": "none",
    "legend.framealpha": 0.8,
    "legend.labelspacing": 0.3,
    "savefig.bbox": "standard",
    "savefig.facecolor": "auto",
    "savefig.transparent": False,
    # Text stays text: small, searchable, and set by the browser in scripts that Matplotlib's font lacks.
    "svg.fonttype": "none",
    "svg.hashsalt": "copmodels",
    "svg.image_inline": True,
    "pdf.fonttype": 42,
}
# Matplotlib's settings belong to the process, so threads take turns to draw.
_DRAWING = threading.RLock()
_NO_METADATA = {
    "svg": ("Date", "Creator", "Format", "Type"),
    "pdf": ("CreationDate", "Creator", "Producer"),
    "png": ("Software",),
}


@contextmanager
def styled() -> Iterator[None]:
    """Make Matplotlib draw in the package's style within a block, or a function that this decorates."""
    with _DRAWING, mpl.rc_context(_RC):
        yield


class ScreenFigure(Figure):
    """A figure of pyplot's that a notebook shows once, even as the value of a cell."""

    def _repr_html_(self) -> str | None:
        import matplotlib.pyplot as plt

        # The inline back end draws a cell's value, and then every figure that is still open.
        if mpl.get_backend().endswith("inline"):
            plt.close(self)
        return super()._repr_html_()  # type: ignore[misc]


def new_figure(width: float, height: float, pyplot: bool) -> Figure:
    """Return an empty figure of this size in inches. Only one made through `pyplot` shows on screen.

    Call it outside `styled`, whose end would undo the settings that a notebook makes for its first figure.
    """
    options: dict[str, Any] = {"figsize": (width, height), "facecolor": "white", "layout": "none"}
    with _DRAWING:
        if not pyplot:
            return Figure(**options)
        import matplotlib.pyplot as plt

        return plt.figure(FigureClass=ScreenFigure, **options)


def make_literal(legend: Legend) -> None:
    """Keep Matplotlib from reading dollar signs in a legend as mathematics.

    Each text of the user's is marked so, and not the whole style, since a log axis writes its ticks that way.
    """
    for text in legend.get_texts():
        text.set_parse_math(False)


def figure_of(ax: Axes) -> Figure:
    """Return the whole figure that holds `ax`, which may be in a subfigure."""
    return ax.figure.figure


@contextmanager
def panels(
    count: int = 1,
    ax: Axes | Sequence[Axes] | np.ndarray | None = None,
    *,
    pyplot: bool = True,
    columns: int | None = None,
    height: float | None = None,
) -> Iterator[tuple[Figure, list[Axes]]]:
    """Yield a figure and `count` panels to draw on, in the package's style.

    Parameters
    ----------
    count : int
    ax : Axes or array of Axes, optional
        The caller's own panels, whose layout is left alone. Otherwise a figure is made, and its margins are
        fitted to the labels when the block ends. Legends that are all alike then become one, at the top.
    pyplot : bool
        Whether a new figure shows in a notebook and with ``plt.show()``. Pass False for reports.
    columns : int, optional
        By default up to three.
    height : float, optional
        Of each row, in inches.

    Examples
    --------
    >>> with panels(2, pyplot=False) as (figure, axes):
    ...     label(axes[0], title="water")
    """
    if count < 1:
        raise InputError("There is nothing to draw.")
    require_within("panels in a figure", count)
    if ax is not None:
        given = list(np.ravel(np.asarray(ax, dtype=object)))
        if len(given) < count or not all(isinstance(panel, Axes) for panel in given):
            raise InputError(f"This figure has {count} panel(s). Pass as many Axes in ax, or none.")
        with styled():
            yield figure_of(given[0]), given[:count]
        return
    columns = columns or (2 if count == 4 else min(count, 3))
    rows = math.ceil(count / columns)
    width = 4.8 if count == 1 and height is None else PAGE_WIDTH
    figure = new_figure(width, rows * (height or {1: 3.1, 2: 2.5}.get(columns, 2.0)), pyplot)
    with styled():
        grid = figure.add_gridspec(rows, columns)
        axes = [figure.add_subplot(grid[position]) for position in range(count)]
        # The usual margins from the start, so that labels are wrapped to about the final width.
        _set_margins(figure, rows, columns, _LEFT, _TOP, _BOTTOM)
        for panel in axes:
            panel.tick_params(color=GREY, labelcolor=INK, labelsize=SMALL_SIZE, length=2.5, width=0.6)
            panel.locator_params("x", nbins=4 if columns > 2 else 6, steps=[1, 2, 5, 10], min_n_ticks=3)
            panel.locator_params("y", nbins=5, steps=[1, 2, 5, 10], min_n_ticks=3)
        yield figure, axes
        _fit_margins(figure, axes, rows, columns, header=_share_legend(figure, axes))


def _share_legend(figure: Figure, axes: list[Axes]) -> float:
    """Replace legends that are all alike by one above the panels, and return its height in points."""
    legends = {ax: legend for ax in axes if (legend := ax.get_legend())}
    if len({tuple(text.get_text() for text in legend.get_texts()) for legend in legends.values()}) != 1:
        return 0
    handles, labels = next(iter(legends)).get_legend_handles_labels()
    if not labels:
        return 0
    for legend in legends.values():
        legend.remove()
    entry_width = max(text_width(text, SMALL_SIZE) for text in labels) + 5 * SMALL_SIZE
    across = max(int(figure.get_figwidth() * 72 / entry_width), 1)
    make_literal(figure.legend(handles, labels, loc="upper center", ncols=across, borderaxespad=0.1))
    lines = math.ceil(len(labels) / across) * (max(text.count("\n") for text in labels) + 1.25)
    return lines * SMALL_SIZE * LINE_HEIGHT + 2


def _fit_margins(figure: Figure, axes: list[Axes], rows: int, columns: int, header: float) -> None:
    """Make room for labels from their text alone, which costs far less than Matplotlib's layout engines."""

    def height(text: str) -> float:
        return len(text.splitlines()) * FONT_SIZE * LINE_HEIGHT

    def tick_width(ax: Axes) -> float:
        ticks = ax.yaxis.get_major_formatter().format_ticks(list(ax.yaxis.get_majorticklocs()))
        return max((text_width(tick, SMALL_SIZE) for tick in ticks), default=0)

    left = max(height(ax.get_ylabel()) + tick_width(ax) for ax in axes) + 18
    _set_margins(figure, rows, columns, left, _TOP, _BOTTOM)
    for ax in axes:
        for text in (ax.title, ax.xaxis.label):
            if text.get_label():
                text.set_text(wrap(text.get_label(), panel_size(ax)[0] + _RIGHT, max_lines=3))
    top = max(height(ax.get_title()) for ax in axes) + 10
    bottom = max(height(ax.get_xlabel()) for ax in axes) + 23
    # Labels of several lines make the figure taller rather than the panels flatter.
    extra = rows * max(top + bottom - _TOP - _BOTTOM, 0) + header
    figure.set_figheight(figure.get_figheight() + extra / 72)
    _set_margins(figure, rows, columns, left, top, bottom, header)
    for ax in axes:
        _thin_ticks(ax)


def _thin_ticks(ax: Axes) -> None:
    """Ask for fewer numbers along the bottom, while they would touch."""
    for nbins in (3, 2, 1) if isinstance(ax.xaxis.get_major_locator(), MaxNLocator) else ():
        ticks = list(ax.xaxis.get_majorticklocs())
        widest = max(
            text_width(text, SMALL_SIZE) for text in ax.xaxis.get_major_formatter().format_ticks(ticks)
        )
        if (ticks[1] - ticks[0]) / np.ptp(ax.get_xlim()) * panel_size(ax)[0] > widest + 4:
            return
        ax.locator_params("x", nbins=nbins, min_n_ticks=2)


def _set_margins(
    figure: Figure, rows: int, columns: int, left: float, top: float, bottom: float, header: float = 0
) -> None:
    """Give every panel these margins, in points, under a `header` that spans the figure."""
    width, height = figure.get_size_inches() * 72
    left = min(left, 0.65 * width / columns)
    figure.subplots_adjust(
        left=left / width,
        right=1 - _RIGHT / width,
        top=1 - (top + header) / height,
        bottom=bottom / height,
        wspace=left / max((width - _RIGHT) / columns - left, 1),
        hspace=(top + bottom) / max((height - header) / rows - top - bottom, 1),
    )


@styled()
def label(ax: Axes, title: str = "", xlabel: str = "", ylabel: str = "") -> None:
    """Set those of the labels that are given, as literal text wrapped to the size of the panel."""
    width, height = panel_size(ax)
    for setter, text, room in (
        (ax.set_title, title, width),
        (ax.set_xlabel, xlabel, width),
        (ax.set_ylabel, ylabel, height + 10),
    ):
        if text:
            artist = setter(wrap(text, room, max_lines=3), fontsize=FONT_SIZE, parse_math=False)
            artist.set_label(text)  # Kept unwrapped, for when the panel's width is final.


def figure_bytes(figure: Figure, kind: str) -> bytes:
    """Return `figure` as an "svg", "pdf" or "png" file whose bytes do not depend on when it was made."""
    buffer = io.BytesIO()
    with styled(), ignoring(UserWarning, message="Glyph .* missing|Matplotlib currently does not support"):
        dpi = 300 if kind == "png" else 150  # A vector file has pixels only in its dense layers.
        figure.savefig(buffer, format=kind, dpi=dpi, metadata=dict.fromkeys(_NO_METADATA[kind]))
    # One control character in a label would make the whole image invalid XML.
    return writable(buffer.getvalue().decode()).encode() if kind == "svg" else buffer.getvalue()
