"""Rows that run along one covariate while the others stay at typical values."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from copmodels.errors import UnsupportedError, choose
from copmodels.fitted.model import FittedModel
from copmodels.fitted.specification import Specification, covariates_of
from copmodels.predict.scenario import Scenario
from copmodels.predict.shapes import takes_any_value

GRID_POINTS = 60
NEW_GROUP = "(a new group)"


def is_continuous(spec: Specification, name: str) -> bool:
    """Tell whether a column can fill an axis: it holds numbers, more than two of them, and is no factor."""
    column = spec.frame[name].dropna()
    if not pd.api.types.is_numeric_dtype(column) or column.nunique() <= 2:
        return False
    factors = [factor for equation in spec.equations for factor in equation.design.factors_of(name)]
    return takes_any_value(factors, name, np.unique(column))


def _typical(column: pd.Series) -> object:
    """Return a value that occurs, since numbers too may be the levels of a factor."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.mode().iloc[0]
    return column.iloc[column.array.argsort()[len(column) // 2]]


def typical_rows(
    spec: Specification, settings: pd.DataFrame | Mapping[str, Sequence[object]]
) -> pd.DataFrame:
    """Return a row for each of the `settings`, with any covariate that they lack at a typical value."""
    given = pd.DataFrame(settings).reset_index(drop=True)
    given.columns = [choose("covariate", name, spec.covariates) for name in given.columns]
    typical = {name: _typical(spec.frame[name].dropna()) for name in spec.covariates if name not in given}
    given = pd.concat([given, pd.DataFrame(typical, given.index)], axis=1)
    # Curves are those of a group that is not known.
    return given.assign(**dict.fromkeys(spec.sample.groupings, NEW_GROUP))


def as_positions(values: Sequence[object] | np.ndarray | pd.Series) -> np.ndarray:
    """Return numbers as floats, durations in days, and dates in days from 1970."""
    column = pd.Series(values)
    if column.dtype.kind == "M":
        column = column - pd.Timestamp(0, tz=column.dt.tz and "UTC")
    return (column / pd.Timedelta(days=1) if column.dtype.kind == "m" else column).to_numpy(float)


class Profile:
    """One covariate of a fitted model, as an axis.

    Attributes
    ----------
    name : str
    levels : list or None
        Its values, unless it varies smoothly.
    """

    def __init__(self, model: FittedModel, name: str) -> None:
        self.model, self.name = model, choose("covariate", name, model.spec.covariates)
        if self.name in model.spec.crowded:
            raise UnsupportedError(
                f"{self.name!r} has too many levels for an axis.", "Name another covariate."
            )
        self.column = model.spec.frame[self.name].dropna()
        smooth = self.column.dtype.kind in "Mm" or is_continuous(model.spec, self.name)
        self.levels = None if smooth else self.column.drop_duplicates().sort_values().tolist()

    @classmethod
    def leading(cls, model: FittedModel, names: Sequence[str], against: np.ndarray) -> "Profile":
        """Return the one of the covariates `names` that goes most closely with a value in each row."""
        shown = set(model.spec.covariates) - set(model.spec.crowded)
        names = [name for name in names if name in shown] or names
        frame, target = model.spec.frame[list(names)], pd.Series(against).rank()

        def closeness(name: str) -> float:
            column = frame[name]
            is_factor = isinstance(column.dtype, pd.CategoricalDtype)
            scores = target.groupby(column, observed=True).transform("mean") if is_factor else column.rank()
            with np.errstate(all="ignore"):
                return round(float(np.nan_to_num(abs(scores.corr(target)))), 8)

        return cls(model, max(names, key=closeness) if len(names) > 1 else names[0])

    @classmethod
    def of_dependence(cls, model: FittedModel) -> "Profile | None":
        """Return the covariate that the copula follows most closely, if it has any."""
        varying = [equation for equation in model.spec.dependence if equation.design.covariates]
        if not varying:
            return None
        return cls.leading(
            model, covariates_of(varying), Scenario(model).input(varying[0]).at(model.at.coefs)[0]
        )

    @property
    def grid(self) -> list[object]:
        """The values at which to draw a curve."""
        if self.levels is not None:
            return self.levels
        low, high = self.column.min(), self.column.max()
        return [*(low + (high - low) * share for share in np.linspace(0, 1, GRID_POINTS)[:-1]), high]

    @property
    def landmarks(self) -> list[object]:
        """A few values that stand for the rest: the 10th, 50th and 90th percentiles, or the first levels."""
        if self.levels is not None:
            return self.levels[:6]
        return self.column.quantile([0.1, 0.5, 0.9], interpolation="nearest").drop_duplicates().tolist()

    def scenario(self, values: Sequence[object]) -> Scenario:
        """Return the model at these values, with the other covariates typical."""
        return Scenario(self.model, typical_rows(self.model.spec, {self.name: values}))

    def positions(self, values: Sequence[object] | pd.Series) -> np.ndarray:
        """Return where values lie on the axis."""
        if self.levels is None:
            return as_positions(values)
        return pd.Index(self.levels).get_indexer(pd.Index(list(values))).astype(float)
