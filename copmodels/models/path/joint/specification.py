"""A path model as one copula of all its variables, and the parameters in which users read it."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from copmodels.copulas import Copula
from copmodels.copulas.elliptical import Elliptical
from copmodels.copulas.unstructured import partial_correlations
from copmodels.engine.predictor import units_of, widened
from copmodels.errors import InputError, UnsupportedError
from copmodels.fitted.coordinates import in_order
from copmodels.fitted.equations import Equation
from copmodels.fitted.estimands import Batched, Differenced, Estimand
from copmodels.fitted.keys import CoefficientKey, Kind, Role, distinct
from copmodels.fitted.specification import Specification
from copmodels.formula import Sample
from copmodels.margins import Margin
from copmodels.models.path.diagram import regressing
from copmodels.models.path.joint.copula import Recursive, correlation_matrix
from copmodels.models.path.joint.estimators import moments
from copmodels.models.path.specification import PathSpecification, is_normal, refuse_singular
from copmodels.models.path.structure import Structure
from copmodels.models.path.system import System, decomposed
from copmodels.numerics.branches import quiet
from copmodels.numerics.jet import Floats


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
    # Regressing a variable also on the earlier ones that it is linked to gives the same model.
    earlier = [np.flatnonzero(row[:v]).tolist() for v, row in enumerate(structure.linked)]
    return Recursive(
        family, structure.names, [[*own, *more] for own, more in zip(structure.parents, earlier)]
    )


def _implied(structure: Structure, values: np.ndarray) -> np.ndarray:
    """Return the correlations of standardised paths and links. They have NaN where an R² would pass one."""
    paths, linked, matrix = np.zeros((structure.size,) * 2), np.eye(structure.size), np.eye(structure.size)
    for (source, target), value in zip(structure.paths, values):
        paths[target, source] = value
    for (a, b), value in zip(structure.links, values[len(structure.paths) :]):
        linked[a, b] = linked[b, a] = value
    spreads = np.ones(structure.size)
    for v, row in enumerate(paths):
        spreads[v] = np.sqrt(1.0 - row @ matrix @ row)
        matrix[v, :v] = matrix[:v, v] = (row @ matrix + linked[v] * spreads * spreads[v])[:v]
    return matrix


class JointSpecification(PathSpecification):
    """Every variable of a diagram, as a response without regressors, in the order of the structure."""

    tag = "joint"

    def _build(self, sample: Sample, margins: Mapping[str, Margin]) -> None:
        names = self.structure.names
        for name in (name for name in names if not margins[name].is_continuous):
            raise UnsupportedError(
                f"The {margins[name].name} margin of {name!r} is not continuous, as those of a path model "
                "must be.",
                "Use 'empirical', which gives thresholds to a variable with many ties.",
            )
        joint = regressing(names, ())
        sample = sample if sample.formula == joint else sample.with_formula(joint)
        copula = _joining_copula(self.chosen, self.structure)
        Specification.__init__(self, sample, [margins[name] for name in names], copula)
        refuse_singular(moments(self.data)[2][0], self.responses, "are collinear")

    def correlations(self, coefs: np.ndarray) -> np.ndarray:
        """Return the implied correlation matrices, for a batch of the engine's coefficients."""
        params = self.likelihood.dependence.parameters(coefs)
        return correlation_matrix(self.copula, self.structure.size, params)[:, 0]

    def systems(self, coefs: np.ndarray) -> System:
        correlation = self.correlations(coefs)
        means, scales = np.zeros(correlation.shape[:2]), np.ones(correlation.shape[:2])
        for j, component in enumerate(self.likelihood.margins):
            if is_normal(component.margin):
                means[:, j], scales[:, j] = (values[:, 0] for values in component.parameters(coefs))
        return System(
            self.structure, *decomposed(self.structure, correlation), correlation, means, scales, scales
        )

    def omitted(self, full: JointSpecification, coefs: np.ndarray) -> np.ndarray:
        partials = self.estimand(lambda batch: np.arctanh(partial_correlations(self.correlations(batch))).T)
        slopes, first = partials.tangent(coefs).slopes, full.likelihood.dependence.block.start
        directions = linalg.svd(slopes[:, : len(self.structure.keys)])[0][:, -self.structure.restrictions :]
        return widened(directions.T, slice(first, first + len(slopes)), len(full.names))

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
        parts: list[Floats] = [self.systems(coefs).coefficients()] if self.by_pair else []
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
                matrix = _implied(self.structure, values[:pairs])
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
        return Differenced(
            function, self.free, units_of(self.likelihood.predictors)[self.free], step, at_once=400
        )
