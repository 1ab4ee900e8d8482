"""Adding to an interval the error of what is fitted beside the coefficients: the law of ranked residuals."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from functools import cache
from itertools import combinations

import numpy as np
from scipy import special

from copmodels.engine.components import FittedMargin
from copmodels.fitted.model import FittedModel
from copmodels.fitted.specification import Specification
from copmodels.fitted.uncertainty import Interval, critical_value
from copmodels.fitted.widening import widened, within
from copmodels.numerics.branches import quiet
from copmodels.numerics.jet import Floats
from copmodels.predict.selected import span_among_seen

Values = Callable[[FittedModel], np.ndarray]
Floors = Mapping[int, np.ndarray]
"""By response, the least squared `reaches` that its residuals' law gives.

A margin's variants move all its quantiles one way, which hardly changes the chance of a band, or a spread.
"""


def reaches(changes: Sequence[np.ndarray]) -> np.ndarray:
    """Return how far some changes go down and up, of shape (2, values)."""
    known = np.nan_to_num(changes)
    return np.array([-known.min(axis=0, initial=0.0), known.max(axis=0, initial=0.0)])


def _with_margin(model: FittedModel, j: int, margin: FittedMargin) -> FittedModel:
    other = copy(model)
    other.fitted_margins = [*model.fitted_margins[:j], margin, *model.fitted_margins[j + 1 :]]
    return other


def _with_level(model: FittedModel, j: int, reach: float) -> FittedModel:
    """Return the model with the mean level of a response's line `reach` errors higher."""
    equation, other = model.spec.locations[j], copy(model)
    mean, own = model.spec.likelihood.predictors[equation.number].mean, equation.columns
    shared, other.coefs = model.cov[own, own] @ mean, model.coefs.copy()
    other.coefs[own] += np.nan_to_num(reach * shared / np.sqrt(shared @ mean))
    return other


def _shared_squares(model: FittedModel, moves: Mapping[int, list[np.ndarray]], further: Floors) -> Floats:
    """Return what margins add by erring together, given the changes as each `moves` down and up.

    Their errors are taken to correlate as their ranks do. What would cancel is left in, to be safe. The
    `further` squares owe nothing to a trend, so by Mehler's formula they correlate at most as its square.
    """

    @cache
    def ranks(j: int) -> np.ndarray:
        span = span_among_seen(model.spec, model.at, j)
        return np.mean(special.expit(np.broadcast_arrays(*span.limits())), axis=0)[0]

    shared: Floats = 0.0
    moved = [j for j, changes in moves.items() if np.any(changes) or np.any(further.get(j, 0.0))]
    pairs = [pair for pair in combinations(moved, 2) if any(model.spec.margins[j].ranked for j in pair)]
    for j, k in pairs:
        cov = np.cov(ranks(j), ranks(k), aweights=model.spec.weights.per_row)
        signs = np.sign((moves[j][1] - moves[j][0]) * (moves[k][1] - moves[k][0]))
        correlation = np.nan_to_num(cov[0, 1] / np.sqrt(cov[0, 0] * cov[1, 1]))
        shared += 2 * np.maximum(signs * correlation, 0.0) * reaches(moves[j]) * reaches(moves[k])
        shared += 2 * correlation**2 * np.sqrt(further.get(j, 0.0) * further.get(k, 0.0))
    return shared


@quiet
def with_residual_error(
    found: Interval,
    model: FittedModel,
    values: Values,
    alpha: float,
    least: float = -np.inf,
    most: float = np.inf,
    size: float = 0.0,
    floors: Floors | None = None,
) -> Interval:
    """Return an interval that allows for each margin's `variants`, given its `values` in any model.

    The ends stay between `least` and `most`. A value that is a difference has terms of some `size`.
    """
    reach, squares, moves, further = critical_value(alpha), np.zeros((2, len(found.estimate))), {}, {}

    def changes(others: Iterable[FittedModel]) -> list[np.ndarray]:
        return [np.nan_to_num(values(other) - found.estimate) for other in others]

    for j, margin in enumerate(model.fitted_margins):
        if variants := margin.variants(reach, model.independent_units):
            moves[j], *others = (changes(_with_margin(model, j, one) for one in pair) for pair in variants)
            further[j] = np.fmax((floors or {}).get(j, 0.0) - reaches(moves[j]) ** 2, 0.0)
            squares += further[j] + sum(reaches(pair) ** 2 for pair in (moves[j], *others))
    # A value that the variants move only by rounding owes nothing to them.
    rounding = np.maximum(1e-6 * found.se, 1e-13 * (size + np.abs(found.estimate)))
    squares[:, squares.sum(axis=0) < rounding**2] = 0.0
    if not squares.any():
        return found
    for j, equation in enumerate(model.spec.locations):
        if j not in moves and model.spec.likelihood.predictors[equation.number].spans_constant:
            moves[j] = changes(_with_level(model, j, side * reach) for side in (-1, 1))
    squares += _shared_squares(model, moves, further)
    # Along rough residuals a value can turn back by chance, which leaves that side its error's reach.
    found = found._replace(
        lower=np.where(np.isnan(found.lower), found.estimate - reach * found.se, found.lower),
        upper=np.where(np.isnan(found.upper), found.estimate + reach * found.se, found.upper),
    )
    return within(widened(found, np.sqrt(squares), np.sqrt(squares.mean(axis=0)) / reach), least, most)


def beyond_residuals(spec: Specification, j: int, level: float | None) -> str:
    """Return why a quantile has no interval, if it is read from ranked residuals that do not reach so far."""
    if level is None or not spec.margins[j].ranked or (spec.weights.worth + 1) * min(level, 1 - level) >= 1:
        return ""
    return (
        f"The {level:g} quantile of {spec.responses[j]} lies beyond its most extreme residual, so it is a "
        "guess and has no interval. Use a margin with a distribution, such as 't' or 'gev'."
    )
