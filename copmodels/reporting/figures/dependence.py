"""Figures of the copula: its strength along a covariate, joint densities, and checks against the data."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from copmodels.arguments import Names, Seed, as_list
from copmodels.copulas.base import Pair
from copmodels.errors import InputError, UnsupportedError, choose
from copmodels.fitted.model import FittedModel
from copmodels.fitted.specification import variables_of
from copmodels.fitted.uncertainty import Interval, Uncertainty
from copmodels.inference import diagnostics
from copmodels.inference.agreement import COMPARED_ROWS, CONTOUR_GRID, CopulaAgreement
from copmodels.predict.curves import joint_density
from copmodels.predict.dependence import distinct_pairs, measures, varying_pairs
from copmodels.predict.profiles import Profile, typical_rows
from copmodels.predict.scenario import Scenario
from copmodels.reporting.document.blocks import Figure
from copmodels.reporting.figures.axes import HELD, mark
from copmodels.reporting.figures.canvas import Canvas, chosen_pairs, drawn_rows, first_few
from copmodels.reporting.figures.pair_panels import PairPanels, Settings
from copmodels.reporting.plotting import framing, painters
from copmodels.reporting.plotting.painters import Series, Surface
from copmodels.reporting.summaries import MEASURES, given_text, pair_text
from copmodels.reporting.wording import joined, listed, only_if, percent

MAX_NAMED_PAIRS = 28
TAIL_LEVELS = (0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5)


def _filled_in(model: FittedModel) -> str:
    return only_if(
        model.has_intervals,
        "Discrete and censored rows are filled in from the fitted copula, which flatters it.",
    )


def _by_pair(
    model: FittedModel, canvas: Canvas, uncertainty: Uncertainty, pair: Sequence[str] | None, key: str
) -> Figure:
    """Draw a measure that is the same in every row, for each pair."""
    spec, scenario = model.spec, Scenario(model, typical_rows(model.spec, pd.DataFrame(index=[0])))
    pairs = distinct_pairs(spec) if pair is None else chosen_pairs(model.spec, pair, 1)[0]
    found = {positions: measures(scenario, positions) for positions in pairs}
    quantities = {positions: own[key] for positions, own in found.items() if key in own}
    strongest = sorted(quantities, key=lambda positions: -abs(quantities[positions].values(model.coefs)[0]))
    drawn, left_out = first_few(strongest, "pairs: the strongest", MAX_NAMED_PAIRS)
    estimate, _, lower, upper, _ = Interval.joined(
        [quantities[positions].intervals(uncertainty, canvas.alpha) for positions in drawn]
    )
    alike = pair is None and not spec.copula.edges and len(spec.members) > 2
    names = ["Every pair"] if alike else [given_text(spec, positions, canvas.labels) for positions in drawn]
    title = MEASURES.get(key, key)
    with canvas.panels(1, height=framing.forest_height(names, 1)) as (figure, (ax,)):
        painters.forest(ax, names, estimate, lower, upper, xlabel=title)
    caption = joined(f"{title} of each pair, with its {percent(canvas.alpha)} interval.", left_out)
    return Figure(figure, caption, f"An interval plot of {title} by pair of responses.", "dependence")


def _local_points(profile: Profile, pair: Pair, rng: Seed) -> Series:
    groups, bins = (
        pd.Series(profile.positions(profile.column)),
        len(profile.levels) if profile.levels else None,
    )
    local = diagnostics.local_tau(profile.model, groups, bins, pair, rng)
    # Beside the fitted value of a level, rather than on top of it.
    x = local["centre"].to_numpy(float) + (0.18 if profile.levels else 0)
    return Series(x, local["tau"], local["lower"], local["upper"], "Residuals in groups")


def dependence(
    model: FittedModel,
    canvas: Canvas,
    uncertainty: Uncertainty,
    covariate: str | None = None,
    pair: Sequence[str] | None = None,
    which: Names = None,
    rng: Seed = 0,
) -> Figure:
    """Draw measures of dependence along a covariate; or, if the copula has none, by pair."""
    spec, (pairs, left_out) = model.spec, chosen_pairs(model.spec, pair, 6)
    if pair is None and spec.copula.is_layered:
        pairs, left_out = first_few(varying_pairs(spec) or distinct_pairs(spec), "pairs", 6)
    by_pair = [measures(Scenario(model), positions) for positions in pairs]
    offered = [key for key in by_pair[0] if all(key in found for found in by_pair)]
    profile = Profile(model, covariate) if covariate else Profile.of_dependence(model)
    with_parameter = profile and spec.likelihood.is_joined and len(pairs) == 1
    default = [offered[0], "tau"] if with_parameter else ["tau"]
    keys = [choose("measure", key, offered) for key in as_list(which or default)]
    if profile is None:
        if len(keys) > 1:
            raise InputError("Without a covariate, which names one measure.")
        return _by_pair(model, canvas, uncertainty, pair, keys[0])
    scenario, x = profile.scenario(profile.grid), profile.positions(profile.grid)
    parts, cropped = [(positions, key) for positions in pairs for key in keys], False
    with canvas.panels(len(parts)) as (figure, axes):
        for ax, (positions, key) in zip(axes, parts):
            estimate, _, lower, upper, _ = measures(scenario, positions)[key].intervals(
                uncertainty, canvas.alpha
            )
            painters.curves(
                ax,
                [Series(x, estimate, lower, upper, "Fitted" if key == "tau" else "")],
                estimates=_local_points(profile, positions, rng) if key == "tau" else None,
                rug=None if profile.levels else profile.positions(profile.column),
                reference=0 if key == "tau" else None,
                joined=profile.levels is None,
                title=given_text(spec, positions, canvas.labels) if len(spec.members) > 2 else "",
                xlabel=canvas.labels(profile.name),
                ylabel=MEASURES.get(key, key),
            )
            mark(ax, profile)
            cropped |= key not in MEASURES and framing.crop_band(ax, estimate)
    titles = listed(MEASURES.get(key, key) for key in keys)
    caption = joined(
        f"Fitted {titles} against {canvas.labels(profile.name)}, with pointwise {percent(canvas.alpha)} "
        "intervals.",
        only_if(
            "tau" in keys, "Open circles are the tau of the residuals in groups of rows, with 95% intervals."
        ),
        only_if("tau" in keys and spec.weights.values is not None, "The circles take no account of weights."),
        only_if("tau" in keys, _filled_in(model)),
        only_if(profile.levels is None, "Ticks mark the data."),
        only_if(cropped, "A band is cut off where it would dwarf its curve."),
        only_if(len(variables_of(spec.dependence)) > 1, HELD),
        left_out,
    )
    alt = f"Curves of {titles} against {canvas.labels(profile.name)}, with bands."
    return Figure(figure, caption, alt, "dependence")


def contours(
    model: FittedModel,
    canvas: Canvas,
    at: Settings = None,
    pair: Sequence[str] | None = None,
) -> Figure:
    """Draw the joint density of two responses at some values of the covariates."""
    spec, panels = model.spec, PairPanels(model, pair, at)
    positions = panels.pair
    first, second = (spec.responses[j] for j in positions)
    if not all(
        spec.margins[j].is_continuous and spec.likelihood.margins[j].assumes_distribution for j in positions
    ):
        raise UnsupportedError(
            "A joint density needs two margins with densities, and discrete, inflated, ald and empirical "
            "ones have none to draw."
        )
    if spec.formula.regressors[first] or spec.formula.regressors[second]:
        raise UnsupportedError("Joint densities are not drawn where a response is a regressor.")
    figure = panels.draw(canvas, [Surface(*joint_density(row, positions)) for row in panels.scenarios])
    caption = joined(
        f"The fitted joint density of {pair_text(spec, positions, canvas.labels)}. Each contour is labelled "
        "by the share of the probability that it holds.",
        panels.note,
    )
    alt = f"Contour plots of the joint density of {pair_text(spec, positions, canvas.labels)}."
    return Figure(figure, caption, alt, "contours")


def copula_check(
    model: FittedModel, canvas: Canvas, pair: Sequence[str] | None = None, rng: Seed = 0
) -> Figure:
    """Draw the empirical copula against the fitted one: as a PP plot, and as contours."""
    pairs, left_out = chosen_pairs(model.spec, pair, 3)
    rows, sampled = drawn_rows(model)
    grid = CONTOUR_GRID
    with canvas.panels(2 * len(pairs), columns=2) as (figure, axes):
        for positions, left, right in zip(pairs, axes[::2], axes[1::2]):
            agreement = CopulaAgreement(rows, positions, rng)
            fitted, empirical, lower, upper = agreement.pp(canvas.alpha)
            title = pair_text(model.spec, positions, canvas.labels) if len(model.spec.members) > 2 else ""
            painters.qq(
                left,
                fitted,
                empirical,
                (lower, upper),
                title=title,
                xlabel="Fitted copula",
                ylabel="Empirical copula",
            )
            empirical, fitted = agreement.on_grid()
            painters.contours(
                right,
                [Surface(grid, grid, fitted, "Fitted"), Surface(grid, grid, empirical, "Empirical")],
                levels={level: f"{level:g}" for level in (0.1, 0.3, 0.5, 0.7, 0.9)},
                points=agreement.points,
                xlabel=f"F({canvas.labels(model.spec.members[positions[0]])})",
                ylabel=f"F({canvas.labels(model.spec.members[positions[1]])})",
            )
    caption = joined(
        "The empirical copula of the residuals against the fitted one"
        + only_if(variables_of(model.spec.dependence), ", averaged over the rows")
        + ". If the copula fits, the points on the left follow the line, within a rough "
        f"{percent(canvas.alpha)} band, and the contours on the right nearly "
        "coincide.",
        only_if(rows.spec.nobs > COMPARED_ROWS, f"The left compares them at {COMPARED_ROWS} of the rows."),
        _filled_in(rows),
        left_out,
        sampled,
    )
    return Figure(figure, caption, "A PP plot and contours of the empirical and fitted copulas.", "copula")


def tails(model: FittedModel, canvas: Canvas, pair: Sequence[str] | None = None, rng: Seed = 0) -> Figure:
    """Draw how often one response is in a tail when the other is, observed and fitted."""
    (positions,), left_out = chosen_pairs(model.spec, pair, 1)
    rows, sampled = drawn_rows(model)
    table = diagnostics.tail_probabilities(rows, TAIL_LEVELS, positions, rng)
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
        f"Joint tails of the residuals of {pair_text(model.spec, positions, canvas.labels)}. As q falls, "
        "each fitted curve "
        "tends to the coefficient of tail dependence. The band holds the observed share in 95% of samples "
        "from the model.",
        _filled_in(rows),
        left_out,
        sampled,
    )
    return Figure(figure, caption, "Observed and fitted shares of rows in the joint tails.", "tails")
