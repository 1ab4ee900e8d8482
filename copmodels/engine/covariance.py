"""The kinds of covariance. Each is D⁻¹ M D⁻ᵀ over the estimating equations, with an M of its own."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy import linalg
from statsmodels.stats import sandwich_covariance

from copmodels.engine.estimating import EstimatingEquations
from copmodels.engine.matrices import FLATTEST, positive_root, pseudo_power, spectrum
from copmodels.engine.weights import group_totals


@dataclass(frozen=True, eq=False)
class Covariance(ABC):
    """What a fit's standard errors assume.

    Attributes
    ----------
    tag : str
        Its name for users and in saved files.
    assumes_model : bool
        Whether it takes the model's distributions for the truth.
    assumes_independent_rows : bool
    """

    tag: ClassVar[str]
    assumes_model: ClassVar[bool] = False
    assumes_independent_rows: ClassVar[bool] = True

    @property
    def title(self) -> str:
        """Its name in a summary."""
        return self.tag

    @abstractmethod
    def matrix(self, equations: EstimatingEquations, on_boundary: np.ndarray) -> np.ndarray:
        """Return the covariance of the standardised coefficients. Under a penalty it is the Bayesian one."""

    def on_rows(self, kept: np.ndarray) -> Covariance:
        """Return the same assumptions for the rows of a mask."""
        return self


def _sandwich(equations: EstimatingEquations, meat: np.ndarray) -> np.ndarray:
    root = equations.bread @ positive_root(meat)
    return root @ root.T


@dataclass(frozen=True, eq=False)
class ModelBased(Covariance):
    """M from the model. Only the margins' scores are correlated, and those are rescaled to match."""

    tag = "nonrobust"
    assumes_model = True

    def matrix(self, equations: EstimatingEquations, on_boundary: np.ndarray) -> np.ndarray:
        if equations.is_maximum:
            return equations.naive
        information, stop = equations.information, equations.at.likelihood.dependence.block.start
        margins = [stage for stage in equations.stages if stage.block.stop <= stop]
        scores = equations.scores(margins)
        scores *= np.sqrt(equations.weights.per_row)[:, None]
        cross = scores.T @ scores + equations.penalty[:stop, :stop]
        blocks = [stage.block for stage in margins]
        factor = linalg.block_diag(*(_matching(information[b, b], cross[b, b]) for b in blocks))
        meat = information.copy()
        meat[:stop, :stop] = factor @ cross @ factor.T
        for block in blocks:
            meat[block, block] = information[block, block]
        return _sandwich(equations, meat)


def _matching(information: np.ndarray, cross: np.ndarray) -> np.ndarray:
    """Return (I M⁻¹)^½, which takes scores whose cross-product is M to ones that have the information's."""
    # In coordinates where the information is the identity, that is M^-½.
    values, vectors = spectrum(information)
    whiten = vectors / np.sqrt(np.maximum(np.abs(values), FLATTEST))
    return np.linalg.inv(whiten.T) @ pseudo_power(whiten.T @ cross @ whiten, -0.5) @ whiten.T


@dataclass(frozen=True, eq=False)
class Robust(Covariance):
    """M from the scores of independent observations."""

    tag = "HC0"

    @property
    def title(self) -> str:
        return f"{self.tag} sandwich"

    def cross_product(self, equations: EstimatingEquations) -> np.ndarray:
        """Return M, before any small-sample factor."""
        scores, weights = equations.scores(), equations.weights
        scores *= (np.sqrt(weights.copies) * weights.each)[:, None]
        return scores.T @ scores

    def factor(self, count: float, size: float) -> float:
        """Return the small-sample factor for so many observations and coefficients."""
        return 1.0

    def matrix(self, equations: EstimatingEquations, on_boundary: np.ndarray) -> np.ndarray:
        factor = self.factor(equations.weights.count, np.trace(equations.freedom))
        covariance = _sandwich(equations, factor * self.cross_product(equations) + equations.penalty)
        # On a boundary the scores vanish with the curvature, and their ratio would pass for precision.
        for columns, is_flagged in zip(equations.at.likelihood.columns, on_boundary):
            if is_flagged:
                covariance[columns, columns] += equations.naive[columns, columns]
        return covariance


@dataclass(frozen=True, eq=False)
class ScaledRobust(Robust):
    """`Robust`, scaled for the coefficients that were estimated."""

    tag = "HC1"

    def factor(self, count: float, size: float) -> float:
        return count / (count - size)


@dataclass(frozen=True, eq=False)
class Clustered(Robust):
    """M from the scores of independent clusters. `groups` numbers each row's from zero."""

    groups: np.ndarray
    correction: bool = True
    tag = "cluster"
    assumes_independent_rows = False

    @property
    def clusters(self) -> int:
        return int(self.groups.max()) + 1

    @property
    def title(self) -> str:
        return f"cluster, {self.clusters} groups"

    def cross_product(self, equations: EstimatingEquations) -> np.ndarray:
        totals = group_totals(equations.scores() * equations.weights.per_row[:, None], self.groups)
        return totals.T @ totals

    def factor(self, count: float, size: float) -> float:
        return self.clusters / (self.clusters - 1) * (count - 1) / (count - size) if self.correction else 1.0

    def on_rows(self, kept: np.ndarray) -> Covariance:
        return replace(self, groups=np.unique(self.groups[kept], return_inverse=True)[1])


@dataclass(frozen=True, eq=False)
class Serial(Robust):
    """M from a Bartlett kernel over the scores of rows in time order."""

    maxlags: int
    correction: bool = False
    tag = "HAC"
    assumes_independent_rows = False

    @property
    def title(self) -> str:
        return f"HAC, {self.maxlags} lags"

    def cross_product(self, equations: EstimatingEquations) -> np.ndarray:
        scores = equations.scores() * equations.weights.per_row[:, None]
        return sandwich_covariance.S_hac_simple(scores, nlags=self.maxlags)

    def factor(self, count: float, size: float) -> float:
        return count / (count - size) if self.correction else 1.0


COVARIANCES: dict[str, type[Covariance]] = {
    kind.tag: kind for kind in (ModelBased, Robust, ScaledRobust, Clustered, Serial)
}
