"""One sample that suits every kind of model, those models, and the public calls on their results."""

import io
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import special, stats

import copmodels as cm

QUIET = {"rng": 0, "progress": False}


def sample(rows, covariates):
    """Return columns named for their kind, whose errors are dependent. The treatment `d` acts on all."""
    rng = np.random.default_rng(rows + covariates)
    data = pd.DataFrame({f"x{k + 1}": rng.normal(size=rows) for k in range(covariates)})
    index = data.to_numpy() @ np.resize([0.4, -0.3, 0.2], covariates) * np.sqrt(3 / covariates)
    groups, z = np.arange(rows) // 6, rng.normal(size=rows)
    common = 0.6 * rng.normal(size=rows) + 0.4 * rng.normal(size=rows)[groups]
    e = common + 0.69 * rng.normal(size=(12, rows))
    u, d = special.ndtr(e), 1 * (index + z + e[0] > 0)
    index = index + 0.4 * d
    m, times = index + e[1], np.exp(index) * (-np.log1p(-u[7:9])) ** 0.7
    amount = stats.gamma.ppf(u[2], 3) * np.exp(index) / 3
    return data.assign(
        g=rng.choice(["north", "south", "west"], rows),
        id=groups,
        wave=np.arange(rows) % 6,
        z=z,
        d=d,
        m=m,
        amount=amount,
        claim=amount * (rng.random(rows) < 0.7),
        share=stats.beta.ppf(u[3], 9 * special.expit(index), 9 * special.expit(-index)),
        visits=stats.nbinom.ppf(u[4], 2, 2 / (2 + np.exp(0.7 + index))),
        count=stats.poisson.ppf(u[5], np.exp(0.5 * index + 0.3 * m)),
        grade=np.digitize(index + e[6], [-1, 0, 0.7, 1.5]),
        t1=np.minimum(times[0], 2.0),
        t2=np.minimum(times[1], 2.0),
        peak1=index + stats.genextreme.ppf(u[9], -0.1),
        peak2=index + stats.genextreme.ppf(u[10], -0.1),
        y=index + 0.3 * m + e[11],
    )


def _copreg(formula, **options):
    return lambda data, x: cm.copreg(formula.format(x=x), data, **options).fit()


def _from_arrays(data, x):
    design = data.filter(regex=r"^(x\d+|d)$").assign(const=1.0)
    return cm.CopulaRegression(data[["amount", "y"]], design, margins=["gamma", "normal"]).fit()


TIMES = "censored(t1, right=t1 >= 2) + censored(t2, right=t2 >= 2) ~ d + {x}"
# Each takes the sample, and the terms of its covariates.
MODELS = {
    "amounts": _copreg(
        "amount + share ~ d + g + {x} | theta ~ x1", margins=["gamma", "beta"], copula="gumbel"
    ),
    "arrays": _from_arrays,
    "smooths": _copreg("amount + y ~ d + s(z) + {x} | theta ~ s(x1)", margins=["gamma", "t"], copula="t"),
    "counts": _copreg("visits + count ~ d + {x}", margins=["negbin", "poisson"]),
    "claims": _copreg("claim + grade ~ d + {x}", margins=["zero_inflated_gamma", "ordinal"], copula="frank"),
    "quantiles": _copreg("amount + y ~ d + {x}", margins="ald", copula="clayton"),
    "treatment": _copreg("d ~ z + {x} | visits ~ d + {x}", margins=["probit", "negbin"]),
    "mediation": _copreg("m ~ d + z + {x} | count ~ d + m + {x}", margins=["normal", "poisson"]),
    "selection": _copreg("d ~ z + {x} | selected(y, d == 1) ~ {x}", margins=["probit", "normal"]),
    "survival": _copreg(TIMES, margins="spline_ph", copula="clayton180"),
    "extremes": _copreg("peak1 + peak2 ~ d + {x}", margins="gev", copula="husler_reiss"),
    "vine": _copreg("m + y + peak1 + peak2 ~ d + {x}", copula="vine"),
    "panel": _copreg("count ~ d + {x}", margins="poisson", copula="gaussian_ar1", within="id", time="wave"),
    "fixed effects": _copreg("y + m ~ d + {x} + C(id)"),
    "random effects": _copreg("count ~ d + {x} + (1 | id)", margins="poisson"),
    "suqr": lambda data, x: cm.suqr(f"amount + y ~ d + {x}", data).fit(**QUIET),
    "path": lambda data, x: cm.pathmodel(f"m ~ {x} | amount ~ m + {x}", data).fit(),
    "latent path": lambda data, x: cm.pathmodel(f"m ~ d + {x} | grade ~ d + m * x1 + {x}", data).fit(),
}


# The calls that need no argument.
PLAIN = """
wald_test_terms ratios predict simulate residuals residual_trends influence dependence get_margeff
average_prediction tail_probabilities random_effects variance_components path_model loo coverage diagnostics
natural_frame to_arviz coefficients effects effect_intervals paths fit_indices moderated_mediation normality
residual_correlations saturated_test cross_validate
"""


def _saved_and_loaded(results):
    with tempfile.TemporaryDirectory() as folder:
        results.save(Path(folder) / "fit")
        cm.load(Path(folder) / "fit")


def _drawn(figure):
    figure.savefig(io.BytesIO(), format="svg")
    plt.close(figure)


def calls(results, data):
    """Return, by name, each call that the results have. A model may still refuse one."""
    names = list(results.model.margins)
    first, last, middle = names[0], names[-1], {name: data[name].median() for name in names if name in data}
    stated = {
        "summary": lambda: str(results.summary()),
        "t_test": lambda: results.t_test(np.eye(len(results.params))[1]),
        "wald_test": lambda: results.wald_test(np.eye(len(results.params))[1:3]),
        "get_prediction": lambda: results.get_prediction(data).summary_frame(),
        "predict, a quantile": lambda: results.predict(data, q=0.9),
        "predict, given": lambda: results.predict(data, "mean", given=[first]),
        "get_prediction, given": lambda: results.get_prediction(data, "mean", given=[first]).summary_frame(),
        "probability": lambda: results.probability(data, below=middle),
        "expect": lambda: results.expect(lambda y: y[first] * y[last], total=True),
        "treatment_effect": lambda: results.treatment_effect("d", last),
        "treatment_effect, on the treated": lambda: results.treatment_effect("d", last, kind="att"),
        "mediation": lambda: results.mediation("d", "m"),
        "survival": lambda: results.survival(times=np.linspace(0.1, 1.9, 10), average=True),
        "return_level": lambda: results.return_level([10, 100], data.head(10)),
        "return_period": lambda: results.return_period(middle, data.head(10)),
        "backtest": lambda: results.backtest(q=0.95),
        "local_tau": lambda: results.local_tau("x1"),
        "lr_test": lambda: results.lr_test(copula="independence"),
        "vuong_test": lambda: results.vuong_test(results.model.fit("fml")),
        "quantile_process": lambda: results.quantile_process([0.25, 0.75]),
        "bootstrap, 20 replicates": lambda: results.bootstrap(20, **QUIET).conf_int(),
        "gof, 20 replicates": lambda: results.gof(20, **QUIET),
        "save and load": lambda: _saved_and_loaded(results),
        "report, without replicates": lambda: results.report(reps=0).to_html(),
    }
    stated = {
        label: call for label, call in stated.items() if hasattr(results, label.replace(",", "").split()[0])
    }
    stated |= {name: getattr(results, name) for name in PLAIN.split() if hasattr(results, name)}
    plots = [name for name in dir(results) if name.startswith("plot_")]
    return stated | {name: lambda name=name: _drawn(getattr(results, name)()) for name in plots}
