"""Formulas, data cleaning and design matrices: the only part of the package that knows patsy."""

from copmodels.formula.arrays import frame_from_arrays
from copmodels.formula.cleaning import prepare
from copmodels.formula.constraints import parse_constraint
from copmodels.formula.design import Design
from copmodels.formula.environment import Environment, capture_environment
from copmodels.formula.grammar import Formula, parse_formula
from copmodels.formula.outcomes import Outcome
from copmodels.formula.responses import Response
from copmodels.formula.sample import Sample
from copmodels.formula.smooths import Smooth
from copmodels.formula.source import DataLike
from copmodels.formula.terms import term_codes
from copmodels.formula.tokens import normalise, quote

__all__ = [
    "DataLike",
    "Design",
    "Environment",
    "Formula",
    "Outcome",
    "Response",
    "Sample",
    "Smooth",
    "capture_environment",
    "frame_from_arrays",
    "normalise",
    "parse_constraint",
    "parse_formula",
    "prepare",
    "quote",
    "term_codes",
]
