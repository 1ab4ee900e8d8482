"""A model's log-likelihood, and the parts of it that the stages of a fit maximise."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from copmodels.copulas import Copula
from copmodels.copulas.rectangles import log_dependence
from copmodels.engine.objective import Objective, Pick
from copmodels.engine.predictor import Predictor, columns_of, penalised_directions
from copmodels.margins import Margin, Observed
from copmodels.numerics.branches import quiet
from copmodels.numerics.jet import Real, total
from copmodels.numerics.span import Span


@dataclass(frozen=True, eq=False)
class Data:
    """A batch of samples on the same covariates. Every array has shape (batch or 1, rows).

    Replicates differ in their responses, or in weights that count how often each row was drawn.
    """

    responses: Sequence[Observed]
    weights: np.ndarray | None = None

    @property
    def nobs(self) -> int:
        return self.responses[0].values.shape[1]

    def __len__(self) -> int:
        return max(1 if self.weights is None else len(self.weights), *(len(y.values) for y in self.responses))

    @property
    def row_weights(self) -> np.ndarray:
        """The weight of each row in the first sample."""
        return np.ones(self.nobs) if self.weights is None else self.weights[0]

    def on_rows(self, rows: Any) -> Data:
        """Return the samples' values in some rows."""
        responses = [y.indexed(lambda array: array[:, rows]) for y in self.responses]
        return Data(responses, None if self.weights is None else self.weights[:, rows])

    def average(self, array: np.ndarray) -> np.ndarray:
        """Return weighted means over rows, of shape (batch or 1, 1)."""
        if self.weights is None:
            return array.mean(axis=-1, keepdims=True)
        return (array * self.weights).sum(axis=-1, keepdims=True) / self.weights.sum(axis=-1, keepdims=True)


class Likelihood:
    """Margins joined by a copula, with a predictor for each of their parameters, in order.

    Attributes
    ----------
    parts : list of slice
        The predictors of each margin, and last those of the copula.
    blocks : list of slice
        The coefficients of each part.
    columns : list of slice
        The coefficients of each predictor.
    """

    def __init__(self, margins: Sequence[Margin], copula: Copula, predictors: Sequence[Predictor]) -> None:
        self.margins, self.copula, self.predictors = margins, copula, predictors
        counts = [len(margin.parameters) for margin in margins] + [len(copula.parameters)]
        self.parts = [slice(*ends) for ends in pairwise(accumulate(counts, initial=0))]
        sizes = [sum(predictor.size for predictor in predictors[part]) for part in self.parts]
        self.blocks = [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
        self.columns, self.size = columns_of(predictors), sum(sizes)
        self._coupled = counts[-1] * any(not predictor.constant for predictor in predictors[self.parts[-1]])

    def on_rows(self, rows: Any) -> Likelihood:
        """Return the likelihood of some rows, in the same coordinates."""
        return Likelihood(self.margins, self.copula, [p.on_rows(rows) for p in self.predictors])

    @quiet
    def parameters(self, part: int, coefs: np.ndarray) -> list[np.ndarray]:
        """Return the parameters of a margin, or of the copula (part -1), in every row."""
        own = self.parts[part]
        pairs = zip(self.predictors[own], self.columns[own])
        return [p.parameter.from_predictor(p.at(coefs[:, columns])) for p, columns in pairs]

    @quiet
    def span(self, j: int, data: Data, coefs: np.ndarray) -> Span:
        """Return where each row lies in margin `j`."""
        return self.margins[j].place(data.responses[j], self.parameters(j, coefs))

    def of_margin(self, j: int, data: Data, margin: Margin | None = None) -> Objective:
        """Return one margin's own log-likelihood, as a function of its coefficients."""
        family, observed = margin or self.margins[j], data.responses[j]

        def terms(pick: Pick, params: list[Real]) -> Real:
            return family.observe(observed.indexed(pick), params, False)[0]

        return Objective(self.predictors[self.parts[j]], terms, data.nobs, data.weights)

    def of_copula(self, spans: Sequence[Span], data: Data) -> Objective:
        """Return the copula's part at fixed margins, as a function of its coefficients."""

        def terms(pick: Pick, params: list[Real]) -> Real:
            return log_dependence(self.copula, [span.indexed(pick) for span in spans], params)

        return Objective(self.predictors[self.parts[-1]], terms, data.nobs, data.weights, self._coupled)

    def joint(self, data: Data, ranks: Mapping[int, Span] | None = None, margins: bool = True) -> Objective:
        """Return the whole, or without `margins` the copula's part, as a function of all coefficients.

        `ranks` holds the spans of the margins that the copula sees only through ranks.
        """
        fixed, dependent = ranks or {}, bool(self.copula.parameters)

        def terms(pick: Pick, params: list[Real]) -> Real:
            pieces: list[Any] = []
            spans = []
            for j, (margin, part) in enumerate(zip(self.margins, self.parts)):
                observed, place = data.responses[j].indexed(pick), dependent and j not in fixed
                if margins and margin.is_likelihood:
                    own, span = margin.observe(observed, params[part], place)
                    pieces.append(own)
                elif place:
                    span = margin.place(observed, params[part])
                if dependent:
                    spans.append(span if place else fixed[j].indexed(pick))
            if dependent:
                pieces.append(log_dependence(self.copula, spans, params[self.parts[-1]]))
            return total(pieces)

        return Objective(self.predictors, terms, data.nobs, data.weights, self._coupled)

    def penalty(self, smoothing: np.ndarray) -> np.ndarray:
        """Return the matrix S of the penalty b'Sb / 2, given the precision of each penalised direction."""
        rows = penalised_directions(self.predictors)
        return (rows.T * smoothing) @ rows
