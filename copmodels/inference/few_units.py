"""Widening the replicates of a few rows or clusters, whose percentiles are too narrow (Hesterberg 2015).

They take their spread for known, as a z test does.
"""

import numpy as np

from copmodels.engine.covariance import Clustered
from copmodels.fitted.fit import Fit
from copmodels.fitted.uncertainty import critical_value, critical_values
from copmodels.inference.schemes import Clusters, Scheme

# With this many degrees of freedom, percentiles are within 4% of the right width.
ENOUGH = 30


def widening(fit: Fit, scheme: Scheme) -> np.ndarray | None:
    """Return the matrix that takes the replicates' errors to the 95% range of their t laws, if any is few."""
    errors, matrix = fit.errors, np.eye(len(fit.coefs))
    if isinstance(scheme, Clusters) and fit.covariance.correction and fit.assumes_independent_rows:
        errors = Clustered(scheme.units).errors(fit.equations, fit.flags > 0)
    for own in (freedom.columns for freedom in errors.freedoms):
        # The principal directions tell what few clusters decide from what varies within them all.
        directions = np.linalg.eigh(np.nan_to_num(errors.cov[own, own]))[1].T
        df = errors.df(directions @ np.eye(len(matrix))[own])
        factors = critical_values(0.05, df) / critical_value(0.05)
        if np.any(df < ENOUGH):
            matrix[own, own] = directions.T * np.where(df < ENOUGH, factors, 1.0) @ directions
    return None if np.array_equal(matrix, np.eye(len(matrix))) else matrix
