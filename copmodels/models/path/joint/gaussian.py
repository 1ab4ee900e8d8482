"""Closed forms for a Gaussian copula whose correlation matrix R is the same in every row.

With z a row's normal scores and v = R⁻¹z, the slope of its log density by an entry of R is that entry of
vv′ − R⁻¹. The engine's general derivatives give the same numbers, far more slowly where variables are many.
"""

import numpy as np

from copmodels.copulas import Copula
from copmodels.copulas.unstructured import Unstructured
from copmodels.engine.components import CopulaComponent
from copmodels.engine.likelihood import Snapshot
from copmodels.engine.ranks import CORRECTION_ROWS
from copmodels.engine.terms import Rows
from copmodels.models.path.iteration import differenced, is_positive
from copmodels.models.path.joint.copula import Recursive, correlation_matrix
from copmodels.numerics.quadrature import slices
from copmodels.numerics.tails import normal_score

# The values that are held at once.
AT_ONCE = 1_000_000
MOST_STEPS, PRECISION, STEP = 60, 1e-12, 1e-5


def best_correlations(copula: Copula, cross: np.ndarray) -> tuple[np.ndarray, bool]:
    """Return the correlations that maximise the likelihood of scores with a batch of mean cross-products.

    Ranks give scores a variance under one, so this is not just their correlation. At the maximum, R is the
    model's fit to the cross-products plus RΛR, for the diagonal Λ that gives it a unit diagonal. The
    second value tells whether that was found in every sample.
    """
    fitted = copula.covariance if isinstance(copula, Recursive) else np.copy
    matrix, multipliers = fitted(cross), np.zeros(cross.shape[:2])
    # On a handful of rows the steps can run to a singular matrix. A ridge does not move their fixed point.
    first, ridge = matrix, 1 + PRECISION * np.eye(cross.shape[1])
    for _ in range(MOST_STEPS):
        gaps, before = 1 - np.diagonal(matrix, 0, 1, 2), matrix
        multipliers += np.linalg.solve(matrix**2 * ridge, gaps[..., None])[..., 0]
        target = cross + (matrix * multipliers[:, None]) @ matrix
        matrix = fitted(np.where(is_positive(target)[:, None, None], target, first))
        if is_found := bool(np.abs(matrix - before).max() < PRECISION):
            break
    spreads = np.sqrt(np.diagonal(matrix, 0, 1, 2))
    return matrix / spreads[:, None] / spreads[..., None], is_found


def _slopes(dependence: CopulaComponent, coefs: np.ndarray, dim: int) -> tuple[np.ndarray, np.ndarray]:
    """Return R, and the slopes of its upper entries by the copula's coefficients."""
    own, (a, b), copula = coefs[dependence.block], np.triu_indices(dim, 1), dependence.copula

    def params(batch: np.ndarray) -> list[np.ndarray]:
        return [p.parameter.from_predictor(column) for p, column in zip(dependence.predictors, batch.T)]

    if isinstance(copula, Recursive) or not isinstance(copula, Unstructured):
        slopes = differenced(
            lambda batch: correlation_matrix(copula, dim, params(batch))[:, a, b],
            own,
            AT_ONCE // dim**2,
            STEP,
        )
        return correlation_matrix(copula, dim, params(own[None]))[0], slopes
    # A partial correlation moves one row of R's factor, so one for each row is differenced at once.
    moves = STEP * (a == np.arange(dim)[:, None])
    factors = copula.factor(*params(own + np.vstack([moves, -moves, 0 * moves[:1]])))
    changes = (factors[:dim] - factors[dim:-1])[a, b] @ factors[-1].T / (2 * STEP)
    slopes = changes[:, a].T * (b[:, None] == b) + changes[:, b].T * (a[:, None] == b)
    return factors[-1] @ factors[-1].T, slopes


def hessian_at_maximum(dependence: CopulaComponent, coefs: np.ndarray, cross: np.ndarray) -> np.ndarray:
    """Return the mean Hessian of a copula that leaves no path out, at its fit to some cross-products."""
    (matrix, slopes), (a, b) = _slopes(dependence, coefs, len(cross)), np.triu_indices(len(cross), 1)
    precision = np.linalg.inv(matrix)
    pulled = precision @ cross @ precision - 0.5 * precision
    half = precision[a][:, a] * pulled[b][:, b] + precision[b][:, b] * pulled[a][:, a]
    half += (crossed := precision[a][:, b] * pulled[b][:, a]) + crossed.T
    return -slopes.T @ half @ slopes


def _ranks_pull(z: np.ndarray, v: np.ndarray, weights: np.ndarray, rows: Rows) -> np.ndarray:
    """Return, for each row, the sum of v over the `rows` that it moves up in z, times that move."""
    order, moves = np.argsort(z[rows]), weights[rows] / weights[rows].sum() * np.exp(0.5 * z[rows] ** 2)
    above = np.zeros((len(v), len(order) + 1))
    np.cumsum((v[:, rows] * moves).take(order[::-1], axis=1), axis=1, out=above[:, -2::-1])
    # A tied row raises the other's average rank by a half.
    first, last = (np.searchsorted(z[rows][order], z, side) for side in ("left", "right"))
    pull = np.sqrt(np.pi / 2) * (above.take(first, axis=1) + above.take(last, axis=1))
    return pull - (pull @ weights / weights.sum())[:, None]


def gaussian_scores(at: Snapshot, out: np.ndarray) -> None:
    """Write each row's score of the copula into `out`, with what it adds by shifting the others' ranks."""
    z = np.vstack([np.asarray(normal_score(span.upper)) for span in at.spans])
    dim, some = len(z), at.likelihood.representative_rows(at.data, CORRECTION_ROWS)
    matrix, slopes = _slopes(at.likelihood.dependence, at.coefs[0], dim)
    precision, (a, b), ranked = np.linalg.inv(matrix), np.triu_indices(dim, 1), at.ranks
    v, halves = precision @ z, np.empty((dim, *z.shape))
    for j, half in enumerate(halves):
        half[:] = 0.5 * z[j] * v + (_ranks_pull(z[j], v, at.data.row_weights, some) if j in ranked else 0.0)
    for rows in slices(z.shape[1], max(AT_ONCE // dim**2, 1)):
        half = np.tensordot(precision, halves[..., rows], 1)
        out[rows] = (slopes.T @ (half[a, b] + half[b, a] - precision[a, b, None])).T
