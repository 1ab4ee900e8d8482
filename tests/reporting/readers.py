"""Saved files read back without the libraries that wrote them."""

import re
import zipfile
from xml.etree import ElementTree

from markdown_it import MarkdownIt

NAMES = {
    "w": "http://schemas.openxmlformats.org/wordprocessingml/2006/main",
    "m": "http://schemas.openxmlformats.org/officeDocument/2006/math",
    "wp": "http://schemas.openxmlformats.org/drawingml/2006/wordprocessingDrawing",
    "x": "http://schemas.openxmlformats.org/spreadsheetml/2006/main",
}


def part(path, name="word/document.xml"):
    with zipfile.ZipFile(path) as package:
        return ElementTree.fromstring(package.read(name))


def found(element, path):
    return element.findall(path, NAMES)


def values(element, path, attribute="val"):
    return [match.get(f"{{{NAMES['w']}}}{attribute}") for match in found(element, path)]


def text_of(element):
    """Return the words and mathematics of a piece of a Word file."""
    return "".join(node.text or "" for node in element.iter() if node.tag.endswith("}t"))


def word_rows(table):
    return [[text_of(cell) for cell in found(row, "w:tc")] for row in found(table, "w:tr")]


def sheet_cells(path, number):
    """Return each filled cell of a sheet by address, as its value and its number format. Formulas fail."""
    sheet, styles = part(path, f"xl/worksheets/sheet{number}.xml"), part(path, "xl/styles.xml")
    assert not found(sheet, ".//x:f")
    codes = {code.get("numFmtId"): code.get("formatCode") for code in found(styles, ".//x:numFmt")}
    formats = [codes.get(style.get("numFmtId")) for style in found(styles, "x:cellXfs/x:xf")]
    with zipfile.ZipFile(path) as package:
        is_shared = "xl/sharedStrings.xml" in package.namelist()
    strings = ["".join(item.itertext()) for item in part(path, "xl/sharedStrings.xml")] if is_shared else []
    read = {"n": float, "s": lambda key: strings[int(key)], "inlineStr": str}
    return {
        cell.get("r"): (read[cell.get("t", "n")](content), formats[int(cell.get("s", 0))])
        for cell in found(sheet, ".//x:c")
        if (content := "".join(cell.itertext()))
    }


def markdown_page(source):
    """Return Markdown as the tree of HTML that it stands for."""
    page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(source)
    return ElementTree.fromstring(f"<body>{re.sub('<br>', '<br/>', page)}</body>")
