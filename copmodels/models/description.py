"""Describing data before modelling them."""

from collections.abc import Sequence
from functools import cached_property

import pandas as pd

from copmodels.calls import checked_call
from copmodels.formula.source import DataLike
from copmodels.inference.description import kendall_table, moments_table, numeric_columns
from copmodels.models.frames import ResultFrame

# The pairs of more columns than this are not printed.
MOST_PRINTED = 30


class _Pairs:
    """Kendall's tau of every pair, found when first needed, since hundreds of columns take many seconds."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self._frame, self.are_printed = frame, 1 < frame.shape[1] <= MOST_PRINTED

    @cached_property
    def table(self) -> ResultFrame:
        return ResultFrame.of(kendall_table(self._frame), "Kendall's tau")

    def __getstate__(self) -> dict[str, object]:
        # A pickle of statistics must not hold the rows.
        return {"table": self.table, "are_printed": self.are_printed}


class Description(ResultFrame):
    """A row of moments and tests per column."""

    _metadata = [*ResultFrame._metadata, "_pairs"]
    _pairs: _Pairs

    @property
    def kendall(self) -> ResultFrame:
        """Tau-b and its p-value, in a row for each pair of columns."""
        return self._pairs.table

    def __repr__(self) -> str:
        return super().__repr__() + (f"\n\n{self.kendall!r}" if self._pairs.are_printed else "")

    def _repr_html_(self) -> str:
        return f"{super()._repr_html_()}{self.kendall._repr_html_() if self._pairs.are_printed else ''}"


@checked_call
def describe(data: DataLike, columns: Sequence[str] | None = None, adf: bool = False) -> Description:
    """Describe the numeric columns of a table.

    Parameters
    ----------
    data : DataFrame or mapping
    columns : list of str, optional
    adf : bool
        Whether to add the augmented Dickey-Fuller test of a unit root, for series in time order.

    Returns
    -------
    DataFrame
        Moments (a normal's kurtosis is 3) and the Jarque-Bera test. Its attribute ``kendall`` holds tau-b
        and its p-value for each pair.
    """
    frame = numeric_columns(data, columns)
    result = Description.of(moments_table(frame, adf), "Descriptive statistics")
    result._pairs = _Pairs(frame.copy())
    return result
