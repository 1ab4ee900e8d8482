"""The plain structure from which every output is rendered.

Every string in a block is literal text: the renderers escape it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd

from copmodels.errors import InputError, choose
from copmodels.files import PathLike
from copmodels.reporting.document.numbers import DIGITS, FORMATS, check_digits

if TYPE_CHECKING:
    import matplotlib.figure


@dataclass(frozen=True, repr=False, eq=False)
class Tabular:
    """The contents of a table, whose fields `document.Table` describes."""

    frame: pd.DataFrame
    title: str
    notes: Sequence[str] = ()
    formats: Mapping[Any, str] = field(default_factory=dict)
    name: str = ""
    _: KW_ONLY
    headers: Mapping[Any, str] = field(default_factory=dict)
    errors: pd.DataFrame | None = None
    footer: pd.DataFrame | None = None
    digits: int | None = None
    intervals: tuple[pd.DataFrame, pd.DataFrame] | None = None
    pvalues: pd.DataFrame | None = None
    stars: Sequence[float] = ()

    def __post_init__(self) -> None:
        formats = {key: choose("format", kind, FORMATS) for key, kind in self.formats.items()}
        object.__setattr__(self, "formats", formats)
        object.__setattr__(self, "notes", (self.notes,) if isinstance(self.notes, str) else tuple(self.notes))
        for name in ("errors", "pvalues"):
            if (part := getattr(self, name)) is not None:
                object.__setattr__(self, name, part.reindex_like(self.frame))
        if self.intervals is not None:
            object.__setattr__(
                self, "intervals", tuple(end.reindex_like(self.frame) for end in self.intervals)
            )
        if self.footer is not None:
            object.__setattr__(self, "footer", self.footer.reindex(columns=self.frame.columns))
        if self.digits is not None:
            check_digits(self.digits)

    @property
    def beneath(self) -> dict[str, pd.DataFrame]:
        """What is printed under the values: their errors, or else the ends of their intervals."""
        if self.errors is not None:
            return {"se": self.errors}
        return dict(zip(("lower", "upper"), self.intervals or ()))


@dataclass(frozen=True)
class Facts:
    """Labelled values, set in two columns where they fit. Numbers are rounded as in tables."""

    pairs: Mapping[str, object]
    title: str = ""


@dataclass(frozen=True)
class Paragraph:
    """Running text."""

    text: str


@dataclass(frozen=True)
class Notice:
    """A warning that the reader should not miss. The renderers put the word "Warning" before it."""

    text: str


@dataclass(frozen=True)
class Code:
    """A formula or other code, printed verbatim and wrapped."""

    text: str


@dataclass(frozen=True)
class Equations:
    """Lines of mathematics, aligned at their first ``=`` or ``~`` and wrapped at spaces.

    Write symbols in Unicode. A lone letter is a variable, in italics, and a longer word is upright. ``_``
    and ``^`` lower and raise one character, or a group in braces. Pass users' text through `name`.

    Examples
    --------
    >>> y, x = Equations.name("water"), Equations.name("log(life_exp)")
    >>> model = Equations([f"{y} ~ Normal(μ_1, σ^2)", f"μ_1 = β_{{10}} + β_{{11}} {x}"])
    """

    lines: Sequence[str]

    @staticmethod
    def name(text: object) -> str:
        """Return `text` quoted, so that it appears literally in a line."""
        return "`" + str(text).replace("`", "``") + "`"


@dataclass(frozen=True)
class Figure:
    """A Matplotlib figure with its caption, its description for those who cannot see it, and a file name."""

    figure: matplotlib.figure.Figure
    caption: str
    alt: str
    name: str = ""


@dataclass(frozen=True)
class Section:
    """Blocks under a heading. A section may hold sections, but those may not."""

    title: str
    blocks: Sequence[Block]

    def __post_init__(self) -> None:
        inner = [block for part in self.blocks if isinstance(part, Section) for block in part.blocks]
        if any(isinstance(block, Section) for block in inner):
            raise InputError(f"Section {self.title!r} is nested too deeply. Sections may nest once.")


Block = Tabular | Facts | Paragraph | Notice | Code | Equations | Figure | Section


def walk(blocks: Sequence[Block]) -> Iterator[Block]:
    """Yield every block in reading order, each section before its contents."""
    for block in blocks:
        yield block
        if isinstance(block, Section):
            yield from walk(block.blocks)


@dataclass(repr=False, eq=False)
class Content:
    """A title and blocks, with the options of their rendering."""

    title: str
    blocks: Sequence[Block]
    digits: int = DIGITS
    templates: PathLike | None = None
    # Whether it is a whole document, with contents and numbered sections, tables and figures.
    numbered: ClassVar[bool] = False

    def __post_init__(self) -> None:
        check_digits(self.digits)
        for block in walk(self.blocks):
            if not isinstance(block, Block):
                raise InputError(f"A {type(block).__name__} is not a block. Use Table, Paragraph or Figure.")
        if self.templates is not None and not Path(self.templates).expanduser().is_dir():
            raise InputError(f"templates must be a folder, and {str(self.templates)!r} is not one.")


def unused(name: str, taken: Mapping[str, object] | set[str]) -> str:
    """Return `name`, with a number after it if it is taken."""
    candidate, count = name, 1
    while candidate in taken:
        count += 1
        candidate = f"{name}-{count}"
    return candidate
