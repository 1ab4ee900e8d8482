"""Evaluating each factor once on the training rows, and again, unchanged, on new ones."""

from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from patsy.builtins import C

from copmodels.arguments import require_order
from copmodels.errors import DataError, FormulaError, InputError
from copmodels.formula import habits
from copmodels.formula.columns import (
    Column,
    Raw,
    clock_times,
    disguise,
    in_zone_of,
    is_missing,
    level_codes,
    typed,
    typed_like,
)
from copmodels.formula.context import Context
from copmodels.formula.fingerprint import changed_code
from copmodels.formula.limits import quoted, rows
from copmodels.formula.program import Columns, Program, refuse_numbers_as_categories, require_finite
from copmodels.formula.source import DataLike, Source, as_raw, no_such_column
from copmodels.formula.state import State

MarkedCategorical = type(C(None))


class Scope:
    """The training rows that a formula's code runs on, and the factors learnt from them.

    Parameters
    ----------
    columns : mapping
        Typed columns of `n` rows.
    context : Context
    saved : mapping, optional
        What `learned` gave for the same rows.
    """

    def __init__(self, columns: Columns, n: int, context: Context, saved: State | None = None) -> None:
        self.columns, self.n, self.context, self.saved = columns, n, context, saved or {}
        self._factors: dict[str, Factor] = {}

    def with_columns(self, columns: Columns, context: Context) -> "Scope":
        """Return the scope of other columns of the same rows, which keeps the factors already learnt."""
        other = Scope(columns, self.n, context, self.saved)
        other._factors = {code: f for code, f in self._factors.items() if set(f.variables) <= columns.keys()}
        return other

    def learned(self) -> dict[str, State]:
        """Return, by each factor's code, what its stateful transforms learned."""
        found = {code: factor.learned() for code, factor in self._factors.items()}
        return {code: state for code, state in found.items() if state}

    def require_unchanged(self) -> None:
        """Raise if the user's own code no longer gives every factor its values."""
        for factor in self._factors.values():
            factor.require_unchanged()

    def factor(self, code: str) -> "Factor":
        """Return the factor with this code."""
        if code not in self._factors:
            self._factors[code] = Factor(code, self)
        return self._factors[code]

    def program(self, code: str) -> Program:
        """Return code that is ready to run on these columns."""
        return Program(code, self.columns, self.context, self.saved.get(code, {}))

    def setting(self, code: str) -> object:
        """Return the value of code that is not a factor, such as the ``k`` of a smooth."""
        return self.program(code).run(self.columns)

    def _lagged(self, source: Source, name: str) -> Raw:
        raw = self.context.lags[name].values(source.column, self.context.bindings)
        if len(raw) and is_missing(raw).all():
            raise DataError(
                f"No new row has an earlier one to give {quoted(name)}. Include the earlier rows, or give "
                f"the values as a column called {quoted(name)}."
            )
        return raw

    def recode(self, source: Source, names: Iterable[str]) -> dict[str, tuple[Column, np.ndarray]]:
        """Return, for each column of new data, its known values typed like ours, and where they stand."""
        names, recoded = list(names), {}
        lags = {name for name in names if name in self.context.lags and name not in source.names}
        for name in names:
            if name in self.context.groupings and name not in source.index.names and not source.find(name):
                raise DataError(
                    f"The new rows have no column {quoted(name)}, which says whose random effects they get.",
                    "To average over groups, fill it with a label that the fit has not seen.",
                )
        given = source.read(name for name in names if name not in lags)
        for name in names:
            raw = self._lagged(source, name) if name in lags else given[name]
            if name not in self.columns:
                raise no_such_column(name, self.columns)
            present = ~is_missing(raw)
            if name in self.context.groupings and present.any():
                recoded[name] = typed(raw[present], name), present
                continue
            values = typed_like(raw if present.all() else raw[present], self.columns[name], name)
            if self.context.legacy:
                values = clock_times(values, None if source.is_pandas else "UTC")
            recoded[name] = in_zone_of(self.columns[name], values, name), present
        return recoded

    def complete_rows(self, frame: DataLike, names: Iterable[str]) -> tuple[Columns, np.ndarray]:
        """Return the named columns of new data on the rows that have them all, and a mask of those rows."""
        source = Source(frame)
        recoded = self.recode(source, names)
        complete = np.ones(len(source.index), dtype=bool)
        for _, present in recoded.values():
            complete &= present
        return {name: values[complete[present]] for name, (values, present) in recoded.items()}, complete


class Factor:
    """One factor, learnt from the training rows.

    Attributes
    ----------
    values : ndarray
        Floats of shape (n,) or (n, width), not yet checked to be finite, or each row's level as a code.
    levels : list or None
        The labels, if the factor is categorical.
    time : str or None
        "dates" or "durations" if the values are these, counted in days.
    """

    def __init__(self, code: str, scope: Scope) -> None:
        self.code = code
        self._columns, self._program = scope.columns, scope.program(code)
        self._legacy = scope.context.legacy
        self.variables = self._program.variables
        self.levels: list[Hashable] | None = None
        self.contrast: object = None
        self.ordered = False
        result = self._program.run(scope.columns)
        column = self._as_column(result, scope.n)
        self.time = {"M": "dates", "m": "durations"}.get(column.dtype.kind)
        self.values: np.ndarray
        if isinstance(result, MarkedCategorical):
            self.contrast, self.time = result.contrast, None
            self.values = self._learn_levels(column, result.levels)
        elif column.dtype.kind in "Ob":
            self._refuse_if_undeclared(column)
            self.values = self._learn_levels(column, None)
        else:
            self.values = self._encode(column)

    @property
    def width(self) -> int:
        """The number of levels or of numeric columns."""
        return len(self.levels) if self.levels is not None else int(np.prod(self.values.shape[1:]))

    def require_numbers(self, role: str, *, allow_time: bool = False) -> None:
        """Raise unless the factor is one numeric column."""
        if self.levels is not None:
            for name in self.variables:
                refuse_numbers_as_categories(name, self._columns[name])
            raise DataError(f"{quoted(self.code)} is categorical, but {role} must be numeric.")
        if self.values.ndim > 1:
            raise DataError(f"{quoted(self.code)} has {self.width} columns, but {role} must have one.")
        if not allow_time:
            self.refuse_time()

    def refuse_time(self) -> None:
        """Raise if the factor holds dates or durations, which have no natural unit."""
        if self.time:
            raise DataError(
                f"{quoted(self.code)} holds {self.time}. Convert them to numbers (such as years or days), or "
                f"write C({self.code}) for a factor or s({self.code}) for a smooth."
            )

    def learned(self) -> State:
        """Return what each stateful transform in the code learned."""
        return self._program.learned()

    def require_unchanged(self) -> None:
        """Raise if the user's own code no longer gives the training rows their values."""
        if not self._program.runs_own_code:
            return
        try:
            again = self._evaluate(self._columns, len(self.values))
        except InputError as error:
            raise changed_code(self.code) from error
        if again.shape != self.values.shape or not np.allclose(again, self.values, 1e-12, 0, equal_nan=True):
            raise changed_code(self.code)

    def on(self, columns: Columns, n: int) -> np.ndarray:
        """Return the factor on `n` new rows, with the training rows' levels and transforms."""
        self._require_rowwise()
        return self._evaluate(columns, n) if n else self.values[:0]

    def labels_on(self, columns: Columns, n: int) -> Column:
        """Return its values on new rows, which need not be among its levels."""
        self._require_rowwise()
        return self._as_column(self._program.run(columns), n) if n else np.zeros(0)

    def _require_rowwise(self) -> None:
        self.require_unchanged()
        if not self._is_rowwise:
            raise FormulaError(
                f"{quoted(self.code)} depends on the other rows of the data, so it would mean something else "
                "on new rows. Use center() or standardize(), which remember the training rows, or lag() "
                "or diff(), or compute it as a column first."
            )

    @property
    def is_column(self) -> bool:
        """Whether it is a column of the data, as it stands."""
        return self._program.expression.column is not None

    def at(self, name: str, values: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Return the factor, as a table, on some training rows with other values of the column `name`."""
        columns = {other: self._columns[other][positions] for other in self.variables} | {name: values}
        return self.on(columns, len(values)).reshape(len(values), -1)

    def _evaluate(self, columns: Columns, n: int) -> np.ndarray:
        return self._encode(self._as_column(self._program.run(columns), n))

    @cached_property
    def _is_rowwise(self) -> bool:
        """Whether rows taken alone keep their values. The extreme rows betray any mean, rank or quantile."""
        if self.is_column:
            return True
        first = np.nan_to_num(self.values.reshape(len(self.values), -1)[:, 0])
        tolerance = 1e-12 * np.abs(self.values[np.isfinite(self.values)]).max(initial=0)
        for row in {0, len(first) - 1, int(first.argmin()), int(first.argmax())}:
            try:
                alone = self._evaluate({name: self._columns[name][[row]] for name in self.variables}, 1)
            except InputError:
                return False
            if not np.allclose(alone, self.values[[row]], rtol=1e-9, atol=tolerance, equal_nan=True):
                return False
        return True

    def _refuse_if_undeclared(self, column: Column) -> None:
        if isinstance(column, pd.Categorical) and self._program.text:
            # Python adds and multiplies text without complaint.
            is_arithmetic = "BinOp" in self._program.expression.kinds and not self._legacy
            if is_arithmetic or disguise(column):
                self._program.refuse_disguised_text()

    def _as_column(self, result: Any, n: int) -> Column:
        if isinstance(result, MarkedCategorical):
            if np.ndim(result.data) != 1:
                raise DataError(f"{quoted(self.code)} must be given one column.")
            result = result.data
        if not self.variables:
            if not isinstance(result, int | float | np.number):
                raise DataError(
                    f"{quoted(self.code)} reads no column of the data. Add its values to the data."
                )
            return np.full(n, float(result))
        if np.isscalar(result):
            advice = habits.USAGE.get(self._program.expression.head or "", "")
            raise DataError(f"{quoted(self.code)} gives one value, not one for each row. {advice}".strip())
        is_matrix = getattr(result, "ndim", 1) == 2 and result.shape[1] > 1
        raw = np.asarray(result) if is_matrix else as_raw(result, quoted(self.code))
        if len(raw) != n:
            raise DataError(f"{quoted(self.code)} gives {len(raw):,} values for {rows(n)}.")
        if is_matrix and raw.dtype.kind not in "biuf":
            raise DataError(f"{quoted(self.code)} has several columns, so they must be numeric.")
        if is_matrix:
            return raw.astype(float, copy=False)
        if raw.dtype.kind != "f" and (count := is_missing(raw).sum()):
            raise DataError(f"{quoted(self.code)} is undefined in {rows(count)}. Correct or remove them.")
        column = typed(raw, self.code)
        return clock_times(column) if self._legacy else column

    def _learn_levels(self, column: Column, declared: Iterable[Hashable] | None) -> np.ndarray:
        """Set the levels, and return the training rows' codes."""
        self.ordered = isinstance(column, pd.Categorical) and bool(column.ordered)
        if declared is not None:
            if not self._legacy:
                require_order(declared, f"levels= in {quoted(self.code)}")
            try:
                self.levels = pd.CategoricalDtype(declared).categories.tolist()
            except (TypeError, ValueError) as error:
                raise FormulaError(f"The levels of {quoted(self.code)} must be distinct labels.") from error
            return self._encode(column)
        if isinstance(column, pd.Categorical):
            self.levels = column.categories.tolist()
            return column.codes
        if column.dtype == bool:
            self.levels = [False, True]
            return column.astype(np.intp)
        if column.dtype.kind == "f":
            require_finite(column, self.code)
        codes, found = pd.factorize(column, sort=True)
        self.levels = pd.Index(found).tolist()
        return codes

    def _encode(self, column: Column) -> np.ndarray:
        if self.levels is not None:
            return level_codes(column, self.levels, self.code)
        if column.dtype.kind == "O":
            raise DataError(f"{quoted(self.code)} gave numbers on the training rows, but now gives text.")
        if column.dtype.kind == "M":
            column = clock_times(column, "UTC") - np.datetime64("1970-01-01")
        return column / np.timedelta64(1, "D") if self.time else column.astype(float, copy=False)
