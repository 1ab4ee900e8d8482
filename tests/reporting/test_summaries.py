"""A summary's claims follow from its numbers, on models whose right reading is known."""

import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from reporting.fitted import prose

import copmodels as cm
from copmodels.inference.hypotheses import Tally
from copmodels.reporting.claims import MOST_STATED, Claim, Topic, arranged
from copmodels.reporting.document.blocks import Paragraph, walk
from copmodels.reporting.wording import strength

CONTROLS = [f"c{k}" for k in range(8)]


@cache
def world(n=400):
    """Return covariates, and responses that were made from them in known ways."""
    rng = np.random.default_rng(11)
    d = pd.DataFrame(rng.normal(size=(n, 11)), columns=["x", "z", "idle", *CONTROLS])
    d["t"], d["region"], d["hours"] = rng.integers(0, 2, n), rng.integers(1, 4, n), rng.uniform(1, 9, n)
    # Errors that owe nothing to the covariates leave least squares at the truth, whatever the seed.
    columns = np.column_stack([np.ones(n), d, d.t * d.x, d.t * d.idle, rng.normal(size=(n, 2))])
    e, other = np.sqrt(n) * np.linalg.qr(columns)[0][:, -2:].T
    shared = 0.7 * e + np.sqrt(0.51) * other
    d["g"], d["s"] = np.arange(n) // 10, (d.z + e > 0).astype(int)
    d["m"] = d.t + 0.3 * d.x + e
    return d.assign(
        plain=d[CONTROLS].sum(axis=1) - 0.6 * d.t + e,
        partner=shared,
        chosen=np.where(d.s == 1, d.x - shared, np.nan),
        treated=2 * d.s + d.x + shared,
        regimes=np.where(d.s == 1, 3 + d.x + shared, d.x + shared),
        priced=d.x + 1.5 * (d.z + e) + shared,
        price=d.z + e,
        outcome=-0.8 * d.m + 0.5 * d.t + other,
        crossed=d.t * (1 + 1.5 * d.x) + e,
        moderated=d.t * (1 + 1.5 * d.x) + 0.8 * (d.t * d.x + e) + other,
        between=d.t * d.x + e,
        spread=np.exp(0.5 * np.log(d.hours)) * e,
        claims=rng.poisson(d.hours * np.exp(0.5 * d.t)),
        cost=np.where(d.t + e > 0.5, np.exp(other), 0.0),
        grouped=d.x + 2 * rng.normal(size=n // 10)[d.g] + e,
        fading=np.tanh(d.x) * e + np.sqrt(1 - np.tanh(d.x) ** 2) * other,
        noise=e,
        time=np.minimum(lasting := rng.exponential(np.exp(0.7 * d.t)), 3),
        alive=lasting > 3,
        peak=(rng.uniform(size=n) ** -0.4 - 1) / 0.4,
    )


@cache
def fitted(formula, margins="normal", **options):
    return cm.copreg(
        formula, world(), margins=list(margins) if isinstance(margins, tuple) else margins, **options
    ).fit()


def summary(results, **options):
    """Return the summary's paragraphs."""
    blocks = walk(results.report(sections=["summary"], reps=0, digits=4, **options).blocks)
    return [block.text.replace("−", "-") for block in blocks if isinstance(block, Paragraph)]


def assert_states(text, words, row, truth=None, sign=1):
    """Check that an estimate and its interval follow some words, and that they hold any `truth`."""
    number = r"(-?[\d.]+)"
    found = re.search(rf"{re.escape(words)} {number}[a-z ]* \(95% interval {number} to {number}\)", text)
    assert found, f"{words!r} is not in {text!r}"
    estimate, *ends = (sign * float(value) for value in found.groups())
    expected = [row["estimate"], row["lower"], row["upper"]]
    np.testing.assert_allclose([estimate, *sorted(ends)], expected, rtol=0, atol=5.1e-5)
    assert truth is None or min(ends) < truth < max(ends)


CROWDED = f"plain ~ {' + '.join(CONTROLS)} + t + idle"


def test_a_focus_leads_with_its_direction_size_and_interval():
    res = fitted(CROWDED)
    first, *rest = summary(res, focus="t", labels={"t": "Cover"})
    assert first.startswith("Where Cover is 1 rather than 0") and " lower (" in first
    assert_states(first, "the mean of plain is", res.summary_frame().loc["plain:t"], -0.6, sign=-1)
    assert "c0" not in first and "Cover" not in " ".join(rest)


def test_several_in_focus_keep_their_order_and_an_unclear_one_gets_no_direction():
    first, second, *_ = summary(fitted(CROWDED), focus=["idle", "t"])
    assert first.startswith("For each unit more of idle, the mean of plain does not clearly differ")
    assert not re.search("higher|lower", first) and second.startswith("Where t is 1")


def test_without_a_focus_no_clear_covariate_goes_unnamed():
    text = summary(fitted(CROWDED))[0]
    assert all(re.search(rf"\b{name}\b", text.split("includes zero")[0]) for name in [*CONTROLS, "t"])
    assert text.count("95% interval") == MOST_STATED
    assert text.endswith("The interval includes zero for the association of plain with idle.")


@pytest.mark.parametrize(
    ("focus", "message"),
    [("idel", "Did you mean 'idle'"), ("hours", "no variable of the model"), (3, "name of a variable")],
)
def test_an_unknown_focus_is_refused(focus, message):
    with pytest.raises(cm.InputError, match=message):
        fitted(CROWDED).report(focus=focus)


def test_among_several_models_one_may_lack_the_focus():
    report = cm.report([fitted("plain ~ x"), fitted(CROWDED)], focus="idle", sections="summary", reps=0)
    assert prose(report).count("more of idle") == 1


def test_an_offset_has_no_effect_and_its_model_gives_rate_ratios():
    res = fitted("claims ~ t + offset(log(hours))", "poisson")
    text = " ".join(summary(res))
    assert_states(text, "than 0, the rate ratio of claims is", res.ratios().loc["claims:t"], np.exp(0.5))
    assert "hours" not in text and "only as an offset" in summary(res, focus="hours")[0]
    tables = res.report(sections="coefficients", reps=0).tables
    assert list(tables["marginal_effects"].frame.index) == [("claims", "t")]
    np.testing.assert_allclose(tables["ratios"].frame["upper"], res.ratios()["upper"])


def test_an_offset_of_one_response_may_be_a_covariate_of_another():
    report = fitted("plain ~ x + offset(hours) | partner ~ log(hours)").report(sections="coefficients")
    assert list(report.tables["marginal_effects"].frame.index) == [("plain", "x"), ("partner", "hours")]


def test_the_codes_of_a_factor_get_no_mean_and_no_tau():
    tables = fitted("plain ~ C(region) + x").report(sections=["data", "diagnostics"], reps=0).tables
    assert list(tables["data"].frame.index) == ["plain", "x"]
    assert list(tables["correlations"].frame.index) == [("plain", "x")]
    assert list(tables["levels"].frame["Rows"]) == list(np.bincount(world().region)[1:])
    assert list(tables["residual_trends"].frame["Trend", "tau"].isna()) == [True, False]


def test_a_covariate_of_the_spread_leads_and_has_no_effect_on_the_mean():
    res = fitted("spread ~ x | sigma(spread) ~ log(hours)")
    first, *rest = summary(res)
    words = "For each unit more of log(hours), the standard deviation of spread is multiplied by"
    assert_states(first, words, res.ratios().loc["sigma(spread):log(hours)"], np.exp(0.5))
    assert "hours" not in " ".join(rest)


def test_a_two_part_model_states_the_odds_of_zero():
    res = fitted("cost ~ 1 | zero(cost) ~ t", "hurdle_lognormal")
    ratio = res.ratios().loc["zero(cost):t"]
    assert_states(summary(res)[0], "the odds that cost is zero are multiplied by", ratio)
    assert ratio["upper"] < 1


def test_an_interaction_leads_with_the_slope_at_each_end():
    res = fitted("crossed ~ t * x + t:idle")
    first = summary(res)[0]
    assert first.startswith("The evidence that the association of crossed with t varies with x is strong")
    assert "no clear evidence that the association of crossed with t varies with idle" in first
    low = world().x.quantile(0.1, interpolation="nearest")
    row = res.get_margeff(at={"x": low}).loc["crossed", "t"]
    assert_states(first, "the difference in the mean of crossed is", row, 1 + 1.5 * low)
    assert "with x varies with t" in summary(res, focus="x")[0]


def test_selection_leads_with_its_sign_and_what_identifies_it():
    res = fitted("s ~ z + x | selected(chosen, s == 1) ~ x", ("probit", "normal"))
    first, own = summary(res)[0], res.dependence().iloc[0]
    assert first.startswith(
        "The evidence that selection by s is related to the unexplained part of chosen is"
    )
    rho = {"estimate": own["theta"], "lower": own["theta_ci_lower"], "upper": own["theta_ci_upper"]}
    assert_states(first, "their correlation", rho, -0.7)
    assert "s being 1 also go with lower chosen" in first and "z bears on s but not directly" in first


@pytest.mark.parametrize(
    ("formula", "outcome", "truth"),
    [("s ~ z | treated ~ s + x", "treated", 2), ("s ~ z | switching(regimes, s) ~ x", "regimes", 3)],
)
def test_a_treatment_leads_once_and_on_a_condition(formula, outcome, truth):
    res = fitted(formula, ("probit", "normal"))
    first, second, *rest = summary(res)
    words = f"If the model's assumptions hold, the average treatment effect of s on {outcome} is"
    assert_states(first, words, res.treatment_effect("s").iloc[0], truth)
    assert "is strong" in second and f"with higher {outcome}" in second
    assert "Where s is 1" not in " ".join(rest) and "the probability that s is 1" in rest[0]


def test_an_endogenous_regressor_leads():
    res = fitted("price ~ z | priced ~ price + x")
    first, second, *_ = summary(res)
    assert_states(first, "of price, the mean of priced is", res.summary_frame().loc["priced:price"], 1.5)
    assert second.startswith("The evidence that price is endogenous is strong")


def test_mediation_leads_with_the_first_cause_of_the_mediator():
    res = fitted("m ~ t + x | outcome ~ m + t + x", copula="independence")
    first, parts = summary(res)[0], res.mediation("t", "m")
    assert_states(first, "that is mediated by m is", parts.loc["mediated"], -0.8)
    assert_states(first, "The direct effect is", parts.loc["direct"], 0.5)
    assert "causal only if" in first
    assert_states(summary(res, focus="x")[0], "by m is", res.mediation("x", "m").loc["mediated"], -0.24)


def test_varying_dependence_leads_with_its_range():
    res = fitted("noise + fading ~ idle | theta ~ x")
    first = summary(res)[0]
    assert first.startswith("The evidence that dependence varies with x is strong")
    low = res.dependence({"x": world().x.quantile(0.1, interpolation="nearest"), "idle": 0}).iloc[0]
    row = {"estimate": low["tau"], "lower": low["tau_ci_lower"], "upper": low["tau_ci_upper"]}
    assert_states(first, "Kendall's tau is", row)
    assert row["upper"] < 0


def test_a_hazard_ratio_leads():
    res = fitted("censored(time, right=alive) ~ idle + t", "weibull")
    first, row = summary(res)[0], res.ratios(which="hazard").loc["time:t"]
    assert_states(first, "Where t is 1 rather than 0, the hazard ratio of time is", row, np.exp(-0.7))
    assert ", which includes one)" in summary(res, focus="idle")[0]


def test_a_spline_of_times_counts_the_censored_and_has_no_effects_on_a_mean():
    report = fitted("censored(time, right=alive) ~ t", "spline_ph").report(
        sections=["summary", "coefficients", "paths"], reps=0
    )
    assert f"time is right-censored in {world().alive.sum()} rows." in prose(report)
    assert "marginal_effects" not in report.tables and "Path effects" not in prose(report)


def test_the_randomised_tests_of_a_binary_margin_reach_no_verdict():
    res = fitted("s + partner ~ x", ("probit", "normal"))
    report = res.report(sections=["summary", "fit"], reps=19)
    assert len(report.tables["gof"].frame) == 9 and " 6 tests of fit" in prose(report)


def test_a_return_level_leads_and_a_heavy_tail_is_called_so():
    first = summary(fitted("peak ~ 1", "gpd"))[0]
    assert first.startswith("The level that peak passes once in 100") and "upper tail is heavy" in first


def test_groups_lead_with_how_alike_their_rows_are():
    mixed = fitted("grouped ~ x + re(g)")
    words = "Among the 40 levels of g, the intercept of grouped has a standard deviation of"
    assert_states(summary(mixed)[0], words, mixed.variance_components().iloc[0], 2)
    first = summary(fitted("grouped ~ x", within="g"))[0]
    assert "another row of its group" in first and "rows of a group are dependent is strong" in first


def test_a_path_model_leads_with_the_indirect_effect_or_its_focus():
    res = cm.pathmodel("m ~ t + x | outcome ~ m + t + x", world(), margins="normal").fit()
    first = summary(res)[0]
    assert_states(first, "of t on outcome, through m, is", res.effect_intervals().loc["t", "mediated"])
    own_units = res.effect_intervals(standardized=False).loc["t", "mediated"]
    assert_states(first, "own units it is", own_units, -0.8)
    assert summary(res, focus="x")[0].startswith("The standardised indirect effect of x on outcome")


def test_a_path_model_states_its_direct_effect_once():
    res = cm.pathmodel("m ~ t + x | outcome ~ m + t + x", world(), margins="normal").fit()
    first, second = summary(res)[:2]
    assert_states(first, "standardised direct effect is", res.effect_intervals().loc["t", "direct"])
    assert second.count(" from t") == 1 and second.count(" from x") == 2


@pytest.mark.parametrize(
    ("term", "labels", "words"),
    [
        ("C(region)", None, "region (2 against 1)"),
        ("C(region, Treatment(3))", {"region": "Area"}, "Area (2 against 3)"),
        ("C(region)", {"C(region)": "Area"}, "Area (2 against 1)"),
        ("C(region)", {"C(region)[T.2]": "the north"}, "the north"),
        ("C(region > 1)", None, "C(region > 1) (True against False)"),
        ("C(region, Sum)", None, "C(region, Sum)[S.1]"),
    ],
)
def test_a_path_model_names_the_levels_that_it_compares(term, labels, words):
    res = cm.pathmodel(f"m ~ {term} | outcome ~ m + {term}", world(), margins="normal").fit()
    assert f"indirect effect of {words} on outcome" in summary(res, labels=labels)[0]


def test_a_path_model_states_each_moderation():
    res = cm.pathmodel("between ~ t * x | moderated ~ between + t * x", world(), margins="normal").fit()
    text = summary(res)[1]
    for target in ("between", "moderated"):
        assert f"the path from t to {target} varies with x is strong" in text
    assert_states(text, "index of moderated mediation is", res.moderated_mediation().iloc[0])
    assert summary(res, focus="x")[0].startswith("The evidence that the path from t")


def test_groups_of_a_path_model_name_the_path_that_differs():
    first = summary(cm.pathmodel("crossed ~ x + idle", world(), margins="normal", by="t").fit())[0]
    assert "the paths differ with t is strong" in first and "from x to crossed" in first
    assert "idle" not in first


def test_a_quantile_regression_takes_a_focus():
    res = cm.suqr("m + partner ~ x + t", world().head(150)).fit(draws=500, rng=0)
    row = res.summary_frame().loc["m:t"]
    assert_states(summary(res, focus="t")[0], "Where t is 1 rather than 0, the median of m is", row, 1)


@pytest.mark.parametrize(
    ("pvalue", "alpha", "word"),
    [
        (0.01, 0.05, "strong"),
        (0.011, 0.05, "moderate"),
        (0.051, 0.05, "weak"),
        (0.10, 0.05, "weak"),
        (0.101, 0.05, ""),
        (0.15, 0.2, ""),
        (0.005, 0.001, "weak"),
    ],
)
def test_evidence_stops_at_a_tenth(pvalue, alpha, word):
    assert strength(pvalue, alpha) == word


def test_replicates_that_did_not_fail_are_not_counted():
    assert Tally(99).phrase == "99 replicates"
    assert Tally(99, 2).phrase == "99 replicates; 2 did not converge and count as exceedances"


def test_a_note_is_given_once_and_a_claim_is_stated_once():
    claims = [Claim("A.", ("a",)), Claim("B.", ("b",)), Claim("C.", ("a", "b"))]
    assert arranged([Topic(claims, "Note.")], ["b"]) == ["B. C. Note.", "A."]


@pytest.mark.parametrize(
    ("formula", "rows", "reps"),
    [
        ("plain ~ x + z + t", 1000, 999),
        ("plain ~ x + z + t", 1001, 199),
        ("plain ~ x + z + t", 4000, 199),
        ("plain ~ x + z + t", 4001, 0),
        ("grouped ~ x + re(g)", 330, 199),
        ("grouped ~ x + re(g)", 340, 0),
    ],
)
def test_replicates_follow_the_stated_rule(formula, rows, reps):
    res = cm.copreg(formula, world(4010).head(rows)).fit()
    text = " ".join(res.report(sections="provenance").to_text().split())
    assert re.search(rf"Bootstrap replicates:? {reps} ", text)
    assert f"Here that is {rows:,} × {len(res.params)} = " in text


def test_a_path_report_of_252_rows_draws_999():
    res = cm.pathmodel("plain ~ c0 + c1", world().head(252), margins="normal").fit()
    table = res.report(sections="paths").tables["bootstrap"]
    own = res.bootstrap(999, rng=0).effect_intervals().loc["c0", "direct"]
    assert table.frame.loc[("c0", "Direct"), "lower"] == own["lower"] and "999" in table.notes[0]


def test_a_focus_in_several_equations_gets_its_joint_test():
    res = fitted("plain + outcome ~ t + idle")
    assert res.wald_test_terms().table.at["all:t", "pvalue"] < 0.01
    assert "that t matters in at least one equation is strong" in summary(res, focus="t")[0]
    assert "no clear evidence that idle matters in at least" in summary(res, focus="idle")[0]


def test_an_endogenous_treatment_is_no_mediator_and_its_focus_is_on_what_it_does():
    res = fitted("s ~ z | treated ~ s + x", ("probit", "normal"))
    assert "mediated" not in " ".join(summary(res, focus="z"))
    first = summary(res, focus="s")[0]
    assert "treatment effect of s" in first and "unit more of z" not in first


def test_without_a_direct_path_the_total_has_the_mediated_effects_interval():
    parts = fitted("m ~ t | outcome ~ m", copula="independence").mediation("t", "m")
    assert parts.loc["total"].tolist() == parts.loc["mediated"].tolist()


def test_a_path_report_gives_the_effects_in_their_own_units():
    d = world()
    report = (
        cm.pathmodel("between ~ t * x | moderated ~ between + t", d, margins="normal")
        .fit()
        .report(sections=["paths"], reps=0)
    )
    first = np.linalg.lstsq(np.c_[np.ones(len(d)), d.t, d.x, d.t * d.x], d.between)[0]
    second = np.linalg.lstsq(np.c_[np.ones(len(d)), d.between, d.t], d.moderated)[0]
    index = report.tables["unstandardised"].frame.loc["Index of moderated mediation"].iloc[0]
    assert index["estimate"] == pytest.approx(first[3] * second[1]) and index["lower"] < index["estimate"]


def test_censored_times_get_no_rank_correlation():
    res = cm.copreg(
        "censored(time, right=time >= 3) + plain ~ t", world(), margins=["weibull", "normal"]
    ).fit()
    frames = [
        table.frame for table in res.report(sections=["data"], reps=0).tables.values() if "tau" in table.frame
    ]
    assert [frame.index.tolist() for frame in frames] == [[("plain", "t")]]
