"""Cells of the validity study: chances and expectations that are read from ranked residuals."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import stats
from validity_cells import claim

import copmodels as cm

SLOPE = 0.4


def chances(margin, n, rho, skewed, rng):
    """Two responses with normal or lognormal errors. Limits are stated for the normal ones."""
    law, shape = stats.multivariate_normal([0, 0], [[1, rho], [rho, 1]]), np.exp if skewed else np.asarray
    x = rng.standard_normal((n, 1))
    data = pd.DataFrame(np.c_[x, SLOPE * x + shape(law.rvs(n, random_state=rng))], columns=["x", "a", "b"])
    results, new = cm.copreg("a + b ~ x", data, margins=margin).fit(), {"x": [0.0]}

    def chance(truth, **sides):
        stated = {side: {name: shape(end) for name, end in ends.items()} for side, ends in sides.items()}
        return claim(truth, results.probability(new, alpha=0.05, **stated).iloc[0])

    band = stats.norm.cdf(0.5) - stats.norm.cdf(-0.5)
    expected = results.expect(lambda y: (shape(-0.5) < y["a"]) & (y["a"] <= shape(0.5)), new)
    return {
        "a band": chance(band, above={"a": -0.5}, below={"a": 0.5}),
        "the band, by expect": claim(band, expected.iloc[0].drop("pvalue")),
        "a box": chance(law.cdf([1, 1], lower_limit=[0, 0]), above={"a": 0, "b": 0}, below={"a": 1, "b": 1}),
        "both low": chance(law.cdf([0, 0]), below={"a": 0, "b": 0}),
        "a tail in a tail": chance(stats.norm.sf(1) / 0.5, above={"a": 1}, given_above={"a": 0}),
    }


CELLS = {
    f"chances, {margin}, {n} rows, rho {rho}{', skewed' * skewed}": partial(chances, margin, n, rho, skewed)
    for margin in ("empirical", "ald")
    for n, rho, skewed in ((100, 0.5, False), (300, 0.9, False), (300, 0.5, True))
}
