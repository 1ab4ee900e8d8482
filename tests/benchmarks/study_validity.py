"""Size, coverage and power of the default tests and intervals, on awkward designs.

    python tests/benchmarks/study_validity.py [SAMPLES] [--cells PATTERN] [--seed 0] [--jobs 1]

Each line is one estimand of one cell. Size must be 2 to 8% and coverage 91 to 99%, among the samples in which
an answer is given. A refusal, a fit that does not converge and a NaN all count as withheld.
"""

import argparse
import re
import warnings

import effect_cells
import extreme_cells
import level_cells
import numpy as np
import pandas as pd
import panel_cells
import path_cells
import path_placebo_cells
import ranked_cells
import selection_cells
import survival_cells
import validity_cells
import vine_cells
from joblib import Parallel, delayed
from validity_cells import Claim

import copmodels as cm

CELLS = (
    validity_cells.CELLS
    | ranked_cells.CELLS
    | selection_cells.CELLS
    | effect_cells.CELLS
    | extreme_cells.CELLS
    | path_cells.CELLS
    | path_placebo_cells.CELLS
    | survival_cells.CELLS
    | vine_cells.CELLS
    | panel_cells.CELLS
    | level_cells.CELLS
)
SIZE, COVERAGE = (2, 8), (91, 99)
# Fewer answers than this say too little of a rate to judge it.
LEAST_ANSWERS = 50


def one_sample(cell, rng):
    with warnings.catch_warnings(record=True) as issued:
        warnings.simplefilter("always", cm.FitWarning)
        try:
            claims = cell(rng)
        except cm.InputError:
            return {}
    return {} if any("The fit did not converge" in str(warning.message) for warning in issued) else claims


def rates(claims, samples):
    """Return the percent withheld, covering, and rejecting zero where that is true and where it is not."""
    given = pd.DataFrame(claims, columns=Claim._fields, dtype=float).dropna(subset=["lower", "upper"])
    has_interval, rejects = np.isfinite(given["lower"]).any(), given["pvalue"].dropna().le(0.05).mean()
    is_null = given["truth"].eq(0).all()
    found = {
        "withheld": 1 - len(given) / samples,
        "coverage": given["truth"].between(given["lower"], given["upper"]).mean() if has_interval else np.nan,
        "size": rejects if is_null else np.nan,
        "power": np.nan if is_null else rejects,
    }
    row = {name: 100 * share for name, share in found.items()}
    outside = [
        not np.isnan(row[name]) and not low <= round(row[name], 1) <= high
        for name, (low, high) in (("size", SIZE), ("coverage", COVERAGE))
    ]
    return row | {"verdict": "MISSED" if any(outside) and len(given) >= LEAST_ANSWERS else ""}


def study(name, samples, seed):
    rng = np.random.default_rng([seed, *name.encode()])
    outcomes = [one_sample(CELLS[name], stream) for stream in rng.spawn(samples)]
    estimands = dict.fromkeys(key for outcome in outcomes for key in outcome) or ["refused"]
    table = {key: rates([o[key] for o in outcomes if key in o], samples) for key in estimands}
    return name, pd.DataFrame.from_dict(table, "index")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("samples", type=int, nargs="?", default=200, help="samples in each cell")
    parser.add_argument("--cells", default="", help="a regular expression for the names of the cells")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    calls = [
        delayed(study)(name, options.samples, options.seed)
        for name in CELLS
        if re.search(options.cells, name)
    ]
    verdicts = []
    for name, table in Parallel(options.jobs, return_as="generator")(calls):
        print(f"\n{name}\n{table.to_string(float_format='{:.1f}'.format, na_rep='')}", flush=True)
        verdicts += list(table["verdict"])
    print(f"\n{verdicts.count('MISSED')} of {len(verdicts)} lines, in {len(calls)} cells, missed a target.")


if __name__ == "__main__":
    main()
