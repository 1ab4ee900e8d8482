"""Return levels, joint return periods and backtests."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from copmodels.arguments import Names, checked_level
from copmodels.calls import checked_methods
from copmodels.errors import DataError, InputError, UnsupportedError, choose
from copmodels.fitted.equations import Equation
from copmodels.fitted.model import FittedModel
from copmodels.fitted.uncertainty import Interval
from copmodels.formula.source import DataLike
from copmodels.inference.backtest import FEW_EXPECTED, exceedance_tests
from copmodels.models.frames import ResultFrame
from copmodels.models.predicting import Predicting
from copmodels.predict import return_levels as levels
from copmodels.predict.averages import ESTIMATE_COLUMNS
from copmodels.predict.given import ByName, as_dict, find_response, read_conditions, read_given, read_limits
from copmodels.predict.prediction import Levels, prediction, read_targets
from copmodels.predict.rare import chance_intervals, is_profiled
from copmodels.predict.return_periods import KINDS, exceedance_chance
from copmodels.predict.scenario import Scenario
from copmodels.predict.survival import by_row


def _scenario(model: FittedModel, new: DataLike | None, equations: Sequence[Equation]) -> Scenario:
    """Return the new rows; by default those of the fit, or a single one where all of those are alike."""
    are_alike = new is None and all(equation.design.is_constant for equation in equations)
    return Scenario(model, pd.DataFrame(index=[0]) if are_alike else new)


def _observed(scenario: Scenario, j: int) -> np.ndarray:
    return read_given(scenario, [scenario.spec.responses[j]])[j]


@checked_methods
class Extremes(Predicting):
    """What the model says of rare events, and how well it has foretold them."""

    def return_level(
        self,
        periods: ArrayLike = (10, 50, 100),
        new: DataLike | None = None,
        *,
        responses: Names = None,
        per_period: float = 1.0,
        alpha: float = 0.05,
    ) -> ResultFrame:
        """Return an estimate table of the levels that are passed once in so many periods, on average.

        Parameters
        ----------
        periods : float or list of float
        new : DataFrame or mapping, optional
            The covariates, taken to stay as they are. By default the rows of the fit, or a single row if
            there are no covariates.
        responses : str or list of str, optional
            By default those with a margin of extremes or, if none has one, all that are not discrete.
        per_period : float
            The mean number of rows in a period: 1 for annual maxima, or the peaks in a year under ``gpd``.
        alpha : float

        Returns
        -------
        DataFrame
            A row for each row, response and period. A maximum's intervals come from the profile likelihood.
            ``pvalue`` is NaN: there is nothing to test.
        """
        (model, uncertainty), alpha = self._source, checked_level(alpha, "alpha")
        spec, per_period = model.spec, levels.read_per_period(per_period)
        wanted, lengths = levels.read_responses(spec, responses), levels.read_periods(periods, per_period)
        scenario = _scenario(model, new, [equation for j in wanted for equation in spec.of_response(j)])
        found = np.array(
            [levels.return_levels(scenario, j, lengths * per_period, uncertainty, alpha) for j in wanted]
        )
        found = found.reshape(len(wanted), len(Interval._fields), scenario.size, -1).transpose(1, 2, 0, 3)
        index = by_row(scenario, {"response": [spec.responses[j] for j in wanted], "period": lengths})
        notes = [
            levels.period_note(spec, wanted, per_period),
            levels.interval_note(scenario, wanted, uncertainty),
        ]
        table = Interval(*found.reshape(len(found), -1)).frame(index, ESTIMATE_COLUMNS)
        return ResultFrame.of(table, "Return levels", list(filter(None, notes)))

    def return_period(
        self,
        above: ByName,
        new: DataLike | None = None,
        kind: str = "and",
        *,
        per_period: float = 1.0,
        alpha: float = 0.05,
    ) -> ResultFrame:
        """Return an estimate table of the mean number of periods between rows that pass some limits.

        Parameters
        ----------
        above : dict
            Limits by response, each one value or one per row.
        new : DataFrame or mapping, optional
            As in `return_level`.
        kind : {"and", "or", "kendall"}
            A row passes if all of those responses are higher; if any is; or, for two, if it lies on a higher
            contour of their joint distribution function.
        per_period, alpha : float
            As in `return_level`.

        Returns
        -------
        DataFrame
        """
        (model, uncertainty), alpha = self._source, checked_level(alpha, "alpha")
        spec, kind, per_period = model.spec, choose("kind", kind, KINDS), levels.read_per_period(per_period)
        limits = as_dict(above, "above and below", "limit, as in above={'y': 4.5}")
        wanted = [find_response(spec, name) for name in limits]
        are_single = all(np.size(limit) == 1 for limit in limits.values())
        scenario = _scenario(model, new, spec.equations) if are_single else Scenario(model, new)
        stated = [*read_limits(scenario, limits).items()]
        chance, se, lower, upper, pvalue = chance_intervals(
            scenario, lambda rows: exceedance_chance(rows, limits, kind), stated, (), uncertainty, alpha
        )
        notes = [levels.period_note(spec, wanted, per_period)]
        if is_profiled(scenario, wanted, uncertainty):
            notes += ["Intervals come from the profile likelihood."]
        with np.errstate(all="ignore"):
            found = np.array([1 / chance, se / chance**2, 1 / upper, 1 / lower, np.nan * pvalue]) / per_period
        return ResultFrame.of(
            Interval(*found).frame(scenario.index, ESTIMATE_COLUMNS), "Return period", notes
        )

    def backtest(
        self,
        new: DataLike | None = None,
        q: Levels = None,
        *,
        responses: Names = None,
        given_below: ByName = None,
        given_above: ByName = None,
    ) -> ResultFrame:
        """Test whether rows pass their predicted quantile as often as they should, and not in runs.

        Parameters
        ----------
        new : DataFrame or mapping, optional
            Rows with their responses, in the order of time. By default those of the fit, which flatter it.
        q : float or list of float, optional
            The level; by default that of a quantile margin. A row exceeds its quantile by lying below it if q
            is under a half, and otherwise by lying above.
        responses : str or list of str, optional
            By default, all that are not discrete.
        given_below, given_above : dict, optional
            As in `predict`, to test CoVaR. Only the rows that meet these conditions count.

        Returns
        -------
        DataFrame
            For each response and level: the ``rows``, the ``exceedances`` and how many are ``expected``, and
            three likelihood ratios with their p-values. ``kupiec`` tests the rate, ``independence`` whether
            one exceedance follows another, and ``christoffersen`` both.
        """
        model = self._source[0]
        spec, rows = model.spec, {}
        scenario, conditions = read_conditions(Scenario(model, new), None, given_below, given_above)
        if new is None and spec.weights.values is not None:
            raise UnsupportedError(
                "A backtest counts each row once, and the fit has weights.", "Give the rows as new."
            )
        counted = np.ones(scenario.size, bool)
        for limits, holds in ((conditions.below, np.less_equal), (conditions.above, np.greater)):
            for j, limit in limits.items():
                counted &= holds(_observed(scenario, j), limit)
        wanted = [
            j for j in levels.read_responses(spec, responses, every=True) if j not in conditions.responses
        ]
        for j, request, _ in read_targets(spec, "quantile", q, wanted):
            name, level = spec.responses[j], request.under(spec.margins[j]).level
            if level is None:
                raise InputError(
                    f"The margin of {name!r} models no quantile.", "Give a level, such as q=0.05."
                )
            gaps = (
                _observed(scenario, j) - prediction(scenario, j, request, conditions).values(model.coefs)
            )[counted]
            if np.isnan(gaps).all():
                raise DataError(f"No row has {name!r} and its covariates, and meets the conditions.")
            passed = np.where(np.isnan(gaps), np.nan, gaps < 0 if level < 0.5 else gaps > 0)
            rows[name, level] = exceedance_tests(passed, min(level, 1 - level))
        table = pd.DataFrame(rows.values(), pd.MultiIndex.from_tuples(rows, names=["response", "q"]))
        notes = ["A small p-value speaks against the predicted quantile, which is taken as known."]
        if responses is None and len(wanted) + len(conditions.responses) < len(spec.responses):
            notes.append(
                "Discrete responses are left out, since they pass no value with exactly that chance."
            )
        if new is None:
            notes.append("These are the rows of the fit, which flatter it.")
        if (table["expected"] < FEW_EXPECTED).any():
            notes.append(f"Where under {FEW_EXPECTED} exceedances are expected, Kupiec's p-value is exact.")
        return ResultFrame.of(table, "Backtest", notes)
