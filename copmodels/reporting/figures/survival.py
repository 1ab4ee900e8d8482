"""The figure of fitted survival curves or hazards, over those of Kaplan and Meier."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from copmodels.arguments import Names
from copmodels.errors import InputError, choose
from copmodels.fitted.model import FittedModel
from copmodels.fitted.specification import Specification, covariates_of
from copmodels.predict.averages import Group
from copmodels.predict.coarse_times import refuse_coarse_times
from copmodels.predict.follow_up import Starts, first_entries, group_curve, having, product_limit
from copmodels.predict.given import read_limits
from copmodels.predict.scenario import Scenario
from copmodels.predict.survival import Curve, among_survivors, last_time, read_curves, start_of
from copmodels.reporting.document.blocks import Figure
from copmodels.reporting.figures.axes import spelled
from copmodels.reporting.figures.canvas import Canvas, first_few
from copmodels.reporting.labels import Labels
from copmodels.reporting.plotting import painters
from copmodels.reporting.plotting.painters import Series
from copmodels.reporting.wording import joined, listed, only_if, percent

MOST_GROUPS, MOST_BY_DEFAULT, POINTS = 6, 3, 50


def leading_factor(spec: Specification, curves: list[Curve]) -> str | None:
    """Return the first covariate of the curves that splits the rows into a few groups, if any does."""
    read = covariates_of([spec.locations[j] for curve in curves for j in curve.responses])
    return next((name for name in read if spec.frame[name].nunique() <= MOST_BY_DEFAULT), None)


def groups_by(spec: Specification, by: str | None) -> list[Group]:
    """Return the rows at each level of a column, or in each third of a number with many values."""
    whole = Group(np.arange(spec.nobs), spec.weights.shares)
    if by is None:
        return [whole]
    if not isinstance(by, str):
        raise InputError("by is the name of a column.")
    column = pd.Series(spec.used(spec.sample.align(by, "by").array))  # type: ignore[type-var]
    if column.nunique() > MOST_GROUPS:
        if not pd.api.types.is_numeric_dtype(column):
            raise InputError(f"{by!r} has over {MOST_GROUPS} levels, too many to draw.", "Merge some.")
        column = pd.qcut(column.astype(float), 3, duplicates="drop")
    members = pd.Series(whole.rows).groupby(column, observed=True)
    return [whole.among(np.isin(whole.rows, rows))._replace(label=(level,)) for level, rows in members]


def curve_title(spec: Specification, curve: Curve, labels: Labels) -> str:
    """Name a curve."""
    if len(curve.responses) == 1:
        return labels(curve.label)
    return f"First of {listed((labels(spec.responses[j]) for j in curve.responses), 2)}"


def _starts(
    model: FittedModel, curves: list[Curve], groups: list[Group], given_above: Mapping[str, float] | None
) -> Starts:
    """Return the times that the curves are given: a user's, or else the first entries."""
    spec, drawn = model.spec, [j for curve in curves for j in curve.responses]
    starts = dict(first_entries(spec, drawn, groups))
    for j, limit in read_limits(Scenario(model), given_above, "given_above").items():
        if j not in drawn or limit.size > 1 or not limit[0] < last_time(spec, [j]):
            raise InputError(
                "A figure's given_above takes one time for a response that it draws, within its follow-up.",
                "survival() takes other conditions.",
            )
        starts[j] = float(limit[0])
    return starts


def _grid(spec: Specification, curve: Curve, kind: str, start: float) -> np.ndarray:
    """Return times from the first event on, closest at the start, where curves bend most."""
    own = [spec.data.responses[j] for j in curve.responses]
    last = last_time(spec, curve.responses)
    first = min(np.nanmin(y.values, initial=last, where=y.upper != np.inf) for y in own)
    first = max(first, start + 1e-3 * (last - start)) if start > -np.inf else first
    # A hazard may have no limit at the start.
    return first + (last - first) * np.linspace(0.1 if kind == "hazard" else 0, 1, POINTS) ** 2


def survival(
    model: FittedModel,
    canvas: Canvas,
    by: str | None = None,
    responses: Names = None,
    which: str = "survival",
    given_above: Mapping[str, float] | None = None,
) -> Figure:
    """Draw each time's curve, averaged over each group of rows, and that of the first of several."""
    spec, kind = model.spec, choose("value of which", which, ("survival", "hazard"))
    curves, left_out = first_few(read_curves(spec, responses), "curves")
    by = leading_factor(spec, curves) if by is None else by
    groups, coarse = groups_by(spec, by), []
    starts, ended = _starts(model, curves, groups, given_above), [(k,) for _, k in spec.ending_pairs]
    for curve in (curve for curve in curves if len(curve.responses) == 1):
        # A long, flat tail must not hide the stretch in which most events are.
        times = np.nanquantile(spec.data.responses[curve.responses[0]].values, [0.5, 1.0])
        refuse_coarse_times(model, [curve], times, up_to=True)
    with canvas.panels(len(curves), height=2.8) as (figure, axes):
        for ax, curve in zip(axes, curves):
            start = start_of([curve], starts, -np.inf)
            times, lines, steps = _grid(spec, curve, kind, start), [], []
            for group in (g.among(having(spec, curve)) for g in groups if having(spec, curve)[g.rows].any()):
                found = group_curve(model, curve, group, times, kind, canvas.alpha, starts)
                name = "".join(f"{canvas.labels(by)}: {spelled(level)}" for level in group.label)
                lines.append(Series(times, found.estimate, found.lower, found.upper, name))
                if (observed := product_limit(spec, curve, group, start)) is not None:
                    steps.append(Series(observed.index, observed.to_numpy()))
            title = curve_title(spec, curve, canvas.labels)
            coarse += [title] * (len(steps) < len(lines))
            shown = (
                steps
                if kind == "survival" and len(steps) == len(lines) and curve.responses not in ended
                else []
            )
            label = kind.capitalize() + only_if(start > -np.inf, f", given survival to {start:g}")
            painters.curves(ax, lines, steps=shown, title=title, xlabel="Time", ylabel=label)
            # A hazard's band can be so wide that it would flatten the curve.
            top = min(ax.dataLim.y1, 2 * np.nanmax([line.y for line in lines])) if kind == "hazard" else 1.0
            ax.set_ylim(0, 1.02 * top)
    is_joined = spec.likelihood.is_joined
    what = "survival, averaged over" if kind == "survival" else "hazard of"
    caption = joined(
        f"The fitted {what} the rows{only_if(by, ' of each group')}, with pointwise {percent(canvas.alpha)} "
        "bands.",
        only_if(starts, f"All is {among_survivors(starts, [*map(canvas.labels, spec.responses)])}."),
        only_if(kind == "survival" and ended, "A time that the other event censors has no valid steps."),
        only_if(
            kind == "survival" and len(coarse) < len(curves),
            "The steps are Kaplan-Meier curves, which stay near the lines if the model fits and censoring "
            "does not depend on the covariates.",
        ),
        only_if(
            kind == "survival" and coarse,
            f"Some events of {listed(coarse, 3)} have no exact time, which a Kaplan-Meier curve needs.",
        ),
        only_if(
            kind == "survival" and is_joined and (spec.data.delayed or spec.data.has_gaps or len(starts) > 0),
            "The steps ignore what another response did to select the rows, so they may lie apart.",
        ),
        left_out,
    )
    names = listed(curve_title(spec, curve, canvas.labels) for curve in curves)
    return Figure(figure, caption, f"Fitted {kind} curves of {names} against time.", kind)
