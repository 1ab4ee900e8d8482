"""Cells of the validity study with random effects, factors of many levels, and surfaces."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from scipy import special
from validity_cells import Claim, claim, coefficients, tau_claim

import copmodels as cm

sys.path.append(str(Path(__file__).parents[1]))
from level_samples import BETWEEN, SLOPE, SPREAD, crossed, height, levels, surface

MARGINS = {"y": "normal", "count": "poisson", "flag": "bernoulli"}
NEW = {"x": [1.0], "z": [0.0], "w": [0.0], "v": [0.0], "g": ["new"]}
NODES, WEIGHTS = special.roots_hermitenorm(41)
WEIGHTS = WEIGHTS / WEIGHTS.sum()
MEANS = {"y": np.asarray, "count": np.exp, "flag": special.expit}


def slopes_of(results, y):
    return coefficients(results, {f"{y}:x": SLOPE, f"{y}:z": 0, f"{y}:w": BETWEEN, f"{y}:v": 0})


def spreads(results, truths):
    table = results.variance_components()
    return {name: claim(truth, table.loc[name]) for name, truth in truths.items()}


def ratio_test(results, formula):
    return Claim(0, -np.inf, np.inf, results.lr_test(formula).pvalue)


def intercepts(y, groups, size, rng, spread=SPREAD):
    data = levels(rng, groups, size, spread)
    results = cm.copreg(f"{y} ~ x + z + w + v + re(g)", data, margins=MARGINS[y]).fit()
    found = slopes_of(results, y) | spreads(results, {f"{y}:sd(Intercept | g)": spread})
    new = results.get_prediction(NEW).summary_frame()[y].iloc[0]
    found["mean in a new group"] = claim(WEIGHTS @ MEANS[y](SLOPE + spread * NODES), new)
    first = data.iloc[[0]]
    seen = results.get_prediction(first, "linear").summary_frame()[y].iloc[0]
    found["predictor in a seen group"] = claim(first.eval("@SLOPE * x + @BETWEEN * w + effect").iloc[0], seen)
    found["likelihood ratio of v"] = ratio_test(results, f"{y} ~ x + z + w + re(g)")
    if y == "flag":
        chances = special.expit(data.eval("@SLOPE * x + @BETWEEN * w").to_numpy()[:, None] + spread * NODES)
        effect = results.get_margeff().loc[y, "x"]
        found["effect of x"] = claim(SLOPE * np.mean(chances * (1 - chances) @ WEIGHTS), effect)
    return found


def no_variance(groups, size, rng):
    results = cm.copreg("y ~ x + z + w + v + re(g)", levels(rng, groups, size, 0.0)).fit()
    return slopes_of(results, "y") | {"likelihood ratio of re(g)": ratio_test(results, "y ~ x + z + w + v")}


def random_slopes(y, groups, size, rng, term="(x | g)"):
    data = levels(rng, groups, size, slopes=0.5)
    results = cm.copreg(f"{y} ~ x + z + w + v + {term}", data, margins=MARGINS[y]).fit()
    truths = {f"{y}:sd(Intercept | g)": SPREAD, f"{y}:sd(x | g)": 0.5, f"{y}:cor(Intercept, x | g)": 1e-9}
    return slopes_of(results, y) | (spreads(results, truths) if "x" in term else {})


def joined(groups, size, rng):
    results = cm.copreg("y + y2 ~ x + z + w + v + re(g)", levels(rng, groups, size)).fit()
    found = slopes_of(results, "y") | tau_claim(results, 1 / 3, NEW)
    return found | spreads(results, {"cor(y:Intercept, y2:Intercept | g)": -0.6})


def crossing(rng):
    results = cm.copreg("y ~ x + w + v + re(a) + re(b)", crossed(rng, 40, 10, 200)).fit()
    truths = {"y:sd(Intercept | a)": SPREAD, "y:sd(Intercept | b)": 0.5}
    return coefficients(results, {"y:x": SLOPE, "y:w": 0, "y:v": 0}) | spreads(results, truths)


def fixed(y, groups, size, rng):
    results = cm.copreg(f"{y} ~ x + z + C(g)", levels(rng, groups, size), margins=MARGINS[y]).fit()
    truths = {f"{y}:x": SLOPE, f"{y}:z": 0} | ({"sigma(y):Intercept": 1e-9} if y == "y" else {})
    return coefficients(results, truths)


def tensor(y, rng):
    results = cm.copreg(f"{y} ~ te(x, z) + w", surface(rng, 400), margins=MARGINS[y]).fit()
    x, z = rng.uniform(size=2)
    somewhere = results.get_prediction({"x": [x], "z": [z], "w": [0.0]}, "linear").summary_frame()[y].iloc[0]
    return coefficients(results, {f"{y}:w": 0}) | {
        "surface at a random point": claim(height(x, z), somewhere)
    }


CELLS = {
    **{
        f"re, {MARGINS[y]}, {groups} groups of {size}": partial(intercepts, y, groups, size)
        for y in MARGINS
        for groups, size in ((200, 2), (40, 20), (8, 20))
    },
    "re, bernoulli, 400 groups of 2 that differ widely": partial(intercepts, "flag", 400, 2, spread=2.0),
    "re, no variance, 30 groups of 5": partial(no_variance, 30, 5),
    "re, random slopes, 20 groups of 20": partial(random_slopes, "y", 20, 20),
    "re, random slopes of counts, 40 groups of 20": partial(random_slopes, "count", 40, 20),
    "re, a random slope left out, 40 groups of 20": partial(random_slopes, "y", 40, 20, term="re(g)"),
    "re, two responses, 100 groups of 2": partial(joined, 100, 2),
    "re, two responses, 15 groups of 20": partial(joined, 15, 20),
    "re, crossed, 40 by 10 levels": crossing,
    **{
        f"many levels, {MARGINS[y]}, {groups} groups of {size}": partial(fixed, y, groups, size)
        for y in ("y", "count")
        for groups, size in ((1000, 2), (250, 20))
    },
    **{f"te, {MARGINS[y]}, 400 rows": partial(tensor, y) for y in ("y", "count")},
}
