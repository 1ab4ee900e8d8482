"""The families that a model gets where the user names none, and the cases in which none is safe."""

from collections.abc import Sequence

import numpy as np

from copmodels import copulas, margins
from copmodels.errors import DataError, FormulaError
from copmodels.fitted.entry import require_known_entry
from copmodels.fitted.families import CopulaLike, MarginLike
from copmodels.fitted.gaps import require_estimable
from copmodels.fitted.identification import require_exclusions, require_identified
from copmodels.fitted.joinable import require_joinable
from copmodels.fitted.recodings import refuse_recodings
from copmodels.fitted.specification import Specification
from copmodels.fitted.ties import refuse_heavy_ties
from copmodels.fitted.vines import require_fixed_masses, with_chosen_pairs
from copmodels.formula import Outcome, Sample


def has_two_values(outcome: Outcome) -> bool:
    """Tell whether a response is binary, under any coding."""
    y = outcome.where_seen().values
    return outcome.lower is None and bool(np.all((y == y.min()) | (y == y.max())))


def refuse_two_values(outcome: Outcome, model: str, remedy: str) -> None:
    """Refuse a binary response for a `model` of continuous ones. `remedy` says where to name its margin."""
    if has_two_values(outcome):
        y = outcome.where_seen().values
        is_coded = outcome.levels is not None or (y.min(), y.max()) == (0, 1)
        recoded = "" if is_coded else f" Write the response as I({outcome.name} == {y.max():.15g}) for that."
        raise DataError(
            f"The response {outcome.name!r} has only two values, which {model} does not suit.",
            remedy + recoded,
        )


def require_levels(spec: Specification) -> None:
    """Refuse a spline margin without an intercept, which would tie the spline to zero at one knot."""
    for name, component in zip(spec.responses, spec.likelihood.margins):
        if component.margin.core.roughness.size and not component.predictors[0].spans_constant:
            raise FormulaError(
                f"The {component.margin.name} margin of {name!r} needs an intercept, which sets the level of "
                "its spline.",
                "Remove the 0 or -1 from its formula, or add a constant to its design.",
            )


def checked_specification(
    sample: Sample, given: Sequence[MarginLike | None], copula: CopulaLike | None
) -> Specification:
    """Return the model that a user asks for, with normal margins and a Gaussian copula in place of None."""
    given = [
        "binomial" if margin is None and outcome.trials is not None else margin
        for outcome, margin in zip(sample.outcomes, given)
    ]
    for outcome, margin in zip(sample.outcomes, given):
        if margin is None:
            insist = "" if outcome.levels else "'normal' for a linear probability model, or "
            remedy = f"Name its margin in margins=: {insist}'bernoulli' for a logit or probit."
            refuse_two_values(outcome, "the default normal margin", remedy)
    chosen = [margins.get("normal" if margin is None else margin) for margin in given]
    default = "gaussian_ar1" if "time" in sample.extras else "gaussian"
    family = with_chosen_pairs(sample, chosen, copulas.get(default if copula is None else copula))
    spec = Specification(sample, chosen, family)
    require_fixed_masses(spec)
    require_joinable(spec)
    require_estimable(spec)
    require_known_entry(spec)
    require_levels(spec)
    require_identified(spec)
    refuse_heavy_ties(spec)
    if copula is None:
        require_exclusions(spec, "copula")
    return spec


def check_candidates(
    sample: Sample, chosen: Sequence[margins.Margin], named: Sequence[copulas.Copula] | None
) -> None:
    """Refuse a comparison of copulas, `named` or the default ones, that would mislead whichever won."""
    formula = sample.formula.without(sample.formula.vocabulary.copula)
    alone = Specification(sample.with_formula(formula), chosen, copulas.Independence())
    if named is None or any(copula.parameters for copula in named):
        refuse_recodings(alone)
    if named is None:
        require_exclusions(alone, "copulas")
