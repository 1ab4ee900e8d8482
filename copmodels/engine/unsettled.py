"""What a fit that did not converge leaves without errors."""

import numpy as np

from copmodels.engine.endings import Status
from copmodels.engine.errors import Unmeasured
from copmodels.engine.estimating import EstimatingEquations
from copmodels.engine.matrices import positive_root

# Under separation, a direction of the standardised coefficients with more variance than this has run away.
FLAT_VARIANCE = 1e3
REASON = "the fit did not converge"


def unsettled(equations: EstimatingEquations, flags: np.ndarray, cov: np.ndarray) -> list[Unmeasured]:
    """Return the parts of a covariance that mean nothing, given each predictor's `Status`.

    Where some outcomes are predicted perfectly, the other coefficients have their limits, and keep their
    errors. So do the margins of two stages, where only the copula ran away.
    """
    likelihood, found, ran_away = equations.at.likelihood, [], flags == Status.RUNAWAY
    blocks = [slice(0, likelihood.size)] * (not ran_away.any())
    for component in (c for c in likelihood.components if ran_away[c.numbers].any()):
        own = component.block
        if (
            component in likelihood.margins
            and not likelihood.margins[component.position].margin.is_continuous
        ):
            values, vectors = np.linalg.eigh(np.nan_to_num(equations.naive[own, own]))
            flat = vectors[:, values > FLAT_VARIANCE]
            if flat.size:
                found.append(Unmeasured(own, flat @ positive_root(flat.T @ cov[own, own] @ flat), REASON))
                continue
        blocks += [slice(0, likelihood.size)] if equations.is_maximum else [own, likelihood.dependence.block]
    return found + [
        Unmeasured(block, positive_root(cov[block, block]), REASON)
        for block in blocks
        if block.stop > block.start
    ]
