"""Where results pickled in format 1 find their class."""

from copmodels.models.suqr.results import SUQRResults

__all__ = ["SUQRResults"]
