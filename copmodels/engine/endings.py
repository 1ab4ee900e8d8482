"""How a search ended, and which predictors are to blame if that was not at an interior maximum."""

from enum import IntEnum

import numpy as np

from copmodels.engine.objective import Objective

# A predictor takes part in a drift if it moves by this share of the longest move.
DRIFTING_SHARE = 0.01
# A predictor beyond this has reached its upper limit, where rounding hides any drift.
AT_UPPER_LIMIT = 9.0
PINNED = 18.0


class Status(IntEnum):
    """How a fit ended, from best to worst."""

    CONVERGED = 0
    BOUNDARY = 1
    """The maximum is a limit of the family that is itself a proper model."""
    RUNAWAY = 2
    """The likelihood keeps rising as coefficients grow without end."""
    UNFINISHED = 3
    """Out of iterations, or unable to improve before the gradient vanished."""
    INVALID = 4
    """The likelihood is not finite at the start."""


def has_converged(status: np.ndarray) -> np.ndarray:
    """Tell which fits found a maximum, inside the family or on its boundary."""
    return status <= Status.BOUNDARY


def past_ceiling(objective: Objective, coefs: np.ndarray) -> np.ndarray:
    """Tell, with shape (batch, predictors), which predictors are beyond their parameter's ceiling."""
    past = np.zeros((len(coefs), len(objective.predictors)), bool)
    for i, (predictor, columns) in enumerate(zip(objective.predictors, objective.columns)):
        parameter = predictor.parameter
        if parameter.ceiling < np.inf:
            eta = predictor.at(coefs[:, columns])
            past[:, i] = (eta if parameter.below else np.abs(eta)).max(axis=1) > parameter.ceiling
    return past


def diagnose(objective: Objective, coefs: np.ndarray, drift: np.ndarray, status: np.ndarray) -> np.ndarray:
    """Return which predictors drifted, and mark in `status` as runaways those with no limit that way."""
    culprits = np.zeros((len(coefs), len(objective.predictors)), bool)
    odd = np.flatnonzero(status != Status.CONVERGED)
    past = past_ceiling(objective, coefs[odd]) if odd.size else culprits[odd]
    longest = np.abs(drift[odd]).max(axis=1, initial=0.0)
    for i, (predictor, columns) in enumerate(zip(objective.predictors, objective.columns)):
        parameter = predictor.parameter
        if odd.size and predictor.size:
            moving = np.abs(drift[odd, columns]).max(axis=1) > DRIFTING_SHARE * longest
            eta = predictor.at(coefs[odd, columns])
            rising = eta.max(axis=1) > -eta.min(axis=1)
            has_limit = np.where(rising, bool(parameter.above), bool(parameter.below))
            culprits[odd, i] = np.where(past.any(axis=1), past[:, i], moving)
            ran_away = moving & (~has_limit | past[:, i]) & (status[odd] == Status.BOUNDARY)
            status[odd[ran_away]] = Status.RUNAWAY
        if parameter.above:
            far = (predictor.at(coefs[:, columns]).min(axis=1) > AT_UPPER_LIMIT) & has_converged(status)
            culprits[far, i], status[far] = True, Status.BOUNDARY
    return culprits


def pinned(objective: Objective, coefs: np.ndarray, culprits: np.ndarray) -> np.ndarray:
    """Return coefficients with each constant that drifted to a limit at one value, not where it stopped."""
    coefs = coefs.copy()
    for i, (predictor, columns) in enumerate(zip(objective.predictors, objective.columns)):
        if predictor.is_constant and (predictor.parameter.below or predictor.parameter.above):
            value = coefs[:, columns.start]
            value[:] = np.where(
                culprits[:, i] & (np.abs(value) > AT_UPPER_LIMIT), np.sign(value) * PINNED, value
            )
    return coefs
