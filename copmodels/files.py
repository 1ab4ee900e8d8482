"""Writing files so that a failure leaves the old one whole."""

import os
import shutil
import uuid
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
    # A file made by tempfile, or in a folder of its making, would stay readable by its owner alone.
    scratch = target.with_name(f".copmodels-{uuid.uuid4().hex}.tmp")
    scratch.touch(target.stat().st_mode & 0o666 | 0o600 if target.exists() else 0o666, exist_ok=False)
    try:
        yield scratch
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)
