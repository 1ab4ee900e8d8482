import html
import re

import pandas as pd
import pytest
from pylatexenc.latexencode import get_builtin_uni2latex_dict
from reporting.programs import check_in_browser, compile_latex, find_program
from reporting.samples import ACCENTED, AWKWARD, FOREIGN, blocks, coefficients, figure, side_by_side, wide

from copmodels.reporting.document import Report, Summary, Table
from copmodels.reporting.document.blocks import Paragraph


@pytest.fixture(scope="module")
def report():
    return Report(f"Report on {AWKWARD} {FOREIGN}", [*blocks(), figure(f"Drawn {AWKWARD}")])


def test_the_page_works_offline_on_a_phone_and_shows_text_literally(report, tmp_path):
    text = check_in_browser(report.save(tmp_path / "report.html"))
    for expected in (
        f"rests on {AWKWARD}.",
        f"Table 3. {AWKWARD}",
        f"Figure 1. {AWKWARD}",
        ACCENTED,
        FOREIGN,
    ):
        assert expected in text
    assert f"β1 {AWKWARD}" in text
    assert '<b>&"c"' not in report.to_html()


def test_the_latex_compiles_within_its_margins_and_shows_text_literally(report, tmp_path):
    text = " ".join(compile_latex(report.save(tmp_path / "my report (é), v1.2 & co.tex")).split())
    for expected in ("rests on", "Table 3.", "Figure 1.", "Drawn", "Specification of"):
        assert f"{expected} {AWKWARD}" in text
    for expected in (
        "Côte α--β",
        "[U+6C34]",
        "*star",
        "Tall (continued)",
        "Wide (continued)",
        "Table 5. Tall",
    ):
        assert expected in text
    assert all(f"{abs(value):.3f}" in text for value in wide().frame.to_numpy().ravel())


def test_every_character_compiles(tmp_path):
    known = " ".join(map(chr, [*range(0x250), *get_builtin_uni2latex_dict()]))
    report = Report(known[-40:], [Paragraph(known), Paragraph("Vie\u0323\u0302t e\u0301")])
    assert "é" in compile_latex(report.save(tmp_path / "all.tex"))


def test_fragments_fit_a_plain_article(tmp_path):
    parts = [coefficients(), side_by_side(), wide(rows=12), Summary("Fit", [*blocks(), figure()])]
    packages = re.findall(r"\\usepackage\S+\}", parts[0].to_latex().splitlines()[0])
    preamble = r"\documentclass{article}\usepackage{lmodern}\sloppy" + "".join(packages)
    body = "\\clearpage\n".join(part.to_latex() for part in parts)
    (tmp_path / "paper.tex").write_text(f"{preamble}\\begin{{document}}\n{body}\\end{{document}}")
    text = compile_latex(tmp_path / "paper.tex")
    assert "Table 2: Models compared" in text
    assert f"A line, {AWKWARD}" in text


def test_html_tables_are_semantic_and_their_styles_scoped():
    fragment = coefficients()._repr_html_()
    for part in (
        "<caption>Coefficients",
        'scope="col"',
        'scope="row"',
        'scope="rowgroup"',
        html.escape("<0.001"),
    ):
        assert part in fragment
    styles = re.sub(r"/\*.*?\*/|@media[^{]*\{", "", re.search("<style>(.*)</style>", fragment, re.S)[1])
    selectors = [part for rule in re.findall(r"([^{}]+)\{", styles) for part in rule.split(",")]
    assert all(selector.strip().startswith(".copmodels") for selector in selectors)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_same_report_gives_the_same_bytes(tmp_path, monkeypatch):
    for folder, epoch in (("first", "0"), ("second", "1000000000")):
        monkeypatch.setenv("SOURCE_DATE_EPOCH", epoch)
        (tmp_path / folder).mkdir()
        report = Report("R", [coefficients(), figure()])
        for suffix in ("html", "md", "tex", "txt")[:: 1 if folder == "first" else -1]:
            report.save(tmp_path / folder / f"r.{suffix}")
    assert len(contents(tmp_path / "first")) == 6
    assert contents(tmp_path / "first") == contents(tmp_path / "second")


@pytest.mark.parametrize("name", ["r.docx", "r.html", "r.md", "r.tex"])
def test_a_failed_export_leaves_the_old_files_whole(tmp_path, name):
    Report("Old", [figure("old"), figure("old")]).save(tmp_path / name)
    before = contents(tmp_path)
    broken = figure()
    broken.figure.text(0, 0, r"$\nonsense$", parse_math=True)
    with pytest.raises(ValueError, match="nonsense"):
        Report("New", [figure("new"), broken]).save(tmp_path / name)
    assert contents(tmp_path) == before


def test_figure_folders_keep_other_files_and_are_not_shared(tmp_path):
    (tmp_path / "a-b-figures").mkdir()
    (tmp_path / "a-b-figures" / "mine.pdf").write_text("mine")
    report = Report("R", [figure()])
    for name in ("a-b.tex", "a b.tex", "a%b.tex"):
        report.save(tmp_path / name)
    assert (tmp_path / "a-b-figures" / "mine.pdf").read_text() == "mine"
    assert len(list(tmp_path.glob("*/figure-line.pdf"))) == 3


def test_the_checks_notice_faults(tmp_path):
    (tmp_path / "wide.html").write_text('<!DOCTYPE html><div style="width: 900px">wide</div>')
    with pytest.raises(AssertionError, match="sideways"):
        check_in_browser(tmp_path / "wide.html")
    source = Report("R", [Table(pd.DataFrame({"a": [1]}), "T")]).to_latex()
    (tmp_path / "wide.tex").write_text(source.replace(r"\end{document}", r"\rule{30cm}{1pt}\end{document}"))
    with pytest.raises(AssertionError, match="Overfull"):
        compile_latex(tmp_path / "wide.tex")


@pytest.mark.parametrize(("required", "outcome"), [("", pytest.skip.Exception), ("1", pytest.fail.Exception)])
def test_an_absent_program_skips_unless_it_is_required(monkeypatch, tmp_path, required, outcome):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("COPMODELS_REQUIRE_PROGRAMS", required)
    with pytest.raises(outcome, match="pdflatex is not installed"):
        find_program("pdflatex")
