"""How much worse another copula fits than a two-stage estimate does, once the margins may adapt to it.

Where the margins' error in some rows exceeds the copula's spread there, the second stage takes that error for
a lack of dependence, and its likelihood rules out dependence that is really there.
"""

import numpy as np

from copmodels.engine.estimating import EstimatingEquations
from copmodels.engine.held import Held
from copmodels.engine.matrices import positive_inverse
from copmodels.engine.newton import maximise

MOST_ITERATIONS, TOLERANCE = 8, 0.02


class FreeMargins:
    """The whole likelihood, maximised over the margins alone. `cov` is that of the two stages."""

    def __init__(self, equations: EstimatingEquations, cov: np.ndarray) -> None:
        self._coefs, self._block = equations.at.coefs[0], equations.at.likelihood.dependence.block
        sizes = [predictor.size for predictor in equations.at.likelihood.dependence.predictors]
        self._cov, self._equations = cov[self._block, self._block], np.repeat(range(len(sizes)), sizes)
        held = np.eye(len(self._coefs))[None, self._block]
        self._objective = Held(equations.at.whole(), held, equations.penalty)
        self._top = self._heights(self._coefs[None, self._block])[0]

    def _heights(self, copulas: np.ndarray) -> np.ndarray:
        starts = np.tile(self._coefs, (len(copulas), 1))
        starts[:, self._block] = copulas
        return maximise(
            self._objective, starts, 0 * self._objective.penalty, MOST_ITERATIONS, TOLERANCE
        ).value

    def completed(self, change: np.ndarray) -> np.ndarray:
        """Return a change to some of the copula's equations, with what its others then tend to do."""
        touched = np.isin(self._equations, self._equations[np.abs(change) > 1e-12])
        if touched.all() or not touched.any():
            return change
        expected = (
            self._cov[:, touched] @ positive_inverse(self._cov[np.ix_(touched, touched)]) @ change[touched]
        )
        return np.where(touched, change, expected)

    def losses(self, changes: np.ndarray) -> np.ndarray:
        """Return what the log-likelihood loses by each of some changes to the copula's coefficients.

        Those are not fitted again, since they could give up every other row to fit one without bound.
        """
        return self._top - self._heights(self._coefs[self._block] + changes)
