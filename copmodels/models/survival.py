"""Survival curves, hazards and restricted means, as estimate tables."""

from __future__ import annotations

from numpy.typing import ArrayLike

from copmodels.arguments import Names, checked_level
from copmodels.calls import checked_methods
from copmodels.errors import InputError, choose
from copmodels.formula.source import DataLike
from copmodels.models.frames import ResultFrame
from copmodels.models.predicting import Predicting, rows_note
from copmodels.predict import survival as curves
from copmodels.predict.averages import Grouping, estimate_table, read_groups
from copmodels.predict.given import ByName, Given, read_conditions
from copmodels.predict.scenario import Scenario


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

        With several times, the response ``joint`` is the first of their events. Curves run from the start,
        whatever a row's delayed entry.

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
            A row for each row or group, response and time.
        """
        if not isinstance(average, bool):
            raise InputError(f"average must be True or False, not {average!r}.")
        (model, uncertainty), alpha = self._source, checked_level(alpha, "alpha")
        kind = choose("value of which", "restricted_mean" if which == "rmst" else which, curves.KINDS)
        scenario, conditions = read_conditions(Scenario(model, new), given, given_below, given_above, set)
        wanted = curves.read_curves(model.spec, responses, [*conditions.known, *conditions.outside])
        grid = curves.read_times(model.spec, wanted, times)
        title, notes = kind.replace("_", " ").capitalize(), []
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
