"""Widening the replicates of a few rows or clusters, whose percentiles are too narrow (Hesterberg 2015).

They take their spread for known, as a z test does.
"""

import numpy as np

from copmodels.engine.covariance import Clustered
from copmodels.engine.matrices import quadratic_forms
from copmodels.fitted.fit import Fit
from copmodels.fitted.uncertainty import critical_values
from copmodels.inference.schemes import Clusters, Scheme
from copmodels.numerics.branches import quiet

# With this many degrees of freedom, percentiles are within 4% of the right width.
ENOUGH = 30


@quiet
def widening(fit: Fit, scheme: Scheme, draws: np.ndarray) -> np.ndarray | None:
    """Return the matrix that gives the draws the 95% ranges of the t laws that have few units."""
    errors, matrix = fit.errors, np.eye(len(fit.coefs))
    if isinstance(scheme, Clusters) and fit.covariance.correction and fit.assumes_independent_rows:
        errors = fit.errors_under(Clustered(scheme.units))
    for own in (freedom.columns for freedom in errors.freedoms):
        # The principal directions tell what few clusters decide from what varies within them all.
        directions = np.linalg.eigh(np.nan_to_num(errors.cov[own, own]))[1].T
        df = errors.df(directions @ np.eye(len(matrix))[own])
        reach = critical_values(0.05, df) * np.sqrt(np.abs(quadratic_forms(directions, errors.cov[own, own])))
        ranges = np.ptp(
            np.quantile(draws[:, own] @ directions.T, [0.025, 0.975], axis=0, method="weibull"), axis=0
        )
        factors = np.where((df < ENOUGH) & (ranges > 0), 2 * reach / ranges, 1.0)
        # A wider range than the model's own may be the very thing that the bootstrap was to find.
        factors = factors if errors.is_sandwich else np.maximum(factors, 1.0)
        if np.any(factors != 1):
            matrix[own, own] = directions.T * factors @ directions
    return None if np.array_equal(matrix, np.eye(len(matrix))) else matrix
