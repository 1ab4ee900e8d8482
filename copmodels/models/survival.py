"""Survival curves, hazards and restricted means, as estimate tables."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from copmodels.arguments import Names, checked_level
from copmodels.calls import checked_methods
from copmodels.errors import InputError, choose
from copmodels.fitted.specification import Specification
from copmodels.formula.source import DataLike
from copmodels.models.frames import ResultFrame
from copmodels.models.predicting import Predicting, rows_note
from copmodels.predict import survival as curves
from copmodels.predict.averages import Grouping, estimate_table, read_groups
from copmodels.predict.coarse_times import refuse_coarse_times
from copmodels.predict.follow_up import Starts, first_entries, lasting_to
from copmodels.predict.given import ByName, Conditions, Given, read_conditions
from copmodels.predict.scenario import Scenario
from copmodels.predict.setting import refuse_mediated


def _late_starts(
    spec: Specification, wanted: list[curves.Curve], conditions: Conditions
) -> tuple[Starts, list[str]]:
    """Return the first entries that a user's conditions leave to apply, and notes on any that they undo."""
    starts, notes = {}, []
    for j, start in first_entries(spec, [j for curve in wanted for j in curve.responses]).items():
        stated = [part[j] for part in (conditions.known, conditions.above, conditions.outside) if j in part]
        if not stated and np.all(conditions.below.get(j, np.inf) > start):
            starts[j] = start
        elif not stated or np.any(stated[0] < start):
            notes.append(
                f"Few rows of {spec.responses[j]}, if any, are at risk before {start:g}. What happens until "
                "then is not measured: it rests on the margin's form alone, and so does this table."
            )
    return starts, notes


@checked_methods
class Survival(Predicting):
    """Responses as times to an event."""

    def survival(
        self,
        new: DataLike | None = None,
        times: ArrayLike | None = None,
        which: str = "survival",
        *,
        responses: Names = None,
        given: Given = None,
        given_below: ByName = None,
        given_above: ByName = None,
        set: ByName = None,
        average: bool = False,
        by: Grouping = None,
        alpha: float = 0.05,
    ) -> ResultFrame:
        """Return an estimate table of the chance of lasting beyond each time, or of what follows from it.

        With several times, the response ``joint`` is the first of their events. Where entry is delayed,
        curves are of those who last until the first few rows have entered, unless `given_above` names
        another time. Times too coarse to pass for exact are refused.

        Parameters
        ----------
        new : DataFrame or mapping, optional
            By default, the rows of the fit.
        times : float or list of float, optional
            By default, a few round ones within the follow-up.
        which : {"survival", "hazard", "cumulative_hazard", "restricted_mean"}
            The last is the mean time without the event, up to each time.
        responses : str or list of str, optional
            By default those that are censored or, if none is, those with a positive margin.
        given, given_below, given_above, set : optional
            As in `predict`: another event happened at a time, by a time, or not by then. A limit on a
            response itself gives its curve among those who lasted so long.
        average : bool
            Whether to average over the rows, as `average_prediction` does.
        by : str, list of str or array-like, optional
            Groups of rows, each with its own average.
        alpha : float

        Returns
        -------
        DataFrame
            A row for each row or group, response and time. ``pvalue`` is NaN: there is nothing to test.
        """
        if not isinstance(average, bool):
            raise InputError(f"average must be True or False, not {average!r}.")
        (model, uncertainty), alpha = self._source, checked_level(alpha, "alpha")
        kind = choose("value of which", "restricted_mean" if which == "rmst" else which, curves.KINDS)
        scenario, conditions = read_conditions(Scenario(model, new), given, given_below, given_above, set)
        wanted = curves.read_curves(model.spec, responses, [*conditions.known, *conditions.outside])
        starts, notes = _late_starts(model.spec, wanted, conditions)
        refuse_mediated(scenario, conditions, [j for curve in wanted for j in curve.responses])
        grid = curves.read_times(model.spec, wanted, times, curves.start_of(wanted, starts))
        if grid.min() < (start := curves.start_of(wanted, starts, -np.inf)):
            origin = {model.spec.responses[j]: 0 for j in starts}
            raise InputError(
                f"Entry is delayed, and too few rows are at risk before {start:g} to measure a curve at "
                f"{grid.min():g}.",
                f"Give later times, or given_above={origin} to extend the margin back to the origin.",
            )
        refuse_coarse_times(model, wanted, grid, up_to=kind == "restricted_mean")
        conditions, among = (
            lasting_to(conditions, starts),
            curves.among_survivors(starts, model.spec.responses),
        )
        title = f"{kind.replace('_', ' ').capitalize()} {among}".strip()
        if starts:
            notes.append(f"Entry is delayed, so all is {among}. given_above= sets another start.")
        if grid.max() > (last := curves.last_time(model.spec, wanted[-1].responses)):
            notes.append(f"Follow-up ends at {last:g}. Later values rest on the margin's tail alone.")
        if not average and by is None:
            table = curves.survival_table(scenario, wanted, kind, conditions, grid, uncertainty, alpha)
            return ResultFrame.of(table, title, notes)
        (groups, names), measure = read_groups(scenario, by), self._measure(new, alpha)
        found = curves.mean_survival(scenario, wanted, kind, conditions, grid, groups, measure)
        table = estimate_table(list(found), [*names, "response", "time"])
        table.index = curves.as_ordered(table.index)
        notes.append(rows_note(new))
        return ResultFrame.of(table, f"{title}, averaged over the rows", notes)
