"""A cubic spline basis whose roughness penalty is diagonal."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.linalg import null_space, solve_triangular

# Rows enough to stand for the distribution of x when the basis is chosen.
_REPRESENTATIVES = 2000


def distinct_positions(positions: np.ndarray) -> np.ndarray:
    """Return the sorted values that differ by more than rounding, which may serve as knots."""
    return np.unique(positions.round(10))


def _through(knots: np.ndarray, values: np.ndarray, cyclic: bool) -> CubicSpline:
    if cyclic:
        return CubicSpline(knots, np.vstack([values, values[:1]]), bc_type="periodic")
    return CubicSpline(knots, values, bc_type="natural")


def _knots(distinct: np.ndarray, k: int, cyclic: bool) -> np.ndarray:
    candidates = np.append(distinct, distinct[0] + 1) if cyclic else distinct
    return candidates[np.linspace(0, len(candidates) - 1, k + cyclic).round().astype(int)]


def _bending(cardinal: CubicSpline, knots: np.ndarray) -> np.ndarray:
    """Return B such that the roughness of the spline with values v at the knots is |Bv|²."""
    # The second derivative is piecewise linear, so two Gauss points a piece integrate its square.
    widths = np.diff(knots)
    nodes = knots[:-1] + widths * (0.5 + np.array([[-1], [1]]) / np.sqrt(12))
    return cardinal(nodes.ravel(), 2) * np.sqrt(np.tile(widths, 2) / 2)[:, None]


def _by_roughness(curved: np.ndarray, bending: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return columns rotated to run from smooth to rough, and their roughness."""
    _, roughness, rotation = np.linalg.svd(bending @ curved, full_matrices=False)
    curved = curved @ rotation[::-1].T
    logs = 2 * np.log(np.maximum(roughness[::-1], 1e-16 * roughness[0]))
    return curved * np.where(curved[0] < 0, -1.0, 1.0), np.exp(logs - logs.mean())


@dataclass(frozen=True, eq=False)
class SplineBasis:
    """Natural or periodic cubic splines on [0, 1], without the constant.

    Knots lie at quantiles of the distinct values and the penalty is the exact integral of the squared
    second derivative, so both follow a skewed variable. The columns are near orthonormal on the data
    and run from smooth to rough (the Demmler-Reinsch form). Unless the basis is cyclic, the first is
    the straight line, and all continue as straight lines outside the knots.

    Columns of equal roughness are fixed only up to a rotation, which differs between machines. A basis is
    therefore learned once, and saved.

    Attributes
    ----------
    values : ndarray, shape (knots, columns)
        Each column's values at the knots.
    penalty : ndarray
        Each column's roughness, scaled so that the positive ones have a geometric mean of 1.
    """

    knots: np.ndarray
    values: np.ndarray
    penalty: np.ndarray
    cyclic: bool

    @classmethod
    def learn(cls, positions: np.ndarray, distinct: np.ndarray, k: int, cyclic: bool) -> "SplineBasis":
        """Return the basis of `k` knots for data scaled to [0, 1], given their `distinct_positions`."""
        k = min(k, len(distinct))
        knots = _knots(distinct, k, cyclic)
        # Coefficients are first the spline's values at the knots.
        cardinal = _through(knots, np.eye(k), cyclic)
        sample = np.append(np.sort(positions)[:: 1 + len(positions) // _REPRESENTATIVES], knots)
        on_data = cardinal(sample) / np.sqrt(len(sample))
        line = np.empty((k, 0)) if cyclic else (knots[:, None] - sample.mean()) / sample.std()
        unpenalised = np.column_stack([np.ones(k), line])
        curved = null_space((on_data @ unpenalised).T @ on_data, rcond=0)
        curved = solve_triangular(np.linalg.qr(on_data @ curved, mode="r"), curved.T, trans="T").T
        curved, roughness = _by_roughness(curved, _bending(cardinal, knots))
        return cls(
            knots, np.column_stack([line, curved]), np.append(np.zeros(line.shape[1]), roughness), cyclic
        )

    @classmethod
    def learn_side(cls, distinct: np.ndarray, k: int) -> "SplineBasis":
        """Return one side of a surface. Its columns and the constant are orthonormal on the knots.

        Its roughness then adds up along the other side's knots, as in the tensor smooths of Wood (2006).
        """
        knots = _knots(distinct, k := min(k, len(distinct)), False)
        line = (knots - knots.mean()) / knots.std()
        curved = null_space(np.array([np.ones(k), line])) * np.sqrt(k)
        curved, roughness = _by_roughness(curved, _bending(_through(knots, np.eye(k), False), knots))
        return cls(knots, np.column_stack([line, curved]), np.append(0.0, roughness), False)

    @cached_property
    def _spline(self) -> CubicSpline:
        return _through(self.knots, self.values, self.cyclic)

    def __call__(self, positions: np.ndarray) -> np.ndarray:
        """Return the basis, a row per position."""
        if self.cyclic:
            return self._spline(positions)
        inside = np.clip(positions, self.knots[0], self.knots[-1])
        basis = self._spline(inside)
        outside = np.flatnonzero(inside != positions)
        basis[outside] += (positions - inside)[outside, None] * self._spline(inside[outside], 1)
        return basis
