"""The likelihood of one response whose rows are joined within groups."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

import numpy as np

from copmodels.copulas import Copula
from copmodels.engine.components import CopulaComponent, Place, rough_score
from copmodels.engine.data import Data
from copmodels.engine.groups.structures import GroupStructure
from copmodels.engine.groups.tape import GroupObjective
from copmodels.engine.likelihood import Likelihood
from copmodels.engine.objective import Objective, Pick
from copmodels.engine.predictor import Predictor
from copmodels.engine.terms import Constant, Rows
from copmodels.margins import Margin
from copmodels.numerics.jet import Floats, Real
from copmodels.numerics.parameters import Parameter
from copmodels.numerics.span import Span

# A start stays this far inside perfect dependence.
STRONGEST_START = 0.995


class GroupComponent(CopulaComponent):
    """The copula over the rows of each group."""

    def __init__(self, structure: GroupStructure, predictors: Sequence[Predictor], place: Place) -> None:
        super().__init__(structure.copula, predictors, place)
        self.structure, self.dim = structure, len(structure.members)

    def informed(self, data: Data) -> np.ndarray:
        panel = self.structure.panel
        return (panel.sizes > 1)[panel.groups][None]

    def has_quadratic_score(self, index: int) -> bool:
        # What all of a group's rows share is measured by the square of their mean.
        return not self.structure.is_serial and self.structure.dim > 2

    def summed(
        self,
        predictors: Sequence[Predictor],
        seen: Callable[[Pick, list[Real]], tuple[Span, Sequence[Real]]],
        are_points: bool,
        data: Data,
        own: Objective | None = None,
    ) -> GroupObjective:
        """Return its part of the log-likelihood: exact where that can be."""
        structure = self.structure
        stretches = structure.whole if are_points and structure.has_density else structure.in_pairs
        return GroupObjective(predictors, seen, stretches, data.weights, len(self.predictors), own)

    def objective(self, spans: Sequence[Span], data: Data, entries: Sequence[Span] = ()) -> Objective:
        (span,) = spans
        return self.summed(
            self.predictors, lambda pick, params: (span.indexed(pick), params), span.exact is True, data
        )

    def score_slopes(self, span: Span, data: Data, coefs: np.ndarray, step: float) -> np.ndarray:
        """Return how its group's score moves with each row's place, of shape (rows, coefficients)."""
        place = Predictor(Parameter("place"), [Constant(data.nobs)], span.upper[0])
        objective = self.summed(
            [place, *self.predictors], lambda pick, params: (Span.point(params[0]), params[1:]), True, data
        )
        moved = np.pad(coefs + step * np.eye(self.size + 1, self.size, -1), ((0, 0), (1, 0)))
        slopes = objective.slopes_by_row(moved, 0)
        return (slopes[1:] - slopes[0]).T / step

    def correlation(self, spans: Sequence[Span], data: Data) -> np.ndarray:
        scores = rough_score(spans[0])
        weights = np.ones((1, data.nobs)) if data.weights is None else data.weights
        found = np.clip(self.structure.closest(scores, weights), -STRONGEST_START, STRONGEST_START)
        return np.where(np.eye(2), 1.0, found[:, None, None])

    def starting_values(self, correlation: np.ndarray) -> list[Floats]:
        return self.structure.start(correlation)


class GroupLikelihood(Likelihood):
    """One margin, whose rows a `GroupStructure` joins."""

    dependence: GroupComponent

    def __init__(self, margin: Margin, structure: GroupStructure, predictors: Sequence[Predictor]) -> None:
        self.structure = structure
        super().__init__([margin], structure.copula, predictors)

    def _joining(self, copula: Copula, predictors: Sequence[Predictor], place: Place) -> CopulaComponent:
        return GroupComponent(self.structure, predictors, place)

    def with_predictors(self, predictors: Sequence[Predictor]) -> Likelihood:
        return GroupLikelihood(self.margins[0].margin, self.structure, predictors)

    def on_rows(self, rows: Rows) -> Likelihood:
        structure = self.structure.on(self.structure.panel.on_rows(rows))
        return GroupLikelihood(self.margins[0].margin, structure, [p.on_rows(rows) for p in self.predictors])

    def is_pairwise(self, data: Data) -> bool:
        if not self.is_joined or self.structure.panel.sizes.max() <= 2:
            return False
        return not (self.margins[0].is_point(data) and self.structure.has_density)

    @cached_property
    def _over_common_pairs(self) -> Likelihood | None:
        other = self.structure.compared
        return (
            None
            if other is self.structure
            else GroupLikelihood(self.margins[0].margin, other, self.predictors)
        )

    def reported(self, data: Data) -> Likelihood:
        return (self.is_pairwise(data) and self._over_common_pairs) or self

    def joint(self, data: Data, held: Mapping[int, Span] | None = None, margins: bool = True) -> Objective:
        if not self.is_joined:
            return super().joint(data, held, margins)
        (component,), (observed,) = self.margins, data.responses

        def seen(pick: Pick, params: list[Real]) -> tuple[Span, Sequence[Real]]:
            if held:
                return held[0].indexed(pick), params[self.dependence.numbers]
            span = component.margin.place(observed.indexed(pick), params[component.numbers])
            return span, params[self.dependence.numbers]

        own = component.objective(data) if margins and component.is_likelihood else None
        return self.dependence.summed(self.predictors, seen, component.is_point(data), data, own)
