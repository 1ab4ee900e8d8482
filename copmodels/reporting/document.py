"""The plain structure from which text, HTML and LaTeX are rendered.

Every string in a block is literal text: the renderers escape it. They are imported on first use, which keeps
Jinja and Matplotlib out of ``import copmodels``.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from copmodels.errors import InputError, choose
from copmodels.files import PathLike, replacing
from copmodels.reporting.numbers import DIGITS, FORMATS, check_digits

if TYPE_CHECKING:
    import matplotlib.figure


class Exportable:
    """What tables, summaries and reports share: three outputs, and display at a prompt or in a notebook."""

    def to_text(self) -> str:
        """Return plain text, at most 100 columns wide. A figure is replaced by its caption and alt text."""
        from copmodels.reporting import text

        return text.render(self._as_document())

    def to_html(self) -> str:
        """Return HTML that needs no other file: a page for a report, and otherwise a fragment."""
        from copmodels.reporting import html

        return html.render(self._as_document(), page=isinstance(self, Report))

    def to_latex(self) -> str:
        """Return LaTeX: a whole document for a report, and otherwise a fragment.

        A fragment's first line names the packages it needs. No file is written, so a frame with its alt text
        stands in for each figure; `save` includes the figures. A character that pdflatex cannot set, such as
        Chinese or Cyrillic, appears as its code point: ``[U+6C34]``.
        """
        from copmodels.reporting import latex

        return latex.render(self._as_document(), standalone=isinstance(self, Report))

    def save(self, path: PathLike) -> Path:
        """Write the format that the extension names, and return the path.

        Parameters
        ----------
        path : str or path
            Ends in ``.html``, ``.tex`` or ``.txt``. The figures of ``name.tex`` go as PDF files into the
            folder ``name-figures`` beside it, from which nothing is ever deleted. If the export fails, an
            older file stays whole.
        """
        target = Path(path).expanduser()
        suffix = target.suffix.lower()
        if suffix not in (".html", ".htm", ".tex", ".txt"):
            raise InputError(f"Cannot tell the format of {str(path)!r}. End it in .html, .tex or .txt.")
        with replacing(target) as scratch:
            if suffix == ".tex":
                from copmodels.reporting import latex

                content = latex.render(self._as_document(), isinstance(self, Report), beside=target)
            elif suffix == ".txt":
                content = self.to_text() + "\n"
            else:
                from copmodels.reporting import html

                content = html.render(self._as_document(), page=True)
            scratch.write_text(content, encoding="utf-8", newline="\n")
        return target

    def _as_document(self) -> Document:
        raise NotImplementedError

    def _repr_html_(self) -> str:
        from copmodels.reporting import html

        return html.render(self._as_document(), page=False)

    def __repr__(self) -> str:
        return self.to_text()


@dataclass(frozen=True, repr=False, eq=False)
class Table(Exportable):
    """Raw numbers and text, with what is needed to print them.

    Parameters
    ----------
    frame : DataFrame
        The index is the stub column, hidden if it is an unnamed RangeIndex. The first level of a MultiIndex
        makes groups of rows or, on the columns, headers that span several.
    title : str
    notes : sequence of str
        Printed under the table.
    formats : mapping
        From a column, or a row of `footer`, to "number", "pvalue", "integer", "percent" (of a fraction) or
        "text". By default the type of each value decides, and a column named ``pvalue`` holds p-values.
    name : str
        The key in `Report.tables` and the label in LaTeX. The title serves if it is empty.
    headers : mapping
        From a column to its header. Standard keys such as ``se`` have one already.
    errors : DataFrame, optional
        With the rows and columns of `frame`; printed in parentheses under its values.
    footer : DataFrame, optional
        With the columns of `frame`; rows such as fit statistics, printed under a rule.
    digits : int, optional
        Decimal places. By default those of the report, or 3.
    """

    frame: pd.DataFrame
    title: str
    notes: Sequence[str] = ()
    formats: Mapping[Any, str] = field(default_factory=dict)
    name: str = ""
    _: KW_ONLY
    headers: Mapping[Any, str] = field(default_factory=dict)
    errors: pd.DataFrame | None = None
    footer: pd.DataFrame | None = None
    digits: int | None = None

    def __post_init__(self) -> None:
        formats = {key: choose("format", kind, FORMATS) for key, kind in self.formats.items()}
        object.__setattr__(self, "formats", formats)
        object.__setattr__(self, "notes", (self.notes,) if isinstance(self.notes, str) else tuple(self.notes))
        if self.errors is not None:
            object.__setattr__(self, "errors", self.errors.reindex_like(self.frame))
        if self.footer is not None:
            object.__setattr__(self, "footer", self.footer.reindex(columns=self.frame.columns))
        if self.digits is not None:
            check_digits(self.digits)

    def to_frame(self) -> pd.DataFrame:
        """Return the unrounded values.

        With `errors`, a last level of the index tells "estimate" from "se". The rows of `footer` follow.
        """
        frame = self.frame.copy()
        if self.errors is not None:
            both = pd.concat({"estimate": frame, "se": self.errors})
            both = both.iloc[[row + half for row in range(len(frame)) for half in (0, len(frame))]]
            frame = both.reorder_levels([*range(1, both.index.nlevels), 0])
        if self.footer is None:
            return frame
        blanks = [""] * (frame.index.nlevels - 1)
        labels: list[Hashable] = [(label, *blanks) if blanks else label for label in self.footer.index]
        index = pd.Index(labels).set_names(frame.index.names)
        return pd.concat([frame, self.footer.set_axis(index)]) if labels else frame

    def _as_document(self) -> Document:
        return Summary("", [self])


@dataclass(frozen=True)
class Facts:
    """Labelled values, set in two columns where they fit. Numbers are rounded as in tables."""

    pairs: Mapping[str, object]
    title: str = ""


@dataclass(frozen=True)
class Paragraph:
    """Running text."""

    text: str


@dataclass(frozen=True)
class Notice:
    """A warning that the reader should not miss. The renderers put the word "Warning" before it."""

    text: str


@dataclass(frozen=True)
class Code:
    """A formula or other code, printed verbatim and wrapped."""

    text: str


@dataclass(frozen=True)
class Equations:
    """Lines of mathematics, aligned at their first ``=`` or ``~`` and wrapped at spaces.

    Write symbols in Unicode. A lone letter is a variable, in italics, and a longer word is upright. ``_``
    and ``^`` lower and raise one character, or a group in braces. Pass users' text through `name`.

    Examples
    --------
    >>> y, x = Equations.name("water"), Equations.name("log(life_exp)")
    >>> model = Equations([f"{y} ~ Normal(μ_1, σ^2)", f"μ_1 = β_{{10}} + β_{{11}} {x}"])
    """

    lines: Sequence[str]

    @staticmethod
    def name(text: object) -> str:
        """Return `text` quoted, so that it appears literally in a line."""
        return "`" + str(text).replace("`", "``") + "`"


@dataclass(frozen=True)
class Figure:
    """A Matplotlib figure with its caption, its description for those who cannot see it, and a file name."""

    figure: matplotlib.figure.Figure
    caption: str
    alt: str
    name: str = ""


@dataclass(frozen=True)
class Section:
    """Blocks under a heading. A section may hold sections, but those may not."""

    title: str
    blocks: Sequence[Block]

    def __post_init__(self) -> None:
        inner = [block for part in self.blocks if isinstance(part, Section) for block in part.blocks]
        if any(isinstance(block, Section) for block in inner):
            raise InputError(f"Section {self.title!r} is nested too deeply. Sections may nest once.")


Block = Table | Facts | Paragraph | Notice | Code | Equations | Figure | Section


def walk(blocks: Sequence[Block]) -> Iterator[Block]:
    """Yield every block in reading order, each section before its contents."""
    for block in blocks:
        yield block
        if isinstance(block, Section):
            yield from walk(block.blocks)


@dataclass(repr=False, eq=False)
class Document(Exportable):
    """A title and blocks: the base of `Report` and `Summary`."""

    title: str
    blocks: Sequence[Block]
    digits: int = DIGITS
    templates: PathLike | None = None

    def __post_init__(self) -> None:
        check_digits(self.digits)
        for block in walk(self.blocks):
            if not isinstance(block, Block):
                raise InputError(f"A {type(block).__name__} is not a block. Use Table, Paragraph or Figure.")
        if self.templates is not None and not Path(self.templates).expanduser().is_dir():
            raise InputError(f"templates must be a folder, and {str(self.templates)!r} is not one.")

    def _tables(self) -> list[Table]:
        tables = (block for block in walk(self.blocks) if isinstance(block, Table))
        return [replace(table, digits=self.digits) if table.digits is None else table for table in tables]

    def _as_document(self) -> Document:
        return self


class Report(Document):
    """A whole document, with contents and numbered sections, tables and figures.

    Parameters
    ----------
    title : str
    blocks : sequence of blocks
    digits : int
        Decimal places.
    templates : str or path, optional
        A folder whose files replace those of the same name in ``copmodels/templates``.
    """

    @property
    def tables(self) -> dict[str, Table]:
        """The tables by name. A repeated name gets ``-2``, ``-3`` and so on."""
        named: dict[str, Table] = {}
        for table in self._tables():
            named[unused(table.name or table.title, named)] = table
        return named


class Summary(Document):
    """A compact account of a fit, as in statsmodels. It takes the arguments of `Report`."""

    @property
    def tables(self) -> list[Table]:
        """The tables, in order."""
        return self._tables()

    as_text = Exportable.to_text
    as_html = Exportable.to_html
    as_latex = Exportable.to_latex


def unused(name: str, taken: Mapping[str, object] | set[str]) -> str:
    """Return `name`, with a number after it if it is taken."""
    candidate, count = name, 1
    while candidate in taken:
        count += 1
        candidate = f"{name}-{count}"
    return candidate
