"""A model's log-likelihood: its components, and their sum."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import cast

import numpy as np

from copmodels.copulas import Copula, Vine
from copmodels.copulas.vines.links import Conditionals
from copmodels.engine.components import Component, CopulaComponent, MarginComponent, Place
from copmodels.engine.data import Data, Pattern
from copmodels.engine.objective import Objective, Pick
from copmodels.engine.pieces import objective_of_seen
from copmodels.engine.predictor import Predictor, penalised_directions
from copmodels.engine.semiparametric import RankComponent, margin_component
from copmodels.engine.terms import ALL, Rows
from copmodels.margins import Margin
from copmodels.numerics.branches import quiet
from copmodels.numerics.jet import Real, total
from copmodels.numerics.span import Span


class Likelihood:
    """Margins joined by a copula, with a predictor for each of their parameters, in order.

    Attributes
    ----------
    margins : list of MarginComponent
    dependence : CopulaComponent
    ranked : list of RankComponent
        The margins that the copula sees through ranks, which have no derivative by the coefficients.
    columns : list of slice
        The coefficients of each predictor.
    """

    def __init__(self, margins: Sequence[Margin], copula: Copula, predictors: Sequence[Predictor]) -> None:
        self.predictors = predictors
        self.margins: list[MarginComponent] = []
        place = Place(0, 0, 0)
        for margin in margins:
            its_predictors = predictors[place.predictor : place.predictor + len(margin.parameters)]
            self.margins.append(margin_component(margin, its_predictors, place))
            place = self.margins[-1].next_place
        self.dependence = self._joining(copula, predictors[place.predictor :], place)
        self.components: list[Component] = [*self.margins, self.dependence]
        self.ranked = [component for component in self.margins if isinstance(component, RankComponent)]
        self.columns = [columns for component in self.components for columns in component.columns]
        self.size = self.dependence.block.stop

    def _joining(self, copula: Copula, predictors: Sequence[Predictor], place: Place) -> CopulaComponent:
        return CopulaComponent(copula, predictors, place)

    @property
    def is_joined(self) -> bool:
        """Whether the copula has anything to estimate."""
        return bool(self.dependence.predictors)

    def with_predictors(self, predictors: Sequence[Predictor]) -> Likelihood:
        """Return the likelihood of the same families under other predictors."""
        return Likelihood(
            [component.margin for component in self.margins], self.dependence.copula, predictors
        )

    def on_rows(self, rows: Rows) -> Likelihood:
        """Return the likelihood of some rows, in the same coordinates."""
        return self.with_predictors([predictor.on_rows(rows) for predictor in self.predictors])

    def is_pairwise(self, data: Data) -> bool:
        """Tell whether the copula's part is a composite over pairs."""
        are_points = [component.is_point(data) for component in self.margins]
        return not data.has_gaps and self.dependence.copula.is_pairwise(are_points)

    def reported(self, data: Data) -> Likelihood:
        """Return the likelihood whose value is reported, where estimates maximise only a part of it."""
        return self

    def joint(self, data: Data, held: Mapping[int, Span] | None = None, margins: bool = True) -> Objective:
        """Return the whole, or without `margins` the copula's part, as a function of all coefficients.

        `held` gives, by position, the spans that are to stay where they are.
        """
        fixed, dependence = held or {}, self.dependence

        def summands(pattern: Pattern, pick: Pick, params: list[Real]) -> Real:
            pieces, spans, entries, is_joined = [], [], [], self.is_joined and len(pattern.seen) > 1
            for j in pattern.seen:
                component = self.margins[j]
                margin, its_params = component.margin, params[component.numbers]
                observed, moves = pattern.data.responses[j].indexed(pick), is_joined and j not in fixed
                if margins and component.is_likelihood:
                    density, span = component.observe(observed, its_params, moves)
                    pieces.append(density)
                elif moves:
                    span = margin.place(observed, its_params)
                if is_joined:
                    spans.append(cast(Span, span) if moves else fixed[j].indexed(pick))
                if is_joined and len(data.delayed) > 1:
                    entries.append(margin.entry_span(observed, its_params))
            if is_joined:
                its_params = params[dependence.numbers]
                pieces.append(dependence.log_likelihood(data, pattern.seen, spans, its_params))
                pieces.append(-dependence.log_entry(entries, its_params))
            return total(pieces)

        every = range(len(self.margins))
        return objective_of_seen(
            self.predictors, data, every, lambda pattern: partial(summands, pattern), dependence.coupled
        )

    @cached_property
    def _penalised(self) -> np.ndarray:
        return penalised_directions(self.predictors)

    def penalty(self, smoothing: np.ndarray, block: slice = ALL) -> np.ndarray:
        """Return a block of S in the penalty b'Sb / 2, given the precision of each penalised direction."""
        return (self._penalised[:, block].T * smoothing) @ self._penalised[:, block]

    def smooths(self, numbers: slice) -> slice:
        """Return where the penalised directions of some predictors lie among all."""
        counts = [sum(s.rank for s in predictor.penalties) for predictor in self.predictors]
        return slice(sum(counts[: numbers.start]), sum(counts[: numbers.stop]))

    def content_order(self, data: Data) -> np.ndarray:
        """Return the rows sorted by what they hold, so that a choice among them ignores their order."""
        columns = [data.row_weights, *(y.values[0] for y in data.filled.responses)]
        columns += [y.entry[0] for y in data.filled.responses if y.entry is not None]
        columns += [1.0 * gaps[0] for gaps in data.unseen if gaps is not None]
        columns += [p.at(np.cos(np.arange(p.size))[None])[0] for p in self.predictors if not p.is_constant]
        key = np.zeros(data.nobs)
        # Irrational multiples keep different rows apart.
        for multiple, column in zip(np.log(np.arange(len(columns)) + np.pi), columns):
            key += multiple * (column - column.min()) / (np.ptp(column) or 1.0)
        return np.argsort(key)

    def representative_rows(self, data: Data, most: int) -> Rows:
        """Return at most `most` rows that are spread evenly through what the rows hold."""
        if data.nobs <= most:
            return slice(None)
        return np.sort(self.content_order(data)[((np.arange(most) + 0.5) * data.nobs / most).astype(int)])


class Snapshot:
    """A likelihood on a batch of samples, at a batch of coefficients.

    Parameters
    ----------
    spans : sequence of Span, optional
        What the copula is to see, in place of what these coefficients give.
    """

    def __init__(
        self, likelihood: Likelihood, data: Data, coefs: np.ndarray, spans: Sequence[Span] | None = None
    ) -> None:
        self.likelihood, self.data, self.coefs = likelihood, data, coefs
        self._spans = dict(enumerate(spans or ()))

    def _span(self, component: MarginComponent) -> Span:
        if component.position not in self._spans:
            self._spans[component.position] = component.span(self.data, self.coefs)
        return self._spans[component.position]

    @property
    def spans(self) -> list[Span]:
        """What the copula sees of each response."""
        return [self._span(component) for component in self.likelihood.margins]

    @cached_property
    def conditionals(self) -> Conditionals:
        """What each pair of a vine sees, found when first needed, once the earlier trees are fitted."""
        dependence = self.likelihood.dependence
        return cast(Vine, dependence.copula).conditionals(
            self.spans, partial(dependence.parameters, self.coefs)
        )

    @property
    def ranks(self) -> dict[int, Span]:
        """The spans of the ranked margins, by position."""
        return {component.position: self._span(component) for component in self.likelihood.ranked}

    @quiet
    def _entry(self, j: int) -> Span:
        component = self.likelihood.margins[j]
        return component.margin.entry_span(self.data.filled.responses[j], component.parameters(self.coefs))

    @property
    def entry_places(self) -> list[np.ndarray]:
        """For each response, the place that each row had to pass to be seen, as log-odds."""
        return [self._entry(j).lower for j in range(len(self.likelihood.margins))]

    def whole(self) -> Objective:
        """Return the whole log-likelihood, with any ranks held where they are."""
        return self.likelihood.reported(self.data).joint(self.data, self.ranks)

    def of_copula(self) -> Objective:
        """Return the copula's part, with the margins held where they are."""
        entries = [self._entry(j) for j in self.data.delayed]
        return self.likelihood.dependence.objective(self.spans, self.data, entries)

    def margin_logliks(self) -> np.ndarray:
        """Return each margin's part of the log-likelihood, of shape (batch, responses)."""
        logliks = np.zeros((len(self.coefs), len(self.likelihood.margins)))
        for component in self.likelihood.margins:
            if component.is_likelihood:
                at = self.coefs[:, component.block]
                logliks[:, component.position] = component.objective(self.data)(at, order=0).value
        return logliks

    def logliks(self) -> np.ndarray:
        """Return each component's part of the log-likelihood, of shape (batch, components)."""
        joining = np.zeros(len(self.coefs))
        if self.likelihood.is_joined:
            copula = Snapshot(
                self.likelihood.reported(self.data), self.data, self.coefs, self.spans
            ).of_copula()
            joining = copula(self.coefs[:, self.likelihood.dependence.block], order=0).value
        return np.column_stack([self.margin_logliks(), joining])
