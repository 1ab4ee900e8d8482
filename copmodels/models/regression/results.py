"""The results of a copula regression."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from copmodels.arguments import Names, Seed
from copmodels.errors import InputError
from copmodels.fitted.families import CopulaLike, MarginLike, OneEach
from copmodels.fitted.fit import Fit
from copmodels.fitted.migration import fit_of_format_1
from copmodels.formula.environment import capture_environment
from copmodels.formula.state import State
from copmodels.inference import diagnostics, hypotheses, nested, variances
from copmodels.inference.hypotheses import TestResult
from copmodels.inference.schemes import read_scheme
from copmodels.models.base import ByRow, Model
from copmodels.models.conditional import ConditionalResults
from copmodels.models.frames import ResultFrame, WideFrame
from copmodels.models.path import PathModel
from copmodels.models.path.reading import estimated, specify
from copmodels.models.path.results import PathResults
from copmodels.models.process import QuantileProcess
from copmodels.models.regression.findings import refuse_groups
from copmodels.models.regression.summary import regression_column, regression_summary
from copmodels.models.resampled import RegressionBootstrap
from copmodels.models.results import Results
from copmodels.repetition import Repetition
from copmodels.reporting.comparison import ModelColumn
from copmodels.reporting.document import Summary
from copmodels.reporting.labels import GivenLabels
from copmodels.reporting.options import Options
from copmodels.reporting.wording import only_if

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from copmodels.reporting.chapter import Chapter
    from copmodels.reporting.figures.canvas import Panels


def _fit_of(other: CopulaRegressionResults) -> Fit:
    """Return the fit of the results that a user gives to compare with."""
    if not isinstance(other, Results):
        raise InputError(
            f"The test compares two fits of cm.copreg, but was given a {type(other).__name__}.",
            "Pass what the other model's fit() returns, or give restricted parts to lr_test('y ~ 1').",
        )
    return other._fit


class CopulaRegressionResults(ConditionalResults[Fit], tag="regression"):
    """The results of `CopulaRegression.fit`.

    Attributes
    ----------
    estimator : {"ifm", "fml"}
    llf_margins : Series
        Each margin's part of the log-likelihood.
    """

    def __init__(self, model: Model, fit: Fit) -> None:
        super().__init__(model, fit)
        self._describe_search(fit)
        self.estimator, self.llf_margins = fit.estimator.tag, pd.Series(fit.logliks[:-1], fit.spec.responses)

    @classmethod
    def _restored(cls, model: Model, state: State) -> Fit:
        return Fit.from_state(model.spec, state)

    @classmethod
    def _migrated(cls, model: Model, state: State) -> Fit:
        return fit_of_format_1(Fit, model.spec, state["fit"])

    @property
    def maxima(self) -> pd.DataFrame:
        """Each distinct maximum that was found, the best first: its ``llf``, and then its coefficients."""
        fit = self._fit
        coefs = fit.spec.coordinates.named(np.vstack([fit.coefs, fit.rivals.coefs]))
        table = pd.DataFrame(
            np.column_stack([fit.llf + np.r_[0.0, fit.rivals.rises], coefs]), columns=["llf", *fit.spec.names]
        )
        return WideFrame(table[["llf", *self.params.index]] if fit.spec.random else table)

    def variance_components(self, alpha: float = 0.05) -> ResultFrame:
        """Return the standard deviations and correlations of the random effects, with intervals."""
        return ResultFrame.of(variances.variance_components(self._fit, alpha), "Random effects")

    def random_effects(self, terms: Names = None, alpha: float = 0.05) -> pd.DataFrame:
        """Return each level's predicted effects on the link scale, with errors and intervals.

        Parameters
        ----------
        terms : str or list of str, optional
            Named as in ``"y:re(g)"``. By default, all.
        alpha : float

        Returns
        -------
        DataFrame
            Indexed by ``term``, ``effect`` and ``level``.
        """
        return variances.random_effects(self._fit, terms, alpha)

    def plot_random_effects(
        self, terms: Names = None, *, ax: Panels = None, labels: GivenLabels = None, alpha: float = 0.05
    ) -> Figure:
        """Draw `random_effects` in order of size, with their intervals."""
        from copmodels.reporting.figures import canvas, effects

        return effects.random_effects(self._fit, canvas.on_screen(ax, labels, alpha), terms).figure

    def _maximum(self) -> Fit:
        return self._fit

    def summary(self, alpha: float = 0.05, title: str | None = None) -> Summary:
        return regression_summary(self._fit, alpha, title)

    def _column(self) -> ModelColumn:
        return regression_column(self._fit)

    def _chapter(self, options: Options) -> Chapter:
        from copmodels.models.regression.chapter import RegressionChapter, UnconvergedChapter

        return (RegressionChapter if self.converged else UnconvergedChapter)(self._fit, options)

    def lr_test(
        self,
        formula: str | None = None,
        reps: int = 0,
        *,
        copula: CopulaLike | None = None,
        rng: Seed = None,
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
        repetition = Repetition(reps, rng, n_jobs, progress).within_limits(self._fit.spec.footprint)
        null = self._fit.on(nested.restricted_spec(self._fit.spec, formula, copula, capture_environment(1)))
        what = " and ".join(filter(None, [formula, only_if(copula, f"the {null.spec.copula.name} copula")]))
        return nested.lr_test(self._fit, null, f"Likelihood-ratio test of {what}", repetition)

    def compare_lr_test(
        self, restricted: CopulaRegressionResults, reps: int = 0, **options: Any
    ) -> TestResult:
        """Test a restricted fit against this one, like `lr_test`. It unpacks to ``statistic, pvalue, df``."""
        null = _fit_of(restricted)
        name = f"Likelihood-ratio test of {restricted.model.formula}"
        repetition = Repetition(reps, **options).within_limits(self._fit.spec.footprint)
        return nested.lr_test(self._fit, null, name, repetition)

    def vuong_test(self, other: CopulaRegressionResults) -> TestResult:
        """Test whether two models that are not nested fit equally well. A positive z favours this one."""
        return hypotheses.vuong_test(self._fit, _fit_of(other))

    def clarke_test(self, other: CopulaRegressionResults) -> TestResult:
        """Test whether this model beats another on half of the rows. The statistic counts its wins."""
        return hypotheses.clarke_test(self._fit, _fit_of(other))

    def bootstrap(
        self,
        reps: int = 999,
        kind: str | None = None,
        *,
        groups: ByRow = None,
        block_length: int | None = None,
        rng: Seed = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> RegressionBootstrap:
        """Refit the model to resampled data. Smooths keep their amount of smoothing.

        Parameters
        ----------
        reps : int
        kind : {"parametric", "pairs", "cluster", "block"}, optional
            The default assumes what the fit's errors do: parametric for the model's own, cluster for
            clustered, block for HAC, and pairs for any other sandwich. With ``within``, each kind redraws
            whole groups, or blocks of a series.
        groups : str or array-like, optional
            The clusters. By default, those of the fit.
        block_length : int, optional
            Consecutive rows in a moving block. By default, one more than the lags of HAC errors, or
            else 1.5 times the cube root of the rows.
        rng, n_jobs, progress : optional
            As in `gof`.
        """
        scheme = read_scheme(self._fit, kind, groups, block_length)
        return RegressionBootstrap(self._fit, scheme, Repetition(reps, rng, n_jobs, progress))

    def influence(self, standardize: bool = True) -> pd.DataFrame:
        """Return each row's pull on each coefficient: the estimate less that without the row.

        With ``within``, it is each group's pull.

        Parameters
        ----------
        standardize : bool
            Whether to divide by the standard errors (DFBETAS).
        """
        return diagnostics.influence(self._fit, standardize)

    def plot_influence(
        self, params: Names = None, *, ax: Panels = None, labels: GivenLabels = None
    ) -> Figure:
        """Draw each row's pull on `params`; by default, on the six coefficients that rows move most."""
        from copmodels.reporting.figures import canvas, estimates

        return estimates.influence(
            self._fit.spec, self.influence(), canvas.on_screen(ax, labels), params
        ).figure

    def path_model(
        self, margins: OneEach[MarginLike] = "empirical", copula: CopulaLike = "gaussian"
    ) -> PathResults:
        """Fit the path model of the same variables, rows and ``cov_type``, with these margins and copula."""
        refuse_groups(self._fit.spec)
        spec = specify(self._fit.spec.sample, margins, copula)
        return PathResults(PathModel.of(spec), estimated(spec, self._fit.covariance_for(spec)))._warned()

    def quantile_process(self, qs: Sequence[float] = (0.1, 0.25, 0.5, 0.75, 0.9)) -> QuantileProcess:
        """Refit with every quantile margin at each level, and report where the fitted curves cross."""
        fit = self._fit
        return QuantileProcess(fit.spec, qs, lambda spec: type(self)(self.model.of(spec), fit.on(spec)))
