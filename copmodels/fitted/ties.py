"""Refusing to rank a response whose ties would pass for dependence.

The residuals of tied rows fall in the order of their fitted values, which the responses share through their
regressors. Without regressors, many rows at one rank leave the copula's likelihood far from its own.
"""

from itertools import combinations

import numpy as np
from scipy import special

from copmodels.engine.likelihood import Snapshot
from copmodels.errors import DataError
from copmodels.fitted.specification import Specification
from copmodels.numerics.tails import normal_score

# The most that ties may hide of a response's normal scores: with regressors, and without. A scale of five
# points hides a tenth, and a mass of 60% at one end a quarter.
MOST_HIDDEN, MOST_HIDDEN_ALONE = 0.09, 0.25
# A bias of this many standard errors takes a test's size from 5% to 6%.
HARMLESS_BIAS = 0.3
REMEDY = (
    "Use cm.copreg with a margin that has such values: 'ordinal' for a rating scale, 'poisson' or 'negbin' "
    "for counts, 'zero_inflated_gamma' for amounts with zeros, or censored(...) for a floor or a ceiling."
)


def hidden_share(spec: Specification, position: int) -> float:
    """Return the share of the variance of a response's normal scores that lies within groups of tied rows."""
    y, weights = spec.data.responses[position].values[0], spec.weights.values
    if weights is None:
        counts = np.unique(y, return_counts=True)[1]
    else:
        counts = np.bincount(np.unique(y, return_inverse=True)[1], weights)
    if len(counts) == spec.count or (len(counts) == spec.nobs and not spec.weights.is_likelihood):
        return 0.0
    shares = counts / counts.sum()
    heights = np.exp(-0.5 * special.ndtri(np.cumsum(shares)[:-1]) ** 2) / np.sqrt(2 * np.pi)
    return float(1 - (np.diff(heights, prepend=0, append=0) ** 2 / shares).sum())


def _described(spec: Specification, position: int) -> str:
    counts = np.bincount(
        np.unique(spec.data.responses[position].values[0], return_inverse=True)[1], spec.weights.shares
    )
    name = spec.responses[position]
    return f"{name!r} takes {len(counts)} values, one of them in {counts.max():.0%} of the rows"


def refuse_heavy_ties(spec: Specification, remedy: str = REMEDY) -> None:
    """Refuse a response that is too coarse for a copula to see through its ranks."""
    for component in spec.likelihood.ranked if spec.likelihood.is_joined else ():
        limit = MOST_HIDDEN_ALONE if component.predictors[0].is_constant else MOST_HIDDEN
        if hidden_share(spec, component.position) > limit:
            raise DataError(
                f"{_described(spec, component.position)}. Ranks of so many ties show dependence where there "
                "is none.",
                remedy,
            )


def refuse_ordered_ties(spec: Specification, at: Snapshot) -> None:
    """Refuse milder ties where, in a fit, their order has biased the dependence of a pair of responses."""
    ranked = [
        c for c in spec.likelihood.ranked if spec.likelihood.is_joined and not c.predictors[0].is_constant
    ]
    hidden, root = {c.position: hidden_share(spec, c.position) for c in ranked}, np.sqrt(spec.weights.worth)

    def explained(position: int) -> np.ndarray:
        design, weights = (
            spec.likelihood.margins[position].predictors[0].dense(),
            np.sqrt(spec.weights.shares),
        )
        scores = normal_score(at.spans[position].upper)[0]
        scores = weights * (scores - scores @ spec.weights.shares)
        return weights * (design @ np.linalg.lstsq(design * weights[:, None], scores)[0])

    for i, j in combinations(hidden, 2):
        if root * np.sqrt(hidden[i] * hidden[j]) > HARMLESS_BIAS < root * abs(explained(i) @ explained(j)):
            raise DataError(
                f"{_described(spec, i)}, and {_described(spec, j)}. Their tied rows are ranked by the "
                "regressors that they share, which would pass for dependence.",
                REMEDY,
            )
