"""Time the calls that once took far longer than their model's fit, in units of that fit."""

import warnings
from pathlib import Path

import pandas as pd
from harness import seconds, show
from samples import formula_for, sample

import copmodels as cm

FAMILIES = {"margins": ["gamma", "mbur"], "copula": "gumbel"}
QUIET = {"rng": 0, "progress": False}
FEW_FITS = 5


def in_fits(fit, calls):
    """Time some calls on the results of a fit, each on results of its own, so that nothing is remembered."""
    unit = seconds(fit, 3)
    for label, call in calls.items():
        results = fit()
        took = seconds(lambda call=call, results=results: call(results), 1)
        show(f"{label} ({took:.3g} s)", took / unit, "fits", at_most=FEW_FITS)


def conditional_means():
    data = sample(**FAMILIES, rows=500_000, covariates=3)
    calls = {"A mean given the other response, 500,000 rows": lambda r: r.predict(data, given=["y2"])}
    in_fits(lambda: cm.copreg(formula_for(data), data, **FAMILIES).fit(), calls)
    u = cm.copulas.get("gumbel").rvs(2.0, size=500, rng=0)
    counts = pd.DataFrame({"k": cm.margins.get("poisson").ppf(u[:, 0], 10_000.0), "y": u[:, 1]})
    calls = {"The same for one count with a mean of 10,000": lambda r: r.predict(counts[:1], given=["y"])}
    in_fits(lambda: cm.copreg("k + y ~ 1", counts, margins=["poisson", "beta"], copula="gumbel").fit(), calls)


def wide():
    data = sample(**FAMILIES, rows=5000, covariates=200)
    calls = {
        "200 columns: describe": lambda r: cm.describe(data),
        "200 columns: get_margeff": lambda r: r.get_margeff(),
        "200 columns: report": lambda r: r.report().to_html(),
        "200 columns: SUQR": lambda r: cm.suqr(formula_for(data, theta=False), data).fit(**QUIET),
    }
    in_fits(lambda: cm.copreg(formula_for(data), data, **FAMILIES).fit(), calls)


def leave_one_out(rows):
    data = sample(**FAMILIES, rows=rows, covariates=3)
    calls = {f"SUQR's loo, {rows:,} rows": lambda r: r.loo()}
    in_fits(lambda: cm.suqr(formula_for(data, theta=False), data).fit(**QUIET), calls)


def hopeless_refits():
    data = pd.read_csv(Path(__file__).with_name("slow_refits.csv"))
    margins = {"y0": "bernoulli", "y1": "zero_inflated_poisson", "y2": "bernoulli", "y3": "poisson"}

    def replicates(results):
        try:
            results.bootstrap(9, kind="pairs", **QUIET)
        except cm.InputError:
            return

    model = cm.copreg("y0 + y3 ~ x | y1 + y2 ~ x + g", data, margins=margins, copula="t_exchangeable")
    in_fits(model.fit, {"Nine refits that cannot converge": replicates})


if __name__ == "__main__":
    warnings.simplefilter("ignore", cm.FitWarning)
    conditional_means()
    wide()
    for count in (5000, 50_000):
        leave_one_out(count)
    hopeless_refits()
