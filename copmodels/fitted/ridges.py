"""Moving along the ridge on which a copula's parameters make up for each other, as BB1's two do.

Each is then loosely known while tau is not. The ridge curves on the scale of the predictors, so a straight
move there would leave it.
"""

from collections.abc import Sequence

import numpy as np

from copmodels.fitted.equations import Equation
from copmodels.numerics.jet import variable
from copmodels.numerics.parameters import LINKS

# How near a move may come to the end of a parameter's range.
INSIDE = 1e-12


class Ridges:
    """The equations of a copula whose parameters trade off, at some coefficients.

    Attributes
    ----------
    columns : list of int
        Their coefficients.
    """

    def __init__(self, dependence: Sequence[Equation], coefs: np.ndarray) -> None:
        trading, self.coefs = [e for e in dependence if e.parameter.trades_off], coefs
        self.columns = [i for e in trading for i in range(e.columns.start, e.columns.stop)]
        self._constants = {e.columns.start: e.parameter for e in trading if e.design.is_constant and e.keys}

    def followed(self, changes: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the changes to the coefficients at `columns` that move each constant parameter linearly."""
        changes = changes.copy()
        for place in np.flatnonzero(np.isin(columns, list(self._constants))):
            parameter, eta = self._constants[columns[place]], self.coefs[columns[place]]
            there, (low, high) = parameter.from_predictor(variable(eta, 0, 1)), LINKS[parameter.link].range
            moved = np.clip(there.value + there.grad[0] * changes[..., place], low + INSIDE, high - INSIDE)
            changes[..., place] = parameter.to_predictor(moved) - eta
        return changes
