"""Intervals that follow the likelihood, for the coefficients whose likelihood may be far from a parabola.

Those are the copula's in a small sample, and the effect of a response that is a regressor. Any other value
that depends on one of them follows its profile, and is taken as normal in all else (Zou and Donner 2008).
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import special
from scipy.interpolate import PchipInterpolator

from copmodels.engine.errors import Errors
from copmodels.engine.predictor import widened
from copmodels.engine.profile import FAR_ROOT, FURTHEST, Profiler, Trace
from copmodels.fitted.equations import Equation
from copmodels.fitted.estimands import Tangent
from copmodels.fitted.uncertainty import Delta, Interval, JointTest, critical_value, critical_values, widest
from copmodels.numerics.branches import quiet

if TYPE_CHECKING:
    from copmodels.fitted.fit import Fit

# A predictor of the copula whose standard error is under this in every row has a parabola for a likelihood.
SURE = 0.2
# The most profiles of a fit; and the most rows times profiles, unless a response is a regressor.
MOST_PROFILES, MOST_WORK = 16, 50_000
# Points that are interpolated between two of a profile, and the root at which it is extrapolated to end.
POINTS_PER_GAP, LAST_ROOT = 16, 40.0
# A value whose squared correlation with a profiled combination is within this of one is a function of it.
SAME = 1e-9


class Path(NamedTuple):
    """A profile, finely divided.

    Attributes
    ----------
    direction : ndarray
        The combination of all the coefficients that it follows.
    block : slice
        The coefficients that were fitted again along it.
    changes : ndarray, shape (points, coefficients)
    scores : ndarray
        How far each point is from the maximum, as a normal deviate.
    is_open : ndarray
        Whether a point is an end at which the likelihood has stopped falling.
    """

    direction: np.ndarray
    block: slice
    changes: np.ndarray
    scores: np.ndarray
    is_open: np.ndarray

    def within(self, level: float) -> Path:
        """Return the points whose score is at most `level`, and those at which the path crosses it."""
        inside = self.scores <= level
        before = np.flatnonzero(inside[1:] != inside[:-1])
        shares = (level - self.scores[before]) / np.diff(self.scores)[before]
        crossings = self.changes[before] + shares[:, None] * np.diff(self.changes, axis=0)[before]
        return self._replace(
            changes=np.vstack([self.changes[inside], crossings]),
            scores=np.r_[self.scores[inside], np.full(len(before), level)],
            is_open=np.r_[self.is_open[inside], np.zeros(len(before), bool)],
        )


def _is_unsure(fit: Fit, equation: Equation) -> bool:
    predictor, columns = fit.spec.likelihood.predictors[equation.number], equation.columns
    design = np.ones((1, 1)) if predictor.is_constant else predictor.dense()
    variances = ((design @ fit.cov[columns, columns]) * design).sum(axis=1)
    return bool(predictor.size and not predictor.penalties and variances.max() > SURE**2)


def profiled_directions(fit: Fit) -> np.ndarray:
    """Return the combinations of the coefficients whose intervals come from the likelihood."""
    spec, size = fit.spec, len(fit.coefs)
    unsure = (
        [e for e in spec.dependence if _is_unsure(fit, e)]
        if fit.covariance.correction and fit.converged
        else []
    )
    if not unsure:
        return np.zeros((0, size))
    rows = [
        spec.coordinates.transform[spec.endogenous],
        *(spec.coordinates.transform[e.columns] for e in unsure),
    ]
    # An intercept may lie far from the data, and so say little of the mean level.
    for equation in (e for e in unsure if e.has_covariates and e.design.has_intercept):
        rows.append(widened(spec.likelihood.predictors[equation.number].mean[None], equation.columns, size))
    directions = np.vstack(rows)
    if len(directions) * spec.nobs > MOST_WORK and not spec.is_recursive:
        return directions[:0]
    return directions[:MOST_PROFILES] / np.linalg.norm(directions[:MOST_PROFILES], axis=1, keepdims=True)


def _finely(trace: Trace, unit: float) -> tuple[Trace, np.ndarray]:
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
        if roots[end] < FAR_ROOT and abs(offsets[end]) > FURTHEST * unit or not roots[end] and offsets[end]:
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
    if not len(directions := profiled_directions(fit)):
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
            (offsets, coefs, roots), is_open = _finely(trace, profiler.units[j])
            # The errors of all the stages set the straight part of the path, and the profile its bend.
            changes = np.outer(offsets, moves[j] / variances[j])
            changes[:, block] += coefs - profiler.estimate - np.outer(offsets, profiler.lines[j])
            scores = np.minimum(-special.ndtri(special.stdtr(df, -roots)), LAST_ROOT)
            paths.append(Path(directions[j], block, changes, scores, is_open))
    return paths


class Profiled(Delta):
    """The delta method, bent along some profiles. They are found only when an interval first needs them."""

    def __init__(
        self, coefs: np.ndarray, errors: Errors, block: slice, find: Callable[[], list[Path]]
    ) -> None:
        super().__init__(coefs, errors)
        self._block, self._paths = block, find

    @property
    def paths(self) -> list[Path]:
        if callable(self._paths):
            self._paths = self._paths()
        return self._paths

    def release_data(self) -> None:
        _ = self.paths

    def _found(self, tangent: Tangent, shared: np.ndarray, se: np.ndarray, alpha: float) -> Interval:
        found, slopes = super()._found(tangent, shared, se, alpha), widest(tangent, len(self.coefs))
        involved = slopes[:, self._block].any(axis=1) & (se > 0)
        if not involved.any() or not self.paths:
            return found
        directions = np.array([path.direction for path in self.paths])
        moves = directions @ self.cov
        moves /= np.sqrt((moves * directions).sum(axis=1, keepdims=True))
        correlations = slopes @ moves.T / se[:, None]
        closest = np.nan_to_num(np.abs(correlations)).argmax(axis=1)
        correlation = correlations[np.arange(len(se)), closest]
        # What is left of each value once its path is known: its error, and the move that changes it by that.
        share = np.where(1 - correlation**2 > SAME, np.sqrt(1 - correlation**2), 0.0)
        wider = critical_values(0.05, self.df(tangent)) / critical_value(0.05)
        rest = shared / se[:, None] - correlation[:, None] * moves[closest][:, tangent.columns]
        rest = np.where(share[:, None] > 0, rest * (wider / share)[:, None], 0.0)
        changes, infinite = np.zeros((2, *rest.shape)), np.zeros((2, len(se)), bool)
        pvalue, centre = found.pvalue.copy(), tangent.value + tangent.slopes @ self._shift(tangent)
        for j, path in enumerate(self.paths):
            mine, level = involved & (closest == j), critical_value(alpha)
            error, near = (se * share * wider)[mine, None], path.within(level)
            spare, moved = np.sqrt(level**2 - near.scores**2), slopes[mine] @ near.changes.T
            for k, side in enumerate((-1, 1)):
                best = (side * moved + error * spare).argmax(axis=1)
                changes[k, mine] = (
                    near.changes[best][:, tangent.columns] + side * spare[best, None] * rest[mine]
                )
                infinite[k, mine] = near.is_open[best] & (share[mine] == 0) & (tangent.moved is None)
            pvalue[mine] = _pvalues(
                path, centre[mine, None], slopes[mine] @ path.changes.T, error, se[mine, None]
            )
        ends = self._ends(tangent, self._shift(tangent) + np.nan_to_num(changes))
        ends = np.where(involved, np.where(infinite, [[-np.inf], [np.inf]], ends), [found.lower, found.upper])
        return Interval(found.estimate, se, *ends, pvalue)

    def wald(self, tangent: Tangent) -> JointTest:
        test = super().wald(tangent)
        if len(tangent.value) > 1 or np.isnan(test.statistic):
            return test
        return test._replace(pvalue=float(self.along(tangent, 0.05).pvalue[0]))


def _pvalues(
    path: Path, centre: np.ndarray, moved: np.ndarray, error: np.ndarray, se: np.ndarray
) -> np.ndarray:
    """Return the level at which each interval reaches zero, by the path and by the `error` that is left."""
    gaps = np.maximum(np.sign(centre) * (centre + moved), 0.0)
    left = np.where(gaps > 1e-9 * np.minimum(se, np.abs(centre)), gaps / error, 0.0)
    return 2 * special.ndtr(-np.sqrt((path.scores**2 + left**2).min(axis=1)))
