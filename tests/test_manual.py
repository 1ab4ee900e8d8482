"""Every example in the README and the manual runs, in a scratch folder, without a warning.

The translations from Stata and PROCESS are read from their pages, and held to those programs' definitions.
The tutorials are not run here: building the manual runs them, and checks what they say.
"""

import re
import runpy
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import optimize, special, stats
from support import ROOT

import copmodels as cm

matplotlib.use("agg")
BLOCKS = {
    page.name: blocks
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M))
}
# Scripts that take arguments are run by the tests of their own models.
SCRIPTS = {
    "wellbeing.py": ["Kendall's tau", "119.289"],
    "four_steps.py": [
        "theta 1.6403, CvM 0.2154",
        "statistic = 4.3426, df = 1, p-value = 0.0[5-8]",
        "South Africa",
    ],
    "time_varying.py": [r"theta:s\(time\)", "HAC, 10 lags"],
}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["example"])
    monkeypatch.setattr(cm.margins, "REGISTRY", dict(cm.margins.REGISTRY))
    monkeypatch.setattr(cm.copulas, "REGISTRY", dict(cm.copulas.REGISTRY))
    yield
    matplotlib.pyplot.close("all") if "matplotlib.pyplot" in sys.modules else None


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::FutureWarning")
@pytest.mark.parametrize("page", BLOCKS)
def test_the_page_runs(page):
    names = {"__name__": "__main__"}
    for block in BLOCKS[page]:
        exec(compile(block, page, "exec"), names)
    assert names["cm"] is cm


@pytest.mark.parametrize("script", SCRIPTS)
def test_the_script_prints_its_findings(script, capsys):
    runpy.run_path(ROOT / "docs" / "examples" / script, run_name="__main__")
    printed = capsys.readouterr().out
    assert [pattern for pattern in SCRIPTS[script] if not re.search(pattern, printed)] == []


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


def test_the_readme_shows_what_its_example_prints(capsys):
    exec(BLOCKS["README.md"][0], {})
    (shown,) = re.findall(r"^```text\n(.*?)^```", page("README.md"), re.S | re.M)
    assert shown.splitlines() == [line.rstrip() for line in capsys.readouterr().out.splitlines()]


def test_the_readme_lists_every_page():
    pages = {path.relative_to(ROOT).as_posix() for path in (ROOT / "docs").rglob("*.md")}
    assert set(re.findall(r"\((docs/[\w/-]+\.md)", page("README.md"))) == pages - {"docs/index.md"}


def table(name, header):
    """Return the rows of the page's table that starts with this header, without their code marks."""
    lines = page(f"docs/{name}").partition(header)[2].partition("\n\n")[0].splitlines()[2:]
    assert lines
    return [[cell.strip("`").replace("\\|", "|") for cell in line[2:-2].split(" | ")] for line in lines]


@pytest.fixture(scope="module")
def study():
    rng, n = np.random.default_rng(0), 500
    x, z, w, shared, *errors = rng.normal(size=(10, n))
    d = 1 * (0.5 * x + z + shared + errors[0] > 0)
    m1 = 1 + (0.5 + 0.3 * w) * x + errors[1]
    m2 = 2 + 0.3 * x + 0.4 * m1 + errors[2]
    y = 0.5 * x + 0.4 * d + 0.3 * m1 * (1 + 0.5 * w) + 0.2 * m2 + 0.7 * shared + errors[3]
    counts = rng.negative_binomial(2, 2 / (2 + np.exp(1 + 0.3 * x))) * (z + errors[4] < 1)
    columns = {"x": x + 1, "z": z, "w": w + 2, "d": d, "m": m1, "m1": m1, "m2": m2, "y": y, "k": counts}
    return pd.DataFrame(columns).assign(
        b=1 * (0.3 * x + 0.4 * d + 0.5 * shared + errors[5] > 0),
        r=np.digitize(y, [0, 1.5]),
        t=rng.weibull(1.5, n) * np.exp(0.3 * x),
        p=rng.beta(3 * np.exp(0.3 * x), 3),
        c=y.clip(0),
        lo=np.floor(y),
        hi=np.floor(y) + 1,
    )


@pytest.mark.parametrize(("number", "_", "formula"), table("coming-from-process.md", "| Model | Is |"))
def test_a_process_model_has_the_paths_and_effects_of_least_squares(number, _, formula, study):
    res = cm.pathmodel(formula, study, margins="normal").fit()
    parts = [part.split(" ~ ") for part in formula.split(" | ")]
    fits = {y: smf.ols(f"{y} ~ {right}", study).fit() for left, right in parts for y in left.split(" + ")}
    slopes = {f"{y}:{term}": b for y, fit in fits.items() for term, b in fit.params.iloc[1:].items()}
    found = res.coefficients(standardized=False)["estimate"]
    assert found[list(slopes)].to_dict() == pytest.approx(slopes, abs=1e-6)

    # PROCESS's conditional effects are the changes in the fitted equations for a unit of x.
    at = {name: value for name, value in {"w": 3.0, "z": -1.0}.items() if name in formula}
    rows = pd.DataFrame({"x": [0.0, 1.0]} | at)
    for y, fit in fits.items():
        rows[y] = fit.predict(rows)
    direct = fits["y"].predict(rows.iloc[[0]].assign(x=1.0)).iloc[0] - rows.y[0]
    total = rows.y[1] - rows.y[0]
    effects = res.effects(standardized=False, at=at or None).loc[["x"]].iloc[0]
    assert [effects["direct"], effects["mediated"]] == pytest.approx([direct, total - direct], abs=1e-6)


class Stata:
    """The log-likelihoods of Stata's commands, in its own parameters, under the names that the page gives."""

    def __init__(self, data, params):
        self.data, self.params = data.assign(Intercept=1.0), params

    def __getitem__(self, equation):
        terms = {
            name.partition(":")[2]: b for name, b in self.params.items() if name.startswith(f"{equation}:")
        }
        return sum(b * self.data[term].to_numpy() for term, b in terms.items())

    def residual(self, y, equation=None):
        """Return the standardised residual and its log density."""
        equation = equation or y
        sigma = np.exp(self[f"sigma({equation})"])
        e = (self.data[y] - self[equation]) / sigma
        return e, stats.norm.logpdf(e) - np.log(sigma)

    def binary(self, law):
        return law.logcdf((2 * self.data.d - 1) * self["d"])

    def ordered(self, law):
        cuts = np.array([-np.inf, self["cut1(r)"][0], self["cut2(r)"][0], np.inf])
        return np.log(law.cdf(cuts[self.data.r + 1] - self["r"]) - law.cdf(cuts[self.data.r] - self["r"]))

    def negbin(self):
        size = np.exp(-self["alpha(k)"])
        return stats.nbinom.pmf(self.data.k, size, size / (size + np.exp(self["k"])))

    def with_choice(self, equation="y", theta="theta"):
        (e, density), rho = self.residual("y", equation), np.tanh(self[theta])
        return density + stats.norm.logcdf(
            (2 * self.data.d - 1) * (self["d"] + rho * e) / np.sqrt(1 - rho**2)
        )

    def regress(self):
        return self.residual("y")[1]

    def logit(self):
        return self.binary(stats.logistic)

    def probit(self):
        return self.binary(stats.norm)

    def ologit(self):
        return self.ordered(stats.logistic)

    def oprobit(self):
        return self.ordered(stats.norm)

    def poisson(self):
        return stats.poisson.logpmf(self.data.k, self.data.t * np.exp(self["k"]))

    def nbreg(self):
        return np.log(self.negbin())

    def zinb(self):
        zero = special.expit(self["zero(k)"])
        return np.log(zero * (self.data.k == 0) + (1 - zero) * self.negbin())

    def betareg(self):
        mean, scale = special.expit(self["p"]), np.exp(self["phi(p)"])
        return stats.beta.logpdf(self.data.p, mean * scale, (1 - mean) * scale)

    def tobit(self):
        e, density = self.residual("c")
        return np.where(self.data.c > 0, density, stats.norm.logcdf(e))

    def intreg(self):
        return np.log(stats.norm.cdf(self.residual("hi", "lo")[0]) - stats.norm.cdf(self.residual("lo")[0]))

    def streg(self):
        law = stats.weibull_min(np.exp(self["shape(t)"]), scale=np.exp(self["t"]))
        return np.where(self.data.d, law.logpdf(self.data.t), law.logsf(self.data.t))

    def sureg(self):
        (e, first), (f, second), rho = self.residual("y"), self.residual("m"), np.tanh(self["theta"])
        return first + second - stats.norm.logpdf(f) + stats.norm.logpdf(f, rho * e, np.sqrt(1 - rho**2))

    def biprobit(self):
        s, t = 2 * self.data.d.to_numpy() - 1, 2 * self.data.b.to_numpy() - 1
        h, k, rho = s * self["d"], t * self["b"], s * t * np.tanh(self["theta"])
        owen = sum(special.owens_t(u, (v / u - rho) / np.sqrt(1 - rho**2)) for u, v in [(h, k), (k, h)])
        return np.log((special.ndtr(h) + special.ndtr(k) - (h * k < 0)) / 2 - owen)

    def heckman(self):
        return np.where(self.data.d, self.with_choice(), self.probit())

    def heckprobit(self):
        return np.where(self.data.d, self.biprobit(), self.probit())

    def etregress(self):
        return self.with_choice()

    def movestay(self):
        return np.where(
            self.data.d, self.with_choice("y[1]", "theta[1]"), self.with_choice("y[0]", "theta[0]")
        )


@pytest.mark.parametrize(
    ("command", "formula", "margins"), table("coming-from-stata.md", "| Stata | Formula |")
)
def test_a_stata_command_has_the_same_likelihood_and_maximum(command, formula, margins, study):
    res = cm.copreg(formula, study, margins=eval(margins)).fit("fml")

    def loglike(values):
        return getattr(Stata(study, dict(zip(res.params.index, values))), command.split()[0])().sum()

    assert loglike(res.params) == pytest.approx(res.llf, abs=1e-6)
    assert optimize.approx_fprime(res.params, loglike, 1e-7) == pytest.approx(0, abs=0.01)


def test_the_calls_after_a_fit_are_those_of_margins(study):
    plain = {"cov_type": "nonrobust", "cov_kwds": {"use_correction": False}}
    res, peer = (
        cm.copreg("b ~ d + x", study, margins="logit").fit(**plain),
        smf.logit("b ~ d + x", study).fit(),
    )
    effects = peer.get_margeff(dummy=True)
    assert res.get_margeff()["estimate"].to_numpy() == pytest.approx(effects.margeff, rel=1e-4)
    contrast = res.treatment_effect("d", new=study).iloc[0]
    assert [contrast.estimate, contrast.se] == pytest.approx(
        [effects.margeff[0], effects.margeff_se[0]], rel=1e-3
    )
    at_one = res.average_prediction(study, set={"x": 1})["estimate"].iloc[0]
    assert at_one == pytest.approx(peer.predict(study.assign(x=1)).mean())
    assert res.wald_test("b:x = 0, b:d = 0").pvalue == pytest.approx(
        peer.wald_test("x, d", scalar=True).pvalue, rel=1e-3
    )
    assert res.t_test("b:x + b:d").sd == pytest.approx(peer.t_test("x + d").sd, rel=1e-4)


def test_mediation_is_the_mean_of_statas_two_natural_effects(study):
    split = cm.copreg("m ~ d | y ~ d * m", study, copula="independence").fit().mediation("d", "m", "y")
    a, b = smf.ols("m ~ d", study).fit().params, smf.ols("y ~ d * m", study).fit().params
    indirect = [a["d"] * (b["m"] + d * b["d:m"]) for d in (0, 1)]
    direct = [b["d"] + b["d:m"] * (a["Intercept"] + d * a["d"]) for d in (0, 1)]
    assert list(split["estimate"][:2]) == pytest.approx([np.mean(indirect), np.mean(direct)], rel=1e-5)
