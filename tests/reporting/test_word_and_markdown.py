import re
import zipfile
from xml.etree import ElementTree

import pandas as pd
import pytest
from reporting.fitted import oecd
from reporting.readers import found, markdown_page, part, text_of, values, word_rows
from reporting.samples import AWKWARD, FOREIGN, LONG, blocks, coefficients, figure, side_by_side, wide

from copmodels.reporting.document import Report, Table
from copmodels.reporting.document.blocks import Code, Equations, Facts, Notice, Paragraph, Section

MARKUP = [
    *("# a #", "- a", "+ a", "1. a", "2) a", "> a", "---", "===", "a | b", "a \\| b", "a\\", "```", "`a`"),
    *("*a* **b**", "_a_ __b__ c_d", "~~a~~", "[a](b)", "![a](b)", "[a]: b", "<i>a</i>", "<!-- a -->"),
    *("&amp; &#35;", "{{ 7 * 7 }}", "]]></w:t>", AWKWARD, FOREIGN, "שלום مرحبا"),
]
CONTROLS = "a\x00b\x07c\x0bd\r\ne\tf\uffff"


@pytest.fixture(scope="module")
def report():
    return Report(f"On {FOREIGN}", [*blocks(), Section("Figures", [figure()])])


@pytest.fixture(scope="module")
def word(report, tmp_path_factory):
    return report.save(tmp_path_factory.mktemp("word") / "report.docx")


def everywhere(text):
    """Return a report with `text` wherever text can go."""
    frame = pd.DataFrame({text: [text]}, pd.MultiIndex.from_tuples([(text, text)]))
    inside = [Paragraph(text), Notice(text), Facts({text: text}, text), Table(frame, text, [text])]
    return Report(text, [Section(text, [*inside, Equations([Equations.name(text)])])])


def paragraphs(path, style):
    every = found(part(path), ".//w:p")
    return [text_of(paragraph) for paragraph in every if values(paragraph, "w:pPr/w:pStyle") == [style]]


def test_word_tables_repeat_their_headers_and_line_up_their_decimals(word):
    first, _, _, spanned, *_ = found(part(word), ".//w:tbl")
    assert word_rows(first)[:3] == [
        ["", "Estimate", "Std. error", "Statistic", "p-value", "Lower", "Upper"],
        ["water (logit)"],
        ["Intercept", "2.518", "0.310", "8.124", "<0.001", "1.898", "3.138"],
    ]
    for table, headers in ((first, 1), (spanned, 2)):
        repeats = [bool(found(row, "w:trPr/w:tblHeader")) for row in found(table, "w:tr")]
        assert repeats == [True] * headers + [False] * (len(repeats) - headers)
    estimates = [found(row, "w:tc")[1] for row in found(first, "w:tr")[1:] if len(found(row, "w:tc")) > 1]
    assert [values(cell, ".//w:tab") for cell in estimates] == [["decimal"]] * 4
    assert len({values(cell, ".//w:tab", "pos")[0] for cell in estimates}) == 1


def test_word_tables_fill_their_grids_within_the_margins_and_lose_no_number(word):
    body = part(word)
    [page], [left], [right] = (
        map(int, values(body, f".//w:{tag}", side))
        for tag, side in (("pgSz", "w"), ("pgMar", "left"), ("pgMar", "right"))
    )
    for table in found(body, ".//w:tbl"):
        widths = list(map(int, values(table, ".//w:gridCol", "w")))
        assert sum(widths) <= page - left - right + len(widths)  # Each is rounded.
        for row in found(table, "w:tr"):
            spans = [int((values(cell, ".//w:gridSpan") or [1])[0]) for cell in found(row, "w:tc")]
            assert sum(spans) == len(widths)
    assert all(f"{abs(value):.3f}" in text_of(body) for value in wide().frame.to_numpy().ravel())


def test_word_captions_are_counted_by_fields_and_every_reference_has_its_target(word):
    body = part(word)
    codes = [code.text.split() for code in found(body, ".//w:instrText")]
    assert [code[1] for code in codes if code[0] == "SEQ"] == ["Table"] * 5 + ["Figure"]
    targets = values(body, ".//w:bookmarkStart", "name")
    assert len(set(targets)) == len(targets) == 12
    assert {code[1] for code in codes if code[0] == "REF"} == set(targets)
    assert paragraphs(word, "Caption")[2:5] == [
        f"Table 3. {AWKWARD}",
        "Table 4. Wide",
        "Table 4. Wide (continued)",
    ]
    assert paragraphs(word, "Contents2")[0] == "3.1Short tablesTable 1, Table 2, Table 3, Table 4"
    assert paragraphs(word, "Heading1")[0] == "Summary"
    defined = values(part(word, "word/styles.xml"), "w:style", "styleId")
    assert {name for tag in ("p", "r", "tbl") for name in values(body, f".//w:{tag}Style")} <= set(defined)


def test_word_equations_are_its_own_mathematics(word):
    first, second, *others = found(part(word), ".//m:oMath")
    assert text_of(first) == "water∼Normal(μ1,σ2)"
    assert [[text_of(side) for side in found(first, f"m:{tag}/*")] for tag in ("sSub", "sSup")] == [
        ["μ", "1"],
        ["σ", "2"],
    ]
    assert AWKWARD in [text_of(run) for run in found(second, "m:r") if found(run, "m:rPr/m:nor")]
    assert text_of(found(second, "m:r")[-1]) == "0.5"
    assert LONG * 2 in "".join(map(text_of, others))
    assert max(len(text_of(line)) for line in others) < 80


def test_word_figures_have_images_and_alt_text(word):
    [picture] = found(part(word), ".//wp:docPr")
    assert picture.get("descr") == f"A line, {AWKWARD}"
    assert paragraphs(word, "FigureCaption") == [f"Figure 1. {AWKWARD}"]
    with zipfile.ZipFile(word) as package:
        [image] = [name for name in package.namelist() if name.startswith("word/media/")]
        assert package.read(image).startswith(b"\x89PNG")
        assert b"python-docx" not in package.read("docProps/core.xml")


def test_any_text_stays_text_in_word(tmp_path):
    cases = {text: text for text in MARKUP} | {CONTROLS: "abc d e f"}
    sections = [everywhere(text).blocks[0] for text in cases]
    path = Report(CONTROLS * 50 + "\ud800", sections).save(tmp_path / "any.docx")
    runs = [text_of(run) for tag in "wm" for run in found(part(path), f".//{tag}:r")]
    assert {shown: runs.count(shown) for shown in cases.values()} == dict.fromkeys(cases.values(), 14)


@pytest.mark.parametrize(("text", "shown"), [*zip(MARKUP, MARKUP), (CONTROLS, "abc d e f")])
def test_any_text_stays_text_in_markdown(text, shown):
    page = markdown_page(everywhere(text).to_markdown())
    read = [(block.tag, "".join(block.itertext()).strip()) for block in page if block.tag != "table"]
    assert read == [
        ("h1", shown),
        ("h2", f"1 {shown}"),
        ("p", shown),
        ("blockquote", f"Warning. {shown}"),
        ("p", shown),
        ("ul", f"{shown}: {shown}"),
        ("p", f"Table 1. {shown}"),
        ("p", shown),
        ("blockquote", shown),
    ]
    cells = [["".join(cell.itertext()) for cell in row] for row in page.iter("tr")]
    assert cells == [["", shown], [shown, ""], [shown, shown]]


def test_markdown_code_cannot_close_its_own_fence():
    code = "a\n```\n# b"
    assert markdown_page(Report("", [Code(code)]).to_markdown()).find("pre/code").text == code + "\n"


def test_markdown_links_lead_to_its_sections_and_to_figures_beside_it(report, tmp_path):
    path = report.save(tmp_path / "my report (1).md")
    page = markdown_page(path.read_text(encoding="utf-8"))
    links = [link.get("href") for link in page.iter("a") if link.get("href")]
    assert len(links) == 6
    assert set(links) <= {f"#{target.get('id')}" for target in page.iter("a")}
    [image] = page.iter("img")
    assert ElementTree.parse(tmp_path / image.get("src")).getroot().tag.endswith("svg")
    assert [cell.text for cell in page.findall("table")[3].iter("th")][1] == "Model 0: Estimate"
    assert "<var>μ</var><sub>1</sub>" in path.read_text(encoding="utf-8")
    assert not list(markdown_page(report.to_markdown()).iter("img"))


def test_a_control_character_in_a_figure_leaves_its_file_valid(tmp_path):
    Report("R", [figure("a\x07b")]).save(tmp_path / "r.md")
    assert "ab" in ElementTree.parse(tmp_path / "r-figures" / "figure-line.svg").getroot().itertext()


def test_a_table_alone_has_no_number_and_ends_in_a_paragraph(tmp_path):
    path = side_by_side().save(tmp_path / "table.docx")
    assert paragraphs(path, "Caption") == ["Models compared"]
    assert [re.sub(".*}", "", block.tag) for block in part(path)[0]] == ["p", "tbl", "p", "sectPr"]
    rows = word_rows(found(part(path), ".//w:tbl")[0])
    assert rows[2:4] == [["Intercept", "2.500", "12.400"], ["", "(0.250)", "(1.240)"]]


def test_a_folder_of_templates_restyles_word(tmp_path):
    (tmp_path / "word_footer.xml.j2").write_text(
        '{% from "word_parts.xml.j2" import namespaces, run %}'
        "<w:ftr {{ namespaces }}><w:p>{{ run('Draft') }}</w:p></w:ftr>"
    )
    path = Report("R", [coefficients()], templates=tmp_path).save(tmp_path / "r.docx")
    assert text_of(part(path, "word/footer1.xml")) == "Draft"


def test_reports_summaries_and_estimate_tables_of_a_fit_reach_word(tmp_path):
    res = oecd()
    res.report(tmp_path / "report.docx", sections=["specification", "coefficients"], reps=0)
    res.summary().save(tmp_path / "summary.docx")
    res.get_margeff().summary().save(tmp_path / "effects.docx")
    slope, effect = res.params["water:log(lifeexp / 100)"], res.get_margeff()["estimate"].iloc[0]
    for name, number in (
        ("report", f"{slope:.3f}"),
        ("summary", f"{slope:.3f}"),
        ("effects", f"{effect:.4f}"),
    ):
        [table, *_] = found(part(tmp_path / f"{name}.docx"), ".//w:tbl")
        assert number in [row[1] for row in word_rows(table) if len(row) > 1]
