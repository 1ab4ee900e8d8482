"""Coverage, size and power under known truths. Usage: study_inference.py [samples]"""

import sys
import warnings

import numpy as np
import pandas as pd
from harness import show
from samples import sample

import copmodels as cm

SAMPLES = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
ROWS = 200
MODELS = [
    (["mbur", "mbur"], "gumbel"),
    (["gamma", "normal"], "clayton"),
    (["bernoulli", "poisson"], "gaussian"),
]


def rates(title, trial, low=None, high=None, samples=SAMPLES):
    with warnings.catch_warnings(action="ignore", category=cm.FitWarning):
        table = pd.DataFrame([trial(seed) for seed in range(samples)])
    for name, rate in table.mean().items():
        show(f"{title}: {name}", 100 * rate, f"% of {samples}", low, high)


def model(margins, copula, seed, slope, fitted=None, theta="x1"):
    data = sample(margins, copula, ROWS, 1, seed, theta_slope=slope)
    return cm.copreg(f"y1 + y2 ~ x1 | theta ~ {theta}", data, margins=margins, copula=fitted or copula)


def coverage(margins, copula, estimator, seed):
    results, family = model(margins, copula, seed, 0.3).fit(estimator), cm.copulas.get(copula)
    ends, tau = results.conf_int(), family.tau(family.parameters[0].from_predictor(0.5))
    found = {name: ends.at[name, 0] < 0.3 < ends.at[name, 1] for name in ("y1:x1", "theta:x1")}
    return found | {
        "tau(x)": results.dependence({"x1": 1.0}).eval(f"tau_ci_lower < {tau} < tau_ci_upper").item()
    }


def size(margins, copula, estimator, seed):
    results = model(margins, copula, seed, 0).fit(estimator)
    return {"Wald": results.pvalues["theta:x1"] < 0.05, "LR": results.lr_test("theta ~ 1").pvalue < 0.05}


def bootstrap_coverage(seed):
    results, found = model(["mbur", "mbur"], "gumbel", seed, 0.3).fit(), {}
    for kind, method in (("parametric", "percentile"), ("pairs", "bca")):
        ends = results.bootstrap(199, kind, rng=seed).conf_int(method=method)
        found |= {
            f"{kind} {method} {name}": ends.at[name, 0] < 0.3 < ends.at[name, 1]
            for name in ("y1:x1", "theta:x1")
        }
    return found


def bootstrap_size(seed):
    results = model(["mbur", "mbur"], "gumbel", seed, 0).fit()
    found = {"LR": results.lr_test("theta ~ 1", 99, rng=seed).pvalue <= 0.05}
    return found | (results.gof(99, rng=seed)["pvalue"][["ad(y1)", "cvm", "ad", "kendall"]] <= 0.05).to_dict()


def independence_size(seed):
    fits = {
        theta: model(["mbur", "mbur"], "independence", seed, 0, "gumbel", theta).fit()
        for theta in ("1", "x1")
    }
    return {
        f"theta ~ {theta}": fit.lr_test(copula="independence").pvalue < 0.05 for theta, fit in fits.items()
    }


def power(margin, tau, seed):
    u = cm.copulas.Clayton().rvs(2 * tau / (1 - tau), size=ROWS, rng=seed)
    y = cm.margins.get(margin).ppf(u, *{"normal": (0, 1), "mbur": (0.6,)}[margin])
    results = cm.CopulaRegression(y, None, margin, "gumbel").fit()
    return (results.gof(99, rng=seed)["pvalue"][["cvm", "ad", "kendall"]] <= 0.05).to_dict()


def smooth_bands(seed):
    data = sample(["normal", "normal"], "gaussian", 600, 3, seed, curved=True, theta_slope=0.5)
    results = cm.copreg("y1 ~ s(x1) | y2 ~ s(x2) | theta ~ s(x3)", data).fit()
    band, theta = results.get_prediction().summary_frame()["y1"], results.dependence()
    return {
        "margin": (0.2 + 0.6 * np.sin(2 * data.x1)).between(band["lower"], band["upper"]).mean(),
        "theta": np.tanh(0.2 + 0.5 * np.sin(2 * data.x3))
        .between(theta["theta_ci_lower"], theta["theta_ci_upper"])
        .mean(),
    }


if __name__ == "__main__":
    for margins, copula in MODELS:
        for estimator in ("ifm", "fml"):
            title, arguments = f"{' + '.join(margins)}, {copula}, {estimator}", (margins, copula, estimator)
            rates(f"Coverage, {title}", lambda seed, a=arguments: coverage(*a, seed), 92, 98)
            rates(f"Size, {title}", lambda seed, a=arguments: size(*a, seed), 3, 7)
    rates("Size, independence within Gumbel", independence_size, 3, 7)
    rates("Bootstrap coverage", bootstrap_coverage, 92, 98, SAMPLES // 2)
    rates("Bootstrap size", bootstrap_size, 3, 7, SAMPLES // 2)
    for case in (("normal", 0.5), ("mbur", 0.5), ("mbur", 0.35)):
        title = "Power against Clayton data, {} margins, tau {}".format(*case)
        rates(title, lambda seed, case=case: power(*case, seed), 85, samples=SAMPLES // 5)
    rates("Coverage of smooths' bands", smooth_bands, 92, 98, SAMPLES // 5)
