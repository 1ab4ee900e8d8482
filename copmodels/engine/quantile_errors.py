"""How well the errors of a quantile regression are known, and where they cannot be."""

from typing import NamedTuple

import numpy as np

from copmodels.engine.dispersion import used_up
from copmodels.engine.errors import Freedom, Unmeasured
from copmodels.engine.estimating import EstimatingEquations
from copmodels.engine.leverage import DesignLeverage, UnitFreedom
from copmodels.engine.matrices import positive_root
from copmodels.engine.semiparametric import QuantileComponent
from copmodels.engine.sparsity import Window

# An interval needs this many rows to be expected beyond the line, and one more for each coefficient.
LEAST_BEYOND = 3


class WindowFreedom(NamedTuple):
    """The degrees of freedom of a quantile's variance.

    A spacing of m rows has a relative variance of 1 / m, as has a deviation on m / 2 degrees of freedom. A
    direction that few rows inform has fewer. `spread` adds the noise of a variance that units estimate.
    """

    columns: slice
    found: Window
    rows: UnitFreedom
    spread: Freedom | None

    def inverse(self, slopes: np.ndarray) -> np.ndarray:
        df = np.minimum(self.found.rows / 2, 2 * self.found.share * self.rows.units(slopes))
        return np.minimum(1 / df + (self.spread.inverse(slopes) if self.spread else 0.0), 1.0)


def _why_unmeasured(
    found: Window, residuals: np.ndarray, equations: EstimatingEquations, q: float, size: float
) -> str:
    weights = equations.weights
    if weights.worth * min(q, 1 - q) < LEAST_BEYOND + size - 1e-9:
        beyond = weights.copies[residuals < 0 if q < 0.5 else residuals > 0].sum()
        return (
            f"at q = {q:g}, only {beyond:.0f} of the {weights.count:.0f} rows {'lies' if beyond == 1 else 'lie'} "
            f"beyond the line, and an interval needs about {LEAST_BEYOND + size:.0f}. Use a level nearer to 0.5, "
            "fewer terms, or a parametric margin"
        )
    if found.tied > found.rows / 2:
        return (
            f"{weights.copies[residuals == 0].sum():.0f} rows tie exactly on the line, so the response has no "
            "density there. Use a margin for discrete or inflated values, such as 'ordinal', 'negbin' or "
            "'zero_inflated_gamma'"
        )
    return ""


def of_quantile(
    equations: EstimatingEquations, component: QuantileComponent, spread: Freedom | None
) -> tuple[Freedom, list[Unmeasured]]:
    """Return the degrees of freedom of a quantile's line, and its covariance if that is only a guess."""
    data, coefs, line = equations.at.data, equations.at.coefs[:, component.block], component.columns[0]
    found, residuals = component.window(data, coefs), component.standardised(data, coefs)[0]
    freedom = WindowFreedom(line, found, DesignLeverage(equations, component, 0, None).freedom(), spread)
    reason = _why_unmeasured(found, residuals, equations, component.margin.q, used_up(equations, line))
    return freedom, [Unmeasured(line, positive_root(equations.naive[line, line]), reason)] if reason else []
