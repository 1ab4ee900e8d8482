import numpy as np
import pandas as pd
import pytest
from reporting.readers import sheet_cells
from reporting.samples import FOREIGN, coefficients, side_by_side, wide

from copmodels.reporting.document import Table, workbook

FORMULAS = ["=1+1", "+1", "-1+1", "@SUM(1)", "\t=1", "\r=1", " =1"]


def read_csv(table, folder):
    return pd.read_csv(table.save(folder / "table.csv"))


def test_a_csv_has_one_header_and_every_digit(tmp_path):
    table = coefficients()
    frame = read_csv(table, tmp_path).set_index(["group", "term"]).rename_axis([None, None])
    pd.testing.assert_frame_equal(frame, table.frame, check_exact=True)
    assert list(read_csv(wide(4), tmp_path))[:3] == ["term", "Model 0: estimate", "Model 0: se"]


def test_a_csv_of_models_side_by_side_has_a_row_for_each_estimate(tmp_path):
    frame = read_csv(side_by_side(), tmp_path)
    assert list(frame) == ["column", "group", "term", "estimate", "se", "nobs", "aic", "Errors"]
    assert len(frame) == 5
    assert list(frame.iloc[4]) == ["Independence", "water", "lifeexp", -0.2, 0.02, 41, -190.5, "Hessian"]
    assert list(frame.select_dtypes("number")) == ["estimate", "se", "nobs", "aic"]


def test_a_footer_without_errors_follows_the_rows(tmp_path):
    table = Table(pd.DataFrame({"term": [1.5]}, ["a"]), "T", footer=pd.DataFrame({"term": [7]}, ["n"]))
    assert read_csv(table, tmp_path).to_dict("list") == {"term": ["a", "n"], "term-2": [1.5, 7]}


@pytest.mark.parametrize("text", FORMULAS)
def test_text_is_no_formula_in_a_csv(text, tmp_path):
    frame = pd.DataFrame({text: [text], "x": [-1.5]}, pd.MultiIndex.from_tuples([(text, -0.2)]))
    read = read_csv(Table(frame, "T"), tmp_path)
    assert read.to_dict("list") == {
        "group": [f"'{text}"],
        "term": [-0.2],
        f"'{text}": [f"'{text}"],
        "x": [-1.5],
    }


def test_excel_can_tell_that_a_csv_is_unicode(tmp_path):
    assert read_csv(Table(pd.DataFrame({FOREIGN: [1]}), "T"), tmp_path).to_dict("list") == {FOREIGN: [1]}
    assert (tmp_path / "table.csv").read_bytes().startswith(b"\xef\xbb\xbf")


@pytest.mark.parametrize(
    ("text", "kept"), [*((text, text) for text in [*FORMULAS[:5], "#N/A", "007", FOREIGN]), ("\x00=1", "=1")]
)
def test_text_is_no_formula_in_a_workbook(text, kept, tmp_path):
    frame = pd.DataFrame({(text, text): [text]}, pd.MultiIndex.from_tuples([(text, text)]))
    path = Table(frame, text, [text]).save(tmp_path / "table.xlsx")
    assert [value for value, _ in sheet_cells(path, 1).values()] == [kept] * 7
    assert [value for value, _ in sheet_cells(path, 2).values()][2:] == [f"{kept}: {kept}", *[kept] * 3]


def test_a_workbook_shows_rounded_numbers_with_stars_but_holds_them_whole(tmp_path):
    table = coefficients().with_stars()
    path = table.save(tmp_path / "table.xlsx")
    printed, data = sheet_cells(path, 1), sheet_cells(path, 2)
    assert printed["B4"] == (2.5183, '0.000"***"_0')
    assert printed["E4"] == (1e-9, '[<0.001]"<0.001";General')
    assert printed["C8"][0] == "–"
    assert printed["A9"][0] == table.notes[0]
    assert [data[f"{column}2"][0] for column in "AB"] == ["water (logit)", "Intercept"]
    assert [data[f"{column}2"][0] for column in "CDEFGH"] == pytest.approx(
        list(table.frame.iloc[0]), rel=1e-15
    )
    assert "D5" not in data
    assert sheet_cells(side_by_side().save(path), 1)["B5"] == (0.25, '"("0.000")"')


def test_a_workbook_has_words_for_infinity(tmp_path):
    path = Table(pd.DataFrame({"df": [np.inf, -np.inf]}), "T").save(tmp_path / "table.xlsx")
    assert [value for value, _ in sheet_cells(path, 2).values()] == ["df", "∞", "-∞"]


def test_a_failed_workbook_leaves_the_old_one_whole(tmp_path, monkeypatch):
    def full_disk(book, path):
        path.write_bytes(b"half")
        raise OSError("No space left")

    path = coefficients().save(tmp_path / "table.xlsx")
    before = path.read_bytes()
    monkeypatch.setattr(workbook.Workbook, "save", full_disk)
    with pytest.raises(OSError, match="No space"):
        side_by_side().save(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [before]
