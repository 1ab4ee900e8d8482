"""The robust score test along a profile, which holds where a few rows decide the estimate.

A fit bends to such rows until their scores look small, and so fools a sandwich at the estimate. At the value
that is tested they are large again, and there they count against the statistic as much as for it (Boos 1992).
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from copmodels.engine.covariance import Robust
from copmodels.engine.estimating import EstimatingEquations
from copmodels.engine.matrices import positive_inverse
from copmodels.engine.stages import Stage
from copmodels.numerics.branches import quiet

if TYPE_CHECKING:
    from copmodels.engine.profile import Trace


class ScoreTest:
    """The score tests of one stage, under the assumptions of a `sandwich`.

    Parameters
    ----------
    tested : ndarray of bool
        Which profiles it applies to.
    df : ndarray
        The degrees of freedom of the t law that each profile's roots will be read from.
    """

    def __init__(
        self,
        equations: EstimatingEquations,
        stage: Stage,
        sandwich: Robust,
        tested: np.ndarray,
        df: np.ndarray,
    ) -> None:
        self.objective, self.penalty = (
            stage.objective(equations.at),
            equations.penalty[stage.block, stage.block],
        )
        self.weights, self.sandwich, self.tested, self.df = equations.weights, sandwich, tested, df
        self.inverse = equations.naive[stage.block, stage.block]
        self.at, self.block = equations.at, stage.block
        self._known: dict[bytes, float] = {}

    def _pooled_error(self, direction: np.ndarray) -> float:
        """Return a location's error by quasi-likelihood, under which any row is as likely to be an outlier.

        A small group most often has no outlier of its own, which a sandwich takes for precision.
        """
        at, weights, first = self.at, self.weights, self.block.start
        for margin in at.likelihood.margins:
            location, line = margin.predictors[0], margin.columns[0]
            own = slice(line.start - first, line.stop - first)
            if line.start >= first and direction[own].any() and location.spans_constant:
                scores = self.objective.scores(at.coefs[0, self.block])[:, own] @ location.mean
                expected = margin.expected_curvature(at.coefs) * margin.informed(at.data)[0]
                dispersion = (weights.per_row @ scores**2) / (weights.per_row @ expected)
                pulls = weights.each * (location.dense() @ (self.inverse @ direction)[own])
                return float(np.sqrt(dispersion * (weights.copies * expected) @ pulls**2))
        return 0.0

    def _statistic(self, coefs: np.ndarray, direction: np.ndarray) -> float:
        key = coefs.tobytes() + direction.tobytes()
        if key not in self._known:
            # The other coefficients adapt along a line, which takes their part out of the score. A far row
            # can bend that line to itself at the estimate or here, so the more cautious of the two counts.
            here = positive_inverse(self.penalty - self.objective(coefs[None]).hessian[0])
            lines = np.array([self.inverse @ direction, here @ direction])
            scores = self.objective.scores(coefs) @ lines.T
            totals = self.weights.per_row @ scores - lines @ self.penalty @ coefs
            by_unit = self.sandwich.unit_scores(scores - self.weights.shares @ scores, self.weights)
            variances = np.diag(self.sandwich.cross_product(by_unit) + lines @ self.penalty @ lines.T)
            self._known[key] = np.min(np.abs(totals) / np.sqrt(variances))
        return self._known[key]

    @quiet
    def capped(self, j: int, trace: Trace, direction: np.ndarray, null: float) -> Trace:
        """Return profile j with no root above what the score tests allow. `null` is the offset of zero."""
        if not self.tested[j]:
            return trace
        statistics = np.nan_to_num([self._statistic(point, direction) for point in trace.coefs], nan=np.inf)
        # Scores that scale themselves have light tails, however few units supply their variance.
        chances = special.stdtr(max(self.sandwich.worth(self.weights) - 1, 1.0), -statistics)
        own = np.abs(special.stdtrit(self.df[j], np.maximum(chances, 1e-100)))
        own = np.fmin(own, np.abs(trace.offsets) / self._pooled_error(direction))
        # Far out, one row's score swamps the others, which is no reason to accept such a value.
        below = trace.offsets < 0
        strongest = np.r_[np.maximum.accumulate(own[below][::-1])[::-1], np.maximum.accumulate(own[~below])]
        roots = np.minimum(trace.roots, strongest)
        # Zero itself always gets its own test, and the profile rises again from there.
        at, way = np.abs(trace.offsets - null).argmin(), trace.offsets / null
        if trace.offsets[at] == null and own[at] < roots[at]:
            beyond = own[at] + np.maximum(trace.roots - trace.roots[at], 0.0)
            roots = np.minimum(roots, np.select([way > 1, way > 0], [beyond, own[at]], np.inf))
        return trace._replace(roots=roots)
