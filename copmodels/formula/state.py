"""Columns, indexes and a formula's constants as plain data: JSON values and NumPy arrays."""

import datetime
import importlib
import re
import sys
from collections.abc import Hashable, Iterable, Mapping
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from copmodels.errors import InputError
from copmodels.formula.columns import Column, has_zone
from copmodels.formula.environment import Environment
from copmodels.formula.limits import quoted_list

State = Mapping[str, Any]
"""Plain data by name, as a saved file holds it."""

# Functions of these modules are saved by name.
_LIBRARIES = ("numpy", "scipy.special", "patsy.builtins", "pandas", "math", "builtins")
_CONTAINERS = {"list": list, "tuple": tuple, "set": set, "dict": dict}


class _NotPlain(Exception):
    """A value that plain data cannot hold."""


def _encode(value: Any) -> object:
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray) and value.dtype != object:
        return value
    if type(value) in _CONTAINERS.values():
        items = value.items() if isinstance(value, dict) else value
        return {"type": type(value).__name__, "value": [_encode(item) for item in items]}
    if isinstance(value, np.ndarray | pd.Index | range):
        return _encode(list(value))
    if isinstance(value, datetime.date):
        return {
            "type": "time" if isinstance(value, datetime.datetime) else "date",
            "value": value.isoformat(),
        }
    if isinstance(value, ModuleType):
        return {"type": "module", "value": value.__name__}
    name = getattr(value, "__name__", "")
    for library in _LIBRARIES:
        if getattr(sys.modules.get(library), "__dict__", {}).get(name) is value:
            return {"type": "function", "value": [library, name]}
    raise _NotPlain


def _decode(saved: object) -> object:
    if not isinstance(saved, dict):
        return saved
    kind, value = saved["type"], saved["value"]
    if kind in _CONTAINERS:
        return _CONTAINERS[kind](map(_decode, value))
    if kind == "module":
        return importlib.import_module(value)
    if kind == "function":
        return getattr(importlib.import_module(value[0]), value[1])
    return pd.Timestamp(value) if kind == "time" else datetime.date.fromisoformat(value)


def encode_bindings(bindings: Environment) -> tuple[dict[str, object], list[str]]:
    """Return the constants that can be saved, and the names of those that cannot."""
    constants, unsaved = {}, []
    for name, value in bindings.items():
        try:
            constants[name] = _encode(value)
        except _NotPlain:
            unsaved.append(name)
    return constants, unsaved


def decode_bindings(constants: State, unsaved: Iterable[str], environment: Environment) -> dict[str, object]:
    """Restore the saved constants, and take the others from `environment`."""
    bindings, needed = {}, list(unsaved)
    for name, saved in constants.items():
        try:
            bindings[name] = _decode(saved)
        except ImportError:
            needed.append(name)
    if absent := [name for name in needed if name not in environment]:
        raise InputError(
            f"The saved formula uses your own {quoted_list(absent)}, which a file cannot hold. Define or "
            "import it under the same name before loading."
        )
    return bindings | {name: environment[name] for name in needed}


def encode_attributes(learner: object) -> dict[str, object]:
    """Return those attributes of a stateful transform that plain data can hold."""
    return encode_bindings(vars(learner))[0]


def restore_attributes(learner: object, saved: State) -> None:
    """Put back the saved attributes, where the transform still has ones of those names."""
    attributes = vars(learner)
    attributes.update({name: _decode(value) for name, value in saved.items() if name in attributes})


def _encode_label(label: Hashable) -> object:
    try:
        return _encode(label)
    except _NotPlain:
        return None if label is pd.NA else str(label)


def encode_index(index: pd.Index) -> dict[str, object]:
    """Return an index as plain data. Labels of unusual types become text."""
    saved: dict[str, object]
    if isinstance(index, pd.MultiIndex):
        saved = {"type": "multi", "levels": list(map(encode_index, index.levels))}
        saved["codes"] = [np.array(codes) for codes in index.codes]
    elif isinstance(index, pd.RangeIndex):
        saved = {"type": "range", "values": [index.start, index.stop, index.step]}
    elif isinstance(index, pd.CategoricalIndex):
        saved = {"type": "category", "values": encode_column(index.array)}
    elif isinstance(index, pd.IntervalIndex):
        saved = {"type": "interval", "ends": [encode_index(index.left), encode_index(index.right)]}
        saved["closed"] = index.closed
    elif isinstance(index, pd.PeriodIndex):
        saved = {"type": "period", "values": index.asi8.copy(), "freq": index.freqstr}
    elif isinstance(index, pd.DatetimeIndex) and index.tz is not None:
        saved = {"type": "zoned", "values": index.tz_convert(None).to_numpy(), "zone": _zone_name(index)}
    elif isinstance(index.dtype, np.dtype) and index.dtype != object:
        saved = {"type": "array", "values": index.to_numpy()}
    else:
        saved = {"type": "labels", "values": [_encode_label(label) for label in index.tolist()]}
    return saved | {"names": [_encode_label(name) for name in index.names]}


def _zone_name(index: pd.DatetimeIndex) -> str:
    # dateutil names a zone by its file.
    name = re.sub(r"tzfile\('(?:.*zoneinfo/)?(.*)'\)", r"\1", str(index.tz))
    try:
        pd.Timestamp(0, tz=name)
    except (LookupError, ValueError, OSError):  # A zone without a name: keep the instants.
        return "UTC"
    return name


def decode_index(saved: State) -> pd.Index:
    """Invert `encode_index`."""
    kind, values = saved["type"], saved.get("values", ())
    if kind == "multi":
        index = pd.MultiIndex(list(map(decode_index, saved["levels"])), saved["codes"])
    elif kind == "range":
        index = pd.RangeIndex(*values)
    elif kind == "category":
        index = pd.CategoricalIndex(decode_column(values))
    elif kind == "interval":
        index = pd.IntervalIndex.from_arrays(*map(decode_index, saved["ends"]), closed=saved["closed"])
    elif kind == "period":
        index = pd.PeriodIndex.from_ordinals(values, freq=saved["freq"])
    elif kind == "zoned":
        index = pd.DatetimeIndex(values).tz_localize("UTC").tz_convert(saved["zone"])
    else:
        index = pd.Index(values if kind == "array" else list(map(_decode, values)), tupleize_cols=False)
    return index.set_names([_decode(name) for name in saved["names"]])


def encode_column(column: Column) -> np.ndarray | State:
    """Return a typed column, or an array of labels, as plain data."""
    if isinstance(column, pd.Categorical):
        return {
            "codes": column.codes.copy(),
            "levels": encode_index(column.categories),
            "ordered": column.ordered,
        }
    if has_zone(column):
        return {"times": encode_index(pd.DatetimeIndex(column))}
    return (
        encode_column(pd.Categorical.from_codes(*pd.factorize(column))) if column.dtype == object else column
    )


def decode_column(saved: np.ndarray | State) -> Column:
    """Invert `encode_column`."""
    if isinstance(saved, np.ndarray):
        return saved
    if "times" in saved:
        return decode_index(saved["times"]).array
    return pd.Categorical.from_codes(saved["codes"], decode_index(saved["levels"]), saved["ordered"])
