"""A stage's objective with the effects of its leading grouping taken out, a run of levels at a time."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from copmodels.engine.layout import Layout, placed_terms
from copmodels.engine.levels import Levels
from copmodels.engine.objective import Evaluation, Objective
from copmodels.engine.runs import Eliminated, Run, Scored
from copmodels.numerics.branches import quiet
from copmodels.numerics.hermite import NormalRule, gauss_hermite

# Rows times nodes in a run of levels, and the most levels of minor groupings that it may meet.
RUN_VALUES, RUN_COLUMNS = 40_000, 200


class Marginal(Objective):
    """One member of an objective's batch, as a function of the kept coefficients of its `layout`.

    It includes the normal log-densities of the minor groupings' effects.

    Attributes
    ----------
    parts : list of Eliminated
        Those of the last evaluation.
    """

    def __init__(self, objective: Objective, layout: Layout, coefs: np.ndarray, member: int = 0) -> None:
        super().__init__(layout.predictors, objective.summands, objective.nobs)
        self.whole, self.layout, self._member = objective, layout, member
        # Small integers are sorted in linear time.
        self._order = np.argsort(
            layout.leading.codes.astype(np.min_scalar_type(layout.leading.count)), kind="stable"
        )
        self._latent = layout.leading.latent(coefs)
        self._ends = np.r_[0, np.cumsum(np.bincount(layout.leading.codes, minlength=layout.leading.count))]
        self._minor_terms = [p.term for p in placed_terms(layout.predictors) if isinstance(p.term, Levels)]
        self._last: tuple[np.ndarray, Evaluation] | None = None
        self._runs: list[Run] = []
        self._length = 0
        self.parts: list[Eliminated] = []
        self.rule = gauss_hermite(1, layout.leading.dim)

    def use(self, rule: NormalRule) -> None:
        """Integrate by another rule from now on."""
        self.rule, self._last = rule, None

    def _split(self, first: int, stop: int) -> Iterator[Run]:
        rows = self._order[self._ends[first] : self._ends[stop]]
        met = (len(np.unique(term.codes[rows])) for term in self._minor_terms)
        if stop - first > 1 and (len(rows) > self._length or sum(met) > RUN_COLUMNS):
            yield from self._split(first, middle := (first + stop) // 2)
            yield from self._split(middle, stop)
        else:
            yield Run(self.whole, self.layout, slice(first, stop), rows, self._member)

    def _evaluate(self, kept: np.ndarray) -> Evaluation:
        layout, length = self.layout, RUN_VALUES // len(self.rule.weights)
        if not length / 4 <= self._length <= 4 * length:
            self._length = length
            self._runs = list(self._split(0, layout.leading.count))
        centred, root = layout.centred(kept), layout.leading.root(kept[layout.loadings])
        self.parts = [
            run.eliminated(centred, root, self._latent[run.levels], self.rule) for run in self._runs
        ]
        value, gradient, hessian = 0.0, np.zeros(self.size), np.zeros((self.size, self.size))
        for part in self.parts:
            value += part.value
            gradient[part.columns] += part.scores.sum(axis=0)
            hessian[np.ix_(part.columns, part.columns)] += part.hessian
        if layout.minors:
            jacobian, slope = layout.jacobian(kept).T, gradient
            gradient, hessian = jacobian @ slope, jacobian @ (jacobian @ hessian).T
            for minor in layout.minors:
                z = kept[minor.columns] / minor.units
                value -= 0.5 * (z**2).sum()
                gradient[minor.columns] -= z / minor.units
                hessian[minor.columns, minor.columns] -= minor.units**-2.0
                cross = slope[minor.columns[:, minor.takers]] / minor.units[minor.sources]
                hessian[minor.columns[:, minor.sources], minor.loadings] += cross
                hessian[minor.loadings, minor.columns[:, minor.sources]] += cross
        return Evaluation(np.array([value]), gradient[None], hessian[None])

    @quiet
    def __call__(self, coefs: np.ndarray, members: np.ndarray | None = None, order: int = 2) -> Evaluation:
        if self._last is None or not np.array_equal(self._last[0], coefs):
            self._last = coefs.copy(), self._evaluate(coefs[0])
        return Evaluation(*(array.copy() for array in self._last[1]))

    def scored(self, kept: np.ndarray) -> list[Scored]:
        """Return the values and scores of each run's levels, somewhere near the last evaluation."""
        centred, root = self.layout.centred(kept), self.layout.leading.root(kept[self.layout.loadings])
        return [run.scored(centred, root, self._latent[run.levels], self.rule) for run in self._runs]

    def conditional(self, columns: np.ndarray) -> np.ndarray:
        """Return the last evaluation's Hessian by some ordinary coefficients, if the effects were known."""
        return sum(part.conditional[np.ix_(*[part.places_of(columns)] * 2)] for part in self.parts)  # type: ignore[return-value]

    @property
    def effects(self) -> np.ndarray:
        """The leading grouping's effects at the last evaluation."""
        return np.vstack([part.effects for part in self.parts])
