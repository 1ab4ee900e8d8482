"""Censored and inflated likelihoods, against ones written here with SciPy."""

import numpy as np
import pytest
from scipy import special, stats
from support import simulate

import copmodels as cm


@pytest.fixture(scope="module")
def tobit():
    data = simulate(["normal", "normal"], "gaussian", 800, 1)
    data = data.assign(y1=data.y1.clip(lower=0), y2=data.y2.clip(upper=0.5))
    return cm.copreg("censored(y1, left=y1 <= 0) + censored(y2, right=y2 >= 0.5) ~ x", data).fit("fml"), data


def test_bivariate_tobit(tobit):
    results, data = tobit
    a1, b1, log_s1, a2, b2, log_s2, eta = results.params
    rho, root = np.tanh(eta), 1 / np.cosh(eta)
    z1, z2 = (data.y1 - a1 - b1 * data.x) / np.exp(log_s1), (data.y2 - a2 - b2 * data.x) / np.exp(log_s2)
    low, high = data.y1 <= 0, data.y2 >= 0.5
    first, second = stats.norm.logpdf(z1) - log_s1, stats.norm.logpdf(z2) - log_s2
    expected = np.select(
        [low & high, low, high],
        [
            np.log(stats.multivariate_normal(cov=[[1, -rho], [-rho, 1]]).cdf(np.c_[z1, -z2])),
            second + stats.norm.logcdf((z1 - rho * z2) / root),
            first + stats.norm.logsf((z2 - rho * z1) / root),
        ],
        first + stats.norm.logpdf((z2 - rho * z1) / root) - log_s2 - np.log(root),
    )
    np.testing.assert_allclose(results.model.loglikeobs(results.params), expected, atol=1e-7)
    truth = [0.2, 0.4, np.log(0.6)] * 2 + [np.arctanh(0.5)]
    assert ((results.params - truth) / results.bse).abs().max() < 3


def test_a_tobit_bootstrap_censors_its_replicates(tobit):
    results, _ = tobit
    np.testing.assert_allclose(results.bootstrap(200, rng=0).bse, results.bse, rtol=0.15)
    assert results.gof(60, rng=0)["pvalue"].min() > 0.02
    assert stats.kstest(results.residuals()["y1"], "norm").pvalue > 0.05


def clayton(u, v, theta):
    with np.errstate(divide="ignore"):
        return (u**-theta + v**-theta - 1) ** (-1 / theta)


def test_paired_survival_times_with_inspections():
    data = simulate(["weibull", "weibull"], "clayton180", 700, 2, [2.0])
    end = np.random.default_rng(0).uniform(0.5, 3, 700)
    visits = np.floor(data.y2 * 4) / 4
    data = data.assign(
        t=np.minimum(data.y1, end),
        alive=data.y1 > end,
        lo=visits.clip(upper=2),
        hi=np.where(visits >= 2, np.inf, visits + 0.25),
    )
    results = cm.copreg(
        "censored(t, right=alive) + interval(lo, hi) ~ x", data, margins="weibull", copula="clayton180"
    ).fit("fml")
    a1, b1, k1, a2, b2, k2, log_theta = results.params
    first, second = (
        stats.weibull_min(np.exp(k), scale=np.exp(a + b * data.x)) for a, b, k in ((a1, b1, k1), (a2, b2, k2))
    )
    s, theta = first.sf(data.t), np.exp(log_theta)
    later, earlier = (clayton(s, second.sf(data[end]), theta) for end in ("lo", "hi"))
    died = first.pdf(data.t) * ((later / s) ** (1 + theta) - (earlier / s) ** (1 + theta))
    np.testing.assert_allclose(
        results.model.loglikeobs(results.params),
        np.log(np.where(data.alive, later - earlier, died)),
        atol=1e-7,
    )
    assert ((results.params - ([0.2, 0.4, np.log(2.5)] * 2 + [np.log(2)])) / results.bse).abs().max() < 3
    np.testing.assert_allclose(results.bootstrap(150, rng=0).bse, results.bse, rtol=0.2)


def test_zero_costs_beside_inflated_counts():
    margins = ["zero_inflated_gamma", "zero_inflated_poisson"]
    data = simulate(margins, "clayton", 900, 3, [1.5])
    results = cm.copreg("y1 + y2 ~ x | zero(y1) ~ z", data, margins=margins, copula="clayton").fit("fml")
    a1, b1, log_sigma, c1, d1, a2, b2, c2, log_theta = results.params
    shape, theta = np.exp(-2 * log_sigma), np.exp(log_theta)
    cost, count = (
        stats.gamma(shape, scale=np.exp(a1 + b1 * data.x) / shape),
        stats.poisson(np.exp(a2 + b2 * data.x)),
    )
    none, extra = special.expit(c1 + d1 * data.z), special.expit(c2)
    u = none + (1 - none) * cost.cdf(data.y1)
    upper, lower = (
        clayton(u, (y >= 0) * (extra + (1 - extra) * count.cdf(y)), theta) for y in (data.y2, data.y2 - 1)
    )
    paid = (1 - none) * cost.pdf(data.y1) * ((upper / u) ** (1 + theta) - (lower / u) ** (1 + theta))
    np.testing.assert_allclose(
        results.model.loglikeobs(results.params),
        np.log(np.where(data.y1 == 0, upper - lower, paid)),
        atol=1e-7,
    )
    truth = [0.2, 0.4, np.log(0.6), special.logit(0.25), 0, 0.2, 0.4, special.logit(0.25), np.log(1.5)]
    assert ((results.params - truth) / results.bse).abs().max() < 3
    np.testing.assert_allclose(results.predict()["y1"], (1 - none) * cost.mean())


@pytest.mark.parametrize(
    ("values", "remedy"),
    [([0], "zero_inflated_beta"), ([1], "one_inflated_beta"), ([0, 1], "zero_one_inflated_beta")],
)
def test_the_error_for_an_exact_end_names_the_remedy(values, remedy):
    data = cm.datasets.oecd()
    data.iloc[: len(values), 1] = values
    with pytest.raises(cm.DataError, match=f"{len(values)} of the 41 rows.*'{remedy}'"):
        cm.copreg("water + support ~ lifeexp", data, margins="beta")
    assert cm.copreg("water + support ~ lifeexp", data, margins=[remedy, "beta"]).fit().converged
