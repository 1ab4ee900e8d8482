"""Copula regression."""

from copmodels.models.regression.model import CopulaRegression
from copmodels.models.regression.results import CopulaRegressionResults

__all__ = ["CopulaRegression", "CopulaRegressionResults"]
