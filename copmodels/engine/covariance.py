"""The kinds of covariance. Each is D⁻¹ M D⁻ᵀ over the estimating equations, with an M of its own."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple

import numpy as np

from copmodels.engine.dispersion import allowances, used_up
from copmodels.engine.errors import CappedFreedom, Errors, EvenFreedom, Freedom, Unmeasured
from copmodels.engine.estimating import EstimatingEquations
from copmodels.engine.groups.few_groups import with_few_groups
from copmodels.engine.groups.one_series import for_one_series
from copmodels.engine.leverage import Leverage, leverages
from copmodels.engine.matrices import matching, positive_root
from copmodels.engine.persistence import Persistence, SerialFreedom
from copmodels.engine.quantile_errors import of_quantile
from copmodels.engine.rank_bias import rank_bias
from copmodels.engine.semiparametric import QuantileComponent
from copmodels.engine.weights import Weights, group_totals

# The score of a margin's shape is quadratic in the residuals. Like a chi-square it has a kurtosis of
# 15, so that a unit gives its variance 2 / (15 - 1) of a degree of freedom.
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

    def units(self, nobs: int) -> np.ndarray | None:
        """Return the independent unit of each row, unless each observation is one."""
        return None

    def worth(self, weights: Weights) -> float:
        """Return the number of equal units that would be as informative."""
        groups = self.units(weights.nobs)
        return (
            weights.worth if groups is None else 1 / float((np.bincount(groups, weights.shares) ** 2).sum())
        )

    def on_rows(self, kept: np.ndarray) -> Covariance:
        """Return the same assumptions for the rows of a mask."""
        return self


def _sandwich(equations: EstimatingEquations, meat: np.ndarray) -> np.ndarray:
    root = equations.bread @ positive_root(meat)
    return root @ root.T


@dataclass(frozen=True, eq=False)
class ModelBased(Covariance):
    """M from the model. Where stages' scores are correlated, their cross-products are rescaled to match."""

    tag = "nonrobust"
    assumes_model = True

    def _plain(self, equations: EstimatingEquations) -> np.ndarray:
        if equations.is_maximum:
            return equations.naive
        correlated = [stage for stage in equations.stages if not stage.is_orthogonal]
        information, stop = equations.information, correlated[-1].block.stop
        scores = equations.scores(correlated)
        scores *= np.sqrt(equations.weights.per_row)[:, None]
        cross = scores.T @ scores + equations.penalty[:stop, :stop]
        blocks, factor = [stage.block for stage in correlated], np.zeros((stop, stop))
        for block in blocks:
            factor[block, block] = matching(information[block, block], cross[block, block])
        meat = information.copy()
        meat[:stop, :stop] = factor @ cross @ factor.T
        for block in blocks:
            meat[block, block] = information[block, block]
        return _sandwich(equations, meat)

    def errors(self, equations: EstimatingEquations, on_boundary: np.ndarray) -> Errors:
        if not self.correction:
            return Errors(self._plain(equations))
        stretch, shift, freedoms = allowances(equations)
        return Errors(stretch @ self._plain(equations) @ stretch.T, shift, freedoms)


class _Support(NamedTuple):
    """The degrees of freedom; what one unit `alone` decides; and blocks without errors, with why."""

    freedoms: list[Freedom]
    alone: list[Unmeasured]
    spoiled: list[tuple[slice, str]]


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

    def unit_scores(self, scores: np.ndarray, weights: Weights) -> np.ndarray:
        """Return the scores whose `cross_product` is M, from the rows' own, which it may overwrite."""
        scores *= (np.sqrt(weights.copies) * weights.each)[:, None]
        return scores

    def cross_product(self, scores: np.ndarray) -> np.ndarray:
        """Return M."""
        return scores.T @ scores

    def restore(self, leverage: Leverage, scores: np.ndarray) -> None:
        """Put back, in place, what the fit has taken from one equation's scores."""
        if self.power:
            leverage.restore(scores, self.power)

    def factor(self, count: float, used: float) -> float:
        """Return a factor on the variance of an equation's scores, which has `used` up some observations."""
        return 1.0

    def freedom(self, leverage: Leverage, scores: np.ndarray) -> Freedom:
        """Return one equation's degrees of freedom, before its scores are restored."""
        return leverage.freedom()

    def unmeasured(self, leverage: Leverage) -> list[Unmeasured]:
        """Return the part of one equation's covariance, if any, that one unit alone decides."""
        root = leverage.unmeasured
        return [Unmeasured(leverage.columns, root, self.alone_reason)] if root.size else []

    @property
    def alone_reason(self) -> str:
        """Why what one unit alone decides gets no error."""
        return f"each rests on a single {self.unit}, whose error a sandwich cannot measure. {self.remedy}"

    def _allow_for_leverage(self, equations: EstimatingEquations, scores: np.ndarray) -> _Support:
        """Restore the scores in place, and return how well they measure each equation."""
        found, groups = _Support([], [], []), self.units(equations.weights.nobs)
        count = self.worth(equations.weights)
        for component, index, leverage in leverages(equations, groups):
            freedom: Freedom = self.freedom(leverage, scores)
            is_quantile = isinstance(component, QuantileComponent) and not index
            # The variance of a quantile's score is known in each row, so only clusters have any to estimate.
            if groups is not None or not is_quantile:
                self.restore(leverage, scores)
            if isinstance(component, QuantileComponent) and is_quantile:
                freedom, spoiled = of_quantile(equations, component, None if groups is None else freedom)
                found.spoiled.extend(spoiled)
            elif component.has_quadratic_score(index):
                freedom = CappedFreedom(freedom, 1 + QUADRATIC_WORTH * count)
            found.freedoms.append(freedom)
            found.alone.extend(self.unmeasured(leverage))
        return found

    def combined(self, measure: Callable[[Robust], Errors]) -> Errors:
        """Return its errors, given a way to `measure` those of a sandwich over one kind of unit."""
        return measure(self)

    def errors(self, equations: EstimatingEquations, on_boundary: np.ndarray) -> Errors:
        return self.combined(lambda sandwich: sandwich._over_units(equations, on_boundary))

    def _over_units(self, equations: EstimatingEquations, on_boundary: np.ndarray) -> Errors:
        weights, likelihood = equations.weights, equations.at.likelihood
        scores = self.unit_scores(equations.scores(), weights)
        support = self._allow_for_leverage(equations, scores) if self.correction or self.power else None
        by_equation = [self.factor(weights.count, used_up(equations, own)) for own in likelihood.columns]
        factors = np.sqrt(np.repeat(by_equation, [own.stop - own.start for own in likelihood.columns]))
        cov = _sandwich(
            equations, factors * self.cross_product(scores) * factors[:, None] + equations.penalty
        )
        # On a boundary the scores vanish with the curvature, and their ratio would pass for precision.
        for columns, is_flagged in zip(likelihood.columns, on_boundary):
            if is_flagged:
                cov[columns, columns] += equations.naive[columns, columns]
        return self._corrected(equations, cov, support) if self.correction and support else Errors(cov)

    def _corrected(self, equations: EstimatingEquations, cov: np.ndarray, support: _Support) -> Errors:
        likelihood = equations.at.likelihood
        stretch, shift, _ = allowances(equations, None if self.assumes_independent_rows else cov)
        for line in (margin.columns[0] for margin in likelihood.margins):
            stretch[line] = np.eye(likelihood.size)[line]
        cov = for_one_series(equations, stretch @ cov @ stretch.T)
        last, bias = likelihood.dependence.block, rank_bias(equations.at, equations.weights, cov)
        shift[last] = -bias.by_ranking - bias.by_scrambling
        shift = with_few_groups(equations, cov, shift)
        # The scrambling is measured on blurred residuals, and so is known only to its own size.
        cov[last, last] += np.outer(bias.by_scrambling, bias.by_scrambling)
        for part in support.alone:
            cov[part.columns, part.columns] += part.root @ part.root.T
        spoiled = [Unmeasured(block, positive_root(cov[block, block]), why) for block, why in support.spoiled]
        return Errors(cov, shift, support.freedoms, [*spoiled, *support.alone], is_sandwich=True)


@dataclass(frozen=True, eq=False)
class ScaledRobust(Robust):
    """`Robust`, with each equation scaled for its own coefficients."""

    tag = "HC1"

    def factor(self, count: float, used: float) -> float:
        return count / max(count - used, 1.0)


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

    def unit_scores(self, scores: np.ndarray, weights: Weights) -> np.ndarray:
        return group_totals(scores * weights.per_row[:, None], self.groups)

    def restore(self, leverage: Leverage, scores: np.ndarray) -> None:
        leverage.restore(scores, 0.5)

    def on_rows(self, kept: np.ndarray) -> Covariance:
        return replace(self, groups=np.unique(self.groups[kept], return_inverse=True)[1])


@dataclass(frozen=True, eq=False)
class Stratified(Clustered):
    """M from clusters drawn with replacement within strata: the linearisation of Binder (1983).

    Attributes
    ----------
    strata : ndarray
        Each cluster's stratum.
    drawn : ndarray
        How many clusters each stratum has in the whole design. Those with no row here count as zeros.
    """

    strata: np.ndarray
    drawn: np.ndarray
    tag = "survey"

    @property
    def design_df(self) -> int:
        """The clusters less the strata."""
        return max(len(self.strata) - len(np.unique(self.strata)), 1)

    @property
    def title(self) -> str:
        count = len(np.unique(self.strata))
        return f"survey, {len(self.strata):,} units in {count:,} {'stratum' if count == 1 else 'strata'}"

    def cross_product(self, scores: np.ndarray) -> np.ndarray:
        totals = group_totals(scores, self.strata)
        drawn = np.maximum(self.drawn[: len(totals), None], 2)
        return (scores * (drawn / (drawn - 1))[self.strata]).T @ scores - (totals / (drawn - 1)).T @ totals

    def restore(self, leverage: Leverage, scores: np.ndarray) -> None:
        """Leave the scores alone, as published survey estimates do."""

    def freedom(self, leverage: Leverage, scores: np.ndarray) -> Freedom:
        return EvenFreedom(leverage.freedom().columns, self.design_df)

    def on_rows(self, kept: np.ndarray) -> Covariance:
        clusters, groups = np.unique(self.groups[kept], return_inverse=True)
        return replace(self, groups=groups, strata=self.strata[clusters])


@dataclass(frozen=True, eq=False)
class Serial(Robust):
    """M from a Bartlett kernel over the scores of rows in time order: as they stand, or as in `order`."""

    maxlags: int
    order: np.ndarray | None = None
    tag, unit = "HAC", "window"
    remedy = "A window is as long as the lags. Drop the term, or use fewer lags"
    assumes_independent_rows = False

    @property
    def title(self) -> str:
        return f"HAC, {self.maxlags} lags"

    def units(self, nobs: int) -> np.ndarray:
        """Return runs of rows about as long as the kernel, which stand for its overlapping windows."""
        places = np.arange(nobs) if self.order is None else np.argsort(self.order)
        return places * max(round(nobs / (self.maxlags + 1)), 2) // nobs

    def unit_scores(self, scores: np.ndarray, weights: Weights) -> np.ndarray:
        scores = scores * weights.per_row[:, None]
        return scores if self.order is None else scores[self.order]

    def on_rows(self, kept: np.ndarray) -> Covariance:
        return self if self.order is None else replace(self, order=np.argsort(np.argsort(self.order)[kept]))

    def cross_product(self, scores: np.ndarray) -> np.ndarray:
        # Bartlett's weights are the share of windows that hold both rows of a pair.
        width = self.maxlags + 1
        totals = np.cumsum(np.pad(scores, ((width, width - 1), (0, 0))), axis=0)
        windows = totals[width:] - totals[:-width]
        return windows.T @ windows / width

    def restore(self, leverage: Leverage, scores: np.ndarray) -> None:
        leverage.restore_on_average(scores)
        own = scores[:, leverage.columns]
        own[:] = Persistence(own, self.maxlags).recoloured(own)

    def freedom(self, leverage: Leverage, scores: np.ndarray) -> Freedom:
        windows = leverage.freedom()._replace(worth=OVERLAP_WORTH)
        return SerialFreedom(windows, Persistence(scores[:, windows.columns], self.maxlags))


COVARIANCES: dict[str, type[Covariance]] = {
    kind.tag: kind
    for kind in (
        ModelBased,
        Robust,
        ScaledRobust,
        UnbiasedRobust,
        JackknifeRobust,
        Clustered,
        Stratified,
        Serial,
    )
}
