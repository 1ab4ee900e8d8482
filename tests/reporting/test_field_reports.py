"""Reports of ordinal, selected and censored responses say what their fields expect, and no more."""

import re
from functools import cache
from zipfile import ZipFile

import docx
import numpy as np
import pandas as pd
import pytest
from reporting.fitted import figures, prose

import copmodels as cm


@cache
def sample(n=150):
    rng = np.random.default_rng(3)
    x, z, e, other = rng.normal(size=(4, n))
    count, outcome = rng.poisson(np.exp(0.3 * x)), x + 0.8 * e + 0.6 * other
    lasting = rng.exponential(size=(2, n // 2)).repeat(2, axis=1)
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "y": outcome,
            "arm": np.arange(n) % 2,
            "grade": np.digitize(x + e, [-1, 0, 1]) + 1.0,
            "s": (z + e > 0).astype(int),
            "count": count,
            "amount": np.where(count > 0, rng.gamma(4, 25, n), np.nan),
            "left": np.minimum(lasting[0], 2),
            "right": np.minimum(lasting[1], 2),
        }
    )


@cache
def fitted(formula, *margins, **options):
    return cm.copreg(formula, sample(), margins=list(margins), **options).fit()


def text(results, *sections, reps=0):
    return " ".join(results.report(sections=list(sections), reps=reps).to_text().split())


def test_constant_cuts_are_one_block_with_a_line_each():
    res = fitted("grade + y ~ x", "ordinal", "normal")
    cuts = {f"cut{k}": res.params[f"cut{k}(grade):Intercept"] for k in (1, 2, 3)}
    table = res.report(sections=["coefficients"], reps=0).tables["coefficients"]
    assert table.frame.loc["Cuts of grade", "estimate"].to_dict() == pytest.approx(cuts)
    assert cm.compare(res).frame.loc["Cuts of grade", "Model 1"].to_dict() == pytest.approx(cuts)
    lines = str(res.summary()).splitlines()
    assert {"Cuts of grade", "sigma(y): log link", "Levels of grade: 1 < 2 < 3 < 4."} <= set(lines)


def test_prose_leaves_cuts_to_the_table():
    res = fitted("grade ~ z | cut2(grade) ~ arm", "ordinal")
    assert "cut2(grade): identity link" in str(res.summary())
    assert "cut" not in text(res, "summary")
    assert "ordinal(μ, cuts)" in text(res, "specification")


def test_the_count_of_tests_of_fit_says_which_it_leaves_out():
    res = fitted("grade + y ~ x", "ordinal", "normal")
    assert "6 tests of fit (bar those of grade)" in text(res, "summary", reps=19)


def test_frequency_and_severity_give_the_expected_total():
    res = fitted("count ~ x | selected(amount, count > 0) ~ 1", "poisson", "gamma")
    mean = res.expect(lambda y: y["count"] * y["amount"], total=True).iloc[0] / len(sample())
    stated = "count times amount, is {estimate:.3f} (95% interval {lower:.3f} to {upper:.3f})"
    assert stated.format(**mean) in text(res, "summary")
    assert mean["lower"] < (sample()["count"] * sample().amount.fillna(0)).mean() < mean["upper"]


@pytest.mark.parametrize("amount", ["selected(log(amount), count > 0)", "selected(amount, count > 1)"])
def test_other_products_are_not_called_totals(amount):
    res = fitted(f"count ~ 1 | {amount} ~ 1", "poisson", "normal", copula="independence")
    assert "expected total" not in text(res, "summary")


def test_times_state_unclear_ratios_and_draw_nothing_beyond_the_follow_up():
    formula = "censored(left, right=left >= 2) + censored(right, right=right >= 2) ~ arm"
    res = fitted(formula, "weibull", "weibull")
    report = res.report(sections=["summary", "dependence"], reps=0)
    assert prose(report).startswith("Where arm is 1 rather than 0, the ")
    assert prose(report).count("which includes one") == 2
    assert not figures(report)
    assert "Kendall" not in text(res, "data")


def test_a_spline_says_what_its_signs_mean():
    res = fitted("amount ~ x", "spline_ph")
    assert "a positive coefficient means higher values" in " ".join(str(res.summary()).split())
    medians = res.predict({"x": [0, 1]}, which="median").to_numpy().ravel()
    assert np.sign(medians[1] - medians[0]) == np.sign(res.params["amount:x"])


def test_a_selector_reads_as_a_yes_or_a_no():
    res = fitted("s ~ z | selected(y, s) ~ x", "probit", "normal")
    summary = text(res, "summary")
    assert "go with s being 1 also go with higher y" in summary and "rows where s is true." in summary


def test_lopsided_intervals_are_explained():
    res = fitted("s ~ z + x | selected(y, s) ~ 1", "probit", "normal")
    assert "not centred on its estimate" in " ".join(str(res.summary()).split())
    assert "not centred" not in str(fitted("y ~ x", "normal").summary())


def test_regimes_have_wide_panels_and_no_excuse_for_contours():
    res = fitted("s ~ z | switching(y, s) ~ x", "probit", "normal")
    assert "Density contours" not in text(res, "dependence")
    assert res.plot_fitted().axes[0].get_subplotspec().get_geometry()[1] == 2


def test_ordinal_items_show_their_thresholds():
    res = cm.pathmodel("grade ~ x | y ~ grade", sample()).fit()
    table = res.report(sections=["coefficients"], reps=0).tables["thresholds"]
    assert table.frame.loc["grade", "estimate"].to_dict() == dict(zip("234", res.thresholds))
    tied = cm.pathmodel("z ~ x | y ~ z", sample().assign(z=(9 * sample().z).round().clip(lower=0))).fit()
    assert len(tied.thresholds) and "Thresholds" not in text(tied, "coefficients")


def test_groups_show_their_sizes_under_headings_with_room_for_their_numbers(tmp_path):
    res = cm.pathmodel("y ~ x", sample().head(101), by="arm").fit()
    report = res.report(tmp_path / "groups.docx", sections=["summary", "dependence"], reps=0)
    assert "arm = 0 (51 rows) and arm = 1 (50 rows)" in prose(report)
    with ZipFile(tmp_path / "groups.docx") as file:
        first, second = map(int, re.findall(r'hanging="(\d+)"', file.read("word/numbering.xml").decode()))
    assert second > first


def test_a_hurdle_gives_ratios_above_zero_and_curves_that_far_rows_do_not_flatten():
    cost = sample().amount.fillna(0).mask(sample().index == 0, 1e5)
    res = cm.copreg("cost ~ x", sample().assign(cost=cost), margins="hurdle_lognormal").fit()
    report = res.report(sections=["coefficients"], reps=0)
    assert report.tables["ratios"].frame.index[0] == ("Median ratio of cost above zero", "x")
    assert (ax := res.plot_fitted().axes[0]).get_ylabel() == "cost (far rows not shown: 1)"
    assert cost.iloc[1:].max() < ax.get_ylim()[1] < 5000


def test_a_list_of_facts_stays_on_one_page_in_word(tmp_path):
    fitted("y ~ x", "normal").report(tmp_path / "facts.docx", sections=["provenance"], reps=0)
    facts = [p for p in docx.Document(tmp_path / "facts.docx").paragraphs if p.style.name == "Fact"]
    *kept, last = (bool(p.paragraph_format.keep_with_next) for p in facts)
    assert all(kept) and len(kept) > 5 and not last
