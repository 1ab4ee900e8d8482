"""Safeguarded Newton steps for a batch of problems, each dropped from the batch as it ends.

A step's *length* is the largest change in a coefficient, in units of its predictor. Its *gain* is its square
in standard errors, which is twice the rise that it promises.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from copmodels.engine.endings import Status, diagnose, past_ceiling
from copmodels.engine.matrices import quadratic_forms, regular_root, spectrum
from copmodels.engine.objective import Evaluation, Objective, Slopes
from copmodels.engine.predictor import units_of
from copmodels.numerics.branches import quiet

# The default tolerance on the gain grows with the rows, as rounding does, within these limits.
TOLERANCE_PER_ROW, FINEST_TOLERANCE, COARSEST_TOLERANCE = 1e-9, 1e-8, 9e-4
# A search with a tolerance above this is only rough, and does not look for slow drifts.
ROUGH_TOLERANCE = 1e-3
# The length of the first step. Later ones may be twice the last that succeeded.
LEAST_RADIUS = 2.0
# A trial must deliver this share of its gain, or it is cut back by the second.
SUFFICIENT_RISE, BACK_OFF = 1e-4, 0.3
# Near a maximum, steps shrink at once. A length or gain above this share of the last one has not.
SHRINKING = 0.6
# Steps that differ by under this share of their length are alike, and may be stretched up to this factor.
ALIKE, MOST_BOOST = 0.1, 4.0
# A step this long is no final polish, however little it gains.
LONG_STEP = 0.05
# Gains under which a step that does not shrink is a drift to a limit, where the objective is concave and not.
DRIFT_GAIN, SADDLE_DRIFT_GAIN = 1e-7, 1e-11
# Curvatures of the information, with its diagonal scaled to one: the least at a maximum, and in a step.
LEAST_CURVATURE, STEP_CURVATURE = 1e-12, 1e-13
# Steps in a row beyond a parameter's ceiling, after which the fit has run away.
MOST_STRIKES = 8
# A trial this short cannot be cut back further; at a corner, the second. Under the third gain it has arrived.
SHORTEST_TRIAL, SHORTEST_AT_CORNER, STUCK_GAIN = 1e-9, 1e-5, 1e-5
# A search is given up if its floor is further off than this many gains, and this much besides.
HOPED_GAINS, HOPED_BESIDES = 1.5, 0.5
# The relative rounding error of the objective.
ROUNDING = 1e-14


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
    slopes : list or None
        Those of the rows, where the Hessian of a single search was found.
    """

    coefs: np.ndarray
    value: np.ndarray
    gradient: np.ndarray
    hessian: np.ndarray
    remaining: np.ndarray
    status: np.ndarray
    culprits: np.ndarray
    iterations: np.ndarray
    slopes: Slopes | None = None


def _direction(gradient: np.ndarray, information: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return an uphill step, the least curvature, and the direction that has it."""
    if len(information) == 1 and (root := regular_root(information[0])) is not None:
        step = linalg.cho_solve((root, True), gradient[0], check_finite=False)[None]
        return step, np.min(np.diag(root) ** 2 / np.diag(information[0]), keepdims=True), step
    values, vectors = spectrum(information)
    along = (gradient[:, None, :] @ vectors)[:, 0] / np.maximum(np.abs(values), STEP_CURVATURE)
    return (vectors @ along[..., None])[..., 0], values[:, 0], vectors[..., 0]


def _is_finite(point: Evaluation) -> np.ndarray:
    return np.isfinite(point.value + point.gradient.sum(axis=1) + point.hessian.sum(axis=(1, 2)))


class _Search:
    """The state of a batch of searches. Every array has a row for each; methods take the rows to work on."""

    def __init__(
        self, objective: Objective, start: np.ndarray, penalty: np.ndarray, tolerance: float, kinked: bool
    ) -> None:
        self.objective, self.penalty, self.tolerance, self.kinked = objective, penalty, tolerance, kinked
        self.units = units_of(objective.predictors)
        count, size = start.shape
        # Where each search is.
        self.coefs, point = start.copy(), objective(start)
        self.value, self.gradient, self.hessian = point
        self.remaining = np.zeros((count, size))
        # Its next full Newton step, and the share of that to try.
        self.step = np.zeros((count, size))
        self.gain, self.length = np.full(count, np.inf), np.full(count, np.inf)
        self.share, self.is_cut = np.ones(count), np.zeros(count, bool)
        # What limits that share: the longest step allowed, and the stretch earned by steps that are alike.
        self.radius, self.boost = np.full(count, LEAST_RADIUS), np.ones(count)
        # How it is ending.
        waiting = Status.UNFINISHED if size else Status.CONVERGED
        self.status = np.where(_is_finite(point), waiting, Status.INVALID)
        self.iterations, self.strikes = np.zeros(count, int), np.zeros(count, int)
        self.drift = np.zeros((count, size))

    def plan(self, moved: np.ndarray) -> None:
        """Find the next step of the searches that have `moved`, and end those that have arrived."""
        self.remaining[moved] = slope = self.gradient[moved] - self.coefs[moved] @ self.penalty
        step, curvature, flattest = _direction(slope, self.penalty - self.hessian[moved])
        gain, length = (step * slope).sum(axis=1), np.abs(step / self.units).max(axis=1)
        endless = length >= LONG_STEP
        if self.tolerance < ROUGH_TOLERANCE and not self.kinked:
            endless |= self._lingers(moved, gain, length)
        self._adopt(moved, step, gain, length)
        beyond = past_ceiling(self.objective, self.coefs[moved]).any(axis=1)
        self.strikes[moved] = np.where(beyond, self.strikes[moved] + 1, 0)

        settled = (gain < self.tolerance) & ~endless
        interior = settled & (curvature > LEAST_CURVATURE)
        flat = settled & ~interior
        drifting = endless & (gain < np.where(curvature > 0, DRIFT_GAIN, SADDLE_DRIFT_GAIN))
        if interior.any():
            self._finish(moved[interior])
        if flat.any() or drifting.any():
            self.status[moved[drifting | flat]] = Status.BOUNDARY
            self.drift[moved[drifting]], self.drift[moved[flat]] = step[drifting], flattest[flat]
        self.status[moved[(self.strikes[moved] > MOST_STRIKES) & ~interior]] = Status.RUNAWAY

    def is_hopeful(self, active: np.ndarray, floors: np.ndarray) -> np.ndarray:
        """Tell which searches might still reach their floors, as far as their curvature shows."""
        is_concave = np.linalg.eigvalsh(self.penalty - self.hessian[active])[:, 0] > 0
        reach = self.value[active] + HOPED_GAINS * self.gain[active] + HOPED_BESIDES
        return (reach > floors[active]) | ~is_concave

    def _lingers(self, moved: np.ndarray, gain: np.ndarray, length: np.ndarray) -> np.ndarray:
        """Tell where a full step left the next one as long, though gaining less: a flat way out."""
        return (
            (length > SHRINKING * self.length[moved]) & (self.share[moved] >= 1) & (gain < self.gain[moved])
        )

    def _adopt(self, moved: np.ndarray, step: np.ndarray, gain: np.ndarray, length: np.ndarray) -> None:
        # On the way to a limit, Newton's steps stay alike while the gain falls by a steady factor.
        alike = np.abs((step - self.step[moved]) / self.units).max(axis=1) < ALIKE * length
        steady = alike & (gain < SHRINKING * self.gain[moved])
        self.boost[moved] = np.where(steady, np.minimum(2 * self.boost[moved], MOST_BOOST), 1)
        self.step[moved], self.gain[moved], self.length[moved] = step, gain, length
        self.share[moved] = np.minimum(self.boost[moved], self.radius[moved] / length)

    def _finish(self, done: np.ndarray) -> None:
        """Take the last step on the quadratic model, without another evaluation."""
        step = self.step[done]
        change = (self.hessian[done] @ step[..., None])[..., 0]
        self.coefs[done] += step
        self.value[done] += ((self.gradient[done] + 0.5 * change) * step).sum(axis=1)
        self.gradient[done] += change
        self.status[done] = Status.CONVERGED

    def _penalised(self, values: np.ndarray, coefs: np.ndarray) -> np.ndarray:
        return values - 0.5 * quadratic_forms(coefs, self.penalty)

    def attempt(self, active: np.ndarray) -> np.ndarray:
        """Try each search's step, move those that rise enough, and tell which did."""
        trial = self.coefs[active] + self.share[active, None] * self.step[active]
        point = self.objective(trial, active)
        rise = self._penalised(point.value, trial) - self._penalised(self.value[active], self.coefs[active])
        rounding = ROUNDING * (np.abs(self.value[active]) + 10 * self.objective.nobs)
        # A step that was cut back must really rise, or a search could creep downhill within rounding.
        rounding *= ~self.is_cut[active]
        wanted = SUFFICIENT_RISE * self.share[active] * self.gain[active] - rounding - self.objective.noise
        better = _is_finite(point) & (rise > wanted)
        moved, self.is_cut[active] = active[better], ~better
        self.coefs[moved], self.value[moved] = trial[better], point.value[better]
        self.gradient[moved], self.hessian[moved] = point.gradient[better], point.hessian[better]
        self.iterations[moved] += 1
        self.radius[moved] = np.maximum(LEAST_RADIUS, 2.0 * self.share[moved] * self.length[moved])
        return better

    def back_off(self, failed: np.ndarray) -> np.ndarray:
        """Shorten the trials that `failed`, and return the searches that can shorten theirs no further."""
        self.share[failed] *= BACK_OFF
        size = self.share[failed] * np.maximum(self.length[failed], self.gain[failed])
        stuck = failed[size < (SHORTEST_AT_CORNER if self.kinked else SHORTEST_TRIAL)]
        self.status[stuck[self.kinked | (self.gain[stuck] < STUCK_GAIN)]] = Status.CONVERGED
        return stuck

    def optimum(self) -> Optimum:
        """Return where the searches ended, and why."""
        status = self.status
        unfinished = (status == Status.UNFINISHED) | (status == Status.RUNAWAY)
        self.drift[unfinished] = self.step[unfinished]
        status[unfinished & (self.strikes > 0)] = Status.RUNAWAY
        culprits = diagnose(self.objective, self.coefs, self.drift / self.units, status)
        return Optimum(
            self.coefs, self.value, self.gradient, self.hessian, self.remaining, status, culprits,
            self.iterations, None if self.is_cut.any() or len(status) > 1 else self.objective.last_slopes,
        )  # fmt: skip


@quiet
def maximise(
    objective: Objective,
    start: np.ndarray,
    penalty: np.ndarray,
    maxiter: int = 100,
    tolerance: float | None = None,
    kinked: bool = False,
    floors: np.ndarray | None = None,
) -> Optimum:
    """Maximise ``objective(b) - b' penalty b / 2`` from each row of `start`.

    A fit has converged when the gain of its next step is below `tolerance`. If `kinked`, a corner also
    counts as a maximum. A search that plainly cannot rise to its entry of `floors` is left unfinished.
    """
    usual = min(max(TOLERANCE_PER_ROW * objective.nobs, FINEST_TOLERANCE), COARSEST_TOLERANCE)
    search = _Search(objective, start, penalty, tolerance or usual, kinked)
    moved = active = np.flatnonzero(search.status == Status.UNFINISHED)
    # A fit that backs off at every step has no maximum to find, so evaluations are limited too.
    for _ in range(30 + 4 * maxiter):
        if moved.size:
            search.plan(moved)
        active = active[(search.status[active] == Status.UNFINISHED) & (search.iterations[active] < maxiter)]
        if floors is not None:
            active = active[search.is_hopeful(active, floors)]
        if not active.size:
            break
        better = search.attempt(active)
        moved = active[better]
        if not better.all():
            active = np.setdiff1d(active, search.back_off(active[~better]), assume_unique=True)
    return search.optimum()
