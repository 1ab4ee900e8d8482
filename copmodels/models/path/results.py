"""The results of a path model."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, NoReturn, cast

import pandas as pd

from copmodels.arguments import Names, Seed, checked_flag
from copmodels.errors import UnavailableError
from copmodels.fitted.migration import fit_of_format_1
from copmodels.formula.source import DataLike
from copmodels.formula.state import State
from copmodels.inference.findings import Effort
from copmodels.inference.hypotheses import TestResult
from copmodels.models.base import ByRow, Model
from copmodels.models.frames import ResultFrame
from copmodels.models.path import adequacy, prediction, validation
from copmodels.models.path.effects import Resampling
from copmodels.models.path.findings import PathFindings
from copmodels.models.path.fit import PathFit
from copmodels.models.path.joint.fit import JointFit
from copmodels.models.path.reading import FITS
from copmodels.models.path.specification import PathSpecification
from copmodels.models.path.summary import path_column, path_summary
from copmodels.models.results import Results
from copmodels.repetition import Repetition
from copmodels.reporting.comparison import ModelColumn
from copmodels.reporting.document import Summary
from copmodels.reporting.labels import Labels
from copmodels.reporting.options import Options

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from copmodels.reporting.chapter import Chapter


class ExplainedShares(pd.Series):
    """Each response's R². As one number, which statsmodels' ``summary_col`` takes it for, several are NaN."""

    def __float__(self) -> float:
        return float(self.iloc[0]) if len(self) == 1 else float("nan")


class PathResults(Resampling[PathFit], Results[PathFit], tag="path"):
    """The results of `PathModel.fit`.

    Attributes
    ----------
    params : Series
        The standardised paths, named ``response:regressor``; the correlations of exogenous variables, and
        of the residuals of responses that share a right side, named ``corr(a,b)``; then ``df`` and the
        margins' parameters, such as ``sigma(x)``, on their natural scales. Under a copula that joins every
        pair alike, its ``theta`` replaces the paths and correlations. A model with covariates, thresholds,
        gaps or a ``~~`` has the paths and correlations alone.
    correlations : DataFrame
        The correlation matrix that the model implies.
    rsquared : Series
        Each response's R², on the scale of the copula's scores.
    thresholds : Series
        By ordinal variable and category, the standardised score at which that category begins.
    is_saturated : bool
        Whether a path or a correlation joins every pair of variables.
    """

    def __init__(self, model: Model, fit: PathFit) -> None:
        super().__init__(model, fit)
        self._describe_search(fit)
        self.correlations = pd.DataFrame(
            fit.correlation, (names := fit.spec.structure.names), names, copy=True
        )
        self.thresholds = pd.Series(fit.thresholds, dtype=float, name="threshold")
        self.rsquared, self.is_saturated = ExplainedShares(fit.explained), not fit.spec.structure.restrictions

    @classmethod
    def _restored(cls, model: Model, state: State) -> PathFit:
        return FITS[type(cast(PathSpecification, model.spec))].from_state(model.spec, state)

    @classmethod
    def _migrated(cls, model: Model, state: State) -> PathFit:
        return fit_of_format_1(JointFit, model.spec, state["fit"])

    @cached_property
    def least_squares(self) -> PathResults:
        """The classical path analysis of the same diagram and rows: normal margins and a Gaussian copula."""
        fit = self._fit.least_squares
        return type(self)(self.model.of(fit.spec), fit)

    def summary(self, alpha: float = 0.05, title: str | None = None) -> Summary:
        return path_summary(PathFindings(self._fit, Effort(alpha, reps=0)), title)

    def _column(self) -> ModelColumn:
        return path_column(self._fit)

    def _chapter(self, options: Options) -> Chapter:
        from copmodels.models.path.chapter import PathChapter

        return PathChapter(PathFindings(self._fit, options.effort), options)

    def saturated_test(self) -> TestResult:
        """Test the paths that the model leaves out, against the model that joins every pair.

        Returns
        -------
        TestResult
            The likelihood ratio. Its law is a weighted chi-square where the margins are fitted first.
        """
        return adequacy.saturated_test(self._fit)

    def fit_indices(self) -> pd.Series:
        """Return the usual indices of fit, against the model that joins every pair.

        Returns
        -------
        Series
            ``chisq``, ``df``, ``pvalue``, ``cfi``, ``tli``, ``rmsea`` with the ends ``rmsea_lower`` and
            ``rmsea_upper`` of its 90% interval, and ``srmr``. With normal margins and the model's own errors
            they are lavaan's. Otherwise the chi-square is scaled, as by Satorra and Bentler.
        """
        return adequacy.fit_indices([self._fit])

    def residual_correlations(self) -> ResultFrame:
        """Return the correlations of the scores less those that the model implies."""
        return ResultFrame.of(adequacy.residual_correlations(self._fit), "Residual correlations")

    def _no_groups(self, *args: object, **options: object) -> NoReturn:
        """Raise: this needs a model of several groups."""
        raise UnavailableError("This model has one group. Fit several with cm.pathmodel(..., by='column').")

    by, equality_test = property(_no_groups), _no_groups

    def normality(self, *, residuals: bool = True) -> ResultFrame:
        """Check whether each equation's least-squares residuals are normal, as its classical tests assume.

        Parameters
        ----------
        residuals : bool
            If False, check each variable instead, as the paper does.

        Returns
        -------
        DataFrame
            ``skewness``, excess ``kurtosis``, the Kolmogorov-Smirnov distance ``ks`` with the p-value of
            Lilliefors, which allows for the estimated mean and spread, and the Jarque-Bera test ``jb``.
        """
        subject = "the least-squares residuals" if checked_flag(residuals, "residuals") else "each variable"
        return ResultFrame.of(validation.normality(self._fit, residuals), f"Normality of {subject}")

    def predict(
        self,
        new: DataLike | None = None,
        which: str | None = None,
        q: float | None = None,
        given: Names = None,
        response: Names = None,
    ) -> pd.DataFrame:
        """Predict each response from its causes, on the scale of the data.

        Parameters
        ----------
        new : DataFrame or mapping, optional
            By default, the rows of the fit. A missing value gives NaN in its row.
        which : {"mean", "variance", "quantile", "median", "probabilities"}, optional
            By default the mean, or the quantile if `q` is given. Labels count as 0, 1, and so on.
            Probabilities are of binary and ordinal responses, with a column for each category.
        q : float, optional
            The level of the quantile.
        given : str or list of str, optional
            The variables to predict from, in place of each response's regressors. Naming the exogenous
            ones predicts through mediators that are not observed.
        response : str or list of str, optional
            The responses to predict. By default, all that are not given.

        Returns
        -------
        DataFrame
            A column for each response.
        """
        return prediction.predict(self._fit.spec, self._fit.regression, new, which, q, given, response)

    @property
    def fittedvalues(self) -> pd.DataFrame:
        """Each response's conditional mean in the rows of the fit."""
        return self.predict()

    def residuals(self, kind: str = "quantile") -> pd.DataFrame:
        """Return each response's residuals, given its regressors.

        Parameters
        ----------
        kind : {"quantile", "cox_snell", "pit", "pearson", "response"}
            If the model holds, the first three are standard normal, standard exponential and uniform.
        """
        return prediction.residuals(self._fit, kind)

    def cross_validate(
        self,
        k: int = 5,
        response: str | None = None,
        *,
        folds: ByRow = None,
        reps: int = 1,
        rng: Seed = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> ResultFrame:
        """Compare the model with least squares, estimating everything on the training folds alone.

        Parameters
        ----------
        k : int
            The number of random folds.
        response : str, optional
            As in `effects`.
        folds : str or array-like, optional
            Each row's fold, in place of random ones.
        reps : int
            How many times to draw the folds.
        rng, n_jobs, progress : optional
            As in `bootstrap`.

        Returns
        -------
        DataFrame
            The rows ``copula`` and ``least squares``. ``train_mse`` and ``test_mse``, each with its ``_sd``
            over the folds, are in units of the response's variance. ``test_loglik`` sums the held-out rows'
            conditional log densities. ``aic`` and ``bic`` are that likelihood's, averaged over training sets.
        """
        fit, repetition = self._fit, Repetition(reps, rng, n_jobs, progress)
        v = fit.spec.response(response)
        table = validation.cross_validate(fit, v, k, folds, repetition)
        return ResultFrame.of(table, f"Cross-validation of {fit.spec.structure.names[v]}")

    def plot_diagram(
        self,
        ax: Axes | None = None,
        *,
        alpha: float = 0.05,
        digits: int = 2,
        labels: Mapping[str, str] | None = None,
    ) -> Figure:
        """Draw the path diagram, with the coefficients on its arrows and each response's R².

        Parameters
        ----------
        ax : Axes, optional
        alpha : float
            Arrows whose interval at this level holds zero are dashed.
        digits : int
            Decimal places.
        labels : dict, optional
            From a column, or a whole term, to the text of its box.

        Returns
        -------
        Figure
        """
        from copmodels.models.path.figures import path_diagram

        return path_diagram(self._fit, ax, alpha=alpha, digits=digits, rename=Labels(labels))

    def remove_data(self) -> None:
        super().remove_data()
        self.__dict__.pop("least_squares", None)
