"""Tables, summaries and reports: blocks that export themselves.

The renderers are imported on first use, which keeps Jinja and Matplotlib out of ``import copmodels``.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path

import pandas as pd

from copmodels.calls import checked_methods
from copmodels.errors import InputError
from copmodels.files import PathLike, replacing
from copmodels.reporting.document.blocks import Content, Tabular, unused, walk


@checked_methods
class Exportable:
    """What tables, summaries and reports share: three outputs, and display at a prompt or in a notebook."""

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
                from copmodels.reporting.document import latex

                content = latex.render(self._as_document(), isinstance(self, Report), beside=target)
            elif suffix == ".txt":
                content = self.to_text() + "\n"
            else:
                from copmodels.reporting.document import html

                content = html.render(self._as_document(), page=True)
            scratch.write_text(content, encoding="utf-8", newline="\n")
        return target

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
    """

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


class Document(Exportable, Content):
    """The base of `Report` and `Summary`."""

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
