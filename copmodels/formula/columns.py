"""Turning columns of any dtype into the few that formulas compute with.

A typed column is a NumPy array of float64, int64, bool, datetime64 or timedelta64, a
`pandas.Categorical` without unused levels, or a pandas array of times that have a zone.
"""

import re
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import TypeAlias, TypeGuard

import numpy as np
import pandas as pd

from copmodels.errors import DataError
from copmodels.formula.limits import MAX_LEVELS, quoted, quoted_list

#: A NumPy or pandas array, as the caller holds it.
Raw: TypeAlias = np.ndarray | pd.api.extensions.ExtensionArray
#: A typed column.
Column: TypeAlias = np.ndarray | pd.Categorical | pd.arrays.DatetimeArray

_NUMERIC = re.compile(r"[-+−(<>]?\s*[$€£¥]?\s*[-+]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?\s*[%$€£¥)]?")
_DATE = re.compile(r"(\d{4}[-/]\d\d?([-/]\d\d?)?|\d\d?[-/.]\d\d?[-/.]\d{2,4})([ T]\d\d?:\d\d.*)?")
# The most categories that pass for a factor: months, if any label is text, as file readers leave them; and
# hours, if all are numbers, which someone has more likely declared.
MOST_NUMERALS, MOST_NUMBERS = 12, 24
_KINDS = {
    "boolean": "b",
    "integer": "i",
    **dict.fromkeys(["floating", "mixed-integer-float", "decimal", "empty"], "f"),
    **dict.fromkeys(["date", "datetime", "datetime64"], "M"),
    **dict.fromkeys(["timedelta", "timedelta64"], "m"),
}


def is_missing(raw: Raw) -> np.ndarray:
    """Return which values are missing."""
    if raw.dtype.kind == "f":  # Nullable and Arrow floats can hold NaN beside their own NA.
        return np.isnan(raw if isinstance(raw, np.ndarray) else raw.to_numpy(float, na_value=np.nan))
    return np.asarray(pd.isna(raw))


def _categorise(raw: Raw) -> pd.Categorical:
    codes, found = pd.factorize(raw)
    if len(found) > MAX_LEVELS:  # Too many for a design, so not worth the time of a sort.
        return pd.Categorical.from_codes(codes, pd.Index(np.asarray(found, dtype=object), dtype=object))
    levels = pd.Categorical([str(label) for label in found])
    return pd.Categorical.from_codes(levels.codes[codes], dtype=levels.dtype, validate=False)


def _without_unused(column: pd.Categorical) -> pd.Categorical:
    # Linear in rows, where pandas' own method sorts them.
    used = np.bincount(column.codes, minlength=len(column.categories)) > 0
    if used.all():
        return column
    return pd.Categorical.from_codes(
        (used.cumsum() - 1)[column.codes], column.categories[used], column.ordered
    )


def _times(raw: Raw) -> Column:
    values = raw if isinstance(raw, pd.arrays.DatetimeArray) else np.asarray(raw)
    # Objects may each have a zone of their own.
    if values.dtype == object and all(pd.Timestamp(value).tz for value in values):
        values = pd.to_datetime(values, utc=True).tz_convert(values[0].tzinfo)
    times = pd.DatetimeIndex(values)
    return times.to_numpy() if times.tz is None else times.array


def has_zone(column: Raw) -> TypeGuard[pd.arrays.DatetimeArray]:
    """Tell whether a column holds times with a zone."""
    return isinstance(column.dtype, pd.DatetimeTZDtype)


def clock_times(column: Column, zone: str | None = None) -> Column:
    """Return times as the clocks of their own zone, or of `zone`, show them; any other column as it is."""
    if not has_zone(column):
        return column
    return (column.tz_convert(zone) if zone else column).tz_localize(None).to_numpy()


def typed(raw: Raw, name: str) -> Column:
    """Return values with none missing as a typed column, which may share their memory."""
    if isinstance(raw, pd.Categorical):
        return _without_unused(raw)
    if isinstance(raw, pd.arrays.PeriodArray):
        raw = raw.to_timestamp()
    kind = raw.dtype.kind
    if kind == "O" and not isinstance(raw.dtype, pd.StringDtype):
        raw = np.asarray(raw, dtype=object)
        kind = _KINDS.get(pd.api.types.infer_dtype(raw, skipna=False), "O")
    if kind == "c":
        raise DataError(f"{quoted(name)} holds complex numbers. Take their real part or modulus.")
    try:
        if kind == "M":
            return _times(raw)
        if kind == "m":
            return pd.TimedeltaIndex(np.asarray(raw)).to_numpy()
        if kind == "b":
            return np.asarray(raw, dtype=bool)
        if kind in "iu":
            integers = np.asarray(raw)
            is_huge = integers.dtype.kind != "i" and np.abs(integers).max(initial=0) >= 2**63
            return integers.astype(float if is_huge else np.int64, copy=False)
        return np.asarray(raw, dtype=float) if kind == "f" else _categorise(raw)
    except (ValueError, TypeError, OverflowError, NotImplementedError) as error:
        raise DataError(f"{quoted(name)} must hold numbers, labels or dates, one per row: {error}") from error


def spread(values: Column, present: np.ndarray) -> Column:
    """Return `values` on the rows that are `present`, and missing values on the others."""
    if present.all():
        return values
    if isinstance(values, np.ndarray) and values.dtype == bool:
        values = pd.array(values, dtype="boolean")
    positions = np.where(present, present.cumsum() - 1, -1)
    return pd.api.extensions.take(values, positions, allow_fill=True)


def disguise(column: pd.Categorical) -> str | None:
    """Return a phrase with examples if a text column seems to hold numbers or dates."""
    labels = [str(label).strip() for label in column.categories[:200]]
    for pattern, what in ((_DATE, "dates"), (_NUMERIC, "numbers")):
        matches = [label for label in labels if pattern.fullmatch(label)]
        if matches and 2 * len(matches) >= len(labels):
            others = [label for label in labels if label not in matches]
            beside = f", beside {quoted_list(others[:3])}" if others else ""
            return f"text that looks like {what} ({quoted_list(matches[:3])}{beside})"
    return None


def numbers_as_categories(column: Column) -> str | None:
    """Return a phrase with examples if a categorical column seems to hold a measurement."""
    if not isinstance(column, pd.Categorical) or len(labels := column.categories) <= MOST_NUMERALS:
        return None
    if labels.dtype.kind in "iuf":
        is_many = len(labels) > MOST_NUMBERS
        return f"{len(labels):,} categories that are numbers ({quoted_list(labels[:3])})" if is_many else None
    found = disguise(column) if pd.api.types.is_string_dtype(labels.dtype) else None
    return found and f"{len(labels):,} categories of {found}"


def find_levels(values: Column, levels: Sequence[Hashable]) -> np.ndarray:
    """Return the position of each value among `levels`, or a negative number of its own if it is none."""
    codes, found = pd.factorize(values, use_na_sentinel=False)
    position = {str(level): j for j, level in enumerate(levels)} | {
        level: j for j, level in enumerate(levels)
    }
    labels = pd.Index(found).tolist()
    table = [position.get(label, position.get(str(label), ~j)) for j, label in enumerate(labels)]
    return np.array(table, dtype=np.intp)[codes]


def level_codes(values: Column, levels: Sequence[Hashable], name: str) -> np.ndarray:
    """Return the position of each value among `levels`."""
    codes = find_levels(values, levels)
    if codes.min(initial=0) < 0:
        new = pd.Index(pd.unique(values[codes < 0])).tolist()
        raise DataError(
            f"{quoted(name)} has the new level {quoted_list(new)}, which the model does not know. Its levels "
            f"are {quoted_list(levels)}."
        )
    return codes


def in_zone_of(model: Column, values: Column, name: str) -> Column:
    """Return new values with any times in the zone of the training column `model`."""
    if has_zone(model) and has_zone(values):
        return values.tz_convert(model.tz)
    if has_zone(model):
        raise DataError(
            f"{quoted(name)} had the time zone {model.tz} when the model was built, but now has none. Say "
            f"which it is in, as with .dt.tz_localize({str(model.tz)!r})."
        )
    if has_zone(values):
        raise DataError(
            f"{quoted(name)} had no time zone when the model was built, but now has {values.tz}. Convert it "
            "to the zone of the fitted times, and remove the zone with .dt.tz_localize(None)."
        )
    return values


def typed_like(raw: Raw, model: Column, name: str) -> Column:
    """Return new values, with none missing, typed and coded like the training column `model`."""
    if not len(raw):
        return model[:0]
    values = typed(raw, name)
    if isinstance(model, pd.Categorical):
        return pd.Categorical.from_codes(
            level_codes(values, model.categories.tolist(), name), dtype=model.dtype
        )
    if model.dtype == bool:
        return level_codes(values, [False, True], name).astype(bool)
    if isinstance(values, pd.Categorical):
        values = typed(np.asarray(values), name)
    if isinstance(values, pd.Categorical) and model.dtype.kind == "M":
        # Only ISO dates are unambiguous; other text is refused below.
        with suppress(ValueError):
            values = typed(pd.to_datetime(np.asarray(values), format="ISO8601"), name)
    if model.dtype.kind in "if" and values.dtype.kind in "bif":
        return values.astype(np.result_type(values, model), copy=False)
    if values.dtype.kind != model.dtype.kind:
        held = {"M": "dates", "m": "durations"}.get(model.dtype.kind, "numbers")
        raise DataError(
            f"{quoted(name)} held {held} when the model was built, but now holds {quoted(values[0])}. "
            f"Convert it to {held}."
        )
    return values
