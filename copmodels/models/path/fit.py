"""A fitted path model: its estimate, errors by the delta method, and the test of the paths left out."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import linalg

from copmodels.copulas.unstructured import partial_correlations
from copmodels.engine.covariance import Covariance, Equations
from copmodels.engine.likelihood import Data
from copmodels.engine.newton import Status
from copmodels.engine.stages import Fitter, Settings
from copmodels.errors import DataError, UnsupportedError
from copmodels.fitted.fit import Fit
from copmodels.fitted.notices import notices
from copmodels.fitted.specification import Specification
from copmodels.inference.hypotheses import TestResult
from copmodels.inference.nested import chi2_weights, weighted_chi2_sf
from copmodels.models.path.estimators import PathFitter, is_least_squares
from copmodels.models.path.specification import Derived, PathSpecification, refuse_singular
from copmodels.predict.marginal_effects import estimate_table

# The spread of the scores is an average over rows. Past twice this many, this many estimate it.
SCORE_ROWS = 50_000


class JointFit(Fit):
    """A fit of a specification without covariates."""

    @cached_property
    def standard_cov(self) -> np.ndarray:
        data, likelihood = self.spec.data, self.spec.likelihood
        if data.nobs <= 2 * SCORE_ROWS or data.weights is not None:
            return self.equations.covariance(self.choice)
        # Spreading the rows evenly over one variable makes the choice independent of their order.
        step = data.nobs // SCORE_ROWS
        rows = np.argsort(data.responses[0].values[0])[step // 2 :: step]
        some = replace(data.on_rows(rows), weights=np.full((1, len(rows)), data.nobs / len(rows)))
        return Equations(likelihood.on_rows(rows), some, self.estimate, self.settings.estimator).covariance(
            self.choice
        )

    def refit(self, data: Data, frame: pd.DataFrame | None = None, start: np.ndarray | None = None) -> Fitter:
        plain = super().refit(data, frame, start)
        return PathFitter(plain.likelihood, data, plain.settings, plain.estimate.coefs)


class PathFit(JointFit):
    """One estimate of a path model."""

    spec: PathSpecification

    @classmethod
    def estimated(cls, spec: PathSpecification, robust: bool = False, maxiter: int = 100) -> PathFit:
        """Fit in two stages or, where that is least squares, by full maximum likelihood."""
        exact = is_least_squares(spec.likelihood)
        settings = Settings("fml" if exact else "ifm", maxiter=maxiter)
        fitter = PathFitter(spec.likelihood, spec.data, settings)
        if exact:
            fitter.run()
        else:
            for j, name in enumerate(spec.responses):
                fitter.margin(j)
                if fitter.estimate.status[0] == Status.INVALID:
                    raise DataError(
                        f"The likelihood of {name!r} under the {spec.margins[j].name} margin is not finite. "
                        "Use another margin, such as 'empirical'."
                    )
            refuse_singular(
                fitter.score_moments[1][0],
                spec.responses,
                "are collinear in their ranks or scores, as a variable is with a monotone function of it",
            )
            fitter.copula()
        return cls(
            spec, fitter.estimate, settings, Covariance.default(robust or spec.needs_sandwich, spec.sampled)
        )

    @property
    def coefs(self) -> np.ndarray:
        """The engine's coefficients."""
        return self.estimate.coefs[0]

    @cached_property
    def correlation(self) -> np.ndarray:
        """The implied correlation matrix."""
        return self.spec.correlations(self.estimate.coefs)[0]

    @cached_property
    def shown_slopes(self) -> np.ndarray:
        """The derivatives of the parameters that users see by the engine's free coefficients."""
        return self.spec.slopes(self.spec.shown, self.coefs)

    @property
    def free_cov(self) -> np.ndarray:
        """The covariance of the engine's free coefficients."""
        return self.cov[np.ix_(self.spec.free, self.spec.free)]

    def shown_pulls(self, by_row: bool) -> np.ndarray:
        """Return `resampling_pulls` on the parameters that users see."""
        return self.resampling_pulls(by_row)[:, self.spec.free] @ self.shown_slopes.T

    def delta_table(self, function: Derived, index: pd.Index, alpha: float) -> pd.DataFrame:
        """Return functions of the correlation matrix, with tests and intervals by the delta method."""
        slopes = self.spec.slopes(lambda coefs: function(self.spec.correlations(coefs)), self.coefs)
        variance = np.maximum(((slopes @ self.free_cov) * slopes).sum(axis=1), 0.0)
        return estimate_table(function(self.correlation[None])[0], np.sqrt(variance), index, alpha)

    def notices(self) -> list[str]:
        """Return the warnings that head a summary or a report."""
        spec, found = self.spec, notices(self)
        for name, margin, y in zip(spec.responses, spec.margins, spec.data.responses):
            # A value that over a third of the rows share is one of these two quantiles.
            levels = np.quantile(y.values, [1 / 3, 2 / 3], method="nearest")
            share = max(spec.data.average(y.values == level).item() for level in levels)
            if share > 1 / 3 and spec.count >= 20 and margin.ranked:
                found.append(
                    f"{name} has one value in {share:.0%} of the rows. Ranks treat it as continuous, and so "
                    "many ties bias its paths."
                )
        return found


def saturated_test(fit: PathFit) -> TestResult:
    """Test a path model against the one that joins every pair, by the ratio of likelihoods."""
    spec = fit.spec
    if not spec.structure.restrictions:
        raise UnsupportedError("The model joins every pair of variables, so it is saturated already.")
    whole = Specification(spec.sample, spec.margins, spec.chosen)
    estimate = PathFitter(whole.likelihood, whole.data, replace(fit.settings, maxiter=100)).run()
    full = JointFit(whole, estimate, fit.settings, fit.choice)
    # In the saturated model's coefficients, the restrictions are the directions in which the fit cannot move.
    slopes = spec.slopes(
        lambda coefs: np.arctanh(partial_correlations(spec.correlations(coefs))).T, fit.coefs
    )
    directions = linalg.svd(slopes[:, : len(spec.structure.labels)])[0][:, -spec.structure.restrictions :]
    pairs = slice(first := whole.likelihood.blocks[-1].start, first + len(slopes))
    actual, naive = full.standard_cov[pairs, pairs], full.equations.naive[pairs, pairs]
    weights = chi2_weights(directions.T, actual, naive)
    statistic = max(2 * (full.llf - fit.llf), 0.0)
    law = "chi-square"
    if not np.allclose(weights, 1, atol=1e-6):
        law = "weighted chi-square" + ", which allows for the ranks" * spec.is_ranked
    name = "Likelihood-ratio test against the saturated model"
    return TestResult(name, statistic, weighted_chi2_sf(statistic, weights), len(weights), law)
