"""Checking what users pass: counts, levels, seeds, and one value or several."""

from collections.abc import Iterable, Sequence
from itertools import islice
from numbers import Integral
from typing import Any, TypeAlias, overload

import numpy as np
import pandas as pd

from copmodels.errors import InputError, suggest
from copmodels.sizes import LIMITS, require_within

Seed: TypeAlias = int | np.random.Generator | None
"""A seed or a Generator. None gives fresh randomness."""
Names: TypeAlias = str | Iterable[str] | None
"""One name or several. None leaves the choice to the package."""


@overload
def as_list(given: str | Iterable[str]) -> list[str]: ...
@overload
def as_list(given: float | Iterable[float]) -> list[float]: ...
@overload
def as_list(given: object) -> list[Any]: ...
def as_list(given: object) -> list[Any]:
    """Return one value, or several, as a list. Text and dicts count as one."""
    if isinstance(given, np.ndarray):
        require_within("entries in a list", given.size)
        return np.atleast_1d(given).tolist()
    if pd.api.types.is_list_like(given) and not isinstance(given, dict):
        # A range or a generator may have no end.
        entries = list(islice(given, LIMITS["entries in a list"] + 1))  # type: ignore[call-overload]
        require_within("entries in a list", len(entries))
        return entries
    return [given]


def require_order(given: object, what: str) -> None:
    """Refuse a set of several values where their order matters."""
    if isinstance(given, set | frozenset) and len(given) > 1:
        raise InputError(f"{what} is a set, which has no order.", "Write a list, in square brackets.")


def _has_names(labels: pd.Index, what: str) -> bool:
    """Tell whether labels are names, and not the numbers that pandas gives by default."""
    if not any(isinstance(label, str) for label in labels):
        return False
    if labels.has_duplicates:
        raise InputError(f"{what} has the label {labels[labels.duplicated()][0]!r} twice.", "Keep one.")
    return True


def by_name(given: Any, what: str) -> Any:
    """Return a Series that is labelled by names as a dict, and anything else as it is."""
    return given.to_dict() if isinstance(given, pd.Series) and _has_names(given.index, what) else given


def by_coefficient(given: Any, names: Sequence[str], what: str) -> Any:
    """Return a labelled Series, a frame's columns or a list of such rows in the order of `names`."""
    require_order(given, what)
    if isinstance(given, list):
        return [by_coefficient(row, names, what) if isinstance(row, pd.Series) else row for row in given]
    if not isinstance(given, pd.Series | pd.DataFrame) or not _has_names(labels := given.axes[-1], what):
        return given
    if unknown := labels.difference(names, sort=False).tolist():
        raise InputError(
            f"{what} has the label {unknown[0]!r}, which is no coefficient.",
            f"{suggest(unknown[0], names)} To go by position, pass its .to_numpy().",
        )
    if absent := [name for name in names if name not in labels]:
        raise InputError(f"{what} has no entry for {absent[0]!r}.", "Give one for every coefficient.")
    return given[list(names)]


def checked_count(count: object, what: str, least: int = 1) -> int:
    """Return a whole number that a user gave, within any limit that `LIMITS` has for `what`."""
    if not isinstance(count, Integral) or isinstance(count, bool) or int(count) < least:
        raise InputError(f"{what} must be a whole number of at least {least}, not {count!r}.")
    if what in LIMITS:
        require_within(what, int(count))
    return int(count)


def checked_flag(flag: object, what: str) -> bool:
    """Return True or False, having checked that it is one of them."""
    if not isinstance(flag, bool | np.bool_):
        raise InputError(f"{what} must be True or False, without quotes, not {flag!r}.")
    return bool(flag)


def checked_level(q: object, what: str = "The quantile level q") -> float:
    """Return a probability that must lie strictly between 0 and 1."""
    if not isinstance(q, float | int | np.floating) or not 0 < q < 1:
        raise InputError(f"{what} must be a number strictly between 0 and 1, such as 0.9; got {q!r}.")
    return float(q)


def generator(rng: Seed) -> np.random.Generator:
    """Return the Generator that a user's seed or Generator stands for."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise InputError(f"rng must be a whole number of 0 or more, or a Generator, not {rng!r}.") from error
