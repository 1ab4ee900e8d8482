"""The one style of all figures, grids of panels, and figures as bytes."""

import io
import math
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.ft2font import FT2Font

from copmodels.errors import InputError

# Okabe and Ito's colours. Each series also has its own dashes and marker.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ("-", (0, (4, 1.6)), (0, (1, 1.2)), (0, (5, 1.2, 1, 1.2)), (0, (8, 2)), (0, (3, 1, 1, 1, 1, 1)))
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
INK, GREY, PALE = "#222222", "#6b737b", "#d3d9de"
FONT_SIZE, SMALL_SIZE = 8.5, 7.5
LINE_HEIGHT = 1.25
PAGE_WIDTH = 6.45  # Inches: the text of the LaTeX report.

_RC: dict[Any, Any] = {
    "font.family": ["DejaVu Sans", "sans-serif"],
    "font.size": FONT_SIZE,
    "text.usetex": False,
    "text.parse_math": False,
    "text.color": INK,
    "figure.facecolor": "white",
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
    **{f"{axis}tick.labelsize": SMALL_SIZE for axis in "xy"},
    **{f"{axis}tick.color": GREY for axis in "xy"},
    **{f"{axis}tick.labelcolor": INK for axis in "xy"},
    **{f"{axis}tick.major.size": 2.5 for axis in "xy"},
    **{f"{axis}tick.major.width": 0.6 for axis in "xy"},
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "savefig.bbox": "standard",
    "savefig.facecolor": "auto",
    "savefig.transparent": False,
    # Text stays text: small, searchable, and set by the browser in scripts that Matplotlib's font lacks.
    "svg.fonttype": "none",
    "svg.hashsalt": "copmodels",
    "svg.image_inline": True,
    "pdf.fonttype": 42,
}
_NO_METADATA = {"svg": ("Date", "Creator", "Format", "Type"), "pdf": ("CreationDate", "Creator", "Producer")}


def styled() -> AbstractContextManager[None]:
    """Return a context, or decorator, within which Matplotlib draws in the package's style."""
    return mpl.rc_context(_RC)


def new_figure(width: float, height: float, pyplot: bool) -> Figure:
    """Return an empty figure of this size in inches. Only one made through `pyplot` shows on screen."""
    if not pyplot:
        return Figure((width, height))
    import matplotlib.pyplot as plt

    return plt.figure(figsize=(width, height))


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
        fitted to the labels when the block ends.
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
    with styled():
        if ax is not None:
            given = list(np.ravel(np.asarray(ax, dtype=object)))
            if len(given) < count or not all(isinstance(panel, Axes) for panel in given):
                raise InputError(f"This figure has {count} panel(s). Pass as many Axes in ax, or none.")
            yield figure_of(given[0]), given[:count]
            return
        if count < 1:
            raise InputError("There is nothing to draw.")
        columns = columns or (2 if count == 4 else min(count, 3))
        rows = math.ceil(count / columns)
        width = 4.8 if count == 1 and height is None else PAGE_WIDTH
        row_height = height or {1: 3.2, 2: 2.6}.get(columns, 2.1)
        figure = new_figure(width, rows * row_height, pyplot)
        # The usual margins from the start, so that labels are wrapped to about the final width.
        grid = figure.add_gridspec(rows, columns)
        axes = [figure.add_subplot(grid[position]) for position in range(count)]
        _set_margins(figure, rows, columns, left=42, right=8, top=20, bottom=34)
        for panel in axes:
            panel.locator_params(nbins=4 if columns > 2 else 6, steps=[1, 2, 5, 10])
        yield figure, axes
        _fit_margins(figure, axes, rows, columns)


def _fit_margins(figure: Figure, axes: list[Axes], rows: int, columns: int) -> None:
    """Make room for labels from their text alone, which costs far less than Matplotlib's layout engines."""

    def height(text: str) -> float:
        return len(text.splitlines()) * FONT_SIZE * LINE_HEIGHT

    def tick_width(ax: Axes) -> float:
        ticks = ax.yaxis.get_major_formatter().format_ticks(list(ax.yaxis.get_majorticklocs()))
        return max((text_width(tick, SMALL_SIZE) for tick in ticks), default=0)

    margins = {
        "left": max(height(ax.get_ylabel()) + tick_width(ax) for ax in axes) + 14,
        "top": max(height(ax.get_title()) for ax in axes) + 10,
        "bottom": max(height(ax.get_xlabel()) for ax in axes) + 23,
    }
    # Labels of several lines make the figure taller rather than the panels flatter.
    figure.set_figheight(figure.get_figheight() + rows * max(margins["top"] + margins["bottom"] - 55, 0) / 72)
    _set_margins(figure, rows, columns, right=10, **margins)


def _set_margins(
    figure: Figure, rows: int, columns: int, left: float, right: float, top: float, bottom: float
) -> None:
    """Give every panel these margins, in points."""
    width, height = figure.get_size_inches() * 72
    left = min(left, 0.6 * width / columns)
    figure.subplots_adjust(
        left=left / width,
        right=1 - right / width,
        top=1 - top / height,
        bottom=bottom / height,
        wspace=(left + right) / max(width / columns - left - right, 1),
        hspace=(top + bottom) / max(height / rows - top - bottom, 1),
    )


def panel_size(ax: Axes) -> tuple[float, float]:
    """Return the width and height of `ax` in points."""
    return ax.bbox.width * 72 / ax.figure.dpi, ax.bbox.height * 72 / ax.figure.dpi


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
            setter(wrap(text, room, max_lines=3), parse_math=False, usetex=False)


@cache
def _font() -> FT2Font:
    return get_font(findfont(FontProperties(family=["DejaVu Sans"], style="normal", weight="normal")))


@cache
def _advance(character: str) -> float:
    """Return the width of a character in ems. One that the font lacks is taken to be wide."""
    font = _font()
    if not font.get_char_index(ord(character)):
        return 1.2
    font.set_size(100, 72)
    return font.load_char(ord(character)).horiAdvance / 64 / 100


def text_width(text: str, size: float = FONT_SIZE) -> float:
    """Return the width of the longest line of `text` in points, without drawing it."""
    return size * max(sum(map(_advance, line)) for line in text.split("\n"))


def wrap(text: object, room: float, size: float = FONT_SIZE, max_lines: int | None = None) -> str:
    """Break `text` into lines of at most `room` points: at spaces and punctuation, or else anywhere.

    Beyond `max_lines` the middle is left out, since long names tend to differ at their ends.
    """
    lines = [""]
    printable = "".join(c for c in " ".join(str(text).split()) if c.isprintable())
    for word in re.findall(r"\S+ ?", printable):
        pieces = [word] if text_width(word.rstrip(), size) <= room else re.split(r"(?<=[_:/,(\[-])", word)
        for piece in pieces:
            for part in [piece] if text_width(piece.rstrip(), size) <= room else piece:
                if lines[-1] and text_width((lines[-1] + part).rstrip(), size) > room:
                    lines.append("")
                lines[-1] += part
    if max_lines and len(lines) > max_lines:
        tail = "".join(lines[max_lines - 1 :])
        while len(tail) > 1 and text_width("…" + tail, size) > room:
            tail = tail[1:]
        lines[max_lines - 1 :] = ["…" + tail]
    return "\n".join(line.rstrip() for line in lines)


def figure_bytes(figure: Figure, kind: str) -> bytes:
    """Return `figure` as an "svg" or "pdf" file whose bytes do not depend on when it was made."""
    buffer = io.BytesIO()
    with styled(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(buffer, format=kind, dpi=150, metadata=dict.fromkeys(_NO_METADATA[kind]))
    return buffer.getvalue()
