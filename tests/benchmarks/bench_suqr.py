"""Effective draws per CPU second of the joint SUQR posterior, against NumPyro's NUTS.

    NUMPYRO_PYTHON=/path/to/python python tests/benchmarks/bench_suqr.py [STOCKS.csv]

Each figure is the median over three seeds of a whole default fit: optimiser, warm-up and diagnostics. The
peer's counts its warm-up, but neither compiling nor diagnostics. Without NUMPYRO_PYTHON it is left out, and
without a file of stock returns a simulated sample of the same shape stands in.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from harness import seconds, show

import copmodels as cm

HERE = Path(__file__).parent
REFERENCE = HERE.parent / "reference" / "suqr"
PRIOR, LEVEL, SEEDS = cm.Prior(0, 100, 0.1, 0.1), 0.25, range(3)
PROBLEMS = {
    "P1": ("y1 ~ x1 + x2 + x3 | y2 ~ x4 + x5 + x6 | y3 ~ x7 + x8 + x9", "clayton"),
    "P2": ("y1 ~ x1 | y2 ~ x2 | y3 ~ x3", "gumbel"),
    "P3": (" | ".join(f"y{j} ~ x{j}" for j in range(1, 8)), "clayton"),
}


def timed_fit(model, *arguments, rng=0):
    """Return the results of one fit, and its CPU seconds."""
    found = []
    took = seconds(lambda: found.append(model.fit(*arguments, rng=rng, progress=False)), repeats=1)
    return found[0], took


def peer_rates(python, name, seed):
    formula, copula = PROBLEMS[name]
    command = [python, HERE / "peers" / "numpyro_suqr.py", REFERENCE / f"{name}.csv", formula, "--dense"]
    command += ["--q", str(LEVEL), "--copula", copula, "--seed", str(seed)]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return [float(re.search(rf"{kind}_per_s=(\d+)", output)[1]) for kind in ("ess", "tail")]


def against_peer(name):
    formula, copula = PROBLEMS[name]
    model = cm.suqr(formula, pd.read_csv(REFERENCE / f"{name}.csv"), q=LEVEL, copula=copula)
    runs = [timed_fit(model, "joint", PRIOR, rng=seed) for seed in SEEDS]
    bulk, tail = np.median([r.diagnostics()[["ess_bulk", "ess_tail"]].min() / t for r, t in runs], axis=0)
    show(f"{name}: least bulk ESS", bulk, "per s")
    show(f"{name}: least tail ESS", tail, "per s")
    if python := os.environ.get("NUMPYRO_PYTHON"):
        peer = np.median([peer_rates(python, name, seed) for seed in SEEDS], axis=0)
        show(f"{name}: bulk ESS over NumPyro's ({peer[0]:.0f} per s)", bulk / peer[0], "x", at_least=2)
        show(f"{name}: tail ESS over NumPyro's ({peer[1]:.0f} per s)", tail / peer[1], "x", at_least=3)


def simulated(rows, dim, regressors):
    """Return a formula and data with ALD errors under a Clayton copula."""
    rng = np.random.default_rng(0)
    x, u = (
        rng.standard_normal((rows, regressors)),
        cm.copulas.get("clayton").rvs(1, size=rows, dim=dim, rng=rng),
    )
    y = cm.margins.get("ald", q=LEVEL).ppf(u, 1 + x @ rng.standard_normal((regressors, dim)), 1.0)
    left, right = [f"y{j}" for j in range(dim)], [f"x{k}" for k in range(regressors)]
    return f"{' + '.join(left)} ~ {' + '.join(right)}", pd.DataFrame(np.hstack([y, x]), columns=left + right)


def main():
    formula, data = simulated(326, 3, 3)
    if sys.argv[1:]:
        formula = "I(adobe - rf) + I(apple - rf) + I(microsoft - rf) ~ mkt_rf + smb + hml"
        data = pd.read_csv(sys.argv[1])
    took = seconds(lambda: cm.suqr(formula, data).fit(rng=0, progress=False))
    show("Default fit of three stocks" + " (simulated)" * (not sys.argv[1:]), took, "s", at_most=1)
    for name in PROBLEMS:
        against_peer(name)
    model = cm.suqr(*simulated(1000, 5, 18), q=LEVEL, copula="clayton")
    for posterior in ("calibrated", "joint"):
        results, took = timed_fit(model, posterior)
        label, diagnostics = f"{len(results.params)} parameters, {posterior}", results.diagnostics()
        show(f"{label}: time", took, "s")
        show(f"{label}: largest R-hat", diagnostics["rhat"].max(), at_most=1.01)
        show(f"{label}: least bulk ESS", diagnostics["ess_bulk"].min(), at_least=1000)


if __name__ == "__main__":
    main()
