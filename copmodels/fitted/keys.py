"""What each number in a table is about. Labels are made from these keys, and never parsed back."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, auto
from typing import Generic, TypeVar

import pandas as pd

RowKey = TypeVar("RowKey")


class Role(Enum):
    """What an equation describes."""

    LOCATION = auto()
    """A response's first parameter, which its own part of the formula sets."""
    SHAPE = auto()
    """Any other parameter of a margin."""
    DEPENDENCE = auto()


class Kind(Enum):
    """What a coefficient multiplies."""

    INTERCEPT = auto()
    SLOPE = auto()
    """Any other coefficient that can be read alone."""
    SMOOTH = auto()
    """One column of a smooth, which means nothing alone."""
    RANDOM = auto()
    """A level's random effect, or part of their spread. Users get those from tables of their own."""


@dataclass(frozen=True)
class CoefficientKey:
    """One coefficient as users see it: its `name`, and the `equation` and `term` that tables show."""

    name: str
    equation: str
    term: str
    role: Role
    kind: Kind

    @property
    def is_readable(self) -> bool:
        """Whether it means something alone."""
        return self.kind in (Kind.INTERCEPT, Kind.SLOPE)


@dataclass(frozen=True, eq=False)
class Keyed(Generic[RowKey]):
    """A table for users, with what each of its rows is about."""

    frame: pd.DataFrame
    keys: list[RowKey]


def distinct(label: str, taken: Collection[str], longer: str) -> str:
    """Return one of the package's own labels or, if a user's name has taken it, a `longer` one.

    That should hold a space, which no bare name can.
    """
    return longer if label in taken else label
