"""Simulated data for the benchmarks and studies."""

import numpy as np
import pandas as pd

import copmodels as cm

SHAPES = {
    "sigma": 0.5,
    "shape": 2.5,
    "phi": 12,
    "df": 5,
    "xi": 0.1,
    "power": 1.5,
    "shape2": 1.8,
    "kappa": 0.5,
    "skew": 0.7,
    "slope1": 0.6,
    "slope3": 2.2,
    "trials": 12,
    "alpha": 0.5,
    "cut1": -0.4,
    "cut2": 0.9,
    "delta": 1.5,
    "zero": 0.25,
}
# A Tweedie's phi is a dispersion, which here leaves a third of the rows at zero.
OWN_SHAPES = {"tweedie": {"phi": 2.0}}


def sample(margins, copula, rows, covariates=5, seed=0, curved=False, theta_slope=0.3):
    """Return responses y1, y2, ... whose locations use every x, and whose theta uses the first two."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1.7, 1.7, (rows, covariates))
    data = pd.DataFrame(x, columns=[f"x{k + 1}" for k in range(covariates)])
    family = cm.copulas.get(copula)
    eta = 0.2 + theta_slope * (np.sin(2 * x[:, 2]) if curved else x[:, :2] @ [1, -0.5][:covariates])
    eta = eta if len(margins) == 2 else 0.3 + 0.5 * np.abs(eta)
    params = [SHAPES.get(p.name) or p.from_predictor(eta) for p in family.parameters]
    u = family.rvs(*params, size=rows, dim=len(margins), rng=rng)
    for j, margin in enumerate(map(cm.margins.get, margins)):
        first, *rest = margin.parameters
        eta = 0.2 + (
            0.6 * np.sin(2 * x[:, j])
            if curved
            else x @ np.resize([0.3, -0.2, 0.1], covariates) / max(1, covariates / 5) ** 0.5
        )
        shapes = SHAPES | OWN_SHAPES.get(margin.name, {})
        data[f"y{j + 1}"] = margin.ppf(
            u[:, j], first.natural(first.from_predictor(eta)), *[shapes[p.name] for p in rest]
        )
    return data


def formula_for(data, theta=True):
    """Return the formula that `sample` follows."""
    x, y = ([name for name in data if name.startswith(letter)] for letter in "xy")
    return f"{' + '.join(y)} ~ {' + '.join(x)}" + f" | theta ~ {' + '.join(x[:2])}" * theta
