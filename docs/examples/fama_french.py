"""The Fama-French three-factor model of several stocks' quantiles, as in the paper on copula SUQR.

    python docs/examples/fama_french.py RETURNS.csv [--quick] [--posterior joint] [--figures FOLDER]

The file has a row per month, and the columns mkt_rf, smb, hml and rf. Every other column of numbers is a
stock's return, as a fraction and not in excess of rf, unless --stocks names some.
"""

import argparse
from pathlib import Path

import pandas as pd

import copmodels as cm

FACTORS = ["mkt_rf", "smb", "hml"]
FULL = {
    "copulas": ["independence", "gaussian", "t", "clayton", "gumbel", "frank", "joe"],
    "q": [0.25, 0.5, 0.75],
}
QUICK = {"copulas": ["independence", "clayton"], "q": [0.25]}


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("csv", type=Path)
    parser.add_argument("--stocks", nargs="+")
    parser.add_argument("--quick", action="store_true", help="one level, two copulas and two priors")
    parser.add_argument("--posterior", default="calibrated", help="the paper's is joint")
    parser.add_argument("--figures", type=Path, help="a folder for the figures")
    options = parser.parse_args(arguments)

    data = pd.read_csv(options.csv)
    if absent := [name for name in [*FACTORS, "rf", *(options.stocks or [])] if name not in data]:
        parser.error(f"{options.csv} has no column {', '.join(absent)}")
    stocks = options.stocks or list(data.select_dtypes("number").columns.drop([*FACTORS, "rf"]))
    data[stocks] = data[stocks].sub(data["rf"], axis=0)
    responses = (name if name.isidentifier() else f"Q({name!r})" for name in stocks)
    formula = f"{' + '.join(responses)} ~ {' + '.join(FACTORS)}"
    print(cm.describe(data[stocks + FACTORS]))

    table = cm.suqr_table(
        formula, data, **QUICK if options.quick else FULL, posterior=options.posterior, rng=0
    )
    print(table.summary())

    priors = ["default", "diffuse"] if options.quick else ["default", "weak", "diffuse", "informative"]
    for q, prior, copula in table.dropna(subset="rank").query("rank == 1").index:
        best = table.fits[q, prior, copula]
        print(best.summary(title=f"The best copula at q = {q}"))
        print(best.gof(reps=19 if options.quick else 999, rng=0).summary())
        sensitivity = cm.suqr_table(formula, data, copula, q, priors, posterior=options.posterior, rng=0)
        print(sensitivity.summary())
        print(f"Posterior means under each prior\n{sensitivity.estimates().round(3).to_string()}")
        if options.figures:
            options.figures.mkdir(parents=True, exist_ok=True)
            for plot in (best.plot_trace, best.plot_posterior, best.plot_residual_scatter):
                plot().savefig(options.figures / f"{plot.__name__.removeprefix('plot_')}-{q}.png", dpi=150)
    return table


if __name__ == "__main__":
    main()
