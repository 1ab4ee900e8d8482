"""Wrappers that add point masses to any margin, or remove a count margin's zeros."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from scipy import special

from copmodels.errors import DataError, InputError
from copmodels.margins.base import Average, Margin, Observed
from copmodels.margins.support import AT_TIME_ZERO, COUNTS
from copmodels.numerics.branches import where
from copmodels.numerics.jet import Floats, Mask, Real, value_of
from copmodels.numerics.parameters import Parameter, Reduction
from copmodels.numerics.span import Span
from copmodels.numerics.special import log_expit, logaddexp, softplus
from copmodels.numerics.tails import log_between

# Stands for the log of zero where an infinity would make a derivative NaN.
NOTHING = -1e300
WORDS = {0: "zero", 1: "one"}


class Wrapper(Margin):
    """A margin made from another, `base`, whose parameters come first."""

    def __init__(self, base: Margin, prefix: str) -> None:
        has_own_mass = not (base.core.support.discrete or base.core.is_continuous)
        if base.ranked or has_own_mass or base.support.discrete and base.support.high < np.inf:
            raise InputError(f"The {base.name} margin cannot be {prefix.replace('_', '-')}.")
        self.base, self.name = base, f"{prefix}_{base.name}"
        self.title = f"{prefix.replace('_', '-')} {base.title}"
        self.parameters, self.support = base.parameters, base.support

    @property
    def options(self) -> dict[str, Any]:
        return self.base.options

    @property
    def core(self) -> Margin:
        return self.base.core

    def around(self, base: Margin) -> Margin:
        """Return the same wrapper around another margin."""
        raise NotImplementedError

    def reductions(self) -> list[Reduction[Margin]]:
        return [simpler._replace(family=self.around(simpler.family)) for simpler in self.base.reductions()]

    def at_level(self, q: float) -> Margin:
        return self.around(self.base.at_level(q))

    def rough_location(self, y: np.ndarray) -> np.ndarray:
        return self.base.rough_location(y)


class Inflated(Wrapper):
    """A margin with extra probability at 0, at 1, or at both.

    Parameters
    ----------
    base : Margin
    at : sequence of {0, 1}
        Each point adds a parameter under a logit link. ``zero`` is the probability of the mass at 0, and
        ``one`` that of the mass at 1 among the other rows, so that the two never sum past one.
    """

    def __init__(self, base: Margin, at: Sequence[int] = (0,)) -> None:
        if not at or not set(at) <= set(WORDS):
            raise InputError("Point masses may be at 0, at 1 or at both.")
        self.at = tuple(sorted(set(at)))
        super().__init__(base, "_".join([*(WORDS[point] for point in self.at), "inflated"]))
        without = f"a {base.name} margin with no point mass"
        self.parameters += tuple(Parameter(WORDS[point], "logit", below=without) for point in self.at)

    def around(self, base: Margin) -> Margin:
        return Inflated(base, self.at)

    def reductions(self) -> list[Reduction[Margin]]:
        found = super().reductions()
        for point in self.at:
            others = [other for other in self.at if other != point]
            found.append(
                Reduction(WORDS[point], -np.inf, Inflated(self.base, others) if others else self.base)
            )
        return found

    @property
    def is_continuous(self) -> bool:
        return False

    def allows(self, y: np.ndarray) -> np.ndarray:
        return self.base.allows(y) | np.isin(y, self.at)

    def _split(self, params: Sequence[Real]) -> tuple[Sequence[Real], list[Real], Real]:
        """Return the base's parameters, the log probability of each point, and that of the base."""
        masses, rest = [], 0.0
        for odds in params[-len(self.at) :]:
            masses.append(rest + log_expit(odds))
            rest = rest - softplus(odds)
        return params[: -len(self.at)], masses, rest

    def for_response(self, name: str, observed: Observed, levels: Sequence[object] | None) -> Margin:
        if observed.lower is not None:
            raise DataError(
                f"The response {name!r} is censored, so it cannot also have point masses.",
                f"Use the margin {self.core.name!r}. {AT_TIME_ZERO}",
            )
        others = observed.values[~np.isin(observed.values, self.at)]
        if not others.size:
            raise DataError(f"The response {name!r} has only zeros and ones. Use the margin 'bernoulli'.")
        base = self.base.for_response(name, Observed(others), levels)
        return self if base is self.base else self.around(base)

    def log_density(self, y: np.ndarray, *params: Real) -> Real:
        base_params, masses, rest = self._split(params)
        density = rest + self.base.log_density_anywhere(y, *base_params)
        for point, mass in zip(self.at, masses):
            density = where(y == point, logaddexp(mass, density) if self.support.discrete else mass, density)
        return density

    log_density_anywhere = log_density

    def _mixed(self, base_odds: Real, passed: Sequence[Mask], masses: list[Real], rest: Real) -> Real:
        """Return the log-odds of the base's probability plus the masses that have been `passed`."""
        below = [where(mask, mass, NOTHING) for mask, mass in zip(passed, masses)]
        above = [where(mask, NOTHING, mass) for mask, mass in zip(passed, masses)]
        odds = reduce(logaddexp, below, rest + log_expit(base_odds))
        odds = odds - reduce(logaddexp, above, rest - softplus(base_odds))
        return where(np.abs(value_of(odds)) > -0.5 * NOTHING, np.copysign(np.inf, value_of(odds)), odds)

    def log_odds(self, y: np.ndarray, *params: Real) -> Real:
        base_params, *shares = self._split(params)
        return self._mixed(
            self.base.log_odds_anywhere(y, *base_params), [y >= point for point in self.at], *shares
        )

    log_odds_anywhere = log_odds

    def span(self, y: np.ndarray, *params: Real) -> Span:
        if self.support.discrete:
            return super().span(y, *params)
        base_params, *shares = self._split(params)
        odds = self.base.log_odds_anywhere(y, *base_params)
        lower = self._mixed(odds, [y > point for point in self.at], *shares)
        upper = self._mixed(odds, [y >= point for point in self.at], *shares)
        return Span.between(lower, upper, exact=~np.isin(y, self.at))

    def quantile(self, x: np.ndarray, *params: Floats) -> np.ndarray:
        base_params, masses, _ = self._split(params)
        below, above, hits = special.expit(x), special.expit(-x), []
        for point, mass in zip(self.at, masses):
            lower, upper = self.span(np.array(float(point)), *params).limits()
            below, above = below - np.exp(mass) * (x > upper), above - np.exp(mass) * (x <= upper)
            hits.append((x >= lower) & (x <= upper))
        odds = np.log(np.maximum(below, 1e-300)) - np.log(np.maximum(above, 0.0))
        return np.select(hits, self.at, self.base.value_at(odds, *base_params))

    value_at = quantile

    def moments(self, *params: Floats) -> tuple[Floats, Floats]:
        base_params, masses, rest = self._split(params)
        base_mean, base_variance = self.base.moments(*base_params)
        parts = [(np.exp(rest), base_mean), *zip(map(np.exp, masses), self.at)]
        mean = sum(share * centre for share, centre in parts)
        return mean, np.exp(rest) * base_variance + sum(
            share * (centre - mean) ** 2 for share, centre in parts
        )

    def _filled(self, y: np.ndarray) -> np.ndarray:
        at_mass = np.isin(y, self.at)
        return np.where(at_mass, np.median(y[~at_mass]), y)

    def rough_location(self, y: np.ndarray) -> np.ndarray:
        return self.base.rough_location(self._filled(y))

    def rough_shape(self, y: np.ndarray, location: np.ndarray, average: Average) -> Sequence[Floats]:
        others = ~np.isin(y, self.at)
        shape = self.base.rough_shape(
            self._filled(y), location, lambda a: average(a * others) / average(others)
        )
        return [*shape, *(special.logit(np.clip(average(y == point), 0.02, 0.98)) for point in self.at)]


class ZeroTruncated(Wrapper):
    """A count margin, given that the count is not zero. Its parameters are those before truncation."""

    def __init__(self, base: Margin) -> None:
        if base.support != COUNTS:
            raise InputError(f"Only a count margin can be zero-truncated, and {base.name} is not one.")
        super().__init__(base, "zero_truncated")
        self.support = replace(COUNTS, low=1.0)

    def around(self, base: Margin) -> Margin:
        return ZeroTruncated(base)

    def _zero(self, params: Sequence[Real]) -> Real:
        """Return the log-odds of a zero, from the density, whose derivatives are exact."""
        log_zero = self.base.log_density(np.zeros(()), *params)
        return log_zero - np.log(-np.expm1(log_zero))

    def log_density(self, y: np.ndarray, *params: Real) -> Real:
        return self.base.log_density(y, *params) + softplus(self._zero(params))

    def log_odds(self, y: np.ndarray, *params: Real) -> Real:
        odds = self.base.log_odds(y, *params)
        return log_between(self._zero(params), odds) + softplus(odds)

    def rough_quantile(self, x: np.ndarray, *params: Floats) -> Floats:
        return self.base.rough_quantile(x, *params)

    def moments(self, *params: Floats) -> tuple[Floats, Floats]:
        mean, variance = self.base.moments(*params)
        kept = special.expit(-self._zero(params))
        return mean / kept, (variance + mean**2) / kept - (mean / kept) ** 2

    def rough_shape(self, y: np.ndarray, location: np.ndarray, average: Average) -> Sequence[Floats]:
        return self.base.rough_shape(y, location, average)


class Hurdle(Inflated):
    """A two-part margin: ``zero`` is the probability of 0, and `base` describes the values above it."""

    def __init__(self, base: Margin) -> None:
        if base.support.low < 0 or isinstance(base, Wrapper):
            raise InputError(
                f"A hurdle needs a plain margin for counts or positive amounts, and {base.name} is not one. "
                "Write a name such as 'hurdle_negbin' or 'hurdle_gamma'."
            )
        super().__init__(ZeroTruncated(base) if base.support == COUNTS else base)
        self.name, self.title = f"hurdle_{base.name}", f"hurdle {base.title}"

    def around(self, base: Margin) -> Margin:
        return Hurdle(base.core)

    @property
    def identity(self) -> str:
        return Inflated(self.base).identity
