"""Copula regression, Bayesian copula SUR quantile regression and copula path analysis."""

from copmodels import copulas, datasets, margins
from copmodels.errors import DataError, FitWarning, FormulaError, InputError, UnsupportedError
from copmodels.models.description import describe
from copmodels.models.path.model import PathModel
from copmodels.models.presentation import compare, report
from copmodels.models.regression.model import CopulaRegression
from copmodels.models.regression.selection import select
from copmodels.models.results import Results
from copmodels.models.suqr.model import SUQR
from copmodels.models.suqr.priors import Prior
from copmodels.models.suqr.table import suqr_table
from copmodels.version import __version__

copreg = CopulaRegression.from_formula
suqr = SUQR.from_formula
pathmodel = PathModel.from_formula
load = Results.load

__all__ = [
    "SUQR",
    "CopulaRegression",
    "DataError",
    "FitWarning",
    "FormulaError",
    "InputError",
    "PathModel",
    "Prior",
    "UnsupportedError",
    "__version__",
    "compare",
    "copreg",
    "copulas",
    "datasets",
    "describe",
    "load",
    "margins",
    "pathmodel",
    "report",
    "select",
    "suqr",
    "suqr_table",
]
