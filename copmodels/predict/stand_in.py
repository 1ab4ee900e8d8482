"""A cheap stand-in for a costly quantity, made from its values and slopes, to find its intervals with."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from copmodels.engine.predictor import Predictor
from copmodels.engine.terms import Dense
from copmodels.fitted.equations import Equation
from copmodels.numerics.branches import quiet
from copmodels.numerics.jet import Floats
from copmodels.numerics.parameters import LINKS, Parameter
from copmodels.predict.quantity import STEP, Input, Quantity
from copmodels.predict.scenario import Scenario


def _bounded(parameter: Parameter, eta: np.ndarray) -> np.ndarray:
    """Return a parameter on a scale with two ends. For Gumbel's theta that is Kendall's tau."""
    is_bounded = np.isfinite(LINKS[parameter.link].range).all()
    return np.asarray(parameter.natural(parameter.from_predictor(eta)) if is_bounded else special.expit(eta))


def _with_limits(scenario: Scenario, slopes: np.ndarray) -> list[Equation]:
    """Return the equations that matter whose predictors can go on without end, while the model settles."""
    columns = {outcome.column for outcome in scenario.spec.sample.outcomes}
    return [
        equation
        for equation in scenario.spec.equations
        if (equation.parameter.below or equation.parameter.above)
        and slopes[:, equation.columns].any()
        and columns.isdisjoint(equation.design.variables)
    ]


@quiet
def along_slopes(scenario: Scenario, values: np.ndarray, slopes: np.ndarray, is_positive: bool) -> Quantity:
    """Return the quantity with these values and slopes that is straight or, if positive, so in its log.

    It is straight in the coefficients, except that it settles where a parameter has a limit.
    """
    coefs = scenario.model.coefs
    units = values if is_positive else np.abs(values) + np.abs(slopes).max(axis=1)
    rates = np.nan_to_num(slopes / units[:, None], posinf=0.0, neginf=0.0)
    limited, lines = scenario.inputs(_with_limits(scenario, rates)), []
    for source in limited:
        design, own = np.nan_to_num(source.predictor.dense()), rates[:, source.columns]
        rate = np.nan_to_num((own * design).sum(axis=1) / (design**2).sum(axis=1))
        own -= rate[:, None] * design
        eta = np.broadcast_to(source.at(coefs[None])[0], len(values))
        lower, centre, upper = _bounded(source.predictor.parameter, eta + STEP * np.arange(-1, 2)[:, None])
        lines.append((centre, np.where(upper > lower, 2 * STEP * rate / (upper - lower), 0.0)))
    rest = Input(Predictor(Parameter("change"), [Dense(rates)], -rates @ coefs), slice(0, len(coefs)))

    def compute(rows: slice, etas: Sequence[np.ndarray]) -> Floats:
        change = etas[0]
        for source, eta, (centre, rate) in zip(limited, etas[1:], lines):
            change = change + rate[rows] * (_bounded(source.predictor.parameter, eta) - centre[rows])
        return values[rows] + units[rows] * (np.expm1(change) if is_positive else change)

    return Quantity(compute, [rest, *limited], len(values))
