"""A path model as one copula of all its variables, and the parameters in which users read it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from copmodels.copulas import Copula
from copmodels.copulas.base import MAX_DIM
from copmodels.errors import DataError, FormulaError, InputError, UnsupportedError
from copmodels.fitted.families import find_name
from copmodels.fitted.specification import Specification
from copmodels.formula import Formula, Outcome, Sample, parse_formula
from copmodels.formula.grammar import GeneratedText
from copmodels.margins import Margin
from copmodels.models.path.copula import Recursive, correlation_matrix
from copmodels.models.path.estimators import SINGULAR, moments
from copmodels.models.path.structure import Structure
from copmodels.numerics.branches import quiet
from copmodels.numerics.quadrature import slices

Derived = Callable[[np.ndarray], np.ndarray]
"""Maps a batch of the engine's coefficients, or of correlation matrices, to a row of values for each."""


def _refuse_discrete(outcome: Outcome, margin: Margin) -> None:
    values = outcome.values
    if outcome.levels is not None or np.all((values == values.min()) | (values == values.max())):
        raise DataError(
            f"{outcome.name!r} is {'categorical' if len(outcome.levels or ()) > 2 else 'binary'}, but every "
            "variable of a path model must be continuous. Fit each group with subset=, or use cm.copreg, "
            "which takes factors and discrete responses."
        )
    if not margin.is_continuous:
        raise UnsupportedError(
            f"The {margin.name} margin of {outcome.name!r} is not continuous, as those of a path model must "
            "be. Use 'empirical' or a continuous family."
        )


def refuse_singular(correlation: np.ndarray, names: Sequence[str], problem: str) -> None:
    """Name the variables, if any, of which one is a linear function of the others."""
    values, vectors = np.linalg.eigh(correlation)
    if values[0] < SINGULAR:
        involved = ", ".join(repr(name) for name, share in zip(names, vectors[:, 0]) if abs(share) > 1e-4)
        raise DataError(f"The variables {involved} {problem}. Remove one of them.")


def _joining_copula(family: Copula, structure: Structure) -> Copula:
    if not family.parameters:
        raise UnsupportedError("Under the independence copula every path is zero. Use 'gaussian' or 't'.")
    if not structure.restrictions:
        return family
    if not getattr(family, "by_pair", False):
        raise UnsupportedError(
            f"The {family.name} copula joins every pair of variables alike, so it cannot leave paths out. "
            "Use 'gaussian' or 't', or a formula that joins every pair."
        )
    return Recursive(family, structure.names, structure.predecessors())


class PathSpecification(Specification):
    """Every variable of a path diagram, as a response without regressors.

    Parameters
    ----------
    sample : Sample
        Any sample that holds the variables.
    diagram : Formula
        The equations.
    margins : sequence of Margin
        In the order of ``Structure(diagram).names``.
    copula : Copula

    Attributes
    ----------
    structure : Structure
    chosen : Copula
        The family as the user chose it, before any path is left out.
    by_pair : bool
        Whether the paths are the copula's parameters, rather than following from a shared one.
    """

    def __init__(self, sample: Sample, diagram: Formula, margins: Sequence[Margin], copula: Copula) -> None:
        self.diagram, self.structure = diagram, Structure(diagram)
        self.chosen = copula.base if isinstance(copula, Recursive) else copula
        self.by_pair = getattr(self.chosen, "by_pair", False)
        if len(self.structure.names) > MAX_DIM:
            raise FormulaError(
                f"The model has {len(self.structure.names)} variables, and the limit is {MAX_DIM}."
            )
        # No name is reserved here, so a regressor may be called theta or df.
        joint = parse_formula(GeneratedText(" + ".join(self.structure.names) + " ~ 1"), (), ())
        sample = sample if sample.formula == joint else sample.with_formula(joint)
        for outcome, margin in zip(sample.outcomes, margins):
            _refuse_discrete(outcome, margin)
        if len(sample.index) <= self.structure.size:
            raise DataError(
                f"There are more coefficients than rows: {self.structure.size} variables need more than "
                f"{len(sample.index)} rows. Remove variables, or use more rows."
            )
        super().__init__(sample, margins, _joining_copula(self.chosen, self.structure))
        refuse_singular(moments(self.data)[2][0], self.responses, "are collinear")

    def __reduce__(self) -> tuple[Any, ...]:
        return PathSpecification, (self.sample, self.diagram, self.margins, self.chosen)

    def response(self, name: Any) -> int:
        """Return the number of the response that a user names; by default, that of the final outcome."""
        responses = self.structure.responses
        if name is None:
            return self.structure.outcome
        return responses[find_name(name, [self.responses[v] for v in responses])]

    def variable(self, name: Any) -> int:
        """Return the number of the variable that a user names."""
        return find_name(name, self.responses, "variable")

    def correlations(self, coefs: np.ndarray) -> np.ndarray:
        """Return the implied correlation matrices, for a batch of the engine's coefficients."""
        params = self.likelihood.parameters(-1, coefs)
        return correlation_matrix(self.copula, self.structure.size, params)[:, 0]

    @cached_property
    def _pairs(self) -> list[int]:
        """The engine's coefficients that users read as paths and correlations."""
        first, count = self.likelihood.blocks[-1].start, len(self.structure.labels) * self.by_pair
        return list(range(first, first + count))

    @cached_property
    def others(self) -> list[int]:
        """The engine's coefficients that users read one by one: the copula's, then the margins'."""
        first = self.likelihood.blocks[-1].start
        counted = [
            i for i, e in enumerate(self.equations[:first]) if self.margins[e.response or 0].is_likelihood
        ]
        return [*range(first + len(self._pairs), len(self.names)), *counted]

    @property
    def free(self) -> list[int]:
        """The engine's coefficients on which the likelihood depends."""
        return [*self._pairs, *self.others]

    @cached_property
    def terms(self) -> list[tuple[str, str]]:
        """The equation and the term of each parameter that users see."""
        found = list(self.structure.terms[: len(self._pairs)])
        for e in (self.equations[i] for i in self.others):
            owner = "copula" if e.response is None else f"margin({self.responses[e.response]})"
            found.append((owner, e.parameter.name))
        return found

    @cached_property
    def labels(self) -> list[str]:
        """The names of the parameters that users see."""
        return self.structure.labels[: len(self._pairs)] + [
            e.parameter.name + ("" if e.response is None else f"({self.responses[e.response]})")
            for e in (self.equations[i] for i in self.others)
        ]

    @quiet
    def shown(self, coefs: np.ndarray) -> np.ndarray:
        """Return the parameters that users see, for a batch of the engine's coefficients."""
        parts = [self.structure.coefficients(self.correlations(coefs))] if self.by_pair else []
        for i in self.others:
            parameter = self.equations[i].parameter
            parts.append(parameter.natural(parameter.from_predictor(coefs[:, i, None])))
        return np.hstack(parts)

    @quiet
    def coefs_of(self, params: Any) -> np.ndarray:
        """Undo `shown` for one vector. The result has NaN if that lies outside the model."""
        if isinstance(params, pd.Series) and set(params.index) == set(self.labels):
            params = params[self.labels]
        values, coefs = np.asarray(params, dtype=float), np.zeros(len(self.names))
        if values.shape != (len(self.labels),):
            raise InputError(
                f"Expected {len(self.labels)} parameters, in the order of exog_names; got {values.size}."
            )
        try:
            working = [
                self.equations[i].parameter.working(v)
                for i, v in zip(self.others, values[len(self._pairs) :])
            ]
            if self.by_pair:
                matrix = self.structure.implied(values[: len(self._pairs)])
                np.linalg.cholesky(matrix)
                working = [*self.copula.start(matrix[None])[: len(self._pairs)], *working]
        except (InputError, np.linalg.LinAlgError):
            return coefs + np.nan
        for i, value in zip(self.free, working):
            coefs[i] = np.squeeze(self.equations[i].parameter.to_predictor(value))
        return coefs

    def slopes(self, function: Derived, coefs: np.ndarray, step: float = 1e-5) -> np.ndarray:
        """Return the derivatives of a batched function by the `free` coefficients, one in each column.

        The engine's coefficients are unbounded, so central differences never leave the model.
        """
        units = [self.likelihood.predictors[i].unit for i in self.free]
        steps = step * np.maximum(units, np.abs(coefs[self.free]))[:, None]
        moves = np.eye(len(coefs))[self.free] * steps
        changes = [
            function(coefs + moves[part]) - function(coefs - moves[part]) for part in slices(len(moves), 100)
        ]
        return (np.vstack(changes) / (2 * steps)).T
