"""The copula's parameters, Kendall's tau and tail dependence, in each row."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from copmodels.errors import UnsupportedError
from copmodels.fitted.fit import Fit
from copmodels.fitted.specification import Specification
from copmodels.fitted.uncertainty import Uncertainty, critical_value, weighted_total
from copmodels.numerics.branches import quiet
from copmodels.numerics.jet import Real
from copmodels.predict.scenario import Law, Quantity


def distinct_pairs(spec: Specification) -> dict[str, tuple[int, int]]:
    """Return the pairs of responses by name; or, where all pairs are alike, one pair with an empty name."""
    if len(spec.responses) < 2:
        raise UnsupportedError("Dependence needs two or more responses, and the model has one.")
    if not bool(spec.copula.edges):
        return {"": (0, 1)}
    pairs = combinations(range(len(spec.responses)), 2)
    return {f"{spec.responses[i]}, {spec.responses[j]}": (i, j) for i, j in pairs}


def measures(law: Law, pair: tuple[int, int]) -> dict[str, Quantity]:
    """Return the parameters of one pair's copula, its tau and its tail dependence."""
    copula, numbers = law.spec.copula, law.numbers(-1)
    every = numbers
    family = copula.among(pair, *[0.0] * len(numbers))[0]
    if bool(copula.edges):
        # A pair's correlation involves only the partial correlations of its two responses.
        involved = [j <= pair[0] and i in pair for j, i in copula.edges]
        numbers = [number for k, number in enumerate(numbers) if k >= len(involved) or involved[k]]

    def reduce(etas: list[Real]) -> list[Real]:
        if not bool(copula.edges):
            return etas
        known = {n: law.spec.equations[n].parameter.from_predictor(eta) for n, eta in zip(numbers, etas)}
        values = copula.among(pair, *[known.get(number, 0.0) for number in every])[1]
        return [parameter.to_predictor(value) for parameter, value in zip(family.parameters, values)]

    def quantity(function: Any) -> Quantity:
        def of_predictors(rows: slice, etas: Sequence[Any]) -> Any:
            return function(
                *[parameter.from_predictor(eta) for parameter, eta in zip(family.parameters, etas)]
            )

        return Quantity(of_predictors, numbers, reduce)

    found = {p.name: quantity(lambda *values, k=k: values[k]) for k, p in enumerate(family.parameters)}
    tails = {
        f"tail_{side}": quantity(lambda *v, k=k: family.tails(*v)[k])
        for k, side in enumerate(("lower", "upper"))
    }
    return found | {"tau": quantity(family.kendall)} | tails


def dependence(law: Law, uncertainty: Uncertainty, alpha: float) -> pd.DataFrame:
    """Return each measure with its interval, in each row and for each distinct pair."""
    frames = {}
    for name, pair in distinct_pairs(law.spec).items():
        found = {key: uncertainty(law, quantity, alpha) for key, quantity in measures(law, pair).items()}
        ends = {
            f"{key}_ci_{end}": getattr(interval, end)
            for key, interval in found.items()
            for end in ("lower", "upper")
        }
        frames[name] = pd.DataFrame(
            {key: interval.estimate for key, interval in found.items()} | ends, law.index
        )
    if "" in frames:
        return frames[""]
    stacked = pd.concat(frames, names=["pair"])
    by_row = np.arange(len(stacked)).reshape(len(frames), -1).T.ravel()
    return stacked.iloc[by_row].reorder_levels([*range(1, stacked.index.nlevels), 0])


@quiet
def _average(law: Law, quantity: Quantity, weights: np.ndarray, alpha: float) -> tuple[float, ...]:
    """Return the mean of a quantity over the rows, its standard error, and the ends of its interval."""
    value, gradient = weighted_total(law, quantity, weights)
    used = np.flatnonzero(gradient)
    moved = gradient[used] @ law.fit.cov[used]
    se = float(np.sqrt(max(moved @ gradient, 0.0)))
    # Move the coefficients the way that changes the mean most, so that its ends stay in range.
    params = law.fit.params + np.outer([-1, 1], critical_value(alpha) * moved / (se or 1.0))
    etas = [np.clip(eta, -300, 300) for eta in law.etas(quantity.numbers, params)]
    ends = np.broadcast_to(quantity.function(slice(None), quantity.reduce(etas)), (2, len(weights))) @ weights
    return value, se, np.fmin(ends[0], value), np.inf if ends[1] > 1e100 else np.fmax(ends[1], value)


def average_dependence(fit: Fit, alpha: float = 0.05, keys: Sequence[str] | None = None) -> pd.DataFrame:
    """Return each measure's mean over the rows, with a delta-method interval, by pair and measure."""
    law, weights = Law(fit), fit.equations.weights / fit.equations.weights.sum()
    if all(equation.design.is_constant for equation in fit.spec.equations if equation.response is None):
        law, weights = Law(fit, fit.spec.frame.iloc[:1]), np.ones(1)
    rows = {
        (name, key): _average(law, quantity, weights, alpha)
        for name, pair in distinct_pairs(fit.spec).items()
        for key, quantity in measures(law, pair).items()
        if keys is None or key in keys
    }
    index = pd.MultiIndex.from_tuples(rows, names=["pair", "measure"])
    return pd.DataFrame(list(rows.values()), index, ["estimate", "se", "lower", "upper"])
