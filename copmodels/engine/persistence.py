"""What a kernel misses of the long-run variance of a persistent series."""

import numpy as np

from copmodels.engine.matrices import whitening


def recoloured(scores: np.ndarray, lags: int) -> np.ndarray:
    """Return the scores, stretched by what Bartlett's kernel would miss if they followed an AR(1).

    This is in the manner of Andrews and Monahan (1992), with Kendall's (1954) allowance for the bias of an
    autocorrelation. It works along the most and least persistent directions, so the basis does not matter.
    """
    count, width, whiten = len(scores), lags + 1, whitening(scores.T @ scores)
    white = scores @ whiten
    lagged = white[1:].T @ white[:-1]
    rho, directions = np.linalg.eigh((lagged + lagged.T) / 2)
    rho = np.clip(rho + (1 + 4 * rho) / count, 0.0, 1 - 2 / count)
    found = 1 - 2 * rho * (1 - rho**width) / (width * (1 - rho**2))
    return scores + white @ (directions * (found**-0.5 - 1)) @ directions.T @ np.linalg.pinv(whiten)
