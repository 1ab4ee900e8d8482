"""Exact quantile regression for a batch of samples, by a primal-dual interior-point method."""

import numpy as np


def _longest_step(pairs: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    shrink = np.max([(-change / value).max(axis=1, keepdims=True) for value, change in pairs], axis=0)
    return 0.9999 / np.maximum(shrink, 0.9999)


def quantile_regression(
    y: np.ndarray, design: np.ndarray, q: float, weights: np.ndarray, penalty: np.ndarray
) -> np.ndarray:
    """Minimise Σ weight · check(y - design · b) + b' penalty b / 2.

    Parameters
    ----------
    y, weights : ndarray, shape (batch, n)
        The weighted responses should be of about unit spread.
    design : ndarray, shape (n, k)
    q : float
        The quantile level.
    penalty : ndarray, shape (k, k)

    Returns
    -------
    ndarray, shape (batch, k)
    """

    def gram(row_weights: np.ndarray) -> np.ndarray:
        matrix = np.stack([design.T @ (design * row[:, None]) for row in row_weights]) + penalty
        # A flat optimum, or a level that a resample left out, makes the matrix singular.
        return matrix + 1e-14 * np.trace(matrix, axis1=1, axis2=2)[:, None, None] * np.eye(len(penalty))

    y, weights = np.broadcast_arrays(y, weights)
    result = np.linalg.solve(gram(weights**2), ((weights**2 * y) @ design)[..., None])[..., 0]
    active, w, y, coefs = np.arange(len(y)), weights, weights * y, result.copy()
    residual = y - w * (coefs @ design.T)
    pad = np.abs(residual).mean(axis=1, keepdims=True) + 1e-12
    over, under, dual = np.maximum(residual, 0) + pad, np.maximum(-residual, 0) + pad, np.full(y.shape, 1 - q)
    slack = 1.0 - dual
    for _ in range(100):
        scaling = 1.0 / (over / slack + under / dual)
        matrix, misfit = gram(scaling * w * w), y - w * (coefs @ design.T) - over + under
        gap = (over * slack + under * dual).mean(axis=1, keepdims=True)
        want_over, want_under = -over * slack, -under * dual
        for corrected in (False, True):
            target = misfit - want_over / slack + want_under / dual
            pull = (w * (scaling * target + dual + q - 1)) @ design - coefs @ penalty
            d_coefs = np.linalg.solve(matrix, pull[..., None])[..., 0]
            d_dual = scaling * (target - w * (d_coefs @ design.T))
            d_over, d_under = (want_over + over * d_dual) / slack, (want_under - under * d_dual) / dual
            step = _longest_step([(over, d_over), (under, d_under), (dual, d_dual), (slack, -d_dual)])
            if not corrected:
                centre = 0.5 * gap * (1.0 - step) ** 2
                want_over = want_over + centre + step * d_over * d_dual
                want_under = want_under + centre - step * d_under * d_dual
        coefs, over, under = coefs + step * d_coefs, over + step * d_over, under + step * d_under
        dual, slack = dual + step * d_dual, slack - step * d_dual
        result[active] = coefs
        keep = (over * slack + under * dual).mean(axis=1) > 1e-13
        if not keep.any():
            break
        active, w, y, coefs, over, under, dual, slack = (
            array[keep] for array in (active, w, y, coefs, over, under, dual, slack)
        )
    return result
