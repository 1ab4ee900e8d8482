"""The profiles of the coefficients whose likelihood may be far from a parabola.

Those are the effect of a response that is a regressor and, in a small sample, the copula's and those that
rest on a few rows.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import linalg, special
from scipy.interpolate import PchipInterpolator

from copmodels.engine.covariance import Robust
from copmodels.engine.dispersion import used_up
from copmodels.engine.free_margins import FreeMargins
from copmodels.engine.matrices import positive_inverse, quadratic_forms
from copmodels.engine.profile import Profiler, Trace
from copmodels.engine.score_test import ScoreTest
from copmodels.engine.stages import CopulaStage, MarginStage, Stage
from copmodels.fitted.equations import Equation
from copmodels.fitted.fragile import MOST_WORK, has_heavy_tails
from copmodels.fitted.keys import Kind
from copmodels.numerics.branches import quiet

if TYPE_CHECKING:
    from copmodels.fitted.fit import Fit

# A predictor of the copula whose standard error is under this in every row has a parabola for a likelihood.
SURE = 0.2
MOST_PROFILES = 24
# A factor for the instruments under this needs no profile of its own.
NOTABLE_FACTOR = 1.1
# Directions whose cosine is within this of one are the same.
PARALLEL = 1e-14
# Points that are interpolated between two of a profile, and the root at which it is extrapolated to end.
POINTS_PER_GAP, LAST_ROOT = 16, 40.0


class Path(NamedTuple):
    """A profile, finely divided.

    Attributes
    ----------
    direction : ndarray
        The combination of all the coefficients that it follows.
    offsets : ndarray
        That combination less its estimate, at each point.
    knots : ndarray
        The points that were fitted, rather than interpolated.
    changes : ndarray, shape (points, coefficients)
    scores : ndarray
        How far each point is from the maximum, as a normal deviate.
    is_open : ndarray
        Whether a point is an end at which the likelihood has stopped falling.
    is_shared : bool
        Whether predictions may follow it. A named coefficient's would make them depend on the origin of a
        covariate, so they follow the standardised ones.
    """

    direction: np.ndarray
    offsets: np.ndarray
    knots: np.ndarray
    changes: np.ndarray
    scores: np.ndarray
    is_open: np.ndarray
    is_shared: bool


def _unsure(fit: Fit, equation: Equation) -> list[int]:
    """Return the coefficients of an equation of the copula that are too uncertain to be taken as normal."""
    predictor, columns = fit.spec.likelihood.predictors[equation.number], equation.columns
    if not predictor.penalties:
        design = np.ones((1, predictor.size)) if predictor.is_constant else predictor.dense()
        variances = quadratic_forms(design, fit.cov[columns, columns])
        return list(range(columns.start, columns.stop)) if variances.max() > SURE**2 else []
    # Beside a smooth, whose own band is right only on average, each other term is judged alone.
    transform = fit.spec.coordinates.transform[columns]
    reach = np.sqrt(np.abs(quadratic_forms(transform, fit.cov))) * np.ptp(equation.design.matrix, axis=0)
    return [
        columns.start + i for i, key in enumerate(equation.keys) if key.kind is Kind.SLOPE and reach[i] > SURE
    ]


def instrument_factor(fit: Fit) -> float:
    """Return how much more a likelihood ratio varies for a response's instruments being many or weak.

    That is Bekker's (1994) factor, at a lower limit of their strength. With none, the ratio is still bounded
    by a chi-square on as many degrees of freedom as there are instruments.
    """
    spec, factor = fit.spec, 1.0
    for cause, effect in spec.explained_pairs:
        own = spec.likelihood.margins[cause].predictors[0]
        outside = spec.locations[effect].columns
        kept = [i - outside.start for i in range(outside.start, outside.stop) if i not in spec.endogenous]
        included = np.column_stack([np.ones(own.nobs), spec.locations[effect].design.matrix[:, kept]])
        excluded = linalg.null_space(linalg.orth(included).T @ own.dense(), 1e-8).T
        if (count := len(excluded)) > 1:
            line = spec.locations[cause].columns
            gap = excluded @ fit.coefs[line]
            wald = gap @ positive_inverse(excluded @ fit.cov[line, line] @ excluded.T) @ gap
            strength = max(max(np.sqrt(wald) - special.ndtri(0.95), 0.0) ** 2 - count + 1, 1e-9)
            factor = max(
                factor, min(1 + (count - 1) / strength, special.chdtri(count, 0.05) / special.chdtri(1, 0.05))
            )
    return factor


def profiled_directions(fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    """Return the combinations whose intervals come from the likelihood, and which are shared."""
    spec, size = fit.spec, len(fit.coefs)
    if not (fit.covariance.correction and fit.converged and fit.equations.is_written_out):
        return np.zeros((0, size)), np.zeros(0, bool)
    unsure = [i for equation in spec.dependence for i in _unsure(fit, equation)]
    is_affordable = len(unsure) * spec.nobs <= MOST_WORK or bool(spec.confounded_pairs)
    unsure *= is_affordable
    is_weak = spec.likelihood.is_joined and (unsure or instrument_factor(fit) >= NOTABLE_FACTOR)
    slopes = sorted({*(spec.endogenous if is_weak else ()), *fit.fragile})
    if not (unsure or slopes):
        return np.zeros((0, size)), np.zeros(0, bool)
    unbent = [
        i for e in spec.dependence if not e.design.smooths for i in range(size)[e.columns] if i in unsure
    ]
    transform = spec.coordinates.transform
    directions = np.vstack([transform[slopes], transform[unsure], np.eye(size)[unbent]])
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    is_shared = np.r_[np.isin(slopes, spec.endogenous), [False] * len(unsure), [True] * len(unbent)].astype(
        bool
    )
    alike = np.abs(np.abs(directions @ directions.T) - 1) < PARALLEL
    kept = np.flatnonzero(~np.tril(alike, -1).any(axis=1))[:MOST_PROFILES]
    return directions[kept], (alike & is_shared).any(axis=1)[kept]


def _are_named(fit: Fit, directions: np.ndarray) -> np.ndarray:
    """Tell, with shape (coefficients, directions), which named coefficient each direction is."""
    named = fit.spec.coordinates.transform
    if not fit.equations.is_written_out:
        return np.zeros((len(fit.coefs), len(directions)), bool)
    return np.abs(named @ directions.T / np.linalg.norm(named, axis=1, keepdims=True) - 1) < PARALLEL


def profiled_coefficients(fit: Fit) -> np.ndarray:
    """Tell which named coefficients are among the `profiled_directions`."""
    return np.asarray(_are_named(fit, profiled_directions(fit)[0]).any(axis=1))


def _finely(trace: Trace) -> tuple[Trace, np.ndarray]:
    """Return a trace with many points, continued to `LAST_ROOT` on each side unless that is open."""
    offsets, coefs, roots = trace
    shares = np.arange((len(offsets) - 1) * POINTS_PER_GAP + 1) / POINTS_PER_GAP
    fine = np.interp(shares, np.arange(len(offsets)), offsets)
    signed = PchipInterpolator(offsets, np.sign(offsets) * roots)(fine)
    result = Trace(
        fine, np.column_stack([np.interp(fine, offsets, column) for column in coefs.T]), np.abs(signed)
    )
    open_ends = []
    for end, inner in ((0, 1), (-1, -2)):
        if trace.is_level(end):
            open_ends.append(offsets[end])
        elif roots[end] < LAST_ROOT:
            # Where the searches failed on one whole side, it mirrors the other.
            base = end if roots[end] else inner
            times = (
                np.linspace(roots[end], LAST_ROOT, 200)[1:]
                / max(roots[base], 1e-3)
                * (1 if roots[end] else -1)
            )
            centre = coefs[offsets == 0]
            result = result.joined(
                Trace(
                    times * offsets[base],
                    centre + times[:, None] * (coefs[base] - centre),
                    np.abs(times) * roots[base],
                )
            )
    return result, np.isin(result.offsets, open_ends)


def free_margins(fit: Fit) -> FreeMargins | None:
    """Return the likelihood that allows for the first stage, where the model's errors hold and theta varies.

    Only the `freedom_factor` then remains to weigh a likelihood ratio by.
    """
    applies = (
        fit.covariance.assumes_model
        and isinstance(fit.equations.stages[-1], CopulaStage)
        and fit.spec.likelihood.dependence.varies
    )
    return FreeMargins(fit.equations, fit.cov) if applies else None


def freedom_factor(fit: Fit) -> float:
    """Return the rows, over those that are left once the locations and the copula have used some up."""
    likelihood, count = fit.spec.likelihood, fit.spec.count
    used = np.mean([used_up(fit.equations, margin.columns[0]) for margin in likelihood.margins])
    return float(count / max(count - used - used_up(fit.equations, likelihood.dependence.block), 1.0))


def paths_of(fit: Fit) -> list[Path]:
    """Return the profile along each of the `profiled_directions`, in the stage that estimates it."""
    directions, is_shared = profiled_directions(fit)
    stages = [(stage, directions[:, stage.block].any(axis=1)) for stage in fit.equations.stages]
    return [
        path
        for stage, own in stages
        if own.any()
        for path in _paths(fit, stage, directions[own], is_shared[own])
    ]


def _score_test(fit: Fit, stage: Stage, directions: np.ndarray) -> ScoreTest | None:
    """Return the score test that the profiles of a stage's slopes must also pass, if there is one."""
    sandwich = fit.covariance if isinstance(fit.covariance, Robust) else None
    # A row beyond a fitted tail moves the slopes to itself, and so hides from the checks of the model.
    if isinstance(stage, MarginStage) and has_heavy_tails(fit, fit.spec.locations[stage.component.position]):
        sandwich = sandwich or Robust()
    if sandwich is None:
        return None
    is_slope = [key.kind is Kind.SLOPE for key in fit.spec.keys]
    tested = np.asarray(_are_named(fit, directions)[is_slope].any(axis=0))
    return ScoreTest(fit.equations, stage, sandwich, tested, fit.errors.df(directions))


@quiet
def _paths(fit: Fit, stage: Stage, directions: np.ndarray, is_shared: np.ndarray) -> list[Path]:
    equations, block, paths = fit.equations, stage.block, []
    moves = directions @ fit.cov
    variances = (moves * directions).sum(axis=1)
    weights = variances / quadratic_forms(directions, equations.naive) * instrument_factor(fit)
    if free := free_margins(fit) if isinstance(stage, CopulaStage) else None:
        weights = np.full(len(directions), freedom_factor(fit))
    score_test = _score_test(fit, stage, directions)
    profiler = Profiler(equations, stage, directions[:, block], weights, free, score_test)
    # In two stages, a rival in another stage is no rival in this one.
    rivals = fit.rivals.coefs[:, block]
    traces = profiler.traces(
        -directions @ fit.coefs, rivals[np.abs(rivals - fit.coefs[block]).max(axis=1) > 1e-6]
    )
    for j, (trace, df) in enumerate(zip(traces, fit.errors.df(directions))):
        if len(trace.offsets) > 1:
            (offsets, coefs, roots), is_open = _finely(trace)
            # The errors of all the stages set the straight part of the path, and the profile its bend.
            # Where the profile levels off, so does what the other stages' errors add.
            reach = roots * np.sqrt(variances[j])
            straight = np.clip(offsets, -reach, reach)
            changes = np.outer(straight, moves[j] / variances[j])
            changes[:, block] += coefs - profiler.estimate - np.outer(straight, profiler.lines[j])
            knots = np.abs(offsets - trace.offsets[:, None]).argmin(axis=1)
            scores = np.minimum(-special.ndtri(special.stdtr(df, -roots)), LAST_ROOT)
            paths.append(Path(directions[j], offsets, knots, changes, scores, is_open, is_shared[j]))
    return paths
