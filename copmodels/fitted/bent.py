"""Intervals of paths and effects, which are curved functions of the coefficients that are nearly normal."""

import numpy as np
from scipy import special
from scipy.interpolate import PchipInterpolator

from copmodels.fitted.estimands import Tangent
from copmodels.fitted.uncertainty import Delta, Interval, critical_values

# The distances, in standard errors, at which a value is found along the way that changes it most.
# It is interpolated to the second set.
KNOTS, DISTANCES = (np.sinh(np.linspace(-2.5, 2.5, count)) for count in (15, 141))
# More values than this are left straight.
MOST_BENT = 300
# The distance at which the values are first tried, to see whether they bend at all.
TRIAL = 2.5


class Bent(Delta):
    """The delta method, following each value along the coefficients, as Fisher's z follows a correlation."""

    least_bend = 0.25
    """How many standard errors a value must stray from its tangent, at the trial, to be followed."""

    def without_data(self, tangent: Tangent) -> Tangent:
        shared = self._with_coefficients(tangent)
        se = np.sqrt(np.abs((shared * tangent.slopes).sum(axis=1)))
        if (curves := self._curves(tangent, shared, se)) is None:
            return tangent._replace(exactly=None)
        shift, slopes = self._shift(tangent), tangent.slopes

        def exactly(changes: np.ndarray) -> np.ndarray:
            return _read(curves, np.nan_to_num(slopes @ (changes - shift).T / se[:, None])).T

        return tangent._replace(exactly=exactly)

    def _curves(self, tangent: Tangent, shared: np.ndarray, se: np.ndarray) -> np.ndarray | None:
        """Return each value at the `DISTANCES`, of shape (values, distances), unless they stay straight."""
        if tangent.exactly is None or not 0 < len(se) <= MOST_BENT:
            return None
        moves = np.nan_to_num(shared / se[:, None])
        exactly, shift = tangent.exactly, self._shift(tangent)

        def along(distances: np.ndarray) -> np.ndarray:
            changes = shift + distances[:, None, None] * moves
            return np.diagonal(
                exactly(changes.reshape(-1, len(shift))).reshape(len(distances), len(se), -1), 0, 1, 2
            ).T

        trials = np.array([-TRIAL, TRIAL])
        straight = (tangent.value + tangent.slopes @ shift)[:, None] + se[:, None] * trials
        if not np.any(self.least_bend * se[:, None] < np.abs(along(trials) - straight)):
            return None
        knots = along(KNOTS)
        is_finite = np.isfinite(knots).all(axis=1, keepdims=True)
        return np.where(
            is_finite, PchipInterpolator(KNOTS, np.where(is_finite, knots, 0.0), axis=1)(DISTANCES), np.nan
        )

    def _found(self, tangent: Tangent, shared: np.ndarray, se: np.ndarray, alpha: float) -> Interval:
        straight = super()._found(tangent, shared, se, alpha)
        if (curves := self._curves(tangent, shared, se)) is None:
            return straight
        df, sign = self.df(tangent), np.where(straight.lower + straight.upper < 0, -1.0, 1.0)
        # Mirrored, every value is positive, and rises along the distances.
        curves = np.where(sign[:, None] < 0, -curves[:, ::-1], curves)
        reach, is_bent = critical_values(alpha, df), np.isfinite(curves).all(axis=1) & (se > 0)
        # A product of weak paths rises again far behind, which is no part of the interval.
        within = np.where(-reach[:, None] <= DISTANCES, curves, curves.min(axis=1, keepdims=True))
        far = np.maximum(_read(np.maximum.accumulate(within, axis=1), reach), sign * tangent.value)
        curves = np.minimum.accumulate(curves[:, ::-1], axis=1)[:, ::-1]
        near = _read(curves, -reach)
        zero = np.array([np.interp(0.0, curve, DISTANCES, left=-np.inf) for curve in curves])
        # A value that never reaches zero along the way, or only far out, is at least that significant.
        beyond = np.minimum(straight.pvalue, 2 * special.stdtr(df, DISTANCES[0]))
        pvalue = np.where(np.isfinite(zero), 2 * special.stdtr(df, -np.abs(zero)), beyond)
        bent = np.where(sign < 0, -far, near), np.where(sign < 0, -near, far), pvalue
        return Interval(straight.estimate, se, *np.where(is_bent, bent, straight[2:]))


def _read(curves: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Return each curve at its own distance, or row of distances."""
    return np.array([np.interp(distance, DISTANCES, curve) for distance, curve in zip(distances, curves)])


class BentPaths(Bent):
    """`Bent`, for paths and their products, which are cheap to find.

    A product bends away from zero along the way, which would make it seem significant too soon. So an
    interval that excludes zero reaches at least as far towards it as the straight one, and no p-value is
    smaller.
    """

    least_bend = 0.02

    def _found(self, tangent: Tangent, shared: np.ndarray, se: np.ndarray, alpha: float) -> Interval:
        bent, straight = (kind._found(self, tangent, shared, se, alpha) for kind in (Bent, Delta))
        return no_bolder(bent, straight)


def no_bolder(bent: Interval, straight: Interval) -> Interval:
    """Return a bent interval that, where it excludes zero, reaches as far towards it as the straight one."""
    return bent._replace(
        lower=np.where(bent.lower > 0, np.minimum(bent.lower, straight.lower), bent.lower),
        upper=np.where(bent.upper < 0, np.maximum(bent.upper, straight.upper), bent.upper),
        pvalue=np.maximum(bent.pvalue, straight.pvalue),
    )
