"""An objective's summands in some rows, with their derivatives by the linear predictors themselves."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from copmodels.engine.objective import Objective
from copmodels.engine.pieces import Pieces
from copmodels.engine.terms import ALL, Rows
from copmodels.numerics.jet import Floats, Gradient, Hessian, Jet, variable


class Derivatives(NamedTuple):
    """Weighted summands, with their derivatives by predictors. Every array has shape (batch, rows)."""

    value: np.ndarray
    grad: dict[int, np.ndarray]
    hess: dict[tuple[int, int], np.ndarray]

    def second(self, i: int, j: int) -> np.ndarray | None:
        """Return the derivative by two predictors, in either order, unless it is zero."""
        return self.hess.get((min(i, j), max(i, j)))


class _Piece:
    """The `rows` of a plain objective, which stand at `places` among those that are wanted."""

    def __init__(self, objective: Objective, rows: np.ndarray, places: Rows, member: int) -> None:
        self.objective, self.places, self._member, self._count = objective, places, member, len(rows)
        # Alone, a row's values would pass for ones that all rows share.
        self._rows = np.repeat(rows, 2) if len(rows) == 1 else rows
        self._picked: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self._weights = None if objective.weights is None else self._pick(objective.weights)

    def _pick(self, array: np.ndarray) -> np.ndarray:
        if id(array) not in self._picked:
            own = array if len(array) == 1 else array[self._member, None]
            self._picked[id(array)] = array, own if own.shape[1] == 1 else own[:, self._rows]
        return self._picked[id(array)][1]

    def _weighted(self, array: Floats, batch: int) -> np.ndarray:
        if self._weights is not None:
            array = np.where(self._weights, array * self._weights, 0.0)
        return np.broadcast_to(array, (batch, len(self._rows)))[:, : self._count]

    def __call__(self, etas: Sequence[np.ndarray], by: Collection[int], batch: int) -> Derivatives:
        params = []
        for i, (predictor, eta) in enumerate(zip(self.objective.predictors, etas)):
            eta = eta if eta.shape[1] == 1 else eta[:, self.places]
            # The slopes of a spline would otherwise be merged into one variable, which only sums can resolve.
            if predictor.parameter.in_curve and i in by:
                eta = np.broadcast_to(eta, (1, len(self._rows)))
            params.append(predictor.parameter.from_predictor(variable(eta, i, 2 * (i in by))))
        found = self.objective.summands(self._pick, params)
        found = found.expanded() if type(found) is Jet else Jet(found, Gradient(), Hessian())
        return Derivatives(
            self._weighted(found.value, batch),
            {i: self._weighted(slope, batch) for i, slope in found.grad.items()},
            {pair: self._weighted(curve, batch) for pair, curve in (found.hess or {}).items()},
        )


class ByRow:
    """Some rows of one `member` of an objective's batch, in any order."""

    def __init__(self, objective: Objective, rows: np.ndarray, member: int = 0) -> None:
        self._count, self._pieces = len(rows), []
        if not isinstance(objective, Pieces):
            self._pieces.append(_Piece(objective, rows, ALL, member))
            return
        for pattern, piece in objective.pieces:
            own = np.asarray(pattern.rows)
            positions = np.minimum(np.searchsorted(own, rows), len(own) - 1)
            if (places := np.flatnonzero(own[positions] == rows)).size:
                self._pieces.append(_Piece(piece, positions[places], places, member))

    def __call__(self, etas: Sequence[np.ndarray], by: Collection[int]) -> Derivatives:
        """Return the summands at predictors of shape (batch or 1, rows or 1), and derivatives `by` some."""
        batch = max(map(len, etas))
        if self._pieces and self._pieces[0].places is ALL:
            return self._pieces[0](etas, by, batch)
        whole = Derivatives(np.zeros((batch, self._count)), {}, {})
        for piece in self._pieces:
            value, grad, hess = piece(etas, by, batch)
            whole.value[:, piece.places] += value
            for i, slope in grad.items():
                whole.grad.setdefault(i, np.zeros_like(whole.value))[:, piece.places] += slope
            for pair, curve in hess.items():
                whole.hess.setdefault(pair, np.zeros_like(whole.value))[:, piece.places] += curve
        return whole
