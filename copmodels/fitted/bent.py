"""Intervals of paths and effects, which are curved functions of the coefficients that are nearly normal."""

import numpy as np
from scipy import special
from scipy.interpolate import PchipInterpolator

from copmodels.fitted.estimands import Estimand, Factors, Tangent
from copmodels.fitted.two_factors import TwoFactors
from copmodels.fitted.uncertainty import Delta, Interval, critical_values
from copmodels.numerics.branches import quiet

# The distances, in standard errors, at which a value is found along the way that changes it most.
# It is interpolated to the second set.
KNOTS, DISTANCES = (np.sinh(np.linspace(-2.5, 2.5, count)) for count in (15, 141))
# More values than this are left straight.
MOST_BENT = 300
# The distance at which the values are first tried, to see whether they bend at all.
TRIAL = 2.5
# Two factors count as one if either adds only this share to the variance that the other gives.
ALIKE = 1e-8
# Two parts are no factors if they cancel to under this share of their variances.
CANCELLING = 0.1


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

    @quiet
    def of_products(self, estimand: Estimand, factors: Factors, alpha: float) -> Interval:
        tangent = estimand.tangent(self.coefs)
        return self._as_products(tangent, factors, self.along(tangent, alpha), alpha)

    def _as_products(self, tangent: Tangent, factors: Factors, along: Interval, alpha: float) -> Interval:
        """Return the intervals found `along` the tangent, with those of products from their own laws."""
        found, parts = np.array(along), factors(tangent)
        products = np.flatnonzero(parts.any(axis=(0, 2)) & (found[1] > 0))[:MOST_BENT]
        if not products.size:
            return along
        # A value is the factor that adds most to its error, times all the others.
        cov, parts = self.cov[tangent.columns][:, tangent.columns], parts[:, products]
        leading = parts[(parts @ cov * parts).sum(axis=2).argmax(axis=0), np.arange(len(products))]
        slopes = np.stack([leading, tangent.slopes[products] - leading], axis=1)
        flat = slopes.reshape(-1, len(cov))
        dfs = self.df(Tangent(np.zeros(len(flat)), flat, tangent.columns)).reshape(-1, 2, 1)
        for i, own, shared, df in zip(products, slopes, (flat @ cov).reshape(slopes.shape), dfs):
            if law := self._law_of_product(tangent, i, shared @ own.T, shared, df):
                lower, upper, pvalue = law.summary(alpha)
                # A product that is not zero within the knots is at least that significant.
                least = 2 * special.ndtr(max(law.first_scores[0], law.second_scores[0]))
                found[2:, i] = lower, upper, max(pvalue, min(found[4, i], least))
        return Interval(*found)

    def _law_of_product(
        self, tangent: Tangent, i: int, among: np.ndarray, shared: np.ndarray, df: np.ndarray
    ) -> TwoFactors | None:
        """Return the law of one value, from its two factors' covariances: their own, and with all else."""
        errors = np.sqrt(np.diag(among))
        are_apart = np.linalg.det(among / among.max()) > ALIKE and among.sum() > CANCELLING * np.trace(among)
        if tangent.exactly is None or not are_apart:
            return None
        # Each move changes one factor by its standard error, and leaves the other.
        moves = errors[:, None] * np.linalg.solve(among, shared)
        points = np.vstack([np.kron(np.eye(2), KNOTS).T, [[1, 1], [1, -1], [-1, 1], [-1, -1]]])
        values = tangent.exactly(self._shift(tangent) + points @ moves)[:, i]
        if not np.isfinite(values).all():
            return None
        centre, corners = values[len(KNOTS) // 2], values[-4:]
        curves = PchipInterpolator(KNOTS, values[:-4].reshape(2, -1) - centre, axis=1)
        cross = corners @ [1, -1, -1, 1] / np.prod(curves(1.0) - curves(-1.0))
        first, second = curves(DISTANCES)
        scores = -np.sign(DISTANCES) * special.ndtri(special.stdtr(df, -np.abs(DISTANCES)))
        first = np.where(DISTANCES < 0, np.minimum.accumulate(first[::-1])[::-1], first)
        if not np.isfinite(cross):
            return None
        correlation = among[0, 1] / errors.prod()
        return TwoFactors(
            centre, np.maximum.accumulate(first), scores[0], second, scores[1], cross, correlation
        )


def _read(curves: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Return each curve at its own distance, or row of distances."""
    return np.array([np.interp(distance, DISTANCES, curve) for distance, curve in zip(distances, curves)])


class BentPaths(Bent):
    """`Bent`, for paths and their sums, which are cheap to find.

    A value may bend away from zero along the way, which would make it seem significant too soon. So an
    interval that excludes zero reaches at least as far towards it as the straight one, and no p-value is
    smaller.
    """

    least_bend = 0.02

    def _found(self, tangent: Tangent, shared: np.ndarray, se: np.ndarray, alpha: float) -> Interval:
        bent, straight = (kind._found(self, tangent, shared, se, alpha) for kind in (Bent, Delta))
        return bent._replace(
            lower=np.where(bent.lower > 0, np.minimum(bent.lower, straight.lower), bent.lower),
            upper=np.where(bent.upper < 0, np.maximum(bent.upper, straight.upper), bent.upper),
            pvalue=np.maximum(bent.pvalue, straight.pvalue),
        )
