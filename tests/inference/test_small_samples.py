"""Errors, tests and intervals where rows or clusters are few, against least squares and closed forms."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import linalg, signal, stats
from support import PLAIN

import copmodels as cm

FIVE = "y ~ a + b + c + d + e"


def noise(n, columns, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(n, len(columns))), columns=list(columns))


def clustered(groups, **options):
    return {"cov_type": "cluster", "cov_kwds": {"groups": groups} | options}


@pytest.fixture(scope="module")
def few():
    return noise(20, "yzabcde")


@pytest.fixture(scope="module")
def grouped():
    groups = np.repeat(np.arange(8), [4, 6, 8, 10, 14, 18, 25, 35])
    data, shared = noise(len(groups), "yzxw"), noise(8, "yzt", 1).iloc[groups].reset_index(drop=True)
    return data.assign(g=groups, y=data.y + shared.y, z=data.z + shared.z, t=shared.t)


@pytest.mark.parametrize("formula", [FIVE, "y + z ~ a + b + c + d + e"])
def test_a_normal_response_has_the_errors_and_tests_of_least_squares(few, formula):
    results, expected = cm.copreg(formula, few).fit(), smf.ols(FIVE, few).fit()
    own = results.equations["y"]
    assert_allclose([own.bse, own.pvalues], [expected.bse, expected.pvalues], rtol=1e-6)
    assert_allclose(own.conf_int(0.1), expected.conf_int(0.1), rtol=1e-6)
    assert_allclose(own.dof, 14)
    assert_allclose(results.get_prediction().conf_int()["y"], expected.get_prediction().conf_int(), rtol=1e-6)
    assert_allclose(results.t_test("y:a = y:b").conf_int(), expected.t_test("a = b").conf_int(), rtol=1e-6)
    found, wanted = results.f_test("y:a = 0, y:b = 0"), expected.f_test("a = 0, b = 0")
    assert (found.fvalue, found.pvalue, found.df_denom) == pytest.approx((wanted.fvalue, wanted.pvalue, 14))
    assert_allclose(results.get_margeff().loc["y", "pvalue"], expected.pvalues[1:], rtol=1e-5)


def test_sigmas_interval_is_centred_on_the_unbiased_variance(few):
    ends = cm.copreg(FIVE, few).fit().conf_int().loc["sigma(y):Intercept"]
    assert np.exp(2 * ends.mean()) == pytest.approx(smf.ols(FIVE, few).fit().scale)


def test_the_plain_errors_are_those_of_maximum_likelihood(few):
    results = cm.copreg(FIVE, few).fit(cov_kwds=PLAIN)
    assert_allclose(results.equations["y"].bse, smf.ols(FIVE, few).fit().bse * np.sqrt(14 / 20), rtol=1e-6)
    assert_allclose(results.pvalues, 2 * stats.norm.sf(results.tvalues.abs()))
    assert not results.use_t


def test_groups_with_their_own_sigma_get_welchs_test():
    data = noise(45, "y").assign(g=1.0 * (np.arange(45) < 5))
    data["y"] *= 1 + 2 * data.g
    results = cm.copreg("y ~ g | sigma(y) ~ g", data).fit()
    expected = stats.ttest_ind(data.y[:5], data.y[5:], equal_var=False)
    found = results.tvalues["y:g"], results.dof["y:g"], results.pvalues["y:g"]
    assert found == pytest.approx((expected.statistic, expected.df, expected.pvalue), rel=1e-5)


@pytest.mark.parametrize("cov_type", ["HC0", "HC1", "HC2", "HC3"])
def test_each_of_ten_margins_has_its_own_regressions_sandwich(cov_type):
    data = noise(75, [*(f"y{j}" for j in range(10)), *"abcde"])
    results = cm.copreg(f"{' + '.join(data.columns[:10])} ~ a + b + c + d + e", data).fit(cov_type=cov_type)
    expected = smf.ols("y7 ~ a + b + c + d + e", data).fit(cov_type=cov_type)
    assert_allclose(results.equations["y7"].bse, expected.bse, rtol=1e-6)


def test_clustered_errors_are_bell_and_mccaffreys(grouped):
    fit = smf.ols("y ~ x + t", grouped).fit()
    x, bread, pulls = fit.model.exog, fit.normalized_cov_params.to_numpy(), []
    for rows in grouped.groupby("g").indices.values():
        restored = linalg.fractional_matrix_power(np.eye(len(rows)) - x[rows] @ bread @ x[rows].T, -0.5)
        pulls.append(bread @ x[rows].T @ restored.real @ fit.resid[rows])
    results = cm.copreg("y + z ~ x + t", grouped).fit(**clustered("g"))
    assert_allclose(results.equations["y"].bse, np.linalg.norm(pulls, axis=0), rtol=1e-6)
    assert results.dof.between(1, 7).all()


def test_the_mean_of_equal_clusters_has_the_t_test_of_their_means():
    data = noise(30, "y").assign(g=np.arange(30) // 10)
    expected = stats.ttest_1samp(data.groupby("g")["y"].mean(), 0)
    assert cm.copreg("y ~ 1", data).fit(**clustered("g")).pvalues.iloc[0] == pytest.approx(expected.pvalue)


@pytest.mark.parametrize("margin", ["normal", "ordinal", "ald"])
def test_a_factor_clustered_on_itself_has_no_errors(grouped, margin):
    data = grouped.assign(y=np.sign(grouped.w).add(grouped.w > 0.7)) if margin == "ordinal" else grouped
    with pytest.warns(cm.FitWarning, match=r"y:C\(g\)\[T.1\].*single cluster"):
        results = cm.copreg("y ~ x + C(g)", data.query("g > 2").eval("g = g - 3"), margins=margin).fit(
            **clustered("g")
        )
    levels = results.summary_frame().filter(like="C(g)", axis=0)
    assert levels[["se", "pvalue", "lower", "upper"]].isna().all(axis=None)
    assert 0.01 < results.bse["y:x"] < 1
    assert np.isnan(results.wald_test_terms().table.at["y:C(g)", "pvalue"])


def test_more_restrictions_than_clusters_have_no_test(grouped):
    results = cm.copreg("y ~ x + w + z", grouped).fit(**clustered(np.arange(len(grouped)) % 3))
    assert np.isnan(results.wald_test("y:x = 0, y:w = 0, y:z = 0").pvalue)
    assert np.isnan(results.lr_test("y ~ 1").pvalue)


@pytest.mark.parametrize(
    ("model", "fit"),
    [
        *(({}, {"cov_type": kind}) for kind in ("HC0", "HC1", "HC2", "HC3", "HAC")),
        ({"sample_weights": np.linspace(1, 2, 100)}, {}),
        ({"margins": "ald"}, {}),
        ({"margins": "empirical"}, {}),
    ],
)
def test_a_level_of_one_row_has_no_sandwich(model, fit):
    data = noise(100, "yzx").assign(rare=np.arange(100) == 7)
    with pytest.warns(cm.FitWarning, match=r"y:rare\[T.True\].*single"):
        results = cm.copreg("y ~ x + rare | z ~ x", data, **model).fit(**fit)
    assert list(results.bse.index[results.bse.isna()]) == ["y:rare[T.True]"]
    assert list(results.get_prediction().summary_frame()["y", "se"].isna()) == list(data["rare"])
    # A resample without the row has no estimate, which is warned of.
    with warnings.catch_warnings(action="ignore", category=cm.FitWarning):
        assert np.isnan(results.bootstrap(20, rng=0).bse["y:rare[T.True]"])


def test_a_boundary_in_another_equation_leaves_a_test_its_weights():
    rng, groups = np.random.default_rng(0), np.arange(500) // 10
    data = noise(50, "ax").iloc[groups].reset_index(drop=True) + 0.3 * noise(500, "ax", 1)
    data["k"] = rng.binomial(6, 0.5, 500)
    expected = cm.copreg("a ~ x | k ~ 1", data, margins=["normal", "poisson"]).fit(**clustered(groups))
    with pytest.warns(cm.FitWarning, match="boundary"):
        results = cm.copreg("a ~ x | k ~ 1", data, margins=["normal", "negbin"]).fit(**clustered(groups))
    assert results.lr_test("a ~ 1").pvalue == pytest.approx(expected.lr_test("a ~ 1").pvalue, rel=1e-6)
    assert results.lr_test("a ~ 1").pvalue == pytest.approx(results.pvalues["a:x"], abs=0.02)


def test_tests_keep_their_size_in_serial_rows():
    rng, pvalues = np.random.default_rng(0), []
    for _ in range(300):
        y, x = signal.lfilter([1], [1, -0.6], rng.normal(size=(2, 200)))
        pvalues += list(cm.copreg("y ~ x", {"y": y, "x": x}).fit(cov_type="HAC").equations["y"].pvalues)
    # The plain errors reject about 13% here.
    assert 0.03 < np.mean(np.less(pvalues, 0.05)) < 0.085


def test_what_derives_from_a_fit_keeps_its_assumptions(grouped):
    results = cm.copreg("y ~ t", grouped).fit(**clustered("g"))
    paths, direct = results.path_model(), cm.pathmodel("y ~ t", grouped).fit(**clustered("g"))
    assert_allclose(paths.bse, direct.bse)
    assert paths.bse["y:t"] > 1.25 * cm.pathmodel("y ~ t", grouped).fit().bse["y:t"]
    assert paths.least_squares.cov_type == paths.bootstrap(20, rng=0).kind == "cluster"
    assert cm.copreg("y ~ t", grouped).fit(cov_type="HC1").bootstrap(20, rng=0).kind == "pairs"


def test_a_path_of_one_regressor_has_fishers_interval(few):
    results = cm.pathmodel("y ~ a", few, margins="normal").fit()
    expected = stats.pearsonr(few.y, few.a).confidence_interval()
    assert_allclose(results.conf_int().loc["y:a"], expected, atol=0.015)
    for alpha in results.pvalues["y:a"] * np.array([0.98, 1.02]):
        assert (results.conf_int(alpha).loc["y:a"].prod() > 0) == (alpha > results.pvalues["y:a"])


def test_a_probability_just_past_an_endpoint_may_be_positive():
    y = stats.genextreme.rvs(0.1, size=40, random_state=3)
    results = cm.copreg("y ~ 1", {"y": y}, margins="gev").fit()
    mu, log_sigma, xi = results.params
    assert xi < 0 < results.conf_int().iloc[2, 1]
    found = results.probability({"x": [0]}, above={"y": mu - np.exp(log_sigma) / xi + 0.01}, alpha=0.05).iloc[
        0
    ]
    assert found["estimate"] == found["lower"] == 0 and 1e-4 < found["upper"] < 0.2


def test_separation_costs_only_the_separated_level_its_error():
    data = noise(200, "yx").assign(g=np.arange(200) < 10)
    data["y"] = (data.y > 0) | data.g
    with pytest.warns(cm.FitWarning, match="separation"):
        results = cm.copreg("y ~ x + g", data, margins="bernoulli").fit()
    expected = smf.logit("I(1 * y) ~ x", data[~data.g]).fit(disp=0)
    assert np.isnan(results.pvalues["y:g[T.True]"])
    assert results.bse["y:x"] == pytest.approx(expected.bse["x"], rel=1e-4)
    assert np.isnan(results.get_margeff().at[("y", "g"), "pvalue"])


def test_the_effect_of_a_small_level_is_about_as_significant_as_its_coefficient():
    data = {"y": np.r_[1, np.zeros(7), np.arange(192) % 3], "g": np.arange(200) < 8}
    results = cm.copreg("y ~ g", data, margins="poisson").fit()
    # The effect over its error gives p = 1e-9.
    assert 0.5 < results.get_margeff()["pvalue"].item() / results.pvalues.iloc[1] < 2


def test_errors_that_the_data_refute_give_way_to_a_sandwich():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"x": rng.normal(size=300), "y": rng.negative_binomial(1, 0.1, 300), "k": rng.poisson(9, 300)}
    )
    model = cm.copreg("y ~ x", data, margins="poisson")
    expected = smf.poisson("y ~ x", data).fit(disp=0)
    assert_allclose(model.fit().bse, expected.bse * np.sqrt(10), rtol=0.2)
    assert "times as much as the model allows" in " ".join(str(model.fit().summary()).split())
    assert_allclose(model.fit(cov_type="nonrobust").bse, expected.bse, rtol=1e-5)
    assert cm.copreg("k ~ x", data, margins="poisson").fit().cov_type == "nonrobust"
    assert cm.copreg("w ~ 1 | sigma(w) ~ x", data.assign(w=rng.lognormal(size=300))).fit().cov_type == "HC2"
