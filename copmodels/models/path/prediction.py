"""Predictions and residuals of a path model, as labelled tables."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import cast

import numpy as np
import pandas as pd

from copmodels.arguments import Names, as_list
from copmodels.errors import InputError, UnsupportedError
from copmodels.formula import DataLike
from copmodels.models.path.fit import PathFit, Regression
from copmodels.models.path.latent.laws import Categories
from copmodels.models.path.latent.specification import LatentSpecification
from copmodels.models.path.specification import PathSpecification
from copmodels.numerics.jet import Floats
from copmodels.predict.conditioning import Conditional
from copmodels.predict.prediction import SUMMARIES, Request
from copmodels.predict.residuals import Compared, residual_frame

Regressing = Callable[[int, Mapping[int, np.ndarray]], Regression]
"""Gives the distribution of a response, from the values of other columns."""


def known_rows(
    spec: PathSpecification, columns: Sequence[int], new: DataLike | None = None
) -> tuple[dict[int, np.ndarray], np.ndarray]:
    """Return some columns on the rows that have them all, and a mask of those rows."""
    values = {v: spec.values(v, new) for v in columns}
    complete = ~np.isnan(np.sum(list(values.values()), axis=0))
    return {v: column[complete] for v, column in values.items()}, complete


def _summary(law: Regression, request: Request) -> Floats:
    if request.kind == "es" and not isinstance(law, Conditional):
        raise UnsupportedError(
            "Expected shortfall is not available from this kind of path model.",
            "Ask for quantiles with q=, or fit the response with copreg.",
        )
    return request.of(cast(Conditional, law))


def _probabilities(spec: PathSpecification, v: int, law: Regression) -> dict[object, Floats]:
    if not isinstance(law, Categories) or not spec.margins[spec.places[v]].ordered:
        raise UnsupportedError(
            f"{spec.structure.names[v]!r} is not binary or ordinal, so it has no probabilities.",
            "Name one that is in response=.",
        )
    names = cast(LatentSpecification, spec).categories(v)
    return {(spec.structure.names[v], name): p for name, p in zip(names, law.probabilities().T)}


def predict(
    spec: PathSpecification,
    regressing: Regressing,
    new: DataLike | None,
    which: str | None,
    q: float | None,
    given: Names,
    response: Names,
) -> pd.DataFrame:
    """Return a summary of each response's distribution, given its regressors or the variables in `given`."""
    request, structure = Request.read(which, q, (*SUMMARIES, "probabilities")), spec.structure
    if given is not None and (isinstance(given, dict) or not as_list(given)):
        raise InputError("given lists the variables to predict from. Their values belong in the new rows.")
    known = (
        [] if given is None else list(dict.fromkeys(v for name in as_list(given) for v in spec.named(name)))
    )
    wanted = structure.responses if response is None else list(map(spec.response, as_list(response)))
    if request.kind == "probabilities" and response is None:
        wanted = [v for v in wanted if spec.margins[spec.places[v]].ordered] or wanted
    if not (wanted := [v for v in wanted if v not in known]):
        raise InputError("Every response is given, so none is left to predict.")
    index = spec.index if new is None else spec.sample.clean(new, []).index
    columns: dict[object, np.ndarray] = {}
    for v in wanted:
        values, complete = known_rows(spec, known or structure.causes[v], new)
        found: dict[object, Floats] = {structure.names[v]: np.nan}
        if request.kind == "probabilities":
            found = _probabilities(spec, v, regressing(v, values))
        elif complete.any():
            found = {structure.names[v]: _summary(regressing(v, values), request)}
        for name, column in found.items():
            columns[name] = np.full(len(index), np.nan)
            columns[name][complete] = column
    return pd.DataFrame(columns).set_axis(index)


def residuals(fit: PathFit, kind: str) -> pd.DataFrame:
    """Return the residuals of each response, given its regressors. A row that lacks either has NaN."""
    spec, columns = fit.spec, {}
    for v in spec.structure.responses:
        name, (values, complete) = spec.structure.names[v], known_rows(spec, [v, *spec.structure.causes[v]])
        y = values.pop(v)
        law = fit.regression(v, values)
        compared = Compared(y, partial(law.log_odds, y), partial(_summary, law))
        columns[name] = residual_frame({name: compared}, kind, pd.Index(np.flatnonzero(complete)))[name]
    return pd.DataFrame(columns, pd.RangeIndex(spec.nobs)).set_axis(spec.index)
