"""Labelling an axis along which a covariate or a response runs."""

import matplotlib.dates as mdates
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from copmodels.predict.profiles import Profile
from copmodels.reporting.plotting.framing import name_ticks

HELD = "Other covariates are at their median, or their commonest level."


def spelled(value: object) -> str:
    """Return a covariate's value as short text."""
    if isinstance(value, pd.Timestamp):
        return str(value.date() if value == value.normalize() else value)
    return f"{value:.5g}".replace("-", "−") if isinstance(value, float) else str(value)


def mark_dates(ax: Axes) -> None:
    """Label a horizontal axis of days from 1970 with dates."""
    locator = mdates.AutoDateLocator(minticks=2, maxticks=5)
    ax.xaxis.set_major_locator(locator)
    ax.xaxis.set_major_formatter(mdates.ConciseDateFormatter(locator))


def mark(ax: Axes, profile: Profile) -> None:
    """Label the horizontal axis with a covariate's levels or dates, where plain numbers would not do."""
    if profile.column.dtype.kind == "M":
        mark_dates(ax)
    if profile.levels is not None:
        name_ticks(ax, "x", list(map(spelled, profile.levels)))
        ax.set_xlim(-0.6, len(profile.levels) - 0.4)


def scattered(profile: Profile, values: pd.Series) -> np.ndarray:
    """Return values' positions, spread sideways within each level so that points do not hide each other."""
    if profile.levels is None:
        return profile.positions(values)
    return profile.positions(values) + np.random.default_rng(0).uniform(-0.25, 0.25, len(values))
