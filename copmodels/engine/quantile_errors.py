"""How well the errors of a quantile regression are known, and where they cannot be."""

from typing import NamedTuple

import numpy as np

from copmodels.engine.dispersion import used_up
from copmodels.engine.errors import Freedom
from copmodels.engine.estimating import EstimatingEquations
from copmodels.engine.leverage import DesignLeverage, UnitFreedom
from copmodels.engine.semiparametric import QuantileComponent
from copmodels.engine.sparsity import Window

# An interval needs this many rows to be expected beyond the line, and one more for each coefficient.
LEAST_BEYOND = 3
# The slope of a normal covariate rests on a third of the rows. A direction with under this share has few.
TYPICAL_SHARE = 0.25


class WindowFreedom(NamedTuple):
    """The degrees of freedom of a quantile's variance.

    They are those of its density, or fewer in a direction that few rows inform. `spread` adds the noise of a
    variance that clusters estimate.
    """

    columns: slice
    found: Window
    rows: UnitFreedom
    spread: Freedom | None

    def inverse(self, slopes: np.ndarray) -> np.ndarray:
        df = self.found.df * np.minimum(self.rows.units(slopes) / (TYPICAL_SHARE * self.rows.most), 1.0)
        return np.minimum(1 / df + (self.spread.inverse(slopes) if self.spread else 0.0), 1.0)


def _why_unmeasured(
    found: Window, residuals: np.ndarray, equations: EstimatingEquations, q: float, size: float
) -> str:
    weights = equations.weights
    if weights.worth * min(q, 1 - q) < LEAST_BEYOND + size - 1e-9:
        beyond = weights.copies[residuals < 0 if q < 0.5 else residuals > 0].sum()
        return (
            f"at q = {q:g}, only {beyond:.0f} of the {weights.count:.0f} rows "
            f"{'lies' if beyond == 1 else 'lie'} beyond the line, and an interval needs about "
            f"{LEAST_BEYOND + size:.0f}. Use a level nearer to 0.5, fewer terms, or a parametric margin"
        )
    if found.tied > found.rows / 2:
        return (
            f"{weights.copies[residuals == 0].sum():.0f} rows tie exactly on the line, so the response has "
            "no density there. Use a margin for discrete or inflated values, such as 'ordinal', 'negbin' "
            "or 'zero_inflated_gamma'"
        )
    return ""


def of_quantile(
    equations: EstimatingEquations, component: QuantileComponent, spread: Freedom | None
) -> tuple[Freedom, list[tuple[slice, str]]]:
    """Return the degrees of freedom of a quantile's line, and the blocks without errors, with why."""
    data, coefs, line = equations.at.data, equations.at.coefs[:, component.block], component.columns[0]
    found, residuals = component.window(data, coefs), component.standardised(data, coefs)[0]
    freedom = WindowFreedom(
        line, found, DesignLeverage.of_equation(equations, component, 0, None).freedom(), spread
    )
    reason = _why_unmeasured(found, residuals, equations, component.margin.q, used_up(equations, line))
    # The ranks that the copula sees are those of the residuals from this line.
    spoiled = (
        [component]
        if component.predictors[0].is_constant
        else [component, equations.at.likelihood.dependence]
    )
    return freedom, [(part.block, reason) for part in spoiled if part.size and reason]
