"""The errors of quantile regressions, by `ald` margins and by SUQR, on outliers, ties and extreme levels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import copmodels as cm


def by_margins(formula, data, q=0.5, **options):
    return cm.copreg(formula, data, margins=cm.margins.ALD(q)).fit(**options)


def by_suqr(formula, data, q=0.5, **options):
    return cm.suqr(formula, data, q=q).fit(rng=0, **options)


BOTH = pytest.mark.parametrize("fit", [by_margins, by_suqr])


def sample(n, seed=0):
    x, first, other = np.random.default_rng(seed).normal(size=(3, n))
    return pd.DataFrame({"x": x, "a": x + first, "b": 0.5 * first + 0.87 * other})


@BOTH
@pytest.mark.parametrize("q", [0.1, 0.5])
def test_errors_are_those_of_the_known_density(fit, q):
    expected = np.sqrt(q * (1 - q) / 4000) / stats.norm.pdf(stats.norm.ppf(q))
    assert_allclose(fit("a + b ~ x", sample(4000), q).equations["a"].bse, expected, rtol=0.15)


@BOTH
@pytest.mark.parametrize("wild", [99999999, 1e12])
def test_one_wild_value_changes_nothing(fit, wild):
    data = sample(400)
    row = (data.a - data.x).idxmax()
    clean, spoiled = (
        fit("a + b ~ x", rows) for rows in (data, data.assign(a=data.a.mask(data.index == row, wild)))
    )
    kept = ["a:Intercept", "a:x", "b:x", "theta:Intercept"]
    assert_allclose(spoiled.params[kept], clean.params[kept], atol=0.02)
    assert_allclose(spoiled.bse[kept], clean.bse[kept], rtol=0.1)


@BOTH
def test_a_level_beyond_the_data_has_no_interval(fit, tmp_path):
    with pytest.warns(cm.FitWarning, match=r"only [01] of the 100 rows lies? beyond the line"):
        results = fit("a + b ~ x", sample(100), 0.01)
    results.save(tmp_path / "extreme.cm")
    for found in (results, cm.load(tmp_path / "extreme.cm")):
        assert found.params.notna().all()
        assert found.summary_frame()[["se", "pvalue", "lower", "upper"]].isna().all(axis=None)
        assert found.get_prediction({"x": 0.0}).conf_int().isna().all(axis=None)
        assert found.dependence({"x": 0.0})["tau_ci_lower"].isna().all()
    assert "these data give it no interval" in " ".join(results.report(reps=0).to_text().split())


def test_an_extreme_level_with_enough_rows_covers():
    rng, truth, hits = np.random.default_rng(0), [stats.t.ppf(0.01, 4), 0], []
    for _ in range(200):
        ends = by_margins("y ~ x", {"y": rng.standard_t(4, 516), "x": rng.normal(size=516)}, 0.01).conf_int()[
            :2
        ]
        hits.append((ends[0] < truth) & (truth < ends[1]))
    assert np.all(np.mean(hits, axis=0) > 0.91)


def test_suqr_allows_for_clusters_and_says_so():
    rows, groups = sample(100), np.repeat(np.arange(100), 5)
    copies = rows.iloc[groups].reset_index(drop=True) + 0.01 * sample(500, 1)
    results = by_suqr("a + b ~ x", copies, cov_type="cluster", cov_kwds={"groups": groups})
    naive, kept = by_suqr("a + b ~ x", copies), ["a:x", "b:Intercept", "theta:Intercept"]
    assert_allclose(results.bse[kept] / naive.bse[kept], np.sqrt(5), rtol=0.2)
    assert "(cluster, 100 groups)" in " ".join(str(results.summary()).split())
    assert "taken to be independent" in " ".join(str(naive.summary()).split())
    serial = by_suqr("a + b ~ x", copies, cov_type="HAC")
    assert_allclose(serial.bse[kept] / naive.bse[kept], np.sqrt(5), rtol=0.35)
    with pytest.raises(cm.UnsupportedError, match="independent rows"):
        by_suqr("a + b ~ x", copies, posterior="joint", cov_type="HAC")


COARSE = {"zeros": lambda y: np.maximum(y - 0.8, 0), "five points": lambda y: np.floor(5 * stats.norm.cdf(y))}


@pytest.mark.parametrize(
    "fit", [by_margins, by_suqr, lambda *given: cm.copreg(*given, margins="empirical").fit()]
)
@pytest.mark.parametrize("kind", COARSE)
def test_heavy_ties_are_refused(fit, kind):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 3)), columns=[*"abx"])
    with pytest.raises(cm.DataError, match="'a' takes.*'ordinal'.*'zero_inflated_gamma'"):
        fit("a + b ~ x", data.assign(a=COARSE[kind](data.a), b=COARSE[kind](data.b)))


def test_milder_ties_are_refused_only_where_their_order_shows():
    x, *errors = np.random.default_rng(0).normal(size=(3, 20_000))
    idle, strong = (
        {"x": x} | dict(zip("ab", np.round(1.5 * np.array(errors) + slope * x))) for slope in (0, 1.3)
    )
    with pytest.raises(cm.DataError, match="tied rows are ranked by the regressors"):
        cm.copreg("a + b ~ x", idle, margins="empirical").fit()
    assert abs(cm.copreg("a + b ~ x", strong, margins="empirical").fit().tvalues["theta:Intercept"]) < 2.5


def test_a_quantile_on_a_mass_has_no_error():
    data = sample(400).eval("b = b * (b > 0.5)")
    with pytest.warns(cm.FitWarning, match="tie exactly on the line"):
        assert by_margins("b ~ x", data).bse.isna().all()


def test_a_t_copula_of_paths_refuses_ranks_that_are_mostly_one_value():
    with pytest.raises(cm.DataError, match="'b' takes.*thresholds"):
        cm.pathmodel("b ~ a", sample(400).eval("b = b * (b > 0.8)"), copula="t")


@pytest.mark.parametrize("margin", ["ald", "empirical"])
def test_intervals_beyond_the_modelled_quantile_allow_for_the_residuals(margin):
    rng, law, new, hits = np.random.default_rng(0), stats.lognorm(1), {"x": [1.0]}, []
    for _ in range(60):
        x = rng.normal(size=400)
        results = cm.copreg("y ~ x", {"x": x, "y": x + law.rvs(400, random_state=rng)}, margins=margin).fit()
        found = [
            (results.get_prediction(new, q=0.9).summary_frame()["y"], 1 + law.ppf(0.9)),
            (results.probability(new, above={"y": 1 + law.ppf(0.95)}, alpha=0.05), 0.05),
            (results.get_margeff(q=0.9), 1),
        ]
        hits.append([table["lower"].item() < truth < table["upper"].item() for table, truth in found])
    # With the residuals' distribution taken as known, these cover under half.
    assert np.all(np.mean(hits, axis=0) > 0.85)


def test_a_group_with_one_row_beyond_its_line_gets_no_interval():
    x, y = np.random.default_rng(0).normal(size=(2, 1000))
    data = {"x": x, "y": np.exp(y), "d": 1 * (np.arange(1000) < 100)}
    with pytest.warns(cm.FitWarning, match="y:d: at q = 0.99, a group needs about 300 rows"):
        far = cm.copreg("y ~ d + x", data, margins=cm.margins.ALD(0.99)).fit()
    assert far.bse.isna().tolist() == [False, True, False, False]
    with pytest.warns(cm.FitWarning, match="a group needs about 300 rows"):
        posterior = cm.suqr("y + x ~ I(1 - d)", data, q=0.99, copula="independence").fit(rng=0)
    assert posterior.bse[["y:Intercept", "y:I(1 - d)"]].isna().all()
    assert cm.copreg("y ~ d + x", data, margins=cm.margins.ALD(0.9)).fit().bse.notna().all()
