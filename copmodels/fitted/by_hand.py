"""Columns that a user computed from others, such as a product or a square, which the model cannot follow."""

from collections.abc import Callable, Collection
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from copmodels.errors import UnsupportedError
from copmodels.formula.tokens import quote
from copmodels.numerics.branches import quiet
from copmodels.numerics.products import FEWEST_ROWS, ProductSearch

# A factor with more levels than this is not searched.
MOST_LEVELS = 20
POWERS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "I({}**3)": lambda x: x * x * x,
    "I({}**4)": lambda x: np.square(x * x),
    "sqrt({})": np.sqrt,
    "I(1 / {})": np.reciprocal,
}
# A power that was stored in single precision, or rounded, may miss by this share of its spread.
ROUNDING = 1e-4


class Computed(NamedTuple):
    """A `column` whose values are those of a `term`."""

    column: str
    term: str


class ByHand:
    """Finds, among a model's `covariates`, those that were computed from another. Some are `responses`."""

    def __init__(self, covariates: pd.DataFrame, responses: Collection[str | None]) -> None:
        self._frame, self._responses, self._found = covariates, responses, dict[str, list[Computed]]()

    @cached_property
    def _numbers(self) -> dict[str, tuple[str, np.ndarray]]:
        """Each numeric column, and each dummy of a factor, with the name of the column that it is of."""
        found = {}
        for name in self._frame:
            column = self._frame[name]
            if column.dtype.kind in "biuf":
                found[name] = name, column.to_numpy(float)
            elif column.dtype == "category" and len(column.cat.categories) <= MOST_LEVELS:
                codes = np.where(column.isna(), np.nan, column.cat.codes)
                for code in range(len(column.cat.categories)):
                    found[f"{name}\n{code}"] = name, (codes == code) + 0.0 * codes
        return found

    @cached_property
    def _columns(self) -> dict[str, np.ndarray]:
        return {key: values for key, (_, values) in self._numbers.items()}

    @cached_property
    def _products(self) -> ProductSearch:
        return ProductSearch(self._columns)

    @cached_property
    def _directions(self) -> np.ndarray:
        return _unit_lengths(np.array(list(self._columns.values())))

    @quiet
    def _likely_powers(self, name: str) -> set[str]:
        """Return the columns that go closely with some power of one, or whose gaps keep that from showing."""
        curves = np.nan_to_num(_unit_lengths(np.array(list(_curves(self._columns[name]).values()))))
        is_far = np.abs(self._directions @ curves.T).max(axis=1) < 1 - ROUNDING
        return set(compress(self._columns, ~is_far | np.isnan(self._columns[name]).any()))

    def _search(self, name: str) -> list[Computed]:
        columns = self._columns
        own = [key for key, (source, _) in self._numbers.items() if source == name]
        targets = [
            key for key in self._frame if key in columns and key != name and key not in self._responses
        ]
        if not (own and targets):
            return []
        found = {
            target: [quote(self._numbers[factor][0]) for factor in product.factors]
            for target, product in self._products.find(dict.fromkeys(targets, columns), own).items()
        }
        likely = self._likely_powers(name) if name in columns else ()
        powers = [
            Computed(target, term.format(quote(name)))
            for target in targets
            if target in likely and (term := _power(columns[target], columns[name]))
        ]
        return powers + [
            Computed(key, f"I({a}**2)" if a == b else f"{a}:{b}") for key, (a, b) in found.items()
        ]

    def from_column(self, name: str) -> list[Computed]:
        """Return the columns that were computed from one."""
        if name not in self._found:
            self._found[name] = self._search(name)
        return self._found[name]

    def refuse_change(self, name: str, also_changed: Collection[str] = ()) -> None:
        """Raise if a change to a column would leave behind one that was computed from it."""
        for column, term in self.from_column(name):
            if column not in also_changed:
                raise UnsupportedError(
                    f"The column {column!r} was computed from {name!r}, and would keep its values while "
                    f"{name!r} changes, which gives a wrong answer.",
                    f"In the formula, write {term} in place of {quote(column)}.",
                )


def _curves(base: np.ndarray) -> dict[str, np.ndarray]:
    return {"log({})": np.log(base), **{term: power(base) for term, power in POWERS.items()}}


@quiet
def _unit_lengths(rows: np.ndarray) -> np.ndarray:
    centred = rows - rows.mean(axis=1, keepdims=True)
    return centred / np.linalg.norm(centred, axis=1, keepdims=True)


@quiet
def _power(target: np.ndarray, base: np.ndarray) -> str | None:
    """Return the form of the power or logarithm of a column that gives a target, in any unit."""
    seen = ~np.isnan(target + base)
    # Of a few values, any function is some power.
    if seen.sum() < FEWEST_ROWS or len(np.unique(base[seen][:1000])) < 4:
        return None
    target, base = target[seen] - target[seen].mean(), base[seen]
    for term, values in _curves(base).items():
        values = values - values.mean()
        gaps = target - values * (values @ target) / (values @ values)
        if np.linalg.norm(gaps) < ROUNDING * np.linalg.norm(target):
            return term
    return None
