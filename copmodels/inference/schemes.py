"""The ways in which a bootstrap draws its replicates."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from copmodels.arguments import checked_count
from copmodels.engine.covariance import Clustered, Serial, Stratified
from copmodels.engine.data import Data
from copmodels.engine.two_way import Crossed
from copmodels.engine.weights import Weights, group_totals, times_drawn
from copmodels.errors import DataError, InputError, choose
from copmodels.fitted.fit import Fit
from copmodels.fitted.grouped_errors import require_serial, whole_groups
from copmodels.predict.simulation import Batch, simulated

# Counted rows are repeated, for the skewness of their pulls, up to about this many observations.
MOST_PULLS = 1e6
# A cluster that is not drawn keeps this much weight, if it alone decides a coefficient such as its effect.
TRACE = 1e-6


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


class Scheme(ABC):
    """A way to draw replicates, which users know as `kind`."""

    kind: str
    enough_units: float = 30
    """With this many degrees of freedom, its percentiles are within 4% of the right width."""

    def source(self, fit: Fit) -> Fit:
        """Return the fit whose rows the replicates have."""
        return fit

    @abstractmethod
    def batches(self, fit: Fit, rng: np.random.Generator, count: int) -> Iterable[Batch]:
        """Return `count` replicates of the data of the `source`."""

    def unit_pulls(self, fit: Fit) -> np.ndarray:
        """Return the pull on the coefficients of each unit that is drawn."""
        weights = fit.spec.weights
        copies = np.ceil(weights.copies / max(1.0, weights.count / MOST_PULLS)).astype(int)
        return np.repeat(fit.pulls() * weights.each[:, None], copies, axis=0)


class Parametric(Scheme):
    """New responses from the fit."""

    kind = "parametric"

    def source(self, fit: Fit) -> Fit:
        return fit.unweighted

    def batches(self, fit: Fit, rng: np.random.Generator, count: int) -> Iterable[Batch]:
        return simulated(fit, rng, count)


class Pairs(Scheme):
    """Observations, with their covariates. A resample is a row of weights, so no design is built again."""

    kind = "pairs"

    def resampled(self, weights: Weights, rng: np.random.Generator, count: int) -> np.ndarray:
        """Return the weight of each row in `count` resamples."""
        return weights.resampled(rng, count)

    def batches(self, fit: Fit, rng: np.random.Generator, count: int) -> Iterable[Batch]:
        return [Batch(Data(fit.spec.data.responses, self.resampled(fit.spec.weights, rng, count)))]


class Clusters(Pairs):
    """Whole groups of rows, which `units` numbers from zero."""

    kind = "cluster"

    def __init__(self, units: np.ndarray) -> None:
        self.units, self.size = units, int(units.max()) + 1

    def resampled(self, weights: Weights, rng: np.random.Generator, count: int) -> np.ndarray:
        times = times_drawn(rng.integers(self.size, size=(count, self.size)), self.size)
        return weights.per_row * times[:, self.units]

    def batches(self, fit: Fit, rng: np.random.Generator, count: int) -> Iterable[Batch]:
        weights = self.resampled(fit.spec.weights, rng, count)
        if fit.errors.unmeasured:
            weights = np.maximum(weights, TRACE * fit.spec.weights.per_row)
        return [Batch(Data(fit.spec.data.responses, weights))]

    def unit_pulls(self, fit: Fit) -> np.ndarray:
        return group_totals(fit.pulls() * fit.spec.weights.per_row[:, None], self.units)


class WithinStrata(Clusters):
    """One cluster fewer than each stratum has, with their weights scaled up (Rao and Wu 1988)."""

    def __init__(self, design: Stratified) -> None:
        super().__init__(design.groups)
        self.strata, self.drawn = design.strata, design.drawn

    def resampled(self, weights: Weights, rng: np.random.Generator, count: int) -> np.ndarray:
        times = np.empty((count, self.size))
        for stratum in np.unique(self.strata):
            clusters, drawn = np.flatnonzero(self.strata == stratum), self.drawn[stratum]
            chosen = times_drawn(rng.integers(drawn, size=(count, drawn - 1)), drawn)
            times[:, clusters] = chosen[:, : len(clusters)] * drawn / (drawn - 1)
        return weights.per_row * times[:, self.units]


class Pigeonholes(Clusters):
    """The clusters of two ways apart. A row counts as often as both of its own were drawn (Owen 2007)."""

    # Each row's own noise is counted three times, which `rescaling` takes out.
    enough_units = np.inf

    def __init__(self, design: Crossed) -> None:
        super().__init__(design.groups)
        self.others = Clusters(design.others)

    def resampled(self, weights: Weights, rng: np.random.Generator, count: int) -> np.ndarray:
        return super().resampled(weights, rng, count) * self.others.resampled(
            Weights(weights.nobs), rng, count
        )


class Blocks(Clusters):
    """Runs of rows, which wrap around the end so that every row is drawn equally often.

    `order` lists the rows in the order of time.
    """

    kind = "block"

    def __init__(self, order: np.ndarray, length: int | None) -> None:
        nobs, self._places = len(order), np.argsort(order)
        length = checked_count(round(1.5 * nobs ** (1 / 3)) if length is None else length, "block_length")
        if 2 * length > nobs:
            raise InputError(f"block_length must be at most half of the {nobs} rows.")
        super().__init__(self._places // length)

    def resampled(self, weights: Weights, rng: np.random.Generator, count: int) -> np.ndarray:
        nobs = weights.nobs
        drawn = (rng.integers(nobs, size=(count, self.size))[:, self.units] + self._places) % nobs
        return weights.per_row * times_drawn(drawn, nobs)[:, self._places]


def _default_kind(fit: Fit) -> str:
    """Return the kind that allows for whatever the fit's covariance allows for."""
    if isinstance(fit.covariance, Clustered):
        return Clusters.kind
    if isinstance(fit.covariance, Serial):
        return Blocks.kind
    # The model cannot redraw which rows lack a response, or the covariates that those lack.
    can_redraw = not (fit.spec.has_missing_responses or fit.spec.unknown_covariates)
    return Parametric.kind if fit.covariance.assumes_model and can_redraw else Pairs.kind


def read_scheme(
    fit: Fit, kind: str | None, groups: str | ArrayLike | None = None, block_length: int | None = None
) -> Scheme:
    """Return the scheme that a user asks for."""
    if kind is None:
        kind = Clusters.kind if groups is not None else Blocks.kind if block_length else _default_kind(fit)
    kind = choose(
        "kind of bootstrap", kind, [scheme.kind for scheme in (Parametric, Pairs, Clusters, Blocks)]
    )
    if (groups is not None and kind != Clusters.kind) or (block_length is not None and kind != Blocks.kind):
        raise InputError("groups goes with kind='cluster', and block_length with kind='block'.")
    spec, panel = fit.spec, fit.spec.panel
    if kind == Blocks.kind or (kind == Pairs.kind and panel is not None and panel.is_series):
        require_serial(spec, "A block bootstrap")
        if block_length is None and isinstance(fit.covariance, Serial):
            block_length = min(fit.covariance.maxlags + 1, fit.spec.nobs // 2)
        return Blocks(np.arange(spec.nobs) if panel is None else panel.order, block_length)
    if kind == Parametric.kind:
        return Parametric()
    if groups is not None:
        return Clusters(whole_groups(spec, cluster_codes(spec.sample.align(groups, "groups"))))
    if panel is not None and not panel.is_series and not isinstance(fit.covariance, Clustered):
        return Clusters(panel.groups)
    if kind == Pairs.kind and panel is None:
        return Pairs()
    if not isinstance(fit.covariance, Clustered):
        raise InputError("A cluster bootstrap needs groups: a column's name, or a label for each row.")
    if isinstance(fit.covariance, Crossed):
        return Pigeonholes(fit.covariance)
    return (
        WithinStrata(fit.covariance)
        if isinstance(fit.covariance, Stratified)
        else Clusters(fit.covariance.groups)
    )


def resampling(fit: Fit) -> Scheme:
    """Return the scheme that resamples whatever a fit takes to be independent."""
    return Pairs() if fit.assumes_independent_rows else read_scheme(fit, None)
