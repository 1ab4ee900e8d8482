"""Figures of return levels, and of the contours of joint return periods."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from copmodels.arguments import Names
from copmodels.errors import choose
from copmodels.fitted.model import FittedModel
from copmodels.fitted.specification import covariates_of, variables_of
from copmodels.predict import return_levels as levels
from copmodels.predict.profiles import Profile, typical_rows
from copmodels.predict.return_periods import KINDS, period_surface
from copmodels.predict.scenario import Scenario
from copmodels.reporting.document.blocks import Figure
from copmodels.reporting.figures.axes import HELD
from copmodels.reporting.figures.canvas import Canvas, drawn_rows, first_few
from copmodels.reporting.figures.pair_panels import PairPanels, Settings, read_settings, setting_names
from copmodels.reporting.plotting import framing, painters
from copmodels.reporting.plotting.painters import Series, Surface
from copmodels.reporting.summaries import pair_text
from copmodels.reporting.wording import joined, listed, only_if, percent

POINTS = 16
# By default a curve runs from this many rows to ten times the record, or at least this many periods.
SHORTEST, LONGEST = 1.1, 200


def level_settings(model: FittedModel, j: int, at: Settings = None) -> pd.DataFrame:
    """Return a user's settings of the covariates, or a few values of the one that a response follows most."""
    if at is not None:
        return read_settings(at)
    if not (used := covariates_of(model.spec.of_response(j))):
        return pd.DataFrame(index=[0])
    profile = Profile.leading(model, used, model.spec.data.responses[j].values[0])
    return pd.DataFrame({profile.name: profile.landmarks[:3]})


def _observed(model: FittedModel, j: int, per_period: float) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the data at their plotting positions, if every row is exact and has the same law."""
    spec = model.spec
    if variables_of(spec.of_response(j)) or spec.data.responses[j].lower is not None or spec.data.has_gaps:
        return None
    values = np.sort(drawn_rows(model)[0].spec.data.responses[j].values[0])
    return (len(values) + 1) / np.arange(len(values), 0, -1) / per_period, values


def return_levels(
    model: FittedModel, canvas: Canvas, at: Settings = None, responses: Names = None, per_period: float = 1.0
) -> Figure:
    """Draw each response's return level against the period, at some settings of the covariates."""
    spec, per_period = model.spec, levels.read_per_period(per_period)
    drawn, left_out = first_few(levels.read_responses(spec, responses), "responses")
    rows_apart = 1 + np.geomspace(SHORTEST - 1, max(10 * spec.count, LONGEST * per_period), POINTS)
    with canvas.panels(len(drawn), height=2.8) as (figure, axes):
        for ax, j in zip(axes, drawn):
            settings = level_settings(model, j, at)
            scenario = Scenario(model, typical_rows(spec, settings))
            found = levels.return_levels(scenario, j, rows_apart, model.uncertainty, canvas.alpha)
            estimate, _, lower, upper, _ = np.reshape(found, (len(found), len(settings), -1))
            titles = setting_names(settings, canvas.labels)
            lines = [Series(rows_apart / per_period, *curve) for curve in zip(estimate, lower, upper, titles)]
            name, points = canvas.labels(spec.responses[j]), _observed(model, j, per_period)
            painters.curves(ax, lines, points=points, xlabel="Return period", ylabel=name)
            framing.log_periods(ax)
            framing.crop_band(ax, np.r_[estimate.ravel(), [] if points is None else points[1]])
    caption = joined(
        f"The level that is passed once in each period, with pointwise {percent(canvas.alpha)} bands.",
        levels.interval_note(Scenario(model), drawn, model.uncertainty),
        levels.period_note(spec, drawn, per_period),
        only_if(any(_observed(model, j, 1.0) for j in drawn), "Points are the data, at rank / (n + 1)."),
        only_if(len(spec.covariates) > 1, HELD),
        left_out,
    )
    names = listed(canvas.labels(spec.responses[j]) for j in drawn)
    return Figure(figure, caption, f"Return levels of {names} against the return period.", "return_levels")


def design_contours(
    model: FittedModel,
    canvas: Canvas,
    periods: ArrayLike,
    kind: str = "and",
    at: Settings = None,
    pair: Sequence[str] | None = None,
    per_period: float = 1.0,
) -> Figure:
    """Draw the pairs of values that have some joint return periods."""
    kind, per_period = choose("kind", kind, KINDS), levels.read_per_period(per_period)
    lengths, panels = np.sort(levels.read_periods(periods, per_period)), PairPanels(model, pair, at)
    surfaces = [
        Surface(*period_surface(scenario, panels.pair, kind, lengths[-1] * per_period))
        for scenario in panels.scenarios
    ]
    figure = panels.draw(
        canvas, surfaces, {np.log(length * per_period): f"{length:,g}" for length in lengths}
    )
    names = pair_text(model.spec, panels.pair, canvas.labels)
    caption = joined(
        f"Design contours of {names}, labelled by their return period: the mean time between rows in which "
        f"{KINDS[kind]}.",
        levels.period_note(model.spec, panels.pair, per_period),
        panels.note,
    )
    return Figure(figure, caption, f"Contours of the joint return period of {names}.", "design_contours")
