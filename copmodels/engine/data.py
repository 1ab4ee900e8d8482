"""The responses of a batch of samples."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from copmodels.engine.terms import ALL, Rows
from copmodels.margins import Observed


class Pattern(NamedTuple):
    """The `rows` in which just the responses `seen` are, and their `data`, in which none of those is NaN."""

    seen: tuple[int, ...]
    rows: Rows
    data: Data


def _filled(y: Observed, unseen: np.ndarray | None) -> Observed:
    """Return a response with a middling observation wherever it is unseen."""
    if unseen is None or unseen.all():
        return y
    known = np.flatnonzero(~unseen)
    middle = known[np.argpartition(y.values.ravel()[known], len(known) // 2)[len(known) // 2]]
    return y.indexed(lambda array: np.where(unseen, np.broadcast_to(array, unseen.shape).flat[middle], array))


@dataclass(frozen=True, eq=False)
class Data:
    """A batch of samples on the same covariates. Every array has shape (batch or 1, rows).

    Replicates differ in their responses, or in weights that count how often each row was drawn. A
    response is NaN in the rows that do not have it.
    """

    responses: Sequence[Observed]
    weights: np.ndarray | None = None
    _patterns: dict[tuple[int, ...], list[Pattern]] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def unseen(self) -> list[np.ndarray | None]:
        """For each response, where it is NaN, if it is anywhere."""
        return [gaps if (gaps := np.isnan(y.values)).any() else None for y in self.responses]

    @property
    def has_gaps(self) -> bool:
        """Whether some rows lack a response."""
        return any(gaps is not None for gaps in self.unseen)

    @property
    def delayed(self) -> list[int]:
        """The responses whose entry is delayed."""
        return [j for j, y in enumerate(self.responses) if y.entry is not None]

    @cached_property
    def _stand_ins(self) -> Data:
        return Data(list(map(_filled, self.responses, self.unseen)), self.weights)

    @property
    def filled(self) -> Data:
        """The samples with stand-ins where a response is unseen, on which any formula can be evaluated."""
        # Caching `self` would make a cycle, and keep each bootstrap batch in memory after its use.
        return self._stand_ins if self.has_gaps else self

    def counting(self, counted: np.ndarray) -> Data:
        """Return `filled`, in which only the entries of a mask have any weight."""
        if counted.all():
            return self.filled
        return Data(self.filled.responses, counted * (1.0 if self.weights is None else self.weights))

    def seen_count(self, positions: Sequence[int]) -> np.ndarray:
        """Return how many of some responses each row has."""
        lacking = (gaps for j in positions if (gaps := self.unseen[j]) is not None)
        return np.full((1, self.nobs), len(positions)) - sum(lacking)

    def patterns(self, positions: Sequence[int]) -> list[Pattern]:
        """Return the rows, grouped by which of some responses they have.

        Where samples differ in that, a row is in several patterns, each with weight in its own samples.
        """
        key = tuple(positions)
        gaps = {j: mask for j, mask in enumerate(self.unseen) if mask is not None and j in key}
        if not gaps:
            return [Pattern(key, ALL, self)]
        if key not in self._patterns:
            codes, found = sum(mask.astype(np.int64) << j for j, mask in gaps.items()), []
            for code in np.unique(codes).tolist():
                mine = np.asarray(codes == code)
                rows = np.flatnonzero(mine.any(axis=0))
                seen = tuple(j for j in key if not code >> j & 1)
                found.append(Pattern(seen, rows, self.filled.on_rows(rows).counting(mine[:, rows])))
            self._patterns[key] = found
        return self._patterns[key]

    @property
    def nobs(self) -> int:
        return self.responses[0].values.shape[1]

    def __len__(self) -> int:
        return max(1 if self.weights is None else len(self.weights), *(len(y.values) for y in self.responses))

    @property
    def row_weights(self) -> np.ndarray:
        """The weight of each row in the first sample."""
        return np.ones(self.nobs) if self.weights is None else self.weights[0]

    def on_rows(self, rows: Rows) -> Data:
        """Return the samples' values in some rows."""
        responses = [y.indexed(lambda array: array[:, rows]) for y in self.responses]
        return Data(responses, None if self.weights is None else self.weights[:, rows])

    def average(self, array: np.ndarray) -> np.ndarray:
        """Return weighted means over rows, of shape (batch or 1, 1)."""
        if self.weights is None:
            return array.mean(axis=-1, keepdims=True)
        return (array * self.weights).sum(axis=-1, keepdims=True) / self.weights.sum(axis=-1, keepdims=True)

    def cross_product(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        """Return the weighted mean of each row's outer product, of shape (batch, columns, columns)."""
        z = np.stack(np.broadcast_arrays(*columns), axis=1)
        if self.weights is None:
            return z @ z.swapaxes(1, 2) / self.nobs
        return (z * (self.weights / self.weights.sum(axis=1, keepdims=True))[:, None]) @ z.swapaxes(1, 2)
