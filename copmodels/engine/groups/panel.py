"""Which rows share a group, and when each was observed."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

# A single series is cut into about the root of its length of windows, but at least this many.
FEWEST_WINDOWS = 2
# Where only some rows can be shown, a longer group is taken in runs of this many.
LONGEST_RUN = 50


@dataclass(frozen=True, eq=False)
class Panel:
    """Rows in groups. A row's *position* is its place in `order`.

    Attributes
    ----------
    groups : ndarray of int
        Each row's group, numbered from zero.
    times : ndarray or None
        When each row was observed, in steps, if the times have an order.
    waves : ndarray of int or None
        The rank of each row's time among those of all the groups.
    """

    groups: np.ndarray
    times: np.ndarray | None = None
    waves: np.ndarray | None = None

    @cached_property
    def order(self) -> np.ndarray:
        """The rows, group after group, each in the order of time."""
        when = self.waves if self.times is None else self.times
        return np.lexsort([self.groups] if when is None else [when, self.groups])

    @cached_property
    def sizes(self) -> np.ndarray:
        """The rows in each group."""
        return np.bincount(self.groups)

    @cached_property
    def starts(self) -> np.ndarray:
        """The position of each group's first row."""
        return np.cumsum(self.sizes) - self.sizes

    @property
    def is_series(self) -> bool:
        """Whether there is only one group."""
        return len(self.sizes) == 1

    @cached_property
    def units(self) -> np.ndarray:
        """What is independent, for each row: its group or, nearly, its window of a single series."""
        if not self.is_series:
            return self.groups
        nobs, windows = len(self.groups), np.empty_like(self.groups)
        windows[self.order] = np.arange(nobs) * max(round(nobs**0.5), FEWEST_WINDOWS) // nobs
        return windows

    @cached_property
    def followers(self) -> np.ndarray:
        """At each position, how many rows of the same group come later."""
        return np.repeat(self.starts + self.sizes, self.sizes) - 1 - np.arange(len(self.groups))

    def pairs(self, reach: int, positions: slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """Return the positions of the pairs that some rows make with the next `reach` rows of their group."""
        counts = np.minimum(self.followers[positions], reach)
        first = np.repeat(np.arange(len(counts)), counts)
        second = first + 1 + np.arange(len(first)) - (np.cumsum(counts) - counts)[first]
        return first + (positions.start or 0), second + (positions.start or 0)

    @cached_property
    def neighbours(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row that has a later one in its group, and the next such."""
        first, second = self.pairs(1)
        return self.order[first], self.order[second]

    def by_size(self) -> Iterator[np.ndarray]:
        """Yield the rows of the groups of each size from two up, with shape (size, groups)."""
        for size in np.unique(self.sizes[self.sizes > 1]):
            yield self.order[self.starts[self.sizes == size] + np.arange(size)[:, None]]

    def varies_within(self, values: np.ndarray) -> bool:
        """Tell whether some values by row differ inside a group."""
        first, second = self.neighbours
        return bool(np.any(values[first] != values[second]))

    def matches(self, other: Panel) -> bool:
        """Tell whether another panel has the same groups and, if both have times, the same of those."""
        if len(self.sizes) != len(other.sizes) or self.varies_within(other.groups):
            return False
        return self.times is None or other.times is None or np.allclose(self.times, other.times)

    def drawn(self, shares: np.ndarray, count: int) -> np.ndarray:
        """Return about `count` rows in whole groups, which are taken in proportion to their rows' shares."""
        places = np.arange(len(self.groups)) - np.repeat(self.starts, self.sizes)
        starts = np.flatnonzero(places % LONGEST_RUN == 0)
        sizes, shuffled = (
            np.diff(starts, append=len(places)),
            np.random.default_rng(0).permutation(len(starts)),
        )
        chances = np.cumsum((np.add.reduceat(shares[self.order], starts) / sizes)[shuffled])
        runs = max(round(count * chances[-1]), 1)
        chosen = shuffled[np.searchsorted(chances, (np.arange(runs) + 0.5) * chances[-1] / runs)]
        return np.concatenate([self.order[starts[run] : starts[run] + sizes[run]] for run in chosen])

    def on_rows(self, rows: slice | np.ndarray) -> Panel:
        """Return the panel of some rows. Each repeat of a group's rows makes another group."""
        chosen = np.arange(len(self.groups))[rows]
        repeats = pd.Series(chosen).groupby(chosen).cumcount().to_numpy()
        groups = np.unique(self.groups[chosen] + len(self.sizes) * repeats, return_inverse=True)[1]
        return Panel(groups, *(None if when is None else when[chosen] for when in (self.times, self.waves)))
