"""Estimates and covariances, against other libraries, independent likelihoods and known parameters."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.tools.numdiff import approx_fprime
from support import PLAIN, REFERENCE, SHAPES, outside_csv, simulate

import copmodels as cm

MARGINS = [name for name in cm.margins.REGISTRY if name != "empirical"]
MARGINS += ["zero_inflated_gamma", "zero_one_inflated_beta", "zero_inflated_negbin", "zero_truncated_poisson"]
MARGINS += ["hurdle_poisson"]


def within_errors(results, truth, limit=3.5):
    z = (results.params - pd.Series(truth))[list(truth)] / results.bse[list(truth)]
    assert results.converged
    assert z.abs().max(skipna=False) < limit, z


@pytest.mark.parametrize("margin", MARGINS)
def test_every_margin_recovers_its_parameters(margin):
    data = simulate([margin, "normal"], "gaussian", 1500, 1)
    first = "trials(y1, n)" if margin.endswith("binomial") else "y1"
    model = cm.copreg(f"{first} + y2 ~ x", data.assign(n=SHAPES["trials"]), margins=[margin, "normal"])
    for estimator in ("ifm", "fml")[: 1 if margin == "ald" else 2]:
        within_errors(model.fit(estimator), {"y1:x": 0.4, "y2:x": 0.4, "theta:Intercept": np.arctanh(0.5)})


@pytest.mark.parametrize(
    "margins", [["gamma", "beta"], ["bernoulli", "normal"], ["poisson", "ordinal"]], ids="+".join
)
@pytest.mark.parametrize("copula", [*list(cm.copulas.REGISTRY)[1:], "clayton270", "gumbel_signed"])
def test_every_copula_recovers_its_parameters(copula, margins):
    family = cm.copulas.get(copula)
    rest = [{"df": 4.0, "psi1": 0.6, "psi2": 0.85}.get(p.name, 1.6) for p in family.parameters[1:]]
    data = simulate(
        margins, copula, 1500, 2, lambda d: [family.parameters[0].from_predictor(0.3 + 0.6 * d.z), *rest]
    )
    results = cm.copreg("y1 + y2 ~ x | theta ~ z", data, margins=margins, copula=copula).fit("fml")
    within_errors(results, {"y1:x": 0.4, "theta:Intercept": 0.3, "theta:z": 0.6})


@pytest.mark.parametrize("dim", [3, 7, 20])
@pytest.mark.parametrize(
    "copula", ["clayton", "gumbel", "frank", "joe180", "gaussian_exchangeable", "t_exchangeable"]
)
def test_many_responses(copula, dim):
    names = [f"y{j + 1}" for j in range(dim)]
    theta, *rest = cm.copulas.get(copula).for_responses(names).parameters
    data = simulate(
        ["logistic"] * dim,
        copula,
        500,
        dim,
        lambda d: [theta.from_predictor(0.5 + 0.3 * d.z), *[5] * len(rest)],
    )
    results = cm.copreg(f"{'+'.join(names)} ~ x | theta ~ z", data, margins="logistic", copula=copula).fit(
        "fml"
    )
    within_errors(results, {f"y{dim}:x": 0.4, "theta:Intercept": 0.5, "theta:z": 0.3})


@pytest.mark.parametrize("dim", [3, 7, 20])
def test_normal_margins_under_a_gaussian_copula_are_multivariate_least_squares(dim):
    rng = np.random.default_rng(dim)
    x = np.c_[np.ones(300), rng.normal(size=300)]
    y = x @ rng.normal(size=(2, dim)) + rng.normal(size=(300, dim)) @ (
        np.eye(dim) + 0.2 * rng.normal(size=(dim, dim))
    )
    residuals = y - x @ np.linalg.lstsq(x, y)[0]
    results = cm.CopulaRegression(y, x).fit("fml", cov_kwds=PLAIN)
    assert results.llf == pytest.approx(
        stats.multivariate_normal(cov=np.cov(residuals.T, ddof=0)).logpdf(residuals).sum()
    )
    first = results.dependence({"x1": 0.0})
    correlations = np.corrcoef(residuals.T)[np.triu_indices(dim, 1)]
    np.testing.assert_allclose(first["theta"], correlations, atol=1e-6)
    np.testing.assert_allclose(
        np.arctanh(first["theta_ci_upper"]) - np.arctanh(correlations), 1.96 / np.sqrt(300), rtol=1e-3
    )


@pytest.mark.parametrize(
    ("margins", "copula", "parts"),
    [
        (["gamma", "normal", "beta", "normal"], "t", "theta ~ z | df ~ z"),
        (["normal"] * 5, "t", "theta(y1,y2) ~ z"),
        (["logistic"] * 9, "gaussian", "sigma(y1) ~ z"),
        (["logistic"] * 9, "joe", "theta ~ z"),
        (["bernoulli", "negbin", "normal"], "gaussian", "theta ~ z"),
    ],
)
def test_score_and_hessian_are_derivatives_of_loglike(margins, copula, parts):
    data = simulate(margins, "gaussian", 60, 3).assign(w=np.arange(60) % 3 + 1)
    left = "+".join(f"y{j + 1}" for j in range(len(margins)))
    model = cm.copreg(f"{left} ~ x | {parts}", data, margins=margins, copula=copula, freq_weights="w")
    params = np.random.default_rng(0).uniform(0.1, 0.3, len(model.exog_names))
    assert model.loglikeobs(params).sum() == pytest.approx(model.loglike(params))
    np.testing.assert_allclose(model.score_obs(params).sum(axis=0), model.score(params), atol=1e-9)
    np.testing.assert_allclose(
        model.score(params), approx_fprime(params, model.loglike, centered=True), atol=1e-4
    )
    np.testing.assert_allclose(
        model.hessian(params), approx_fprime(params, model.score, centered=True), atol=2e-3
    )


def test_three_mixed_responses_use_a_pairwise_likelihood():
    margins = ["bernoulli", "poisson", "gamma"]
    data = simulate(margins, "gaussian", 2000, 4)
    results = cm.copreg("y1 + y2 + y3 ~ x", data, margins=margins).fit()
    within_errors(
        results, {"theta(y1,y2):Intercept": np.arctanh(0.5), "theta(y2,y3;y1):Intercept": np.arctanh(1 / 3)}
    )
    assert results.cov_type == "HC2"
    assert "pairwise likelihood" in str(results.summary()).replace("\n", " ")
    pairs = [(0, 1), (0, 2), (1, 2)]
    fits = [
        cm.copreg(f"y{i + 1} + y{j + 1} ~ x", data, margins=[margins[i], margins[j]]).fit() for i, j in pairs
    ]
    assert results.llf == pytest.approx(sum(fit.llf for fit in fits) / 2)
    assert 0.5 * len(results.params) < results.k_params < 1.5 * len(results.params)


@pytest.fixture(scope="module")
def counts():
    data = simulate(["poisson", "bernoulli", "ordinal"], "frank", 400, 5, [2.0])
    return data.assign(t=np.linspace(1, 3, 400), g=np.arange(400) // 8, w=np.arange(400) % 4)


@pytest.mark.parametrize(
    ("cov_type", "options"),
    [("nonrobust", {}), ("HC0", {}), ("cluster", {"groups": np.arange(400) // 8}), ("HAC", {"maxlags": 3})],
)
def test_a_margin_equals_its_own_glm(counts, cov_type, options):
    glm = smf.glm("y1 ~ x", counts, family=sm.families.Poisson(), offset=np.log(counts.t)).fit(
        cov_type=cov_type, cov_kwds=options | PLAIN if options else None
    )
    alone = cm.copreg("y1 ~ x + offset(log(t))", counts, margins="poisson").fit(
        cov_type=cov_type, cov_kwds=options | PLAIN
    )
    np.testing.assert_allclose(alone.params, glm.params, atol=1e-7)
    np.testing.assert_allclose(alone.bse, glm.bse, rtol=1e-4)
    assert (alone.llf, alone.aic) == pytest.approx((glm.llf, glm.aic))
    joint = cm.copreg("y1 ~ x + offset(log(t)) | y2 ~ x", counts, margins=["poisson", "bernoulli"]).fit()
    np.testing.assert_allclose(joint.equations["y1"].params, glm.params, atol=1e-7)


def test_two_stages_allow_for_correlated_margins_whatever_the_copula():
    data = simulate(["normal", "normal"], "gaussian", 4000, 0, [0.7])
    for copula in ("independence", "frank"):
        results = cm.copreg("y1 + y2 ~ x", data, copula=copula).fit()
        correlation = results.cov_params().at["y1:x", "y2:x"] / results.bse[["y1:x", "y2:x"]].prod()
        assert correlation == pytest.approx(0.7, abs=0.03)


def test_hc1_scales_each_equation_of_hc0_by_its_own_size(counts):
    model = cm.copreg("y1 ~ x + z | y2 ~ x", counts, margins=["poisson", "bernoulli"])
    ratios = model.fit(cov_type="HC1").bse / model.fit(cov_type="hc0").bse
    np.testing.assert_allclose(ratios[:5], np.sqrt(400 / (400 - np.array([3, 3, 3, 2, 2]))))


def test_an_ordinal_margin_is_the_ordered_logit(counts):
    other = OrderedModel(counts.y3, counts[["x"]], distr="logit").fit(method="newton", disp=False)
    labels = pd.Categorical.from_codes(counts.y3.astype(int), ["low", "mid", "high"], ordered=True)
    results = cm.copreg("y3 ~ x", counts.assign(y3=labels), margins="ordinal").fit()
    assert (results.llf, results.params["y3:x"]) == pytest.approx((other.llf, other.params["x"]), abs=1e-6)
    assert results.predict({"x": [-9, 9]}, "median")["y3"].tolist() == ["low", "high"]


@pytest.mark.parametrize("estimator", ["ifm", "fml"])
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1", "cluster"])
def test_frequency_weights_equal_repeated_rows(counts, estimator, cov_type):
    options = {
        "estimator": estimator,
        "cov_type": cov_type,
        "cov_kwds": {"groups": "g"} if cov_type == "cluster" else None,
    }
    formula, margins = "y1 + y2 ~ x | theta ~ z", ["poisson", "bernoulli"]
    weighted = cm.copreg(formula, counts, margins=margins, freq_weights="w").fit(**options)
    repeated = cm.copreg(formula, counts.loc[counts.index.repeat(counts.w)], margins=margins).fit(**options)
    pd.testing.assert_frame_equal(weighted.summary_frame(), repeated.summary_frame(), rtol=1e-4)
    assert weighted.bic == pytest.approx(repeated.bic)


def test_sampling_weights_give_a_sandwich_whatever_their_scale(counts):
    weights = counts.w + 1.0
    wls = smf.wls("z ~ x", counts, weights=weights).fit(cov_type="HC2")
    for scale in (1, 1000):
        results = cm.copreg("z ~ x", counts, sample_weights=weights * scale).fit()
        assert results.cov_type == "HC2"
        np.testing.assert_allclose(results.equations["z"].bse, wls.bse, rtol=1e-5)


@pytest.mark.parametrize("method", ["bfgs", "lbfgs", "nm", "powell", "cg"])
def test_other_optimisers_agree(method):
    model = cm.copreg("water + support ~ lifeexp", cm.datasets.oecd(), margins="mbur", copula="gumbel")
    np.testing.assert_allclose(model.fit("fml", method).params, model.fit("fml").params, rtol=1e-5)


@pytest.fixture(scope="module")
def recursive():
    rng = np.random.default_rng(6)
    data = pd.DataFrame(rng.normal(size=(3000, 2)), columns=["x", "z"])
    errors = rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 3000)
    data["treated"] = 0.3 * data.x + data.z + errors[:, 0] > 0
    data["cured"] = -0.2 + 0.5 * data.x + 0.7 * data.treated + errors[:, 1] > 0
    return cm.copreg(
        "cured ~ x + treated | treated ~ x + z", data, margins=cm.margins.Bernoulli("probit")
    ).fit(), data


def test_a_recursive_bivariate_probit(recursive):
    results, data = recursive
    assert results.estimator == "fml"
    within_errors(results, {"cured:treated[T.True]": 0.7, "theta:Intercept": np.arctanh(0.6)})
    with pytest.raises(cm.UnsupportedError, match="inconsistent"):
        results.model.fit("ifm")


def test_recursive_models_redraw_their_regressors(recursive):
    results, data = recursive
    new = {"x": 0.5, "z": -0.3}
    draws = results.simulate(new, reps=40_000, rng=0)
    for event in ({"cured": 0}, {"cured": 0, "treated": 0}):
        found = results.probability(new, above=event, alpha=0.05)
        assert found["estimate"].item() == pytest.approx(draws[list(event)].all(axis=1).mean(), abs=0.008)
        assert 0 < found["se"].item() < 0.03
    given = results.predict(new, given={"treated": True})["cured"].item()
    assert given == pytest.approx(draws.cured[draws.treated].mean(), abs=0.01)
    np.testing.assert_allclose(results.bootstrap(40, rng=0).bse, results.bse, rtol=0.35)


@pytest.mark.parametrize("q", ["0.25", "0.5", "0.75"])
@pytest.mark.parametrize("unit", [1, 1e6])
def test_ald_margins_are_exact_quantile_regressions(q, unit):
    expected = pd.read_json(REFERENCE / "suqr" / "stocks_rq.json", convert_axes=False)[q]
    stocks = outside_csv("stocks_ff.csv")
    data = stocks.assign(**{name: unit * (stocks[name] - stocks.rf) for name in expected.index})
    results = cm.copreg(
        "adobe + apple + microsoft ~ mkt_rf + smb + hml", data, margins=cm.margins.ALD(float(q))
    ).fit()
    for name, coefs in expected.items():
        np.testing.assert_allclose(
            results.equations[name].params[list(coefs)] / unit, list(coefs.values()), atol=1e-6
        )


def test_ranked_margins_have_the_semiparametric_variance():
    data = simulate(["gamma", "t"], "gaussian", 8000, 7, slope=0)
    for margin in ("empirical", "ald"):
        results = cm.copreg("y1 + y2 ~ x", data, margins=margin).fit()
        # Klaassen and Wellner (1997): Fisher's z of the normal-scores correlation has variance 1 / n.
        assert results.bse["theta:Intercept"] == pytest.approx(8000**-0.5, rel=0.05)
        within_errors(results, {"theta:Intercept": np.arctanh(0.5), "y1:x": 0})
    assert results.bse["y2:x"] == pytest.approx(0.5 * 0.6 / stats.t.pdf(0, 5) / np.sqrt(8000), rel=0.1)
