"""Samples whose rows have levels, with random or fixed effects."""

import numpy as np
import pandas as pd
from scipy import special

SLOPE, BETWEEN, SPREAD = 0.5, 0.4, 0.8


def levels(rng, groups, size, spread=SPREAD, slopes=0.0):
    """Draw x within the groups and w between them, each with an effect, and z and v, which have none.

    The responses are y (normal), count and flag, and y2, whose errors and effects go with those of y.
    """
    g = np.repeat(np.arange(groups), size)
    x, z, noise, other = rng.normal(size=(4, len(g)))
    w, v, effect, second, slope = rng.normal(size=(5, groups))[:, g]
    eta = SLOPE * x + BETWEEN * w + spread * effect + slopes * slope * x
    return pd.DataFrame(
        {"g": g, "x": x, "z": z, "w": w, "v": v, "effect": spread * effect, "y": eta + noise}
        | {"count": rng.poisson(np.exp(eta)), "flag": 1 * (rng.uniform(size=len(g)) < special.expit(eta))}
        | {"y2": x + spread * (-0.6 * effect + 0.8 * second) + 0.5 * noise + np.sqrt(0.75) * other}
    )


def crossed(rng, first, second, rows):
    """Draw a normal response with effects of two groupings that cross."""
    a, b, x = rng.integers(first, size=rows), rng.integers(second, size=rows), rng.normal(size=rows)
    (one, w), (two, v) = rng.normal(size=(2, first))[:, a], rng.normal(size=(2, second))[:, b]
    y = SLOPE * x + SPREAD * one + 0.5 * two + rng.normal(size=rows)
    return pd.DataFrame({"a": a, "b": b, "x": x, "w": w, "v": v, "y": y})


def height(x, z):
    """Return a surface that is no sum of two curves."""
    return np.sin(3 * x) * (1 + z) + z**2


def surface(rng, rows):
    x, z = rng.uniform(size=(2, rows))
    eta = height(x, z)
    return pd.DataFrame(
        {"x": x, "z": z, "w": rng.normal(size=rows), "y": eta + 0.4 * rng.normal(size=rows)}
        | {"count": rng.poisson(np.exp(eta))}
    )
