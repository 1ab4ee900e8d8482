"""Potential outcomes: what a response would be on average if a variable were set from outside."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from copmodels.arguments import as_list, require_order
from copmodels.engine.terms import ALL
from copmodels.errors import InputError, UnsupportedError
from copmodels.fitted.model import FittedModel
from copmodels.fitted.specification import Specification, variables_of
from copmodels.numerics.jet import Floats
from copmodels.predict.averages import RUN, Group, Mean, Unfolded
from copmodels.predict.conditioning import likelihood
from copmodels.predict.given import NO_CONDITIONS, Conditions, read_given, with_settings
from copmodels.predict.nodes import at_nodes, nodes_of
from copmodels.predict.prediction import Request, informative, prediction, summarised
from copmodels.predict.probability import ancestors
from copmodels.predict.profiles import is_continuous
from copmodels.predict.quantity import Quantity
from copmodels.predict.recording import regimes, selectors
from copmodels.predict.scenario import Responses, Scenario, known_values
from copmodels.sizes import require_within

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
    conditions = conditions if informative(spec, conditions) else NO_CONDITIONS
    nodes = nodes_of(scenario.of(model), worlds, rows, conditions.known)
    before = conditions.on_rows(rows[nodes.owners])
    after = before.with_known(nodes.values)
    elsewhere = {k: at_nodes(world, rows, nodes) for k, world in worlds.items()}
    responses = Responses(at_nodes(scenario.of(model), rows, nodes), [j, *after.responses], elsewhere)

    def compute(run: slice, etas: Sequence[np.ndarray]) -> Floats:
        joint = responses.at(run, etas)
        weight = nodes.sizes[run] * likelihood(joint, after, run) / likelihood(joint, before, run)
        return np.where(weight == 0, 0.0, weight * summarised(spec, j, request, after, joint, run))

    return Unfolded(Quantity(compute, responses.inputs, len(nodes.owners)), nodes.owners)


def reached_by(spec: Specification, columns: Collection[str], held: Collection[int] = ()) -> list[int]:
    """Return, causes first, the responses that some columns act on, unless only through those `held`."""
    found = list[int]()
    for j in spec.formula.order:
        acting = set(spec.regressors(j)).intersection(found).difference(held)
        if acting or set(columns) & set(variables_of(spec.of_response(j))):
            found.append(j)
    return found


def mean_through(
    mediators: Mapping[int, Scenario],
    scenario: Scenario,
    j: int,
    request: Request,
    group: Group,
    conditions: Conditions,
    cause: str,
) -> Mean:
    """Return `mean_prediction`, over the values of the responses through which the column `cause` acts."""
    if not mediators:
        return mean_prediction(scenario, j, request, group, conditions)
    spec = scenario.spec
    if not request.is_expectation or len(mediators) > MOST_MEDIATORS:
        raise UnsupportedError(
            f"{cause!r} acts through {', '.join(repr(spec.responses[k]) for k in mediators)}. An effect is "
            f"then found only on a mean or a probability, and through at most {MOST_MEDIATORS} responses.",
            "Ask for which='mean', or fit a model with fewer mediators.",
        )
    for k in mediators:
        if spec.margins[k].ranked or spec.coded[k].outcome.lower is not None:
            raise UnsupportedError(
                f"{cause!r} acts through {spec.responses[k]!r}, whose recorded values have no "
                "distribution under censoring, or under an 'ald' or 'empirical' margin.",
                "Give it a parametric margin, with a point mass in place of any censoring.",
            )
    of_rows = partial(_through, mediators, scenario, j, request, conditions)
    return Mean(scenario.model, of_rows, group, RUN // NODES_EACH ** (len(mediators) - 1))


class Arms(NamedTuple):
    """The values of a treatment that are compared. Without `names`, they are each row's own and one more."""

    control: object
    treated: object
    names: tuple[str, ...] = ()

    @property
    def relative(self) -> bool:
        return not self.names

    @property
    def label(self) -> str:
        return " - ".join(self.names) or "+1"


def _pair(values: Sequence[object]) -> list[Any]:
    require_order(values, "values")
    if len(pair := as_list(values)) != 2 or any(np.ndim(value) or pd.isna(value) for value in pair):
        raise InputError("values holds the control's value and the treated's, as in values=(0, 1).")
    return pair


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
        return reached_by(self.scenario.spec, [self.column])

    @cached_property
    def mediators(self) -> list[int]:
        """The responses through which the column acts on the outcome."""
        return [j for j in self._ancestors([self.outcome]) if j in self.reached]

    def arms(self, values: Sequence[object] | None) -> list[Arms]:
        """Return the comparisons to make: a user's, each level with the first, or one more unit."""
        scenario, spec, name = self.scenario, self.scenario.spec, self.column
        if values is not None:
            pair = _pair(values)
            control, treated = (with_settings(scenario, {name: value})[0].overrides[name] for value in pair)
            return [Arms(control, treated, (str(pair[1]), str(pair[0])))]
        if is_continuous(spec, name) and (self.cause is None or not spec.margins[self.cause].ordered):
            own = scenario.columns([name])[name].to_numpy()
            return [Arms(own, own + 1)]
        first, *others = known_values(spec, name).drop_duplicates().sort_values().tolist()
        require_within("categories", len(others), remedy="Name two of its values, with values=.")
        return [Arms(first, level, (str(level), str(first))) for level in others]

    def rows_at(self, value: object) -> np.ndarray:
        """Tell which rows had the treatment at a value."""
        return np.asarray(self.scenario.columns([self.column])[self.column], object) == np.asarray(
            value, object
        )

    @property
    def _outcomes(self) -> list[int]:
        return [self.outcome]

    def complete_rows(self, sees_cause: bool) -> np.ndarray:
        """Tell which rows have all that their potential outcomes need."""
        spec, conditions = self.scenario.spec, self.conditions(sees_cause)
        involved = [*self._outcomes, *conditions.responses, *self.mediators]
        equations = [equation for j in involved for equation in spec.of_response(j)]
        equations += spec.dependence if conditions.responses or self.mediators else []
        drawn = {self.column, *(spec.sample.outcomes[j].column for j in self.mediators)}
        names = [name for name in variables_of(equations) if name not in drawn]
        names += [self.column] if sees_cause and self.column in spec.covariates else []
        return self.scenario.has(names) & ~np.isnan(conditions.missing(ALL))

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

    def _check_selection(self) -> None:
        spec = self.scenario.spec
        chain = selectors(spec, self.outcome)
        if chain and set(self._ancestors([self.outcome, *chain])) & set(self.reached):
            raise UnsupportedError(
                f"{self.column!r} acts through another response, and so an effect on the observed mean of "
                f"{spec.responses[self.outcome]!r} is not offered.",
                "which='mean' gives the effect for everyone.",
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
        if request.kind == "observed":
            self._check_selection()
        others = {j: self.scenario.with_columns({self.column: other}) for j, other in (crossed or {}).items()}
        worlds = {j: others.get(j, world) for j in self.mediators}
        return mean_through(worlds, world, self.outcome, request, group, conditions, self.column)


class Switch(Intervention):
    """Choosing the regime of a switching response. Its two potential outcomes are responses of their own."""

    @property
    def _outcomes(self) -> list[int]:
        return regimes(self.scenario.spec)

    def arms(self, values: Sequence[object] | None) -> list[Arms]:
        control, treated = self._outcomes if values is None else map(self._regime_at, _pair(values))
        if control == treated:
            names = " and ".join(map(self._label, self._outcomes))
            raise InputError("Both values are in the same regime.", f"Give one of each: {names}.")
        return [Arms(control, treated, (self._label(treated), self._label(control)))]

    def _regime_at(self, value: object) -> int:
        (code,) = read_given(self.scenario, {self.column: cast(ArrayLike, value)}).values()
        return next(j for j in self._outcomes if self.scenario.spec.selections[j].holds(code[0]))

    def _label(self, j: int) -> str:
        """Return the values of the switch under which a regime is seen."""
        spec = self.scenario.spec
        switch = spec.coded[spec.selections[j].by]
        codes = np.unique(switch.observed.values[spec.selections[j].holds(switch.observed.values)])
        ends = dict.fromkeys(switch.decoded(codes[[0, -1]]).tolist())
        return " to ".join(f"{end:g}" if isinstance(end, float) else str(end) for end in ends)

    def rows_at(self, value: object) -> np.ndarray:
        (own,) = read_given(self.scenario, self.column).values()
        return self.scenario.spec.selections[cast(int, value)].holds(own)

    def mean(
        self,
        value: object,
        request: Request,
        conditions: Conditions,
        group: Group,
        crossed: Mapping[int, object] | None = None,
    ) -> Mean:
        if request.kind == "observed":
            raise UnsupportedError(
                "The two regimes are observed in different people, so their observed means differ by more "
                "than an effect.",
                "Leave out which, or compare them in average_prediction(which='observed').",
            )
        return mean_prediction(self.scenario, cast(int, value), request, group, conditions)
