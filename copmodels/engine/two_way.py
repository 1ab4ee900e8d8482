"""Clusters that cross, such as firms and years (Cameron, Gelbach and Miller 2011)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg

from copmodels.engine.covariance import Clustered, Covariance, Robust
from copmodels.engine.errors import Errors, Freedom
from copmodels.engine.matrices import whitening
from copmodels.engine.weights import Weights


class _LeastFreedom(NamedTuple):
    """The fewer of one equation's degrees of freedom under each way of clustering."""

    first: Freedom
    second: Freedom

    @property
    def columns(self) -> slice:
        return self.first.columns

    def inverse(self, slopes: np.ndarray) -> np.ndarray:
        return np.maximum(self.first.inverse(slopes), self.second.inverse(slopes))


def _both_ways(first: Errors, second: Errors, cells: Errors, least: float) -> Errors:
    """Return the errors of both ways, less those of the `cells` where they cross, which both count.

    That difference is noisy, and can be negative. So in each direction that can be measured, it is kept
    above the share `least` of the mean of the two ways.
    """
    mean, unmeasured = (first.cov + second.cov) / 2, [*first.unmeasured, *second.unmeasured]
    roots = [np.zeros((len(mean), part.root.shape[1])) for part in unmeasured]
    for root, part in zip(roots, unmeasured):
        root[part.columns] = part.root
    measured = linalg.null_space(np.hstack(roots).T) if roots else np.eye(len(mean))
    white = measured @ whitening(measured.T @ mean @ measured)
    values, vectors = np.linalg.eigh(white.T @ np.nan_to_num(2 * mean - cells.cov) @ white)
    axes = mean @ white @ vectors
    cov = mean + (axes * (np.maximum(values, least) - 1)) @ axes.T
    freedoms = list(map(_LeastFreedom, first.freedoms, second.freedoms))
    return replace(first, cov=cov, freedoms=freedoms, unmeasured=unmeasured)


@dataclass(frozen=True, eq=False)
class Crossed(Clustered):
    """M from rows that are dependent if they share one of the `groups`, or of the more numerous `others`."""

    others: np.ndarray

    @property
    def title(self) -> str:
        return f"cluster, {self.groups.max() + 1} by {self.others.max() + 1} groups"

    @cached_property
    def cells(self) -> np.ndarray:
        """Each row's pair of clusters, numbered from zero."""
        return np.unique(self.groups * (self.others.max() + 1) + self.others, return_inverse=True)[1]

    def unit_scores(self, scores: np.ndarray, weights: Weights) -> np.ndarray:
        return scores * weights.per_row[:, None]

    def cross_product(self, scores: np.ndarray) -> np.ndarray:
        def plainly(sandwich: Robust) -> Errors:
            return Errors(sandwich.cross_product(sandwich.unit_scores(scores, Weights(len(scores)))))

        return self.combined(plainly).cov

    def combined(self, measure: Callable[[Robust], Errors]) -> Errors:
        first, second, cells = (
            measure(Clustered(units, correction=self.correction))
            for units in (self.groups, self.others, self.cells)
        )
        return _both_ways(first, second, cells, least=float(self.correction))

    def on_rows(self, kept: np.ndarray) -> Covariance:
        groups, others = (
            np.unique(units[kept], return_inverse=True)[1] for units in (self.groups, self.others)
        )
        return replace(self, groups=groups, others=others)
