"""The coefficients that users see, with their uncertainty. They hold no data."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from copmodels.engine.errors import Errors
from copmodels.fitted.estimands import Straight, Tangent
from copmodels.fitted.keys import CoefficientKey
from copmodels.fitted.uncertainty import Delta, Uncertainty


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

    def frame(self, alpha: float) -> pd.DataFrame:
        """Return each one's estimate, error, test and interval."""
        return self.uncertainty.interval(Straight(self.tangent, self.delta.coefs), alpha).frame(self.names)

    def release_data(self) -> None:
        """Finish whatever still needs the data, and let go of them."""
        self.tangent = self.delta.without_data(self.tangent)

    def combined(self, matrix: np.ndarray, constants: np.ndarray | float = 0.0) -> Tangent:
        """Return ``matrix @ coefficients - constants``."""
        return Tangent(matrix @ self.values - constants, matrix @ self.tangent.slopes, self.tangent.columns)

    def with_cov(self, cov: np.ndarray) -> "Coefficients":
        """Return the same values under a covariance that a user gives."""
        delta = Delta(self.values, Errors(cov))
        return Coefficients(self.keys, Tangent(self.values, np.eye(len(cov))), delta, delta)
