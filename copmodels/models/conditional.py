"""Results that model responses given covariates: prediction, dependence and diagnostics."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.stats.contrast import WaldTestResults

from copmodels.arguments import checked_count, generator
from copmodels.fitted.fit import Fit
from copmodels.fitted.uncertainty import Uncertainty, by_delta
from copmodels.inference import diagnostics
from copmodels.inference.goodness import goodness_of_fit
from copmodels.inference.hypotheses import smooth_tests, term_tests
from copmodels.models.frames import ResultFrame
from copmodels.models.plots import ConditionalPlots
from copmodels.models.results import Results
from copmodels.predict.dependence import dependence
from copmodels.predict.marginal_effects import marginal_effects
from copmodels.predict.prediction import predictions
from copmodels.predict.probability import event_probability
from copmodels.predict.scenario import Law
from copmodels.predict.simulation import draw
from copmodels.repetition import Repetition


class Prediction:
    """Predictions with their uncertainty. It comes from ``get_prediction``."""

    def __init__(
        self, law: Law, uncertainty: Uncertainty, which: str | None, q: float | None, given: Any
    ) -> None:
        self._law, self._quantities, self._coded = predictions(law, which, q, given)
        self._uncertainty = uncertainty

    def _decoded(self, j: int, values: np.ndarray) -> Any:
        return self._law.spec.decoded(j, np.round(values)) if j in self._coded else values

    @property
    def predicted(self) -> pd.DataFrame:
        """The predictions, a column per response."""
        names = self._law.spec.responses
        columns = {names[j]: self._decoded(j, self._law.evaluate(own)) for j, own in self._quantities.items()}
        return pd.DataFrame(columns, self._law.index)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return ``estimate``, ``se``, ``lower`` and ``upper`` under each response's name."""
        columns = {}
        for j, quantity in self._quantities.items():
            for key, values in self._uncertainty(self._law, quantity, alpha)._asdict().items():
                values = values if key == "se" else self._decoded(j, values)
                columns[self._law.spec.responses[j], key] = values
        return pd.DataFrame(columns, self._law.index)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return ``lower`` and ``upper`` under each response's name."""
        return self.summary_frame(alpha).drop(columns=["estimate", "se"], level=1)

    def __repr__(self) -> str:
        return repr(self.summary_frame())


class Predicting:
    """Quantities of the fitted distribution, with intervals by `_uncertainty`."""

    _fit: Fit
    _uncertainty: Uncertainty = staticmethod(by_delta)

    def get_prediction(
        self, new: Any = None, which: str | None = None, q: float | None = None, given: Any = None
    ) -> Prediction:
        """Return the predictions of `predict`, with standard errors and intervals in ``summary_frame()``."""
        return Prediction(Law(self._fit, new), self._uncertainty, which, q, given)

    def predict(
        self, new: Any = None, which: str | None = None, q: float | None = None, given: Any = None
    ) -> pd.DataFrame:
        """Predict each response, on the scale of the data.

        Parameters
        ----------
        new : DataFrame or mapping, optional
            By default, the rows of the fit. A missing value gives NaN in its row.
        which : {"mean", "variance", "quantile", "median", "linear"}, optional
            By default, the modelled quantile of a quantile margin and the mean of any other.
        q : float, optional
            The level of the quantile.
        given : dict or list, optional
            Responses to condition on: a dict of their values, or a list of names whose values are in `new`.

        Returns
        -------
        DataFrame
            A column for each response that is not given.
        """
        return self.get_prediction(new, which, q, given).predicted

    def dependence(self, new: Any = None, alpha: float = 0.05) -> pd.DataFrame:
        """Return the copula's parameters, ``tau``, ``tail_lower`` and ``tail_upper`` in each row.

        Each has an interval, in columns such as ``tau_ci_lower`` and ``tau_ci_upper``. Where pairs of
        responses differ, the index has a last level ``pair``, and ``theta`` is the ordinary correlation.
        """
        return dependence(Law(self._fit, new), self._uncertainty, alpha)

    def probability(
        self,
        new: Any = None,
        below: Mapping[str, Any] | None = None,
        above: Mapping[str, Any] | None = None,
        how: str = "all",
        given: Any = None,
        alpha: float | None = None,
    ) -> Any:
        """Return the probability of an event in each row.

        Parameters
        ----------
        new : DataFrame or mapping, optional
        below, above : dict, optional
            Limits by response, each one value or one per row. Below means at most; above means more than.
        how : {"all", "any"}
            Whether all of the conditions must hold, or at least one.
        given : dict or list, optional
            As in `predict`.
        alpha : float, optional
            If given, add a standard error and an interval at this level.

        Returns
        -------
        Series, or with `alpha` a DataFrame
        """
        law = Law(self._fit, new)
        law, quantity = event_probability(law, below, above, how, given)
        if alpha is not None:
            return pd.DataFrame(self._uncertainty(law, quantity, alpha)._asdict(), law.index)
        return pd.Series(law.evaluate(quantity), law.index, name="probability")


class ConditionalResults(ConditionalPlots, Predicting, Results):
    """Results of a model of the responses given covariates."""

    @property
    def fittedvalues(self) -> pd.DataFrame:
        """The default predictions for the rows of the fit."""
        return self.predict()

    @property
    def edf(self) -> pd.Series:
        """The effective degrees of freedom of each smooth."""
        return smooth_tests(self._fit)["edf"]

    def simulate(self, new: Any = None, reps: int | None = None, rng: Any = None) -> pd.DataFrame:
        """Draw the responses from the fitted model, before any censoring.

        Parameters
        ----------
        new : DataFrame or mapping, optional
        reps : int, optional
            Draws for each row. If given, the index gains a first level ``rep``.
        rng : int or Generator, optional
        """
        law, count = Law(self._fit, new), 1 if reps is None else checked_count(reps, "reps")
        draws = draw(law, generator(rng), count)
        index = law.index
        if reps is not None:
            rows = law.index[np.tile(np.arange(law.size), count)]
            levels = [rows.get_level_values(level) for level in range(rows.nlevels)]
            index = pd.MultiIndex.from_arrays(
                [np.repeat(np.arange(count), law.size), *levels], names=["rep", *rows.names]
            )
        columns = {name: law.spec.decoded(j, draws[j].ravel()) for j, name in enumerate(law.spec.responses)}
        return pd.DataFrame(columns, index)

    def get_margeff(
        self, which: str | None = None, q: float | None = None, alpha: float = 0.05
    ) -> ResultFrame:
        """Return the average marginal effect of each covariate on each response and on Kendall's tau.

        Effects are on what `predict` gives for `which` and `q`. A numeric column gives its mean slope, and a
        factor or a binary column the mean change from its first level.
        """
        return ResultFrame.of(marginal_effects(self._fit, which, q, alpha), "Average marginal effects")

    def wald_test_terms(self, scalar: bool = True) -> WaldTestResults:
        """Test each term in its equation and, as ``all:term``, across the equations that share it.

        Statistics are always scalars; `scalar` is accepted as in statsmodels.
        """
        table = term_tests(self._fit).rename(columns={"df": "df_constraint"})
        return WaldTestResults(None, "chi2", None, table=table[["statistic", "pvalue", "df_constraint"]])

    def residuals(self, kind: str = "quantile", rng: Any = 0) -> pd.DataFrame:
        """Return residuals, a column per response.

        Parameters
        ----------
        kind : {"quantile", "cox_snell", "pit", "pearson", "response"}
            Under the model the first three are standard normal, unit exponential and uniform. The last
            two are NaN in censored rows.
        rng : int or Generator
            Spreads discrete and censored rows over their intervals.
        """
        return diagnostics.residuals(self._fit, kind, rng)

    def residual_trends(self, rng: Any = 0) -> ResultFrame:
        """Test each response's quantile residuals, and their spread, against each covariate."""
        note = "Kendall's tau for numbers, and the Kruskal-Wallis test for factors."
        return ResultFrame.of(
            diagnostics.residual_trends(self._fit, rng), "Residuals against covariates", [note]
        )

    def tail_probabilities(
        self, levels: Sequence[float] = (0.05, 0.1, 0.25), pair: Sequence[str] | None = None, rng: Any = 0
    ) -> ResultFrame:
        """Compare the share of rows in which a pair of responses are both in a tail with its fitted value."""
        note = "lower and upper bound the share that the model gives in 95% of samples."
        return ResultFrame.of(
            diagnostics.tail_probabilities(self._fit, levels, pair, rng), "Joint tails", [note]
        )

    def local_tau(
        self, covariate: Any, bins: int | None = None, pair: Sequence[str] | None = None, rng: Any = 0
    ) -> ResultFrame:
        """Return Kendall's tau of a pair's residuals in groups of a covariate, beside the fitted tau."""
        return ResultFrame.of(
            diagnostics.local_tau(self._fit, covariate, bins, pair, rng), "Local Kendall's tau"
        )

    def gof(
        self, reps: int = 999, rng: Any = None, n_jobs: int | None = None, progress: bool | None = None
    ) -> ResultFrame:
        """Test the fit of each margin and of the copula, by a parametric bootstrap that refits both.

        Parameters
        ----------
        reps : int
            Replicates. With 0, only the statistics are computed.
        rng : int or Generator, optional
        n_jobs : int, optional
            Workers, as in joblib. The draws do not depend on it.
        progress : bool, optional
            By default a bar appears once a run has taken two seconds.

        Returns
        -------
        DataFrame
            ``statistic`` and ``pvalue``. A margin's rows are ``ks(y)``, ``ad(y)`` and ``cvm(y)``, and the
            copula's are ``cvm``, ``ad`` and ``kendall``.
        """
        return ResultFrame.of(
            goodness_of_fit(self._fit, Repetition(reps, rng, n_jobs, progress)), "Goodness of fit"
        )
