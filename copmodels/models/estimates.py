"""Labelled coefficients with their errors and intervals, as in statsmodels."""

from functools import cached_property
from numbers import Integral

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from copmodels.arguments import as_list, by_coefficient, require_order
from copmodels.calls import checked_methods
from copmodels.engine.levels import unit_rows
from copmodels.errors import InputError, choose
from copmodels.fitted.coefficients import Coefficients
from copmodels.formula.limits import MAX_COLUMNS


@checked_methods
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

    def _positions(self, columns: ArrayLike) -> list[int]:
        """Return the positions of coefficients that are given by name, by position or by a mask."""
        require_order(columns, "column")
        names, is_mask = list(self.params.index), pd.api.types.is_bool_dtype(getattr(columns, "dtype", None))
        given = as_list(by_coefficient(columns, names, "column") if is_mask else columns)
        if len(given) == len(names) and all(isinstance(entry, bool | np.bool_) for entry in given):
            return np.flatnonzero(given).tolist()
        return [
            int(entry)
            if isinstance(entry, Integral) and -len(names) <= int(entry) < len(names)
            else names.index(choose("coefficient", entry, names))
            for entry in given
        ]

    def _combinations(self, given: ArrayLike, what: str) -> np.ndarray:
        matrix = np.atleast_2d(by_coefficient(given, list(self.params.index), what))
        if matrix.dtype.kind not in "biuf" or matrix.shape[1:] != self.params.shape:
            raise InputError(f"{what} needs a column of numbers for each of {len(self.params)} coefficients.")
        return matrix

    def _under(self, cov_p: ArrayLike | None) -> Coefficients:
        """Return the coefficients, with any covariance that a user gives in place of their own."""
        if cov_p is None:
            return self._coefficients
        if isinstance(cov_p, pd.DataFrame):
            # Where only one side has names, the other is in the same order.
            rows, columns = cov_p.axes
            if len(rows) == len(columns) and pd.api.types.is_integer_dtype(rows):
                cov_p = cov_p.set_axis(columns, axis=0)
            elif len(rows) == len(columns) and pd.api.types.is_integer_dtype(columns):
                cov_p = cov_p.set_axis(rows, axis=1)
            cov_p = by_coefficient(pd.DataFrame(cov_p).T, list(self.params.index), "cov_p").T
        matrix = self._combinations(cov_p, "cov_p")
        if len(matrix) != len(self.params):
            raise InputError(f"cov_p needs a row for each of {len(self.params)} coefficients.")
        given = np.zeros((len(self._coefficients.names),) * 2)
        given[np.ix_(self._chosen, self._chosen)] = matrix
        return self._coefficients.with_cov(given)

    def cov_params(
        self,
        r_matrix: ArrayLike | None = None,
        column: ArrayLike | None = None,
        scale: float | None = None,
        cov_p: ArrayLike | None = None,
        other: ArrayLike | None = None,
    ) -> pd.DataFrame | float:
        """Return the covariance of the coefficients, as in statsmodels.

        Parameters
        ----------
        r_matrix : array-like, optional
            Combinations of the coefficients, one in each row, to take in their place.
        column : int or str, or a list of them, optional
            The coefficients to keep. One alone gives its variance.
        scale : float, optional
            A multiplier of the fit's covariance.
        cov_p : array-like, optional
            A covariance to take in place of the fit's.
        other : array-like, optional
            Other combinations, whose covariance with those of `r_matrix` is wanted.
        """
        if (column is not None and r_matrix is not None) or (other is not None and r_matrix is None):
            raise InputError("Give column alone, or r_matrix with or without other.")
        coefficients, chosen, index = self._under(cov_p), self._chosen, self.params.index
        factor = 1.0 if scale is None or cov_p is not None else scale
        if r_matrix is not None:
            left = self._combinations(r_matrix, "r_matrix")
            both = left if other is None else np.vstack([left, self._combinations(other, "other")])
            cov = factor * self._covariance(coefficients, both)
            return pd.DataFrame(cov if other is None else cov[: len(left), len(left) :])
        places = np.arange(len(index)) if column is None else self._positions(column)
        if column is not None and len(index) > MAX_COLUMNS:
            cov = factor * self._covariance(coefficients, unit_rows(places, len(index)))
        else:
            among = np.asarray(chosen)[places]
            cov = factor * coefficients.cov[np.ix_(among, among)]
        if column is None or np.ndim(column):
            return pd.DataFrame(cov, index[places], index[places])
        return float(cov[0, 0])

    def _covariance(self, coefficients: Coefficients, combinations: np.ndarray) -> np.ndarray:
        among_all = np.zeros((len(combinations), len(coefficients.names)))
        among_all[:, self._chosen] = combinations
        return coefficients.delta.covariance(coefficients.combined(among_all))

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
        return f"Equation {self.label}\n{self.summary_frame().to_string()}"

    def _repr_html_(self) -> str:
        return self.summary_frame().to_html()
