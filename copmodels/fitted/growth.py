"""Giving more knots to smooths that use nearly all that they have, or miss a curve between them."""

from collections.abc import Callable, Mapping
from typing import TypeVar

import numpy as np
from scipy import special, stats

from copmodels.errors import DataError
from copmodels.fitted.equations import SmoothKey
from copmodels.fitted.model import FittedModel
from copmodels.fitted.specification import Specification
from copmodels.formula.smooths import Growth

AnyModel = TypeVar("AnyModel", bound=FittedModel)
# A smooth that uses this share of its degrees of freedom is held back by its basis, not by its penalty.
CROWDED = 0.85
# A curve too quick for the knots is looked for in this many bins for each column, of at least so many rows,
# and must be beyond this chance.
BINS_PER_COLUMN, FEWEST_IN_BIN, BY_CHANCE = 8, 5, 1e-4


def with_growth(spec: Specification, growth: Mapping[str, Growth]) -> Specification:
    """Return a specification whose smooths have grown as in another sample."""
    if growth == spec.sample.growth:
        return spec
    return Specification(spec.sample.with_growth(growth), spec.margins, spec.family, spec.rows)


def _leaves_a_pattern(model: FittedModel, key: SmoothKey, axis: str, scores: np.ndarray) -> bool:
    """Tell whether an equation's scores follow a smooth's variable, as they do if its knots miss a curve."""
    equation, weights = key.equation, model.spec.weights
    pulls = (
        scores[:, equation.columns] @ model.spec.likelihood.predictors[equation.number].mean * weights.each
    )
    places = stats.rankdata(model.spec.used(equation.design.factor(axis).values), "min") - 1
    stretches = min(key.smooth.size_along(axis), int(weights.count) // (BINS_PER_COLUMN * FEWEST_IN_BIN))
    if not (count := BINS_PER_COLUMN * stretches):
        return False
    bins = (places * count // len(places)).astype(int)
    sums, squares, sizes = (
        np.bincount(bins, values * weights.copies, count).reshape(stretches, -1)
        for values in (pulls, pulls**2, 1.0)
    )
    # Skewed scores mostly share a sign, so the few of one bin would not show their own variance.
    variances = (
        sizes * squares.sum(axis=1, keepdims=True) / np.maximum(sizes.sum(axis=1, keepdims=True), 1e-300)
    )
    filled = variances > 0
    return bool(special.chdtrc(filled.sum(), (sums[filled] ** 2 / variances[filled]).sum()) < BY_CHANCE)


def _next_growth(model: FittedModel) -> Mapping[str, Growth]:
    before = model.spec.sample.growth
    growth = dict(before)
    if not any(key.smooth.can_grow for key in model.spec.smooths):
        return growth
    # Errors that neighbouring rows share would pass for a curve.
    scores = model.working.equations.scores() if model.assumes_independent_rows else None
    for key, working in zip(model.spec.smooths, model.working.spec.smooths):
        label, smooth = key.equation.label, key.smooth
        is_crowded = model.edf[key.columns].sum() > CROWDED * len(smooth.penalty)
        for axis in smooth.growing:
            if is_crowded or (scores is not None and _leaves_a_pattern(model.working, working, axis, scores)):
                growth[label] = {**growth.get(label, {}), axis: before.get(label, {}).get(axis, 0) + 1}
    return growth


def grown(model: AnyModel, refit: Callable[[Specification], AnyModel]) -> AnyModel:
    """Return the model, fitted again by `refit` with more knots until no smooth needs or may have more."""
    while model.converged and (growth := _next_growth(model)) != model.spec.sample.growth:
        try:
            larger = refit(with_growth(model.spec, growth))
        except DataError:  # The design is past the limit of columns, or the rows cannot bear it.
            break
        if not larger.converged:
            break
        model = larger
    return model
