"""Panels in long form with known dependence, drawn without copmodels."""

import numpy as np
import pandas as pd
from scipy import special, stats

RHO, SLOPE = 0.5, 0.4
CLAYTON = 1.0


def correlations(form, waves, rho=RHO):
    """Return the correlation matrix of some waves. "mixed" is neither exchangeable nor an AR(1)."""
    lags = np.abs(np.subtract.outer(np.arange(waves), np.arange(waves)))
    exchangeable = np.where(lags, rho, 1.0)
    return {"exchangeable": exchangeable, "ar1": rho**lags, "mixed": (exchangeable + 0.8**lags) / 2}[form]


def normal_scores(rng, groups, waves, form):
    if form == "clayton":
        frailty = rng.gamma(1 / CLAYTON, size=(groups, 1))
        return special.ndtri((1 + rng.exponential(size=(groups, waves)) / frailty) ** (-1 / CLAYTON))
    return rng.standard_normal((groups, waves)) @ np.linalg.cholesky(correlations(form, waves)).T


def panel(rng, groups, waves, form="ar1", missed=0.0):
    """Return shuffled rows with a response of each kind, on which x has an effect and z and w have none.

    x and z persist within a group, and w is a treatment of half of the groups.
    """
    x, z = (normal_scores(rng, groups, waves, "ar1").ravel() for _ in range(2))
    error, group = normal_scores(rng, groups, waves, form).ravel(), np.repeat(np.arange(groups), waves)
    u, mean = special.ndtr(error), np.exp(0.5 + SLOPE * x)
    data = pd.DataFrame({"id": group, "wave": np.tile(np.arange(waves), groups), "x": x, "z": z})
    data = data.assign(
        w=group % 2,
        normal=SLOPE * x + error,
        gamma=stats.gamma.ppf(u, 3) * mean / 3,
        poisson=stats.poisson.ppf(u, mean),
        negbin=stats.nbinom.ppf(u, 2, 2 / (2 + mean)),
        bernoulli=1.0 * (special.logit(u) + SLOPE * x > 0),
    )
    return data[rng.random(len(data)) >= missed].sample(frac=1, random_state=rng)
