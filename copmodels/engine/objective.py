"""Sums over rows, with derivatives by coefficients assembled from those by linear predictors."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from copmodels.engine.predictor import Predictor, columns_of
from copmodels.numerics.branches import quiet
from copmodels.numerics.jet import Gradient, Jet, Product, Real, value_of, variable
from copmodels.numerics.quadrature import slices

Pick = Callable[[Any], Any]
"""Cuts an array of shape (batch or 1, rows or 1) down to the block in hand."""
Terms = Callable[[Pick, list[Real]], Real]
"""Gives each row's term of the sum, from the parameters of a block."""

# Values in a block. Its few dozen temporaries then stay in the cache.
BLOCK = 6000


class Evaluation(NamedTuple):
    """A sum and its derivatives, for each member of a batch."""

    value: np.ndarray
    gradient: np.ndarray
    hessian: np.ndarray


class Objective:
    """A weighted sum over rows, as a function of the coefficients of some predictors.

    Parameters
    ----------
    predictors : sequence of Predictor
    terms : callable
    nobs : int
    weights : ndarray of shape (batch or 1, nobs), optional
    coupled : int
        How many predictors have a dense Hessian of their own in each row, which makes blocks shorter.
    """

    def __init__(
        self,
        predictors: Sequence[Predictor],
        terms: Terms,
        nobs: int,
        weights: np.ndarray | None = None,
        coupled: int = 0,
    ) -> None:
        self.predictors, self.terms, self.nobs, self.weights = predictors, terms, nobs, weights
        self.columns = columns_of(predictors)
        self.size = sum(predictor.size for predictor in predictors)
        self.block = int(np.clip(3e7 / (1 + 8 * self.size + 4 * coupled**2), 50, BLOCK))

    def _blocks(
        self, coefs: np.ndarray, members: np.ndarray, order: int
    ) -> Iterator[tuple[slice, slice, Pick, Real]]:
        # Many draws on the same data share short runs of rows, so that work on the data alone is done once.
        length = min(self.nobs, self.block if order == 2 or len(coefs) < 8 else max(self.block // 8, 50))
        for part in slices(len(coefs), self.block // length):
            for rows in slices(self.nobs, length):

                def pick(array: Any, chosen: np.ndarray = members[part], rows: slice = rows) -> Any:
                    array = array if array.shape[1] == 1 else array[:, rows]
                    return array if len(array) == 1 else array[chosen]

                params = [
                    p.parameter.from_predictor(
                        variable(p.at(coefs[part, columns], rows), i, order if p.size else 0)
                    )
                    for i, (p, columns) in enumerate(zip(self.predictors, self.columns))
                ]
                yield part, rows, pick, self.terms(pick, params)

    @quiet
    def __call__(self, coefs: np.ndarray, members: np.ndarray | None = None, order: int = 2) -> Evaluation:
        """Evaluate at `coefs`, of shape (batch, size), whose rows belong to these `members` of the data."""
        count, size = coefs.shape
        value, gradient = np.zeros(count), np.zeros((count, size * (order > 0)))
        half = np.zeros((count, size * (order > 1), size * (order > 1)))
        for part, rows, pick, terms in self._blocks(
            coefs, np.arange(count) if members is None else members, order
        ):
            block = _Block(
                self, rows, part.stop - part.start, None if self.weights is None else pick(self.weights)
            )
            value[part] += block.weighted(value_of(terms)).sum(axis=1)
            if type(terms) is Jet:
                block.add(terms, gradient[part], half[part])
        return Evaluation(value, gradient, half + half.swapaxes(1, 2))

    @quiet
    def rows(self, coefs: np.ndarray) -> np.ndarray:
        """Return each row's unweighted term, of shape (batch, nobs)."""
        result = np.empty((len(coefs), self.nobs))
        for part, rows, _, terms in self._blocks(coefs, np.arange(len(coefs)), 0):
            result[part, rows] = terms
        return result

    @quiet
    def scores(self, coefs: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """Return each row's unweighted gradient at one vector of coefficients, of shape (nobs, size)."""
        result = np.zeros((self.nobs, self.size), order="F") if out is None else out
        for _, rows, _, terms in self._blocks(coefs[None], np.zeros(1, int), 1):
            for i, slope in getattr(terms, "grad", {}).items():
                result[rows, self.columns[i]] = self.predictors[i].basis[rows] * np.reshape(slope, (-1, 1))
        return result


class _Block:
    """Turns one block's derivatives by predictors into X'g and X'WX."""

    def __init__(self, objective: Objective, rows: slice, count: int, weights: np.ndarray | None) -> None:
        self.columns, self.shape, self.weights = objective.columns, (count, rows.stop - rows.start), weights
        self.bases = [None if p.constant else p.basis[rows] for p in objective.predictors]
        self.has_gaps = weights is not None and not weights.all()

    def weighted(self, array: Any) -> np.ndarray:
        if self.weights is not None:
            # A row that a resample leaves out must not count, even if its term is infinite.
            array = (
                np.where(self.weights, array * self.weights, 0.0) if self.has_gaps else array * self.weights
            )
        return array if np.shape(array) == self.shape else np.broadcast_to(array, self.shape)

    def add(self, terms: Jet, gradient: np.ndarray, half: np.ndarray) -> None:
        """Add to the gradient, and to a matrix whose sum with its transpose is the Hessian."""
        for i, slope in terms.grad.items():
            gradient[:, self.columns[i]] += _summed(self.weighted(slope), self.bases[i])
        for (i, j), curve in (terms.hess or {}).items():
            curve, left, right = self.weighted(curve), self.bases[i], self.bases[j]
            if left is None:
                block = _summed(curve, right)[:, None, :]
            elif right is None:
                block = (curve @ left)[:, :, None]
            else:
                block = (left.T * curve[:, None, :]) @ right
            half[:, self.columns[i], self.columns[j]] += 0.5 * block if i == j else block
        for product in terms.products:
            self._add_product(product, half)

    def _spread(self, grads: Sequence[Gradient]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return gradients by coefficients, with the gradient and the coefficient that each belongs to."""
        entries = [(a, i, slope) for a, grad in enumerate(grads) for i, slope in grad.items()]
        columns = [np.arange(self.columns[i].start, self.columns[i].stop) for _, i, _ in entries]
        sizes = [len(column) for column in columns]
        result = np.empty((self.shape[0], sum(sizes), self.shape[1]))
        for (_, i, slope), stop, size in zip(entries, np.cumsum(sizes), sizes):
            slope, basis = np.atleast_2d(slope)[:, None, :], self.bases[i]
            result[:, stop - size : stop] = slope if basis is None else slope * basis.T
        return result, np.repeat([a for a, _, _ in entries], sizes), np.concatenate(columns)

    def _add_product(self, product: Product, half: np.ndarray) -> None:
        if not any(product.left) or not any(product.right):
            return
        left, left_owner, left_columns = spread = self._spread(product.left)
        right, right_owner, right_columns = (
            spread if product.right is product.left else self._spread(product.right)
        )
        left = left * self.weighted(product.scale)[:, None, :]
        coupling = product.coupling if product.coupling.ndim == 4 else product.coupling[None, None]
        if coupling.shape[1] == 1:
            block = (left @ right.swapaxes(1, 2)) * coupling[:, 0][:, left_owner[:, None], right_owner]
        else:
            right = right.swapaxes(1, 2)
            parts = [
                left[:, left_owner == a] @ (right * coupling[:, :, a, right_owner])
                for a in np.unique(left_owner)
            ]
            block = np.concatenate(parts, axis=1)
        places = np.arange(len(half))[:, None, None] * half[0].size + left_columns[:, None] * half.shape[1]
        half += np.bincount((places + right_columns).ravel(), block.ravel(), half.size).reshape(half.shape)


def _summed(array: np.ndarray, basis: np.ndarray | None) -> np.ndarray:
    return array.sum(axis=1, keepdims=True) if basis is None else array @ basis
