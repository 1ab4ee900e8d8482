"""The stacked estimating equations of a fit, from which its covariance and its rows' pulls follow."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from copmodels.engine.estimators import Estimator
from copmodels.engine.likelihood import Snapshot
from copmodels.engine.matrices import positive_inverse
from copmodels.engine.stages import Stage
from copmodels.engine.weights import Weights


class EstimatingEquations:
    """The equations of every stage at one estimate, in standardised coordinates.

    Parameters
    ----------
    at : Snapshot
        A batch of one.
    estimator : Estimator
    weights : Weights
    smoothing : ndarray
    hessians : mapping, optional
        Those that the fit has already found, by the first coefficient of their stage.

    Attributes
    ----------
    is_written_out : bool
        Whether its matrices are small enough for any search or check to use.
    absorbed : ndarray
        How many coefficients that were partialled out each one stands for, beside itself.
    """

    is_written_out = True

    def __init__(
        self,
        at: Snapshot,
        estimator: Estimator,
        weights: Weights,
        smoothing: np.ndarray,
        hessians: Mapping[int, np.ndarray] | None = None,
    ) -> None:
        self.at, self.weights, self._hessians = at, weights, hessians or {}
        self.estimator, self.smoothing, self.absorbed = estimator, smoothing, np.zeros(at.likelihood.size)
        self.is_maximum = estimator.is_maximum(at.likelihood)
        self.stages = [s for s in estimator.stages(at.likelihood) if s.block.stop > s.block.start]

    @property
    def working(self) -> "EstimatingEquations":
        """The equations that checks of the fit use: these, with very many fixed effects partialled out."""
        return self

    @cached_property
    def penalty(self) -> np.ndarray:
        """The matrix of the smooths' penalties."""
        return self.at.likelihood.penalty(self.smoothing)

    @cached_property
    def information(self) -> np.ndarray:
        """Each stage's observed information, with its penalty, along the diagonal."""
        matrix = self.penalty.copy()
        for stage in self.stages:
            known = self._hessians.get(stage.block.start)
            matrix[stage.block, stage.block] -= stage.hessian(self.at) if known is None else known[0]
        return matrix

    @cached_property
    def naive(self) -> np.ndarray:
        """The inverse of `information`: the covariance if no stage depended on another."""
        inverse = np.zeros_like(self.information)
        for stage in self.stages:
            inverse[stage.block, stage.block] = positive_inverse(self.information[stage.block, stage.block])
        return inverse

    @cached_property
    def bread(self) -> np.ndarray:
        """D⁻¹, which turns a row's scores into its pull on the coefficients."""
        bread = self.naive.copy()
        for stage in self.stages:
            block, before = stage.block, slice(stage.block.start)
            if (cross := stage.cross_derivative(self.at)) is not None:
                bread[block, before] = bread[block, block] @ cross @ bread[before, before]
        return bread

    @cached_property
    def freedom(self) -> np.ndarray:
        """The matrix whose diagonal holds each coefficient's effective degrees of freedom."""
        return np.eye(len(self.penalty)) - self.naive @ self.penalty

    def scores(self, stages: Sequence[Stage] | None = None) -> np.ndarray:
        """Return each row's unweighted part of the equations, of all stages or of the first few."""
        stages = stages or self.stages
        result = np.zeros((self.at.data.nobs, stages[-1].block.stop), order="F")
        for stage in stages:
            stage.scores(self.at, self.weights, result[:, stage.block])
        return result

    def pulls(self) -> np.ndarray:
        """Return, to first order, how much a unit of each row's weight moves each coefficient."""
        return self.scores() @ self.bread.T

    @cached_property
    def _pulls(self) -> np.ndarray:
        return self.pulls()

    def pull_on(self, slopes: np.ndarray) -> np.ndarray:
        """Return the `pulls` on one combination of the coefficients."""
        return self._pulls @ slopes
