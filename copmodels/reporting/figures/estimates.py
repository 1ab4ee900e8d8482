"""Figures of the estimates: intervals, smooths, influence, bootstrap draws and the quantile process."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from copmodels.errors import UnsupportedError, choose
from copmodels.fitted.fit import Fit
from copmodels.fitted.specification import Specification
from copmodels.fitted.uncertainty import critical_value
from copmodels.predict.profiles import as_positions, mark_dates
from copmodels.reporting.document.blocks import Figure
from copmodels.reporting.figures.canvas import MAX_PANELS, Canvas, first_few
from copmodels.reporting.plotting import framing, painters
from copmodels.reporting.plotting.painters import Series
from copmodels.reporting.summaries import smooth_coefficients
from copmodels.reporting.wording import joined, listed, percent

MAX_TERMS = 20


def named(names: Sequence[str], given: Any) -> list[str]:
    """Return the coefficients that a user gives, if any, checked against `names`."""
    return [] if given is None else [choose("coefficient", n, names) for n in np.atleast_1d(given).tolist()]


def notable(spec: Specification, names: Sequence[str], given: Any = None) -> list[str]:
    """Return the coefficients that a user names, or else the slopes and those of the copula.

    A smooth's own coefficients say nothing one by one. If no others are left, the intercepts serve.
    """
    if given is not None:
        return named(names, given)
    hidden, few = smooth_coefficients(spec), len(spec.copula.parameters) <= 2
    copula = {
        f"{e.label}:Intercept" for e in spec.equations if e.response is None and e.design.is_constant and few
    }
    plain = [name for name in names if name not in hidden]
    return [name for name in plain if name in copula or not name.endswith(":Intercept")] or plain or [*names]


def coefficients(
    spec: Specification,
    frame: pd.DataFrame,
    canvas: Canvas,
    params: Any = None,
    subject: str = "Coefficients on the link scale",
) -> Figure:
    """Draw the intervals of a ``summary_frame``, in a panel for each equation."""
    frame = frame.loc[notable(spec, list(frame.index), params)]
    if params is None and (frame["term"] != "Intercept").any():
        frame = frame[frame["term"] != "Intercept"]
    groups = [(label, part) for label, part in frame.groupby("equation", sort=False)]
    groups, left_out = first_few(groups, "equations", MAX_PANELS if params is None else len(groups))
    most = MAX_TERMS if params is None else len(frame)
    longest = max((part["term"].map(canvas.labels).tolist()[:most] for _, part in groups), key=len)
    wide = max(map(len, frame["term"].map(canvas.labels))) > 14
    columns = min(len(groups), 2 if wide or len(groups) == 4 else 3)
    layout = {"columns": columns, "height": framing.forest_height(longest, columns)}
    with canvas.panels(len(groups), **layout) as (figure, axes):
        for ax, (label, part) in zip(axes, groups):
            names, ends = part["term"].map(canvas.labels).tolist()[:most], part[["lower", "upper"]][:most]
            painters.forest(
                ax, names, part["estimate"][:most], *ends.to_numpy().T, title=canvas.labels(label)
            )
    caption = joined(
        f"{subject}, with {percent(canvas.alpha)} intervals. A marker is open where the interval holds zero.",
        f"A panel shows its first {most} terms." * any(len(part) > most for _, part in groups),
        left_out,
    )
    alt = f"Interval plots of the coefficients of {listed(canvas.labels(label) for label, _ in groups)}."
    return Figure(figure, caption, alt, "coefficients")


def smooths(fit: Fit, canvas: Canvas, terms: Any = None) -> Figure:
    """Draw each penalised curve on the link scale, with its band."""
    spec = fit.spec
    found = {
        f"{equation.label}:{smooth.name}": (equation, smooth, np.arange(block.start, block.stop))
        for equation, block in zip(spec.equations, spec.likelihood.columns)
        for smooth in equation.design.smooths
    }
    if not found:
        raise UnsupportedError("The model has no smooth. Write one as s(x).")
    names, left_out = first_few(list(found), "smooths", 12)
    if terms is not None:
        names, left_out = [choose("smooth", name, found) for name in np.atleast_1d(terms).tolist()], ""
    with canvas.panels(len(names)) as (figure, axes):
        for ax, name in zip(axes, names):
            equation, smooth, block = found[name]
            (grid, basis), columns = smooth.curve(), block[smooth.columns]
            curve = basis @ fit.params[columns]
            # A centred curve's own error pinches to zero, and so its band takes in that of the mean level
            # (Marra and Wood 2012). A varying coefficient is not centred.
            means = equation.design.matrix.mean(axis=0)
            rows = np.tile(means * np.allclose(means[smooth.columns], 0), (len(grid), 1))
            rows[:, smooth.columns] = basis
            variances = ((rows @ fit.cov[np.ix_(block, block)]) * rows).sum(axis=1)
            half = critical_value(canvas.alpha) * np.sqrt(np.maximum(variances, 0))
            dated = grid.dtype.kind == "M"
            values = spec.frame[smooth.variables[0]]
            painters.curves(
                ax,
                [Series(as_positions(grid), curve, curve - half, curve + half)],
                rug=as_positions(values) if values.dtype.kind in "Mm" else spec.sample.evaluate(smooth.x),
                reference=0,
                title=f"{canvas.labels(equation.label)} ({fit.edf[columns].sum():.1f} df)",
                xlabel=canvas.labels(smooth.x),
                ylabel=canvas.labels(smooth.name),
            )
            if dated:
                mark_dates(ax)
    caption = joined(
        f"Smooth terms on the link scale, with pointwise {percent(canvas.alpha)} bands and effective "
        "degrees of freedom. The band of a centred curve includes the error of its level. Ticks mark "
        "the data.",
        left_out,
    )
    return Figure(figure, caption, f"Curves of {listed(map(canvas.labels, names))}, with bands.", "smooths")


def influence(spec: Specification, pulls: pd.DataFrame, canvas: Canvas, params: Any = None) -> Figure:
    """Draw each row's pull on the coefficients that single rows move most, in standard errors."""
    names, left_out = notable(spec, list(pulls.columns), params), ""
    if params is None:
        most = pulls[names].abs().max().round(8).nlargest(6).index
        left_out = f"The figure shows the 6 of {len(names):,} coefficients that move most." * (len(names) > 6)
        names = [name for name in names if name in most]
    # The last digits of a refit are noise, which would differ after saving and loading.
    pulls = pulls[names].round(4)
    threshold = 2 / np.sqrt(len(pulls))
    with canvas.panels(len(names)) as (figure, axes):
        for ax, name in zip(axes, names):
            title = canvas.labels(name)
            painters.stems(
                ax, pulls[name], pulls.index, threshold=threshold, title=title, ylabel="Standard errors"
            )
    caption = joined(
        "Each row's pull on a coefficient: the estimate less that without the row, in standard errors. "
        "Dashed lines mark the usual screen of 2 over the root of the number of rows.",
        f"Only the {painters.MAX_STEMS} longest stems are drawn." * (len(pulls) > painters.MAX_STEMS),
        left_out,
    )
    alt = f"Stem plots of each row's pull on {listed(map(canvas.labels, names))}."
    return Figure(figure, caption, alt, "influence")


def bootstrap_draws(replicates: Any, canvas: Canvas, names: Sequence[str], left_out: str = "") -> Figure:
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
