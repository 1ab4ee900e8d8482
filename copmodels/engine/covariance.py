"""The kinds of covariance. Each is D⁻¹ M D⁻ᵀ over the estimating equations, with an M of its own."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np
from scipy import linalg

from copmodels.engine.dispersion import allow_for_location, used_up
from copmodels.engine.errors import CappedFreedom, Errors, Freedom, Unmeasured
from copmodels.engine.estimating import EstimatingEquations
from copmodels.engine.leverage import Leverage, UnitFreedom, leverages
from copmodels.engine.matrices import matching, positive_root
from copmodels.engine.quantile_errors import of_quantile
from copmodels.engine.semiparametric import QuantileComponent
from copmodels.engine.weights import group_totals

# The score of a shape or of dependence is quadratic in the residuals. Like a chi-square it has a kurtosis of
# 15, so that a row gives its variance 2 / (15 - 1) of a degree of freedom.
QUADRATIC_WORTH = 1 / 7
# Overlapping windows have this many times the degrees of freedom of disjoint ones (Sun 2014).
OVERLAP_WORTH = 1.5


@dataclass(frozen=True, eq=False)
class Covariance(ABC):
    """What a fit's standard errors assume.

    Attributes
    ----------
    correction : bool
        Whether to allow for a small sample. Without it, errors are the plain large-sample ones.
    tag : str
        Its name for users and in saved files.
    assumes_model : bool
        Whether it takes the model's distributions for the truth.
    assumes_independent_rows : bool
    unit : str
        What is independent, in a message.
    """

    correction: bool = field(default=True, kw_only=True)
    tag: ClassVar[str]
    assumes_model: ClassVar[bool] = False
    assumes_independent_rows: ClassVar[bool] = True
    unit: ClassVar[str] = "row"

    @property
    def title(self) -> str:
        """Its name in a summary."""
        return self.tag

    @abstractmethod
    def errors(self, equations: EstimatingEquations, on_boundary: np.ndarray) -> Errors:
        """Return the errors of the standardised coefficients. Under a penalty they are the Bayesian ones."""

    def on_rows(self, kept: np.ndarray) -> Covariance:
        """Return the same assumptions for the rows of a mask."""
        return self


def _sandwich(equations: EstimatingEquations, meat: np.ndarray) -> np.ndarray:
    root = equations.bread @ positive_root(meat)
    return root @ root.T


def small_sample_stretch(equations: EstimatingEquations) -> np.ndarray:
    """Return the matrix by which the model's own errors grow for the degrees of freedom that are used up."""
    return _allowances(equations)[0]


def _allowances(equations: EstimatingEquations) -> tuple[np.ndarray, np.ndarray, list[Freedom]]:
    """Return a matrix for the model's errors, the estimate's shift, and the margins' degrees of freedom."""
    likelihood, count = equations.at.likelihood, equations.weights.count
    stretch, shift, freedoms = np.eye(likelihood.size), np.zeros(likelihood.size), []
    for margin in likelihood.margins:
        freedoms += allow_for_location(equations, margin, stretch, shift)
    # A correlation of residuals loses what the locations used up, and one for each that it is partial to.
    by_margins = np.mean([used_up(equations, margin.columns[0]) for margin in likelihood.margins])
    given = [min(pair) for pair in likelihood.dependence.copula.edges]
    for columns, partial in zip(likelihood.dependence.columns, [*given, *[0] * likelihood.size]):
        stretch[columns] *= np.sqrt(
            count / max(count - by_margins - used_up(equations, columns) - partial, 1)
        )
    return stretch, shift, freedoms


@dataclass(frozen=True, eq=False)
class ModelBased(Covariance):
    """M from the model. Only the margins' scores are correlated, and those are rescaled to match."""

    tag = "nonrobust"
    assumes_model = True

    def _plain(self, equations: EstimatingEquations) -> np.ndarray:
        if equations.is_maximum:
            return equations.naive
        information, stop = equations.information, equations.at.likelihood.dependence.block.start
        margins = [stage for stage in equations.stages if stage.block.stop <= stop]
        scores = equations.scores(margins)
        scores *= np.sqrt(equations.weights.per_row)[:, None]
        cross = scores.T @ scores + equations.penalty[:stop, :stop]
        blocks = [stage.block for stage in margins]
        factor = linalg.block_diag(*(matching(information[b, b], cross[b, b]) for b in blocks))
        meat = information.copy()
        meat[:stop, :stop] = factor @ cross @ factor.T
        for block in blocks:
            meat[block, block] = information[block, block]
        return _sandwich(equations, meat)

    def errors(self, equations: EstimatingEquations, on_boundary: np.ndarray) -> Errors:
        if not self.correction:
            return Errors(self._plain(equations))
        stretch, shift, freedoms = _allowances(equations)
        return Errors(stretch @ self._plain(equations) @ stretch.T, shift, freedoms)


@dataclass(frozen=True, eq=False)
class Robust(Covariance):
    """M from the scores of independent observations.

    Attributes
    ----------
    power : float
        Each unit's scores are divided by this power of one less its leverage.
    remedy : str
        What to do where one unit alone decides a coefficient.
    """

    tag = "HC0"
    power: ClassVar[float] = 0.0
    remedy: ClassVar[str] = "Merge the level with another"

    @property
    def title(self) -> str:
        return f"{self.tag} sandwich"

    def units(self, nobs: int) -> np.ndarray | None:
        """Return the unit of each row, unless each observation is one."""
        return None

    def unit_scores(self, equations: EstimatingEquations) -> np.ndarray:
        """Return the scores whose `cross_product` is M."""
        scores, weights = equations.scores(), equations.weights
        scores *= (np.sqrt(weights.copies) * weights.each)[:, None]
        return scores

    def cross_product(self, scores: np.ndarray) -> np.ndarray:
        """Return M."""
        return scores.T @ scores

    def restore(self, leverage: Leverage, scores: np.ndarray) -> None:
        """Put back, in place, what the fit has taken from one equation's scores."""
        if self.power:
            leverage.restore(scores, self.power)

    def factors(self, equations: EstimatingEquations) -> np.ndarray | float:
        """Return a factor on the variance of each coefficient's score."""
        return 1.0

    def freedom(self, leverage: Leverage) -> UnitFreedom:
        """Return one equation's degrees of freedom."""
        return leverage.freedom()

    def _allow_for_leverage(
        self, equations: EstimatingEquations, scores: np.ndarray
    ) -> tuple[list[Freedom], list[Unmeasured]]:
        """Restore the scores in place. Return their degrees of freedom, and what they cannot measure."""
        freedoms: list[Freedom] = []
        unmeasured, groups = [], self.units(equations.weights.nobs)
        for component, index, leverage in leverages(equations, groups):
            freedom: Freedom = self.freedom(leverage)
            if isinstance(component, QuantileComponent) and not index:
                # The variance of a row's score is known here, so only clusters have any to estimate.
                freedom, lacking = of_quantile(equations, component, None if groups is None else freedom)
                unmeasured += lacking
                if groups is not None:
                    self.restore(leverage, scores)
            else:
                self.restore(leverage, scores)
                if index or component is equations.at.likelihood.dependence:
                    freedom = CappedFreedom(freedom, 1 + QUADRATIC_WORTH * equations.weights.worth)
            freedoms.append(freedom)
            if (root := leverage.unmeasured).size:
                reason = f"each rests on a single {self.unit}, whose error a sandwich cannot measure. {self.remedy}"
                unmeasured.append(Unmeasured(leverage.columns, root, reason))
        return freedoms, unmeasured

    def errors(self, equations: EstimatingEquations, on_boundary: np.ndarray) -> Errors:
        scores, likelihood = self.unit_scores(equations), equations.at.likelihood
        freedoms, unmeasured = (
            self._allow_for_leverage(equations, scores) if self.correction or self.power else ([], [])
        )
        factors = np.sqrt(self.factors(equations) + np.zeros(likelihood.size))
        cov = _sandwich(
            equations, factors * self.cross_product(scores) * factors[:, None] + equations.penalty
        )
        # On a boundary the scores vanish with the curvature, and their ratio would pass for precision.
        for columns, is_flagged in zip(likelihood.columns, on_boundary):
            if is_flagged:
                cov[columns, columns] += equations.naive[columns, columns]
        if not self.correction:
            return Errors(cov)
        stretch, shift, _ = _allowances(equations)
        for line in (margin.columns[0] for margin in likelihood.margins):
            stretch[line] = np.eye(likelihood.size)[line]
        cov = stretch @ cov @ stretch.T
        for part in unmeasured:
            cov[part.columns, part.columns] += part.root @ part.root.T
        return Errors(cov, shift, freedoms, unmeasured, is_sandwich=True)


@dataclass(frozen=True, eq=False)
class ScaledRobust(Robust):
    """`Robust`, with each equation scaled for its own coefficients."""

    tag = "HC1"

    def factors(self, equations: EstimatingEquations) -> np.ndarray:
        count, columns = equations.weights.count, equations.at.likelihood.columns
        factors = [count / max(count - used_up(equations, own), 1.0) for own in columns]
        return np.repeat(factors, [own.stop - own.start for own in columns])


@dataclass(frozen=True, eq=False)
class UnbiasedRobust(Robust):
    """`Robust`, without the bias that leverage gives it where the model holds."""

    tag, power = "HC2", 0.5


@dataclass(frozen=True, eq=False)
class JackknifeRobust(Robust):
    """`Robust`, from the change that leaving out each row makes."""

    tag, power = "HC3", 1.0


@dataclass(frozen=True, eq=False)
class Clustered(Robust):
    """M from the scores of independent clusters. `groups` numbers each row's from zero."""

    groups: np.ndarray
    tag, unit = "cluster", "cluster"
    remedy = "A term needs to vary within several clusters, or to take each of its values in several"
    assumes_independent_rows = False

    @property
    def title(self) -> str:
        return f"cluster, {self.groups.max() + 1} groups"

    def units(self, nobs: int) -> np.ndarray:
        return self.groups

    def unit_scores(self, equations: EstimatingEquations) -> np.ndarray:
        return group_totals(equations.scores() * equations.weights.per_row[:, None], self.groups)

    def restore(self, leverage: Leverage, scores: np.ndarray) -> None:
        leverage.restore(scores, 0.5)

    def on_rows(self, kept: np.ndarray) -> Covariance:
        return replace(self, groups=np.unique(self.groups[kept], return_inverse=True)[1])


@dataclass(frozen=True, eq=False)
class Serial(Robust):
    """M from a Bartlett kernel over the scores of rows in time order."""

    maxlags: int
    tag, unit = "HAC", "window"
    remedy = "A window is as long as the lags. Drop the term, or use fewer lags"
    assumes_independent_rows = False

    @property
    def title(self) -> str:
        return f"HAC, {self.maxlags} lags"

    def units(self, nobs: int) -> np.ndarray:
        """Return runs of rows about as long as the kernel, which stand for its overlapping windows."""
        return np.arange(nobs) * max(round(nobs / (self.maxlags + 1)), 2) // nobs

    def unit_scores(self, equations: EstimatingEquations) -> np.ndarray:
        return equations.scores() * equations.weights.per_row[:, None]

    def cross_product(self, scores: np.ndarray) -> np.ndarray:
        # Bartlett's weights are the share of windows that hold both rows of a pair.
        width = self.maxlags + 1
        totals = np.cumsum(np.pad(scores, ((width, width - 1), (0, 0))), axis=0)
        windows = totals[width:] - totals[:-width]
        return windows.T @ windows / width

    def restore(self, leverage: Leverage, scores: np.ndarray) -> None:
        leverage.restore_on_average(scores)

    def freedom(self, leverage: Leverage) -> UnitFreedom:
        return leverage.freedom()._replace(worth=OVERLAP_WORTH)


COVARIANCES: dict[str, type[Covariance]] = {
    kind.tag: kind
    for kind in (ModelBased, Robust, ScaledRobust, UnbiasedRobust, JackknifeRobust, Clustered, Serial)
}
