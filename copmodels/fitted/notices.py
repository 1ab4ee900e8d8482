"""What to tell a user about a fit that did not end at an interior maximum."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from copmodels.engine.components import normal_scores_correlation
from copmodels.engine.endings import Status
from copmodels.fitted.equations import Equation
from copmodels.fitted.keys import Role
from copmodels.fitted.model import FittedModel
from copmodels.numerics.branches import quiet

if TYPE_CHECKING:
    from copmodels.fitted.fit import Fit

# A predictor further than this from zero has reached its limit.
AT_LIMIT = 5.0
# With a gradient above this, more iterations would not help.
HOPELESS_GRADIENT = 1e8


@quiet
def rotation_hint(model: FittedModel) -> str:
    """Name the copulas that would serve, if the data lean the way that this one cannot."""
    spec, copula = model.spec, model.spec.copula
    (matrix,) = normal_scores_correlation(model.at.spans, spec.data)
    lean = matrix[np.triu_indices(len(matrix), 1)].mean()
    reach = np.mean(copula.kendall(*[p.from_predictor(np.zeros(1)) for p in copula.parameters]))
    if lean * reach >= 0:
        return ""
    turns = ("90", "270") if lean < 0 else ("", "180")
    options = " or ".join(f"'{copula.core.name}{turn}'" for turn in turns)
    if len(matrix) > 2:
        options = "'gaussian' or 't'"
    sign = "negative" if lean < 0 else "positive"
    return f"The residual dependence is {sign}, which {copula.name} cannot express: try {options}."


def _boundary(fit: Fit, equation: Equation) -> str:
    eta = fit.spec.likelihood.predictors[equation.number].at(fit.coefs[None, equation.columns])
    upper = eta.max() > -eta.min()
    limit = equation.parameter.above if upper else equation.parameter.below
    rows = "" if np.abs(eta).min() > AT_LIMIT else " in some rows"
    sentences = [
        f"{equation.label} is on the boundary{rows}: at its {'upper' if upper else 'lower'} bound, where "
        f"the model reaches {limit}. Its coefficients and their errors mean little."
    ]
    if equation.role is Role.DEPENDENCE:
        hint = rotation_hint(fit) if equation.parameter.ceiling < np.inf else ""
        sentences += [hint, "The margins remain usable."]
    return " ".join(filter(None, sentences))


def _runaway(fit: Fit, equation: Equation) -> str:
    start = f"The fit did not converge: {equation.label} ran away"
    if equation.role is Role.DEPENDENCE:
        if fit.estimator.is_maximum(fit.spec.likelihood) and not fit.spec.is_recursive:
            return (
                f"{start}. The full likelihood grows without bound as the margins make some rows agree "
                "exactly while their dependence becomes perfect. Use estimator='ifm', or fewer terms."
            )
        return f"{start} towards perfect dependence. Check that the responses differ, or use fewer terms."
    if equation.parameter.below or equation.parameter.above:
        return f"{start}. Give it fewer terms."
    if fit.spec.margins[equation.position].is_continuous:
        return f"{start}, because some rows are fitted exactly. Remove terms, or merge rare levels."
    return (
        f"{start}, because its regressors predict some outcomes perfectly (perfect separation). Remove "
        "the term, or merge the levels in which the outcome never varies."
    )


def _unfinished(fit: Fit) -> str:
    remedy = "The likelihood may have no maximum: simplify the model, or try another family"
    if fit.iterations >= fit.settings.optimiser.maxiter and fit.largest_gradient < HOPELESS_GRADIENT:
        remedy = "Raise maxiter, or simplify the model"
    return (
        f"The fit did not converge: it stopped after {fit.iterations} iterations, with a gradient of "
        f"{fit.largest_gradient:.2g}. {remedy}."
    )


def notices(fit: Fit) -> list[str]:
    """Return the warnings that head a summary or a report: failures first, and then boundaries."""
    flagged = list(zip(fit.spec.equations, fit.flags))
    failures = [_runaway(fit, equation) for equation, flag in flagged if flag == Status.RUNAWAY]
    if not fit.converged and not failures:
        failures = [_unfinished(fit)]
    return failures + [_boundary(fit, equation) for equation, flag in flagged if flag == Status.BOUNDARY]
