"""Finding the templates, and the Jinja environment that HTML, LaTeX and Word share."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import jinja2

from copmodels.reporting.document.blocks import Content
from copmodels.reporting.document.numbers import format_value
from copmodels.reporting.document.outline import Entry, contents

_PACKAGE = Path(__file__).parents[2]
# A checkout keeps the templates beside the package, and an installation inside it.
_SHIPPED = next(path for path in (_PACKAGE / "templates", _PACKAGE.parent / "templates") if path.is_dir())


def new_environment(templates: Path | None, **options: Any) -> jinja2.Environment:
    """Return an environment that looks in `templates` before the shipped folder."""
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader([templates, _SHIPPED] if templates else [_SHIPPED]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        **options,
    )


def render_template(
    make_environment: Callable[[Path | None], jinja2.Environment],
    name: str,
    document: Content,
    entries: list[Entry],
    **context: object,
) -> str:
    """Fill the template `name` with what every output needs of `document`, and with `context`."""
    if document.templates is None:
        environment = _shipped_environment(make_environment)
    else:
        environment = make_environment(Path(document.templates).expanduser())
    return environment.get_template(name).render(
        title=document.title,
        entries=entries,
        contents=contents(entries),
        value_text=partial(format_value, digits=document.digits),
        **context,
    )


@cache
def _shipped_environment(make: Callable[[Path | None], jinja2.Environment]) -> jinja2.Environment:
    return make(None)
