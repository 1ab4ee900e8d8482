"""Time paired survival fits and their curves. GJRM is timed too where Rscript can load it."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from harness import seconds, show
from survival_samples import LATE, PAIR, paired_times

import copmodels as cm

ROWS = 5_000


def gjrm(data):
    """Return GJRM's CPU seconds and one log hazard ratio, or None where it is not installed."""
    if not shutil.which("Rscript"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        data.assign(d1=1 - data.c1, d2=1 - data.c2).to_csv(Path(folder) / "data.csv", index=False)
        script = Path(__file__).parent / "peers" / "time_gjrm_survival.R"
        run = subprocess.run(["Rscript", script, Path(folder) / "data.csv"], capture_output=True, text=True)
    return None if run.returncode else [float(word) for word in run.stdout.split()[-2:]]


def fit(formula, data):
    results = cm.copreg(formula, data, margins="spline_ph", copula="clayton180").fit("fml")
    assert results.bse.notna().all()
    return results


def afresh(data):
    """Return the rows in a new order, so that a timed fit finds nothing kept from the one before."""
    return data.sample(frac=1)


def main():
    data = paired_times(np.random.default_rng(0), ROWS)
    results, own = fit(PAIR, data), seconds(lambda: fit(PAIR, afresh(data)), 15)
    show(f"Two censored spline margins under a copula, {ROWS:,} rows", 1000 * own, "ms")
    if peer := gjrm(data):
        gap = peer[1] + results.params["t1:treated"]
        label = f"  times quicker than GJRM ({peer[0]:.3g} s; log hazard ratio {gap:+.1g} from ours)"
        show(label, peer[0] / own, at_least=50)
    late = paired_times(np.random.default_rng(0), ROWS, late=True)
    show("  with both entries delayed", 1000 * seconds(lambda: fit(LATE, afresh(late))), "ms")
    curves = seconds(lambda: results.survival(data.head(10), np.linspace(0.1, 3, 100)))
    show("Marginal and joint curves with bands, 10 rows at 100 times", 1000 * curves, "ms")


if __name__ == "__main__":
    main()
