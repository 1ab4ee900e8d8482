"""The package's errors and warnings."""

from collections.abc import Iterable
from difflib import get_close_matches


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


class FitWarning(UserWarning):
    """A finished computation whose result needs care, such as an estimate on a boundary."""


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
    if name in options:
        return str(name)
    for option in options:
        if isinstance(name, str) and name.strip().lower() == option.lower():
            return option
    raise InputError(f"Unknown {what} {name!r}. {suggest(name, options)}")
