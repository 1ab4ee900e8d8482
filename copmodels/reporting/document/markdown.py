"""GitHub-flavoured Markdown from a document."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from copmodels.reporting.document import equations
from copmodels.reporting.document.blocks import (
    Code,
    Content,
    Equations,
    Facts,
    Figure,
    Notice,
    Paragraph,
    Section,
    Tabular,
)
from copmodels.reporting.document.characters import one_line, writable
from copmodels.reporting.document.figure_files import FigureFiles
from copmodels.reporting.document.grid import Cell, Grid, build_grid
from copmodels.reporting.document.numbers import format_value, with_minus
from copmodels.reporting.document.outline import Entry, contents, flatten, outline
from copmodels.reporting.document.text import display_width, justify

# What is markup anywhere in a line, with what starts a bare link. An underscore inside a word is neither.
_INLINE = re.compile(r"[\\`*\[\]<>|~&$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.I)
_LIST_OR_RULE = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+=]))")


def render(document: Content, beside: Path | None = None) -> str:
    """Return `document` as Markdown. If it is to be saved as `beside`, write its figures next to it."""
    entries, figures = outline(document), FigureFiles(beside, "svg")
    parts = [f"# {_escape(document.title)}"] if document.title else []
    parts.append("\n".join(_contents(contents(entries))))
    for entry in flatten(entries):
        parts += _block(entry, document.digits, figures)
    figures.write(entries)
    return "\n\n".join(filter(None, parts)) + "\n"


def _inline(text: str) -> str:
    return _INLINE.sub(r"\\\g<0>", one_line(text))


def _escape(text: str) -> str:
    """Return `text` as one line of Markdown that shows it literally, even at the start of a block."""
    return _LIST_OR_RULE.sub(r"\1\\", _inline(text).strip())


def _styled(text: str, mark: str) -> str:
    return f"{mark}{escaped}{mark}" if (escaped := _escape(text)) else ""


def _contents(sections: Sequence[Entry]) -> Iterator[str]:
    for entry in flatten(sections):
        if isinstance(entry.block, Section):
            indent = "  " * entry.nested
            yield f"{indent}- [{entry.number} {_escape(entry.block.title)}](#{entry.anchor})"


def _target(entry: Entry) -> str:
    """Return what a link to a numbered block leads to."""
    return f'<a id="{entry.anchor}"></a>' if entry.number else ""


def _caption(entry: Entry, text: str) -> str:
    if not entry.number:
        return _styled(text, "**")
    return f"{_target(entry)}**{entry.label}.** {_escape(text)}"


def _block(entry: Entry, digits: int, figures: FigureFiles) -> list[str]:
    match entry.block:
        case Section(title=title):
            heading = f"{entry.number} {_escape(title)}".strip()
            return [f"{'###' if entry.nested else '##'} {_target(entry)}{heading}"]
        case Tabular(title=title, notes=notes):
            return [_caption(entry, title), _table(build_grid(entry.block, digits)), *map(_escape, notes)]
        case Facts(pairs=pairs, title=title):
            lines = (f"{key}: {format_value(value, None, digits)}" for key, value in pairs.items())
            return [_styled(title, "**"), "\n".join(f"- {_escape(line)}" for line in lines)]
        case Figure(caption=caption, alt=alt):
            address = figures.address(entry)
            return [
                f"![{_escape(alt)}]({address})" if address else _styled(alt, "*"),
                _caption(entry, caption),
            ]
        case Equations(lines=source):
            # Markdown's readers differ in what their mathematics can quote, but all show these few tags.
            lines = (equations.tagged(equations.tokenize(line.strip()), _inline) for line in source)
            return ["<br>\n".join("> " + _LIST_OR_RULE.sub(r"\1\\", line) for line in lines)]
        case Code(text=text):
            code = writable(text)
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
            return [f"{fence}\n{code}\n{fence}"]
        case Notice(text=text):
            return [f"> **Warning.** {_escape(text)}"]
        case Paragraph(text=text):
            return [_escape(text)]


def _cell(cell: Cell) -> str:
    return _inline(with_minus(cell.text) if cell.is_number else cell.text).strip()


def _table(grid: Grid) -> str:
    """Return a pipe table. It has no merged cells, so each header repeats the one that spans it."""
    rows = [[_inline(": ".join(filter(None, [c.spanner, c.header]))) for c in grid.columns]]
    for group in grid.groups:
        if group.title:
            rows.append([_styled(group.title, "**"), *[""] * (len(grid.columns) - 1)])
        rows += [list(map(_cell, row.cells)) for row in group.rows]
    widths = [max(3, *map(display_width, texts)) for texts in zip(*rows)]
    flush_right = [column.numeric for column in grid.columns]
    rule = ["-" * (size - 1) + (":" if right else "-") for size, right in zip(widths, flush_right)]
    lines = (" | ".join(map(justify, row, widths, flush_right)) for row in [rows[0], rule, *rows[1:]])
    return "\n".join(f"| {line} |" for line in lines)
