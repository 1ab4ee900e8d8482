"""Labelled coefficients with their errors and intervals, as in statsmodels."""

from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from copmodels.fitted.coefficients import Coefficients


class Estimates:
    """Some of a model's coefficients, at the positions `chosen`, under the names `labels`."""

    def __init__(self, coefficients: Coefficients, chosen: list[int], labels: list[str]) -> None:
        self._coefficients, self._chosen = coefficients, chosen
        self.params = pd.Series(coefficients.values[chosen], labels)

    def _table(self, alpha: float) -> pd.DataFrame:
        return self._coefficients.frame(alpha).iloc[self._chosen].set_axis(self.params.index)

    @cached_property
    def bse(self) -> pd.Series:
        """The standard errors."""
        return pd.Series(self._coefficients.se[self._chosen], self.params.index)

    @cached_property
    def dof(self) -> pd.Series:
        """The degrees of freedom of each standard error, which are infinite where its law is normal."""
        return pd.Series(self._coefficients.df[self._chosen], self.params.index)

    @cached_property
    def tvalues(self) -> pd.Series:
        """The estimates over their standard errors."""
        return self.params / self.bse

    @cached_property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values for zero."""
        return self._table(0.05)["pvalue"].rename(None)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return intervals, with the lower ends in column 0 and the upper in column 1."""
        return self._table(alpha)[["lower", "upper"]].set_axis([0, 1], axis=1)

    def cov_params(self, r_matrix: ArrayLike | None = None, column: ArrayLike | None = None) -> pd.DataFrame:
        """Return the covariance of the coefficients; of those at `column`; or of combinations, `r_matrix`."""
        coefficients, index = self._coefficients, self.params.index
        if r_matrix is not None:
            matrix = np.atleast_2d(r_matrix) @ np.eye(len(coefficients.names))[self._chosen]
            return pd.DataFrame(coefficients.delta.covariance(coefficients.combined(matrix)))
        whole = pd.DataFrame(coefficients.cov[np.ix_(self._chosen, self._chosen)], index, index)
        return whole if column is None else whole.iloc[np.atleast_1d(column), np.atleast_1d(column)]

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return a row per coefficient, with its estimate, error, test and interval."""
        return self._table(alpha)


class EquationResults(Estimates):
    """One equation's coefficients, under the names of its terms."""

    def __init__(self, coefficients: Coefficients, label: str) -> None:
        chosen = [i for i, key in enumerate(coefficients.keys) if key.equation == label]
        super().__init__(coefficients, chosen, [coefficients.keys[i].term for i in chosen])
        self.label = label

    def __repr__(self) -> str:
        return f"Equation {self.label}\n{self.summary_frame()}"

    def _repr_html_(self) -> str:
        return self.summary_frame().to_html()
