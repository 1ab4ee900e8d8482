"""Time fits by full ML, from formula to standard errors. GJRM is timed too where Rscript can load it."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from harness import seconds, show
from samples import SHAPES, formula_for, sample
from scipy import special, stats
from statsmodels.base.model import GenericLikelihoodModel

import copmodels as cm

PROBIT = cm.margins.Bernoulli("probit")
SMOOTH = "y1 ~ s(x1) | y2 ~ s(x2) | theta ~ s(x3)"
# Margins, copula, rows, covariates, GJRM's names, and the least speed-up wanted.
CASES = [
    (["gamma", "beta"], "gumbel", 41, 1, "GA BE G0", 20),
    (["gamma", "beta"], "gumbel", 1_000, 5, "GA BE G0", 150),
    (["gamma", "beta"], "gumbel", 10_000, 5, "GA BE G0", 300),
    (["lognormal", "normal"], "clayton", 10_000, 5, "LN N C0", 200),
    ([PROBIT, PROBIT], "gaussian", 10_000, 5, "probit probit N", 150),
    (["gamma", "beta"], "gumbel", 5_000, 3, "GA BE G0 smooth", 30),
]


def fit(formula, data, margins, copula, estimator="fml"):
    results = cm.copreg(formula, data, margins=margins, copula=copula).fit(estimator)
    assert results.converged and np.isfinite(results.bse).all()
    return results


def gjrm(data, *arguments, script="time_gjrm.R"):
    """Return GJRM's CPU seconds and log-likelihood, or None where it is not installed."""
    if not shutil.which("Rscript"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(Path(folder) / "data.csv", index=False)
        command = [
            "Rscript",
            Path(__file__).parent / "peers" / script,
            Path(folder) / "data.csv",
            *arguments,
        ]
        run = subprocess.run(command, capture_output=True, text=True)
    return None if run.returncode else [float(word) for word in run.stdout.split()[-2:]]


class PlainGumbel(GenericLikelihoodModel):
    """Gamma and beta margins under a Gumbel copula, as a statsmodels user would write them."""

    def loglike(self, params):
        k, (y1, y2) = self.exog.shape[1], self.endog.T
        shape, phi = np.exp(-2 * params[k]), np.exp(params[2 * k + 1])
        scale, mean = (
            np.exp(self.exog @ params[:k]) / shape,
            special.expit(self.exog @ params[k + 1 : 2 * k + 1]),
        )
        theta, a, b = 1 + np.exp(self.exog[:, :3] @ params[2 * k + 2 :]), mean * phi, (1 - mean) * phi
        w1, w2 = -stats.gamma.logcdf(y1, shape, scale=scale), -np.log(stats.beta.cdf(y2, a, b))
        x = (w1**theta + w2**theta) ** (1 / theta)
        copula = (
            w1 + w2 - x + (theta - 1) * np.log(w1 * w2) + (1 - 2 * theta) * np.log(x) + np.log(x + theta - 1)
        )
        return np.sum(stats.gamma.logpdf(y1, shape, scale=scale) + stats.beta.logpdf(y2, a, b) + copula)


class PlainClayton(GenericLikelihoodModel):
    """Lognormal and normal margins under a Clayton copula, likewise."""

    def loglike(self, params):
        k, (y1, y2) = self.exog.shape[1], self.endog.T
        first = stats.lognorm(np.exp(params[k]), scale=np.exp(self.exog @ params[:k]))
        second = stats.norm(self.exog @ params[k + 1 : 2 * k + 1], np.exp(params[2 * k + 1]))
        theta, u, v = np.exp(self.exog[:, :3] @ params[2 * k + 2 :]), first.cdf(y1), second.cdf(y2)
        copula = (
            np.log1p(theta)
            - (1 + theta) * np.log(u * v)
            - (2 + 1 / theta) * np.log(u**-theta + v**-theta - 1)
        )
        return np.sum(first.logpdf(y1) + second.logpdf(y2) + copula)


PLAIN = {"GA BE G0": PlainGumbel, "LN N C0": PlainClayton}


def plain_fit(kind, data, results):
    """Fit with numerical derivatives, from a start near the estimate."""
    design = np.column_stack([np.ones(len(data)), data.filter(like="x")])
    with warnings.catch_warnings(action="ignore"):
        return (
            kind(data[["y1", "y2"]].to_numpy(), design)
            .fit(0.9 * results.params.to_numpy(), "bfgs", maxiter=500, disp=False)
            .bse
        )


def against_peers(margins, copula, rows, covariates, arguments, target):
    smooth = arguments.endswith("smooth")
    data = sample(margins, copula, rows, covariates, seed=rows + 1, curved=smooth)
    formula = SMOOTH if smooth else formula_for(data)
    results, own = (
        fit(formula, data, margins, copula),
        seconds(lambda: fit(formula, data, margins, copula), 15),
    )
    show(f"{arguments}, {rows:,} rows", 1000 * own, "ms")
    show("  in bare log-likelihood evaluations", own / seconds(lambda: results.model.loglike(results.params)))
    if arguments in PLAIN:
        show(
            "  times quicker than a plain GenericLikelihoodModel",
            seconds(lambda: plain_fit(PLAIN[arguments], data, results), 1) / own,
        )
    if peer := gjrm(data, *arguments.split()):
        show(
            f"  times quicker than GJRM ({peer[0]:.3g} s; llf {peer[1] - results.llf:+.1g} from ours)",
            peer[0] / own,
            at_least=target,
        )


def every_family():
    options = {"gpd": {"threshold": 0}}
    every = {name: cm.margins.get(name, **options.get(name, {})) for name in cm.margins.REGISTRY}
    cases = {name: ([margin] * 2, "gaussian") for name, margin in every.items() if name != "empirical"}
    of_pairs = [name for name in cm.copulas.REGISTRY if not name.endswith(("exchangeable", "ar1"))]
    cases |= {f"{name} copula": (["normal"] * 2, name) for name in of_pairs}
    times = {}
    for name, (margins, copula) in cases.items():
        data = sample(margins, copula, 10_000)
        formula = formula_for(data, copula != "independence")
        if name.endswith("binomial"):
            data, formula = data.assign(n=SHAPES["trials"]), re.sub(r"y\d", r"trials(\g<0>, n)", formula)
        arguments = (
            formula,
            data,
            margins,
            copula,
            "ifm" if name == "ald" else "fml",
        )
        times[name] = seconds(lambda arguments=arguments: fit(*arguments), 3)
    median = np.median(list(times.values()))
    show("Median family, 10,000 rows", 1000 * median, "ms")
    for name, time in sorted(times.items(), key=lambda item: item[1]):
        show(f"  {name}, over the median", time / median, at_most=5)


def many_responses():
    for copula in ("gumbel", "gaussian", "t"):
        for dim in (3, 7, 20, 50):
            data = sample(["logistic"] * dim, copula, 10_000, 2, theta_slope=0)
            time = seconds(lambda: fit(formula_for(data, False), data, "logistic", copula), 1)  # noqa: B023
            show(f"{dim} responses, {copula}, 10,000 rows", time, "s", at_most=1.5 if dim == 7 else None)


def growth():
    for label, sizes, covariates in (
        ("linear", (10_000, 100_000, 1_000_000), 5),
        ("three smooths", (5_000, 50_000, 500_000), 3),
    ):
        for rows in sizes:
            data = sample(["gamma", "beta"], "gumbel", rows, covariates, curved=covariates == 3)
            formula = formula_for(data) if covariates == 5 else SMOOTH
            time = seconds(lambda: fit(formula, data, ["gamma", "beta"], "gumbel"), 1)  # noqa: B023
            show(f"gamma + beta, {label}, {rows:,} rows", 1e6 * time / rows, "µs a row")


def in_a_new_process(code):
    # An installed package has its bytecode cached, so let a checkout cache its own.
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    return float(
        subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parent, env=environment)
    )


def start_and_memory():
    code = """
import time, statsmodels.base.model
start = time.process_time()
import copmodels
print(time.process_time() - start)"""
    show(
        "import copmodels, after statsmodels' base model",
        min(in_a_new_process(code) for _ in range(5)),
        "s",
        at_most=0.2,
    )
    code = """
import resource, bench_fits as b
data = b.sample(["gamma", "beta"], "gumbel", 1_000_000)
b.fit(b.formula_for(data), data, ["gamma", "beta"], "gumbel")
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)"""
    show("Peak memory of a process that fits a million rows", in_a_new_process(code), "GB", at_most=1)


if __name__ == "__main__":
    start_and_memory()
    for case in CASES:
        against_peers(*case)
    every_family()
    many_responses()
    growth()
