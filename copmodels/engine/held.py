"""An objective in which some combinations of the coefficients stay where each search starts."""

import numpy as np

from copmodels.engine.objective import Evaluation, Objective
from copmodels.numerics.branches import quiet


class Held(Objective):
    """An objective with no slope along the orthonormal `directions`, of shape (batch or 1, held, size).

    It includes the `penalty`, which could otherwise pull along them.
    """

    def __init__(self, objective: Objective, directions: np.ndarray, penalty: np.ndarray) -> None:
        vars(self).update(vars(objective))
        self.whole, self.penalty = objective, penalty
        self.held = directions.swapaxes(1, 2) @ directions

    @quiet
    def __call__(self, coefs: np.ndarray, members: np.ndarray | None = None, order: int = 2) -> Evaluation:
        value, gradient, hessian = self.whole(coefs, None, 2)
        pull = coefs @ self.penalty
        value, gradient, hessian = (
            value - 0.5 * (pull * coefs).sum(axis=1),
            gradient - pull,
            hessian - self.penalty,
        )
        held = self.held if members is None or len(self.held) == 1 else self.held[members]
        free = np.eye(self.size) - held
        # Any curvature of the right size serves where there is no slope.
        curvature = np.abs(hessian * held).sum(axis=(1, 2), keepdims=True) + 1e-8 * np.abs(hessian).max(
            axis=(1, 2), keepdims=True
        )
        return Evaluation(
            value, (free @ gradient[..., None])[..., 0], free @ hessian @ free - curvature * held
        )
