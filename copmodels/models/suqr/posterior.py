"""A posterior of seemingly unrelated quantile regression, once it has been drawn."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import cached_property

import numpy as np
import pandas as pd

from copmodels.engine.covariance import Covariance
from copmodels.engine.errors import Errors, Unmeasured
from copmodels.engine.likelihood import Snapshot
from copmodels.engine.mcmc.convergence import Run, Standard
from copmodels.fitted.fit import Fit, Settings, default_covariance
from copmodels.fitted.model import FittedModel
from copmodels.fitted.notices import withheld
from copmodels.fitted.saved_covariance import covariance_state, saved_covariance
from copmodels.fitted.specification import Specification
from copmodels.fitted.uncertainty import INTERVAL_COLUMNS, PosteriorDraws
from copmodels.formula.state import State
from copmodels.margins.ranked import AsymmetricLaplace
from copmodels.models.suqr import checks
from copmodels.models.suqr.criteria import SampledLikelihood
from copmodels.models.suqr.natural import NaturalDraws, natural_draws
from copmodels.models.suqr.priors import Prior

CALIBRATED, JOINT = KINDS = ("calibrated", "joint")


def assumed_by(spec: Specification, kind: str) -> Specification:
    """Return the model that a posterior assumes. The joint one takes its margins for the truth."""
    if kind == CALIBRATED:
        return spec
    return Specification(spec.sample, [AsymmetricLaplace(**m.options) for m in spec.margins], spec.family)


class Posterior(FittedModel):
    """Draws from a posterior, and how they came about. Its `coefs` are their mean.

    Parameters
    ----------
    spec : Specification
        The model that the posterior assumes.
    kind : {"calibrated", "joint"}
    prior : Prior
    run : Run
        Its ``draws`` are of the named coefficients. Its ``raw`` ones are standardised and not calibrated.
    standard : Standard
        What the run's diagnostics had to meet.
    start : ndarray
        The standardised two-stage estimate, whose residuals give a calibrated posterior its ranks.
    smoothing : ndarray
        The multipliers of the smooths, which that estimate also fixes.
    covariance : Covariance
        What it assumes of the rows.
    unmeasured : sequence of Unmeasured
        What has no interval.
    """

    def __init__(
        self,
        spec: Specification,
        kind: str,
        prior: Prior,
        run: Run,
        standard: Standard,
        start: np.ndarray,
        smoothing: np.ndarray,
        covariance: Covariance,
        unmeasured: Sequence[Unmeasured],
    ) -> None:
        super().__init__(spec, run.raw.mean(axis=(0, 1)), smoothing)
        # Calibration moves the mean of the copula alone. Elsewhere the raw draws have more digits.
        last = spec.likelihood.dependence.block
        self.coefs[last] = spec.coordinates.standardised(run.draws.mean(axis=(0, 1)))[last]
        self.covariance, self.unmeasured = covariance, unmeasured
        self.kind, self.prior, self.run, self.standard, self.start = kind, prior, run, standard, start

    @property
    def named_draws(self) -> np.ndarray:
        """The draws of the named coefficients, chain after chain."""
        return self.run.draws.reshape(-1, len(self.coefs))

    @cached_property
    def _draws(self) -> np.ndarray:
        return self.spec.coordinates.standardised(self.named_draws)

    @cached_property
    def uncertainty(self) -> PosteriorDraws:
        return PosteriorDraws(self.coefs, self._draws, self.delta)

    @cached_property
    def errors(self) -> Errors:
        return Errors(np.atleast_2d(np.cov(self._draws.T)), unmeasured=self.unmeasured)

    @property
    def converged(self) -> bool:
        return self.standard.is_met(self.run.rhat, self.run.ess)

    @cached_property
    def warnings(self) -> list[str]:
        return checks.posterior_notices(self) + withheld(self)

    @cached_property
    def natural(self) -> NaturalDraws:
        """The draws on the scales on which users read them."""
        return natural_draws(self, self.uncertainty)

    def natural_frame(self, alpha: float) -> pd.DataFrame:
        """Return the mean, deviation and credible interval of each of the `natural` draws."""
        return draws_frame(self.uncertainty, self.natural.columns, alpha)

    @cached_property
    def diagnostics(self) -> pd.DataFrame:
        """Each coefficient's R-hat, bulk and tail effective sample sizes, and the error of its mean."""
        return checks.diagnostics_table(self.run, self.spec.names)

    @property
    def sampled(self) -> SampledLikelihood:
        """The likelihood that was sampled, at the draws before any calibration."""
        return SampledLikelihood(Snapshot(self.spec.likelihood, self.spec.data, self.start), self.run.raw)

    @cached_property
    def deviance_criteria(self) -> dict[str, float]:
        """The DIC and the WAIC, with their effective numbers of parameters."""
        return self.sampled.deviance_criteria()

    @cached_property
    def left_out(self) -> pd.DataFrame:
        """Each row's leave-one-out figures."""
        return self.sampled.leave_one_out(self.spec.index)

    def two_stage_fit(self) -> Fit:
        """Return the maximum that stands in for the posterior where it would be needed for each replicate."""
        return Fit.of(
            self.spec,
            Settings(
                covariance=self.covariance if self.kind == CALIBRATED else default_covariance(self.spec)
            ),
        )

    def to_state(self) -> dict[str, object]:
        return {
            "kind": self.kind,
            "prior": asdict(self.prior),
            "run": self.run._asdict(),
            "standard": list(self.standard),
            "start": self.start,
            "smoothing": self.smoothing,
            "covariance": covariance_state(self.covariance),
            "unmeasured": [[part.columns.start, part.columns.stop, *part[1:]] for part in self.unmeasured],
        }

    @classmethod
    def from_state(cls, spec: Specification, state: State) -> Posterior:
        """Undo `to_state`, given the model's own specification."""
        kind, prior, standard = state["kind"], Prior(**state["prior"]), Standard(*state["standard"])
        return cls(
            assumed_by(spec, kind),
            kind,
            prior,
            Run(**state["run"]),
            standard,
            state["start"],
            state["smoothing"],
            saved_covariance(state["covariance"]),
            [
                Unmeasured(slice(start, stop), root, reason)
                for start, stop, root, reason in state["unmeasured"]
            ],
        )


def draws_frame(uncertainty: PosteriorDraws, columns: Mapping[str, np.ndarray], alpha: float) -> pd.DataFrame:
    """Return the mean, deviation and credible interval of each of some columns of draws."""
    return uncertainty.summary_of_draws(np.column_stack(list(columns.values())), alpha).frame(
        list(columns), INTERVAL_COLUMNS
    )
