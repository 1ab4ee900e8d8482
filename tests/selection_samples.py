"""Samples in which some rows lack responses, drawn without the package."""

import numpy as np
import pandas as pd
from scipy import special, stats

import copmodels as cm

PROBIT = cm.margins.get("bernoulli", link="probit")
HECKMAN = "s ~ x + z | selected(y, s == 1) ~ x"
ROY = "s ~ x + z | switching(y, s) ~ x"


def errors(rng, n, *correlations):
    """Return normal errors, each correlated so with the first and otherwise independent."""
    first = rng.normal(size=n)
    return [first, *(r * first + np.sqrt(1 - r**2) * rng.normal(size=n) for r in correlations)]


def heckman(rng, n, rho=0.5, outcome="normal"):
    """Return a sample whose y, of slope 0.5 on its link, is seen where s is 1. `whole` is y in every row."""
    x, z = rng.normal(size=(2, n))
    e, u = errors(rng, n, rho)
    s = (0.3 + 0.5 * x + z + e > 0).astype(int)
    whole = {
        "normal": lambda: 1 + 0.5 * x + u,
        "binary": lambda: 1.0 * (0.5 * x + u > 0),
        "poisson": lambda: stats.poisson.ppf(special.ndtr(u), np.exp(1 + 0.5 * x)),
        "gamma": lambda: stats.gamma.ppf(special.ndtr(u), 2, scale=np.exp(1 + 0.5 * x) / 2),
    }[outcome]()
    return pd.DataFrame({"x": x, "z": z, "s": s, "y": np.where(s == 1, whole, np.nan), "whole": whole})


def roy(rng, n):
    """Return a sample with an outcome in each regime of s, whose correlations with it are -0.3 and 0.6."""
    x, z = rng.normal(size=(2, n))
    e, u0, u1 = errors(rng, n, -0.3, 0.6)
    s = (0.5 * x + z + e > 0).astype(int)
    return pd.DataFrame({"x": x, "z": z, "s": s, "y": np.where(s == 1, 2 + x + 1.5 * u1, 1 + 0.5 * x + u0)})


def treated_and_selected(rng, n, binary=False):
    """Return a sample with an endogenous treatment d, of effect 1, whose y is seen where s is 1."""
    x, z, w = rng.normal(size=(3, n))
    e, v, u = rng.multivariate_normal(np.zeros(3), [[1, 0.3, 0.5], [0.3, 1, -0.4], [0.5, -0.4, 1]], n).T
    d = (w + 0.3 * x + v > 0).astype(int)
    s = (0.3 + z + 0.4 * d + e > 0).astype(int)
    y = -0.5 + d + 0.5 * x + u
    return pd.DataFrame(
        {"x": x, "z": z, "w": w, "d": d, "s": s, "y": np.where(s, y > 0 if binary else y, np.nan)}
    )


def dropouts(rng, n, count=2):
    """Return y1, y2, ..., of mean x, in which each later one is missing more often where y1 is high."""
    x = rng.normal(size=n)
    y = x[:, None] + rng.multivariate_normal(np.zeros(count), 0.4 * np.eye(count) + 0.6, n)
    y[:, 1:][rng.uniform(size=(n, count - 1)) < special.expit(1.5 * (y[:, :1] - x[:, None]) - 1)] = np.nan
    return pd.DataFrame(y, columns=[f"y{j + 1}" for j in range(count)]).assign(x=x)
