"""Time copulas over the rows of groups, from formula to errors, and their memory on a million rows."""

import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from bench_fits import gjrm as in_r
from harness import seconds, show

import copmodels as cm

sys.path.append(str(Path(__file__).parents[1]))
from panel_samples import panel

# gcmr's names for the margins.
MARGINS = {
    "poisson": "poisson",
    "negbin": "negbin",
    "bernoulli": "binomial",
    "gamma": "Gamma",
    "normal": "gaussian",
}
LARGE = [
    ("normal", "gaussian_ar1"),
    ("normal", "gaussian_exchangeable"),
    ("normal", "gaussian"),
    ("gamma", "clayton"),
    ("poisson", "gaussian_ar1"),
    ("bernoulli", "gaussian_exchangeable"),
]


def fitted(data, y, copula):
    results = cm.copreg(f"{y} ~ x + z + w", data, margins=y, copula=copula, within="id", time="wave").fit()
    return results.summary_frame().loc[f"{y}:x"]


def against_gcmr(y, form, groups=100):
    data = panel(np.random.default_rng(0), groups, 5, form).sort_index()
    own = seconds(lambda: fitted(data, y, f"gaussian_{form}"))
    show(f"{y}, {form}, {groups:,} groups of 5", 1000 * own, "ms")
    if peer := in_r(data, f"{y} ~ x + z + w", MARGINS[y], form, script="time_gcmr.R"):
        slope = fitted(data, y, f"gaussian_{form}")
        gap = (peer[1] - slope["estimate"]) / slope["se"]
        show(
            f"  times quicker than gcmr ({peer[0]:.3g} s; slope {gap:+.2f} errors away)",
            peer[0] / own,
            at_least=50,
        )


def cost(y, copula, groups, waves, as_series):
    """Return the seconds of one fit, and the gigabytes that its process has needed at most."""
    form = "ar1" if "ar1" in copula or copula == "gaussian" else copula.removeprefix("gaussian_")
    data = panel(np.random.default_rng(0), groups, waves, form)
    data = data.assign(wave=data.index, id=0) if as_series else data
    spent = seconds(lambda: fitted(data, y, copula), 1)
    return spent, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def in_new_process(*arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(cost, *arguments).result()


def at_scale(y, copula, as_series=False):
    (tenth, _), (spent, memory) = (in_new_process(y, copula, n, 10, as_series) for n in (10_000, 100_000))
    show(f"{y}, {copula}, a million rows in {'one series' if as_series else '100,000 groups'}", spent, "s")
    show("  memory", memory, "GB", at_most=2)
    show("  times as long as a tenth of the rows", spent / tenth, at_most=15)


def main():
    for y in MARGINS:
        for form in ("ar1", "exchangeable"):
            against_gcmr(y, form)
    # A continuous margin has an exact likelihood in gcmr too, and on few rows a fit here is mostly its setup.
    for y in ("gamma", "normal"):
        against_gcmr(y, "ar1", 2000)
    for y, copula in LARGE:
        at_scale(y, copula)
    at_scale("normal", "gaussian_ar1", as_series=True)


if __name__ == "__main__":
    main()
