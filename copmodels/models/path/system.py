"""The values of a structure's paths and correlations, and how they follow from a covariance matrix."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from copmodels.errors import FormulaError
from copmodels.models.path.iteration import differenced, fixed_point, is_positive
from copmodels.models.path.structure import Structure
from copmodels.numerics.jet import Floats

Point = Mapping[int, Floats]
"""The values at which some columns are held."""
# Residuals that are linked across different equations are fitted to this precision.
PRECISION = 1e-11


def _least_squares(
    cov: np.ndarray, responses: list[int], regressors: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the slopes, of shape (batch, responses, regressors), and the residuals' covariances."""
    rows, given = np.array(responses)[:, None], np.array(regressors, int)[:, None]
    cross = cov[:, given, responses]
    slopes = np.linalg.solve(cov[:, given, given.T], cross).swapaxes(1, 2)
    return slopes, cov[:, rows, responses] - slopes @ cross


def _linked_regressions(structure: Structure, cov: np.ndarray, district: list[int]) -> np.ndarray:
    """Return a district's paths beside its residuals' covariances, or NaN where they are not found.

    Each response in turn is regressed on its parents and on the residuals that it is linked to. That is the
    residual iterative conditional fitting of Drton, Eichler and Richardson (2009), which maximises the
    normal likelihood.
    """
    size, identity = structure.size, np.eye(structure.size)
    start = np.zeros((len(cov), len(district), size + len(district)))
    for i, v in enumerate(district):
        slopes, residual = _least_squares(cov, [v], structure.parents[v])
        start[:, i, structure.parents[v]], start[:, i, size + i] = slopes[:, 0], residual[:, 0, 0]

    def sweep(state: np.ndarray) -> np.ndarray:
        state = state.copy()
        paths, residual = state[..., :size], state[..., size:]
        for i, v in enumerate(district):
            others, parents = np.delete(np.arange(len(district)), i), structure.parents[v]
            partners = np.flatnonzero(structure.linked[v, district][others])
            inverse = np.linalg.inv(residual[:, others[:, None], others])[:, partners]
            errors = inverse @ (identity[district] - paths)[:, others]
            given = np.concatenate([np.tile(identity[parents], (len(cov), 1, 1)), errors], axis=1)
            cross = given @ cov
            found = np.linalg.solve(cross @ given.swapaxes(1, 2), cross[..., v, None])[..., 0]
            paths[:, i, parents], shared = np.split(found, [len(parents)], axis=1)
            residual[:, i, others[partners]] = residual[:, others[partners], i] = shared
            explained = np.einsum("bi,bij,bj->b", shared, inverse[..., partners], shared)
            residual[:, i, i] = cov[:, v, v] - (found * cross[..., v]).sum(axis=1) + explained
        return state

    state, is_found = fixed_point(sweep, start, lambda state: is_positive(state[..., size:]), PRECISION)
    return np.where(is_found[:, None, None], state, np.nan)


def decomposed(structure: Structure, cov: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the paths, at (target, source), and the residuals' covariances that best fit some matrices."""
    paths, residual = np.zeros_like(cov), np.zeros_like(cov)
    for district in structure.districts:
        rows, parents = np.array(district)[:, None], structure.parents[district[0]]
        if structure.is_block(district):
            paths[:, rows, np.array(parents, int)], residual[:, rows, district] = _least_squares(
                cov, district, parents
            )
        else:
            state = _linked_regressions(structure, cov, district)
            paths[:, district], residual[:, rows, district] = np.split(state, [structure.size], axis=2)
    return paths, residual


def composed(paths: np.ndarray, residual: np.ndarray) -> np.ndarray:
    """Return the covariance matrices that paths and residuals imply."""
    reduced = np.linalg.inv(np.eye(paths.shape[1]) - paths)
    return reduced @ residual @ reduced.swapaxes(1, 2)


def require_identified(structure: Structure) -> None:
    """Refuse an arrow and a link between one pair, unless an instrument tells them apart."""
    bows = [(a, b) for a, b in structure.links if a in structure.parents[b]]
    if not bows:
        return
    size, edges = structure.size, [(v, u) for v, parents in enumerate(structure.parents) for u in parents]
    (targets, sources), (first, second) = np.transpose(edges), np.nonzero(np.triu(structure.linked))

    def implied(values: np.ndarray) -> np.ndarray:
        paths, half = np.zeros((2, len(values), size, size))
        paths[:, targets, sources], half[:, first, second] = np.split(values, [len(edges)], axis=1)
        return composed(paths, np.eye(size) + half + half.swapaxes(1, 2)).reshape(len(values), -1)

    # Almost any values have the rank that the model has.
    values = np.random.default_rng(0).uniform(0.1, 0.4, len(edges) + len(first))
    if np.linalg.matrix_rank(differenced(implied, values, 100), rtol=1e-9) < len(values):
        a, b = (structure.names[v] for v in bows[0])
        raise FormulaError(
            f"The data cannot tell the arrow from {a!r} to {b!r} from the correlation of their residuals.",
            f"Remove one of the two, or give {a!r} a regressor that {b!r} does not have.",
        )


@dataclass(frozen=True, eq=False)
class System:
    """A batch of values for a structure. The matrices are those of standardised columns.

    Attributes
    ----------
    paths, residual, correlation : ndarray, shape (batch, columns, columns)
        A path is at (target, source).
    means, scales : ndarray, shape (batch, columns)
        Each column's mean and standard deviation, on the scale on which it enters products.
    spreads : ndarray, shape (batch, columns)
        Its standard deviation in the units of unstandardised effects.
    """

    structure: Structure
    paths: np.ndarray
    residual: np.ndarray
    correlation: np.ndarray
    means: np.ndarray
    scales: np.ndarray
    spreads: np.ndarray

    def ratios(
        self, sources: np.ndarray | list[int], targets: np.ndarray | list[int], standardized: bool
    ) -> Floats:
        """Return what turns standardised effects, a column for each source, into the kind that is asked."""
        return 1.0 if standardized else self.spreads[:, targets] / self.spreads[:, sources]

    def coefficients(self, standardized: bool = True) -> np.ndarray:
        """Return the values of the structure's `keys`."""
        sources, targets = np.transpose(self.structure.paths)
        a, b = np.reshape(self.structure.correlations, (-1, 2)).astype(int).T
        paths = self.paths[:, targets, sources] * self.ratios(sources, targets, standardized)
        return np.hstack(
            [paths, self.residual[:, a, b] / np.sqrt(self.residual[:, a, a] * self.residual[:, b, b])]
        )

    def intercepts(self) -> np.ndarray:
        """Return each column's unstandardised intercept."""
        levels = self.means / self.scales
        return (levels - (self.paths @ levels[..., None])[..., 0]) * self.spreads

    def arrows(self, at: Point) -> np.ndarray:
        """Return the slope of each response by each of its causes, with the products differentiated.

        A column that is not held is at its mean, moved by what those that are held predict of it.
        """
        structure = self.structure
        if not structure.products:
            return self.paths
        typical, values = self.means.copy(), self.means.copy()
        chain = np.tile(np.eye(structure.size), (len(values), 1, 1))
        for v in range(structure.size):
            if v in structure.products:
                product, factors = structure.products[v], structure.factors[v]
                typical[:, v], values[:, v] = (product.of(list(x[:, factors].T)) for x in (typical, values))
                slopes = product.slopes(list(values[:, factors].T))
                chain[:, v] = sum(
                    (slope * self.scales[:, u] / self.scales[:, v])[:, None] * chain[:, u]
                    for u, slope in zip(factors, slopes)
                )
                chain[:, v, v] = v in structure.named_products
            elif v in at:
                values[:, v] = at[v]
            else:
                values[:, v] += self.scales[:, v] * (self.paths[:, v] * (values - typical) / self.scales).sum(
                    axis=1
                )
        arrows = self.paths @ chain
        arrows[:, list(structure.products)] = 0.0
        return arrows


Derived = Callable[[System], np.ndarray]
"""Maps a batch of systems to a row of values for each."""
