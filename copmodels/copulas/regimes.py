"""The copula of a switching model: one pair copula for each regime."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from copmodels.copulas.base import Box, Copula, Pair
from copmodels.errors import UnsupportedError
from copmodels.numerics.jet import Floats, Real
from copmodels.numerics.parameters import Reduction


class Regimes(Copula):
    """Joins a binary response to an outcome in each of its two regimes.

    No row shows both outcomes, so nothing is known of the dependence between them.

    Parameters
    ----------
    base : Copula
        The family of both pairs.
    switch : int
        The position of the binary response.
    """

    max_dim = 3

    def __init__(self, base: Copula, switch: int) -> None:
        self.base, self.switch, self.name, self.title = base, switch, base.name, base.title
        self.kinked, self.radially_symmetric = base.kinked, base.radially_symmetric
        self.outcomes = [j for j in range(3) if j != switch]
        self.edges = [(min(switch, j), max(switch, j)) for j in self.outcomes]
        self.parameters = tuple(
            replace(parameter, name=f"{parameter.name}[{regime}]", shared_name=parameter.stem)
            for parameter in base.parameters
            for regime in (0, 1)
        )

    @property
    def core(self) -> Copula:
        return self.base.core

    @property
    def identity(self) -> str:
        return f"{self.base.identity} by regime"

    def reductions(self) -> list[Reduction[Copula]]:
        return [
            simpler._replace(family=Regimes(simpler.family, self.switch))
            for simpler in self.base.reductions()
        ]

    def pairs(self, dim: int) -> list[Pair]:
        return list(self.edges)

    def _regime(self, kept: Sequence[int]) -> int:
        regimes = [regime for regime, j in enumerate(self.outcomes) if j in kept]
        if len(regimes) > 1:
            raise UnsupportedError(
                "No row shows the outcomes of both regimes, so their joint distribution is unknown. Ask "
                "about one regime at a time."
            )
        return regimes[0] if regimes else 0

    def involved(self, pair: Pair) -> list[int]:
        return list(range(self._regime(pair), len(self.parameters), 2))

    def among(self, kept: Sequence[int], *params: Real) -> tuple[Copula, Sequence[Real]]:
        order = np.argsort(np.argsort(kept)).tolist()
        return self.base.among(order, *params[self._regime(kept) :: 2])

    def box(self, given: Sequence[Floats], limits: Box, *params: Floats) -> Floats:
        copula, values = self.among(range(len(given) + len(limits)), *params)
        return copula.box(given, limits, *values)

    def sample(
        self, rng: np.random.Generator, shape: tuple[int, ...], dim: int, *params: Floats
    ) -> list[Floats]:
        """Draw the outcomes independently, given the switch. Only one of them is ever recorded."""
        drawn = list(rng.logistic(size=(3, *shape)))
        for j in self.outcomes:
            pair, values = self.among([self.switch, j], *params)
            drawn[j] = pair.conditional_quantile([drawn[self.switch]], drawn[j], *values)
        return drawn

    def start(self, correlation: np.ndarray) -> list[Floats]:
        starts = [self.base.start(correlation[:, edge][:, :, edge]) for edge in map(list, self.edges)]
        return [value for both in zip(*starts) for value in both]
