import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from reporting.fitted import OECD_FORMULA, figures, mixed, oecd, prose
from reporting.programs import check_in_browser, compile_latex
from reporting.samples import ACCENTED, AWKWARD

import copmodels as cm
from copmodels.reporting.document.blocks import Notice
from copmodels.reporting.labels import Labels


@pytest.fixture(scope="module")
def full():
    return oecd().report()


def test_oecd_summary_weighs_the_evidence_by_the_tables_own_pvalue(full):
    pvalue = oecd().pvalues["theta:lifeexp"]
    assert (
        f"evidence that dependence varies with lifeexp is weak (likelihood ratio 3.972, p = {pvalue:.3f})"
        in prose(full)
    )
    assert (
        full.tables["lr_tests"].frame.at["Constant dependence", "bootstrap"]
        == oecd().lr_test("theta ~ 1", 999, rng=0).pvalue
    )
    others = cm.datasets.oecd().drop("South Africa")
    without = cm.copreg(OECD_FORMULA, others, margins="mbur", copula="gumbel").fit().lr_test("theta ~ 1")
    assert f"without South Africa, the likelihood ratio is {without.statistic:.3f}" in prose(full)
    lenient = oecd().report(sections=["summary"], reps=0, alpha=0.2)
    assert "It rests on one row: without South Africa" in prose(lenient)
    assert not re.search(r"\b(causes?|increases|decreases|leads to|affects)\b", prose(full))


def test_oecd_tables_hold_the_results_own_numbers(full):
    res, tables = oecd(), full.tables
    np.testing.assert_allclose(tables["coefficients"].frame["se"], res.bse)
    np.testing.assert_allclose(tables["coefficients"].frame[["lower", "upper"]], res.conf_int())
    np.testing.assert_allclose(tables["gof"].frame["pvalue"], res.gof(999, rng=0)["pvalue"])
    assert tables["fit"].frame.at["AIC", "Independence"] == pytest.approx(
        oecd("water + support ~ log(lifeexp/100)", "independence").aic
    )
    assert tables["influence"].frame["Row"][0] == "South Africa"


def test_real_variation_is_strong_and_rests_on_no_row():
    rng = np.random.default_rng(0)
    z = rng.uniform(-1, 1, 300)
    u = cm.copulas.get("gaussian").rvs(np.tanh(1.2 * z), rng=rng)
    data = pd.DataFrame({"a": cm.margins.get("normal").ppf(u[:, 0], 0, 1), "b": u[:, 1], "z": z})
    text = prose(cm.copreg("a + b ~ 1 | theta ~ z", data).fit().report(sections="summary", reps=0))
    assert "varies with z is strong" in text and "rests on" not in text


def test_summary_gives_direction_size_and_interval():
    res = cm.copreg("y1 ~ x | y2 ~ g", mixed()).fit()
    text = prose(res.report(sections=["summary"], reps=0, level=0.9, digits=2, labels={"x": "Dose"}))
    slope, (low, high) = res.params["y1:x"], res.conf_int(0.1).loc["y1:x"]
    assert (
        f"more of Dose, the mean of y1 is {slope:.2f} higher (90% interval {low:.2f} to {high:.2f})" in text
    )
    assert f"Where g is b rather than a, the mean of y2 is {-res.params['y2:g[T.b]']:.2f} lower" in text
    assert "g is c" not in text and "includes zero" not in text


def test_a_loaded_result_gives_the_same_report_in_another_process(full, tmp_path):
    oecd().save(tmp_path / "fit.cm")
    script = (
        "import sys, copmodels as cm; assert 'matplotlib' not in sys.modules; "
        "cm.load('fit.cm').report('report.html')"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    saved = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert (saved == full.to_html()) is True  # Spares pytest a diff of megabytes.
    assert len(saved) < 2e6


def test_sections_are_chosen_and_ordered_without_changing_the_numbers(full):
    part = oecd().report(sections=["tests", "data"], title="Part")
    assert (part.title, [block.title for block in part.blocks]) == ("Part", ["Tests", "Data"])
    assert part.tables["lr_tests"].to_text() == full.tables["lr_tests"].to_text()
    assert (
        oecd().report(sections="tests", rng=1).tables["lr_tests"].to_text()
        != part.tables["lr_tests"].to_text()
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sections": ["sumary"]}, "Did you mean 'summary'"),
        ({"sections": []}, "sections is empty"),
        ({"level": 95}, "level must be"),
        ({"alpha": 0.1, "level": 0.9}, "not both"),
        ({"reps": -1}, "reps must be"),
        ({"labels": ["water"]}, "labels must be a dict"),
        ({"rng": "seed"}, "rng must be"),
        ({"digit": 2}, "Did you mean 'digits'"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(cm.InputError, match=message):
        cm.report([oecd()], **options)


CLUSTERED = {"cov_type": "cluster", "cov_kwds": {"groups": "school"}}


@pytest.mark.parametrize(
    ("formula", "model", "fit", "said"),
    [
        ("y1 ~ 1", {}, {}, "The margin is normal. The model has no covariates."),
        (
            "passed ~ x | grade ~ g",
            {"margins": ["bernoulli", "ordinal"]},
            {},
            "the probability that passed is yes",
        ),
        ("censored(floored, left=floored <= 0) + y2 ~ x", {}, {}, "mean of floored before censoring"),
        (
            "cost ~ x",
            {"margins": "zero_inflated_gamma"},
            {},
            "For cost, with point masses, censoring or unseen rows",
        ),
        (
            "y1 + y2 ~ x | theta ~ g",
            {"margins": ["ald", "empirical"]},
            {},
            "QQ plots are left out. The residuals",
        ),
        ("wave ~ s(z) | y3 ~ 1 | theta ~ s(day)", {}, {}, "A single slope describes wave along s(z) poorly"),
        ("y1 + y2 ~ x", {"freq_weights": "copies"}, CLUSTERED, "rows taken in proportion to their weights"),
        ("y1 ~ x | y2 ~ g + y1", {}, {}, "not drawn where a response is a regressor"),
    ],
)
def test_every_kind_of_model_has_a_report(formula, model, fit, said):
    res = cm.copreg(formula, mixed(), **model).fit(**fit)
    report = res.report(reps=0)
    assert said in prose(report) and not re.search(r"\bnan\b", report.to_text())
    assert report.tables["fit"].frame.at["AIC", "This model"] == pytest.approx(res.aic)
    assert "residuals of y1 changes with y1" not in prose(report)


@pytest.mark.parametrize(
    ("terms", "reason"),
    [("C(level)", "30 columns"), (" + ".join(f"x{k}" for k in range(19)), "20 variables")],
    ids=["columns", "variables"],
)
def test_a_wide_regression_says_why_it_has_no_path_effects(terms, reason):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(620, 21))).add_prefix("x")
    res = cm.copreg(f"x19 + x20 ~ {terms}", data.assign(level=data.index % 31), margins="normal").fit()
    text = prose(res.report(sections=["paths"], reps=0))
    assert f"Path effects are left out. They are hard to read beyond {reason}." in text


def test_a_refused_check_gives_its_reason():
    res = cm.copreg("y1 + y2 ~ x", mixed()).fit(**CLUSTERED)
    report = res.report(sections=["tests", "fit"], reps=20)
    with pytest.raises(cm.UnsupportedError) as refusal:
        res.gof(20)
    assert f"Tests of fit are left out. {refusal.value}" in prose(report)
    assert "bootstrap" not in report.tables["lr_tests"].frame


def test_warnings_come_first_and_no_conclusion_follows_a_failure():
    with pytest.warns(cm.FitWarning):
        failed = cm.copreg("separated ~ x", mixed(), margins="bernoulli").fit()
        edge = cm.copreg("y1 + opposed ~ x", mixed(), copula="gumbel").fit()
    report = failed.report()
    assert report.blocks[0].blocks[0] == Notice(failed.warnings[0])
    assert list(report.tables["coefficients"].frame) == ["estimate"] and "wald_tests" not in report.tables
    assert "higher" not in prose(report)
    assert edge.report(sections="data").blocks[0].blocks[0] == Notice(edge.warnings[0])
    text = prose(edge.report(sections="summary", reps=0))
    assert "ends at independence" in text and "no clear evidence" not in text


def test_a_large_report_says_what_it_sampled_and_left_out():
    report = (
        cm.copreg("y1 + y2 ~ x", mixed(6000)).fit().report(sections=["summary", "diagnostics", "influence"])
    )
    assert "They need a bootstrap, which is slow" in prose(report)
    residuals = figures(report)["residuals"]
    assert "4,000 of the 6,000 rows" in residuals.caption
    assert len(residuals.figure.axes[0].lines[0].get_xdata()) == 4000
    assert "500 longest stems" in figures(report)["influence"].caption


@pytest.fixture(scope="module")
def three():
    data = mixed().rename(columns={"x": AWKWARD, "y1": ACCENTED}).rename(index=lambda row: f"{AWKWARD}{row}")
    y, x = f"Q({ACCENTED!r})", f"Q({AWKWARD!r})"
    return {
        AWKWARD: cm.copreg(f"{y} + y2 ~ {x} | theta ~ {x}", data).fit(),
        "Quantiles": cm.suqr(f"{y} + y2 ~ {x}", data, q=0.25).fit(rng=0),
        "Paths": cm.pathmodel(f"{y} ~ {x} | y3 ~ {y} + y2", data).fit(),
    }


def test_all_three_models_compile_and_open_with_awkward_names(three, tmp_path):
    report = cm.report(three, title=AWKWARD, labels={"y2": "$50% & <i>"}, reps=0)
    for text in (
        check_in_browser(report.save(tmp_path / "r.html")),
        compile_latex(report.save(tmp_path / "r.tex")),
    ):
        assert all(words in text for words in ("$50% & <i>", "Côte", "MCMC checks", "Five-fold", "{d}\\e"))


def test_posterior_report_states_the_posterior(three):
    res = three["Quantiles"]
    report = res.report(sections=["summary", "dependence", "mcmc", "validation"], reps=0)
    tau = res.natural_frame().loc["tau"]
    assert f"is {tau.estimate:.3f} (95% credible interval {tau.lower:.3f} to {tau.upper:.3f})" in prose(
        report
    )
    assert f"The 0.25 quantile of {ACCENTED}".lower() in prose(report).lower()
    np.testing.assert_allclose(report.tables["mcmc"].frame["rhat"], res.diagnostics()["rhat"])
    assert "Of the 8 chains, 4 are drawn" in figures(report)["traces"].caption
    assert f"{res.loo()['looic']:.3f}" in report.to_text()


def test_path_report_states_the_effects_and_the_validation(three):
    res = three["Paths"]
    report = res.report(sections=["summary", "paths", "validation"], reps=99, labels={"y2": "Second"})
    direct, resampled = (r.effect_intervals().loc["y2", "direct"] for r in (res, res.bootstrap(99, rng=0)))
    assert report.tables["bootstrap"].frame.loc[("Second", "Direct"), "lower"] == resampled.lower
    assert (
        f"{direct.estimate:.3f} (95% interval {direct.lower:.3f} to {direct.upper:.3f}) from Second"
        in prose(report)
    )
    shown = ["direct", "mediated", "directed", "correlated", "total"]
    np.testing.assert_allclose(report.tables["effects"].frame, res.effects()[shown])
    np.testing.assert_allclose(report.tables["validation"].frame, res.cross_validate(5, rng=0))
    assert "Second" in [text.get_text() for text in figures(report)["diagram"].figure.axes[0].texts]


def test_compare_lines_up_coefficients_and_criteria():
    varying, constant = oecd(), oecd("water + support ~ log(lifeexp/100)")
    frame = cm.compare({"A": varying, "B": constant}, labels={"lifeexp": "Life"}).to_frame()
    assert frame.loc[("water", "log(Life / 100)", "se"), "B"] == constant.bse["water:log(lifeexp / 100)"]
    slopes = frame.loc[("theta, Gumbel copula", "Life", "estimate")]
    assert slopes["A"] == varying.params["theta:lifeexp"] and np.isnan(slopes["B"])
    assert list(frame.loc[("AIC", "", "")]) == [varying.aic, constant.aic]


def test_only_comparable_criteria_share_a_row(three):
    data = mixed()
    fits = [
        cm.copreg("y1 + y2 ~ x", data).fit(),
        cm.copreg("y2 + y1 ~ g", data, margins="logistic", copula="frank").fit(),
        cm.copreg("y1 + y2 ~ x", data[1:]).fit(),
        cm.copreg("y1 + y2 ~ x", data, margins="empirical").fit(),
        three["Quantiles"],
        three["Paths"],
    ]
    filled = cm.compare(fits).footer.filter(regex="^(AIC|DIC)", axis=0) != ""
    assert [list(np.flatnonzero(row)) for row in filled.to_numpy()] == [[0, 1], [2], [3], [4], [5]]
    with pytest.raises(cm.InputError, match="Model 2 is a CopulaRegression, not a fitted model"):
        cm.compare([fits[0], fits[0].model])


def test_labels_replace_whole_names_only():
    labels = Labels({"x": "Dose", "log": "Timber", "a b": "AB", "I(y/2)": "Half"})
    assert labels("y:log(x):g[T.x]:x2") == "y:log(Dose):g[T.x]:x2"
    assert labels("sigma(I(y / 2)):Q('a b'):Q(\"c x\")") == "sigma(Half):AB:c x"
    assert cm.copulas.get("clayton180").title == "Clayton (rotated 180°)"
    assert cm.margins.get("zero_inflated_negbin").title == "zero-inflated negative binomial"
