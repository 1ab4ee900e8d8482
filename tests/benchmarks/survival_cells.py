"""The validity study's cells on censored times, delayed entry, amounts and counts of successes."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import integrate, special
from survival_samples import BASELINES, LATE, LOG_HAZARD, PAIR, THETA, clayton, paired_times, risk
from validity_cells import SLOPE, TAU, claim, coefficients, independent, scores, tau_claim

import copmodels as cm

NEW = pd.DataFrame({"x": [0.5], "treated": [1], "z": [0.0]})
# About three quarters of such rows last to the first time under either baseline, and half to the second.
EARLY, LATER = 0.7, 1.2


def times(rng, n, censored, baseline="gompertz", margin="spline_ph", late=False):
    data = paired_times(rng, n, baseline, censored, late).assign(z=rng.standard_normal(n))
    results = cm.copreg(f"{LATE if late else PAIR} + z", data, margins=margin, copula="clayton180").fit()
    hazard, ratios = BASELINES[baseline][0], results.ratios(which="hazard")

    def lasting(t):
        return np.exp(-hazard(t) * risk(NEW)[0])

    def found(time, which="survival", response="t1", **conditions):
        return results.survival(NEW, time, which, **conditions).loc[0, response, time].drop("pvalue")

    rate = (hazard(EARLY + 1e-6) - hazard(EARLY)) / 1e-6 * risk(NEW)[0]
    given = clayton(lasting(LATER), lasting(EARLY)) / lasting(EARLY)
    return (
        coefficients(results, {"t1:z": 0})
        | {
            f"hazard ratio of {name}": claim(np.exp(b), ratios.loc[f"t1:{name}"])
            for name, b in LOG_HAZARD.items()
        }
        | tau_claim(results, THETA / (THETA + 2), NEW)
        | {
            "survival": claim(lasting(LATER), found(LATER)),
            "joint survival": claim(clayton(*[lasting(EARLY)] * 2), found(EARLY, response="joint")),
            "given the other lasts": claim(given, found(LATER, responses="t1", given_above={"t2": EARLY})),
            "hazard": claim(rate, found(EARLY, "hazard", responses="t1")),
            "restricted mean": claim(
                integrate.quad(lasting, 0, LATER)[0], found(LATER, "restricted_mean", responses="t1")
            ),
        }
    )


def pair_of(rng, n, margin, shapes, left="y1"):
    """Fit a margin beside a normal response, under a Gaussian copula."""
    (first, second), (x, z) = scores(rng, independent(n)), rng.standard_normal((2, n))
    family, data = cm.margins.get(margin), pd.DataFrame({"x": x, "z": z, "y2": second, "n": 10})
    parameter = family.parameters[0]
    location = parameter.natural(parameter.from_predictor(SLOPE * x))
    data["y1"] = family.ppf(special.ndtr(first), location, *shapes)
    results = cm.copreg(f"{left} + y2 ~ x + z", data, margins=[margin, "normal"]).fit()
    new = NEW.assign(n=10)
    mean = family.mean(parameter.natural(parameter.from_predictor(SLOPE * 0.5)), *shapes)
    predicted = results.get_prediction(new).summary_frame()["y1"].iloc[0]
    found = coefficients(results, {"y1:z": 0, "y1:x": SLOPE}) | tau_claim(results, TAU, new)
    return found | {"mean": claim(mean, predicted)}


def skewed(rng, n):
    """A lognormal response under the probit spline."""
    (first, second), (x, z) = scores(rng, independent(n)), rng.standard_normal((2, n))
    data = {"x": x, "z": z, "y1": np.exp(SLOPE * x + first), "y2": second}
    results = cm.copreg("y1 + y2 ~ x + z", data, margins=["spline", "normal"]).fit()
    found = coefficients(results, {"y1:z": 0, "y1:x": SLOPE}) | tau_claim(results, TAU, NEW)
    mean, high = (results.get_prediction(NEW, q=q).summary_frame()["y1"].iloc[0] for q in (None, 0.9))
    return found | {
        "mean": claim(np.exp(SLOPE * 0.5 + 0.5), mean),
        "0.9 quantile": claim(np.exp(SLOPE * 0.5 + special.ndtri(0.9)), high),
    }


CELLS = {
    "survival: splines, 30% censored, 300 pairs": partial(times, n=300, censored=0.3),
    "survival: splines, 70% censored, 300 pairs": partial(times, n=300, censored=0.7),
    "survival: splines, 30% censored, 60 pairs": partial(times, n=60, censored=0.3),
    "survival: splines, 30% censored, late entry": partial(times, n=300, censored=0.3, late=True),
    "survival: Weibull, 70% censored, late entry": partial(
        times, n=300, censored=0.7, baseline="weibull", margin="weibull", late=True
    ),
    "margins: spline of a lognormal, 300 rows": partial(skewed, n=300),
    "margins: Tweedie, 300 rows": partial(pair_of, n=300, margin="tweedie", shapes=[2.0, 1.5]),
    "margins: generalised gamma, 200 rows": partial(
        pair_of, n=200, margin="generalized_gamma", shapes=[0.6, 0.3]
    ),
    "margins: Singh-Maddala, 300 rows": partial(pair_of, n=300, margin="singh_maddala", shapes=[2.5, 1.8]),
    "margins: beta-binomial, 100 rows": partial(
        pair_of, n=100, margin="beta_binomial", shapes=[0.2, 10], left="trials(y1, n)"
    ),
}
