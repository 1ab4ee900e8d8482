"""The sizes past which input is refused, and helpers that keep messages short."""

from collections.abc import Iterable
from typing import SupportsInt

MAX_CHARACTERS = 20_000
MAX_COLUMNS = 2_000
MAX_LEVELS = 1_000_000
MAX_NESTED_LAGS = 5
MAX_RESPONSES = 50
# Past so many levels, a factor's are left out of what is written for people to read.
MOST_SHOWN_LEVELS = 100


def quoted(text: object) -> str:
    """Return `text` in quotes, cut short if it is long."""
    whole = str(text)
    return f"'{whole if len(whole) <= 120 else whole[:117] + '...'}'"


def quoted_list(items: Iterable[object]) -> str:
    """Return the first few of `items`, quoted and separated by commas."""
    every = list(items)
    return ", ".join(map(quoted, every[:8])) + (f" and {len(every) - 8} more" if len(every) > 8 else "")


def rows(count: SupportsInt) -> str:
    """Return "1 row" or "12 rows"."""
    return f"{int(count):,} row{'' if count == 1 else 's'}"
