"""Withholding the errors of slopes that a fixed effect for every few rows has biased.

In a binary or ordinal margin, maximum likelihood overstates every slope by about the share of the rows that
the effects use up: by a factor of two in pairs (Andersen 1973).
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from copmodels.engine.errors import Unmeasured
from copmodels.engine.factored import wholly
from copmodels.engine.matrices import dense, quadratic_forms
from copmodels.fitted.equations import Equation
from copmodels.fitted.keys import Kind
from copmodels.fitted.specification import Specification

if TYPE_CHECKING:
    from copmodels.fitted.fit import Fit

# A term is a set of fixed effects from this many columns, and this share of the rows.
FEWEST_LEVELS, LEAST_SHARE = 10, 0.04
# A bias of this many standard errors takes an interval's coverage to 92%.
HARMFUL = 0.5


def _many_levels(spec: Specification, equation: Equation) -> tuple[str, float] | None:
    """Return the term of an equation that is a set of fixed effects, and its share of the rows, if any."""
    terms = _slope_terms(equation) if len(equation.design.names) > FEWEST_LEVELS else {}
    name, levels = max(((name, len(own)) for name, own in terms.items()), key=lambda t: t[1], default=("", 0))
    return (name, levels / spec.count) if levels >= max(FEWEST_LEVELS, LEAST_SHARE * spec.count) else None


def _slope_terms(equation: Equation) -> dict[str, range]:
    spans = {
        name: span
        for name, span in equation.design.terms.items()
        if equation.keys[span.start].kind is Kind.SLOPE
    }
    return {name: range(equation.columns.stop)[equation.among_all(span)] for name, span in spans.items()}


def biased_dispersions(spec: Specification) -> list[str]:
    """Return a sentence on each dispersion, and on any copula, that such fixed effects have biased."""
    many = {e: found for e in spec.locations if (found := _many_levels(spec, e))}
    spread: dict[tuple[str, float], list[str]] = {}
    for equation, found in many.items():
        if (margin := spec.margins[equation.position]).has_shape and not margin.ordered:
            spread.setdefault(found, []).append(equation.label)
    notes = [
        f"{name} has a level for every {1 / share:.3g} rows, which leaves the spread of "
        f"{' and '.join(labels)} too small, and predicted quantiles too close together. In a margin that is "
        "censored, or has a point mass or a skewed shape, it may bias the slopes too. Random effects, re(), "
        "have neither fault."
        for (name, share), labels in spread.items()
    ]
    if many and spec.likelihood.is_joined:
        notes.append(
            "Fixed effects of so few rows each also distort the residuals, and so bias the copula, unless it "
            "is Gaussian and joins normal margins that have the same effects. With re() it has no such bias."
        )
    return notes


def biased_by_fixed_effects(fit: Fit, cov: np.ndarray) -> list[Unmeasured]:
    """Return the equations in which that bias is large beside the error of some other slope."""
    spec, found = fit.spec, []
    for equation in spec.locations:
        support = spec.margins[equation.position].support
        if not (support.discrete and support.high < np.inf and (many := _many_levels(spec, equation))):
            continue
        name, share = many
        others = [i for term, own in _slope_terms(equation).items() if term != name for i in own]
        slopes = dense(spec.coordinates.transform[others])
        if np.any((share * slopes @ fit.coefs) ** 2 > HARMFUL**2 * quadratic_forms(slopes, cov)):
            reason = (
                f"{name} has a level for every {1 / share:.3g} rows, which makes the other slopes about "
                f"{1 / (1 - share):.2g} times too large. Give the levels random effects with re(), or "
                "use statsmodels' ConditionalLogit or a normal margin, or drop the term and cluster by it"
            )
            found.append(wholly(equation.columns, reason))
    return found
