"""Cells of the validity study for treatment effects, mediation and other averages.

Each truth is that of the population, from a large sample of potential outcomes or in closed form.
"""

from functools import cache, partial

import numpy as np
import pandas as pd
from scipy import special, stats
from validity_cells import claim, clustered_rows, independent, scores

import copmodels as cm

POPULATION = 1_000_000
OUTCOMES = {
    "normal": lambda index, error: index + error,
    "probit": lambda index, error: 1.0 * (index + error > 0),
    "gamma": lambda index, error: np.exp(index / 2) * -special.log_ndtr(-error),
    "poisson": lambda index, error: stats.poisson.ppf(special.ndtr(error), np.exp(index / 2)),
}


def potential(margin, rho, strength, draw, rng):
    """Return a sample with both potential outcomes. The effect and the chance of treatment grow with x."""
    x, z, (first, error) = draw(rng), draw(rng), scores(rng, draw, rho)
    d = 1 * (0.5 * x + strength * z + first > 0)
    y0, y1 = (OUTCOMES[margin](0.4 * x + t * (0.6 + 0.8 * x), error) for t in (0, 1))
    return pd.DataFrame({"x": x, "z": z, "d": d, "y0": y0, "y1": y1, "y": np.where(d, y1, y0)})


@cache
def true_effects(margin, rho, strength):
    everyone = potential(margin, rho, strength, independent(POPULATION), np.random.default_rng(0))
    gain, means = everyone.y1 - everyone.y0, everyone[["y0", "y1"]].mean()
    return {
        "ate": gain.mean(),
        "att": gain[everyone.d == 1].mean(),
        "ratio": means.y1 / means.y0,
        "mean": means.y1,
    }


def treated(margin, n, rng, rho=0.5, strength=1.0, clusters=0, weighted=False):
    draw, options = independent(n), {}
    if clusters:
        groups, draw = clustered_rows(clusters, rng)
        options = {"cov_type": "cluster", "cov_kwds": {"groups": groups}}
    data, truth, weights = (
        potential(margin, rho, strength, draw, rng),
        true_effects(margin, rho, strength),
        None,
    )
    if weighted:
        chances = special.expit(0.7 * data.x)
        data = data.assign(w=1 / chances)[rng.uniform(size=n) < chances]
        weights = "w"
    formula, margins = ("d ~ x + z | y ~ d * x", ["probit", margin]) if rho else ("y ~ d * x", margin)
    results = cm.copreg(formula, data, margins=margins, sample_weights=weights).fit(**options)
    found = {
        kind: claim(truth[kind], results.treatment_effect("d", kind=kind).iloc[0]) for kind in ("ate", "att")
    }
    found["mean if treated"] = claim(truth["mean"], results.average_prediction(set={"d": 1}).loc["y"])
    if margin != "normal":
        found["ratio"] = claim(truth["ratio"], results.treatment_effect("d", scale="ratio").iloc[0])
    return found


def switching(n, rng):
    """The Roy model, in which those who gain more are more often treated."""
    x, z, first, noise0, noise1 = rng.standard_normal((5, n))
    d = 1 * (0.5 * x + z + first > 0)
    y = np.where(d, 1 + x + 0.6 * first + 0.8 * noise1, 0.5 * x - 0.3 * first + noise0)
    results = cm.copreg(
        "d ~ x + z | switching(y, d) ~ x", {"x": x, "z": z, "d": d, "y": y}, margins={"d": "probit"}
    ).fit()
    # The gain's covariance with the index, over the index's deviation, times the mean of a half normal.
    sorting = (0.5 * 0.5 + 0.9) / 1.5 * np.sqrt(2 / np.pi)
    truths = {"ate": 1, "att": 1 + sorting, "atu": 1 - sorting}
    return {
        kind: claim(truth, results.treatment_effect("d", kind=kind).iloc[0]) for kind, truth in truths.items()
    }


def selected(n, rng):
    """Heckman's model, with a randomised treatment of effect 0.5."""
    (x, z), (first, error), t = (
        rng.standard_normal((2, n)),
        scores(rng, independent(n)),
        rng.integers(2, size=n),
    )
    s = 1 * (0.5 * x + z + first > 0)
    data = {"x": x, "z": z, "t": t, "s": s, "y": np.where(s, 0.5 * t + x + error, np.nan)}
    results = cm.copreg("s ~ x + z | selected(y, s == 1) ~ t + x", data, margins={"s": "probit"}).fit()
    seen = 0.25 + (0.5 + 0.5) / 1.5 * np.sqrt(2 / np.pi)
    return {
        "ate": claim(0.5, results.treatment_effect("t").iloc[0]),
        "mean of everyone": claim(0.25, results.average_prediction().loc["y"]),
        "mean of the selected": claim(seen, results.average_prediction(which="observed", by="s").loc["y", 1]),
    }


def mediated(margin, n, first, second, rng, tau=None):
    """t moves m by `first`, and m moves y's index by `second`. With `tau`, their errors are so dependent."""
    x, t, rho = rng.standard_normal(n), rng.integers(2, size=n), np.sin(np.pi / 2 * (tau or 0))
    own, error = scores(rng, independent(n), rho)
    m = first * t + 0.4 * x + own
    data = {"x": x, "t": t, "m": m, "y": OUTCOMES[margin](0.3 * t + second * m + 0.2 * x, error)}
    spread = np.sqrt(1 + second**2 + 2 * rho * second + (0.4 * second + 0.2) ** 2)

    def mean(direct, indirect):
        index = 0.3 * direct + second * first * indirect
        return index if margin == "normal" else special.ndtr(index / spread)

    total, through = mean(1, 1) - mean(0, 0), (mean(1, 1) - mean(1, 0) + mean(0, 1) - mean(0, 0)) / 2
    model = cm.copreg("m ~ t + x | y ~ t + m + x", data, margins=["normal", margin], copula="independence")
    table = model.fit().mediation("t", "m", "y", tau=tau)
    truths = {"mediated": through, "direct": total - through, "total": total}
    return {name: claim(truth, table.loc[name]) for name, truth in truths.items()}


def weak_paths(n, first, second, rng):
    """t moves m by `first`, and by as much again where w is 1. m moves y by `second`."""
    t, w = rng.integers(2, size=(2, n))
    m = first * t * (1 + w) + rng.standard_normal(n)
    data = {"t": t, "w": w, "m": m, "y": 0.2 * t + second * m + rng.standard_normal(n)}
    results = cm.pathmodel("m ~ t * w | y ~ t + m", data, margins="normal").fit()
    effects = results.effect_intervals(standardized=False, at={"w": 1})
    return {
        "mediated": claim(2 * first * second, effects.loc["t", "mediated", 1]),
        "index": claim(first * second, results.moderated_mediation(standardized=False).iloc[0]),
    }


def loss(n, rng):
    """The mean of the product of two lognormal amounts."""
    x = rng.standard_normal(n)
    first, second = np.exp(0.3 * x + 0.6 * np.array(scores(rng, independent(n))))
    results = cm.copreg("a + b ~ x", {"x": x, "a": first, "b": second}, margins="lognormal").fit()
    found = results.expect(lambda y: y["a"] * y["b"], {"x": [1.0]}).iloc[0]
    return {"expected product": claim(np.exp(0.6 + 0.36 * 1.5), found)}


CELLS = {
    **{f"effects, endogenous, {margin}, 500 rows": partial(treated, margin, 500) for margin in OUTCOMES},
    **{f"effects, exogenous, {m}, 100 rows": partial(treated, m, 100, rho=0) for m in ("normal", "probit")},
    "effects, a weak instrument": partial(treated, "normal", 300, strength=0.15),
    "effects, 15 unequal clusters": partial(treated, "normal", 0, rho=0, clusters=15),
    "effects, sampling weights": partial(treated, "normal", 800, weighted=True),
    "effects, switching, 500 rows": partial(switching, 500),
    "effects, selection, 500 rows": partial(selected, 500),
    **{f"effects, mediation, normal, {n} rows": partial(mediated, "normal", n, 0.6, 0.5) for n in (50, 300)},
    "effects, mediation, probit, 300 rows": partial(mediated, "probit", 300, 0.6, 0.5),
    "effects, mediation, no first step": partial(mediated, "normal", 200, 0.0, 0.5),
    "effects, mediation, weak paths": partial(mediated, "normal", 300, 0.15, 0.08),
    "effects, weak paths of a path model": partial(weak_paths, 300, 0.15, 0.08),
    "effects, mediation, at the true tau": partial(mediated, "probit", 300, 0.6, 0.5, tau=0.25),
    "effects, an expected loss, 100 rows": partial(loss, 100),
}
