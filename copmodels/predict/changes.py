"""The changes in a column over which its marginal effects mean something."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from copmodels.errors import DataError
from copmodels.fitted.specification import Specification
from copmodels.formula.factors import Factor
from copmodels.predict import shapes
from copmodels.predict.scenario import Scenario, known_values

# Half of the step of a slope, as a share of the column's spread or of a positive value.
STEP = 1e-4
# A term with more steps than this, such as round(x), is read as a staircase that stands for a slope.
MOST_STEPS = 20


class Change(NamedTuple):
    """A change in one column of the data: per unit, by `step`, or from the level `reference` to `level`."""

    column: str
    level: object = None
    reference: object = None
    step: float | None = None

    @property
    def is_contrast(self) -> bool:
        return self.level is not None

    def label(self, column: str | None = None) -> str:
        """Return its name in a table, perhaps under another name for the column."""
        name = column or self.column
        if not self.is_contrast:
            return name if self.step is None else f"{name}[+{self.step:g}]"
        ends = (f"({end})" if isinstance(end, Values) else str(end) for end in (self.level, self.reference))
        return f"{name}[{' - '.join(ends)}]"


class Values(str):
    """Several values of a column that the model does not tell apart, in words: "1 to 5"."""


class Move(NamedTuple):
    """A change, with the column's two settings and the distance that their difference is divided by."""

    change: Change
    high: object
    low: object
    distance: np.ndarray | float = 1.0


def _levels(name: str, column: pd.Series) -> list[Move]:
    reference, *others = column.drop_duplicates().sort_values()
    if len(others) == 1 and reference == 0 and others[0] == 1:
        return [Move(Change(name), others[0], reference)]
    return [Move(Change(name, level, reference), level, reference) for level in others]


def _in_words(values: np.ndarray, members: np.ndarray) -> object:
    """Describe the sorted `values` at the positions `members`."""
    if len(members) == 1:
        return values[members[0]].item()
    # Digits enough to tell values apart that lie far from zero.
    digits = 4 + max(int(np.log10(np.abs(values).max() / np.ptp(values))), 0)
    runs = np.split(members, np.flatnonzero(np.diff(members) > 1) + 1)
    words = [
        " to ".join(
            f"{end:.0f}" if end % 1 == 0 else f"{end:.{digits}g}" for end in np.unique(values[run[[0, -1]]])
        )
        for run in runs[:3]
    ]
    return Values(", ".join(words + ["..."] * (len(runs) > 3)))


def _contrasts(name: str, values: np.ndarray, groups: np.ndarray) -> list[Move]:
    first, *others = (np.flatnonzero(groups == group) for group in range(groups.max() + 1))
    reference = _in_words(values, first)
    return [
        Move(Change(name, _in_words(values, members), reference), values[members[0]], values[0])
        for members in others
    ]


def _stands_for_all(factors: Sequence[Factor], name: str, spec: Specification, settings: np.ndarray) -> bool:
    """Tell whether the factors keep their values in every row when the column takes these `settings`."""
    rows = spec.used(np.arange(len(spec.sample.index)))
    return all(
        np.array_equal(factor.at(name, settings, rows).ravel(), factor.values[rows].ravel())
        for factor in factors
    )


def _one_more(spec: Specification, name: str, factors: Sequence[Factor], start: np.ndarray) -> Move:
    """Return the move by one unit or, if the column spans no more than that, by a power of ten."""
    own = known_values(spec, name).to_numpy()
    span = float(np.ptp(own))
    step = 1 if span > 1 else 10.0 ** np.ceil(np.log10(span) - 1)
    rows = spec.used(np.arange(len(spec.sample.index)))
    try:
        is_defined = all(np.isfinite(factor.at(name, own + step, rows)).all() for factor in factors)
    except DataError:
        is_defined = False
    # A term such as bs() ends with the data, so the top rows take the last step within them.
    top = np.inf if is_defined else np.maximum(own.max(), start)
    return Move(Change(name, step=step), np.minimum(start + step, top), np.minimum(start, top - step))


def _small_steps(column: pd.Series, values: np.ndarray) -> np.ndarray:
    own = column.to_numpy()
    return STEP * np.minimum(own.std(ddof=1), np.where(own.min() > 0, values, np.inf))


def _slope(name: str, column: pd.Series, start: np.ndarray) -> Move:
    step, own = _small_steps(column, np.where(start > 0, start, np.inf)), column.to_numpy()
    # A term may end with the data, so a value within them is not moved out of them.
    high = np.minimum(start + step, np.maximum(own.max(), start))
    low = np.maximum(start - step, np.minimum(own.min(), start))
    return Move(Change(name), high, low, high - low)


def _has_slope(factor: Factor, name: str, column: pd.Series, values: np.ndarray) -> bool:
    """Tell whether a factor's slopes say how it changes. Those of a curve in a count do not."""
    if factor.levels is not None:
        return False
    if values[0] in (0, 1) and not np.any(values % 1):
        return shapes.is_straight(factor, name, values) and not shapes.is_flat(factor, name, values)
    is_steep = shapes.is_steep(factor, name, values, _small_steps(column, values))
    return not is_steep and not shapes.jumps(factor, name, values)


def moves_of(scenario: Scenario, name: str, factors: Sequence[Factor]) -> list[Move]:
    """Return the moves of a column, in a scenario's rows, that a prediction reads through `factors`.

    A factor or a stepped term gives contrasts, and a smooth term a slope. A curve in a count, or a slope
    together with steps, gives one more unit. Times give none, since they have no natural unit.
    """
    spec, column = scenario.spec, known_values(scenario.spec, name)
    if column.dtype.kind in "Mm":
        is_factor = column.dtype.kind == "m" and all(factor.levels is not None for factor in factors)
        return _levels(name, column) if is_factor else []
    if not pd.api.types.is_numeric_dtype(column) or column.nunique() <= 2:
        return _levels(name, column)
    start = scenario.column(name).to_numpy()
    coded = [factor for factor in factors if not factor.is_column]
    if not coded:
        return [_slope(name, column, start)]
    values, places = np.unique(column, return_inverse=True)
    if not shapes.takes_any_value(coded, name, values):
        return _contrasts(name, values, shapes.groups(factors, name, values))
    if all(shapes.is_flat(factor, name, values) for factor in factors):
        groups = shapes.groups(factors, name, values)
        firsts = values[np.unique(groups, return_index=True)[1]]
        if 1 < len(firsts) <= MOST_STEPS and _stands_for_all(factors, name, spec, firsts[groups[places]]):
            return _contrasts(name, values, groups)
        return [_one_more(spec, name, coded, start)]
    if all(_has_slope(factor, name, column, values) for factor in coded):
        return [_slope(name, column, start)]
    return [_one_more(spec, name, coded, start)]
