"""Numbers and anchors for the blocks of a document, the same in every output."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from copmodels.reporting.document.blocks import Block, Content, Figure, Section, Tabular, unused


@dataclass
class Entry:
    """A block with its place in the document. Only a report's sections, tables and figures have a number."""

    block: Block
    kind: str
    nested: bool
    number: str = ""
    anchor: str = ""
    children: list["Entry"] = field(default_factory=list)

    @property
    def label(self) -> str:
        """What the text calls it, as in "Table 2"."""
        return f"{self.kind.capitalize()} {self.number}".strip()


def slug(text: str) -> str:
    """Return a short form of `text`, possibly empty, that is safe as a file name, HTML id or LaTeX label."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.sub(r"[^A-Za-z0-9]+", "-", plain)[:60].strip("-")


def _name(block: Section | Tabular | Figure) -> str:
    """Return the text that a block's anchor is made from."""
    if isinstance(block, Section):
        return block.title
    if isinstance(block, Tabular):
        return block.name or block.title
    return block.name


def outline(document: Content) -> list[Entry]:
    """Return an entry for each block at the top of `document`."""
    counts: Counter[str] = Counter()
    anchors: set[str] = set()

    def visit(block: Block, parent: Entry | None) -> Entry:
        entry = Entry(block, type(block).__name__.lower(), nested=parent is not None)
        if isinstance(block, Section | Tabular | Figure):
            prefix = f"{parent.number}." if parent and isinstance(block, Section) else ""
            counts[prefix + entry.kind] += 1
            count = f"{prefix}{counts[prefix + entry.kind]}"
            entry.number = count if document.numbered else ""
            entry.anchor = unused(f"{entry.kind}-{slug(_name(block)).lower() or slug(count)}", anchors)
            anchors.add(entry.anchor)
        if isinstance(block, Section):
            entry.children = [visit(child, entry) for child in block.blocks]
        return entry

    return [visit(block, None) for block in document.blocks]


def contents(entries: Sequence[Entry]) -> list[Entry]:
    """Return the sections that a table of contents lists: the numbered ones, if there are several."""
    sections = [entry for entry in entries if entry.kind == "section" and entry.number]
    return sections if len(sections) > 1 else []


def flatten(entries: Sequence[Entry]) -> Iterator[Entry]:
    """Yield every entry in reading order."""
    for entry in entries:
        yield entry
        yield from flatten(entry.children)
