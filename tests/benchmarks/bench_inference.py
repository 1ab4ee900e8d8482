"""Time the bootstrap, the tests and prediction, on one core."""

import tracemalloc

from harness import seconds, show
from samples import formula_for, sample

import copmodels as cm


def fitted(rows, margins=("mbur", "mbur")):
    data = sample(margins, "gumbel", rows, 1)
    return cm.copreg(formula_for(data), data, margins=margins, copula="gumbel").fit()


def peak_megabytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


if __name__ == "__main__":
    formula, quiet = "water + support ~ log(lifeexp/100) | theta ~ lifeexp", {"rng": 0, "progress": False}
    oecd = cm.copreg(formula, cm.datasets.oecd(), margins="mbur", copula="gumbel").fit()
    show(
        "OECD likelihood-ratio test, 999 replicates",
        seconds(lambda: oecd.lr_test("theta ~ 1", 999, **quiet)),
        "s",
        at_most=0.5,
    )
    show("OECD bootstrap, 999 replicates", seconds(lambda: oecd.bootstrap(**quiet)), "s")
    show("OECD gof, 999 replicates", seconds(lambda: oecd.gof(**quiet)), "s", at_most=1)
    for margins in (("mbur", "mbur"), ("gamma", "beta")):
        results = fitted(1000, margins)
        show(
            f"gof of {' + '.join(margins)}, 1,000 rows, 999 replicates",
            seconds(lambda r=results: r.gof(**quiet), 1),
            "s",
            at_most=20,
        )
    new = sample(["normal", "normal"], "gumbel", 1_000_000, 1).assign(lifeexp=lambda d: 78 + 3 * d.x1)
    event = {"below": {"water": 0.8}, "above": {"support": 0.9}}
    show("A million joint probabilities", seconds(lambda: oecd.probability(new, **event), 2), "s", at_most=2)
    large = fitted(20_000)
    few, many = (peak_megabytes(lambda reps=reps: large.bootstrap(reps, **quiet)) for reps in (12, 120))
    show(f"Bootstrap memory at 20,000 rows, 120 replicates over 12 ({few:.0f} MB)", many / few, at_most=1.2)
    small, big = (peak_megabytes(lambda r=r: r.gof(0)) for r in (large, fitted(200_000)))
    show("Memory of the gof statistics, 200,000 rows over 20,000", big / small, at_most=12)
