"""Elliptical copulas with a parameter for each pair of responses."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np

from copmodels.copulas.base import Box, Copula, Pair
from copmodels.copulas.rectangles import log_integral, log_pair_probability, rectangle
from copmodels.numerics.branches import where
from copmodels.numerics.jet import (
    Floats,
    Gradient,
    Jet,
    Mixed,
    Product,
    Real,
    chain,
    compose,
    order_of,
    scaled,
    total,
    value_of,
)
from copmodels.numerics.parameters import Reduction
from copmodels.numerics.quadrature import tanh_sinh
from copmodels.numerics.span import Span

if TYPE_CHECKING:
    from copmodels.copulas.elliptical import Elliptical

# A correlation that has rounded to one is put back here, so that conditional spreads stay above zero.
NEARLY_ONE = 1 - 1e-15
# The step and reach of the rule that integrates across the first of three intervals, to about six digits.
ACROSS = 1 / 5, 2.6
# From so many responses on, it pays that constant pairs' slopes are mixtures of one row for each response.
MANY_RESPONSES = 8


def cholesky_factor(partials: np.ndarray, dim: int) -> np.ndarray:
    """Return the Cholesky factors of correlation matrices, from partial correlations along the last axis.

    Pairs (j, i) are in the order of ``np.triu_indices``, each given the responses before j.
    """
    first, second = np.triu_indices(dim, 1)
    table = np.zeros((*partials.shape[:-1], dim, dim))
    table[..., second, first] = partials
    left = np.ones_like(table)
    left[..., 1:] = np.cumprod(np.sqrt((1 - table) * (1 + table)), axis=-1)[..., :-1]
    return (table + np.eye(dim)) * left


def _partials_of(root: np.ndarray) -> np.ndarray:
    """Return, along the first axis, the partial correlations of ``root @ root.T``.

    Unlike a Cholesky factor of that product, a QR of its root exists however near it is to singular.
    """
    upper = np.linalg.qr(np.swapaxes(root, -1, -2), mode="r")
    factor = np.swapaxes(upper, -1, -2) * np.copysign(1.0, np.diagonal(upper, 0, -2, -1))[..., None, :]
    left = np.sqrt(np.cumsum(factor[..., ::-1] ** 2, axis=-1))[..., ::-1]
    first, second = np.triu_indices(root.shape[-2], 1)
    return np.moveaxis(factor[..., second, first] / np.maximum(left[..., second, first], 1e-300), -1, 0)


def partial_correlations(correlation: np.ndarray) -> np.ndarray:
    """Undo `cholesky_factor` for correlation matrices, returning the pairs along the first axis."""
    # Rows with missing covariates have no matrix, and must not stop the others.
    missing = ~np.isfinite(correlation).all(axis=(-2, -1), keepdims=True)
    values, vectors = np.linalg.eigh(np.where(missing, np.eye(correlation.shape[-1]), correlation))
    return _partials_of(np.where(missing, np.nan, vectors * np.sqrt(np.abs(values))[..., None, :]))


def _stacked(arrays: Sequence[Real]) -> np.ndarray:
    return np.stack(np.broadcast_arrays(*map(value_of, arrays)), axis=-1)


def _times(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Multiply each row's matrix by its vector, with vectors' entries along the first axis."""
    if vector.ndim == matrix.ndim - 1 > 1 and matrix.shape[-3] == 1:
        return np.moveaxis(matrix[..., 0, :, :] @ np.moveaxis(vector, 0, -2), -2, 0)
    return np.einsum("...ij,j...->i...", matrix, vector)


def squared_distance(z: Sequence[Real], partials: Sequence[Real]) -> Real:
    """Return z' R⁻¹ z, with its derivatives in closed form, where R has these partial correlations."""
    dim, rho = len(z), _stacked(partials)
    factor = cholesky_factor(rho, dim)
    # A correlation that has rounded to one makes its own rows NaN, and must not stop the others.
    singular = ~(np.diagonal(factor, 0, -2, -1).min(axis=-1, keepdims=True) > 1e-150)[..., None]
    inverse = np.where(singular, np.nan, np.linalg.inv(np.where(singular, np.eye(dim), factor)))
    white = _times(inverse, np.stack(np.broadcast_arrays(*map(value_of, z))))
    value, order = (white * white).sum(axis=0), order_of([*z, *partials])
    if not order:
        return value
    # Pair (j, i) moves only row i of the factor. `moves` is that row's slope in the pair's Fisher z.
    column, row = np.triu_indices(dim, 1)
    later = factor[..., row, :] * (np.arange(dim) > column[:, None])
    diagonal_move = np.sqrt((later**2).sum(axis=-1) * (1 - rho) * (1 + rho))
    moves = diagonal_move[..., None] * np.eye(dim)[column] - rho[..., None] * later
    shift, solved = _times(moves, white), _times(np.swapaxes(inverse, -1, -2), white)
    args = [*map(np.arctanh, partials), *z]
    z_slopes = [2.0 * y for y in solved]
    slopes = dict(enumerate([*(-z_slopes[i] * s for i, s in zip(row, shift)), *z_slopes]))
    if order == 1:
        return compose(value, slopes, None, args)
    curves = {(a, a): z_slopes[row[a]] * tail for a, tail in enumerate(_times(later, white))}
    result = compose(value, slopes, curves, args)
    grads = [x.grad if type(x) is Jet else {} for x in args]
    owner = np.r_[row, np.arange(dim)]
    of_pairs, of_scores = grads[: len(row)], [scaled(grad, -1.0) for grad in grads[len(row) :]]
    left: Sequence[Gradient]
    right: Sequence[Gradient]
    if dim >= MANY_RESPONSES and rho.ndim == white.ndim == 3 and rho.shape[:2] == (white.shape[1], 1):
        left = Mixed(of_pairs, 2.0 * np.eye(dim)[row][None], solved.swapaxes(0, 1))
        right = Mixed(of_pairs, moves[:, 0], white.swapaxes(0, 1), of_scores)
    else:
        left = [scaled(grad, z_slopes[i]) for grad, i in zip(of_pairs, row)]
        right = [*map(scaled, of_pairs, shift), *of_scores]
    coupling = (moves @ inverse)[..., owner]
    coupling[..., : len(row)] += rho[..., None] * ((row[:, None] == row) & (column[:, None] <= column))
    precision = np.swapaxes(inverse, -1, -2) @ inverse
    result.products += (
        Product(1.0, left, right, coupling),
        Product(1.0, right, right, precision[..., owner[:, None], owner]),
    )
    return result


class Unstructured(Copula):
    """A Gaussian or t copula whose parameters are partial correlations, so that any values are valid.

    Parameters
    ----------
    base : Elliptical
        The copula of each pair.
    names : sequence of str
        The responses. Pair (j, i) is named ``theta(j,i;those before j)``.
    """

    radially_symmetric = True
    most_intervals = 3

    def __init__(self, base: "Elliptical", names: Sequence[str]) -> None:
        self.base, self.radial, self.name, self.names = base, base.radial, base.name, list(names)
        self.max_dim, self.edges = len(names), list(combinations(range(len(names)), 2))
        theta, *shape = base.parameters
        self.title, partials = base.title, []
        for j, i in self.edges:
            given = f";{','.join(names[:j])}" if j else ""
            partials.append(replace(theta, name=f"theta({names[j]},{names[i]}{given})", shared_name="theta"))
        self.parameters = (*partials, *shape)

    @property
    def core(self) -> Copula:
        return self.base.core

    @property
    def identity(self) -> str:
        return f"{self.base.identity} by pair"

    def reductions(self) -> list[Reduction[Copula]]:
        return [
            Reduction(parameter, predictor, Unstructured(simpler, self.names))
            for parameter, predictor, simpler in self.base.reductions()
        ]

    def involved(self, pair: Pair) -> list[int]:
        # A pair's correlation involves only the partial correlations of its two responses.
        partials = [k for k, (j, i) in enumerate(self.edges) if j <= pair[0] and i in pair]
        return [*partials, *range(len(self.edges), len(self.parameters))]

    def _split(self, params: Sequence[Real]) -> tuple[Sequence[Real], Sequence[Real]]:
        return params[: len(self.edges)], params[len(self.edges) :]

    def factor(self, *params: Real) -> np.ndarray:
        """Return the Cholesky factor of each row's correlation matrix."""
        partials = np.clip(_stacked(self._split(params)[0]), -NEARLY_ONE, NEARLY_ONE)
        return cholesky_factor(partials, self.max_dim)

    def for_responses(self, names: Sequence[str]) -> Copula:
        return self.base.for_responses(names)

    def log_density(self, x: Sequence[Real], *params: Real) -> Real:
        partials, shape = self._split(params)
        z, lost, _ = self.radial.scores(x, *shape)
        square = squared_distance(z, partials)
        joint = chain(lambda square, *shape: self.radial.log_kernel(square, len(x), *shape), square, *shape)
        volume = total(-0.5 * np.log((1.0 - rho) * (1.0 + rho)) for rho in partials)
        return joint + (volume + lost) - total(self.radial.log_kernel(score**2, 1, *shape) for score in z)

    def log_mixed(self, points: Sequence[Real], intervals: Sequence[Span], *params: Real) -> Real:
        spans, base = [*map(Span.point, points), *intervals], self.base
        if len(spans) == 2:
            return log_pair_probability(base, spans[0], spans[1], params)
        partials, shape = self._split(params)

        def conditioned(first: Real, span: Span, rho: Real, shape: Sequence[Real]) -> Span:
            return span.with_ends(
                lambda end: chain(lambda u, v, *p: base.conditional([u, v], *p), first, end, rho, *shape)
            )

        def log_given(x: Real, second: Span, third: Span, params: Sequence[Real]) -> Real:
            (*rhos, rho), shape = self._split(params)
            others = [conditioned(x, span, its, shape) for span, its in zip((second, third), rhos)]
            # The far nodes, at which this loses its digits, add nothing to the integral.
            probability = rectangle(base, others, [rho, *self.radial.given(0.0, 1, *shape)[1]])
            return np.log(where(value_of(probability) > 1e-300, probability, 1e-300))

        if not points:
            return log_integral(log_given, intervals[0], intervals[1:], params, tanh_sinh(*ACROSS))[0]
        # Given the first response, the others have a copula of the same kind, with the later partials.
        densities = [
            log_pair_probability(base, spans[0], span, [rho, *shape])
            for span, rho in zip(spans[1 : len(points)], partials)
        ]
        others = [conditioned(points[0], span, rho, shape) for span, rho in zip(spans[1:], partials)]
        rest = Unstructured(base, self.names[1:]).log_mixed(
            [span.upper for span in others[: len(points) - 1]],
            others[len(points) - 1 :],
            *partials[len(others) :],
            *self.radial.given(0.0, 1, *shape)[1],
        )
        return total([*densities, rest])

    def _partials_among(self, kept: Sequence[int], params: Sequence[Real]) -> list[Real]:
        """Return the partial correlations of some responses, by a recursion where derivatives are wanted."""
        if not order_of(params):
            return list(_partials_of(self.factor(*params)[..., list(kept), :]))
        found = {(j, i): self.among([j, i], *params)[1][0] for j, i in combinations(kept, 2)}
        for position, k in enumerate(kept[:-2]):
            scales = {j: ((1.0 - found[k, j]) * (1.0 + found[k, j])) ** -0.5 for j in kept[position + 1 :]}
            for j, i in combinations(scales, 2):
                found[j, i] = (found[j, i] - found[k, j] * found[k, i]) * (scales[j] * scales[i])
        return list(found.values())

    def among(self, kept: Sequence[int], *params: Real) -> tuple[Copula, Sequence[Real]]:
        partials, shape = self._split(params)
        if len(kept) > 2 and list(kept) == list(range(self.max_dim)):
            return self, params
        if len(kept) > 2:
            smaller = Unstructured(self.base, [self.names[j] for j in kept])
            return smaller, [*self._partials_among(kept, params), *shape]
        j, i = min(kept), max(kept)
        if i == j:
            return self.base, [0.0, *shape]

        def partial(first: int, second: int) -> Real:
            return partials[first * (2 * self.max_dim - first - 3) // 2 + second - 1]

        rho = partial(j, i)
        for k in reversed(range(j)):
            a, b = partial(k, j), partial(k, i)
            rho = a * b + rho * np.sqrt((1.0 - a**2) * (1.0 - b**2))
        return self.base, [rho, *shape]

    def conditional_quantile(self, given: Sequence[Floats], level: Floats, *params: Floats) -> Floats:
        return self.radial.conditional_quantile(self.factor(*params), given, level, self._split(params)[1])

    def box(self, given: Sequence[Floats], limits: Box, *params: Floats) -> Floats:
        if self.max_dim == 2:
            return self.base.box(given, limits, *params)
        return self.radial.box(self.factor(*params), given, limits, self._split(params)[1])

    def sample(
        self, rng: np.random.Generator, shape: tuple[int, ...], dim: int, *params: Floats
    ) -> list[Floats]:
        normals = _times(self.factor(*params), rng.standard_normal((dim, *shape)))
        return self.radial.mixed(rng, normals, self._split(params)[1])

    def start(self, correlation: np.ndarray) -> list[Floats]:
        return [*partial_correlations(correlation)[..., None], *self.radial.start]
