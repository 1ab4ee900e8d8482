"""Uncertainty in each row's quantities: by the delta method, or from draws of the coefficients."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from copmodels.arguments import checked_level
from copmodels.numerics.branches import quiet
from copmodels.numerics.jet import ONE, value_of, variable
from copmodels.numerics.quadrature import slices
from copmodels.predict.scenario import BLOCK, Law, Quantity, cut

STEP = 1e-5


class Interval(NamedTuple):
    """A quantity in each row, with its standard error and the ends of its interval."""

    estimate: np.ndarray
    se: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


Uncertainty = Callable[[Law, Quantity, float], Interval]


def critical_value(alpha: float) -> float:
    """Return the normal quantile of a two-sided interval."""
    return float(-special.ndtri(checked_level(alpha, "alpha") / 2))


class _Linear(NamedTuple):
    """A quantity's slope in one predictor, with that predictor's design and the design's coefficients."""

    slope: np.ndarray
    design: np.ndarray
    columns: np.ndarray


def _linearised(law: Law, quantity: Quantity) -> Iterator[tuple[slice, list[Any], list[_Linear]]]:
    """Yield each block of rows, with the reduced predictors there and the quantity's slope in each."""
    likelihood, every = law.spec.likelihood, np.arange(len(law.spec.names))
    for rows in slices(law.size, BLOCK):
        seeds = zip(law.etas(quantity.numbers, rows=rows), quantity.numbers)
        reduced, parts = quantity.reduce([variable(eta, number, 1) for eta, number in seeds]), []
        etas, function = [value_of(eta) for eta in reduced], quantity.guide or quantity.function
        for i, eta in enumerate(reduced):
            designs = [(cut(law.design(number)[0], rows), d) for number, d in eta.grad.items()]
            design = _side_by_side([x if d is ONE else np.reshape(d, (-1, 1)) * x for x, d in designs])
            columns = np.concatenate([every[likelihood.columns[law.own(number)]] for number in eta.grad])
            step = STEP * min(likelihood.predictors[law.own(number)].unit for number in eta.grad)
            up, down = (function(rows, [*etas[:i], etas[i] + by, *etas[i + 1 :]]) for by in (step, -step))
            parts.append(_Linear(np.reshape((up - down) / (2 * step), -1), design, columns))
        yield rows, etas, parts


def _side_by_side(matrices: Sequence[np.ndarray]) -> np.ndarray:
    if len(matrices) == 1:
        return matrices[0]
    height = max((len(matrix) for matrix in matrices), default=1)
    return np.hstack([np.empty((height, 0)), *(np.broadcast_to(m, (height, m.shape[1])) for m in matrices)])


@quiet
def by_delta(law: Law, quantity: Quantity, alpha: float) -> Interval:
    """Return delta-method errors, with ends found on the link scale so that they stay within range."""
    result, reach = np.empty((4, law.size)), critical_value(alpha)
    for rows, etas, parts in _linearised(law, quantity):
        designs, columns = [part.design for part in parts], [c for part in parts for c in part.columns]
        slopes = _side_by_side([part.slope[:, None] * part.design for part in parts])
        moved = slopes @ law.fit.cov[np.ix_(columns, columns)]
        se = np.sqrt((moved * slopes).sum(axis=1))
        stops = np.cumsum([design.shape[1] for design in designs], dtype=int)
        shifts = [
            np.nan_to_num(reach * (moved[:, stop - design.shape[1] : stop] * design).sum(axis=1) / se)
            for design, stop in zip(designs, stops)
        ]
        # On a boundary a predictor's error is huge, and its ends must not overflow.
        units = [law.spec.likelihood.predictors[law.own(number)].unit for number in quantity.numbers]
        shifts = [np.clip(shift, -60 * max(units), 60 * max(units)) for shift in shifts]
        lower, estimate, upper = (
            np.reshape(quantity.function(rows, [eta + side * shift for eta, shift in zip(etas, shifts)]), -1)
            for side in (-1, 0, 1)
        )
        missing = np.reshape(sum(etas, 0.0) * 0.0, -1)
        for i, values in enumerate((estimate, se, np.fmin(lower, estimate), np.fmax(upper, estimate))):
            result[i, rows] = values + missing
    return Interval(*result)


@quiet
def weighted_total(law: Law, quantity: Quantity, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """Return a weighted sum of a quantity over rows, and its gradient by the named coefficients."""
    value, gradient = 0.0, np.zeros(len(law.spec.names))
    for rows, etas, parts in _linearised(law, quantity):
        value += np.sum(weights[rows] * quantity.function(rows, etas))
        for slope, design, columns in parts:
            shares = weights[rows] * slope
            gradient[columns] += shares @ design if len(design) > 1 else shares.sum() * design[0]
    return value, gradient


def by_draws(draws: np.ndarray) -> Uncertainty:
    """Return percentile intervals over draws of the named coefficients, of shape (draws, coefficients)."""

    @quiet
    def interval(law: Law, quantity: Quantity, alpha: float) -> Interval:
        result, tail = np.empty((3, law.size)), checked_level(alpha, "alpha") / 2
        for rows in slices(law.size, 200_000 // len(draws)):
            values = quantity.function(rows, quantity.reduce(law.etas(quantity.numbers, draws, rows)))
            values = values + np.zeros((len(draws), 1))
            result[0, rows], result[1:, rows] = (
                values.std(axis=0, ddof=1),
                np.quantile(values, [tail, 1 - tail], axis=0, method="weibull"),
            )
        estimate = law.evaluate(quantity)
        return Interval(estimate, *np.where(np.isnan(estimate), np.nan, result))

    return interval
