"""Columns that a user computed from others, such as a product or a square, which the model cannot follow."""

from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from copmodels.errors import UnsupportedError
from copmodels.formula.tokens import quote
from copmodels.numerics.branches import quiet
from copmodels.numerics.products import FEWEST_ROWS, find_products

# A factor with more levels than this is not searched.
MOST_LEVELS = 20
POWERS = {"I({}**3)": 3.0, "I({}**4)": 4.0, "sqrt({})": 0.5, "I(1 / {})": -1.0}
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

    def _search(self, name: str) -> list[Computed]:
        columns = {key: values for key, (_, values) in self._numbers.items()}
        own = [key for key, (source, _) in self._numbers.items() if source == name]
        targets = [
            key for key in self._frame if key in columns and key != name and key not in self._responses
        ]
        if not (own and targets):
            return []
        found = {
            target: [quote(self._numbers[factor][0]) for factor in product.factors]
            for target, product in find_products(columns, dict.fromkeys(targets, columns), own).items()
        }
        powers = [
            Computed(target, term.format(quote(name)))
            for target in targets
            if name in columns and (term := _power(columns[target], columns[name]))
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


@quiet
def _power(target: np.ndarray, base: np.ndarray) -> str | None:
    """Return the form of the power or logarithm of a column that gives a target, in any unit."""
    seen = ~np.isnan(target + base)
    # Of a few values, any function is some power.
    if seen.sum() < FEWEST_ROWS or len(np.unique(base[seen][:1000])) < 4:
        return None
    target, base = target[seen] - target[seen].mean(), base[seen]
    for term, values in {"log({})": np.log(base), **{term: base**p for term, p in POWERS.items()}}.items():
        values = values - values.mean()
        gaps = target - values * (values @ target) / (values @ values)
        if np.linalg.norm(gaps) < ROUNDING * np.linalg.norm(target):
            return term
    return None
