"""Means, variances and quantiles, also given some of the responses."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from copmodels.arguments import checked_level
from copmodels.errors import InputError, choose
from copmodels.margins import Margin
from copmodels.numerics.jet import Floats
from copmodels.predict.conditioning import Conditional, Conditioning
from copmodels.predict.given import Known, with_regressors
from copmodels.predict.quantity import Quantity, cut
from copmodels.predict.scenario import Responses, Scenario

SUMMARIES = ("mean", "variance", "quantile", "median")


@dataclass(frozen=True)
class Request:
    """What to predict: a "mean", "variance", "linear" predictor, or "quantile" at `level`.

    Where either is None, the margin decides.
    """

    kind: str | None = None
    level: float | None = None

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
        if kind not in (None, "quantile"):
            raise InputError(f"q is the level of a quantile, so it does not go with which={kind!r}.")
        return cls("quantile", checked_level(q))

    def under(self, margin: Margin) -> "Request":
        """Return the request with its gaps filled by what a margin models."""
        kind = self.kind or ("mean" if margin.q is None else "quantile")
        return Request(kind, self.level or margin.q)

    def is_modelled(self, margin: Margin) -> bool:
        """Tell whether it asks for the modelled quantile or a predictor, which need no distribution."""
        request = self.under(margin)
        return request.kind == "linear" or (margin.q is not None and request == Request("quantile", margin.q))

    def of(self, conditional: Conditional) -> Floats:
        """Return the summary of a distribution. By default that is its mean, and a quantile its median."""
        if self.kind == "quantile":
            return conditional.quantile(self.level or 0.5)
        return conditional.variance() if self.kind == "variance" else conditional.mean()


def prediction(scenario: Scenario, j: int, request: Request, known: Known | None = None) -> Quantity:
    """Return the quantity that `predict` gives for one response."""
    spec, given = scenario.spec, known or {}
    margin, location = spec.margins[j], spec.locations[j]
    request = request.under(margin)
    if request.kind == "linear":
        return Quantity(lambda rows, etas: etas[0], [scenario.named_input(location)], scenario.size)
    if not given and request.is_modelled(margin):
        parameter, inputs = location.parameter, [scenario.input(location)]
        return Quantity(
            lambda rows, etas: parameter.natural(parameter.from_predictor(etas[0])), inputs, scenario.size
        )
    responses = Responses(scenario, [j, *given])

    def compute(wanted: Request, rows: slice, etas: Sequence[np.ndarray]) -> Floats:
        joint = responses.at(rows, etas)
        conditioning = Conditioning.on(joint, given, [j], rows) if given else None
        missing = 0.0 * sum(cut(values, rows) for values in given.values())
        return missing + wanted.of(Conditional(joint.margins[j], conditioning, spec.coded[j].scores))

    moves_in_steps = request.kind == "quantile" and not margin.is_continuous
    guide = partial(compute, Request("mean")) if moves_in_steps else None
    return Quantity(partial(compute, request), responses.inputs, scenario.size, guide=guide)


def predictions(scenario: Scenario, request: Request, known: Known) -> dict[int, Quantity]:
    """Return the `prediction` of each response that is not known."""
    wanted = [j for j in range(len(scenario.spec.responses)) if j not in known]
    if not wanted:
        raise InputError("Every response is given, so none is left to predict.")
    scenario = with_regressors(scenario, known)
    return {j: prediction(scenario, j, request, known) for j in wanted}
