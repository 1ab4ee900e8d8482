"""A specification at the estimate that maximises its objective, and how that search ended."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import Self, TypeVar

import numpy as np
import pandas as pd

from copmodels.engine.covariance import Covariance, ModelBased, Robust, UnbiasedRobust
from copmodels.engine.data import Data
from copmodels.engine.endings import Status, has_converged
from copmodels.engine.errors import Errors, Unmeasured
from copmodels.engine.estimating import EstimatingEquations
from copmodels.engine.estimators import ESTIMATORS, TWO_STAGES, Estimator
from copmodels.engine.fitter import Estimate, Fitter, Optimiser
from copmodels.engine.levels import Levels, has_term
from copmodels.engine.restarts import Maxima, other_maxima
from copmodels.engine.trimming import trimmed_start
from copmodels.engine.unsettled import unsettled
from copmodels.errors import DataError
from copmodels.fitted.distortion import distorted_by_margins
from copmodels.fitted.families import start_remedy
from copmodels.fitted.fragile import fragile_coefficients
from copmodels.fitted.incidental import biased_by_fixed_effects
from copmodels.fitted.model import FittedModel
from copmodels.fitted.notices import notices
from copmodels.fitted.profiled import Profiled
from copmodels.fitted.profiles import paths_of
from copmodels.fitted.ridges import Ridges
from copmodels.fitted.saved_covariance import covariance_state, saved_covariance
from copmodels.fitted.small_groups import groups_without_tails
from copmodels.fitted.specification import Specification
from copmodels.fitted.uncertainty import Delta
from copmodels.formula.state import State

AnyFit = TypeVar("AnyFit", bound="Fit")
# Fits whose log-likelihoods differ by less than this have found the same maximum.
SAME_MAXIMUM = 0.01
_SAVED_BY_SAMPLE = ("coefs", "loglik", "status", "flags", "gradient", "iterations")


@dataclass(frozen=True)
class Settings:
    """How to fit, and what the standard errors assume."""

    estimator: Estimator = TWO_STAGES
    covariance: Covariance = ModelBased()
    optimiser: Optimiser = Optimiser()


def default_covariance(spec: Specification, correction: bool = True) -> Covariance:
    """Return the model's own covariance, or a sandwich where that would be wrong."""
    if spec.is_likelihood:
        return ModelBased(correction=correction)
    return UnbiasedRobust() if correction else Robust(correction=False)


def _member(batch: Estimate, i: int) -> Estimate:
    """Return one fit of a batch."""
    own = {name: getattr(batch, name)[i : i + 1] for name in _SAVED_BY_SAMPLE}
    return Estimate(**own, smoothing=batch.smoothing)


def _refuse_exact_fits(spec: Specification) -> None:
    for name, component in zip(spec.responses, spec.likelihood.margins):
        location, y = component.predictors[0], component.values(spec.data.filled)
        if component.margin.is_continuous and np.allclose(
            location.at(location.closest(y)), y, 0, 1e-9 * y.std()
        ):
            raise DataError(f"The regressors of {name!r} give it exactly. Remove the term that repeats it.")


class Fit(FittedModel):
    """A maximum.

    Parameters
    ----------
    spec : Specification
    estimate : Estimate
        A batch of one.
    settings : Settings
    cov : ndarray, optional
        The covariance of the standardised coefficients, if it is known already.

    Attributes
    ----------
    rivals : Maxima
        The lower maxima that other starts led to.
    """

    def __new__(cls, spec: Specification | None = None, *args: object) -> Self:
        """Return a fit of the kind that can measure a specification's effects."""
        if spec is None or not has_term(spec.likelihood.predictors, Levels):
            return super().__new__(cls)
        from copmodels.fitted.grouped_fit import AbsorbedFit, MixedFit

        return super().__new__(MixedFit if spec.random else AbsorbedFit)  # type: ignore[return-value,type-var]

    def __init__(
        self, spec: Specification, estimate: Estimate, settings: Settings, cov: np.ndarray | None = None
    ) -> None:
        super().__init__(spec, estimate.coefs[0], estimate.smoothing)
        self.estimate, self.settings = estimate, settings
        self.estimator, self.covariance = settings.estimator, settings.covariance
        self._cov = cov
        # Where the estimate maximises only a part of what is reported, that is evaluated when needed.
        if spec.likelihood.reported(spec.data) is spec.likelihood:
            self.logliks = estimate.loglik[0]
        self.rivals = Maxima(np.zeros(0), estimate.coefs[:0])

    @classmethod
    def of(cls, spec: Specification, settings: Settings, start: np.ndarray | None = None) -> Self:
        """Return the highest maximum that is found, or the one that the coefficients `start` lead to."""
        fit = cls._climbed(spec, settings, start)
        return fit.searched() if start is None and settings.optimiser.maxiter else fit

    def _ignoring_outliers(self) -> list[Self]:
        """Return this fit and the maxima that one batch of trimmed starts leads to, the highest first."""
        spec, fits = self.spec, [self]
        found = ((margin, trimmed_start(self.at, margin)) for margin in spec.likelihood.margins)
        if not (starts := {margin: start for margin, start in found if start is not None}):
            return fits
        batch = Data(spec.data.responses, np.tile(spec.weights.per_row, (len(starts), 1)))
        ends, best = self.refit(batch, start=np.array([*starts.values()])).estimate, self.coefs.copy()
        for i, margin in enumerate(starts):
            fits = self._ranked(fits, end := type(self)(spec, _member(ends, i), self.settings))
            if self._ranked([self], end)[0] is end:
                best[margin.block] = end.coefs[margin.block]
        if fits[0] is not self:
            # Several margins may have risen, and under smooths each maximum chooses its own penalty.
            best[spec.likelihood.dependence.block] = np.nan
            with suppress(DataError):
                fits = self._ranked(fits, self._climbed(spec, self.settings, best, warm_up=True))
        return fits

    def searched(self) -> Self:
        """Return the highest maximum that other starts lead to, with the rest as its `rivals`."""
        spec, fits = self.spec, self._ignoring_outliers()
        rises, coefs = other_maxima(fits[0].equations, spec.confounded_pairs)
        heights = fits[0].llf + rises
        if len(rises) and rises[0] > 0:
            # Under smooths each maximum chooses its own penalty, and so its own height.
            fits = self._ranked(fits, self._climbed(spec, self.settings, coefs[0]))
            heights, coefs = heights[1:], coefs[1:]
        best, others = fits[0], [fit for fit in fits[1:] if fit.converged]
        rises = np.r_[heights, [fit.llf for fit in others]] - best.llf
        order = [i for i in np.argsort(-rises) if rises[i] < 0]
        best.rivals = Maxima(rises[order], np.vstack([coefs, *(fit.coefs for fit in others)])[order])
        return best

    @staticmethod
    def _ranked(fits: list[AnyFit], found: AnyFit) -> list[AnyFit]:
        """Return the fits, the highest first, with one more if it is a new maximum."""
        is_new = found.converged and all(abs(found.llf - fit.llf) > SAME_MAXIMUM for fit in fits)

        def height(fit: Fit) -> tuple[float, float]:
            # In two stages, a margin is its own regression whatever that does to the copula.
            return 0.0 if fit.equations.is_maximum else round(fit.logliks[:-1].sum(), 2), fit.llf

        return sorted([*fits, found] if is_new else fits, key=height, reverse=True)

    @classmethod
    def _climbed(
        cls, spec: Specification, settings: Settings, start: np.ndarray | None, warm_up: bool = False
    ) -> Self:
        fitter = Fitter(spec.likelihood, spec.data, settings.optimiser, start)
        estimate = settings.estimator.run(fitter, warm_up=warm_up or start is None)
        if not has_converged(estimate.status[0]):
            _refuse_exact_fits(spec)
        if estimate.status[0] == Status.INVALID:
            remedy = start_remedy(spec.margins, spec.family, "Try another margin, or rescale the data.")
            remedy = remedy if start is None else "Try other start_params."
            raise DataError(f"The likelihood is not finite where the fit starts. {remedy}")
        fit = cls(spec, estimate, settings)
        fit.at = fitter.at
        return fit

    @cached_property
    def equations(self) -> EstimatingEquations:
        weights, hessians = self.spec.weights, self.estimate.hessians
        return EstimatingEquations(self.at, self.estimator, weights, self.smoothing, hessians)

    @cached_property
    def errors(self) -> Errors:
        if self._cov is not None and not self.covariance.correction:
            return Errors(self._cov)
        return self._measured() if self._cov is None else replace(self._measured(), cov=self._cov)

    @cached_property
    def fragile(self) -> list[int]:
        """The coefficients that rest on a few rows."""
        return fragile_coefficients(self)

    @cached_property
    def delta(self) -> Delta:
        if not self.covariance.correction:
            return Delta(self.coefs, self.errors)
        # Most margins keep the tests of their own regressions, unless the copula is what identifies them.
        every = np.arange(len(self.coefs))
        block = every if self.spec.confounded_pairs else every[self.spec.likelihood.dependence.block]
        block = np.union1d(block, self.fragile).astype(int)
        # A copy finds the profiles, so that this fit is not kept alive by a cycle.
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), errors=self.errors)
        return Profiled(
            self.coefs, self.errors, block, partial(paths_of, twin), Ridges(self.spec.dependence, self.coefs)
        )

    def errors_under(self, covariance: Covariance) -> Errors:
        """Return the errors of the same estimate under some assumptions."""
        return covariance.errors(self.equations, self.flags > 0)

    def _biased(self, cov: np.ndarray) -> list[Unmeasured]:
        """Return the equations whose estimates are too far off for their errors to mean anything."""
        small = groups_without_tails(self.spec, cov)
        return [*biased_by_fixed_effects(self, cov), *distorted_by_margins(self, cov), *small]

    def _unsettled(self, cov: np.ndarray) -> list[Unmeasured]:
        """Return what has no errors in a fit that did not converge."""
        return unsettled(self.equations, self.flags, cov)

    def _measured(self) -> Errors:
        errors = self.errors_under(self.covariance)
        if not self.covariance.correction:
            return errors
        unmeasured = [*errors.unmeasured, *self._biased(errors.cov)]
        if not self.converged:
            unmeasured += self._unsettled(errors.cov)
        return replace(errors, unmeasured=unmeasured)

    @property
    def status(self) -> Status:
        return Status(self.estimate.status[0])

    @property
    def flags(self) -> np.ndarray:
        """For each equation, the `Status` that it is to blame for."""
        return self.estimate.flags[0]

    @property
    def converged(self) -> bool:
        return bool(has_converged(self.estimate.status[0]))

    @property
    def iterations(self) -> int:
        return int(self.estimate.iterations[0])

    @property
    def largest_gradient(self) -> float:
        return float(np.abs(self.estimate.gradient).max())

    @cached_property
    def warnings(self) -> list[str]:
        return notices(self)

    def allowed_stretch(self, factors: np.ndarray) -> np.ndarray:
        """Return the nearest factors by which each coefficient's draws may be stretched: 1 on a boundary."""
        sizes = [predictor.size for predictor in self.spec.likelihood.predictors]
        return np.where(np.repeat(self.flags > 0, sizes), 1.0, factors)

    def pulls(self) -> np.ndarray:
        """Return, to first order, how much a unit of each row's weight moves each of `keys`."""
        tangent = self.estimates.tangent
        return self.equations.scores() @ (tangent.slopes @ self.equations.bread[tangent.columns]).T

    def fitter(
        self, data: Data, frame: pd.DataFrame | None = None, start: np.ndarray | None = None
    ) -> Fitter:
        """Return a fitter for a batch of other samples, with this smoothing, starting from this estimate."""
        if start is None:
            # A boundary is too flat a place to start from.
            sizes = [predictor.size for predictor in self.spec.likelihood.predictors]
            start = np.where(np.repeat(self.flags, sizes), np.nan, self.coefs)
        optimiser = replace(self.settings.optimiser, method="newton")
        return Fitter(self.spec.likelihood_on(frame), data, optimiser, start, self.smoothing)

    def refit(self, data: Data, frame: pd.DataFrame | None = None, start: np.ndarray | None = None) -> Fitter:
        """Return `fitter` once it has run."""
        fitter = self.fitter(data, frame, start)
        self.estimator.run(fitter)
        return fitter

    def on(self, spec: Specification) -> Fit:
        """Fit another specification of the same rows in the same way."""
        return Fit.of(spec, self.settings)

    def covariance_for(self, spec: Specification) -> Covariance:
        """Return the covariance with this fit's assumptions, for another model of the same rows."""
        return (
            default_covariance(spec, self.covariance.correction)
            if self.covariance.assumes_model
            else self.covariance
        )

    def without(self, position: int) -> Fit:
        """Fit again without one row."""
        kept = np.arange(self.spec.nobs) != position
        spec = self.spec.of_sample(self.spec.sample.take(kept))
        return Fit.of(spec, replace(self.settings, covariance=self.covariance.on_rows(kept)))

    @cached_property
    def unweighted(self) -> Fit:
        """The same estimate, with each row repeated as often as its frequency weight says."""
        spec = self.spec.unweighted
        return self if spec is self.spec else Fit(spec, self.estimate, self.settings, self.cov)

    def to_state(self) -> dict[str, object]:
        found = vars(self.estimate)
        return {name: found[name] for name in (*_SAVED_BY_SAMPLE, "smoothing")} | {
            "cov": self.cov if self.equations.is_written_out else None,
            "rivals": list(self.rivals),
            "information": self.equations.information if self.equations.is_written_out else None,
            "estimator": self.estimator.tag,
            "covariance": covariance_state(self.covariance),
            "optimiser": asdict(self.settings.optimiser),
        }

    @classmethod
    def estimator_for(cls, spec: Specification, tag: str) -> Estimator:
        """Return the estimator that a tag stands for in a model of this kind."""
        return ESTIMATORS[tag]

    @classmethod
    def from_state(cls, spec: Specification, state: State) -> Self:
        """Undo `to_state`. A covariance or an information that is None is computed afresh."""
        estimate = Estimate(**{name: state[name] for name in (*_SAVED_BY_SAMPLE, "smoothing")})
        estimator = cls.estimator_for(spec, state["estimator"])
        settings = Settings(estimator, saved_covariance(state["covariance"]), Optimiser(**state["optimiser"]))
        fit = cls(spec, estimate, settings, state["cov"])
        fit.rivals = Maxima(*state["rivals"])
        if state["information"] is not None:
            fit.equations.information = state["information"]
        return fit
