"""Random effects: which level each row has, and the columns that the level's effects multiply."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from copmodels.errors import DataError
from copmodels.formula.columns import find_levels, spread
from copmodels.formula.factors import Scope
from copmodels.formula.limits import MAX_LEVELS, quoted
from copmodels.formula.source import DataLike
from copmodels.formula.terms import RandomTerm

if TYPE_CHECKING:
    from copmodels.formula.design import Design


class RandomBlock:
    """The effects of one ``re()`` term.

    Attributes
    ----------
    name, grouping : str
        As in ``re(g, x)``, and ``g``.
    design : Design
        The columns that each level's effects multiply.
    codes : ndarray
        Each row's level, out of `count`.
    variables : tuple of str
        The data columns that say which level that is.
    """

    def __init__(self, term: RandomTerm, scope: Scope, design: Design, where: str) -> None:
        self.name, self.design, self._scope = term.name, design, scope
        self._names, self._factors = term.groups, [scope.factor(code) for code in term.factors]
        self.grouping = ":".join(sorted(term.groups))
        self.variables = tuple(dict.fromkeys(name for factor in self._factors for name in factor.variables))
        # Levels are numbered alike however the grouping's factors are ordered.
        self._order = np.argsort(term.groups).tolist()
        self.codes, self._cells = self._index([f.values for f in self._factors]).factorize(sort=True)
        self.count, self.dim = len(self._cells), len(design.names)
        if not 1 < self.count <= MAX_LEVELS:
            raise DataError(
                f"{quoted(self.name)}{where} has {self.count:,} level{'s' * (self.count > 1)} in the rows "
                f"used, and needs from 2 to {MAX_LEVELS:,}.",
                "Remove the term, or merge levels.",
            )

    def _index(self, codes: list[np.ndarray]) -> pd.Index:
        ordered = [codes[k].astype(np.intp) for k in self._order]
        return pd.Index(ordered[0]) if len(codes) == 1 else pd.MultiIndex.from_arrays(ordered)

    @cached_property
    def levels(self) -> pd.Index:
        """The label of each level: a tuple of them, if several factors make the grouping."""
        labels = [
            pd.Index(factor.levels, name=name, tupleize_cols=False)[
                self._cells.get_level_values(self._order.index(k))
            ]
            for k, (name, factor) in enumerate(zip(self._names, self._factors))
        ]
        return labels[0] if len(labels) == 1 else pd.MultiIndex.from_arrays(labels)

    @cached_property
    def labels(self) -> list[str]:
        """The same as text."""
        levels: list[Hashable] = self.levels.tolist()
        return [":".join(map(str, level)) if len(self._names) > 1 else str(level) for level in levels]  # type: ignore[call-overload]

    def build(self, frame: DataLike) -> tuple[np.ndarray, np.ndarray]:
        """Return new rows' levels, with new ones numbered from `count` on, and their columns or NaN."""
        columns, complete = self._scope.complete_rows(frame, self.variables)
        size = int(complete.sum())
        cells = self._index([find_levels(f.labels_on(columns, size), f.levels or []) for f in self._factors])
        known = self._cells.get_indexer(cells)
        known[known < 0] = self.count + cells[known < 0].factorize()[0]
        codes = np.zeros(len(complete), np.intp)
        codes[complete] = known
        return codes, self.design.build(frame)[0] + spread(np.zeros(size), complete)[:, None]
