"""A DataFrame that carries its title and notes."""

from collections.abc import Sequence
from textwrap import fill
from typing import Any, Self

import pandas as pd

from copmodels.reporting.document import Table

MOST_COLUMNS = 30


class WideFrame(pd.DataFrame):
    """A DataFrame whose columns wrap in a terminal, where pandas would drop the middle ones."""

    @property
    def _constructor(self) -> type["WideFrame"]:
        return WideFrame

    def __repr__(self) -> str:
        with pd.option_context("display.max_columns", MOST_COLUMNS, "display.max_colwidth", None):
            return super().__repr__()


class ResultFrame(WideFrame):
    """A table of results. It prints its notes, and `summary` gives it ready to export."""

    _metadata = ["title", "notes"]
    title: str = ""
    notes: Sequence[str] = ()

    @classmethod
    def of(cls, frame: pd.DataFrame, title: str, notes: Sequence[str] = ()) -> Self:
        """Wrap a frame. Its ``attrs["notes"]`` follow `notes`."""
        result = cls(frame)
        result.attrs, result.title, result.notes = frame.attrs, title, (*notes, *frame.attrs.get("notes", ()))
        return result

    def summary_frame(self) -> pd.DataFrame:
        """Return the plain DataFrame."""
        return pd.DataFrame(self)

    def summary(self) -> Table:
        """Return a formatted table, with ``to_latex``, ``to_html`` and ``save``."""
        formats = {column: "pvalue" for column in self.columns if str(column).endswith("pvalue")}
        return Table(self.summary_frame(), self.title, self.notes, formats)

    def to_latex(self, buf: Any = None, **options: Any) -> str | None:
        """Return pandas' table, with its text escaped unless ``escape=`` is given. It needs booktabs.

        ``summary().to_latex()`` gives the formatted table, with its title and notes.
        """
        from copmodels.reporting.document.latex_text import escape

        def literal(value: object) -> object:
            # LaTeX's default encoding has a straight quote in its typewriter font alone.
            return (
                escape(value).replace(r"\textquotedbl{}", r'\texttt{"}') if isinstance(value, str) else value
            )

        frame = self.summary_frame()
        if "escape" in options:
            return frame.to_latex(buf, **options)
        if (columns := options.pop("columns", None)) is not None:
            frame = frame[list(columns)]
        if isinstance(formatters := options.get("formatters"), dict):
            options["formatters"] = {literal(name): formatter for name, formatter in formatters.items()}
        frame = frame.map(literal).rename(index=literal, columns=literal)
        frame = frame.rename_axis(index=literal, columns=literal)
        return frame.to_latex(buf, **{"escape": False, "multirow": False} | options)

    def __repr__(self) -> str:
        return "\n".join([super().__repr__(), *(fill(note, 100) for note in self.notes)])

    def _repr_html_(self) -> str | None:
        return self.summary()._repr_html_() if len(self) <= 100 else super()._repr_html_()
