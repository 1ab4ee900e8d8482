"""Settling a vine that a user leaves to be chosen, and refusing one that is no model."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from copmodels.copulas import Copula, Independence, Vine
from copmodels.copulas.vines.structure import Edge, read_label
from copmodels.engine.predictor import Predictor
from copmodels.engine.vine_search import VineSearch
from copmodels.errors import FormulaError, UnsupportedError
from copmodels.fitted.bases import Basis
from copmodels.fitted.competing import ending_pairs
from copmodels.fitted.fit import Fit, Settings
from copmodels.fitted.growth import grown
from copmodels.fitted.mixable import CLUSTER
from copmodels.fitted.specification import Specification, weights_of
from copmodels.formula import Sample
from copmodels.margins import Margin
from copmodels.numerics.parameters import Parameter

STATE_IT = "State the vine, as in cm.copulas.Vine({'a,b': 'clayton', 'b,c': 'gumbel', 'a,c;b': 'frank'})."


def _named_edges(sample: Sample, names: Sequence[str]) -> set[Edge]:
    """Return the pairs that have a formula of their own."""
    found = set()
    for label, part in sample.formula.labelled.items():
        if part.owner is None and label.startswith(f"{part.parameter}("):
            first, second, *given = map(names.index, read_label(label[len(part.parameter) + 1 : -1]))
            found.add(Edge(first, second, frozenset(given)))
    return found


def with_chosen_pairs(sample: Sample, margins: Sequence[Margin], copula: Copula) -> Copula:
    """Return a copula as it is or, for a vine without pairs, the one chosen on the margins' own fits."""
    is_switching = any(response.regime is not None for response in sample.formula.responses)
    if not isinstance(copula, Vine) or copula.names or len(margins) < 2 or is_switching:
        return copula
    formula, counted = sample.formula, weights_of(sample).per_row > 0
    sample = sample if counted.all() else sample.take(counted)
    alone = Specification(
        sample.with_formula(formula.without(formula.vocabulary.copula)), margins, Independence()
    )
    if alone.random:
        raise UnsupportedError("A model with random effects takes no vine.", CLUSTER)
    if alone.needs_full_likelihood or ending_pairs(alone.data):
        raise UnsupportedError(
            "A vine is chosen on each margin's own fit, which is inconsistent where a response is a "
            "regressor, rows lack responses, entry is delayed, or one event ends the follow-up of another.",
            STATE_IT,
        )
    names, weights, sides = alone.responses, alone.weights, formula.parts
    fit = Fit.of(alone, Settings())
    fit = grown(fit, fit.on)

    @cache
    def predictor(parameter: Parameter, rhs: str) -> Predictor:
        design = sample.design(rhs, intercept=True, label=parameter.name)
        return Predictor(parameter, Basis(design).terms, design.offset)

    def predictors_of(edge: Edge, family: Copula) -> tuple[Predictor, ...]:
        own = edge.label(names)
        return tuple(
            predictor(p, sides.get(f"{p.name}({own})", sides.get(p.name, "1"))) for p in family.parameters
        )

    # Sampling weights count as the rows of equal weight that they are worth.
    count = weights.count if weights.is_likelihood else weights.worth
    charge = (1.0 if copula.criterion == "aic" else np.log(count) / 2) * weights.count / count
    named = _named_edges(sample, names)
    vine = VineSearch(copula, names, alone.data, predictors_of, charge, named).chosen(fit.at.spans)
    offered = {name for p in vine.parameters for name in (p.name, p.stem)}
    if lost := [label for label, part in formula.labelled.items() if not (part.owner or label in offered)]:
        raise FormulaError(f"The choice, {vine!r}, has no parameter for the part {lost[0]!r}.", STATE_IT)
    return vine


def require_fixed_masses(spec: Specification) -> None:
    """Refuse a vine that joins others through point masses whose chances depend on another response."""
    for j in filter(spec.regressors, spec.copula.reads_margins):
        raise UnsupportedError(
            f"The vine joins others through {spec.responses[j]!r}, which has point masses and a response "
            "among its regressors. Such a model has no joint distribution.",
            f"State a vine that has {spec.responses[j]!r} at an end.",
        )
