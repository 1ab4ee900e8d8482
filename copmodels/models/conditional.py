"""Results that model responses given covariates: prediction, dependence and diagnostics."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from copmodels.arguments import Seed, as_list, checked_count, checked_level, generator
from copmodels.calls import checked_methods
from copmodels.errors import InputError, UnsupportedError
from copmodels.fitted.fit import Fit
from copmodels.fitted.model import FittedModel
from copmodels.fitted.specification import Specification
from copmodels.fitted.uncertainty import INTERVAL_COLUMNS, Delta, Interval, Uncertainty
from copmodels.formula.source import DataLike
from copmodels.inference import diagnostics
from copmodels.inference.goodness import goodness_of_fit
from copmodels.inference.hypotheses import smooth_tests, term_tests
from copmodels.models.frames import ResultFrame
from copmodels.models.plots import PlottedResults
from copmodels.models.results import Fitted
from copmodels.predict.dependence import dependence, read_pair
from copmodels.predict.given import Given, read_given
from copmodels.predict.marginal_effects import marginal_effects
from copmodels.predict.prediction import Request, predictions
from copmodels.predict.probability import Limits, event_probability
from copmodels.predict.residual_error import with_residual_error
from copmodels.predict.residuals import residuals
from copmodels.predict.scenario import Scenario
from copmodels.predict.simulation import draw
from copmodels.repetition import Repetition
from copmodels.sizes import require_within


@checked_methods
class Prediction:
    """Predictions with their uncertainty. It comes from ``get_prediction``."""

    def __init__(
        self,
        scenario: Scenario,
        uncertainty: Uncertainty,
        request: Request,
        given: Given,
        again: Callable[[], Prediction] | None = None,
    ) -> None:
        self._again = again
        self._scenario, self._uncertainty, self._request = scenario, uncertainty, request
        self._known = read_given(scenario, given)
        self._quantities = predictions(scenario, request, self._known)

    def _interval(self, j: int, alpha: float) -> Interval:
        def values(model: FittedModel) -> np.ndarray:
            return predictions(self._scenario.of(model), self._request, self._known)[j].values(model.coefs)

        found, least = (
            self._quantities[j].intervals(self._uncertainty, alpha),
            0 if self._request.kind == "variance" else -np.inf,
        )
        if self._request.is_modelled(self._scenario.spec.margins[j]) and not self._known:
            return found
        return with_residual_error(found, self._scenario.model, values, alpha, least)

    def _decoded(self, j: int, values: np.ndarray) -> np.ndarray | pd.Categorical:
        """Return the labels of quantiles that are codes."""
        response = self._scenario.spec.coded[j]
        is_code = response.levels is not None and self._request.under(response.margin).kind == "quantile"
        return response.decoded(np.round(values)) if is_code else values

    @property
    def predicted(self) -> pd.DataFrame:
        """The predictions, a column per response."""
        names, coefs = self._scenario.spec.responses, self._scenario.model.coefs
        columns = {
            names[j]: self._decoded(j, quantity.values(coefs)) for j, quantity in self._quantities.items()
        }
        return pd.DataFrame(columns, self._scenario.index)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return ``estimate``, ``se``, ``lower`` and ``upper`` under each response's name."""
        columns = {}
        for j in self._quantities:
            for key, values in zip(INTERVAL_COLUMNS, self._interval(j, alpha)):
                columns[self._scenario.spec.responses[j], key] = (
                    values if key == "se" else self._decoded(j, values)
                )
        return pd.DataFrame(columns, self._scenario.index)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return ``lower`` and ``upper`` under each response's name."""
        return self.summary_frame(alpha).drop(columns=["estimate", "se"], level=1)

    def __repr__(self) -> str:
        return repr(self.summary_frame())

    def __reduce__(self) -> tuple[object, ...]:
        # Its quantities are closures, so a pickle holds the results and the call.
        return self._again, ()


def _as_now(given: Any) -> Any:
    """Return a copy of rows or values that the caller may go on to change."""
    if isinstance(given, Mapping):
        return {name: _as_now(values) for name, values in given.items()}
    return given.copy() if isinstance(given, pd.DataFrame | pd.Series | np.ndarray | list) else given


def predicted_at(
    spec: Specification,
    params: ArrayLike,
    new: DataLike | None,
    which: str | None = None,
    q: float | None = None,
    given: Given = None,
) -> pd.DataFrame:
    """Return the predictions of a specification at any named coefficients."""
    model = FittedModel(spec, spec.coordinates.read(params))
    return Prediction(Scenario(model, new), model.uncertainty, Request.read(which, q), given).predicted


@checked_methods
class Predicting:
    """Quantities of the fitted distribution, with their intervals."""

    @property
    def _source(self) -> tuple[FittedModel, Uncertainty]:
        """The model, and where its intervals come from."""
        raise NotImplementedError

    def get_prediction(
        self,
        new: DataLike | None = None,
        which: str | None = None,
        q: float | None = None,
        given: Given = None,
    ) -> Prediction:
        """Return the predictions of `predict`, with standard errors and intervals in ``summary_frame()``."""
        model, uncertainty = self._source
        scenario = Scenario(model, new)
        again = partial(self.get_prediction, _as_now(new), which, q, _as_now(given))
        return Prediction(scenario, uncertainty, Request.read(which, q), given, again)

    def predict(
        self,
        new: DataLike | None = None,
        which: str | None = None,
        q: float | None = None,
        given: Given = None,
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
        model, uncertainty = self._source
        return Prediction(Scenario(model, new), uncertainty, Request.read(which, q), given).predicted

    def dependence(self, new: DataLike | None = None, alpha: float = 0.05) -> pd.DataFrame:
        """Return the copula's parameters, ``tau``, ``tail_lower`` and ``tail_upper`` in each row.

        Each has an interval, in columns such as ``tau_ci_lower`` and ``tau_ci_upper``. Where pairs of
        responses differ, the index has a last level ``pair``, and ``theta`` is the ordinary correlation.
        """
        model, uncertainty = self._source
        return dependence(Scenario(model, new), uncertainty, alpha)

    def probability(
        self,
        new: DataLike | None = None,
        below: Limits = None,
        above: Limits = None,
        how: str = "all",
        given: Given = None,
        alpha: float | None = None,
    ) -> pd.Series | pd.DataFrame:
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
        model, uncertainty = self._source
        scenario = Scenario(model, new)
        quantity = event_probability(scenario, below, above, how, given)
        if alpha is not None:
            if isinstance(uncertainty, Delta) and not model.converged:
                raise UnsupportedError(
                    "The fit did not converge, so a probability has no interval. Simplify the model as its "
                    "warning says, or leave out alpha."
                )

            def values(variant: FittedModel) -> np.ndarray:
                return event_probability(scenario.of(variant), below, above, how, given).values(model.coefs)

            found = with_residual_error(
                quantity.intervals(uncertainty, alpha), model, values, alpha, 0.0, 1.0
            )
            return found.frame(scenario.index, INTERVAL_COLUMNS)
        return pd.Series(quantity.values(model.coefs), scenario.index, name="probability")


class ConditionalResults(Predicting, PlottedResults[Fitted]):
    """Results of a model of the responses given covariates."""

    @property
    def _source(self) -> tuple[FittedModel, Uncertainty]:
        return self._fit, self._fit.uncertainty

    def _maximum(self) -> Fit:
        """Return the fit whose replicates the tests of fit use."""
        raise NotImplementedError

    @property
    def fittedvalues(self) -> pd.DataFrame:
        """The default predictions for the rows of the fit."""
        return self.predict()

    @property
    def edf(self) -> pd.Series:
        """The effective degrees of freedom of each smooth."""
        return smooth_tests(self._fit)["edf"]

    def simulate(
        self, new: DataLike | None = None, reps: int | None = None, rng: Seed = None
    ) -> pd.DataFrame:
        """Draw the responses from the fitted model, before any censoring.

        Parameters
        ----------
        new : DataFrame or mapping, optional
        reps : int, optional
            Draws for each row. If given, the index gains a first level ``rep``.
        rng : int or Generator, optional
        """
        scenario, count = (
            Scenario(self._fit, new),
            1 if reps is None else checked_count(reps, "reps for each row"),
        )
        sizes = count, max(scenario.size, 1), len(scenario.spec.responses)
        require_within("simulated values", *sizes, remedy="Lower reps, or simulate fewer rows at a time.")
        draws = draw(scenario, generator(rng), count)
        index = scenario.index
        if reps is not None:
            rows = scenario.index[np.tile(np.arange(scenario.size), count)]
            levels = [rows.get_level_values(level) for level in range(rows.nlevels)]
            index = pd.MultiIndex.from_arrays(
                [np.repeat(np.arange(count), scenario.size), *levels], names=["rep", *rows.names]
            )
        columns = {
            response.name: response.decoded(y.ravel()) for response, y in zip(scenario.spec.coded, draws)
        }
        return pd.DataFrame(columns, index)

    def get_margeff(
        self,
        at: str | None = None,
        /,
        q: float | None = None,
        alpha: float = 0.05,
        *,
        which: str | None = None,
    ) -> ResultFrame:
        """Return the average marginal effect of each covariate on each response and on Kendall's tau.

        Effects are on what `predict` gives for `which` and `q`. A numeric column gives its mean slope, and a
        factor, a binary column or a stepped term the mean change from its first level. A curve in a count,
        or a slope with steps, gives the mean change for one more unit, labelled as in ``kids[+1]``.

        `which` may come first without its name, except for "mean" and "median": in that place statsmodels
        takes them for the covariates' values to evaluate effects `at`.
        """
        if at is not None and which is not None:
            raise InputError("which is given twice.", "Give it once, by name.")
        is_place = isinstance(at, str) and at.strip().lower() in ("mean", "median")
        which = which if at is None else at
        if is_place or not isinstance(which, str | None) or which in ("overall", "zero", "all"):
            raise InputError(
                "get_margeff has no at=: effects are averaged over the rows of the fit.",
                "For the effect on the response's mean or median, write which='mean' or which='median'. For "
                "effects at chosen values, take differences of predict(new).",
            )
        effects = marginal_effects(self._fit, Request.read(which, q), alpha)
        return ResultFrame.of(effects.frame, "Average marginal effects")

    def _term_tests(self) -> pd.DataFrame:
        return term_tests(self._fit)

    def residuals(self, kind: str = "quantile", rng: Seed = 0) -> pd.DataFrame:
        """Return residuals, a column per response.

        Parameters
        ----------
        kind : {"quantile", "cox_snell", "pit", "pearson", "response"}
            Under the model the first three are standard normal, unit exponential and uniform. The last
            two are NaN in censored rows.
        rng : int or Generator
            Spreads discrete and censored rows over their intervals.
        """
        return residuals(self._fit, kind, rng)

    def residual_trends(self, rng: Seed = 0) -> ResultFrame:
        """Test each response's quantile residuals, and their spread, against each covariate."""
        note = "Kendall's tau for numbers, and the Kruskal-Wallis test for factors."
        return ResultFrame.of(
            diagnostics.residual_trends(self._fit, rng), "Residuals against covariates", [note]
        )

    def tail_probabilities(
        self, levels: Sequence[float] = (0.05, 0.1, 0.25), pair: Sequence[str] | None = None, rng: Seed = 0
    ) -> ResultFrame:
        """Compare the share of rows in which a pair of responses are both in a tail with its fitted value."""
        levels = [checked_level(level, "Each of levels") for level in as_list(levels)]
        note = "lower and upper bound the share that the model gives in 95% of samples."
        return ResultFrame.of(
            diagnostics.tail_probabilities(self._fit, levels, read_pair(self._fit.spec, pair), rng),
            "Joint tails",
            [note],
        )

    def local_tau(
        self,
        covariate: str | ArrayLike,
        bins: int | None = None,
        pair: Sequence[str] | None = None,
        rng: Seed = 0,
    ) -> ResultFrame:
        """Return Kendall's tau of a pair's residuals in groups of a covariate, beside the fitted tau."""
        spec, bins = self._fit.spec, None if bins is None else checked_count(bins, "bins")
        positions, column = read_pair(spec, pair), spec.sample.align(covariate, "the covariate")
        return ResultFrame.of(
            diagnostics.local_tau(self._fit, column, bins, positions, rng), "Local Kendall's tau"
        )

    def gof(
        self, reps: int = 999, rng: Seed = None, n_jobs: int | None = None, progress: bool | None = None
    ) -> ResultFrame:
        """Test the fit of each margin and of the copula, by a parametric bootstrap that refits both.

        It cannot afford a posterior for each replicate, so for SUQR the data and the replicates alike are
        fitted in two stages, and the margins are tested only under the joint posterior.

        Parameters
        ----------
        reps : int
            Replicates. With 0, only the statistics are computed.
        rng : int or Generator, optional
        n_jobs : int, optional
            Workers, as in joblib. The draws do not depend on it.
        progress : bool, optional
            Whether to show a progress bar.

        Returns
        -------
        DataFrame
            ``statistic`` and ``pvalue``. A margin's rows are ``ks(y)``, ``ad(y)`` and ``cvm(y)``, and the
            copula's are ``cvm``, ``ad`` and ``kendall``.
        """
        repetition = Repetition(reps, rng, n_jobs, progress).within_limits(self._fit.spec.footprint)
        found = goodness_of_fit(self._maximum(), repetition)
        return ResultFrame.of(found.with_attrs(), "Goodness of fit")
