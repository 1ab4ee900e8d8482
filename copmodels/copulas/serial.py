"""Elliptical copulas whose correlation decays with distance, as that of an autoregression of order one."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from copmodels.copulas.base import Box, Copula
from copmodels.copulas.elliptical import Elliptical, Gaussian, StudentT
from copmodels.copulas.unstructured import Unstructured
from copmodels.numerics.jet import Floats, Jet, Real, value_of
from copmodels.numerics.parameters import Reduction


def decayed(theta: Real, steps: Floats) -> Real:
    """Return the correlation at a distance, ``theta ** steps``, with its derivatives at zero too."""
    if np.all(steps == 1):
        return theta
    at = value_of(theta)
    if type(theta) is not Jet:
        return at**steps
    curve = np.where(steps == 1, 0.0, steps * (steps - 1) * at ** np.where(steps == 1, 0.0, steps - 2))
    return theta.through(at**steps, steps * at ** (steps - 1), curve)


class Autoregressive(Copula):
    """The copula of three or more responses in order, of which any two that are k apart have theta^k.

    It is the `Unstructured` copula with the partial correlations that this implies.
    """

    radially_symmetric = True
    most_intervals = Unstructured.most_intervals
    edges = ((0, 1),)

    def __init__(self, base: Elliptical, names: Sequence[str]) -> None:
        self.base, self.name, self.title, self.parameters = base, base.name, base.title, base.parameters
        self._general, self.max_dim = Unstructured(base, names), len(names)

    @property
    def core(self) -> Copula:
        return self.base

    def reductions(self) -> list[Reduction[Copula]]:
        return [
            Reduction(parameter, predictor, Autoregressive(simpler, self._general.names))
            for parameter, predictor, simpler in self.base.reductions()
        ]

    def for_responses(self, names: Sequence[str]) -> Copula:
        return self.base.for_responses(names)

    def _partials(self, theta: Real, *shape: Real) -> list[Real]:
        # Of the responses before a pair, only the last tells anything of it.
        powers = [decayed(theta, k) for k in range(1, self.max_dim + 1)]
        given = [near * np.sqrt((1.0 - theta**2) / (1.0 - far**2)) for near, far in zip(powers, powers[1:])]
        return [*((given if j else powers)[i - j - 1] for j, i in self._general.edges), *shape]

    def log_density(self, x: Sequence[Real], *params: Real) -> Real:
        return self._general.log_density(x, *self._partials(*params))

    def among(self, kept: Sequence[int], *params: Real) -> tuple[Copula, Sequence[Real]]:
        if len(kept) > 2:
            return self._general.among(kept, *self._partials(*params))
        return self.base, [decayed(params[0], max(max(kept) - min(kept), 1)), *params[1:]]

    def conditional_quantile(self, given: Sequence[Floats], level: Floats, *params: Floats) -> Floats:
        return self._general.conditional_quantile(given, level, *self._partials(*params))

    def box(self, given: Sequence[Floats], limits: Box, *params: Floats) -> Floats:
        return self._general.box(given, limits, *self._partials(*params))

    def sample(
        self, rng: np.random.Generator, shape: tuple[int, ...], dim: int, *params: Floats
    ) -> list[Floats]:
        return self._general.sample(rng, shape, dim, *self._partials(*params))

    def start(self, correlation: np.ndarray) -> list[Floats]:
        return [np.diagonal(correlation, 1, 1, 2).mean(axis=1, keepdims=True), *self.base.radial.start]


class Serial(Elliptical):
    """An elliptical copula in which theta is the correlation of neighbours, and theta^k that k apart."""

    def for_responses(self, names: Sequence[str]) -> Copula:
        self.check_dim(len(names))
        return Autoregressive(self, names) if len(names) > 2 else self

    def floors(self, dim: int) -> dict[str, float]:
        return {}

    def stated(self, dim: int, params: Sequence[ArrayLike]) -> tuple[Copula, Sequence[np.ndarray]]:
        return self.for_responses([str(j) for j in range(dim)]), Copula.stated(self, dim, params)[1]


class GaussianAR1(Serial, Gaussian):
    """The Gaussian copula of an autoregression of order one."""

    name = "gaussian_ar1"
    title = "Gaussian AR(1)"


class StudentTAR1(Serial, StudentT):
    """The t copula with the correlations of an autoregression of order one."""

    name = "t_ar1"
    title = "t AR(1)"

    def reductions(self) -> list[Reduction[Elliptical]]:
        return [Reduction("df", np.inf, GaussianAR1())]
