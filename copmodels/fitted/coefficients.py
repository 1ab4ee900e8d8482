"""The coefficients that users see, with their uncertainty. They hold no data."""

from collections.abc import Sequence
from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd
from scipy import sparse, special

from copmodels.engine.errors import Errors
from copmodels.engine.factored import Factored
from copmodels.engine.levels import require_affordable
from copmodels.fitted.estimands import Linear, Straight, Tangent
from copmodels.fitted.keys import CoefficientKey, Kind
from copmodels.fitted.uncertainty import Delta, Interval, Uncertainty, critical_values
from copmodels.numerics.branches import quiet


class Coefficients:
    """The one source of every table and test of a model's coefficients.

    Parameters
    ----------
    keys : sequence of CoefficientKey
    tangent : Tangent
        Their values, and their slopes by the standardised coefficients.
    delta : Delta
        The normal approximation, for covariances and Wald tests.
    uncertainty : Uncertainty
        For errors, intervals and p-values.
    """

    def __init__(
        self, keys: Sequence[CoefficientKey], tangent: Tangent, delta: Delta, uncertainty: Uncertainty
    ) -> None:
        self.keys, self.tangent, self.delta, self.uncertainty = keys, tangent, delta, uncertainty
        self.names, self.values = [key.name for key in keys], tangent.value

    @cached_property
    def cov(self) -> np.ndarray:
        """Their covariance."""
        return self.delta.covariance(self.tangent)

    @cached_property
    def se(self) -> np.ndarray:
        """Their standard errors."""
        return np.sqrt(np.diag(self.cov))

    @cached_property
    def df(self) -> np.ndarray:
        """The degrees of freedom of each one's t law."""
        return self.delta.df(self.tangent)

    @cached_property
    def lacking(self) -> np.ndarray:
        """What keeps each from having an error, with shape (unmeasured parts, coefficients)."""
        return self.delta.lacking(self.tangent)

    def frame(self, alpha: float) -> pd.DataFrame:
        """Return each one's estimate, error, test and interval."""
        return self.uncertainty.interval(Straight(self.tangent, self.delta.coefs), alpha).frame(self.names)

    def release_data(self) -> None:
        """Finish whatever still needs the data, and let go of them."""
        self.tangent = self.delta.without_data(self.tangent)

    def combined(self, matrix: np.ndarray, constants: np.ndarray | float = 0.0) -> Tangent:
        """Return ``matrix @ coefficients - constants``."""
        return Tangent(matrix @ self.values - constants, matrix @ self.tangent.slopes, self.tangent.columns)

    def shown(self) -> "Coefficients":
        """Return those that results hold as their ``params``."""
        return self

    def with_cov(self, cov: np.ndarray) -> "Coefficients":
        """Return the same values under a covariance that a user gives."""
        delta = Delta(self.values, Errors(cov))
        return Coefficients(self.keys, Tangent(self.values, np.eye(len(cov))), delta, delta)


class SparseCoefficients(Coefficients):
    """Coefficients among which are the effects of very many levels. Their slopes are a sparse array."""

    @cached_property
    def _variances(self) -> np.ndarray:
        return np.abs(cast(Factored, self.delta.cov).variances(self.tangent.slopes))

    @cached_property
    def lacking(self) -> np.ndarray:
        return self.delta.errors.lacking(self.tangent.slopes, self._variances)

    @cached_property
    def se(self) -> np.ndarray:
        return np.where(self.lacking.any(axis=0), np.nan, np.sqrt(self._variances))

    @cached_property
    def df(self) -> np.ndarray:
        return self.delta.errors.df(self.tangent.slopes)

    @cached_property
    def cov(self) -> np.ndarray:
        require_affordable(len(self.keys), len(self.keys))
        matrix = cast(Factored, self.delta.cov).between(self.tangent.slopes)
        return matrix + 0.0 * np.outer(self.se, self.se)

    @quiet
    def frame(self, alpha: float) -> pd.DataFrame:
        shift = self.delta.errors.shift
        centre = self.values + (0.0 if shift is None else self.tangent.slopes @ shift)
        reach, pvalue = (
            critical_values(alpha, self.df) * self.se,
            2 * special.stdtr(self.df, -np.abs(centre / self.se)),
        )
        return Interval(self.values, self.se, centre - reach, centre + reach, pvalue).frame(self.names)

    def combined(self, matrix: np.ndarray, constants: np.ndarray | float = 0.0) -> Tangent:
        return (
            Linear.of_rows(sparse.csr_array(matrix) @ self.tangent.slopes)
            .tangent(self.delta.coefs)
            ._replace(value=matrix @ self.values - constants)
        )

    def shown(self) -> Coefficients:
        kept = [i for i, key in enumerate(self.keys) if key.kind is not Kind.RANDOM]
        if len(kept) == len(self.keys):
            return self
        tangent = Linear.of_rows(self.tangent.slopes[kept]).tangent(self.delta.coefs)
        return Coefficients([self.keys[i] for i in kept], tangent, self.delta, self.uncertainty)
