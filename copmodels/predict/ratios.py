"""Exponentiated coefficients, under the names that their margins give them."""

import numpy as np
import pandas as pd

from copmodels.engine.predictor import units_of
from copmodels.errors import UnsupportedError
from copmodels.fitted.equations import Equation
from copmodels.fitted.estimands import Differenced, Linear
from copmodels.fitted.keys import Kind, Role
from copmodels.fitted.model import FittedModel
from copmodels.fitted.specification import Specification, variables_of
from copmodels.fitted.uncertainty import Interval, Uncertainty
from copmodels.margins import Weibull
from copmodels.margins.base import Margin, Ratio
from copmodels.numerics.quadrature import slices
from copmodels.predict.averages import ESTIMATE_COLUMNS, exponentiated

# Ratios that claim to hold at every time or quantile. One of means or medians holds whatever the shape.
THROUGHOUT = ("time ratio", "quantile ratio", "hazard ratio", "odds ratio")
# Ratios whose intervals are found together.
AT_ONCE = 200


def _ratio_of(spec: Specification, equation: Equation) -> Ratio | None:
    if equation.role is Role.DEPENDENCE:
        return None
    if equation.role is Role.SHAPE:
        return Margin.ratios.get(equation.parameter.link)
    response = spec.coded[equation.position]
    ratio = response.margin.core.ratios.get(response.margin.options["link"])
    is_censored = response.outcome.lower is not None
    return ratio._replace(name=ratio.if_censored) if ratio and ratio.if_censored and is_censored else ratio


def _holds_throughout(spec: Specification, location: Equation) -> bool:
    ratio, support = _ratio_of(spec, location), spec.margins[location.position].core.support
    # Of a share or a count, the odds are those of a mean or of one quantile.
    return ratio is not None and ratio.name in THROUGHOUT and support.high == np.inf and not support.discrete


def _steady_slopes(spec: Specification, equation: Equation) -> list[int]:
    """Return an equation's slopes, bar those whose ratio a shape makes change along the distribution."""
    design, steady = equation.design, np.array([key.kind is Kind.SLOPE for key in equation.keys], bool)
    if equation.role is Role.LOCATION and _holds_throughout(spec, equation):
        count = len(spec.margins[equation.position].core.parameters)
        in_shape = set(variables_of(spec.of_response(equation.position)[1:count]))
        for term in design.side.terms:
            if any(in_shape.intersection(design.factor(code).variables) for code in term):
                steady[design.terms[":".join(term)]] = False
    return (equation.columns.start + np.flatnonzero(steady)).tolist()


def ratios(model: FittedModel, uncertainty: Uncertainty, alpha: float) -> pd.DataFrame:
    """Return an estimate table of each slope that is the log of a ratio, with the kind of ``ratio``."""
    spec = model.spec
    found = [
        (place, ratio)
        for equation in spec.equations
        if (ratio := _ratio_of(spec, equation))
        for place in _steady_slopes(spec, equation)
    ]
    if not found:
        raise UnsupportedError(
            "No slope of this model is the log of a ratio, as those under a logit or a log link are. A "
            "variable that is also in a margin's shape has no one ratio of times or hazards.",
            "get_margeff() gives effects on the responses' own scales.",
        )
    places, signs = [place for place, _ in found], np.array([ratio.sign for _, ratio in found])
    rows = spec.coordinates.transform[places] * signs[:, None]
    rows, runs = rows if isinstance(rows, np.ndarray) else rows.tocsr(), slices(len(places), AT_ONCE)
    logs = Interval.joined([uncertainty.interval(Linear.of_rows(rows[run]), alpha) for run in runs])
    frame = exponentiated(logs).frame([spec.names[place] for place in places], ESTIMATE_COLUMNS)
    return frame.assign(ratio=[ratio.name for _, ratio in found])


def hazard_ratios(model: FittedModel, uncertainty: Uncertainty, alpha: float) -> pd.DataFrame:
    """Return the `ratios` that are of hazards, with those of each Weibull margin whose shape is constant."""
    spec, frames = model.spec, []
    for j, margin in enumerate(spec.margins):
        location, *others = spec.of_response(j)
        places = _steady_slopes(spec, location)
        names, ratio = [spec.names[place] for place in places], _ratio_of(spec, location)
        if not places or ratio is None:
            continue
        if ratio.name == "hazard ratio":
            frames.append(ratios(model, uncertainty, alpha).loc[names])
        elif isinstance(margin, Weibull) and others[0].design.is_constant:
            columns = [
                *range(location.columns.start, location.columns.start + len(location.design.names)),
                others[0].columns.start,
            ]

            def logs(coefs: np.ndarray, places: list[int] = places, shape: int = columns[-1]) -> np.ndarray:
                named = spec.coordinates.named(coefs)
                return -named[:, places] * np.exp(named[:, [shape]])

            estimand = Differenced(logs, columns, units_of(spec.likelihood.predictors)[columns])
            found = exponentiated(uncertainty.interval(estimand, alpha))
            frames.append(found.frame(names, ESTIMATE_COLUMNS).assign(ratio="hazard ratio"))
    if not frames:
        raise UnsupportedError(
            "No slope of this model has proportional hazards.",
            "Use the margin 'spline_ph', or 'weibull' with a constant shape. survival(which='hazard') gives "
            "the hazards of any margin.",
        )
    return pd.concat(frames)
