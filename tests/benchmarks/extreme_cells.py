"""Cells of the validity study for return levels, joint return periods and tail risk."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import special, stats
from validity_cells import Claim, claim, coefficients

import copmodels as cm

ROW = pd.DataFrame(index=[0])


def levels(results, law, new=None):
    table = results.return_level([10, 100], new)
    return {f"level of {period:g}": claim(law.isf(1 / period), row) for (*_, period), row in table.iterrows()}


def maxima(margin, law, rng, n=40):
    results = cm.copreg("y ~ 1", {"y": law.rvs(n, rng)}, margins=margin).fit()
    shortfall = results.get_prediction(ROW, "es", 0.95).summary_frame()["y"].iloc[0]
    return levels(results, law) | {"es": claim(law.expect(lb=law.isf(0.05), conditional=True), shortfall)}


def rising_maxima(rng, n=40):
    year, law = np.linspace(-1, 0, n), stats.genextreme(-0.1)
    results = cm.copreg("y ~ year", {"y": year + law.rvs(n, rng), "year": year}, margins="gev").fit()
    return levels(results, law, {"year": [0.0]}) | coefficients(results, {"y:year": 1.0})


def joint_maxima(rng, n=40):
    law, copula = stats.genextreme(-0.1), cm.copulas.get("husler_reiss")
    data = pd.DataFrame(law.ppf(copula.rvs(1.5, size=n, rng=rng)), columns=["a", "b"])
    results = cm.copreg("a + b ~ 1", data, margins="gev", copula="husler_reiss").fit()
    limits, neither = dict.fromkeys("ab", law.ppf(0.95)), copula.cdf([0.95, 0.95], 1.5)
    truths = {"and": 1 / (neither - 0.9), "or": 1 / (1 - neither)}
    return {
        f"period, {kind}": claim(truth, results.return_period(limits, kind=kind).iloc[0])
        for kind, truth in truths.items()
    }


def tail_risk(rng, n=500, q=0.025):
    law = stats.t(5)
    results = cm.copreg("y ~ 1", {"y": law.rvs(n, rng)}, margins="skew_t").fit()
    shortfall = -law.pdf(law.ppf(q)) * (5 + law.ppf(q) ** 2) / 4 / q
    found = {"es": claim(shortfall, results.get_prediction(ROW, "es", q).summary_frame()["y"].iloc[0])}
    return found | coefficients(results, {"skew(y):Intercept": 0})


def backtests(rng, n=500, q=0.05):
    exact = {"y": special.ndtri(np.linspace(0, 1, 20_002)[1:-1])}
    row = cm.copreg("y ~ 1", exact).fit().backtest({"y": rng.standard_normal(n)}, q).iloc[0]
    return {name: Claim(0, -np.inf, np.inf, row[f"{name}_pvalue"]) for name in ("kupiec", "christoffersen")}


CELLS = {
    **{f"40 maxima, xi {xi}": partial(maxima, "gev", stats.genextreme(-xi)) for xi in (-0.2, 0.0, 0.2)},
    "40 maxima, Pearson III": partial(maxima, "pearson3", stats.pearson3(0.7)),
    "40 maxima with a trend": rising_maxima,
    "40 maxima of two responses": joint_maxima,
    "40 peaks, xi 0.1": partial(maxima, "gpd", stats.genpareto(0.1)),
    "tail risk, expected shortfall": tail_risk,
    "tail risk, backtests": backtests,
}
