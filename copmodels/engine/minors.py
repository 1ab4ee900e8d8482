"""Integrating out the effects of a stage's minor groupings, where they are not exactly normal given the data.

One grouping that holds the leading one has independent levels, which get an adaptive quadrature of their own
(Rabe-Hesketh, Skrondal and Pickles 2005). Any others get Laplace's method, whose determinant is
differentiated by every coefficient. The effects' joint mode with the coefficients would bias those.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy import special

from copmodels.engine.elimination import Marginal
from copmodels.engine.layout import Grouping
from copmodels.engine.levels import RandomLevels
from copmodels.engine.matrices import log_determinant, positive_solve
from copmodels.engine.predictor import units_of
from copmodels.engine.runs import inverse_root
from copmodels.numerics.hermite import normal_rules

# A rule is fine enough if the next would move the estimate by under this many standard errors.
QUADRATURE_ERROR = 0.05
# An integral that may move it by this many is not to be trusted.
HARMFUL_ERROR = 0.5
# The step of a difference is this many standard errors, and at most this many units.
DIFFERENCE, LONGEST_DIFFERENCE = 0.2, 0.02
# A log-determinant that changes by less than this is constant.
NO_CHANGE = 1e-7


def difference_steps(information: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Return the step of a difference for each of some coefficients."""
    return np.fmin(DIFFERENCE / np.sqrt(np.abs(np.diag(information))), LONGEST_DIFFERENCE * units)


def profiled(information: np.ndarray, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return how all coefficients move with each `free` one, the rest at their best; and its information."""
    others, lines = np.setdiff1d(np.arange(len(information)), free), np.zeros((len(free), len(information)))
    lines[:, free] = np.eye(len(free))
    lines[:, others] = -positive_solve(
        information[np.ix_(others, others)], information[np.ix_(others, free)]
    ).T
    return lines, lines @ information @ lines.T


def in_errors(slope: np.ndarray, information: np.ndarray) -> float:
    """Return how many standard errors a slope moves an estimate."""
    return float(np.sqrt(slope @ positive_solve(information, slope)))


class Integral(NamedTuple):
    """A log-likelihood, and its slope by the coefficients that are not random effects."""

    value: float
    slope: np.ndarray


class MinorIntegral(ABC):
    """A marginal likelihood less the minor `effects`, as a function of the `free` coefficients.

    Its methods take kept coefficients in which those effects are at their mode.
    """

    def __init__(self, marginal: Marginal) -> None:
        self.marginal, self.units = marginal, units_of(marginal.predictors)
        is_effect = marginal.layout.of_kind(RandomLevels)
        self.effects, self.free = np.flatnonzero(is_effect), np.flatnonzero(~is_effect)

    @staticmethod
    def of(marginal: Marginal) -> MinorIntegral:
        """Return the best that the groupings allow."""
        leading, (minor, *others) = marginal.layout.leading, marginal.layout.minors
        holders = np.zeros(leading.count, int)
        holders[leading.codes] = minor.codes
        if others or minor.dim > 2 or not np.array_equal(holders[leading.codes], minor.codes):
            return Laplace(marginal)
        return Nested(marginal, holders)

    def profile(self, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return how the mode moves with each free coefficient, and their information at the joint mode."""
        return profiled(-self.marginal(kept[None]).hessian[0], self.free)

    def charge(self, kept: np.ndarray) -> float:
        """Return what Laplace's method adds to the height of the mode."""
        own, units = np.ix_(self.effects, self.effects), self.units[self.effects]
        return -0.5 * log_determinant(-self.marginal(kept[None]).hessian[0][own] * np.outer(units, units))

    def is_normal(self, kept: np.ndarray, inner: np.ndarray) -> bool:
        """Tell whether the effects' curvature stays as it is when the `inner` coefficients move."""
        there, here = kept.copy(), self.charge(kept)
        there[inner] += LONGEST_DIFFERENCE * self.units[inner] * (1.5 + np.sin(inner))
        return abs(self.charge(there) - here) < NO_CHANGE * len(self.effects)

    def information(self, kept: np.ndarray) -> np.ndarray:
        """Return the information of the free coefficients, from differences of the slope."""
        (lines, rough), here = self.profile(kept), self(kept).slope
        steps = difference_steps(rough, self.units[self.free])
        changes = np.array([(here - self(kept + h * line).slope) / h for h, line in zip(steps, lines)])
        return 0.5 * (changes + changes.T)

    @abstractmethod
    def __call__(self, kept: np.ndarray) -> Integral: ...

    @abstractmethod
    def value(self, kept: np.ndarray) -> float:
        """Return the log-likelihood alone, as accurately as fits are compared."""

    @abstractmethod
    def matters(self, kept: np.ndarray, inner: np.ndarray, penalty: np.ndarray) -> bool:
        """Tell whether it differs from Laplace's method with the `inner` coefficients at the joint mode."""

    @abstractmethod
    def error(self, kept: np.ndarray, information: np.ndarray) -> float:
        """Return how many standard errors its inaccuracy may move the estimate."""

    def refine(self, kept: np.ndarray, information: np.ndarray) -> bool:
        """Become as accurate as is needed or possible, and tell whether that changed anything."""
        return False


class Laplace(MinorIntegral):
    """Laplace's method, for crossed groupings or for several."""

    def _charge_slopes(self, kept: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        lines, rough = self.profile(kept)
        steps = difference_steps(rough, self.units[self.free])[chosen]
        ends = [
            self.charge(kept + move) - self.charge(kept - move) for move in steps[:, None] * lines[chosen]
        ]
        return np.array(ends) / (2 * steps)

    def value(self, kept: np.ndarray) -> float:
        return float(self.marginal(kept[None]).value[0] + self.charge(kept))

    def __call__(self, kept: np.ndarray) -> Integral:
        value, slope = self.value(kept), self.profile(kept)[0] @ self.marginal(kept[None]).gradient[0]
        return Integral(value, slope + self._charge_slopes(kept, np.arange(len(self.free))))

    def matters(self, kept: np.ndarray, inner: np.ndarray, penalty: np.ndarray) -> bool:
        chosen = np.flatnonzero(np.isin(self.free, inner))
        information = (self.profile(kept)[1] + penalty)[np.ix_(chosen, chosen)]
        return in_errors(self._charge_slopes(kept, chosen), information) > QUADRATURE_ERROR

    def _next_term(self, kept: np.ndarray, minor: Grouping) -> float:
        """Return the next term of Laplace's expansion, as if the effects of a grouping were independent."""
        own, shift = minor.columns.ravel(), np.zeros(len(kept))
        centre = -self.marginal(kept[None]).hessian[0][own, own]
        shift[own] = np.abs(centre) ** -0.5
        up, down = (-self.marginal((kept + s)[None]).hessian[0][own, own] / centre for s in (shift, -shift))
        return float(np.sum(5 / 96 * (up - down) ** 2 - (up + down - 2) / 8))

    def error(self, kept: np.ndarray, information: np.ndarray) -> float:
        layout = self.marginal.layout
        lines, steps = self.profile(kept)[0], difference_steps(information, self.units[self.free])
        slope = np.zeros(len(self.free))
        for minor in layout.minors:
            here = self._next_term(kept, minor)
            for j in np.flatnonzero(np.isin(self.free, minor.loadings)):
                slope[j] = (self._next_term(kept + steps[j] * lines[j], minor) - here) / steps[j]
        return in_errors(slope, information)


class Nested(MinorIntegral):
    """Quadrature for one grouping. `holders` gives its level for each level of the leading one."""

    def __init__(self, marginal: Marginal, holders: np.ndarray) -> None:
        super().__init__(marginal)
        (self._minor,), self._holders = marginal.layout.minors, holders
        self._rules, self._fineness = normal_rules(self._minor.dim), 0

    def __call__(self, kept: np.ndarray) -> Integral:
        return self._by(kept, self._fineness)

    def value(self, kept: np.ndarray) -> float:
        return self._by(kept, min(self._fineness + 2, len(self._rules) - 1)).value

    def _by(self, kept: np.ndarray, fineness: int) -> Integral:
        minor, layout, rule = self._minor, self.marginal.layout, self._rules[fineness]
        own, lines = minor.columns, self.profile(kept)[0]
        curve = self.marginal(kept[None]).hessian[0][own[:, :, None], own[:, None]]
        scale = inverse_root(-curve * np.outer(minor.units, minor.units), 1e-3)
        logs, found = [], []
        for node, weight in zip(*rule):
            there, z = kept.copy(), kept[own] / minor.units + scale @ node
            there[own] = z * minor.units
            parts = self.marginal.scored(there)
            values = np.bincount(self._holders, np.concatenate([part.values for part in parts]), minor.count)
            logs.append(np.log(weight) + values + 0.5 * (node @ node - (z**2).sum(axis=1)))
            found.append((there, parts))
        heights = np.nan_to_num(logs, nan=-np.inf, neginf=-np.inf)
        totals, gradient = special.logsumexp(heights, axis=0), np.zeros(len(kept))
        for shares, (there, parts) in zip(np.exp(heights - totals), found):
            slope, first = np.zeros(len(kept)), 0
            for columns, _, scores in parts:
                holders = self._holders[first : (first := first + len(scores))]
                slope[columns] += shares[holders] @ np.nan_to_num(scores)
            gradient += layout.jacobian(there).T @ slope
            gradient[own] -= shares[:, None] * there[own] / minor.units**2
        return Integral(float(np.sum(totals + np.log(np.linalg.det(scale)))), lines @ gradient)

    def matters(self, kept: np.ndarray, inner: np.ndarray, penalty: np.ndarray) -> bool:
        return True

    def error(self, kept: np.ndarray, information: np.ndarray) -> float:
        finer = min(self._fineness + 1, len(self._rules) - 1)
        return in_errors(self._by(kept, finer).slope - self._by(kept, finer - 1).slope, information)

    def refine(self, kept: np.ndarray, information: np.ndarray) -> bool:
        before = self._fineness
        while self._fineness + 1 < len(self._rules) and self.error(kept, information) > QUADRATURE_ERROR:
            self._fineness += 1
        return self._fineness > before
