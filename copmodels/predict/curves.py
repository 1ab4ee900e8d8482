"""Fitted curves and densities, as the arrays that figures draw."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from copmodels.arguments import Seed, generator
from copmodels.copulas.base import Pair
from copmodels.fitted.equations import SmoothKey
from copmodels.fitted.estimands import Tangent
from copmodels.fitted.model import FittedModel
from copmodels.fitted.uncertainty import Interval
from copmodels.margins import Observed
from copmodels.numerics.branches import quiet
from copmodels.numerics.jet import Floats
from copmodels.numerics.quadrature import slices
from copmodels.predict.quantity import SLOPES_AT_ONCE
from copmodels.predict.scenario import Scenario, among
from copmodels.predict.simulation import simulated

SIMULATED_VALUES = 20_000
# By the number of its variables, the points along each at which a smooth is drawn.
POINTS = {1: 100, 2: 40}
# The places, as log-odds, at which a joint density is drawn. They hold nearly all of it.
DENSITY_PLACES = np.linspace(-6.5, 6.5, 71)


class SmoothCurve(NamedTuple):
    """A smooth on a grid of each of its variables, with its band and its effective degrees of freedom."""

    grids: Sequence[np.ndarray]
    band: Interval
    edf: float


def smooth_curve(model: FittedModel, key: SmoothKey, alpha: float) -> SmoothCurve:
    """Return one smooth on the link scale."""
    equation, smooth, (*grids, columns) = (
        key.equation,
        key.smooth,
        key.smooth.curve(POINTS[len(key.smooth.axes)]),
    )
    basis = model.spec.coordinates.bases[equation.number]
    rows, level = basis.transform[smooth.columns], model.spec.likelihood.predictors[equation.number].mean
    # A centred curve's own error pinches to zero, and so its band takes in that of the mean level (Marra and
    # Wood 2012). A varying coefficient is not centred.
    level = level * np.allclose(basis.means[smooth.columns], 0)
    involved = np.flatnonzero(abs(rows).sum(axis=0) + abs(level))
    values, bands = columns @ (rows @ model.coefs[equation.columns]), []
    for run in slices(len(values), SLOPES_AT_ONCE // len(involved)):
        slopes = columns[run] @ rows[:, involved] + level[involved]
        bands.append(
            model.delta.along(Tangent(values[run], slopes, equation.columns.start + involved), alpha)
        )
    return SmoothCurve(grids, Interval.joined(bands), float(model.edf[key.columns].sum()))


def representative(params: Sequence[Floats], most: int) -> list[np.ndarray]:
    """Return at most `most` rows' parameters, spread evenly through those that vary, as flat arrays."""
    columns = [np.ravel(values) for values in np.broadcast_arrays(*params)]
    is_known = ~np.isnan(columns).any(axis=0)
    columns = [column[is_known] for column in columns]
    varied = [column for column in columns if np.ptp(column) != 0]
    if not varied:
        return [column[:1] for column in columns]
    order = np.lexsort(varied[::-1])
    size = min(len(order), most)
    return [column[order[((np.arange(size) + 0.5) * len(order) / size).astype(int)]] for column in columns]


@quiet
def mean_density(model: FittedModel, j: int, grid: np.ndarray) -> np.ndarray:
    """Return a response's fitted density on a grid, averaged over the rows."""
    margin, params = Scenario(model).margin(j)
    return np.exp(margin.log_density_anywhere(grid[:, None], *representative(params, 500))).mean(axis=1)


def _as_recorded(y: Observed) -> np.ndarray:
    """Return simulated values with each censored one at its limit, or the middle of its interval."""
    if y.lower is None or y.upper is None:
        return y.values
    return np.where(np.isinf(y.lower), y.upper, np.where(np.isinf(y.upper), y.lower, (y.lower + y.upper) / 2))


@quiet
def recorded_density(model: FittedModel, j: int, edges: np.ndarray, rng: Seed) -> np.ndarray:
    """Return the histogram of values simulated and censored like the data, which no density describes."""
    batches = simulated(model, generator(rng), int(np.clip(SIMULATED_VALUES // model.spec.nobs, 1, 100)))
    values = np.concatenate([_as_recorded(batch.data.responses[j]).ravel() for batch in batches])
    values = values[~np.isnan(values)]
    return np.histogram(values, edges)[0] / len(values) / np.diff(edges)


@quiet
def joint_density(scenario: Scenario, pair: Pair) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a grid of each response of a pair, and their density on it, in a scenario of one row."""
    grids, places, densities = [], [], []
    for j in pair:
        margin, params = scenario.margin(j)
        params = [np.ravel(values) for values in params]
        grids.append(margin.value_at(DENSITY_PLACES, *params))
        places.append(margin.log_odds_anywhere(grids[-1], *params))
        densities.append(margin.log_density_anywhere(grids[-1], *params))
    copula, params = among(scenario.copula(), pair)
    joint = copula.log_density(np.meshgrid(*places), *params) + densities[0] + densities[1][:, None]
    return grids[0], grids[1], np.exp(joint)
