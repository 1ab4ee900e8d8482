"""A path model whose variables stand for scores that are normal given the covariates."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy import linalg, special

from copmodels.copulas import Independence
from copmodels.engine.weights import Weights
from copmodels.fitted.estimands import Batched, Differenced, Estimand
from copmodels.fitted.specification import Specification
from copmodels.formula import Sample
from copmodels.margins import Margin, Normal, Observed
from copmodels.models.path.diagram import regressing
from copmodels.models.path.latent.coding import Coding
from copmodels.models.path.latent.estimator import Measure, Scoring
from copmodels.models.path.specification import PathSpecification, is_normal
from copmodels.models.path.system import System
from copmodels.numerics.branches import quiet

# Ties bias a path by about the share of the scores' variance that they hide, times the path. They are let be
# while that share is under this many standard errors of a correlation, or under the least share.
HARMLESS_TIES, LEAST_HIDDEN = 0.4, 0.01


def is_too_tied(values: np.ndarray, weights: Weights) -> bool:
    """Tell whether ties hide enough of a variable's normal scores to bias what its ranks show."""
    seen = ~np.isnan(values) & (weights.per_row > 0)
    if np.diff(np.sort(values[seen])).all() and weights.count == weights.nobs:
        return False
    codes = np.unique(values[seen], return_inverse=True)[1]
    shares, counts = np.bincount(codes, weights.per_row[seen]), np.bincount(codes, weights.copies[seen])
    shares = shares / shares.sum()
    cuts = special.ndtri(np.clip(np.r_[0.0, np.cumsum(shares)], 1e-15, 1 - 1e-15))
    heights = np.exp(-0.5 * cuts**2) / np.sqrt(2 * np.pi)
    within = shares - np.diff(cuts * heights) - np.diff(heights) ** 2 / shares
    return bool(within[counts > 1].sum() > max(LEAST_HIDDEN, HARMLESS_TIES / np.sqrt(counts.sum())))


class _NormalCodes(Normal):
    """A normal margin that takes labels as 0, 1, and so on, as least squares would."""

    def for_response(self, name: str, observed: Observed, levels: Sequence[object] | None) -> Margin:
        return Normal().for_response(name, observed, None)


class LatentSpecification(PathSpecification):
    """Each variable, regressed on the covariates. The diagram is fitted to the moments of their scores.

    Attributes
    ----------
    scoring : Scoring
    coding : Coding
    """

    tag = "latent"

    def _build(self, sample: Sample, margins: Mapping[str, Margin]) -> None:
        variables = self.diagram.variables
        formula = regressing(variables, self.diagram.covariates)
        sample = sample if sample.formula == formula else sample.with_formula(formula)
        chosen = [_NormalCodes() if is_normal(margins[name]) else margins[name] for name in variables]
        Specification.__init__(self, sample, chosen, Independence())
        self.copula, measures = self.chosen, {v: self._measure(v) for v in self.places}
        self._measure_products_from_the_means({v for v in measures if measures[v] is not Measure.LINEAR})
        values = {v: self.values(v) for v in range(self.structure.size) if v not in self.structure.products}
        self.scoring, self.coding = (
            Scoring(self.structure, values, measures, self.weights),
            Coding(self.structure),
        )

    def _measure(self, v: int) -> Measure:
        margin = self.margins[self.places[v]]
        if is_normal(margin):
            return Measure.LINEAR
        is_coarse = margin.ordered or is_too_tied(self.values(v), self.weights)
        return Measure.THRESHOLDED if is_coarse else Measure.TRANSFORMED

    def _measure_products_from_the_means(self, latent: set[int]) -> None:
        """Drop the shifts of factors that enter as latent scores, since those are in the variables' units."""
        structure, products = self.structure, {}
        for v, product in structure.products.items():
            are_latent = [not latent.isdisjoint(structure.bases(u)) for u in structure.factors[v]]
            products[v] = product._replace(shifts=np.where(are_latent, 0.0, product.shifts).tolist())
        self.structure = replace(structure, products=products)

    @property
    def thresholded(self) -> list[int]:
        return list(self.scoring.ordinal)

    def categories(self, v: int) -> list[object]:
        """Return the label, or the least value, of each category of a thresholded column."""
        levels, lowest = self.sample.outcomes[self.places[v]].levels, self.scoring.ordinal[v].lowest.tolist()
        return [levels[int(code)] for code in lowest] if levels else lowest

    @property
    def is_likelihood(self) -> bool:
        return self.weights.is_likelihood and self.is_normal and not self.diagram.observed

    @property
    def is_pairwise(self) -> bool:
        return False

    @property
    def footprint(self) -> int:
        return max(self.nobs, len(self.scoring.patterns.rows) * self.structure.size**2)

    @property
    def set_aside(self) -> int:
        return int(np.sum(~self.scoring.seen[list(self.structure.products)].all(axis=0)))

    def _units(self, cov: np.ndarray) -> np.ndarray:
        """Return the unit of each column: its own, or for a latent score, its spread given the covariates."""
        structure, count, latent = self.structure, len(self.structure.covariates), list(self.scoring.scales)
        units, cross = np.ones(cov.shape[:2]), cov[:, :count, latent]
        explained = (np.linalg.solve(cov[:, :count, :count], cross) * cross).sum(axis=1)
        units[:, latent] = np.sqrt(cov[:, latent, latent] - explained)
        for v, factors in structure.factors.items():
            units[:, v] = units[:, factors].prod(axis=1)
        return units

    @quiet
    def systems(self, coefs: np.ndarray) -> System:
        (lines, residual), (means, cov) = self.coding.matrices(coefs), self.coding.implied(coefs)
        paths, count, scoring = lines[..., :-1], len(self.structure.exogenous), self.scoring
        paths[:, :count], residual[:, :count, :count] = 0.0, cov[:, :count, :count]
        spreads = np.sqrt(np.diagonal(cov, 0, 1, 2))
        across, down, scales = spreads[:, None], spreads[..., None], spreads * scoring.spreads
        return System(
            self.structure,
            paths * across / down,
            residual / across / down,
            cov / across / down,
            scoring.centres + scoring.spreads * means,
            scales,
            scales / self._units(cov),
        )

    def estimand(self, function: Batched, step: float = 1e-5) -> Estimand:
        return Differenced(function, range(self.coding.size), np.ones(self.coding.size), step)

    def omitted(self, full: LatentSpecification, coefs: np.ndarray) -> np.ndarray:
        embedded = self.estimand(lambda batch: full.coding.fitted(self.coding.moments(batch)))
        basis = linalg.svd(embedded.tangent(coefs).slopes)[0][:, -self.structure.restrictions :]
        # Degrees of freedom are averaged over the directions, so rounding must not choose among them.
        return (basis @ np.linalg.eigh((basis.T * np.arange(len(basis))) @ basis)[1]).T
