"""How a variable's values stand for a latent normal score: by an increasing transform, or by thresholds.

Each is estimated by the variable's own regression on some columns that are known, whose error is standard
normal. Given covariates, the ranks of a variable are a mixture, and so are not that transform.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special

from copmodels.margins.ranked import Residuals
from copmodels.models.path.latent.moments import cross_products
from copmodels.numerics.tails import normal_log_odds, normal_score

Columns = Sequence[np.ndarray]
"""Each of shape (batch or 1, rows)."""
Derivatives = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

# A transform has at most so many straight pieces, and at least so many rows for each.
MOST_PIECES, PIECE_ROWS = 12, 15
# More values than this are merged into bands of this width in normal scores, which hides under 1% of them.
MOST_CATEGORIES, BAND, OUTER_BAND = 16, 0.3, 7
# A row that a resample leaves out keeps this share of the mean weight, so that no category is empty.
LEAST_WEIGHT = 1e-7
# Slopes that still move by more than this when the likelihood has stopped rising are running away.
DRIFT = 0.02
# An open end of the scale, where the normal density is zero.
OPEN = 1e6


class Scores(NamedTuple):
    """A variable's latent score in each row, and zero where it is unseen.

    Attributes
    ----------
    expected : ndarray
        Its mean, given what is observed.
    working : ndarray
        A stand-in that has the score's covariance with any normal variable.
    """

    expected: np.ndarray
    working: np.ndarray


class Limits(NamedTuple):
    """Newton's method stops after `maxiter` steps, or one that gains less than `tolerance` for each row."""

    maxiter: int
    tolerance: float


class Solution(NamedTuple):
    """A batch of parameters, with which of them were found, and in how many of Newton's steps."""

    params: np.ndarray
    found: np.ndarray
    steps: int


def _density(z: np.ndarray) -> np.ndarray:
    return np.exp(-0.5 * z * z) / np.sqrt(2 * np.pi)


def _summed(weights: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return weighted sums of products of two sets of columns, each of shape (batch or 1, columns, rows)."""
    if len(left) == len(right) == 1 < len(weights):
        products = (left[0, :, None] * right[0]).reshape(-1, weights.shape[1])
        return (weights @ products.T).reshape(len(weights), left.shape[1], right.shape[1])
    return (left * weights[:, None]) @ right.swapaxes(1, 2)


def _climb(
    derivatives: Derivatives, start: np.ndarray, gaps: Callable[[np.ndarray], np.ndarray], limits: Limits
) -> tuple[Solution, np.ndarray]:
    """Maximise concave functions by Newton's method, keeping `gaps` positive. Return the last step too."""
    params, step, found = start, np.zeros_like(start), np.zeros(len(start), bool)
    steps = 0
    while steps < limits.maxiter:
        steps += 1
        gradient, information = derivatives(params)
        step = np.linalg.solve(information + 1e-13 * np.eye(start.shape[1]), gradient[..., None])[..., 0]
        closing = np.max(-gaps(step) / gaps(params), axis=1, initial=0.0)
        length = np.maximum(np.maximum(closing / 0.9, np.abs(step).max(axis=1) / 4), 1.0)
        params, gain = params + step / length[:, None], (gradient * step).sum(axis=1)
        found = gain < limits.tolerance
        if not np.any(gain >= limits.tolerance):
            break
    return Solution(params, found, steps), step


class Scale(ABC):
    """One variable's way to its latent score.

    Parameters
    ----------
    values : ndarray
        NaN where it is unseen.
    weights : ndarray
    """

    def __init__(self, values: np.ndarray, weights: np.ndarray) -> None:
        self.seen = ~np.isnan(values)
        self.law = Residuals(values[self.seen], weights[self.seen])
        self.rough = np.where(self.seen, self._marginal_score(np.nan_to_num(values)), 0.0)

    def _marginal_score(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(normal_score(self.law.standard_log_odds(values)))

    def _shares(self, weights: np.ndarray) -> np.ndarray:
        weights = (weights + LEAST_WEIGHT * weights.mean(axis=1, keepdims=True)) * self.seen
        return weights / weights.sum(axis=1, keepdims=True)

    @abstractmethod
    def solve(
        self, design: Columns, weights: np.ndarray, start: np.ndarray | None, limits: Limits
    ) -> Solution:
        """Return the parameters of a batch of samples. `design` has no constant."""

    @abstractmethod
    def scores(self, params: np.ndarray, design: Columns) -> Scores:
        """Return the latent scores at a batch of parameters."""

    @abstractmethod
    def heights(self, values: np.ndarray) -> np.ndarray:
        """Return the matrix that takes the first parameters to the scores of values, but for a constant."""

    @abstractmethod
    def equations(self, params: np.ndarray, design: Columns) -> np.ndarray:
        """Return each row's part, of shape (parameters, rows), of the equations that one sample solves."""


class Transformation(Scale):
    """h(y) is a linear predictor plus a standard normal error, for an unknown increasing h.

    h is piecewise linear in the normal scores of the ranks, so it does not depend on how y was measured. It
    is estimated by maximum likelihood (Hothorn, Möst and Bühlmann 2018), on more pieces the more rows there
    are. The parameters are the slope of each piece, the intercept, and the slopes of the design.
    """

    def __init__(self, values: np.ndarray, weights: np.ndarray, count: float) -> None:
        super().__init__(values, weights)
        pieces = int(np.clip(min(round(count ** (1 / 3)), count // PIECE_ROWS), 1, MOST_PIECES))
        reach = -special.ndtri(max(PIECE_ROWS / count, 0.02)) if pieces > 2 else 0.0
        knots, distinct = np.linspace(-reach, reach, pieces - 1), np.unique(self.rough[self.seen])
        # Ties may leave a piece without the two values that its slope needs.
        below = np.searchsorted(distinct, knots)
        self.knots = knots[(np.diff(below, prepend=0) > 1) & (below < len(distinct) - 1)]
        self.size = len(self.knots) + 1
        self._ramps = self._ramps_at(self.rough) * self.seen
        self._pieces = (np.searchsorted(self.knots, self.rough) == np.arange(self.size)[:, None]) * 1.0

    def _ramps_at(self, marginal: np.ndarray) -> np.ndarray:
        """Return, for each piece, how much of it lies between zero and each normal score."""
        ends = np.r_[-np.inf, self.knots][:, None], np.r_[self.knots, np.inf][:, None]
        return np.clip(marginal, *ends) - np.clip(0.0, *ends)

    def solve(
        self, design: Columns, weights: np.ndarray, start: np.ndarray | None, limits: Limits
    ) -> Solution:
        shares, size = self._shares(weights), self.size
        moments = cross_products([*self._ramps[:, None], self.seen[None] * 1.0, *design], shares)
        known = moments[:, size:, size:] + 1e-13 * np.eye(len(design) + 1)
        slopes = np.linalg.solve(known, moments[:, size:, :size])
        squares, counts = (
            moments[:, :size, :size] - moments[:, :size, size:] @ slopes,
            shares @ self._pieces.T,
        )

        def derivatives(steepness: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            pull = counts / steepness
            gradient = pull - (squares @ steepness[..., None])[..., 0]
            return gradient, squares + (pull / steepness)[..., None] * np.eye(size)

        first = np.ones((1, size)) if start is None else start[:, :size]
        first = first / np.sqrt(np.maximum(np.einsum("bi,bij,bj->b", first, squares, first), 1e-12))[:, None]
        (steepness, found, steps), _ = _climb(derivatives, first, lambda values: values, limits)
        return Solution(np.hstack([steepness, (slopes @ steepness[..., None])[..., 0]]), found, steps)

    def scores(self, params: np.ndarray, design: Columns) -> Scores:
        latent = params[:, : self.size + 1] @ np.vstack([self._ramps, -1.0 * self.seen])
        return Scores(latent, latent)

    def equations(self, params: np.ndarray, design: Columns) -> np.ndarray:
        known = np.vstack([np.ones(len(self.seen)), *design])
        steepness, slopes = np.split(params[0], [self.size])
        errors = steepness @ self._ramps - slopes @ known
        return (
            np.vstack([self._pieces / steepness[:, None] - errors * self._ramps, errors * known]) * self.seen
        )

    def heights(self, values: np.ndarray) -> np.ndarray:
        return self._ramps_at(self._marginal_score(values))

    def score_of(self, params: np.ndarray, values: np.ndarray, damped: bool = False) -> np.ndarray:
        """Return h at any values. If `damped`, it grows past the sample only as under a Pareto tail."""
        places = np.asarray(self.law.standard_log_odds(values))
        if damped:
            inside = np.clip(places, self.law.odds[1], self.law.odds[-2])
            places = inside + np.sign(places - inside) * np.log1p(np.abs(places - inside))
        return params[: self.size] @ self._ramps_at(np.asarray(normal_score(places))) - params[self.size]

    def value_at(self, params: np.ndarray, latent: np.ndarray) -> np.ndarray:
        """Return the inverse of h."""
        corners = np.r_[-1e3, self.knots, 1e3]
        heights = params[: self.size] @ self._ramps_at(corners) - params[self.size]
        return self.law.standard_quantile(np.asarray(normal_log_odds(np.interp(latent, heights, corners))))


class Interval(NamedTuple):
    """A standard normal error that lies between two ends, with the density at each over that probability."""

    lower: np.ndarray
    upper: np.ndarray
    at_lower: np.ndarray
    at_upper: np.ndarray

    @classmethod
    def between(cls, lower: np.ndarray, upper: np.ndarray) -> "Interval":
        # A difference of lower tails keeps its digits.
        sign = np.copysign(1.0, -(lower + upper))
        chance = np.abs(special.ndtr(sign * upper) - special.ndtr(sign * lower)) + 1e-300
        factor = (2 * np.pi) ** -0.5 / chance
        return cls(lower, upper, np.exp(-0.5 * lower**2) * factor, np.exp(-0.5 * upper**2) * factor)

    @property
    def mean(self) -> np.ndarray:
        return self.at_lower - self.at_upper

    @property
    def information(self) -> np.ndarray:
        """One less its variance."""
        return self.mean**2 + self.upper * self.at_upper - self.lower * self.at_lower


class Thresholds(Scale):
    """The category is the interval in which the score falls: an ordered probit regression.

    The parameters are the thresholds, the slopes, and the variance of the error's expected value. Rows that
    agree in the category and in all of `keys`, which decide the design, are computed once.

    Attributes
    ----------
    lowest : ndarray
        The least value in each category.
    means, variances, medians : ndarray
        Those of the values in each, which differ only where values were merged.
    """

    def __init__(self, values: np.ndarray, weights: np.ndarray, keys: Sequence[np.ndarray]) -> None:
        super().__init__(values, weights)
        rows = np.flatnonzero(self.seen)
        y, bands = values[rows], np.clip(np.floor(self.rough[rows] / BAND), -OUTER_BAND - 1, OUTER_BAND)
        codes = np.unique(y if len(np.unique(y)) <= MOST_CATEGORIES else bands, return_inverse=True)[1]
        grouped, totals = pd.Series(y).groupby(codes), np.bincount(codes, weights[rows])
        self.lowest, self.medians = grouped.min().to_numpy(), grouped.quantile(0.5, "lower").to_numpy()
        self.means = np.bincount(codes, weights[rows] * y) / totals
        self.variances = np.bincount(codes, weights[rows] * (y - self.means[codes]) ** 2) / totals
        self.size, cells = len(totals) - 1, codes
        for key in keys:
            cells = pd.factorize(cells * len(rows) + pd.factorize(key[rows])[0])[0]
        first = np.unique(cells, return_index=True)[1]
        self._rows, self._codes = rows[first], codes[first]
        self._cells = np.zeros(len(values), int)
        self._cells[rows] = cells
        self._pool = sparse.csr_array((np.ones(len(rows)), (cells, rows)), (len(first), len(values)))
        # Which threshold is above each cell, and which below.
        self._above, self._below = (self._codes[:, None] == np.arange(self.size) + up for up in (0, 1))

    def _stacked(self, design: Columns) -> np.ndarray:
        """Return the design on the cells, of shape (batch or 1, columns, cells)."""
        if not design:
            return np.zeros((1, 0, len(self._rows)))
        return np.stack(np.broadcast_arrays(*(column[:, self._rows] for column in design)), axis=1)

    def cuts(self, params: np.ndarray) -> np.ndarray:
        """Return the ends of the categories, the open ones included."""
        ends = np.full((*params.shape[:-1], 1), OPEN)
        return np.concatenate([-ends, params[..., : self.size], ends], axis=-1)

    def _errors(self, params: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, Interval]:
        """Return each cell's linear predictor, and where its error lies."""
        line = (params[:, None, self.size : self.size + known.shape[1]] @ known)[:, 0]
        cuts = self.cuts(params)
        return line, Interval.between(*(cuts.take(self._codes + up, axis=1) - line for up in (0, 1)))

    def solve(
        self, design: Columns, weights: np.ndarray, start: np.ndarray | None, limits: Limits
    ) -> Solution:
        shares, known, size = (
            (self._pool @ self._shares(weights).T).T.copy(),
            self._stacked(design),
            self.size,
        )
        above, below, cuts = 1.0 * self._above, 1.0 * self._below, np.arange(size)

        def derivatives(params: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            error = self._errors(params, known)[1]
            high, low = shares * error.at_upper, shares * error.at_lower
            both = high * error.at_lower
            upper, lower = high * (error.upper + error.at_upper), low * (error.at_lower - error.lower)
            information = np.zeros((len(params), params.shape[1], params.shape[1]))
            information[:, cuts, cuts] = upper @ above + lower @ below
            information[:, cuts[1:], cuts[:-1]] = information[:, cuts[:-1], cuts[1:]] = -both @ above[:, 1:]
            upper, lower = upper - both, lower - both
            mixed = -_summed(upper, known, above.T[None]) - _summed(lower, known, below.T[None])
            information[:, size:, :size], information[:, :size, size:] = mixed, mixed.swapaxes(1, 2)
            information[:, size:, size:] = _summed(upper + lower, known, known)
            return np.hstack(
                [high @ above - low @ below, (known @ (low - high)[..., None])[..., 0]]
            ), information

        slopes = np.zeros((len(shares), len(design))) + (0.0 if start is None else start[:, size:-1])
        line = (slopes[:, None] @ known)[:, 0]
        centre, square = ((shares * line**power).sum(axis=1, keepdims=True) for power in (1, 2))
        marginal = special.ndtri(np.cumsum(shares @ above, axis=1))
        first = np.hstack([centre + marginal * np.sqrt(1 + square - centre**2), slopes])
        (params, found, steps), step = _climb(
            derivatives, first, lambda values: np.diff(values[:, :size]), limits
        )
        seen_share = (shares * self._errors(params, known)[1].mean ** 2).sum(axis=1, keepdims=True)
        is_still = np.abs(step[:, size:]).max(axis=1, initial=0.0) < DRIFT
        return Solution(np.hstack([params, seen_share]), found & is_still, steps)

    def scores(self, params: np.ndarray, design: Columns) -> Scores:
        line, error = self._errors(params, self._stacked(design))
        found = line + error.mean, line + error.mean / params[:, -1:]
        return Scores(*(values.take(self._cells, axis=1) * self.seen for values in found))

    def equations(self, params: np.ndarray, design: Columns) -> np.ndarray:
        error = self._errors(params, known := self._stacked(design))[1]
        cuts = error.at_upper * self._above.T - error.at_lower * self._below.T
        return (
            np.vstack([cuts, error.mean * known[0], error.mean**2 - params[0, -1]])[:, self._cells]
            * self.seen
        )

    def heights(self, values: np.ndarray) -> np.ndarray:
        return np.array([np.interp(values, self.lowest[1:], row) for row in np.eye(self.size)])

    def category_of(self, values: np.ndarray) -> np.ndarray:
        """Return the category of any values."""
        return np.maximum(np.searchsorted(self.lowest, values, "right") - 1, 0)

    def hermite_terms(self, params: np.ndarray, lines: np.ndarray, count: int) -> np.ndarray:
        """Expand the error's expected value in the first orthonormal Hermite polynomials of the error.

        `lines` has shape (batch, points), and the result (batch, points, count).
        """
        ends = self.cuts(params)[:, None] - lines[..., None]
        cuts = ends[..., 1:-1]
        term = np.diff(Interval.between(ends[..., :-1], ends[..., 1:]).mean, axis=-1) * _density(cuts)
        terms, before = [], np.zeros_like(term)
        for m in range(1, count + 1):
            terms.append(term.sum(axis=-1) / np.sqrt(m))
            term, before = (cuts * term - np.sqrt(m - 1) * before) / np.sqrt(m), term
        return np.stack(terms, axis=-1)
