"""Text that any file can hold."""

import re

_BREAKS = re.compile("[\v\f\x1c-\x1f]")
_UNWRITABLE = re.compile("[\x00-\x08\x0e-\x1b\ud800-\udfff\ufffe\uffff]")


def writable(text: object) -> str:
    """Return `text` without the characters that XML or UTF-8 forbids. Those that part words become spaces."""
    return _UNWRITABLE.sub("", _BREAKS.sub(" ", str(text)))


def one_line(text: object) -> str:
    """Return `writable` text with a space for each run of spaces, tabs and line breaks."""
    return re.sub("[ \t\r\n]+", " ", writable(text))
