"""Return levels: the values that are passed once in so many periods, with profile-likelihood intervals."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from copmodels.arguments import Names, as_list, require_order
from copmodels.errors import InputError, UnsupportedError
from copmodels.fitted.fit import Fit
from copmodels.fitted.specification import Specification
from copmodels.fitted.uncertainty import Delta, Interval, Uncertainty
from copmodels.fitted.widening import within
from copmodels.margins import GPD
from copmodels.predict.given import find_response
from copmodels.predict.prediction import Request, prediction
from copmodels.predict.profile_ends import LogLike, profile_ends, with_ends
from copmodels.predict.residual_error import beyond_residuals, with_residual_error
from copmodels.predict.scenario import Scenario
from copmodels.sizes import require_within

# A model with more coefficients than this keeps the delta method.
MOST_COEFFICIENTS = 200


def extreme_responses(spec: Specification) -> list[int]:
    """Return the responses whose margins are laws of maxima or of peaks."""
    return [j for j, margin in enumerate(spec.margins) if margin.core.is_of_extremes]


def read_responses(spec: Specification, names: Names, every: bool = False) -> list[int]:
    """Return the responses that a user names; by default the extreme ones, or `every` continuous one."""
    with_amounts = [j for j, margin in enumerate(spec.margins) if not margin.support.discrete]
    found = with_amounts if every else extreme_responses(spec) or with_amounts
    found = found if names is None else [find_response(spec, name) for name in as_list(names)]
    if not found or not set(found) <= set(with_amounts):
        raise UnsupportedError(
            "A discrete response has no value that it passes with exactly a given chance.",
            "Use probability(above=...) or predict(q=...).",
        )
    return found


def read_per_period(per_period: float) -> float:
    """Check a user's number of rows in a period."""
    if (
        isinstance(per_period, bool)
        or not isinstance(per_period, int | float | np.number)
        or not 0 < per_period < np.inf
    ):
        raise InputError(f"per_period is the mean number of rows in a period, above 0, not {per_period!r}.")
    return float(per_period)


def read_periods(periods: ArrayLike, per_period: float) -> np.ndarray:
    """Check a user's return periods, each of which has `per_period` rows."""
    require_order(periods, "periods")
    try:
        found = np.array(list(dict.fromkeys(map(float, as_list(periods)))))
    except (TypeError, ValueError) as error:
        raise InputError("Return periods are numbers, as in [10, 100]. New rows come after them.") from error
    require_within("entries in a list", len(found))
    if not found.size or not np.all((found * per_period > 1) & np.isfinite(found)):
        raise InputError(
            f"A return period must be finite and above {1 / per_period:g}, the time that one row stands for.",
            "For the level with a chance p in each period, give 1 / p.",
        )
    return found


def _profiled(scenario: Scenario, j: int, places: np.ndarray, found: Interval, alpha: float) -> Interval:
    """Return the intervals of each row at each of some `places`, with their ends from the likelihood."""
    fit, margin = cast(Fit, scenario.model), scenario.spec.margins[j]
    inputs, rows = scenario.inputs(scenario.spec.of_response(j)), np.arange(len(found.se)) // len(places)

    def search(scale: LogLike) -> np.ndarray:
        def levels(etas: np.ndarray, own: np.ndarray) -> np.ndarray:
            params = (source.predictor.parameter.from_predictor(eta) for source, eta in zip(inputs, etas))
            return scale.on_rows(own).scaled(margin.value_at(places[own % len(places)], *params))

        return profile_ends(fit, levels, inputs, rows, scale.errors(found), alpha)

    ends = LogLike.of(scenario, j).on_rows(rows).ends(search)
    return within(with_ends(found, ends, found.se), margin.support.low, margin.support.high)


def has_profiles(scenario: Scenario, j: int, uncertainty: Uncertainty) -> bool:
    """Tell whether a response's return levels get their intervals from the likelihood."""
    model, margin = scenario.model, scenario.spec.margins[j]
    is_plain = isinstance(model, Fit) and model.converged and model.equations.is_written_out
    is_maximum = is_plain and isinstance(uncertainty, Delta)
    return is_maximum and margin.is_continuous and not margin.ranked and len(model.coefs) <= MOST_COEFFICIENTS


def period_note(spec: Specification, responses: Sequence[int], per_period: float) -> str:
    """Say what a period is."""
    if per_period != 1:
        return f"A period has {per_period:.4g} rows, a rate that is taken as known."
    if any(isinstance(spec.margins[j].core, GPD) for j in responses):
        return "A period is one row: a peak, and not a year. return_level(per_period=) counts in years."
    return "A period is one row, such as the year of an annual maximum."


def interval_note(scenario: Scenario, responses: Sequence[int], uncertainty: Uncertainty) -> str:
    """Say where the intervals come from, or why some are missing."""
    if all(has_profiles(scenario, j, uncertainty) for j in responses):
        return "Intervals come from the profile likelihood."
    if any(scenario.spec.margins[j].ranked for j in responses):
        return "A level beyond the most extreme residual is a guess, and has no interval."
    return ""


def return_levels(
    scenario: Scenario,
    j: int,
    rows_apart: Sequence[float] | np.ndarray,
    uncertainty: Uncertainty,
    alpha: float,
) -> Interval:
    """Return, row by row, the levels that one response passes once in each of so many rows."""

    def at(level: float) -> Interval:
        request = Request("quantile", level)
        found = prediction(scenario, j, request).intervals(uncertainty, alpha)
        if beyond_residuals(scenario.spec, j, level):
            return found.withheld(np.ones(scenario.size, bool))
        return with_residual_error(
            found,
            scenario.model,
            lambda model: prediction(scenario.of(model), j, request).values(model.coefs),
            alpha,
        )

    each = np.array([at(1 - 1 / count) for count in rows_apart])
    found = Interval(*each.transpose(1, 2, 0).reshape(len(Interval._fields), -1))
    found = found._replace(pvalue=np.full(len(found.se), np.nan))
    if not has_profiles(scenario, j, uncertainty):
        return found
    return _profiled(scenario, j, np.log(np.subtract(rows_apart, 1.0)), found, alpha)
