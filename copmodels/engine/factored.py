"""The errors of a fit with groupings, whose covariance is too large to write out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from copmodels.engine.errors import Errors, Unmeasured
from copmodels.engine.levels import require_affordable
from copmodels.engine.matrices import Matrix, assembled, dense, positive_root, quadratic_forms
from copmodels.engine.terms import ALL, Rows
from copmodels.numerics.branches import quiet
from copmodels.numerics.quadrature import slices

# A block of at most so many values is written out, and so many are held at once in a product.
SMALL_BLOCK, AT_ONCE = 40_000, 4_000_000
# A matrix with more than this share of its entries is quicker to use as an array.
DENSE_SHARE = 0.1


def compact(matrix: sparse.sparray) -> Matrix:
    """Return a sparse matrix in the form that is quickest to multiply."""
    return matrix.toarray() if matrix.nnz > DENSE_SHARE * np.prod(matrix.shape) else sparse.csr_array(matrix)


def wholly(columns: slice, reason: str) -> Unmeasured:
    """Return the verdict that nothing which rests on some coefficients can be measured."""
    return Unmeasured(columns, 1e100 * sparse.eye_array(columns.stop - columns.start, format="csr"), reason)


def _forms(rows: Matrix, matrix: np.ndarray) -> np.ndarray:
    runs = slices(rows.shape[0], AT_ONCE // max(len(matrix), 1))
    return np.concatenate([quadratic_forms(dense(rows[run]), matrix) for run in runs])


class Factored:
    """The matrix ``own + left @ core @ right.T``, which is indexed and multiplied as an array is.

    As a covariance, `own` is what each level's effects have of their own, and `core` is that of the few
    coefficients that they all follow.
    """

    __array_ufunc__ = None

    def __init__(self, own: sparse.csr_array, left: Matrix, core: np.ndarray, right: Matrix) -> None:
        self.own, self.left, self.core, self.right, self.shape = own, left, core, right, own.shape

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    def __array__(self, dtype: object = None, copy: object = None) -> np.ndarray:
        require_affordable(*self.shape)
        return self.own.toarray() + self.left @ (self.right @ self.core.T).T

    def __getitem__(self, index: Rows | tuple[Rows, Rows]) -> Factored | np.ndarray:
        rows, columns = index if isinstance(index, tuple) else (index, ALL)
        block = Factored(self.own[rows][:, columns], self.left[rows], self.core, self.right[columns])
        return np.asarray(block) if block.size <= SMALL_BLOCK else block

    def __matmul__(self, other: np.ndarray) -> np.ndarray:
        return self.own @ other + self.left @ (self.core @ (self.right.T @ other))

    def __rmatmul__(self, other: np.ndarray) -> np.ndarray:
        return other @ self.own + other @ self.left @ self.core @ self.right.T

    def diagonal(self) -> np.ndarray:
        """Return the variances."""
        return self.variances(sparse.eye_array(len(self), format="csr"))

    def variances(self, slopes: Matrix) -> np.ndarray:
        """Return the variance of each row's combination."""
        return ((slopes @ self.own) * slopes).sum(axis=1) + _forms(slopes @ self.left, self.core)

    def between(self, slopes: sparse.csr_array) -> np.ndarray:
        """Return the covariance of the rows' combinations."""
        lifted = slopes @ self.left
        return np.asarray(Factored(slopes @ self.own @ slopes.T, lifted, self.core, lifted))

    def solved(self, slopes: sparse.csr_array, right: np.ndarray) -> np.ndarray:
        """Return V⁻¹ `right`, for the covariance V of combinations whose `own` errors are independent."""
        own, lifted = ((slopes @ self.own) * slopes).sum(axis=1)[:, None], dense(slopes @ self.left)
        inner = np.eye(len(self.core)) + self.core @ (lifted.T @ (lifted / own))
        return (right - lifted @ np.linalg.solve(inner, self.core @ (lifted.T @ (right / own)))) / own

    def draws(self, rng: np.random.Generator, count: int, levels: Sequence[np.ndarray]) -> np.ndarray:
        """Draw errors. The blocks of `own` are among the rows of `levels`, as (levels, effects)."""
        errors = rng.standard_normal((count, len(self.core))) @ positive_root(self.core).T @ self.left.T
        for columns in levels:
            pairs = np.broadcast_arrays(columns[:, :, None], columns[:, None, :])
            values, vectors = np.linalg.eigh(
                self.own[pairs[0].ravel(), pairs[1].ravel()].reshape(pairs[0].shape)
            )
            roots = vectors * np.sqrt(np.maximum(values, 0.0))[:, None]
            errors[:, columns] += np.einsum(
                "gab,kgb->kga", roots, rng.standard_normal((count, *columns.shape))
            )
        return errors


@dataclass(frozen=True, eq=False)
class GroupedErrors(Errors):
    """Errors whose `cov` is `Factored`.

    Attributes
    ----------
    shared : Errors
        Those of the coefficients that the levels follow, which the first columns of its `left` stand for.
    own_noise : ndarray
        One over the degrees of freedom of each coefficient's own variance.
    """

    cov: Factored  # type: ignore[assignment]
    shared: Errors = field(kw_only=True)
    own_noise: np.ndarray = field(kw_only=True)

    def by_all(self, slopes: np.ndarray, columns: Rows) -> Matrix:
        rows, places = np.nonzero(slopes)
        entries = slopes[rows, places], rows, np.arange(len(self.cov))[columns][places]
        return assembled((len(slopes), len(self.cov)), entries)

    @quiet
    def df(self, slopes: Matrix) -> np.ndarray:
        lifted, own = (slopes @ self.cov.left)[:, : len(self.shared.cov)], self.cov.own.diagonal()
        whole, noise = (slopes**2) @ own, (slopes**2) @ (own * self.own_noise)
        for run in slices(len(whole), AT_ONCE // max(lifted.shape[1], 1)):
            variances = np.abs(quadratic_forms(part := dense(lifted[run]), self.shared.cov))
            whole[run] += variances
            noise[run] += variances / self.shared.df(part)
        return np.where(noise > 0, whole / noise, np.inf)
