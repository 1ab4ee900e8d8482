"""Fitting a model without covariates, from cross-products where the copula is Gaussian."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from copmodels.copulas.radial import NORMAL
from copmodels.engine.components import MarginComponent
from copmodels.engine.data import Data
from copmodels.engine.endings import Status
from copmodels.engine.estimators import Estimator, FullLikelihood, TwoStages
from copmodels.engine.fitter import Fitter
from copmodels.engine.likelihood import Likelihood, Snapshot
from copmodels.engine.stages import CopulaStage, JointStage, MarginStage, Stage
from copmodels.engine.weights import Weights
from copmodels.margins import Normal, Observed
from copmodels.models.path.iteration import SINGULAR
from copmodels.models.path.joint.copula import Recursive, radial_of
from copmodels.models.path.joint.gaussian import best_correlations, gaussian_scores, hessian_at_maximum
from copmodels.numerics.branches import quiet
from copmodels.numerics.span import Span
from copmodels.numerics.tails import normal_log_odds, normal_score

# Correlations with a smaller eigenvalue are left to Newton's method, which tells a boundary from a maximum.
NEAR_SINGULAR = 1e-4


def is_gaussian(likelihood: Likelihood) -> bool:
    """Tell whether the copula's likelihood depends on the normal scores only through their cross-product."""
    return radial_of(likelihood.dependence.copula) is NORMAL


def is_least_squares(likelihood: Likelihood) -> bool:
    """Tell whether the model is the multivariate normal one, whose maximum has a closed form."""
    margins = [component.margin for component in likelihood.margins]
    normal = all(type(margin) is Normal and margin.options["link"] == "identity" for margin in margins)
    return normal and is_gaussian(likelihood) and likelihood.dependence.copula.core.by_pair


@quiet
def standardised(cross: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split covariance matrices into standard deviations and correlations."""
    spread = np.sqrt(np.diagonal(cross, axis1=1, axis2=2))
    return spread, np.nan_to_num(cross / spread[:, None] / spread[..., None])


def moments(data: Data) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each sample's means, standard deviations and correlation matrix."""
    # Centring first keeps the digits of a variable that lies far from zero.
    centres = [y.values.mean() for y in data.responses]
    columns = [y.values - centre for y, centre in zip(data.responses, centres)]
    shift = np.hstack([data.average(column) for column in columns])
    return shift + centres, *standardised(data.cross_product(columns) - shift[:, None] * shift[..., None])


@quiet
def score_moments(at: Snapshot) -> tuple[np.ndarray, np.ndarray]:
    """Return the root mean squares of the normal scores, and their correlations about zero."""
    return standardised(at.data.cross_product([normal_score(span.upper) for span in at.spans]))


def _regular(fitter: Fitter, spread: np.ndarray, correlation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mark collinear samples as failed, and give them moments that let the rest of the batch go on."""
    singular = np.linalg.eigvalsh(correlation)[:, :1] < SINGULAR
    fitter.estimate.status[singular[:, 0]] = Status.INVALID
    return np.where(singular, 1.0, spread), np.where(
        singular[..., None], np.eye(spread.shape[1]), correlation
    )


def _matching_rows(spread: np.ndarray, correlation: np.ndarray) -> np.ndarray:
    """Return d rows with this mean cross-product, as an array of shape (variables, batch, rows)."""
    values, vectors = np.linalg.eigh(correlation)
    root = spread[..., None] * vectors * np.sqrt(np.maximum(values, 0.0) * spread.shape[1])[:, None]
    return root.swapaxes(0, 1)


def _standing_for(data: Data, rows: np.ndarray) -> Data:
    """Return a few rows that weigh as much as all of the data."""
    whole = data.nobs if data.weights is None else data.weights.sum(axis=1, keepdims=True)
    return Data(list(map(Observed, rows)), np.ones(rows.shape[1:]) * whole / rows.shape[2])


class _RanksAlone(MarginStage):
    """An empirical margin, whose ranks do not depend on its location."""

    def run(self, fitter: Fitter) -> None:
        fitter.estimate.coefs[:, self.block] = 0.0


class _GaussianStage(CopulaStage):
    """A Gaussian copula, fitted to a few rows that have the same cross-product of scores."""

    @quiet
    def run(self, fitter: Fitter) -> None:
        spread, correlation = _regular(fitter, *score_moments(fitter.at))
        cross, rows = correlation * spread[:, None] * spread[..., None], _matching_rows(spread, correlation)
        few = fitter.on(_standing_for(fitter.data, rows), [Span.point(normal_log_odds(z)) for z in rows])
        component, estimate = self.component, fitter.estimate
        is_refit = len(cross) > 1 or not component.needs_start(estimate.coefs)
        if component.copula.core.by_pair and fitter.optimiser.maxiter:
            best, is_found = best_correlations(component.copula, cross)
            if is_found or not is_refit:
                component.start_at(estimate.coefs, component.copula.start(best))
            if is_found and np.linalg.eigvalsh(best).min() > NEAR_SINGULAR:
                total = cast(np.ndarray, few.data.weights).sum(axis=1)
                trace = np.trace(np.linalg.solve(best, cross) - cross, axis1=1, axis2=2)
                estimate.loglik[:, -1] = -0.5 * total * (np.linalg.slogdet(best)[1] + trace)
                # Refits need no Hessian, and that of a model which leaves paths out has no closed form.
                if is_refit:
                    return
                if not isinstance(component.copula, Recursive):
                    hessian = hessian_at_maximum(component, estimate.coefs[0], cross[0])
                    estimate.hessians[self.block.start] = total * hessian[None]
                    return
        super().run(few)

    def scores(self, at: Snapshot, weights: Weights, out: np.ndarray) -> None:
        if self.component.copula.core.by_pair:
            gaussian_scores(at, out)
        else:
            super().scores(at, weights, out)


class _ClosedForm(JointStage):
    """The maximum of the normal likelihood and, for a single sample, its value and Hessian."""

    @quiet
    def run(self, fitter: Fitter) -> None:
        likelihood, estimate, copula = fitter.likelihood, fitter.estimate, fitter.likelihood.dependence.copula
        mean, spread, correlation = moments(fitter.data)
        spread, correlation = _regular(fitter, spread, correlation)
        implied = spread * copula.implied_spread(correlation) if isinstance(copula, Recursive) else spread
        for j, component in enumerate(likelihood.margins):
            component.start_at(estimate.coefs, [mean[:, j, None], implied[:, j, None]])
        likelihood.dependence.start_at(estimate.coefs, copula.start(correlation))
        if len(mean) == 1:
            rows = _matching_rows(spread, correlation)
            mirrored = mean.T[..., None] + np.concatenate([rows, -rows], axis=2)
            few = fitter.on(_standing_for(fitter.data, mirrored)).at
            estimate.loglik[:], estimate.hessians[0] = few.logliks(), self.hessian(few)[None]


class PathStages(TwoStages):
    """Two stages, with the short cuts that constant predictors allow."""

    def margin_stage(self, component: MarginComponent) -> Stage:
        return MarginStage(component) if component.is_likelihood else _RanksAlone(component)

    def copula_stage(self, likelihood: Likelihood) -> Stage:
        return _GaussianStage(likelihood) if is_gaussian(likelihood) else CopulaStage(likelihood)


class LeastSquares(FullLikelihood):
    """Maximum likelihood under normal margins and a Gaussian copula."""

    def warm_up(self, likelihood: Likelihood) -> Sequence[Stage]:
        return []

    def stages(self, likelihood: Likelihood) -> Sequence[Stage]:
        return [_ClosedForm(likelihood)]


def path_estimator(likelihood: Likelihood) -> Estimator:
    """Return the estimator of a model without covariates."""
    return LeastSquares() if is_least_squares(likelihood) else PathStages()
