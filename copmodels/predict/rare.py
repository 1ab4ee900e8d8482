"""Intervals of chances and of far quantiles, which under a margin of extremes come from the likelihood."""

from collections.abc import Callable, Sequence
from typing import cast

import numpy as np
from scipy import special

from copmodels.engine.terms import ALL
from copmodels.fitted.fit import Fit
from copmodels.fitted.model import FittedModel
from copmodels.fitted.uncertainty import Interval, Uncertainty
from copmodels.fitted.widening import within
from copmodels.numerics.branches import quiet
from copmodels.predict.averages import Contrast, Mean, Measure
from copmodels.predict.profile_ends import LogLike, OfPredictors, profile_ends, with_ends
from copmodels.predict.quantity import Quantity
from copmodels.predict.residual_error import Floors, with_residual_error
from copmodels.predict.return_levels import extreme_responses, has_profiles, return_levels
from copmodels.predict.scenario import Scenario

# Past this many rows asked for, times those of the fit, the delta method stays.
MOST_WORK = 50_000
# The log-odds at which return levels are found, to be read backwards.
PLACES = np.geomspace(1.0, 30.0, 48)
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
        return link(np.reshape(values, grid.shape[1:]))[:, layers, own]

    return linked


def _ends(scenario: Scenario, quantity: Quantity, link: Link, se: np.ndarray, alpha: float) -> np.ndarray:
    """Return the ends of a quantity's intervals on the scale of a `link`, where its errors are `se`."""
    function, rows = _of_predictors(quantity, link), np.arange(quantity.size)
    return profile_ends(cast(Fit, scenario.model), function, quantity.inputs, rows, se, alpha)


def profiled_values(
    scenario: Scenario, j: int, quantity: Quantity, found: Interval, alpha: float
) -> Interval:
    """Return the intervals of values on a response's scale, with their ends from the likelihood."""
    scale, support = LogLike.of(scenario, j), scenario.spec.margins[j].support
    ends = scale.ends(lambda on: _ends(scenario, quantity, on.scaled, on.errors(found), alpha))
    return within(with_ends(found, ends, found.se), support.low, support.high)


def profiled_mean(scenario: Scenario, j: int, mean: Mean, measure: Measure) -> Interval:
    """Return the interval of a mean of such values. Their errors are taken to move together."""
    contrast, alpha, ends = Contrast([mean], [1.0]), measure.alpha, np.zeros((2, 1))
    for part, _ in mean.parts():
        rows = profiled_values(
            scenario, j, part.quantity, part.quantity.intervals(measure.uncertainty, alpha), alpha
        )
        ends += np.array([[rows.lower], [rows.upper]]) @ part.weights
    found = measure.uncertainty.interval(contrast, alpha)
    found = with_ends(found, ends, found.se)
    return found if measure.population is None else measure.population.added_to(found, contrast, alpha)


@quiet
def _most_beyond(
    scenario: Scenario, j: int, limit: np.ndarray, uncertainty: Uncertainty, alpha: float
) -> np.ndarray:
    """Return the greatest chance that the likelihood allows beyond a limit outside the fitted support.

    That is where the interval of a return level ends at the limit. It is zero in the other rows.
    """
    margin, params = scenario.margin(j)
    limit, most = np.broadcast_to(limit, scenario.size), np.zeros(scenario.size)
    place = np.broadcast_to(margin.log_odds_anywhere(limit, *params), (1, scenario.size))[0]
    is_possible = (margin.support.low < limit) & (limit < margin.support.high)
    for side in (-1, 1):
        if not (rows := np.flatnonzero((place == side * np.inf) & is_possible)).size:
            continue
        levels = return_levels(scenario.on_rows(rows), j, 1 + np.exp(side * PLACES), uncertainty, alpha)
        ends = side * (levels.upper if side > 0 else levels.lower).reshape(len(rows), -1)
        # Where a search has failed, a rarer level's end is still a bound.
        ends = np.minimum.accumulate(np.nan_to_num(ends, nan=np.inf)[:, ::-1], axis=1)[:, ::-1]
        for row, own in zip(rows, ends):
            most[row] = special.expit(-np.interp(side * limit[row], own, PLACES, right=np.inf))
    return most


def chance_intervals(
    scenario: Scenario,
    chance_in: Callable[[Scenario], Quantity],
    limits: Sequence[tuple[int, np.ndarray]],
    given: Sequence[int],
    uncertainty: Uncertainty,
    alpha: float,
    floors: Floors | None = None,
) -> Interval:
    """Return the intervals of a chance, given how to find it in any scenario.

    The event has some `limits`, each with its response, and is conditional on the responses `given`.
    """

    def values(variant: FittedModel) -> np.ndarray:
        return chance_in(scenario.of(variant)).values(variant.coefs)

    chance = chance_in(scenario)
    found = chance.intervals(uncertainty, alpha)
    if is_profiled(scenario, [*(j for j, _ in limits), *given], uncertainty):
        with np.errstate(all="ignore"):
            se = found.se / (found.estimate * (1 - found.estimate))
        found = with_ends(found, special.expit(_ends(scenario, chance, special.logit, se, alpha)), se)
        # A limit outside the fitted support has no slope to pull on.
        reach = sum(_most_beyond(scenario, j, limit, uncertainty, alpha) for j, limit in limits)
        lower, upper = (
            np.minimum(found.lower, found.estimate - reach),
            np.maximum(found.upper, found.estimate + reach),
        )
        found = within(found._replace(lower=lower, upper=upper), 0.0, 1.0)
    return with_residual_error(found, scenario.model, values, alpha, 0.0, 1.0, floors=floors)
