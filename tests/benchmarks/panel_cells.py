"""Cells of the validity study in which a copula joins the rows of each group, with a fifth of them missed."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from validity_cells import Claim, claim, coefficients, tau_claim

import copmodels as cm

sys.path.append(str(Path(__file__).parents[1]))
from panel_samples import CLAYTON, RHO, SLOPE, panel

NEW = {"x": [1.0], "z": [0.0], "w": [0.0]}
TAU = 2 / np.pi * np.arcsin(RHO)
COPULAS = {"exchangeable": "gaussian_exchangeable", "ar1": "gaussian_ar1", "clayton": "clayton"}
MEANS = {"normal": SLOPE, "bernoulli": 1 / (1 + np.exp(-SLOPE))}


def grouped(y, groups, waves, form, rng, copula=None, margin=None, theta=False):
    """Fit the response `y`; by default, with its own margin and the true copula."""
    data, is_right = panel(rng, groups, waves, form, missed=0.2), copula is None and margin is None
    formula = f"y ~ x + z{' + w' * (groups > 1)}{' | theta ~ w' * theta}"
    options = {"margins": margin or y, "copula": copula or COPULAS[form], "within": "id", "time": "wave"}
    results = cm.copreg(formula, data.assign(y=data[y]), **options).fit()
    truths = {"y:x": SLOPE, "y:z": 0} | ({"y:w": 0} if groups > 1 else {}) | ({"theta:w": 0} if theta else {})
    found = coefficients(results, truths)
    if margin not in ("ald", "empirical"):
        found["ratio test of z"] = Claim(
            0, -np.inf, np.inf, results.lr_test(formula.replace(" + z", "")).pvalue
        )
        mean = results.get_prediction(NEW).summary_frame()["y"].iloc[0]
        found["mean"] = claim(MEANS.get(y, np.exp(0.5 + SLOPE)), mean)
    if is_right or margin in ("ald", "empirical"):
        found |= tau_claim(results, CLAYTON / (CLAYTON + 2) if form == "clayton" else TAU, NEW)
    return found


def independent(y, groups, waves, copula, rng):
    """Test for dependence where there is none."""
    data = panel(rng, groups * waves, 1).assign(
        id=np.arange(groups * waves) // waves, wave=np.arange(groups * waves) % waves
    )
    results = cm.copreg(f"{y} ~ x", data, margins=y, copula=copula, within="id", time="wave").fit()
    return tau_claim(results, 0, NEW) | {
        "independence": Claim(0, -np.inf, np.inf, results.lr_test(copula="independence").pvalue)
    }


CELLS = {
    **{
        f"within, independent {y}, {groups} groups of {waves}": partial(independent, y, groups, waves, copula)
        for y, groups, waves, copula in (
            ("normal", 30, 20, "gaussian_exchangeable"),
            ("poisson", 100, 2, "gaussian_exchangeable"),
            ("bernoulli", 30, 20, "gaussian_ar1"),
        )
    },
    **{
        f"within, {y}, {groups} groups of {waves}, {form}": partial(grouped, y, groups, waves, form)
        for y in ("normal", "poisson", "bernoulli")
        for groups, waves, form in ((100, 2, "exchangeable"), (30, 20, "exchangeable"), (30, 20, "ar1"))
    },
    "within, normal, 8 groups of 20, exchangeable": partial(grouped, "normal", 8, 20, "exchangeable"),
    "within, gamma, 100 groups of 2, clayton": partial(grouped, "gamma", 100, 2, "clayton"),
    "within, gamma, 30 groups of 20, clayton": partial(grouped, "gamma", 30, 20, "clayton"),
    "within, normal, 60 groups of 5, theta varies": partial(grouped, "normal", 60, 5, "ar1", theta=True),
    "within, ranks, 60 groups of 5": partial(grouped, "normal", 60, 5, "ar1", margin="empirical"),
    "within, median, 60 groups of 5": partial(grouped, "normal", 60, 5, "exchangeable", margin="ald"),
    **{
        f"within, {y}, {groups} groups of {waves}, wrongly {copula}": partial(
            grouped, y, groups, waves, "mixed", copula=copula
        )
        for y, groups, waves, copula in (
            ("normal", 30, 20, "gaussian_ar1"),
            ("normal", 30, 20, "gaussian_exchangeable"),
            ("gamma", 200, 5, "clayton"),
            ("poisson", 200, 5, "gaussian_ar1"),
        )
    },
    "within, normal, 60 groups of 4, unstructured": partial(
        grouped, "normal", 60, 4, "mixed", copula="gaussian"
    ),
    "within, overdispersed poisson, 200 groups of 5": partial(
        grouped, "negbin", 200, 5, "exchangeable", margin="poisson"
    ),
    **{f"within, {y}, a series of 250": partial(grouped, y, 1, 250, "ar1") for y in ("normal", "poisson")},
}
