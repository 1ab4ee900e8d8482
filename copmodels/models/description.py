"""Describing data before modelling them."""

from collections.abc import Sequence

from copmodels.calls import checked_call
from copmodels.formula.source import DataLike
from copmodels.inference.description import describe_columns
from copmodels.models.frames import ResultFrame


class Description(ResultFrame):
    """A row of moments and tests per column. Its attribute `kendall` has a row per pair of columns."""

    _metadata = [*ResultFrame._metadata, "kendall"]
    kendall: ResultFrame

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n\n{self.kendall!r}" if len(self.kendall) else super().__repr__()

    def _repr_html_(self) -> str:
        return f"{super()._repr_html_()}{self.kendall._repr_html_()}"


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
    moments, pairs = describe_columns(data, columns, adf)
    result = Description.of(moments, "Descriptive statistics")
    result.kendall = ResultFrame.of(pairs, "Kendall's tau")
    return result
