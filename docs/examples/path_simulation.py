"""The simulation of the path analysis paper: two and three regressors, three correlation levels, four sizes.

For each design it draws one sample with normal margins from a Gaussian copula, and prints the effects and
the five-fold cross-validation of the copula model and of least squares. The two predict equally well here,
as they should on normal data; ``--skewed`` shows where the copula gains.

Usage: python docs/examples/path_simulation.py [--quick] [--skewed]
"""

import argparse

import numpy as np
import pandas as pd
from scipy import stats
from scipy.spatial.distance import squareform

import copmodels as cm

# The upper triangle of each correlation matrix, row by row, of y, x1, x2 and x3.
DESIGNS = {
    (2, "low"): [0.3, -0.5, 0.1],
    (2, "medium"): [0.5, 0.4, 0.1],
    (2, "high"): [0.6, 0.7, 0.5],
    (3, "low"): [0.3, 0.2, -0.2, -0.1, 0.1, 0.2],
    (3, "medium"): [0.5, 0.4, 0.3, 0.2, 0.1, 0.2],
    (3, "high"): [0.7, 0.6, 0.6, 0.5, 0.5, 0.4],
}
SIZES = (100, 200, 300, 400)


def draw(correlation, size, skewed, rng):
    names = ["y", *(f"x{j}" for j in range(1, len(correlation)))]
    data = pd.DataFrame(rng.multivariate_normal(np.zeros(len(names)), correlation, size), columns=names)
    if skewed:
        return np.exp(data).assign(y=stats.expon.ppf(stats.norm.cdf(data["y"])))
    return data


def simulate(sizes=SIZES, skewed=False, seed=1):
    """Return the table of effects and the table of cross-validation."""
    rng, effects, validation = np.random.default_rng(seed), {}, {}
    for (regressors, level), upper in DESIGNS.items():
        correlation = squareform(upper) + np.eye(regressors + 1)
        for size in sizes:
            data = draw(correlation, size, skewed, rng)
            res = cm.pathmodel("y ~ " + " + ".join(data.columns[1:]), data).fit()
            truth = {
                "direct": np.linalg.solve(correlation[1:, 1:], correlation[0, 1:]),
                "total": correlation[0, 1:],
            }
            columns = {
                "true": pd.DataFrame(truth, data.columns[1:]),
                "copula": res.effects()[["direct", "indirect", "total"]],
                "least squares": res.least_squares.effects()[["direct", "indirect", "total"]],
            }
            effects[regressors, level, size] = pd.concat(columns, axis=1)
            validation[regressors, level, size] = res.cross_validate(5, rng=rng).summary_frame()
    return [pd.concat(table, names=["regressors", "correlation", "n"]) for table in (effects, validation)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="only the smallest size")
    parser.add_argument("--skewed", action="store_true", help="an exponential response, lognormal regressors")
    options = parser.parse_args()
    tables = simulate(SIZES[:1] if options.quick else SIZES, options.skewed)
    for title, table in zip(("Effects on y", "Five-fold cross-validation"), tables):
        print(f"{title}\n{table.round(3).to_string()}\n")
