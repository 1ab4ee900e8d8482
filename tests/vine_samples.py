"""Vines and samples that tests, benchmarks and studies share."""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.optimize.elementwise import find_root

from copmodels.copulas import Vine, get
from copmodels.copulas.vines.structure import allowed_edges, nodes_after, spanning

THREE = {"a,b": "clayton", "b,c": "gumbel", "a,c;b": "frank"}
MIXED = ["gaussian", "t", "clayton", "gumbel180", "frank", "joe", "bb1", "bb7", "clayton90", "gumbel270"]
OTHER_PARAMETER = {"t": [5.0], "bb1": [1.05], "bb7": [0.1]}


def random_vine(rng, dim, trees=3):
    """Return a vine of mixed families, whose dependence weakens tree by tree, and its parameters."""
    names, pairs, tree, params = [f"y{j + 1}" for j in range(dim)], {}, [], []
    for number in range(1, min(trees, dim - 1) + 1):
        allowed = allowed_edges(nodes_after(tree, dim))
        tree = spanning(allowed[i] for i in rng.permutation(len(allowed)))
        for edge in tree:
            pairs[edge.label(names)] = family = MIXED[rng.integers(len(MIXED))]
            tau = (0.1 + rng.uniform(0.2, 0.5) / number) * (-1 if family.endswith(("90", "270")) else 1)
            others = OTHER_PARAMETER.get(family, [])
            params += [float(get(family).tau_inverse(tau, *others)), *others]
    return Vine(pairs).for_responses(names), params


def normal_responses(rng, vine, params, n, x=None):
    """Return responses that are a covariate x plus standard normal errors under a vine."""
    x = rng.normal(size=n) if x is None else x
    u = vine.rvs(*params, size=n, rng=rng)
    return pd.DataFrame(stats.norm.ppf(u) + x[:, None], columns=vine.names).assign(x=x)


def counts_between(rng, n, theta):
    """Return normal a and c, joined through a count b by `THREE`, drawn by the pair copulas' own methods."""
    x, u = rng.normal(size=n), rng.uniform(size=n)
    b = stats.poisson.ppf(u, mean := np.exp(0.3 * x))
    low, high = stats.poisson.cdf([b - 1, b], mean)
    data, levels = pd.DataFrame({"x": x, "b": b}), get("frank").rvs(theta, size=n, rng=rng).T
    for name, family, strength, level in zip("ac", ("clayton", "gumbel"), (2.0, 1.8), levels):

        def gap(v, low, high, level, copula=get(family), strength=strength):  # noqa: B008
            ends = [copula.cdf(np.column_stack([v, end]), strength) for end in (low, high)]
            return (ends[1] - ends[0]) / (high - low) - level

        data[name] = x + stats.norm.ppf(find_root(gap, (0.0, 1.0), args=(low, high, level)).x)
    return data
