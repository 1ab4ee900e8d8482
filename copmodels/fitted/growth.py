"""Giving more knots to smooths that use nearly all that they have."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from copmodels.errors import DataError
from copmodels.fitted.model import FittedModel
from copmodels.fitted.specification import Specification
from copmodels.formula.smooths import Growth

AnyModel = TypeVar("AnyModel", bound=FittedModel)
# A smooth that uses this share of its degrees of freedom is held back by its basis, not by its penalty.
CROWDED = 0.85


def with_growth(spec: Specification, growth: Mapping[str, Growth]) -> Specification:
    """Return a specification whose smooths have grown as in another sample."""
    if growth == spec.sample.growth:
        return spec
    return Specification(spec.sample.with_growth(growth), spec.margins, spec.family, spec.rows)


def _next_growth(model: FittedModel) -> Mapping[str, Growth]:
    before = model.spec.sample.growth
    growth = dict(before)
    for key in model.spec.smooths:
        label, smooth = key.equation.label, key.smooth
        if smooth.can_grow and model.edf[key.columns].sum() > CROWDED * len(smooth.penalty):
            growth[label] = {**growth.get(label, {}), smooth.x: before.get(label, {}).get(smooth.x, 0) + 1}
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
