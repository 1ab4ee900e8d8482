"""Time the default reports, from the fitted results to the HTML, and measure their size."""

import numpy as np
import pandas as pd
from harness import seconds, show

import copmodels as cm


def large_sample(n):
    rng = np.random.default_rng(0)
    x = rng.normal(size=n)
    u = cm.copulas.get("gumbel").rvs(1 + np.exp(0.3 * x), rng=rng)
    y = cm.margins.get("mbur").ppf(u, 1 / (1 + np.exp(-0.5 - 0.4 * x[:, None])))
    return pd.DataFrame({"a": y[:, 0], "b": y[:, 1], "x": x})


def measure(label, formula, data, most_seconds, most_megabytes):
    results, pages = cm.copreg(formula, data, margins="mbur", copula="gumbel").fit(), []
    spent = seconds(lambda: pages.append(results.report().to_html()))
    show(f"{label}: time", spent, "s", at_most=most_seconds)
    show(f"{label}: size", len(pages[0].encode()) / 1e6, "MB", at_most=most_megabytes)


if __name__ == "__main__":
    oecd = "water + support ~ log(lifeexp/100) | theta ~ lifeexp"
    measure("OECD report, with three bootstraps of 999 replicates", oecd, cm.datasets.oecd(), 5, 2)
    measure("Report on 100,000 rows", "a + b ~ x | theta ~ x", large_sample(100_000), 20, 5)
