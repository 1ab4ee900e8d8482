"""Noticing where the data refute a model's own errors, so that the default can turn to a sandwich.

A normal margin's dispersion scales its location's errors to the data. Another's fits its shape instead,
and the errors of the slopes of a shape or of dependence rest wholly on the assumed distributions.
"""

from dataclasses import replace

import numpy as np

from copmodels.engine.covariance import UnbiasedRobust
from copmodels.engine.dispersion import used_up
from copmodels.engine.matrices import positive_inverse, quadratic_forms
from copmodels.fitted.equations import Equation
from copmodels.fitted.fit import Fit
from copmodels.fitted.keys import Role
from copmodels.margins.positive import LogNormal
from copmodels.margins.real import Normal

# Scores may vary by up to this factor more than the model says, and by so many standard errors of that ratio.
TOLERATED, CHANCE = 1.25, 4.0
# A location's scores are less skewed, so fewer errors are as sure.
LOCATION_CHANCE = 3.0
# The variance of a squared score over its mean, where that is quadratic in a normal residual.
QUADRATIC_NOISE = 14.0
# The same for the location of an amount, whose score is taken to be as skewed as an exponential.
SKEWED_NOISE = 8.0
# A row is wild if a sample from the model would have one so far out with less than this chance.
WILD_CHANCE = 1e-4


def _is_exposed(fit: Fit, equation: Equation) -> bool:
    if fit.flags[equation.number] or not equation.design.names:
        return False
    # The scores of dependence between categories are bounded, and leave an outlier nothing to do.
    if equation.role is Role.DEPENDENCE and all(
        m.support.discrete and m.support.high < np.inf for m in fit.spec.margins
    ):
        return False
    if equation.role is not Role.LOCATION:
        return equation.has_covariates
    margin = fit.spec.margins[equation.position]
    # A normal margin's scale is the spread of its location's scores, and a category's chance sets its own.
    is_categorical = margin.support.discrete and margin.support.high < np.inf
    return not (is_categorical or isinstance(margin.core, Normal | LogNormal))


def _excess(fit: Fit, equation: Equation, scores: np.ndarray) -> float:
    """Return how many times more an equation's scores vary than the model says, or 0 if within chance."""
    columns, weights, predictor = (
        equation.columns,
        fit.spec.weights.per_row,
        fit.spec.likelihood.predictors[equation.number],
    )
    used = used_up(fit.equations, columns)
    inverse = positive_inverse(fit.equations.information[columns, columns])
    ratio = float(np.sum(inverse * ((scores.T * weights) @ scores))) / used
    if not ratio > TOLERATED:
        return 0.0
    design = predictor.dense()
    component = fit.spec.likelihood.components[equation.position]
    curvature, noise = 1.0 * component.informed(fit.spec.data)[0], np.array([QUADRATIC_NOISE])
    if equation.role is Role.LOCATION:
        curvature = component.curvature(fit.spec.data, fit.at.coefs, 0)
        is_count = fit.spec.margins[equation.position].support.discrete
        noise = 2 + 1 / (curvature + 1e-100) if is_count else np.array([SKEWED_NOISE])
    information = (design.T * (curvature * weights)) @ design + fit.equations.penalty[columns, columns]
    leverages = curvature * quadratic_forms(design, positive_inverse(information))
    by_chance = (
        (LOCATION_CHANCE if equation.role is Role.LOCATION else CHANCE)
        * np.sqrt(np.sum(weights * noise * leverages**2))
        / predictor.size
    )
    return ratio if ratio > 1 + by_chance else 0.0


def misfits(fit: Fit) -> dict[str, float]:
    """Return, by label, how many times more the scores vary than the model says, where that is plain."""
    spec, found = fit.spec, {}
    exposed = [e for e in spec.equations if spec.is_likelihood and fit.converged and _is_exposed(fit, e)]
    for stage in fit.equations.stages if exposed else ():
        inside = [e for e in exposed if stage.block.start <= e.columns.start < stage.block.stop]
        if not inside:
            continue
        scores, first = stage.objective(fit.at).scores(fit.coefs[stage.block]), stage.block.start
        for e in inside:
            found[e.label] = _excess(fit, e, scores[:, e.columns.start - first : e.columns.stop - first])
    return {label: ratio for label, ratio in found.items() if ratio}


def _wild_response(fit: Fit) -> str | None:
    """Return a response with a row that its margin all but rules out, if slopes of dependence rest on it.

    Such a row bends those slopes to itself, and then shows no large score.
    """
    spec = fit.spec
    if not (spec.is_likelihood and any(_is_exposed(fit, equation) for equation in spec.dependence)):
        return None
    limit = np.log(spec.count / WILD_CHANCE)
    for name, (lower, upper) in zip(spec.responses, (span.limits() for span in fit.at.spans)):
        if np.any((lower > limit) | (upper < -limit)):
            return name
    return None


def with_safe_errors(fit: Fit) -> Fit:
    """Return the fit, with a sandwich in place of the model's own errors if the data refute those."""
    if not (
        fit.covariance.assumes_model and fit.covariance.correction and (misfits(fit) or _wild_response(fit))
    ):
        return fit
    robust = Fit(fit.spec, fit.estimate, replace(fit.settings, covariance=UnbiasedRobust()))
    robust.at, robust.rivals = fit.at, fit.rivals
    return robust


def misfit_notes(fit: Fit) -> list[str]:
    """Return a sentence on any `misfits` of a fit whose errors are that sandwich."""
    if not isinstance(fit.covariance, UnbiasedRobust):
        return []
    if not (found := misfits(fit)):
        note = (
            "{} has a row that its margin all but rules out, so the errors are a sandwich. Try heavier tails."
        )
        return [note.format(name)] if (name := _wild_response(fit)) else []
    label = max(found, key=found.__getitem__)
    return [
        f"The scores of {label} vary {found[label]:.1f} times as much as the model allows, so the errors "
        "are a sandwich. A margin with a dispersion, or with heavier tails, may fit better."
    ]
