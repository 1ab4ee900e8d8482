"""Copula regression."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from copmodels import copulas
from copmodels import margins as margin_families
from copmodels.arguments import checked_count
from copmodels.engine.covariance import Covariance
from copmodels.engine.stages import OPTIMISERS, Settings
from copmodels.errors import InputError, UnsupportedError, choose
from copmodels.fitted.families import one_each
from copmodels.fitted.fit import Fit
from copmodels.fitted.specification import Specification
from copmodels.inference import diagnostics, hypotheses, nested
from copmodels.inference.bootstrap import Scheme, cluster_codes
from copmodels.inference.hypotheses import TestResult
from copmodels.models.base import Model, read_sample
from copmodels.models.conditional import ConditionalResults
from copmodels.models.path.model import path_model_of
from copmodels.models.plots import RegressionPlots
from copmodels.models.process import QuantileProcess
from copmodels.models.resampled import RegressionBootstrap
from copmodels.repetition import Repetition
from copmodels.reporting.document import Summary
from copmodels.reporting.summaries import regression_summary

COV_KEYWORDS = {"cluster": ("groups", "use_correction"), "HAC": ("maxlags", "use_correction")}


class CopulaRegression(Model):
    """Regression of several responses, whose margins are joined by a copula.

    `copmodels.copreg` builds it from a formula.

    Parameters
    ----------
    endog : array-like, shape (n,) or (n, responses)
    exog : array-like or list of them, optional
        The design of every response, or of each. As in statsmodels, no intercept is added.
    margins : str or Margin, or a list or dict of them by response
    copula : str or Copula
    parts : dict, optional
        The designs of other parameters, by label, as in ``{"theta": z, "sigma(y1)": w}``.
    freq_weights : str or array-like, optional
        How many identical observations each row stands for.
    sample_weights : str or array-like, optional
        Inverse probabilities of selection. Standard errors are then always sandwiches.
    subset : array-like, optional
        A boolean mask or index labels.
    missing : {"drop", "raise"}
    """

    def __init__(
        self,
        endog: Any,
        exog: Any = None,
        margins: Any = "normal",
        copula: Any = "gaussian",
        *,
        parts: Mapping[str, Any] | None = None,
        freq_weights: Any = None,
        sample_weights: Any = None,
        subset: Any = None,
        missing: str = "drop",
    ) -> None:
        extras = {"freq_weights": freq_weights, "sample_weights": sample_weights}
        sample = read_sample(
            endog, exog, parts, margins, copula, subset=subset, missing=missing, extras=extras
        )
        chosen = one_each(margins, [outcome.name for outcome in sample.outcomes], "margins", "normal")
        super().__init__(Specification(sample, list(map(margin_families.get, chosen)), copulas.get(copula)))

    def fit(
        self,
        estimator: str | None = None,
        method: str = "newton",
        cov_type: str = "nonrobust",
        cov_kwds: Mapping[str, Any] | None = None,
        start_params: Any = None,
        maxiter: int = 100,
        disp: Any = None,
    ) -> CopulaRegressionResults:
        """Fit the model.

        Parameters
        ----------
        estimator : {"ifm", "fml"}, optional
            Two stages, in which each margin equals its own regression, or full maximum likelihood. The
            default is two stages, unless a response is a regressor of another.
        method : {"newton", "bfgs", "lbfgs", "nm", "powell", "cg"}
            Whichever is used, Newton's method checks and polishes its answer.
        cov_type : {"nonrobust", "HC0", "HC1", "cluster", "HAC"}
            Each allows for both stages. "nonrobust" becomes "HC0" under sampling weights, a pairwise
            likelihood, or ``ald`` and ``empirical`` margins.
        cov_kwds : dict, optional
            ``groups`` for "cluster", ``maxlags`` for "HAC", and ``use_correction`` for either.
        start_params : array-like, optional
        maxiter : int
            Newton iterations for each stage.
        disp : optional
            Accepted as in statsmodels. A fit prints nothing.

        Returns
        -------
        CopulaRegressionResults
        """
        spec = self.spec
        estimator = choose("estimator", estimator or ("fml" if spec.is_recursive else "ifm"), ("ifm", "fml"))
        if spec.copula.parameters and estimator == "fml" and spec.is_ranked:
            raise UnsupportedError(
                "The ald and empirical margins join through ranks, so they are fitted in two stages only. "
                "That rules out full ML, which a response used as a regressor needs."
            )
        if spec.copula.parameters and estimator == "ifm" and spec.is_recursive:
            raise UnsupportedError(
                "Two stages are inconsistent where a response is a regressor. Use estimator='fml'."
            )
        settings = Settings(
            estimator, choose("method", method, ["newton", *OPTIMISERS]), checked_count(maxiter, "maxiter", 0)
        )
        spec, choice = _read_covariance(spec, cov_type, dict(cov_kwds or {}))
        fit = Fit.of(spec, settings, choice, None if start_params is None else spec.from_user(start_params))
        return CopulaRegressionResults(self if spec is self.spec else self.of(spec), fit)._warned()

    def predict(self, params: Any, exog: Any = None, **options: Any) -> pd.DataFrame:
        """Return the predictions of `CopulaRegressionResults.predict` at any coefficients."""
        size = len(self.spec.names)
        fit = Fit.at(self.spec, self.spec.from_user(params), np.zeros((size, size)))
        return CopulaRegressionResults(self, fit).predict(exog, **options)


def _read_covariance(
    spec: Specification, cov_type: str, options: dict[str, Any]
) -> tuple[Specification, Covariance]:
    """Return the choice of covariance, and the specification without rows whose group is missing."""
    kind = choose("cov_type", cov_type, ("nonrobust", "HC0", "HC1", "cluster", "HAC"))
    for key in options:
        choose(f"entry of cov_kwds for {kind}", key, COV_KEYWORDS.get(kind, ()))
    if kind == "nonrobust":
        return spec, Covariance.default(spec.needs_sandwich, spec.sampled)
    choice = Covariance(
        kind, correction=bool(options.get("use_correction", kind == "cluster")), sampled=spec.sampled
    )
    if kind == "HAC":
        if spec.weights is not None and not spec.sampled:
            raise UnsupportedError(
                "HAC errors need each row to be one period, so they do not take freq_weights."
            )
        lags = options.get("maxlags", int(4 * (spec.data.nobs / 100) ** (2 / 9)))
        choice = replace(choice, maxlags=min(checked_count(lags, "maxlags", 0), spec.data.nobs - 1))
    if kind == "cluster":
        if "groups" not in options:
            raise InputError(
                "cov_type='cluster' needs cov_kwds={'groups': ...}: a column's name, or a label per row."
            )
        labels = spec.sample.align(options["groups"], "groups")
        if (lost := labels.isna().to_numpy()).any():
            spec = Specification(spec.sample.take(~lost, dropped=int(lost.sum())), spec.margins, spec.family)
        choice = replace(choice, groups=cluster_codes(labels.dropna()))
    return spec, choice


class CopulaRegressionResults(RegressionPlots, ConditionalResults):
    """The results of `CopulaRegression.fit`.

    Attributes
    ----------
    estimator : {"ifm", "fml"}
    llf_margins : Series
        Each margin's part of the log-likelihood.
    """

    model_class = CopulaRegression

    def __init__(self, model: Model, fit: Fit) -> None:
        super().__init__(model, fit)
        self.estimator = fit.settings.estimator
        self.llf_margins = pd.Series(fit.estimate.loglik[0, :-1], fit.spec.responses)

    def summary(self, alpha: float = 0.05, title: str | None = None) -> Summary:
        return regression_summary(self._fit, self.summary_frame(alpha), self.warnings, alpha, title)

    def lr_test(
        self,
        formula: str | None = None,
        reps: int = 0,
        *,
        copula: Any = None,
        rng: Any = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> TestResult:
        """Test against the model with some parts replaced, by the ratio of likelihoods.

        Parameters
        ----------
        formula : str, optional
            The restricted parts, such as ``"theta ~ 1"`` or ``"water ~ 1"``.
        reps : int
            Parametric bootstrap replicates. With 0, the p-value is from the large-sample law.
        copula : str, optional
            The restricted copula, such as ``"independence"``, or ``"gaussian"`` within ``"t"``.
        rng, n_jobs, progress : optional
            As in `gof`.
        """
        null = self._fit.on(nested.restricted_spec(self._fit.spec, formula, copula))
        what = " and ".join(filter(None, [formula, copula and f"the {null.spec.copula.name} copula"]))
        return nested.lr_test(
            self._fit, null, f"Likelihood-ratio test of {what}", Repetition(reps, rng, n_jobs, progress)
        )

    def compare_lr_test(
        self, restricted: CopulaRegressionResults, reps: int = 0, **options: Any
    ) -> TestResult:
        """Test a restricted fit against this one, like `lr_test`. It unpacks to ``statistic, pvalue, df``."""
        name = f"Likelihood-ratio test of {restricted.model.formula}"
        return nested.lr_test(self._fit, restricted._fit, name, Repetition(reps, **options))

    def vuong_test(self, other: CopulaRegressionResults) -> TestResult:
        """Test whether two models that are not nested fit equally well. A positive z favours this one."""
        return hypotheses.vuong_test(self._fit, other._fit)

    def clarke_test(self, other: CopulaRegressionResults) -> TestResult:
        """Test whether this model beats another on half of the rows. The statistic counts its wins."""
        return hypotheses.clarke_test(self._fit, other._fit)

    def bootstrap(
        self,
        reps: int = 999,
        kind: str | None = None,
        *,
        groups: Any = None,
        block_length: int | None = None,
        rng: Any = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> RegressionBootstrap:
        """Refit the model to resampled data. Smooths keep their amount of smoothing.

        Parameters
        ----------
        reps : int
        kind : {"parametric", "pairs", "cluster", "block"}, optional
            The default is parametric; or cluster, block or pairs for a fit with clustered errors, HAC
            errors or sampling weights.
        groups : str or array-like, optional
            The clusters. By default, those of the fit.
        block_length : int, optional
            Consecutive rows in a moving block. By default, 1.5 times the cube root of the rows.
        rng, n_jobs, progress : optional
            As in `gof`.
        """
        scheme = Scheme.chosen(self._fit, kind, groups, block_length)
        return RegressionBootstrap(self._fit, scheme, Repetition(reps, rng, n_jobs, progress))

    def influence(self, standardize: bool = True) -> pd.DataFrame:
        """Return each row's pull on each coefficient: the estimate less that without the row.

        Parameters
        ----------
        standardize : bool
            Whether to divide by the standard errors (DFBETAS).
        """
        changes = diagnostics.influence(self._fit)
        return changes / self.bse if standardize else changes

    def path_model(self, **options: Any) -> Any:
        """Fit the path model of the same variables and rows. `options` are its margins and copula."""
        return path_model_of(self._fit.spec, **options)

    def quantile_process(self, qs: Sequence[float] = (0.1, 0.25, 0.5, 0.75, 0.9)) -> QuantileProcess:
        """Refit with every quantile margin at each level, and report where the fitted curves cross."""
        return QuantileProcess(self._fit, qs, lambda fit: type(self)(self.model.of(fit.spec), fit))
