"""The two posteriors of seemingly unrelated quantile regression."""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from copmodels.engine.mcmc.approximation import Approximation, Target
from copmodels.engine.mcmc.convergence import Run, Schedule, Standard, run_chains
from copmodels.engine.mcmc.sampler import Sampler, warmed_up
from copmodels.engine.newton import Status, maximise, spectrum
from copmodels.engine.objective import Objective
from copmodels.engine.ranked import all_spans
from copmodels.engine.stages import Estimate, Fitter, Settings
from copmodels.errors import DataError, UnsupportedError
from copmodels.fitted.fit import Fit
from copmodels.fitted.specification import Specification
from copmodels.models.suqr.calibration import calibrated
from copmodels.models.suqr.priors import Prior, PriorDensity, prior_densities

KINDS = ("calibrated", "joint")
# Where the optimiser also starts the lines, in mean absolute deviations from the median residual.
HEIGHTS = np.array([-8.0, -4.0, 0.0, 4.0, 8.0])


def specification_for(spec: Specification, kind: str) -> Specification:
    """Return the model that a posterior assumes. The joint one takes its ALD margins for the truth."""
    if kind == "calibrated":
        return spec
    margins = list(map(copy, spec.margins))
    for margin in margins:
        margin.ranked = False
    return Specification(spec.sample, margins, spec.family)


@dataclass(frozen=True, eq=False)
class Posterior:
    """Draws from a posterior, and how they came about.

    Attributes
    ----------
    kind : {"calibrated", "joint"}
    run : Run
        Its ``draws`` are of the named coefficients. Its ``raw`` ones are standardised and not calibrated.
    standard : Standard
        What the run's diagnostics had to meet.
    start : ndarray
        The standardised two-stage estimate, whose residuals give a calibrated posterior its ranks.
    smoothing : ndarray
        The multipliers of the smooths, which that estimate also fixes.
    """

    spec: Specification
    kind: str
    prior: Prior
    run: Run
    standard: Standard
    start: np.ndarray
    smoothing: np.ndarray

    @property
    def flat(self) -> np.ndarray:
        """The draws of the named coefficients, chain after chain."""
        return self.run.draws.reshape(-1, len(self.spec.names))

    @property
    def converged(self) -> bool:
        return self.standard.is_met(self.run.rhat, self.run.ess)

    @cached_property
    def fit(self) -> Fit:
        """The posterior mean and covariance, as an estimate."""
        mean = self.run.raw.mean(axis=(0, 1))
        fit = Fit.at(self.spec, mean[None], np.atleast_2d(np.cov(self.flat.T)))
        fit.estimate.smoothing = self.smoothing
        fit.estimate.status[:] = Status.CONVERGED if self.converged else Status.UNFINISHED
        return fit

    def to_state(self) -> dict[str, Any]:
        """Return all but the specification as plain data."""
        return {
            "kind": self.kind,
            "prior": asdict(self.prior),
            "run": self.run._asdict(),
            "standard": list(self.standard),
            "start": self.start,
            "smoothing": self.smoothing,
        }

    @classmethod
    def from_state(cls, spec: Specification, state: Mapping[str, Any]) -> Posterior:
        """Undo `to_state`, given the model's own specification."""
        return cls(
            specification_for(spec, state["kind"]),
            state["kind"],
            Prior(**state["prior"]),
            Run(**state["run"]),
            Standard(*state["standard"]),
            state["start"],
            state["smoothing"],
        )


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
    scores, predictors = objective.scores(starts[0]), objective.predictors
    units = np.repeat([p.unit for p in predictors], [p.size for p in predictors])
    values, vectors = spectrum(scores.T @ scores + prior.precision(starts[0]) + np.diag(units**-2.0))
    guess = Approximation(starts[0], vectors / np.sqrt(np.maximum(values, 1e-14)))
    return warmed_up(log_posterior(objective, prior), guess, starts, chains, rng)


def _two_stages(spec: Specification) -> Fitter:
    """Fit the exact quantile regressions, and the copula to the ranks of their residuals."""
    likelihood, fitter = spec.likelihood, Fitter(spec.likelihood, spec.data, Settings())
    for j, name in enumerate(spec.responses):
        fitter.margin(j)
        unit = likelihood.predictors[likelihood.parts[j].start].unit
        if fitter.estimate.status[0] >= Status.RUNAWAY or not np.all(
            likelihood.parameters(j, fitter.estimate.coefs)[1] > 1e-11 * unit
        ):
            raise DataError(
                f"The terms fit {name!r} exactly, in all rows or in those that share a sigma, which leaves "
                "no error to model. Remove terms, or merge rare levels."
            )
    fitter.copula(rough=True)
    last = likelihood.parts[-1]
    for predictor, columns, flag in zip(
        likelihood.predictors[last], likelihood.columns[last], fitter.estimate.flags[0, last]
    ):
        # A boundary is too flat a place to start from, and the prior keeps the posterior off it.
        if flag:
            fitter.estimate.coefs[:, columns] = predictor.closest(np.ones((1, 1)))
    return fitter


def _spread_starts(spec: Specification, start: Estimate, rng: np.random.Generator) -> np.ndarray:
    """Return the two-stage estimate, and others with the lines moved and the rest refitted to suit.

    Where the errors are not ALD, the joint posterior's modes trade the lines' heights against dependence,
    and the best may put the lines beyond nearly all of the rows.
    """
    likelihood, starts = spec.likelihood, np.repeat(start.coefs, 1 + len(HEIGHTS), axis=0)
    moved = starts[1:]
    for j, part in enumerate(likelihood.parts[:-1]):
        (location, scale), (own, rest) = likelihood.predictors[part], likelihood.columns[part]
        residuals = spec.data.responses[j].values - likelihood.parameters(j, start.coefs)[0]
        middle, q = np.median(residuals), spec.margins[j].q
        spread = np.abs(residuals - middle).mean()
        heights = middle + spread * HEIGHTS[:, None]
        before, after = ((e * (q - (e < 0))).mean(axis=1) for e in (residuals, residuals - heights))
        moved[:, own] += heights * location.basis.mean(axis=0)
        moved[:, own] += rng.standard_normal((len(moved), location.size)) * spread / spec.count**0.5
        moved[:, rest] += np.log(after / before)[:, None] * scale.basis.mean(axis=0)
    spans = [likelihood.span(j, spec.data, moved) for j in range(len(spec.responses))]
    last = likelihood.blocks[-1]
    ridge = 0.1 * np.eye(last.stop - last.start)
    moved[:, last] = maximise(likelihood.of_copula(spans, spec.data), moved[:, last], ridge, 6, 1.0).coefs
    return starts


def sample_posterior(
    spec: Specification, kind: str, prior: Prior, schedule: Schedule, rng: np.random.Generator
) -> Posterior:
    """Draw from a posterior of a specification whose margins are ALD."""
    likelihood, data, dependent = spec.likelihood, spec.data, bool(spec.copula.parameters)
    if kind == "calibrated" and dependent and spec.is_recursive:
        raise UnsupportedError(
            "The calibrated posterior fits each equation alone, which is inconsistent where a response is a "
            "regressor. Use posterior='joint', or copula='independence'."
        )
    start = _two_stages(spec).estimate
    priors = prior_densities(spec, prior, start)
    whole, ranks = PriorDensity.joined(priors), all_spans(likelihood, data, start.coefs)
    if kind == "joint" and dependent:
        samplers = [
            _sampler(likelihood.joint(data), whole, _spread_starts(spec, start, rng), schedule.chains, rng)
        ]
    else:
        objectives = [likelihood.of_margin(j, data) for j in range(len(spec.responses))]
        samplers = [
            _sampler(
                objective, PriorDensity.joined(priors[part]), start.coefs[:, block], schedule.chains, rng
            )
            for objective, part, block in zip(
                [*objectives, likelihood.of_copula(ranks, data)], likelihood.parts, likelihood.blocks
            )
            if objective.size
        ]

    def finish(raw: np.ndarray) -> np.ndarray:
        return spec.to_user(raw if kind == "joint" else calibrated(spec, start.coefs, ranks, whole, raw, rng))

    run = run_chains(samplers, finish, schedule)
    return Posterior(
        specification_for(spec, kind), kind, prior, run, schedule.standard, start.coefs, start.smoothing
    )
