"""Regressors that are products of others, which are found from their values however they were written."""

from collections.abc import Collection, Mapping, Sequence
from functools import reduce
from operator import mul
from typing import NamedTuple

import numpy as np

from copmodels.numerics.jet import Floats

# Pairs are first tried on so many rows, and a product needs at least so many to be told from chance.
FIRST_ROWS, FEWEST_ROWS = 32, 10
# A product that was rounded may miss by this share of the part that its factors alone do not explain.
ROUNDING = 0.02
NEGLIGIBLE = 1e-9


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
    return np.stack([np.ones_like(first), first, second, first * second], axis=-1)


def _is_product(bases: np.ndarray, targets: np.ndarray, margin: float = 1.0) -> np.ndarray:
    """Tell, with shape (pairs, targets), which targets need a pair's product, and nothing else."""
    whole, linear = (
        np.linalg.norm(targets - part @ (np.linalg.pinv(part, 1e-10) @ targets), axis=1)
        for part in (bases, bases[..., :3])
    )
    return whole <= margin * ROUNDING * linear + NEGLIGIBLE * (margin - 1)


def _as_product(target: np.ndarray, names: tuple[str, str], pair: np.ndarray) -> Product | None:
    """Return the product of a pair of columns that gives a target, if there is one."""
    seen = ~np.isnan(target + pair.sum(axis=0))
    target, pair = target[seen], pair[:, seen]
    if len(target) < FEWEST_ROWS or not (pair.std(axis=1).all() and target.std()):
        return None
    centres, spreads = pair.mean(axis=1), pair.std(axis=1)
    basis = _bases(*((pair - centres[:, None]) / spreads[:, None]))
    level, *slopes, cross = np.linalg.lstsq(basis, target, 1e-10)[0]
    if abs(cross) < 1e-6 * target.std() or np.linalg.matrix_rank(basis) < 2 + len(set(names)):
        return None
    if not _is_product(basis[None], target[:, None] - target.mean()).item():
        return None
    shifts = centres - spreads * np.array(slopes[::-1]) / cross
    constant = level - slopes[0] * slopes[1] / cross
    return Product(names, shifts.tolist(), float(cross / spreads.prod()), float(constant))


def find_products(
    columns: Mapping[str, np.ndarray],
    allowed: Mapping[str, Collection[str]],
    needed: Collection[str] | None = None,
) -> dict[str, Product]:
    """Return the columns that are products of two others, each after any product that is its own factor.

    `allowed` lists, for each column that may be a product, the columns that may be its factors. If some are
    `needed`, one of its factors must be among those.
    """
    names, table = list(columns), np.array(list(columns.values()))
    complete = np.flatnonzero(~np.isnan(table).any(axis=0))
    if not allowed or len(complete) < FEWEST_ROWS:
        return {}
    # Without its extremes a rare dummy would be constant, and every pair would have to be tried in full.
    extremes = table[:, complete].argmax(axis=1), table[:, complete].argmin(axis=1)
    spaced = np.linspace(0, len(complete) - 1, FIRST_ROWS).astype(int)
    few = table[:, complete[np.unique(np.hstack([spaced, *extremes]))]]
    few = few - few.mean(axis=1, keepdims=True)
    few /= few.std(axis=1, keepdims=True) + 1e-300
    is_needed = np.array([needed is None or name in needed for name in names])
    first, second = np.nonzero(np.triu(is_needed | is_needed[:, None]))
    # The margin lets the first rows pass whatever all of them might.
    likely = _is_product(_bases(few[first], few[second]), few[list(map(names.index, allowed))].T, margin=3.0)
    found: dict[str, Product] = {}

    def involves(name: str, other: str) -> bool:
        return name == other or (name in found and any(involves(f, other) for f in found[name].factors))

    # Of three columns of signs each is the product of the others, so the last that is written goes first.
    for code, pairs in reversed(list(zip(allowed, likely.T))):
        for a, b in zip(first[pairs], second[pairs]):
            pair = names[a], names[b]
            usable = all(name in allowed[code] and not involves(name, code) for name in pair)
            if usable and (product := _as_product(columns[code], pair, table[[a, b]])):
                found[code] = product
                break
    order = sorted(
        [code for code in allowed if code in found],
        key=lambda code: sum(involves(code, other) for other in found),
    )
    return {code: found[code] for code in order}
