"""Bootstrap replicates of a fit, and intervals from them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from copmodels.arguments import checked_count, checked_level
from copmodels.engine.covariance import group_totals
from copmodels.engine.likelihood import Data
from copmodels.engine.newton import Status
from copmodels.errors import DataError, InputError, choose
from copmodels.fitted.fit import Fit
from copmodels.fitted.specification import Specification
from copmodels.predict.simulation import Batch, simulated
from copmodels.repetition import Repetition

KINDS = ("parametric", "pairs", "cluster", "block")


def cluster_codes(labels: pd.Series) -> np.ndarray:
    """Return each row's cluster, numbered from zero."""
    codes = pd.factorize(labels)[0]
    if codes.min() < 0:
        raise DataError(
            f"The groups are missing in {np.sum(codes < 0)} rows. Drop those rows, or give the groups to "
            "fit(cov_type='cluster', cov_kwds={'groups': ...}), which drops them."
        )
    if codes.max() < 1:
        raise DataError(
            "All rows are in one group. Clustering needs at least two, and works well with 30 or more."
        )
    return codes


@dataclass(frozen=True, eq=False)
class Scheme:
    """A way to draw replicates.

    Attributes
    ----------
    kind : {"parametric", "pairs", "cluster", "block"}
    units : ndarray of int, optional
        Each row's cluster, or the block that holds it when blocks are laid end to end.
    """

    kind: str
    units: np.ndarray | None = None

    @classmethod
    def chosen(
        cls, fit: Fit, kind: str | None, groups: Any = None, block_length: int | None = None
    ) -> "Scheme":
        """Read a user's choice. By default it allows for whatever the fit's covariance allows for."""
        choice, nobs = fit.choice, fit.spec.data.nobs
        if kind is None:
            clustered, serial = (
                groups is not None or choice.kind == "cluster",
                block_length or choice.kind == "HAC",
            )
            kind = (
                "cluster"
                if clustered
                else "block"
                if serial
                else "pairs"
                if fit.spec.sampled
                else "parametric"
            )
        kind = choose("kind of bootstrap", kind, KINDS)
        if (groups is not None and kind != "cluster") or (block_length is not None and kind != "block"):
            raise InputError("groups goes with kind='cluster', and block_length with kind='block'.")
        if kind == "cluster":
            if groups is None and choice.groups is None:
                raise InputError(
                    "A cluster bootstrap needs groups: a column's name, or a label for each row."
                )
            return cls(
                kind,
                choice.groups if groups is None else cluster_codes(fit.spec.sample.align(groups, "groups")),
            )
        if kind == "block":
            length = checked_count(
                round(1.5 * nobs ** (1 / 3)) if block_length is None else block_length, "block_length"
            )
            if 2 * length > nobs:
                raise InputError(f"block_length must be at most half of the {nobs} rows.")
            return cls(kind, np.arange(nobs) // length)
        return cls(kind)

    def weights(self, spec: Specification, rng: np.random.Generator, count: int) -> np.ndarray:
        """Return the weight of each row in `count` resamples: how often it was drawn, times its own."""
        nobs, own = spec.data.nobs, 1.0 if spec.weights is None else spec.weights
        if self.units is None and spec.weights is not None and not spec.sampled:
            return rng.multinomial(round(spec.count), spec.weights / spec.count, count).astype(float)
        size = nobs if self.units is None else self.units.max() + 1
        if self.kind == "block" and self.units is not None:
            # Blocks wrap around the end, so that every row is drawn equally often.
            drawn = (rng.integers(nobs, size=(count, size))[:, self.units] + np.arange(nobs)) % nobs
            size = nobs
        else:
            drawn = rng.integers(size, size=(count, size))
        times = np.bincount(
            (drawn + size * np.arange(count)[:, None]).ravel(), minlength=count * size
        ).reshape(count, size)
        return own * (times[:, self.units] if self.kind == "cluster" else times)

    def batches(self, fit: Fit, rng: np.random.Generator, count: int) -> Iterable[Batch]:
        """Return `count` replicates of the fit's data."""
        if self.kind == "parametric":
            return simulated(fit, rng, count)
        return [(Data(fit.spec.data.responses, self.weights(fit.spec, rng, count)), None)]


def refit_replicates(fit: Fit, scheme: Scheme, repetition: Repetition) -> tuple[np.ndarray, np.ndarray]:
    """Return the named coefficients and the `Status` of each replicate."""
    source = fit.unweighted if scheme.kind == "parametric" else fit

    def task(rng: np.random.Generator, count: int) -> np.ndarray:
        estimates = [source.refit(*batch).run() for batch in scheme.batches(source, rng, count)]
        return np.vstack([np.column_stack([e.status, source.spec.to_user(e.coefs)]) for e in estimates])

    table = repetition.run(task, source.spec.footprint, "Bootstrap")
    return table[:, 1:], table[:, 0]


def percentile_ends(
    estimate: np.ndarray, draws: np.ndarray, alpha: float, pulls: np.ndarray | None = None
) -> np.ndarray:
    """Return percentile intervals, of shape (quantities, 2). With each unit's `pulls` they are BCa."""
    tail = checked_level(alpha, "alpha") / 2
    levels = np.tile([tail, 1 - tail], (draws.shape[1], 1))
    if pulls is not None:
        share = (np.sum(draws < estimate, axis=0) + 0.5 * np.sum(draws == estimate, axis=0) + 0.5) / (
            len(draws) + 1
        )
        bias, centred = special.ndtri(share)[:, None], pulls - pulls.mean(axis=0)
        acceleration = (centred**3).sum(axis=0) / (6 * (centred**2).sum(axis=0) ** 1.5 + 1e-300)
        z = bias + special.ndtri(levels)
        levels = special.ndtr(bias + z / np.maximum(1 - acceleration[:, None] * z, 1e-6))
    return np.array([np.quantile(column, own, method="weibull") for column, own in zip(draws.T, levels)])


class Replicates:
    """The estimates of a bootstrap.

    Attributes
    ----------
    params : Series
        The estimate from the data.
    draws : DataFrame
        A row for each replicate that converged, those on a boundary included.
    reps, n_failed, n_boundary : int
        How many were run, were left out because they did not converge, and ended on a boundary.
    kind : str
    """

    def __init__(
        self,
        params: pd.Series,
        draws: np.ndarray,
        status: np.ndarray,
        scheme: Scheme,
        pulls: Callable[[], np.ndarray],
    ) -> None:
        kept = status <= Status.BOUNDARY
        if kept.sum() < 2:
            raise DataError(
                f"Only {kept.sum()} of {len(kept)} replicates converged. Use more, or simplify the model."
            )
        self.params, self.kind, self.reps = params, scheme.kind, len(status)
        self.draws = pd.DataFrame(draws[kept], pd.Index(np.flatnonzero(kept), name="rep"), params.index)
        self.n_failed, self.n_boundary = int(np.sum(~kept)), int(np.sum(status == Status.BOUNDARY))
        self._scheme, self._pulls = scheme, pulls

    @property
    def bse(self) -> pd.Series:
        """The standard deviation of the draws."""
        return self.draws.std()

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values for zero: the level at which the percentile interval reaches it."""
        return pd.Series(percentile_pvalues(self.draws.to_numpy()), self.params.index)

    def cov_params(self) -> pd.DataFrame:
        """Return the covariance of the draws."""
        return self.draws.cov()

    def apply(self, function: Callable[[pd.Series], Any]) -> pd.DataFrame:
        """Return a function of the coefficients, which it gets as a Series, for each draw."""
        return pd.DataFrame([pd.Series(function(row)) for _, row in self.draws.iterrows()], self.draws.index)

    def conf_int(
        self,
        alpha: float = 0.05,
        method: str = "percentile",
        function: Callable[[pd.Series], Any] | None = None,
    ) -> pd.DataFrame:
        """Return confidence intervals.

        Parameters
        ----------
        alpha : float
        method : {"percentile", "bca"}
            BCa corrects for bias and skewness.
        function : callable, optional
            Maps a Series of coefficients to a number or several. By default, the coefficients themselves.

        Returns
        -------
        DataFrame
            The lower ends in column 0, and the upper in column 1.
        """
        estimate = self.params if function is None else pd.Series(function(self.params))
        draws, pulls = self.draws if function is None else self.apply(function), None
        if choose("method", method, ("percentile", "bca")) == "bca":
            pulls = (
                self._pulls()
                if self._scheme.units is None
                else group_totals(self._pulls(), self._scheme.units)
            )
            if function is not None:
                steps = 1e-4 * np.minimum(self.bse, 1 + self.params.abs()).to_numpy() + 1e-300
                moved = [pd.Series(function(self.params + shift)) - estimate for shift in np.diag(steps)]
                pulls = pulls @ (np.array(moved) / steps[:, None])
        return pd.DataFrame(
            percentile_ends(estimate.to_numpy(), draws.to_numpy(), alpha, pulls), estimate.index
        )


def percentile_pvalues(draws: np.ndarray) -> np.ndarray:
    """Return, for each column of draws, the two-sided level at which its percentile interval reaches zero."""
    beyond = np.minimum(np.sum(draws <= 0, axis=0), np.sum(draws >= 0, axis=0))
    return np.minimum(2 * (1 + beyond) / (1 + len(draws)), 1.0)
