"""Where the places of some responses put another's."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from copmodels.copulas import Copula, Independence
from copmodels.numerics.jet import Floats
from copmodels.predict.given import Known
from copmodels.predict.scenario import Distribution, Scenario, among


class Lead(NamedTuple):
    """The law of a response's place, given the places `points` of others. It is flat where any is NaN.

    Nodes must follow it, or under strong dependence they would miss the ridge of the density.
    """

    copula: Distribution[Copula]
    points: Sequence[np.ndarray]

    def _or(self, otherwise: Floats, function: Callable[..., Floats]) -> Floats:
        """Return ``function(points)``, or `otherwise` where there is nothing to follow."""
        if not self.points:
            return otherwise
        found = function([np.nan_to_num(x) for x in self.points])
        return np.where(np.isnan(sum(self.points) + found), otherwise, found)

    def level(self, x: Floats) -> Floats:
        family, params = self.copula

        def conditional(given: Sequence[np.ndarray]) -> Floats:
            if len(given) == 1:
                return family.conditional([*given, x], *params)
            below, above = (family.box(given, [ends], *params) for ends in ((-np.inf, x), (x, np.inf)))
            return np.log(below) - np.log(above)

        return x if np.isinf(x).all() else np.where(np.isinf(x), x, self._or(x, conditional))

    def place(self, level: Floats) -> Floats:
        family, params = self.copula
        return self._or(level, lambda given: family.conditional_quantile(given, level, *params))

    def log_density(self, x: Floats) -> Floats:
        def conditional(given: Sequence[np.ndarray]) -> Floats:
            found = self.copula.family.log_density([*given, x], *self.copula.params)
            if len(given) == 1:
                return found
            family, params = among(self.copula, range(len(given)))
            return found - family.log_density(given, *params)

        return self._or(0.0, conditional)


NO_LEAD = Lead(Distribution(Independence(), []), [])


def lead_of(scenario: Scenario, j: int, places: Known) -> Lead:
    """Return what some earlier places, one for each row of a scenario, tell of a response."""
    points = {k: x[None] for k, x in places.items() if not np.isnan(x).all()}
    if not points or isinstance(scenario.spec.copula, Independence):
        return NO_LEAD
    return Lead(among(scenario.copula(), [*points, j]), list(points.values()))
