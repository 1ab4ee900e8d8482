"""The folder of figures beside a saved document."""

import zlib
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from copmodels.errors import InputError
from copmodels.files import replacing
from copmodels.reporting.document.blocks import Figure
from copmodels.reporting.document.outline import Entry, flatten, slug


@dataclass(frozen=True)
class FigureFiles:
    """The figures of the document at `beside`, as files of one `kind`. An unsaved document has none."""

    beside: Path | None
    kind: str

    def address(self, entry: Entry) -> str:
        """Return the path of a figure from the document, or nothing if it has no file."""
        return f"{_folder(self.beside).name}/{entry.anchor}.{self.kind}" if self.beside else ""

    def write(self, entries: Sequence[Entry]) -> None:
        """Write the figures among `entries`."""
        figures = {entry.anchor: entry.block for entry in flatten(entries) if isinstance(entry.block, Figure)}
        if not (self.beside and figures):
            return
        from copmodels.reporting.plotting.style import figure_bytes

        # All are drawn before any is written, so that a failure leaves an older report's figures whole.
        contents = {anchor: figure_bytes(block.figure, self.kind) for anchor, block in figures.items()}
        folder = _folder(self.beside)
        if folder.exists() and not folder.is_dir():
            raise InputError(
                f"The figures belong in {str(folder)!r}, but that is a file. Choose another name."
            )
        folder.mkdir(exist_ok=True)
        with ExitStack() as files:
            for anchor, content in contents.items():
                files.enter_context(replacing(folder / f"{anchor}.{self.kind}")).write_bytes(content)


def _folder(path: Path) -> Path:
    """Return a folder whose name LaTeX and links can hold, and which no other report's name leads to."""
    safe = "_".join(map(slug, path.stem.split("_")))
    if safe != path.stem:
        safe = f"{safe}-{zlib.crc32(path.stem.encode(errors='replace')):08x}".lstrip("-")
    return path.with_name(f"{safe}-figures")
