"""Regressors that are products of others, which are found from their values however they were written."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property, reduce
from itertools import count
from operator import mul
from typing import NamedTuple

import numpy as np

from copmodels.numerics.jet import Floats

# Pairs are first tried on so many rows, and a product needs at least so many to be told from chance.
FIRST_ROWS, FEWEST_ROWS = 32, 10
# A product that was rounded may miss by this share of the part that its factors alone do not explain.
ROUNDING = 0.02
NEGLIGIBLE = 1e-6


class Product(NamedTuple):
    """``constant + scale · Π (factor − shift)``, over the columns named in `factors`."""

    factors: Sequence[str]
    shifts: Sequence[float]
    scale: float = 1.0
    constant: float = 0.0

    def of(self, values: Sequence[Floats]) -> Floats:
        """Return it at some values of its factors."""
        return self.constant + reduce(mul, (x - shift for x, shift in zip(values, self.shifts)), self.scale)

    def slopes(self, values: Sequence[Floats]) -> list[Floats]:
        """Return its derivative by each factor."""
        gaps = [x - shift for x, shift in zip(values, self.shifts)]
        return [reduce(mul, gaps[:k] + gaps[k + 1 :], self.scale) for k in range(len(gaps))]


def _bases(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.stack([np.ones_like(first), first, second, first * second])


def _is_product(bases: np.ndarray, targets: np.ndarray, margin: float = 1.0) -> np.ndarray:
    """Tell, with shape (pairs, targets), which targets need a pair's product, and nothing else."""
    units: list[np.ndarray] = []
    left = [(targets**2).sum(axis=1)]
    for column in bases:
        for unit in units:
            column = column - unit * (unit * column).sum(axis=1, keepdims=True)
        size = np.linalg.norm(column, axis=1, keepdims=True)
        units.append(column / np.where(size > NEGLIGIBLE, size, np.inf))
        left.append(left[-1] - (units[-1] @ targets.T) ** 2)
    linear, whole = np.sqrt(np.maximum(left[-2:], 0.0))
    return whole <= margin * ROUNDING * linear + NEGLIGIBLE * (margin - 1)


def _as_product(target: np.ndarray, names: tuple[str, str], pair: np.ndarray) -> Product | None:
    """Return the product of a pair of columns that gives a target, if there is one."""
    seen = ~np.isnan(target + pair.sum(axis=0))
    target, pair = target[seen], pair[:, seen]
    if len(target) < FEWEST_ROWS or not (pair.std(axis=1).all() and target.std()):
        return None
    centres, spreads = pair.mean(axis=1), pair.std(axis=1)
    basis = _bases(*((pair - centres[:, None]) / spreads[:, None]))
    level, *slopes, cross = np.linalg.lstsq(basis.T, target, 1e-10)[0]
    if abs(cross) < 1e-6 * target.std() or np.linalg.matrix_rank(basis) < 2 + len(set(names)):
        return None
    if not _is_product(basis[:, None], target[None] - target.mean()).item():
        return None
    shifts = centres - spreads * np.array(slopes[::-1]) / cross
    constant = level - slopes[0] * slopes[1] / cross
    return Product(names, shifts.tolist(), float(cross / spreads.prod()), float(constant))


class ProductSearch:
    """Finds, among some columns, those that are products of two others."""

    def __init__(self, columns: Mapping[str, np.ndarray]) -> None:
        self._places, self._table = dict(zip(columns, count())), np.array(list(columns.values()))

    @cached_property
    def _few(self) -> np.ndarray | None:
        """The standardised columns on the rows that pairs are first tried on, if enough are complete."""
        table = self._table[:, ~np.isnan(self._table).any(axis=0)]
        if table.shape[1] < FEWEST_ROWS:
            return None
        spaced = np.unique(np.linspace(0, table.shape[1] - 1, FIRST_ROWS).astype(int))
        # Without its extremes a rare dummy would be constant, and every pair would have to be tried in full.
        tied = table[(np.diff(np.sort(table[:, spaced])) == 0).any(axis=1)]
        few = table[:, np.unique(np.hstack([spaced, tied.argmax(axis=1), tied.argmin(axis=1)]))]
        few = few - few.mean(axis=1, keepdims=True)
        return few / (few.std(axis=1, keepdims=True) + 1e-300)

    def find(
        self, allowed: Mapping[str, Collection[str]], needed: Collection[str] | None = None
    ) -> dict[str, Product]:
        """Return the products, each after any product that is its own factor.

        `allowed` lists, for each column that may be a product, the columns that may be its factors. If some
        are `needed`, one of its factors must be among those.
        """
        if not allowed or (few := self._few) is None:
            return {}
        names, table, places = list(self._places), self._table, [self._places[code] for code in allowed]
        is_needed = np.array([needed is None or name in needed for name in names])
        first, second = np.nonzero(np.triu(is_needed | is_needed[:, None]))
        # The margin lets the first rows pass whatever all of them might.
        likely = _is_product(_bases(few[first], few[second]), few[places], margin=3.0)
        likely &= (first[:, None] != places) & (second[:, None] != places)
        found: dict[str, Product] = {}

        def involves(name: str, other: str) -> bool:
            return name == other or (name in found and any(involves(f, other) for f in found[name].factors))

        # Of three columns of signs each is the product of the others, so the last that is written goes first.
        for k in np.flatnonzero(likely.any(axis=0))[::-1]:
            code = names[places[k]]
            for a, b in zip(first[likely[:, k]], second[likely[:, k]]):
                pair = names[a], names[b]
                usable = all(name in allowed[code] and not involves(name, code) for name in pair)
                if usable and (product := _as_product(table[places[k]], pair, table[[a, b]])):
                    found[code] = product
                    break
        order = sorted(
            [code for code in allowed if code in found],
            key=lambda code: sum(involves(code, other) for other in found),
        )
        return {code: found[code] for code in order}
