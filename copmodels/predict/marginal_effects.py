"""Average marginal effects of the data's columns, on the responses and on Kendall's tau."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from copmodels.errors import DataError
from copmodels.fitted.fit import Fit
from copmodels.fitted.uncertainty import critical_value, weighted_total
from copmodels.predict.dependence import distinct_pairs, measures
from copmodels.predict.prediction import predictions
from copmodels.predict.scenario import Law, Quantity


def estimate_table(estimate: Any, se: Any, index: Any, alpha: float) -> pd.DataFrame:
    """Return estimates with their standard errors, z tests and normal intervals."""
    estimate, se = np.asarray(estimate, float), np.asarray(se, float)
    reach = critical_value(alpha) * se
    with np.errstate(all="ignore"):
        z = estimate / se
    columns = {"estimate": estimate, "se": se, "statistic": z, "pvalue": 2 * special.ndtr(-np.abs(z))}
    return pd.DataFrame(columns | {"lower": estimate - reach, "upper": estimate + reach}, index)


def is_continuous(law: Law, name: str) -> bool:
    """Tell whether a column varies smoothly: it holds numbers, more than two of them, and is no factor."""
    column = law.spec.frame[name]
    if not pd.api.types.is_numeric_dtype(column) or column.nunique() <= 2:
        return False
    between = law.spec.frame.iloc[:1].assign(
        **{name: column.min() + np.pi * 1e-3 * (column.max() - column.min())}
    )
    try:
        for equation in law.spec.equations:
            if name in equation.design.variables and equation.design.references:
                equation.design.build(between)
    except DataError:
        return False
    return True


def _contrasts(law: Law, name: str) -> Iterator[tuple[str, Any, Any, Any]]:
    """Yield each comparison for a column: its label, the two settings, and the distance between them."""
    column = law.spec.frame[name]
    if is_continuous(law, name):
        step = 1e-4 * np.minimum(column.std(), np.where(column.min() > 0, column, np.inf))
        high, low = np.minimum(column + step, column.max()), np.maximum(column - step, column.min())
        yield name, high.to_numpy(), low.to_numpy(), (high - low).to_numpy()
    elif not pd.api.types.is_datetime64_any_dtype(column):
        reference, *others = column.drop_duplicates().sort_values()
        for level in others:
            yield (
                name
                if len(others) == 1 and reference == 0 and level == 1
                else f"{name}[{level} - {reference}]",
                level,
                reference,
                1.0,
            )


def _predicted(j: int, which: str | None, q: float | None, law: Law) -> Quantity:
    return predictions(law, which, q, None)[1][j]


def _tau(pair: tuple[int, int], law: Law) -> Quantity:
    return measures(law, pair)["tau"]


def marginal_effects(fit: Fit, which: str | None, q: float | None, alpha: float) -> pd.DataFrame:
    """Return the mean slope of each prediction in each numeric column, and its mean change across levels."""
    spec, law = fit.spec, Law(fit)
    targets = {name: partial(_predicted, j, which, q) for j, name in enumerate(spec.responses)}
    for name, pair in distinct_pairs(spec).items() if spec.copula.parameters else ():
        targets[f"tau({name})" if name else "tau"] = partial(_tau, pair)
    weights, rows = fit.equations.weights / fit.equations.weights.sum(), {}
    for name in spec.covariates:
        for label, high, low, distance in _contrasts(law, name):
            sides = [law.with_columns({name: value}) for value in (high, low)]
            for target, quantity in targets.items():
                if any(name in spec.equations[i].design.variables for i in quantity(law).numbers):
                    (up, up_slope), (down, down_slope) = (
                        weighted_total(s, quantity(s), weights / distance) for s in sides
                    )
                    gradient = up_slope - down_slope
                    rows[target, label] = up - down, np.sqrt(gradient @ fit.cov @ gradient)
    order = sorted(rows, key=lambda key: list(targets).index(key[0]))
    index = pd.MultiIndex.from_tuples(order, names=["outcome", "variable"])
    estimate, se = np.reshape([rows[key] for key in order], (-1, 2)).T
    return estimate_table(estimate, se, index, alpha)
