"""The estimates of a batch of samples, as its stages fill them in."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy import optimize

from copmodels.engine.components import Climb, Component
from copmodels.engine.data import Data
from copmodels.engine.layout import Layout
from copmodels.engine.likelihood import Likelihood, Snapshot
from copmodels.engine.newton import Optimum, maximise
from copmodels.engine.objective import Objective, Slopes
from copmodels.engine.predictor import Predictor, penalised_directions, units_of
from copmodels.engine.restricted import GroupedSearch, Roles
from copmodels.engine.smoothing import smooth, starting_smoothing
from copmodels.numerics.span import Span

SCIPY_METHODS = {"bfgs": "BFGS", "lbfgs": "L-BFGS-B", "nm": "Nelder-Mead", "powell": "Powell", "cg": "CG"}
# Tolerances of a search that only prepares another: in all, and for each row.
ROUGH_GAIN, ROUGH_GAIN_PER_ROW = 0.5, 0.002

Solve = Callable[[np.ndarray, np.ndarray, Climb], Optimum]
"""Maximises over one stage's coefficients, from a batch of starts, under a penalty, by some optimiser."""
Ascent = Callable[[np.ndarray, float | None], Optimum]
"""Maximises under the present smoothing, from a batch of starts, to a tolerance or else fully."""


@dataclass(frozen=True)
class Optimiser:
    """How to climb: by Newton's method, perhaps after one of `SCIPY_METHODS`.

    The variances of random effects maximise the `restricted` likelihood, or else the marginal one.
    """

    method: str = "newton"
    maxiter: int = 100
    restricted: bool = True

    def climb(
        self,
        objective: Objective,
        start: np.ndarray,
        penalty: np.ndarray,
        tolerance: float | None,
        kinked: bool,
    ) -> Optimum:
        """Maximise an objective. Newton's method checks and polishes the answer of any other."""
        if self.method != "newton" and objective.size:
            start = self._by_scipy(objective, start[0], penalty)[None]
        return maximise(objective, start, penalty, self.maxiter, tolerance, kinked)

    def _by_scipy(self, objective: Objective, start: np.ndarray, penalty: np.ndarray) -> np.ndarray:
        units, with_gradient = units_of(objective.predictors), self.method not in ("nm", "powell")

        def loss(scaled: np.ndarray) -> float | tuple[float, np.ndarray]:
            coefs = scaled * units
            value, gradient, _ = objective(coefs[None], order=int(with_gradient))
            mean = (0.5 * coefs @ penalty @ coefs - value[0]) / objective.nobs
            mean = np.nan_to_num(mean, nan=1e100, posinf=1e100)
            if not with_gradient:
                return mean
            return mean, np.nan_to_num(penalty @ coefs - gradient[0]) * units / objective.nobs

        method = SCIPY_METHODS[self.method]
        return optimize.minimize(loss, start / units, method=method, jac=with_gradient or None).x * units


@dataclass
class Estimate:
    """The fits of a batch, in standardised coordinates.

    Attributes
    ----------
    smoothing : ndarray
        The precision of each penalised direction, which the batch shares.
    loglik : ndarray, shape (batch, components)
    status : ndarray
        The worst `Status` of any stage.
    flags : ndarray, shape (batch, predictors)
        The `Status` of each predictor that is to blame for it.
    hessians : dict
        By the first coefficient of each stage, its Hessian without the penalty.
    slopes : dict
        Likewise, the slopes of its rows at that point, where its search has left them.
    """

    coefs: np.ndarray
    smoothing: np.ndarray
    loglik: np.ndarray
    status: np.ndarray
    flags: np.ndarray
    gradient: np.ndarray
    iterations: np.ndarray
    hessians: dict[int, np.ndarray] = field(default_factory=dict)
    slopes: dict[int, Slopes | None] = field(default_factory=dict)


class Fitter:
    """A batch of samples whose `estimate` is being found.

    Parameters
    ----------
    start : ndarray, optional
        Coefficients to start from, NaN where a stage should find its own.
    smoothing : ndarray, optional
        The precision of each penalised direction. By default they are chosen, which needs a batch of one.

    Attributes
    ----------
    at : Snapshot
        The likelihood at the estimate. Its spans are found when first needed, once the margins are fitted.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        data: Data,
        optimiser: Optimiser,
        start: np.ndarray | None = None,
        smoothing: np.ndarray | None = None,
    ) -> None:
        self.likelihood, self.data, self.optimiser = likelihood, data, optimiser
        self._chooses_smoothing = smoothing is None
        self._count = data.nobs if data.weights is None else float(data.weights[0].sum())
        if smoothing is None:
            smoothing = starting_smoothing(likelihood.predictors, self._count)
        batch, size = len(data), likelihood.size
        self.estimate = Estimate(
            coefs=np.array(np.broadcast_to(np.nan if start is None else start, (batch, size))),
            smoothing=smoothing.copy(),
            loglik=np.zeros((batch, len(likelihood.components))),
            status=np.zeros(batch, int),
            flags=np.zeros((batch, len(likelihood.predictors)), int),
            gradient=np.zeros((batch, size)),
            iterations=np.zeros(batch, int),
        )
        self.see()

    def see(self, spans: Sequence[Span] | None = None) -> None:
        """Let the copula see these spans; by default, those of the margins when it next looks."""
        self.at = Snapshot(self.likelihood, self.data, self.estimate.coefs, spans)

    def on(self, data: Data, spans: Sequence[Span] | None = None) -> Fitter:
        """Return a fitter that fills in the same estimate from other rows, which stand for these."""
        other = Fitter(self.likelihood, data, self.optimiser, smoothing=self.estimate.smoothing)
        other.estimate = self.estimate
        other.see(spans)
        return other

    def _smoothed(
        self, predictors: Sequence[Predictor], smooths: slice, start: np.ndarray, rough: bool, climb: Ascent
    ) -> Optimum:
        """Return the maximum from a start, having chosen the smoothing if that is to be done."""
        estimate = self.estimate

        def at_smoothing(start: np.ndarray, smoothing: np.ndarray, roughly: bool) -> Optimum:
            estimate.smoothing[smooths] = smoothing
            tolerance = ROUGH_GAIN if roughly else None
            if rough:
                tolerance = max(ROUGH_GAIN, ROUGH_GAIN_PER_ROW * self._count)
            return climb(start, tolerance)

        smoothing = estimate.smoothing[smooths].copy()
        if self._chooses_smoothing and smoothing.size:
            return smooth(predictors, at_smoothing, start, smoothing, self._count)
        return at_smoothing(start, smoothing, False)

    def solve_by_levels(self, numbers: slice, block: slice, objective: Objective, rough: bool) -> np.ndarray:
        """Do as `solve` does, sample by sample, for predictors that have a column for each of many levels."""
        estimate, smooths, layout = (
            self.estimate,
            self.likelihood.smooths(numbers),
            Layout(objective.predictors),
        )
        roles, rows = Roles.of(layout, self.likelihood, numbers), penalised_directions(layout.predictors)
        roles = roles if self.optimiser.restricted else roles.for_maximum(layout)
        # With random effects, a warm-up also gives the margins' own log-likelihoods.
        values, rough = np.empty(len(estimate.coefs)), rough and not layout.leading.is_random
        for member in range(len(values)):
            search = GroupedSearch(objective, layout, roles, estimate.coefs[member, block], member)

            def climb(start: np.ndarray, tolerance: float | None, search: GroupedSearch = search) -> Optimum:
                penalty = (rows.T * estimate.smoothing[smooths]) @ rows
                return search.climb(start[0], penalty, self.optimiser.maxiter, tolerance)

            optimum = self._smoothed(layout.predictors, smooths, search.start[None], rough, climb)
            estimate.coefs[member, block], values[member] = (
                search.expanded(optimum.coefs[0]),
                optimum.value[0],
            )
            estimate.gradient[member, block][layout.places] = optimum.remaining[0]
            estimate.status[member] = max(estimate.status[member], optimum.status[0])
            estimate.flags[member, numbers] = optimum.culprits[0] * optimum.status[0]
            estimate.iterations[member] += search.iterations
        return values

    def solve(self, numbers: slice, block: slice, solve: Solve, rough: bool, kinked: bool) -> np.ndarray:
        """Maximise over some predictors' coefficients, record the outcome, and return the maximum."""
        estimate, smooths = self.estimate, self.likelihood.smooths(numbers)

        def climb(start: np.ndarray, tolerance: float | None) -> Optimum:
            penalty = self.likelihood.penalty(estimate.smoothing, block)
            optimum = solve(start, penalty, partial(self.optimiser.climb, tolerance=tolerance, kinked=kinked))
            estimate.iterations += optimum.iterations
            return optimum

        predictors = self.likelihood.predictors[numbers]
        optimum = self._smoothed(predictors, smooths, estimate.coefs[:, block], rough, climb)
        estimate.coefs[:, block], estimate.gradient[:, block] = optimum.coefs, optimum.remaining
        estimate.status = np.maximum(estimate.status, optimum.status)
        estimate.flags[:, numbers] = optimum.culprits * optimum.status[:, None]
        if block.stop > block.start:
            estimate.hessians[block.start], estimate.slopes[block.start] = optimum.hessian, optimum.slopes
        return optimum.value

    def adopt(self, margin: Component, alone: Estimate) -> None:
        """Take a margin's fit from a model of that response alone."""
        estimate = self.estimate
        estimate.coefs[:, margin.block], estimate.gradient[:, margin.block] = alone.coefs, alone.gradient
        estimate.flags[:, margin.numbers] = alone.flags
        estimate.loglik[:, margin.position] = alone.loglik[:, 0]
        estimate.smoothing[self.likelihood.smooths(margin.numbers)] = alone.smoothing
        estimate.status = np.maximum(estimate.status, alone.status)
