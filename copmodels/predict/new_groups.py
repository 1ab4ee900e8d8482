"""Predictions that average over the effects that a group may have, above all if the fit has not seen it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from itertools import combinations_with_replacement

import numpy as np
from scipy import sparse

from copmodels.engine.factored import Factored
from copmodels.engine.layout import placed_terms
from copmodels.engine.levels import Effect, Loading, RandomLevels, has_term
from copmodels.engine.matrices import assembled
from copmodels.engine.predictor import Predictor
from copmodels.engine.terms import Dense, Term
from copmodels.errors import UnsupportedError
from copmodels.fitted.equations import Equation
from copmodels.fitted.grouped_fit import MixedFit
from copmodels.fitted.model import FittedModel
from copmodels.numerics.hermite import NormalRule, even_normal, gauss_hermite
from copmodels.numerics.jet import Floats
from copmodels.numerics.parameters import Parameter
from copmodels.predict.quantity import Input, Quantity, RowFunction

# By the number of predictors that vary, the nodes along each: for a smooth function, and for a probability.
SMOOTH_NODES, STEEP_NODES = {1: 21, 2: 11, 3: 7}, {2: 25, 3: 9}
NEEDS_SEEN_GROUPS = (
    "This is not offered for groups that the fit has not seen, or on average over all groups.",
    "Give, as new=, rows of the fit's own groups. simulate() draws from new ones.",
)


def _in_new_groups(equation: Equation, predictor: Predictor) -> Predictor:
    """Return a predictor whose every row is in a group that is not known."""
    known = {term.effect: term.values for term in predictor.terms if isinstance(term, RandomLevels)}

    def forgotten(term: Term) -> Term:
        if isinstance(term, RandomLevels):
            return RandomLevels(term.effect, term.codes, 0.0 * term.values, term.size)
        if isinstance(term, Loading):
            unseen = known[term.effect] + (0.0 if term.unseen is None else term.unseen)
            return Loading(term.effect, term.source, term.nobs, unseen)
        return term

    return Predictor(
        predictor.parameter, list(map(forgotten, predictor.terms)), predictor.offset, predictor.unit
    )


def _adjusted(model: FittedModel, adjust: Callable[[Equation, Predictor], Predictor]) -> FittedModel:
    variant = copy(model)
    vars(variant).update(vars(model), errors=model.errors, adjusted=adjust)
    return variant


def over_all_groups(model: FittedModel) -> FittedModel:
    """Return the model of a population of groups, in which no row's effects are known."""
    return _adjusted(model, _in_new_groups) if model.spec.random else model


def _unseen(predictor: Predictor) -> Iterator[tuple[Loading, int]]:
    """Yield the loadings of any rows in new groups, each with the position of its coefficient."""
    for _, term, columns in placed_terms([predictor]) if len(predictor.terms) > 1 else ():
        if isinstance(term, Loading) and term.unseen is not None and term.unseen.any():
            yield term, columns[0]


def has_new_groups(inputs: Sequence[Input]) -> bool:
    """Tell whether any row of some predictors is in a group that the fit has not seen."""
    return any(any(_unseen(source.predictor)) for source in inputs)


def _seen(source: Input) -> list[tuple[RandomLevels, np.ndarray]]:
    """Return the effects that any rows in seen groups have, each with the coefficient of every row."""
    return [
        (term, source.columns.start + columns[term.codes])
        for _, term, columns in placed_terms([source.predictor])
        if isinstance(term, RandomLevels) and term.values.any()
    ]


def _seen_slopes(inputs: Sequence[Input], size: int) -> dict[int, sparse.csr_array]:
    """Return, by the position of each input that has any, its rows' slopes by the effects of seen groups."""
    return {
        i: assembled(
            (source.predictor.nobs, size),
            *((np.nan_to_num(term.values), np.arange(term.nobs), columns) for term, columns in seen),
        )
        for i, source in enumerate(inputs)
        if (seen := _seen(source))
    }


def effect_errors(model: FittedModel, inputs: Sequence[Input]) -> Factored | None:
    """Return the errors of the effects, if some predictors have seen ones and are few enough to integrate."""
    if not (isinstance(model, MixedFit) and any(map(_seen, inputs))):
        return None
    varied = {source.columns.start for source in inputs if has_term([source.predictor], RandomLevels)}
    return model.equations.effect_errors if len(varied) in SMOOTH_NODES else None


def with_drawn_effects(
    model: FittedModel, levels: dict[str, np.ndarray], rng: np.random.Generator
) -> FittedModel:
    """Return the model with effects drawn for the new groups, given each row's level of every grouping."""
    drawn = {
        effect: rng.standard_normal(levels[effect.grouping].max(initial=0) + 1)[levels[effect.grouping]]
        for key in model.spec.random
        for effect in key.effects
    }

    def shifted(equation: Equation, predictor: Predictor) -> Predictor:
        predictor, coefs = model.adjusted(equation, predictor), model.coefs[equation.columns]
        shifts = [coefs[at] * term.unseen * drawn[term.source] for term, at in _unseen(predictor)]
        if not shifts:
            return predictor
        terms = [
            term if not isinstance(term, Loading) else Loading(term.effect, term.source, term.nobs)
            for term in predictor.terms
        ]
        offset = np.sum(shifts, axis=0) + (0.0 if predictor.offset is None else predictor.offset)
        return Predictor(predictor.parameter, terms, offset, predictor.unit)

    return _adjusted(model, shifted)


class Mixture:
    """Some predictors as they vary among new groups and, given the `errors` of the effects, in seen ones.

    Attributes
    ----------
    inputs : list of Input
        Those predictors at effects of zero, and then how far each loading spreads one of them.
    """

    def __init__(self, inputs: Sequence[Input], size: int, errors: Factored | None = None) -> None:
        self.inputs, self.size, self._count = list(inputs), size, len(inputs)
        seen = {} if errors is None else _seen_slopes(inputs, len(errors))
        owners: list[int] = []
        sources: list[Effect] = []
        for i, source in enumerate(inputs):
            for term, at in _unseen(source.predictor):
                spread = Predictor(
                    Parameter("spread"),
                    [Dense(np.asarray(term.unseen)[:, None])],
                    None,
                    source.predictor.unit,
                )
                self.inputs.append(
                    Input(spread, slice(source.columns.start + at, source.columns.start + at + 1))
                )
                owners.append(i)
                sources.append(term.source)
        self._varied = np.union1d(owners, list(seen)).astype(int)
        self._rows = np.searchsorted(self._varied, owners)
        self._columns = [list(dict.fromkeys(sources)).index(source) for source in sources]
        equations = len({inputs[i].columns.start for i in self._varied})
        self._dim = equations if seen else min(len(self._varied), len(set(sources)))
        if self._dim not in SMOOTH_NODES:
            raise UnsupportedError(*NEEDS_SEEN_GROUPS)
        self._errors = np.zeros((size, len(self._varied), len(self._varied))) if seen else None
        for i, j in combinations_with_replacement(seen, 2):
            assert errors is not None and self._errors is not None
            a, b = np.searchsorted(self._varied, [i, j])
            apart = errors.variances(seen[i] - seen[j]) if i != j else 0.0
            self._errors[:, a, b] = self._errors[:, b, a] = (errors.variances(seen[i] + seen[j]) - apart) / 4

    def _roots(self, rows: slice, spreads: Sequence[np.ndarray]) -> np.ndarray:
        """Return a root of the covariance of the predictors that vary, as (batch, rows, those, dim)."""
        shape = np.broadcast_shapes((1, 1), *map(np.shape, spreads))
        roots = np.zeros((*shape, len(self._varied), max(self._columns, default=0) + 1))
        for spread, row, column in zip(spreads, self._rows, self._columns):
            roots[..., row, column] += np.nan_to_num(spread)
        if self._errors is None and roots.shape[-1] == self._dim:
            return roots
        cov = roots @ roots.swapaxes(-1, -2) + (0.0 if self._errors is None else self._errors[rows])
        if len(self._varied) == 1:
            return np.sqrt(cov)
        values, vectors = np.linalg.eigh(cov)
        roots = vectors * np.sqrt(np.maximum(values, 0.0))[..., None, :]
        return (
            roots @ vectors.swapaxes(-1, -2) if self._dim == len(self._varied) else roots[..., -self._dim :]
        )

    def _rule(self, is_steep: bool) -> NormalRule:
        if is_steep and self._dim == 1:
            return even_normal()
        return gauss_hermite((STEEP_NODES if is_steep else SMOOTH_NODES)[self._dim], self._dim)

    def nodes(
        self, rows: slice, etas: Sequence[np.ndarray], is_steep: bool = False
    ) -> Iterator[tuple[float, list[np.ndarray]]]:
        """Yield weights, and the predictors that have them, from the values of `inputs`."""
        roots = self._roots(rows, etas[self._count :])
        for node, weight in zip(*self._rule(is_steep)):
            there = list(etas[: self._count])
            for i, shift in zip(self._varied, np.moveaxis(roots @ node, -1, 0)):
                there[i] = there[i] + shift
            yield weight, there

    def mean_of(self, function: RowFunction, is_steep: bool = False) -> RowFunction:
        """Return the mean of a function of the predictors, as a function of `inputs`."""

        def mean(rows: slice, etas: Sequence[np.ndarray]) -> Floats:
            return sum(weight * function(rows, there) for weight, there in self.nodes(rows, etas, is_steep))

        return mean

    def quantity(self, function: RowFunction, guide: RowFunction | None = None) -> Quantity:
        """Return the quantity that a function of `inputs` gives."""
        return Quantity(function, self.inputs, self.size, guide=guide)
