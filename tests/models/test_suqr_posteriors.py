"""The two posteriors, against NumPyro, quantreg, quadrature and large-sample theory."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support import REFERENCE, outside_csv

import copmodels as cm

FOLDER = REFERENCE / "suqr"
POSTERIORS = json.loads((FOLDER / "posterior.json").read_text())
REFERENCE_PRIOR = cm.Prior(0, 100, 0.1, 0.1)


def normal_errors(rows, rho=0.7, seed=0):
    rng = np.random.default_rng(seed)
    x, e = rng.normal(size=rows), rng.multivariate_normal([0, 0], [[1, rho], [rho, 1]], rows)
    return pd.DataFrame({"x": x, "a": 1 + x + e[:, 0], "b": -x + e[:, 1]})


@pytest.mark.parametrize("name", POSTERIORS)
def test_joint_posterior_matches_nuts(name):
    case = POSTERIORS[name]
    model = cm.suqr(case["formula"], pd.read_csv(FOLDER / case["data"]), q=case["q"], copula=case["copula"])
    results, expected = model.fit("joint", REFERENCE_PRIOR, rng=0), pd.DataFrame(case["parameters"]).T
    found = results.natural_frame().loc[expected.index]
    assert ((found["estimate"] - expected["mean"]) / expected["sd"]).abs().max() < 0.1
    np.testing.assert_allclose(found["se"], expected["sd"], rtol=0.1)
    assert results.dic == pytest.approx(case["dic"], abs=1)
    assert results.p_dic == pytest.approx(case["p_d"], abs=1)
    assert results.llf == pytest.approx(model.loglike(results.params))


def test_a_multimodal_posterior_is_right_or_warns():
    model = cm.suqr(
        POSTERIORS["P1"]["formula"], pd.read_csv(FOLDER / "multimodal.csv"), q=0.05, copula="clayton"
    )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = model.fit("joint", REFERENCE_PRIOR, draws=200, rng=0, progress=False)
    theta = results.natural_draws["theta"]
    assert (theta.groupby("chain").mean() - 7.2).abs().min() < 0.4
    assert abs(theta.mean() - 7.2) < 0.2 or "did not converge" in str(caught[0].message)


@pytest.mark.parametrize("q", ["0.25", "0.5", "0.75"])
def test_stocks_agree_with_quantreg(q):
    data, expected = outside_csv("stocks_ff.csv"), json.loads((FOLDER / "stocks_rq.json").read_text())[q]
    data[list(expected)] = data[list(expected)].sub(data["rf"], axis=0)
    exact = pd.Series({f"{y}:{term}": value for y, own in expected.items() for term, value in own.items()})
    results = cm.suqr("adobe + apple + microsoft ~ mkt_rf + smb + hml", data, q=float(q), copula="frank").fit(
        rng=0
    )
    start = pd.Series(results.model.spec.coordinates.named(results._fit.start[0]), results.params.index)
    np.testing.assert_allclose(start[exact.index], exact, atol=1e-6)
    assert ((results.params - exact) / results.bse).abs().max() < 0.75


def test_a_small_posterior_and_its_criteria_match_quadrature():
    y, q = np.random.default_rng(0).exponential(size=15), 0.3
    results = cm.suqr("y ~ 1", {"y": y}, q=q).fit("joint", "informative", draws=4000, rng=0)
    mu, sigma = (a.ravel() for a in np.meshgrid(np.linspace(-2, 3, 400), np.linspace(0.03, 2, 300)))
    z = (y[:, None] - mu) / sigma
    rows = np.log(q * (1 - q) / sigma) - z * (q - (z < 0))
    weights = special.softmax(
        rows.sum(0) + stats.norm(2).logpdf(mu) + stats.invgamma(1, scale=0.1).logpdf(sigma)
    )
    for (_, found), grid in zip(results.natural_frame().iterrows(), (mu, sigma)):
        sd = np.sqrt(np.cov(grid, aweights=weights, ddof=0))
        assert found["estimate"] == pytest.approx(weights @ grid, abs=0.03 * sd)
        assert found["se"] == pytest.approx(sd, rel=0.04)
    variance = rows**2 @ weights - (rows @ weights) ** 2
    assert results.waic == pytest.approx(-2 * np.sum(np.log(np.exp(rows) @ weights) - variance), abs=0.2)
    assert results.loo()["elpd_loo"] == pytest.approx(-np.log(np.exp(-rows) @ weights).sum(), abs=0.1)


def test_calibrated_covariance_is_the_large_sample_one():
    rows, levels, rho = 4000, np.array([0.1, 0.25]), 0.7
    results = cm.suqr("a + b ~ 1", normal_errors(rows, rho).eval("a = a - x\nb = b + x"), q=levels).fit(
        draws=200, rng=0
    )
    z, spread = stats.norm.ppf(levels), np.sqrt(levels * (1 - levels))
    names = ["a:Intercept", "b:Intercept"]
    np.testing.assert_allclose(results.bse[names], spread / stats.norm.pdf(z) / np.sqrt(rows), rtol=0.25)
    both = stats.multivariate_normal(cov=[[1, rho], [rho, 1]]).cdf(z)
    assert results.draws[names].corr().iloc[0, 1] == pytest.approx(
        (both - levels.prod()) / spread.prod(), abs=0.07
    )
    # From ranks, Fisher's z has variance 1 / n. With known margins it would be 1 / (n (1 + rho²)).
    assert results.bse["theta:Intercept"] == pytest.approx(rows**-0.5, rel=0.1)
    assert results.params["theta:Intercept"] == pytest.approx(np.arctanh(rho), abs=3 * rows**-0.5)


def test_the_joint_posterior_warns_of_its_bias_and_the_default_has_none():
    u = cm.copulas.get("clayton").rvs(4.0, size=500, rng=0)
    model = cm.suqr("a + b ~ 1", pd.DataFrame(stats.t(3).ppf(u), columns=["a", "b"]), q=0.1, copula="clayton")
    with pytest.warns(cm.FitWarning, match="share of rows.*asymmetric Laplace"):
        model.fit("joint", rng=0)
    np.testing.assert_allclose(model.fit(rng=0).coverage()["share"], 0.1, atol=0.01)


@pytest.mark.parametrize("posterior", ["calibrated", "joint"])
def test_the_default_prior_follows_the_units(posterior):
    data = normal_errors(120)
    plain, scaled = (
        cm.suqr("a + b ~ x", d).fit(posterior, rng=0) for d in (data, data * [1e9, 1e6, 1e-6] + [0, 1e9, 0])
    )
    for name, factor in {"a:x": 1e-3, "b:x": 1e-15, "theta:Intercept": 1}.items():
        assert scaled.params[name] / factor == pytest.approx(plain.params[name], abs=0.1 * plain.bse[name])
        assert scaled.bse[name] / factor == pytest.approx(plain.bse[name], rel=0.15)


def test_a_strong_prior_keeps_its_width_under_calibration():
    prior = cm.Prior(coef_mean={"a:x": 1.05}, coef_var={"a:x": 1e-6})
    results = cm.suqr("a ~ x", normal_errors(200)).fit(prior=prior, rng=0)
    assert results.params["a:x"] == pytest.approx(1.05, abs=2e-4)
    assert results.bse["a:x"] == pytest.approx(1e-3, rel=0.1)
    assert results.bse["a:Intercept"] > 0.04


@pytest.mark.parametrize("posterior", ["calibrated", "joint"])
def test_varying_dependence_and_scale_are_recovered(posterior):
    rng = np.random.default_rng(1)
    z = rng.normal(size=400)
    u = cm.copulas.get("clayton90").rvs(np.exp(0.5 + 0.6 * z), rng=rng)
    a, b = (
        cm.margins.ALD(q=0.3).ppf(u[:, 0], z, np.exp(0.4 * z)),
        cm.margins.ALD(q=0.6).ppf(u[:, 1], 2.0, 1.0),
    )
    model = cm.suqr(
        "a ~ z | b ~ 1 | sigma(a) ~ z | theta ~ z",
        {"a": a, "b": b, "z": z},
        q={"a": 0.3, "b": 0.6},
        copula="clayton90",
    )
    results = model.fit(posterior, draws=300, rng=0)
    assert ((results.params - [0, 1, 0, 0.4, 2, 0, 0.5, 0.6]) / results.bse).abs().max() < 3
    assert results.natural_draws["tau"].mean() == pytest.approx(results.dependence()["tau"].mean(), abs=0.02)


def test_a_smooth_follows_a_curve():
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, 300)
    results = cm.suqr("y ~ s(x)", {"x": x, "y": np.sin(x) + 0.3 * rng.normal(size=300)}).fit(rng=0)
    band = results.get_prediction().summary_frame()["y"]
    assert np.mean((band["lower"] < np.sin(x)) & (np.sin(x) < band["upper"])) > 0.85
    assert np.abs(band["estimate"] - np.sin(x)).mean() < 0.08
    assert 3 < results.edf.iloc[0] < 9


def test_dependence_of_the_wrong_sign_names_the_rotation():
    with pytest.warns(cm.FitWarning, match="clayton90"):
        results = cm.suqr("a + b ~ x", normal_errors(100, -0.6), copula="clayton").fit(rng=0)
    assert results.converged and results.natural_draws["tau"].mean() < 0.05


def test_a_hundred_parameters_converge():
    rng = np.random.default_rng(0)
    x, truth = rng.normal(size=(300, 9)), rng.normal(size=(9, 10))
    y = x @ truth + cm.margins.ALD().ppf(cm.copulas.get("clayton").rvs(1.0, size=300, dim=10, rng=rng), 0, 1)
    results = cm.SUQR(y, x, copula="clayton").fit(rng=0, progress=False)
    assert len(results.params) == 101 and results.converged
    errors = (
        (results.params - np.r_[np.vstack([truth, np.zeros(10)]).T.ravel(), 0]) / results.bse
    ).to_numpy()
    assert 0.75 < errors.std() < 1.3
