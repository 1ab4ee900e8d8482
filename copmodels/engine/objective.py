"""Sums over rows, with derivatives by coefficients assembled from those by linear predictors."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from copmodels.engine.predictor import Predictor, laid_out
from copmodels.engine.terms import CombinedColumns, Term
from copmodels.numerics.branches import quiet
from copmodels.numerics.combination import Combined
from copmodels.numerics.jet import Gradient, Jet, Mixed, Product, Real, value_of, variable
from copmodels.numerics.quadrature import slices

Pick = Callable[[np.ndarray], np.ndarray]
"""Cuts an array of shape (batch or 1, rows or 1) down to the block in hand."""
Summands = Callable[[Pick, list[Real]], Real]
"""Gives each row's part of the sum, from the parameters of a block."""

Slopes = list[tuple[slice, Gradient]]
"""Each block of rows, with its summands' derivatives by the predictors."""

# Values in a block. Its few dozen temporaries then stay in the cache.
BLOCK = 12_000
# The most values that a block's derivatives may take in all, and the fewest rows in a block.
BLOCK_MEMORY, SHORTEST_BLOCK = 3e7, 50

# Once glibc has freed an array this large, it keeps a block's temporaries for the next block. Until then it
# returns them to the system each time, which takes a third of a fit. See M_MMAP_THRESHOLD in mallopt(3).
np.empty(30_000_000, np.uint8)


class Evaluation(NamedTuple):
    """A sum and its derivatives, for each member of a batch."""

    value: np.ndarray
    gradient: np.ndarray
    hessian: np.ndarray

    @classmethod
    def zeros(cls, count: int, size: int, order: int) -> "Evaluation":
        """Return an empty sum, with room for the derivatives up to an `order`."""
        first, second = size * (order > 0), size * (order > 1)
        return cls(np.zeros(count), np.zeros((count, first)), np.zeros((count, second, second)))


def no_summands(pick: Pick, params: list[Real]) -> Real:
    """Stand in for the `Summands` of an objective that finds its sum in another way."""
    return 0.0


class Objective:
    """A weighted sum over rows, as a function of the coefficients of some predictors.

    Parameters
    ----------
    predictors : sequence of Predictor
    summands : callable
    nobs : int
    weights : ndarray of shape (batch or 1, nobs), optional
    coupled : int
        How many predictors have a dense Hessian of their own in each row, which makes blocks shorter.

    Attributes
    ----------
    noise : float
        How far its value may be off for more than rounding, as that of a quadrature may.
    last_slopes : list or None
        Those of the last evaluation, if that was of one sample and to second order.
    """

    noise = 0.0
    last_slopes: Slopes | None = None

    def __init__(
        self,
        predictors: Sequence[Predictor],
        summands: Summands,
        nobs: int,
        weights: np.ndarray | None = None,
        coupled: int = 0,
    ) -> None:
        self.predictors, self.summands, self.nobs, self.weights = predictors, summands, nobs, weights
        self.columns = laid_out(predictor.size for predictor in predictors)
        self.size = sum(predictor.size for predictor in predictors)
        self.block = int(min(max(BLOCK_MEMORY / (1 + 8 * self.size + 4 * coupled**2), SHORTEST_BLOCK), BLOCK))
        # For each predictor, its terms with their coefficients.
        self.terms = [
            list(zip(p.terms, laid_out((term.size for term in p.terms), columns.start)))
            for p, columns in zip(predictors, self.columns)
        ]

    def terms_of(self, i: int) -> Sequence[tuple[Term, slice]]:
        """Return the terms of a jet's variable, with their coefficients."""
        if type(i) is not Combined:
            return self.terms[i]
        # Its variables are neighbouring constants.
        first, last = self.columns[i.variables[0]], self.columns[i.variables[-1]]
        return [(CombinedColumns(i), slice(first.start, last.stop))]

    def parameters(self, coefs: np.ndarray, rows: slice, order: int) -> list[Real]:
        """Return the parameters in some rows, with derivatives by their predictors up to an `order`."""
        return [
            p.parameter.from_predictor(variable(p.at(coefs[:, columns], rows), i, order if p.size else 0))
            for i, (p, columns) in enumerate(zip(self.predictors, self.columns))
        ]

    def _blocks(
        self, coefs: np.ndarray, members: np.ndarray, order: int
    ) -> Iterator[tuple[slice, slice, Pick, Real]]:
        # Many draws on the same data share short runs of rows, so that work on the data alone is done once.
        is_sampling = order < 2 and len(coefs) >= 8
        length = min(self.nobs, max(self.block // 8, SHORTEST_BLOCK) if is_sampling else self.block)
        for part in slices(len(coefs), self.block // length):
            for rows in slices(self.nobs, length):

                def pick(
                    array: np.ndarray, chosen: np.ndarray = members[part], rows: slice = rows
                ) -> np.ndarray:
                    array = array if array.shape[1] == 1 else array[:, rows]
                    return array if len(array) == 1 else array[chosen]

                yield part, rows, pick, self.summands(pick, self.parameters(coefs[part], rows, order))

    def thinned(self, step: int) -> "Objective":
        """Return the sum over every `step`-th row."""
        rows = np.arange(0, self.nobs, step)

        def summands(pick: Pick, params: list[Real]) -> Real:
            return self.summands(lambda array: pick(array[:, ::step]), params)

        weights = None if self.weights is None else self.weights[:, ::step]
        return Objective([p.on_rows(rows) for p in self.predictors], summands, len(rows), weights)

    @quiet
    def __call__(self, coefs: np.ndarray, members: np.ndarray | None = None, order: int = 2) -> Evaluation:
        """Evaluate at `coefs`, of shape (batch, size), whose rows belong to these `members` of the data."""
        value, gradient, half = Evaluation.zeros(len(coefs), self.size, order)
        members = np.arange(len(coefs)) if members is None else members
        self.last_slopes = [] if len(coefs) == 1 and order == 2 else None
        for part, rows, pick, summands in self._blocks(coefs, members, order):
            weights = None if self.weights is None else pick(self.weights)
            block = Block(self, rows, part.stop - part.start, weights)
            value[part] += block.weighted(value_of(summands)).sum(axis=1)
            if type(summands) is Jet:
                block.add(summands, gradient[part], half[part])
                if self.last_slopes is not None:
                    self.last_slopes.append((rows, summands.grad))
        return Evaluation(value, gradient, half + half.swapaxes(1, 2))

    def score_squares(self, slopes: Slopes) -> np.ndarray:
        """Return the weighted cross-product of each predictor's scores, along the diagonal of a matrix."""
        _, unused, half = Evaluation.zeros(1, self.size, 2)
        for rows, grad in slopes:
            block = Block(self, rows, 1, None if self.weights is None else self.weights[:, rows])
            block.add(Jet(0.0, {}, {(i, i): slope * slope for i, slope in grad.items()}), unused, half)
        return half[0] + half[0].T

    @quiet
    def rows(self, coefs: np.ndarray) -> np.ndarray:
        """Return each row's unweighted summand, of shape (batch, nobs)."""
        result = np.empty((len(coefs), self.nobs))
        for part, rows, _, summands in self._blocks(coefs, np.arange(len(coefs)), 0):
            result[part, rows] = summands
        return result

    @quiet
    def scores(self, coefs: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """Return each row's unweighted gradient at one vector of coefficients, of shape (nobs, size)."""
        result = np.zeros((self.nobs, self.size), order="F") if out is None else out
        for _, rows, _, summands in self._blocks(coefs[None], np.zeros(1, int), 1):
            for i, slope in summands.grad.items() if type(summands) is Jet else ():
                for term, columns in self.terms_of(i):
                    result[rows, columns] += term.scaled(np.reshape(slope, (1, -1)), rows)[0].T
        return result

    @quiet
    def curvatures(self, coefs: np.ndarray, i: int) -> np.ndarray:
        """Return each row's unweighted second derivative by one predictor, at one vector of coefficients."""
        result = np.zeros((1, self.nobs))
        for _, rows, _, summands in self._blocks(coefs[None], np.zeros(1, int), 2):
            if type(summands) is Jet:
                result[:, rows] = (summands.expanded().hess or {}).get((i, i), 0.0)
        return result[0]


class _Spread(NamedTuple):
    """Gradients by coefficients, with the gradient that `owners` says each is of, and its coefficient.

    `values` has shape (batch, entries, rows). With a `mix`, a few rows of it stand for the first entries.
    """

    values: np.ndarray
    owners: np.ndarray
    columns: np.ndarray
    mix: np.ndarray | None = None

    def unmixed(self, sums: np.ndarray) -> np.ndarray:
        """Return sums that have a row for each of `values` with one for each entry."""
        if self.mix is None:
            return sums
        few = self.mix.shape[2]
        return np.concatenate([self.mix @ sums[:, :few], sums[:, few:]], axis=1)


class Block:
    """Turns one block's derivatives by predictors into X'g and X'WX."""

    def __init__(self, objective: Objective, rows: slice, count: int, weights: np.ndarray | None) -> None:
        self.terms_of, self.rows, self.weights = objective.terms_of, rows, weights
        self.shape = count, rows.stop - rows.start
        self.has_gaps = weights is not None and not weights.all()

    def weighted(self, array: np.ndarray | float) -> np.ndarray:
        """Return values by row times their weights, in the block's whole shape."""
        if self.weights is not None:
            # A row that a resample leaves out must not count, even if its summand is infinite.
            array = (
                np.where(self.weights, array * self.weights, 0.0) if self.has_gaps else array * self.weights
            )
        return np.asarray(array) if np.shape(array) == self.shape else np.broadcast_to(array, self.shape)

    def add(self, summands: Jet, gradient: np.ndarray, half: np.ndarray) -> None:
        """Add to the gradient, and to a matrix whose sum with its transpose is the Hessian."""
        for i, slope in summands.grad.items():
            slope = self.weighted(slope)
            for term, columns in self.terms_of(i):
                gradient[:, columns] += term.sums(slope, self.rows)
            if type(i) is Combined and half.size:
                own = np.arange(columns.start, columns.stop)
                half[:, own, own] += 0.5 * i.second * CombinedColumns(i).unscaled_sums(slope)
        for (i, j), curve in (summands.hess or {}).items():
            curve = self.weighted(curve)
            for left, left_columns in self.terms_of(i):
                for right, right_columns in self.terms_of(j):
                    block = left.cross(curve, right, self.rows)
                    half[:, left_columns, right_columns] += 0.5 * block if i == j else block
        for product in summands.products:
            self._add_product(product, half)

    def _spread(self, grads: Sequence[Gradient]) -> _Spread:
        """Return one side of a product by coefficients."""
        if type(grads) is Mixed and (found := self._spread_mixed(grads)):
            return found
        entries = [
            (owner, slope, term, columns)
            for owner, grad in enumerate(grads)
            for i, slope in grad.items()
            for term, columns in self.terms_of(i)
        ]
        owners: list[int] = []
        coefficients: list[int] = []
        result = np.empty((self.shape[0], sum(term.size for _, _, term, _ in entries), self.shape[1]))
        for owner, slope, term, columns in entries:
            result[:, len(owners) : len(owners) + term.size] = term.scaled(np.atleast_2d(slope), self.rows)
            owners += [owner] * term.size
            coefficients += range(columns.start, columns.stop)
        return _Spread(result, np.array(owners, int), np.array(coefficients, int))

    def _spread_mixed(self, side: Mixed) -> _Spread | None:
        """Return `_spread` in few rows of values, if each mixed gradient is by one constant."""
        entries = [
            (slope, *own) for grad in side.grads for i, slope in grad.items() for own in self.terms_of(i)
        ]
        if not all(len(grad) == 1 for grad in side.grads) or not all(
            term.is_constant for _, term, _ in entries
        ):
            return None
        slopes, rest = (
            np.hstack([np.broadcast_to(e[0], (self.shape[0], 1)) for e in entries]),
            self._spread(side.rest),
        )
        return _Spread(
            np.concatenate([side.basis, rest.values], axis=1),
            np.r_[np.arange(len(entries)), rest.owners + len(entries)],
            np.r_[[columns.start for _, _, columns in entries], rest.columns],
            side.mix * slopes[..., None],
        )

    def _add_product(self, product: Product, half: np.ndarray) -> None:
        left = self._spread(product.left)
        right = left if product.right is product.left else self._spread(product.right)
        if not (left.owners.size and right.owners.size):
            return
        weighted, across = left.values * self.weighted(product.scale)[:, None, :], right.values.swapaxes(1, 2)
        coupling = product.coupling if product.coupling.ndim == 4 else product.coupling[None, None]
        if coupling.shape[1] == 1:
            block = left.unmixed(right.unmixed((weighted @ across).swapaxes(1, 2)).swapaxes(1, 2))
            block = block * coupling[:, 0].take(left.owners, axis=1).take(right.owners, axis=2)
        else:
            parts = [
                weighted[:, left.owners == a] @ (across * coupling[:, :, a, right.owners])
                for a in np.unique(left.owners)
            ]
            block = np.concatenate(parts, axis=1)
        places = np.arange(len(half))[:, None, None] * half[0].size + left.columns[:, None] * half.shape[1]
        half += np.bincount((places + right.columns).ravel(), block.ravel(), half.size).reshape(half.shape)
