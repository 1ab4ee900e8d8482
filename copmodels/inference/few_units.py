"""Rescaling the replicates of a few rows or clusters, whose percentiles are too narrow (Hesterberg 2015).

They take their spread for known, as a z test does.
"""

import numpy as np
from scipy import sparse

from copmodels.engine.covariance import Clustered
from copmodels.fitted.fit import Fit
from copmodels.fitted.uncertainty import critical_values
from copmodels.inference.schemes import Clusters, Scheme
from copmodels.numerics.branches import quiet


@quiet
def rescaling(fit: Fit, scheme: Scheme, draws: np.ndarray) -> np.ndarray:
    """Return the factor that gives each coefficient's draws the 95% range of its t law, where it matters."""
    errors = fit.errors
    if isinstance(scheme, Clusters) and fit.covariance.correction and fit.covariance.assumes_independent_rows:
        errors = fit.errors_under(Clustered(scheme.units))
    df = errors.df(
        np.eye(len(fit.coefs))
        if fit.equations.is_written_out
        else sparse.eye_array(len(fit.coefs), format="csr")
    )
    ranges = np.ptp(np.quantile(draws, [0.025, 0.975], axis=0, method="weibull"), axis=0)
    factors = 2 * critical_values(0.05, df) * np.sqrt(errors.cov.diagonal()) / ranges
    # A wider range than the model's own may be the very thing that the bootstrap was to find.
    factors = factors if errors.is_sandwich else np.maximum(factors, 1.0)
    return fit.allowed_stretch(np.where((df < scheme.enough_units) & np.isfinite(factors), factors, 1.0))
