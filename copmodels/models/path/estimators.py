"""Fitting a model without covariates, from cross-products where the copula is Gaussian."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from copmodels.copulas.radial import NORMAL
from copmodels.engine.likelihood import Data, Likelihood
from copmodels.engine.newton import Status
from copmodels.engine.stages import Estimate, Fitter
from copmodels.margins import Normal, Observed
from copmodels.models.path.copula import Recursive
from copmodels.numerics.branches import quiet
from copmodels.numerics.span import Span
from copmodels.numerics.tails import normal_log_odds, normal_score

# A correlation matrix with an eigenvalue below this counts as singular.
SINGULAR = 1e-11


def is_gaussian(likelihood: Likelihood) -> bool:
    """Tell whether the copula's likelihood depends on the normal scores only through their cross-product."""
    return getattr(likelihood.copula, "radial", None) is NORMAL


def is_least_squares(likelihood: Likelihood) -> bool:
    """Tell whether the model is the multivariate normal one, whose maximum has a closed form."""
    copula = likelihood.copula
    normal = all(type(m) is Normal and m.options["link"] == "identity" for m in likelihood.margins)
    return normal and is_gaussian(likelihood) and getattr(getattr(copula, "base", copula), "by_pair", False)


def cross_product(columns: Sequence[np.ndarray], data: Data) -> np.ndarray:
    """Return the weighted mean of each row's outer product, of shape (batch, d, d)."""
    z = np.stack(np.broadcast_arrays(*columns), axis=1)
    if data.weights is None:
        return z @ z.swapaxes(1, 2) / data.nobs
    return (z * (data.weights / data.weights.sum(axis=1, keepdims=True))[:, None]) @ z.swapaxes(1, 2)


@quiet
def standardised(cross: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split covariance matrices into standard deviations and correlations."""
    spread = np.sqrt(np.diagonal(cross, axis1=1, axis2=2))
    return spread, np.nan_to_num(cross / spread[:, None] / spread[..., None])


def moments(data: Data) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each sample's means, standard deviations and correlation matrix."""
    # Centring first keeps the digits of a variable that lies far from zero.
    centres = [y.values.mean() for y in data.responses]
    columns = [y.values - centre for y, centre in zip(data.responses, centres)]
    shift = np.hstack([data.average(column) for column in columns])
    return shift + centres, *standardised(cross_product(columns, data) - shift[:, None] * shift[..., None])


def _matching_rows(spread: np.ndarray, correlation: np.ndarray) -> np.ndarray:
    """Return d rows with this mean cross-product, as an array of shape (variables, batch, rows)."""
    values, vectors = np.linalg.eigh(correlation)
    root = spread[..., None] * vectors * np.sqrt(np.maximum(values, 0.0) * spread.shape[1])[:, None]
    return root.swapaxes(0, 1)


class PathFitter(Fitter):
    """A `Fitter` for constant predictors, which replaces the rows by a few with the same moments."""

    def _on_rows(self, rows: np.ndarray) -> Fitter:
        """Return a fitter that shares this estimate, on a few rows that weigh as much as all of them."""
        whole = self.data.nobs if self.data.weights is None else self.data.weights.sum(axis=1, keepdims=True)
        weights = np.ones(rows.shape[1:]) * whole / rows.shape[2]
        fitter = Fitter(self.likelihood, Data(list(map(Observed, rows)), weights), self.settings)
        fitter.estimate = self.estimate
        return fitter

    def _regular(self, spread: np.ndarray, correlation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Mark collinear samples as failed, and give them moments that let the rest of the batch go on."""
        singular = np.linalg.eigvalsh(correlation)[:, :1] < SINGULAR
        self.estimate.status[singular[:, 0]] = Status.INVALID
        return np.where(singular, 1.0, spread), np.where(
            singular[..., None], np.eye(spread.shape[1]), correlation
        )

    @cached_property
    def score_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The root mean squares of the normal scores, and their correlations about zero."""
        return standardised(cross_product([normal_score(span.upper) for span in self.spans], self.data))

    def margin(self, j: int, rough: bool = False) -> None:
        if self.likelihood.margins[j].is_likelihood:
            super().margin(j, rough)
        else:
            # Ranks do not depend on the location.
            self.estimate.coefs[:, self.likelihood.blocks[j]] = 0.0

    @quiet
    def copula(self, spans: Sequence[Span] | None = None, rough: bool = False) -> None:
        if spans is not None or not is_gaussian(self.likelihood):
            return super().copula(spans, rough)
        rows = _matching_rows(*self._regular(*self.score_moments))
        self._on_rows(rows).copula([Span.point(normal_log_odds(z)) for z in rows], rough)

    @quiet
    def _least_squares(self) -> None:
        """Set the maximum of the normal likelihood and, for a single sample, its value and Hessian."""
        likelihood, estimate, copula = self.likelihood, self.estimate, self.likelihood.copula
        mean, spread, correlation = moments(self.data)
        spread, correlation = self._regular(spread, correlation)
        implied = spread * copula.implied_spread(correlation) if isinstance(copula, Recursive) else spread
        values = [part[:, j, None] for j in range(mean.shape[1]) for part in (mean, implied)]
        pairs = zip(likelihood.predictors, [*values, *copula.start(correlation)])
        estimate.coefs[:] = np.hstack([p.parameter.to_predictor(value) for p, value in pairs])
        if len(mean) == 1:
            rows = _matching_rows(spread, correlation)
            fitter = self._on_rows(mean.T[..., None] + np.concatenate([rows, -rows], axis=2))
            fitter.evaluate()
            estimate.hessians[0] = likelihood.joint(fitter.data)(estimate.coefs).hessian

    def run(self, in_stages: bool = True) -> Estimate:
        if not is_least_squares(self.likelihood):
            return super().run(in_stages)
        self._least_squares()
        return self.estimate
