"""Bootstrap replicates of a fit with random effects."""

from dataclasses import replace

import numpy as np

from copmodels.engine.covariance import Clustered
from copmodels.engine.fitter import Fitter
from copmodels.engine.layout import groupings_of
from copmodels.engine.levels import RandomLevels
from copmodels.engine.predictor import Predictor
from copmodels.engine.terms import Term
from copmodels.errors import UnsupportedError
from copmodels.fitted.fit import Fit
from copmodels.fitted.mixable import require_whole_groups
from copmodels.inference.schemes import Clusters, Parametric, Scheme


def require_group_scheme(fit: Fit, scheme: Scheme) -> None:
    """Refuse a scheme that would break up the groups."""
    if type(scheme) is Clusters:
        require_whole_groups(fit.spec, Clustered(scheme.units))
    elif not isinstance(scheme, Parametric):
        raise UnsupportedError(
            f"A {scheme.kind} bootstrap would break up the groups that share random effects.",
            "Use kind='parametric', or draw whole groups with groups=.",
        )


def _not_effects(predictors: list[Predictor]) -> np.ndarray:
    terms = [term for predictor in predictors for term in predictor.terms]
    return np.repeat([not isinstance(term, RandomLevels) for term in terms], [term.size for term in terms])


def of_drawn_clusters(fit: Fit, clusters: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the status and coefficients of a refit, in which a cluster that is drawn twice is two."""
    sizes, likelihood = np.bincount(clusters), fit.spec.likelihood
    drawn = rng.integers(len(sizes), size=len(sizes))
    copies = np.repeat(np.arange(len(drawn)), sizes[drawn])
    rows = np.argsort(clusters, kind="stable")[
        np.arange(len(copies)) + (np.cumsum(sizes)[drawn] - np.cumsum(sizes[drawn]))[copies]
    ]

    def relabelled(term: Term) -> Term:
        if not isinstance(term, RandomLevels):
            return term
        levels, codes = np.unique(copies * term.size + term.codes, return_inverse=True)
        return RandomLevels(term.effect, codes, term.values, len(levels))

    predictors = [
        Predictor(p.parameter, list(map(relabelled, p.terms)), p.offset, p.unit)
        for p in likelihood.on_rows(rows).predictors
    ]
    theirs, ours = _not_effects(predictors), _not_effects(list(likelihood.predictors))
    start, coefs = np.zeros(len(theirs)), fit.coefs.copy()
    start[theirs] = fit.fitter(fit.spec.data).estimate.coefs[0, ours]
    optimiser, data = replace(fit.settings.optimiser, method="newton"), fit.spec.data.on_rows(rows)
    estimate = fit.estimator.run(
        Fitter(likelihood.with_predictors(predictors), data, optimiser, start, fit.smoothing)
    )
    coefs[ours] = estimate.coefs[0, theirs]
    return np.r_[estimate.status, coefs]


def with_own_groups(fit: Fit, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return replicates with effects that the fit's own groups may have, given the other coefficients.

    A replicate's own effects are of other groups, which happen to have the same labels.
    """
    groupings, cov = groupings_of(fit.spec.likelihood.predictors), fit.cov
    fixed = np.flatnonzero(
        np.concatenate([predictor.is_fixed for predictor in fit.spec.likelihood.predictors])
    )
    errors = cov.draws(rng, len(draws), [grouping.columns for grouping in groupings])  # type: ignore[attr-defined]
    gaps = draws[:, fixed] - fit.coefs[fixed] - errors[:, fixed]
    errors += gaps @ np.linalg.pinv(np.asarray(cov[fixed][:, fixed]), hermitian=True) @ cov[fixed]
    result, effects = draws.copy(), np.concatenate([grouping.columns.ravel() for grouping in groupings])
    result[:, effects] = fit.coefs[effects] + errors[:, effects]
    return result
