"""Integrals over a narrow ridge of density, or of a function with steps, against independent answers."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import copmodels as cm


def ridge(n=400, rho=0.995):
    rng = np.random.default_rng(0)
    x, t = rng.normal(size=n), rng.integers(2, size=n)
    first, second = rng.multivariate_normal([0, 0], [[1, rho], [rho, 1]], n).T
    a, b = np.exp(0.3 * x + 0.4 * t + 0.5 * first), np.exp(0.2 * x + 0.3 * t + 0.4 * second)
    return pd.DataFrame({"x": x, "t": t, "a": a, "b": b, "y": 0.5 * a * b + rng.normal(size=n)})


def logs(results, new):
    """Return the means and deviations of two lognormal responses' logs."""
    medians, uppers = (
        np.log(results.predict(new, q=q)[["a", "b"]].to_numpy()) for q in (0.5, special.ndtr(1))
    )
    return medians.T, (uppers - medians)[0]


def correlation(results):
    return np.sin(np.pi / 2 * results.dependence()["tau"].iloc[0])


def product(y):
    return y["a"] * y["b"]


def mean_product(results, new, rho):
    (first, second), (s, r) = logs(results, new)
    return np.exp(first + second + (s**2 + r**2) / 2 + rho * s * r)


@pytest.mark.parametrize("rows", [1, 12_000])
def test_an_expectation_is_right_however_many_rows_there_are(rows):
    results = cm.copreg("a + b ~ x", ridge(), margins="lognormal").fit()
    new = pd.DataFrame({"x": np.linspace(-2, 2, rows)})
    truth = mean_product(results, new, correlation(results))
    assert_allclose(results.expect(product, new)["estimate"], truth, rtol=2e-4)
    assert results.expect(product, new, total=True)["estimate"].item() == pytest.approx(truth.sum(), rel=2e-4)


@pytest.mark.parametrize("copula", ["clayton", "frank", "gumbel180", "joe"])
def test_the_mean_of_a_sum_does_not_depend_on_the_copula(copula):
    results = cm.copreg("a + b ~ x", data := ridge(), margins="gamma", copula=copula).fit()
    found = results.expect(lambda y: y["a"] + y["b"], data)["estimate"]
    assert_allclose(found, results.predict(data, "mean").sum(axis=1), rtol=2e-4)


def test_an_expectation_given_a_close_companion():
    results = cm.copreg("a + b ~ x", data := ridge(), margins="lognormal").fit()
    (first, second), (s, r), rho = *logs(results, data), correlation(results)
    centre = second + rho * r * (np.log(data["a"]) - first) / s
    found = results.expect(lambda y: y["b"] ** 2, data, given=["a"])["estimate"]
    assert_allclose(found, np.exp(2 * centre + 2 * r**2 * (1 - rho**2)), rtol=2e-4)


def test_an_expectation_over_a_count_and_its_close_companion():
    data = ridge(rho=0.97).assign(k=lambda d: stats.poisson.ppf(stats.rankdata(d["b"]) / 401, 4))
    results = cm.copreg("k + a ~ 1", data, margins=["poisson", "lognormal"]).fit()
    new, rho = data.head(1), correlation(results)
    scores = np.random.default_rng(1).multivariate_normal([0, 0], [[1, rho], [rho, 1]], 1_000_000)
    median, upper = (results.predict(new, q=q)["a"].item() for q in (0.5, special.ndtr(1)))
    counts = np.searchsorted(
        stats.poisson.cdf(np.arange(60), results.predict(new, "mean")["k"].item()), special.ndtr(scores[:, 0])
    )
    drawn = counts * median * (upper / median) ** scores[:, 1]
    found = results.expect(lambda y: y["k"] * y["a"], new)["estimate"].item()
    assert found == pytest.approx(drawn.mean(), abs=4 * stats.sem(drawn))


def test_an_effect_through_two_close_mediators():
    margins = ["lognormal", "lognormal", "normal"]
    results = cm.copreg("a + b ~ t + x | y ~ a:b", data := ridge(80), margins=margins).fit()
    taus = results.dependence()["tau"]
    rho = np.sin(np.pi / 2 * taus.max())
    treated, untreated = (mean_product(results, data.assign(t=t), rho).mean() for t in (1, 0))
    slope = results.params.filter(like="a:b").iloc[0]
    found = results.treatment_effect("t", "y")["estimate"].iloc[-1]
    assert found == pytest.approx(slope * (treated - untreated), rel=1e-3)


@pytest.mark.parametrize("low", np.linspace(0.1, 0.9, 5))
def test_a_narrow_band_is_not_missed(low):
    results = cm.copreg("a ~ 1", data := ridge(), margins="lognormal").fit()
    first, last = (results.predict(data.head(1), q=q)["a"].item() for q in (low + 0.01, low + 0.03))
    found = results.expect(lambda y: (first < y["a"]) & (y["a"] <= last), data.head(1))
    assert found["estimate"].item() == pytest.approx(0.02, rel=0.01)


@pytest.mark.parametrize("names", ["ab", "abc", "abcd"])
def test_a_step_in_several_responses(names):
    cov = 0.4 * np.eye(len(names)) + 0.6
    scores = np.random.default_rng(0).multivariate_normal(np.zeros(len(names)), cov, 300)
    data, limits = pd.DataFrame(scores, columns=list(names)), np.array([0.3, -0.2, 0.5, 0.1])[: len(names)]
    results = cm.copreg(f"{' + '.join(names)} ~ 1", data).fit()
    found = results.expect(lambda y: np.all([y[k] < end for k, end in zip(names, limits)], axis=0), data[:1])
    truth = stats.multivariate_normal(scores.mean(axis=0), np.cov(scores.T, ddof=0)).cdf(limits)
    assert found["estimate"].item() == pytest.approx(truth, rel=0.01 if len(names) == 4 else 1e-3)


def test_a_joint_chance_on_rough_residuals_has_both_ends():
    results = cm.copreg("a + b ~ x", data := ridge(150, 0.9), margins="empirical").fit()
    found = results.probability(data, above={"a": 1.0}, below={"b": 1.0}, alpha=0.05)
    assert (found["lower"] <= found["estimate"]).all()
    assert (found["estimate"] <= found["upper"]).all()


@pytest.mark.parametrize(("low", "high"), [(1.0, 1.001), (2.0, 2.1), (6.0, 6.5)])
@pytest.mark.parametrize("margin", ["negbin", "normal"])
def test_a_band_times_another_response(margin, low, high):
    data = ridge().assign(k=np.random.default_rng(1).negative_binomial(1, 0.15, 400))
    results = cm.copreg("k + a ~ 1", data, margins=[margin, "lognormal"], copula="independence").fit()
    found = results.expect(lambda y: ((low < y["a"]) & (y["a"] <= high)) * y["k"], data[:1])["estimate"]
    law = stats.norm(np.log(data["a"]).mean(), np.log(data["a"]).std(ddof=0))
    assert found.item() == pytest.approx(np.diff(law.cdf(np.log([low, high]))) * data["k"].mean(), rel=1e-4)


def test_a_band_of_large_counts():
    counts = np.random.default_rng(0).poisson(4000, 200)
    results = cm.copreg("k ~ 1", {"k": counts}, margins="poisson").fit()
    found = results.expect(lambda y: y["k"] == 4050, pd.DataFrame(index=[0]))["estimate"].item()
    assert found == pytest.approx(stats.poisson.pmf(4050, counts.mean()), rel=1e-4)


@pytest.mark.parametrize("copula", ["gaussian", "t", "clayton", "gumbel", "frank"])
def test_a_point_mass_behind_two_other_responses(copula):
    data = ridge(rho=0.6).assign(y=lambda d: np.maximum(d["y"], 0))
    margins = ["lognormal", "lognormal", "hurdle_gamma"]
    results = cm.copreg("a + b + y ~ 1", data, margins=margins, copula=copula).fit()
    found = results.expect(lambda y: y["a"] + y["b"] + y["y"], data[:1])["estimate"].item()
    assert found == pytest.approx(results.predict(data[:1], "mean").sum(axis=1).item(), rel=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_an_expectation_goes_no_lower_than_independence_under_clayton(seed):
    scores = np.random.default_rng(seed).normal(size=(300, 2))
    scores = np.linalg.qr(scores - scores.mean(axis=0))[0] @ [[1, 0.06], [0, 1]] * np.sqrt(300)
    data = pd.DataFrame(scores, columns=["a", "b"])
    with warnings.catch_warnings(action="ignore", category=cm.FitWarning):
        results = cm.copreg("a + b ~ 1", data, copula="clayton").fit()
    found = results.expect(lambda y: (y["a"] <= -1) & (y["b"] <= -1), data[:1])
    exact = results.probability(data[:1], below={"a": -1, "b": -1}, alpha=0.05)
    assert_allclose(found[["lower", "upper"]], exact[["lower", "upper"]], rtol=0.05)


@pytest.mark.parametrize("lacking", range(3))
def test_a_row_without_a_covariate_leaves_the_others_alone(lacking):
    results = cm.copreg("a + b ~ x", data := ridge(rho=0.6), margins="lognormal").fit()
    new = data[:3].assign(x=lambda d: d["x"].mask(d.index == lacking))
    found, whole = (results.expect(lambda y: (y["a"] > 1) * y["b"], rows) for rows in (new, data[:3]))
    assert_allclose(found["estimate"], whole["estimate"].mask(whole.index == lacking), rtol=1e-4)
