"""The fit of a path model by the likelihood of its copula."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from copmodels.engine.covariance import Covariance
from copmodels.engine.endings import Status
from copmodels.engine.errors import Errors, Unmeasured
from copmodels.engine.estimating import EstimatingEquations
from copmodels.engine.estimators import Estimator
from copmodels.engine.fitter import Fitter, Optimiser
from copmodels.engine.likelihood import Snapshot
from copmodels.engine.weights import Frequencies
from copmodels.errors import DataError
from copmodels.fitted.families import start_remedy
from copmodels.fitted.fit import Settings, default_covariance
from copmodels.fitted.notices import notices
from copmodels.fitted.specification import Specification
from copmodels.margins import Normal
from copmodels.models.path.fit import PathFit, Regression
from copmodels.models.path.joint.conditional import JointRegression
from copmodels.models.path.joint.estimators import is_gaussian, path_estimator, score_moments
from copmodels.models.path.joint.specification import JointSpecification
from copmodels.models.path.specification import PathSpecification, refuse_singular

# The spread of the scores is an average over rows. Past twice this many, this many estimate it.
SCORE_ROWS = 50_000
# A ranked variable with one value in more than this share of at least so many rows is warned of.
MOST_TIED, LEAST_ROWS = 1 / 3, 20


class JointFit(PathFit):
    """A fit of a `JointSpecification`."""

    spec: JointSpecification
    can_simulate = True

    @classmethod
    def estimator_for(cls, spec: Specification, tag: str) -> Estimator:
        return path_estimator(spec.likelihood)

    def _biased(self, cov: np.ndarray) -> list[Unmeasured]:
        """Return none under normal margins, whose paths are those of least squares whatever the data."""
        return [] if all(isinstance(margin, Normal) for margin in self.spec.margins) else super()._biased(cov)

    def _measured(self) -> Errors:
        data, likelihood = self.spec.data, self.spec.likelihood
        needs_no_scores = self.covariance.assumes_model and self.estimator.is_maximum(likelihood)
        are_alike = data.weights is None and self.assumes_independent_rows
        if needs_no_scores or data.nobs <= 2 * SCORE_ROWS or not are_alike:
            return super()._measured()
        rows, weights = (
            likelihood.representative_rows(data, SCORE_ROWS),
            np.full(SCORE_ROWS, data.nobs / SCORE_ROWS),
        )
        some = Snapshot(
            likelihood.on_rows(rows), replace(data.on_rows(rows), weights=weights[None]), self.at.coefs
        )
        hessians = self.estimate.hessians
        equations = EstimatingEquations(some, self.estimator, Frequencies(weights), self.smoothing, hessians)
        return self.covariance.errors(equations, self.flags > 0)

    @classmethod
    def estimated(
        cls, spec: PathSpecification, covariance: Covariance | None = None, maxiter: int = 100
    ) -> Self:
        """Fit in two stages or, where that is least squares, by full maximum likelihood."""
        covariance = covariance or default_covariance(spec)
        settings = Settings(path_estimator(spec.likelihood), covariance, Optimiser(maxiter=maxiter))
        fitter = Fitter(spec.likelihood, spec.data, settings.optimiser)
        *margins, last = settings.estimator.stages(spec.likelihood)
        for name, margin, stage in zip(spec.responses, spec.margins, margins):
            stage.run(fitter)
            if fitter.estimate.status[0] == Status.INVALID:
                raise DataError(
                    f"The likelihood of {name!r} under the {margin.name} margin is not finite.",
                    start_remedy([margin], spec.chosen, "Use another margin, such as 'empirical'."),
                )
        # A Gaussian copula's stage finds collinear scores by itself, and marks the fit as invalid.
        if not is_gaussian(spec.likelihood):
            _refuse_collinear_scores(spec, fitter.at)
        last.run(fitter)
        if fitter.estimate.status[0] == Status.INVALID:
            _refuse_collinear_scores(spec, fitter.at)
        return cls(spec, fitter.estimate, settings)

    @property
    def method(self) -> tuple[str, str]:
        if self.spec.likelihood.ranked:
            return "pseudo-likelihood", f"{self.covariance.title}, rank-corrected"
        return self.estimator.title, self.covariance.title

    @property
    def naive(self) -> np.ndarray:
        return self.equations.naive

    def influence(self) -> np.ndarray:
        return self.equations.pulls()

    def heights(self, points: Mapping[int, np.ndarray]) -> list[tuple[np.ndarray, np.ndarray]]:
        found = []
        for v, values in points.items():
            is_below = self.spec.values(v)[:, None] < values
            scores = special.ndtri(shares := self.spec.weights.shares @ is_below)
            found.append((scores, (is_below - shares) * np.sqrt(2 * np.pi) * np.exp(0.5 * scores**2)))
        return found

    def regression(self, response: int, given: Mapping[int, np.ndarray]) -> Regression:
        return JointRegression(self, response, given)

    @cached_property
    def warnings(self) -> list[str]:
        spec, found = self.spec, notices(self)
        for component in spec.likelihood.ranked:
            y = component.values(spec.data)
            # A value that over a third of the rows share is one of these two quantiles.
            levels = np.quantile(y, [MOST_TIED, 1 - MOST_TIED], method="nearest")
            share = max(spec.data.average(y == level).item() for level in levels)
            if share > MOST_TIED and spec.count >= LEAST_ROWS:
                found.append(
                    f"{spec.responses[component.position]} has one value in {share:.0%} of the rows. Ranks "
                    "treat it as continuous, and so many ties bias its paths. Under the Gaussian copula, "
                    "with empirical or normal margins, it gets thresholds."
                )
        return found


def _refuse_collinear_scores(spec: PathSpecification, at: Snapshot) -> None:
    problem = "are collinear in their ranks or scores, as a variable is with a monotone function of it"
    refuse_singular(score_moments(at)[1][0], spec.responses, problem)
