"""One plain document structure, and every output format from it."""

from copmodels.reporting.document.exports import Report, Summary, Table

__all__ = ["Report", "Summary", "Table"]
