"""Plain text from a document."""

import textwrap
from collections.abc import Iterator, Sequence
from itertools import zip_longest

import wcwidth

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
from copmodels.reporting.document.grid import INDENT, Grid, build_grid, fit
from copmodels.reporting.document.numbers import format_value
from copmodels.reporting.document.outline import Entry, flatten, outline

MAX_WIDTH = 100
USUAL_WIDTH = 78
GAP = 2
_SCRIPTS = {
    "sub": ("_", str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")),
    "sup": ("^", str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")),
}


def render(document: Content) -> str:
    """Return `document` as text."""
    entries = list(flatten(outline(document)))
    panels = {
        entry.anchor: fit(build_grid(entry.block, document.digits), MAX_WIDTH, GAP, display_width)
        for entry in entries
        if isinstance(entry.block, Tabular)
    }
    width = max([USUAL_WIDTH, *(int(panel.width(GAP)) for table in panels.values() for panel in table)])
    parts = [_block(entry, panels.get(entry.anchor, []), width, document) for entry in entries]
    lines = [line for part in parts for line in ["", *part]][1:]
    if document.title:
        lines = [*(_centre(line, width) for line in _wrap(document.title, width)), "=" * width, *lines]
        if _is_boxed(document):
            lines += [] if lines[-1] == "-" * width else ["=" * width]
    return "\n".join(line.rstrip() for line in lines)


def display_width(text: str) -> int:
    """Return the columns that `text` takes in a terminal: two for a wide character, none for an accent."""
    return len(text) if text.isascii() else wcwidth.width(text)


def _is_boxed(document: Content) -> bool:
    """Tell whether all rules share one width, as in the summaries of statsmodels."""
    return bool(document.title) and not document.numbered


def _block(entry: Entry, panels: list[Grid], width: int, document: Content) -> list[str]:
    match entry.block:
        case Section(title=title):
            lines = _wrap(f"{entry.number} {title}".strip(), width)
            return [*lines, ("-" if entry.nested else "=") * max(map(display_width, lines))]
        case Tabular(title=title, notes=notes):
            caption = f"{entry.label}. {title}" if entry.number else title
            lines = _wrap(caption, width) if caption else []
            for panel in panels:
                natural = min(int(panel.width(2 * GAP)), width)
                lines += _panel(panel, width if _is_boxed(document) else natural)
            return lines + [line for note in notes for line in _wrap(note, width)]
        case Facts(pairs=pairs, title=title):
            formatted = [
                (f"{key}:", format_value(value, None, document.digits)) for key, value in pairs.items()
            ]
            return (_wrap(title, width) if title else []) + _facts(formatted, width)
        case Figure(caption=caption, alt=alt):
            return _wrap(f"{entry.label}. {caption} [{alt}]", width)
        case Equations(lines=source):
            return _equations([equations.parse(line) for line in source], width)
        case Code(text=text):
            return ["    " + part for line in text.splitlines() for part in _wrap(line, width - 4)]
        case Notice(text=text):
            return _wrap(f"Warning: {text}", width)
        case Paragraph(text=text):
            return _wrap(text, width)


def _wrap(text: str, width: int) -> list[str]:
    # textwrap counts characters. Allow for those that take no room, then narrow it until wide ones fit.
    for count in range(width + max(len(text) - display_width(text), 0), 0, -1):
        lines = textwrap.wrap(text, count, break_on_hyphens=False) or [""]
        if max(map(display_width, lines)) <= width:
            break
    return lines


def _centre(text: str, width: int) -> str:
    return text.center(width + len(text) - display_width(text))


def justify(text: str, width: int, right: bool = False) -> str:
    """Return `text` with spaces after it, or before it, to fill `width` columns."""
    space = " " * (width - display_width(text))
    return space + text if right else text + space


def _panel(grid: Grid, width: int) -> Iterator[str]:
    widths = [int(column.width) for column in grid.columns]
    # Spread the columns over the width; the first takes what does not divide.
    spare = width - int(grid.width(GAP))
    gap = GAP + min(spare // max(len(widths) - 1, 1), 4)
    widths[0] += width - int(grid.width(gap))

    def lines(stacks: Sequence[list[str]]) -> Iterator[str]:
        for texts in zip_longest(*stacks, fillvalue=""):
            yield (" " * gap).join(map(justify, texts, widths, [c.numeric for c in grid.columns]))

    yield "-" * width
    if grid.spanners:
        spans = [(title, sum(widths[i] + gap for i in run) - gap) for title, run in grid.spanners]
        for titles in zip_longest(*(_wrap(title, span) for title, span in spans), fillvalue=""):
            yield (" " * gap).join(_centre(title, span) for title, (_, span) in zip(titles, spans))
        yield (" " * gap).join(("-" if title else " ") * span for title, span in spans)
    headers = [_wrap(column.header, size) for column, size in zip(grid.columns, widths)]
    yield from lines([[""] * (max(map(len, headers)) - len(header)) + header for header in headers])
    yield "-" * width
    for group in grid.groups:
        if group.ruled:
            yield "-" * width
        if group.title:
            yield from _wrap(group.title, width)
        indent = " " * INDENT if group.title else ""
        for row in group.rows:
            stacks = [
                [cell.text + " " * len(cell.pad)] if cell.is_number else _wrap(cell.text, size)
                for cell, size in zip(row.cells, widths)
            ]
            if indent:
                stacks[0] = [indent + line for line in _wrap(row.cells[0].text, widths[0] - INDENT)]
            yield from lines(stacks)
    yield "-" * width


def _facts(pairs: list[tuple[str, str]], width: int) -> list[str]:
    """Set short pairs in two columns, under the pairs that need a whole line."""
    half = (width - 4) // 2
    short = [(key, value) for key, value in pairs if display_width(key + value) < half]
    long = [pair for pair in pairs if pair not in short]
    margin = min(max((display_width(key) for key, _ in long), default=0), half)
    lines = [
        f"{justify(left, margin)} {right}"
        for key, value in long
        for left, right in zip_longest(_wrap(key, margin), _wrap(value, width - margin - 1), fillvalue="")
    ]
    cells = [key + justify(value, half - display_width(key), right=True) for key, value in short]
    rows = (len(cells) + 1) // 2
    columns = zip_longest(cells[:rows], cells[rows:], fillvalue="")
    return lines + [justify(left, width - half) + right for left, right in columns]


def _equations(lines: list[equations.Line], width: int) -> list[str]:
    lefts = [_math(line.left) for line in lines]
    margin = min(max(map(display_width, lefts), default=0), width // 3) + 4
    output = []
    for left, line in zip(lefts, lines):
        rights: list[str] = []
        for term in map(_math, equations.terms(line.right)):
            if rights and display_width(f"{rights[-1]} {term}") <= width - margin - 3:
                rights[-1] += " " + term
            else:
                rights += _wrap(term, width - margin - 3)
        *above, last = _wrap(left, width - 4)
        if display_width(last) > margin:
            above, last = [*above, last], ""
        output += ["    " + part for part in above]
        output.append(f"{justify(last, margin, right=True)} {line.relation or ' '} {rights[0]}")
        output += [" " * (margin + 3) + right for right in rights[1:]]
    return output


def _math(tokens: Sequence[equations.Token]) -> str:
    pieces = []
    for token in tokens:
        if token.kind in _SCRIPTS:
            (mark, small), inner = _SCRIPTS[token.kind], _math(token.parts)
            plain = mark + (inner if len(inner) == 1 else f"({inner})")
            pieces.append(inner.translate(small) if inner.isdigit() else plain)
        else:
            pieces.append(token.text)
    return "".join(pieces)
