"""The caller's data, in whatever container, and arrays that run alongside it."""

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from os import PathLike
from typing import Any, Protocol, TypeAlias, runtime_checkable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from copmodels.errors import DataError, suggest
from copmodels.formula.columns import Raw, is_missing
from copmodels.formula.habits import NAMES
from copmodels.formula.limits import quoted, quoted_list, rows
from copmodels.formula.tokens import python_name, quote


@runtime_checkable
class ForeignTable(Protocol):
    """A polars or Arrow table. Neither library need be installed."""

    @property
    def columns(self) -> Sequence[object]: ...

    def __getitem__(self, name: Any, /) -> ArrayLike: ...


DataLike: TypeAlias = (
    pd.DataFrame | pd.Series | ForeignTable | Mapping[str, object] | list[Mapping[str, object]] | np.ndarray
)
"""A user's data: a table, a dict of columns, records, or one row as a Series or dict."""

# The Arrow types whose meaning NumPy would lose.
_ARROW_KINDS = ("dictionary", "timestamp")


def _is_polars(value: object) -> bool:
    return type(value).__module__.startswith("polars.")


def is_foreign(value: object) -> bool:
    """Tell whether something comes from polars or Arrow."""
    return type(value).__module__.startswith(("polars.", "pyarrow."))


def _from_polars(values: Any) -> Raw:
    kind = type(values.dtype).__name__
    if kind in ("Enum", "Categorical"):
        levels = values.dtype.categories.to_list() if kind == "Enum" else None
        return pd.Categorical(values.to_numpy(), levels, ordered=levels is not None)
    if kind == "Datetime" and values.dtype.time_zone:
        return pd.DatetimeIndex(values.to_numpy(), tz="UTC").tz_convert(values.dtype.time_zone).array
    return np.asarray(values)


def _from_arrow(values: Any) -> Raw:
    """Return an Arrow array as a table's ``to_pandas`` would, which keeps dictionaries' order and zones."""
    return as_raw(values.to_pandas(), "An Arrow column")


def as_raw(values: Any, what: str) -> Raw:
    """Return one column's values as a NumPy or pandas array, copying only what is neither."""
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if isinstance(values, pd.Series | pd.Index):
        return values.to_numpy() if isinstance(values.dtype, np.dtype) else as_raw(values.array, what)
    if isinstance(values, pd.arrays.ArrowExtensionArray) and str(values.dtype).startswith(_ARROW_KINDS):
        return _from_arrow(values.__arrow_array__())
    if isinstance(values, pd.api.extensions.ExtensionArray):
        return values
    if is_foreign(values) and hasattr(values, "type") and hasattr(values, "to_pandas"):
        return _from_arrow(values)
    if _is_polars(values) and hasattr(values, "dtype"):
        values = _from_polars(values)
        if not isinstance(values, np.ndarray):
            return values
    if isinstance(values, list | tuple | np.ma.MaskedArray) and not any(map(np.ndim, values[:1])):
        return as_raw(pd.Series(values), what)  # NumPy would turn ["a", nan] into text.
    array = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
    if array.ndim == 0 or array.shape[1:] not in ((), (1,)):
        raise DataError(f"{what} must hold one value per row, but has shape {array.shape}.")
    return array.reshape(-1)


def _refuse_tables(data: Mapping[str, object]) -> None:
    tables = [name for name, value in data.items() if isinstance(value, pd.DataFrame)]
    if tables and len(tables) == len(data):
        raise DataError(
            f"The data are a dict of whole tables ({quoted_list(tables)}), as pd.read_excel(sheet_name=None) "
            f"gives. Choose one, as in data[{tables[0]!r}], or stack them with pd.concat(data)."
        )


def _as_frame(data: Any) -> Any:
    if isinstance(data, pd.DataFrame) or (_is_polars(data) and hasattr(data, "height")):
        return data
    if isinstance(data, pd.Series):
        return data.to_frame().T
    if isinstance(data, Mapping):
        _refuse_tables(data)
    try:
        if isinstance(data, Mapping):
            is_one_row = all(map(pd.api.types.is_scalar, data.values()))
            columns = {name: as_raw(c, quoted(name)) if is_foreign(c) else c for name, c in data.items()}
            return pd.DataFrame([columns] if is_one_row else columns)
        if hasattr(data, "column_names") and hasattr(data, "to_pandas"):
            return data.to_pandas()
        is_records = isinstance(data, list) and data and isinstance(data[0], Mapping)
        if is_records or (isinstance(data, np.ndarray) and data.dtype.names):
            return pd.DataFrame(data)
    except (ValueError, TypeError) as error:
        raise DataError(f"The data do not form a table: {error}. Give columns of one length.") from error
    raise DataError(
        f"The data must be a pandas or polars DataFrame or a dict of columns, not {type(data).__name__}."
        + (" Read a file with pandas first, as with pd.read_csv." if isinstance(data, str | PathLike) else "")
    )


class Source:
    """Read-only access to the caller's data, by column."""

    def __init__(self, data: DataLike) -> None:
        self._frame = _as_frame(data)
        self.is_pandas = isinstance(self._frame, pd.DataFrame)
        self.index: pd.Index = self._frame.index if self.is_pandas else pd.RangeIndex(len(self._frame))

    @property
    def names(self) -> dict[str, Hashable]:
        """The columns' labels, by their text."""
        columns = self._frame.columns
        return {str(label): label for label in (columns.tolist() if self.is_pandas else columns)}

    def find(self, name: str) -> str | None:
        """Return the column of this name or, failing that, the only one whose name looks the same."""
        names = self.names
        if name in names:
            return name
        alike = (
            [other for other in names if python_name(other) == python_name(name)]
            if not name.isascii()
            else []
        )
        return alike[0] if len(alike) == 1 else None

    def lacks(self, name: str) -> DataError:
        """Return the error for a name that is no column."""
        if name in self.index.names:
            return DataError(
                f"{quoted(name)} is in the data's index, not among its columns. Use data.reset_index()."
            )
        return no_such_column(name, self.names)

    def to_pandas(self) -> pd.DataFrame:
        """Return the whole table."""
        return self._frame if self.is_pandas else pd.DataFrame(self.read(self.names))

    def read(self, names: Iterable[str]) -> dict[str, Raw]:
        """Return the named columns."""
        if self.is_pandas and not self._frame.index.equals(self.index):
            raise DataError("The data's rows have changed since the model was built. Build it again.")
        labels, columns = self.names, {}
        for name in names:
            if (found := name if name in labels else self.find(name)) is None:
                raise self.lacks(name)
            column = self._frame[labels[found]]
            if isinstance(column, pd.DataFrame):
                raise DataError(
                    f"The data have {column.shape[1]} columns called {quoted(name)}. Rename them."
                )
            columns[name] = as_raw(column, f"The column {quoted(name)}")
        return columns

    def column(self, name: str) -> Raw:
        """Return one column."""
        return self.read([name])[name]

    def beside(self, values: str | ArrayLike, what: str) -> Raw:
        """Return a column, given by name or as an array, in the order of the data's rows."""
        return self.column(values) if isinstance(values, str) else aligned(values, self.index, what)

    def select(self, subset: Any) -> np.ndarray:
        """Return the positions of the rows that a mask or a list of index labels picks."""
        if not pd.api.types.is_list_like(subset):
            raise DataError(f"subset must be a boolean mask or a list of index labels, not {quoted(subset)}.")
        labels = subset if isinstance(subset, pd.Index) else None
        try:
            if labels is None:
                is_array = hasattr(subset, "dtype") or is_foreign(subset)
                labels = pd.Index(as_raw(subset, "subset") if is_array else list(subset))
            if not self._is_mask(labels, isinstance(subset, pd.Index)):
                found = self._locate(labels)
                # A set has no order to give the rows, so they keep the data's.
                return np.sort(found) if isinstance(subset, set | frozenset) else found
        except DataError:
            raise
        except (ValueError, TypeError) as error:
            raise DataError(f"subset must be a boolean mask or a list of index labels: {error}") from error
        mask = aligned(subset, self.index, "subset")
        known = np.flatnonzero(~is_missing(mask))
        return known[np.asarray(mask[known], dtype=bool)]

    def _is_mask(self, values: pd.Index, is_index: bool) -> bool:
        if pd.api.types.infer_dtype(values, skipna=True) == "boolean":
            return True
        if len(values) <= 2 or (is_index and not self.index.is_unique) or values.nlevels > 1:
            return False
        return set(values.dropna().unique()) <= {0, 1}

    def _locate(self, labels: pd.Index) -> np.ndarray:
        # A resample repeats labels too, but keeps about two thirds of them.
        if self.index.is_unique and len(labels) == len(self.index) > 4 * labels.nunique():
            raise DataError(
                f"subset has a value for every row, but only {labels.nunique()} distinct ones, so it is "
                "neither a mask nor a list of index labels. Write a condition, such as data['group'] == 1."
            )
        unknown = labels[~labels.isin(self.index)]
        if len(unknown):
            raise DataError(f"subset names rows that the data's index lacks: {quoted_list(unknown)}.")
        if self.index.is_unique:
            return self.index.get_indexer(labels)
        return np.flatnonzero(self.index.isin(labels))


def aligned(values: ArrayLike, index: pd.Index, what: str) -> Raw:
    """Return a value for each row of `index`: by label for a Series that has them all, else by position."""
    raw = as_raw(values, what)
    if isinstance(values, pd.Series | pd.DataFrame) and not values.index.equals(index):
        if values.index.is_unique and values.index.nlevels == index.nlevels:
            positions = values.index.get_indexer(index)
            if (positions >= 0).all():
                return raw[positions]
        default = pd.RangeIndex(len(index))
        if len(raw) == len(index) and not (values.index.equals(default) or index.equals(default)):
            raise DataError(
                f"The index of {what} does not match the data's. Align them, or pass its .to_numpy()."
            )
    if len(raw) != len(index):
        raise DataError(f"{what} has {len(raw):,} values, but the data have {rows(len(index))}.")
    return raw


def no_such_column(name: str, columns: Iterable[str]) -> DataError:
    """Return the error for a name that the data lack."""
    names = list(columns)
    for column in names:
        if column.strip(" \t\r\n\xa0\ufeff") == name:
            return DataError(
                f"The data have no column {quoted(name)}. Did you mean {column!r}? Its header has stray "
                f"spaces: strip them, or write {quote(column)}."
            )
    hint = suggest(name, names)
    # A formula reads pre-test or Sepal.Length as two names.
    if compound := [c for c in names if c != name and name in re.split(r"[-./ ]+", c)]:
        hint = f"Did you mean {compound[0]!r}?"
    elif name in NAMES:
        hint = NAMES[name]
    elif len(names) == 1 and (separators := [sep for sep in ";\t|" if name in names[0].split(sep)]):
        hint = f"All the headers are in one column: read the file with sep={separators[0]!r}."
    elif 2 * sum(column.startswith("Unnamed: ") for column in names) >= max(len(names), 1):
        hint = "Most columns have no header: if the file begins with a title, read it with skiprows."
    for column in names:
        if hint.endswith(f"{column!r}?") and quote(column) != column:
            hint += f" A formula writes it {quote(column)}."
    return DataError(f"The data have no column {quoted(name)}. {hint}")
