"""Joint return periods of two responses, and their contours (Salvadori et al. 2011)."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from copmodels.copulas import Copula
from copmodels.copulas.base import Pair
from copmodels.errors import InputError, UnsupportedError
from copmodels.numerics.branches import quiet
from copmodels.numerics.jet import Floats
from copmodels.numerics.quadrature import integrate, tanh_sinh
from copmodels.numerics.roots import invert
from copmodels.numerics.span import Span
from copmodels.predict.given import NO_CONDITIONS, ByName, read_limits
from copmodels.predict.probability import Event, event_probability
from copmodels.predict.quantity import Quantity, cut
from copmodels.predict.scenario import Distribution, Responses, Scenario, among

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
    limits = read_limits(scenario, above)
    if kind != "kendall":
        return event_probability(scenario, Event(limits, {}, kind == "or"), NO_CONDITIONS)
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
