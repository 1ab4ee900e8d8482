"""Fits with random effects, or with fixed ones for very many levels, whose matrices are never written out."""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import NoReturn, Self

import numpy as np

from copmodels.engine.absorbed import AbsorbedEquations
from copmodels.engine.covariance import Covariance
from copmodels.engine.endings import Status
from copmodels.engine.errors import Unmeasured
from copmodels.engine.factored import GroupedErrors, wholly
from copmodels.engine.fitter import Estimate
from copmodels.engine.level_errors import level_errors
from copmodels.engine.matrices import dense
from copmodels.engine.mixed import MixedEquations
from copmodels.errors import UnsupportedError
from copmodels.fitted.coefficients import Coefficients, SparseCoefficients
from copmodels.fitted.distortion import distorted_by_margins
from copmodels.fitted.fit import Fit, Settings
from copmodels.fitted.incidental import biased_by_fixed_effects
from copmodels.fitted.keys import Kind
from copmodels.fitted.mixable import require_whole_groups
from copmodels.fitted.specification import Specification
from copmodels.fitted.uncertainty import Delta
from copmodels.formula.wide import WideDesign

SMALL_LEVELS = (
    "the groups have too few rows for so many groupings to be integrated out, which biases the estimates; "
    "keep one grouping, or two of which one holds the other, and cluster the errors by any coarser one"
)


class GroupedFit(Fit):
    """What both kinds share. Their searches are dear, so neither looks for other maxima or profiles."""

    _equations: type[AbsorbedEquations | MixedEquations]

    def __init__(
        self, spec: Specification, estimate: Estimate, settings: Settings, cov: object = None
    ) -> None:
        super().__init__(spec, estimate, settings)

    def searched(self) -> Self:
        return self

    @cached_property
    def equations(self) -> AbsorbedEquations | MixedEquations:
        return self._equations(
            self.at, self.estimator, self.spec.weights, self.smoothing, self.estimate.hessians
        )

    def _unsettled(self, cov: np.ndarray) -> list[Unmeasured]:
        return [wholly(slice(0, len(self.coefs)), "the fit did not converge")]

    @cached_property
    def delta(self) -> Delta:
        return Delta(self.coefs, self.errors)

    @cached_property
    def estimates(self) -> Coefficients:
        return SparseCoefficients(
            self.keys, self.coefficients.tangent(self.coefs), self.delta, self.uncertainty
        )

    def _shares(self, power: int) -> np.ndarray:
        """Return the diagonal of a power of the named coefficients' matrix of degrees of freedom."""
        shares = np.array([key.kind is not Kind.RANDOM for key in self.keys], float)
        if self.smoothing.size:
            (places, freedom), coordinates = self.equations.kept_freedom, self.spec.coordinates
            smooth = np.flatnonzero([key.kind is Kind.SMOOTH for key in self.keys])
            named = coordinates.transform[smooth][:, places] @ freedom @ coordinates.root[places][:, smooth]
            shares[smooth] = np.diag(np.linalg.matrix_power(named, power))
        for key in self.spec.random:
            shares[key.loadings] = 1.0
        return shares

    @cached_property
    def edf(self) -> np.ndarray:
        return self._shares(1)

    @cached_property
    def reference_df(self) -> np.ndarray:
        return 2 * self.edf - self._shares(2)


class AbsorbedFit(GroupedFit):
    """A fit with fixed effects for very many levels."""

    _equations = AbsorbedEquations
    equations: AbsorbedEquations

    def errors_under(self, covariance: Covariance) -> GroupedErrors:
        return level_errors(self.equations, covariance, self.flags > 0)

    @cached_property
    def working(self) -> Fit:  # type: ignore[override]
        small, spec, places = self.equations.working, object.__new__(Specification), self.equations.places
        vars(spec).update(vars(self.spec))
        spec.likelihood, spec.coordinates = small.at.likelihood, copy(spec.coordinates)
        spec.equations, named = [], []
        for equation, columns in zip(self.spec.equations, spec.likelihood.columns):
            design, own = equation.design, np.arange(equation.columns.start, equation.columns.stop)
            if isinstance(design, WideDesign):
                own, design = own[np.r_[0, design.others]], design.narrow
            spec.equations.append(replace(equation, design=design, columns=columns))
            named += list(own)
        spec.keys = [key for equation in spec.equations for key in equation.keys]
        spec.names = [key.name for key in spec.keys]
        spec.coordinates.transform = dense(self.spec.coordinates.transform[named])[:, places]
        fit = Fit(spec, replace(self.estimate, coefs=small.at.coefs, hessians={}, slopes={}), self.settings)
        fit.at, fit.equations = small.at, small
        return fit

    def _biased(self, cov: np.ndarray) -> list[Unmeasured]:
        copula = self.spec.likelihood.dependence
        distorted = distorted_by_margins(self.working, np.eye(len(self.working.coefs))) if copula.size else []
        return [
            *biased_by_fixed_effects(self, cov),
            *(wholly(copula.block, part.reason) for part in distorted),
        ]


class MixedFit(GroupedFit):
    """A fit with random effects. Its log-likelihood is the marginal one, with those integrated out."""

    _equations = MixedEquations
    equations: MixedEquations

    def __init__(
        self, spec: Specification, estimate: Estimate, settings: Settings, cov: object = None
    ) -> None:
        require_whole_groups(spec, settings.covariance)
        super().__init__(spec, estimate, settings)

    def errors_under(self, covariance: Covariance) -> GroupedErrors:
        return self.equations.errors(covariance)

    def _biased(self, cov: np.ndarray) -> list[Unmeasured]:
        return [wholly(stage.block, SMALL_LEVELS) for stage in self.equations.misintegrated]

    @property
    def assumes_independent_rows(self) -> bool:
        return False

    @property
    def units(self) -> np.ndarray:
        clusters = self.covariance.units(self.spec.nobs)
        return self.equations.groupings[0].codes if clusters is None else clusters

    @cached_property
    def warnings(self) -> list[str]:
        found = list(super().warnings)
        if self.status <= Status.BOUNDARY and not self.equations.is_accurate:
            found.append(
                "The random effects could not be integrated out accurately, so the estimates may be a little "
                "off. Give each group fewer effects."
            )
        return found

    def row_logliks(self) -> NoReturn:
        raise UnsupportedError(
            "With random effects, single rows have no likelihood of their own.",
            "Compare the models by lr_test(), or by their AIC.",
        )
