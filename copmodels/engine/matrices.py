"""Symmetric matrices whose coordinates differ widely in scale, or that may be singular."""

import numpy as np

# Eigenvalues of a matrix with a unit diagonal count as at least this.
FLATTEST = 1e-14


def spectrum(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return w and V with matrix⁻¹ = V diag(1 / w) V', whatever the scale of each coordinate."""
    scale = 1.0 / np.sqrt(np.maximum(np.abs(np.diagonal(matrix, axis1=-2, axis2=-1)), 1e-60))
    values, vectors = np.linalg.eigh(matrix * scale[..., None] * scale[..., None, :])
    return values, vectors * scale[..., None]


def positive_inverse(matrix: np.ndarray) -> np.ndarray:
    """Invert an information matrix, reflecting negative curvature and bounding flat directions."""
    values, vectors = spectrum(np.nan_to_num(matrix))
    return (vectors / np.maximum(np.abs(values), FLATTEST)) @ vectors.T


def whitening(matrix: np.ndarray) -> np.ndarray:
    """Return W such that W' matrix W is the identity, and so W W' the inverse."""
    values, vectors = spectrum(np.nan_to_num(matrix))
    return vectors / np.sqrt(np.maximum(np.abs(values), FLATTEST))[..., None, :]


def positive_root(matrix: np.ndarray) -> np.ndarray:
    """Return L such that L L' is the matrix with any negative curvature reflected."""
    values, vectors = spectrum(np.nan_to_num(matrix))
    return np.linalg.inv(vectors).T * np.sqrt(np.abs(values))


def pseudo_power(matrix: np.ndarray, power: float) -> np.ndarray:
    """Return a power of a matrix of moderate scale, leaving out the directions in which it vanishes."""
    values, vectors = np.linalg.eigh(np.nan_to_num(matrix))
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
