"""Values that are set from outside, and the responses that pass them on to another."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from copmodels.engine.terms import ALL
from copmodels.errors import UnsupportedError
from copmodels.fitted.specification import variables_of
from copmodels.predict.averages import Group, Mean
from copmodels.predict.given import Conditions
from copmodels.predict.potential import mean_through, reached_by
from copmodels.predict.prediction import Request, informative, prediction
from copmodels.predict.probability import ancestors
from copmodels.predict.recording import selectors
from copmodels.predict.scenario import Scenario


class Setting:
    """What the columns that some conditions set do to the response at `outcome`."""

    def __init__(self, scenario: Scenario, conditions: Conditions, outcome: int) -> None:
        self.scenario, self.spec, self.conditions, self.outcome = scenario, scenario.spec, conditions, outcome

    def between(self, responses: Sequence[int]) -> list[int]:
        """Return the responses, neither given nor set, through which what is set acts on some others."""
        held = {*self.conditions.known, *self.conditions.outside}
        reached = reached_by(self.spec, self.conditions.columns, held)
        return [j for j in ancestors(self.spec, responses, held) if j in reached]

    @cached_property
    def mediators(self) -> list[int]:
        return self.between([self.outcome])

    def complete_rows(self, request: Request) -> np.ndarray:
        """Tell which rows have all that the outcome's prediction needs."""
        spec, scenario, conditions = self.spec, self.scenario, self.conditions
        if not self.mediators:
            return ~np.isnan(
                prediction(scenario, self.outcome, request, conditions).values(scenario.model.coefs)
            )
        involved = [self.outcome, *self.mediators, *informative(spec, conditions)]
        equations = [*(equation for j in involved for equation in spec.of_response(j)), *spec.dependence]
        drawn = {spec.sample.outcomes[j].column for j in self.mediators}
        names = [name for name in variables_of(equations) if name not in drawn]
        return scenario.has(names) & ~np.isnan(conditions.missing(ALL))

    def mean(self, request: Request, group: Group) -> Mean:
        """Return the mean of the outcome's prediction over some rows."""
        spec, conditions = self.spec, self.conditions
        seen = [*conditions.responses, *(selectors(spec, self.outcome) if request.kind == "observed" else ())]
        for j in self.between(seen) or set(self.mediators) & set(seen):
            raise UnsupportedError(
                f"What is set acts on {spec.responses[j]!r}, and so changes which rows meet the conditions.",
                f"Set {spec.responses[j]!r} too, or use expect().",
            )
        if self.mediators and len(seen) > len(conditions.responses):
            raise UnsupportedError(
                f"What is set acts through another response, and so the observed mean of "
                f"{spec.responses[self.outcome]!r} is not offered.",
                "which='mean' gives the mean for everyone.",
            )
        worlds, wanted = (
            dict.fromkeys(self.mediators, self.scenario),
            request.under(spec.margins[self.outcome]),
        )
        cause = ", ".join(conditions.columns)
        return mean_through(worlds, self.scenario, self.outcome, wanted, group, conditions, cause)


def refuse_mediated(scenario: Scenario, conditions: Conditions, responses: Sequence[int]) -> None:
    """Refuse predictions that would hold a response at its value in the rows, though what is set moves it."""
    for j in Setting(scenario, conditions, responses[0]).between(responses):
        name = scenario.spec.responses[j]
        raise UnsupportedError(
            f"What is set also moves {name!r}, which this would keep at its value in the rows.",
            f"average_prediction() and expect() let it move. To hold it, put {name!r} in set too.",
        )
