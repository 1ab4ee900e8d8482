"""Predictions, probabilities and dependence in each row, with their intervals."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from copmodels.calls import checked_methods
from copmodels.errors import UnsupportedError, warn
from copmodels.fitted.model import FittedModel
from copmodels.fitted.uncertainty import INTERVAL_COLUMNS, Delta, Interval, Uncertainty
from copmodels.formula.source import DataLike
from copmodels.models.frames import WideFrame
from copmodels.predict.averages import Measure, Population
from copmodels.predict.bands import band_floors
from copmodels.predict.dependence import dependence
from copmodels.predict.given import ByName, Conditions, Given, read_conditions
from copmodels.predict.prediction import (
    Levels,
    Target,
    detail_names,
    left_to_predict,
    prediction,
    read_targets,
)
from copmodels.predict.probability import event_probability, read_event
from copmodels.predict.quantity import Quantity
from copmodels.predict.rare import chance_intervals, is_profiled, profiled_values
from copmodels.predict.residual_error import beyond_residuals, with_residual_error
from copmodels.predict.scenario import Scenario
from copmodels.predict.setting import refuse_mediated


def rows_note(new: DataLike | None) -> str:
    """Say what the errors of a mean take its rows to be."""
    return (
        "Errors allow for the rows being a sample."
        if new is None
        else "The complete rows are taken as fixed."
    )


@checked_methods
class Prediction:
    """Predictions with their uncertainty. It comes from ``get_prediction``."""

    def __init__(
        self,
        scenario: Scenario,
        uncertainty: Uncertainty,
        which: str | None,
        q: Levels,
        conditions: Conditions,
        again: Callable[[], Prediction] | None = None,
    ) -> None:
        self._scenario, self._uncertainty, self._conditions, self._again = (
            scenario,
            uncertainty,
            conditions,
            again,
        )
        self._targets = read_targets(scenario.spec, which, q, left_to_predict(scenario.spec, conditions))
        refuse_mediated(scenario, conditions, [target.position for target in self._targets])
        self._quantities = [prediction(scenario, j, request, conditions) for j, request, _ in self._targets]

    def _interval(self, target: Target, quantity: Quantity, alpha: float) -> Interval:
        (j, request, _), scenario = target, self._scenario
        conditions, uncertainty = self._conditions, self._uncertainty

        def values(model: FittedModel) -> np.ndarray:
            return prediction(scenario.of(model), j, request, conditions).values(model.coefs)

        found = quantity.intervals(uncertainty, alpha)
        if request.is_modelled(scenario.spec.margins[j]) and not conditions.responses:
            return found
        if reason := beyond_residuals(scenario.spec, j, request.level):
            warn(reason)
            return found.withheld(np.ones(len(found.estimate), bool))
        if request.kind in ("quantile", "es") and is_profiled(
            scenario, [j, *conditions.responses], uncertainty
        ):
            found = profiled_values(scenario, j, quantity, found, alpha)
        return with_residual_error(
            found, scenario.model, values, alpha, *request.bounds(scenario.spec.coded[j])
        )

    def _decoded(self, target: Target, values: np.ndarray) -> np.ndarray | pd.Categorical:
        """Return the labels of quantiles that are codes."""
        response = self._scenario.spec.coded[target.position]
        is_code = response.levels is not None and target.request.under(response.margin).kind == "quantile"
        return response.decoded(np.round(values)) if is_code else values

    @property
    def predicted(self) -> pd.DataFrame:
        """The predictions: a column for each response, or for each of its categories or levels."""
        coefs, details = self._scenario.model.coefs, detail_names(self._targets)
        columns = {
            target.label if details else target.label[0]: self._decoded(target, quantity.values(coefs))
            for target, quantity in zip(self._targets, self._quantities)
        }
        frame = pd.DataFrame(columns, self._scenario.index)
        return frame.rename_axis(columns=["response", *details]) if details else frame

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return ``estimate``, ``se``, ``lower`` and ``upper`` under the name of each of `predicted`."""
        columns = {}
        for target, quantity in zip(self._targets, self._quantities):
            for key, values in zip(INTERVAL_COLUMNS, self._interval(target, quantity, alpha)):
                columns[(*target.label, key)] = values if key == "se" else self._decoded(target, values)
        return WideFrame(columns, self._scenario.index)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return ``lower`` and ``upper`` under each response's name."""
        frame = self.summary_frame(alpha)
        return frame.drop(columns=["estimate", "se"], level=frame.columns.nlevels - 1)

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


@checked_methods
class Predicting:
    """Quantities of the fitted distribution, with their intervals."""

    @property
    def _source(self) -> tuple[FittedModel, Uncertainty]:
        """The model, and where its intervals come from."""
        raise NotImplementedError

    def _units(self) -> np.ndarray | None:
        """Return the independent unit of each row, unless each observation is one."""
        return self._source[0].units

    def _measure(self, new: DataLike | None, alpha: float) -> Measure:
        model, uncertainty = self._source
        return Measure(uncertainty, alpha, Population(model, self._units()) if new is None else None)

    def get_prediction(
        self,
        new: DataLike | None = None,
        which: str | None = None,
        q: Levels = None,
        given: Given = None,
        *,
        given_below: ByName = None,
        given_above: ByName = None,
        set: ByName = None,
    ) -> Prediction:
        """Return the predictions of `predict`, with standard errors and intervals in ``summary_frame()``."""
        model, uncertainty = self._source
        stated = {"given": given, "given_below": given_below, "given_above": given_above, "set": set}
        again = partial(self.get_prediction, _as_now(new), which, _as_now(q), **_as_now(stated))
        scenario, conditions = read_conditions(Scenario(model, new), given, given_below, given_above, set)
        return Prediction(scenario, uncertainty, which, q, conditions, again)

    def predict(
        self,
        new: DataLike | None = None,
        which: str | None = None,
        q: Levels = None,
        given: Given = None,
        *,
        given_below: ByName = None,
        given_above: ByName = None,
        set: ByName = None,
    ) -> pd.DataFrame:
        """Predict each response, on the scale of the data.

        Parameters
        ----------
        new : DataFrame or mapping, optional
            By default, the rows of the fit. A missing value gives NaN in its row.
        which : str, optional
            "mean", "variance", "quantile", "median", "linear", "probabilities" of the categories, the
            "observed" mean after censoring or selection, or a parameter such as "sigma". By default, the
            modelled quantile of a quantile margin and the mean of any other. "es", the expected shortfall, is
            the mean beyond the q-quantile: below it if q is under a half, and otherwise above.
        q : float or list of float, optional
            The level of the quantile.
        given : dict or list, optional
            Responses to condition on: a dict of their values, or a list of names whose values are in `new`.
        given_below, given_above : dict, optional
            Limits by response, to condition on its being at most, or more than, those.
        set : dict, optional
            Values to set from outside, by response or covariate. They tell nothing of the other responses.

        Returns
        -------
        DataFrame
            A column for each response that is left, or for each of its categories or levels.
        """
        model, uncertainty = self._source
        scenario, conditions = read_conditions(Scenario(model, new), given, given_below, given_above, set)
        return Prediction(scenario, uncertainty, which, q, conditions).predicted

    def dependence(self, new: DataLike | None = None, alpha: float = 0.05) -> pd.DataFrame:
        """Return the copula's parameters, ``tau``, ``tail_lower`` and ``tail_upper`` in each row.

        Each has an interval, in columns such as ``tau_ci_lower`` and ``tau_ci_upper``. Where pairs of
        responses differ, the index has a last level ``pair``, and ``theta`` is the ordinary correlation.
        """
        model, uncertainty = self._source
        return WideFrame(dependence(Scenario(model, new), uncertainty, alpha))

    def probability(
        self,
        new: DataLike | None = None,
        below: ByName = None,
        above: ByName = None,
        how: str = "all",
        given: Given = None,
        alpha: float | None = None,
        *,
        given_below: ByName = None,
        given_above: ByName = None,
        set: ByName = None,
    ) -> pd.Series | pd.DataFrame:
        """Return the probability of an event in each row.

        Parameters
        ----------
        new : DataFrame or mapping, optional
        below, above : dict, optional
            Limits by response, each one value or one per row. Below means at most; above means more than.
        how : {"all", "any"}
            Whether all of the conditions must hold, or at least one.
        given, given_below, given_above, set : optional
            As in `predict`.
        alpha : float, optional
            If given, add a standard error and an interval at this level.

        Returns
        -------
        Series, or with `alpha` a DataFrame
        """
        model, uncertainty = self._source
        scenario, conditions = read_conditions(Scenario(model, new), given, given_below, given_above, set)
        event = read_event(scenario, below, above, how)
        if alpha is None:
            chances = event_probability(scenario, event, conditions).values(model.coefs)
            return pd.Series(chances, scenario.index, name="probability")
        if isinstance(uncertainty, Delta) and not model.converged:
            raise UnsupportedError(
                "The fit did not converge, so a probability has no interval. Simplify the model as its "
                "warning says, or leave out alpha."
            )
        limits = [*event.above.items(), *event.below.items()]
        found = chance_intervals(
            scenario,
            lambda rows: event_probability(rows, event, conditions),
            limits,
            conditions.responses,
            uncertainty,
            alpha,
            band_floors(scenario, event, conditions, alpha),
        )
        return found.frame(scenario.index, INTERVAL_COLUMNS)
