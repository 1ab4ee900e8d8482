"""One plain document structure, and text, HTML and LaTeX from it."""

from copmodels.reporting.document.exports import Report, Summary, Table

__all__ = ["Report", "Summary", "Table"]
