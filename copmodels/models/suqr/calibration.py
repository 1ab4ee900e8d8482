"""Rescaling the draws of working likelihoods, so that their intervals cover whatever the errors' law."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from copmodels.engine.likelihood import Likelihood, Snapshot
from copmodels.engine.mcmc.approximation import matrix_power
from copmodels.engine.ranks import rank_correction
from copmodels.models.suqr.priors import PriorDensity
from copmodels.numerics.ranks import rank_log_odds
from copmodels.numerics.span import Span

# Draws of the margins from which their effect on the copula is averaged.
REDRAWS = 48


def _score_covariance(start: Snapshot, mean: np.ndarray) -> np.ndarray:
    """Return the covariance of the margins' scores, whose factors are taken as independent of the rows.

    For two quantiles that is q(1 - q) r X'X / (sigma sigma), r being the correlation of the residuals' signs.
    """
    factors, bases, sizes = [], [], []
    for component in start.likelihood.margins:
        (location, scale), sigma = component.predictors, component.parameters(start.coefs)[1]
        z, q = (component.residuals(start.data, start.coefs) / sigma)[0], component.margin.q or 0.5
        # The quantile regression passes exactly through some rows, which lie on neither side.
        signs = np.where(np.abs(z) < 1e-7, 0.0, q - (z < 0))
        drawn_sigma = component.parameters(mean[None])[1]
        loss = z * signs * (sigma / drawn_sigma)[0]
        factors += [signs * np.sqrt(q * (1 - q) / np.mean(signs**2)), loss - loss.mean()]
        bases += [location.dense() / drawn_sigma.T, scale.dense()]
        sizes += [location.size, scale.size]
    stacked, basis, owner = np.array(factors), np.hstack(bases), np.repeat(np.arange(len(sizes)), sizes)
    return (stacked @ stacked.T / start.data.nobs)[np.ix_(owner, owner)] * (basis.T @ basis)


def _roots(centred: np.ndarray, blocks: Sequence[slice]) -> tuple[np.ndarray, np.ndarray]:
    """Return L and its inverse, where L L' holds the draws' covariance within each block."""
    spread = centred.std(axis=0) + 1e-300
    scaled = centred / spread
    within = [scaled[:, block].T @ scaled[:, block] / len(scaled) for block in blocks]
    root, inverse = (linalg.block_diag(*(matrix_power(m, power) for m in within)) for power in (0.5, -0.5))
    return spread[:, None] * root, inverse / spread


def _widening(likelihood: Likelihood, mean: np.ndarray, root: np.ndarray) -> np.ndarray:
    """Return a factor on the spread along each column of `root`, for the noise in the spread itself.

    A quantile's posterior learns the errors' density from the few rows within its reach, like a kernel
    estimate with a relative variance v. Errors divided by so noisy a spread have a variance of 1 + 3v.
    """
    factors = np.ones(len(root))
    for component in likelihood.margins:
        line, sigma = component.columns[0], component.parameters(mean[None])[1]
        squares = (component.predictors[0].dense() @ root[line, line] / sigma.T) ** 2 + 1e-100
        reach = np.sqrt(squares.sum(axis=1, keepdims=True))
        noise = (squares**2 / reach).sum(axis=0) / (2 * np.sqrt(np.pi) * squares.sum(axis=0))
        factors[line] = np.sqrt(1 + 3 * noise)
    return factors


def _scrambling(start: Snapshot, coefs: np.ndarray, mean: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return how the copula's score at `mean` changes when the residuals are those of the draws `coefs`.

    In large samples the margins' error leaves the ranks alone. But where the errors pile up against a
    limit, as exponential ones do, it scrambles a whole tail.
    """
    data, dependence, redrawn = start.data, start.likelihood.dependence, []
    for component in start.likelihood.ranked:
        (location, scale), residuals = component.predictors, component.scaled_residuals(data, coefs)
        if scale.is_constant:
            # The scale that divides these residuals is no parameter of the model, so draw its error here.
            sizes = np.abs(residuals[0])
            error = sizes.std() / sizes.mean() / np.sqrt(data.nobs)
            residuals *= np.exp(location.dense() @ rng.normal(0, error, (location.size, len(coefs)))).T
        redrawn.append(Span.point(rank_log_odds(residuals)))
    moved = dependence.objective(redrawn, data)(np.tile(mean, (len(coefs), 1)), order=1).gradient
    return moved - start.of_copula()(mean[None], order=1).gradient


def calibrated(start: Snapshot, prior: PriorDensity, raw: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return draws with the same mean as `raw`, and the covariance that the mean has over samples.

    With S the covariance of `raw`, that is S (M + P) S for the margins, where M is their scores' covariance
    and P the prior's precision. For the copula it is S + S (W'W + 2E) S, where W is each row's effect through
    the ranks of the others, and E the mean square effect of the margins' error. `start` is the exact
    quantile regression, whose residuals give the ranks.
    """
    likelihood, flat = start.likelihood, raw.reshape(-1, raw.shape[2])
    mean, last = flat.mean(axis=0), likelihood.dependence.block
    margins, centred = slice(last.start), flat - mean
    root, inverse = _roots(centred[:, margins], likelihood.columns[: likelihood.dependence.numbers.start])
    meat = _score_covariance(start, mean) + prior.precision(mean)[margins, margins]
    stretch = root * _widening(likelihood, mean, root) @ matrix_power(root.T @ meat @ root, 0.5) @ inverse
    centred[:, margins] = centred[:, margins] @ stretch.T
    if likelihood.is_joined:
        root, inverse = _roots(centred[:, last], [slice(None)])
        redrawn = start.coefs + centred[rng.integers(len(flat), size=REDRAWS)]
        # Ranks that are scrambled already change less the second time, so the effect counts double.
        by_margins = _scrambling(start, redrawn, mean[last], rng) * np.sqrt(2 / REDRAWS)
        by_ranks = rank_correction(Snapshot(likelihood, start.data, mean[None], start.spans))
        effects = np.vstack([by_ranks, by_margins]) @ root
        stretch = root @ matrix_power(np.eye(len(root)) + effects.T @ effects, 0.5) @ inverse
        centred[:, last] = centred[:, last] @ stretch.T
    return (mean + centred).reshape(raw.shape)
