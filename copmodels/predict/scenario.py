"""The fitted distribution of the responses at some rows, and quantities computed from it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from copmodels.errors import DataError
from copmodels.fitted.fit import Fit
from copmodels.margins import Margin
from copmodels.numerics.branches import quiet
from copmodels.numerics.jet import Real
from copmodels.numerics.quadrature import slices

ALL = slice(None)
BLOCK = 16384


class Quantity(NamedTuple):
    """Something to compute in each row.

    Attributes
    ----------
    function : callable
        ``function(rows, etas)``, where `rows` is a slice and each predictor has shape (batch, rows or 1).
    numbers : sequence of int
        The equations whose predictors it takes.
    reduce : callable
        Maps those predictors, which may be jets, to fewer before `function` gets them.
    guide : callable, optional
        A smooth stand-in, for a `function` that moves in steps.
    """

    function: Callable[[slice, Sequence[Any]], Any]
    numbers: Sequence[int]
    reduce: Callable[[list[Real]], list[Real]] = list
    guide: Callable[[slice, Sequence[Any]], Any] | None = None


class Law:
    """A fit's designs on new rows, or on the training rows.

    Parameters
    ----------
    fit : Fit
    new : frame or mapping, optional
    overrides : mapping, optional
        Columns to use in place of the rows' own.
    """

    def __init__(self, fit: Fit, new: Any = None, overrides: Mapping[str, Any] | None = None) -> None:
        self.fit, self.spec, self.new, self.overrides = fit, fit.spec, new, dict(overrides or {})
        self.index = fit.spec.index if new is None else fit.spec.sample.clean(new, []).index
        self.size = len(self.index)
        self._designs: dict[int, tuple[np.ndarray, np.ndarray | None]] = {}

    def with_columns(self, overrides: Mapping[str, Any]) -> Law:
        """Return the law with some columns set."""
        return Law(self.fit, self.new, self.overrides | dict(overrides)) if overrides else self

    def columns(self, names: Sequence[str]) -> pd.DataFrame:
        """Return cleaned columns of the rows."""
        own = [name for name in names if name not in self.overrides]
        frame = self.spec.frame[own] if self.new is None else self.spec.sample.clean(self.new, own)
        return frame.reset_index(drop=True).assign(**{k: v for k, v in self.overrides.items() if k in names})

    def design(self, number: int) -> tuple[np.ndarray, np.ndarray | None]:
        """Return an equation's matrix, which has one row if it is constant, and its offset."""
        design = self.spec.equations[number].design
        if id(design) not in self._designs:
            built: tuple[np.ndarray, np.ndarray | None]
            if design.is_constant:
                built = design.matrix[:1], None
            elif self.overrides.keys() & set(design.variables):
                rows = self.spec.columns if self.new is None else self.columns(design.variables)
                built = design.build(dict(rows) | self.overrides)
            elif self.new is None:
                built = (
                    self.spec.used(design.matrix),
                    None if design.offset is None else self.spec.used(design.offset),
                )
            else:
                built = design.build(self.new)
            self._designs[id(design)] = built
        return self._designs[id(design)]

    def own(self, number: int) -> int:
        """Return the equation of the specification that a number refers to."""
        return number

    def per_row(self, values: Any, what: str) -> np.ndarray:
        """Return one value, or one for each row, as a flat array. A Series is aligned by its index."""
        if isinstance(values, pd.Series) and not values.index.equals(self.index) and values.index.is_unique:
            values = values.reindex(self.index) if self.index.isin(values.index).all() else values
        array = np.atleast_1d(np.asarray(values))
        if array.ndim > 1 or len(array) not in (1, self.size):
            raise DataError(f"{what} must be one value, or one for each of the {self.size} rows.")
        return array

    def numbers(self, *parts: int) -> list[int]:
        """Return the equations of some margins and, for part -1, of the copula."""
        every = range(len(self.spec.equations))
        return [number for part in parts for number in every[self.spec.likelihood.parts[part]]]

    def etas(
        self, numbers: Sequence[int], params: np.ndarray | None = None, rows: slice = ALL
    ) -> list[np.ndarray]:
        """Return linear predictors for a batch of named coefficients; by default, for the estimate."""
        params, found = self.fit.params[None] if params is None else params, []
        for number in numbers:
            matrix, offset = self.design(number)
            eta = params[:, self.spec.likelihood.columns[self.own(number)]] @ cut(matrix, rows).T
            found.append(eta if offset is None else eta + offset[rows])
        return found

    def unpack(self, parts: Sequence[int], rows: slice, etas: Sequence[Any]) -> list[tuple[Any, list[Any]]]:
        """Return the family and the parameters of each part, from the predictors of all of them in turn."""
        remaining, found = iter(etas), []
        for part in parts:
            values = [
                self.spec.equations[i].parameter.from_predictor(next(remaining)) for i in self.numbers(part)
            ]
            found.append((self.spec.copula, values) if part == -1 else self._margin(part, rows, values))
        return found

    def _margin(self, j: int, rows: slice, values: list[Any]) -> tuple[Margin, list[Any]]:
        margin, scale = self.fit.distributions[j]
        if not self.spec.margins[j].ranked:
            return margin, values
        if scale is None:
            return margin, [values[0], 1.0]
        number, coefs = scale
        if number != self.numbers(j)[0]:
            return margin, values
        columns = self.spec.likelihood.columns[number]
        eta = coefs @ self.spec.transform[columns, columns].T @ cut(self.design(number)[0], rows).T
        return margin, [values[0], np.exp(eta)]

    @quiet
    def part(self, part: int) -> tuple[Any, list[Any]]:
        """Return a margin, or for part -1 the copula, with its parameters of shape (1, rows or 1)."""
        return self.unpack([part], ALL, self.etas(self.numbers(part)))[0]

    @quiet
    def evaluate(self, quantity: Quantity) -> np.ndarray:
        """Return a quantity in each row, at the estimate."""
        result = np.empty((1, self.size))
        for rows in slices(self.size, BLOCK):
            etas = self.etas(quantity.numbers, rows=rows)
            result[:, rows] = np.where(
                np.isnan(sum(etas, 0.0)), np.nan, quantity.function(rows, quantity.reduce(etas))
            )
        return result[0]


def cut(array: np.ndarray, rows: slice) -> np.ndarray:
    """Return some rows of an array that has one for each, or a single one for all."""
    return array if len(array) == 1 else array[rows]
