"""Evaluating each factor once on the training rows, and again, unchanged, on new ones."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np
import pandas as pd
from patsy.builtins import C, bs, cc, cr

from copmodels.errors import DataError, FormulaError, InputError
from copmodels.formula.columns import Column, disguise, is_missing, level_codes, typed, typed_like
from copmodels.formula.environment import DEFAULTS, Environment, find_function
from copmodels.formula.expressions import analyse
from copmodels.formula.fingerprint import changed_code
from copmodels.formula.limits import MAX_COLUMNS, quoted, rows
from copmodels.formula.source import DataLike, Source, as_raw, no_such_column
from copmodels.formula.state import State, encode_attributes, restore_attributes

Columns = Mapping[str, Column]

_MarkedCategorical = type(C(None))
# What a formula takes from its environment and cannot change later, as containers are copied.
FIXED = (int, float, str, np.generic, np.ndarray, np.ufunc, list, tuple, dict)


def require_finite(values: np.ndarray, code: str) -> np.ndarray:
    """Return `values`, or say in how many rows they are infinite or NaN."""
    finite = np.isfinite(values)
    if not finite.all():
        count = np.count_nonzero(~finite.reshape(len(values), -1).all(axis=1))
        hint = "Correct or remove these rows" + ("; log needs positive values." if "log" in code else ".")
        raise DataError(f"{quoted(code)} is infinite or undefined in {rows(count)}. {hint}")
    return values


class Scope:
    """The training rows that a formula's code runs on, and the factors learnt from them.

    Parameters
    ----------
    columns : mapping
        Typed columns of `n` rows.
    text : frozenset of str
        The columns that came as text, which nobody has declared to be factors.
    bindings : mapping
        The constants and functions taken from the caller's environment.
    saved : mapping, optional
        What `learned` gave for the same rows.
    """

    def __init__(
        self,
        columns: Columns,
        n: int,
        text: frozenset[str],
        bindings: Environment,
        saved: State | None = None,
    ) -> None:
        self.columns, self.n, self.text, self.bindings, self.saved = columns, n, text, bindings, saved or {}
        self._factors: dict[str, Factor] = {}

    def with_columns(self, columns: Columns, text: frozenset[str], bindings: Environment) -> "Scope":
        """Return the scope of other columns of the same rows, which keeps the factors already learnt."""
        other = Scope(columns, self.n, text, bindings, self.saved)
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

    def setting(self, code: str) -> object:
        """Return the value of code that is not a factor, such as the ``k`` of a smooth."""
        return _Program(code, self).run(self.columns)

    def recode(self, source: Source, names: Iterable[str]) -> dict[str, tuple[Column, np.ndarray]]:
        """Return, for each column of new data, its known values typed like ours, and where they stand."""
        recoded = {}
        for name, raw in source.read(names).items():
            if name not in self.columns:
                raise no_such_column(name, self.columns)
            present = ~is_missing(raw)
            known = raw if present.all() else raw[present]
            recoded[name] = typed_like(known, self.columns[name], name), present
        return recoded

    def complete_rows(self, frame: DataLike, names: Iterable[str]) -> tuple[Columns, np.ndarray]:
        """Return the named columns of new data on the rows that have them all, and a mask of those rows."""
        source = Source(frame)
        recoded = self.recode(source, names)
        complete = np.ones(len(source.index), dtype=bool)
        for _, present in recoded.values():
            complete &= present
        return {name: values[complete[present]] for name, (values, present) in recoded.items()}, complete


class _Learner(Protocol):
    """One of patsy's stateful transforms, once it has seen the training rows."""

    def transform(self, *args: object, **kwargs: object) -> object: ...


class _Program:
    """One expression, with the state of each transform that it calls."""

    def __init__(self, code: str, scope: Scope) -> None:
        self.expression = analyse(code)
        self.variables = tuple(name for name in self.expression.names if name in scope.columns)
        self._bindings = scope.bindings
        self.text = {name: scope.columns[name] for name in self.variables if name in scope.text}
        self._transforms: dict[int, _Learner] = {}
        self._saved = scope.saved.get(code, {})
        bound = (scope.bindings.get(name, 0) for name in (*self.expression.names, *self.expression.functions))
        self.runs_own_code = not all(isinstance(value, FIXED) for value in bound)
        for name in self.expression.names:
            is_constant = name in scope.bindings or name in DEFAULTS
            if name not in scope.columns and not is_constant:
                raise no_such_column(name, scope.columns)

    def run(self, columns: Columns) -> Any:
        program, code = self.expression.program, self.expression.code
        if program is None:
            return (
                columns[self.variables[0]]
                if self.variables
                else self._value(columns, self.expression.names[0])
            )
        try:
            # Bad values are reported afterwards, by term and with a count.
            with np.errstate(all="ignore"):
                return eval(program, {"value": partial(self._value, columns), "site": self._site})
        except InputError:
            raise
        except Exception as error:  # The code is the caller's, and may raise anything.
            self.refuse_disguised_text()
            if isinstance(error, NotImplementedError) and "knots" in str(error):
                raise DataError(
                    f"Some values lie outside the outer knots of {quoted(code)}, where it is undefined. Give "
                    "it lower_bound= and upper_bound=, or use s() or cr(), which extend linearly."
                ) from error
            raise DataError(f"Cannot evaluate {quoted(code)}: {type(error).__name__}: {error}") from error

    def learned(self) -> State:
        return {str(number): encode_attributes(learner) for number, learner in self._transforms.items()}

    def refuse_disguised_text(self) -> None:
        for name, column in self.text.items():
            if found := disguise(column):
                raise DataError(
                    f"The column {quoted(name)} holds {found}. Convert it (pd.to_numeric, pd.to_datetime, or "
                    "decimal=, thousands= and na_values= in pd.read_csv), or wrap it in C() for a factor."
                )

    def _value(self, columns: Columns, name: str) -> object:
        if name not in self.variables:
            return self._bindings[name] if name in self._bindings else DEFAULTS[name]
        column = columns[name]
        if column.dtype.kind == "i" and self.expression.multiplies and self.expression.head != "C":
            column = column.astype(float)  # Integers overflow silently.
        return pd.Series(column, name=name, copy=True)

    def _site(self, number: int, function: str | Callable[..., object]) -> Callable[..., object]:
        if isinstance(function, str):
            function = find_function(function, self._bindings)
        if hasattr(function, "__patsy_stateful_transform__"):
            return partial(self._transform, number, function)
        return function

    def _transform(self, number: int, function: Any, *args: Any, **kwargs: Any) -> object:
        if args and np.ndim(args[0]) and np.asarray(args[0]).dtype.kind == "f":
            require_finite(np.asarray(args[0]), self.expression.code)  # One bad row would spoil them all.
        if number not in self._transforms:
            size = kwargs.get("df", args[1] if len(args) > 1 else None)
            if function in (bs, cr, cc) and (size or 0) > MAX_COLUMNS:
                raise FormulaError(
                    f"{quoted(self.expression.code)} is past the limit of {MAX_COLUMNS:,} design columns."
                )
            learner = function.__patsy_stateful_transform__()
            learner.memorize_chunk(*args, **kwargs)
            learner.memorize_finish()
            restore_attributes(learner, self._saved.get(str(number), {}))
            self._transforms[number] = learner
        return self._transforms[number].transform(*args, **kwargs)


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
        self._columns, self._program = scope.columns, _Program(code, scope)
        self.variables = self._program.variables
        self.levels: list[Hashable] | None = None
        self.contrast: object = None
        self.ordered = False
        result = self._program.run(scope.columns)
        column = self._as_column(result, scope.n)
        self.time = {"M": "dates", "m": "durations"}.get(column.dtype.kind)
        self.values: np.ndarray
        if isinstance(result, _MarkedCategorical):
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
        self.require_unchanged()
        if not self._is_rowwise:
            raise FormulaError(
                f"{quoted(self.code)} depends on the other rows of the data, so it would mean something else "
                "on new rows. Use center() or standardize(), which remember the training rows, or compute "
                "it as a column first."
            )
        return self._evaluate(columns, n) if n else self.values[:0]

    def _evaluate(self, columns: Columns, n: int) -> np.ndarray:
        return self._encode(self._as_column(self._program.run(columns), n))

    @cached_property
    def _is_rowwise(self) -> bool:
        """Whether rows taken alone keep their values. The extreme rows betray any mean, rank or quantile."""
        if self._program.expression.column is not None:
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
        if isinstance(column, pd.Categorical) and self._program.text and disguise(column):
            self._program.refuse_disguised_text()

    def _as_column(self, result: Any, n: int) -> Column:
        if isinstance(result, _MarkedCategorical):
            if np.ndim(result.data) != 1:
                raise DataError(f"{quoted(self.code)} must be given one column.")
            result = result.data
        if not self.variables:
            if not isinstance(result, int | float | np.number):
                raise DataError(
                    f"{quoted(self.code)} reads no column of the data. Add its values to the data."
                )
            return np.full(n, float(result))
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
        return typed(raw, self.code)

    def _learn_levels(self, column: Column, declared: Iterable[Hashable] | None) -> np.ndarray:
        """Set the levels, and return the training rows' codes."""
        self.ordered = isinstance(column, pd.Categorical) and bool(column.ordered)
        if declared is not None:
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
            column = column - np.datetime64("1970-01-01")
        return column / np.timedelta64(1, "D") if self.time else column.astype(float, copy=False)
