"""Drawing from the two posteriors of seemingly unrelated quantile regression."""

from typing import cast

import numpy as np

from copmodels.arguments import checked_count
from copmodels.engine.covariance import Covariance
from copmodels.engine.data import Data
from copmodels.engine.endings import has_converged
from copmodels.engine.estimators import FULL_LIKELIHOOD, TWO_STAGES, TwoStages
from copmodels.engine.fitter import Fitter, Optimiser
from copmodels.engine.likelihood import Snapshot
from copmodels.engine.matrices import whitening
from copmodels.engine.mcmc.approximation import Approximation, Target
from copmodels.engine.mcmc.convergence import Schedule, run_chains
from copmodels.engine.mcmc.sampler import Sampler, warmed_up
from copmodels.engine.newton import maximise
from copmodels.engine.objective import Objective
from copmodels.engine.predictor import units_of
from copmodels.errors import DataError, UnsupportedError
from copmodels.fitted.fit import default_covariance
from copmodels.fitted.growth import grown
from copmodels.fitted.model import FittedModel
from copmodels.fitted.small_groups import groups_without_tails
from copmodels.fitted.specification import Specification
from copmodels.fitted.ties import refuse_ordered_ties
from copmodels.models.suqr.calibration import Calibration, tamed
from copmodels.models.suqr.posterior import JOINT, Posterior, assumed_by
from copmodels.models.suqr.priors import Prior, PriorDensity, prior_densities
from copmodels.sizes import require_within

# Where the optimiser also starts the lines, in mean absolute deviations from the median residual.
HEIGHTS = np.array([-8.0, -4.0, 0.0, 4.0, 8.0])
# A sigma under this, in the response's units, is zero but for rounding.
LEAST_SIGMA = 1e-11


def log_posterior(objective: Objective, prior: PriorDensity) -> Target:
    """Return the sum of a log-likelihood and a log prior."""

    def target(coefs: np.ndarray, order: int) -> tuple[np.ndarray, np.ndarray]:
        (value, gradient, _), (own, slope) = objective(coefs, order=order), prior(coefs, order)
        with np.errstate(all="ignore"):
            value, gradient = value + own, gradient + slope
            return np.where(np.isfinite(value + gradient.sum(axis=1)), value, -np.inf), gradient

    return target


def _sampler(
    objective: Objective, prior: PriorDensity, starts: np.ndarray, chains: int, rng: np.random.Generator
) -> Sampler:
    """Warm up one block's chains. The scores at its first start give the rough scale."""
    scores, units = objective.scores(starts[0]), units_of(objective.predictors)
    information = scores.T @ scores + prior.precision(starts[0]) + np.diag(units**-2.0)
    guess = Approximation(starts[0], whitening(information))
    return warmed_up(log_posterior(objective, prior), guess, starts, chains, rng)


def _two_stages(spec: Specification, smoothing: np.ndarray | None, data: Data | None = None) -> Fitter:
    """Fit the exact quantile regressions, and the copula to the ranks of their residuals."""
    likelihood, dependence = spec.likelihood, spec.likelihood.dependence
    fitter = Fitter(likelihood, data or spec.data, Optimiser(), smoothing=smoothing)
    estimate = fitter.estimate
    for name, margin, stage in zip(spec.responses, likelihood.margins, TWO_STAGES.stages(likelihood)):
        stage.run(fitter)
        has_spread = np.all(
            margin.parameters(estimate.coefs)[1] > LEAST_SIGMA * margin.values(fitter.data).std()
        )
        if not (has_converged(estimate.status[0]) and has_spread):
            raise DataError(
                f"The terms fit {name!r} exactly, in all rows or in those that share a sigma, which leaves "
                "no error to model. Remove terms, or merge rare levels."
            )
    for stage in TwoStages(rough=True).copula_stages(likelihood):
        stage.run(fitter)
    for predictor, columns, flag in zip(
        dependence.predictors, dependence.columns, estimate.flags[0, dependence.numbers]
    ):
        # A boundary is too flat a place to start from, and the prior keeps the posterior off it.
        if flag:
            estimate.coefs[:, columns] = predictor.closest(np.ones((1, 1)))
    return fitter


def with_enough_knots(spec: Specification) -> Specification:
    """Return the specification whose smooths have grown as far as the two-stage fit needs."""

    def fitted(spec: Specification) -> FittedModel:
        estimate = _two_stages(spec, None).estimate
        return FittedModel(spec, estimate.coefs[0], estimate.smoothing)

    return grown(fitted(spec), fitted).spec if any(key.smooth.can_grow for key in spec.smooths) else spec


def _spread_starts(spec: Specification, start: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the two-stage estimate, and others with the lines moved and the rest refitted to suit.

    Where the errors are not ALD, the joint posterior's modes trade the lines' heights against dependence,
    and the best may put the lines beyond nearly all of the rows.
    """
    likelihood, starts = spec.likelihood, np.repeat(start, 1 + len(HEIGHTS), axis=0)
    moved = starts[1:]
    for component in likelihood.margins:
        (location, scale), (line, rest) = component.predictors, component.columns
        residuals, q = component.residuals(spec.data, start), cast(float, component.margin.q)
        middle = np.median(residuals)
        spread = np.abs(residuals - middle).mean()
        heights = middle + spread * HEIGHTS[:, None]
        before, after = ((e * (q - (e < 0))).mean(axis=1) for e in (residuals, residuals - heights))
        moved[:, line] += heights * location.mean
        moved[:, line] += rng.standard_normal((len(moved), location.size)) * spread / spec.count**0.5
        moved[:, rest] += np.log(after / before)[:, None] * scale.mean
    objective, last = Snapshot(likelihood, spec.data, moved).of_copula(), likelihood.dependence.block
    ridge = 0.1 * np.eye(likelihood.dependence.size)
    moved[:, last] = maximise(objective, moved[:, last], ridge, maxiter=6, tolerance=1.0).coefs
    return starts


def read_schedule(draws: int | None, chains: int, progress: bool | None) -> Schedule:
    """Check the length of a run that a user asks for."""
    # R-hat compares chains, and halves of each.
    length = None if draws is None else checked_count(draws, "draws", 10)
    return Schedule(checked_count(chains, "chains", 2), length, progress)


def sample_posterior(
    spec: Specification,
    kind: str,
    prior: Prior,
    schedule: Schedule,
    rng: np.random.Generator,
    smoothing: np.ndarray | None = None,
    covariance: Covariance | None = None,
) -> Posterior:
    """Draw from a posterior of a specification whose margins are ALD, at a given or a chosen `smoothing`.

    `covariance` is what a calibrated posterior assumes of the rows; by default, that they are independent.
    """
    require_within(
        "chains times draws times coefficients", schedule.chains, schedule.draws or 1, len(spec.names)
    )
    is_joint, is_joined, assumed = kind == JOINT, spec.likelihood.is_joined, assumed_by(spec, kind)
    if not is_joint and is_joined and spec.is_recursive:
        raise UnsupportedError(
            "The calibrated posterior fits each equation alone, which is inconsistent where a response is a "
            "regressor. Use posterior='joint', or copula='independence'."
        )
    covariance = covariance or default_covariance(spec)
    if is_joint and not covariance.assumes_independent_rows:
        raise UnsupportedError("The joint posterior assumes independent rows. Use posterior='calibrated'.")
    fitter = _two_stages(spec, smoothing)
    if not is_joint:
        refuse_ordered_ties(spec, fitter.at)
        if (data := tamed(fitter.at)) is not None:
            fitter = _two_stages(spec, smoothing, data)
    start, priors = fitter.estimate, prior_densities(spec, prior, fitter.estimate)
    starts = _spread_starts(assumed, start.coefs, rng) if is_joint and is_joined else start.coefs
    # Each stage of the matching estimator is a block that is drawn on its own.
    samplers = [
        _sampler(
            stage.objective(fitter.at), PriorDensity.joined(priors[stage.numbers]), starts[:, stage.block],
            schedule.chains, rng,
        )
        for stage in (FULL_LIKELIHOOD if is_joint else TWO_STAGES).stages(spec.likelihood)
    ]  # fmt: skip
    calibrated = Calibration(fitter, covariance, PriorDensity.joined(priors))

    def finish(raw: np.ndarray) -> np.ndarray:
        return spec.coordinates.named(raw if is_joint else calibrated(raw))

    run = run_chains(samplers, finish, schedule)
    small = []
    if covariance.correction and not is_joint:
        draws = spec.coordinates.standardised(run.draws.reshape(-1, len(spec.names)))
        small = groups_without_tails(spec, np.atleast_2d(np.cov(draws.T)))
    return Posterior(
        assumed,
        kind,
        prior,
        run,
        schedule.standard,
        start.coefs,
        start.smoothing,
        covariance,
        [*calibrated.unmeasured, *small],
    )
