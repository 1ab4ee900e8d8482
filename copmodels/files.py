"""Writing files so that a failure leaves the old one whole."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from copmodels.errors import InputError

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path to write to, which replaces `path` if the block ends without an error."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {str(path)!r}: its folder does not exist. Create it first.")
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".copmodels-") as folder:
        scratch = Path(folder) / target.name
        yield scratch
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
