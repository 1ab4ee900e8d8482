"""Where results pickled in format 1 find their class."""

from copmodels.models.path.results import PathResults

__all__ = ["PathResults"]
