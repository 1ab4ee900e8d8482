"""Survival curves, hazards, restricted means and ratios, against closed forms and other libraries."""

import numpy as np
import pandas as pd
import pytest
from benchmarks.survival_samples import LATE, PAIR, paired_times
from matplotlib import pyplot as plt
from scipy import integrate, special
from statsmodels.duration.survfunc import SurvfuncRight
from statsmodels.tools.numdiff import approx_fprime
from support import PLAIN

import copmodels as cm

NEW = pd.DataFrame({"x": [0.3, -1.0], "treated": [1, 0]}, index=["a", "b"])
TIMES = np.array([0.2, 1.0, 2.5])


@pytest.fixture(scope="module")
def data():
    return paired_times(np.random.default_rng(0), 500, "weibull")


@pytest.fixture(scope="module")
def results(data):
    return cm.copreg(PAIR, data, margins="weibull", copula="clayton180").fit(cov_kwds=PLAIN)


def cumulative(params, j, times):
    """Return the Weibull's cumulative hazard in the first new row."""
    intercept, x, treated, log_shape = np.asarray(params)[4 * j : 4 * j + 4]
    return (times / np.exp(intercept + 0.3 * x + treated)) ** np.exp(log_shape)


def joint(params, first, second):
    theta = np.exp(np.asarray(params)[-1])
    powers = np.exp(theta * cumulative(params, 0, first)) + np.exp(theta * cumulative(params, 1, second))
    return (powers - 1) ** (-1 / theta)


def test_curves_and_their_errors_have_the_closed_forms(results):
    table, params = results.survival(NEW, TIMES), results.params
    assert list(table.columns) == ["estimate", "se", "lower", "upper", "pvalue"]
    assert table.index.names == [None, "response", "time"]
    assert table.index.unique("response").tolist() == ["t1", "t2", "joint"]

    def exact(params):
        return np.r_[joint(params, TIMES, 0), joint(params, 0, TIMES), joint(params, TIMES, TIMES)]

    slopes = approx_fprime(params.to_numpy(), exact, centered=True)
    np.testing.assert_allclose(table.loc["a", "estimate"], exact(params), 1e-9)
    errors = np.sqrt(np.diag(slopes @ results.cov_params().to_numpy() @ slopes.T))
    np.testing.assert_allclose(table.loc["a", "se"], errors, 1e-5)
    assert (table.lower > 0).all() and (table.lower < table.estimate).all() and (table.upper < 1).all()


def test_hazards_and_restricted_means_have_the_closed_forms(results):
    def found(which, response):
        return results.survival(NEW, TIMES, which).xs(("a", response))["estimate"]

    params, shape = results.params, np.exp(results.params["shape(t1):Intercept"])
    hazard = cumulative(params, 0, TIMES)
    np.testing.assert_allclose(found("cumulative_hazard", "t1"), hazard, 1e-9)
    np.testing.assert_allclose(found("hazard", "t1"), shape * hazard / TIMES, 1e-7)
    area = TIMES / hazard ** (1 / shape) * special.gamma(1 + 1 / shape) * special.gammainc(1 / shape, hazard)
    np.testing.assert_allclose(found("restricted_mean", "t1"), area, 1e-7)
    both = [integrate.quad(lambda t: joint(params, t, t), 0, end)[0] for end in TIMES]
    np.testing.assert_allclose(found("restricted_mean", "joint"), both, 1e-7)


def test_curves_given_the_other_event_have_the_closed_forms(results):
    def found(which="survival", **conditions):
        return results.survival(NEW, TIMES, which, responses="t2", **conditions).loc["a", "estimate"]

    params, theta = results.params, np.exp(results.params.iloc[-1])
    first, both = joint(params, 0.8, 0), joint(params, 0.8, TIMES)
    np.testing.assert_allclose(found(given_above={"t1": 0.8}), both / first, 1e-8)
    np.testing.assert_allclose(found(given_below={"t1": 0.8}), (joint(params, 0, TIMES) - both) / (1 - first))
    np.testing.assert_allclose(found(given={"t1": 0.8}), (both / first) ** (1 + theta), 1e-8)
    # Clayton's cross-ratio: the other event multiplies the hazard by 1 + theta at every time.
    happened, not_yet = (found("hazard", **{key: {"t1": 0.8}}) for key in ("given", "given_above"))
    np.testing.assert_allclose(happened / not_yet, 1 + theta, 1e-6)
    lasted = np.minimum(joint(params, 0, TIMES) / joint(params, 0, 0.5), 1)
    np.testing.assert_allclose(found(given_above={"t2": 0.5}), lasted, 1e-8)
    area = 0.5 + integrate.quad(lambda t: joint(params, 0, t), 0.5, 2.5)[0] / joint(params, 0, 0.5)
    np.testing.assert_allclose(found("restricted_mean", given_above={"t2": 0.5}).iloc[[0, 2]], [0.2, area])


def test_averages_are_the_means_of_the_rows(data, results):
    by_row = results.survival(data.assign(treated=1), 1.0, "restricted_mean")["estimate"].unstack("response")
    table = results.survival(times=1.0, which="restricted_mean", set={"treated": 1}, by="treated")
    expected = by_row.groupby(data.treated.to_numpy()).mean().stack()
    assert table["estimate"].droplevel("time").to_dict() == pytest.approx(expected.to_dict())
    fixed, sampled = (results.survival(new, 1.0, average=True)["se"] for new in (data, None))
    assert (sampled > fixed).all()


def test_a_bootstrap_gives_about_the_same_bands(results):
    boot = results.bootstrap(100, rng=0)
    np.testing.assert_allclose(boot.survival(NEW, 1.0)["se"], results.survival(NEW, 1.0)["se"], 0.25)


def test_a_row_that_lacks_a_value_gives_nan_and_late_times_a_note(results):
    table = results.survival(NEW.assign(x=[np.nan, 0]), [0, 50])
    assert table.loc["a"].isna().all(axis=None)
    assert table.xs(("b", "t1"))["estimate"].tolist() == pytest.approx([1, 0])
    assert "Follow-up ends" in table.notes[0]


def test_hazard_and_time_ratios_are_those_of_the_curves(data, results):
    def ratio(results, which):
        table = results.survival({"x": [0, 0], "treated": [0, 1]}, 0.7, which, responses="t1")["estimate"]
        table = table if which == "hazard" else (1 - table) / table
        return table.iloc[1] / table.iloc[0]

    assert results.ratios(which="hazard").loc["t1:treated", "estimate"] == pytest.approx(
        ratio(results, "hazard")
    )
    medians = results.predict({"x": [0, 0], "treated": [0, 1]}, "median")["t1"]
    assert results.ratios().loc["t1:treated", "estimate"] == pytest.approx(medians[1] / medians[0])
    for margin, which, name in (("spline_ph", "hazard", "hazard"), ("spline_po", "survival", "odds")):
        spline = cm.copreg(PAIR, data, margins=margin).fit()
        row = spline.ratios().loc["t1:treated"]
        assert (row["estimate"], row["ratio"]) == (pytest.approx(ratio(spline, which)), f"{name} ratio")


def test_a_term_that_lets_hazards_cross_gets_no_hazard_ratio(data):
    formula = "censored(t1, right=c1) ~ x + C(treated) | shape(t1) ~ treated"
    assert cm.copreg(formula, data, margins="spline_ph").fit().ratios(which="hazard").index.tolist() == [
        "t1:x"
    ]


def test_the_figure_draws_kaplan_meier_curves_with_entry_and_the_mean_fitted_curves():
    data = paired_times(np.random.default_rng(1), 700, late=True)
    results = cm.copreg(LATE, data, margins="spline_ph", copula="clayton180").fit()
    figure = results.plot_survival()
    steps, _, fitted, _ = figure.axes[0].lines
    rows = data[data.treated == 0]
    peer = SurvfuncRight(rows.t1, ~rows.c1, entry=rows.e1)
    np.testing.assert_allclose(steps.get_xydata()[1:-1], np.c_[peer.surv_times, peer.surv_prob], atol=1e-12)
    times, curve = fitted.get_xydata()[[10, 25]].T
    mean = results.survival(rows, times, responses="t1", average=True)["estimate"]
    np.testing.assert_allclose(curve, mean, atol=2e-3)
    assert len(figure.axes) == 3
    plt.close(figure)


def test_a_report_and_a_summary_lead_with_ratios_and_curves(results):
    report = results.report(sections=["summary", "survival"], reps=0)
    assert list(report.tables) == ["ratios", "restricted_means", "conditional_survival"]
    ratio = results.ratios(which="hazard").loc["t1:treated", "estimate"]
    assert f"Where treated is 1 rather than 0, the hazard ratio of t1 is {ratio:.3f}" in " ".join(
        report.to_text().split()
    )
    assert "Hazard ratio of t1" in str(results.summary())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: r.survival(NEW, "soon"), "times must be"),
        (lambda r: r.survival(NEW, [1, np.nan]), "times must be"),
        (lambda r: r.survival(NEW, 0, "hazard"), "above 0"),
        (lambda r: r.survival(NEW, 1, "hazzard"), "Did you mean 'hazard'"),
        (lambda r: r.survival(NEW, 1, "hazard", average=True), "not the hazard of their group"),
        (lambda r: r.survival(NEW, 1, given={"t1": 1, "t2": 1}), "No response is left"),
        (lambda r: r.plot_survival("age"), "age"),
    ],
)
def test_wrong_requests_are_named(results, call, message):
    with pytest.raises(cm.InputError, match=message):
        call(results)
