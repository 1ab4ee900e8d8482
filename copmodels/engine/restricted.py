"""Fitting a stage that has groupings. The variances of random effects are those of restricted likelihood.

That is the marginal likelihood with the locations' coefficients and the minor groupings' effects also
integrated out, by Laplace's method, as in Wood (2011). For normal margins it is exactly REML.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from copmodels.engine.elimination import Marginal
from copmodels.engine.endings import Status, has_converged
from copmodels.engine.layout import Layout
from copmodels.engine.levels import Loading, has_term
from copmodels.engine.likelihood import Likelihood
from copmodels.engine.matrices import log_determinant, positive_root, positive_solve
from copmodels.engine.minors import (
    QUADRATURE_ERROR,
    Integral,
    MinorIntegral,
    difference_steps,
    in_errors,
    profiled,
)
from copmodels.engine.newton import Optimum, maximise
from copmodels.engine.objective import Evaluation, Objective
from copmodels.engine.predictor import laid_out, units_of
from copmodels.numerics.branches import quiet
from copmodels.numerics.hermite import normal_rules

# The standard deviation of an effect to start from, and the least that a refit starts from, in units.
FIRST_SPREAD, LEAST_SPREAD = 0.4, 0.05
# If the finest rule still moves the estimate by this many standard errors, the user is told.
NOTABLE_ERROR = 1.0
# What the log-likelihood may be off by. A rule's error is taken to be a tenth of that of the one before.
LOGLIK_ERROR = 0.01
# The gain that ends a rough search, and the search for the variances.
ROUGH_GAIN, FINAL_GAIN = 2.0, 1e-3
# The longest step of a variance's search, in units, and how often one may be cut back.
LONGEST_STEP, MOST_CUTS = 0.5, 8
# The steps towards a joint mode of the coefficients and minor effects, which may be only a start.
STEPS_TO_START = 10


class _Holding(Objective):
    """An objective whose coefficients at `held` stay where the search starts."""

    def __init__(self, objective: Marginal, held: np.ndarray) -> None:
        super().__init__(objective.predictors, objective.summands, objective.nobs)
        self.whole, self.held, self.noise = objective, held, objective.noise

    def __call__(self, coefs: np.ndarray, members: np.ndarray | None = None, order: int = 2) -> Evaluation:
        found = self.whole(coefs)
        found.gradient[:, self.held] = found.hessian[:, self.held] = found.hessian[:, :, self.held] = 0.0
        found.hessian[:, self.held, self.held] = -1.0
        return found


class Roles(NamedTuple):
    """The kept coefficients that are `integrated` out, and the `outer` ones, which maximise what is left.

    Those of categories are `unscaled`: they grow with the effects' variance, so a flat prior on them would
    inflate that. They get Jeffreys's prior, given the effects.
    """

    integrated: np.ndarray
    outer: np.ndarray
    unscaled: np.ndarray

    @classmethod
    def of(cls, layout: Layout, likelihood: Likelihood, numbers: slice) -> Roles:
        """Return the roles in the stage that has some of a likelihood's predictors."""
        locations = {margin.numbers.start: margin.margin.support for margin in likelihood.margins}
        unscaled = np.zeros(layout.size, bool)
        integrated, outer = np.zeros(layout.size, bool), layout.of_kind(Loading)
        places = laid_out(predictor.size for predictor in layout.predictors)
        for j, (predictor, columns) in enumerate(zip(layout.whole, places), numbers.start):
            parameter = predictor.parameter
            if j in locations or has_term([predictor], Loading):
                integrated[columns] = ~outer[columns]
                unscaled[columns] = j in locations and locations[j].discrete and locations[j].high < np.inf
            # The level of a dispersion or of dependence is a variance too, unless it may drift to a limit.
            elif predictor.size and (parameter.variance_power or j >= likelihood.dependence.numbers.start):
                outer[columns.start] = predictor.mean[0] > 1 - 1e-8 and not (
                    parameter.below or parameter.above
                )
        return cls(
            np.flatnonzero(integrated), np.flatnonzero(outer), layout.ordinary[unscaled[layout.ordinary]]
        )

    def for_maximum(self, layout: Layout) -> Roles:
        """Return the roles that give maximum likelihood, in which only random effects are integrated out."""
        return Roles(np.setdiff1d(self.integrated, layout.ordinary), self.outer, self.unscaled[:0])


class Local(NamedTuple):
    """The restricted likelihood near some kept coefficients, of which the inner ones are at their best.

    Attributes
    ----------
    lines : ndarray, shape (outer, kept)
        How they all move with each outer one.
    slope, information : ndarray
        Its derivatives along those lines.
    curvature : ndarray
        What integrating adds to the Hessian of the outer coefficients.
    widening : ndarray, shape (outer, ordinary, ordinary)
        The derivatives of the covariance of the ordinary coefficients that are integrated out.
    """

    lines: np.ndarray
    slope: np.ndarray
    information: np.ndarray
    curvature: np.ndarray
    widening: np.ndarray


class Restricted:
    """A marginal likelihood under a penalty, with some more coefficients integrated out."""

    def __init__(self, marginal: Marginal, roles: Roles, penalty: np.ndarray) -> None:
        self.marginal, self.roles, self.penalty = marginal, roles, penalty
        self.units = units_of(marginal.predictors)
        self.inner = np.setdiff1d(np.arange(marginal.size), roles.outer)

    def _information(self, kept: np.ndarray, among: np.ndarray) -> np.ndarray:
        return (self.penalty - self.marginal(kept[None]).hessian[0])[np.ix_(among, among)]

    def _charge(self, kept: np.ndarray, among: np.ndarray) -> float:
        """Return what integrating out some coefficients adds to the log-likelihood, but for a constant."""
        return -0.5 * log_determinant(self._information(kept, among) * np.outer(*[self.units[among]] * 2))

    def _restriction(self, kept: np.ndarray) -> float:
        """Return the `_charge` for all that is integrated out, under its prior."""
        charge, own = self._charge(kept, self.roles.integrated), self.roles.unscaled
        if not own.size:
            return charge
        return charge + 0.5 * log_determinant(self.penalty[np.ix_(own, own)] - self.marginal.conditional(own))

    def height(self, kept: np.ndarray) -> float:
        """Return its value, after the step that the inner coefficients have left to take."""
        value, gradient, _ = self.marginal(kept[None])
        slope = (gradient[0] - self.penalty @ kept)[self.inner]
        rise = slope @ positive_solve(self._information(kept, self.inner), slope) - kept @ self.penalty @ kept
        return float(value[0] + 0.5 * rise + self._restriction(kept))

    def loglik(self, kept: np.ndarray) -> float:
        """Return the marginal log-likelihood, in which only the random effects are integrated out."""
        random = self.roles.for_maximum(self.marginal.layout).integrated
        return float(self.marginal(kept[None]).value[0] + self._charge(kept, random))

    def local(self, kept: np.ndarray, with_widening: bool = False) -> Local:
        """Return its derivatives. Those of what integrating adds are differences."""
        integrated, outer, _ = self.roles
        _, (gradient,), (hessian,) = self.marginal(kept[None])
        (lines, profile), centre = profiled(self.penalty - hessian, outer), self._restriction(kept)
        steps = difference_steps(profile, self.units[outer])
        shown = np.flatnonzero(np.isin(integrated, self.marginal.layout.ordinary) & with_widening)
        moves, picked = steps[:, None] * lines, np.eye(len(integrated))[:, shown]
        ends, covariances = np.zeros((len(outer), 2)), np.zeros((len(outer), 2, len(shown), len(shown)))
        for j, side in np.ndindex(ends.shape if integrated.size else 0):
            there = kept + (1 - 2 * side) * moves[j]
            ends[j, side] = self._restriction(there) - centre
            if shown.size:
                covariances[j, side] = positive_solve(self._information(there, integrated), picked)[shown]
        curvature = np.diag(ends.sum(axis=1))
        # Without minor groupings so little is integrated out that the cross terms do not matter.
        for i, j in combinations(range(len(outer)), 2) if self.marginal.layout.minors else ():
            both = self._restriction(kept + moves[i] + moves[j]) - centre
            curvature[i, j] = curvature[j, i] = both - ends[i, 0] - ends[j, 0]
        curvature /= np.outer(steps, steps)
        slope = lines @ (gradient - self.penalty @ kept) + (ends[:, 0] - ends[:, 1]) / (2 * steps)
        widening = (covariances[:, 0] - covariances[:, 1]) / (2 * steps[:, None, None])
        return Local(lines, slope, profile - curvature, curvature, widening)


class Corrected(Restricted):
    """A restricted likelihood whose minor effects are left to their `integral`."""

    def __init__(self, restricted: Restricted, integral: MinorIntegral) -> None:
        super().__init__(restricted.marginal, restricted.roles, restricted.penalty)
        self.integral, self.free = integral, integral.free
        self.outer = np.searchsorted(self.free, self.roles.outer)
        self.own_penalty = self.penalty[np.ix_(self.free, self.free)]

    @classmethod
    def if_needed(cls, restricted: Restricted, kept: np.ndarray) -> Corrected | None:
        """Return it, unless the joint mode of the coefficients and the minor effects does as well."""
        if not restricted.marginal.layout.minors:
            return None
        own = cls(restricted, MinorIntegral.of(restricted.marginal))
        is_exact = own.integral.is_normal(kept, own.inner)
        return None if is_exact or not own.integral.matters(kept, own.inner, own.own_penalty) else own

    def _restriction(self, kept: np.ndarray) -> float:
        return super()._restriction(kept) - self.integral.charge(kept)

    def penalised(self, kept: np.ndarray) -> Integral:
        """Return the integral under the penalty."""
        found, pull = self.integral(kept), self.own_penalty @ kept[self.free]
        return Integral(found.value - 0.5 * pull @ kept[self.free], found.slope - pull)

    def tilt(self, kept: np.ndarray) -> np.ndarray:
        """Return what restricting the likelihood adds to the slope of the free coefficients."""
        plain, tilt = self.marginal(kept[None]).gradient[0] - self.penalty @ kept, np.zeros(len(self.free))
        local = self.local(kept)
        tilt[self.outer] = local.slope - local.lines @ plain
        return tilt


class GroupedSearch:
    """The search of one sample's stage.

    Attributes
    ----------
    fineness : int
        Which of the `normal_rules` it has found that it needs.
    is_accurate : bool
        Whether that is known to be fine enough, or is the only one.
    iterations : int
    """

    def __init__(self, objective: Objective, layout: Layout, roles: Roles, start: np.ndarray, member: int):
        self.layout, self.roles, self.fineness = layout, roles, 0
        self.iterations, self.is_accurate = 0, True
        self.marginal, self.start = Marginal(objective, layout, start, member), layout.kept(start)
        self._units, self._is_warm = units_of(layout.predictors), False
        if layout.leading.is_random:
            self._rules = normal_rules(layout.leading.dim)
            self.marginal.use(self._rules[0])
            # A variance of zero is always a stationary point.
            own, spreads = layout.diagonal, np.abs(self.start[layout.diagonal]) / self._units[layout.diagonal]
            spreads = np.where(spreads, np.maximum(spreads, LEAST_SPREAD), FIRST_SPREAD)
            self.start[own] = np.copysign(spreads * self._units[own], self.start[own])

    def refine(self, kept: np.ndarray, penalty: np.ndarray) -> bool:
        """Take finer rules until the next makes no difference, and tell whether any was needed."""
        marginal, before = self.marginal, self.fineness
        while self.fineness + 1 < len(self._rules):
            coarse = marginal(kept[None])
            marginal.use(self._rules[self.fineness + 1])
            fine = marginal(kept[None])
            marginal.noise = float(np.nan_to_num(np.abs(fine.value - coarse.value)[0])) + FINAL_GAIN
            error = in_errors((fine.gradient - coarse.gradient)[0], penalty - fine.hessian[0])
            self.is_accurate = not error > NOTABLE_ERROR
            if not error > QUADRATURE_ERROR:
                marginal.use(self._rules[self.fineness])
                break
            self.fineness += 1
        return self.fineness > before

    def _maximum(self, objective: Objective, start: np.ndarray, *settings: Any) -> Optimum:
        found = maximise(objective, start[None], *settings)
        self.iterations += int(found.iterations[0])
        return found

    def _warmed(self, kept: np.ndarray, penalty: np.ndarray) -> np.ndarray:
        """Return a rough maximum of the marginal likelihood, and settle on a rule."""
        held = np.concatenate([np.zeros(0, int), *(minor.loadings for minor in self.layout.minors)])
        self.marginal.noise = ROUGH_GAIN
        for _ in self._rules:
            kept = self._maximum(_Holding(self.marginal, held), kept, penalty, 15, ROUGH_GAIN).coefs[0]
            if not self.refine(kept, penalty):
                break
        return self._off_zero(kept)

    def _off_zero(self, kept: np.ndarray) -> np.ndarray:
        """Move variances away from zero, which one likelihood may leave though another does not."""
        own, curvatures = self.layout.diagonal, np.diag(self.marginal(kept[None]).hessian[0])
        least = np.fmin(np.abs(curvatures[own]) ** -0.5, FIRST_SPREAD * self._units[own])
        kept[own] = np.copysign(np.maximum(np.abs(kept[own]), least), kept[own])
        return kept

    def _variances(self, restricted: Restricted, kept: np.ndarray, maxiter: int, tolerance: float) -> Optimum:
        """Take Newton's steps in the outer coefficients, with the inner ones at their best after each."""
        marginal, outer = self.marginal, self.roles.outer

        def settled(start: np.ndarray, within: float | None) -> Optimum:
            return self._maximum(_Holding(marginal, outer), start, restricted.penalty, maxiter, within)

        best, steps = settled(kept, tolerance), 0
        while has_converged(best.status[0]) and steps < maxiter:
            kept, steps = best.coefs[0], steps + 1
            height, local = restricted.height(kept), restricted.local(kept)
            step = positive_solve(local.information, local.slope)
            is_last = step @ local.slope < tolerance
            step *= min(
                1.0, LONGEST_STEP / (np.abs(step) / np.maximum(self._units, np.abs(kept))[outer]).max()
            )
            for _ in range(MOST_CUTS):
                best = settled(kept + step @ local.lines, None if is_last else tolerance)
                if is_last or restricted.height(best.coefs[0]) > height - marginal.noise - tolerance:
                    break
                step *= 0.3
            if is_last:
                best.hessian[0] = marginal(best.coefs).hessian[0]
                best.hessian[0][np.ix_(outer, outer)] += local.curvature
                break
        else:
            best.status[0] = max(best.status[0], Status.UNFINISHED * has_converged(best.status[0]))
        self.iterations += steps
        return best

    def _corrected(self, corrected: Corrected, best: Optimum, maxiter: int) -> Optimum:
        """Go on from the joint mode to the maximum of the integral, by BFGS."""
        integral, free = corrected.integral, corrected.free
        if best.status[0] == Status.UNFINISHED:
            best.status[0], best.hessian[0] = Status.CONVERGED, self.marginal(best.coefs).hessian[0]
        root = positive_root(profiled(corrected.penalty - best.hessian[0], free)[1])
        rough = root @ root.T

        def at_mode(start: np.ndarray) -> np.ndarray:
            return self._maximum(_Holding(self.marginal, free), start, 0 * corrected.penalty, maxiter).coefs[
                0
            ]

        kept, information, is_refined = at_mode(self._off_zero(best.coefs[0].copy())), rough, False
        integral.refine(kept, rough)
        here, tilt = corrected.penalised(kept), corrected.tilt(kept)
        for _ in range(maxiter):
            step = positive_solve(information, here.slope + tilt)
            if step @ (here.slope + tilt) < FINAL_GAIN:
                if is_refined or not (self.refine(kept, corrected.penalty) | integral.refine(kept, rough)):
                    break
                here, is_refined = corrected.penalised(kept), True
                continue
            step *= min(
                1.0, LONGEST_STEP / (np.abs(step) / np.maximum(self._units, np.abs(kept))[free]).max()
            )
            lines = integral.profile(kept)[0]
            for _ in range(MOST_CUTS):
                there = corrected.penalised(trial := at_mode(kept + step @ lines))
                if there.value + tilt @ step > here.value - self.marginal.noise - 10 * LOGLIK_ERROR:
                    break
                step *= 0.3
            before, kept, here, tilt = here.slope + tilt, trial, there, corrected.tilt(trial)
            change, expected = before - here.slope - tilt, information @ step
            if change @ step > 0:
                information = information + np.outer(change, change) / (change @ step)
                information -= np.outer(expected, expected) / (expected @ step)
        else:
            best.status[0] = max(best.status[0], Status.UNFINISHED)
        best.coefs[0], best.value[0] = kept, self._loglik(lambda: integral.value(kept), is_rough=False)
        return best

    @quiet
    def climb(self, kept: np.ndarray, penalty: np.ndarray, maxiter: int, tolerance: float | None) -> Optimum:
        """Return the maximum, in the kept coefficients, with the log-likelihood for its value."""
        if not self.layout.leading.is_random:
            return self._maximum(self.marginal, kept, penalty, maxiter, tolerance)
        if not self._is_warm and np.isfinite(self.marginal(kept[None]).value[0]):
            kept, self._is_warm = self._warmed(kept, penalty), True
        restricted = Restricted(self.marginal, self.roles, penalty)
        may_be_start = bool(self.layout.minors) and not tolerance
        first = min(maxiter, STEPS_TO_START) if may_be_start else maxiter
        best = self._variances(restricted, kept, first, tolerance or FINAL_GAIN)
        if may_be_start and best.status[0] not in (Status.RUNAWAY, Status.INVALID):
            if corrected := Corrected.if_needed(restricted, best.coefs[0]):
                return self._corrected(corrected, best, maxiter)
            if best.status[0] == Status.UNFINISHED:
                best = self._variances(restricted, best.coefs[0], maxiter, FINAL_GAIN)
        if not tolerance and has_converged(best.status[0]) and self.refine(best.coefs[0], penalty):
            best = self._variances(restricted, best.coefs[0], maxiter, FINAL_GAIN)
        best.value[0] = self._loglik(lambda: restricted.loglik(best.coefs[0]), is_rough=bool(tolerance))
        return best

    def _loglik(self, loglik: Callable[[], float], is_rough: bool) -> float:
        """Return the log-likelihood, by finer rules than the estimate needs, so that fits can be compared."""
        found = loglik()
        for rule in (
            self._rules[self.fineness + 1 :] if not is_rough and self.marginal.noise > LOGLIK_ERROR else ()
        ):
            self.marginal.use(rule)
            before, found = found, loglik()
            if abs(found - before) < 10 * LOGLIK_ERROR:
                break
        return found

    def expanded(self, kept: np.ndarray) -> np.ndarray:
        """Return all of the stage's coefficients, given the kept ones."""
        self.marginal(kept[None])
        return self.layout.expanded(kept, self.marginal.effects)
