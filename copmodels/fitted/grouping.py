"""Reading `within=` and `time=`, and choosing how a copula joins the rows that they group."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from copmodels.copulas import Copula, Independence
from copmodels.copulas.archimedean import INDEPENDENCE, Archimedean
from copmodels.copulas.base import MAX_DIM
from copmodels.copulas.elliptical import Elliptical
from copmodels.copulas.serial import Serial
from copmodels.copulas.waves import ByWave
from copmodels.engine.groups.panel import Panel
from copmodels.engine.groups.structures import (
    Autoregression,
    Exchangeable,
    GroupStructure,
    SharedFrailty,
    Waves,
)
from copmodels.errors import DataError, InputError, UnsupportedError
from copmodels.fitted.timeline import Timeline
from copmodels.formula import DataLike, Sample
from copmodels.formula.columns import Column, is_missing, typed
from copmodels.formula.limits import quoted
from copmodels.formula.sample import GROUPING
from copmodels.formula.source import Source

# With more waves than this, a correlation for each pair is beyond what a panel can tell.
MOST_WAVES = 20
FOR_GROUPS = "Use a Gaussian or t copula, 'clayton', 'gumbel', 'frank' or 'joe'."


def _numbered(labels: Column | None, nobs: int) -> tuple[np.ndarray, pd.Index]:
    """Return each row's group, and the groups' labels. Sorting them makes draws ignore the order of rows."""
    if labels is None:
        return np.zeros(nobs, int), pd.Index([0])
    return pd.factorize(pd.Series(np.asarray(labels)), sort=True)


def _tells_order(copula: Copula) -> bool:
    """Tell whether swapping two rows can change a copula's density, as under a quarter turn."""
    params = [p.from_predictor(np.array(-0.5 - k)) for k, p in enumerate(copula.parameters)]
    x = [np.array(-1.0), np.array(2.0)]
    return not np.isclose(copula.log_density(x, *params), copula.log_density(x[::-1], *params))


@dataclass(frozen=True, eq=False)
class Grouping:
    """The groups of a model's rows, as the user knows them.

    Attributes
    ----------
    panel : Panel
    labels : Index
        Those of the groups.
    timeline : Timeline or None
    columns : dict
        For each of ``within`` and ``time`` that was given, the name of its column.
    """

    panel: Panel
    labels: pd.Index
    timeline: Timeline | None
    columns: dict[str, str]

    @classmethod
    def of(cls, sample: Sample) -> Grouping | None:
        """Return the grouping of a sample's rows, if it has one."""
        columns = {what: sample.extra_columns.get(what, what) for what in GROUPING if what in sample.extras}
        if not columns:
            return None
        if len(sample.outcomes) > 1:
            raise UnsupportedError(
                "within= and time= join the rows of one response, in place of several responses.",
                "Fit one response at a time; or join the responses without within=, and allow for the groups "
                "with fit(cov_type='cluster', cov_kwds={'groups': ...}).",
            )
        return cls._read(sample.extras, len(sample.index), columns)

    @classmethod
    def _read(cls, values: Mapping[str, Column], nobs: int, columns: dict[str, str]) -> Grouping:
        groups, labels = _numbered(values.get("within"), nobs)
        if "time" not in columns:
            return cls(Panel(groups), labels, None, columns)
        timeline = Timeline.of(groups, values["time"])
        return cls(timeline.panel(groups, values["time"]), labels, timeline, columns)

    def on_new(
        self, new: DataLike, structure: GroupStructure, params: Sequence[np.ndarray]
    ) -> GroupStructure:
        """Return a fitted structure over new rows, in which the copula has these parameters."""
        source, found = Source(new), {}
        for what, name in self.columns.items():
            if source.find(name) is None or is_missing(raw := source.column(name)).any():
                raise DataError(
                    f"New rows are drawn group by group, so each needs a value of {quoted(name)}."
                )
            found[what] = typed(raw, name)
        own = Grouping._read(found, len(source.index), self.columns)
        panel, is_timed = own.panel, isinstance(structure, Autoregression | Waves)
        if self.timeline is not None and is_timed:
            own._timed(structure.copula)
            panel = self.timeline.on_new(panel.groups, found["time"], isinstance(structure, Autoregression))
        if any(p.size > 1 and panel.varies_within(np.nan_to_num(p[0]).round(10)) for p in params):
            raise DataError("The copula's covariates vary inside a new group, and a group has one copula.")
        if not is_timed and (longest := panel.sizes.max(initial=0)) > structure.dim:
            # Negative dependence that the fit's groups could share may be impossible for larger ones.
            structure.copula.stated(min(longest, MAX_DIM), [p.ravel() for p in params])
        return structure.on(panel)

    @property
    def name(self) -> str:
        """What a group is called: by its column, if that has a name."""
        name = self.columns.get("within", "within")
        return "group" if name == "within" else name

    def _timed(self, copula: Copula) -> Timeline:
        """Return the timeline, for a copula that tells a group's rows apart by their times."""
        if self.timeline is None:
            raise InputError(
                f"The {copula.name} copula needs the order of each group's rows.",
                "Give time=, the column that says when each was observed.",
            )
        panel, (first, second) = self.panel, self.panel.neighbours
        when = panel.waves if panel.times is None else panel.times
        assert when is not None and panel.waves is not None
        if (repeated := first[when[first] == when[second]]).size:
            row = repeated[0]
            group, wave = self.labels[panel.groups[row]], self.timeline.labels[panel.waves[row]]
            whose = f" where {self.name} is {quoted(group)}" if "within" in self.columns else ""
            raise DataError(
                f"{self.columns['time']} is {quoted(wave)} in more than one row{whose}; {len(repeated):,} of "
                f"the rows repeat a time in their group. The {copula.name} copula needs one row for each.",
                "Drop or average the repeats, check within=, or use copula='gaussian_exchangeable'.",
            )
        return self.timeline

    def _autoregression(self, copula: Serial) -> GroupStructure:
        timeline = self._timed(copula)
        if timeline.unit is None:
            raise DataError(
                f"{quoted(self.columns['time'])} is text, which tells neither the order of the waves nor the "
                f"gaps between them, as the {copula.name} copula needs.",
                "Use numbers, dates (pd.to_datetime) or an ordered pd.Categorical.",
            )
        if not timeline.is_regular:
            # A negative correlation has no power but the whole ones.
            copula, (theta, *shape) = copy(copula), copula.parameters
            copula.parameters = (replace(theta, link="log_odds", below=INDEPENDENCE, ceiling=16.0), *shape)
        return Autoregression(copula, self.panel)

    def _by_wave(self, copula: Elliptical) -> GroupStructure:
        timeline = self._timed(copula)
        if len(timeline.waves) > MOST_WAVES:
            raise UnsupportedError(
                f"With time=, the {copula.name} copula has a correlation for each pair of waves, and "
                f"{quoted(self.columns['time'])} has {len(timeline.waves):,}, of at most {MOST_WAVES}.",
                f"Use copula='{copula.name}_ar1' or '{copula.name}_exchangeable'.",
            )
        return Waves(ByWave(copula, timeline.labels), self.panel)

    def structure(self, family: Copula) -> GroupStructure:
        """Return the way in which a family joins these groups."""
        family, panel, longest = family.simplified(), self.panel, int(self.panel.sizes.max())
        if isinstance(family, Serial):
            return self._autoregression(family)
        if isinstance(family, Elliptical):
            has_waves = family.by_pair and self.timeline is not None and len(self.timeline.waves) > 2
            return self._by_wave(family) if has_waves else Exchangeable(family, panel)
        if isinstance(family, Independence):
            return GroupStructure(family, panel)
        if family.is_layered:
            raise UnsupportedError(
                f"The {family.name} copula treats each pair of responses apart, so it cannot join groups.",
                FOR_GROUPS,
            )
        if longest > 2 >= family.max_dim:
            raise InputError(
                f"The {family.name} copula joins only two rows, and the largest group has {longest:,}.",
                FOR_GROUPS,
            )
        copula = family.for_responses(["first", "second", "third"][: max(longest, 2)])
        if _tells_order(copula):
            self._timed(copula)
        return (SharedFrailty if isinstance(copula.core, Archimedean) else GroupStructure)(copula, panel)
