"""Intervals that follow the likelihood, and models with several maxima."""

import gc
import pickle
import weakref

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from support import PLAIN, simulate

import copmodels as cm

OECD = "water + support ~ log(lifeexp/100) | theta ~ lifeexp"


def oecd(data=None):
    return cm.copreg(
        OECD, cm.datasets.oecd() if data is None else data, margins="mbur", copula="gumbel"
    ).fit()


def test_a_slope_of_dependence_has_one_answer():
    results = oecd()
    pvalue, name = results.lr_test("theta ~ 1").pvalue, "theta:lifeexp"
    tables = results.report(reps=0).tables
    found = [
        results.pvalues[name],
        results.t_test(name).pvalue,
        results.wald_test(name).pvalue,
        results.wald_test_terms().table.at[name, "pvalue"],
        tables["coefficients"].frame["pvalue"].iloc[-1],
        tables["lr_tests"].frame.at["Constant dependence", "pvalue"],
    ]
    assert_allclose(found, pvalue, rtol=1e-3)
    assert results.conf_int(pvalue).loc[name, 1] == pytest.approx(0, abs=1e-4)
    summary = {block.name: block.frame for block in results.summary().blocks if hasattr(block, "frame")}
    for table in ("coefficients", "dependence"):
        assert_allclose(summary[table], tables[table].frame, atol=1e-6)


def test_that_test_has_size_and_power_on_the_oecd_design():
    data, rng = cm.datasets.oecd(), np.random.default_rng(0)
    null = cm.copreg(OECD.split(" | ")[0], data, margins="mbur", copula="gumbel").fit()
    rates = []
    for truth, count in ((null, 160), (oecd(), 30)):
        fits = [oecd(truth.simulate(rng=rng).assign(lifeexp=data["lifeexp"])) for _ in range(count)]
        rates.append(np.mean([fit.pvalues["theta:lifeexp"] < 0.05 for fit in fits]))
    # Wald's test has a power of 2% here.
    assert rates[0] < 0.1 and rates[1] > 0.15


def test_an_effect_on_tau_reaches_as_far_as_an_open_profile():
    truth, rng = oecd(), np.random.default_rng(0)
    effect, years = truth.get_margeff().loc[("tau", "lifeexp"), "estimate"], cm.datasets.oecd()["lifeexp"]
    rows = [
        oecd(truth.simulate(rng=rng).assign(lifeexp=years)).get_margeff().loc["tau", "lifeexp"]
        for _ in range(15)
    ]
    assert sum(row["lower"] <= effect <= row["upper"] for row in rows) >= 14


def test_the_ends_are_where_the_likelihood_has_fallen_enough():
    data = simulate(["poisson", "poisson"], "clayton", 80, 0, [1.5])
    results = cm.copreg("y1 + y2 ~ x", data, margins="poisson", copula="clayton").fit("fml")
    for end in results.conf_int().loc["theta:Intercept"]:
        best = optimize.minimize(
            lambda rest, end=end: -results.model.loglike([*rest, end]), results.params[:-1]
        )
        # The margins' two coefficients, and theta's one, are used up.
        assert 2 * (results.llf + best.fun) * 77 / 80 == pytest.approx(stats.chi2.ppf(0.95, 1), rel=0.01)
    assert_allclose(
        results.dependence().iloc[0][["theta_ci_lower", "theta_ci_upper"]],
        np.exp(results.conf_int().iloc[-1]),
    )


def test_a_boundary_leaves_tau_a_useful_upper_end():
    data = simulate(["normal", "normal"], "gaussian", 200, 0, [-0.05])
    with pytest.warns(cm.FitWarning, match="boundary"):
        results = cm.copreg("y1 + y2 ~ x", data, copula="clayton").fit()
    row = results.dependence().iloc[0]
    assert row["tau_ci_lower"] == pytest.approx(0, abs=1e-6) and 0.005 < row["tau_ci_upper"] < 0.12
    assert results.conf_int().at["theta:Intercept", 0] == -np.inf


@pytest.mark.parametrize("fit", [oecd, lambda: cm.pathmodel("water ~ lifeexp", cm.datasets.oecd()).fit()])
def test_intervals_outlive_the_data(fit):
    results, expected = fit(), fit().summary_frame(0.1)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(results)).summary_frame(0.1), expected)
    spec = weakref.ref(results.model.spec)
    results.remove_data()
    gc.collect()
    assert spec() is None
    pd.testing.assert_frame_equal(results.summary_frame(0.1), expected)


def instrumented(strength, seed, n=300):
    x, z, first, other = np.random.default_rng(seed).normal(size=(4, n))
    d = strength * z + first
    return pd.DataFrame({"x": x, "z": z, "d": d, "y": 0.5 * x + 0.6 * first + 0.8 * other})


@pytest.mark.parametrize("seed", range(3))
def test_a_weak_instrument_gets_the_test_of_anderson_and_rubin(seed):
    data = instrumented(0.15, seed)
    results = cm.copreg("d ~ x + z | y ~ d + x", data).fit()
    assert results.pvalues["y:d"] == pytest.approx(
        cm.copreg("y ~ x + z", data).fit().pvalues["y:z"], abs=0.01
    )


def test_an_idle_instrument_bounds_nothing():
    data = instrumented(0.0, 0)
    assert cm.copreg("d ~ x + z", data).fit().pvalues["d:z"] > 0.1
    assert list(cm.copreg("d ~ x + z | y ~ d + x", data).fit().conf_int().loc["y:d"]) == [-np.inf, np.inf]


@pytest.fixture(scope="module")
def two_hills():
    x, first, other = np.random.default_rng(4).normal(size=(3, 1500))
    d = 0.3 * x + first > 0.5
    data = {"x": x, "d": 1.0 * d, "y": -0.8 * d + 0.3 * x + 0.75 * first + 0.66 * other}
    return cm.copreg("d ~ x | y ~ d + x", data, margins=["probit", "normal"], copula="gaussian")


def test_the_highest_of_several_maxima_is_found(two_hills, tmp_path):
    with pytest.warns(cm.FitWarning, match="another maximum.*disagree: y:d"):
        results = two_hills.fit()
    heights = []
    for theta in np.linspace(-1.5, 1.5, 7):
        start = results.params.copy()
        start[["theta:Intercept", "y:d"]] = theta, 0.45 - 1.6 * np.tanh(theta)
        heights.append(
            -optimize.minimize(lambda p: -two_hills.loglike(p), start, jac=lambda p: -two_hills.score(p)).fun
        )
    maxima = results.maxima
    assert list(maxima.columns) == ["llf", *results.params.index]
    assert results.llf == pytest.approx(max(heights), abs=1e-3) and results.llf > maxima.at[1, "llf"] + 1
    assert np.abs(two_hills.score(maxima.iloc[1, 1:])).max() < 0.01
    assert np.linalg.eigvalsh(two_hills.hessian(maxima.iloc[1, 1:])).max() < 0
    assert_allclose(maxima.iloc[0], [results.llf, *results.params])
    assert two_hills.loglike(maxima.iloc[1, 1:]) == pytest.approx(maxima.at[1, "llf"])
    assert results.summary().blocks[0].text == results.warnings[0]
    results.save(tmp_path / "hills.cm")
    pd.testing.assert_frame_equal(cm.load(tmp_path / "hills.cm").maxima, maxima)
    assert two_hills.fit(start_params=maxima.iloc[1, 1:], cov_kwds=PLAIN).llf == pytest.approx(
        maxima.at[1, "llf"]
    )


def test_an_ordinary_fit_has_one_maximum():
    assert len(oecd().maxima) == 1


def test_a_t_margin_finds_the_maximum_that_ignores_outliers():
    x, e = np.random.default_rng(0).normal(size=(2, 100))
    y = x + 0.2 * e
    x[:12], y[:12] = x[:12] / 5 + 6, -6
    with pytest.warns(cm.FitWarning, match="another maximum"):
        results = cm.copreg("y ~ x", {"x": x, "y": y}, margins="t").fit()
    best = optimize.minimize(
        lambda p: -stats.t.logpdf(y, np.exp(p[3]), p[0] + p[1] * x, np.exp(p[2])).sum(), [0, 1, -1.5, 0]
    )
    assert results.llf == pytest.approx(-best.fun, abs=1e-4)
    assert results.maxima["y:x"].iloc[0] == pytest.approx(1, abs=0.1) and results.maxima["y:x"].iloc[1] < 0


@pytest.mark.filterwarnings("ignore::copmodels.errors.FitWarning")
def test_many_idle_instruments_find_no_effect():
    rng, pvalues = np.random.default_rng(0), []
    for _ in range(40):
        data = pd.DataFrame(rng.normal(size=(200, 12)), columns=[*"abcdefghijxu"]).eval(
            "y = 0.9 * x + 0.44 * u"
        )
        pvalues.append(cm.copreg(f"x ~ {' + '.join('abcdefghij')} | y ~ x", data).fit().pvalues["y:x"])
    # The likelihood ratio alone rejects about 30%.
    assert np.mean(np.less(pvalues, 0.05)) < 0.1


@pytest.mark.parametrize(("n", "terms"), [(20_000, "g"), (1000, "g + s(x, k=4)")])
def test_a_rare_level_of_dependence_is_profiled_in_any_model(n, terms):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(n, 3)), columns=[*"abx"]).assign(
        g=np.arange(n) < 5
    )
    results = cm.copreg(f"a + b ~ 1 | theta ~ {terms}", data).fit()
    rows, usual = (
        data[["a", "b"]].to_numpy()[:5],
        np.arctanh(results.dependence(data[:5].assign(g=False))["theta"]),
    )

    def loglik(change):
        covariances = [[[1, r], [r, 1]] for r in np.tanh(usual + change)]
        return sum(stats.multivariate_normal(cov=cov).logpdf(row) for cov, row in zip(covariances, rows))

    ratio = 2 * (max(map(loglik, np.linspace(-2, 2, 101))) - loglik(0))
    assert results.pvalues["theta:g[T.True]"] == pytest.approx(stats.chi2.sf(ratio, 1), rel=0.15)


@pytest.mark.filterwarnings("ignore:.*on the boundary")
@pytest.mark.parametrize("seed", range(6))
def test_tau_keeps_its_interval_where_two_parameters_trade_off(seed):
    u = cm.copulas.get("bb1").rvs(0.1, 1.6, size=1000, rng=seed)
    results = cm.CopulaRegression(stats.norm.ppf(u), None, "normal", "bb1").fit()
    row = results.dependence().iloc[0]
    # The error of a tau of 0.4 from 1,000 rows is about 0.018.
    reaches = row["tau"] - row["tau_ci_lower"], row["tau_ci_upper"] - row["tau"]
    np.testing.assert_allclose(reaches, 1.96 * 0.018, rtol=0.25)


@pytest.mark.filterwarnings("ignore:.*on the boundary")
def test_a_level_profile_in_one_pair_leaves_the_other_pairs_their_tests():
    vine = cm.copulas.Vine({"a,b": "gaussian", "b,c": "gaussian", "a,c;b": "clayton"})
    data = pd.DataFrame(vine.rvs(0.6, 0.6, 0.1, size=500, rng=0), columns=vine.names)
    table = cm.copreg("a + b + c ~ 1", data, margins="empirical", copula=vine).fit().summary_frame()
    assert table.loc[["theta(a,b):Intercept", "theta(b,c):Intercept"], "pvalue"].max() < 1e-20
