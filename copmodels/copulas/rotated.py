"""Copulas made from others by reversing some responses."""

from collections.abc import Sequence
from copy import copy

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from copmodels.copulas.base import Box, Copula
from copmodels.errors import InputError
from copmodels.numerics.jet import Floats, Jet, Real, value_of
from copmodels.numerics.parameters import LINKS, Parameter, Reduction
from copmodels.numerics.span import Span

SIGNS = {90: (-1.0, 1.0), 180: (-1.0, -1.0), 270: (1.0, -1.0)}


class Reflected(Copula):
    """A copula, `base`, of responses that may each be reversed. Reversing negates log-odds."""

    base: Copula
    swapped = False

    @property
    def core(self) -> Copula:
        return self.base.core

    def orient(self, params: Sequence[Real]) -> tuple[tuple[Floats, Floats], Sequence[Real]]:
        """Return the signs of the first response and of the others, and the base's parameters."""
        raise NotImplementedError

    def _oriented(self, dim: int, params: Sequence[Real]) -> tuple[list[Floats], Sequence[Real]]:
        (first, others), values = self.orient(params)
        return [others, first] if self.swapped else [first, *[others] * (dim - 1)], values

    def among(self, kept: Sequence[int], *params: Real) -> tuple[Copula, Sequence[Real]]:
        if self.max_dim > 2 or list(kept) != [1, 0]:
            return self, params
        other = copy(self)
        other.swapped = not self.swapped
        other.base, values = self.base.among(kept, *params)
        return other, values

    def log_density(self, x: Sequence[Real], *params: Real) -> Real:
        signs, values = self._oriented(len(x), params)
        return self.base.log_density([column * sign for column, sign in zip(x, signs)], *values)

    def distribution(self, x: Sequence[Real], *params: Real) -> Real:
        (first, second), values = self._oriented(2, params)
        u, v = x[0] * first, x[1] * second
        singles = special.expit(u) * (first * (second < 0)) + special.expit(v) * (second * (first < 0))
        return (
            self.base.distribution([u, v], *values) * (first * second) + singles + (first < 0) * (second < 0)
        )

    def conditional(self, x: Sequence[Real], *params: Real) -> Real:
        (first, second), values = self._oriented(2, params)
        return self.base.conditional([x[0] * first, x[1] * second], *values) * second

    def log_mixed(self, points: Sequence[Real], intervals: Sequence[Span], *params: Real) -> Real:
        return self.base.log_mixed([-x for x in points], [span.reversed() for span in intervals], *params)

    def conditional_quantile(self, given: Sequence[Floats], level: Floats, *params: Floats) -> Floats:
        signs, values = self._oriented(len(given) + 1, params)
        given = [column * sign for column, sign in zip(given, signs)]
        return signs[-1] * self.base.conditional_quantile(given, signs[-1] * level, *values)

    def box(self, given: Sequence[Floats], limits: Box, *params: Floats) -> Floats:
        if len(given) + len(limits) <= 2:
            return super().box(given, limits, *params)
        return self.base.box([-x for x in given], [(-high, -low) for low, high in limits], *params)

    def sample(
        self, rng: np.random.Generator, shape: tuple[int, ...], dim: int, *params: Floats
    ) -> list[Floats]:
        signs, values = self._oriented(dim, params)
        return [column * sign for column, sign in zip(self.base.sample(rng, shape, dim, *values), signs)]

    def kendall(self, *params: Floats) -> Floats:
        (first, second), values = self.orient(params)
        return first * second * self.base.kendall(*values)

    def tails(self, *params: Floats) -> tuple[Floats, Floats]:
        (first, second), values = self.orient(params)
        lower, upper = self.base.tails(*values)
        kept, turned = (first > 0) & (second > 0), (first < 0) & (second < 0)
        return kept * lower + turned * upper, kept * upper + turned * lower


class Rotated(Reflected):
    """A rotated copula, whose parameters keep their range.

    Parameters
    ----------
    base : Copula
    degrees : {90, 180, 270}
        The density is c(1 - u, v) at 90 and c(u, 1 - v) at 270. At 180 every response is reversed.
    """

    def __init__(self, base: Copula, degrees: int) -> None:
        if degrees not in SIGNS:
            raise InputError(f"A copula rotates by 90, 180 or 270 degrees, not {degrees!r}.")
        if base.is_layered:
            raise InputError(
                "A vine is not rotated as a whole.", "Rotate its pairs, as in {'a,b': 'gumbel180'}."
            )
        self.base, self.degrees, self.name = base, degrees, f"{base.name}{degrees}"
        self.title = f"{base.title} (rotated {degrees}°)"
        self.parameters, self.max_dim = base.parameters, base.max_dim if degrees == 180 else 2
        self.most_intervals = base.most_intervals

    def orient(self, params: Sequence[Real]) -> tuple[tuple[Floats, Floats], Sequence[Real]]:
        return SIGNS[self.degrees], params

    def simplified(self) -> Copula:
        base = self.base.simplified()
        return base if self.degrees == 180 and base.radially_symmetric else self

    @property
    def identity(self) -> str:
        simple = self.simplified()
        return f"{self.base.identity}{self.degrees}" if simple is self else simple.identity

    def reductions(self) -> list[Reduction[Copula]]:
        return [
            simpler._replace(family=Rotated(simpler.family, self.degrees))
            for simpler in self.base.reductions()
        ]

    def for_responses(self, names: Sequence[str]) -> Copula:
        self.check_dim(len(names))
        base = self.base.for_responses(names)
        if not (base.edges and base.radially_symmetric):
            return Rotated(base, self.degrees)
        # The rotation changes nothing, so the pairs stay in view under its name.
        renamed = copy(base)
        renamed.name, renamed.title = self.name, self.title
        return renamed

    def floors(self, dim: int) -> dict[str, float]:
        return self.base.floors(dim)

    def stated(self, dim: int, params: Sequence[ArrayLike]) -> tuple[Copula, Sequence[np.ndarray]]:
        self.check_dim(dim)
        base, values = self.base.stated(dim, params)
        return Rotated(base, self.degrees), values

    def start(self, correlation: np.ndarray) -> list[Floats]:
        return self.base.start(correlation if self.degrees == 180 else 2.0 * np.eye(2) - correlation)


class Signed(Reflected):
    """A one-parameter copula whose dependence may pass through zero along a covariate.

    theta is any number, and its size is the base's distance from independence. Where it is negative,
    the base is rotated by 90 degrees.
    """

    kinked = True

    def __init__(self, base: Copula) -> None:
        if len(base.parameters) != 1 or not base.independence_on_boundary:
            raise InputError(f"The {base.name} copula cannot switch sign. Use 'clayton', 'gumbel' or 'joe'.")
        self.base, self.name = base, f"{base.name}_signed"
        self.title = f"{base.title} signed"
        self.parameters = (Parameter("theta", ceiling=1e5),)

    def orient(self, params: Sequence[Real]) -> tuple[tuple[Floats, Floats], Sequence[Real]]:
        (theta,) = params
        sign = np.where(value_of(theta) < 0, -1.0, 1.0)
        # The base's second derivatives lose their digits at independence itself.
        size = np.maximum(np.abs(value_of(theta)), 1e-6 if type(theta) is Jet else 1e-30)
        distance = theta.through(size, sign) if type(theta) is Jet else size
        return (sign, 1.0), [distance + LINKS[self.base.parameters[0].link].range[0]]
