"""An objective whose summand depends on which responses a row has."""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from copmodels.engine.data import Data, Pattern
from copmodels.engine.objective import Evaluation, Objective, Summands, no_summands
from copmodels.engine.predictor import Predictor


class Pieces(Objective):
    """The sum of objectives of the same coefficients, each over the rows of a pattern."""

    def __init__(
        self, predictors: Sequence[Predictor], nobs: int, pieces: Sequence[tuple[Pattern, Objective]]
    ) -> None:
        super().__init__(predictors, no_summands, nobs)
        self.pieces = pieces

    def __call__(self, coefs: np.ndarray, members: np.ndarray | None = None, order: int = 2) -> Evaluation:
        found = [piece(coefs, members, order) for _, piece in self.pieces]
        if not found:
            return super().__call__(coefs, members, order)
        return Evaluation(*(reduce(np.add, parts) for parts in zip(*found)))

    def rows(self, coefs: np.ndarray) -> np.ndarray:
        result = np.zeros((len(coefs), self.nobs))
        for pattern, piece in self.pieces:
            result[:, pattern.rows] = piece.rows(coefs)
        return result

    def scores(self, coefs: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        result = np.zeros((self.nobs, self.size), order="F") if out is None else out
        for pattern, piece in self.pieces:
            result[pattern.rows] = piece.scores(coefs)
        return result

    def curvatures(self, coefs: np.ndarray, i: int) -> np.ndarray:
        result = np.zeros(self.nobs)
        for pattern, piece in self.pieces:
            result[pattern.rows] = piece.curvatures(coefs, i)
        return result


def objective_of_seen(
    predictors: Sequence[Predictor],
    data: Data,
    positions: Sequence[int],
    summands: Callable[[Pattern], Summands],
    coupled: int = 0,
    fewest: int = 1,
) -> Objective:
    """Return the sum over the rows that have at least the `fewest` of some responses."""
    patterns = data.patterns(positions)
    if patterns[0].data is data:
        return Objective(predictors, summands(patterns[0]), data.nobs, data.weights, coupled)

    def piece(pattern: Pattern) -> Objective:
        own = [predictor.on_rows(pattern.rows) for predictor in predictors]
        return Objective(own, summands(pattern), pattern.data.nobs, pattern.data.weights, coupled)

    return Pieces(predictors, data.nobs, [(p, piece(p)) for p in patterns if len(p.seen) >= fewest])
