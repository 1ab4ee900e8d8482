"""Withholding the errors of slopes that a fixed effect for every few rows has biased.

In a binary or ordinal margin, maximum likelihood overstates every slope by about the share of the rows that
the effects use up: by a factor of two in pairs (Andersen 1973).
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from copmodels.engine.errors import Unmeasured
from copmodels.engine.matrices import positive_root, quadratic_forms
from copmodels.fitted.keys import Kind

if TYPE_CHECKING:
    from copmodels.fitted.fit import Fit

# A term is a set of fixed effects from this many columns, and this share of the rows.
FEWEST_LEVELS, LEAST_SHARE = 10, 0.04
# A bias of this many standard errors takes an interval's coverage to 92%.
HARMFUL = 0.5


def biased_by_fixed_effects(fit: Fit, cov: np.ndarray) -> list[Unmeasured]:
    """Return the equations in which that bias is large beside the error of some other slope."""
    spec, found = fit.spec, []
    for equation in spec.locations:
        support, design = spec.margins[equation.position].support, equation.design
        if not (support.discrete and support.high < np.inf and len(design.names) > FEWEST_LEVELS):
            continue
        terms = {
            name: span for name, span in design.terms.items() if equation.keys[span.start].kind is Kind.SLOPE
        }
        name, span = max(terms.items(), key=lambda t: t[1].stop - t[1].start, default=("", slice(0, 0)))
        levels = span.stop - span.start
        if levels < FEWEST_LEVELS or (share := levels / spec.count) < LEAST_SHARE:
            continue
        others = [
            equation.columns.start + i
            for own in terms.values()
            if own != span
            for i in range(own.start, own.stop)
        ]
        slopes = spec.coordinates.transform[others]
        if np.any((share * slopes @ fit.coefs) ** 2 > HARMFUL**2 * quadratic_forms(slopes, cov)):
            reason = (
                f"{name} has a level for every {1 / share:.3g} rows, which makes the other slopes about "
                f"{1 / (1 - share):.2g} times too large. Use statsmodels' ConditionalLogit, or a normal "
                "margin, or drop the term and cluster by it"
            )
            own = equation.columns
            found.append(Unmeasured(own, positive_root(cov[own, own]), reason))
    return found
