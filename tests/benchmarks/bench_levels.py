"""Time factors of many levels and random effects, from formula to standard errors."""

import multiprocessing
import resource
import sys
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from bench_fits import gjrm
from harness import seconds, show

import copmodels as cm

sys.path.append(str(Path(__file__).parents[1]))
from level_samples import crossed, levels, surface

ROWS = 30_000


def timed(formula, data, margins="poisson", repeats=5):
    with warnings.catch_warnings(action="ignore", category=cm.FitWarning):
        return seconds(lambda: cm.copreg(formula, data, margins=margins).fit().bse, repeats)


def glum_fit(data):
    """Fit the same model, without errors."""
    from glum import GeneralizedLinearRegressor

    design = data[["x", "z"]].assign(g=data["g"].astype("category"))
    with warnings.catch_warnings(action="ignore"):
        GeneralizedLinearRegressor(family="poisson", alpha=0, drop_first=True).fit(design, data["count"])


def factors(rng):
    for count in (50, 500, 5000):
        data = levels(rng, count, ROWS // count).sample(frac=1, random_state=0)
        own = timed("count ~ x + z + C(g)", data)
        show(f"Poisson, {count:,} levels on 30,000 rows", 1000 * own, "ms")
        if find_spec("glum"):
            peer = seconds(lambda data=data: glum_fit(data))
            show(f"  times quicker than glum's fit ({peer:.3g} s)", peer / own, at_least=1)
    show("Two normal margins, 1,500 levels", timed("y + y2 ~ x + C(g)", levels(rng, 1500, 20), "normal"), "s")


def random_effects(rng):
    data = levels(rng, 2000, ROWS // 2000)
    own = timed(formula := "count ~ x + z + w + (1 | g)", data)
    show("Poisson, 2,000 random intercepts on 30,000 rows", 1000 * own, "ms")
    if peer := gjrm(data, formula, script="time_glmer.R"):
        spread = cm.copreg(formula, data, margins="poisson").fit().variance_components()["estimate"].iloc[0]
        label = f"  times quicker than glmer ({peer[0]:.3g} s; sd {peer[1]:.4f} against our {spread:.4f})"
        show(label, peer[0] / own, at_least=5)
    show("  with random slopes", timed("count ~ x + z + w + (x | g)", data), "s")
    show("  two normal responses", timed("y + y2 ~ x + re(g)", data, "normal"), "s")
    show(
        "  2,000 crossed with 200",
        timed("y ~ x + re(a) + re(b)", crossed(rng, 2000, 200, ROWS), "normal"),
        "s",
    )


def at_scale(term, groups):
    """Return the seconds and the peak gigabytes of a fit in this process."""
    found = timed(f"count ~ x + z + {term}", levels(np.random.default_rng(0), groups, 10), repeats=1)
    return found, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def scaling():
    for term in ("C(g)", "re(g)"):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            (small, _), (large, memory) = (
                pool.apply(at_scale, (term, groups)) for groups in (10_000, 100_000)
            )
        show(f"{term}, 100,000 groups on a million rows", large, "s")
        show("  peak memory, with the data", memory, "GB", at_most=2)
        show("  time over that of a tenth of both", large / small, at_most=13)


def main():
    rng = np.random.default_rng(0)
    # First, since a new process starts with the peak memory of this one.
    scaling()
    factors(rng)
    random_effects(rng)
    show("A surface on 30,000 rows", 1000 * timed("y ~ te(x, z, k=5)", surface(rng, ROWS), "normal"), "ms")


if __name__ == "__main__":
    main()
