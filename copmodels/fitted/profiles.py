"""The profiles of the coefficients whose likelihood may be far from a parabola.

Those are the copula's in a small sample, and the effect of a response that is a regressor.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import special
from scipy.interpolate import PchipInterpolator

from copmodels.engine.profile import Profiler, Trace
from copmodels.fitted.equations import Equation
from copmodels.numerics.branches import quiet

if TYPE_CHECKING:
    from copmodels.fitted.fit import Fit

# A predictor of the copula whose standard error is under this in every row has a parabola for a likelihood.
SURE = 0.2
# The most profiles of a fit; and the most rows times coefficients of the copula, unless a response is a
# regressor.
MOST_PROFILES, MOST_WORK = 24, 30_000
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


def _is_unsure(fit: Fit, equation: Equation) -> bool:
    predictor, columns = fit.spec.likelihood.predictors[equation.number], equation.columns
    design = np.ones((1, 1)) if predictor.is_constant else predictor.dense()
    variances = ((design @ fit.cov[columns, columns]) * design).sum(axis=1)
    return bool(predictor.size and not predictor.penalties and variances.max() > SURE**2)


def profiled_directions(fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    """Return the combinations whose intervals come from the likelihood, and which are shared."""
    spec, size, is_wanted = fit.spec, len(fit.coefs), fit.covariance.correction and fit.converged
    unsure = [i for e in spec.dependence if is_wanted and _is_unsure(fit, e) for i in range(size)[e.columns]]
    if not unsure or (len(unsure) * spec.nobs > MOST_WORK and not spec.is_recursive):
        return np.zeros((0, size)), np.zeros(0, bool)
    transform = spec.coordinates.transform
    directions = np.vstack([transform[spec.endogenous], transform[unsure], np.eye(size)[unsure]])
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    is_shared = np.repeat([True, False, True], [len(spec.endogenous), len(unsure), len(unsure)])
    alike = np.abs(np.abs(directions @ directions.T) - 1) < PARALLEL
    kept = np.flatnonzero(~np.tril(alike, -1).any(axis=1))[:MOST_PROFILES]
    return directions[kept], (alike & is_shared).any(axis=1)[kept]


def profiled_coefficients(fit: Fit) -> np.ndarray:
    """Tell which named coefficients are among the `profiled_directions`."""
    named = fit.spec.coordinates.transform
    cosines = named @ profiled_directions(fit)[0].T / np.linalg.norm(named, axis=1, keepdims=True)
    return (np.abs(cosines - 1) < PARALLEL).any(axis=1)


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


@quiet
def paths_of(fit: Fit) -> list[Path]:
    """Return the profile along each of the `profiled_directions`."""
    directions, is_shared = profiled_directions(fit)
    if not len(directions):
        return []
    equations, block, paths = fit.equations, fit.equations.stages[-1].block, []
    moves = directions @ fit.cov
    variances, earlier = (moves * directions).sum(axis=1), None
    if fit.covariance.assumes_model and block.start:
        plain = replace(fit.covariance, correction=False).errors(equations, fit.flags > 0)
        earlier = plain.cov[: block.start, : block.start]
    weights = variances / ((directions @ equations.naive) * directions).sum(axis=1)
    profiler = Profiler(equations, directions[:, block], weights, earlier)
    traces = profiler.traces(-directions @ fit.coefs, fit.rivals.coefs[:, block])
    for j, (trace, df) in enumerate(zip(traces, fit.errors.df(directions))):
        if len(trace.offsets) > 1:
            (offsets, coefs, roots), is_open = _finely(trace)
            # The errors of all the stages set the straight part of the path, and the profile its bend.
            changes = np.outer(offsets, moves[j] / variances[j])
            changes[:, block] += coefs - profiler.estimate - np.outer(offsets, profiler.lines[j])
            knots = np.abs(offsets - trace.offsets[:, None]).argmin(axis=1)
            scores = np.minimum(-special.ndtri(special.stdtr(df, -roots)), LAST_ROOT)
            paths.append(Path(directions[j], offsets, knots, changes, scores, is_open, is_shared[j]))
    return paths
