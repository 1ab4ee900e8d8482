"""Tests, diagnostics and model choice."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import integrate, stats
from support import PLAIN, simulate

import copmodels as cm
from copmodels.inference.nested import weighted_chi2_sf

OECD = cm.datasets.oecd()


def paper(right="log(lifeexp/100) | theta ~ log(lifeexp/100)", data=OECD):
    return cm.copreg(f"water + support ~ {right}", data, margins="mbur", copula="gumbel").fit()


def test_the_papers_model_without_covariates():
    results = paper("1")
    assert results.dependence().iloc[0][["theta", "tau"]].tolist() == pytest.approx(
        [1.6403, 0.3904], abs=5e-5
    )
    assert results.llf_copula == pytest.approx(6.5649, abs=5e-5)
    table = results.gof(rng=0)
    assert table.loc["cvm", "statistic"] == pytest.approx(0.2154, abs=5e-5)
    assert 0.06 < table.loc["cvm", "pvalue"] < 0.14
    assert "rounded to 0.01" in repr(table)


def test_the_papers_likelihood_ratio_test():
    test = paper().lr_test("theta ~ 1", reps=1999, rng=0)
    assert (test.statistic, test.df, test.pvalue) == (
        pytest.approx(4.3426, abs=5e-5),
        1,
        pytest.approx(0.07, abs=0.02),
    )
    assert paper("log(lifeexp/100) | theta ~ lifeexp").lr_test("theta ~ 1").statistic == pytest.approx(
        3.9715, abs=5e-5
    )
    statistic, _, df = paper().compare_lr_test(paper("log(lifeexp/100)"))
    assert (statistic, df) == (pytest.approx(test.statistic), 1)


def test_influence_singles_out_south_africa():
    results, without = paper(), paper(data=OECD.drop("South Africa"))
    assert results.influence()["theta:log(lifeexp / 100)"].abs().idxmax() == "South Africa"
    np.testing.assert_allclose(
        results.influence(False).loc["South Africa"], results.params - without.params, atol=1e-5
    )
    assert without.lr_test("theta ~ 1").statistic == pytest.approx(0.73, abs=0.005)


def test_influence_in_a_large_sample_is_that_of_least_squares():
    data = simulate(["normal", "normal"], "gaussian", 3000, 0)
    data.loc[5, ["x", "y1"]] = 40, 0
    expected = smf.ols("y1 ~ x", data).fit().get_influence()
    design, leverage = expected.exog, expected.hat_matrix_diag
    exact = design @ np.linalg.inv(design.T @ design) * (expected.resid / (1 - leverage))[:, None]
    np.testing.assert_allclose(
        cm.copreg("y1 ~ x", data).fit().influence(False).iloc[:, :2], exact, rtol=0.01, atol=1e-8
    )


def test_the_weighted_chi_square_law():
    assert weighted_chi2_sf(40, np.array([2.0, 2.0, 2.0])) == pytest.approx(stats.chi2.sf(20, 3), rel=1e-10)
    exact = integrate.quad(
        lambda z: 2 * stats.norm.pdf(z) * stats.chi2.sf((9 - 0.3 * z * z) / 2.5, 1), 0, 12, points=[30**0.5]
    )[0]
    assert weighted_chi2_sf(9, np.array([0.3, 2.5])) == pytest.approx(exact, rel=1e-7)


@pytest.fixture(scope="module")
def data():
    return simulate(["normal", "normal"], "clayton", 300, 1, [2.0]).assign(g=np.tile(list("abc"), 100))


def test_full_ml_and_single_margins_use_the_plain_chi_square(data):
    model = cm.copreg("y1 + y2 ~ x + g", data, copula="clayton")
    full, null = model.fit("fml", cov_kwds=PLAIN), cm.copreg("y1 + y2 ~ x", data, copula="clayton").fit("fml")
    statistic = 2 * (full.llf - null.llf)
    assert tuple(full.lr_test("y1 + y2 ~ x")) == pytest.approx((statistic, stats.chi2.sf(statistic, 4), 4))
    expected = smf.ols("y1 ~ x + g", data).fit().compare_lr_test(smf.ols("y1 ~ x", data).fit())
    assert tuple(model.fit(cov_kwds=PLAIN).lr_test("y1 ~ x")) == pytest.approx(expected)


def test_a_null_on_the_boundary_halves_the_pvalue():
    data = simulate(["normal", "normal"], "t", 400, 1, [0.5, 3])
    for copula, null in [("gumbel", "independence"), ("t", "gaussian"), ("bb1", "gumbel"), ("bb7", "joe")]:
        test = cm.copreg("y1 + y2 ~ x", data, copula=copula).fit("fml", cov_kwds=PLAIN).lr_test(copula=null)
        assert test.pvalue == pytest.approx(stats.chi2.sf(test.statistic, 1) / 2, rel=1e-6)


def test_wald_tests_by_term(data):
    results = cm.copreg("y1 + y2 ~ x + g | theta ~ g", data, copula="clayton").fit()
    table = results.wald_test_terms().table
    assert table["df_constraint"].to_dict() == {
        "y1:g": 2,
        "y1:x": 1,
        "y2:g": 2,
        "y2:x": 1,
        "theta:g": 2,
        "all:g": 6,
        "all:x": 2,
    }
    assert table.loc["theta:g", "statistic"] == pytest.approx(
        results.wald_test("theta:g[T.b] = 0, theta:g[T.c] = 0").statistic
    )
    assert results.t_test("y1:x = 0").pvalue == pytest.approx(results.pvalues["y1:x"])
    assert results.f_test("y1:x, y2:x").fvalue == pytest.approx(table.loc["all:x", "statistic"] / 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: r.lr_test("theta ~ z"), "not nested"),
        (lambda r: r.lr_test("theta ~ 1"), "nothing to test"),
        (lambda r: r.lr_test(copula="gumbel"), "not nested"),
        (lambda r: r.lr_test(), "Say what to test"),
        (lambda r: r.compare_lr_test(paper()), "different responses"),
        (lambda r: r.wald_test("y1:xx = 0"), "Did you mean 'y1:x'"),
        (lambda r: r.vuong_test(r), "same likelihood"),
    ],
)
def test_tests_that_make_no_sense_are_refused(data, call, message):
    with pytest.raises(cm.InputError, match=message):
        call(cm.copreg("y1 + y2 ~ x", data, copula="clayton").fit())


def test_the_true_copula_wins_and_the_wrong_one_is_rejected(data):
    true, wrong = (cm.copreg("y1 + y2 ~ x", data, copula=copula).fit() for copula in ("clayton", "gumbel"))
    gaps = true.model.loglikeobs(true.params) - wrong.model.loglikeobs(wrong.params)
    assert true.vuong_test(wrong).statistic == pytest.approx(np.sqrt(300) * gaps.mean() / gaps.std())
    assert true.clarke_test(wrong).pvalue == pytest.approx(stats.binomtest(int(np.sum(gaps > 0)), 300).pvalue)
    assert (
        wrong.gof(199, rng=0).loc[["cvm", "ad", "kendall"], "pvalue"].max()
        < 0.05
        < true.gof(199, rng=0)["pvalue"].min()
    )
    tails = wrong.tail_probabilities([0.05]).iloc[0]
    assert tails["empirical"] > 1.5 * tails["fitted"]


def test_the_margins_statistics_are_scipys(data):
    results = cm.copreg("y1 ~ x", data).fit()
    table, u = results.gof(999, rng=0), results.residuals("pit")["y1"]
    assert table.loc["ks(y1)", "statistic"] == pytest.approx(stats.kstest(u, "uniform").statistic)
    assert table.loc["cvm(y1)", "statistic"] == pytest.approx(stats.cramervonmises(u, "uniform").statistic)
    known = stats.goodness_of_fit(
        stats.uniform, u, known_params={"loc": 0, "scale": 1}, n_mc_samples=9, rng=0
    )
    assert table.loc["ad(y1)", "statistic"] == pytest.approx(known.statistic)
    # Estimation brings the fit closer, so the textbook p-value is too large.
    assert table.loc["ks(y1)", "pvalue"] < stats.kstest(u, "uniform").pvalue


def test_residuals(data):
    results, ols = cm.copreg("y1 + y2 ~ x", data).fit(), smf.ols("y1 ~ x", data).fit()
    standard = ols.resid / ols.resid.std(ddof=0)
    expected = {
        "quantile": standard,
        "pearson": standard,
        "response": ols.resid,
        "cox_snell": -stats.norm.logsf(standard),
    }
    for kind, values in expected.items():
        np.testing.assert_allclose(results.residuals(kind)["y1"], values, atol=1e-7)
    uneven = data.assign(y1=data.y1 * np.exp(data.z))
    assert cm.copreg("y1 ~ z + g", uneven).fit().residual_trends().loc[("y1", "z"), "spread_pvalue"] < 1e-6


def test_local_tau_follows_the_covariate():
    data = simulate(["normal", "normal"], "gaussian", 4000, 2, lambda d: [np.tanh(d.z)])
    table = cm.copreg("y1 + y2 ~ x | theta ~ z", data).fit().local_tau("z", 4)
    np.testing.assert_allclose(table["tau"], 2 / np.pi * np.arcsin(np.tanh(table["centre"])), atol=0.06)
    np.testing.assert_allclose(table["tau"], table["fitted"], atol=0.05)


def test_describe_gives_the_papers_taus():
    table = cm.describe(OECD, adf=True)
    np.testing.assert_allclose(
        table.kendall.xs("lifeexp", level="second"), [[0.2859, 0.0099], [0.2079, 0.0667]], atol=5e-5
    )
    assert table.loc["support", ["skewness", "jb_pvalue"]].tolist() == pytest.approx(
        [stats.skew(OECD.support, bias=False), stats.jarque_bera(OECD.support).pvalue]
    )
    assert table["adf_pvalue"].between(0, 1).all()


def test_select_finds_the_truth_and_equals_a_direct_fit():
    data = simulate(["gamma", "negbin"], "joe270", 1200, 3, [2.5])
    table = cm.select("y1 + y2 ~ x", data, criterion="bic")
    direct = cm.copreg("y1 + y2 ~ x", data, margins=["gamma", "negbin"], copula="joe270").fit()
    pd.testing.assert_frame_equal(table.best.summary_frame(), direct.summary_frame(), rtol=1e-4)
    assert table["bic"].iloc[0] == pytest.approx(direct.bic)
    assert table["bic"].dropna().is_monotonic_increasing


def test_select_lists_failures_and_goes_on():
    table = cm.select(
        "water + support ~ lifeexp | theta ~ lifeexp",
        OECD,
        ["mbur", "poisson"],
        ["gumbel", "independence"],
        links=["logit", "cloglog"],
    )
    assert len(table) == 8
    assert table.by_margin.query("margin == 'poisson'")["note"].str.contains("whole numbers").all()
    assert table.best.aic == table["aic"].min()


def test_a_pickled_description_holds_its_pairs_and_not_the_rows():
    table = cm.describe({"a": np.arange(20_000.0), "b": -np.arange(20_000.0)})
    assert len(saved := pickle.dumps(table)) < 10_000
    assert pickle.loads(saved).kendall["tau"].item() == pytest.approx(-1)
