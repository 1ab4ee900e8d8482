"""Intervals that follow a profile of the likelihood.

A value that depends on a profiled combination follows its path, and is taken as normal in all else (Zou and
Donner 2008). For the combination itself, that is the inverted likelihood-ratio test.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.interpolate import PchipInterpolator

from copmodels.engine.errors import Errors
from copmodels.engine.matrices import positive_inverse
from copmodels.fitted.bent import Bent
from copmodels.fitted.estimands import Factors, Tangent
from copmodels.fitted.profiles import Path
from copmodels.fitted.ridges import Ridges
from copmodels.fitted.uncertainty import Interval, JointTest, critical_value, critical_values, widest

# A value whose squared correlation with a profiled combination is within this of one is a function of it.
SAME = 1e-9


class _Along(NamedTuple):
    """Some values at each point of a path, and the errors that they have there. Both are (values, points)."""

    path: Path
    values: np.ndarray
    errors: np.ndarray

    def pvalues(self, estimates: np.ndarray) -> np.ndarray:
        """Return the level at which each interval reaches zero."""
        gaps = np.maximum(np.sign(estimates)[:, None] * self.values, 0.0)
        left = np.where(gaps > 1e-9 * np.abs(estimates)[:, None], gaps / self.errors, 0.0)
        return 2 * special.ndtr(-np.sqrt(np.nanmin(self.path.scores**2 + left**2, axis=1)))

    def ends(self, level: float, side: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each value's end on one side, its place on the path, and the errors spent beside it."""
        scores, points = self.path.scores, np.arange(len(self.path.scores))
        before = np.flatnonzero(np.diff(scores <= level))
        places = np.r_[points[scores <= level], before + (level - scores[before]) / np.diff(scores)[before]]
        spare = np.sqrt(np.maximum(level**2 - np.interp(places, points, scores) ** 2, 0.0))
        reached = _between(self.values.T, places).T + side * _between(self.errors.T, places).T * spare
        best = np.nan_to_num(side * reached, nan=-np.inf).argmax(axis=1)
        return reached[np.arange(len(best)), best], places[best], side * spare[best]


def _between(rows: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Return the rows of an array at positions that need not be whole."""
    below = np.floor(places).astype(int)
    return rows[below] + (places - below)[:, None] * (rows[np.ceil(places).astype(int)] - rows[below])


class Profiled(Bent):
    """The delta method, bent along some profiles of the coefficients at `block`.

    `find` gives the profiles, and is called only when an interval first needs them. A prediction follows
    a profile on one of the `ridges` only if it is a function of nothing else.
    """

    def __init__(
        self,
        coefs: np.ndarray,
        errors: Errors,
        block: np.ndarray,
        find: Callable[[], list[Path]],
        ridges: Ridges,
    ) -> None:
        super().__init__(coefs, errors)
        self._block, self._ridges = block, ridges
        self._paths: Callable[[], list[Path]] | list[Path] = find

    @property
    def paths(self) -> list[Path]:
        if callable(self._paths):
            self._paths = self._paths()
        return self._paths

    def without_data(self, tangent: Tangent) -> Tangent:
        _ = self.paths
        return super().without_data(tangent)

    def _involves(self, tangent: Tangent) -> np.ndarray:
        return np.count_nonzero(widest(tangent, len(self.coefs))[:, self._block], axis=1) > 0

    def _split(self, tangent: Tangent, shared: np.ndarray, se: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the path that each value follows best, or -1, and the move of one error in all else."""
        directions = np.array([path.direction for path in self.paths])
        moves = directions @ self.cov
        moves = (moves / np.sqrt((moves * directions).sum(axis=1, keepdims=True)))[:, tangent.columns]
        correlations = np.nan_to_num(tangent.slopes @ moves.T / se[:, None])
        allowed = np.array([path.is_shared or tangent.moved is None for path in self.paths])
        if tangent.moved is not None:
            on_ridge = directions[:, self._ridges.columns].any(axis=1)
            allowed = allowed & (~on_ridge | (1 - correlations**2 <= SAME))
        closeness = np.where(allowed, np.abs(correlations), -1.0)
        closest = closeness.argmax(axis=1)
        correlation = correlations[np.arange(len(se)), closest, None]
        wider = critical_values(0.05, self.df(tangent))[:, None] / critical_value(0.05)
        rest = (shared / se[:, None] - correlation * moves[closest]) * wider / np.sqrt(1 - correlation**2)
        return np.where(closeness.max(axis=1) < 0, -1, closest), np.where(
            1 - correlation**2 > SAME, rest, 0.0
        )

    def _along(self, path: Path, tangent: Tangent, mine: np.ndarray, rest: np.ndarray) -> _Along:
        changes, slopes = self._shift(tangent) + path.changes[:, tangent.columns], tangent.slopes[mine]
        if tangent.exactly is not None:
            at, up, down = (tangent.exactly(changes[path.knots] + side * rest)[:, 0] for side in (0, 1, -1))
            if np.isfinite(found := [at, np.abs(up - down) / 2]).all():
                knots = path.offsets[path.knots]
                curves = PchipInterpolator(knots, found, axis=1)(np.clip(path.offsets, knots[0], knots[-1]))
                return _Along(path, curves[:1], curves[1:])
        values = tangent.value[mine, None] + slopes @ changes.T
        return _Along(
            path, values, np.broadcast_to(np.abs((slopes * rest).sum(axis=1))[:, None], values.shape)
        )

    def _ends(self, tangent: Tangent, changes: np.ndarray) -> np.ndarray:
        columns = np.arange(len(self.coefs))[tangent.columns]
        # A value of one coefficient alone has no ridge to leave.
        has_ridge = np.count_nonzero(tangent.slopes[:, np.isin(columns, self._ridges.columns)], axis=1) > 1
        if tangent.moved is not None and has_ridge.any():
            changes = np.where(has_ridge[:, None], self._ridges.followed(changes, columns), changes)
        return super()._ends(tangent, changes)

    def _found(self, tangent: Tangent, shared: np.ndarray, se: np.ndarray, alpha: float) -> Interval:
        found, shift = super()._found(tangent, shared, se, alpha), self._shift(tangent)
        involved = self._involves(tangent) & (se > 0) & np.isfinite(se)
        if not involved.any() or not self.paths:
            return found
        (closest, rest), pvalue = self._split(tangent, shared, se), found.pvalue.copy()
        involved &= closest >= 0
        ends, changes = np.array([found.lower, found.upper]), np.zeros((2, *shared.shape))
        for j in np.unique(closest[involved]):
            path, mine = self.paths[j], involved & (closest == j)
            along = self._along(path, tangent, mine, rest[mine])
            pvalue[mine] = along.pvalues(tangent.value[mine] + tangent.slopes[mine] @ shift)
            for k, side in enumerate((-1, 1)):
                end, places, spare = along.ends(critical_value(alpha), side)
                changes[k, mine] = (
                    _between(path.changes[:, tangent.columns], places) + spare[:, None] * rest[mine]
                )
                is_endless = path.is_open[np.round(places).astype(int)] & ~rest[mine].any(axis=1)
                ends[k, mine] = np.where(is_endless, side * np.inf, end)
        if tangent.moved is not None:
            ends = np.where(involved, self._ends(tangent, shift + changes), ends)
        return Interval(found.estimate, se, ends[0], ends[1], pvalue)

    def _as_products(self, tangent: Tangent, factors: Factors, along: Interval, alpha: float) -> Interval:
        found = super()._as_products(tangent, factors, along, alpha)
        if not self.paths:
            return found
        # A factor may be far from normal too, so the interval takes in that along the profile.
        return found._replace(
            lower=np.minimum(found.lower, along.lower),
            upper=np.maximum(found.upper, along.upper),
            pvalue=np.maximum(found.pvalue, along.pvalue),
        )

    def wald(self, tangent: Tangent) -> JointTest:
        test = super().wald(tangent)
        if np.isnan(test.statistic) or not self._involves(tangent).any() or not self.paths:
            return test
        pvalues = self.along(tangent, 0.05).pvalue
        if len(pvalues) == 1:
            return test._replace(pvalue=float(pvalues[0]))
        # Each restriction's own profile stands for its estimate over its error, where that is more cautious.
        cov = self.covariance(tangent)
        scaled = (
            -special.ndtri(np.maximum(pvalues, 1e-300) / 2) * np.sign(tangent.value) * np.sqrt(np.diag(cov))
        )
        statistic = float(scaled @ positive_inverse(cov) @ scaled)
        return test._replace(pvalue=max(test.pvalue, float(special.chdtrc(test.df, statistic))))
