"""The stages of a fit. Each solves for some coefficients, and states the equations that they satisfy."""

from abc import ABC, abstractmethod
from functools import partial

import numpy as np

from copmodels.engine.components import Climb, MarginComponent
from copmodels.engine.endings import Status
from copmodels.engine.fitter import Fitter
from copmodels.engine.levels import Levels, Loading, has_term
from copmodels.engine.likelihood import Likelihood, Snapshot
from copmodels.engine.newton import Optimum
from copmodels.engine.objective import Objective
from copmodels.engine.ranks import rank_correction
from copmodels.engine.weights import Weights
from copmodels.numerics.branches import quiet


class Stage(ABC):
    """One maximisation, over the coefficients `block` of the predictors `numbers`.

    A `rough` stage only prepares the start of a later one.

    Attributes
    ----------
    is_orthogonal : bool
        Whether, under the model, its scores are uncorrelated with those of every earlier stage.
    """

    is_orthogonal = False

    def __init__(self, numbers: slice, block: slice, rough: bool) -> None:
        self.numbers, self.block, self.rough = numbers, block, rough

    @abstractmethod
    def objective(self, at: Snapshot) -> Objective:
        """Return what the stage maximises, as a function of its own coefficients."""

    @abstractmethod
    def run(self, fitter: Fitter) -> None:
        """Fill in its part of the fitter's estimate."""

    def hessian(self, at: Snapshot) -> np.ndarray:
        """Return the derivative of its equations by its own coefficients."""
        return self.objective(at)(at.coefs[:, self.block]).hessian[0]

    def cross_derivative(self, at: Snapshot) -> np.ndarray | None:
        """Return the derivative of its equations by the earlier stages' coefficients, unless that is zero."""
        return None

    def scores(self, at: Snapshot, weights: Weights, out: np.ndarray) -> None:
        """Write each row's unweighted part of its equations into `out`, which holds zeros."""
        self.objective(at).scores(at.coefs[0, self.block], out)

    def _climb(self, fitter: Fitter) -> np.ndarray:
        objective = self.objective(fitter.at)
        if has_term(objective.predictors, Levels):
            return fitter.solve_by_levels(self.numbers, self.block, objective, self.rough)

        def solve(start: np.ndarray, penalty: np.ndarray, climb: Climb) -> Optimum:
            return climb(objective, start, penalty)

        kinked = fitter.likelihood.dependence.copula.kinked
        return fitter.solve(self.numbers, self.block, solve, self.rough, kinked)


class MarginStage(Stage):
    """One margin alone."""

    def __init__(self, component: MarginComponent, rough: bool = False) -> None:
        super().__init__(component.numbers, component.block, rough)
        self.component = component

    def objective(self, at: Snapshot) -> Objective:
        return self.component.objective(at.data)

    def hessian(self, at: Snapshot) -> np.ndarray:
        return self.component.hessian(at.data, at.coefs[:, self.block])[0]

    def scores(self, at: Snapshot, weights: Weights, out: np.ndarray) -> None:
        self.component.scores(at.data, weights, at.coefs[0, self.block], out)

    @quiet
    def run(self, fitter: Fitter) -> None:
        component, estimate = self.component, fitter.estimate
        if is_fresh := component.needs_start(estimate.coefs):
            component.start(fitter.data, estimate.coefs)
        if has_term(component.predictors, Levels):
            value = self._climb(fitter)
        else:
            if is_fresh and not self.rough and fitter.optimiser.maxiter:
                component.approach(fitter.data, estimate.coefs)
            solve = partial(component.maximise, fitter.data)
            value = fitter.solve(self.numbers, self.block, solve, self.rough, kinked=False)
        if component.is_likelihood:
            estimate.loglik[:, component.position] = value


class CopulaStage(Stage):
    """The copula, with the margins held where they are."""

    is_orthogonal = True

    def __init__(self, likelihood: Likelihood, rough: bool = False) -> None:
        self.component = likelihood.dependence
        super().__init__(self.component.numbers, self.component.block, rough)

    def objective(self, at: Snapshot) -> Objective:
        return at.of_copula()

    def cross_derivative(self, at: Snapshot) -> np.ndarray | None:
        # In large samples, the error of a location leaves the ranks of the residuals alone.
        if len(at.ranks) == len(at.likelihood.margins):
            return None
        hessian = at.likelihood.joint(at.data, at.ranks, margins=False)(at.coefs).hessian[0]
        return hessian[self.block, : self.block.start]

    def scores(self, at: Snapshot, weights: Weights, out: np.ndarray) -> None:
        super().scores(at, weights, out)
        if at.ranks:
            out += rank_correction(at, out)

    @quiet
    def run(self, fitter: Fitter) -> None:
        if self.component.needs_start(fitter.estimate.coefs):
            self.component.start(fitter.at.spans, fitter.data, fitter.estimate.coefs)
        fitter.estimate.loglik[:, self.component.position] = self._climb(fitter)


class JointStage(Stage):
    """Every coefficient together, from wherever the earlier stages left them."""

    def __init__(self, likelihood: Likelihood) -> None:
        super().__init__(slice(0, len(likelihood.predictors)), slice(0, likelihood.size), rough=False)

    def objective(self, at: Snapshot) -> Objective:
        return at.likelihood.joint(at.data)

    @quiet
    def run(self, fitter: Fitter) -> None:
        estimate = fitter.estimate
        estimate.status[:], estimate.hessians, estimate.slopes = Status.CONVERGED, {}, {}
        fitter.see()
        whole = self._climb(fitter)
        # With random effects the whole is no sum of parts, so the margins keep those of their fits alone.
        is_sum = not has_term(fitter.likelihood.predictors, Loading)
        margins = fitter.at.margin_logliks() if is_sum else estimate.loglik[:, :-1].copy()
        estimate.loglik[:] = np.column_stack([margins, whole - margins.sum(axis=1)])
