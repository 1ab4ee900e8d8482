import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from reporting.samples import AWKWARD, blocks, coefficients, side_by_side, wide

from copmodels.errors import InputError
from copmodels.reporting.document import Report, Summary, Table
from copmodels.reporting.document.blocks import Equations, Facts, Paragraph, Section
from copmodels.reporting.document.numbers import format_value
from copmodels.reporting.document.text import display_width


@pytest.mark.parametrize(
    ("value", "kind", "expected"),
    [
        (-12.34567, None, "-12.346"),
        (-0.0, None, "0.000"),
        (0.001234, None, "0.0012"),
        (-1.234e-7, None, "-1.23e-07"),
        (-123456.789, None, "-123456.789"),
        (1.234e12, None, "1.23e+12"),
        (np.nan, None, "–"),
        (pd.NA, "integer", "–"),
        (-np.inf, "integer", "-∞"),
        (0.00096, "pvalue", "<0.001"),
        (0.001, "pvalue", "0.001"),
        (0.9512, "percent", "95.1%"),
        (np.int64(2020), None, "2020"),
        (100000.0, "integer", "100,000"),
        (0.5, "text", "0.5"),
        (np.True_, None, "yes"),
    ],
)
def test_values_are_formatted(value, kind, expected):
    assert format_value(value, kind) == expected


def test_decimal_points_line_up_and_standard_keys_get_headers():
    lines = coefficients().to_text().splitlines()
    rows = [line for line in lines if line.startswith(("  Intercept", "  log"))]
    assert len(rows) == 4
    assert len({row.index(".") for row in rows}) == 1
    assert "Std. error" in lines[2]
    assert "<0.001" in rows[0]
    assert "water (logit)" in lines


def test_a_range_index_is_hidden_and_headers_can_be_replaced():
    frame = pd.DataFrame({"se": [0.5], "n": [7]})
    lines = Table(frame, "T", headers={"se": "Spread"}).to_text().splitlines()
    assert [lines[2].split(), lines[4].split()] == [["Spread", "n"], ["0.500", "7"]]


def test_models_side_by_side():
    rows = [line.split() for line in side_by_side().to_text().splitlines()]
    first = rows.index(["Intercept", "2.500", "12.400"])
    assert rows[first + 1] == ["(0.250)", "(1.240)"]
    assert ["Intercept", "0.400"] in rows
    assert ["Observations", "41", "41"] in rows
    frame = side_by_side().to_frame()
    assert list(frame["Gumbel"]) == [2.5, 0.25, -0.25, 0.025, 0.4, 0.04, 41, -210.25, "robust"]
    assert frame.index[3] == ("water", "lifeexp", "se")


def test_text_stays_within_a_hundred_columns_and_loses_no_number():
    text = repr(Summary("Fit", blocks()))
    assert max(map(display_width, text.splitlines())) <= 100
    assert all(f"{value:.3f}" in text for value in wide().frame.to_numpy().ravel())
    assert AWKWARD in text


def test_a_panel_leaves_out_the_rows_whose_values_are_all_in_others():
    frame = pd.DataFrame(np.diag(np.arange(1e6, 1e6 + 12)), [f"term{i}_" for i in range(12)]).replace(
        0, np.nan
    )
    text = Table(frame, "T", errors=frame).to_text()
    assert [text.count(term) for term in frame.index] == [1] * 12
    assert all(f"({value:.3f})" in text for value in np.diag(frame))


def test_rows_without_labels_are_numbered_in_each_panel():
    lines = Table(wide().frame.reset_index(drop=True), "T").to_text().splitlines()
    panels = sum("Estimate" in line for line in lines)
    assert panels > 1
    assert [line[0] for line in lines if line[0].isdigit()] == ["1", "2", "3"] * panels


def test_facts_stand_in_two_columns():
    lines = str(Summary("Fit", [Facts({"Rows": 41, "AIC": -1.23456, "Copula": "Gumbel"})])).splitlines()
    assert [line.split() for line in lines[2:4]] == [["Rows:", "41", "Copula:", "Gumbel"], ["AIC:", "-1.235"]]


def test_names_in_equations_are_not_notation():
    name = Equations.name("a_1 = `b`^2")
    report = Report("", [Equations([f"{name} ~ N(μ_1, σ^2)"])])
    assert report.to_text().strip() == "a_1 = `b`^2 ~ N(μ₁, σ²)"
    assert '"left">a_1 = `b`^2<' in report.to_html()
    assert "<var>μ</var><sub>1</sub>" in report.to_html()


def test_tables_are_found_by_name_and_keep_the_digits_of_the_report():
    report = Report("R", [coefficients(), Section("S", [coefficients(), wide()])], digits=2)
    assert list(report.tables) == ["coef", "coef-2", "Wide"]
    assert "-13.20 " in report.tables["coef"].to_text()
    assert [table.title for table in Summary("S", report.blocks).tables][1:] == ["Coefficients", "Wide"]


@pytest.mark.parametrize("frame", [pd.DataFrame(), pd.DataFrame(columns=["a"]), pd.DataFrame(index=["a"])])
def test_empty_tables_keep_their_title(frame):
    table = Table(frame, "Nothing")
    assert all("Nothing" in output for output in (table.to_text(), table.to_html(), table.to_latex()))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Table(pd.DataFrame(), "T", formats={"a": "percnt"}), "'percent'"),
        (lambda: Report("R", [], digits=-1), "digits"),
        (lambda: Report("R", ["text"]), "not a block"),
        (lambda: Report("R", [], templates="no such folder"), "folder"),
        (lambda: Report("R", []).save("report.pdf"), ".docx, .html, .md, .tex or .txt"),
        (lambda: Summary("S", []).save("summary.csv"), "one table"),
        (lambda: coefficients().save("table.xls"), ".csv or .xlsx"),
        (lambda: coefficients().with_stars([5, 1]), "between 0 and 1"),
        (lambda: coefficients().with_stars([]), "thresholds"),
        (lambda: Section("a", [Section("b", [Section("c", [])])]), "nest once"),
    ],
)
def test_bad_input_is_explained(build, message):
    with pytest.raises(InputError, match=message):
        build()


def test_a_folder_of_templates_overrides_only_its_own_files(tmp_path):
    (tmp_path / "page.css").write_text("body { color: teal }")
    page = Report("R", [Paragraph("Hello")], templates=tmp_path).to_html()
    assert "color: teal" in page
    assert "<p>Hello</p>" in page
    assert "teal" not in Report("R", []).to_html()


def test_text_needs_neither_matplotlib_nor_jinja():
    script = (
        "import sys, pandas; from copmodels.reporting.document import Summary, Table;"
        "str(Summary('S', [Table(pandas.DataFrame({'a': [1]}), 'T')]));"
        "assert not {'matplotlib', 'jinja2', 'pylatexenc', 'docx', 'openpyxl'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
