"""What a report says first of times to an event: ratios, curves, and what one event tells of another."""

from functools import cached_property

import numpy as np
import pandas as pd

from copmodels.fitted.model import FittedModel
from copmodels.fitted.specification import covariates_of
from copmodels.inference.findings import Refusal, attempt
from copmodels.predict import survival as curves
from copmodels.predict.averages import Measure, estimate_table
from copmodels.predict.coarse_times import refuse_coarse_times
from copmodels.predict.follow_up import Starts, as_observed, first_entries, having, lasting_to, standing_for
from copmodels.predict.given import Conditions
from copmodels.predict.profiles import typical_rows
from copmodels.predict.scenario import Scenario
from copmodels.reporting import summaries
from copmodels.reporting.chapter import Chapter, or_reason
from copmodels.reporting.document import Table
from copmodels.reporting.document.blocks import Block
from copmodels.reporting.figures import survival as figures
from copmodels.reporting.figures.axes import HELD, spelled
from copmodels.reporting.wording import joined, listed, only_if

COLUMNS = ["estimate", "se", "lower", "upper"]
# Tables describe the first few times only.
MOST_CURVES = 4


class SurvivalSection:
    """The sentences and blocks on a chapter's censored times."""

    def __init__(self, chapter: Chapter) -> None:
        self.model: FittedModel = chapter.model
        self.spec, self.writer, self.labels = chapter.spec, chapter.writer, chapter.labels
        self.canvas, self.alpha, self.focus = chapter.canvas, chapter.alpha, chapter.focus
        self.responses = curves.censored_times(self.spec)

    @cached_property
    def curves(self) -> list[curves.Curve]:
        return curves.read_curves(self.spec, None)[:MOST_CURVES]

    @cached_property
    def by(self) -> str | None:
        """The covariate whose groups have curves of their own: one in focus, or else the first factor."""
        read = covariates_of([self.spec.locations[j] for curve in self.curves for j in curve.responses])
        wanted = (name for name in self.focus if name in read and name not in self.spec.crowded)
        return next(wanted, None) or figures.leading_factor(self.spec, self.curves)

    @cached_property
    def times(self) -> np.ndarray:
        return curves.read_times(self.spec, self.curves, None, curves.start_of(self.curves, self.starts))

    @cached_property
    def starts(self) -> Starts:
        """Where the figure's curves start, which every table follows."""
        groups = figures.groups_by(self.spec, self.by)
        return first_entries(self.spec, [j for curve in self.curves for j in curve.responses], groups)

    @property
    def _among(self) -> str:
        return curves.among_survivors(self.starts, [*map(self.labels, self.spec.responses)])

    @cached_property
    def ratios(self) -> Table | None:
        return summaries.time_ratio_table(self.model, self.alpha, self.labels)

    @property
    def described(self) -> list[int]:
        """The responses whose covariates have ratios."""
        return self.responses if self.ratios else []

    def _averages(self, kind: str, times: np.ndarray, by: str | None) -> pd.DataFrame:
        scenario, measure, found = Scenario(self.model), Measure(self.model.delta, self.alpha), []
        refuse_coarse_times(self.model, self.curves, times, up_to=kind == "restricted_mean")
        for curve in self.curves:
            title, seen = figures.curve_title(self.spec, curve, self.labels), having(self.spec, curve)
            for group in (g.among(seen) for g in figures.groups_by(self.spec, by) if seen[g.rows].any()):
                few, conditions = (
                    standing_for(self.model, curve, group),
                    as_observed(scenario, curve, self.starts),
                )
                named = "".join(f"{self.labels(by)}: {spelled(level)}, " for level in group.label)
                means = curves.mean_survival(scenario, [curve], kind, conditions, times, [few], measure)
                found += [((title, f"{named}time {label[-1]:g}"), interval) for label, interval in means]
        return estimate_table(found, ["", ""], COLUMNS).rename_axis([None, None])

    def _table(self, frame: pd.DataFrame, title: str, note: str, name: str) -> Table:
        note = joined(note, only_if(self.starts, f"Entry is delayed, so all is {self._among}."))
        return Table(frame, title, [note], name=name, headers=summaries.interval_headers(self.alpha))

    def _restricted_means(self) -> Table:
        frame = self._averages("restricted_mean", self.times[-1:], self.by)
        note = (
            f"The mean time without the event up to time {self.times[-1]:g}: the area under each fitted "
            "curve. Groups keep their own rows' covariates, which are taken as fixed."
        )
        return self._table(frame, "Restricted mean survival", note, "restricted_means")

    def _given_the_other(self) -> Table:
        landmark, later = self.times[0], self.times[[len(self.times) // 2, -1]]
        scenario, frames = Scenario(self.model, typical_rows(self.spec, pd.DataFrame(index=[0]))), {}
        refuse_coarse_times(self.model, self.curves, np.r_[landmark, later])
        entered = lasting_to(Conditions(), self.starts).above
        for own, other in (self.curves[:2], self.curves[1::-1]):
            limit = {other.responses[0]: np.array([landmark])}
            heading, name = f"Survival of {self.labels(own.label)}", self.labels(other.label)
            cases = {"by": Conditions({}, entered, limit), "after": Conditions({}, {**entered, **limit})}
            for words, conditions in cases.items():
                table = curves.survival_table(
                    scenario, [own], "survival", conditions, later, self.model.delta, self.alpha
                )
                for time, (_, row) in zip(later, table[COLUMNS].iterrows()):
                    frames[heading, f"At {time:g}, if {name} ends {words} {landmark:g}"] = row
        note = joined("The copula alone sets these apart.", only_if(self.spec.covariates, HELD))
        frame = pd.DataFrame(list(frames.values()), pd.MultiIndex.from_tuples(list(frames)))
        return self._table(frame, "Survival given the other event", note, "conditional_survival")

    def landmark(self) -> str:
        """State the share that lasts to the last round time."""
        if not self.responses:
            return ""
        found = attempt(self._averages, "survival", self.times[-1:], None)
        if isinstance(found, Refusal):
            return ""
        shares = [
            self.writer.estimate(row) + only_if(len(self.curves) > 1, f" for {self.labels(curve.label)}")
            for curve, (_, row) in zip(self.curves, found.iterrows())
            if len(curve.responses) == 1
        ]
        among = only_if(self.starts, f" and {self._among}")
        return f"Averaged over the rows{among}, survival at time {self.times[-1]:g} is {listed(shares)}."

    def blocks(self) -> list[Block]:
        """Return the ratios, the curves and the restricted means."""
        if not self.responses:
            return []
        blocks: list[Block] = [self.ratios] if self.ratios else []
        blocks += [
            or_reason("Survival curves are", figures.survival, self.model, self.canvas, by=self.by),
            or_reason("Hazards are", figures.survival, self.model, self.canvas, which="hazard", by=self.by),
            or_reason("Restricted means are", self._restricted_means),
        ]
        has_pair = len(self.responses) == 2 and len(self.curves) == 3
        if has_pair and self.spec.likelihood.is_joined and not self.spec.is_recursive:
            blocks.append(or_reason("Survival given the other event is", self._given_the_other))
        return blocks
