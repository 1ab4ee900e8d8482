"""The coefficients of a latent fit, and the slopes of the normal likelihood by them."""

from itertools import accumulate, pairwise

import numpy as np

from copmodels.models.path.latent.moments import central, raw
from copmodels.models.path.structure import Structure
from copmodels.models.path.system import decomposed


class Coding:
    """Each column's paths and intercept, then its residual's log spread, then each link's Fisher z.

    An exogenous column is regressed on those before it, so that any coefficients give them a valid matrix.

    Attributes
    ----------
    regressors : list of list of int
        Those of each column. The constant, -1, is the last.
    lines : list of slice
        The coefficients of those regressors.
    spreads, links : slice
    """

    def __init__(self, structure: Structure) -> None:
        self.structure, size = structure, structure.size
        self.regressors = [[*(parents or range(v)), -1] for v, parents in enumerate(structure.parents)]
        ends = [0, *accumulate(map(len, self.regressors))]
        self.lines = [slice(*pair) for pair in pairwise(ends)]
        self._targets = np.repeat(np.arange(size), np.diff(ends))
        self._sources = np.concatenate(self.regressors)
        pairs = [(a, b) for a, b in structure.links if structure.parents[a]]
        self._first, self._second = np.reshape(pairs, (-1, 2)).astype(int).T
        self.spreads = slice(ends[-1], ends[-1] + size)
        self.links = slice(self.spreads.stop, self.spreads.stop + len(pairs))
        self.size = self.links.stop

    def of_columns(self, columns: list[int]) -> list[int]:
        """Return the coefficients of some columns' own regressions."""
        lines = (i for v in columns for i in range(self.lines[v].start, self.lines[v].stop))
        return [*lines, *(self.spreads.start + v for v in columns)]

    def fitted(self, moments: np.ndarray) -> np.ndarray:
        """Return the coefficients that maximise the normal likelihood of a batch of moments."""
        means, cov = central(moments)
        (paths, residual), count = decomposed(self.structure, cov), len(self.structure.exogenous)
        spreads = np.sqrt(np.diagonal(residual, 0, 1, 2))
        root = np.linalg.cholesky(cov[:, :count, :count])
        spreads[:, :count] = np.diagonal(root, 0, 1, 2)
        paths[:, :count, :count] = np.eye(count) - spreads[:, :count, None] * np.linalg.inv(root)
        lines = np.concatenate([paths, means[..., None] - paths @ means[..., None]], axis=2)
        a, b = self._first, self._second
        links = np.arctanh(residual[:, a, b] / (spreads[:, a] * spreads[:, b]))
        return np.hstack([lines[:, self._targets, self._sources], np.log(spreads), links])

    def matrices(self, coefs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the paths, with the intercepts as a last column, and the residuals' covariances."""
        size, a, b = self.structure.size, self._first, self._second
        lines, residual = np.zeros((len(coefs), size, size + 1)), np.tile(np.eye(size), (len(coefs), 1, 1))
        lines[:, self._targets, self._sources] = coefs[:, : self.spreads.start]
        residual[:, a, b] = residual[:, b, a] = np.tanh(coefs[:, self.links])
        spreads = np.exp(coefs[:, self.spreads])
        return lines, residual * spreads[:, None] * spreads[..., None]

    def implied(self, coefs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the means and the covariances that coefficients imply."""
        lines, residual = self.matrices(coefs)
        reduced = np.linalg.inv(np.eye(self.structure.size) - lines[..., :-1])
        return (reduced @ lines[..., -1:])[..., 0], reduced @ residual @ reduced.swapaxes(1, 2)

    def moments(self, coefs: np.ndarray) -> np.ndarray:
        """Return `implied` as moments about zero."""
        return raw(*self.implied(coefs))

    def score(self, coefs: np.ndarray, moments: np.ndarray) -> np.ndarray:
        """Return the slopes of the mean normal log-likelihood of rows that have these moments."""
        (lines, residual), a, b = self.matrices(coefs), self._first, self._second
        precision = np.linalg.inv(residual)
        white = precision @ (np.eye(*lines.shape[1:]) - lines)
        pulled = white @ moments
        excess = pulled @ white.swapaxes(1, 2) - precision
        stretch = np.sqrt(residual[:, a, a] * residual[:, b, b]) / np.cosh(coefs[:, self.links]) ** 2
        by_spread = (excess * residual).sum(axis=2)
        return np.hstack([pulled[:, self._targets, self._sources], by_spread, excess[:, a, b] * stretch])
