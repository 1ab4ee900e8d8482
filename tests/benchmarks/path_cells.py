"""The validity study's path models with covariates, products, thresholds, gaps, groups and surveys.

A treatment x acts on y through m, and w moderates one of those arrows, or neither. Effects are judged in
the unit of y's score given the covariates, which is what ``standardized=False`` gives.
"""

from functools import partial

import numpy as np
import pandas as pd
from scipy import special
from validity_cells import Claim, claim, clustered_rows, independent

import copmodels as cm

A, B, DIRECT, MAIN = 0.5, 0.4, 0.2, 0.4
SHAPES = {
    "normal": lambda score: score,
    "skewed": np.exp,
    "Likert": lambda score: np.digitize(score, [-0.5, 0.3, 1.0, 1.8]),
    "binary": lambda score: 1 * (score > 0.6),
    "zero-inflated": lambda score: np.maximum(np.exp(score) - 1, 0),
}
# y's score has this spread given the covariates, where m's arrow is not moderated.
UNIT = np.hypot(1, B)


def trial(n, shape, rng, first=0.0, second=0.0, draw=None):
    """Return rows in which w moderates the first or the second arrow by so much."""
    draw = draw or independent(n)
    x, w = rng.integers(2, size=n), draw(rng)
    m = (A + first * w) * x + MAIN * w + draw(rng)
    y = (B + second * w) * m + DIRECT * x + MAIN * w + draw(rng)
    return pd.DataFrame({"x": x, "w": w, "m": SHAPES[shape](m), "y": SHAPES[shape](y)})


def mediation_claims(results):
    effects = results.effect_intervals(standardized=False).loc["x"]
    return {
        name: claim(truth / UNIT, effects.loc[name])
        for name, truth in (("mediated", A * B), ("direct", DIRECT))
    }


def as_test(truth, pvalue):
    return Claim(truth, -np.inf, np.inf, pvalue)


def first_stage(n, shape, size, rng):
    data = trial(n, shape, rng, first=size)
    results = cm.pathmodel("m ~ x * w | y ~ m + x + w", data).fit()
    along = results.effect_intervals(standardized=False, at={"w": [-1, 1]}).loc["x", "mediated"]
    index = results.moderated_mediation(standardized=False).iloc[0]
    return mediation_claims(results) | {
        **{f"mediated at w = {w}": claim((A + size * w) * B / UNIT, along.loc[w]) for w in (-1, 1)},
        "index of moderated mediation": claim(size * B / UNIT, index),
        "moderation": as_test(size, results.pvalues["m:x:w"]),
    }


def second_stage(n, shape, size, rng):
    results = cm.pathmodel("m ~ x + w | y ~ m * w + x", trial(n, shape, rng, second=size)).fit()
    # The products with w add to what the covariates leave of y, for a standard normal w.
    unit = np.sqrt(1 + B**2 + size**2 * (1 + A**2 / 4 + 2 * MAIN**2))
    along = results.effect_intervals(standardized=False, at={"w": [-1, 1]}).loc["x", "mediated"]
    return {
        **{f"mediated at w = {w}": claim(A * (B + size * w) / unit, along.loc[w]) for w in (-1, 1)},
        "moderation": as_test(size, results.pvalues["y:m:w"]),
    }


def against_least_squares(size, rng, n=300):
    """The treatment has no main effect, so that without moderation there is none on y's own scale either."""
    x, (w, error) = rng.integers(2, size=n), rng.standard_normal((2, n))
    results = cm.pathmodel(
        "y ~ x * w", {"x": x, "w": w, "y": np.exp((MAIN + size * (x - 0.5)) * w + error)}
    ).fit("HC2")
    fits = {"moderation": results, "moderation by least squares": results.least_squares}
    return {name: as_test(size, fit.pvalues["y:x:w"]) for name, fit in fits.items()}


def written_product(shape, rng, n=300):
    """Two correlated measurements far from zero, whose product has no effect."""
    a, b = 3 + np.array([[1, 0], [0.4, 0.9]]) @ rng.standard_normal((2, n))
    data = {"a": a, "b": b, "y": SHAPES[shape](0.5 * (a + b - 6) + rng.standard_normal(n))}
    return {"I(a * b)": as_test(0, cm.pathmodel("y ~ a + b + I(a * b)", data).fit().pvalues["y:I(a * b)"])}


def items(n, shape, rng):
    """A chain of items, with no covariate. Its paths are one half."""
    x, first, second = rng.standard_normal((3, n))
    m = 0.5 * x + 0.75**0.5 * first
    data = pd.DataFrame({"x": x, "m": m, "y": 0.5 * m + 0.75**0.5 * second}).apply(SHAPES[shape])
    results = cm.pathmodel("m ~ x | y ~ m", data).fit()
    return {
        "y:m": claim(0.5, results.summary_frame().loc["y:m"]),
        "mediated": claim(0.25, results.effect_intervals().loc["x", "mediated"]),
        "test of fit": as_test(0, results.fit_indices()["pvalue"]),
    }


def gaps(shape, lacking, rng, n=500):
    """About a third of the rows lack one response, mostly where the other is high."""
    data = trial(n, shape, rng)
    ranks = data["y" if lacking == "m" else "m"].rank(pct=True)
    data[lacking] = data[lacking].mask(rng.random(n) < special.expit(5 * (ranks - 0.7)))
    margins = "normal" if shape == "normal" else "empirical"
    results = cm.pathmodel("m ~ x + w | y ~ m + x + w", data, margins=margins, missing="available").fit()
    found = mediation_claims(results)
    return (
        {name: one._replace(truth=one.truth * UNIT) for name, one in found.items()}
        if shape == "normal"
        else found
    )


def parallel(shape, rng, n=300):
    """Two mediators with different regressors, whose residuals are uncorrelated."""
    data = trial(n, shape, rng)
    data["k"] = SHAPES[shape](A * data["x"] + rng.standard_normal(n))
    apart, linked = (
        cm.pathmodel(f"m ~ x + w | k ~ x | y ~ m + k + x + w{more}", data).fit() for more in ("", " | m ~~ k")
    )
    return {
        "residual correlation": claim(0, linked.summary_frame().loc["corr(m,k)"]),
        "test of fit": as_test(0, apart.fit_indices()["pvalue"]),
    }


def groups(shape, rng, n=450):
    data = trial(n, shape, rng).assign(g=np.arange(n) % 3)
    results = cm.pathmodel("m ~ x + w | y ~ m + x + w", data, by="g").fit()
    return {
        f"equal {name}": as_test(0, results.equality_test(name).pvalue) for name in ("y:m", "x -> m -> y")
    }


def clustered(shape, cov_type, rng, count=30):
    units, draw = clustered_rows(count, rng)
    design = {"groups": units} | ({"strata": units % 5} if cov_type == "survey" else {})
    weights = rng.uniform(1, 3, len(units)) if cov_type == "survey" else None
    model = cm.pathmodel(
        "m ~ x + w | y ~ m + x + w", trial(len(units), shape, rng, draw=draw), sample_weights=weights
    )
    results = model.fit(cov_type, cov_kwds=design)
    return mediation_claims(results) | {
        "m:w": claim(MAIN, results.coefficients(standardized=False).loc["m:w"])
    }


CELLS = {
    **{
        f"paths, {stage.__name__.replace('_', ' ')} moderated by {size}, {shape}, {n} rows": partial(
            stage, n, shape, size
        )
        for stage, size in ((first_stage, 0), (first_stage, 0.3), (second_stage, 0), (second_stage, 0.15))
        for shape, n in (("skewed", 60), ("skewed", 300), ("Likert", 100), ("Likert", 300), ("binary", 400))
    },
    **{
        f"paths, a written product, {shape}": partial(written_product, shape)
        for shape in ("normal", "skewed")
    },
    **{
        f"paths, {shape} items, {n} rows": partial(items, n, shape)
        for shape, n in (("Likert", 100), ("Likert", 2000), ("zero-inflated", 500))
    },
    **{
        f"paths, {shape} responses with gaps in {lacking}": partial(gaps, shape, lacking)
        for shape in ("normal", "skewed", "Likert")
        for lacking in "my"
    },
    **{f"paths, parallel {shape} mediators": partial(parallel, shape) for shape in ("skewed", "Likert")},
    **{f"paths, three groups, {shape}": partial(groups, shape) for shape in ("skewed", "Likert")},
    **{
        f"paths, skewed, moderated by {size}, beside least squares": partial(against_least_squares, size)
        for size in (0, 0.3)
    },
    "paths, skewed, 30 unequal clusters": partial(clustered, "skewed", "cluster"),
    "paths, Likert, a survey of 30 units": partial(clustered, "Likert", "survey"),
}
