"""Data for the tests of path models."""

import numpy as np
import pandas as pd
from scipy import stats

SYSTEM = "a + b ~ x + z | c ~ a | y ~ c + b + x"
MEDIATION = "a ~ x | y ~ a + x"


def system(n=300, seed=0, df=None):
    """Return normal variables that follow SYSTEM; with `df`, normal margins joined by a t copula."""
    rng = np.random.default_rng(seed)
    e = rng.standard_normal((6, n))
    x, z = e[0], 0.4 * e[0] + e[1]
    a, b = 0.6 * x + 0.3 * z + e[2], -0.4 * x + 0.5 * z + 0.4 * e[2] + e[3]
    c = 0.7 * a + e[4]
    data = pd.DataFrame({"x": x, "z": z, "a": a, "b": b, "c": c, "y": 0.5 * c + 0.4 * b + 0.3 * x + e[5]})
    if df is None:
        return data
    scores = (data / data.std()).mul(np.sqrt(df / rng.chisquare(df, n)), axis=0)
    return scores.apply(lambda column: stats.norm.ppf(stats.t.cdf(column, df)))


def with_correlation(matrix, names, n=200):
    """Return rows whose sample correlation matrix is exactly this one."""
    noise = np.random.default_rng(0).standard_normal((n, len(names)))
    white = np.linalg.qr(noise - noise.mean(axis=0))[0] * np.sqrt(n)
    return pd.DataFrame(white @ np.linalg.cholesky(matrix).T, columns=list(names))
