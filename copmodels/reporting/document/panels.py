"""Tables fitted to a printed page, for LaTeX and Word."""

import math
from dataclasses import dataclass

from copmodels.reporting.document.blocks import Tabular
from copmodels.reporting.document.grid import Grid, Measure, build_grid, fit

_GAP = 2
_LINES_KEPT_TOGETHER = 30


@dataclass(frozen=True)
class Setting:
    """The room for tables, in points.

    Attributes
    ----------
    line : float
        The width of the text.
    least : float
        The share of the line that a narrow table is stretched to.
    digit_widths : dict
        By font size, the usual one and then the smaller one of a wide table.
    measure : callable
        Gives the width of a string, in digits.
    """

    line: float
    least: float
    digit_widths: dict[int, float]
    measure: Measure


@dataclass
class Panel:
    """A grid that fits the line, with its lengths in points. A `long` one may break across pages."""

    grid: Grid
    size: int
    widths: list[float]
    gap: float
    long: bool

    def length(self, positions: list[int] | None = None) -> float:
        """Return the length that these columns, or all, cover."""
        widths = self.widths if positions is None else [self.widths[i] for i in positions]
        return sum(widths) + self.gap * (len(widths) - 1)


def serif_width(character: str) -> float:
    """Return an upper estimate of a character's width in a text face, counted in digits."""
    for characters, size in (("ijl.,:;!|'[] ", 0.62), ("frst()I", 0.82), ("0123456789acegoz*", 1.0)):
        if character in characters:
            return size
    if character in "MW@%m—∞":
        return 2.1
    return 1.15 if character.isascii() and character.islower() and character != "w" else 1.6


def fitted_panels(table: Tabular, digits: int, setting: Setting) -> list[Panel]:
    """Return a table in the larger type if it then fits the line, and otherwise in as few panels as do."""
    grid, measure = build_grid(table, digits), setting.measure
    usual, small = setting.digit_widths
    size = usual if len(fit(grid, setting.line / setting.digit_widths[usual], _GAP, measure)) == 1 else small
    digit = setting.digit_widths[size]
    panels = []
    for part in fit(grid, setting.line / digit, _GAP, measure):
        stretch = max(setting.least * setting.line - part.width(_GAP) * digit, 0) / len(part.columns)
        widths = [column.width * digit + stretch for column in part.columns]
        lines = len(part.groups) + sum(measure(note) // part.width(_GAP) for note in table.notes)
        for row in part.rows:
            lines += max(math.ceil(measure(c.text) * digit / w) for c, w in zip(row.cells, widths))
        panels.append(Panel(part, size, widths, _GAP * digit, long=lines > _LINES_KEPT_TOGETHER))
    return panels
