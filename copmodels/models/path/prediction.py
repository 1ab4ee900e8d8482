"""Predictions and residuals of a path model, as labelled tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from copmodels.arguments import checked_level
from copmodels.errors import InputError, choose
from copmodels.inference.diagnostics import SCALES
from copmodels.models.path.conditioning import regression
from copmodels.models.path.fit import PathFit


def values_of(fit: PathFit, variables: Sequence[int], new: Any = None) -> dict[int, np.ndarray]:
    """Return some variables on new rows, with NaN where they are missing, or on the rows of the fit."""
    sample = fit.spec.sample
    return {j: (sample.outcomes[j] if new is None else sample.outcome(j, new)).values for j in variables}


def as_list(names: Any) -> list[Any]:
    """Return one name, or several, as a list."""
    return list(names) if pd.api.types.is_list_like(names) else [names]


def predict(
    fit: PathFit, new: Any, which: str | None, q: float | None, given: Any, response: Any
) -> pd.DataFrame:
    """Return a summary of each response's distribution, given its regressors or the variables in `given`."""
    spec = fit.spec
    default = "mean" if q is None else "quantile"
    which = choose("value of which", which or default, ("mean", "variance", "quantile", "median"))
    if q is not None and which != "quantile":
        raise InputError(f"q is the level of a quantile, so it does not go with which={which!r}.")
    level = 0.5 if q is None else checked_level(q)
    if given is not None and (isinstance(given, dict) or not as_list(given)):
        raise InputError("given lists the variables to predict from. Their values belong in the new rows.")
    known = [] if given is None else list(dict.fromkeys(map(spec.variable, as_list(given))))
    wanted = spec.structure.responses if response is None else list(map(spec.response, as_list(response)))
    if not (wanted := [v for v in wanted if v not in known]):
        raise InputError("Every response is given, so none is left to predict.")
    index = spec.index if new is None else spec.sample.clean(new, []).index
    columns = np.full((len(wanted), len(index)), np.nan)
    for column, v in zip(columns, wanted):
        values = values_of(fit, known or spec.structure.parents[v], new)
        if (complete := ~np.isnan(list(values.values())).any(axis=0)).any():
            law = regression(fit, v, {j: x[complete] for j, x in values.items()})
            column[complete] = getattr(law, which)() if which in ("mean", "variance") else law.quantile(level)
    return pd.DataFrame(columns.T, index, [spec.responses[v] for v in wanted])


def residuals(fit: PathFit, kind: str) -> pd.DataFrame:
    """Return the residuals of each response, given its regressors."""
    spec, columns = fit.spec, {}
    kind = choose("kind of residual", kind, [*SCALES, "pearson", "response"])
    for v, y in values_of(fit, spec.structure.responses).items():
        law = regression(fit, v, values_of(fit, spec.structure.parents[v]))
        if kind in SCALES:
            columns[spec.responses[v]] = SCALES[kind](law.log_odds(y))
        else:
            columns[spec.responses[v]] = (y - law.mean()) / (
                np.sqrt(law.variance()) if kind == "pearson" else 1
            )
    return pd.DataFrame(columns, spec.index)
