"""Speed of path analysis, against lavaan where Rscript has it.

Usage: python tests/benchmarks/bench_path.py [bodyfat.csv]

Without a file it takes the data from the package faraway, or else simulates data of the same size.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import seconds, show

import copmodels as cm

MEDIATION = "chest ~ weight | abdomen ~ chest + weight | siri ~ abdomen + chest + weight"
COLUMNS, REPS = ["weight", "chest", "abdomen", "siri"], 999


def simulated(rows, names):
    rng = np.random.default_rng(0)
    scores = 0.7 * rng.standard_normal((rows, 1)) + 0.7 * rng.standard_normal((rows, len(names)))
    return pd.DataFrame(np.exp(0.5 * scores), columns=names)


def bodyfat():
    if len(sys.argv) > 1:
        return "bodyfat", pd.read_csv(sys.argv[1])[COLUMNS]
    try:
        from faraway.datasets import fat
    except ImportError:
        return "252 simulated rows", simulated(252, COLUMNS)
    return "bodyfat", fat.load().rename(columns={"abdom": "abdomen"})[COLUMNS]


def lavaan_seconds(data):
    if not shutil.which("Rscript"):
        return None
    if subprocess.run(["Rscript", "-e", "library(lavaan)"], capture_output=True).returncode:
        return None
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder, "data.csv"), index=False)
        command = ["Rscript", Path(__file__).parent / "peers" / "lavaan_bootstrap.R", path, str(REPS)]
        return float(subprocess.run(command, capture_output=True, text=True, check=True).stdout)


def bootstrap():
    name, data = bodyfat()

    def run(margins):
        res = cm.pathmodel(MEDIATION, data, margins=margins).fit()
        return res.bootstrap(REPS, rng=0, progress=False).effect_intervals()

    times = {margins: seconds(lambda margins=margins: run(margins)) for margins in ("empirical", "normal")}
    for margins, time in times.items():
        show(f"Fit and {REPS} replicates, {name}, {margins} margins", time, "s", at_most=1)
    if (peer := lavaan_seconds(data)) is None:
        print("lavaan is not installed, so it is not timed.")
    else:
        show("lavaan, the same normal model", peer, "s")
        show("Speed-up over lavaan", peer / times["normal"], "x", at_least=20)


def scale():
    names = [f"x{j}" for j in range(1, 10)]
    formula, data = "y ~ " + " + ".join(names), simulated(1_000_000, ["y", *names])
    for margins in ("empirical", "normal"):
        time = seconds(lambda margins=margins: cm.pathmodel(formula, data, margins=margins).fit())
        show(f"Fit, a million rows of ten variables, {margins} margins", time, "s", at_most=10)
    new = data.tail(100_000)
    train = data.head(2000)
    # A shared scale in each row gives the t copula some tails to find.
    heavy = train.pow(np.sqrt(5 / np.random.default_rng(1).chisquare(5, len(train))), axis=0)
    for copula in ("gaussian", "t", "gumbel"):
        res = cm.pathmodel(formula, heavy if copula == "t" else train, copula=copula).fit()
        time = seconds(lambda res=res: res.predict(new))
        show(f"100,000 predictions from nine regressors, {copula} copula", time, "s", at_most=1)


if __name__ == "__main__":
    bootstrap()
    scale()
