"""The coefficients that rest on a few rows, and whose errors are then only a rough guide."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from copmodels.fitted.equations import Equation
from copmodels.fitted.keys import Kind, Role
from copmodels.margins.positive import LogNormal
from copmodels.margins.real import Normal
from copmodels.numerics.branches import quiet

if TYPE_CHECKING:
    from copmodels.fitted.fit import Fit

# With this many rows for each of its coefficients, a margin's likelihood is nearly a parabola. A sandwich
# that this many rows supply is nearly right.
ENOUGH_ROWS = 25
# The kurtosis of a normal law, and of an exponential, beyond which scores count as heavy-tailed.
NORMAL_KURTOSIS, HEAVY_KURTOSIS = 3.0, 9.0
# The most rows times coefficients that are profiled, unless a response is a regressor.
MOST_WORK = 500_000


def is_least_squares(fit: Fit, equation: Equation) -> bool:
    """Tell whether an equation is the location of a normal margin, whose likelihood is a parabola."""
    return equation.role is Role.LOCATION and isinstance(
        fit.spec.margins[equation.position].core, Normal | LogNormal
    )


def _kurtosis(fit: Fit, equation: Equation) -> float:
    """Return that of the rows' scores for a constant in one equation."""
    stage = next(stage for stage in fit.equations.stages if equation.columns.stop <= stage.block.stop)
    own = slice(equation.columns.start - stage.block.start, equation.columns.stop - stage.block.start)
    scores = stage.objective(fit.at).scores(fit.coefs[stage.block])[:, own]
    pulls, shares = scores @ fit.spec.likelihood.predictors[equation.number].mean, fit.spec.weights.shares
    if (panel := fit.spec.panel) is not None:
        # Only the totals of joined rows have a meaning.
        pulls, shares = np.bincount(panel.units, pulls), np.bincount(panel.units, shares)
    return shares @ pulls**4 / (shares @ pulls**2) ** 2


@quiet
def has_heavy_tails(fit: Fit, equation: Equation) -> bool:
    """Tell whether an equation's scores have heavier tails than an exponential law."""
    return bool(_kurtosis(fit, equation) > HEAVY_KURTOSIS)


def _fits_tails_from_few(fit: Fit, equation: Equation) -> bool:
    """Tell whether an equation is the location of a margin that fits its tails from few rows, as gev may."""
    if equation.role is not Role.LOCATION:
        return False
    margin, size = fit.spec.margins[equation.position], fit.spec.likelihood.margins[equation.position].size
    if not margin.is_continuous or len(margin.parameters) < 3 or margin.ordered:
        return False
    worth = fit.spec.count * np.fmin(NORMAL_KURTOSIS / _kurtosis(fit, equation), 1.0)
    return bool(worth < ENOUGH_ROWS * size)


def _thin_slopes(fit: Fit, equation: Equation) -> list[int]:
    """Return the slopes of an equation whose sandwich a few outlying scores supply, or could."""
    if fit.covariance.assumes_model or not equation.has_covariates or is_least_squares(fit, equation):
        return []
    if equation.role is not Role.DEPENDENCE:
        component = fit.spec.likelihood.margins[equation.position]
        support = component.margin.support
        # The scores of categories are bounded.
        if not component.assumes_distribution or (support.discrete and support.high < np.inf):
            return []
    if not (kurtosis := _kurtosis(fit, equation)) > HEAVY_KURTOSIS:
        return []
    slopes = equation.columns.start + np.flatnonzero([key.kind is Kind.SLOPE for key in equation.keys])
    rows = np.full(len(slopes), fit.spec.count)
    if fit.covariance.assumes_independent_rows and fit.equations.is_written_out:
        # The slope of a normal covariate has a third of the rows as its degrees of freedom.
        rows = np.minimum(rows, NORMAL_KURTOSIS * fit.errors.df(fit.spec.coordinates.transform[slopes]))
    return slopes[kurtosis * ENOUGH_ROWS > rows].tolist()


@quiet
def fragile_coefficients(fit: Fit) -> list[int]:
    """Return the coefficients of the equations that rest on a few rows."""
    found: list[int] = []
    for equation, predictor in zip(fit.spec.equations, fit.spec.likelihood.predictors):
        if predictor.penalties or not 0 < predictor.size * fit.spec.nobs <= MOST_WORK:
            continue
        own = range(equation.columns.start, equation.columns.stop)
        found += own if _fits_tails_from_few(fit, equation) else _thin_slopes(fit, equation)
    return found
