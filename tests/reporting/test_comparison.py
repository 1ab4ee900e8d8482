"""Stars, and what a comparison shows of each model."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reporting.fitted import mixed, oecd
from reporting.programs import compile_latex
from reporting.samples import coefficients, side_by_side

import copmodels as cm
from copmodels.reporting.document import Report, Table
from copmodels.reporting.document.blocks import Section


def starred_numbers(table):
    return [word for word in table.to_text().split() if word[0] != "*" and word.endswith("*")]


@pytest.fixture(scope="module")
def fits():
    data = mixed().assign(high=lambda rows: (rows.y3 > 0).astype(int))
    return {
        "Logit": cm.copreg("high + y1 ~ x + g", data, margins=["bernoulli", "normal"]).fit(),
        "Count": cm.copreg("high + copies ~ x", data, margins=["poisson", "poisson"]).fit(),
    }


def test_stars_follow_the_unrounded_pvalues():
    pvalues = [0.05, 0.04999, 0.01, 0.00999, 0.00099, np.nan]
    table = Table(pd.DataFrame({"estimate": np.arange(6.0), "se": 9.0, "pvalue": pvalues}), "T")
    assert starred_numbers(table) == []
    assert starred_numbers(table.with_stars()) == ["1.000*", "2.000*", "3.000**", "4.000***"]
    assert table.with_stars().notes == ("* p < 0.05; ** p < 0.01; *** p < 0.001.",)
    again = table.with_stars().with_stars([0.01, 0.1])
    assert starred_numbers(again) == ["0.000*", "1.000*", "2.000*", "3.000**", "4.000**"]
    assert again.notes == ("* p < 0.1; ** p < 0.01.",)
    pd.testing.assert_frame_equal(again.to_frame(), table.to_frame())


def test_each_estimate_under_a_spanner_has_its_own_pvalue():
    columns = pd.MultiIndex.from_product([["A", "B"], ["estimate", "pvalue"]])
    assert starred_numbers(Table(pd.DataFrame([[1, 0.5, 2.0, 0.02]], columns=columns), "T").with_stars()) == [
        "2.000*"
    ]


def test_a_report_stars_only_its_tables_of_tested_estimates():
    report = Report("R", [Section("A", [Section("B", [coefficients(), side_by_side()])])]).with_stars()
    assert starred_numbers(report.tables["coef"]) == ["2.518***", "-13.204**", "0.0012**"]
    assert report.tables["models"].notes == ()


def test_a_comparison_stars_each_models_own_pvalues_and_keeps_its_points_in_line(fits):
    table = cm.compare(fits["Logit"], stars=True)
    expected = [
        "*" * sum(pvalue < level for level in (0.05, 0.01, 0.001)) for pvalue in fits["Logit"].pvalues
    ]
    lines = [line for line in table.to_text().splitlines() if line.startswith("  ") and "." in line[12:]]
    assert [line.count("*") for line in lines[::2]] == list(map(len, expected))
    assert len(set(expected)) > 1
    assert len({line.rindex(".") for line in lines}) == 1


def test_ratios_of_different_kinds_have_rows_of_their_own(fits):
    table = cm.compare(fits, show="ratios")
    assert list(table.frame.index.unique(0)) == ["high, odds ratio", "high, rate ratio", "copies, rate ratio"]
    frame = table.to_frame()
    for name, heading in (("Logit", "high, odds ratio"), ("Count", "high, rate ratio")):
        logs = [fits[name].params["high:x"], *fits[name].conf_int().loc["high:x"]]
        shown = [frame.loc[(heading, "x", part), name] for part in ("estimate", "lower", "upper")]
        assert_allclose(shown, np.exp(logs))
        assert f"[{shown[1]:.3f}, {shown[2]:.3f}]" in table.to_text()
        assert table.pvalues.loc[(heading, "x"), name] == pytest.approx(fits[name].pvalues["high:x"])
    assert np.isnan(table.frame.loc[("high, odds ratio", "x"), "Count"])


def test_hazard_ratios_are_those_of_the_results():
    data = mixed().assign(time=lambda rows: np.exp(rows.y1 / 4))
    res = cm.copreg("time + y2 ~ x", data, margins=["weibull", "normal"]).fit()
    shown = cm.compare({"Weibull": res}, show="hazard_ratios").frame["Weibull"]
    assert shown.to_dict() == {("time, hazard ratio", "x"): res.ratios(which="hazard")["estimate"].item()}


def test_marginal_effects_share_rows_across_margins(fits, tmp_path):
    table = cm.compare(fits | {"OECD": oecd()}, show="marginal_effects")
    assert table.frame.loc[("high, mean", "x")].notna().tolist() == [True, True, False]
    assert list(table.frame.index.unique(0))[-3:] == ["water, median", "support, median", "Kendall's tau"]
    saved = pd.read_csv(table.save(tmp_path / "effects.csv"))
    columns = ["estimate", "se", "lower", "upper", "pvalue"]
    for name, fit in fits.items():
        own = saved[saved["model"] == name]
        assert_allclose(own[columns], fit.get_margeff()[columns], rtol=1e-12)
        assert_allclose(own["Observations"], fit.nobs)


def test_a_fit_that_did_not_converge_gets_no_errors_or_stars():
    with warnings.catch_warnings(action="ignore"):
        res = cm.copreg("passed + copies ~ x", mixed(), margins=["bernoulli", "poisson"]).fit(maxiter=1)
    assert not res.converged
    for show in ("coefficients", "ratios", "marginal_effects"):
        table = cm.compare(res, show=show, stars=True)
        assert table.frame.notna().all(axis=None)
        assert all(part.isna().all(axis=None) for part in table.beneath.values())
        assert "*" not in table.to_text()


def test_a_model_without_the_estimates_is_named(fits):
    linear = cm.copreg("y1 + y2 ~ x", mixed()).fit()
    with pytest.raises(cm.UnsupportedError, match="Linear: No slope"):
        cm.compare(fits | {"Linear": linear}, show="ratios")
    with pytest.raises(cm.InputError, match="'ratios'"):
        cm.compare(fits, show="ratio")
    with pytest.raises(cm.UnsupportedError, match="Model 1 is a path model"):
        cm.compare(cm.pathmodel("y1 ~ x + z", mixed()).fit(), show="marginal_effects")


def test_a_model_without_covariates_has_an_empty_column_of_effects(fits):
    table = cm.compare({"Null": cm.copreg("y1 + y2 ~ 1", mixed()).fit(), **fits}, show="marginal_effects")
    assert table.frame["Null"].isna().all()
    assert table.footer.loc["Observations", "Null"] == 150


def test_stars_and_intervals_compile(fits, tmp_path):
    report = Report("R", [cm.compare(fits, show="ratios"), cm.compare(fits)]).with_stars()
    text = compile_latex(report.save(tmp_path / "stars.tex"))
    assert f"{fits['Logit'].params['y1:x']:.3f}***" in text
    assert "[{:.3f}, {:.3f}]".format(*fits["Logit"].ratios().loc["high:x", ["lower", "upper"]]) in text


def test_stars_come_only_on_request(fits):
    assert starred_numbers(cm.compare(fits)) == []
    assert cm.compare(fits, stars=[0.1]).notes[-1] == "* p < 0.1."
    with pytest.raises(cm.InputError, match="threshold"):
        cm.compare(fits, stars="yes")
    options = {"sections": ["coefficients"], "reps": 0}
    assert starred_numbers(oecd().report(**options).tables["coefficients"]) == []
    assert "5.875*" in starred_numbers(oecd().report(stars=True, **options).tables["coefficients"])
    both = cm.report([oecd(), oecd()], stars=True, sections=["data"], reps=0)
    assert "5.875*" in starred_numbers(both.tables["comparison"])
