"""LaTeX from a document."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import jinja2

from copmodels.reporting.document import equations, latex_text
from copmodels.reporting.document.blocks import Content, Equations, Tabular
from copmodels.reporting.document.figure_files import FigureFiles
from copmodels.reporting.document.outline import outline
from copmodels.reporting.document.panels import Panel, Setting, fitted_panels
from copmodels.reporting.document.templating import new_environment, render_template

# In points: the lines of the shipped preamble, and the narrower ones of a plain article, for fragments.
_REPORT_WIDTH, _FRAGMENT_WIDTH = 466, 345
_DIGIT_WIDTHS = {9: 4.63, 8: 4.26}  # By font size.
_LEAST_SHARE = 0.6  # Notes are as wide as the table, so a narrow one is stretched.


class Raw(str):
    """LaTeX that a template prints as it is. Every other value is escaped."""


@dataclass
class LatexPanel(Panel):
    """A panel that gives its lengths in LaTeX."""

    def span(self, positions: list[int] | None = None) -> Raw:
        """Return the length that these columns, or all, cover."""
        return Raw(f"{self.length(positions):.2f}pt")


def render(document: Content, standalone: bool, beside: Path | None = None) -> str:
    """Return `document` as LaTeX. If it is to be saved as `beside`, write its figures next to that path."""
    entries = outline(document)
    limit = _REPORT_WIDTH if standalone else _FRAGMENT_WIDTH
    figures = FigureFiles(beside, "pdf")
    source = render_template(
        _environment,
        "document.tex.j2" if standalone else "fragment.tex.j2",
        document,
        entries,
        panels_of=partial(_panels, digits=document.digits, limit=limit),
        file_of=lambda entry: Raw(figures.address(entry)),
    )
    figures.write(entries)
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


def _panels(table: Tabular, digits: int, limit: float) -> list[LatexPanel]:
    setting = Setting(limit, _LEAST_SHARE, _DIGIT_WIDTHS, latex_text.width)
    return [LatexPanel(**vars(panel)) for panel in fitted_panels(table, digits, setting)]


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
