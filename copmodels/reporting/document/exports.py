"""Tables, summaries and reports: blocks that export themselves.

The renderers are imported on first use, which keeps their libraries out of ``import copmodels``.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from copmodels.calls import checked_call, checked_methods
from copmodels.errors import InputError
from copmodels.files import PathLike, replacing
from copmodels.reporting.document.blocks import Block, Content, Section, Tabular, unused, walk
from copmodels.reporting.document.stars import LEVELS, checked_levels, legend, pvalues_of

_DOCUMENT_FORMATS = (".docx", ".html", ".md", ".tex", ".txt")
_DATA_FORMATS = (".csv", ".xlsx")


@checked_methods
class Exportable:
    """What tables, summaries and reports share: their outputs, and display at a prompt or in a notebook."""

    _formats: ClassVar[tuple[str, ...]] = _DOCUMENT_FORMATS

    def to_text(self) -> str:
        """Return plain text, at most 100 columns wide. A figure is replaced by its caption and alt text."""
        from copmodels.reporting.document import text

        return text.render(self._as_document())

    def to_html(self) -> str:
        """Return HTML that needs no other file: a page for a report, and otherwise a fragment."""
        from copmodels.reporting.document import html

        return html.render(self._as_document(), page=isinstance(self, Report))

    def to_latex(self) -> str:
        """Return LaTeX: a whole document for a report, and otherwise a fragment.

        A fragment's first line names the packages it needs. No file is written, so a frame with its alt text
        stands in for each figure; `save` includes the figures. A character that pdflatex cannot set, such as
        Chinese or Cyrillic, appears as its code point: ``[U+6C34]``.
        """
        from copmodels.reporting.document import latex

        return latex.render(self._as_document(), standalone=isinstance(self, Report))

    def to_markdown(self) -> str:
        """Return GitHub-flavoured Markdown. Alt text stands in for each figure; `save` includes them."""
        from copmodels.reporting.document import markdown

        return markdown.render(self._as_document())

    def save(self, path: PathLike) -> Path:
        """Write the format that the extension names, and return the path.

        Parameters
        ----------
        path : str or path
            Ends in ``.docx``, ``.html``, ``.md``, ``.tex`` or ``.txt``, or for a table also in ``.csv`` or
            ``.xlsx``. The figures of ``name.tex`` and ``name.md`` go into the folder ``name-figures`` beside
            it, from which nothing is ever deleted. If the export fails, an older file stays whole.
        """
        target = Path(path).expanduser()
        suffix = ".html" if target.suffix.lower() == ".htm" else target.suffix.lower()
        if suffix not in self._formats:
            if suffix in _DATA_FORMATS:
                raise InputError(f"A {suffix} file holds one table.", "Pick one from .tables, and save that.")
            choices = f"{', '.join(self._formats[:-1])} or {self._formats[-1]}"
            raise InputError(f"Cannot tell the format of {str(path)!r}.", f"End it in {choices}.")
        with replacing(target) as scratch:
            self._write(suffix, scratch, target)
        return target

    def _write(self, suffix: str, scratch: Path, target: Path) -> None:
        """Write to `scratch` what is to become the file `target`."""
        document = self._as_document()
        if suffix == ".docx":
            from copmodels.reporting.document import word

            return word.write(document, scratch)
        if suffix == ".tex":
            from copmodels.reporting.document import latex

            content = latex.render(document, isinstance(self, Report), beside=target)
        elif suffix == ".md":
            from copmodels.reporting.document import markdown

            content = markdown.render(document, beside=target)
        elif suffix == ".txt":
            content = self.to_text() + "\n"
        else:
            from copmodels.reporting.document import html

            content = html.render(document, page=True)
        scratch.write_text(content, encoding="utf-8", newline="\n")

    def _as_document(self) -> Document:
        raise NotImplementedError

    def _repr_html_(self) -> str:
        from copmodels.reporting.document import html

        return html.render(self._as_document(), page=False)

    def __repr__(self) -> str:
        return self.to_text()


class Table(Exportable, Tabular):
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
    intervals : pair of DataFrames, optional
        Lower and upper ends, shaped as `errors`; printed under the values if there are no `errors`.
    pvalues : DataFrame, optional
        Shaped as `errors`. Without it, a column ``pvalue`` tests the column ``estimate``.
    stars : sequence of float
        The thresholds that `with_stars` sets.
    """

    _formats = _DOCUMENT_FORMATS + _DATA_FORMATS

    @checked_call
    def with_stars(self, levels: Sequence[float] = LEVELS) -> Self:
        """Return the table with stars on its tested estimates, and a note that explains them.

        Parameters
        ----------
        levels : list of float
            An estimate gets a star for each of these that its p-value is under, before any rounding.
        """
        thresholds = checked_levels(levels)
        if np.isnan(pvalues_of(self)).all():
            return self
        notes = [note for note in self.notes if note != legend(self.stars)]
        return replace(self, stars=thresholds, notes=[*notes, legend(thresholds)])

    def to_frame(self) -> pd.DataFrame:
        """Return the unrounded values.

        With `errors`, a last level of the index tells "estimate" from "se"; with `intervals` alone, from
        "lower" and "upper". The rows of `footer` follow.
        """
        frame = self.frame.copy()
        if self.beneath:
            parts = {"estimate": frame, **self.beneath}
            order = np.arange(len(parts) * len(frame)).reshape(len(parts), -1).T.ravel()
            stacked = pd.concat(parts).iloc[order]
            frame = stacked.reorder_levels([*range(1, stacked.index.nlevels), 0])
        if self.footer is None:
            return frame
        blanks = [""] * (frame.index.nlevels - 1)
        labels: list[Hashable] = [(label, *blanks) if blanks else label for label in self.footer.index]
        index = pd.Index(labels).set_names(frame.index.names)
        return pd.concat([frame, self.footer.set_axis(index)]) if labels else frame

    def _write(self, suffix: str, scratch: Path, target: Path) -> None:
        if suffix == ".csv":
            from copmodels.reporting.document import records

            # Without the byte-order mark, Excel takes the file for a local code page.
            scratch.write_text(records.to_csv(self), encoding="utf-8-sig", newline="")
        elif suffix == ".xlsx":
            from copmodels.reporting.document import workbook

            workbook.write(self, scratch)
        else:
            super()._write(suffix, scratch, target)

    def _as_document(self) -> Document:
        return Summary("", [self])


class Document(Exportable, Content):
    """The base of `Report` and `Summary`."""

    @checked_call
    def with_stars(self, levels: Sequence[float] = LEVELS) -> Self:
        """Return the document with `Table.with_stars` applied to each of its tables."""

        def starred(block: Block) -> Block:
            if isinstance(block, Section):
                return replace(block, blocks=list(map(starred, block.blocks)))
            return block.with_stars(levels) if isinstance(block, Table) else block

        return replace(self, blocks=list(map(starred, self.blocks)))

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

    numbered = True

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
