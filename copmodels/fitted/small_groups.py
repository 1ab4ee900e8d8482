"""Withholding the quantile of a group that is too small to have rows beyond it."""

from collections.abc import Iterator

import numpy as np

from copmodels.engine.errors import Unmeasured
from copmodels.engine.matrices import positive_inverse
from copmodels.engine.quantile_errors import LEAST_BEYOND
from copmodels.engine.semiparametric import QuantileComponent
from copmodels.fitted.specification import Specification
from copmodels.formula import Design


def _groups(design: Design) -> Iterator[np.ndarray]:
    """Yield the rows of each level of a factor or a dummy, among them the reference level."""
    for span in design.terms.values():
        columns = design.columns_of(span)
        if np.all((columns == 0) | (columns == 1)):
            yield from np.vstack([columns.T == 1, ~columns.any(axis=1)])


def groups_without_tails(spec: Specification, cov: np.ndarray) -> list[Unmeasured]:
    """Return the line of each group in which too few rows are expected beyond a fitted quantile.

    Even its most extreme row then falls short of the truth in over 5% of samples.
    """
    found = []
    for equation, margin in zip(spec.locations, spec.likelihood.margins):
        line, own = margin.predictors[0], equation.columns
        if not isinstance(margin, QuantileComponent) or line.is_constant or len(line.terms) > 1:
            continue
        q = margin.margin.q
        fewest = LEAST_BEYOND / min(q, 1 - q)
        groups = (spec.used(rows) for rows in _groups(equation.design))
        small = [rows for rows in groups if 0 < spec.weights.copies @ rows < fewest - 1e-9]
        # If the whole sample is too small, its line has no errors already.
        if small and spec.count >= fewest:
            moves = line.sums(np.array(small, float)) / line.nobs
            root = moves.T / np.sqrt((moves @ positive_inverse(cov[own, own]) * moves).sum(axis=1))
            reason = (
                f"at q = {q:g}, a group needs about {fewest:.0f} rows for some to lie beyond its line. "
                "Merge it with another, or use a q nearer to 0.5"
            )
            found.append(Unmeasured(own, root, reason))
    return found
