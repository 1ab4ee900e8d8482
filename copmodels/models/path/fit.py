"""A fitted path model, and what follows from its paths and correlations."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd

from copmodels.engine.covariance import Covariance
from copmodels.engine.data import Data
from copmodels.engine.fitter import Estimate, Fitter, Optimiser
from copmodels.fitted.bent import BentPaths
from copmodels.fitted.estimands import Estimand
from copmodels.fitted.fit import Fit
from copmodels.fitted.keys import CoefficientKey
from copmodels.fitted.uncertainty import Delta, Interval, Uncertainty
from copmodels.inference.nested import chi2_weights
from copmodels.models.path.specification import PathSpecification
from copmodels.models.path.system import Derived, System
from copmodels.numerics.jet import Floats


def estimate_of(status: np.ndarray, coefs: np.ndarray) -> Estimate:
    """Return a batch of coefficients that no stage of the engine found, as the engine holds them."""
    count, none = len(coefs), np.zeros(0)
    return Estimate(
        coefs, none, np.zeros((count, 2)), status, np.zeros((count, 0), int), 0 * coefs, np.zeros(count, int)
    )


def holding(spec: PathSpecification, data: Data, estimate: Estimate) -> Fitter:
    """Return a fitter that has such an estimate already."""
    fitter = Fitter(spec.likelihood, data, Optimiser())
    fitter.estimate = estimate
    return fitter


class Misfit(NamedTuple):
    """A likelihood ratio against the saturated model, the `weights` of its law, and its `directions`."""

    statistic: float
    weights: np.ndarray
    directions: np.ndarray


class Regression(Protocol):
    """The distribution of a response in each of some rows."""

    def mean(self) -> Floats: ...

    def variance(self) -> Floats: ...

    def quantile(self, q: float) -> Floats: ...

    def log_odds(self, y: np.ndarray) -> np.ndarray:
        """Return the log-odds of the distribution function at `y`, drawn at random within any jump."""

    def log_density(self, y: np.ndarray, window: float = 0.0) -> np.ndarray:
        """Return the log of the probability or density of `y`, or of its average over ``y ± window``."""


class PathFit(Fit, ABC):
    """One estimate of a path model.

    Attributes
    ----------
    can_simulate : bool
        Whether it has a parametric bootstrap.
    """

    spec: PathSpecification
    can_simulate: ClassVar[bool]

    @classmethod
    @abstractmethod
    def estimated(
        cls, spec: PathSpecification, covariance: Covariance | None = None, maxiter: int = 100
    ) -> Self:
        """Fit a specification of this kind."""

    @property
    @abstractmethod
    def method(self) -> tuple[str, str]:
        """The names of the estimator and of the covariance."""

    @property
    @abstractmethod
    def naive(self) -> np.ndarray:
        """The covariance that the curvature of its objective alone would give."""

    @abstractmethod
    def influence(self) -> np.ndarray:
        """Return, to first order, how much a unit of each row's weight moves each of its own coefficients."""

    @abstractmethod
    def regression(self, response: int, given: Mapping[int, np.ndarray]) -> Regression:
        """Return the distribution of a response, given the values of some columns, none of them missing."""

    @abstractmethod
    def heights(self, points: Mapping[int, np.ndarray]) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return, by column, the score at which each of some values begins, and each row's influence."""

    def scores_of(self, v: int, values: np.ndarray) -> np.ndarray:
        """Return a column's values on the scale on which it enters products."""
        return values

    @property
    def thresholds(self) -> dict[tuple[str, object], float]:
        """By variable and category, the standardised score at which that category begins."""
        return {}

    def pulls(self) -> np.ndarray:
        tangent = self.estimates.tangent
        return self.influence()[:, tangent.columns] @ tangent.slopes.T

    @cached_property
    def delta(self) -> Delta:
        return (BentPaths if self.covariance.correction else Delta)(self.coefs, self.errors)

    @property
    def keys(self) -> list[CoefficientKey]:
        return self.spec.reported_keys

    @cached_property
    def coefficients(self) -> Estimand:
        return self.spec.estimand(self.spec.reported)

    @cached_property
    def system(self) -> System:
        """The paths and correlations, as a batch of one."""
        return self.spec.systems(self.estimate.coefs)

    @property
    def correlation(self) -> np.ndarray:
        """The implied correlation matrix."""
        return self.system.correlation[0]

    @cached_property
    def least_squares(self) -> Self:
        """The fit of the same diagram and rows with normal margins and a Gaussian copula."""
        return self.estimated(normal := self.spec.normal(), self.covariance_for(normal))

    @cached_property
    def _saturated(self) -> Self:
        return self.estimated(self.spec.saturated(), self.covariance)

    @property
    def saturated(self) -> Self:
        """The fit that joins every pair of columns."""
        return self._saturated if self.spec.structure.restrictions else self

    @cached_property
    def misfit(self) -> Misfit:
        """What it loses against `saturated`."""
        if (full := self.saturated) is self:
            return Misfit(0.0, np.zeros(0), np.zeros((0, len(self.coefs))))
        directions = self.spec.omitted(full.spec, self.coefs)
        weights = chi2_weights(directions, full.cov, full.naive)
        return Misfit(max(2 * (full.llf - self.llf), 0.0), weights, directions)

    @property
    def explained(self) -> pd.Series:
        """Each response's R², on the scale of the copula's scores."""
        structure = self.spec.structure
        residual = np.diag(self.system.residual[0])[structure.responses]
        return pd.Series(1.0 - residual, [structure.names[v] for v in structure.responses], name="rsquared")

    def derived(self, function: Derived, alpha: float, uncertainty: Uncertainty | None = None) -> Interval:
        """Return the errors and intervals of a function of the paths; by default, by the delta method."""
        estimand = self.spec.estimand(lambda coefs: function(self.spec.systems(coefs)))
        return (uncertainty or self.uncertainty).interval(estimand, alpha)

    def path_frame(self, alpha: float) -> pd.DataFrame:
        """Return each path and correlation with its error, test and interval, under any copula."""
        return self.derived(System.coefficients, alpha).frame([key.name for key in self.spec.structure.keys])
