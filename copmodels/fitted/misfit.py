"""Noticing where the data refute a model's own errors, so that the default can turn to a sandwich.

A normal margin's dispersion scales its location's errors to the data, on average. Another's fits its shape,
and the errors of the slopes of a shape or of dependence rest wholly on the assumed distributions.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from copmodels.engine.covariance import Clustered, Covariance, UnbiasedRobust
from copmodels.engine.data import Data
from copmodels.engine.dispersion import used_up
from copmodels.engine.matrices import positive_inverse, quadratic_forms
from copmodels.engine.mixed import MixedEquations
from copmodels.engine.stages import Stage
from copmodels.fitted.equations import Equation
from copmodels.fitted.fit import Fit
from copmodels.fitted.fragile import is_least_squares
from copmodels.fitted.keys import Kind, Role
from copmodels.fitted.mixable import holding_groups
from copmodels.fitted.uneven import MOST_SLOPES, unevenness
from copmodels.formula.wide import WideDesign
from copmodels.numerics.branches import quiet
from copmodels.numerics.span import Span
from copmodels.numerics.special import softplus

# Scores may vary by up to this factor more than the model says, and by so many standard errors of that ratio.
TOLERATED, CHANCE = 1.25, 4.0
# A location's scores are less skewed, so fewer errors are as sure.
LOCATION_CHANCE = 3.0
# The variance of a squared score over its mean, where that is quadratic in a normal residual.
QUADRATIC_NOISE = 14.0
# The same for the location of an amount, whose score is taken to be as skewed as an exponential.
SKEWED_NOISE = 8.0
# A row is wild if a sample from the model would have one so far out with less than this chance.
# Up to so many rows, one that is only suspect is judged by a fit without it.
WILD_CHANCE, SUSPECT_CHANCE, FEW_ROWS = 5e-4, 0.1, 1000
# With a fitted location and spread, the distance passes this about once in a thousand samples.
FAR_FROM_UNIFORM = 1.5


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
    return not (is_categorical or is_least_squares(fit, equation))


def _score_squares(fit: Fit, stage: Stage) -> np.ndarray:
    """Return a matrix with the cross-product of each of a stage's equations' scores along its diagonal."""
    objective = stage.objective(fit.at)
    if slopes := fit.estimate.slopes.get(stage.block.start):
        return objective.score_squares(slopes)
    scores = objective.scores(fit.coefs[stage.block])
    scores *= np.sqrt(fit.spec.weights.per_row)[:, None]
    return scores.T @ scores


def _excess(fit: Fit, equation: Equation, squares: np.ndarray) -> float:
    """Return how many times more an equation's scores vary than the model says, or 0 if within chance."""
    columns, weights, predictor = (
        equation.columns,
        fit.spec.weights.per_row,
        fit.spec.likelihood.predictors[equation.number],
    )
    used = used_up(fit.equations, columns) - fit.equations.absorbed[columns].sum()
    inverse = positive_inverse(fit.equations.information[columns, columns])
    ratio = float(np.sum(inverse * squares)) / used
    if not ratio > TOLERATED:
        return 0.0
    design = predictor.dense()
    component = fit.spec.likelihood.components[equation.position]
    curvature, noise = 1.0 * component.informed(fit.spec.data)[0], np.array([QUADRATIC_NOISE])
    if equation.role is Role.LOCATION:
        noise = np.array([SKEWED_NOISE])
        if fit.spec.margins[equation.position].support.discrete:
            curvature = component.curvature(fit.spec.data, fit.at.coefs, 0)
            noise = 2 + 1 / (curvature + 1e-100)
    information = (design.T * (curvature * weights)) @ design + fit.equations.penalty[columns, columns]
    leverages = curvature * quadratic_forms(design, positive_inverse(information))
    by_chance = (
        (LOCATION_CHANCE if equation.role is Role.LOCATION else CHANCE)
        * np.sqrt(np.sum(weights * noise * leverages**2))
        / predictor.size
    )
    return ratio if ratio > 1 + by_chance else 0.0


@quiet
def misfits(fit: Fit) -> dict[str, float]:
    """Return, by label, how many times more the scores vary than the model says, where that is plain."""
    # Users check the fixed effects of many levels against least squares, and no sandwich can test them.
    absorbing = {e.label for e in fit.spec.locations if isinstance(e.design, WideDesign)}
    fit = fit.working
    spec, found = fit.spec, {}
    exposed = [e for e in spec.equations if spec.is_likelihood and fit.converged and _is_exposed(fit, e)]
    for stage in fit.equations.stages if exposed else ():
        inside = [e for e in exposed if stage.block.start <= e.columns.start < stage.block.stop]
        if not inside:
            continue
        squares, first = _score_squares(fit, stage), stage.block.start
        for e in inside:
            own = slice(e.columns.start - first, e.columns.stop - first)
            found[e.label] = _excess(fit, e, squares[own, own])
    # Where a margin's residuals need the copula to mean anything, their size may go with its regressors.
    stand_alone = spec.is_likelihood and fit.converged and not spec.needs_full_likelihood
    for equation in spec.locations if stand_alone else ():
        if is_least_squares(fit, equation) and equation.label not in absorbing:
            found[equation.label] = unevenness(fit, equation)
    return {label: ratio for label, ratio in found.items() if ratio}


def _farthest(span: Span) -> np.ndarray:
    """Return how far out each row is known to lie, as log-odds."""
    lower, upper = span.limits()
    return np.maximum(lower, -upper)[0]


def _has_wild_row(fit: Fit, j: int) -> bool:
    """Tell whether a margin all but rules out one of its rows, once that row no longer bends it."""
    spec, distances = fit.spec, _farthest(fit.at.spans[j])
    row, limit = distances.argmax(), np.log(spec.count / WILD_CHANCE)
    if (
        distances[row] > limit
        or not np.log(spec.count / SUSPECT_CHANCE) < distances[row]
        or spec.count > FEW_ROWS
    ):
        return bool(distances[row] > limit)
    weights = spec.weights.per_row.copy()
    weights[row] -= min(weights[row], 1.0)
    return bool(_farthest(fit.refit(Data(spec.data.responses, weights[None])).at.spans[j])[row] > limit)


def _has_wrong_shape(fit: Fit, j: int) -> bool:
    """Tell whether Anderson and Darling's distance plainly refutes a margin that fits its own spread."""
    spec = fit.spec
    is_judged = spec.margins[j].has_shape and not spec.data.delayed and spec.count <= FEW_ROWS
    if not is_judged or (span := fit.at.spans[j]).exact is not True:
        return False
    order = np.argsort(x := span.upper[0])
    x, copies = x[order], spec.weights.copies[order]
    centres = (np.cumsum(copies) - copies / 2) / spec.count
    return bool(2 * copies @ (softplus(x) - centres * x) - spec.count > FAR_FROM_UNIFORM)


def _refuted_response(fit: Fit) -> str | None:
    """Return a response whose margin the data refute, if the errors of some slopes rest on it.

    An outlier bends those slopes to itself, and then shows no large score.
    """
    spec = fit.spec
    exposed = [
        e
        for e in spec.equations
        if spec.is_likelihood and fit.converged and e.has_covariates and _is_exposed(fit, e)
    ]
    for j, name in enumerate(spec.responses):
        resting = [e for e in exposed if e.position in (j, len(spec.responses))]
        # Among many rows, none can bend a location far.
        matters = any(e.role is not Role.LOCATION or spec.count <= FEW_ROWS for e in resting)
        if matters and (_has_wrong_shape(fit, j) or _has_wild_row(fit, j)):
            return name
    return None


def group_misfits(fit: Fit) -> dict[str, float]:
    """Return `misfits` of a fit with random effects: a missing random slope is the usual cause."""
    groups, found = holding_groups(fit.spec), dict[str, float]()
    if groups is None or not fit.converged or not isinstance(fit.equations, MixedEquations):
        return found
    for equation in fit.spec.equations:
        plain = [
            i for i, key in enumerate(equation.keys[: len(equation.design.names)]) if key.kind is Kind.SLOPE
        ]
        if 0 < len(plain) <= MOST_SLOPES:
            slopes = fit.spec.coordinates.transform[equation.columns.start + np.array(plain)]
            ratios = fit.equations.excess(slopes, groups)
            by_chance = (
                special.chdtri(groups.max(), special.ndtr(-LOCATION_CHANCE) / len(plain)) / groups.max()
            )
            if ratios.max() > max(TOLERATED, by_chance):
                found[equation.label] = float(ratios.max())
    return found


def _safe_covariance(fit: Fit) -> Covariance | None:
    if fit.spec.random:
        return Clustered(holding_groups(fit.spec)) if group_misfits(fit) else None  # type: ignore[arg-type]
    return UnbiasedRobust() if misfits(fit) or _refuted_response(fit.working) else None


def with_safe_errors(fit: Fit) -> Fit:
    """Return the fit, with a sandwich in place of the model's own errors if the data refute those."""
    if not (fit.covariance.assumes_model and fit.covariance.correction and (safe := _safe_covariance(fit))):
        return fit
    robust = Fit(fit.spec, fit.estimate, replace(fit.settings, covariance=safe))
    robust.at, robust.rivals, robust.equations = fit.at, fit.rivals, fit.equations
    return robust


def misfit_notes(fit: Fit) -> list[str]:
    """Return a sentence on any `misfits` of a fit whose errors are that sandwich."""
    if fit.spec.random and not fit.covariance.assumes_model and (found := group_misfits(fit)):
        label = max(found, key=found.__getitem__)
        return [
            f"A slope of {label} varies {found[label]:.1f} times as much among the groups as the model "
            "allows, so the errors are clustered. A random slope or another margin may fit better."
        ]
    if not isinstance(fit.covariance, UnbiasedRobust):
        return []
    if not (found := misfits(fit)):
        note = (
            "The data refute the margin of {}, so the errors are a sandwich. Another margin may fit better."
        )
        return [note.format(name)] if (name := _refuted_response(fit.working)) else []
    label = max(found, key=found.__getitem__)
    return [
        f"The scores of {label} vary {found[label]:.1f} times as much as the model allows, so the errors "
        "are a sandwich. A margin with a dispersion, a formula for it, or heavier tails may fit better."
    ]
