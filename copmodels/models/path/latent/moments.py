"""Mean cross-products of columns, the last of which is a constant, and how their gaps are filled."""

from collections.abc import Sequence

import numpy as np
import pandas as pd


def cross_products(columns: Sequence[np.ndarray], weights: np.ndarray) -> np.ndarray:
    """Return weighted sums of products, of shape (batch, columns, columns)."""
    if len(weights) < len(columns):
        table = np.stack(np.broadcast_arrays(*columns), axis=1)
        return (table * weights[:, None]) @ table.swapaxes(1, 2)
    # What the samples share is multiplied once, and summed for all of them in one product.
    shared = np.flatnonzero([len(column) == 1 for column in columns])
    own = [j for j, column in enumerate(columns) if len(column) > 1]
    table, sums = (
        np.vstack([columns[j] for j in shared.tolist()]),
        np.empty((len(weights), len(columns), len(columns))),
    )
    a, b = np.triu_indices(len(shared))
    sums[:, shared[a], shared[b]] = sums[:, shared[b], shared[a]] = weights @ (table[a] * table[b]).T
    for place, j in enumerate(own):
        weighted = weights * columns[j]
        sums[:, j, shared] = sums[:, shared, j] = weighted @ table.T
        for k in own[place:]:
            sums[:, j, k] = sums[:, k, j] = np.vecdot(weighted, columns[k])
    return sums


def central(moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the means and the covariances that some moments hold."""
    means = moments[:, -1, :-1]
    return means, moments[:, :-1, :-1] - means[:, None] * means[..., None]


def raw(means: np.ndarray, cov: np.ndarray) -> np.ndarray:
    """Undo `central`."""
    padded = np.hstack([means, np.ones((len(means), 1))])
    moments = padded[:, None] * padded[..., None]
    moments[:, :-1, :-1] += cov
    return moments


class Patterns:
    """The rows, grouped by which columns they have. A column holds zero where it is unseen.

    Parameters
    ----------
    seen : ndarray, shape (columns, rows)
    """

    def __init__(self, seen: np.ndarray) -> None:
        codes = np.zeros(seen.shape[1], int)
        for column in seen[~seen.all(axis=1)]:
            codes = pd.factorize(2 * codes + column)[0]
        self.has_gaps = not seen.all()
        self.rows = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
        self.seen = np.array([seen[:, rows[0]] for rows in self.rows])
        self._gappy = np.flatnonzero(~self.seen.all(axis=0))

    def sums(self, columns: Sequence[np.ndarray], shares: np.ndarray) -> np.ndarray:
        """Return each pattern's `cross_products`, of shape (batch, patterns, columns, columns)."""
        if not self.has_gaps:
            return cross_products(columns, shares)[:, None]
        parts = [
            cross_products([column[:, rows] for column in columns], shares[:, rows]) for rows in self.rows
        ]
        return np.stack(parts, axis=1)

    def _fillers(self, moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return, by pattern, the matrix that predicts the gappy columns' gaps, and the gaps' covariance."""
        gappy, precision = self._gappy, np.linalg.inv(moments)[:, None, self._gappy]
        unseen = ~self.seen[:, gappy]
        both = unseen[:, None] & unseen[..., None]
        spread = np.linalg.inv(np.where(both, precision[..., gappy], np.eye(len(gappy)))) * both
        return -(spread @ precision) * self.seen[:, None], spread

    def completed(self, sums: np.ndarray, moments: np.ndarray) -> np.ndarray:
        """Return the moments that the rows would have without gaps, if they are normal with these `moments`.

        This is the E step of Dempster, Laird and Rubin (1977).
        """
        total, gappy = sums.sum(axis=1) + np.zeros_like(moments), self._gappy
        if self.has_gaps:
            filler, spread = self._fillers(moments)
            filled = filler @ sums
            total[:, gappy] += (cross := filled.sum(axis=1))
            total[:, :, gappy] += cross.swapaxes(1, 2)
            own = filled @ filler.swapaxes(2, 3) + sums[..., -1:, -1:] * spread
            total[:, gappy[:, None], gappy] += own.sum(axis=1)
        return total

    def completed_rows(self, table: np.ndarray, moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return one sample's columns with their gaps filled, and the gaps' covariance in each pattern."""
        table, gappy = table.copy(), self._gappy
        spreads = np.zeros((len(self.rows), len(table), len(table)))
        if self.has_gaps:
            (fillers,), spreads[None, :, gappy[:, None], gappy] = self._fillers(moments)
            for rows, filler in zip(self.rows, fillers):
                table[gappy[:, None], rows] += filler @ table[:, rows]
        return table, spreads


def log_likelihood(sums: np.ndarray, seen: np.ndarray, moments: np.ndarray) -> float:
    """Return the mean normal log-likelihood of one sample, from the `sums` of patterns that have `seen`."""
    matrices = np.where(seen[:, None] & seen[..., None], moments, np.eye(moments.shape[1]))
    volumes = np.linalg.slogdet(matrices)[1] + (seen.sum(axis=1) - 1) * np.log(2 * np.pi)
    # The constant adds one to each row's square.
    return float(-0.5 * (sums[0, :, -1, -1] @ volumes + np.sum(np.linalg.inv(matrices) * sums[0]) - 1))
