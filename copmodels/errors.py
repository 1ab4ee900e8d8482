"""The package's errors and warnings."""

import sys
import threading
import warnings
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches

from copmodels.spellings import value_advice

_IS_SILENT = ContextVar("is_silent", default=False)
_FILTERS = threading.RLock()


class InputError(ValueError):
    """An argument that cannot be used. The message names the cause and the remedy."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(f"{cause} {remedy}" if remedy else cause)
        self.cause = cause


class FormulaError(InputError):
    """A formula or constraint that cannot be read."""


class DataError(InputError):
    """Data that do not suit the formula or the families."""


class UnsupportedError(InputError):
    """A request that has no answer for this kind of model. The message says why."""


class UnavailableError(UnsupportedError, AttributeError):
    """An attribute that these results cannot give. To `hasattr` and `inspect` it is absent."""


class FitWarning(UserWarning):
    """A finished computation whose result needs care, such as an estimate on a boundary."""


def warn(message: str) -> None:
    """Issue a `FitWarning` at the user's own line, however deep in the package this is called."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("copmodels."):
        frame, level = frame.f_back, level + 1
    if not _IS_SILENT.get():
        warnings.warn(message, FitWarning, stacklevel=level)


@contextmanager
def without_fit_warnings() -> Iterator[None]:
    """Silence `warn` within a block, in this thread alone."""
    token = _IS_SILENT.set(True)
    try:
        yield
    finally:
        _IS_SILENT.reset(token)


@contextmanager
def ignoring(*categories: type[Warning], message: str = "") -> Iterator[None]:
    """Ignore some warnings of other code within a block."""
    # The filters belong to the process, so blocks that overlapped would restore each other's.
    with _FILTERS, warnings.catch_warnings():
        for category in categories:
            warnings.filterwarnings("ignore", message, category)
        yield


def suggest(name: object, choices: Iterable[object]) -> str:
    """Return a sentence that offers the nearest of `choices`, or lists them."""
    options = {str(choice).strip().lower(): str(choice) for choice in choices}
    nearest = get_close_matches(str(name).strip().lower(), options, n=1)
    if nearest:
        return f"Did you mean {options[nearest[0]]!r}?"
    shown = ", ".join(repr(option) for option in list(options.values())[:30])
    return f"Choose from {shown}{', ...' if len(options) > 30 else '.'}" if options else "There are none."


def choose(what: str, name: object, choices: Iterable[str]) -> str:
    """Return the one of `choices` that `name` spells in any letter case, or raise `InputError`."""
    options = list(choices)
    if isinstance(name, Hashable) and name in options:
        return str(name)
    for option in options:
        if isinstance(name, str) and name.strip().lower() == option.lower():
            return option
    shown = repr(name) if isinstance(name, str | int | float | None) else f"of type {type(name).__name__}"
    raise InputError(f"Unknown {what} {shown}. {value_advice(what, name, options) or suggest(name, options)}")
