"""A fitted path model: its estimate, what follows from its correlations, and the test of its omissions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import linalg

from copmodels.copulas.unstructured import partial_correlations
from copmodels.engine.covariance import Covariance
from copmodels.engine.endings import Status
from copmodels.engine.errors import Errors
from copmodels.engine.estimating import EstimatingEquations
from copmodels.engine.estimators import Estimator
from copmodels.engine.fitter import Fitter, Optimiser
from copmodels.engine.likelihood import Snapshot
from copmodels.engine.predictor import widened
from copmodels.engine.weights import Frequencies
from copmodels.errors import DataError, UnsupportedError
from copmodels.fitted.bent import BentPaths
from copmodels.fitted.estimands import Estimand
from copmodels.fitted.families import start_remedy
from copmodels.fitted.fit import Fit, Settings, default_covariance
from copmodels.fitted.keys import CoefficientKey
from copmodels.fitted.notices import notices
from copmodels.fitted.specification import Specification
from copmodels.fitted.uncertainty import Delta, Interval, Uncertainty
from copmodels.inference.hypotheses import TestResult
from copmodels.inference.nested import chi2_weights, ratio_pvalue
from copmodels.models.path.estimators import is_gaussian, path_estimator, score_moments
from copmodels.models.path.routes import Route, effect_names, effects_function, routes_function, sources_of
from copmodels.models.path.specification import PathSpecification, refuse_singular
from copmodels.models.path.structure import Derived

# The spread of the scores is an average over rows. Past twice this many, this many estimate it.
SCORE_ROWS = 50_000
# A ranked variable with one value in more than this share of at least so many rows is warned of.
MOST_TIED, LEAST_ROWS = 1 / 3, 20


class JointFit(Fit):
    """A fit of a specification without covariates."""

    @classmethod
    def estimator_for(cls, spec: Specification, tag: str) -> Estimator:
        return path_estimator(spec.likelihood)

    @cached_property
    def delta(self) -> Delta:
        return (BentPaths if self.covariance.correction else Delta)(self.coefs, self.errors)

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


class PathFit(JointFit):
    """One estimate of a path model."""

    spec: PathSpecification

    @classmethod
    def estimated(
        cls, spec: PathSpecification, covariance: Covariance | None = None, maxiter: int = 100
    ) -> PathFit:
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
    def keys(self) -> list[CoefficientKey]:
        return self.spec.reported_keys

    @cached_property
    def coefficients(self) -> Estimand:
        return self.spec.estimand(self.spec.reported)

    @cached_property
    def correlation(self) -> np.ndarray:
        """The implied correlation matrix."""
        return self.spec.correlations(self.estimate.coefs)[0]

    @cached_property
    def least_squares(self) -> PathFit:
        """The fit of the same diagram and rows with normal margins and a Gaussian copula."""
        return PathFit.estimated(normal := self.spec.normal(), self.covariance_for(normal))

    @property
    def explained(self) -> pd.Series:
        """Each response's R², on the scale of the copula's scores."""
        structure = self.spec.structure
        residual = np.diag(structure.decompose(self.correlation[None])[1][0])[structure.responses]
        return pd.Series(1.0 - residual, [structure.names[v] for v in structure.responses], name="rsquared")

    def _derived(self, function: Derived, uncertainty: Uncertainty, alpha: float) -> Interval:
        return uncertainty.interval(
            self.spec.estimand(lambda coefs: function(self.spec.correlations(coefs))), alpha
        )

    def path_frame(self, alpha: float) -> pd.DataFrame:
        """Return each path and correlation with its error, test and interval, under any copula."""
        structure = self.spec.structure
        return self._derived(structure.coefficients, self.uncertainty, alpha).frame(
            [key.name for key in structure.keys]
        )

    def effects(self, response: int) -> pd.DataFrame:
        """Return the effects on a response, with a row for each source."""
        structure = self.spec.structure
        sources = [structure.names[v] for v in sources_of(structure, response)]
        values = effects_function(structure, response)(self.correlation[None]).reshape(len(sources), -1)
        return pd.DataFrame(values, sources, effect_names(structure, response))

    def effect_intervals(self, response: int, uncertainty: Uncertainty, alpha: float) -> pd.DataFrame:
        """Return a row for each entry of `effects`, with its error, test and interval."""
        points = self.effects(response)
        index = pd.MultiIndex.from_product([points.index, points.columns], names=["source", "effect"])
        return self._derived(effects_function(self.spec.structure, response), uncertainty, alpha).frame(index)

    def route_intervals(
        self, routes: Sequence[Route], uncertainty: Uncertainty, alpha: float
    ) -> pd.DataFrame:
        """Return a row for each route, with its product's error, test and interval."""
        index = pd.Index([route.label(self.spec.responses) for route in routes], name="route")
        return self._derived(routes_function(self.spec.structure, routes), uncertainty, alpha).frame(index)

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
                    "treat it as continuous, and so many ties bias its paths."
                )
        return found


def _refuse_collinear_scores(spec: PathSpecification, at: Snapshot) -> None:
    problem = "are collinear in their ranks or scores, as a variable is with a monotone function of it"
    refuse_singular(score_moments(at)[1][0], spec.responses, problem)


def saturated_test(fit: PathFit) -> TestResult:
    """Test a path model against the one that joins every pair, by the ratio of likelihoods."""
    spec, restrictions = fit.spec, fit.spec.structure.restrictions
    if not restrictions:
        raise UnsupportedError("The model joins every pair of variables, so it is saturated already.")
    full = JointFit.of(
        Specification(spec.sample, spec.margins, spec.chosen), replace(fit.settings, optimiser=Optimiser())
    )
    # In the saturated model's coefficients, the restrictions are the directions in which the fit cannot move.
    partials = spec.estimand(lambda coefs: np.arctanh(partial_correlations(spec.correlations(coefs))).T)
    slopes = partials.tangent(fit.coefs).slopes
    directions = linalg.svd(slopes[:, : len(spec.structure.keys)])[0][:, -restrictions:]
    pairs = slice(first := full.spec.likelihood.dependence.block.start, first + len(slopes))
    directions = widened(directions.T, pairs, len(full.coefs))
    weights, statistic = (
        chi2_weights(directions, full.cov, full.equations.naive),
        max(2 * (full.llf - fit.llf), 0.0),
    )
    pvalue, law = ratio_pvalue(full, statistic, directions, weights)
    if spec.likelihood.ranked:
        law += ", which allows for the ranks"
    return TestResult(
        "Likelihood-ratio test against the saturated model", statistic, pvalue, len(weights), law
    )
