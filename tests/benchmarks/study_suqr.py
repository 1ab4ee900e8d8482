"""Coverage of the default SUQR posterior's 95% intervals, under errors that are not asymmetric Laplace.

    python tests/benchmarks/study_suqr.py SAMPLES [--rows 500] [--seed 0] [--errors skewed ...]

Each sample has two equations of one regressor, joined by a Clayton copula, and is fitted with the defaults.
A cell's share for coefficients pools the four of them; intercepts and slopes are also shown apart.
"""

import argparse
import warnings
from itertools import product

import numpy as np
import pandas as pd
from harness import show
from scipy import stats

import copmodels as cm

LAWS = {"normal": stats.norm(), "t": stats.t(3), "skewed": stats.expon(), "heteroscedastic": stats.norm()}
LEVELS = (0.1, 0.25, 0.5)
THETA, TAU = 2.0, 0.5
TRUTH = {"y1:Intercept": 1.0, "y1:x1": 0.5, "y2:Intercept": -1.0, "y2:x2": 2.0, "tau": TAU}


def sample(errors, q, rows, rng):
    """Draw responses whose q-quantiles have the coefficients in TRUTH."""
    x = rng.standard_normal((rows, 2))
    u = cm.copulas.get("clayton").rvs(THETA, size=rows, rng=rng)
    e = LAWS[errors].ppf(u) - LAWS[errors].ppf(q)
    if errors == "heteroscedastic":
        e *= np.exp(0.4 * x)
    y = np.array([1.0, -1.0]) + np.array([0.5, 2.0]) * x + e
    return pd.DataFrame(np.hstack([y, x]), columns=["y1", "y2", "x1", "x2"])


def covered(errors, q, rows, rng):
    """Fit one sample. Tell which intervals hold the truth, and whether the fit warned."""
    model = cm.suqr("y1 ~ x1 | y2 ~ x2", sample(errors, q, rows, rng), q=q, copula="clayton")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cm.FitWarning)
        results = model.fit(rng=rng, progress=False)
    table, truth = results.natural_frame().loc[list(TRUTH)], pd.Series(TRUTH)
    return [*((table["lower"] <= truth) & (truth <= table["upper"])), bool(results.warnings)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("samples", type=int, nargs="?", default=200, help="samples in each cell")
    parser.add_argument("--rows", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--errors", nargs="+", choices=LAWS, default=list(LAWS))
    options = parser.parse_args()
    cells = list(product(options.errors, LEVELS))
    shares = {}
    for (errors, q), rng in zip(cells, np.random.default_rng(options.seed).spawn(len(cells))):
        hits = np.array([covered(errors, q, options.rows, rng) for _ in range(options.samples)])
        percent = 100 * hits.mean(axis=0)
        show(f"{errors}, q = {q}: coefficients", percent[:4].mean(), "%", at_least=92, at_most=98)
        show(f"{errors}, q = {q}: tau", percent[4], "%", at_least=90)
        shares[errors, q] = percent[[0, 2]].mean(), percent[[1, 3]].mean(), percent[4], percent[5]
    table = pd.DataFrame(shares, ["intercepts", "slopes", "tau", "warned"]).T
    print(f"\nPercent of {options.samples} samples of {options.rows} rows\n{table.round(1)}")
    print(f"\nAll cells\n{table.mean().round(1).to_string()}")


if __name__ == "__main__":
    main()
