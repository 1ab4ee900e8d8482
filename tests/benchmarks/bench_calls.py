"""Time the main public calls at three sizes, and on a wide design. Usage: bench_calls.py [rows ...]

The last column is the growth from the second size to the third, over the growth in rows: 1 is linear.
SUQR is timed on at most 50,000 rows, and path models on at most 50 variables.
"""

import sys
import tempfile
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from harness import seconds
from samples import formula_for, sample

import copmodels as cm

FAMILIES = {"margins": ["gamma", "mbur"], "copula": "gumbel"}
QUIET = {"rng": 0, "progress": False}
PLOTS = [
    "coefficients",
    "distributions",
    "fitted",
    "qq",
    "residuals",
    "dependence",
    "contours",
    "copula",
    "tails",
    "influence",
]


def calls(rows, covariates, folder):
    """Yield each call's name and the call. The results that later calls need are fitted on the way."""
    data = sample(**FAMILIES, rows=rows, covariates=covariates)
    numeric, x = formula_for(data), data.filter(like="x")
    data["g"] = np.random.default_rng(0).choice(["north", "south", "west"], rows).astype(object)
    formula, design = numeric.replace(" |", " + g |"), np.column_stack([np.ones(rows), x])
    yield "copreg, numeric", lambda: cm.copreg(numeric, data, **FAMILIES).fit()
    yield "copreg, with text", lambda: cm.copreg(formula, data, **FAMILIES).fit()
    y, parts = data[["y1", "y2"]].to_numpy(), {"theta": design[:, :3]}
    yield "copreg, arrays", lambda: cm.CopulaRegression(y, design, **FAMILIES, parts=parts).fit()
    res = cm.copreg(formula, data, **FAMILIES).fit()
    other = cm.copreg(formula, data, margins=FAMILIES["margins"]).fit()
    event, groups = {"below": {"y1": 1.0}, "above": {"y2": 0.5}}, {"groups": np.arange(rows) // 5}
    yield from {
        "fit, full ML": lambda: res.model.fit("fml"),
        "fit, cluster": lambda: res.model.fit(cov_type="cluster", cov_kwds=groups),
        "fit, HAC": lambda: res.model.fit(cov_type="HAC"),
        "summary": lambda: str(res.summary()),
        "wald_test_terms": res.wald_test_terms,
        "lr_test": lambda: res.lr_test("theta ~ 1"),
        "vuong_test": lambda: res.vuong_test(other),
        "compare": lambda: str(cm.compare([res, other])),
        "bootstrap, 3 replicates": lambda: res.bootstrap(3, **QUIET).conf_int(method="bca"),
        "gof, 2 replicates": lambda: res.gof(2, **QUIET),
        "residuals": res.residuals,
        "residual_trends": res.residual_trends,
        "influence": res.influence,
        "local_tau": lambda: res.local_tau("x1"),
        "tail_probabilities": res.tail_probabilities,
        "predict": lambda: res.predict(data),
        "predict, a quantile": lambda: res.predict(data, q=0.9),
        "predict, given": lambda: res.predict(data, "mean", given=["y2"]),
        "get_prediction": lambda: res.get_prediction(data).summary_frame(),
        "dependence": lambda: res.dependence(data),
        "probability": lambda: res.probability(data, **event),
        "simulate": lambda: res.simulate(data, rng=0),
        "get_margeff": res.get_margeff,
        "quantile_process": lambda: res.quantile_process([0.25, 0.75]),
        "select": lambda: cm.select(formula, data, {"y1": ["gamma"], "y2": ["mbur"]}, ["gumbel", "frank"]),
        "describe": lambda: cm.describe(data),
        "save and load": lambda: (res.save(folder / "fit"), cm.load(folder / "fit")),
        "report": lambda: res.report().to_html(),
    }.items()
    yield from (
        (f"plot_{name}", lambda name=name: plt.close(getattr(res, f"plot_{name}")())) for name in PLOTS
    )
    # A path model takes at most 50 variables.
    right = formula_for(data[[*x.columns[:48], "y1", "y2"]], theta=False)
    yield "pathmodel", lambda: cm.pathmodel(right, data).fit()
    path = cm.pathmodel(right, data).fit()
    yield "path summary", lambda: str(path.summary())
    yield "path predict", lambda: path.predict(data)
    yield "path cross_validate", lambda: path.cross_validate(rng=0)
    yield "path report", lambda: path.report().to_html()
    right = formula_for(data, theta=False)
    # A posterior costs its draws times the rows, so it is timed on no more than these.
    data = data.head(50_000)
    yield "suqr", lambda: cm.suqr(right, data).fit(**QUIET)
    bayes = cm.suqr(right, data).fit(**QUIET)
    yield "suqr summary", lambda: str(bayes.summary())
    yield "suqr get_prediction", lambda: bayes.get_prediction(data).summary_frame()
    yield "suqr loo", bayes.loo
    yield "suqr report", lambda: bayes.report().to_html()


def column(rows, covariates):
    times = {}
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        for name, call in calls(rows, covariates, Path(folder)):
            try:
                times[name] = seconds(call, 2, 0.5)
            except cm.InputError as error:
                print(f"{name}, {rows:,} rows, {covariates} covariates: {error}")
            print(f"{rows:>8,} {name:<28}{times.get(name, np.nan):8.3f}", file=sys.stderr)
    return times


if __name__ == "__main__":
    plt.switch_backend("agg")
    sizes = [int(rows) for rows in sys.argv[1:]] or [50, 5_000, 500_000]
    table = pd.DataFrame({f"{rows:,} rows": column(rows, 3) for rows in sizes})
    growth = table.iloc[:, -1] / table.iloc[:, -2] * sizes[-2] / sizes[-1]
    growth[table.index.str.startswith("suqr")] *= sizes[-1] / min(sizes[-1], 50_000)
    table["5,000 by 200"] = pd.Series(column(5_000, 200))
    print(f"CPU seconds\n{table.assign(growth=growth).round(3).to_string()}")
