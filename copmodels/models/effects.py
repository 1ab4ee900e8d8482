"""The effects that people report: marginal, treatment and mediated effects, means, expectations, ratios."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from copmodels.arguments import as_list, require_order
from copmodels.calls import checked_methods
from copmodels.errors import InputError, choose
from copmodels.fitted.fit import Fit
from copmodels.fitted.model import FittedModel
from copmodels.fitted.uncertainty import Uncertainty
from copmodels.fitted.widening import within
from copmodels.formula.source import DataLike
from copmodels.inference.sensitivity import held_at_tau
from copmodels.models.extremes import Extremes
from copmodels.models.frames import ResultFrame
from copmodels.models.predicting import rows_note
from copmodels.models.survival import Survival
from copmodels.predict import treatment as treating
from copmodels.predict.averages import (
    ESTIMATE_COLUMNS,
    SCALES,
    Contrast,
    Grouping,
    Measure,
    averaged_rows,
    estimate_table,
    read_groups,
    row_weights,
    usable,
)
from copmodels.predict.expectation import Expectation, OfResponses
from copmodels.predict.given import ByName, Given, read_conditions
from copmodels.predict.marginal_effects import marginal_effects
from copmodels.predict.potential import Arms
from copmodels.predict.prediction import Levels, detail_names, left_to_predict, read_targets
from copmodels.predict.rare import is_profiled, profiled_mean
from copmodels.predict.ratios import hazard_ratios, ratios
from copmodels.predict.scenario import Scenario
from copmodels.predict.setting import Setting


@checked_methods
class Effects(Survival, Extremes):
    """Averages and contrasts of predictions, as estimate tables."""

    def _at_tau(self, tau: float) -> Effects:
        """Return the same kind of results for the model with its dependence held."""
        fit = held_at_tau(self._source[0], tau)
        return EffectsOf(fit, fit.uncertainty)

    def get_margeff(
        self,
        first: str | None = None,
        /,
        q: Levels = None,
        alpha: float = 0.05,
        *,
        which: str | None = None,
        new: DataLike | None = None,
        at: ByName = None,
        by: Grouping = None,
    ) -> ResultFrame:
        """Return the average marginal effect of each covariate on each response and on Kendall's tau.

        A numeric column gives its mean slope, and a factor, a binary column or a stepped term the mean change
        from its first level. A curve in a count, or a slope with steps, gives the mean change for one more
        unit, labelled as in ``kids[+1]``. As in statsmodels, errors take the rows as fixed.

        Parameters
        ----------
        which, q : optional
            What the effects are on, as in `predict`. `which` may come first without its name, except for
            "mean" and "median": in that place statsmodels takes them for values of the covariates.
        alpha : float
        new : DataFrame or mapping, optional
            The rows to average over. By default, those of the fit.
        at : dict, optional
            Values to hold columns at. A list of them gives the effects at each.
        by : str, list of str or array-like, optional
            Groups of rows, each with its own averages.
        """
        if first is not None and which is not None:
            raise InputError("which is given twice.", "Give it once, by name.")
        which, at = which if first is None else first, None if isinstance(at, str) and at == "overall" else at
        is_place = isinstance(first, str) and first.strip().lower() in ("mean", "median", "overall", "all")
        if is_place or isinstance(at, str) or not isinstance(which, str | None):
            raise InputError(
                "Effects are averaged over the rows, and the first argument says what they are on.",
                "For the effect on the response's mean or median, write which='mean' or which='median'. For "
                "effects at chosen values write at={'age': 40}, and for other rows new=.",
            )
        model, uncertainty = self._source
        effects = marginal_effects(
            averaged_rows(model, new, by), Measure(uncertainty, alpha), which, q, at, by
        )
        return ResultFrame.of(effects.frame, "Average marginal effects")

    def average_prediction(
        self,
        new: DataLike | None = None,
        which: str | None = None,
        q: Levels = None,
        *,
        set: ByName = None,
        by: Grouping = None,
        given: Given = None,
        given_below: ByName = None,
        given_above: ByName = None,
        alpha: float = 0.05,
    ) -> ResultFrame:
        """Return an estimate table of what `predict` gives, averaged over the rows or over each group.

        Without `new`, the mean is that of the population which the fit's rows are a sample of. With it, the
        rows are taken as fixed. What is `set` also acts through the responses that are regressors, as in
        `treatment_effect`. The other arguments are those of `predict` and `get_margeff`.
        """
        model, measure = self._source[0], self._measure(new, alpha)
        spec, rows = model.spec, averaged_rows(model, new, by)
        scenario, conditions = read_conditions(rows, given, given_below, given_above, set)
        targets = read_targets(spec, which, q, left_to_predict(spec, conditions))
        (groups, names), found = read_groups(scenario, by), []
        for j, request, label in targets:
            margin, setting = spec.margins[j], Setting(scenario, conditions, j)
            for_all = request.kind != "observed" and not conditions.responses
            for group in usable(scenario, groups, setting.complete_rows(request), for_all):
                mean = setting.mean(request, group)
                if request.kind in ("quantile", "es") and is_profiled(scenario, [j], measure.uncertainty):
                    interval = profiled_mean(scenario, j, mean, measure)
                else:
                    interval = measure.of(Contrast([mean], [1.0]), not request.is_modelled(margin))
                least, most = request.bounds(spec.coded[j])
                # Zero is no hypothesis for what cannot be negative.
                interval = interval if least < 0 else interval._replace(pvalue=np.full(1, np.nan))
                found.append(((*label, *group.label), within(interval, least, most)))
        table = estimate_table(found, ["response", *detail_names(targets), *names])
        return ResultFrame.of(
            table, "Average predictions", [f"{rows_note(new)} Any without a prediction are left out."]
        )

    def treatment_effect(
        self,
        treatment: str,
        on: str | None = None,
        kind: str = "ate",
        scale: str = "difference",
        by: Grouping = None,
        *,
        values: Sequence[object] | None = None,
        which: str | None = None,
        q: Levels = None,
        new: DataLike | None = None,
        alpha: float = 0.05,
    ) -> ResultFrame:
        """Return an estimate table of the mean change in a response when a treatment is set from outside.

        The effect includes what passes through other responses.

        Parameters
        ----------
        treatment : str
            A covariate, a response that is a regressor, or the one that an outcome switches on.
        on : str, optional
            The outcome. It may be left out where there is only one.
        kind : {"ate", "att", "atu"}
            Whether the effect is for everyone, the treated or the untreated.
        scale : {"difference", "ratio", "odds_ratio"}
            How the two mean outcomes are compared. A ratio's p-value is for a ratio of one.
        by : str, list of str or array-like, optional
            Groups of rows, each with its own effect.
        values : pair, optional
            The control's value and the treated's. By default each level is compared with the first, and a
            numeric treatment gains one unit.
        which, q : optional
            As in `predict`. By default the mean, or the quantile of a quantile regression.
        new : DataFrame or mapping, optional
            Fixed rows to average over, in place of the population that the fit's rows are a sample of.
        alpha : float
        """
        kind, scale = choose("kind of effect", kind, treating.KINDS), choose("scale", scale, SCALES)
        scenario = averaged_rows(self._source[0], new, by)
        spec, intervention = scenario.spec, treating.read_intervention(scenario, treatment, on)
        arms = intervention.arms(values)
        targets = treating.read_outcomes(spec, intervention.outcome, which, q)
        groups, names = read_groups(scenario, by)
        measure = self._measure(new, alpha)
        found = list(treating.treatment_effects(intervention, arms, targets, groups, kind, scale, measure))
        table = estimate_table(found, [*names, "contrast", *detail_names(targets)])
        if len(arms) == 1:
            table = table.droplevel("contrast") if table.index.nlevels > 1 else table.set_axis([kind])
        what = f"{scale.replace('_', ' ').capitalize()} of {treating.subject(spec, targets[0])}"
        compared = f", for {_comparison(intervention.column, arms[0])}" if len(arms) == 1 else ""
        notes = [f"{what}{compared}. {rows_note(new)}"]
        if isinstance(scenario.model, Fit) and len(scenario.model.rivals.rises):
            notes += ["The interval takes in any other maximum that fits nearly as well; se does not."]
        return ResultFrame.of(table, treating.KINDS[kind], notes)

    def mediation(
        self,
        treatment: str,
        mediator: str,
        outcome: str | None = None,
        tau: float | Sequence[float] | None = None,
        *,
        values: Sequence[object] | None = None,
        by: Grouping = None,
        new: DataLike | None = None,
        alpha: float = 0.05,
    ) -> ResultFrame:
        """Split a treatment's effect on an outcome's mean into what passes through a mediator, and the rest.

        Parameters
        ----------
        treatment, mediator, outcome : str
        tau : float or list of float, optional
            Kendall's tau between the errors of the mediator and the outcome. The model is fitted again with
            each held, which shows how much confounding the conclusion can bear.
        values, by, new, alpha : optional
            As in `treatment_effect`.

        Returns
        -------
        DataFrame
            An estimate table with the rows ``mediated``, ``direct`` and ``total``, for each `tau`.
        """
        scenario = Scenario(self._source[0], new)
        intervention = treating.read_intervention(scenario, treatment, outcome)
        position, arms = (
            treating.read_mediator(intervention, mediator),
            intervention.arms(values),
        )
        if tau is None:
            groups, names = read_groups(scenario, by)
            found = treating.mediated_effects(intervention, position, arms, groups, self._measure(new, alpha))
            table = estimate_table(list(found), [*names, "contrast", "effect"])
            table = table.droplevel("contrast") if len(arms) == 1 else table
        else:
            require_order(tau, "tau")
            if not (taus := as_list(tau)):
                raise InputError("tau is empty.", "Give at least one value, such as 0.2.")
            tables = [
                self._at_tau(held).mediation(
                    treatment, mediator, outcome, values=values, by=by, new=new, alpha=alpha
                )
                for held in taus
            ]
            frames = [one.summary_frame() for one in tables]
            table = pd.concat(frames, keys=taus, names=["tau"]) if np.iterable(tau) else frames[0]
        compared = f", for {_comparison(intervention.column, arms[0])}" if len(arms) == 1 else ""
        name = scenario.spec.responses[intervention.outcome]
        notes = [f"Differences of the mean of {name}{compared}. {rows_note(new)}"]
        return ResultFrame.of(table, f"Mediation by {mediator}", notes)

    def expect(
        self,
        function: OfResponses,
        new: DataLike | None = None,
        total: bool = False,
        *,
        given: Given = None,
        set: ByName = None,
        alpha: float = 0.05,
    ) -> ResultFrame:
        """Return an estimate table of the expectation of a function of the responses, in each row.

        Parameters
        ----------
        function : callable
            Maps a dict of arrays by response to an array: ``lambda y: y["claims"] * y["severity"]``.
        new : DataFrame or mapping, optional
        total : bool
            Whether to give the sum over the rows instead, each times its weight. They are taken as fixed.
        given, set : optional
            As in `predict`.
        alpha : float
        """
        if not isinstance(total, bool | np.bool_):
            raise InputError(f"total must be True or False, not {total!r}.")
        model, uncertainty = self._source
        scenario, conditions = read_conditions(Scenario(model, new), given, settings=set)
        weights = row_weights(scenario) if total else None
        found = Expectation(scenario, function, conditions).interval(uncertainty, alpha, weights)
        return ResultFrame.of(
            found.frame(["total"] if total else scenario.index, ESTIMATE_COLUMNS), "Expectation"
        )

    def ratios(self, alpha: float = 0.05, *, which: str | None = None) -> ResultFrame:
        """Return an estimate table of the slopes that are logs of ratios, exponentiated.

        The column ``ratio`` says whether each is an odds, rate, time, hazard or other ratio. The p-values are
        for a ratio of one. ``which="hazard"`` keeps only hazard ratios, and gives those of Weibull margins.
        """
        if which is None:
            return ResultFrame.of(ratios(*self._source, alpha), "Ratios")
        choose("value of which", which, ["hazard"])
        return ResultFrame.of(hazard_ratios(*self._source, alpha), "Hazard ratios")


def _comparison(column: str, arms: Arms) -> str:
    return f"one more unit of {column}" if arms.relative else f"{column} at {' against '.join(arms.names)}"


class EffectsOf(Effects):
    """The predictions and effects of any fitted model."""

    def __init__(self, model: FittedModel, uncertainty: Uncertainty) -> None:
        self._model, self._uncertainty = model, uncertainty

    @property
    def _source(self) -> tuple[FittedModel, Uncertainty]:
        return self._model, self._uncertainty
