"""Means, variances, quantiles, probabilities of categories and parameters, also given other responses."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from copmodels.arguments import as_list, checked_level, require_order
from copmodels.errors import InputError, UnsupportedError, choose
from copmodels.fitted.equations import Equation
from copmodels.fitted.keys import Role
from copmodels.fitted.responses import CodedResponse
from copmodels.fitted.specification import Specification
from copmodels.margins import Margin
from copmodels.numerics.jet import Floats
from copmodels.predict.conditioning import Conditional, Conditioning
from copmodels.predict.given import NO_CONDITIONS, Conditions
from copmodels.predict.new_groups import Mixture, effect_errors
from copmodels.predict.quantity import Quantity
from copmodels.predict.recording import censoring_limits, regimes, where_seen
from copmodels.predict.scenario import Joint, Responses, Scenario
from copmodels.predict.shortfall import expected_shortfall
from copmodels.sizes import require_within

SUMMARIES = ("mean", "variance", "quantile", "median", "es")
BISECTIONS = 55
Levels = float | Sequence[float] | None
"""The level of a quantile, or several."""


@dataclass(frozen=True)
class Request:
    """What to predict.

    That is a "mean", "variance", "linear" predictor, "observed" mean, "quantile" or "es" at `level`, the one
    of the "probabilities" that is of `code`, or a parameter by name. Where it is None, the margin decides.
    """

    kind: str | None = None
    level: float | None = None
    code: int = 0

    @classmethod
    def read(
        cls, which: str | None, q: float | None, kinds: Sequence[str] = (*SUMMARIES, "linear")
    ) -> "Request":
        """Check a user's `which` and `q`."""
        if not isinstance(which, str | None):
            raise InputError(
                f"which says what to predict, such as 'mean', and cannot be a {type(which).__name__}.",
                "Give the new rows as one table, in the first argument.",
            )
        kind = choose("value of which", which, kinds) if which else None
        if q is None:
            return cls("quantile", 0.5) if kind == "median" else cls(kind)
        if kind not in (None, "quantile", "es"):
            raise InputError(f"q is the level of a quantile, so it does not go with which={kind!r}.")
        return cls(kind or "quantile", checked_level(q))

    def under(self, margin: Margin) -> "Request":
        """Return the request with its gaps filled by what a margin models."""
        kind = self.kind or ("mean" if margin.q is None else "quantile")
        return replace(self, kind=kind, level=self.level or margin.q)

    @property
    def is_expectation(self) -> bool:
        """Whether it is the mean of something, so that a mixture's is the mixture of its parts'."""
        return self.kind in ("mean", "observed", "probabilities")

    def is_modelled(self, margin: Margin) -> bool:
        """Tell whether it asks for a parameter, as the modelled quantile is, or for a predictor."""
        request = self.under(margin)
        if request.kind == "quantile":
            return request.level == margin.q and margin.q is not None
        return not request.is_expectation and request.kind not in ("variance", "es")

    def bounds(self, response: CodedResponse) -> tuple[float, float]:
        """Return the least and the most that it can be for a response."""
        margin, scores = response.margin, response.scores
        kind = self.under(margin).kind
        if kind in ("mean", "observed", "es") and scores is not None:
            return scores[0], scores[-1]
        if kind in ("mean", "observed", "quantile", "es"):
            return min(margin.support.low, 0.0), margin.support.high
        return {"probabilities": (0.0, 1.0), "variance": (0.0, np.inf)}.get(str(kind), (-np.inf, np.inf))

    def of(self, conditional: Conditional) -> Floats:
        """Return the summary of a distribution. By default that is its mean, and a quantile its median."""
        if self.kind == "quantile":
            return conditional.quantile(self.level or 0.5)
        if self.kind == "es":
            if self.level is None:
                raise InputError("Expected shortfall needs a level, such as q=0.025 or q=0.975.")
            return expected_shortfall(conditional, self.level)
        if self.kind == "probabilities":
            return conditional.chance(self.code)
        return conditional.variance() if self.kind == "variance" else conditional.mean()


class Target(NamedTuple):
    """One thing to predict of the response at `position`. Its label ends in any level or category."""

    position: int
    request: Request
    label: tuple[Hashable, ...]


def _categories(spec: Specification, j: int) -> list[Target]:
    """Return the probability of each category, or of each count up to the largest in the data."""
    coded, support = spec.coded[j], spec.margins[j].support
    top = int(support.high if support.high < np.inf else np.nanmax(coded.observed.values))
    require_within("entries in a list", top, remedy="Use probability() for the counts that matter.")
    return [
        Target(
            j, Request("probabilities", code=code), (coded.name, coded.levels[code] if coded.levels else code)
        )
        for code in range(top + 1)
        if coded.margin.allows(np.array(float(code)))
    ]


def read_targets(spec: Specification, which: str | None, q: Levels, among: Sequence[int]) -> list[Target]:
    """Return what a user's `which` and `q` ask of each of some responses that has such a thing."""
    if not among:
        raise InputError("Every response is given or set, so none is left to predict.")
    names = dict.fromkeys(parameter.name for margin in spec.margins for parameter in margin.parameters)
    if (
        isinstance(which, str)
        and which not in names
        and which in {"tau", *(e.label for e in spec.dependence)}
    ):
        raise InputError(f"{which!r} belongs to the copula.", "dependence(new) gives it in each row.")
    kinds = (*SUMMARIES, "linear", "observed", "probabilities", *names)
    require_order(q, "q")
    if np.iterable(q) and not isinstance(q, str):
        if not (requests := dict.fromkeys(Request.read(which, level, kinds) for level in as_list(q))):
            raise InputError("q is empty.", "Give at least one level, such as 0.9.")
        return [Target(j, one, (spec.responses[j], one.level)) for j in among for one in requests]
    request = Request.read(which, q, kinds)  # type: ignore[arg-type]
    if request.kind == "probabilities":
        found = [one for j in among if spec.margins[j].support.discrete for one in _categories(spec, j)]
        lack = "is binary, ordinal or a count. Use probability() for events of the others"
    else:
        having = [j for j in among if request.kind not in names or _parameter(spec, j, request.kind)]
        found = [Target(j, request, (spec.responses[j],)) for j in having]
        lack = f"has the parameter {which!r}"
    if not found:
        raise UnsupportedError(f"None of {', '.join(repr(spec.responses[j]) for j in among)} {lack}.")
    return found


def detail_names(targets: Sequence[Target]) -> list[str]:
    """Return the name of what the labels of some targets have beside the response, if anything."""
    (_, request, label), *_ = targets
    return ["category" if request.kind == "probabilities" else "q"] * (len(label) - 1)


def _parameter(spec: Specification, j: int, name: str | None) -> Equation | None:
    return next((equation for equation in spec.of_response(j) if equation.parameter.name == name), None)


def _modelled(scenario: Scenario, j: int, request: Request) -> Quantity:
    """Return a predictor, or a parameter as users state it."""
    equation = _parameter(scenario.spec, j, request.kind) or scenario.spec.locations[j]
    parameter, source = equation.parameter, scenario.named_input(equation)
    if request.kind == "linear":
        return Quantity(lambda rows, etas: etas[0], [source], scenario.size)
    if equation.role is Role.SHAPE and scenario.spec.margins[j].ordered:
        # The coordinates move the location's level into the cut points, and users see it put back.
        location = scenario.spec.locations[j]
        inputs = [source, scenario.named_input(location), scenario.input(location)]
        return Quantity(lambda rows, etas: etas[0] + etas[1] - etas[2], inputs, scenario.size)
    return Quantity(
        lambda rows, etas: parameter.natural(parameter.from_predictor(etas[0])), [source], scenario.size
    )


def _is_least_squares(spec: Specification, j: int) -> bool:
    """Tell whether a response's ranked residuals average to zero, so that its line is its mean."""
    margin, line = spec.margins[j], spec.likelihood.predictors[spec.locations[j].number]
    return margin.ranked and margin.q is None and line.spans_constant


def informative(spec: Specification, conditions: Conditions) -> list[int]:
    """Return the responses whose conditions say anything of the others through the copula."""
    return conditions.responses if spec.likelihood.is_joined else []


def summarised(
    spec: Specification, j: int, request: Request, conditions: Conditions, joint: Joint, rows: slice
) -> Floats:
    """Return what is requested of one response's distribution, under some conditions, in a run of rows."""
    given = Conditioning.on(joint, conditions, [j], rows) if informative(spec, conditions) else None
    law = Conditional(joint.margins[j], given, spec.coded[j].scores)
    limits = censoring_limits(spec, j) if request.kind == "observed" else None
    return conditions.missing(rows) + (request.of(law) if limits is None else law.censored_mean(*limits))


def _refuse_events_of_regressors(spec: Specification, j: int, conditions: Conditions) -> None:
    read = {
        k for used in (j, *conditions.responses) for k in spec.regressors(used)
    } - conditions.outside.keys()
    for k in read & {*conditions.above, *conditions.below}:
        raise UnsupportedError(
            f"{spec.responses[k]!r} is a regressor of another response, so a prediction needs its value.",
            "Put it in given, or use probability().",
        )


def _mixed_quantile(
    mixture: Mixture, responses: Responses, j: int, level: float, rows: slice, etas: Sequence[np.ndarray]
) -> Floats:
    """Return a quantile of a mixture, by bisection between the least and the most of any one part."""
    weights, nodes = zip(*mixture.nodes(rows, etas, is_steep=True))
    shape = np.broadcast_shapes(*map(np.shape, nodes[0]))
    stacked = [np.vstack([np.broadcast_to(eta, shape) for eta in each]) for each in zip(*nodes)]
    margin, params = responses.at(rows, stacked).margins[j]
    params = [np.reshape(values, (len(weights), *shape)) for values in params]
    own = np.arcsinh(margin.value_at(special.logit(level), *params))
    low, high = own.min(axis=0), own.max(axis=0)
    for _ in range(BISECTIONS):
        if margin.support.discrete and not np.any(np.round(np.sinh(low)) < np.round(np.sinh(high))):
            break
        middle = 0.5 * (low + high)
        is_past = (
            np.tensordot(weights, special.expit(margin.log_odds_anywhere(np.sinh(middle), *params)), 1)
            >= level
        )
        low, high = np.where(is_past, low, middle), np.where(is_past, middle, high)
    return np.round(np.sinh(high)) if margin.support.discrete else np.sinh(high)


def prediction(
    scenario: Scenario,
    j: int,
    request: Request,
    conditions: Conditions = NO_CONDITIONS,
    given_effects: bool = False,
) -> Quantity:
    """Return the quantity that `predict` gives for one response.

    A quantile or a variance allows for the errors of seen groups' effects, unless it is `given_effects`.
    """
    spec, margin = scenario.spec, scenario.spec.margins[j]
    request = request.under(margin)
    if request.is_modelled(margin) and (request.kind != "quantile" or not conditions.responses):
        return _modelled(scenario, j, request)
    if request.kind == "observed":
        conditions = where_seen(spec, j, conditions)
    if request.is_expectation and _is_least_squares(spec, j) and not conditions.responses:
        return _modelled(scenario, j, request)
    _refuse_events_of_regressors(spec, j, conditions)
    takes_new_groups = not conditions.responses and request.kind != "es"
    responses = Responses(scenario, [j, *informative(spec, conditions)], None, takes_new_groups)

    def compute(wanted: Request, rows: slice, etas: Sequence[np.ndarray]) -> Floats:
        return summarised(spec, j, wanted, conditions, responses.at(rows, etas), rows)

    moves_in_steps = request.kind == "quantile" and not margin.is_continuous
    is_spread = takes_new_groups and not (request.is_expectation or given_effects)
    errors = effect_errors(scenario.model, responses.inputs) if is_spread else None
    if responses.has_new_groups or errors is not None:
        mixture = Mixture(responses.inputs, scenario.size, errors)
        means = mixture.mean_of(partial(compute, Request("mean")))
        if request.kind == "quantile":
            quantiles = partial(_mixed_quantile, mixture, responses, j, request.level or 0.5)
            return mixture.quantity(quantiles, means if moves_in_steps else None)
        within = mixture.mean_of(partial(compute, request))
        if request.kind != "variance":
            return mixture.quantity(within)

        def variance(rows: slice, etas: Sequence[np.ndarray]) -> Floats:
            centre = means(rows, etas)
            between = mixture.mean_of(lambda *at: (compute(Request("mean"), *at) - centre) ** 2)
            return within(rows, etas) + between(rows, etas)

        return mixture.quantity(variance)
    guide = partial(compute, Request("mean")) if moves_in_steps else None
    return Quantity(partial(compute, request), responses.inputs, scenario.size, guide=guide)


def left_to_predict(spec: Specification, conditions: Conditions) -> list[int]:
    """Return the responses that are neither conditioned on nor set, nor the other regime of one that is."""
    stated = {*conditions.responses, *conditions.outside}
    stated |= set(regimes(spec)) if stated & set(regimes(spec)) else set()
    return [j for j in range(len(spec.responses)) if j not in stated]
