"""Time every public call of every kind of model, and rank the calls by their cost in fits.

Usage: bench_every_call.py [size ...], where a size is small, wide or long.
"""

import math
import signal
import sys
import warnings

import matplotlib.pyplot as plt
import pandas as pd
from every_model import MODELS, calls, sample
from harness import seconds

import copmodels as cm

# Rows, and covariates.
SIZES = {"small": (300, 3), "wide": (2000, 40), "long": (20_000, 3)}
SHOWN = 15
# A call is stopped after this many seconds, and listed apart.
LONGEST = 6.0


def _stop(*_):
    raise KeyboardInterrupt


def capped_seconds(call):
    """Return the seconds of a call, or infinity if it takes too long."""
    signal.signal(signal.SIGVTALRM, _stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, LONGEST)
    try:
        return seconds(call, 1)
    except KeyboardInterrupt:
        if signal.getitimer(signal.ITIMER_VIRTUAL)[0]:
            raise
        return math.inf
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def timings(model, rows, covariates):
    """Yield each call that the model takes, with its seconds. What one call works out, later ones reuse."""
    data = sample(rows, covariates)
    terms, fitted = " + ".join(data.filter(regex=r"^x\d+$")), []
    yield "fit", seconds(lambda: fitted.append(MODELS[model](data, terms)), 2, 1.0)
    for label, call in calls(fitted[-1], data).items():
        try:
            yield label, capped_seconds(call)
        except cm.InputError:
            continue


def table(size):
    """Return the seconds of every call at one size, and its cost in fits of its own model."""
    found = []
    for model in MODELS:
        for label, took in timings(model, *SIZES[size]):
            found.append((model, label, took))
            print(f"{size:<6}{model:<16}{label:<36}{took:8.3f}", file=sys.stderr)
    frame = pd.DataFrame(found, columns=["model", "call", "seconds"])
    return frame.assign(fits=frame["seconds"] / frame.groupby("model")["seconds"].transform("first"))


if __name__ == "__main__":
    plt.switch_backend("agg")
    warnings.simplefilter("ignore")
    for size in sys.argv[1:] or SIZES:
        frame = table(size)
        print(f"\n{size}: {len(frame)} calls on {SIZES[size][0]:,} rows and {SIZES[size][1]} covariates")
        print(frame[["seconds", "fits"]].quantile([0.5, 0.9], interpolation="higher").round(3).to_string())
        stopped = frame["seconds"] == math.inf
        print(f"Stopped after {LONGEST:g} s\n{frame.loc[stopped, ['model', 'call']].to_string(index=False)}")
        for unit in ("fits", "seconds"):
            print(f"The most {unit}\n{frame[~stopped].nlargest(SHOWN, unit).round(2).to_string(index=False)}")
