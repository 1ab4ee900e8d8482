"""The four simulation studies of the paper on Bayesian copula SUR quantile regression.

    python docs/examples/suqr_simulation.py [quick|full] [--reps R] [--jobs J] [--prior NAME]

As in the paper, the errors are asymmetric Laplace and the posterior is the joint one, under the weak prior.
The quick setting only shows the workings. The full one has the paper's 1,000 samples in each cell, which is
84,000 fits: give it many jobs, or fewer reps.
"""

import argparse
import warnings
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import copmodels as cm

THETAS = {"gumbel": 2.5, "clayton": 0.5, "frank": 2.0}
T_COPULA = (0.5, 4.0)
TEST_ROWS = 5000


@dataclass(frozen=True)
class Setting:
    reps: int = 1000
    draws: int | None = None
    chains: int = 8
    levels: tuple = (0.25, 0.5, 0.75)
    copulas: tuple = tuple(THETAS)
    rivals: tuple = ("t", "gaussian", "joe", "clayton", "gumbel", "frank", "independence")
    rows: int = 500
    sizes: tuple = (100, 500, 1000)
    dims: tuple = (3, 5, 7)
    prior: str = "weak"
    jobs: int = 1


SETTINGS = {
    "full": Setting(),
    "quick": Setting(2, 100, 2, (0.25,), ("clayton",), ("gaussian", "independence"), 200, (100, 200), (3, 5)),
}


def formula(dim):
    return " | ".join(f"y{j} ~ x{j}" for j in range(1, dim + 1))


def simulate(copula, parameters, q, rows, dim, rng):
    """Draw a sample in which every intercept, slope and sigma is 1."""
    x = rng.standard_normal((rows, dim))
    u = cm.copulas.get(copula).rvs(*parameters, size=rows, dim=dim, rng=rng)
    y = cm.margins.get("ald", q=q).ppf(u, 1.0 + x, 1.0)
    return pd.DataFrame(np.hstack([y, x]), columns=[f"{v}{j}" for v in "yx" for j in range(1, dim + 1)])


def fit(data, copula, q, setting, rng):
    model = cm.suqr(formula(data.shape[1] // 2), data, q=q, copula=copula)
    with warnings.catch_warnings():
        # Each table shows the share of its fits that converged.
        warnings.simplefilter("ignore", cm.FitWarning)
        return model.fit("joint", setting.prior, setting.draws, setting.chains, rng, progress=False)


def repeat(task, setting, rng):
    """Stack the frames that a task returns for each sample."""
    return pd.concat(Parallel(setting.jobs)(delayed(task)(own) for own in rng.spawn(setting.reps)))


def recovery(copula, theta, q, rows, dim, setting, rng):
    """Return how well each parameter is recovered under the true copula."""

    def one(rng):
        results = fit(simulate(copula, [theta], q, rows, dim, rng), copula, q, setting, rng)
        table = results.natural_frame().drop("tau")
        truth = np.where(table.index == "theta", theta, 1.0)
        error = table["estimate"] - truth
        return table[["estimate", "se"]].assign(
            truth=truth, bias=error, mse=error**2, converged=results.converged
        )

    return repeat(one, setting, rng).groupby(level=0, sort=False).mean()


def accuracy(setting, rng):
    """1. Accuracy: the average posterior mean and standard deviation"""
    tables = {
        (copula, q): recovery(copula, THETAS[copula], q, setting.rows, 3, setting, rng)
        for copula, q in product(setting.copulas, setting.levels)
    }
    return pd.concat(tables, names=["copula", "q", None])[["truth", "estimate", "se", "converged"]]


def divergence(setting, rng):
    """2. Kullback-Leibler divergence of each fitted family from a t-copula truth, per new row"""

    def one(q, rng):
        data, new = (simulate("t", T_COPULA, q, rows, 3, rng) for rows in (setting.rows, TEST_ROWS))
        margin, y, x = cm.margins.get("ald", q=q), new.filter(like="y").values, new.filter(like="x").values
        joined = cm.copulas.get("t").logpdf(margin.cdf(y, 1.0 + x, 1.0), *T_COPULA)
        truth, found = margin.logpdf(y, 1.0 + x, 1.0).sum() + joined.sum(), {}
        for copula in setting.rivals:
            results = fit(data, copula, q, setting, rng)
            fitted = cm.suqr(formula(3), new, q=q, copula=copula).loglike(results.params)
            found[copula] = {"kl": (truth - fitted) / TEST_ROWS, "converged": float(results.converged)}
        return pd.DataFrame(found).T

    tables = {q: repeat(lambda rng, q=q: one(q, rng), setting, rng) for q in setting.levels}
    return pd.concat(tables, names=["q", "copula"]).groupby(level=[0, 1], sort=False).mean()


def sample_size(setting, rng):
    """3. Sample size: bias and mean squared error"""
    tables = {
        (copula, q, rows): recovery(copula, THETAS[copula], q, rows, 3, setting, rng)
        for copula, q, rows in product(setting.copulas, setting.levels, setting.sizes)
    }
    return pd.concat(tables, names=["copula", "q", "rows", None])[["bias", "mse", "converged"]]


def dimension(setting, rng):
    """4. Dimension: bias and mean squared error of a theta of 3"""
    found = {
        (copula, q, dim): recovery(copula, 3.0, q, max(setting.sizes), dim, setting, rng).loc["theta"]
        for copula, q, dim in product(setting.copulas, setting.levels, setting.dims)
    }
    return pd.DataFrame(found).T.rename_axis(["copula", "q", "equations"])[["bias", "mse", "converged"]]


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("setting", nargs="?", choices=SETTINGS, default="quick")
    parser.add_argument("--reps", type=int, help="samples in each cell")
    parser.add_argument("--jobs", type=int, help="worker processes")
    parser.add_argument("--prior", help="default, weak, diffuse or informative")
    options = vars(parser.parse_args(arguments))
    setting = replace(SETTINGS[options.pop("setting")], **{k: v for k, v in options.items() if v})
    rng, tables = np.random.default_rng(0), {}
    for study in (accuracy, divergence, sample_size, dimension):
        tables[study.__name__] = study(setting, rng)
        print(f"\n{study.__doc__}\n{tables[study.__name__].round(4).to_string()}", flush=True)
    return tables


if __name__ == "__main__":
    main()
