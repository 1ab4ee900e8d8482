"""What a kernel misses of the long-run variance of a persistent series."""

import numpy as np

from copmodels.numerics.branches import quiet


@quiet
def kernel_shortfall(scores: np.ndarray, lags: int) -> np.ndarray:
    """Return, for each column, an AR(1)'s long-run variance over what Bartlett's kernel would find of it.

    This recolours as Andrews and Monahan (1992) do, with the autocorrelation freed of its bias (Kendall 1954).
    """
    count = len(scores)
    rho = np.nan_to_num((scores[1:] * scores[:-1]).sum(axis=0) / (scores**2).sum(axis=0))
    rho = np.clip(rho + (1 + 4 * rho) / count, 0.0, 1 - 2 / count)
    width = lags + 1
    return 1 / (1 - 2 * rho * (1 - rho**width) / (width * (1 - rho**2)))
