"""A formula's rows and designs, joined to families: all that a model is before it is fitted."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg

from copmodels import copulas
from copmodels.copulas import Copula
from copmodels.engine.likelihood import Data, Likelihood
from copmodels.engine.predictor import Penalty, Predictor
from copmodels.errors import DataError, FormulaError, InputError, UnsupportedError, suggest
from copmodels.formula import Design, Outcome, Sample
from copmodels.margins import Margin, Observed
from copmodels.numerics.parameters import Parameter

WEIGHTS = ("freq_weights", "sample_weights")


class Equation(NamedTuple):
    """One parameter's part of the model. `response` is None for the copula's."""

    label: str
    response: int | None
    parameter: Parameter
    rhs: str
    design: Design


def _weights(sample: Sample) -> np.ndarray | None:
    given = [name for name in WEIGHTS if name in sample.extras]
    if len(given) > 1:
        raise InputError("Give freq_weights or sample_weights, not both.")
    for name in given:
        values = sample.extras[name]
        if (
            values.dtype.kind not in "biuf"
            or not np.all((values >= 0) & np.isfinite(values))
            or not values.any()
        ):
            raise DataError(f"{name} must be finite numbers of 0 or more, and not all 0.")
        # The scale of sampling weights is arbitrary.
        return values / values.mean() if name == "sample_weights" else values.astype(float)
    return None


def _coded(outcome: Outcome, margin: Margin) -> tuple[np.ndarray, tuple[Any, ...] | None]:
    """Return a response's values as its margin takes them, and their labels if they are codes."""
    if not margin.ordered:
        return outcome.values, outcome.levels
    if outcome.levels is None:
        levels, codes = np.unique(outcome.values, return_inverse=True)
        return codes.astype(float), tuple(levels.tolist())
    if len(outcome.levels) > 2 and not outcome.ordered:
        raise DataError(
            f"The labels of {outcome.name!r} have no order. Give them one with "
            "pd.Categorical(values, categories=[...], ordered=True), or use numbers."
        )
    return outcome.values, outcome.levels


class Specification:
    """The responses, equations and likelihood of a model.

    Parameters
    ----------
    sample : Sample
    margins : sequence of Margin
    copula : Copula
    rows : ndarray of int, optional
        Rows of the sample to use, unweighted, in place of all of them with their weights.

    Attributes
    ----------
    likelihood : Likelihood
        In standardised coordinates. `to_user` and `from_user` map to and from the named coefficients.
    levels : list
        For each response, the labels of its codes, or None.
    """

    def __init__(
        self, sample: Sample, margins: Sequence[Margin], copula: Copula, rows: np.ndarray | None = None
    ) -> None:
        if rows is None and (weights := _weights(sample)) is not None and not weights.all():
            sample = sample.take(weights > 0)
        self.sample, self.formula, self.family, self.rows = sample, sample.formula, copula, rows
        self.responses = [outcome.name for outcome in sample.outcomes]
        self.weights = _weights(sample) if rows is None else None
        self.sampled = "sample_weights" in sample.extras
        self.margins, self.levels, observed = [], [], []
        for outcome, margin in zip(sample.outcomes, margins):
            values, levels = _coded(outcome, margin)
            seen = Observed(values, outcome.lower, outcome.upper)
            self.margins.append(margin.for_response(outcome.name, seen, levels))
            self.levels.append(levels)
            observed.append(seen.indexed(lambda array: self.used(array)[None]))
        self.copula = copula.for_responses(self.responses) if len(observed) > 1 else copulas.Independence()
        self.data = Data(observed, None if self.weights is None else self.weights[None])
        self.count = self.data.nobs if self.weights is None or self.sampled else float(self.weights.sum())
        self.equations = self._equations()
        self.names = [f"{e.label}:{name}" for e in self.equations for name in e.design.names]
        self._transforms: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self.likelihood = Likelihood(self.margins, self.copula, [self._predictor(e) for e in self.equations])
        self._check_size()

    def __reduce__(self) -> tuple[Any, ...]:
        return Specification, (self.sample, self.margins, self.family, self.rows)

    def used(self, array: Any) -> Any:
        """Return the rows in use of an array or index over the sample."""
        return array if self.rows is None else array[self.rows]

    def _equations(self) -> list[Equation]:
        parts, labelled = self.formula.parts, []
        for j, (response, margin) in enumerate(zip(self.formula.responses, self.margins)):
            first, *others = margin.parameters
            labelled.append((response.name, j, first, response.rhs))
            labelled += [(label := f"{p.name}({response.name})", j, p, parts.get(label, "1")) for p in others]
        shared = {p.name.partition("(")[0] for p in self.copula.parameters}
        for parameter in self.copula.parameters:
            rhs = parts.get(parameter.name, parts.get(parameter.name.partition("(")[0], "1"))
            labelled.append((parameter.name, None, parameter, rhs))  # type: ignore[arg-type]
        labels = [label for label, _, _, _ in labelled]
        for label in parts.keys() - labels - shared:
            owner = self.formula.labelled[label].owner
            family = (
                f"{self.margins[self.responses.index(owner)].name} margin"
                if owner
                else f"{self.copula.name} copula"
            )
            offered = [name for name in labels if name not in self.responses]
            raise FormulaError(
                f"The {family} has no parameter for the part {label!r}. {suggest(label, offered)}"
            )
        ordered = {name for name, margin in zip(self.responses, self.margins) if margin.ordered}
        return [
            Equation(
                label, j, parameter, rhs, self.sample.design(rhs, intercept=label not in ordered, label=label)
            )
            for label, j, parameter, rhs in labelled
        ]

    def _predictor(self, equation: Equation) -> Predictor:
        design, j = equation.design, equation.response
        if id(design) not in self._transforms:
            transform = np.linalg.inv(design.root)
            basis = design.matrix if design.is_constant else (transform.T @ design.matrix.T).T
            self._transforms[id(design)] = transform, basis
        transform, basis = self._transforms[id(design)]
        penalties = tuple(
            Penalty(transform[s.columns][s.penalty > 0], s.penalty[s.penalty > 0]) for s in design.smooths
        )
        unit = 1.0
        if j is not None and equation.label == self.responses[j] and equation.parameter.link == "identity":
            unit = float(np.std(self.margins[j].rough_location(self.data.responses[j].values))) or 1.0
        constant = design.is_constant and bool(design.names)
        predictor = Predictor(equation.parameter, basis, design.offset, constant, unit, penalties)
        return predictor if self.rows is None else predictor.on_rows(self.rows)

    def _check_size(self) -> None:
        free = [p.size - sum(s.rank for s in p.penalties) for p in self.likelihood.predictors]
        for name, part in zip([*self.responses, "the copula"], self.likelihood.parts):
            needed = len(self.responses) if name == "the copula" else sum(free[part])
            if max(needed, *free[part], 0) > self.count:
                raise DataError(
                    f"There are more coefficients than rows for {name}: {sum(free[part])} against "
                    f"{self.count:g}. Remove terms, or use more rows."
                )
        if not self.names:
            raise FormulaError("The model has no coefficient to estimate.")

    @cached_property
    def transform(self) -> np.ndarray:
        """The matrix that takes standardised coefficients to the named ones."""
        matrix = np.zeros((len(self.names),) * 2)
        for equation, columns in zip(self.equations, self.likelihood.columns):
            matrix[columns, columns] = self._transforms[id(equation.design)][0]
        return matrix

    @cached_property
    def root(self) -> np.ndarray:
        """The inverse of `transform`."""
        return linalg.block_diag(*(e.design.root for e in self.equations if e.design.names))

    def to_user(self, coefs: np.ndarray) -> np.ndarray:
        """Return the named coefficients, from standardised ones along the last axis."""
        return coefs @ self.transform.T

    def from_user(self, params: Any) -> np.ndarray:
        """Return standardised coefficients as a batch of one. A labelled Series is taken by its labels."""
        if isinstance(params, pd.Series) and set(params.index) == set(self.names):
            params = params[self.names]
        values = np.asarray(params, dtype=float)
        if values.shape != (len(self.names),):
            raise InputError(
                f"Expected {len(self.names)} coefficients, in the order of exog_names; got {values.size}."
            )
        return values[None] @ self.root.T

    @property
    def index(self) -> pd.Index:
        """The caller's labels of the rows."""
        return self.used(self.sample.index)

    @property
    def frame(self) -> pd.DataFrame:
        """The cleaned columns that the formula uses."""
        return (
            self.sample.data if self.rows is None else self.sample.data.iloc[self.rows].reset_index(drop=True)
        )

    @cached_property
    def columns(self) -> dict[str, Any]:
        """The columns of `frame` as arrays, which are quicker to read again."""
        return {
            name: column.array if column.dtype == "category" else column.to_numpy()
            for name, column in self.frame.items()
        }

    @property
    def covariates(self) -> list[str]:
        """The columns that any right side reads."""
        return list(dict.fromkeys(name for equation in self.equations for name in equation.design.variables))

    @property
    def is_recursive(self) -> bool:
        """Whether a response is a regressor of another."""
        return any(self.formula.regressors.values())

    @property
    def is_ranked(self) -> bool:
        """Whether the copula sees some response only through ranks."""
        return any(margin.ranked for margin in self.margins)

    @property
    def is_pairwise(self) -> bool:
        """Whether the likelihood is a composite over pairs: three or more responses, not all points."""
        points = (
            margin.is_continuous and y.lower is None for margin, y in zip(self.margins, self.data.responses)
        )
        return len(self.margins) > 2 and bool(self.copula.parameters) and not all(points)

    @property
    def footprint(self) -> int:
        """The rows of one replicate or, if its Hessian takes more memory than they do, their equal."""
        return max(self.data.nobs, len(self.names) ** 2 // 10)

    @property
    def needs_sandwich(self) -> bool:
        """Whether the objective is not a true likelihood, so that its curvature alone gives wrong errors."""
        return self.sampled or self.is_ranked or self.is_pairwise

    def likelihood_on(self, frame: pd.DataFrame | None) -> Likelihood:
        """Return the likelihood, in the same coordinates, with responses that are regressors redrawn."""
        if frame is None:
            return self.likelihood
        predictors = list(self.likelihood.predictors)
        for i, equation in enumerate(self.equations):
            if equation.response is not None and self.formula.regressors[self.responses[equation.response]]:
                matrix, offset = equation.design.build(frame)
                predictors[i] = replace(
                    predictors[i], basis=matrix @ self._transforms[id(equation.design)][0], offset=offset
                )
        return Likelihood(self.margins, self.copula, predictors)

    @cached_property
    def unweighted(self) -> Specification:
        """The same model with each row repeated as often as its frequency weight says."""
        if self.weights is None or self.sampled:
            return self
        if np.any(self.weights % 1) or self.count > 2e7:
            raise UnsupportedError(
                "This simulates every counted row, which needs freq_weights that are whole numbers and sum "
                "to at most 20 million. Use bootstrap(kind='pairs')."
            )
        rows = np.repeat(np.arange(self.data.nobs), self.weights.astype(int))
        return Specification(self.sample, self.margins, self.family, rows)

    def decoded(self, j: int, codes: np.ndarray) -> Any:
        """Return a flat array of response `j`'s values as the user holds them."""
        levels = self.levels[j]
        if levels is None:
            return codes
        labels = pd.Categorical.from_codes(np.nan_to_num(codes, nan=-1).astype(int), levels, ordered=True)
        return labels if isinstance(levels[0], str) else np.asarray(labels)

    def encoded(self, j: int, values: Any, between: bool = False) -> np.ndarray:
        """Return values of response `j` as its margin takes them. `between` allows limits between levels."""
        levels, array = self.levels[j], np.atleast_1d(np.asarray(values))
        if levels is None or not isinstance(levels[0], str):
            try:
                numbers = np.asarray(pd.to_numeric(array), dtype=float)
            except (TypeError, ValueError) as error:
                raise DataError(f"Values of {self.responses[j]!r} must be numbers: {error}") from error
            if levels is None:
                return numbers
            if between:
                return np.where(
                    np.isnan(numbers),
                    np.nan,
                    np.searchsorted(np.asarray(levels, float), numbers, "right") - 1,
                )
            levels, array = tuple(np.asarray(levels, float)), numbers
        codes, missing = pd.Index(levels).get_indexer(array), pd.isna(array)
        for unknown in array[(codes < 0) & ~missing][:1].tolist():
            raise DataError(
                f"{unknown!r} is not a level of {self.responses[j]!r}. {suggest(unknown, levels)}"
            )
        return np.where(missing, np.nan, codes)
