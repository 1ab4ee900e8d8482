"""Results owe nothing to the order of rows, the origin of a covariate, or the names of things."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import PLAIN, simulate

import copmodels as cm


def alternating(rows):
    """Normal pairs whose correlation is -0.3 and 0.85 by turns."""
    g, (a, noise) = np.arange(rows) % 2, np.random.default_rng(0).normal(size=(2, rows))
    rho = np.where(g, 0.85, -0.3)
    return pd.DataFrame({"g": g, "a": a, "b": rho * a + np.sqrt(1 - rho**2) * noise})


@pytest.mark.parametrize("order", [None, "g"])
def test_mean_tau_is_that_of_all_rows(order):
    data = alternating(400)
    results = cm.suqr("a + b ~ 1 | theta ~ g", data.sort_values(order) if order else data).fit(rng=0)
    natural = results.natural_frame()
    (tau,) = natural[natural.index.str.contains("tau")].iloc[:, 0]
    within = np.mean([stats.kendalltau(rows.a, rows.b).statistic for _, rows in data.groupby("g")])
    assert tau == pytest.approx(within, abs=0.03)
    assert f"{tau:.3f}" in str(results.summary())
    assert f"{tau:.3f}" in results.report(reps=0, sections=["summary"]).to_text()


def test_errors_under_ranks_ignore_the_order_of_many_rows():
    data = alternating(24_000)
    first, second = (
        cm.copreg("a + b ~ 1 | theta ~ g", rows, margins="empirical").fit()
        for rows in (data, data.sort_values("g"))
    )
    pd.testing.assert_series_equal(first.bse, second.bse, rtol=1e-6)


@pytest.mark.parametrize("family", ["gaussian", "t"])
@pytest.mark.filterwarnings("ignore::copmodels.FitWarning")
def test_turning_a_symmetric_copula_of_three_changes_nothing(family):
    data = simulate(["normal"] * 3, "gumbel", 300, 0, theta=[1.5])
    plain, turned = (cm.copreg("y1 + y2 + y3 ~ x", data, copula=family + end).fit() for end in ("", "180"))
    assert turned.llf == pytest.approx(plain.llf, abs=1e-6)
    pd.testing.assert_frame_equal(turned.dependence(), plain.dependence(), rtol=1e-4)
    assert "y1,y3" in str(turned.summary())


def test_a_turned_copula_nests_in_a_turned_family():
    data = simulate(["normal"] * 2, "bb1180", 500, 0, theta=[0.6, 1.4])
    full, null = (
        cm.copreg("y1 + y2 ~ x", data, copula=c).fit(estimator="fml") for c in ("bb1180", "gumbel180")
    )
    test = full.lr_test(copula="gumbel180", reps=0)
    assert test.statistic == pytest.approx(2 * (full.llf - null.llf), rel=1e-6)
    assert test.pvalue == pytest.approx(stats.chi2.sf(test.statistic, 1) / 2, rel=1e-4)


def test_a_margin_nests_in_a_wider_one():
    data = simulate(["gev"] * 2, "independence", 300, 0)
    full, null = (
        cm.copreg("y1 ~ x", data, margins=margin).fit(cov_kwds=PLAIN) for margin in ("gev", "gumbel_r")
    )
    ratio = 2 * (full.llf - null.llf)
    assert tuple(full.compare_lr_test(null)) == pytest.approx((ratio, stats.chi2.sf(ratio, 1), 1), rel=1e-6)


@pytest.mark.parametrize("margin", ["normal", "ordinal"])
@pytest.mark.parametrize(("terms", "shift"), [("t + I(t**2) + I(t**3)", 2015), ("t", 1e9)])
def test_errors_are_those_of_the_centred_fit(terms, shift, margin):
    data = simulate([margin, "normal"], "frank", 330, 0, theta=[3]).assign(t=np.arange(330) % 11 - 5.0)
    formula = f"y1 + y2 ~ x + {terms} | theta ~ {terms}"
    found = []
    for rows in (data, data.assign(t=data.t + shift)):
        results = cm.copreg(formula, rows, margins=[margin, "normal"], copula="frank").fit()
        slopes = [name for name in results.params.index if name.startswith("y2:")][2:]
        joint = np.eye(len(results.params))[results.params.index.get_indexer(slopes)]
        prediction = results.get_prediction(rows.head(11), "mean").summary_frame()
        found.append(
            np.r_[
                prediction.to_numpy().ravel(),
                results.dependence(rows.head(11)).to_numpy().ravel(),
                np.ravel(results.wald_test(joint).statistic),
            ]
        )
    np.testing.assert_allclose(found[1], found[0], rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("name", ["tau", "all"])
def test_a_response_keeps_its_rows_whatever_its_name(name):
    data = simulate(["normal"] * 2, "gaussian", 200, 0)
    plain = cm.copreg("y1 + y2 ~ x | theta ~ x", data).fit()
    named = cm.copreg(f"{name} + y2 ~ x | theta ~ x", data.rename(columns={"y1": name})).fit()
    for table in (lambda r: r.get_margeff(), lambda r: r.wald_test_terms().table):
        assert table(named).index.is_unique
        np.testing.assert_allclose(table(named), table(plain), rtol=1e-6)
