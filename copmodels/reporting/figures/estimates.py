"""Figures of the estimates: intervals, smooths, influence, bootstrap draws and the quantile process."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy.spatial import KDTree

from copmodels.arguments import Names, as_list
from copmodels.engine.predictor import laid_out
from copmodels.errors import UnsupportedError, choose
from copmodels.fitted.equations import SmoothKey
from copmodels.fitted.keys import CoefficientKey, Kind
from copmodels.fitted.model import FittedModel
from copmodels.fitted.specification import Specification
from copmodels.formula import Smooth
from copmodels.inference.bootstrap import Replicates
from copmodels.predict.curves import smooth_curve
from copmodels.predict.profiles import as_positions
from copmodels.reporting.document.blocks import Figure
from copmodels.reporting.figures.axes import mark_dates
from copmodels.reporting.figures.canvas import MAX_PANELS, Canvas, first_few
from copmodels.reporting.plotting import fields, framing, painters
from copmodels.reporting.plotting.painters import Series, Surface
from copmodels.reporting.wording import joined, listed, only_if, percent

MAX_TERMS, MAX_SMOOTHS, MAX_MOVED = 20, 12, 6
# A surface and its key, above the two ends of its band.
SURFACE_PANELS, SURFACE_COLUMNS, SURFACE_HEIGHT = 4, 2, 2.9
# A surface is left blank this far from every row, as a share of each axis.
FAR_FROM_DATA = 0.1


def named(names: Sequence[str], given: Names) -> list[str]:
    """Return the coefficients that a user gives, if any, checked against `names`."""
    return [] if given is None else [choose("coefficient", name, names) for name in as_list(given)]


def notable(spec: Specification) -> list[str]:
    """Return the slopes, and the copula's parameters if they are few and constant.

    A smooth's own coefficients say nothing one by one. If no others are left, the intercepts serve.
    """
    few = spec.dependence if len(spec.dependence) <= 2 else []
    joining = [key for equation in few if equation.design.is_constant for key in equation.keys]
    plain = list(compress(spec.keys, spec.listed))
    return [
        key.name for key in [k for k in plain if k in joining or k.kind is Kind.SLOPE] or plain or spec.keys
    ]


def _default_keys(model: FittedModel) -> list[CoefficientKey]:
    unlisted = set(compress(model.spec.keys, ~model.spec.listed))
    slopes = [key for key in model.keys if key.kind is Kind.SLOPE and key not in unlisted]
    names = set(notable(model.spec))
    return slopes or [key for key in model.keys if key.name in names]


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


def _places(spec: Specification, smooth: Smooth, number: int) -> np.ndarray:
    """Return where the rows lie along one axis of a smooth."""
    factor = spec.sample.factor(smooth.axes[number])
    return factor.values if factor.time else spec.sample.evaluate(factor.code)


def _curve(model: FittedModel, key: SmoothKey, canvas: Canvas, axes: Sequence[Axes]) -> None:
    ((grid,), band, edf), (ax,) = smooth_curve(model, key, canvas.alpha), axes
    painters.curves(
        ax,
        [Series(as_positions(grid), band.estimate, band.lower, band.upper)],
        rug=_places(model.spec, key.smooth, 0),
        reference=0,
        title=f"{canvas.labels(key.equation.label)} ({edf:.1f} df)",
        xlabel=canvas.labels(key.smooth.axes[0]),
        ylabel=canvas.labels(key.smooth.name),
    )
    if grid.dtype.kind == "M":
        mark_dates(ax)


def _surface(model: FittedModel, key: SmoothKey, canvas: Canvas, axes: Sequence[Axes]) -> None:
    grids, band, edf = smooth_curve(model, key, canvas.alpha)
    x, z = map(as_positions, grids)
    scale = np.ptp([x, z], axis=1)
    rows = np.column_stack([_places(model.spec, key.smooth, number) for number in (0, 1)])
    is_near = KDTree(rows / scale).query(np.stack(np.meshgrid(x, z), axis=-1) / scale)[0] < FAR_FROM_DATA
    heights = np.reshape([band.estimate, band.lower, band.upper], (-1, len(x), len(z))).swapaxes(1, 2)
    levels = MaxNLocator(14).tick_values(np.nanmin(heights[:, is_near]), np.nanmax(heights[:, is_near]))
    titles = [f"{canvas.labels(key.name)} ({edf:.1f} df)", "Lower limit", "Upper limit"]
    xlabel, ylabel = map(canvas.labels, key.smooth.axes)
    fields.key_of_heights(axes[1], np.asarray(levels), ylabel=canvas.labels(key.smooth.name))
    for ax, title, values in zip([axes[0], *axes[2:]], titles, heights):
        fields.heights(
            ax, Surface(x, z, values), np.asarray(levels), is_near, title=title, xlabel=xlabel, ylabel=ylabel
        )
        if grids[0].dtype.kind == "M":
            mark_dates(ax)


def smooths(model: FittedModel, canvas: Canvas, terms: Names = None) -> Figure:
    """Draw each penalised curve on the link scale, with its band."""
    found = {key.name: key for key in model.spec.smooths}
    if not found:
        raise UnsupportedError("The model has no smooth. Write one as s(x).")
    names, left_out = first_few(list(found), "smooths", MAX_SMOOTHS)
    if terms is not None:
        names, left_out = [choose("smooth", name, found) for name in as_list(terms)], ""
    counts = [SURFACE_PANELS if len(found[name].smooth.axes) > 1 else 1 for name in names]
    # Surfaces come first, so that each fills whole rows.
    names = sorted(names, key=lambda name: -len(found[name].smooth.axes))
    columns, height = (SURFACE_COLUMNS, SURFACE_HEIGHT) if max(counts) > 1 else (None, None)
    with canvas.panels(sum(counts), columns, height) as (figure, axes):
        for name, own in zip(names, laid_out(sorted(counts, reverse=True))):
            (_surface if len(found[name].smooth.axes) > 1 else _curve)(model, found[name], canvas, axes[own])
    caption = joined(
        f"Smooth terms on the link scale, with pointwise {percent(canvas.alpha)} bands and effective "
        "degrees of freedom. The band of a centred curve includes the error of its level. Ticks mark "
        "the data.",
        only_if(
            max(counts) > 1, "A surface stands above the ends of its band, and is blank far from the data."
        ),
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
                ax,
                pulls[name],
                pulls.index,
                threshold=threshold,
                title=title,
                xlabel=unit.capitalize(),
                ylabel="Standard errors",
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
