"""Every size that a call can state has a limit in the manual, and past it a prompt refusal."""

import itertools
import re
import time

import numpy as np
import pytest
from support import ROOT
from three_models import DATA, FORMULA, KINDS, fitted, model_of

import copmodels as cm
from copmodels import sizes
from copmodels.fitted import mixable
from copmodels.formula import limits, smooths
from copmodels.repetition import Repetition

HUGE = 10**12
LEVELS = np.linspace(0.01, 0.99, 5000)


def test_the_manual_states_every_limit():
    rows = re.findall(r"^\| (.+?) \| ([\d,]+) \|", (ROOT / "docs" / "sizes.md").read_text("utf-8"), re.M)
    assert {name: int(limit.replace(",", "")) for name, limit in rows} == sizes.LIMITS | {
        "responses": limits.MAX_RESPONSES,
        "design columns": limits.MAX_COLUMNS,
        "nested lags": limits.MAX_NESTED_LAGS,
        "characters": limits.MAX_CHARACTERS,
        "k of a smooth": smooths._MAX_KNOTS,
        "k of a surface": smooths._MAX_SIDE_KNOTS,
        "levels": limits.MAX_LEVELS,
        "random effects of a level": mixable.MOST_EFFECTS,
        "random effects of the other groupings": mixable.MOST_MINOR_EFFECTS,
        "digits": 12,
        "settings of covariates": 12,
    }


CALLS = {
    "chains": lambda: model_of("suqr").fit(chains=10**8),
    "draws": lambda: model_of("suqr").fit(draws=10**10),
    "chains and draws": lambda: model_of("suqr").fit(draws=10**6, chains=1000),
    "draws in a table": lambda: cm.suqr_table(FORMULA, DATA, draws=10**6, chains=1000),
    "fits": lambda: cm.suqr_table(FORMULA, DATA, q=LEVELS[:1900]),
    "bootstrap": lambda: fitted("copreg").bootstrap(HUGE),
    "path bootstrap": lambda: fitted("pathmodel").bootstrap(np.int64(HUGE)),
    "reps and rows": lambda: Repetition(10**6).within_limits(10**6),
    "gof": lambda: fitted("suqr").gof(HUGE),
    "lr_test": lambda: fitted("copreg").lr_test("water ~ 1", HUGE),
    "compare_lr_test": lambda: fitted("copreg").compare_lr_test(fitted("copreg"), HUGE),
    "report": lambda: fitted("pathmodel").report(reps=HUGE),
    "joint report": lambda: cm.report([fitted("copreg")] * 2, reps=HUGE),
    "simulate": lambda: fitted("copreg").simulate(reps=10**9),
    "simulated rows": lambda: fitted("suqr").simulate(reps=10**7),
    "margin": lambda: cm.margins.get("normal").rvs(0, 1, size=(10**6, 10**6)),
    "copula": lambda: cm.copulas.get("clayton").rvs(2, size=HUGE),
    "dim": lambda: cm.copulas.get("gaussian").rvs(0.5, dim=10**6),
    "categories": lambda: cm.margins.get("ordinal", categories=HUGE),
    "folds": lambda: fitted("pathmodel").cross_validate(40, reps=10**4),
    "k": lambda: fitted("pathmodel").cross_validate(HUGE),
    "block_length": lambda: fitted("copreg").bootstrap(block_length=HUGE),
    "bins": lambda: fitted("copreg").local_tau("lifeexp", HUGE),
    "maxiter": lambda: model_of("copreg").fit(maxiter=HUGE),
    "path maxiter": lambda: model_of("pathmodel").fit(maxiter=HUGE),
    "maxlags": lambda: model_of("copreg").fit(cov_type="HAC", cov_kwds={"maxlags": HUGE}),
    "n_jobs": lambda: fitted("copreg").bootstrap(n_jobs=10**6),
    "n_jobs in a table": lambda: cm.suqr_table(FORMULA, DATA, n_jobs=10**6),
    "levels": lambda: fitted("copreg").quantile_process(LEVELS),
    "endless levels": lambda: fitted("copreg").tail_probabilities(itertools.repeat(0.1)),
    "curves": lambda: fitted("copreg").plot_fitted(qs=range(HUGE)),
    "copulas": lambda: cm.select(FORMULA, DATA, copulas=["t"] * 10**6),
    "models": lambda: cm.compare([fitted("copreg")] * 10**6),
    "constraints": lambda: fitted("copreg").t_test(["water:lifeexp = 0"] * 10**6),
    "matrix": lambda: fitted("copreg").wald_test((np.ones((10**5, 7)), np.zeros(10**5))),
    "panels": lambda: fitted("copreg").plot_qq(["water"] * 1000),
    "contours": lambda: fitted("copreg").plot_contours({"lifeexp": np.linspace(75, 85, 10**5)}),
    "digits": lambda: cm.compare(fitted("copreg"), digits=HUGE),
    "diagram": lambda: fitted("pathmodel").plot_diagram(digits=HUGE),
    "smooth": lambda: cm.copreg(f"water ~ s(lifeexp, k={HUGE})", DATA),
    "spline": lambda: cm.copreg(f"water ~ bs(lifeexp, df={HUGE})", DATA),
    "degree": lambda: cm.copreg(f"water ~ bs(lifeexp, knots=[], degree={10**8})", DATA),
    "lag": lambda: cm.copreg(f"water ~ lag(lifeexp, {10**30})", DATA),
}


@pytest.fixture(scope="module", autouse=True)
def _imported_and_fitted():
    import copmodels.reporting.assembly  # noqa: F401

    list(map(fitted, KINDS))


@pytest.mark.parametrize("name", CALLS)
def test_a_size_past_its_limit_is_refused_within_a_second(name):
    start = time.process_time()
    with pytest.raises(cm.InputError, match="limit|at most|from . to|no rows"):
        CALLS[name]()
    assert time.process_time() - start < 1


def test_too_many_log_likelihoods_for_arviz(monkeypatch):
    monkeypatch.setitem(sizes.LIMITS, "chains times draws times rows", 1000)
    with pytest.raises(cm.InputError, match="log_likelihood=False"):
        fitted("suqr").to_arviz()
