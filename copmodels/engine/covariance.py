"""The covariance of estimates: D⁻¹ M D⁻ᵀ over the stacked estimating equations."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg
from statsmodels.stats import sandwich_covariance

from copmodels.engine.likelihood import Data, Likelihood
from copmodels.engine.newton import positive_inverse, spectrum
from copmodels.engine.ranked import all_spans, margin_hessian, rank_correction, rank_spans
from copmodels.engine.stages import Estimate


@dataclass(frozen=True, eq=False)
class Covariance:
    """A choice of covariance.

    Attributes
    ----------
    kind : {"nonrobust", "HC0", "HC1", "cluster", "HAC"}
    groups : ndarray of int, optional
        Each row's cluster, numbered from zero.
    maxlags : int
        The reach of the Bartlett kernel.
    correction : bool
        Whether to apply the small-sample factor, for "cluster" and "HAC".
    sampled : bool
        Whether the weights are sampling weights, rather than counts of identical rows.
    """

    kind: str = "nonrobust"
    groups: np.ndarray | None = None
    maxlags: int = 0
    correction: bool = False
    sampled: bool = False

    @classmethod
    def default(cls, sandwich: bool, sampled: bool) -> "Covariance":
        """Return the model's own covariance, or the plain sandwich where that would be wrong."""
        return cls("HC0" if sandwich else "nonrobust", sampled=sampled)


def group_totals(rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the sum of the rows in each group."""
    return np.column_stack([np.bincount(groups, column) for column in rows.T])


def _root(matrix: np.ndarray, power: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(np.nan_to_num(matrix))
    kept = values > 1e-12 * values.max(initial=0.0)
    return (vectors[:, kept] * values[kept] ** power) @ vectors[:, kept].T


class Equations:
    """The estimating equations of one fit, in standardised coordinates."""

    def __init__(self, likelihood: Likelihood, data: Data, estimate: Estimate, estimator: str) -> None:
        self.likelihood, self.data, self.estimate, self.coefs = likelihood, data, estimate, estimate.coefs
        self.staged = estimator == "ifm" or not likelihood.copula.parameters
        self.is_maximum = estimator == "fml" or len(likelihood.margins) == 1
        self.stages = (
            [b for b in likelihood.blocks if b.stop > b.start] if self.staged else [slice(0, likelihood.size)]
        )
        self.penalty = likelihood.penalty(estimate.smoothing)
        self.weights = data.row_weights

    @cached_property
    def information(self) -> np.ndarray:
        """Each stage's observed information, with its penalty, along the diagonal."""
        matrix = self.penalty.copy()
        for block in self.stages:
            known = self.estimate.hessians.get(block.start)
            matrix[block, block] -= (self._hessian(block) if known is None else known)[0]
        return matrix

    def _hessian(self, block: slice) -> np.ndarray:
        likelihood, data = self.likelihood, self.data
        if not self.staged:
            return likelihood.joint(data)(self.coefs).hessian
        if block == likelihood.blocks[-1]:
            return likelihood.of_copula(all_spans(likelihood, data, self.coefs), data)(
                self.coefs[:, block]
            ).hessian
        return margin_hessian(likelihood, likelihood.blocks.index(block), data, self.coefs)

    @cached_property
    def naive(self) -> np.ndarray:
        """The inverse of `information`: the covariance if no stage depended on another."""
        return linalg.block_diag(*(positive_inverse(self.information[block, block]) for block in self.stages))

    @cached_property
    def bread(self) -> np.ndarray:
        """D⁻¹, which turns a row's scores into its pull on the coefficients."""
        likelihood, last = self.likelihood, self.likelihood.blocks[-1]
        if not self.staged or last.start == last.stop or all(margin.ranked for margin in likelihood.margins):
            return self.naive
        ranks = rank_spans(likelihood, self.data, self.coefs)
        cross = likelihood.joint(self.data, ranks, margins=False)(self.coefs).hessian[0, last, : last.start]
        bread = self.naive.copy()
        bread[last, : last.start] = bread[last, last] @ cross @ bread[: last.start, : last.start]
        return bread

    @cached_property
    def freedom(self) -> np.ndarray:
        """The matrix whose diagonal holds each coefficient's effective degrees of freedom."""
        return np.eye(self.likelihood.size) - self.naive @ self.penalty

    def scores(self, copula: bool = True) -> np.ndarray:
        """Return each row's unweighted estimating functions; without `copula`, those of the margins."""
        likelihood, data, last = self.likelihood, self.data, self.likelihood.blocks[-1]
        if not self.staged:
            return likelihood.joint(data).scores(self.coefs[0])
        result = np.zeros((data.nobs, last.stop if copula else last.start), order="F")
        for j, block in enumerate(likelihood.blocks[:-1]):
            likelihood.of_margin(j, data).scores(self.coefs[0, block], result[:, block])
        if copula and last.stop > last.start:
            spans = all_spans(likelihood, data, self.coefs)
            likelihood.of_copula(spans, data).scores(self.coefs[0, last], result[:, last])
            if any(margin.ranked for margin in likelihood.margins):
                result[:, last] += rank_correction(likelihood, data, self.coefs[0, last], spans)
        return result

    def _model_meat(self) -> np.ndarray:
        """Take M from the model. Only margins' scores are correlated, and those are rescaled to match."""
        meat, margins = self.information.copy(), self.likelihood.blocks[:-1]
        scores = self.scores(copula=False)
        scores *= np.sqrt(self.weights)[:, None]
        cross, stop = (
            scores.T @ scores + self.penalty[: margins[-1].stop, : margins[-1].stop],
            margins[-1].stop,
        )
        factors = []
        for block in margins:
            # In coordinates where the information is the identity, (I M⁻¹)^½ is M^-½.
            values, vectors = spectrum(meat[block, block])
            whiten = vectors / np.sqrt(np.maximum(np.abs(values), 1e-14))
            factors.append(
                np.linalg.inv(whiten.T) @ _root(whiten.T @ cross[block, block] @ whiten, -0.5) @ whiten.T
            )
        factor = linalg.block_diag(*factors)
        meat[:stop, :stop] = factor @ cross @ factor.T
        for block in margins:
            meat[block, block] = self.information[block, block]
        return meat

    def _score_meat(self, choice: Covariance) -> np.ndarray:
        scores, count, size = self.scores(), self.weights.sum(), np.trace(self.freedom)
        repeated = not choice.sampled and choice.groups is None
        scores *= (np.sqrt(self.weights) if repeated else self.weights)[:, None]
        if choice.groups is not None:
            scores, clusters = (
                group_totals(scores, choice.groups),
                choice.groups.max() + 1,
            )
            factor = clusters / (clusters - 1) * (count - 1) / (count - size) if choice.correction else 1.0
        else:
            factor = count / (count - size) if choice.correction or choice.kind == "HC1" else 1.0
        return factor * sandwich_covariance.S_hac_simple(scores, nlags=choice.maxlags) + self.penalty

    def covariance(self, choice: Covariance) -> np.ndarray:
        """Return the covariance of the coefficients. Under a penalty it is the Bayesian one."""
        if choice.kind == "nonrobust" and self.is_maximum:
            return self.naive
        meat = self._model_meat() if choice.kind == "nonrobust" else self._score_meat(choice)
        values, vectors = spectrum(np.nan_to_num(meat))
        root = self.bread @ np.linalg.inv(vectors).T * np.sqrt(np.abs(values))
        covariance = root @ root.T
        # On a boundary the scores vanish with the curvature, and their ratio would pass for precision.
        for columns, flag in zip(self.likelihood.columns, self.estimate.flags[0]):
            if flag and choice.kind != "nonrobust":
                covariance[columns, columns] += self.naive[columns, columns]
        return covariance
