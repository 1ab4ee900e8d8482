"""Intervals of chances and of far quantiles, which under a margin of extremes come from the likelihood."""

from collections.abc import Callable, Sequence
from typing import cast

import numpy as np
from scipy import special

from copmodels.engine.terms import ALL
from copmodels.fitted.fit import Fit
from copmodels.fitted.model import FittedModel
from copmodels.fitted.uncertainty import Interval, Uncertainty
from copmodels.numerics.branches import quiet
from copmodels.predict.profile_ends import OfPredictors, profile_ends
from copmodels.predict.quantity import Quantity
from copmodels.predict.residual_error import with_residual_error
from copmodels.predict.return_levels import extreme_responses, has_profiles
from copmodels.predict.scenario import Scenario

# Past this many rows asked for, times those of the fit, the delta method stays.
MOST_WORK = 50_000
Link = Callable[[np.ndarray], np.ndarray]


def is_profiled(scenario: Scenario, responses: Sequence[int], uncertainty: Uncertainty) -> bool:
    """Tell whether a chance or a quantile of some responses gets its interval from the likelihood."""
    return (
        bool(set(responses) & set(extreme_responses(scenario.spec)))
        and scenario.size * scenario.spec.nobs <= MOST_WORK
        and all(has_profiles(scenario, j, uncertainty) for j in responses)
    )


def _of_predictors(quantity: Quantity, link: Link) -> OfPredictors:
    def linked(etas: np.ndarray, own: np.ndarray) -> np.ndarray:
        # A row has up to two searches, and all rows are computed at once.
        layers = np.ones(len(own), int)
        layers[np.unique(own, return_index=True)[1]] = 0
        grid = np.tile(etas[..., :1, None], (2, quantity.size))
        grid[..., layers, own] = etas
        values = quantity.function(ALL, quantity.reduce(list(grid.reshape(len(etas), -1, quantity.size))))
        return link(np.reshape(values, grid.shape[1:])[:, layers, own])

    return linked


def _ends(scenario: Scenario, quantity: Quantity, link: Link, se: np.ndarray, alpha: float) -> np.ndarray:
    """Return the ends of a quantity's intervals on the scale of a `link`, where its errors are `se`."""
    function, rows = _of_predictors(quantity, link), np.arange(quantity.size)
    ends = profile_ends(cast(Fit, scenario.model), function, quantity.inputs, rows, se, alpha)
    # A search fails where it meets an infinite value. If both do, the interval is withheld.
    return np.where(np.isnan(ends) & ~np.isnan(ends[::-1]), [[-np.inf], [np.inf]], ends)


def _with_ends(found: Interval, ends: np.ndarray, se: np.ndarray) -> Interval:
    """A value without an error, as a chance beyond a fitted end of the support is, keeps its interval."""
    lower, upper = np.where((se > 0) & np.isfinite(se), ends, [found.lower, found.upper])
    return found._replace(lower=lower, upper=upper)


def profiled_values(scenario: Scenario, quantity: Quantity, found: Interval, alpha: float) -> Interval:
    """Return the intervals of values on a response's scale, with their ends from the likelihood."""
    return _with_ends(found, _ends(scenario, quantity, np.asarray, found.se, alpha), found.se)


@quiet
def _profiled_chances(scenario: Scenario, chance: Quantity, found: Interval, alpha: float) -> Interval:
    se = found.se / (found.estimate * (1 - found.estimate))
    return _with_ends(found, special.expit(_ends(scenario, chance, special.logit, se, alpha)), se)


def chance_intervals(
    scenario: Scenario,
    chance_in: Callable[[Scenario], Quantity],
    responses: Sequence[int],
    uncertainty: Uncertainty,
    alpha: float,
) -> Interval:
    """Return the intervals of a chance about some responses, given how to find it in any scenario."""

    def values(variant: FittedModel) -> np.ndarray:
        return chance_in(scenario.of(variant)).values(variant.coefs)

    chance = chance_in(scenario)
    found = chance.intervals(uncertainty, alpha)
    if is_profiled(scenario, responses, uncertainty):
        found = _profiled_chances(scenario, chance, found, alpha)
    return with_residual_error(found, scenario.model, values, alpha, 0.0, 1.0)
