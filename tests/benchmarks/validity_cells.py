"""The awkward designs of the validity study. A cell draws one sample, fits it, and lists what is true.

In most cells x has an effect and z has none, so that one fit gives size, coverage and power.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import signal, special, stats

import copmodels as cm

RHO, SLOPE, SIGMA = 0.5, 0.4, 0.7
TAU = 2 / np.pi * np.arcsin(RHO)
NEW = {"x": [1.0], "z": [0.0]} | {f"w{j}": [0.0] for j in range(3)}


class Claim(NamedTuple):
    """An interval beside the truth. A p-value is for zero, and so measures size or power."""

    truth: float
    lower: float
    upper: float
    pvalue: float = np.nan


def claim(truth, row):
    return Claim(truth, row["lower"], row["upper"], row.get("pvalue", np.nan))


def coefficients(results, truths):
    table = results.summary_frame()
    return {name: claim(truth, table.loc[name]) for name, truth in truths.items()}


def tau_claim(results, truth, new=NEW):
    row = results.dependence(new).iloc[0]
    return {"tau": Claim(truth, row["tau_ci_lower"], row["tau_ci_upper"])}


def scores(rng, draw, rho=RHO):
    """Return two standard normal series with correlation rho, from a way to draw one."""
    first = draw(rng)
    return first, rho * first + np.sqrt(1 - rho**2) * draw(rng)


def independent(n):
    return lambda rng: rng.standard_normal(n)


def regression(rng, x, z, errors, formula="y1 + y2 ~ x + z | theta ~ z", extra=None, weights=None, **options):
    """Fit a normal and a gamma response under a Gaussian copula."""
    data = pd.DataFrame({"x": x, "z": z} | (extra or {}))
    mean = np.exp(SLOPE * data["x"])
    data["y1"] = SLOPE * data["x"] + SIGMA * errors[0]
    data["y2"] = stats.gamma.ppf(special.ndtr(errors[1]), SIGMA**-2) * SIGMA**2 * mean
    results = cm.copreg(formula, data, margins=["normal", "gamma"], sample_weights=weights).fit(**options)
    truths = {"y1:z": 0, "y2:z": 0, "y1:x": SLOPE, "y2:x": SLOPE, "sigma(y1):Intercept": np.log(SIGMA)}
    found = coefficients(results, truths | ({"theta:z": 0} if "theta" in formula else {}))
    predicted = results.get_prediction(NEW).summary_frame()["y2"].iloc[0]
    high = results.get_prediction(NEW, q=0.9).summary_frame()["y1"].iloc[0]
    joint = results.probability(
        NEW, below={"y1": SLOPE, "y2": np.exp(SLOPE) * stats.gamma.median(SIGMA**-2) * SIGMA**2}, alpha=0.05
    )
    effects = results.get_margeff()
    return (
        found
        | tau_claim(results, TAU)
        | {
            "mean of y2": claim(np.exp(SLOPE), predicted),
            "quantile of y1": claim(SLOPE + SIGMA * special.ndtri(0.9), high),
            "joint probability": claim(0.25 + TAU / 4, joint.iloc[0]),
            "effect of x on y2": claim(SLOPE * np.average(mean, weights=weights), effects.loc["y2", "x"]),
            "effect of z on y2": claim(0, effects.loc["y2", "z"]),
        }
    )


def rows(n, rng, far=None, **options):
    x, z = rng.standard_normal((2, n))
    z[0] = far or z[0]
    return regression(rng, x, z, scores(rng, independent(n)), **options)


def many_terms(n, rng):
    extra = {f"w{j}": rng.standard_normal(n) for j in range(3)}
    return rows(n, rng, formula="y1 + y2 ~ x + z + w0 + w1 + w2", extra=extra)


def weighted(n, rng):
    return rows(n, rng, weights=rng.lognormal(0, 0.7, n))


def clustered_rows(count, rng, share=0.3):
    """Return each row's cluster, which has from 5 to 50 rows, and a way to draw clustered values."""
    groups = np.repeat(np.arange(count), np.geomspace(5, 50, count).round().astype(int))
    return (
        groups,
        lambda rng: (
            np.sqrt(share) * rng.standard_normal(count)[groups]
            + np.sqrt(1 - share) * rng.standard_normal(len(groups))
        ),
    )


def clusters(count, rng):
    """z is a treatment of half of the clusters, and x varies mostly within them."""
    groups, draw = clustered_rows(count, rng)
    treated = rng.permutation(np.arange(count) % 2)[groups]
    return regression(
        rng, draw(rng), treated, scores(rng, draw), cov_type="cluster", cov_kwds={"groups": groups}
    )


def rare_level(size, rng, n=100):
    z = 1.0 * (np.arange(n) < size)
    return regression(
        rng,
        rng.standard_normal(n),
        z,
        scores(rng, independent(n)),
        "y1 + y2 ~ x + z",
        weights=rng.uniform(1, 2, n),
    )


def own_sigma(size, rng, n=100):
    """A small group with a spread of its own."""
    z = 1.0 * (np.arange(n) < size)
    data = {"z": z, "y": rng.standard_normal(n) * (1 + 2 * z)}
    return coefficients(cm.copreg("y ~ z | sigma(y) ~ z", data).fit(), {"y:z": 0, "sigma(y):z": np.log(3)})


def autoregressive(n, rho):
    return lambda rng: signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.standard_normal(n + 100))[100:]


def serial(n, rho, rng):
    draw = autoregressive(n, rho)
    return regression(rng, draw(rng), draw(rng), scores(rng, draw), cov_type="HAC")


OECD = "water + support ~ log(lifeexp/100) | theta ~ lifeexp"


def oecd(varies, rng, fits={}):  # noqa: B006
    """The README's model, on draws from its own fit, or from that with constant dependence."""
    if varies not in fits:
        formula = OECD if varies else OECD.split(" | ")[0]
        fits[varies] = cm.copreg(formula, cm.datasets.oecd(), margins="mbur", copula="gumbel").fit()
    truth, new = fits[varies], {"lifeexp": [80.0]}
    data = truth.simulate(rng=rng).assign(lifeexp=cm.datasets.oecd()["lifeexp"])
    results = cm.copreg(OECD, data, margins="mbur", copula="gumbel").fit()
    names = ["water:log(lifeexp / 100)", "theta:lifeexp"]
    effect = truth.get_margeff()["estimate"].get(("tau", "lifeexp"), 0)
    found = coefficients(results, {name: truth.params.get(name, 0) for name in names})
    found["effect on tau"] = claim(effect, results.get_margeff().loc["tau", "lifeexp"])
    return found | tau_claim(results, truth.dependence(new)["tau"].item(), new)


def weak_dependence(n, rng, theta=0.3):
    """Clayton near independence, where the estimate is often on the boundary."""
    y = special.ndtri(cm.copulas.get("clayton").rvs(theta, size=n, rng=rng))
    return tau_claim(cm.CopulaRegression(y, None, "normal", "clayton").fit(), theta / (theta + 2))


def boundary_elsewhere(rng, count=30):
    """An underdispersed count sends its negative binomial to the Poisson, beside a clustered test."""
    groups, draw = clustered_rows(count, rng)
    data = pd.DataFrame(
        {"z": rng.standard_normal(count)[groups], "x": draw(rng), "k": rng.binomial(6, 0.5, len(groups))}
    )
    model = cm.copreg(
        "a ~ x + z | k ~ 1", data.assign(a=SLOPE * data["x"] + draw(rng)), margins=["normal", "negbin"]
    )
    results = model.fit(cov_type="cluster", cov_kwds={"groups": groups})
    ratio = Claim(0, -np.inf, np.inf, results.lr_test("a ~ x").pvalue)
    return coefficients(results, {"a:z": 0, "a:x": SLOPE}) | {"likelihood ratio": ratio}


def instrument(strength, binary, rng, n=300):
    """A confounded treatment with no effect. `strength` is the instrument's mean z statistic."""
    x, z = rng.standard_normal((2, n))
    first, second = scores(rng, independent(n))
    treatment = 0.5 * x + strength / np.sqrt(n * (0.6 if binary else 1)) * z + first
    data = {"x": x, "z": z, "d": 1.0 * (treatment > 0) if binary else treatment, "y": SLOPE * x + second}
    margins = [cm.margins.Bernoulli("probit") if binary else "normal", "normal"]
    results = cm.copreg("d ~ x + z | y ~ d + x", data, margins=margins, copula="gaussian").fit()
    predicted = results.get_prediction({"x": [0.0], "z": [0.0], "d": [1.0]}).summary_frame()["y"].iloc[0]
    found = {"mean of y": claim(0, predicted), "effect of d": claim(0, results.get_margeff().loc["y", "d"])}
    return coefficients(results, {"y:d": 0, "y:x": SLOPE}) | tau_claim(results, TAU) | found


def many_instruments(slope, rng, n=200):
    data = pd.DataFrame(rng.standard_normal((n, 10)), columns=[*"abcdefghij"])
    first, data["y"] = scores(rng, independent(n), 0.8)
    data["x"] = slope * data[[*"abcdefghij"]].sum(axis=1) + first
    return coefficients(cm.copreg(f"x ~ {' + '.join('abcdefghij')} | y ~ x", data).fit(), {"y:x": 0})


def overdispersed(n, rng):
    x, z = rng.standard_normal((2, n))
    data = {"x": x, "z": z, "y": rng.poisson(np.exp(1.5 + SLOPE * x) * rng.exponential(size=n))}
    return coefficients(cm.copreg("y ~ x + z", data, margins="poisson").fit(), {"y:z": 0, "y:x": SLOPE})


def fitted_tails(margin, n, rng):
    x, z = rng.standard_normal((2, n))
    errors = stats.genextreme.rvs(-0.1, size=n, random_state=rng) if margin == "gev" else rng.standard_t(5, n)
    results = cm.copreg("y ~ x + z", {"x": x, "z": z, "y": SLOPE * x + errors}, margins=margin).fit()
    return coefficients(results, {"y:z": 0, "y:x": SLOPE})


def skewed(n, rng):
    """Lognormal responses under the default normal margins."""
    (a, b), z = np.exp(scores(rng, independent(n))), rng.standard_normal(n)
    results = cm.copreg("a + b ~ 1 | sigma(a) ~ z | theta ~ z", {"a": a, "b": b, "z": z}).fit()
    return coefficients(results, {"theta:z": 0, "sigma(a):z": 0})


def heavy_placebo(formula, margin, name, rng, n=200):
    """Responses with a few giants, as firms' sales have, and a covariate that has nothing to do with them."""
    a, b = np.ceil(np.exp(1.5 * np.array(scores(rng, independent(n), 0.8))))
    data = {
        "a": a + (margin != "poisson") * rng.random(n),
        "b": b + rng.random(n),
        "z": rng.standard_normal(n),
    }
    return coefficients(cm.copreg(formula, data, margins=margin).fit(), {name: 0})


def small_group(margin, rng, n=1000, size=40):
    """Two small groups among responses with a few giants. One has four times the mean."""
    group = np.arange(n) // size
    y = rng.lognormal(0, 1.5, n) * np.where(group == 1, 4.0, 1.0)
    data = {"z": 1 * (group == 0), "x": 1 * (group == 1), "y": rng.poisson(y) if margin == "poisson" else y}
    return coefficients(cm.copreg("y ~ x + z", data, margins=margin).fit(), {"y:z": 0, "y:x": np.log(4)})


def spread_with_size(n, rng):
    """The spread is in proportion to a skewed regressor, as with firms' sales."""
    z = rng.lognormal(0, 1.2, n)
    return coefficients(cm.copreg("y ~ z", {"z": z, "y": z * rng.standard_normal(n)}).fit(), {"y:z": 0})


def uneven_spread(n, rng):
    x, z = rng.standard_normal((2, n))
    data = {"x": x, "z": z, "y": SLOPE * x + np.exp(0.5 * z) * rng.standard_normal(n)}
    return coefficients(cm.copreg("y ~ x + z", data).fit(), {"y:z": 0, "y:x": SLOPE})


def two_ways(firms, years, share, rng):
    """Each way has a `share` of the variance of every variable."""
    firm, year = np.divmod(np.arange(firms * years), years)

    def draw(rng):
        shared = rng.standard_normal(firms)[firm] + rng.standard_normal(years)[year]
        return np.sqrt(share) * shared + np.sqrt(1 - 2 * share) * rng.standard_normal(len(firm))

    options = {"cov_type": "cluster", "cov_kwds": {"groups": [firm, year]}}
    return regression(rng, draw(rng), draw(rng), scores(rng, draw), **options)


def trend(n, rho, rng, noise=0.0, **panel):
    data = {"t": np.arange(n) / n, "x": rng.standard_normal(n)}
    data["y"] = SLOPE * data["x"] + autoregressive(n, rho)(rng) + noise * rng.standard_normal(n)
    return coefficients(cm.copreg("y ~ t + x", data, **panel).fit(cov_type="HAC"), {"y:t": 0, "y:x": SLOPE})


LAWS = {"normal": stats.norm(), "t(4)": stats.t(4), "exponential": stats.expon()}


def quantiles(model, n, q, law, rng, draw=None, outlier=False, covariate=None, **options):
    """Two quantile regressions, by `ald` margins or by SUQR."""
    draw, law = draw or independent(n), LAWS[law]
    errors = law.ppf(special.ndtr(scores(rng, draw))) - law.ppf(q)
    data = pd.DataFrame({"x": draw(rng), "z": draw(rng) if covariate is None else covariate})
    data["y1"], data["y2"] = SLOPE * data["x"].to_numpy() + errors
    if outlier:
        data.loc[np.argmax(errors[0]), "y1"] = 99999999
    if model == "suqr":
        results = cm.suqr("y1 ~ x + z | y2 ~ x", data, q=q).fit(
            draws=250, chains=4, rng=rng, progress=False, **options
        )
    else:
        results = cm.copreg("y1 ~ x + z | y2 ~ x", data, margins=cm.margins.ALD(q)).fit(**options)
    found = coefficients(results, {"y1:z": 0, "y1:x": SLOPE, "y2:Intercept": 0})
    predicted = results.get_prediction(NEW).summary_frame()["y1"].iloc[0]
    other = results.get_prediction(NEW, q=0.8).summary_frame()["y2"].iloc[0]
    found |= {
        "quantile of y1": claim(SLOPE, predicted),
        "0.8 quantile of y2": claim(SLOPE + law.ppf(0.8) - law.ppf(q), other),
    }
    return found | tau_claim(results, TAU)


def scrambled(n, rng, theta=4.0):
    """Exponential errors pile up at zero, which is where Clayton's dependence lies."""
    x, errors = (
        rng.standard_normal((n, 2)),
        stats.expon.ppf(cm.copulas.get("clayton").rvs(theta, size=n, rng=rng)),
    )
    data = pd.DataFrame(np.c_[x, x + errors], columns=["x", "z", "y1", "y2"])
    return tau_claim(
        cm.copreg("y1 ~ x | y2 ~ z", data, margins="ald", copula="clayton").fit(), theta / (theta + 2)
    )


def clustered_quantiles(model, count, rng):
    groups, draw = clustered_rows(count, rng)
    options = {"cov_type": "cluster", "cov_kwds": {"groups": groups}}
    return quantiles(
        model, len(groups), 0.5, "normal", rng, draw, covariate=(np.arange(count) % 2)[groups], **options
    )


def ties(margin, levels, n, rng):
    """Independent responses on a scale of a few points, or with a mass at zero if `levels` is 0."""
    data = pd.DataFrame(rng.standard_normal((n, 3)), columns=["a", "b", "x"])
    for name in "ab":
        data[name] = np.floor(levels * special.ndtr(data[name])) if levels else np.maximum(data[name], 0)
    return coefficients(cm.copreg("a + b ~ x", data, margins=margin).fit(), {"theta:Intercept": 0, "a:x": 0})


def paths(n, margins, rng, draw=None, **options):
    """x acts on y through m, and not directly."""
    draw = draw or independent(n)
    x = draw(rng)
    m = RHO * x + np.sqrt(1 - RHO**2) * draw(rng)
    data = {"x": x, "m": m, "y": RHO * m + np.sqrt(1 - RHO**2) * draw(rng)}
    results = cm.pathmodel("m ~ x | y ~ m + x", data, margins=margins).fit(**options)
    mediated = claim(RHO**2, results.effect_intervals().loc["x", "mediated"])
    return coefficients(results, {"y:x": 0, "m:x": RHO, "y:m": RHO}) | {"mediated": mediated}


def clustered_paths(count, rng):
    groups, draw = clustered_rows(count, rng)
    return paths(len(groups), "empirical", rng, draw, cov_type="cluster", cov_kwds={"groups": groups})


CELLS = {
    **{f"{n} rows": partial(rows, n) for n in (20, 41, 200)},
    "20 rows, five regressors": partial(many_terms, 20),
    "41 rows, full ML": partial(rows, 41, estimator="fml"),
    **{f"{n} rows, a covariate at 6": partial(rows, n, far=6.0) for n in (41, 200)},
    **{f"{n} rows, sampling weights": partial(weighted, n) for n in (41, 200)},
    "OECD, constant dependence": partial(oecd, False),
    "OECD, varying dependence": partial(oecd, True),
    "41 rows, Clayton near independence": partial(weak_dependence, 41),
    **{f"{count} unequal clusters": partial(clusters, count) for count in (6, 10, 30)},
    **{f"a level of {size} in a sandwich": partial(rare_level, size) for size in (1, 2, 5)},
    "a level of 5 with its own sigma": partial(own_sigma, 5),
    **{f"serial, {n} rows, rho {rho}": partial(serial, n, rho) for n, rho in ((200, 0.5), (500, 0.8))},
    **{f"a trend, {n} rows, rho {rho}": partial(trend, n, rho) for n, rho in ((100, 0.9), (200, 0.97))},
    "a trend, 200 rows, rho 0.999": partial(trend, 200, 0.999),
    "a trend, 200 rows, rho 0.95 under noise": partial(trend, 200, 0.95, noise=1.0),
    **{f"a trend in an AR(1) copula, rho {rho}": partial(trend, 100, rho, time="t") for rho in (0.5, 0.95)},
    **{f"{margin} margin, 20 rows": partial(fitted_tails, margin, 20) for margin in ("gev", "t")},
    "skewed responses under normal margins": partial(skewed, 200),
    "giants, a placebo on theta": partial(heavy_placebo, "a + b ~ 1 | theta ~ z", "normal", "theta:z"),
    "giants, a placebo on sigma": partial(heavy_placebo, "a ~ 1 | sigma(a) ~ z", "normal", "sigma(a):z"),
    "giants, a placebo on a count": partial(heavy_placebo, "a ~ z", "poisson", "a:z"),
    **{f"giants, small groups, {margin}": partial(small_group, margin) for margin in ("poisson", "gamma")},
    "uneven spread along a skewed regressor, 41 rows": partial(spread_with_size, 41),
    **{f"uneven spread, {n} rows": partial(uneven_spread, n) for n in (41, 200, 1000)},
    **{
        f"two-way clusters, {firms} by {years}, shares of {share}": partial(two_ways, firms, years, share)
        for firms, years, share in ((50, 10, 0.25), (20, 20, 0.0))
    },
    "an overdispersed count under a Poisson margin": partial(overdispersed, 200),
    **{f"ten instruments with slopes of {slope}": partial(many_instruments, slope) for slope in (0, 0.2)},
    "a boundary in another equation": boundary_elsewhere,
    **{
        f"{'binary' if binary else 'continuous'} treatment, instrument's z {strength}": partial(
            instrument, strength, binary
        )
        for binary in (False, True)
        for strength in (0, 2, 6)
    },
    **{
        f"ties, {margin}, {levels or 'half zeros'}": partial(ties, margin, levels, 400)
        for margin in ("empirical", "ald")
        for levels in (0, 5, 10, 30)
    },
    **{
        f"paths, {margins}, {n} rows": partial(paths, n, margins)
        for margins in ("empirical", "normal")
        for n in (20, 41, 200)
    },
    "ald, Clayton's tail against a limit": partial(scrambled, 200),
    "paths, 10 unequal clusters": partial(clustered_paths, 10),
}
for model in ("ald", "suqr"):
    designs = [(20, 0.5, "normal"), (41, 0.25, "normal"), (200, 0.5, "t(4)"), (200, 0.1, "exponential")]
    designs += [(100, 0.01, "normal"), (800, 0.01, "t(4)"), (200, 0.05, "t(4)"), (2000, 0.005, "t(4)")]
    CELLS |= {
        f"{model}, {n} rows, q {q}, {law}": partial(quantiles, model, n, q, law) for n, q, law in designs
    }
    CELLS |= {
        f"{model}, an outlier": partial(quantiles, model, 200, 0.5, "normal", outlier=True),
        **{
            f"{model}, a level of {size}": partial(
                quantiles, model, 200, 0.25, "normal", covariate=1.0 * (np.arange(200) < size)
            )
            for size in (8, 16)
        },
        f"{model}, 10 unequal clusters": partial(clustered_quantiles, model, 10),
        f"{model}, serial": partial(
            quantiles, model, 400, 0.25, "normal", draw=autoregressive(400, 0.7), cov_type="HAC"
        ),
    }
