"""Figures of the copula: its strength along a covariate, joint densities, and checks against the data."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from copmodels.errors import InputError, UnsupportedError, choose
from copmodels.fitted.fit import Fit
from copmodels.fitted.uncertainty import Uncertainty, critical_value
from copmodels.inference import diagnostics
from copmodels.numerics.branches import quiet
from copmodels.numerics.quadrature import blockwise
from copmodels.predict.dependence import distinct_pairs, measures
from copmodels.predict.profiles import HELD, Profile, spelled, typical_rows, variables_of
from copmodels.predict.scenario import Law
from copmodels.reporting.document.blocks import Figure
from copmodels.reporting.figures.canvas import (
    Canvas,
    chosen_pairs,
    equally_weighted,
    first_few,
    representative,
)
from copmodels.reporting.plotting import framing, painters
from copmodels.reporting.plotting.painters import Series, Surface
from copmodels.reporting.summaries import MEASURES
from copmodels.reporting.wording import joined, listed, percent

MAX_NAMED_PAIRS = 28
TAIL_LEVELS = (0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5)


def leading_covariate(fit: Fit) -> Profile | None:
    """Return the covariate that the copula follows most closely, if it has any."""
    names, law = variables_of(fit.spec, None), Law(fit)
    if not names:
        return None
    varying = next(number for number in law.numbers(-1) if fit.spec.equations[number].design.variables)
    return Profile.leading(fit, names, law.etas([varying])[0][0])


def _filled_in(fit: Fit) -> str:
    coarse = any(span.exact is not True for span in fit.fitter.spans)
    return "Discrete and censored rows are filled in from the fitted copula, which flatters it." * coarse


def _by_pair(fit: Fit, canvas: Canvas, uncertainty: Uncertainty, pair: Any, key: str) -> Figure:
    """Draw a measure that is the same in every row, for each pair."""
    spec, law = fit.spec, Law(fit, typical_rows(fit.spec, pd.DataFrame(index=[0])))
    pairs = list(distinct_pairs(spec).values()) if pair is None else chosen_pairs(fit, pair, 1)[0]
    quantities = {own: measures(law, own)[key] for own in pairs}
    strongest = sorted(pairs, key=lambda own: -abs(law.evaluate(quantities[own])[0]))
    shown, left_out = first_few(strongest, "pairs: the strongest", MAX_NAMED_PAIRS)
    estimate, _, lower, upper = np.hstack([uncertainty(law, quantities[own], canvas.alpha) for own in shown])
    alike = pair is None and len(pairs) == 1 and len(spec.responses) > 2
    names = ["Every pair"] if alike else [canvas.pair_name(spec, own) for own in shown]
    title = MEASURES.get(key, key)
    with canvas.panels(1, height=framing.forest_height(names, 1)) as (figure, (ax,)):
        painters.forest(ax, names, estimate, lower, upper, xlabel=title)
    caption = joined(f"{title} of each pair, with its {percent(canvas.alpha)} interval.", left_out)
    return Figure(figure, caption, f"An interval plot of {title} by pair of responses.", "dependence")


def _local_points(profile: Profile, pair: tuple[int, int], rng: Any) -> Series:
    fit, names = profile.fit, [profile.fit.spec.responses[j] for j in pair]
    groups = profile.positions(profile.column)
    local = diagnostics.local_tau(fit, groups, len(profile.levels) if profile.levels else None, names, rng)
    # Beside the fitted value of a level, rather than on top of it.
    x = local["centre"].to_numpy(float) + (0.18 if profile.levels else 0)
    return Series(x, local["tau"], local["lower"], local["upper"], "Residuals in groups")


@quiet
def dependence(
    fit: Fit,
    canvas: Canvas,
    uncertainty: Uncertainty,
    covariate: str | None = None,
    pair: Any = None,
    which: Any = None,
    rng: Any = 0,
) -> Figure:
    """Draw measures of dependence along a covariate; or, if the copula has none, by pair."""
    spec, (pairs, left_out) = fit.spec, chosen_pairs(fit, pair, 6)
    offered = measures(Law(fit), pairs[0])
    profile = Profile(fit, covariate) if covariate else leading_covariate(fit)
    default = [*list(offered)[: bool(profile and spec.copula.parameters and len(pairs) == 1)], "tau"]
    keys = [choose("measure", key, offered) for key in np.atleast_1d(which or default).tolist()]
    if profile is None:
        if len(keys) > 1:
            raise InputError("Without a covariate, which names one measure.")
        return _by_pair(fit, canvas, uncertainty, pair, keys[0])
    law, x = profile.law(profile.grid), profile.positions(profile.grid)
    parts, cropped = [(own, key) for own in pairs for key in keys], False
    with canvas.panels(len(parts)) as (figure, axes):
        for ax, (own, key) in zip(axes, parts):
            estimate, _, lower, upper = uncertainty(law, measures(law, own)[key], canvas.alpha)
            painters.curves(
                ax,
                [Series(x, estimate, lower, upper, "Fitted" if key == "tau" else "")],
                estimates=_local_points(profile, own, rng) if key == "tau" else None,
                rug=None if profile.levels else profile.positions(profile.column),
                reference=0 if key == "tau" else None,
                joined=profile.levels is None,
                title=canvas.pair_name(spec, own) if len(spec.responses) > 2 else "",
                xlabel=canvas.labels(profile.name),
                ylabel=MEASURES.get(key, key),
            )
            profile.mark(ax)
            cropped |= key not in MEASURES and framing.crop_band(ax, estimate)
    titles = listed(MEASURES.get(key, key) for key in keys)
    caption = joined(
        f"Fitted {titles} against {canvas.labels(profile.name)}, with pointwise {percent(canvas.alpha)} "
        "intervals.",
        "Open circles are the tau of the residuals in groups of rows, with 95% intervals." * ("tau" in keys),
        "The circles take no account of weights." * ("tau" in keys and spec.weights is not None),
        _filled_in(fit) * ("tau" in keys),
        "Ticks mark the data." * (profile.levels is None),
        "A band is cut off where it would dwarf its curve." * cropped,
        HELD * (len(variables_of(spec, None)) > 1),
        left_out,
    )
    alt = f"Curves of {titles} against {canvas.labels(profile.name)}, with bands."
    return Figure(figure, caption, alt, "dependence")


def _joint_density(law: Law, pair: tuple[int, int]) -> Surface:
    """Return the density of a pair in a law of one row, on a grid that holds nearly all of it."""
    grids, odds, densities = [], [], []
    for j in pair:
        margin, params = law.part(j)
        params = [np.ravel(values) for values in params]
        grids.append(margin.value_at(np.linspace(-6.5, 6.5, 71), *params))
        odds.append(margin.log_odds_anywhere(grids[-1], *params))
        densities.append(margin.log_density_anywhere(grids[-1], *params))
    copula, params = law.part(-1)
    copula, params = copula.among(pair, *params)
    joint = copula.log_density(np.meshgrid(*odds), *params) + densities[0] + densities[1][:, None]
    return Surface(grids[0], grids[1], np.exp(joint))


@quiet
def contours(fit: Fit, canvas: Canvas, at: Any = None, pair: Any = None) -> Figure:
    """Draw the joint density of two responses at some values of the covariates."""
    spec, ((own,), left_out) = fit.spec, chosen_pairs(fit, pair, 1)
    first, second = (spec.responses[j] for j in own)
    if not all(spec.margins[j].is_continuous and not spec.margins[j].ranked for j in own):
        raise UnsupportedError(
            "A joint density needs two margins with densities, and discrete, inflated, ald and empirical "
            "ones have none to draw."
        )
    if spec.formula.regressors[first] or spec.formula.regressors[second]:
        raise UnsupportedError("Joint densities are not drawn where a response is a regressor.")
    used = list(dict.fromkeys(name for part in (None, *own) for name in variables_of(spec, part)))
    rows, sampled = equally_weighted(fit)
    values, nearest = np.vstack([rows.spec.data.responses[j].values for j in own]), None
    if at is not None:
        settings = _settings(at)
    elif used:
        profile = leading_covariate(fit) or Profile.leading(fit, used, spec.data.responses[own[0]].values[0])
        settings = pd.DataFrame({profile.name: profile.landmarks})
        if len(used) == 1:
            x, centres = (
                profile.positions(rows.spec.frame[profile.name]),
                profile.positions(profile.landmarks),
            )
            gaps = np.abs(x - centres[:, None])
            nearest = gaps == (0 if profile.levels else gaps.min(axis=0))
    else:
        settings, nearest = pd.DataFrame(index=[0]), np.full((1, values.shape[1]), True)
    frame = typical_rows(spec, settings)
    surfaces = [_joint_density(Law(fit, frame.iloc[[i]]), own) for i in range(len(frame))]
    with canvas.panels(len(frame)) as (figure, axes):
        for i, (ax, surface) in enumerate(zip(axes, surfaces)):
            painters.contours(
                ax,
                [surface],
                points=None if nearest is None else tuple(values[:, nearest[i]]),
                title=", ".join(f"{canvas.labels(n)} = {spelled(settings[n].iloc[i])}" for n in settings),
                xlabel=canvas.labels(first),
                ylabel=canvas.labels(second),
            )
        framing.share_limits(axes)
    caption = joined(
        f"The fitted joint density of {canvas.pair_name(spec, own)}. The contours hold 25, 50, 75 and 95% "
        "of the probability.",
        HELD * (len(used) > settings.shape[1]),
        "Each row of the data is drawn in the panel nearest to it." * (nearest is not None and bool(used)),
        left_out,
        sampled * (nearest is not None),
    )
    alt = f"Contour plots of the joint density of {canvas.pair_name(spec, own)}."
    return Figure(figure, caption, alt, "contours")


def _settings(at: Any) -> pd.DataFrame:
    try:
        columns = np.broadcast_arrays(*(np.atleast_1d(at[name]) for name in at))
        settings = pd.DataFrame(dict(zip(at, columns)))
    except (TypeError, ValueError, LookupError) as error:
        raise InputError("at must map covariates to values, such as {'age': [20, 40, 60]}.") from error
    if not 1 <= len(settings) <= 12 or settings.isna().any(axis=None):
        raise InputError("at must hold from 1 to 12 settings of the covariates, with no missing value.")
    return settings


def _copulas(fit: Fit, pair: tuple[int, int], x: list[np.ndarray], a: Any, b: Any) -> tuple[Any, Any]:
    """Return the empirical copula and the mean of the rows' fitted ones, at the log-odds (a, b)."""
    copula, params = Law(fit).part(-1)
    copula, params = copula.among(pair, *params)
    a, b = (np.clip(values, -30, 30)[..., None] for values in (a, b))
    fitted = blockwise(lambda a, b, *p: copula.distribution([a, b], *p), a, b, *representative(params, 20))
    return ((x[0] <= a) & (x[1] <= b)).mean(axis=-1), np.clip(fitted.mean(axis=-1), 0, 1)


@quiet
def copula_check(fit: Fit, canvas: Canvas, pair: Any = None, rng: Any = 0) -> Figure:
    """Draw the empirical copula against the fitted one: as a PP plot, and as contours."""
    pairs, left_out = chosen_pairs(fit, pair, 3)
    rows, sampled = equally_weighted(fit)
    n = rows.spec.data.nobs
    some, grid = np.unique(np.linspace(0, n - 1, 200).astype(int)), np.linspace(0.001, 0.999, 26)
    with canvas.panels(2 * len(pairs), columns=2) as (figure, axes):
        for own, left, right in zip(pairs, axes[::2], axes[1::2]):
            x = diagnostics.pair_probabilities(rows, own, rng)
            empirical, fitted = _copulas(rows, own, x, x[0][some], x[1][some])
            empirical, fitted = empirical[np.argsort(fitted)], np.sort(fitted)
            half = critical_value(canvas.alpha) * np.sqrt(fitted * (1 - fitted) / n)
            title = canvas.pair_name(fit.spec, own) if len(fit.spec.responses) > 2 else ""
            band = np.maximum(fitted - half, 0), np.minimum(fitted + half + 1 / n, 1)
            painters.qq(
                left, fitted, empirical, band, title=title, xlabel="Fitted copula", ylabel="Empirical copula"
            )
            empirical, fitted = _copulas(rows, own, x, *np.meshgrid(*[special.logit(grid)] * 2))
            painters.contours(
                right,
                [Surface(grid, grid, fitted, "Fitted"), Surface(grid, grid, empirical, "Empirical")],
                levels=[0.1, 0.3, 0.5, 0.7, 0.9],
                points=(special.expit(x[0]), special.expit(x[1])),
                xlabel=f"F({canvas.labels(fit.spec.responses[own[0]])})",
                ylabel=f"F({canvas.labels(fit.spec.responses[own[1]])})",
            )
    caption = joined(
        "The empirical copula of the residuals against the fitted one"
        + ", averaged over the rows" * bool(variables_of(fit.spec, None))
        + ". If the copula fits, the points on the left follow the line, within a rough "
        f"{percent(canvas.alpha)} band, and the contours on the right (at 0.1, 0.3, 0.5, 0.7 and 0.9) nearly "
        "coincide.",
        f"The left compares them at {len(some)} of the rows." * (len(some) < n),
        _filled_in(rows),
        left_out,
        sampled,
    )
    return Figure(figure, caption, "A PP plot and contours of the empirical and fitted copulas.", "copula")


def tails(fit: Fit, canvas: Canvas, pair: Any = None, rng: Any = 0) -> Figure:
    """Draw how often one response is in a tail when the other is, observed and fitted."""
    (own,), left_out = chosen_pairs(fit, pair, 1)
    rows, sampled = equally_weighted(fit)
    table = diagnostics.tail_probabilities(rows, TAIL_LEVELS, [fit.spec.responses[j] for j in own], rng)
    with canvas.panels(2) as (figure, axes):
        for ax, side in zip(axes, ("lower", "upper")):
            shares = table.loc[side].div(np.array(TAIL_LEVELS), axis=0)
            painters.curves(
                ax,
                [
                    Series(TAIL_LEVELS, shares["fitted"], shares["lower"], shares["upper"], "Fitted"),
                    Series(TAIL_LEVELS, TAIL_LEVELS, label="Independence"),
                ],
                estimates=Series(TAIL_LEVELS, shares["empirical"], label="Observed"),
                title=f"{side.capitalize()} tail",
                xlabel="Size of the tail, q",
                ylabel="P(both in the tail) / q",
            )
            ax.set_ylim(-0.04, 1.05 * max(1, shares["empirical"].max()))
    caption = joined(
        f"Joint tails of the residuals of {canvas.pair_name(fit.spec, own)}. As q falls, each fitted curve "
        "tends to the coefficient of tail dependence. The band holds the observed share in 95% of samples "
        "from the model.",
        _filled_in(rows),
        left_out,
        sampled,
    )
    return Figure(figure, caption, "Observed and fitted shares of rows in the joint tails.", "tails")
