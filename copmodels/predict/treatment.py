"""Average treatment effects, and their parts that do and do not pass through a mediator."""

from collections.abc import Iterator, Sequence
from itertools import product

from copmodels.copulas.base import Pair
from copmodels.errors import DataError, InputError, UnsupportedError
from copmodels.fitted.families import find_name
from copmodels.fitted.specification import Specification
from copmodels.margins.ranked import AsymmetricLaplace
from copmodels.predict.averages import SCALES, Contrast, Group, Labelled, Measure, exponentiated, usable
from copmodels.predict.given import column_named, find_response
from copmodels.predict.potential import Arms, Intervention, Switch
from copmodels.predict.prediction import Levels, Request, Target, read_targets
from copmodels.predict.probability import ancestors
from copmodels.predict.recording import regimes
from copmodels.predict.scenario import Scenario

KINDS = {
    "ate": "Average treatment effect",
    "att": "Average treatment effect on the treated",
    "atu": "Average treatment effect on the untreated",
}
# The factors of the mean outcomes under (treatment, treatment as the mediator sees it), in this order. Each
# part is the mean of its two versions, so that they add up to the total (Imai, Keele and Tingley 2010).
WORLDS = ((1, 1), (1, 0), (0, 1), (0, 0))
PARTS = {"mediated": (0.5, -0.5, 0.5, -0.5), "direct": (0.5, 0.5, -0.5, -0.5), "total": (1.0, 0.0, 0.0, -1.0)}


def read_intervention(scenario: Scenario, treatment: str, on: str | None) -> Intervention:
    """Return the intervention that a user names. By default, its outcome is the last that it reaches."""
    spec = scenario.spec
    column, cause = column_named(spec, treatment)
    if (both := regimes(spec)) and cause == spec.selections[both[0]].by:
        if on is not None:
            find_name(on, [spec.formula.responses[both[0]].stem], "switching response")
        return Switch(scenario, spec.responses[cause], cause, both[1])
    reached = [] if column is None else Intervention(scenario, column, cause, 0).reached
    ends = [j for j in reached if j not in ancestors(spec, reached)]
    if on is None and len(ends) > 1:
        raise InputError(
            f"{treatment!r} acts on {' and '.join(repr(spec.responses[j]) for j in ends)}.",
            "Name one with on=.",
        )
    outcome = find_response(spec, on) if on is not None else next(iter(ends), None)
    if column is None or outcome is None or outcome not in reached:
        raise InputError(
            f"{treatment!r} is in no equation that leads to {repr(on) if on else 'a response'}, so the model "
            "gives it no effect.",
            "Add it to the outcome's equation.",
        )
    return Intervention(scenario, column, cause, outcome)


def binary_treatments(spec: Specification) -> list[Pair]:
    """Return each binary response with each that it is a regressor of, or with the last that it switches."""
    switched = [(spec.selections[j].by, j) for j in regimes(spec)[1:]]
    is_binary = [margin.support.discrete and margin.support.high == 1 for margin in spec.margins]
    return [pair for pair in spec.explained_pairs if is_binary[pair[0]]] + switched


def read_outcomes(spec: Specification, j: int, which: str | None, q: Levels) -> list[Target]:
    """Return what an effect is on: by default the mean, unless the margin models only a quantile."""
    if which is None and q is None and not isinstance(spec.margins[j], AsymmetricLaplace):
        which = "mean"
    targets = read_targets(spec, which, q, [j])
    return [target._replace(request=target.request.under(spec.margins[j])) for target in targets]


def subject(spec: Specification, target: Target) -> str:
    """Say what of the outcome an effect is on."""
    words, kind = {"linear": "linear predictor", "observed": "observed mean"}, str(target.request.kind)
    return f"the {words.get(kind, kind)} of {spec.formula.responses[target.position].stem}"


def _averaged_over(intervention: Intervention, arms: Arms, kind: str, groups: Sequence[Group]) -> list[Group]:
    """Return the rows of each group that an effect is for."""
    if kind != "ate":
        chosen = intervention.rows_at(arms.treated if kind == "att" else arms.control)
        if arms.relative or not chosen.any():
            raise UnsupportedError(
                f"kind={kind!r} averages over the rows that have one level of {intervention.column!r}, and "
                "there are none here.",
                "Use kind='ate', or a treatment with a few levels.",
            )
        groups = [group.among(chosen) for group in groups]
    complete = intervention.complete_rows(kind != "ate" or arms.relative)
    return usable(intervention.scenario, groups, complete, for_all=True)


def _check_scale(spec: Specification, target: Target, scale: str, contrast: Contrast) -> None:
    name = spec.responses[target.position]
    if scale == "odds_ratio" and target.request.bounds(spec.coded[target.position]) != (0, 1):
        raise UnsupportedError(
            f"An odds ratio compares probabilities, and {name!r} is not binary.",
            "Use scale='difference' or 'ratio', or which='probabilities' for its categories.",
        )
    if scale == "ratio" and any(len(mean.group.rows) and mean.line.value <= 0 for mean in contrast.means):
        raise DataError(f"A ratio needs positive means, and those of {name!r} are not.", "Use a difference.")


def treatment_effects(
    intervention: Intervention,
    comparisons: Sequence[Arms],
    targets: Sequence[Target],
    groups: Sequence[Group],
    kind: str,
    scale: str,
    measure: Measure,
) -> Iterator[Labelled]:
    """Yield the effect in each group, for each comparison and target, labelled in that order."""
    spec = intervention.scenario.spec
    averaged = [_averaged_over(intervention, arms, kind, groups) for arms in comparisons]
    for same_rows in zip(*averaged):
        for (arms, group), target in product(zip(comparisons, same_rows), targets):
            conditions, request = intervention.conditions(kind != "ate" or arms.relative), target.request
            means = [intervention.mean(x, request, conditions, group) for x in (arms.treated, arms.control)]
            contrast = Contrast(means, scale=SCALES[scale])
            _check_scale(spec, target, scale, contrast)
            found = measure.of(contrast, not request.is_modelled(spec.margins[target.position]))
            label = *group.label, arms.label, *target.label[1:]
            yield label, found if scale == "difference" else exponentiated(found)


def read_mediator(intervention: Intervention, name: str) -> int:
    """Return the position of a mediator whose natural effects are defined."""
    spec = intervention.scenario.spec
    j, outcome = find_name(name, spec.responses), spec.responses[intervention.outcome]
    if j not in intervention.mediators:
        raise InputError(
            f"{name!r} does not lie between {intervention.column!r} and {outcome!r} in this model.",
            f"Write '{name} ~ {intervention.column} | {outcome} ~ {intervention.column} + {name}'.",
        )
    for k in set(ancestors(spec, [j])) & set(intervention.mediators):
        raise UnsupportedError(
            f"{spec.responses[k]!r} is affected by {intervention.column!r} and acts on {name!r}, so the "
            f"effect through {name!r} alone is not identified.",
            f"Take {spec.responses[k]!r} as the mediator.",
        )
    return j


def mediated_effects(
    intervention: Intervention,
    mediator: int,
    comparisons: Sequence[Arms],
    groups: Sequence[Group],
    measure: Measure,
) -> Iterator[Labelled]:
    """Yield the natural mediated and direct effects and their total, by group and comparison."""
    request = Request("mean")
    for group in _averaged_over(intervention, comparisons[0], "ate", groups):
        for arms in comparisons:
            conditions = intervention.conditions(sees_cause=arms.relative)
            means = [
                intervention.mean(arms[direct], request, conditions, group, {mediator: arms[indirect]})
                for direct, indirect in WORLDS
            ]
            found = {}
            for name, factors in PARTS.items():
                used, signs = zip(*((mean, factor) for mean, factor in zip(means, factors) if factor))
                found[name] = measure.of(Contrast(used, signs, is_product=name == "mediated"))
            # Where the model has no direct path, the total is the mediated effect, and a product too.
            if not (found["direct"].estimate.any() or found["direct"].se.any()):
                found["total"] = found["mediated"]
            yield from (((*group.label, arms.label, name), part) for name, part in found.items())
