"""A path model as one copula of all its variables, and the parameters in which users read it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from copmodels import copulas
from copmodels import margins as margin_families
from copmodels.arguments import by_name
from copmodels.copulas import Copula, Gaussian
from copmodels.copulas.base import MAX_DIM
from copmodels.copulas.elliptical import Elliptical
from copmodels.engine.predictor import units_of
from copmodels.errors import DataError, FormulaError, InputError, UnsupportedError
from copmodels.fitted.coordinates import in_order
from copmodels.fitted.equations import Equation
from copmodels.fitted.estimands import Batched, Differenced, Estimand
from copmodels.fitted.families import CopulaLike, MarginLike, OneEach, find_name, one_each
from copmodels.fitted.keys import CoefficientKey, Kind, Role, distinct
from copmodels.fitted.recodings import refuse_recoding
from copmodels.fitted.specification import Specification
from copmodels.fitted.ties import refuse_heavy_ties
from copmodels.formula import Formula, Outcome, Sample, parse_formula
from copmodels.formula.grammar import GeneratedText
from copmodels.margins import Margin, Normal
from copmodels.models.path.copula import Recursive, correlation_matrix
from copmodels.models.path.estimators import SINGULAR, moments
from copmodels.models.path.structure import Structure
from copmodels.numerics.branches import quiet
from copmodels.numerics.jet import Floats


def _refuse_discrete(outcome: Outcome, margin: Margin) -> None:
    outcome.refuse_numbers_as_labels()
    values = outcome.values
    if outcome.levels is not None or np.all((values == values.min()) | (values == values.max())):
        raise DataError(
            f"{outcome.name!r} is {'categorical' if len(outcome.levels or ()) > 2 else 'binary'}, but every "
            "variable of a path model must be continuous.",
            "Fit each group with subset=, or use cm.copreg, which takes factors and discrete responses.",
        )
    if not margin.is_continuous:
        raise UnsupportedError(
            f"The {margin.name} margin of {outcome.name!r} is not continuous, as those of a path model must "
            "be.",
            "Use 'empirical' or a continuous family.",
        )


def refuse_singular(correlation: np.ndarray, names: Sequence[str], problem: str) -> None:
    """Name the variables, if any, of which one is a linear function of the others."""
    values, vectors = np.linalg.eigh(correlation)
    if values[0] < SINGULAR:
        involved = ", ".join(repr(name) for name, share in zip(names, vectors[:, 0]) if abs(share) > 1e-4)
        raise DataError(f"The variables {involved} {problem}.", "Remove one of them.")


def _joining_copula(family: Copula, structure: Structure) -> Copula:
    if not family.parameters:
        raise UnsupportedError("Under the independence copula every path is zero. Use 'gaussian' or 't'.")
    if not structure.restrictions:
        return family
    if not (isinstance(family, Elliptical) and family.by_pair):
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
        self.by_pair = self.chosen.by_pair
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
                f"{len(sample.index)} rows.",
                "Remove variables, or use more rows.",
            )
        super().__init__(sample, margins, _joining_copula(self.chosen, self.structure))
        refuse_singular(moments(self.data)[2][0], self.responses, "are collinear")

    def __reduce__(self) -> tuple[object, ...]:
        return PathSpecification, (self.sample, self.diagram, self.margins, self.chosen)

    def of_sample(self, sample: Sample) -> PathSpecification:
        return PathSpecification(sample, self.diagram, self.margins, self.chosen)

    def normal(self) -> PathSpecification:
        """Return the same diagram and rows under normal margins and a Gaussian copula: least squares."""
        return PathSpecification(self.sample, self.diagram, [Normal()] * len(self.margins), Gaussian())

    def response(self, name: str | None) -> int:
        """Return the number of the response that a user names; by default, that of the final outcome."""
        responses = self.structure.responses
        if name is None:
            return self.structure.outcome
        return responses[find_name(name, [self.responses[v] for v in responses])]

    def variable(self, name: str) -> int:
        """Return the number of the variable that a user names."""
        return find_name(name, self.responses, "variable")

    def correlations(self, coefs: np.ndarray) -> np.ndarray:
        """Return the implied correlation matrices, for a batch of the engine's coefficients."""
        params = self.likelihood.dependence.parameters(coefs)
        return correlation_matrix(self.copula, self.structure.size, params)[:, 0]

    @cached_property
    def _of_pairs(self) -> list[Equation]:
        """The equations whose coefficients users read as paths and correlations."""
        return self.dependence[: len(self.structure.keys)] if self.by_pair else []

    @cached_property
    def others(self) -> list[Equation]:
        """The equations whose coefficients users read one by one: the copula's, then the margins'."""
        margins = [
            e for c in self.likelihood.margins if c.is_likelihood for e in self.of_response(c.position)
        ]
        return [*self.dependence[len(self._of_pairs) :], *margins]

    @property
    def free(self) -> list[int]:
        """The coefficients on which the likelihood depends. Each equation has one, of its own number."""
        return [equation.number for equation in (*self._of_pairs, *self.others)]

    def _key(self, equation: Equation) -> CoefficientKey:
        name = equation.parameter.name
        if equation.role is Role.DEPENDENCE:
            return CoefficientKey(
                name, distinct("copula", self.responses, "the copula"), name, equation.role, Kind.SLOPE
            )
        variable = self.responses[equation.position]
        return CoefficientKey(f"{name}({variable})", f"margin({variable})", name, Role.SHAPE, Kind.SLOPE)

    @cached_property
    def reported_keys(self) -> list[CoefficientKey]:
        """The parameters that users see."""
        return [*self.structure.keys[: len(self._of_pairs)], *map(self._key, self.others)]

    @quiet
    def reported(self, coefs: np.ndarray) -> np.ndarray:
        """Return the parameters that users see, for a batch of the engine's coefficients."""
        parts: list[Floats] = [self.structure.coefficients(self.correlations(coefs))] if self.by_pair else []
        parts += [e.parameter.natural(e.parameter.from_predictor(coefs[:, e.columns])) for e in self.others]
        return np.hstack(parts)

    @quiet
    def coefs_of(self, params: ArrayLike) -> np.ndarray:
        """Undo `reported` for one vector. The result has NaN if that lies outside the model."""
        values, pairs = in_order(params, [key.name for key in self.reported_keys]), len(self._of_pairs)
        coefs = np.zeros(len(self.names))
        try:
            working = [e.parameter.working(value) for e, value in zip(self.others, values[pairs:])]
            if self.by_pair:
                matrix = self.structure.implied(values[:pairs])
                np.linalg.cholesky(matrix)
                working = [*map(np.asarray, self.copula.start(matrix[None])[:pairs]), *working]
        except (InputError, np.linalg.LinAlgError):
            return coefs + np.nan
        for number, value in zip(self.free, working):
            coefs[number] = np.squeeze(self.equations[number].parameter.to_predictor(value))
        return coefs

    def estimand(self, function: Batched, step: float = 1e-5) -> Estimand:
        """Return a function of the engine's coefficients as an estimand of the `free` ones.

        They are unbounded, so central differences never leave the model.
        """
        return Differenced(function, self.free, units_of(self.likelihood.predictors)[self.free], step)


def specify(
    sample: Sample, margins: OneEach[MarginLike] = "empirical", copula: CopulaLike = "gaussian"
) -> PathSpecification:
    """Return the path model of the equations of a sample's responses."""
    text = GeneratedText(
        " | ".join(f"{response.code} ~ {response.rhs}" for response in sample.formula.responses)
    )
    diagram = parse_formula(text, (), ())
    structure = Structure(diagram)
    names = [structure.names[v] for v in structure.written]
    if isinstance(margins := by_name(margins, "margins"), Mapping):
        margins = {names[find_name(key, names, "variable")]: value for key, value in margins.items()}
    chosen = one_each(margins, names, "margins", "empirical")
    in_order = [margin_families.get(chosen[i]) for i in np.argsort(structure.written)]
    spec = PathSpecification(sample, diagram, in_order, copulas.get(copula).simplified())
    for j in structure.responses:
        apart = sorted(set(range(structure.size)) - {*structure.responses, *structure.parents[j]})
        columns = [name for v in apart for name in spec.sample.outcomes[v].variables]
        refuse_recoding(spec, j, columns, f"Write {spec.responses[j]!r} itself in its place.")
    refuse_heavy_ties(spec, "Give it a continuous margin in margins=, such as 'normal', or use cm.copreg.")
    return spec
