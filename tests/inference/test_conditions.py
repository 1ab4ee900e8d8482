"""Predictions of every kind, under events and settings; expectations, ratios, and where effects are taken."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import special, stats
from support import PLAIN, simulate

import copmodels as cm

NEW = pd.DataFrame({"x": [-1.0, 0.5]}, ["low", "high"])


def fitted(margins, copula="gaussian", theta=None, formula="y1 + y2 ~ x", n=400):
    data = simulate(margins, copula, n, 0, theta)
    return cm.copreg(formula, data, margins=margins, copula=copula).fit(cov_kwds=PLAIN), data


@pytest.mark.parametrize("rho", [0.5, -0.995])
def test_a_normal_given_an_event_of_another(rho):
    results, _ = fitted(["normal", "normal"], theta=[rho])
    mean, sigma = (results.predict(NEW, which) for which in ("mean", "sigma"))
    rho, edge = results.dependence(NEW)["theta"], (mean.y2 - 0.4) / sigma.y2
    mills = stats.norm.pdf(edge) / special.ndtr(edge)
    found = results.predict(NEW, given_above={"y2": 0.4})
    assert list(found.columns) == ["y1"]
    assert_allclose(found.y1, mean.y1 + rho * sigma.y1 * mills, atol=1e-6)
    variance = sigma.y1**2 * (1 - rho**2 * mills * (mills + edge))
    assert_allclose(results.predict(NEW, "variance", given_above={"y2": 0.4}).y1, variance, rtol=1e-5)


def test_covar_leaves_its_share_of_the_joint_tail():
    results, _ = fitted(["t", "gamma"], "clayton", [2.0])
    limit = {"y2": results.predict(NEW, q=0.05).y2}
    covar = results.predict(NEW, q=[0.05, 0.5], given_below=limit)
    assert list(covar.columns) == [("y1", 0.05), ("y1", 0.5)]
    for q in (0.05, 0.5):
        below = {"y1": covar["y1", q]}
        assert_allclose(results.probability(NEW, below | limit), q * 0.05, rtol=1e-6)
        assert_allclose(results.probability(NEW, below, given_below=limit), q, rtol=1e-6)
    longer = results.probability(NEW, above={"y2": 2}, given_above={"y2": 1})
    assert_allclose(
        longer, results.probability(NEW, above={"y2": 2}) / results.probability(NEW, above={"y2": 1})
    )
    prediction = results.get_prediction(NEW, q=[0.1, 0.9], given_below=limit)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(prediction)).conf_int(), prediction.conf_int())


def test_categories_and_parameters():
    data = simulate(["ordinal", "zero_inflated_poisson"], "frank", 500, 0, [3.0]).assign(x=lambda d: d.x + 2)
    data["y1"] = pd.Categorical.from_codes(data.y1.astype(int), ["bad", "fair", "good"], ordered=True)
    margins = ["ordinal", "zero_inflated_poisson"]
    results = cm.copreg("y1 + y2 ~ x", data, margins=margins, copula="frank").fit()
    b, found = results.params, results.predict(NEW, "probabilities")
    assert list(found["y1"].columns) == ["bad", "fair", "good"]
    assert_allclose(found["y1", "bad"], special.expit(b["cut1(y1):Intercept"] - b["y1:x"] * NEW.x))
    assert_allclose(results.predict(NEW, "cut1").y1, b["cut1(y1):Intercept"])
    zero, mu = results.predict(NEW, "zero"), results.predict(NEW, "mu")
    assert list(zero.columns) == ["y2"]
    assert_allclose(found["y2", 0], zero.y2 + (1 - zero.y2) * np.exp(-mu.y2))
    given = results.predict(NEW, "probabilities", given={"y2": 2})
    assert_allclose(given["y1", "good"], results.probability(NEW, above={"y1": "fair"}, given={"y2": 2}))
    effects = results.get_margeff("probabilities").loc["y1", "estimate"]
    bad = results.predict(which="probabilities")["y1", "bad"]
    assert_allclose(
        [effects["bad", "x"], effects.sum()], [-b["y1:x"] * (bad * (1 - bad)).mean(), 0], atol=1e-6
    )
    shares = results.average_prediction(which="probabilities").loc["y1"]
    assert_allclose(shares["se"], np.sqrt(shares["estimate"] * (1 - shares["estimate"]) / 500), rtol=0.02)


def test_the_observed_mean_of_a_tobit():
    data = simulate(["normal", "normal"], "gaussian", 400, 0).assign(y1=lambda d: d.y1.clip(0))
    results = cm.copreg("censored(y1, left=y1 <= 0) ~ x | y2 ~ x", data).fit()
    mean, sigma = (results.predict(which=which) for which in ("mean", "sigma"))

    def censored(mu, sd):
        return mu * special.ndtr(mu / sd) + sd * stats.norm.pdf(mu / sd)

    assert_allclose(results.predict(which="observed"), mean.assign(y1=censored(mean.y1, sigma.y1)), rtol=1e-6)
    rho = results.dependence()["theta"]
    given = censored(
        mean.y1 + rho * sigma.y1 * (data.y2 - mean.y2) / sigma.y2, sigma.y1 * np.sqrt(1 - rho**2)
    )
    assert_allclose(results.predict(which="observed", given="y2").y1, given, atol=1e-6)
    effect = results.get_margeff("observed").loc[("y1", "x"), "estimate"]
    assert_allclose(effect, results.params["y1:x"] * special.ndtr(mean.y1 / sigma.y1).mean(), rtol=1e-5)
    with pytest.raises(cm.UnsupportedError, match="different limits"):
        cm.copreg("censored(y2, right=z > 0.5) ~ x", data).fit().predict(which="observed")


def test_a_response_that_new_rows_hold_constant_must_be_set_or_given():
    data = simulate(["bernoulli", "bernoulli"], "gaussian", 500, 0)
    data = data.assign(insurance=np.where(data.y1 + data.z > 0.6, "yes", "no"))
    results = cm.copreg("insurance ~ x + z | y2 ~ insurance + x", data, margins="probit").fit()
    event, insured = {"above": {"y2": 0}}, {"insurance": "yes"}
    with pytest.raises(cm.InputError, match=r"set=\{'insurance': 'yes'\}.*given="):
        results.probability(data.assign(**insured), **event)
    with pytest.raises(cm.InputError, match="set="):
        results.expect(lambda y: y["y2"], data.assign(**insured))
    assert_allclose(results.probability(**event, set=insured), results.predict(data.assign(**insured)).y2)
    assert list(results.predict(set=insured).columns) == ["y2"]
    seen = results.probability(**event, given=insured)
    assert_allclose(results.probability(**event, given_above={"insurance": "no"}), seen)
    assert_allclose(results.expect(lambda y: y["y2"])["estimate"], results.probability(**event))
    both = results.probability(above={"y2": 0, "insurance": "no"})
    reverse = results.probability(above={"insurance": "no"}, given={"y2": 1})
    assert_allclose(reverse, both / results.probability(**event))
    with pytest.raises(cm.DataError, match="maybe"):
        results.predict(set={"insurance": "maybe"})


def test_marginal_effects_at_values_on_new_rows_and_by_group():
    data = simulate(["bernoulli", "normal"], "gaussian", 400, 0).assign(
        g=lambda d: np.where(d.z > 0, "b", "a")
    )
    results = cm.copreg("y1 ~ x + z", data, margins="logit").fit(cov_kwds=PLAIN)
    expected = smf.logit("y1 ~ x + z", data).fit(disp=False).get_margeff(atexog={1: 7.0})
    found = results.get_margeff(at={"x": [0.0, 7.0]}).xs(7.0, level="x")
    assert_allclose(found[["estimate", "se"]].T, [expected.margeff, expected.margeff_se], rtol=2e-4)
    grouped = results.get_margeff(by="g").xs("b", level="g")
    assert_allclose(grouped, results.get_margeff(new=data[data.g == "b"]), rtol=1e-6)
    with_gap = pd.concat([data[data.g == "b"], data.head(1).assign(x=np.nan)])
    assert_allclose(grouped, results.get_margeff(new=with_gap), rtol=1e-6)
    means = results.average_prediction(set={"x": 1}, by="g")["estimate"]
    assert_allclose(means, results.predict(data.assign(x=1)).y1.groupby(data.g).mean())


def test_an_expected_loss():
    results, data = fitted(["poisson", "gamma"], "independence")
    found, mean = (
        results.expect(lambda y: y["y1"] * y["y2"], NEW),
        results.get_prediction(NEW).summary_frame(),
    )
    product = mean["y1", "estimate"] * mean["y2", "estimate"]
    assert_allclose(found["estimate"], product, rtol=1e-7)
    b, cov = results.params, results.cov_params()
    rows = np.array(
        [[{"Intercept": 1, "x": x}[name[3:]] if name[0] == "y" else 0 for name in b.index] for x in NEW.x]
    )
    assert_allclose(found["se"], product * np.sqrt(np.diag(rows @ cov.to_numpy() @ rows.T)), rtol=1e-5)
    total = results.expect(lambda y: y.y1 * y.y2, total=True)["estimate"]
    assert_allclose(total, results.predict().prod(axis=1).sum(), rtol=1e-7)
    assert results.expect(lambda y: y["y1"], {"x": [np.nan, 0.0]})["estimate"].isna().tolist() == [
        True,
        False,
    ]


def test_expectations_under_dependence_with_kinks_and_steps():
    results, _ = fitted(["lognormal", "lognormal"])
    mean, sigma = results.predict(NEW), results.predict(NEW, "sigma")
    expected = mean.prod(axis=1) * np.exp(results.dependence(NEW)["theta"] * sigma.prod(axis=1))
    assert_allclose(results.expect(lambda y: y["y1"] * y["y2"], NEW)["estimate"], expected, rtol=1e-6)
    score = np.log(mean.y1 / 2) / sigma.y1 + sigma.y1 / 2
    excess = mean.y1 * special.ndtr(score) - 2 * special.ndtr(score - sigma.y1)
    assert_allclose(results.expect(lambda y: np.maximum(y["y1"] - 2, 0), NEW)["estimate"], excess, rtol=1e-3)
    chance = results.probability(NEW, above={"y1": 1.5}, given={"y2": 2.0}, alpha=0.05)
    found = results.expect(lambda y: y["y1"] > 1.5, NEW, given={"y2": 2.0})
    assert_allclose(found[["estimate", "se"]], chance[["estimate", "se"]], rtol=5e-3)
    with pytest.raises(cm.InputError, match="a number for each"):
        results.expect(lambda y: y["y1"].sum())


@pytest.mark.parametrize(
    "margin",
    [
        "beta",
        "t",
        "gev",
        "fisk",
        "ordinal",
        "negbin",
        "hurdle_poisson",
        "hurdle_gamma",
        "zero_one_inflated_beta",
    ],
)
def test_means_by_nodes_and_by_events_agree_with_the_margins_own(margin):
    results, _ = fitted([margin, "bernoulli"], "gumbel", [1.5], n=250)
    expected = results.get_prediction(NEW, "mean").summary_frame()["y1"][["estimate", "se"]]
    assert_allclose(results.expect(lambda y: y["y1"], NEW)[["estimate", "se"]], expected, rtol=1e-5)
    chances = results.predict(NEW, "probabilities")["y2"]
    mixed = sum(chances[k] * results.predict(NEW, "mean", given={"y2": k}).y1 for k in (0, 1))
    assert_allclose(mixed, expected["estimate"], rtol=1e-5)


@pytest.mark.parametrize("scale", [60, 100_000])
def test_large_counts_given_an_event(scale):
    data = simulate(["gamma", "bernoulli"], "frank", 200, 0, [3.0]).assign(
        y1=lambda d: np.round(scale * d.y1)
    )
    results = cm.copreg("y1 + y2 ~ x", data, margins=["negbin", "bernoulli"], copula="frank").fit()
    levels, chance = (np.arange(50_000)[:, None] + 0.5) / 50_000, results.predict(NEW).y2.to_numpy()
    mu, alpha = (results.predict(NEW, name).y1.to_numpy() for name in ("mu", "alpha"))
    counts, theta = (
        stats.nbinom.ppf(levels, 1 / alpha, 1 / (1 + alpha * mu)),
        results.params["theta:Intercept"],
    )
    weights = 1 - results.model.copula.hfunc(np.stack(np.broadcast_arrays(levels, 1 - chance), -1), theta)
    found = results.get_prediction(NEW, given={"y2": 1}).summary_frame()["y1"]
    assert_allclose(found["estimate"], np.average(counts, axis=0, weights=weights), rtol=1e-4)
    plain = results.get_prediction(NEW).summary_frame()["y1"]
    assert_allclose(found["se"] / found["estimate"], plain["se"] / plain["estimate"], rtol=0.15)


def test_an_expectation_under_ranked_margins(monkeypatch):
    results = cm.copreg(
        "y1 + y2 ~ x", simulate(["normal", "normal"], "gaussian", 400, 0), margins="ald"
    ).fit()
    expected = results.get_prediction(NEW, "mean").summary_frame()["y1"]
    found = results.expect(lambda y: y["y1"] + 0 * y["y2"], NEW)
    assert_allclose(found["estimate"], expected["estimate"], atol=0.01)
    # The residuals' part of the error moves all their quantiles at once, which overstates it for a mean.
    assert (found["se"] > expected["se"]).all()
    for module in ("predict.expectation", "models.predicting"):
        monkeypatch.setattr(f"copmodels.{module}.with_residual_error", lambda found, *_, **__: found)
    of_coefficients = results.get_prediction(NEW, "mean").summary_frame()["y1", "se"]
    assert_allclose(results.expect(lambda y: y["y1"] + 0 * y["y2"], NEW)["se"], of_coefficients, rtol=0.03)


def test_a_hurdles_categories_include_zero():
    results, _ = fitted(["hurdle_poisson", "normal"])
    assert_allclose(results.predict(NEW, "probabilities")["y1", 0], results.predict(NEW, "zero").y1)


def test_ratios_are_labelled_exponentials():
    margins = ["bernoulli", "poisson", "weibull", "normal"]
    data = simulate(margins, "gaussian", 300, 0)
    results = cm.copreg("y1 + y2 + y3 + y4 ~ x", data, margins=margins, copula="independence").fit()
    found = results.ratios()
    assert found["ratio"].to_dict() == {"y1:x": "odds ratio", "y2:x": "rate ratio", "y3:x": "quantile ratio"}
    expected = smf.logit("y1 ~ x", data).fit(disp=False)
    ends = np.exp([expected.params["x"], *expected.conf_int().loc["x"]])
    assert_allclose(
        found.iloc[:1][["estimate", "lower", "upper", "pvalue"]], [[*ends, expected.pvalues["x"]]], 1e-5
    )
    with pytest.raises(cm.UnsupportedError, match="get_margeff"):
        cm.copreg("y1 ~ x", data, margins="probit").fit().ratios()
