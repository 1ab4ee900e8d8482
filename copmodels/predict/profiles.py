"""Rows that run along one covariate while the others stay at typical values."""

from collections.abc import Sequence
from typing import Any

import matplotlib.dates as mdates
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from copmodels.errors import choose
from copmodels.fitted.fit import Fit
from copmodels.fitted.specification import Specification
from copmodels.predict.marginal_effects import is_continuous
from copmodels.predict.scenario import Law
from copmodels.reporting.plotting.framing import name_ticks

GRID_POINTS = 60
HELD = "Other covariates are at their median, or their commonest level."


def variables_of(spec: Specification, response: int | None) -> list[str]:
    """Return the columns that a response's margin reads or, for None, the copula."""
    designs = (equation.design for equation in spec.equations if equation.response == response)
    return list(dict.fromkeys(name for design in designs for name in design.variables))


def typical_rows(spec: Specification, settings: Any) -> pd.DataFrame:
    """Return a row for each of the `settings`, with any covariate that they lack at a typical value."""
    given = pd.DataFrame(settings).reset_index(drop=True)
    given.columns = [choose("covariate", name, spec.covariates) for name in given.columns]
    for name in (name for name in spec.covariates if name not in given):
        column = spec.frame[name]
        is_factor = isinstance(column.dtype, pd.CategoricalDtype)
        # A value that occurs, since numbers too may be the levels of a factor.
        given[name] = column.mode().iloc[0] if is_factor else column.sort_values().iloc[len(column) // 2]
    return given


def as_positions(values: Any) -> np.ndarray:
    """Return numbers as floats, and dates and durations in days."""
    column = pd.Series(values)
    if column.dtype.kind == "M":
        return mdates.date2num(column)
    return (column / pd.Timedelta(days=1) if column.dtype.kind == "m" else column).to_numpy(float)


def mark_dates(ax: Axes) -> None:
    """Label a horizontal axis of `as_positions` with dates."""
    locator = mdates.AutoDateLocator(minticks=2, maxticks=5)
    ax.xaxis.set_major_locator(locator)
    ax.xaxis.set_major_formatter(mdates.ConciseDateFormatter(locator))


class Profile:
    """One covariate of a fit, as an axis.

    Attributes
    ----------
    name : str
    levels : list or None
        Its values, unless it varies smoothly.
    """

    def __init__(self, fit: Fit, name: str) -> None:
        self.fit, self.name = fit, choose("covariate", name, fit.spec.covariates)
        self.column = fit.spec.frame[self.name]
        smooth = self.column.dtype.kind in "Mm" or is_continuous(Law(fit), self.name)
        self.levels = None if smooth else self.column.drop_duplicates().sort_values().tolist()

    @classmethod
    def leading(cls, fit: Fit, names: Sequence[str], against: np.ndarray) -> "Profile":
        """Return the one of the covariates `names` that goes most closely with a value in each row."""
        frame, target = fit.spec.frame[list(names)], pd.Series(against).rank()

        def closeness(name: str) -> float:
            column = frame[name]
            is_factor = isinstance(column.dtype, pd.CategoricalDtype)
            scores = target.groupby(column, observed=True).transform("mean") if is_factor else column.rank()
            with np.errstate(all="ignore"):
                return round(float(np.nan_to_num(abs(scores.corr(target)))), 8)

        return cls(fit, max(names, key=closeness) if len(names) > 1 else names[0])

    @property
    def grid(self) -> list[Any]:
        """The values at which to draw a curve."""
        if self.levels is not None:
            return self.levels
        low, high = self.column.min(), self.column.max()
        return [*(low + (high - low) * share for share in np.linspace(0, 1, GRID_POINTS)[:-1]), high]

    @property
    def landmarks(self) -> list[Any]:
        """A few values that stand for the rest: the 10th, 50th and 90th percentiles, or the first levels."""
        if self.levels is not None:
            return self.levels[:6]
        return self.column.quantile([0.1, 0.5, 0.9], interpolation="nearest").drop_duplicates().tolist()

    def law(self, values: Sequence[Any]) -> Law:
        """Return the fitted distribution at these values, with the other covariates typical."""
        return Law(self.fit, typical_rows(self.fit.spec, {self.name: values}))

    def positions(self, values: Any) -> np.ndarray:
        """Return where values lie on the axis."""
        if self.levels is None:
            return as_positions(values)
        return pd.Index(self.levels).get_indexer(pd.Index(list(values))).astype(float)

    def scattered(self, values: Any) -> np.ndarray:
        """Return `positions`, spread sideways within each level so that points do not hide each other."""
        jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(values))
        return self.positions(values) + (0 if self.levels is None else jitter)

    def mark(self, ax: Axes) -> None:
        """Label the horizontal axis with levels or dates, where plain numbers would not do."""
        if self.column.dtype.kind == "M":
            mark_dates(ax)
        if self.levels is not None:
            name_ticks(ax, "x", list(map(spelled, self.levels)))
            ax.set_xlim(-0.6, len(self.levels) - 0.4)


def spelled(value: Any) -> str:
    """Return a covariate's value as short text."""
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    return f"{value:.5g}".replace("-", "−") if isinstance(value, float) else str(value)
