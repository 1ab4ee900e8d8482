"""Potential outcomes: what a response would be on average if a variable were set from outside."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from copmodels.errors import UnsupportedError
from copmodels.fitted.model import FittedModel
from copmodels.fitted.specification import variables_of
from copmodels.numerics.jet import Floats
from copmodels.predict.averages import RUN, Group, Mean, Unfolded
from copmodels.predict.conditioning import likelihood
from copmodels.predict.given import NO_CONDITIONS, Conditions, read_given
from copmodels.predict.nodes import at_nodes, nodes_of
from copmodels.predict.prediction import Request, informative, prediction, summarised
from copmodels.predict.probability import ancestors
from copmodels.predict.quantity import Quantity
from copmodels.predict.scenario import Responses, Scenario

# Each mediator multiplies the values of a row by about this many, so only a few can be afforded.
NODES_EACH, MOST_MEDIATORS = 25, 3


def _predicted(
    scenario: Scenario, j: int, request: Request, conditions: Conditions, model: FittedModel, rows: np.ndarray
) -> Unfolded:
    return Unfolded.plainly(
        prediction(scenario.of(model).on_rows(rows), j, request, conditions.on_rows(rows))
    )


def mean_prediction(
    scenario: Scenario, j: int, request: Request, group: Group, conditions: Conditions = NO_CONDITIONS
) -> Mean:
    """Return the mean of a `prediction` over some rows."""
    return Mean(scenario.model, partial(_predicted, scenario, j, request, conditions), group)


def _through(
    mediators: Mapping[int, Scenario],
    scenario: Scenario,
    j: int,
    request: Request,
    conditions: Conditions,
    model: FittedModel,
    rows: np.ndarray,
) -> Unfolded:
    """Return a prediction at each node of some mediators, times its weight. Each has its own scenario."""
    spec, worlds = model.spec, {k: world.of(model) for k, world in mediators.items()}
    nodes = nodes_of(worlds, rows)
    before = conditions.on_rows(rows[nodes.owners]) if informative(spec, conditions) else NO_CONDITIONS
    after = before.with_known(nodes.values)
    elsewhere = {k: at_nodes(world, rows, nodes) for k, world in worlds.items()}
    responses = Responses(at_nodes(scenario.of(model), rows, nodes), [j, *after.responses], elsewhere)

    def compute(run: slice, etas: Sequence[np.ndarray]) -> Floats:
        joint = responses.at(run, etas)
        weight = nodes.sizes[run] * likelihood(joint, after, run) / likelihood(joint, before, run)
        return np.where(weight == 0, 0.0, weight * summarised(spec, j, request, after, joint, run))

    return Unfolded(Quantity(compute, responses.inputs, len(nodes.owners)), nodes.owners)


@dataclass(frozen=True, eq=False)
class Intervention:
    """Setting a `column`, which may be that of the response at `cause`, to see its effect on `outcome`."""

    scenario: Scenario
    column: str
    cause: int | None
    outcome: int

    def _ancestors(self, responses: Sequence[int]) -> list[int]:
        return ancestors(self.scenario.spec, responses, () if self.cause is None else (self.cause,))

    @cached_property
    def reached(self) -> list[int]:
        """The responses that the column acts on, directly or not, with causes first."""
        spec, found = self.scenario.spec, list[int]()
        for j in spec.formula.order:
            if self.column in variables_of(spec.of_response(j)) or set(spec.regressors(j)) & set(found):
                found.append(j)
        return found

    @cached_property
    def mediators(self) -> list[int]:
        """The responses through which the column acts on the outcome."""
        return [j for j in self._ancestors([self.outcome]) if j in self.reached]

    def conditions(self, sees_cause: bool) -> Conditions:
        """Return what a row's potential outcomes are conditioned on.

        That is each regressor that is a response and keeps its value, and the treatment that the row had if
        the effect `sees_cause`. Through the copula they tell of the outcome's error.
        """
        spec = self.scenario.spec
        if not spec.likelihood.is_joined:
            return NO_CONDITIONS
        seen = [self.cause] if sees_cause and self.cause is not None else []
        kept = [j for j in self._ancestors([self.outcome, *seen]) if j not in self.reached]
        return Conditions(read_given(self.scenario, [spec.responses[j] for j in (*kept, *seen)]))

    def _check_mediators(self, request: Request) -> None:
        spec = self.scenario.spec
        names = ", ".join(repr(spec.responses[j]) for j in self.mediators)
        if not request.is_expectation or len(self.mediators) > MOST_MEDIATORS:
            raise UnsupportedError(
                f"{self.column!r} acts through {names}. An effect is then found only on a mean or a "
                f"probability, and through at most {MOST_MEDIATORS} responses.",
                "Ask for which='mean', or fit a model with fewer mediators.",
            )
        for j in self.mediators:
            if spec.margins[j].ranked or spec.coded[j].outcome.lower is not None:
                raise UnsupportedError(
                    f"{self.column!r} acts through {spec.responses[j]!r}, whose recorded values have no "
                    "distribution under censoring, or under an 'ald' or 'empirical' margin.",
                    "Give it a parametric margin, with a point mass in place of any censoring.",
                )

    def mean(
        self,
        value: object,
        request: Request,
        conditions: Conditions,
        group: Group,
        crossed: Mapping[int, object] | None = None,
    ) -> Mean:
        """Return the mean potential outcome. `crossed` gives the column another value for some mediators."""
        world = self.scenario.with_columns({self.column: value})
        if not self.mediators:
            return mean_prediction(world, self.outcome, request, group, conditions)
        self._check_mediators(request)
        others = {j: self.scenario.with_columns({self.column: other}) for j, other in (crossed or {}).items()}
        worlds = {j: others.get(j, world) for j in self.mediators}
        of_rows = partial(_through, worlds, world, self.outcome, request, conditions)
        return Mean(self.scenario.model, of_rows, group, RUN // NODES_EACH ** (len(worlds) - 1))
