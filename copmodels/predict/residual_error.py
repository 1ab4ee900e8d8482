"""Adding to an interval the error of what is fitted beside the coefficients: the law of ranked residuals."""

from collections.abc import Callable
from copy import copy

import numpy as np

from copmodels.fitted.model import FittedModel
from copmodels.fitted.specification import Specification
from copmodels.fitted.uncertainty import Interval, critical_value
from copmodels.fitted.widening import widened, within
from copmodels.numerics.branches import quiet


@quiet
def with_residual_error(
    found: Interval,
    model: FittedModel,
    values: Callable[[FittedModel], np.ndarray],
    alpha: float,
    least: float = -np.inf,
    most: float = np.inf,
    size: float = 0.0,
) -> Interval:
    """Return an interval that allows for each margin's `variants`, given its `values` in any model.

    The ends stay between `least` and `most`. A value that is a difference has terms of some `size`.
    """
    reach, squares = critical_value(alpha), np.zeros((2, len(found.estimate)))
    for j, margin in enumerate(model.fitted_margins):
        for pair in margin.variants(reach, model.independent_units):
            changes = [np.zeros(len(found.estimate))]
            for variant in pair:
                other = copy(model)
                other.fitted_margins = [*model.fitted_margins[:j], variant, *model.fitted_margins[j + 1 :]]
                changes.append(np.nan_to_num(values(other) - found.estimate))
            squares += np.array([np.min(changes, axis=0), np.max(changes, axis=0)]) ** 2
    # A value that the variants move only by rounding owes nothing to them.
    rounding = np.maximum(1e-6 * found.se, 1e-13 * (size + np.abs(found.estimate)))
    squares[:, squares.sum(axis=0) < rounding**2] = 0.0
    if not squares.any():
        return found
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
