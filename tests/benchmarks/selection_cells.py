"""Cells of the validity study in which rows lack responses."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from validity_cells import claim, coefficients, tau_claim

import copmodels as cm

sys.path.append(str(Path(__file__).parents[1]))
from selection_samples import HECKMAN, PROBIT, ROY, dropouts, heckman, roy, treated_and_selected

NEW = {"x": [1.0], "z": [0.0], "w": [0.0]}


def selected(outcome, n, rng, **options):
    data = heckman(rng, n, outcome=outcome).assign(w=rng.normal(size=n))
    margins = [PROBIT, PROBIT if outcome == "binary" else outcome]
    results = cm.copreg(f"{HECKMAN} + w", data, margins=margins).fit(**options)
    found = coefficients(results, {"y:w": 0, "y:x": 0.5, "y:Intercept": 1.0 * (outcome != "binary")})
    linear = results.get_prediction(NEW, "linear").summary_frame()["y"].iloc[0]
    return found | tau_claim(results, 1 / 3, NEW) | {"predictor": claim(0.5 + (outcome != "binary"), linear)}


def switching(n, rng):
    results = cm.copreg(ROY, roy(rng, n), margins=[PROBIT, "normal"]).fit()
    truths = {"y[0]:x": 0.5, "y[1]:x": 1, "y[1]:Intercept": 2, "theta[0]:Intercept": np.arctanh(-0.3)}
    return coefficients(results, truths)


def treated(n, rng):
    formula = "s ~ z + d | d ~ w + x | selected(y, s == 1) ~ x + d"
    results = cm.copreg(formula, treated_and_selected(rng, n), margins=[PROBIT, PROBIT, "normal"]).fit()
    return coefficients(results, {"y:d": 1, "y:x": 0.5, "s:d": 0.4})


def available(n, rng):
    results = cm.copreg("y1 + y2 ~ x", dropouts(rng, n), missing="available").fit()
    found = coefficients(results, {"y2:Intercept": 0, "y2:x": 1, "sigma(y2):Intercept": 0})
    return found | tau_claim(results, 2 / np.pi * np.arcsin(0.6))


CELLS = {
    **{f"selected, normal, {n} rows": partial(selected, "normal", n) for n in (100, 500)},
    "selected, normal, 300 rows, a sandwich": partial(selected, "normal", 300, cov_type="HC2"),
    "selected, binary, 500 rows": partial(selected, "binary", 500),
    "switching, 400 rows": partial(switching, 400),
    "selected and treated, 500 rows": partial(treated, 500),
    **{f"available responses, {n} rows": partial(available, n) for n in (41, 200)},
}
