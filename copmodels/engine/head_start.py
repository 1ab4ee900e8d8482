"""Nearing the maximum of a long sample cheaply, by the curvature of a part of its rows."""

import numpy as np

from copmodels.engine.endings import Status
from copmodels.engine.matrices import positive_inverse
from copmodels.engine.newton import maximise
from copmodels.engine.objective import Objective

# Every so many rows make the part. A prime is least likely to share a period with the data.
STEP = 17
# The part needs so many rows, and so many for each coefficient.
FEWEST_ROWS, ROWS_EACH = 4000, 300
# The most steps on the part and on the whole, and the gain at which the first are near enough.
MOST_STEPS, NEAR_ENOUGH = 8, 1.0
# Steps on the whole end where Newton's next gain would be under this for each row.
ARRIVED = 5e-10


def head_start(objective: Objective, start: np.ndarray) -> np.ndarray:
    """Return a start nearer to an unpenalised maximum, or the same one where a part cannot show the way."""
    is_plain = type(objective) is Objective and len(start) == 1 and objective.size
    if not is_plain or objective.nobs < STEP * max(FEWEST_ROWS, ROWS_EACH * objective.size):
        return start
    no_penalty = np.zeros((objective.size, objective.size))
    part = maximise(objective.thinned(STEP), start, no_penalty, MOST_STEPS, NEAR_ENOUGH)
    if part.status[0] != Status.CONVERGED:
        return start
    inverse, coefs = positive_inverse(-STEP * part.hessian[0]), part.coefs
    # A part that stands for the whole leaves about this gain, and each step then takes off nearly all.
    expected = STEP * objective.size
    best, before = start, 10 * expected
    for _ in range(MOST_STEPS):
        gradient = objective(coefs, order=1).gradient
        step = gradient @ inverse
        if not (gain := np.vdot(step, gradient)) < before / 2:
            break
        if before < 10 * expected and gain * gain / before < ARRIVED * objective.nobs:
            return coefs + step
        best, before, coefs = coefs, gain, coefs + step
    return best
