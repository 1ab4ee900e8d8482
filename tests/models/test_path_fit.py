"""Path models against R's copula and lavaan, the paper's tables, and likelihoods written out with SciPy."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from models.path_samples import MEDIATION, SYSTEM, system
from numpy.testing import assert_allclose
from scipy import optimize, stats
from statsmodels.tools.numdiff import approx_fprime
from support import PLAIN, REFERENCE, outside_csv

import copmodels as cm
from copmodels.models.path.joint import fit as path_fit

PATH = json.loads((REFERENCE / "path.json").read_text())
PARTS = ["direct", "indirect", "total"]


@pytest.mark.parametrize("case", PATH["cases"], ids=lambda c: f"{c['data']}-{c['margins']}-{c['copula']}")
def test_reference_effects(case):
    res = cm.pathmodel(
        case["formula"], outside_csv(case["data"]), margins=case["margins"], copula=case["copula"]
    ).fit()
    assert_allclose(res.effects()[PARTS], pd.DataFrame({part: case[part] for part in PARTS}), atol=1e-5)
    assert_allclose([res.rsquared.item(), res.llf_copula], [case["r2"], case["llf_copula"]], atol=1e-5)
    assert res.params.get("df", np.inf) == pytest.approx(case.get("df", np.inf), rel=1e-4)


def test_mediation_equals_lavaan():
    case = PATH["mediation"]
    res = cm.pathmodel(case["formula"], outside_csv(case["data"]), margins="normal").fit(cov_kwds=PLAIN)
    effects = res.effect_intervals().loc["weight"]
    found = dict(res.summary_frame().iterrows()) | {
        "indirect": effects.loc["mediated"],
        "total": effects.loc["directed"],
        "chain": res.paths().loc["weight -> chest -> abdomen -> siri"],
    }
    for name, expected in case["standardized"].items():
        assert dict(found[name][["estimate", "se"]]) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("name", "formula", "rows"),
    [
        (
            "marketing.csv",
            "sales ~ facebook + newspaper",
            [[0.5665, 0.0096, 0.5761], [0.0271, 0.2010, 0.2281]],
        ),
        (
            "bodyfat.csv",
            "siri ~ weight + chest + neck",
            [[0.0296, 0.5833, 0.6129], [0.8079, -0.1053, 0.7026], [-0.1679, 0.6584, 0.4905]],
        ),
    ],
)
def test_training_rows_of_the_papers_tables(name, formula, rows):
    res = cm.pathmodel(formula, outside_csv(name), margins="normal").fit()
    assert_allclose(res.effects()[PARTS], rows, atol=0.002)


def test_normal_margins_with_a_gaussian_copula_are_least_squares():
    data = system()
    res = cm.pathmodel("y ~ x + z + c", data, margins="normal").fit()
    ols = smf.ols("y ~ x + z + c", data.apply(stats.zscore)).fit()
    assert_allclose(res.params[["y:x", "y:z", "y:c"]], ols.params.iloc[1:], atol=1e-12)
    assert res.rsquared["y"] == pytest.approx(ols.rsquared)
    assert_allclose(cm.pathmodel("y ~ x + z + c", data).fit().least_squares.params, res.params)


def test_a_restricted_normal_model_is_its_regressions_multiplied():
    data = system()
    res = cm.pathmodel(SYSTEM, data, margins="normal").fit(cov_kwds=PLAIN)
    sides = ["x ~ 1", "z ~ x", "a ~ x + z", "b ~ x + z + a", "c ~ a", "y ~ c + b + x"]
    fits = [smf.ols(side, data).fit() for side in sides]
    assert res.llf == pytest.approx(sum(fit.llf for fit in fits))
    assert res.k_params == sum(len(fit.params) + 1 for fit in fits)
    assert res.params["y:b"] * res.params["sigma(y)"] / res.params["sigma(b)"] == pytest.approx(
        fits[-1].params["b"]
    )
    assert_allclose(res.cov_params(), np.linalg.inv(-res.model.hessian(res.params)), atol=1e-8)
    statistic = 2 * (stats.multivariate_normal(data.mean(), data.cov(ddof=0)).logpdf(data).sum() - res.llf)
    assert tuple(res.saturated_test()) == pytest.approx((statistic, stats.chi2.sf(statistic, 5), 5))


@pytest.mark.parametrize("copula", ["gaussian", "t"])
def test_a_restricted_model_maximises_the_pseudo_likelihood(copula):
    data = system(df=4)[["x", "a", "y"]]
    u = data.rank() / (len(data) + 1)

    def loglik(values):
        first, second, *df = values
        matrix = [[1, first, first * second], [first, 1, second], [first * second, second, 1]]
        law = stats.t(*df) if df else stats.norm()
        joint = stats.multivariate_t(shape=matrix, df=df[0]) if df else stats.multivariate_normal(cov=matrix)
        z = law.ppf(u)
        return joint.logpdf(z).sum() - law.logpdf(z).sum()

    res = cm.pathmodel("a ~ x | y ~ a", data, copula=copula).fit()
    bounds = [(-0.9, 0.9), (-0.9, 0.9), (2, 30)][: len(res.params)]
    best = optimize.minimize(lambda v: -loglik(v), [0.3, 0.3, 6][: len(bounds)], bounds=bounds, tol=1e-13)
    assert_allclose(res.params, best.x, rtol=1e-4)
    assert res.llf == pytest.approx(-best.fun, abs=1e-7)
    assert res.correlations.loc["x", "y"] == pytest.approx(res.params["a:x"] * res.params["y:a"])


@pytest.mark.parametrize(
    ("formula", "margins", "copula"),
    [
        ("y ~ x", "normal", "gaussian"),
        (MEDIATION, {"y": "logistic", "x": "gumbel_r"}, "t"),
        (SYSTEM, "empirical", "gaussian"),
        ("a ~ x | c ~ a | y ~ c + z", {"a": "normal"}, "t"),
        (MEDIATION, {"x": "normal"}, "clayton"),
    ],
)
def test_the_likelihood_interface_agrees_with_differences(formula, margins, copula):
    model = cm.pathmodel(formula, system(120, df=3), margins=margins, copula=copula)
    res = model.fit()
    assert model.loglike(res.params) == pytest.approx(res.llf)
    assert len(res.params) == res.k_params
    away = res.params.to_numpy() * 0.9
    assert model.loglikeobs(away).sum() == pytest.approx(model.loglike(away))
    assert_allclose(model.score_obs(away).sum(axis=0), model.score(away), atol=1e-8)
    assert_allclose(model.score(away), approx_fprime(away, model.loglike, 1e-5, centered=True), atol=1e-4)
    assert_allclose(
        model.hessian(away), approx_fprime(away, model.score, 1e-4, centered=True), rtol=1e-4, atol=1e-3
    )


def test_parameters_outside_the_model_have_no_likelihood():
    model = cm.pathmodel("y ~ x + z", system())
    assert model.loglike([0.9, 0.9, 0.5]) == model.loglike([0.1, 0.1, 1.5]) == -np.inf
    with pytest.raises(cm.InputError, match="outside the model"):
        model.predict([0.9, 0.9, 0.5])
    with pytest.raises(cm.InputError, match="Expected 3 parameters"):
        model.loglike([0.1])


def test_errors_allow_for_the_ranks():
    # Ranks give a correlation the variance (1 - r²)² / n; known margins would divide that by 1 + r².
    data = system(6000)
    res = cm.pathmodel("c ~ a", np.exp(data)).fit()
    assert res.bse["c:a"] == pytest.approx((1 - res.params["c:a"] ** 2) / np.sqrt(6000), rel=0.04)


def test_errors_from_some_of_many_rows_match_those_from_all(monkeypatch):
    model = cm.pathmodel(MEDIATION, system(20_000), margins={"x": "normal"})
    whole = model.fit()
    monkeypatch.setattr(path_fit, "SCORE_ROWS", 5000)
    thinned = model.fit()
    assert thinned.params.equals(whole.params) and not thinned.bse.equals(whole.bse)
    assert_allclose(thinned.bse, whole.bse, rtol=0.04)


def test_the_saturated_test_finds_a_missing_path():
    data = np.exp(system(500))
    right, wrong = (cm.pathmodel(formula, data).fit() for formula in ("a ~ x | c ~ a", "c ~ x | y ~ c"))
    whole = cm.pathmodel("a ~ x | c ~ a + x", data).fit()
    test = right.saturated_test()
    assert (test.statistic, test.df) == pytest.approx((2 * (whole.llf - right.llf), 1))
    assert "allows for the ranks" in test.method
    assert wrong.saturated_test().pvalue < 0.01 < test.pvalue
    assert whole.is_saturated and not right.is_saturated
    with pytest.raises(cm.UnsupportedError, match="saturated already"):
        whole.saturated_test()


def test_a_regression_splits_the_oecd_association():
    data = cm.datasets.oecd()
    formula = "water + support ~ log(lifeexp/100)"
    res = cm.copreg(f"{formula} | theta ~ lifeexp", data, margins="mbur", copula="gumbel").fit().path_model()
    assert res.params.equals(cm.pathmodel(formula, data).fit().params)
    routes, matrix = res.paths(source="water")["estimate"], res.correlations.to_numpy()
    through = matrix[0, 1] * matrix[0, 2]
    assert routes.to_dict() == pytest.approx(
        {"water <- log(lifeexp / 100) -> support": through, "water <-> support": matrix[1, 2] - through}
    )
