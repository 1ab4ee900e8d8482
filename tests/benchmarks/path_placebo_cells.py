"""The validity study's path models whose variables act by their own numbers, and not by normal scores.

Each claim is a test of a true null.
"""

from functools import partial

import numpy as np
from path_cells import as_test

import copmodels as cm

MEDIATION = "m ~ x | y ~ m + x"


def full_mediation(kind, margins, rng, n=400):
    x, (first, second) = rng.integers(2, size=n), rng.standard_normal((2, n))
    m = {
        "binary": 1 * (x - 0.5 + first > 0),
        "count": rng.poisson(np.exp(x - 0.3)),
        "skewed": np.exp(0.8 * x + first) / 2,
    }[kind]
    results = cm.pathmodel(MEDIATION, {"x": x, "m": m, "y": 0.7 * m + second}, margins=margins).fit()
    return {"direct": as_test(0, results.pvalues["y:x"])}


def skewed_confounder(rng, n=400):
    z, (first, second) = rng.lognormal(size=n), rng.standard_normal((2, n))
    results = cm.pathmodel("y ~ x + z", {"z": z, "x": z + first, "y": z + second}).fit()
    return {"y:x": as_test(0, results.pvalues["y:x"])}


def skewed_errors(rng, n=400):
    x, (w, error) = rng.integers(2, size=n), rng.standard_normal((2, n))
    m = 0.8 * x + 0.8 * w + rng.exponential(size=n)
    results = cm.pathmodel("m ~ x * w | y ~ m + x + w", {"x": x, "w": w, "m": m, "y": 0.5 * m + error}).fit()
    return {name: as_test(0, results.pvalues[name]) for name in ("m:x:w", "y:x")}


def unequal_spreads(shape, rng, n=400):
    """The mediator's spread is twice as large in one group, and all slopes are the same."""
    (x, g), (first, second) = rng.integers(2, size=(2, n)), rng.standard_normal((2, n))
    m = 0.8 * x + first * (1 + g)
    data = {"x": x, "g": g, "m": shape(m), "y": shape(0.5 * m + second)}
    results = cm.pathmodel(MEDIATION, data, by="g", margins={"m": "empirical"}).fit()
    return {f"equal {name}": as_test(0, results.equality_test(name).pvalue) for name in ("y:m", "m:x")}


SHAPES = {"skewed": np.exp, "Likert": partial(np.digitize, bins=[-1, 0, 0.7, 1.5])}
CELLS = {
    **{
        f"paths, placebo, an observed {kind} mediator, {margins}": partial(full_mediation, kind, margins)
        for kind, margins in (
            ("binary", "normal"),
            ("binary", "empirical"),
            ("count", "empirical"),
            ("skewed", "empirical"),
        )
    },
    "paths, placebo, a skewed confounder": skewed_confounder,
    "paths, placebo, additive with skewed errors": skewed_errors,
    **{f"paths, placebo, unequal spreads, {name}": partial(unequal_spreads, f) for name, f in SHAPES.items()},
}
