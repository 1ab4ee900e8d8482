"""A table as formatted cells, and how to fit them into a width. Every renderer starts from here."""

import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, groupby

import pandas as pd

from copmodels.reporting.document.blocks import Tabular
from copmodels.reporting.document.numbers import format_value, is_missing, is_number
from copmodels.reporting.document.stars import marks

HEADERS = {
    "estimate": "Estimate",
    "se": "Std. error",
    "statistic": "Statistic",
    "pvalue": "p-value",
    "lower": "Lower",
    "upper": "Upper",
    "df": "df",
    "edf": "Effective df",
    "mean": "Mean",
    "median": "Median",
    "sd": "SD",
    "min": "Min.",
    "max": "Max.",
    "nobs": "Observations",
    "llf": "Log-likelihood",
    "aic": "AIC",
    "aicc": "AICc",
    "bic": "BIC",
    "caic": "CAIC",
    "hqic": "HQIC",
    "dic": "DIC",
    "waic": "WAIC",
    "rsquared": "R²",
    "tau": "Kendall's τ",
    "tail_lower": "Lower tail",
    "tail_upper": "Upper tail",
    "rhat": "R-hat",
    "ess_bulk": "Bulk ESS",
    "ess_tail": "Tail ESS",
    "mcse": "MCSE",
    "direct": "Direct",
    "mediated": "Mediated",
    "correlated": "Correlated",
    "indirect": "Indirect",
    "total": "Total",
}
LONG_WORD = 20  # Words wider than this many digits may be broken.
NARROWEST_TEXT = 26  # A column of text is not wrapped to less.
INDENT = 2  # Of the stub, under a group's title.
Measure = Callable[[str], float]


@dataclass
class Cell:
    """Formatted text. Set flush right with `pad` invisible after it, a column's decimal points line up.

    A cell that shows one number keeps it, unrounded, as its `value`.
    """

    text: str
    is_number: bool = False
    pad: str = ""
    value: object = None


@dataclass
class Row:
    """A line of cells. One that `continues` the line above holds its standard errors or intervals."""

    cells: list[Cell]
    continues: bool = False


@dataclass
class Group:
    """Rows under a title, which may be empty. The footer is a group that is `ruled` off."""

    title: str
    rows: list[Row] = field(default_factory=list)
    ruled: bool = False


@dataclass
class Column:
    """A header, the header that spans it and its neighbours, and a width in digits once it is fitted."""

    header: str
    spanner: str = ""
    numeric: bool = False
    width: float = 0


@dataclass
class Grid:
    """Columns and groups of rows. With `has_stub`, the first column labels the rows."""

    columns: list[Column]
    groups: list[Group]
    has_stub: bool

    @property
    def rows(self) -> list[Row]:
        """The rows of all groups."""
        return [row for group in self.groups for row in group.rows]

    @property
    def spanners(self) -> list[tuple[str, list[int]]]:
        """Each spanning header with the positions of its columns, or nothing if there are none."""
        runs = groupby(range(len(self.columns)), key=lambda position: self.columns[position].spanner)
        spans = [(title, list(positions)) for title, positions in runs]
        return spans if any(title for title, _ in spans) else []

    def width(self, gap: float) -> float:
        """Return the width of the fitted columns with `gap` between them."""
        return sum(column.width for column in self.columns) + gap * (len(self.columns) - 1)

    def numbered(self) -> "Grid":
        """Return a copy with a stub that numbers the rows."""
        numbers = count(1)

        def with_number(row: Row) -> Row:
            return replace(row, cells=[Cell("" if row.continues else str(next(numbers))), *row.cells])

        groups = [replace(group, rows=list(map(with_number, group.rows))) for group in self.groups]
        return Grid([Column(""), *self.columns], groups, has_stub=True)

    def select(self, positions: Sequence[int]) -> "Grid":
        """Return a copy with only these columns, and without the rows whose values are all in others."""

        def is_kept(row: Row) -> bool:
            filled = {i for i, cell in enumerate(row.cells) if cell.text and i >= self.has_stub}
            return not filled or not filled.isdisjoint(positions)

        groups = []
        for group in self.groups:
            rows = [
                replace(row, cells=[row.cells[i] for i in positions]) for row in filter(is_kept, group.rows)
            ]
            groups += [replace(group, rows=rows)] if rows else []
        return Grid([replace(self.columns[i]) for i in positions], groups, self.has_stub)


def build_grid(table: Tabular, digits: int) -> Grid:
    """Format the values of `table`, to its own digits if it has any."""
    frame, digits = table.frame, table.digits or digits
    keys = [key[-1] if frame.columns.nlevels > 1 else key for key in frame.columns]
    kinds = [
        table.formats.get(full, table.formats.get(key, "pvalue" if key == "pvalue" else None))
        for full, key in zip(frame.columns, keys)
    ]

    def header(key: Hashable) -> str:
        return table.headers.get(key, HEADERS.get(str(key), str(key)))

    def cells(values: Sequence[object], formats: Sequence[str | None]) -> list[Cell]:
        return [_cell(value, kind, digits) for value, kind in zip(values, formats)]

    groups: list[Group] = []
    beneath, stars = list(map(values_of, table.beneath.values())), marks(table)
    for position, (label, values) in enumerate(zip(frame.index, values_of(frame))):
        title, *parts = label if frame.index.nlevels > 1 else ("", label)
        if not groups or groups[-1].title != str(title):
            groups.append(Group(str(title)))
        row = Row([Cell(", ".join(str(part) for part in parts if part != "")), *cells(values, kinds)])
        groups[-1].rows.append(row)
        for cell, mark in zip(row.cells[1:], stars[position]):
            cell.text += mark if cell.is_number else ""
        if beneath:
            below = list(map(_bracketed, zip(*(cells(part[position], kinds) for part in beneath))))
            for value, cell, under in zip(values, row.cells[1:], below):
                # A term that a model lacks is blank, where a failed standard error is a dash.
                if is_missing(value):
                    cell.text = under.text = ""
            groups[-1].rows.append(Row([Cell(""), *below], continues=True))
    if table.footer is not None:
        rows = [
            Row([Cell(header(label)), *cells(values, [table.formats.get(label)] * len(values))])
            for label, values in zip(table.footer.index, values_of(table.footer))
        ]
        groups.append(Group("", rows, ruled=True))

    stub_name = frame.index.names[-1]
    columns = [Column("" if stub_name is None else header(stub_name))]
    for full, key in zip(frame.columns, keys):
        spanner = ", ".join(header(part) for part in full[:-1]) if frame.columns.nlevels > 1 else ""
        columns.append(Column(header(key), spanner))
    grid = Grid(columns, groups, has_stub=True)
    for position, column in enumerate(columns):
        numbers = [row.cells[position] for row in grid.rows if row.cells[position].is_number]
        column.numeric = bool(numbers)
        _align_decimals(numbers)
    return grid if has_stub(table) else replace(grid.select(range(1, len(columns))), has_stub=False)


def has_stub(table: Tabular) -> bool:
    """Tell whether the labels of the rows are shown, as all but pandas' default numbers are."""
    index = table.frame.index
    is_default = isinstance(index, pd.RangeIndex) and index.name is None
    return not is_default or table.footer is not None or table.frame.columns.empty


def values_of(frame: pd.DataFrame) -> list[list[object]]:
    """Return the rows of `frame`, in which integers beside floats stay integers."""
    return frame.astype(object).to_numpy().tolist()


def _cell(value: object, kind: str | None, digits: int) -> Cell:
    text = format_value(value, kind, digits)
    if kind == "text" or not is_number(value):
        return Cell(text)
    return Cell(text, is_number=True, value=None if is_missing(value) else value)


def _bracketed(parts: Sequence[Cell]) -> Cell:
    """Return a standard error in parentheses, or the two ends of an interval in square brackets."""
    if len(parts) == 1:
        return replace(parts[0], text=f"({parts[0].text})")
    is_known = any(part.value is not None for part in parts)
    return Cell(f"[{', '.join(part.text for part in parts)}]", is_known)


def _align_decimals(cells: list[Cell]) -> None:
    tails = [re.sub(r"^[^.]*", "", cell.text.rstrip(")%*")) for cell in cells]
    longest = max(tails, key=len, default="")
    most_stars = max((cell.text.count("*") for cell in cells), default=0)
    bracketed = any(cell.text.endswith(")") for cell in cells)
    for cell, tail in zip(cells, tails):
        cell.pad = re.sub(r"\d", "0", longest[len(tail) :]) + "*" * (most_stars - cell.text.count("*"))
        if bracketed and not cell.text.endswith(")"):
            cell.pad += ")"


def fit(grid: Grid, limit: float, gap: float, measure: Measure) -> list[Grid]:
    """Give each column a width, wrapping text and then splitting the columns into panels to stay in `limit`.

    Widths are counted in digits, and `measure` gives that of a string. Every panel repeats the stub,
    and rows without one are numbered.
    """
    ranges = [_width_range(grid, position, measure) for position in range(len(grid.columns))]
    stub = [0] if grid.has_stub else []

    def fits(positions: list[int]) -> bool:
        return sum(ranges[i][0] + gap for i in stub + positions) - gap <= limit

    rest = list(range(len(stub), len(grid.columns)))
    panels: list[list[int]] = [[]]
    for position in rest:
        if panels[-1] and not fits([*panels[-1], position]):
            panels.append([])
        panels[-1].append(position)
    if len(panels) > 1 and not grid.has_stub:
        return fit(grid.numbered(), limit, gap, measure)
    # Panels of equal size read better than a full one and a stray column.
    size = max(-(-len(rest) // len(panels)), 1)
    even = [rest[start : start + size] for start in range(0, len(rest), size)]
    if even and all(fits(panel) for panel in even):
        panels = even

    fitted = []
    for panel in panels:
        part = grid.select(stub + panel)
        for column, position in zip(part.columns, stub + panel):
            column.width = ranges[position][0]
        wanted = [ranges[position][1] - ranges[position][0] for position in stub + panel]
        # Text is unwrapped before the headers of numbers are, and short text before long.
        for numeric in (False, True):
            waiting = sorted((wanted[i], i) for i, c in enumerate(part.columns) if c.numeric == numeric)
            for served, (extra, i) in enumerate(waiting):
                part.columns[i].width += min(
                    extra, max(limit - part.width(gap), 0) // (len(waiting) - served)
                )
        fitted.append(part)
    return fitted


def _width_range(grid: Grid, position: int, measure: Measure) -> tuple[float, float]:
    """Return the narrowest readable width of a column, and the width at which nothing in it wraps."""
    column = grid.columns[position]
    cells = [row.cells[position] for row in grid.rows]
    numbers = max((measure(cell.text + cell.pad) for cell in cells if cell.is_number), default=1)
    texts = [column.header, *(cell.text for cell in cells if not cell.is_number)]
    share = sum(other.spanner == column.spanner for other in grid.columns)
    words = [word for text in [*texts, column.spanner] for word in text.split()]
    word = max(map(measure, words), default=0)
    whole = max(*map(measure, texts), measure(column.spanner) // share)
    indent = INDENT if position == 0 and any(group.title for group in grid.groups) else 0
    least = max(numbers, min(word, LONG_WORD) if column.numeric else min(whole, NARROWEST_TEXT))
    most = max(least, min(whole, LONG_WORD) if column.numeric else whole)
    return least + indent, most + indent
