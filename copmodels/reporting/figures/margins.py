"""Figures of each response: its distribution, its fitted curves and its residuals."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from copmodels.arguments import Names, Seed, as_list, checked_level
from copmodels.errors import UnsupportedError
from copmodels.fitted.model import FittedModel
from copmodels.fitted.specification import Specification, covariates_of
from copmodels.fitted.uncertainty import critical_value
from copmodels.inference.agreement import local_means, normal_qq
from copmodels.predict.curves import mean_density, recorded_density
from copmodels.predict.prediction import Request, prediction
from copmodels.predict.profiles import Profile
from copmodels.predict.residuals import residuals
from copmodels.predict.scenario import Scenario
from copmodels.reporting.document.blocks import Figure
from copmodels.reporting.figures.axes import HELD, mark, scattered, spelled
from copmodels.reporting.figures.canvas import Canvas, chosen_responses, drawn_rows
from copmodels.reporting.plotting import framing, painters
from copmodels.reporting.plotting.painters import Series
from copmodels.reporting.wording import centre_name, joined, listed, only_if, percent

# Sorting and counting are cheap, so these figures keep far more rows than a scatter plot does.
MAX_SORTED = 200_000
MAX_BARS = 60
# Far rows are left off a scatter plot if they would stretch its axis by more than this factor.
MAX_STRETCH = 5


def with_covariates(spec: Specification) -> list[int]:
    """Return the responses whose margins read any covariate."""
    return [j for j in range(len(spec.responses)) if covariates_of(spec.of_response(j))]


def _names(model: FittedModel, canvas: Canvas, drawn: list[int]) -> str:
    return listed(canvas.labels(model.spec.responses[j]) for j in drawn)


def _observed(model: FittedModel, j: int) -> np.ndarray:
    return model.spec.data.responses[j].values[0]


def _mark_levels(model: FittedModel, j: int, ax: Axes, axis: str) -> None:
    if (levels := model.spec.coded[j].levels) is not None:
        framing.name_ticks(ax, axis, list(map(spelled, levels)))


def _far_rows(count: int) -> str:
    return only_if(count, f" (far rows not shown: {count:,})")


def _bulk(values: np.ndarray) -> np.ndarray:
    """Return the values without any far tail that would squeeze the rest into one bar."""
    low, high = np.quantile(values, [0.1, 0.9])
    reach = high - low
    return (
        values[(values >= low - reach) & (values <= high + reach)]
        if np.ptp(values) > 6 * reach > 0
        else values
    )


def distributions(model: FittedModel, canvas: Canvas, responses: Names = None, rng: Seed = 0) -> Figure:
    """Draw each response's histogram under its fitted density, averaged over the rows."""
    drawn, left_out = chosen_responses(model.spec, responses)
    model, sampled = drawn_rows(model, MAX_SORTED)
    spec, stepped = model.spec, []
    with canvas.panels(len(drawn)) as (figure, axes):
        for ax, j in zip(axes, drawn):
            seen = _observed(model, j)[~np.isnan(_observed(model, j))]
            values, margin = _bulk(seen), spec.margins[j]
            hidden = len(seen) - len(values)
            bars = margin.support.discrete and np.ptp(values) <= MAX_BARS
            if (
                len(seen) == spec.nobs
                and spec.data.responses[j].lower is None
                and not spec.data.delayed
                and (margin.is_continuous or margin.support.discrete)
            ):
                grid = np.linspace(values.min(), values.max(), 150)
                grid = np.unique(grid.round()) if margin.support.discrete else grid
                heights = mean_density(model, j, grid)
            else:
                edges, bars = painters.bin_edges(values), False
                grid, heights = (
                    np.repeat(edges, 2)[1:-1],
                    np.repeat(recorded_density(model, j, edges, rng), 2),
                )
                stepped.append(j)
            # The bars are a density of the rows shown, so the curve is scaled to match.
            fitted = Series(grid, heights * (len(seen) / len(values)))
            name = canvas.labels(spec.responses[j]) + _far_rows(hidden)
            painters.histogram(ax, values, [fitted], discrete=bars, xlabel=name)
            _mark_levels(model, j, ax, "x")
    steps = (
        f"For {_names(model, canvas, stepped)}, with point masses, censoring or unseen rows, the line is the "
        "histogram of values simulated from the model and recorded like the data."
    )
    caption = joined(
        "Observed values (bars) and the fitted distribution averaged over the rows (line).",
        only_if(stepped, steps),
        only_if(
            any(not spec.likelihood.margins[j].assumes_distribution for j in drawn),
            "A margin that works on ranks takes its shape from its own residuals.",
        ),
        left_out,
        sampled,
    )
    alt = f"Histograms of {_names(model, canvas, drawn)}, each under its fitted distribution."
    return Figure(figure, caption, alt, "distributions")


def _fitted_lines(profile: Profile, j: int, qs: Sequence[float], alpha: float) -> tuple[Series, list[Series]]:
    """Return the curve of what the margin models, with its band, and those of other quantiles."""
    model, scenario, x = profile.model, profile.scenario(profile.grid), profile.positions(profile.grid)
    response = model.spec.coded[j]
    level = None if response.margin.support.discrete else response.margin.q or 0.5
    centre = prediction(scenario, j, Request("quantile" if level else "mean", level)).intervals(
        model.uncertainty, alpha
    )
    estimate, lower, upper = centre.estimate, centre.lower, centre.upper
    if (scores := response.scores) is not None:
        # The mean is of the levels' own numbers, and the axis counts the levels.
        estimate, lower, upper = (np.interp(v, scores, range(len(scores))) for v in (estimate, lower, upper))
    others = [
        Series(
            x, prediction(scenario, j, Request("quantile", q)).values(model.coefs), label=f"{q:g} quantile"
        )
        for q in (qs if level else ())
        if q != level
    ]
    name = centre_name(level).capitalize()
    return Series(x, estimate, lower, upper, name), others


def _flattening(values: np.ndarray, lines: Sequence[Series]) -> np.ndarray:
    """Tell which rows lie so far from the rest that drawing them would flatten the curves."""
    seen = values[np.isfinite(values)]
    near = np.concatenate([_bulk(seen), *(np.asarray(line.y) for line in lines)]) if len(seen) else seen
    if not len(seen) or np.ptp(seen) <= MAX_STRETCH * np.ptp(near):
        return np.zeros(len(values), bool)
    return (values < near.min()) | (values > near.max())


def fitted_curves(
    model: FittedModel,
    canvas: Canvas,
    covariate: str | None = None,
    responses: Names = None,
    qs: Sequence[float] = (0.1, 0.9),
) -> Figure:
    """Draw each response against a covariate, with its fitted quantiles or, if it is discrete, its mean."""
    spec, qs = model.spec, [checked_level(q) for q in as_list(qs)]
    suitable = with_covariates(spec)
    drawn, left_out = chosen_responses(spec, responses, suitable)
    if not drawn or not set(drawn) <= set(suitable):
        raise UnsupportedError("A margin without covariates has no fitted curve. Use plot_distributions().")
    profiles = [
        Profile(model, covariate)
        if covariate and covariate not in spec.sample.outcomes[j].variables
        else Profile.leading(model, covariates_of(spec.of_response(j)), _observed(model, j))
        for j in drawn
    ]
    lines = [_fitted_lines(profile, j, qs, canvas.alpha) for profile, j in zip(profiles, drawn)]
    rows, sampled = drawn_rows(model)
    # Long names of responses or levels need wider panels, and read better above them.
    wordy = max(len(canvas.labels(spec.responses[j])) for j in drawn) > 30
    # Panels that cannot share a legend need the room for their own.
    is_wide = wordy or len({centre.label for centre, _ in lines}) > 1
    with canvas.panels(len(drawn), columns=min(len(drawn), 2) if is_wide else None) as (figure, axes):
        for ax, j, profile, (centre, others) in zip(axes, drawn, profiles, lines):
            values = _observed(rows, j)
            far = _flattening(values, [centre, *others]) & (not spec.margins[j].support.discrete)
            name = canvas.labels(spec.responses[j]) + _far_rows(int(far.sum()))
            painters.curves(
                ax,
                [centre, *others],
                points=(scattered(profile, rows.spec.frame[profile.name])[~far], values[~far]),
                joined=profile.levels is None,
                xlabel=canvas.labels(profile.name),
                title=name if wordy else "",
                ylabel="" if wordy else name,
            )
            mark(ax, profile)
            _mark_levels(model, j, ax, "y")
    censored = any(spec.data.responses[j].lower is not None for j in drawn)
    caption = joined(
        f"The data and the fitted values, with pointwise {percent(canvas.alpha)} intervals for the "
        f"{listed(dict.fromkeys(centre.label.lower() for centre, _ in lines))}.",
        only_if(
            any(len(covariates_of(spec.of_response(j))) > 1 for j in drawn),
            f"{HELD} The points are not adjusted for them.",
        ),
        only_if(censored, "Censored rows are drawn at their limit, or the middle of their interval."),
        only_if(
            spec.selections.keys() & drawn, "The curves are for everyone, and the points for the selected."
        ),
        left_out,
        sampled,
    )
    against = listed(dict.fromkeys(canvas.labels(profile.name) for profile in profiles))
    alt = f"Scatter plots of {_names(model, canvas, drawn)} against {against}, with fitted values."
    return Figure(figure, caption, alt, "fitted")


def qq(model: FittedModel, canvas: Canvas, responses: Names = None, rng: Seed = 0) -> Figure:
    """Draw each response's sorted quantile residuals against those of a normal sample."""
    suitable = [c.position for c in model.spec.likelihood.margins if c.assumes_distribution]
    drawn, left_out = chosen_responses(model.spec, responses, suitable)
    if not drawn or not set(drawn) <= set(suitable):
        raise UnsupportedError(
            "The residuals of ald and empirical margins are ranks, so their QQ plot is straight whatever "
            "the data."
        )
    rows, sampled = drawn_rows(model, MAX_SORTED)
    ranked = only_if(len(suitable) < len(model.spec.responses), "Margins that work on ranks are left out.")
    return residual_qq(
        residuals(rows, "quantile", rng).iloc[:, drawn], canvas, joined(ranked, left_out, sampled)
    )


def residual_qq(scores: pd.DataFrame, canvas: Canvas, note: str) -> Figure:
    """Draw each column of quantile residuals against a normal sample, with `note` ending the caption."""
    n, names = len(scores), list(map(canvas.labels, scores.columns))
    with canvas.panels(len(names)) as (figure, axes):
        for ax, name, column in zip(axes, names, scores.to_numpy().T):
            labels = {"title": name, "xlabel": "Normal quantile", "ylabel": "Quantile residual"}
            seen = column[~np.isnan(column)]
            expected, observed, lower, upper = normal_qq(
                seen, painters.sorted_to_draw(len(seen)), canvas.alpha
            )
            painters.qq(ax, expected, observed, (lower, upper), **labels)
    caption = joined(
        "QQ plots of the quantile residuals. If the model fits, the points follow the line, and most lie "
        f"within the pointwise {percent(canvas.alpha)} band.",
        only_if(
            (shown := len(painters.sorted_to_draw(n))) < n,
            f"{shown} points are drawn, the most extreme among them.",
        ),
        note,
    )
    return Figure(figure, caption, f"Normal QQ plots of the residuals of {listed(names)}.", "qq")


def residual_plots(
    model: FittedModel, canvas: Canvas, covariate: str | None = None, responses: Names = None, rng: Seed = 0
) -> Figure:
    """Draw each response's quantile residuals against its linear predictor, or against a covariate."""
    drawn, left_out = chosen_responses(model.spec, responses)
    profile, reach = Profile(model, covariate) if covariate else None, critical_value(canvas.alpha)
    rows, sampled = drawn_rows(model)
    scores = residuals(rows, "quantile", rng).to_numpy()
    with canvas.panels(len(drawn)) as (figure, axes):
        for ax, j in zip(axes, drawn):
            # Rounding keeps the rows of one level together, whatever the order of the sums.
            linear = prediction(Scenario(rows), j, Request("linear")).values(rows.coefs)
            x: np.ndarray = linear.astype(np.float32)
            xlabel = "Linear predictor"
            if profile:
                x, xlabel = profile.positions(rows.spec.frame[profile.name]), canvas.labels(profile.name)
            elif np.ptp(x) == 0:
                x, xlabel = np.arange(1.0, rows.spec.nobs + 1), "Row"
            seen = ~np.isnan(x + scores[:, j])
            painters.curves(
                ax,
                points=(x[seen], scores[seen, j]),
                estimates=Series(*local_means(x[seen], scores[seen, j], canvas.alpha)),
                reference=0,
                band=(-reach, reach),
                title=canvas.labels(model.spec.responses[j]),
                xlabel=xlabel,
                ylabel="Quantile residual",
            )
            if profile:
                mark(ax, profile)
    caption = joined(
        "Quantile residuals, with their means in groups (open circles). If the model fits, they show no "
        f"trend or funnel, about {percent(canvas.alpha)} lie in the band, and most bars cross zero.",
        left_out,
        sampled,
    )
    alt = f"Scatter plots of the residuals of {_names(model, canvas, drawn)}, with a reference band."
    return Figure(figure, caption, alt, "residuals")
