"""Coverage of mediated effects, the size of the saturated test, and the gain over least squares.

Usage: python tests/benchmarks/study_path.py [samples] [coverage] [restricted] [gain]
"""

import sys
import warnings

import numpy as np
import pandas as pd
from harness import show
from scipy import stats

import copmodels as cm

ROWS, REPS = 200, 399
SKEWED = {"x": stats.lognorm(1), "m": stats.gamma(2), "y": stats.expon()}
# x -> m is 0.5, m -> y is 0.4 and x -> y is 0.1, or else absent.
PARTIAL = np.array([[1, 0.5, 0.3], [0.5, 1, 0.45], [0.3, 0.45, 1]])
FULL = np.array([[1, 0.5, 0.2], [0.5, 1, 0.4], [0.2, 0.4, 1]])
MEDIATED = 0.2


def draw(rng, correlation, margins, df=None):
    scores = rng.multivariate_normal(np.zeros(len(margins)), correlation, ROWS)
    if df is None:
        levels = stats.norm.cdf(scores)
    else:
        levels = stats.t.cdf(scores * np.sqrt(df / rng.chisquare(df, (ROWS, 1))), df)
    return pd.DataFrame({name: law.ppf(u) for (name, law), u in zip(margins.items(), levels.T)})


def covers(source):
    row = source.effect_intervals().loc["x", "mediated"]
    return row["lower"] <= MEDIATED <= row["upper"]


def show_coverage(label, hits):
    show(f"Coverage, {label} ({len(hits)} samples)", 100 * np.mean(hits), "%", 92, 98)


def coverage(samples):
    formula, rng = "m ~ x | y ~ m + x", np.random.default_rng(1)
    for margins, laws in (("empirical", SKEWED), ("normal", dict.fromkeys(SKEWED, stats.norm()))):
        fits = (
            cm.pathmodel(formula, draw(rng, PARTIAL, laws), margins=margins).fit() for _ in range(samples)
        )
        delta, bootstrap = zip(*((covers(res), covers(res.bootstrap(REPS, rng=rng))) for res in fits))
        show_coverage(f"{margins} margins, delta method", delta)
        show_coverage(f"{margins} margins, bootstrap", bootstrap)
    with warnings.catch_warnings():
        # In a few samples df reaches its bound. They count like the others.
        warnings.simplefilter("ignore", cm.FitWarning)
        samples_of_t = (draw(rng, PARTIAL, SKEWED, df=5) for _ in range(samples // 2))
        hits = [covers(cm.pathmodel(formula, data, copula="t").fit()) for data in samples_of_t]
    show_coverage("t copula, delta method", hits)


def restricted(samples):
    rng = np.random.default_rng(2)
    fits = (cm.pathmodel("m ~ x | y ~ m", draw(rng, FULL, SKEWED)).fit() for _ in range(samples))
    hits, pvalues = zip(*((covers(res), res.saturated_test().pvalue) for res in fits))
    show_coverage("a path left out, delta method", hits)
    show(
        f"Size of the saturated test at 5% ({samples} samples)",
        100 * np.mean(np.less(pvalues, 0.05)),
        "%",
        2,
        8,
    )


def gain(samples):
    # Each sample takes ten fits.
    samples = max(2, samples // 4)
    rng, correlation = np.random.default_rng(3), [[1, 0.6, 0.7], [0.6, 1, 0.5], [0.7, 0.5, 1]]
    laws = {"y": stats.expon(), "x1": stats.lognorm(1), "x2": stats.lognorm(1)}
    fits = (cm.pathmodel("y ~ x1 + x2", draw(rng, correlation, laws)).fit() for _ in range(samples))
    errors = pd.DataFrame([res.cross_validate(5, rng=rng)["test_mse"] for res in fits])
    for method in errors:
        show(
            f"Five-fold MSE, {method} ({samples} samples)",
            errors[method].mean(),
            f"± {errors[method].sem():.3f}",
        )
    show(
        "Five-fold MSE, copula over least squares",
        errors.mean().iloc[0] / errors.mean().iloc[1],
        at_most=0.85,
    )


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    studies = {"coverage": coverage, "restricted": restricted, "gain": gain}
    for name in sys.argv[2:] or studies:
        studies[name](count)
