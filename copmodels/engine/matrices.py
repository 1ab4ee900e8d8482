"""Symmetric matrices whose coordinates differ widely in scale, or that may be singular."""

from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, sparse

Matrix: TypeAlias = np.ndarray | sparse.csr_array
"""A matrix that is sparse if it has an axis along very many levels."""
Entries: TypeAlias = tuple[ArrayLike, ArrayLike, ArrayLike]
"""Values, with their rows and their columns, which broadcast together."""

# Eigenvalues of a matrix with a unit diagonal count as at least this.
FLATTEST = 1e-14
# From this size on, a matrix whose Cholesky factor has no smaller pivot is spared its eigenvectors.
LARGE, LEAST_PIVOT = 200, 1e-3


def assembled(shape: tuple[int, ...], *parts: Entries) -> sparse.csr_array:
    """Return the sparse matrix that is the sum of some entries."""
    flat = ([array.ravel() for array in np.broadcast_arrays(*part)] for part in parts)
    values, rows, columns = map(np.concatenate, zip(*flat))
    return sparse.csr_array((values, (rows, columns)), shape)


def dense(matrix: Matrix) -> np.ndarray:
    """Return a matrix as an array."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def _finite(matrix: np.ndarray) -> np.ndarray:
    return matrix if np.isfinite(matrix).all() else np.nan_to_num(matrix)


def spectrum(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return w and V with matrix⁻¹ = V diag(1 / w) V', whatever the scale of each coordinate."""
    scale = 1.0 / np.sqrt(np.maximum(np.abs(matrix.diagonal(0, -2, -1)), 1e-60))
    values, vectors = np.linalg.eigh(matrix * scale[..., None] * scale[..., None, :])
    return values, vectors * scale[..., None]


def regular_root(matrix: np.ndarray) -> np.ndarray | None:
    """Return the Cholesky factor of a large matrix that is plainly positive definite."""
    if len(matrix) < LARGE or not np.isfinite(matrix).all():
        return None
    root, failure = linalg.lapack.dpotrf(matrix, lower=True)
    return None if failure or np.any(np.diag(root) < LEAST_PIVOT * np.sqrt(np.diag(matrix))) else root


def positive_inverse(matrix: np.ndarray) -> np.ndarray:
    """Invert an information matrix, reflecting negative curvature and bounding flat directions."""
    if (root := regular_root(matrix)) is not None:
        lower = linalg.lapack.dpotri(root, lower=True)[0]
        return lower + np.tril(lower, -1).T
    values, vectors = spectrum(_finite(matrix))
    return (vectors / np.maximum(np.abs(values), FLATTEST)) @ vectors.T


def positive_solve(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return ``positive_inverse(matrix) @ right``."""
    root = regular_root(matrix)
    return (
        positive_inverse(matrix) @ right
        if root is None
        else linalg.cho_solve((root, True), right, False, False)
    )


def log_determinant(matrix: np.ndarray) -> float:
    """Return that of a matrix with any negative curvature reflected."""
    root = regular_root(matrix)
    return float(np.linalg.slogdet(matrix)[1] if root is None else 2 * np.log(np.diag(root)).sum())


def whitening(matrix: np.ndarray) -> np.ndarray:
    """Return W such that W' matrix W is the identity, and so W W' the inverse."""
    values, vectors = spectrum(_finite(matrix))
    return vectors / np.sqrt(np.maximum(np.abs(values), FLATTEST))[..., None, :]


def positive_root(matrix: np.ndarray) -> np.ndarray:
    """Return L such that L L' is the matrix with any negative curvature reflected."""
    if (root := regular_root(matrix)) is not None:
        return root
    values, vectors = spectrum(_finite(matrix))
    return np.linalg.inv(vectors).T * np.sqrt(np.abs(values))


def pseudo_power(matrix: np.ndarray, power: float) -> np.ndarray:
    """Return a power of a matrix of moderate scale, leaving out the directions in which it vanishes."""
    values, vectors = np.linalg.eigh(_finite(matrix))
    kept = values > 1e-12 * values.max(initial=0.0)
    return (vectors[:, kept] * values[kept] ** power) @ vectors[:, kept].T


def matching(wanted: np.ndarray, cross: np.ndarray) -> np.ndarray:
    """Return (W M⁻¹)^½, which takes scores whose cross-product is M to ones that have the `wanted` W."""
    # In coordinates where W is the identity, that is M^-½.
    whiten = whitening(wanted)
    return np.linalg.inv(whiten.T) @ pseudo_power(whiten.T @ cross @ whiten, -0.5) @ whiten.T


def quadratic_forms(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return r' matrix r for each row r."""
    return ((rows @ matrix) * rows).sum(axis=1)
