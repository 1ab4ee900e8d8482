"""Figures of the estimates: intervals, smooths, influence, bootstrap draws and the quantile process."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from copmodels.arguments import Names, as_list
from copmodels.errors import UnsupportedError, choose
from copmodels.fitted.keys import CoefficientKey, Kind
from copmodels.fitted.model import FittedModel
from copmodels.fitted.specification import Specification
from copmodels.inference.bootstrap import Replicates
from copmodels.predict.curves import smooth_curve
from copmodels.predict.profiles import as_positions
from copmodels.reporting.document.blocks import Figure
from copmodels.reporting.figures.axes import mark_dates
from copmodels.reporting.figures.canvas import MAX_PANELS, Canvas, first_few
from copmodels.reporting.plotting import framing, painters
from copmodels.reporting.plotting.painters import Series
from copmodels.reporting.wording import joined, listed, only_if, percent

MAX_TERMS, MAX_SMOOTHS, MAX_MOVED = 20, 12, 6


def named(names: Sequence[str], given: Names) -> list[str]:
    """Return the coefficients that a user gives, if any, checked against `names`."""
    return [] if given is None else [choose("coefficient", name, names) for name in as_list(given)]


def notable(spec: Specification) -> list[str]:
    """Return the slopes, and the copula's parameters if they are few and constant.

    A smooth's own coefficients say nothing one by one. If no others are left, the intercepts serve.
    """
    few = spec.dependence if len(spec.dependence) <= 2 else []
    joining = [key for equation in few if equation.design.is_constant for key in equation.keys]
    plain = [key for key in spec.keys if key.kind is not Kind.SMOOTH]
    return [
        key.name for key in [k for k in plain if k in joining or k.kind is Kind.SLOPE] or plain or spec.keys
    ]


def _default_keys(model: FittedModel) -> list[CoefficientKey]:
    slopes = [key for key in model.keys if key.kind is Kind.SLOPE]
    return slopes or [key for key in model.keys if key.name in notable(model.spec)]


def coefficients(
    model: FittedModel,
    canvas: Canvas,
    params: Names = None,
    subject: str = "Coefficients on the link scale",
    among: Sequence[CoefficientKey] = (),
) -> Figure:
    """Draw the intervals of coefficients, in a panel for each equation. `among` replaces the default ones."""
    by_name, frame = {key.name: key for key in model.keys}, model.estimates.frame(canvas.alpha)
    keys = [by_name[name] for name in named(list(by_name), params)] or among or _default_keys(model)
    groups = [
        (label, [k for k in keys if k.equation == label]) for label in dict.fromkeys(k.equation for k in keys)
    ]
    groups, left_out = first_few(groups, "equations", MAX_PANELS if params is None else len(groups))
    most = MAX_TERMS if params is None else len(keys)
    terms = [[canvas.labels(key.term) for key in members[:most]] for _, members in groups]
    wide = max(len(canvas.labels(key.term)) for key in keys) > 14
    columns = min(len(groups), 2 if wide or len(groups) == 4 else 3)
    with canvas.panels(len(groups), columns, framing.forest_height(max(terms, key=len), columns)) as (
        figure,
        axes,
    ):
        for ax, names, (label, members) in zip(axes, terms, groups):
            rows = frame.loc[[key.name for key in members[:most]]]
            painters.forest(
                ax, names, rows["estimate"], rows["lower"], rows["upper"], title=canvas.labels(label)
            )
    caption = joined(
        f"{subject}, with {percent(canvas.alpha)} intervals. A marker is open where the interval holds zero.",
        only_if(any(len(members) > most for _, members in groups), f"A panel shows its first {most} terms."),
        left_out,
    )
    alt = f"Interval plots of the coefficients of {listed(canvas.labels(label) for label, _ in groups)}."
    return Figure(figure, caption, alt, "coefficients")


def smooths(model: FittedModel, canvas: Canvas, terms: Names = None) -> Figure:
    """Draw each penalised curve on the link scale, with its band."""
    spec, found = model.spec, {key.name: key for key in model.spec.smooths}
    if not found:
        raise UnsupportedError("The model has no smooth. Write one as s(x).")
    names, left_out = first_few(list(found), "smooths", MAX_SMOOTHS)
    if terms is not None:
        names, left_out = [choose("smooth", name, found) for name in as_list(terms)], ""
    with canvas.panels(len(names)) as (figure, axes):
        for ax, name in zip(axes, names):
            smooth, (grid, band, edf) = found[name].smooth, smooth_curve(model, found[name], canvas.alpha)
            values = spec.frame[smooth.variables[0]]
            painters.curves(
                ax,
                [Series(as_positions(grid), band.estimate, band.lower, band.upper)],
                rug=as_positions(values) if values.dtype.kind in "Mm" else spec.sample.evaluate(smooth.x),
                reference=0,
                title=f"{canvas.labels(found[name].equation.label)} ({edf:.1f} df)",
                xlabel=canvas.labels(smooth.x),
                ylabel=canvas.labels(smooth.name),
            )
            if grid.dtype.kind == "M":
                mark_dates(ax)
    caption = joined(
        f"Smooth terms on the link scale, with pointwise {percent(canvas.alpha)} bands and effective "
        "degrees of freedom. The band of a centred curve includes the error of its level. Ticks mark "
        "the data.",
        left_out,
    )
    return Figure(figure, caption, f"Curves of {listed(map(canvas.labels, names))}, with bands.", "smooths")


def influence(spec: Specification, pulls: pd.DataFrame, canvas: Canvas, params: Names = None) -> Figure:
    """Draw each row's pull on the coefficients that single rows move most, in standard errors."""
    names, left_out = named(spec.names, params) or notable(spec), ""
    if params is None and len(names) > MAX_MOVED:
        most = pulls[names].abs().max().round(8).nlargest(MAX_MOVED).index
        left_out = f"The figure shows the {MAX_MOVED} of {len(names):,} coefficients that move most."
        names = [name for name in names if name in most]
    # The last digits of a refit are noise, which would differ after saving and loading.
    pulls = pulls[names].round(4)
    threshold, unit = 2 / np.sqrt(len(pulls)), "row" if len(pulls) == spec.nobs else "group"
    with canvas.panels(len(names)) as (figure, axes):
        for ax, name in zip(axes, names):
            title = canvas.labels(name)
            painters.stems(
                ax, pulls[name], pulls.index, threshold=threshold, title=title, ylabel="Standard errors"
            )
    caption = joined(
        f"Each {unit}'s pull on a coefficient: the estimate less that without the {unit}, in standard "
        f"errors. Dashed lines mark the usual screen of 2 over the root of the number of {unit}s.",
        only_if(len(pulls) > painters.MAX_STEMS, f"Only the {painters.MAX_STEMS} longest stems are drawn."),
        left_out,
    )
    return Figure(
        figure,
        caption,
        f"Stem plots of each {unit}'s pull on {listed(map(canvas.labels, names))}.",
        "influence",
    )


def bootstrap_draws(
    replicates: Replicates, canvas: Canvas, names: Sequence[str], left_out: str = ""
) -> Figure:
    """Draw the histogram of some coefficients over a bootstrap's replicates."""
    ends = replicates.conf_int(canvas.alpha)
    with canvas.panels(len(names)) as (figure, axes):
        for ax, name in zip(axes, names):
            interval = ends.at[name, 0], ends.at[name, 1]
            title = canvas.labels(name)
            painters.distribution(ax, replicates.draws[name], replicates.params[name], interval, title=title)
    caption = joined(
        f"Bootstrap distributions over {len(replicates.draws):,} replicates, with the estimate (solid) and "
        f"the {percent(canvas.alpha)} percentile interval (dashed). Far outlying replicates are not drawn.",
        left_out,
    )
    alt = f"Histograms of the bootstrap draws of {listed(map(canvas.labels, names))}."
    return Figure(figure, caption, alt, "bootstrap")


def process(table: pd.DataFrame, canvas: Canvas, names: Sequence[str]) -> Figure:
    """Draw coefficients against the quantile level, from the ``summary_frame`` of a quantile process."""
    with canvas.panels(len(names)) as (figure, axes):
        for ax, name in zip(axes, names):
            part = table.xs(name, level=1)
            painters.curves(
                ax,
                [Series(part.index, part["estimate"], part["lower"], part["upper"])],
                estimates=Series(part.index, part["estimate"]),
                reference=0,
                title=canvas.labels(name),
                xlabel="Quantile level",
            )
    caption = f"Coefficients at each quantile level, with pointwise {percent(canvas.alpha)} intervals."
    return Figure(figure, caption, "Curves of the coefficients against the quantile level.", "process")
