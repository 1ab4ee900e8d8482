"""What to tell a user about a fit that did not end at an interior maximum."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from copmodels.copulas.serial import Serial
from copmodels.engine.endings import Status
from copmodels.engine.groups.structures import Waves
from copmodels.fitted.distortion import misled_choice
from copmodels.fitted.equations import Equation
from copmodels.fitted.incidental import biased_by_fixed_effects
from copmodels.fitted.keys import Kind, Role
from copmodels.fitted.model import FittedModel
from copmodels.fitted.separation import separated_terms
from copmodels.numerics.branches import quiet

if TYPE_CHECKING:
    from copmodels.fitted.fit import Fit

# A predictor further than this from zero has reached its limit.
AT_LIMIT = 5.0
# With a gradient above this, more iterations would not help.
HOPELESS_GRADIENT = 1e8
# Two maxima disagree where a coefficient differs by more than this many standard errors.
DISAGREEMENT = 2.0
# The coefficients that a warning names.
NAMED = 4


@quiet
def rotation_hint(model: FittedModel) -> str:
    """Name the copulas that would serve, if the data lean the way that this one cannot."""
    spec, copula = model.spec, model.spec.copula
    if copula.is_layered:
        return ""
    (matrix,) = spec.likelihood.dependence.correlation(model.at.spans, spec.data)
    lean = matrix[np.triu_indices(len(matrix), 1)].mean()
    reach = np.mean(copula.kendall(*[p.from_predictor(np.zeros(1)) for p in copula.parameters]))
    if lean * reach >= 0 or isinstance(copula, Serial):
        return ""
    turns = ("90", "270") if lean < 0 else ("", "180")
    options = " or ".join(f"'{copula.core.name}{turn}'" for turn in turns)
    if (len(matrix) if spec.within is None else spec.within.dim) > 2:
        options = "'gaussian' or 't'" if spec.panel is None else "'gaussian_exchangeable'"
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
        f"{separated_terms(fit.spec, equation)}"
    ]
    if equation.role is Role.DEPENDENCE:
        hint = rotation_hint(fit) if equation.parameter.ceiling < np.inf else ""
        sentences += [hint, "The margins remain usable."]
    return " ".join(filter(None, sentences))


def _runaway(fit: Fit, equation: Equation) -> str:
    start = f"The fit did not converge: {equation.label} ran away"
    if equation.role is Role.DEPENDENCE:
        if fit.spec.panel is not None:
            return f"{start}, as it does where a group's rows are alike. Check the data, or use fewer terms."
        if fit.estimator.is_maximum(fit.spec.likelihood) and not fit.spec.needs_full_likelihood:
            return (
                f"{start}. The full likelihood grows without bound as the margins make some rows agree "
                "exactly while their dependence becomes perfect. Use estimator='ifm', or fewer terms."
            )
        return f"{start} towards perfect dependence. Check that the responses differ, or use fewer terms."
    if equation.parameter.below or equation.parameter.above:
        return f"{start}.{separated_terms(fit.spec, equation)} Give it fewer terms."
    if fit.spec.data.responses[equation.position].lower is not None and equation.role is Role.LOCATION:
        return f"{start}, as it does where all of a group are censored. Remove terms, or merge rare levels."
    if fit.spec.margins[equation.position].is_continuous:
        return f"{start}, because some rows are fitted exactly. Remove terms, or merge rare levels."
    return (
        f"{start}, because its regressors predict some outcomes perfectly (perfect separation)."
        f"{separated_terms(fit.spec, equation)} Remove the term, or merge the levels in which the "
        "outcome never varies."
    )


def _unfinished(fit: Fit) -> str:
    remedy = "The likelihood may have no maximum: simplify the model, or try another family"
    if isinstance(fit.spec.within, Waves):
        name = fit.spec.copula.name
        remedy = f"Too few groups may have all the waves: try copula='{name}_ar1' or '{name}_exchangeable'"
    elif fit.iterations >= fit.settings.optimiser.maxiter and fit.largest_gradient < HOPELESS_GRADIENT:
        remedy = "Raise maxiter, or simplify the model"
    return (
        f"The fit did not converge: it stopped after {fit.iterations} iterations, with a gradient of "
        f"{fit.largest_gradient:.2g}. {remedy}."
    )


@quiet
def _rival(fit: Fit) -> list[str]:
    """Describe the highest other maximum that would lead to other conclusions, if there is one."""
    if not len(fit.rivals.rises):
        return []
    spec, estimates = fit.spec, fit.estimates
    telling = (
        spec.endogenous
        or [
            i
            for i, key in enumerate(spec.keys)
            if key.role is Role.DEPENDENCE or (key.role is Role.LOCATION and key.kind is Kind.SLOPE)
        ]
        or [0]
    )
    for rise, rival in zip(fit.rivals.rises, spec.coordinates.named(fit.rivals.coefs)):
        gaps = np.nan_to_num(np.abs(rival - estimates.values) / estimates.se)
        if gaps[i := telling[np.argmax(gaps[telling])]] > DISAGREEMENT:
            return [
                f"The likelihood has another maximum, lower by {-rise:.2f}, and the two disagree: "
                f"{spec.names[i]} is {rival[i]:.3g} there and {estimates.values[i]:.3g} here. This is the "
                "highest that was found, and `maxima` lists them all. The choice between them may rest on "
                "the assumed distributions."
            ]
    return []


def withheld(fit: FittedModel) -> list[str]:
    """Name the coefficients that get no errors, and say why."""
    estimates = fit.estimates
    by_reason: dict[str, list[str]] = {}
    for part, lacking in zip(fit.errors.unmeasured, estimates.lacking):
        keys = (estimates.keys[i] for i in np.flatnonzero(lacking).tolist())
        by_reason.setdefault(part.reason, []).extend(key.name for key in keys if key.kind is not Kind.RANDOM)
    found = []
    for reason, names in ((reason, names) for reason, names in by_reason.items() if names):
        more = f" and {len(names) - NAMED} more" if len(names) > NAMED else ""
        found.append(
            f"No error, p-value or interval is given for {', '.join(names[:NAMED])}{more}: {reason}."
        )
    return found


def notices(fit: Fit) -> list[str]:
    """Return the warnings that head a summary: failures, rivals, boundaries and missing errors."""
    flagged = list(zip(fit.spec.equations, fit.flags))
    failures = [_runaway(fit, equation) for equation, flag in flagged if flag == Status.RUNAWAY]
    if not fit.converged and not failures:
        failures = [_unfinished(fit)]
    boundaries = [_boundary(fit, equation) for equation, flag in flagged if flag == Status.BOUNDARY]
    if not failures:
        return _rival(fit) + boundaries + misled_choice(fit) + withheld(fit)
    # Fixed effects often end in separation, which would hide the worse fault.
    biased = [part.reason for part in biased_by_fixed_effects(fit, fit.cov)]
    return failures + boundaries + [f"{reason}." for reason in biased]
