"""Cells of the validity study for the pairs of a vine, above all those of its second tree."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from validity_cells import Claim, clustered_rows, coefficients

import copmodels as cm

sys.path.append(str(Path(__file__).parents[1]))
from vine_samples import THREE, counts_between, normal_responses, random_vine

FRANK, NEW = 2.0, {"x": [1.0], "z": [0.0]}
VINE = cm.copulas.Vine(THREE)
TAU = float(cm.copulas.get("frank").tau(FRANK))


def claims(results, truths, tau=TAU):
    row = results.dependence(NEW).loc[0, "a, c; b"]
    return coefficients(results, truths) | {
        "tau(a,c;b)": Claim(tau, row["tau_ci_lower"], row["tau_ci_upper"])
    }


def second_tree(n, rng, margins="normal", slope=None, **options):
    """A Frank pair over a Clayton and a Gumbel one. With a `slope`, its theta has z as a covariate."""
    z = rng.normal(size=n)
    data = normal_responses(rng, VINE, [2.0, 1.8, FRANK + (slope or 0) * z], n).assign(z=z)
    formula = "a + b + c ~ x" + " | theta(a,c;b) ~ z" * (slope is not None)
    truths = {"theta(a,b):Intercept": np.log(2), "theta(a,c;b):Intercept": FRANK}
    truths |= {} if slope is None else {"theta(a,c;b):z": slope}
    return claims(cm.copreg(formula, data, margins=margins, copula=VINE).fit(**options), truths)


def strong_first_tree(n, rng, **options):
    """The earlier stages' errors weigh most on the second tree where the first is strong."""
    vine = cm.copulas.Vine({"a,b": "gumbel", "b,c": "clayton", "a,c;b": "clayton"})
    results = cm.copreg("a + b + c ~ x", normal_responses(rng, vine, [4.0, 6.0, 2.0], n), copula=vine).fit(
        **options
    )
    return claims(results, {"theta(a,c;b):Intercept": np.log(2)}, 0.5)


def independent_pair(n, rng):
    data = normal_responses(rng, VINE, [2.0, 1.8, 1e-9], n)
    results = cm.copreg("a + b + c ~ x", data, copula=VINE).fit()
    test = results.lr_test(copula=cm.copulas.Vine({"a,b": "clayton", "b,c": "gumbel"}))
    return claims(results, {"theta(a,c;b):Intercept": 0}, 0) | {
        "lr_test": Claim(0, -np.inf, np.inf, test.pvalue)
    }


def counts(n, rng):
    results = cm.copreg(
        "a + b + c ~ x", counts_between(rng, n, FRANK), margins={"b": "poisson"}, copula=VINE
    ).fit()
    return claims(results, {"theta(a,c;b):Intercept": FRANK})


def censored(n, rng):
    data = normal_responses(rng, VINE, [2.0, 1.8, FRANK], n)
    data = data.assign(hidden=data["b"] > 0.5, b=data["b"].clip(upper=0.5))
    results = cm.copreg("a + censored(b, right=hidden) + c ~ x", data, copula=VINE).fit()
    return claims(results, {"theta(a,c;b):Intercept": FRANK})


def clusters(count, rng):
    groups, draw = clustered_rows(count, rng)
    b, first, second = draw(rng), draw(rng), draw(rng)
    data = pd.DataFrame(
        {"b": b, "a": 0.6 * b + 0.8 * first, "c": 0.6 * b + 0.8 * (0.6 * first + 0.8 * second)}
    )
    vine = cm.copulas.Vine(dict.fromkeys(THREE, "gaussian"))
    results = cm.copreg("a + b + c ~ x", data.assign(x=draw(rng)), copula=vine).fit(
        cov_type="cluster", cov_kwds={"groups": groups}
    )
    return claims(results, {"theta(a,c;b):Intercept": np.arctanh(0.6)}, 2 / np.pi * np.arcsin(0.6))


def many_responses(n, rng):
    vine, params = random_vine(np.random.default_rng(0), 8)
    data = normal_responses(rng, vine, params, n)
    results = cm.copreg(f"{' + '.join(vine.names)} ~ x", data, copula=vine).fit()
    later = [
        (p, value)
        for p, value, pair in zip(vine.parameters, params, vine.edges)
        if len(vine.given(pair)) == 1
    ]
    return coefficients(
        results, {f"{p.name}:Intercept": p.to_predictor(value) for p, value in later if p.stem == "theta"}
    )


CELLS = {
    **{f"vine, second tree, {n} rows": partial(second_tree, n) for n in (50, 300)},
    **{f"vine, no slope in the second tree, {n} rows": partial(second_tree, n, slope=0) for n in (50, 300)},
    "vine, a slope in the second tree, 200 rows": partial(second_tree, 200, slope=1.5),
    "vine, second tree, full ML, 100 rows": partial(second_tree, 100, estimator="fml"),
    "vine, second tree, a sandwich, 100 rows": partial(second_tree, 100, cov_type="HC2"),
    "vine, second tree, ranks, 200 rows": partial(second_tree, 200, margins="empirical"),
    **{f"vine, strong first tree, {n} rows": partial(strong_first_tree, n) for n in (100, 1000)},
    "vine, strong first tree, full ML, 100 rows": partial(strong_first_tree, 100, estimator="fml"),
    "vine, an independent pair in the second tree, 100 rows": partial(independent_pair, 100),
    "vine, second tree given a count, 200 rows": partial(counts, 200),
    "vine, second tree given a censored response, 150 rows": partial(censored, 150),
    "vine, second tree of 8 responses, 300 rows": partial(many_responses, 300),
    "vine, second tree, 20 clusters": partial(clusters, 20),
}
