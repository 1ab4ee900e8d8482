"""Residuals of every kind, for any model that gives a response a distribution in each row."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from copmodels.arguments import Seed, generator
from copmodels.errors import UnsupportedError, choose
from copmodels.fitted.model import FittedModel
from copmodels.numerics.branches import quiet
from copmodels.numerics.jet import Floats
from copmodels.numerics.span import Span
from copmodels.numerics.special import softplus
from copmodels.numerics.tails import normal_score
from copmodels.predict.given import NO_CONDITIONS
from copmodels.predict.prediction import Request, prediction
from copmodels.predict.recording import where_seen
from copmodels.predict.scenario import Scenario
from copmodels.predict.selected import span_among_seen

SCALES = {"quantile": normal_score, "cox_snell": softplus, "pit": special.expit}


@dataclass(frozen=True, eq=False)
class Compared:
    """A response beside its fitted distribution.

    Attributes
    ----------
    values : ndarray
        NaN where the response is censored.
    places : callable
        Gives each value's fitted probability, as log-odds.
    predict : callable
        Gives a summary of the distribution in each row.
    """

    values: np.ndarray
    places: Callable[[], np.ndarray]
    predict: Callable[[Request], Floats]

    def residuals(self, kind: str) -> np.ndarray:
        if kind in SCALES:
            return SCALES[kind](self.places())
        if kind == "response":
            return self.values - self.predict(Request())
        return (self.values - self.predict(Request("mean"))) / np.sqrt(self.predict(Request("variance")))


@quiet
def residual_frame(responses: Mapping[str, Compared], kind: str, index: pd.Index) -> pd.DataFrame:
    """Return the residuals of a kind that a user names, a column per response."""
    kind = choose("kind of residual", kind, [*SCALES, "pearson", "response"])
    return pd.DataFrame({name: response.residuals(kind) for name, response in responses.items()}, index)


def randomised(span: Span, rng: np.random.Generator) -> np.ndarray:
    """Return each row's probability as log-odds, drawn uniformly from its span where that is an interval."""
    if span.exact is True:
        return np.asarray(span.upper)
    return np.asarray(span.at(rng.logistic(size=np.shape(span.limits()[0]))))


def evenly_randomised(model: FittedModel, span: Span, rng: np.random.Generator) -> np.ndarray:
    """Return `randomised` for a span of a fit, whatever the order of its rows."""
    if span.exact is True:
        return np.asarray(span.upper)
    return np.asarray(span.at(draws_by_content(model, rng)))


def _place(model: FittedModel, j: int, rng: np.random.Generator) -> np.ndarray:
    """Return a response's randomised probability in each row that has it, given that it does."""
    found = evenly_randomised(model, span_among_seen(model.spec, model.at, j), rng)
    return (found + 0.0 * model.spec.data.responses[j].values)[0]


def draws_by_content(model: FittedModel, rng: np.random.Generator) -> np.ndarray:
    """Return a logistic draw for each row, dealt in the order of what the rows hold."""
    draws = np.empty((1, model.spec.nobs))
    draws[0, model.spec.content_order] = rng.logistic(size=model.spec.nobs)
    return draws


@quiet
def places(model: FittedModel, rng: Seed) -> list[np.ndarray]:
    """Return each response's randomised probability in each row, as log-odds."""
    source = generator(rng)
    return [_place(model, j, source) for j in range(len(model.spec.responses))]


def residuals(model: FittedModel, kind: str, rng: Seed) -> pd.DataFrame:
    """Return the residuals of each response given the covariates."""
    spec, source, responses = model.spec, generator(rng), {}

    def predicted(j: int, request: Request) -> np.ndarray:
        if spec.data.delayed:
            raise UnsupportedError(
                "With delayed entry the rows outlast their fitted means, so these residuals would mislead.",
                "Use the kinds 'quantile', 'cox_snell' or 'pit', which allow for the entry.",
            )
        seen = where_seen(spec, j, NO_CONDITIONS)
        return prediction(Scenario(model), j, request, seen, given_effects=True).values(model.coefs)

    for j, outcome in enumerate(spec.sample.outcomes):
        values = outcome.values
        if outcome.lower is not None:
            values = np.where(outcome.lower == outcome.upper, values, np.nan)
        responses[outcome.name] = Compared(
            spec.used(values), partial(_place, model, j, source), partial(predicted, j)
        )
    return residual_frame(responses, kind, spec.index)
