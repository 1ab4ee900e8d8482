"""Fitting a batch of samples: each margin, then the copula, then (for full ML) everything together."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import optimize

from copmodels.engine.likelihood import Data, Likelihood
from copmodels.engine.newton import Optimum, Status, maximise
from copmodels.engine.objective import Objective
from copmodels.engine.ranked import all_spans, fit_quantile
from copmodels.engine.smoothing import smooth, starting_smoothing
from copmodels.numerics.branches import quiet
from copmodels.numerics.span import Span
from copmodels.numerics.tails import normal_score

OPTIMISERS = {"bfgs": "BFGS", "lbfgs": "L-BFGS-B", "nm": "Nelder-Mead", "powell": "Powell", "cg": "CG"}


@dataclass(frozen=True)
class Settings:
    """How to fit: by two stages ("ifm") or full maximum likelihood ("fml"), and with what optimiser."""

    estimator: str = "ifm"
    method: str = "newton"
    maxiter: int = 100


@dataclass
class Estimate:
    """The fits of a batch, in standardised coordinates.

    Attributes
    ----------
    loglik : ndarray, shape (batch, responses + 1)
        Each margin's log-likelihood, and last the copula's part.
    status : ndarray
        The worst `Status` of any stage.
    flags : ndarray, shape (batch, predictors)
        The `Status` of each predictor that is to blame for it.
    hessians : dict
        By the first coefficient of each stage, its Hessian without the penalty.
    """

    coefs: np.ndarray
    smoothing: np.ndarray
    loglik: np.ndarray
    status: np.ndarray
    flags: np.ndarray
    gradient: np.ndarray
    iterations: np.ndarray
    hessians: dict[int, np.ndarray] = field(default_factory=dict)


def normal_scores_correlation(spans: Sequence[Span], data: Data) -> np.ndarray:
    """Return a batch of correlation matrices of the normal scores, safely inside the valid ones."""
    rows = slice(None, None, -(-data.nobs // 4000))
    scores = [
        np.clip(np.nan_to_num(normal_score(span.indexed(lambda a: a[:, rows]).at(0.0))), -5, 5)
        for span in spans
    ]
    z = np.stack(np.broadcast_arrays(*scores), axis=1)
    cross = (z if data.weights is None else z * data.weights[:, None, rows]) @ z.swapaxes(1, 2)
    spread = np.sqrt(np.diagonal(cross, axis1=1, axis2=2)) + 1e-100
    identity = np.eye(len(spans))
    return np.where(identity, 1.0, 0.999 * cross / spread[:, None] / spread[..., None])


class Fitter:
    """Fits the stages of one batch in turn, gathering them in `estimate`.

    Parameters
    ----------
    start : ndarray, optional
        Coefficients to start from, NaN where a stage should find its own.
    smoothing : ndarray, optional
        The precision of each penalised direction. By default they are chosen, which needs a batch of one.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        data: Data,
        settings: Settings,
        start: np.ndarray | None = None,
        smoothing: np.ndarray | None = None,
    ) -> None:
        self.likelihood, self.data, self.settings, self.choosing = (
            likelihood,
            data,
            settings,
            smoothing is None,
        )
        self.count = data.nobs if data.weights is None else float(data.weights[0].sum())
        batch, size = len(data), likelihood.size
        self._spans: Sequence[Span] | None = None
        self.estimate = Estimate(
            np.array(np.broadcast_to(np.nan if start is None else start, (batch, size))),
            starting_smoothing(likelihood.predictors, self.count) if smoothing is None else smoothing.copy(),
            np.zeros((batch, len(likelihood.parts))),
            np.zeros(batch, int),
            np.zeros((batch, len(likelihood.predictors)), int),
            np.zeros((batch, size)),
            np.zeros(batch, int),
        )

    @property
    def spans(self) -> Sequence[Span]:
        """What the copula sees of each response, at the margins' current estimates."""
        if self._spans is None:
            self._spans = all_spans(self.likelihood, self.data, self.estimate.coefs)
        return self._spans

    def _start(self, part: int, values: Sequence[np.ndarray], skip: int = 0) -> None:
        own = self.likelihood.parts[part]
        for predictor, columns, value in zip(
            self.likelihood.predictors[own][skip:], self.likelihood.columns[own][skip:], values
        ):
            self.estimate.coefs[:, columns] = predictor.closest(predictor.parameter.to_predictor(value))

    def _smooths(self, part: slice) -> slice:
        counts = [sum(s.rank for s in predictor.penalties) for predictor in self.likelihood.predictors]
        return slice(sum(counts[: part.start]), sum(counts[: part.stop]))

    def _solve(
        self, objective: Objective, part: slice, block: slice, rough: bool, margin: int | None = None
    ) -> np.ndarray:
        """Maximise over one stage's coefficients, record the outcome, and return the maximum."""
        likelihood, estimate = self.likelihood, self.estimate
        smooths = self._smooths(part)

        def solve(start: np.ndarray, smoothing: np.ndarray, roughly: bool) -> Optimum:
            estimate.smoothing[smooths] = smoothing
            penalty = likelihood.penalty(estimate.smoothing)[block, block]
            if margin is not None and hasattr(likelihood.margins[margin], "locate"):
                return fit_quantile(likelihood, margin, self.data, start, penalty)
            if self.settings.method != "newton" and objective.size:
                start = _search(objective, start, penalty, self.settings.method)
            kinked = margin is None and likelihood.copula.kinked
            optimum = maximise(
                objective,
                start,
                penalty,
                self.settings.maxiter,
                max(0.5, 0.002 * self.count) if rough else 0.5 if roughly else None,
                kinked,
            )
            estimate.iterations += optimum.iterations
            return optimum

        start, smoothing = estimate.coefs[:, block], estimate.smoothing[smooths].copy()
        if self.choosing and smoothing.size:
            optimum, smoothing = smooth(objective.predictors, solve, start, smoothing, self.count)
        else:
            optimum = solve(start, smoothing, False)
        estimate.coefs[:, block] = optimum.coefs
        estimate.gradient[:, block] = optimum.remaining
        estimate.status = np.maximum(estimate.status, optimum.status)
        estimate.flags[:, part] = optimum.culprits * optimum.status[:, None]
        if block.stop > block.start:
            estimate.hessians[block.start] = optimum.hessian
        return optimum.value

    @quiet
    def margin(self, j: int, rough: bool = False) -> None:
        """Fit one margin alone."""
        likelihood, coefs = self.likelihood, self.estimate.coefs
        margin, y = likelihood.margins[j], self.data.responses[j].values
        if np.isnan(coefs[:, likelihood.blocks[j]]).any():
            self._start(j, [margin.rough_location(y)])
            location = likelihood.parameters(j, coefs)[0] + np.zeros(y.shape)
            self._start(j, margin.rough_shape(y, location, self.data.average), skip=1)
        value = self._solve(
            likelihood.of_margin(j, self.data), likelihood.parts[j], likelihood.blocks[j], rough, j
        )
        self.estimate.loglik[:, j] = value * margin.is_likelihood

    def adopt(self, j: int, alone: Estimate) -> None:
        """Take a margin's fit from a model of that response alone."""
        estimate, part, block = self.estimate, self.likelihood.parts[j], self.likelihood.blocks[j]
        estimate.coefs[:, block], estimate.gradient[:, block] = alone.coefs, alone.gradient
        estimate.flags[:, part], estimate.loglik[:, j] = alone.flags, alone.loglik[:, 0]
        estimate.smoothing[self._smooths(part)] = alone.smoothing
        estimate.status = np.maximum(estimate.status, alone.status)

    @quiet
    def copula(self, spans: Sequence[Span] | None = None, rough: bool = False) -> None:
        """Fit the copula, with the margins held where they are."""
        likelihood, coefs = self.likelihood, self.estimate.coefs
        if not likelihood.copula.parameters:
            return
        spans = spans or self.spans
        if np.isnan(coefs[:, likelihood.blocks[-1]]).any():
            self._start(-1, likelihood.copula.start(normal_scores_correlation(spans, self.data)))
        objective = likelihood.of_copula(spans, self.data)
        self.estimate.loglik[:, -1] = self._solve(
            objective, likelihood.parts[-1], likelihood.blocks[-1], rough
        )

    def together(self) -> None:
        """Maximise the whole likelihood from the current estimate."""
        likelihood, estimate = self.likelihood, self.estimate
        estimate.status[:], estimate.hessians, self._spans = Status.CONVERGED, {}, None
        whole = self._solve(
            likelihood.joint(self.data),
            slice(0, len(likelihood.predictors)),
            slice(0, likelihood.size),
            False,
        )
        self.evaluate(whole)

    def evaluate(self, whole: np.ndarray | None = None) -> None:
        """Record each part's log-likelihood at the current estimate. Their total, `whole`, may be known."""
        likelihood, coefs, loglik = self.likelihood, self.estimate.coefs, self.estimate.loglik
        for j, (margin, block) in enumerate(zip(likelihood.margins, likelihood.blocks)):
            loglik[:, j] = (
                likelihood.of_margin(j, self.data)(coefs[:, block], order=0).value * margin.is_likelihood
            )
        if whole is not None:
            loglik[:, -1] = whole - loglik[:, :-1].sum(axis=1)
        elif likelihood.copula.parameters:
            loglik[:, -1] = likelihood.of_copula(self.spans, self.data)(
                coefs[:, likelihood.blocks[-1]], order=0
            ).value

    def run(self, in_stages: bool = True) -> Estimate:
        """Fit every stage. Full ML starts from the two-stage fit, unless `in_stages` is False."""
        full = self.settings.estimator == "fml" and bool(self.likelihood.copula.parameters)
        if in_stages or not full:
            for j in range(len(self.likelihood.margins)):
                self.margin(j, rough=full)
            self.copula(rough=full)
        if full:
            self.together()
        return self.estimate


def _search(objective: Objective, start: np.ndarray, penalty: np.ndarray, method: str) -> np.ndarray:
    """Run a general optimiser on a batch of one. Newton's method then checks and polishes its answer."""
    units = np.repeat([p.unit for p in objective.predictors], [p.size for p in objective.predictors])
    with_gradient = method not in ("nm", "powell")

    def loss(scaled: np.ndarray) -> float | tuple[float, np.ndarray]:
        coefs = scaled * units
        value, gradient, _ = objective(coefs[None], order=int(with_gradient))
        mean = np.nan_to_num(
            (0.5 * coefs @ penalty @ coefs - value[0]) / objective.nobs, nan=1e100, posinf=1e100
        )
        return (
            (mean, np.nan_to_num(penalty @ coefs - gradient[0]) * units / objective.nobs)
            if with_gradient
            else mean
        )

    return (
        optimize.minimize(loss, start[0] / units, method=OPTIMISERS[method], jac=with_gradient or None).x[
            None
        ]
        * units
    )
