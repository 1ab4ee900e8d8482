"""What a kernel misses of the long-run variance of a persistent series."""

from typing import NamedTuple

import numpy as np

from copmodels.engine.leverage import UnitFreedom
from copmodels.engine.matrices import whitening

# About a trend, a unit root's autocorrelation falls short by this much, in the median, over the rows
# (Andrews 1993).
UNIT_ROOT_BIAS = 9.0
# The autocorrelation is taken this many standard errors up, at its one-sided 95% limit.
UPPER_LIMIT = 1.645
# Runs of rows are this many to the kernel's width, and are looked at if the series has so many of them.
RUNS_IN_WINDOW, FEWEST_RUNS = 3, 10


def cautious(rho: np.ndarray, count: float, reach: float | np.ndarray = UPPER_LIMIT) -> np.ndarray:
    """Return an autocorrelation of so many rows without its bias, and `reach` standard errors up."""
    rho = np.clip(rho * (1 + UNIT_ROOT_BIAS / count), 0.0, 1 - 2 / count)
    return np.minimum(rho + reach * np.sqrt((1 - rho**2) / count), 1 - 2 / count)


def _found_and_noise(rho: np.ndarray, count: int, width: float) -> np.ndarray:
    """Return the share of an AR(1)'s long-run variance that a kernel finds, and the noise of the rest."""
    found = 1 - 2 * rho * (1 - rho**width) / (width * (1 - rho**2))
    # An AR(1)'s long-run variance has half as many degrees of freedom as it has effective rows.
    return np.array([found, (1 - found) ** 2 * 2 * (1 + rho) / (count * (1 - rho))])


def _between_runs(rho: np.ndarray, length: int) -> np.ndarray:
    """Return the correlation of the sums of neighbouring runs of an AR(1)."""
    lags = np.arange(1 - length, length)
    pairs, rho = length - np.abs(lags), np.maximum(rho, 0.0)[:, None]
    return rho ** (length + lags) @ pairs / (rho ** np.abs(lags) @ pairs)


class Persistence:
    """How persistent one equation's scores are, and what Bartlett's kernel would miss if they were an AR(1).

    This is in the manner of Andrews and Monahan (1992). It works along the most and least persistent
    directions, so the basis does not matter. A series that happens to look like a trend also looks less
    persistent than it is, so the autocorrelation is taken at its upper limit. Noise can hide a slow wander
    from neighbouring rows, but not from the sums of runs, so those count where they show more.
    """

    def __init__(self, scores: np.ndarray, lags: int) -> None:
        count, width, whiten = len(scores), lags + 1, whitening(scores.T @ scores)
        white = scores @ whiten
        lagged = white[1:].T @ white[:-1]
        rho, directions = np.linalg.eigh((lagged + lagged.T) / 2)
        self._axes, missed = whiten @ directions, _found_and_noise(cautious(rho, count), count, width)
        if (length := width // RUNS_IN_WINDOW) > 1 and count >= FEWEST_RUNS * length:
            totals = np.cumsum(scores @ self._axes, axis=0)
            runs = totals[length:] - totals[:-length]
            slow = (runs[length:] * runs[:-length]).sum(axis=0) / ((runs**2).sum(axis=0) + 1e-300)
            # What the rows' own correlation explains has had its upper limit already.
            slow = cautious(slow, count // length, UPPER_LIMIT * (slow > _between_runs(rho, length)))
            of_runs = _found_and_noise(slow, count // length, width / length)
            missed = np.where(of_runs[0] < missed[0], of_runs, missed)
        self._found, self._noise = missed

    def recoloured(self, scores: np.ndarray) -> np.ndarray:
        """Return the scores, stretched by what the kernel would miss."""
        return scores + scores @ (self._axes * (self._found**-0.5 - 1)) @ np.linalg.pinv(self._axes)

    def inverse_df(self, slopes: np.ndarray) -> np.ndarray:
        """Return one over the degrees of freedom that the stretch costs each combination of the scores."""
        shares = (slopes @ np.linalg.pinv(self._axes).T) ** 2 / self._found
        return shares @ self._noise / (shares.sum(axis=1) + 1e-300)


class SerialFreedom(NamedTuple):
    """The degrees of freedom of a kernel's `windows`, less what the `persistence` of the scores costs."""

    windows: UnitFreedom
    persistence: Persistence

    @property
    def columns(self) -> slice:
        return self.windows.columns

    def inverse(self, slopes: np.ndarray) -> np.ndarray:
        # The inverse information turns a combination of the coefficients into one of the scores.
        along = slopes @ self.windows.whiten @ self.windows.whiten.T
        return np.minimum(self.windows.inverse(slopes) + self.persistence.inverse_df(along), 1.0)
