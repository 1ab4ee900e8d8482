"""Elliptical copulas with a correlation for each pair of waves, of which a group may have any."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from copmodels.copulas.base import Copula, Pair
from copmodels.copulas.elliptical import Elliptical
from copmodels.numerics.jet import Gradient, Jet, Product, Real, compose, order_of, total, value_of
from copmodels.numerics.parameters import Reduction


class ByWave(Copula):
    """A Gaussian or t copula whose parameters are the correlations themselves.

    Unlike partial correlations, those stay what they are when a group lacks some waves.

    Parameters
    ----------
    base : Elliptical
        The copula of each pair.
    names : sequence of str
        The waves.
    """

    radially_symmetric = True

    def __init__(self, base: Elliptical, names: Sequence[str]) -> None:
        self.base, self.name, self.title, self.names = base, base.name, base.title, list(names)
        self.max_dim, self.edges = len(names), list(combinations(range(len(names)), 2))
        theta, *shape = base.parameters
        labels = (f"theta({names[j]},{names[i]})" for j, i in self.edges)
        self.parameters = (*(replace(theta, name=name, shared_name="theta") for name in labels), *shape)

    @property
    def core(self) -> Copula:
        return self.base.core

    @property
    def identity(self) -> str:
        return f"{self.base.identity} by wave"

    def reductions(self) -> list[Reduction[Copula]]:
        return [
            Reduction(name, at, ByWave(simpler, self.names)) for name, at, simpler in self.base.reductions()
        ]

    def edge(self, first: np.ndarray | int, second: np.ndarray | int) -> np.ndarray:
        """Return the position among `edges` of pairs of waves, each with the earlier first."""
        return np.asarray(first * (2 * self.max_dim - first - 3) // 2 + second - 1)

    def involved(self, pair: Pair) -> list[int]:
        return [int(self.edge(*sorted(pair))), *range(len(self.edges), len(self.parameters))]

    def among(self, kept: Sequence[int], *params: Real) -> tuple[Copula, Sequence[Real]]:
        first, second = kept
        return self.base, [params[k] for k in self.involved((first, second))]


def _grad(x: Real) -> Gradient:
    return x.grad if type(x) is Jet else {}


def distance_and_volume(z: Sequence[Real], correlations: Sequence[Real]) -> tuple[Real, Real]:
    """Return z' R⁻¹ z and log |R|, with their derivatives in closed form. Both are NaN unless R is valid.

    The correlations are in the order of ``np.triu_indices``.
    """
    dim, (first, second) = len(z), np.triu_indices(len(z), 1)
    rho = np.stack(np.broadcast_arrays(*map(value_of, correlations)), axis=-1)
    matrix = np.tile(np.eye(dim), (*rho.shape[:-1], 1, 1))
    matrix[..., first, second] = matrix[..., second, first] = np.nan_to_num(rho, nan=2.0)
    values, vectors = np.linalg.eigh(matrix)
    values = np.where(values > 0, values, np.nan)
    inverse = (vectors / values[..., None, :]) @ vectors.swapaxes(-1, -2)
    scores = np.stack(np.broadcast_arrays(*map(value_of, z)), axis=-1)
    solved = np.moveaxis((inverse @ scores[..., None])[..., 0], -1, 0)
    slopes = [*(2.0 * solved), *(-2.0 * solved[first] * solved[second])]
    square = (solved * np.moveaxis(scores, -1, 0)).sum(axis=0)
    distance = compose(square, dict(enumerate(slopes)), None, [*z, *correlations])
    by_pair = dict(enumerate(np.moveaxis(2.0 * inverse[..., first, second], -1, 0)))
    volume = compose(np.log(values).sum(axis=-1), by_pair, None, correlations)
    if order_of([*z, *correlations]) == 2:
        # The second derivative of the distance is twice the same form in dz - dR R⁻¹ z.
        moves = [[Jet(0.0, _grad(score), None)] for score in z]
        for a, b, correlation in zip(first, second, correlations):
            moves[a].append(Jet(0.0, _grad(correlation), None) * -solved[b])
            moves[b].append(Jet(0.0, _grad(correlation), None) * -solved[a])
        grads = [total(parts).grad for parts in moves]
        distance.products += (Product(1.0, grads, grads, inverse),)
    if order_of(correlations) == 2:
        i, j, grads = first[:, None], second[:, None], list(map(_grad, correlations))
        coupling = inverse[..., i, first] * inverse[..., j, second]
        coupling += inverse[..., i, second] * inverse[..., j, first]
        volume.products += (Product(-1.0, grads, grads, coupling),)
    return distance, volume
