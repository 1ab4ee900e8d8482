"""Copula path analysis."""

from copmodels.models.path.model import PathModel

__all__ = ["PathModel"]
