"""The responses of a batch of samples."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from copmodels.engine.terms import Rows
from copmodels.margins import Observed


@dataclass(frozen=True, eq=False)
class Data:
    """A batch of samples on the same covariates. Every array has shape (batch or 1, rows).

    Replicates differ in their responses, or in weights that count how often each row was drawn.
    """

    responses: Sequence[Observed]
    weights: np.ndarray | None = None

    @property
    def nobs(self) -> int:
        return self.responses[0].values.shape[1]

    def __len__(self) -> int:
        return max(1 if self.weights is None else len(self.weights), *(len(y.values) for y in self.responses))

    @property
    def row_weights(self) -> np.ndarray:
        """The weight of each row in the first sample."""
        return np.ones(self.nobs) if self.weights is None else self.weights[0]

    def on_rows(self, rows: Rows) -> Data:
        """Return the samples' values in some rows."""
        responses = [y.indexed(lambda array: array[:, rows]) for y in self.responses]
        return Data(responses, None if self.weights is None else self.weights[:, rows])

    def average(self, array: np.ndarray) -> np.ndarray:
        """Return weighted means over rows, of shape (batch or 1, 1)."""
        if self.weights is None:
            return array.mean(axis=-1, keepdims=True)
        return (array * self.weights).sum(axis=-1, keepdims=True) / self.weights.sum(axis=-1, keepdims=True)

    def cross_product(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        """Return the weighted mean of each row's outer product, of shape (batch, columns, columns)."""
        z = np.stack(np.broadcast_arrays(*columns), axis=1)
        if self.weights is None:
            return z @ z.swapaxes(1, 2) / self.nobs
        return (z * (self.weights / self.weights.sum(axis=1, keepdims=True))[:, None]) @ z.swapaxes(1, 2)
