"""Withholding the errors of a copula that wrong margins have distorted.

Under a wrong margin the probabilities crowd in the middle, or miss one tail, and a copula can mistake that
for agreement. Their ranks have no such fault.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from copmodels.copulas import Gaussian, Vine
from copmodels.engine.errors import Unmeasured
from copmodels.engine.estimators import TWO_STAGES
from copmodels.engine.fitter import Fitter, Optimiser
from copmodels.engine.matrices import positive_root
from copmodels.numerics.branches import quiet
from copmodels.numerics.ranks import rank_log_odds
from copmodels.numerics.span import Span

if TYPE_CHECKING:
    from copmodels.fitted.fit import Fit

# Probabilities are uneven if the chi-square of their tenths passes this chance, and this much for each row.
BY_CHANCE, UNEVEN = 1e-3, 0.03
# A change in Kendall's tau that matters in either direction.
LARGE = 0.15


def _worth(fit: Fit) -> float:
    """Return how many independent rows the data are worth at least."""
    panel = fit.spec.panel
    return fit.spec.weights.worth if panel is None else float(panel.units.max() + 1)


def _uneven(fit: Fit, chance: float = BY_CHANCE) -> list[str]:
    """Return the responses whose probabilities are far from uniform."""
    weights, found = fit.spec.weights, []
    for name, span in zip(fit.spec.responses, fit.at.spans):
        tenths = np.minimum(10 * special.expit(np.nan_to_num(span.upper[0])), 9).astype(int)
        distance = 10 * np.sum((np.bincount(tenths, weights.shares, 10) - 0.1) ** 2)
        if distance > max(UNEVEN, special.chdtri(9, chance) / _worth(fit)):
            found.append(name)
    return found


def misled_choice(fit: Fit) -> list[str]:
    """Return a warning if a vine was chosen from probabilities that are far from uniform."""
    spec = fit.spec
    if not (isinstance(spec.copula, Vine) and spec.copula.chosen_by):
        return []
    points = [name for name, span in zip(spec.responses, fit.at.spans) if span.exact is True]
    return [
        f"The margin of {name} plainly does not fit, so the vine that was chosen may miss dependence or "
        "invent it. Look for outliers, or use the margin 'spline' or 'empirical'."
        for name in _uneven(fit, BY_CHANCE / len(spec.responses))
        if name in points
    ][:1]


def _mean_taus(fit: Fit, coefs: np.ndarray) -> np.ndarray:
    """Return the tau of each pair at the mean predictors of the copula's coefficients."""
    spec, dependence = fit.spec, fit.spec.likelihood.dependence
    whole = np.r_[fit.coefs[: dependence.block.start], coefs][None]
    levels = [
        p.parameter.from_predictor(p.at(whole[:, own]).mean())
        for p, own in zip(dependence.predictors, dependence.columns)
    ]
    pairs = (spec.copula.of_pair(pair, *levels) for pair in spec.copula.edges or [(0, 1)])
    return np.array([np.mean(family.kendall(*values)) for family, values in pairs])


@quiet
def distorted_by_margins(fit: Fit, cov: np.ndarray) -> list[Unmeasured]:
    """Return the copula, if the ranks show far other dependence than it does, or less by over an error."""
    spec, dependence = fit.spec, fit.spec.likelihood.dependence
    if (
        not (dependence.size and fit.converged)
        or fit.has_intervals
        or spec.data.has_gaps
        or spec.data.delayed
    ):
        return []
    if (
        spec.is_recursive
        or len(spec.likelihood.ranked) == len(spec.responses)
        or not (uneven := _uneven(fit))
    ):
        return []
    own = dependence.block
    ranks = [Span.point(rank_log_odds(span.upper, spec.data.weights)) for span in fit.at.spans]
    start = np.r_[fit.coefs[: own.start], np.full(dependence.size, np.nan)]
    fitter = Fitter(spec.likelihood, spec.data, Optimiser(maxiter=20), start, fit.smoothing)
    fitter.see(ranks)
    for stage in TWO_STAGES.copula_stages(spec.likelihood):
        stage.run(fitter)
    fitted, ranked = _mean_taus(fit, fit.coefs[own]), _mean_taus(fit, fitter.estimate.coefs[0, own])
    # That is the error of tau under independence. The Gaussian copula finds none there, whatever the margins.
    error = 2 / 3 / np.sqrt(_worth(fit))
    is_invented = (np.abs(fitted) - np.abs(ranked) > error) & (not isinstance(spec.copula.core, Gaussian))
    is_wrong = is_invented | (np.abs(fitted - ranked) > max(LARGE, 3 * error))
    if not is_wrong.any():
        return []
    worst = np.argmax(is_wrong * np.abs(fitted - ranked))
    reason = (
        f"the margin of {uneven[0]} fits so badly that Kendall's tau comes out at {fitted[worst]:.2f}, "
        f"where the ranks give {ranked[worst]:.2f}. Take logs, or use the margin 'spline' or 'empirical'"
    )
    return [Unmeasured(own, positive_root(cov[own, own]), reason)]
