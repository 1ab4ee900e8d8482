"""Exponentiated coefficients, under the names that their margins give them."""

import numpy as np
import pandas as pd

from copmodels.errors import UnsupportedError
from copmodels.fitted.equations import Equation
from copmodels.fitted.estimands import Linear
from copmodels.fitted.keys import Kind, Role
from copmodels.fitted.model import FittedModel
from copmodels.fitted.specification import Specification
from copmodels.fitted.uncertainty import Uncertainty
from copmodels.margins.base import Margin, Ratio
from copmodels.predict.averages import ESTIMATE_COLUMNS, exponentiated


def _ratio_of(spec: Specification, equation: Equation) -> Ratio | None:
    if equation.role is Role.DEPENDENCE:
        return None
    if equation.role is Role.SHAPE:
        return Margin.ratios.get(equation.parameter.link)
    response = spec.coded[equation.position]
    ratio = response.margin.core.ratios.get(response.margin.options["link"])
    is_censored = response.outcome.lower is not None
    return ratio._replace(name=ratio.if_censored) if ratio and ratio.if_censored and is_censored else ratio


def ratios(model: FittedModel, uncertainty: Uncertainty, alpha: float) -> pd.DataFrame:
    """Return an estimate table of each slope that is the log of a ratio, with the kind of ``ratio``."""
    spec = model.spec
    found = [
        (equation.columns.start + i, ratio)
        for equation in spec.equations
        if (ratio := _ratio_of(spec, equation))
        for i, key in enumerate(equation.keys)
        if key.kind is Kind.SLOPE
    ]
    if not found:
        raise UnsupportedError(
            "No slope of this model is the log of a ratio, as those under a logit or a log link are.",
            "get_margeff() gives effects on the responses' own scales.",
        )
    places, signs = [place for place, _ in found], np.array([ratio.sign for _, ratio in found])
    logs = uncertainty.interval(Linear(signs[:, None] * spec.coordinates.transform[places]), alpha)
    frame = exponentiated(logs).frame([spec.names[place] for place in places], ESTIMATE_COLUMNS)
    return frame.assign(ratio=[ratio.name for _, ratio in found])
