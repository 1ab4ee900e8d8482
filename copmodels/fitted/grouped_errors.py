"""What errors and resamples must keep together, where rows come in groups."""

import numpy as np

from copmodels.engine.estimators import Estimator
from copmodels.errors import DataError, UnsupportedError
from copmodels.fitted.specification import Specification


def has_own_errors(spec: Specification, estimator: Estimator) -> bool:
    """Tell whether the model itself gives an estimate's errors. A margin alone knows nothing of groups."""
    return spec.is_likelihood and (spec.panel is None or estimator.is_maximum(spec.likelihood))


def whole_groups(spec: Specification, clusters: np.ndarray) -> np.ndarray:
    """Return each row's cluster, unless clusters split the groups that a copula joins."""
    if spec.grouping and spec.likelihood.is_joined and spec.grouping.panel.varies_within(clusters):
        raise DataError(
            f"groups splits the rows of a {spec.grouping.name}, which the copula joins.",
            "Leave it out, or give clusters of whole groups. Under copula='independence', any will do.",
        )
    return clusters


def require_serial(spec: Specification, what: str) -> None:
    """Refuse a method for series, unless the dependence within groups dies away with time."""
    if spec.within is None:
        return
    if not spec.within.is_serial:
        raise UnsupportedError(
            f"{what} needs dependence that dies away with time, and under the {spec.copula.name} copula it "
            "does not.",
            "Cluster by group, as the default does, or use copula='gaussian_ar1'.",
        )
    if spec.within.panel.times is None:
        raise UnsupportedError(
            f"{what} needs the order of each group's rows.", "Give time= as numbers or dates."
        )
