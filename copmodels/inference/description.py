"""Describing data before modelling them."""

from collections.abc import Hashable, Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import special, stats

from copmodels.arguments import Names, as_list
from copmodels.errors import DataError, choose, ignoring
from copmodels.formula import Design
from copmodels.formula.source import DataLike, Source, is_foreign


def kendall_test(x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """Return Kendall's tau-b and its p-value, with a continuity correction."""
    tau, pvalue = stats.kendalltau(x, y, method="asymptotic")
    untied = [
        (len(v) ** 2 - np.sum(np.unique(v, return_counts=True)[1].astype(float) ** 2)) / 2 for v in (x, y)
    ]
    excess = abs(tau) * np.sqrt(untied[0] * untied[1])
    if not excess:
        return tau, pvalue
    return tau, 2 * special.ndtr(special.ndtri(pvalue / 2) * max(1 - 1 / excess, 1e-300))


def level_codes(designs: Sequence[Design], frame: pd.DataFrame) -> list[str]:
    """Return the columns of numbers that only name the levels of a factor, as in ``C(region)``."""
    found = []
    for name in frame.select_dtypes("number"):
        factors = [factor for design in designs for factor in design.factors_of(name)]
        if factors and all(len(factor.levels or ()) == frame[name].nunique() for factor in factors):
            found.append(name)
    return found


def numeric_columns(data: DataLike, columns: Names) -> pd.DataFrame:
    """Return the columns of a user's table that can be described, as floats."""
    if is_foreign(data) or isinstance(data, dict):
        data = Source(data).to_pandas()
    try:
        frame = pd.DataFrame(data)
    except (TypeError, ValueError) as error:
        raise DataError(f"The data must be a table or a dict of equally long columns: {error}") from error
    if columns is not None:
        frame = frame[[choose("column", name, frame.columns) for name in as_list(columns)]]
    frame = frame.infer_objects().select_dtypes(["number", "bool"], exclude="timedelta").astype(float)
    if frame.empty:
        raise DataError("There is no numeric column to describe. Convert text with pd.to_numeric.")
    infinite = np.isinf(frame).sum()
    if infinite.any():
        name = infinite.idxmax()
        raise DataError(f"The column {name!r} is infinite in {infinite[name]} rows. Replace them with NaN.")
    return frame


def _varied(frame: pd.DataFrame) -> dict[Hashable, np.ndarray]:
    return {name: column.to_numpy() for name, column in frame.items() if column.max() > column.min()}


def moments_table(frame: pd.DataFrame, adf: bool = False) -> pd.DataFrame:
    """Return a row of moments and tests for each column."""
    skew, kurtosis, count = frame.skew(), frame.kurt(), frame.count()
    table = pd.DataFrame({"nobs": count, "mean": frame.mean(), "sd": frame.std(), "min": frame.min()})
    table = table.assign(median=frame.median(), max=frame.max(), skewness=skew, kurtosis=kurtosis + 3)
    varied = {name: values[~np.isnan(values)] for name, values in _varied(frame).items()}
    tests = {name: list(stats.jarque_bera(values)) for name, values in varied.items()}
    if adf:
        from statsmodels.tsa.stattools import adfuller

        # statsmodels 0.15 announces a change to the type of the result, whose first two entries stay.
        with ignoring(FutureWarning):
            tests = {name: [*row, *adfuller(varied[name])[:2]] for name, row in tests.items()}
    return table.join(
        pd.DataFrame.from_dict(
            tests,
            orient="index",
            columns=["jarque_bera", "jb_pvalue", "adf", "adf_pvalue"][: 4 if adf else 2],
        )
    )


def kendall_table(frame: pd.DataFrame) -> pd.DataFrame:
    """Return a row of Kendall's tau for each pair of columns."""
    pairs = {}
    for (a, x), (b, y) in combinations(_varied(frame).items(), 2):
        known = ~np.isnan(x + y)
        pairs[a, b] = kendall_test(x[known], y[known])
    index = pd.MultiIndex.from_tuples(list(pairs), names=["first", "second"])
    return pd.DataFrame(list(pairs.values()), index, ["tau", "pvalue"])
