"""HTML from a document."""

import base64
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import jinja2
from markupsafe import Markup, escape

from copmodels.reporting.document import equations
from copmodels.reporting.document.blocks import Content, Figure
from copmodels.reporting.document.grid import LONG_WORD, build_grid
from copmodels.reporting.document.numbers import with_minus
from copmodels.reporting.document.outline import outline
from copmodels.reporting.document.templating import new_environment, render_template

_PIXELS_PER_INCH = 112  # At which a figure's type is about the size of a table's.


def render(document: Content, page: bool) -> str:
    """Return `document` as a whole page, or as a fragment whose styles touch nothing around it."""
    return render_template(
        _environment,
        "page.html.j2" if page else "fragment.html.j2",
        document,
        outline(document),
        compact=not document.numbered,
        grid_of=partial(build_grid, digits=document.digits),
    )


def _environment(templates: Path | None) -> jinja2.Environment:
    environment = new_environment(templates, autoescape=True)
    environment.filters.update(
        equation=equations.parse, terms=equations.terms, math=_math, image=_image, length_class=_length_class
    )
    environment.filters["breakable"] = _breakable
    environment.filters["number"] = with_minus
    return environment


def _length_class(text: str) -> str:
    """Name the style that keeps a short label on one line, or lets a long word break anywhere."""
    if len(text) <= LONG_WORD:
        return "short" if " " in text else "word"
    return "unbroken" if max(map(len, text.split()), default=0) > LONG_WORD else "long"


def _breakable(text: str) -> Markup:
    """Offer a long name places to break, after its underscores and colons."""
    parts = re.split(r"(?<=\w[_:])(?=\w)", text) if _length_class(text) == "unbroken" else [text]
    return Markup("<wbr>").join(parts)


def _math(tokens: Sequence[equations.Token]) -> Markup:
    return Markup(equations.tagged(tokens, escape))


def _image(block: Figure) -> dict[str, object]:
    """Return the attributes of an image. As an image, an SVG keeps its ids and styles to itself."""
    from copmodels.reporting.plotting.style import figure_bytes

    svg = re.sub(rb">\n +<", b"><", figure_bytes(block.figure, "svg"))
    width, height = (round(inches * _PIXELS_PER_INCH) for inches in block.figure.get_size_inches())
    source = "data:image/svg+xml;base64," + base64.b64encode(svg).decode()
    return {"width": width, "height": height, "src": source}
