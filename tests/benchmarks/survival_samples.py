"""Paired times with known hazards, drawn without the package."""

import numpy as np
import pandas as pd

PAIR = "censored(t1, right=c1) + censored(t2, right=c2) ~ x + treated"
LATE = "censored(t1, right=c1, entry=e1) + censored(t2, right=c2, entry=e2) ~ x + treated"
THETA, LOG_HAZARD = 2.0, {"x": 0.5, "treated": -0.7}
# Each baseline's cumulative hazard, and its inverse.
BASELINES = {
    "weibull": (lambda t: t**1.5, lambda hazard: hazard ** (1 / 1.5)),
    "gompertz": (lambda t: np.expm1(t) / 4, lambda hazard: np.log1p(4 * hazard)),
}


def risk(rows):
    return np.exp(sum(slope * rows[name] for name, slope in LOG_HAZARD.items()))


def clayton(first, second):
    """Return the joint survival, given the two marginal ones."""
    return (first**-THETA + second**-THETA - 1) ** (-1 / THETA)


def paired_times(rng, n, baseline="gompertz", censored=0.3, late=False):
    """Return times that share a gamma frailty, and so follow clayton180. Both must pass any entry."""
    size, inverse = n * (6 if late else 1), BASELINES[baseline][1]
    data = pd.DataFrame({"x": rng.normal(size=size), "treated": rng.integers(2, size=size)})
    frailty = rng.gamma(1 / THETA, size=size)
    for j in (1, 2):
        hazard = np.log1p(rng.exponential(size=size) / frailty) / THETA
        entry = late * rng.uniform(size=size).round(2) * (rng.uniform(size=size) < 0.8)
        # At the mean risk, this hazard of censoring takes the stated share of the rows.
        limit = rng.exponential(size=size) * (1 - censored) / max(censored, 1e-9) / 0.7
        limit, time = inverse(BASELINES[baseline][0](entry) + limit), inverse(hazard / risk(data))
        data = data.assign(**{f"t{j}": np.minimum(time, limit), f"c{j}": limit < time, f"e{j}": entry})
    return data[(data.t1 > data.e1) & (data.t2 > data.e2)].head(n).reset_index(drop=True)
