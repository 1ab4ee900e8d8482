"""What users may hold, write and ask for where rows lack responses."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from selection_samples import HECKMAN, PROBIT, ROY, dropouts, heckman, roy

import copmodels as cm

MARGINS = [PROBIT, "normal"]


@pytest.fixture(scope="module")
def data():
    return heckman(np.random.default_rng(0), 500)


def fit(formula, data, margins=MARGINS, **options):
    return cm.copreg(formula, data, margins=margins, **options).fit()


@pytest.mark.parametrize("junk", [0, -999, np.inf, "n/a", pd.NA])
def test_an_unselected_response_may_hold_anything(data, junk):
    held = data.assign(y=data.y.astype(object).where(data.s == 1, junk))
    assert fit(HECKMAN, held).params.tolist() == pytest.approx(fit(HECKMAN, data).params.tolist(), abs=1e-9)


@pytest.mark.parametrize(
    ("formula", "change"),
    [
        ("s ~ x + z | selected(y, s) ~ x", {}),
        ("s ~ x + z | selected(y, s == 'yes') ~ x", {"s": lambda d: d.s.map({0: "no", 1: "yes"})}),
        ("s ~ x + z | selected(log(w), s > 0) ~ x", {"w": lambda d: np.exp(d.y).fillna(0)}),
        ("I(w > 0) ~ x + z | selected(log(w), w > 0) ~ x", {"w": lambda d: np.exp(d.y).fillna(0)}),
        ("selected(y, s != 0) ~ x | s ~ x + z", {}),
    ],
)
def test_spellings_of_one_model_agree(data, formula, change):
    margins = MARGINS[::-1] if formula.startswith("selected") else MARGINS
    assert fit(formula, data.assign(**change), margins).llf == pytest.approx(fit(HECKMAN, data).llf, abs=1e-6)


def test_covariates_of_the_outcome_matter_only_where_it_is_seen(data, tmp_path):
    rng, formula = np.random.default_rng(1), HECKMAN + " + log(tenure) + job + pay"
    full = data.assign(
        tenure=rng.exponential(size=500), job=rng.choice([*"abc"], 500), pay=rng.normal(size=500)
    )
    seen = full.s == 1
    held = full.assign(
        tenure=full.tenure.where(seen, 0), job=full.job.where(seen, "none"), pay=full.pay[seen]
    )
    results, expected = fit(formula, held), fit(formula, full)
    pd.testing.assert_frame_equal(results.summary_frame(), expected.summary_frame(), atol=1e-4)
    assert results.nobs == 500 and results.bootstrap(5, rng=0).kind == "pairs"
    assert results.predict()["y"].notna().equals(seen)
    results.save(tmp_path / "fit.cm")
    assert str(cm.load(tmp_path / "fit.cm").summary()) == str(results.summary())
    with pytest.raises(cm.UnsupportedError, match="tenure"):
        results.gof(9)


def test_a_level_without_a_selected_row_is_named(data):
    held = data.assign(
        g=np.where((data.s == 0) & (data.index % 5 == 0), "c", np.where(data.index % 2, "a", "b"))
    )
    with pytest.raises(cm.DataError, match=r"g\[T.c\].*rows that have 'y'"):
        cm.copreg("s ~ x + z + g | selected(y, s == 1) ~ x + g", held, margins=MARGINS)


def test_frequency_weights_are_repeated_rows(data):
    counts = np.arange(500) % 3
    weighted, repeated = (
        fit(HECKMAN, data, freq_weights=counts),
        fit(HECKMAN, data.loc[data.index.repeat(counts)]),
    )
    pd.testing.assert_frame_equal(weighted.summary_frame(), repeated.summary_frame(), atol=1e-4)


def test_without_a_copula_each_part_is_its_own_regression(data):
    results = fit(HECKMAN, data, copula="independence").summary_frame()
    alone = cm.copreg("y ~ x", data[data.s == 1]).fit().summary_frame()
    pd.testing.assert_frame_equal(results.loc[alone.index], alone, atol=1e-8)


def test_residuals_of_the_selected_are_standard_normal():
    data = heckman(np.random.default_rng(2), 4000, rho=0.85)
    results = fit(HECKMAN, data)
    scores = results.residuals("quantile", rng=0)["y"]
    assert scores.notna().equals(data.s == 1)
    assert stats.kstest(scores.dropna(), "norm").pvalue > 0.05
    assert (data.y - 1 - 0.5 * data.x).mean() > 0.3


def test_replicates_redraw_who_is_selected(data):
    results = fit(HECKMAN, data)
    drawn = results.bootstrap(150, rng=0)
    assert drawn.kind == "parametric"
    assert (drawn.bse / results.bse).between(0.8, 1.25).all()
    assert ((drawn.draws.mean() - results.params).abs() < 0.35 * results.bse).all()


def test_tests_of_fit_pass_the_true_margin_and_reject_a_wrong_one():
    data = heckman(np.random.default_rng(3), 500, outcome="gamma")
    true, wrong = (fit(HECKMAN, data, [PROBIT, m]).gof(39, rng=0)["pvalue"] for m in ("gamma", "lognormal"))
    assert true["ad(y)"] > 0.05 >= wrong["ad(y)"]


def test_a_count_selects_its_severity_and_may_explain_it():
    rng = np.random.default_rng(4)
    u = cm.copulas.get("frank").rvs(-3.0, size=3000, rng=rng)
    claims = stats.poisson.ppf(u[:, 0], 0.8)
    data = {"claims": claims, "severity": (claims > 0) * stats.gamma.ppf(u[:, 1], 2, scale=50)}
    results = fit("claims + selected(severity, claims > 0) ~ 1", data, ["poisson", "gamma"], copula="frank")
    truth = pd.Series({"severity:Intercept": np.log(100), "theta:Intercept": -3.0})
    assert ((results.params - truth).abs() / results.bse).max() < 2.5


def test_selection_in_two_steps():
    rng = np.random.default_rng(5)
    (z, w), (a, b, c) = (
        rng.normal(size=(2, 1500)),
        rng.multivariate_normal([0] * 3, 0.5 + 0.5 * np.eye(3), 1500).T,
    )
    data = pd.DataFrame({"z": z, "w": w, "s": 1 * (z + a > -0.5), "t": 1.0 * (w + b > 0), "y": c})
    formula = "s ~ z | selected(t, s == 1) ~ w | selected(y, t == 1) ~ 1"
    results = fit(formula, data, [PROBIT, PROBIT, "normal"])
    assert results.residuals("pit", rng=0)["y"].notna().equals((data.s == 1) & (data.t == 1))
    assert abs(results.params["y:Intercept"]) < 2.5 * results.bse["y:Intercept"] < 0.25


def test_the_parts_of_a_switching_response_reach_both_regimes_or_one():
    data = roy(np.random.default_rng(6), 600)
    results = fit(ROY + " | sigma(y) ~ x | theta[1] ~ x", data)
    names = {"y[0]:x", "y[1]:x", "sigma(y[0]):x", "sigma(y[1]):x", "theta[0]:Intercept", "theta[1]:x"}
    assert names <= set(results.params.index) and "theta[0]:x" not in results.params
    tests = {part: results.lr_test(part).df for part in ("y ~ 1", "y[0] ~ 1", "theta ~ 1", "sigma(y) ~ 1")}
    assert list(tests.values()) == [2, 1, 1, 2]
    assert results.lr_test(copula="independence").df == 3
    assert fit(results.model.formula, data).llf == results.llf


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("selected(y, s == 1) ~ x", {"margins": "normal"}, "reads no other response"),
        ("s ~ x + z | selected(y, z > 0) ~ x", {}, "subset="),
        ("s ~ x + z | selected(whole, (s == 1) & (z > 0)) ~ x", {}, "depend on nothing else"),
        ("s ~ x + z | selected(y, s == 2) ~ x", {}, "No row has 'y'"),
        ("s ~ x + z | selected(y, s == '1') ~ x", {}, "without quotes"),
        ("s ~ x + z | selected(whole, s >= 0) ~ x", {}, "every row"),
        ("s ~ x + z | selected(y, s + 2) ~ x", {}, "Write a condition"),
        ("s ~ x + z + y | selected(y, s == 1) ~ x", {}, "seen only under its condition"),
        ("s ~ x | selected(y, s == 1) ~ x", {}, "excluded"),
        (HECKMAN, {"margins": [PROBIT, "ald"]}, "no likelihood"),
        ("z ~ x | switching(whole, z) ~ x", {"margins": "normal"}, "two regimes"),
        ("s + z ~ x | switching(whole, s) ~ x", {"margins": {"s": PROBIT}}, "has two responses"),
    ],
)
def test_refusals_name_the_cause(data, formula, options, message):
    with pytest.raises(cm.InputError, match=message):
        cm.copreg(formula, data, **{"margins": MARGINS} | options)


def test_two_stages_are_refused(data):
    with pytest.raises(cm.UnsupportedError, match="inconsistent"):
        cm.copreg(HECKMAN, data, margins=MARGINS).fit("ifm")


def test_the_default_refuses_to_drop_rows_whose_absence_tells(data):
    for formula, frame, margins in [
        ("s ~ x + z | y ~ x", data, MARGINS),
        ("y1 + y2 ~ x", dropouts(np.random.default_rng(7), 400), None),
    ]:
        with pytest.raises(cm.DataError, match="(?s)available.*'drop'"):
            cm.copreg(formula, frame, margins=margins)
    assert cm.copreg("y1 + y2 ~ x", frame, missing="drop").fit().nobs == frame.y2.count()


@pytest.mark.parametrize("seed", range(10))
def test_the_default_drops_rows_whose_absence_follows_chance_or_a_covariate(seed):
    rng = np.random.default_rng(seed)
    data = heckman(rng, 2000)
    data.loc[rng.uniform(size=2000) < 0.1 + 0.4 * (data.x > 0), "whole"] = np.nan
    assert cm.copreg("z + whole ~ x", data.assign(z=data.z + data.x)).fit().nobs == data.whole.count()


def test_losing_over_half_of_the_rows_is_warned_of(data):
    with pytest.warns(cm.FitWarning, match="300 of the 500 rows are dropped"):
        cm.copreg("whole + z ~ x", data.assign(x=data.x[300:]))


def test_the_report_says_who_is_seen(data):
    text = fit(HECKMAN, data).report(reps=19).to_html()
    assert (
        f"y is seen in the {data.s.sum()} rows where s == 1" in text
        and "nan" not in text.split("</style>")[-1].split()
    )


@pytest.mark.parametrize("placeholder", [0, -99])
def test_a_placeholder_in_the_outcomes_covariate_is_no_value(data, placeholder):
    tenure = np.random.default_rng(8).poisson(3, 500)
    results = fit(HECKMAN + " + tenure", data.assign(tenure=np.where(data.s, tenure, placeholder)))
    assert results.predict()["y"].notna().equals(data.s == 1)
    assert fit(HECKMAN + " + tenure", data.assign(tenure=tenure)).predict()["y"].notna().all()


def test_gaps_in_a_covariate_that_follow_the_selection_are_refused(data):
    with pytest.raises(cm.DataError, match="change who is selected"):
        fit(HECKMAN, data.assign(z=data.z.where((data.s == 1) | (data.index % 2 == 0))))
    assert fit(HECKMAN, data.assign(z=data.z.where(data.x < 0.7))).n_dropped == (data.x >= 0.7).sum()


def test_a_count_that_is_selected_for_not_being_zero_needs_a_truncated_margin(data):
    counted = data.assign(y=(y := np.random.default_rng(9).poisson(1, 500)), s=1 * (y > 0))
    with pytest.raises(cm.DataError, match="zero_truncated_poisson"):
        fit(HECKMAN, counted, [PROBIT, "poisson"], copula="independence")
    results = fit(HECKMAN, counted, [PROBIT, "zero_truncated_poisson"], copula="independence")
    assert abs(results.params["y:Intercept"]) < 2.5 * results.bse["y:Intercept"]
