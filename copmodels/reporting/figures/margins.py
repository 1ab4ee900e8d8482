"""Figures of each response: its distribution, its fitted curves and its residuals."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from copmodels.arguments import checked_level, generator
from copmodels.errors import UnsupportedError
from copmodels.fitted.fit import Fit
from copmodels.fitted.uncertainty import Uncertainty, critical_value
from copmodels.inference.diagnostics import residuals
from copmodels.margins.base import Observed
from copmodels.numerics.branches import quiet
from copmodels.predict.prediction import predictions
from copmodels.predict.profiles import HELD, Profile, spelled, variables_of
from copmodels.predict.scenario import Law
from copmodels.predict.simulation import simulated
from copmodels.reporting.document.blocks import Figure
from copmodels.reporting.figures.canvas import Canvas, chosen_responses, equally_weighted, representative
from copmodels.reporting.plotting import framing, painters
from copmodels.reporting.plotting.painters import Series
from copmodels.reporting.wording import centre_name, joined, listed, percent

# Sorting and counting are cheap, so these figures keep far more rows than a scatter plot does.
MAX_SORTED = 200_000
MAX_BARS = 60
SIMULATED_VALUES = 20_000


def _names(fit: Fit, canvas: Canvas, shown: list[int]) -> str:
    return listed(canvas.labels(fit.spec.responses[j]) for j in shown)


def _observed(fit: Fit, j: int) -> np.ndarray:
    return fit.spec.data.responses[j].values[0]


def _mark_levels(fit: Fit, j: int, ax: Any, axis: str) -> None:
    if (levels := fit.spec.levels[j]) is not None:
        framing.name_ticks(ax, axis, list(map(spelled, levels)))


def _as_recorded(y: Observed) -> np.ndarray:
    """Return simulated values with each censored one at its limit, or the middle of its interval."""
    if y.lower is None or y.upper is None:
        return y.values
    return np.where(np.isinf(y.lower), y.upper, np.where(np.isinf(y.upper), y.lower, (y.lower + y.upper) / 2))


def _bulk(values: np.ndarray) -> np.ndarray:
    """Return the values without any far tail that would squeeze the rest into one bar."""
    low, high = np.quantile(values, [0.1, 0.9])
    reach = high - low
    return (
        values[(values >= low - reach) & (values <= high + reach)]
        if np.ptp(values) > 6 * reach > 0
        else values
    )


def _recorded_density(fit: Fit, j: int, edges: np.ndarray, rng: Any) -> Series:
    """Return the histogram of values simulated and censored like the data, which no density describes."""
    batches = simulated(fit, generator(rng), int(np.clip(SIMULATED_VALUES // fit.spec.data.nobs, 1, 100)))
    values = np.concatenate([_as_recorded(data.responses[j]).ravel() for data, _ in batches])
    heights = np.histogram(values, edges)[0] / len(values) / np.diff(edges)
    return Series(np.repeat(edges, 2)[1:-1], np.repeat(heights, 2))


@quiet
def distributions(fit: Fit, canvas: Canvas, responses: Any = None, rng: Any = 0) -> Figure:
    """Draw each response's histogram under its fitted density, averaged over the rows."""
    shown, left_out = chosen_responses(fit.spec, responses)
    fit, sampled = equally_weighted(fit, MAX_SORTED)
    spec, law, stepped = fit.spec, Law(fit), []
    with canvas.panels(len(shown)) as (figure, axes):
        for ax, j in zip(axes, shown):
            values, (margin, params) = _bulk(_observed(fit, j)), law.part(j)
            hidden = spec.data.nobs - len(values)
            bars = margin.support.discrete and np.ptp(values) <= MAX_BARS
            if spec.data.responses[j].lower is None and (margin.is_continuous or margin.support.discrete):
                grid = np.linspace(values.min(), values.max(), 150)
                grid = np.unique(grid.round()) if margin.support.discrete else grid
                densities = margin.log_density_anywhere(grid[:, None], *representative(params, 500))
                fitted = Series(grid, np.exp(densities).mean(axis=1))
            else:
                fitted, bars = _recorded_density(fit, j, painters.bin_edges(values), rng), False
                stepped.append(j)
            # The bars are a density of the rows shown, so the curve is scaled to match.
            fitted = Series(fitted.x, np.asarray(fitted.y) * (spec.data.nobs / len(values)))
            name = canvas.labels(spec.responses[j]) + f" (far rows not shown: {hidden:,})" * bool(hidden)
            painters.histogram(ax, values, [fitted], discrete=bars, xlabel=name)
            _mark_levels(fit, j, ax, "x")
    steps = (
        f"For {_names(fit, canvas, stepped)}, with point masses or censoring, the line is the histogram of "
        "values simulated from the model and recorded like the data."
    )
    caption = joined(
        "Observed values (bars) and the fitted distribution averaged over the rows (line).",
        steps if stepped else "",
        "A margin that works on ranks takes its shape from its own residuals."
        * any(spec.margins[j].ranked for j in shown),
        left_out,
        sampled,
    )
    alt = f"Histograms of {_names(fit, canvas, shown)}, each under its fitted distribution."
    return Figure(figure, caption, alt, "distributions")


def _fitted_lines(
    profile: Profile, j: int, qs: Any, uncertainty: Uncertainty, alpha: float
) -> tuple[Series, list[Series]]:
    """Return the curve of what the margin models, with its band, and those of other quantiles."""
    margin, law = profile.fit.spec.margins[j], profile.law(profile.grid)
    x = profile.positions(profile.grid)
    level = None if margin.support.discrete else margin.q or 0.5
    centre = uncertainty(law, predictions(law, None if level else "mean", level, None)[1][j], alpha)
    estimate, lower, upper = centre.estimate, centre.lower, centre.upper
    levels = profile.fit.spec.levels[j]
    if margin.ordered and levels and not isinstance(levels[0], str):
        # The mean is of the levels' own numbers, and the axis counts the levels.
        estimate, lower, upper = (np.interp(v, levels, range(len(levels))) for v in (estimate, lower, upper))
    others = [
        Series(x, law.evaluate(predictions(law, None, q, None)[1][j]), label=f"{q:g} quantile")
        for q in (qs if level else ())
        if q != level
    ]
    name = centre_name(level).capitalize()
    return Series(x, estimate, lower, upper, name), others


@quiet
def fitted_curves(
    fit: Fit,
    canvas: Canvas,
    uncertainty: Uncertainty,
    covariate: str | None = None,
    responses: Any = None,
    qs: Any = (0.1, 0.9),
) -> Figure:
    """Draw each response against a covariate, with its fitted quantiles or, if it is discrete, its mean."""
    spec, qs = fit.spec, [checked_level(q) for q in np.atleast_1d(qs).tolist()]
    suitable = [j for j in range(len(spec.responses)) if variables_of(spec, j)]
    shown, left_out = chosen_responses(spec, responses, suitable)
    if not shown or not set(shown) <= set(suitable):
        raise UnsupportedError("A margin without covariates has no fitted curve. Use plot_distributions().")
    profiles = [
        Profile(fit, covariate)
        if covariate
        else Profile.leading(fit, variables_of(spec, j), _observed(fit, j))
        for j in shown
    ]
    lines = [_fitted_lines(profile, j, qs, uncertainty, canvas.alpha) for profile, j in zip(profiles, shown)]
    rows, sampled = equally_weighted(fit)
    # Long names of responses or levels need wider panels, and read better above them.
    wordy = max(len(canvas.labels(spec.responses[j])) for j in shown) > 30
    with canvas.panels(len(shown), columns=min(len(shown), 2) if wordy else None) as (figure, axes):
        for ax, j, profile, (centre, others) in zip(axes, shown, profiles, lines):
            painters.curves(
                ax,
                [centre, *others],
                points=(profile.scattered(rows.spec.frame[profile.name]), _observed(rows, j)),
                joined=profile.levels is None,
                xlabel=canvas.labels(profile.name),
                title=canvas.labels(spec.responses[j]) if wordy else "",
                ylabel="" if wordy else canvas.labels(spec.responses[j]),
            )
            profile.mark(ax)
            _mark_levels(fit, j, ax, "y")
    censored = any(spec.data.responses[j].lower is not None for j in shown)
    caption = joined(
        f"The data and the fitted values, with pointwise {percent(canvas.alpha)} intervals for the "
        f"{listed(dict.fromkeys(centre.label.lower() for centre, _ in lines))}.",
        f"{HELD} The points are not adjusted for them." * any(len(variables_of(spec, j)) > 1 for j in shown),
        "Censored rows are drawn at their limit, or the middle of their interval." * censored,
        left_out,
        sampled,
    )
    against = listed(dict.fromkeys(canvas.labels(profile.name) for profile in profiles))
    alt = f"Scatter plots of {_names(fit, canvas, shown)} against {against}, with fitted values."
    return Figure(figure, caption, alt, "fitted")


def qq(fit: Fit, canvas: Canvas, responses: Any = None, rng: Any = 0) -> Figure:
    """Draw each response's sorted quantile residuals against those of a normal sample."""
    suitable = [j for j, margin in enumerate(fit.spec.margins) if not margin.ranked]
    shown, left_out = chosen_responses(fit.spec, responses, suitable)
    if not shown or not set(shown) <= set(suitable):
        raise UnsupportedError(
            "The residuals of ald and empirical margins are ranks, so their QQ plot is straight whatever "
            "the data."
        )
    rows, sampled = equally_weighted(fit, MAX_SORTED)
    ranked = "Margins that work on ranks are left out." * (len(suitable) < len(fit.spec.responses))
    return residual_qq(
        residuals(rows, "quantile", rng).iloc[:, shown], canvas, joined(ranked, left_out, sampled)
    )


def residual_qq(scores: pd.DataFrame, canvas: Canvas, note: str) -> Figure:
    """Draw each column of quantile residuals against a normal sample, with `note` ending the caption."""
    n, names = len(scores), list(map(canvas.labels, scores.columns))
    kept = painters.sorted_to_draw(n)
    expected = special.ndtri((kept + 0.5) / n)
    lower, upper = (
        special.ndtri(special.betaincinv(kept + 1, n - kept, level))
        for level in (canvas.alpha / 2, 1 - canvas.alpha / 2)
    )
    with canvas.panels(len(names)) as (figure, axes):
        for ax, name, column in zip(axes, names, scores.to_numpy().T):
            labels = {"title": name, "xlabel": "Normal quantile", "ylabel": "Quantile residual"}
            painters.qq(ax, expected, np.sort(column)[kept], (lower, upper), **labels)
    caption = joined(
        "QQ plots of the quantile residuals. If the model fits, the points follow the line, and most lie "
        f"within the pointwise {percent(canvas.alpha)} band.",
        f"{len(kept)} points are drawn, the most extreme among them." * (len(kept) < n),
        note,
    )
    return Figure(figure, caption, f"Normal QQ plots of the residuals of {listed(names)}.", "qq")


def _local_means(x: np.ndarray, scores: np.ndarray, reach: float) -> Series:
    """Return the mean residual in groups along x, with the interval that unit variance gives it."""
    groups = x if len(np.unique(x)) <= 8 else pd.qcut(x, int(np.clip(len(x) // 12, 2, 8)), duplicates="drop")
    grouped = pd.DataFrame({"x": x, "score": scores}).groupby(groups, observed=True)
    means, half = grouped.mean(), reach / np.sqrt(grouped.size())
    return Series(means["x"], means["score"], means["score"] - half, means["score"] + half)


def residual_plots(
    fit: Fit, canvas: Canvas, covariate: str | None = None, responses: Any = None, rng: Any = 0
) -> Figure:
    """Draw each response's quantile residuals against its linear predictor, or against a covariate."""
    shown, left_out = chosen_responses(fit.spec, responses)
    profile, reach = Profile(fit, covariate) if covariate else None, critical_value(canvas.alpha)
    rows, sampled = equally_weighted(fit)
    law, scores = Law(rows), residuals(rows, "quantile", rng).to_numpy()
    with canvas.panels(len(shown)) as (figure, axes):
        for ax, j in zip(axes, shown):
            # Rounding keeps the rows of one level together, whatever the order of the sums.
            x, xlabel = law.etas(law.numbers(j)[:1])[0][0].astype(np.float32), "Linear predictor"
            if profile:
                x, xlabel = profile.positions(rows.spec.frame[profile.name]), canvas.labels(profile.name)
            elif np.ptp(x) == 0:
                x, xlabel = np.arange(1.0, law.size + 1), "Row"
            painters.curves(
                ax,
                points=(x, scores[:, j]),
                estimates=_local_means(x, scores[:, j], reach),
                reference=0,
                band=(-reach, reach),
                title=canvas.labels(fit.spec.responses[j]),
                xlabel=xlabel,
                ylabel="Quantile residual",
            )
            if profile:
                profile.mark(ax)
    caption = joined(
        "Quantile residuals, with their means in groups (open circles). If the model fits, they show no "
        f"trend or funnel, about {percent(canvas.alpha)} lie in the band, and most bars cross zero.",
        left_out,
        sampled,
    )
    alt = f"Scatter plots of the residuals of {_names(fit, canvas, shown)}, with a reference band."
    return Figure(figure, caption, alt, "residuals")
