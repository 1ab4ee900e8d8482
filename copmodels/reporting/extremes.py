"""What a report says first of maxima and peaks: their return levels, and their joint return periods."""

from functools import cached_property

import numpy as np
import pandas as pd

from copmodels.fitted.uncertainty import INTERVAL_COLUMNS, Interval
from copmodels.inference.findings import Refusal, attempt
from copmodels.predict import return_levels as levels
from copmodels.predict.profiles import typical_rows
from copmodels.predict.scenario import Scenario
from copmodels.reporting import summaries
from copmodels.reporting.chapter import Chapter, left_out, or_reason
from copmodels.reporting.document import Table
from copmodels.reporting.document.blocks import Block
from copmodels.reporting.figures import extremes as figures
from copmodels.reporting.figures.axes import HELD
from copmodels.reporting.figures.pair_panels import setting_names
from copmodels.reporting.prose import MAX_FINDINGS
from copmodels.reporting.wording import joined, listed, only_if

PERIODS = (10, 50, 100)


class ExtremesSection:
    """The sentences and blocks on a chapter's responses that have a margin of extremes."""

    def __init__(self, chapter: Chapter) -> None:
        self.model, self.spec, self.writer = chapter.model, chapter.spec, chapter.writer
        self.labels, self.canvas, self.alpha = chapter.labels, chapter.canvas, chapter.alpha
        self.findings = chapter.findings
        self.responses = levels.extreme_responses(self.spec)[:MAX_FINDINGS]

    def _of(self, j: int) -> pd.DataFrame:
        settings = figures.level_settings(self.model, j)
        scenario = Scenario(self.model, typical_rows(self.spec, settings))
        found: Interval = levels.return_levels(scenario, j, PERIODS, self.model.uncertainty, self.alpha)
        index = pd.MultiIndex.from_product([setting_names(settings, self.labels), PERIODS])
        return found.frame(index, INTERVAL_COLUMNS)

    @cached_property
    def _frames(self) -> dict[str, pd.DataFrame] | Refusal:
        """By response, the levels at each setting and period."""
        return attempt(lambda: {self.labels(self.spec.responses[j]): self._of(j) for j in self.responses})

    def sentences(self) -> str:
        """State the level of the longest period."""
        if not self.responses or isinstance(self._frames, Refusal):
            return ""
        found = []
        for name, frame in self._frames.items():
            rows = frame.xs(PERIODS[-1], level=1)
            ends = [
                joined(
                    self.writer.number(row["estimate"]),
                    only_if(not np.isnan(row["se"]), f"({self.writer.interval(row['lower'], row['upper'])})"),
                    only_if(setting, f"at {setting}"),
                )
                for setting, row in rows.iloc[sorted({0, len(rows) - 1})].iterrows()
            ]
            found.append(f"The level that {name} passes once in {PERIODS[-1]} periods is {listed(ends)}.")
        return joined(
            *found, levels.period_note(self.spec, self.responses, 1.0), *map(self._tail, self.responses)
        )

    def _tail(self, j: int) -> str:
        """Say what kind of upper tail a constant shape stands for."""
        for equation in self.spec.of_response(j):
            if equation.parameter.stem == "xi" and equation.design.is_constant:
                row = self.findings.coefficients.loc[equation.keys[0].name]
                kind = (
                    "heavy"
                    if row["lower"] > 0
                    else "bounded"
                    if row["upper"] < 0
                    else "not clearly heavy or bounded"
                )
                return (
                    f"The shape xi of {self.labels(self.spec.responses[j])} is {self.writer.estimate(row)}, "
                    f"so its upper tail is {kind}."
                )
        return ""

    def _table(self, frames: dict[str, pd.DataFrame]) -> Table:
        frame = pd.concat(frames)
        rows = [
            (name, ", ".join(filter(None, [setting, f"{period} periods"])))
            for name, setting, period in frame.index
        ]
        note = joined(
            "Each level is passed once in so many periods, on average.",
            levels.interval_note(Scenario(self.model), self.responses, self.model.uncertainty),
            only_if(len(self.spec.covariates) > 1, HELD),
        )
        frame, headers = (
            frame.set_axis(pd.MultiIndex.from_tuples(rows)),
            summaries.interval_headers(self.alpha),
        )
        return Table(frame, "Return levels", [note], name="return_levels", headers=headers)

    def blocks(self) -> list[Block]:
        """Return the levels, their curves and, for a pair, its design contours."""
        if not self.responses:
            return []
        if isinstance(self._frames, Refusal):
            return [left_out("Return levels are", self._frames)]
        blocks = [
            self._table(self._frames),
            or_reason("Their curves are", figures.return_levels, self.model, self.canvas),
        ]
        if len(self.responses) > 1:
            pair = [self.spec.responses[j] for j in self.responses[:2]]
            blocks.append(
                or_reason(
                    "Design contours are",
                    figures.design_contours,
                    self.model,
                    self.canvas,
                    PERIODS,
                    pair=pair,
                )
            )
        return blocks
