"""What a path model is before it is fitted, whichever way that will be done."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from copmodels.copulas import Copula, Gaussian
from copmodels.copulas.base import MAX_DIM
from copmodels.errors import DataError, FormulaError
from copmodels.fitted.estimands import Batched, Estimand
from copmodels.fitted.families import find_name
from copmodels.fitted.keys import CoefficientKey
from copmodels.fitted.specification import Specification, weights_of
from copmodels.formula import DataLike, Sample
from copmodels.formula.design import Design
from copmodels.margins import Margin, Normal
from copmodels.models.path.diagram import Diagram
from copmodels.models.path.iteration import SINGULAR
from copmodels.models.path.structure import Structure, structure_of
from copmodels.models.path.system import System

# Gauss's two nodes between zero and one, over which a slope of up to the third degree averages exactly.
CROSSING = 0.5 + np.array([-0.5, 0.5]) / np.sqrt(3)


def is_normal(margin: Margin) -> bool:
    """Tell whether a margin makes a variable's score a linear function of it."""
    return type(margin) is Normal and margin.options["link"] == "identity"


def refuse_singular(correlation: np.ndarray, names: Sequence[str], problem: str) -> None:
    """Name the variables, if any, of which one is a linear function of the others."""
    values, vectors = np.linalg.eigh(correlation)
    if values[0] < SINGULAR:
        involved = ", ".join(repr(name) for name, share in zip(names, vectors[:, 0]) if abs(share) > 1e-4)
        raise DataError(f"The variables {involved} {problem}.", "Remove one of them.")


def covariate_design(sample: Sample, code: str) -> Design:
    """Return the columns of one covariate: itself, or a factor's contrasts."""
    return sample.design(code, intercept=False)


def columns_of(sample: Sample, diagram: Diagram) -> dict[str, list[str]]:
    """Return the names of each covariate's columns."""
    return {code: covariate_design(sample, code).names for code in diagram.covariates}


def _centres(sample: Sample, diagram: Diagram) -> dict[str, float]:
    """Return the mean, where it is seen, of each variable that is also written as centred."""
    found = {}
    for code, name in diagram.centred.items():
        factor = sample.factor(name)
        factor.require_numbers("centred")
        holes = sample.presence.in_any(factor.variables)
        weights = weights_of(sample).per_row * (1 if holes is None else ~holes)
        found[code] = float(np.average(factor.values, weights=weights))
    return found


def _switches(sample: Sample, structure: Structure) -> dict[int, list[dict[int, float]]]:
    """Return `Structure.switches`. A factor's contrast is crossed with its others at the reference level."""
    late = (v for v in structure.products if v not in structure.covariates)
    found = {}
    for v in {u for product in late for u in structure.bases(product)}.intersection(structure.covariates):
        design = covariate_design(sample, structure.terms[v][0])
        columns = list(map(structure.names.index, design.names))
        if len(values := np.unique(design.matrix[:, columns.index(v)])) == 2:
            found[v] = [dict.fromkeys(columns, 0.0) | {v: x} for x in values[0] + np.ptp(values) * CROSSING]
    return found


class PathSpecification(Specification, ABC):
    """A diagram, the rows that it is fitted to, and a margin for each variable that is not conditioned on.

    The `responses` of its sample are all those variables. Other numbers are of the structure's columns.

    Parameters
    ----------
    sample : Sample
        Any sample that holds the variables.
    diagram : Diagram
    margins : mapping
        By variable.
    copula : Copula
    saturated : bool
        Whether to join every pair of columns, whatever the diagram says.

    Attributes
    ----------
    tag : str
        The name of its kind in saved files.
    structure : Structure
    chosen : Copula
        The family as the user chose it, before any path is left out.
    """

    tag: ClassVar[str]

    def __init__(
        self,
        sample: Sample,
        diagram: Diagram,
        margins: Mapping[str, Margin],
        copula: Copula,
        saturated: bool = False,
    ) -> None:
        structure = structure_of(diagram, columns_of(sample, diagram), _centres(sample, diagram))
        if len(diagram.variables) > MAX_DIM:
            raise FormulaError(
                f"The model has {len(diagram.variables)} variables, and the limit is {MAX_DIM}."
            )
        if len(sample.index) <= structure.size:
            raise DataError(
                f"There are more coefficients than rows: {structure.size} variables need more than "
                f"{len(sample.index)} rows.",
                "Remove variables, or use more rows.",
            )
        structure = replace(structure, switches=_switches(sample, structure))
        self.diagram, self.chosen, self._given, self._is_widened = diagram, copula, dict(margins), saturated
        self.structure: Structure = structure.saturated() if saturated else structure
        self._build(sample, margins)

    @abstractmethod
    def _build(self, sample: Sample, margins: Mapping[str, Margin]) -> None:
        """Complete the specification, once it has its structure."""

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.sample, self.diagram, self._given, self.chosen, self._is_widened)

    def of_sample(self, sample: Sample) -> Self:
        return type(self)(sample, self.diagram, self._given, self.chosen, self._is_widened)

    def normal(self) -> Self:
        """Return the same diagram and rows under normal margins and a Gaussian copula."""
        return type(self)(self.sample, self.diagram, dict.fromkeys(self._given, Normal()), Gaussian())

    def saturated(self) -> Self:
        """Return the same model with no path left out."""
        return type(self)(self.sample, self.diagram, self._given, self.chosen, saturated=True)

    @property
    def by_pair(self) -> bool:
        """Whether the paths are the copula's parameters, rather than following from a shared one."""
        return self.chosen.by_pair

    @property
    def is_normal(self) -> bool:
        """Whether it is the classical model, with normal margins and a Gaussian copula."""
        return all(map(is_normal, self.margins)) and type(self.chosen) is Gaussian

    @cached_property
    def places(self) -> dict[int, int]:
        """For each column that has a margin, its position among the `responses`."""
        return {self.structure.names.index(name): j for j, name in enumerate(self.responses)}

    @property
    def thresholded(self) -> list[int]:
        """The columns whose values are intervals of a latent score."""
        return []

    @property
    def set_aside(self) -> int:
        """The rows that the equations after a product leave out, as they lack a response before it."""
        return 0

    def response(self, name: str | None) -> int:
        """Return the column of the response that a user names; by default, that of the final outcome."""
        structure = self.structure
        if name is None:
            return structure.outcome
        return structure.responses[find_name(name, [structure.names[v] for v in structure.responses])]

    def named(self, name: str) -> list[int]:
        """Return the columns that a user names: one, or all of a factor's."""
        structure = self.structure
        plain = [v for v in range(structure.size) if v not in structure.products]
        known = {structure.names[v]: [v] for v in plain}
        known |= {structure.names[v]: [v] for v in structure.named_products}
        for v in plain:
            for alias in (structure.terms[v][0], *(self.reads(v) if v in structure.covariates else ())):
                if alias not in structure.names:
                    known[alias] = sorted({*known.get(alias, ()), v})
        return list(known.values())[find_name(name, list(known), "variable")]

    def reads(self, v: int) -> tuple[str, ...]:
        """Return the columns of the data that a column, other than a product, is computed from."""
        if v in self.places:
            return self.sample.outcomes[self.places[v]].variables
        return covariate_design(self.sample, self.structure.terms[v][0]).variables

    def values(self, v: int, new: DataLike | None = None) -> np.ndarray:
        """Return a column, other than a product, on the rows of the fit or on new ones. Gaps are NaN."""
        sample = self.sample
        if v in self.places:
            return (
                sample.outcomes[self.places[v]] if new is None else sample.outcome(self.places[v], new)
            ).values
        design = covariate_design(sample, self.structure.terms[v][0])
        matrix = design.matrix if new is None else design.build(new)[0]
        return matrix[:, design.names.index(self.structure.names[v])]

    @abstractmethod
    def systems(self, coefs: np.ndarray) -> System:
        """Return the paths and correlations, for a batch of the fit's coefficients."""

    @abstractmethod
    def estimand(self, function: Batched, step: float = 1e-5) -> Estimand:
        """Return a function of the fit's coefficients as an estimand."""

    @abstractmethod
    def omitted(self, full: Self, coefs: np.ndarray) -> np.ndarray:
        """Return the directions of the saturated model's coefficients in which this one cannot move."""

    @cached_property
    def reported_keys(self) -> list[CoefficientKey]:
        """The parameters that users see."""
        return self.structure.keys

    def reported(self, coefs: np.ndarray) -> np.ndarray:
        """Return their values, for a batch of the fit's coefficients."""
        return self.systems(coefs).coefficients()
