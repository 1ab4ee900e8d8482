"""The copula's parameters, Kendall's tau and tail dependence: in each row, and averaged over the rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from copmodels.copulas import Copula
from copmodels.copulas.base import Pair
from copmodels.engine.predictor import Predictor
from copmodels.engine.terms import Constant, Dense
from copmodels.engine.weights import group_totals
from copmodels.errors import InputError, UnsupportedError
from copmodels.fitted.families import find_name
from copmodels.fitted.keys import Keyed
from copmodels.fitted.model import FittedModel
from copmodels.fitted.specification import Specification, variables_of
from copmodels.fitted.uncertainty import INTERVAL_COLUMNS, Interval, Uncertainty
from copmodels.numerics.jet import Floats, Real
from copmodels.predict.quantity import Average, Input, Quantity
from copmodels.predict.scenario import Scenario

TAU_AND_TAILS = ("tau", "tail_lower", "tail_upper")
# Over draws, an average of more rows than this is taken over as many groups of like rows.
GROUPS = 200


def require_dependence(spec: Specification) -> None:
    """Raise unless the model has responses, or rows, to join."""
    if len(spec.members) < 2:
        raise UnsupportedError(
            "Dependence needs two or more responses, or within=, and the model has one response."
        )


def distinct_pairs(spec: Specification) -> list[Pair]:
    """Return every pair of responses that may have dependence or, where all pairs are alike, the first."""
    require_dependence(spec)
    copula = spec.copula
    return list(filter(copula.involved, copula.pairs(len(spec.members)))) if copula.edges else [(0, 1)]


def varying_pairs(spec: Specification) -> list[Pair]:
    """Return the pairs whose dependence differs between rows."""
    varying = {k for k, equation in enumerate(spec.dependence) if not equation.design.is_constant}
    return [pair for pair in distinct_pairs(spec) if varying.intersection(spec.copula.involved(pair))]


def tested_pairs(copula: Copula, dim: int) -> list[Pair]:
    """Return every pair of responses; beyond five, each with the next, or a vine's first two trees."""
    if dim <= 5 or copula.is_layered:
        return [pair for pair in copula.pairs(dim) if dim <= 5 or len(copula.given(pair)) < 2]
    return [(j, j + 1) for j in range(dim - 1)]


def pair_name(spec: Specification, pair: Pair, separator: str = ", ") -> str:
    """Return the names of two responses and, after a semicolon, of any that their dependence is given."""
    groups = (separator.join(spec.members[j] for j in group) for group in (pair, spec.copula.given(pair)))
    return separator.replace(",", ";").join(filter(None, groups))


def read_pair(spec: Specification, pair: Sequence[str] | None) -> Pair:
    """Return the positions of two responses that a user names; by default, the first two."""
    require_dependence(spec)
    if pair is None:
        return 0, 1
    found = sorted({find_name(name, spec.members) for name in pair}) if np.shape(pair) == (2,) else []
    if len(found) != 2:
        raise InputError(f"pair must name two different responses, not {pair!r}.")
    return found[0], found[1]


def measures(scenario: Scenario, pair: Pair) -> dict[str, Quantity]:
    """Return the parameters of one pair's copula, its tau and its tail dependence."""
    copula, equations = scenario.spec.copula, scenario.spec.dependence
    involved, family = copula.involved(pair), copula.of_pair(pair, *[0.0] * len(equations))[0]
    inputs, dim = scenario.inputs([equations[k] for k in involved]), scenario.spec.likelihood.dependence.dim

    def of_pair(etas: list[Real]) -> list[Real]:
        """Return the predictors of the pair's own parameters."""
        known = {k: equations[k].parameter.from_predictor(eta) for k, eta in zip(involved, etas)}
        values = copula.of_pair(pair, *[known.get(k, 0.0) for k in range(len(equations))])[1]
        return [parameter.to_predictor(value) for parameter, value in zip(family.parameters, values)]

    def quantity(function: Callable[..., Floats]) -> Quantity:
        def of_predictors(rows: slice, etas: Sequence[np.ndarray]) -> Floats:
            values = [p.from_predictor(eta) for p, eta in zip(family.parameters, etas)]
            # The end of an interval, or a draw, may pass a floor that the estimate respects.
            return function(*(values if copula.edges else copula.nearest_valid(dim, values)))

        return Quantity(of_predictors, inputs, scenario.size, of_pair if copula.edges else list)

    found = {p.name: quantity(lambda *values, k=k: values[k]) for k, p in enumerate(family.parameters)}
    return found | {
        "tau": quantity(family.kendall),
        "tail_lower": quantity(lambda *values: family.tails(*values)[0]),
        "tail_upper": quantity(lambda *values: family.tails(*values)[1]),
    }


def dependence(scenario: Scenario, uncertainty: Uncertainty, alpha: float) -> pd.DataFrame:
    """Return each measure with its interval, in each row and for each distinct pair."""
    spec, frames = scenario.spec, []
    for pair in distinct_pairs(spec):
        found = {
            key: quantity.intervals(uncertainty, alpha) for key, quantity in measures(scenario, pair).items()
        }
        columns = {key: interval.estimate for key, interval in found.items()}
        for key, interval in found.items():
            columns |= {f"{key}_ci_lower": interval.lower, f"{key}_ci_upper": interval.upper}
        frames.append(pd.DataFrame(columns, scenario.index))
    if not spec.copula.edges:
        return frames[0]
    stacked = pd.concat(frames, keys=[pair_name(spec, pair) for pair in distinct_pairs(spec)], names=["pair"])
    by_row = np.arange(len(stacked)).reshape(len(frames), -1).T.ravel()
    return stacked.iloc[by_row].reorder_levels([*range(1, stacked.index.nlevels), 0])


@dataclass(frozen=True, eq=False)
class MeanMeasure(Average):
    """A measure's mean over the rows of a fit, whose estimate is `coefs`.

    Thousands of draws cannot afford every row. They use the mean design of each group of rows with nearly the
    same fitted measure, which has the same slopes as the rows, and what that loses at the estimate is put
    back. No choice among rows is made, so their order does not matter.
    """

    coefs: np.ndarray

    def _grouped(self) -> Average:
        values = self.quantity.values(self.coefs)
        bins = np.floor((GROUPS - 0.5) * (values - values.min()) / (np.ptp(values) or 1.0))
        groups = np.unique(bins, return_inverse=True)[1]
        totals = np.bincount(groups, self.weights)
        shares = (self.weights / totals[groups])[:, None]

        def grouped(predictor: Predictor) -> Predictor:
            if predictor.is_constant:
                return Predictor(predictor.parameter, [Constant(len(totals))])
            offset = (
                None if predictor.offset is None else np.bincount(groups, predictor.offset * shares[:, 0])
            )
            return Predictor(
                predictor.parameter, [Dense(group_totals(predictor.dense() * shares, groups))], offset
            )

        inputs = [Input(grouped(source.predictor), source.columns) for source in self.quantity.inputs]
        return Average(replace(self.quantity, inputs=inputs, size=len(totals)), totals)

    def at(self, coefs: np.ndarray) -> np.ndarray:
        if len(coefs) == 1 or self.quantity.size <= GROUPS:
            return super().at(coefs)
        grouped, estimate = self._grouped(), self.coefs[None]
        rough = grouped.at(coefs)
        # The shift must not carry a draw past the end of the measure's range.
        return np.clip(rough + super().at(estimate) - grouped.at(estimate), rough.min(), rough.max())


def mean_measures(model: FittedModel, pair: Pair) -> dict[str, MeanMeasure]:
    """Return the mean of each of a pair's `measures`, over the rows that have the copula's covariates."""
    spec = model.spec
    scenario, shares = Scenario(model), spec.weights.shares
    if not spec.likelihood.dependence.varies:
        scenario, shares = Scenario(model, pd.DataFrame(index=[0])), np.ones(1)
    elif not (is_known := scenario.has(variables_of(spec.dependence))).all():
        scenario, shares = (
            scenario.on_rows(np.flatnonzero(is_known)),
            shares[is_known] / shares[is_known].sum(),
        )
    return {
        key: MeanMeasure(quantity, shares, model.coefs) for key, quantity in measures(scenario, pair).items()
    }


def average_dependence(model: FittedModel, uncertainty: Uncertainty, alpha: float) -> Keyed[tuple[Pair, str]]:
    """Return the measures that sum up the dependence, by pair and measure, averaged over the rows.

    Where pairs differ that is tau alone. A parameter that varies is left out, as is a measure that the family
    fixes at zero.
    """
    spec, keys, found = model.spec, [], []
    for pair in distinct_pairs(spec):
        means = mean_measures(model, pair)
        wanted = TAU_AND_TAILS if spec.likelihood.dependence.varies else list(means)
        for key in ["tau"] if spec.copula.edges else wanted:
            interval = uncertainty.summary(means[key], alpha)
            if interval.estimate[0] != 0 or interval.se[0] != 0:
                keys.append((pair, key))
                found.append(interval)
    return Keyed(Interval.joined(found).frame(range(len(keys)), INTERVAL_COLUMNS), keys)
