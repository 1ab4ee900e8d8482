"""A fitted specification: the estimate, its covariance, and how the fit ended."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from copmodels.engine.covariance import Covariance, Equations
from copmodels.engine.likelihood import Data
from copmodels.engine.newton import Status
from copmodels.engine.ranked import residual_scale, scaled_residuals, whole_objective
from copmodels.engine.stages import Estimate, Fitter, Settings
from copmodels.errors import DataError
from copmodels.fitted.specification import Specification
from copmodels.margins import Margin
from copmodels.margins.ranked import Residuals

_STORED = ("smoothing", "loglik", "status", "flags", "gradient", "iterations")
CRITERIA = ("aic", "aicc", "bic", "caic", "hqic")


def information_criteria(llf: float, size: float, count: float) -> dict[str, float]:
    """Return the `CRITERIA` of a model with `size` parameters, fitted to `count` observations."""
    small = 2 * size * (size + 1) / (count - size - 1) if count > size + 1 else np.inf
    charges = (
        2 * size,
        2 * size + small,
        size * np.log(count),
        size * (np.log(count) + 1),
        2 * size * np.log(np.log(count)),
    )
    return {name: float(charge - 2 * llf) for name, charge in zip(CRITERIA, charges)}


def _refuse_exact_fits(spec: Specification) -> None:
    for j, margin in enumerate(spec.margins):
        location = spec.likelihood.predictors[spec.likelihood.parts[j].start]
        y = spec.data.responses[j].values
        if margin.is_continuous and np.allclose(location.at(location.closest(y)), y, 0, 1e-9 * y.std()):
            raise DataError(
                f"The regressors of {spec.responses[j]!r} give it exactly. Remove the term that repeats it."
            )


class Fit:
    """One estimate of a specification.

    Parameters
    ----------
    spec : Specification
    estimate : Estimate
        A batch of one.
    settings : Settings
    choice : Covariance
    cov : ndarray, optional
        The covariance of the named coefficients, if it is not to be computed from `choice`.
    """

    def __init__(
        self,
        spec: Specification,
        estimate: Estimate,
        settings: Settings,
        choice: Covariance,
        cov: np.ndarray | None = None,
    ) -> None:
        self.spec, self.estimate, self.settings, self.choice = spec, estimate, settings, choice
        self.params = spec.to_user(estimate.coefs[0])
        if cov is not None:
            self.cov, self.standard_cov = cov, spec.root @ cov @ spec.root.T

    @classmethod
    def of(
        cls, spec: Specification, settings: Settings, choice: Covariance, start: np.ndarray | None = None
    ) -> Fit:
        """Fit a specification, from standardised coefficients if `start` is given."""
        estimate = Fitter(spec.likelihood, spec.data, settings, start).run(in_stages=start is None)
        if estimate.status[0] > Status.BOUNDARY:
            _refuse_exact_fits(spec)
        if estimate.status[0] == Status.INVALID:
            raise DataError(
                "The likelihood is not finite where the fit starts. "
                + ("Try another margin, or rescale the data." if start is None else "Try other start_params.")
            )
        return cls(spec, estimate, settings, choice)

    @classmethod
    def at(cls, spec: Specification, coefs: np.ndarray, cov: np.ndarray) -> Fit:
        """Return the two-stage fit with given standardised coefficients and covariance of the named ones."""
        fitter = Fitter(spec.likelihood, spec.data, Settings(), coefs)
        fitter.evaluate()
        return cls(
            spec, fitter.estimate, Settings(), Covariance.default(spec.needs_sandwich, spec.sampled), cov
        )

    def __getstate__(self) -> dict[str, Any]:
        # Workers rebuild the equations rather than receive their matrices.
        return {key: value for key, value in vars(self).items() if key not in ("equations", "fitter")}

    @cached_property
    def equations(self) -> Equations:
        """The estimating equations."""
        return Equations(self.spec.likelihood, self.spec.data, self.estimate, self.settings.estimator)

    @cached_property
    def standard_cov(self) -> np.ndarray:
        """The covariance of the standardised coefficients."""
        return self.equations.covariance(self.choice)

    @cached_property
    def cov(self) -> np.ndarray:
        """The covariance of the named coefficients."""
        matrix = self.spec.transform @ self.standard_cov @ self.spec.transform.T
        # Beside a flat direction's huge variance, rounding can turn another's sign.
        np.fill_diagonal(matrix, np.abs(np.diag(matrix)))
        return 0.5 * (matrix + matrix.T)

    @property
    def status(self) -> Status:
        return Status(self.estimate.status[0])

    @property
    def llf(self) -> float:
        return sum(self.estimate.loglik[0].tolist())

    @cached_property
    def edf(self) -> np.ndarray:
        """Each coefficient's share of a degree of freedom: 1 unless it is penalised."""
        if not self.estimate.smoothing.size:
            return np.ones(len(self.params))
        return np.einsum("ij,ji->i", self.spec.transform @ self.equations.freedom, self.spec.root)

    @cached_property
    def reference_df(self) -> np.ndarray:
        """Each coefficient's share of the degrees of freedom against which a penalised fit is tested."""
        freedom = self.spec.transform @ self.equations.freedom @ self.spec.root
        return np.diag(2 * freedom - freedom @ freedom)

    @cached_property
    def complexity(self) -> float:
        """The number of parameters that information criteria charge for.

        For a pairwise likelihood it is the trace of Varin and Vidoni (2005).
        """
        spec, likelihood = self.spec, self.spec.likelihood
        if spec.is_pairwise:
            scores = (
                whole_objective(likelihood, spec.data, self.estimate.coefs).scores(self.estimate.coefs[0])
                * self.equations.weights[:, None]
            )
            return float(np.sum(scores * self.pulls(standard=True)))
        counted = [margin.is_likelihood for margin in spec.margins] + [True]
        return float(
            sum(self.edf[block].sum() for block, counts in zip(likelihood.blocks, counted) if counts)
        )

    def resampling_pulls(self, by_row: bool) -> np.ndarray:
        """Return the pulls of the units that a bootstrap draws: whole rows, or else single observations."""
        weights = self.equations.weights
        if by_row or self.spec.sampled:
            return self.pulls() * weights[:, None]
        return np.repeat(self.pulls(), np.ceil(weights / max(1.0, weights.sum() / 1e6)).astype(int), axis=0)

    def pulls(self, standard: bool = False) -> np.ndarray:
        """Return, to first order, how much one copy of each row moves each coefficient."""
        bread = self.equations.bread if standard else self.spec.transform @ self.equations.bread
        return self.equations.scores() @ bread.T

    def refit(self, data: Data, frame: pd.DataFrame | None = None, start: np.ndarray | None = None) -> Fitter:
        """Return a fitter for a batch of other samples, with this smoothing, starting from this estimate."""
        if start is None:
            # A boundary is too flat a place to start from.
            sizes = [predictor.size for predictor in self.spec.likelihood.predictors]
            start = np.where(np.repeat(self.estimate.flags[0], sizes), np.nan, self.estimate.coefs)
        settings = replace(self.settings, method="newton")
        return Fitter(self.spec.likelihood_on(frame), data, settings, start, self.estimate.smoothing)

    @cached_property
    def fitter(self) -> Fitter:
        """A fitter that has arrived at this estimate."""
        fitter = self.refit(self.spec.data)
        fitter.estimate = self.estimate
        return fitter

    def on(self, spec: Specification) -> Fit:
        """Fit another specification of the same rows in the same way."""
        return Fit.of(spec, self.settings, self.choice)

    def without(self, position: int) -> Fit:
        """Fit again without one row."""
        kept = np.arange(self.spec.data.nobs) != position
        groups = None if self.choice.groups is None else pd.factorize(self.choice.groups[kept])[0]
        spec = Specification(self.spec.sample.take(kept), self.spec.margins, self.spec.family)
        return Fit.of(spec, self.settings, replace(self.choice, groups=groups))

    @cached_property
    def unweighted(self) -> Fit:
        """The same estimate, with each row repeated as often as its frequency weight says."""
        spec = self.spec.unweighted
        return self if spec is self.spec else Fit(spec, self.estimate, self.settings, self.choice, self.cov)

    @cached_property
    def distributions(self) -> list[tuple[Margin, tuple[int, np.ndarray] | None]]:
        """Each response's fitted distribution, and for a ranked margin the result of `residual_scale`."""
        spec, found = self.spec, []
        for j, margin in enumerate(spec.margins):
            scale = None
            if margin.ranked:
                arguments = spec.likelihood, j, spec.data, self.estimate.coefs
                margin = Residuals(scaled_residuals(*arguments)[0], spec.weights, margin.q)
                scale = residual_scale(*arguments)
            found.append((margin, scale))
        return found

    def to_state(self) -> dict[str, Any]:
        """Return all but the specification as plain data."""
        stored = {name: getattr(self.estimate, name)[0 if name != "smoothing" else ...] for name in _STORED}
        return {
            "standard": self.estimate.coefs,
            "information": self.spec.root.T @ self.equations.information @ self.spec.root,
            "params": self.params,
            "cov": self.cov,
            "settings": asdict(self.settings),
            "covariance": asdict(self.choice),
        } | stored

    @classmethod
    def from_state(cls, spec: Specification, state: Mapping[str, Any]) -> Fit:
        """Undo `to_state`."""
        stored: dict[str, Any] = {
            name: np.asarray(state[name])[None if name != "smoothing" else ...] for name in _STORED
        }
        # The engine's own coefficients keep the last bits, but serve only while its coordinates are the same.
        same = np.array_equal(spec.to_user(state["standard"][0]), state["params"])
        estimate = Estimate(coefs=state["standard"] if same else spec.from_user(state["params"]), **stored)
        fit = cls(
            spec, estimate, Settings(**state["settings"]), Covariance(**state["covariance"]), state["cov"]
        )
        fit.params = state["params"]
        fit.equations.information = spec.transform.T @ state["information"] @ spec.transform
        return fit
