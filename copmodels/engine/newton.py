"""Safeguarded Newton steps for a batch of problems, each dropped from the batch as it ends."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from copmodels.engine.objective import Evaluation, Objective
from copmodels.numerics.branches import quiet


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


@dataclass
class Optimum:
    """Where each member of a batch ended.

    Attributes
    ----------
    value, gradient, hessian : ndarray
        Those of the objective without its penalty.
    remaining : ndarray
        The penalised gradient at the last point that was evaluated.
    culprits : ndarray of bool, shape (batch, predictors)
        The predictors that are on a boundary or ran away.
    """

    coefs: np.ndarray
    value: np.ndarray
    gradient: np.ndarray
    hessian: np.ndarray
    remaining: np.ndarray
    status: np.ndarray
    culprits: np.ndarray
    iterations: np.ndarray


def spectrum(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return w and V with matrix⁻¹ = V diag(1 / w) V', whatever the scale of each coordinate."""
    scale = 1.0 / np.sqrt(np.maximum(np.abs(np.diagonal(matrix, axis1=-2, axis2=-1)), 1e-60))
    values, vectors = np.linalg.eigh(matrix * scale[..., None] * scale[..., None, :])
    return values, vectors * scale[..., None]


def positive_inverse(matrix: np.ndarray) -> np.ndarray:
    """Invert an information matrix, reflecting negative curvature and bounding flat directions."""
    values, vectors = spectrum(np.nan_to_num(matrix))
    return (vectors / np.maximum(np.abs(values), 1e-14)) @ vectors.T


def _direction(gradient: np.ndarray, information: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return an uphill step, the least curvature, and the direction that has it."""
    values, vectors = spectrum(information)
    along = (gradient[:, None, :] @ vectors)[:, 0] / np.maximum(np.abs(values), 1e-13)
    return (vectors @ along[..., None])[..., 0], values[:, 0], vectors[..., 0]


def _is_finite(point: Evaluation) -> np.ndarray:
    return np.isfinite(point.value + point.gradient.sum(axis=1) + point.hessian.sum(axis=(1, 2)))


def _past_ceiling(objective: Objective, coefs: np.ndarray) -> np.ndarray:
    past = np.zeros((len(coefs), len(objective.predictors)), bool)
    for i, (predictor, columns) in enumerate(zip(objective.predictors, objective.columns)):
        if predictor.parameter.ceiling < np.inf:
            eta = predictor.at(coefs[:, columns])
            past[:, i] = (eta if predictor.parameter.below else np.abs(eta)).max(
                axis=1
            ) > predictor.parameter.ceiling
    return past


@quiet
def maximise(
    objective: Objective,
    start: np.ndarray,
    penalty: np.ndarray,
    maxiter: int = 100,
    tolerance: float | None = None,
    kinked: bool = False,
) -> Optimum:
    """Maximise ``objective(b) - b' penalty b / 2`` from each row of `start`.

    A fit has converged when the next step, squared in standard errors, is below `tolerance`. That step
    is then taken without another evaluation. If `kinked`, a corner also counts as a maximum.
    """
    count, size = start.shape
    tolerance = tolerance or float(np.clip(1e-9 * objective.nobs, 1e-8, 9e-4))
    units = np.repeat([p.unit for p in objective.predictors], [p.size for p in objective.predictors])
    strict = tolerance < 1e-3 and not kinked
    coefs, point = start.copy(), objective(start)
    value, gradient, hessian = point
    status = np.where(_is_finite(point), Status.UNFINISHED if size else Status.CONVERGED, Status.INVALID)
    step, drift, iterations = np.zeros((count, size)), np.zeros((count, size)), np.zeros(count, int)
    gain, length, share, strikes = (
        np.full(count, np.inf),
        np.full(count, np.inf),
        np.ones(count),
        np.zeros(count),
    )
    remaining, radius, boost = np.zeros((count, size)), np.full(count, 2.0), np.ones(count)
    moved = active = np.flatnonzero(status == Status.UNFINISHED)

    def penalised(values: np.ndarray, at: np.ndarray) -> np.ndarray:
        return values - 0.5 * ((at @ penalty) * at).sum(axis=1)

    # A fit that backs off at every step has no maximum to find, so evaluations are limited too.
    for _ in range(30 + 4 * maxiter):
        if moved.size:
            remaining[moved] = slope = gradient[moved] - coefs[moved] @ penalty
            new, curvature, flattest = _direction(slope, penalty - hessian[moved])
            new_gain, new_length = (new * slope).sum(axis=1), np.abs(new / units).max(axis=1)
            # On the way to a limit, Newton's steps stay alike while the gain falls by a steady factor.
            alike = np.abs((new - step[moved]) / units).max(axis=1) < 0.1 * new_length
            boost[moved] = np.where(
                alike & (new_gain < 0.6 * gain[moved]), np.minimum(2 * boost[moved], 4), 1
            )
            # Near a true maximum they shrink at once, so a step that lingers means a flat way out.
            lingers = (
                (new_length > 0.6 * length[moved]) & (share[moved] >= 1) & (new_gain < gain[moved]) & strict
            )
            endless = lingers | (new_length >= 0.05)
            step[moved], gain[moved], length[moved] = new, new_gain, new_length
            share[moved] = np.minimum(boost[moved], radius[moved] / new_length)
            strikes[moved] = np.where(
                _past_ceiling(objective, coefs[moved]).any(axis=1), strikes[moved] + 1, 0
            )
            settled = (new_gain < tolerance) & ~endless
            interior = settled & (curvature > 1e-12)
            drifting = endless & (new_gain < np.where(curvature > 0, 1e-7, 1e-11))
            done, flat = moved[interior], settled & ~interior
            coefs[done] += step[done]
            change = (hessian[done] @ step[done][..., None])[..., 0]
            value[done] += ((gradient[done] + 0.5 * change) * step[done]).sum(axis=1)
            gradient[done] += change
            status[done], status[moved[drifting | flat]] = Status.CONVERGED, Status.BOUNDARY
            drift[moved[drifting]], drift[moved[flat]] = new[drifting], flattest[flat]
            status[moved[(strikes[moved] > 8) & ~interior]] = Status.RUNAWAY
        active = active[(status[active] == Status.UNFINISHED) & (iterations[active] < maxiter)]
        if not active.size:
            break
        trial = coefs[active] + share[active, None] * step[active]
        point = objective(trial, active)
        rise = penalised(point.value, trial) - penalised(value[active], coefs[active])
        rounding = 1e-14 * (np.abs(value[active]) + 10 * objective.nobs)
        better = _is_finite(point) & (rise > 1e-4 * share[active] * gain[active] - rounding)
        moved, worse = active[better], active[~better]
        coefs[moved], value[moved] = trial[better], point.value[better]
        gradient[moved], hessian[moved] = point.gradient[better], point.hessian[better]
        iterations[moved] += 1
        radius[moved] = np.maximum(2.0, 2.0 * share[moved] * length[moved])
        share[worse] *= 0.3
        stuck = worse[share[worse] * np.maximum(length[worse], gain[worse]) < (1e-5 if kinked else 1e-9)]
        status[stuck[kinked | (gain[stuck] < 1e-5)]] = Status.CONVERGED
        active = np.setdiff1d(active, stuck, assume_unique=True) if stuck.size else active
    unfinished = (status == Status.UNFINISHED) | (status == Status.RUNAWAY)
    drift[unfinished] = step[unfinished]
    status[unfinished & (strikes > 0)] = Status.RUNAWAY
    culprits = _diagnose(objective, coefs, drift / units, status)
    return Optimum(coefs, value, gradient, hessian, remaining, status, culprits, iterations)


def _diagnose(objective: Objective, coefs: np.ndarray, drift: np.ndarray, status: np.ndarray) -> np.ndarray:
    """Name the predictors that drifted, and mark as runaways those with no proper limit that way."""
    culprits = np.zeros((len(coefs), len(objective.predictors)), bool)
    odd = np.flatnonzero(status != Status.CONVERGED)
    past = _past_ceiling(objective, coefs[odd]) if odd.size else culprits[odd]
    longest = np.abs(drift[odd]).max(axis=1, initial=0.0)
    for i, (predictor, columns) in enumerate(zip(objective.predictors, objective.columns)):
        parameter = predictor.parameter
        if odd.size and predictor.size:
            moving = np.abs(drift[odd, columns]).max(axis=1) > 0.01 * longest
            eta = predictor.at(coefs[odd, columns])
            proper = np.where(
                eta.max(axis=1) > -eta.min(axis=1), bool(parameter.above), bool(parameter.below)
            )
            culprits[odd, i] = np.where(past.any(axis=1), past[:, i], moving)
            status[odd[moving & (~proper | past[:, i]) & (status[odd] == Status.BOUNDARY)]] = Status.RUNAWAY
        if parameter.above:
            # So far out, rounding hides the drift.
            far = (predictor.at(coefs[:, columns]).min(axis=1) > 9) & (status <= Status.BOUNDARY)
            culprits[far, i], status[far] = True, Status.BOUNDARY
    return culprits
