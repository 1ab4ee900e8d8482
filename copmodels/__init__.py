"""Copula regression, Bayesian copula SUR quantile regression and copula path analysis."""

from copmodels import copulas, datasets, margins
from copmodels.errors import DataError, FitWarning, FormulaError, InputError, UnsupportedError
from copmodels.models.exploring import describe, select
from copmodels.models.regression import CopulaRegression
from copmodels.models.results import Results
from copmodels.version import __version__

copreg = CopulaRegression.from_formula
load = Results.load

__all__ = [
    "CopulaRegression",
    "DataError",
    "FitWarning",
    "FormulaError",
    "InputError",
    "UnsupportedError",
    "__version__",
    "copreg",
    "copulas",
    "datasets",
    "describe",
    "load",
    "margins",
    "select",
]
