"""The error that ranked residuals give a chance with several limits on one response, as a band has."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import special

from copmodels.fitted.uncertainty import critical_value
from copmodels.margins.ranked import wilson_limit
from copmodels.numerics.branches import quiet
from copmodels.predict.given import Conditions, with_regressors
from copmodels.predict.probability import Event, event_probability, summed_over
from copmodels.predict.residual_error import Floors, reaches
from copmodels.predict.scenario import Scenario


def _moved_places(places: np.ndarray, reach: float, count: float) -> Iterator[list[np.ndarray]]:
    """Yield the places of some limits, of shape (limits, rows), as each independent error goes either way.

    Those errors are in the share of the rows past each limit that also pass the next.
    """
    beyond = special.expit(-places)
    ordered = -np.sort(-beyond, axis=0)
    for before, own in zip([np.ones_like(ordered[0]), *ordered], ordered):
        share, step = own / before, reach / np.sqrt(count * before)
        factors = (np.where(share < 1, wilson_limit(share, side * step) / share, 1.0) for side in (-1, 1))
        yield [np.where(beyond <= own, -special.logit(beyond * factor), places) for factor in factors]


@quiet
def band_floors(scenario: Scenario, event: Event, conditions: Conditions, alpha: float) -> Floors:
    """Return the squared reaches of an event's chance, for each ranked response that has several limits."""
    model, sides = scenario.model, [event.above, event.below, conditions.above, conditions.below]

    def chance(j: int, limits: np.ndarray) -> np.ndarray:
        new = iter(limits)
        above, below, *given = ({**side, j: next(new)} if j in side else side for side in sides)
        stated = replace(conditions, above=given[0], below=given[1])
        return event_probability(scenario, Event(above, below, event.any_of), stated).values(model.coefs)

    floors = {}
    for j, margin in enumerate(scenario.spec.margins):
        own = [np.broadcast_to(side[j], scenario.size) for side in sides if j in side]
        if not margin.ranked or len(own) < 2:
            continue
        stand_ins = {k: np.zeros(1) for k in summed_over(scenario.spec, event, conditions)}
        (family, params), limits = with_regressors(scenario, stand_ins).margin(j), np.array(own)
        places, estimate = np.asarray(family.log_odds_anywhere(limits, *params)), chance(j, limits)
        floors[j] = np.zeros((2, scenario.size))
        for pair in _moved_places(places, critical_value(alpha), model.independent_units):
            moved = (np.where(np.isfinite(x), family.value_at(x, *params), limits) for x in pair)
            floors[j] += reaches([chance(j, new) - estimate for new in moved]) ** 2
    return floors
