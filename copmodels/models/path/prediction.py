"""Predictions and residuals of a path model, as labelled tables."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from copmodels.arguments import Names, as_list
from copmodels.errors import InputError
from copmodels.fitted.model import FittedModel
from copmodels.formula import DataLike
from copmodels.models.path.conditional import Regression
from copmodels.models.path.fit import PathFit
from copmodels.models.path.specification import PathSpecification
from copmodels.predict.prediction import SUMMARIES, Request
from copmodels.predict.residuals import Compared, residual_frame


def values_of(
    spec: PathSpecification, variables: Sequence[int], new: DataLike | None = None
) -> dict[int, np.ndarray]:
    """Return some variables on new rows, with NaN where they are missing, or on the rows of the fit."""
    sample = spec.sample
    return {j: (sample.outcomes[j] if new is None else sample.outcome(j, new)).values for j in variables}


def predict(
    spec: PathSpecification,
    model: FittedModel,
    new: DataLike | None,
    which: str | None,
    q: float | None,
    given: Names,
    response: Names,
) -> pd.DataFrame:
    """Return a summary of each response's distribution, given its regressors or the variables in `given`."""
    request = Request.read(which, q, SUMMARIES)
    if given is not None and (isinstance(given, dict) or not as_list(given)):
        raise InputError("given lists the variables to predict from. Their values belong in the new rows.")
    known = [] if given is None else list(dict.fromkeys(map(spec.variable, as_list(given))))
    wanted = spec.structure.responses if response is None else list(map(spec.response, as_list(response)))
    if not (wanted := [v for v in wanted if v not in known]):
        raise InputError("Every response is given, so none is left to predict.")
    index = spec.index if new is None else spec.sample.clean(new, []).index
    columns = np.full((len(wanted), len(index)), np.nan)
    for column, v in zip(columns, wanted):
        values = values_of(spec, known or spec.structure.parents[v], new)
        if (complete := ~np.isnan(list(values.values())).any(axis=0)).any():
            column[complete] = request.of(Regression(model, v, {j: x[complete] for j, x in values.items()}))
    return pd.DataFrame(columns.T, index, [spec.responses[v] for v in wanted])


def residuals(fit: PathFit, kind: str) -> pd.DataFrame:
    """Return the residuals of each response, given its regressors."""
    spec, responses = fit.spec, {}
    for v, y in values_of(spec, spec.structure.responses).items():
        fitted = Regression(fit, v, values_of(spec, spec.structure.parents[v]))
        responses[spec.responses[v]] = Compared(
            y, partial(fitted.log_odds, y), partial(Request.of, conditional=fitted)
        )
    return residual_frame(responses, kind, spec.index)
