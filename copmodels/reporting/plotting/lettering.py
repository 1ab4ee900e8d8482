"""Measuring, wrapping and placing the text of figures, without drawing it."""

import re
from collections.abc import Mapping
from functools import cache

import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.ft2font import FT2Font

FONT_SIZE, SMALL_SIZE = 8.5, 7.5
LINE_HEIGHT = 1.25


def panel_size(ax: Axes) -> tuple[float, float]:
    """Return the width and height of `ax` in points."""
    return ax.bbox.width * 72 / ax.figure.dpi, ax.bbox.height * 72 / ax.figure.dpi


def _font() -> FT2Font:
    """Return this thread's own copy of the font, which Matplotlib keeps. A shared one would crash."""
    return get_font(findfont(FontProperties(family=["DejaVu Sans"], style="normal", weight="normal")))


@cache
def _advance(character: str) -> float:
    """Return the width of a character in ems. One that the font lacks is taken to be wide."""
    font = _font()
    if not font.get_char_index(ord(character)):
        return 1.2
    font.set_size(100, 72)
    return font.load_char(ord(character)).linearHoriAdvance / 65536 / 100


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


def name_stems(ax: Axes, x: np.ndarray, y: np.ndarray, names: Mapping[int, object]) -> None:
    """Write `names` beside the tips of the stems at those positions, moved outwards until they are clear."""
    width, height = panel_size(ax)
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    across, up = width * (x - left) / (right - left), height * y / (top - bottom)
    line = SMALL_SIZE * LINE_HEIGHT
    taken: list[tuple[float, float, float]] = []
    for stem, name in names.items():
        outwards = 1 if y[stem] >= 0 else -1
        room = {1: width - across[stem], -1: across[stem]}
        text = wrap(name, max(room.values()) - 4, SMALL_SIZE, max_lines=1)
        length = text_width(text, SMALL_SIZE) + 3
        places = []
        for side in room:
            start, end = sorted(across[stem] + side * np.array([1, length + 2]))
            spanned = (across > start) & (across < end)
            level = outwards * max(abs(up[stem]), (outwards * up[spanned]).max(initial=0) + 0.6 * line)
            while any(start < e and s < end and abs(level - other) < line for s, e, other in taken):
                level += outwards
            # Best is a side with room, then one with no other named stem, then the nearer to the tip.
            rank = (length > room[side], spanned[list(names)].sum(), abs(level), -room[side])
            places.append((rank, side, start, end, level))
        _, side, start, end, level = min(places)
        taken.append((start, end, level))
        if abs(level - up[stem]) > line / 2:
            ax.plot(
                [x[stem]] * 2, [y[stem], level * (top - bottom) / height], ":", color="grey", linewidth=0.6
            )
        ax.annotate(
            text,
            (x[stem], y[stem]),
            (3 * side, level - up[stem]),
            textcoords="offset points",
            ha="left" if side > 0 else "right",
            va="center",
            fontsize=SMALL_SIZE,
            parse_math=False,
            bbox={"facecolor": "white", "edgecolor": "none", "pad": 0.3, "alpha": 0.85},
        )
