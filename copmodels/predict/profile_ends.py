"""Profile-likelihood intervals of any smooth function of a row's predictors."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from copmodels.engine.extent import SideBySide, furthest_rises
from copmodels.engine.matrices import quadratic_forms
from copmodels.engine.objective import Evaluation
from copmodels.engine.stages import Stage
from copmodels.fitted.estimands import Tangent
from copmodels.fitted.fit import Fit
from copmodels.fitted.uncertainty import Interval, critical_values, widest
from copmodels.numerics.branches import quiet
from copmodels.predict.quantity import Input
from copmodels.predict.scenario import Scenario
from copmodels.sizes import require_within

# The step of the differences that give a value's derivatives, in units of each predictor.
STEP = 1e-4
# In units this many times as large, a `LogLike` scale hardly bends.
STRAIGHT = 1e6

OfPredictors = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Maps predictors of shape (inputs, batch, searches), and the value that each search is for, to values."""


class LogLike(NamedTuple):
    """A scale for a response's values that is logarithmic far from each row's median.

    Under a heavy tail an interval spans many powers of ten, and a search on the plain scale loses its ends.
    """

    centres: np.ndarray
    units: np.ndarray

    @classmethod
    def of(cls, scenario: Scenario, j: int) -> "LogLike":
        family, params = scenario.margin(j)
        values = family.value_at(np.arange(-1.0, 2.0)[:, None], *params)
        low, centres, high = np.broadcast_to(values, (3, scenario.size))
        return cls(centres, high - low)

    def on_rows(self, rows: np.ndarray) -> "LogLike":
        return LogLike(self.centres[rows], self.units[rows])

    def scaled(self, values: np.ndarray) -> np.ndarray:
        return np.arcsinh((values - self.centres) / self.units)

    def errors(self, found: Interval) -> np.ndarray:
        return found.se / np.hypot(self.units, found.estimate - self.centres)

    @quiet
    def ends(self, search: Callable[["LogLike"], np.ndarray]) -> np.ndarray:
        """Return the ends that a search finds on this scale or, failing that, on one that is nearly straight.

        That does better beside the bound of a short tail.
        """
        ends = self.centres + self.units * np.sinh(search(self))
        if np.isfinite(ends).all():
            return ends
        straight = self._replace(units=STRAIGHT * self.units)
        again = self.centres + straight.units * np.sinh(search(straight))
        return np.where(np.isfinite(again) & ~np.isfinite(ends), again, ends)


class _Searched:
    """The `values` in some `rows`, as functions of the coefficients at `block`."""

    def __init__(
        self,
        function: OfPredictors,
        inputs: Sequence[Input],
        block: slice,
        values: np.ndarray,
        rows: np.ndarray,
    ) -> None:
        self.function, self.values = function, values
        predictors = [source.predictor.on_rows(rows) for source in inputs]
        self.sizes = STEP * np.array([predictor.unit for predictor in predictors])
        self.designs = np.zeros((len(rows), len(inputs), block.stop - block.start))
        self.offsets = np.zeros((len(rows), len(inputs)))
        for i, (predictor, (_, own)) in enumerate(zip(predictors, inputs)):
            self.designs[:, i, own.start - block.start : own.stop - block.start] = predictor.dense()
            self.offsets[:, i] = 0.0 if predictor.offset is None else predictor.offset

    def __call__(self, coefs: np.ndarray, own: np.ndarray) -> Evaluation:
        designs, sizes, steps = self.designs[own], self.sizes, np.diag(self.sizes)
        etas = (designs @ coefs[..., None])[..., 0] + self.offsets[own]
        i, k = np.triu_indices(len(sizes))
        moves = np.vstack([steps, steps[i] + steps[k], steps[i] - steps[k]])
        moves = np.vstack([np.zeros(len(sizes)), moves, -moves])
        found = self.function(etas.T[:, None] + moves.T[..., None], self.values[own])
        up, down = np.split(found[1:], 2)
        first = (up - down)[: len(sizes)].T / (2 * sizes)
        both, apart = np.split((up + down)[len(sizes) :], 2)
        second = np.empty((*first.shape, len(sizes)))
        second[:, i, k] = second[:, k, i] = (both - apart).T / (4 * sizes[i] * sizes[k])
        return Evaluation(
            found[0], (first[:, None] @ designs)[:, 0], designs.swapaxes(1, 2) @ second @ designs
        )


def _stages_of(fit: Fit, inputs: Sequence[Input]) -> list[Stage]:
    """Return the run of stages that holds the coefficients of some predictors."""
    first, last = min(x.columns.start for x in inputs), max(x.columns.stop for x in inputs)
    return [stage for stage in fit.equations.stages if stage.block.stop > first and stage.block.start < last]


@quiet
def profile_ends(
    fit: Fit, function: OfPredictors, inputs: Sequence[Input], rows: np.ndarray, se: np.ndarray, alpha: float
) -> np.ndarray:
    """Return the lower and the upper ends of some values, each with its row and its error `se`.

    Both are NaN for a value without an error, or if both searches fail. One that fails alone, as it does
    where it meets an infinite value, leaves its side without an end.
    """
    ends, known = np.full((2, len(se)), np.nan), np.flatnonzero((se > 0) & np.isfinite(se))
    if not known.size:
        return ends
    remedy = "Give fewer rows in new, such as a few values of the covariate."
    require_within("return levels times rows", len(known), fit.spec.nobs, remedy=remedy)
    stages = _stages_of(fit, inputs)
    block = slice(stages[0].block.start, stages[-1].block.stop)
    # Each is searched for downwards and upwards.
    both, sides = np.tile(known, 2), np.repeat([-1.0, 1.0], len(known))
    searched = _Searched(function, inputs, block, both, rows[both])
    centres, slopes, _ = searched(np.tile(fit.coefs[block], (len(both), 1)), np.arange(len(both)))
    naive = linalg.block_diag(*(fit.equations.naive[stage.block, stage.block] for stage in stages))
    units = sides * np.sqrt(quadratic_forms(slopes, naive))
    df = fit.errors.df(widest(Tangent(centres, slopes, block), len(fit.coefs)))
    # The ratio is weighed by the variance that the fit's errors give, over that of the plain likelihood.
    wanted = 0.5 * (critical_values(alpha, df) * se[both] / units) ** 2

    def rise(coefs: np.ndarray, own: np.ndarray) -> Evaluation:
        value, gradient, hessian = searched(coefs, own)
        gap = (value - centres[own]) / units[own]
        first = 1 / np.hypot(1.0, gap) / units[own]
        gradient = first[:, None] * gradient
        bend = (gap / np.hypot(1.0, gap))[:, None, None] * gradient[:, :, None] * gradient[:, None, :]
        return Evaluation(np.arcsinh(gap), gradient, first[:, None, None] * hessian - bend)

    objective = SideBySide([stage.objective(fit.at) for stage in stages])
    rises = furthest_rises(objective, fit.equations.penalty[block, block], fit.coefs[block], rise, wanted)
    ends[:, known] = (centres + units * np.sinh(rises)).reshape(2, -1)
    return np.where(np.isnan(ends) & ~np.isnan(ends[::-1]), [[-np.inf], [np.inf]], ends)


def with_ends(found: Interval, ends: np.ndarray, se: np.ndarray) -> Interval:
    """Return intervals with the ends of their profiles, but for the values without an error to pull on."""
    lower, upper = np.where((se > 0) & np.isfinite(se), ends, [found.lower, found.upper])
    return found._replace(lower=lower, upper=upper)
