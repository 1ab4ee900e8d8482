"""A Word file from a document. The templates write its XML, and python-docx makes the package."""

import io
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import docx
import jinja2
from docx.document import Document
from docx.oxml import parse_xml
from docx.oxml.ns import qn
from docx.oxml.xmlchemy import BaseOxmlElement
from docx.shared import Pt
from markupsafe import Markup

from copmodels.reporting.document import word_math
from copmodels.reporting.document.blocks import Content, Figure
from copmodels.reporting.document.characters import one_line, writable
from copmodels.reporting.document.numbers import with_minus
from copmodels.reporting.document.outline import Entry, flatten, outline
from copmodels.reporting.document.panels import Panel, Setting, fitted_panels, serif_width
from copmodels.reporting.document.templating import new_environment, render_template
from copmodels.reporting.document.text import display_width

# In points. The line is that of the A4 page in the templates, and of US Letter with margins of an inch.
_LINE, _TALLEST_FIGURE = 468, 600
_LONGEST_PROPERTY = 255
# Parts of python-docx's blank file that describe its own styles and looks.
_STALE_PARTS = ("stylesWithEffects", "thumbnail")


def _width(text: str) -> float:
    return sum(2.0 if display_width(character) == 2 else serif_width(character) for character in text)


# The digits of Times are half an em wide. The rest is room for a font that stands in for it.
_SETTING = Setting(_LINE - 10, 1.0, {9: 5.0, 8: 4.45}, _width)


def write(content: Content, path: Path) -> None:
    """Write `content` to `path`."""
    document, entries = docx.Document(), outline(content)
    places = {entry.anchor: place for place, entry in enumerate(flatten(entries), start=1)}
    render = partial(
        render_template,
        _environment,
        document=content,
        entries=entries,
        panels_of=partial(fitted_panels, digits=content.digits, setting=_SETTING),
        picture_of=partial(_picture, document),
        place_of=lambda entry: places[entry.anchor],
        last_place=sum(1 for _ in flatten(entries)),
    )
    _fill(document.styles.element, render("word_styles.xml.j2"))
    _fill(document.part.numbering_part.element, render("word_numbering.xml.j2"))
    _fill(document.element.body, render("word_body.xml.j2"))
    if content.numbered:
        footer = document.sections[0].footer
        footer.is_linked_to_previous = False
        _fill(footer.part.element, render("word_footer.xml.j2"))
    _describe(document, content.title)
    document.save(str(path))


def _environment(templates: Path | None) -> jinja2.Environment:
    environment = new_environment(
        templates,
        autoescape=True,
        finalize=lambda value: value if isinstance(value, Markup) else writable(value),
    )
    environment.filters.update(
        one_line=one_line,
        number=with_minus,
        twips=lambda points: round(20 * points),
        decimal_stops=_decimal_stops,
        equation_lines=word_math.lines,
        exhibits=_exhibits,
    )
    return environment


def _fill(element: BaseOxmlElement, xml: str) -> None:
    """Replace the children of `element` by those of the root of `xml`."""
    element.clear()
    element.extend(parse_xml(xml))


def _describe(document: Document, title: str) -> None:
    """Replace what the blank file says of itself."""
    properties = document.core_properties
    properties.title, properties.author, properties.comments = one_line(title)[:_LONGEST_PROPERTY], "", ""
    properties.created = properties.modified = datetime.now(UTC)
    for relations in (document.part.rels, document.part.package.rels):
        for key in [key for key, relation in relations.items() if relation.reltype.endswith(_STALE_PARTS)]:
            del relations[key]
    # An older version would open in Word's "Compatibility Mode".
    for version in document.settings.element.xpath("//w:compatSetting[@w:name='compatibilityMode']"):
        version.set(qn("w:val"), "15")


def _picture(document: Document, block: Figure) -> dict[str, object]:
    """Add a figure's image to the package, and return its key and its size on the page."""
    from copmodels.reporting.plotting.style import figure_bytes

    key, _ = document.part.get_or_add_image(io.BytesIO(figure_bytes(block.figure, "png")))
    width, height = block.figure.get_size_inches() * 72
    scale = min(1, _LINE / width, _TALLEST_FIGURE / height)
    return {"key": key, "width": int(Pt(scale * width)), "height": int(Pt(scale * height))}


def _decimal_stops(panel: Panel) -> list[float]:
    """Return where each column's decimal points go, in points from its left, so as to centre its numbers."""
    stops = []
    for position, width in enumerate(panel.widths):
        cells = [row.cells[position] for row in panel.grid.rows]
        halves = [cell.text.partition(".") for cell in cells if cell.value is not None]
        before = max((_width(whole) for whole, _, _ in halves), default=0)
        after = max((_width(point + rest) for _, point, rest in halves), default=0)
        stops.append((width + panel.gap + (before - after) * _SETTING.digit_widths[panel.size]) / 2)
    return stops


def _exhibits(section: Entry) -> list[Entry]:
    """Return a section's own tables, and then its figures."""
    return [entry for kind in ("table", "figure") for entry in section.children if entry.kind == kind]
