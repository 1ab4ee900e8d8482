"""Copula regression."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

from copmodels.arguments import checked_count
from copmodels.engine.fitter import SCIPY_METHODS, Optimiser
from copmodels.errors import choose
from copmodels.fitted.defaults import checked_specification
from copmodels.fitted.families import CopulaLike, MarginLike, OneEach, one_per_response
from copmodels.fitted.fit import Fit, Settings
from copmodels.fitted.growth import grown
from copmodels.fitted.misfit import with_safe_errors
from copmodels.fitted.ties import refuse_ordered_ties
from copmodels.fitted.wrong_copula import with_safe_estimator
from copmodels.formula.source import DataLike
from copmodels.models.base import Arrays, ByRow, Designs, Model, Subset, read_sample
from copmodels.models.conditional import predicted_at
from copmodels.models.grouped_settings import read_method
from copmodels.models.regression.results import CopulaRegressionResults
from copmodels.predict.given import Given


class CopulaRegression(Model):
    """Regression of several responses, whose margins are joined by a copula.

    `copmodels.copreg` builds it from a formula.

    Parameters
    ----------
    endog : array-like, shape (n,) or (n, responses)
    exog : array-like or list of them, optional
        The design of every response, or of each. As in statsmodels, no intercept is added.
    margins : str or Margin, or a list or dict of them by response, optional
        By default normal. The margin of a response with only two values must be named.
    copula : str or Copula, optional
        ``"vine"`` chooses a family for each pair of responses; see `copmodels.copulas.Vine`.
        By default Gaussian. It must be named where a response is a regressor of another, and none of its
        own regressors is excluded from that other's equation.
    parts : dict, optional
        The designs of other parameters, by label, as in ``{"theta": z, "sigma(y1)": w}``.
    freq_weights : str or array-like, optional
        How many identical observations each row stands for.
    sample_weights : str or array-like, optional
        Inverse probabilities of selection. Standard errors are then always sandwiches.
    subset : array-like, optional
        A boolean mask or index labels.
    missing : {"drop", "available", "raise"}, optional
        A row that lacks some responses is dropped, contributes those that it has, or is an error. By default
        it is dropped, unless its lack of one response plainly depends on another.
    within : str or array-like, optional
        Each row's group. The copula then joins the rows of a group, for one response in long form.
    time : str or array-like, optional
        When each row was observed: numbers, dates or ordered categories. With it the default copula is
        "gaussian_ar1", and "gaussian" and "t" have a correlation for each pair of waves. Without `within`,
        all rows are one series.
    """

    def __init__(
        self,
        endog: Arrays,
        exog: Designs = None,
        margins: OneEach[MarginLike | None] = None,
        copula: CopulaLike | None = None,
        *,
        parts: Mapping[str, Arrays | None] | None = None,
        freq_weights: ByRow = None,
        sample_weights: ByRow = None,
        subset: Subset = None,
        missing: str | None = None,
        within: ByRow = None,
        time: ByRow = None,
    ) -> None:
        weights = {
            "freq_weights": freq_weights,
            "sample_weights": sample_weights,
            "within": within,
            "time": time,
        }
        sample = read_sample(
            endog,
            exog,
            parts,
            margins=margins,
            copulas=copula,
            subset=subset,
            missing=missing,
            weights=weights,
        )
        chosen = one_per_response(margins, sample.formula, "margins")
        super().__init__(checked_specification(sample, chosen, copula))

    def fit(
        self,
        estimator: str | None = None,
        method: str = "newton",
        cov_type: str | None = None,
        cov_kwds: Mapping[str, Any] | None = None,
        start_params: ArrayLike | None = None,
        maxiter: int = 100,
        disp: object = None,
    ) -> CopulaRegressionResults:
        """Fit the model.

        Parameters
        ----------
        estimator : {"ifm", "fml"}, optional
            Two stages, in which each margin equals its own regression, or full maximum likelihood. The
            default is two stages, unless a response is a regressor of another, some rows lack one, or the
            copula joins groups. There it turns to two stages if the copula plainly biases the margin.
        method : {"newton", "bfgs", "lbfgs", "nm", "powell", "cg"}
            Whichever is used, Newton's method checks and polishes its answer.
        cov_type : {"nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster", "survey", "HAC"}, optional
            Each allows for both stages. "nonrobust" becomes "HC2" under sampling weights, a pairwise
            likelihood, or ``ald`` and ``empirical`` margins. The default is "nonrobust", or "HC2" where
            the data plainly refute the model's own errors. With ``within`` it is "cluster" over the
            groups, or "HAC" for a single series.
        cov_kwds : dict, optional
            ``groups`` for "cluster", with ``strata`` for "survey", and ``maxlags`` for "HAC".
            Under any, ``use_correction=False`` gives the plain large-sample errors, tests and intervals.
        start_params : array-like, optional
        maxiter : int
            Newton iterations for each stage.
        disp : optional
            Accepted as in statsmodels. A fit prints nothing.

        Returns
        -------
        CopulaRegressionResults
        """
        spec, chosen, covariance = read_method(self.spec, estimator, cov_type, cov_kwds)
        optimiser = Optimiser(
            choose("method", method, ["newton", *SCIPY_METHODS]), checked_count(maxiter, "maxiter", 0)
        )
        settings = Settings(chosen, covariance, optimiser)
        fit = Fit.of(spec, settings, None if start_params is None else spec.coordinates.read(start_params))
        fit = grown(fit, fit.on)
        fit = with_safe_estimator(fit) if estimator is None else fit
        fit = with_safe_errors(fit) if cov_type is None else fit
        refuse_ordered_ties(fit.spec, fit.at)
        return CopulaRegressionResults(self if fit.spec is self.spec else self.of(fit.spec), fit)._warned()

    def predict(
        self,
        params: ArrayLike,
        exog: DataLike | None = None,
        which: str | None = None,
        q: float | None = None,
        given: Given = None,
    ) -> pd.DataFrame:
        """Return the predictions of `CopulaRegressionResults.predict` at any coefficients."""
        return predicted_at(self.spec, params, exog, which, q, given)


CopulaRegressionResults._model_class = CopulaRegression
