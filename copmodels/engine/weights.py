"""What the weights of rows mean: each row stands for some observations, each of some weight."""

from functools import cached_property

import numpy as np

from copmodels.errors import UnsupportedError

# Rows are repeated for a simulation only up to this many observations.
MOST_REPEATED = 2e7


class Weights:
    """Rows that are one observation each, of equal weight.

    Attributes
    ----------
    values : ndarray or None
        Each row's weight in the objective, unless all are 1.
    is_likelihood : bool
        Whether the weighted objective is the likelihood of some data.
    """

    is_likelihood = True

    def __init__(self, nobs: int, values: np.ndarray | None = None) -> None:
        self.nobs, self.values = nobs, values

    @cached_property
    def per_row(self) -> np.ndarray:
        """Each row's weight in the objective: `copies` times `each`."""
        return np.ones(self.nobs) if self.values is None else self.values

    @property
    def copies(self) -> np.ndarray:
        """How many observations each row stands for."""
        return np.ones(self.nobs)

    @property
    def each(self) -> np.ndarray:
        """The weight of one of a row's observations."""
        return self.per_row

    @property
    def count(self) -> float:
        """The number of observations."""
        return self.nobs

    @property
    def worth(self) -> float:
        """The number of rows of equal weight that would be as informative (Kish)."""
        return float(self.per_row.sum() ** 2 / (self.per_row**2).sum())

    @property
    def shares(self) -> np.ndarray:
        """Weights that sum to one."""
        return self.per_row / self.per_row.sum()

    def resampled(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Return each row's weight in `count` resamples of the observations."""
        return self.per_row * times_drawn(rng.integers(self.nobs, size=(count, self.nobs)), self.nobs)

    def repeated_rows(self) -> np.ndarray | None:
        """Return the row of each observation, unless rows and observations are the same."""
        return None


class Frequencies(Weights):
    """Weights that count identical observations."""

    def __init__(self, values: np.ndarray) -> None:
        super().__init__(len(values), values.astype(float))

    @property
    def copies(self) -> np.ndarray:
        return self.per_row

    @property
    def each(self) -> np.ndarray:
        return np.ones(self.nobs)

    @property
    def count(self) -> float:
        return float(self.per_row.sum())

    @property
    def worth(self) -> float:
        return max(self.count, super().worth)

    def resampled(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return rng.multinomial(round(self.count), self.shares, count).astype(float)

    def repeated_rows(self) -> np.ndarray:
        if np.any(self.per_row % 1) or self.count > MOST_REPEATED:
            raise UnsupportedError(
                "This simulates every counted row, which needs freq_weights that are whole numbers and sum "
                "to at most 20 million. Use bootstrap(kind='pairs')."
            )
        return np.repeat(np.arange(self.nobs), self.per_row.astype(int))


class SamplingWeights(Weights):
    """Inverse probabilities of selection, whose scale is arbitrary."""

    is_likelihood = False

    def __init__(self, values: np.ndarray) -> None:
        super().__init__(len(values), values / values.mean())


def times_drawn(drawn: np.ndarray, size: int) -> np.ndarray:
    """Count how often each of `size` units appears in each row of `drawn`."""
    shifted = drawn + size * np.arange(len(drawn))[:, None]
    return np.bincount(shifted.ravel(), minlength=len(drawn) * size).reshape(-1, size)


def group_totals(rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the sum of the rows in each group."""
    totals = np.empty((groups.max() + 1, rows.shape[1]))
    for j, column in enumerate(rows.T):
        totals[:, j] = np.bincount(groups, column)
    return totals
