"""Running the code of one factor."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Protocol

import numpy as np
import pandas as pd
from patsy.builtins import bs, cc, cr

from copmodels.errors import DataError, FormulaError, InputError
from copmodels.formula import habits
from copmodels.formula.columns import Column, disguise, numbers_as_categories
from copmodels.formula.context import Context
from copmodels.formula.environment import DEFAULTS, find_function
from copmodels.formula.limits import MAX_COLUMNS, quoted, rows
from copmodels.formula.operators import is_sum, operate, summing
from copmodels.formula.source import no_such_column
from copmodels.formula.state import State, encode_attributes, restore_attributes

Columns = Mapping[str, Column]

# What a formula takes from its environment and cannot change later, as containers are copied.
FIXED = (int, float, str, np.generic, np.ndarray, np.ufunc, list, tuple, dict)

#: pandas' methods that compare by order.
ORDER_METHODS = frozenset(["lt", "le", "gt", "ge", "between"])
# Ways to read a time as a count of its unit.
_COUNTING = ("astype", "view", "asi8", "int64", "float64", "to_numeric", "array", "asarray", "to_numpy")


def require_finite(values: np.ndarray, code: str) -> np.ndarray:
    """Return `values`, or say in how many rows they are infinite or NaN."""
    finite = np.isfinite(values)
    if not finite.all():
        count = np.count_nonzero(~finite.reshape(len(values), -1).all(axis=1))
        hint = "Correct or remove these rows" + ("; log needs positive values." if "log" in code else ".")
        raise DataError(f"{quoted(code)} is infinite or undefined in {rows(count)}. {hint}")
    return values


def refuse_numbers_as_categories(name: str, column: Column) -> None:
    """Raise if a categorical column seems to hold a measurement."""
    if found := numbers_as_categories(column):
        raise DataError(
            f"The column {quoted(name)} holds {found}. Convert it (pd.to_numeric, or convert_categoricals="
            "False in pd.read_stata and pd.read_spss), or wrap it in C() for a factor."
        )


class _Learner(Protocol):
    """One of patsy's stateful transforms, once it has seen the training rows."""

    def transform(self, *args: object, **kwargs: object) -> object: ...


class Program:
    """One expression, with the state of each transform that it calls.

    Parameters
    ----------
    code : str
    columns : mapping
        The training columns.
    context : Context
    saved : mapping
        What `learned` gave for the same rows.
    """

    def __init__(self, code: str, columns: Columns, context: Context, saved: State) -> None:
        self.expression = expression = context.read(code)
        self.variables = tuple(name for name in expression.names if name in columns)
        self._columns, self._context, self._saved = columns, context, saved
        self.text = {name: columns[name] for name in self.variables if name in context.text}
        self._transforms: dict[int, _Learner] = {}
        constants = [self._constant(name) for name in expression.names if name not in columns]
        bound = (context.bindings.get(name, 0) for name in (*constants, *expression.functions))
        self.runs_own_code = not all(isinstance(value, FIXED) for value in bound)
        for name in constants:
            if name not in context.bindings and name not in DEFAULTS:
                raise no_such_column(name, columns)

    @property
    def is_opaque(self) -> bool:
        """Whether it calls or indexes anything that is not known to take each row by itself."""
        expression = self.expression
        is_ufunc = (isinstance(vars(np).get(name), np.ufunc) for name in expression.attributes)
        return self.runs_own_code or "Subscript" in expression.kinds or not all(is_ufunc)

    @property
    def _needs_text(self) -> bool:
        """Whether it could tell text from the categories that hold it, whose methods give categories."""
        is_plain_factor = self.expression.head == "C" and not self.is_opaque and len(self.variables) == 1
        return not (is_plain_factor or self._context.legacy)

    @property
    def _needs_all_levels(self) -> bool:
        """Whether it reads the places of levels, to which the unused ones count."""
        expression = self.expression
        return not (
            expression.attributes.isdisjoint(("codes", "categories", *ORDER_METHODS))
            and expression.kinds.isdisjoint(("Lt", "LtE", "Gt", "GtE"))
        )

    def run(self, columns: Columns) -> Any:
        """Return what the code gives on some rows."""
        program, code = self.expression.program, self.expression.code
        if program is None:
            name = self.expression.names[0]
            return columns[name] if self.variables else self._value(columns, name)
        names = {
            "value": partial(self._value, columns),
            "site": self._site,
            "operate": partial(operate, code),
        }
        try:
            # Bad values are reported afterwards, by term and with a count.
            with np.errstate(all="ignore"):
                return eval(program, names)
        except InputError:
            raise
        except Exception as error:  # The code is the caller's, and may raise anything.
            raise self._explained(error) from error

    def _explained(self, error: Exception) -> DataError:
        self.refuse_disguised_text()
        expression = self.expression
        if expression.head != "C":
            for name in self.variables:
                refuse_numbers_as_categories(name, self._columns[name])
        if isinstance(error, NotImplementedError) and "knots" in str(error):
            return DataError(
                f"Some values lie outside the outer knots of {quoted(expression.code)}, where it is "
                "undefined. Give it lower_bound= and upper_bound=, or use s() or cr(), which extend linearly."
            )
        known = habits.FUNCTIONS | habits.USAGE
        advice = "".join(f" {known[name]}" for name in expression.functions if name in known)
        return DataError(
            f"Cannot evaluate {quoted(expression.code)}: {type(error).__name__}: {error}.{advice}"
        )

    def learned(self) -> State:
        """Return what each stateful transform learned."""
        return {str(number): encode_attributes(learner) for number, learner in self._transforms.items()}

    def refuse_disguised_text(self) -> None:
        """Raise if a column of text that it reads seems to hold numbers or dates."""
        for name, column in self.text.items():
            if found := disguise(column):
                raise DataError(
                    f"The column {quoted(name)} holds {found}. Convert it (pd.to_numeric, pd.to_datetime, or "
                    "decimal=, thousands= and na_values= in pd.read_csv), or wrap it in C() for a factor."
                )

    def _constant(self, name: str) -> str:
        """Return the name under which a constant is bound: one within ``lag()`` is the same in every row."""
        lag = self.expression.lags.get(name)
        return lag.root if lag else name

    def _value(self, columns: Columns, name: str) -> object:
        if name not in self.variables:
            name, bindings = self._constant(name), self._context.bindings
            return bindings[name] if name in bindings else DEFAULTS[name]
        column, is_factor = columns[name], self.expression.head == "C"
        may_overflow = self.expression.multiplies or (
            self.expression.calls_power and not self._context.legacy
        )
        if column.dtype.kind == "i" and may_overflow and not is_factor:
            column = column.astype(float)  # Integers overflow silently.
        if name in self.text and self._needs_text:
            column = np.asarray(column, dtype=object)
        elif isinstance(column, pd.Categorical) and name in self._context.declared and self._needs_all_levels:
            column = column.set_categories(self._context.declared[name])
            self._context.placed.add(name)
        series = pd.Series(column, name=name, copy=True)
        if column.dtype.kind in "Mm" and column.dtype != self._columns[name].dtype:
            return self._in_fitted_unit(series, pd.Series(self._columns[name][:0]).dt.unit)
        return series

    def _in_fitted_unit(self, times: pd.Series, unit: str) -> pd.Series:
        """Return new times in the unit of the training rows. Only code that may count it rounds them."""
        if self.runs_own_code or not self.expression.attributes.isdisjoint(_COUNTING):
            return times.dt.as_unit(unit)
        try:
            return pd.Series(times.array.as_unit(unit, round_ok=False), name=times.name)
        except ValueError:
            return times

    def _site(self, number: int, function: str | Callable[..., object]) -> Callable[..., object]:
        if isinstance(function, str):
            function = find_function(function, self._context.bindings)
        if hasattr(function, "__patsy_stateful_transform__"):
            return partial(self._transform, number, function)
        if self._context.legacy:
            return function
        checked = partial(_without_output, function) if isinstance(function, np.ufunc) else function
        return partial(summing, self.expression.code, checked) if is_sum(function) else checked

    def _transform(self, number: int, function: Any, *args: Any, **kwargs: Any) -> object:
        if args and np.ndim(args[0]) and np.asarray(args[0]).dtype.kind == "f":
            require_finite(np.asarray(args[0]), self.expression.code)  # One bad row would spoil them all.
        if number not in self._transforms:
            size = kwargs.get("df", args[1] if len(args) > 1 else None)
            degree = kwargs.get("degree", args[3] if function is bs and len(args) > 3 else 0)
            if function in (bs, cr, cc) and max(size or 0, degree) > MAX_COLUMNS:
                raise FormulaError(
                    f"{quoted(self.expression.code)} is past the limit of {MAX_COLUMNS:,} design columns."
                )
            if function is DEFAULTS["scale"] and not self._context.legacy:
                _require_switches(*args, **kwargs)
            learner = function.__patsy_stateful_transform__()
            learner.memorize_chunk(*args, **kwargs)
            learner.memorize_finish()
            restore_attributes(learner, self._saved.get(str(number), {}))
            self._transforms[number] = learner
        return self._transforms[number].transform(*args, **kwargs)


def _without_output(function: np.ufunc, *args: Any, **kwargs: Any) -> object:
    # NumPy would take one more argument for the place to write its result, and so ignore it.
    if len(args) > function.nin:
        raise TypeError(f"{function.__name__}() takes {function.nin} argument{'s' * (function.nin > 1)}")
    return function(*args, **kwargs)


def _require_switches(x: object, center: object = True, rescale: object = True, ddof: object = 0) -> None:
    # R takes numbers here for the centre and the scale themselves.
    if center not in (True, False) or rescale not in (True, False):
        raise TypeError("a centre or scale of your own is written I((x - 50) / 10)")
