"""LaTeX from a document."""

import math
import zlib
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import jinja2

from copmodels.errors import InputError
from copmodels.files import replacing
from copmodels.reporting.document import equations, latex_text
from copmodels.reporting.document.blocks import Content, Equations, Figure, Tabular
from copmodels.reporting.document.grid import Grid, build_grid, fit
from copmodels.reporting.document.outline import Entry, flatten, outline, slug
from copmodels.reporting.document.templating import new_environment, render_template

# In points: the lines of the shipped preamble, and the narrower ones of a plain article, for fragments.
_REPORT_WIDTH, _FRAGMENT_WIDTH = 466, 345
_DIGIT_WIDTHS = {9: 4.63, 8: 4.26}  # By font size.
_GAP = 2
_LINES_KEPT_TOGETHER = 30


class Raw(str):
    """LaTeX that a template prints as it is. Every other value is escaped."""


@dataclass
class Panel:
    """A grid that fits the line, with its lengths in points. A `long` one may break across pages."""

    grid: Grid
    size: int
    widths: list[float]
    gap: float
    long: bool

    def span(self, positions: Sequence[int] | None = None) -> Raw:
        """Return the length that these columns, or all, cover."""
        widths = self.widths if positions is None else [self.widths[i] for i in positions]
        return Raw(f"{sum(widths) + self.gap * (len(widths) - 1):.2f}pt")


def render(document: Content, standalone: bool, beside: Path | None = None) -> str:
    """Return `document` as LaTeX. If it is to be saved as `beside`, write its figures next to that path."""
    entries = outline(document)
    limit = _REPORT_WIDTH if standalone else _FRAGMENT_WIDTH
    figures = {entry.anchor: entry.block for entry in flatten(entries) if isinstance(entry.block, Figure)}
    folder = _figure_folder(beside) if beside else None
    source = render_template(
        _environment,
        "document.tex.j2" if standalone else "fragment.tex.j2",
        document,
        entries,
        panels_of=partial(_panels, digits=document.digits, limit=limit),
        file_of=partial(_figure_file, folder),
    )
    if folder and figures:
        _write_figures(figures, folder)
    return source


def _environment(templates: Path | None) -> jinja2.Environment:
    environment = new_environment(
        templates,
        # Jinja's usual delimiters all occur in LaTeX.
        block_start_string="<%",
        block_end_string="%>",
        variable_start_string="<<",
        variable_end_string=">>",
        comment_start_string="<#",
        comment_end_string="#>",
        finalize=lambda value: value if isinstance(value, Raw) else latex_text.escape(value),
    )
    environment.filters.update(
        raw=Raw,
        number=lambda text: Raw(latex_text.number(text)),
        equation_rows=_equation_rows,
        bookmark=lambda text: Raw("".join(c if c.isalnum() else _bookmark_symbol(c) for c in text)),
    )
    return environment


def _bookmark_symbol(character: str) -> str:
    # PDF bookmarks take any letter as it is, but no mathematics or boxes.
    return latex_text.escape(character) if character.isascii() else " "


def _panels(table: Tabular, digits: int, limit: float) -> list[Panel]:
    grid = build_grid(table, digits)
    size = 9 if len(fit(grid, limit / _DIGIT_WIDTHS[9], _GAP, latex_text.width)) == 1 else 8
    digit = _DIGIT_WIDTHS[size]
    panels = []
    for part in fit(grid, limit / digit, _GAP, latex_text.width):
        # Notes are as wide as the table, so a narrow one is stretched.
        stretch = max(0.6 * limit - part.width(_GAP) * digit, 0) / len(part.columns)
        widths = [column.width * digit + stretch for column in part.columns]
        lines = len(part.groups) + sum(latex_text.width(note) // part.width(_GAP) for note in table.notes)
        for row in part.rows:
            lines += max(math.ceil(latex_text.width(c.text) * digit / w) for c, w in zip(row.cells, widths))
        panels.append(Panel(part, size, widths, _GAP * digit, long=lines > _LINES_KEPT_TOGETHER))
    return panels


def _equation_rows(block: Equations) -> list[tuple[Raw, Raw]]:
    """Return each line's left side, and the rest as terms between which it may break."""
    rows = []
    for line in map(equations.parse, block.lines):
        relation = latex_text.math([equations.Token("symbol", line.relation)]) if line.relation else ""
        first, *others = map(latex_text.math, equations.terms(line.right))
        # Empty groups keep the space beside a leading sign or a final comma.
        terms = [f"${{}}{term}{{}}$" for term in (f"{relation} {first}", *others)]
        rows.append((Raw(f"${latex_text.math(line.left)}{{}}$"), Raw(r"\allowbreak".join(terms))))
    return rows


def _figure_folder(path: Path) -> Path:
    """Return a folder whose name LaTeX can read, and which no other report's name leads to."""
    safe = "_".join(map(slug, path.stem.split("_")))
    if safe != path.stem:
        safe = f"{safe}-{zlib.crc32(path.stem.encode(errors='replace')):08x}".lstrip("-")
    return path.with_name(f"{safe}-figures")


def _figure_file(folder: Path | None, entry: Entry) -> Raw:
    return Raw(f"{folder.name}/{entry.anchor}.pdf" if folder else "")


def _write_figures(figures: dict[str, Figure], folder: Path) -> None:
    from copmodels.reporting.plotting.style import figure_bytes

    # All are drawn before any is written, so that a failure leaves an older report's figures as they were.
    contents = {anchor: figure_bytes(block.figure, "pdf") for anchor, block in figures.items()}
    if folder.exists() and not folder.is_dir():
        raise InputError(f"The figures belong in {str(folder)!r}, but that is a file. Choose another name.")
    folder.mkdir(exist_ok=True)
    with ExitStack() as files:
        for anchor, content in contents.items():
            files.enter_context(replacing(folder / f"{anchor}.pdf")).write_bytes(content)
