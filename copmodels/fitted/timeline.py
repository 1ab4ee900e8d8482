"""Reading `time=`: the waves that rows belong to, and how many steps lie between them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from copmodels.engine.groups.panel import Panel
from copmodels.errors import DataError
from copmodels.formula.columns import Column, typed
from copmodels.formula.limits import quoted, quoted_list

# A step is fine enough to count in if the usual gap is at most this many of them.
MOST_STEPS = 10
# Gaps that are within this of a whole number of steps are whole.
ROUNDING = 1e-6


def _as_index(times: Column) -> pd.Index:
    """Return times as an index. Categories with no order stand for whatever they hold."""
    if isinstance(times, pd.Categorical) and not times.ordered:
        held = typed(np.asarray(times), "time")
        return pd.Index(np.asarray(held, object) if isinstance(held, pd.Categorical) else held)
    return pd.Index(times)


def _unit(times: pd.Index) -> str | None:
    """Return what the times are counted in: nothing for numbers, and None if they have no order."""
    if isinstance(times, pd.DatetimeIndex):
        is_monthly = times.is_normalized and (times.day.nunique() == 1 or times.is_month_end.all())
        return "month" if is_monthly else "day"
    if isinstance(times, pd.CategoricalIndex):
        return "level"
    return "day" if isinstance(times, pd.TimedeltaIndex) else "" if times.dtype.kind in "biuf" else None


def _counted(times: pd.Index, unit: str) -> np.ndarray:
    """Return times as numbers of their unit."""
    if isinstance(times, pd.DatetimeIndex):
        if unit == "month":
            return np.asarray(12.0 * times.year + times.month)
        # A day on which the clocks change is still one day.
        times = times.tz_localize(None) if times.is_normalized else times
        times = times - times.min()
    if isinstance(times, pd.TimedeltaIndex):
        return np.asarray(times / pd.Timedelta(days=1))
    return np.asarray(times.codes if isinstance(times, pd.CategoricalIndex) else times, float)


def _is_whole(values: np.ndarray) -> np.ndarray:
    return np.abs(values - values.round()) < ROUNDING * np.maximum(values, 1)


def _step(gaps: np.ndarray) -> tuple[float, bool]:
    """Return the length of a step, and whether every gap is a whole number of those."""
    if not (gaps := gaps[gaps > 0]).size:
        return 1.0, True
    usual = float(np.median(gaps))
    for step in (float(gaps.min()), 1.0):
        if step <= usual <= MOST_STEPS * step and _is_whole(gaps / step).all():
            return step, True
    return 1.0 if 1 / MOST_STEPS <= usual <= MOST_STEPS else float(f"{usual:.2g}"), False


@dataclass(frozen=True, eq=False)
class Timeline:
    """The times of a fit's rows.

    Attributes
    ----------
    waves : Index
        The distinct times, in order.
    unit : str or None
        What they are counted in. Text has none.
    step : float
        The units between rows whose correlation is an AR(1)'s theta.
    is_regular : bool
        Whether rows of a group are always a whole number of steps apart.
    """

    waves: pd.Index
    unit: str | None
    step: float = 1.0
    is_regular: bool = True

    @classmethod
    def of(cls, groups: np.ndarray, column: Column) -> Timeline:
        """Return the timeline of some rows."""
        times = _as_index(column)
        if times.dtype.kind == "f" and not np.isfinite(times).all():
            raise DataError("time must be finite in every row. Replace infinite times with NaN.")
        in_units = cls(times.unique().sort_values(), _unit(times))
        panel = in_units.panel(groups, column)
        if panel.times is None:
            return in_units
        first, second = panel.neighbours
        return cls(in_units.waves, in_units.unit, *_step(panel.times[second] - panel.times[first]))

    def panel(self, groups: np.ndarray, column: Column) -> Panel:
        """Return the panel of rows at some times. A time that is none of the `waves` has the wave -1."""
        times = _as_index(column)
        waves = self.waves.get_indexer(times)
        if self.unit is None:
            return Panel(groups, None, waves)
        counted = _counted(self.waves[waves] if self.unit == "level" else times, self.unit)
        steps = (counted - pd.Series(counted).groupby(groups).transform("min").to_numpy()) / self.step
        return Panel(groups, np.where(_is_whole(steps), steps.round(), steps), waves)

    def on_new(self, groups: np.ndarray, column: Column, any_time: bool) -> Panel:
        """Return the panel of new rows, whose times must be among the `waves` unless `any_time` will do."""
        times = _as_index(column)
        unknown = times[self.waves.get_indexer(times) < 0]
        is_alike = (times.dtype.kind in "biuf") if self.unit == "" else type(times) is type(self.waves)
        if len(unknown) and not (any_time and is_alike and self.unit != "level"):
            raise DataError(
                f"The time {quoted(unknown[0])} is new. The model's waves are {quoted_list(self.labels)}."
            )
        panel = self.panel(groups, column)
        if self.is_regular and panel.times is not None and np.any(panel.times % 1):
            raise DataError(f"New rows of a group must be whole steps apart, and a step is {self.step_text}.")
        return panel

    @property
    def labels(self) -> list[str]:
        """The waves, as they are written in the names of coefficients."""
        if self.waves.dtype.kind == "f":
            return [f"{wave:.15g}" for wave in self.waves]
        return list(self.waves.astype(str))

    @property
    def step_text(self) -> str:
        """The length of a step, as in "3 months"."""
        if self.unit == "day" and self.step < 1:
            return str(pd.Timedelta(days=self.step).round("ms")).removeprefix("0 days ")
        return f"{self.step:.6g} {self.unit or 'unit'}{'' if self.step == 1 else 's'}"
