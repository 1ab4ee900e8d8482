"""Joint return periods of two responses, and their contours (Salvadori et al. 2011)."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from scipy import special

from copmodels.copulas import Copula
from copmodels.copulas.base import Pair
from copmodels.engine.terms import ALL
from copmodels.errors import InputError, UnsupportedError
from copmodels.fitted.fit import Fit
from copmodels.fitted.uncertainty import Interval, Uncertainty
from copmodels.numerics.branches import quiet
from copmodels.numerics.jet import Floats
from copmodels.numerics.quadrature import integrate, tanh_sinh
from copmodels.numerics.roots import invert
from copmodels.numerics.span import Span
from copmodels.predict.given import NO_CONDITIONS, ByName, read_limits
from copmodels.predict.probability import event_probability
from copmodels.predict.profile_ends import profile_ends
from copmodels.predict.quantity import Quantity, cut
from copmodels.predict.return_levels import extreme_responses, has_profiles
from copmodels.predict.scenario import Distribution, Responses, Scenario, among

# Past this many rows asked for, times those of the fit, chances keep the delta method.
MOST_WORK = 50_000
KINDS = {
    "and": "both responses are higher",
    "or": "at least one response is higher",
    "kendall": "the pair lies on a higher contour of the joint distribution function",
}
# The points along each side of a grid of contours, and its lowest place, as log-odds.
GRID_POINTS, LOWEST_PLACE = 90, -4.0


def _beyond_layer(copula: Distribution[Copula], layer: Floats) -> np.ndarray:
    """Return the chance that C(U, V) exceeds the level whose log-odds are `layer`."""
    family = copula.family

    def log_odds(v: np.ndarray, u: np.ndarray, *params: np.ndarray) -> np.ndarray:
        return special.logit(np.clip(family.distribution([u, v], *params), 0.0, 1.0))

    def higher(share: np.ndarray, layer: np.ndarray, *params: np.ndarray) -> np.ndarray:
        u = Span(layer, layer, open_above=True).at(share)
        v = invert(log_odds, layer, u, *params, start=layer)
        # Where u is at the layer, to rounding, no v reaches it.
        return np.nan_to_num(special.expit(-family.conditional([u, v], *params)))

    return special.expit(-layer) * integrate(higher, tanh_sinh(1 / 12, 2.5), layer, *copula.params)


def _layer(copula: Distribution[Copula], places: Sequence[Floats]) -> np.ndarray:
    return special.logit(copula.family.box([], [(-np.inf, x) for x in places], *copula.params))


def _require_plain_pair(scenario: Scenario, pair: Sequence[int], what: str) -> None:
    spec = scenario.spec
    if any(spec.margins[j].support.discrete or spec.regressors(j) for j in pair):
        raise UnsupportedError(
            f"{what} are for responses that are not discrete, and have no other as a regressor."
        )


def exceedance_chance(scenario: Scenario, above: ByName, kind: str) -> Quantity:
    """Return the chance that a row passes some limits, in the sense of one of the `KINDS`."""
    if kind != "kendall":
        return event_probability(scenario, None, above, "all" if kind == "and" else "any", NO_CONDITIONS)
    limits = read_limits(scenario, above)
    if len(limits) != 2:
        raise InputError("Kendall's return period needs a limit for each of two responses.")
    _require_plain_pair(scenario, [*limits], "Kendall's return periods")
    responses = Responses(scenario, [*limits])

    def compute(rows: slice, etas: Sequence[np.ndarray]) -> Floats:
        joint = responses.at(rows, etas)
        copula, margins = among(joint.copula, [*limits]), joint.margins
        places = [
            margins[j].family.log_odds_anywhere(cut(y, rows), *margins[j].params) for j, y in limits.items()
        ]
        return _beyond_layer(copula, _layer(copula, places))

    return Quantity(compute, responses.inputs, scenario.size)


def has_profiled_chances(scenario: Scenario, responses: Sequence[int], uncertainty: Uncertainty) -> bool:
    """Tell whether a chance about some responses gets its interval from the likelihood."""
    return (
        bool(set(responses) & set(extreme_responses(scenario.spec)))
        and scenario.size * scenario.spec.nobs <= MOST_WORK
        and all(has_profiles(scenario, j, uncertainty) for j in responses)
    )


@quiet
def profiled_chances(scenario: Scenario, chance: Quantity, found: Interval, alpha: float) -> Interval:
    """Return the intervals of rare chances, with their ends from the likelihood.

    A chance of exactly 0 or 1, beyond a fitted end of the support, has no slope to pull on and keeps its own.
    """

    def log_odds(etas: np.ndarray, own: np.ndarray) -> np.ndarray:
        # A row has up to two searches, and all rows are computed at once.
        layers = np.ones(len(own), int)
        layers[np.unique(own, return_index=True)[1]] = 0
        grid = np.tile(etas[..., :1, None], (2, chance.size))
        grid[..., layers, own] = etas
        values = chance.function(ALL, chance.reduce(list(grid.reshape(len(etas), -1, chance.size))))
        return special.logit(np.reshape(values, grid.shape[1:])[:, layers, own])

    se = found.se / (found.estimate * (1 - found.estimate))
    ends = profile_ends(cast(Fit, scenario.model), log_odds, chance.inputs, np.arange(len(se)), se, alpha)
    # A search fails where it meets a chance of 0 or 1. If both do, the interval is withheld.
    limits = np.where(np.isnan(ends[::-1]), np.nan, [[0.0], [1.0]])
    ends = np.where(np.isnan(ends), limits, special.expit(ends))
    lower, upper = np.where((se > 0) & np.isfinite(se), ends, [found.lower, found.upper])
    return found._replace(lower=lower, upper=upper)


@quiet
def period_surface(
    scenario: Scenario, pair: Pair, kind: str, longest: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a grid of each response, and the log of the mean rows between exceedances on it, in one row.

    The grid holds every contour up to `longest` rows.
    """
    _require_plain_pair(scenario, pair, "Design contours")
    line = np.linspace(LOWEST_PLACE, np.log(longest) + 2.0, GRID_POINTS)
    grids = [margin.value_at(line, *map(np.ravel, params)) for margin, params in map(scenario.margin, pair)]
    copula, places = among(scenario.copula(), pair), np.meshgrid(line, line)
    if kind == "and":
        chances = copula.family.box([], [(x, np.inf) for x in places], *copula.params)
    elif kind == "or":
        chances = special.expit(-_layer(copula, places))
    else:
        along = np.log(np.ravel(_beyond_layer(copula, line)))
        chances = np.exp(np.interp(_layer(copula, places), line, along))
    return grids[0], grids[1], -np.log(chances)
