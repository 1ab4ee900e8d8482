"""Each statistical correction does its job, judged by a closed form or by samples from known parameters."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import copmodels as cm

# Short chains give a posterior's spread well enough, but warn of their length.
SHORT_CHAINS = pytest.mark.filterwarnings("ignore::copmodels.errors.FitWarning")


def correlated(n, rho, rng):
    return pd.DataFrame(rng.multivariate_normal([0, 0], [[1, rho], [rho, 1]], n), columns=["y1", "y2"])


def covers(results, names, truth, alpha=0.05):
    ends = results.conf_int(alpha).loc[names]
    return (ends[0] < truth) & (truth < ends[1])


def assert_uniform(pvalues):
    """Check the size at two levels, to about four Monte Carlo errors of 200 samples."""
    assert np.mean(np.less(pvalues, 0.05)) < 0.12
    assert np.mean(np.less(pvalues, 0.5)) == pytest.approx(0.5, abs=0.14)


@SHORT_CHAINS
def test_suqr_intervals_cover_where_few_rows_lie_near_the_quantile():
    # Only five rows lie under each line, so a posterior's own spread is very noisy.
    rng, names, hits = np.random.default_rng(0), [f"y{j}" for j in range(8)], []
    for _ in range(60):
        data = pd.DataFrame(rng.normal(size=(100, 8)), columns=names).assign(x=rng.normal(size=100))
        model = cm.suqr(f"{' + '.join(names)} ~ x", data, q=0.05, copula="independence")
        hits.append(covers(model.fit(draws=100, chains=4, rng=rng), [f"{y}:x" for y in names], 0.0))
    # Of 480 intervals, the share that covers has a Monte Carlo error of 0.01.
    assert 0.93 < np.mean(hits) < 0.995


@SHORT_CHAINS
def test_suqr_intervals_cover_where_few_clusters_measure_their_spread():
    rng, names, hits = np.random.default_rng(0), [f"y{j}" for j in range(8)], []
    options = {"cov_type": "cluster", "cov_kwds": {"groups": np.arange(90) // 30}}
    for _ in range(40):
        data = pd.DataFrame(
            rng.normal(size=(90, 8)) + 0.5 * rng.normal(size=(3, 8)).repeat(30, axis=0), columns=names
        )
        results = cm.suqr(f"{' + '.join(names)} ~ 1", data, copula="independence").fit(
            draws=100, chains=4, rng=rng, **options
        )
        hits.append(covers(results, [f"{y}:Intercept" for y in names], 0.0))
    # A normal interval on two degrees of freedom covers 81%.
    assert np.mean(hits) > 0.9


@SHORT_CHAINS
def test_suqr_dependence_is_covered_where_the_lines_error_scrambles_a_tail():
    # Exponential errors pile up at zero, which is where Clayton's dependence lies.
    rng, theta, hits = np.random.default_rng(0), 4.0, []
    for _ in range(60):
        x = rng.normal(size=(200, 2))
        errors = stats.expon.ppf(cm.copulas.get("clayton").rvs(theta, size=200, rng=rng))
        data = pd.DataFrame(np.c_[x, x + errors], columns=["x1", "x2", "y1", "y2"])
        results = cm.suqr("y1 ~ x1 | y2 ~ x2", data, copula="clayton").fit(draws=100, chains=4, rng=rng)
        hits.append(covers(results, ["theta:Intercept"], np.log(theta)))
    # The estimate is biased here, so the intervals fall short of 95%. Unwidened, hardly any cover.
    assert np.mean(hits) > 0.6


def test_a_pairwise_likelihood_is_charged_its_optimism():
    # Of d independent responses, each margin enters once and each pair with a weight of 1 / (d - 1). So on
    # average the fit gains d + d / 2 on its own rows over fresh ones, from d + d(d - 1) / 2 parameters.
    names = [f"y{j}" for j in range(5)]
    data = pd.DataFrame(np.random.default_rng(0).random((4000, 5)) < 0.4, columns=names)
    results = cm.copreg(f"{' + '.join(names)} ~ 1", data, margins="bernoulli").fit()
    assert results.aic / 2 + results.llf == pytest.approx(5 + 5 / 2, rel=0.1)


def test_a_likelihood_ratio_keeps_its_size_in_clustered_rows():
    # Five near copies of each row make the statistic about five times a chi-square.
    rng, groups, pvalues = np.random.default_rng(0), np.repeat(np.arange(100), 5), []
    for _ in range(200):
        data = correlated(100, 0.5, rng).assign(x=rng.normal(size=100)).iloc[groups].reset_index(drop=True)
        data += 0.1 * rng.normal(size=data.shape)
        results = cm.copreg("y1 + y2 ~ x", data).fit(cov_type="cluster", cov_kwds={"groups": groups})
        pvalues.append(results.lr_test("y1 ~ 1").pvalue)
    assert_uniform(pvalues)


def test_a_robust_saturated_test_keeps_its_size_under_heavy_tails():
    # A shared scale leaves the partial correlation at zero, but makes its variance 3.25 times the normal one.
    rng, pvalues = np.random.default_rng(0), []
    for _ in range(200):
        x, e1, e2 = rng.normal(size=(3, 500)) * rng.choice([1, 4], 500, p=[0.8, 0.2])
        data = {"x": x, "m": 0.5 * x + e1, "y": 0.5 * (0.5 * x + e1) + e2}
        results = cm.pathmodel("m ~ x | y ~ m", data, margins="normal").fit(cov_type="HC0")
        pvalues.append(results.saturated_test().pvalue)
    assert_uniform(pvalues)


# With unknown margins, normal or ranked, a correlation's variance is (1 - rho²)² / n, so that of its inverse
# tanh is 1 / n. Taking the margins as known would divide each by 1 + rho².
ROWS, RHO = 5000, 0.9


@pytest.fixture(scope="module")
def pair():
    return correlated(ROWS, RHO, np.random.default_rng(0))


@pytest.mark.parametrize("margins", ["empirical", "ald"])
def test_errors_of_dependence_allow_for_ranks(pair, margins):
    results = cm.copreg("y1 + y2 ~ 1", np.exp(pair), margins=margins).fit()
    assert results.bse["theta:Intercept"] * np.sqrt(ROWS) == pytest.approx(1, abs=0.08)


def test_errors_of_paths_allow_for_ranks(pair):
    results = cm.pathmodel("y2 ~ y1", np.exp(pair)).fit()
    assert results.bse["y2:y1"] * np.sqrt(ROWS) / (1 - RHO**2) == pytest.approx(1, abs=0.08)


@SHORT_CHAINS
def test_a_calibrated_posterior_of_dependence_allows_for_ranks(pair):
    results = cm.suqr("y1 + y2 ~ 1", pair).fit(draws=500, rng=0)
    assert results.bse["theta:Intercept"] * np.sqrt(ROWS) == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
def test_errors_of_dependence_allow_for_the_first_stage(pair, cov_type):
    results = cm.copreg("y1 + y2 ~ 1", pair).fit("ifm", cov_type=cov_type)
    covariance = results.cov_params().loc["theta:Intercept"] * ROWS
    assert np.sqrt(covariance["theta:Intercept"]) == pytest.approx(1, abs=0.08)
    # The covariance of a normal sample's atanh(r) with its log(s).
    assert covariance["sigma(y1):Intercept"] == pytest.approx(RHO / 2, abs=0.08)
