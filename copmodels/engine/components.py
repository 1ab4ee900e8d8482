"""The parts of a likelihood: a component for each response, and one for the copula."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from copmodels.copulas import Copula
from copmodels.engine.data import Data, Pattern
from copmodels.engine.head_start import head_start
from copmodels.engine.newton import Optimum
from copmodels.engine.objective import Objective, Pick, Summands
from copmodels.engine.pieces import objective_of_seen
from copmodels.engine.predictor import Predictor, laid_out
from copmodels.engine.weights import Weights
from copmodels.margins import Margin, Observed
from copmodels.numerics.branches import quiet
from copmodels.numerics.jet import Floats, Real
from copmodels.numerics.span import Span
from copmodels.numerics.special import expit

Climb = Callable[[Objective, np.ndarray, np.ndarray], Optimum]
"""Maximises an objective from a batch of starts, under a penalty."""


class Place(NamedTuple):
    """Where a component begins: its position among the components, its first predictor and coefficient."""

    position: int
    predictor: int
    coefficient: int


class WorkingDesign(NamedTuple):
    """A matrix whose columns stand for the combinations `embedding` of the coefficients at `columns`."""

    matrix: np.ndarray
    columns: slice
    embedding: np.ndarray


class Component:
    """A family, with a predictor for each of its parameters.

    Attributes
    ----------
    position : int
        Among the components: the responses' in order, and then the copula's.
    numbers : slice
        Its predictors, among all.
    block : slice
        Its coefficients, among all.
    columns : list of slice
        The coefficients of each of its predictors, among all.
    is_likelihood : bool
        Whether its objective counts towards the model's log-likelihood.
    """

    is_likelihood = True

    def __init__(self, predictors: Sequence[Predictor], place: Place) -> None:
        self.predictors, self.position = predictors, place.position
        self.size = sum(predictor.size for predictor in predictors)
        self.numbers = slice(place.predictor, place.predictor + len(predictors))
        self.block = slice(place.coefficient, place.coefficient + self.size)
        self.columns = laid_out((predictor.size for predictor in predictors), place.coefficient)

    @property
    def next_place(self) -> Place:
        """Where the next component begins."""
        return Place(self.position + 1, self.numbers.stop, self.block.stop)

    @quiet
    def parameters(self, coefs: np.ndarray, some: slice = slice(None)) -> list[np.ndarray]:
        """Return the family's parameters, or `some`, in every row, from a batch of all the coefficients."""
        pairs = zip(self.predictors[some], self.columns[some])
        return [p.parameter.from_predictor(p.at(coefs[:, columns])) for p, columns in pairs]

    def working_design(self, index: int) -> WorkingDesign:
        """Return the design by which the leverage of rows on one of its equations is judged."""
        predictor = self.predictors[index]
        return WorkingDesign(predictor.dense(), self.columns[index], np.eye(predictor.size))

    def curvature(self, data: Data, coefs: np.ndarray, index: int) -> np.ndarray:
        """Return each row's information on one of its predictors, up to a factor. Here, rows are alike."""
        return 1.0 * self.informed(data)[0]

    def informed(self, data: Data) -> np.ndarray:
        """Tell which rows it has a part in."""
        raise NotImplementedError

    def has_quadratic_score(self, index: int) -> bool:
        """Tell whether a unit's score for one of its predictors is as skewed as a chi-square."""
        return False

    def needs_start(self, coefs: np.ndarray) -> bool:
        """Tell whether any of its coefficients is still NaN."""
        return bool(np.isnan(coefs[:, self.block]).any())

    def start_at(self, coefs: np.ndarray, values: Sequence[Floats], first: int = 0) -> None:
        """Set in `coefs` the coefficients that come closest to the parameters from the `first` on."""
        for predictor, columns, value in zip(self.predictors[first:], self.columns[first:], values):
            coefs[:, columns] = predictor.closest(predictor.parameter.to_predictor(value))


class FittedMargin:
    """A response's distribution once it is fitted. Here, its family with the parameters as predicted."""

    def __init__(self, family: Margin) -> None:
        self.family = family

    def parameters(self, predicted: list[np.ndarray], location: Predictor, rows: slice) -> list[np.ndarray]:
        """Return the parameters of `family` in some rows, given those of the model's own margin there."""
        return predicted

    def variants(self, reach: float, count: float) -> list[tuple[FittedMargin, FittedMargin]]:
        """Return the margin with each thing fitted beside the coefficients `reach` errors either way.

        The first pair lies lower and higher as a whole.
        """
        return []


class MarginComponent(Component):
    """A response that is observed through its density, so that the copula sees its fitted probabilities.

    Attributes
    ----------
    assumes_distribution : bool
        Whether the margin claims to be the response's distribution, which can then be checked and drawn.
    """

    assumes_distribution = True

    def __init__(self, margin: Margin, predictors: Sequence[Predictor], place: Place) -> None:
        super().__init__(predictors, place)
        self.margin, self.is_likelihood = margin, margin.is_likelihood

    def informed(self, data: Data) -> np.ndarray:
        return data.seen_count([self.position]) > 0

    def has_quadratic_score(self, index: int) -> bool:
        return bool(index) and not self.margin.ordered

    def values(self, data: Data) -> np.ndarray:
        """Return its response in each sample."""
        return data.responses[self.position].values

    def residuals(self, data: Data, coefs: np.ndarray) -> np.ndarray:
        """Return the response less its first parameter."""
        return self.values(data) - self.parameters(coefs)[0]

    def is_point(self, data: Data) -> bool:
        """Tell whether every row is a point on the probability scale, and none an interval."""
        return self.margin.is_continuous and data.responses[self.position].lower is None

    def observe(self, observed: Observed, params: Sequence[Real], place: bool) -> tuple[Real, Span | None]:
        """Return each row's log-likelihood, given that it passed any entry, and if `place` its span."""
        loglik, span = self.margin.observe(observed, params, place)
        if observed.entry is not None:
            loglik = loglik - self.margin.entry_span(observed, params).log_probability()
        return loglik, span

    def objective(self, data: Data) -> Objective:
        """Return its own log-likelihood, as a function of its coefficients."""

        def summands(pattern: Pattern) -> Summands:
            observed = pattern.data.responses[self.position]
            return lambda pick, params: self.observe(observed.indexed(pick), params, False)[0]

        return objective_of_seen(self.predictors, data, [self.position], summands)

    def working_design(self, index: int) -> WorkingDesign:
        plain = super().working_design(index)
        if index or not self.margin.ordered:
            return plain
        # The cut points, moved together, are the location's intercept.
        size = self.predictors[0].size
        embedding = np.eye(self.size, size + 1)
        embedding[size:, size] = -np.concatenate([cut.mean for cut in self.predictors[1:]])
        return WorkingDesign(
            np.column_stack([plain.matrix, np.ones(len(plain.matrix))]), self.block, embedding
        )

    def curvature(self, data: Data, coefs: np.ndarray, index: int) -> np.ndarray:
        """Return the observed curvature for the location. That of a shape is mostly noise."""
        if index:
            return super().curvature(data, coefs, index)
        observed = -self.objective(data).curvatures(coefs[0, self.block], 0)
        return np.maximum(np.nan_to_num(observed, posinf=0.0), 0.0)

    @quiet
    def expected_curvature(self, coefs: np.ndarray) -> np.ndarray:
        """Return, up to a factor, the location's information that each row's mean and variance imply."""
        location, shapes = self.predictors[0], self.parameters(coefs, slice(1, None))
        eta, step = location.at(coefs[:, self.columns[0]]), 1e-4 * location.unit
        (mean, variance), (moved, _) = (
            self.margin.moments(location.parameter.from_predictor(eta + by), *shapes) for by in (0.0, step)
        )
        found = np.ravel((moved - mean) ** 2 / variance) + np.zeros(location.nobs)
        return found if np.all((found > 0) & (found < np.inf)) else np.ones(location.nobs)

    def start(self, data: Data, coefs: np.ndarray) -> None:
        """Set in `coefs` starting values from the data."""
        data = data.counting(self.informed(data)) if data.has_gaps else data
        y = self.values(data)
        self.start_at(coefs, [self.margin.rough_location(y)])
        location = self.parameters(coefs)[0] + np.zeros(y.shape)
        self.start_at(coefs, self.margin.rough_shape(y, location, data.average), first=1)

    def approach(self, data: Data, coefs: np.ndarray) -> None:
        """Move its start in `coefs` nearer to the maximum, where that is cheaper than Newton's steps."""
        if not any(predictor.penalties for predictor in self.predictors):
            coefs[:, self.block] = head_start(self.objective(data), coefs[:, self.block])

    def maximise(self, data: Data, start: np.ndarray, penalty: np.ndarray, climb: Climb) -> Optimum:
        """Fit the margin alone, from a batch of its own coefficients."""
        return climb(self.objective(data), start, penalty)

    def hessian(self, data: Data, coefs: np.ndarray) -> np.ndarray:
        """Return the Hessian of `objective` at a batch of its own coefficients."""
        return self.objective(data)(coefs).hessian

    def scores(self, data: Data, weights: Weights, coefs: np.ndarray, out: np.ndarray) -> None:
        """Write each row's unweighted gradient, at one vector of its own coefficients, into `out`."""
        self.objective(data).scores(coefs, out)

    @quiet
    def span(self, data: Data, coefs: np.ndarray) -> Span:
        """Return what the copula sees of the response. Where it is unseen, that is the whole line."""
        span = self.margin.place(data.filled.responses[self.position], self.parameters(coefs))
        return span.hidden(data.unseen[self.position])

    def fitted(self, data: Data, coefs: np.ndarray) -> FittedMargin:
        """Return the distribution to predict and simulate from."""
        return FittedMargin(self.margin)


class CopulaComponent(Component):
    """The copula, which sees each response as a span. It joins `dim` of them."""

    def __init__(self, copula: Copula, predictors: Sequence[Predictor], place: Place) -> None:
        super().__init__(predictors, place)
        self.copula, self.dim = copula, place.position
        self.varies = not all(predictor.is_constant for predictor in predictors)

    @property
    def coupled(self) -> int:
        """How many predictors have a dense Hessian of their own in each row."""
        return len(self.predictors) if self.varies or self.copula.is_layered else 0

    def informed(self, data: Data) -> np.ndarray:
        return data.seen_count(range(self.position)) > 1

    def log_likelihood(
        self, data: Data, seen: Sequence[int], spans: Sequence[Span], params: Sequence[Real]
    ) -> Real:
        """Return its part in rows that have the responses `seen`, which have these spans."""
        # Where rows lack responses, a pairwise likelihood would be biased by the reason that they do.
        if data.has_gaps:
            return self.copula.log_likelihood_among(seen, spans, *params)
        return self.copula.log_likelihood(spans, *params)

    def log_entry(self, entries: Sequence[Span], params: Sequence[Real]) -> Real:
        """Return the log of the joint probability of entering, over the product of the margins' own."""
        return self.copula.log_likelihood(entries, *params) if len(entries) > 1 else 0.0

    def objective(self, spans: Sequence[Span], data: Data, entries: Sequence[Span] = ()) -> Objective:
        """Return its part of the log-likelihood at fixed margins, as a function of its coefficients."""

        def summands(pattern: Pattern) -> Summands:
            own = [spans[j] for j in pattern.seen]
            if pattern.data is not data:
                own = [span.where_seen(pattern.rows) for span in own]

            def joined(pick: Pick, params: list[Real]) -> Real:
                found = self.log_likelihood(data, pattern.seen, [span.indexed(pick) for span in own], params)
                return found - self.log_entry([span.indexed(pick) for span in entries], params)

            return joined

        return objective_of_seen(self.predictors, data, range(len(spans)), summands, self.coupled, fewest=2)

    def correlation(self, spans: Sequence[Span], data: Data) -> np.ndarray:
        """Return a batch of rough correlation matrices of what it joins."""
        return normal_scores_correlation(spans, data)

    def starting_values(self, correlation: np.ndarray) -> list[Floats]:
        """Return the parameters that suit a batch of `correlation` matrices."""
        return self.copula.start(correlation)

    def start(self, spans: Sequence[Span], data: Data, coefs: np.ndarray) -> None:
        """Set in `coefs` starting values from the spans."""
        self.start_at(coefs, self.starting_values(self.correlation(spans, data)))


def rough_score(span: Span) -> np.ndarray:
    """Return the normal score of each span's middle, kept within five standard deviations."""
    middle = expit(span.upper) if span.exact is True else sum(map(expit, span.limits())) / 2
    return np.clip(np.nan_to_num(special.ndtri(middle)), -5, 5)


def normal_scores_correlation(spans: Sequence[Span], data: Data) -> np.ndarray:
    """Return a batch of correlation matrices of the normal scores, safely inside the valid ones."""
    cross = data.cross_product([rough_score(span) for span in spans])
    spread = np.sqrt(np.diagonal(cross, axis1=1, axis2=2)) + 1e-100
    return np.where(np.eye(len(spans)), 1.0, 0.999 * cross / spread[:, None] / spread[..., None])
