"""Copula regression."""

from copmodels.models.regression.model import CopulaRegression, CopulaRegressionResults

__all__ = ["CopulaRegression", "CopulaRegressionResults"]
