"""Average treatment effects, and their parts that do and do not pass through a mediator."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from copmodels.arguments import as_list, require_order
from copmodels.errors import DataError, InputError, UnsupportedError
from copmodels.fitted.families import find_name
from copmodels.fitted.specification import Specification, variables_of
from copmodels.fitted.uncertainty import Interval
from copmodels.margins.ranked import AsymmetricLaplace
from copmodels.predict.averages import SCALES, Contrast, Group, Labelled, Measure, exponentiated
from copmodels.predict.given import column_named, with_settings
from copmodels.predict.potential import Intervention
from copmodels.predict.prediction import Levels, Request, Target, read_targets
from copmodels.predict.probability import ancestors
from copmodels.predict.profiles import is_continuous
from copmodels.predict.scenario import Scenario
from copmodels.sizes import require_within

KINDS = {
    "ate": "Average treatment effect",
    "att": "Average treatment effect on the treated",
    "atu": "Average treatment effect on the untreated",
}
# The factors of the mean outcomes under (treatment, treatment as the mediator sees it), in this order. Each
# part is the mean of its two versions, so that they add up to the total (Imai, Keele and Tingley 2010).
WORLDS = ((1, 1), (1, 0), (0, 1), (0, 0))
PARTS = {"mediated": (0.5, -0.5, 0.5, -0.5), "direct": (0.5, 0.5, -0.5, -0.5), "total": (1.0, 0.0, 0.0, -1.0)}


class Arms(NamedTuple):
    """The values of a treatment that are compared. Without `names`, they are each row's own and one more."""

    control: object
    treated: object
    names: tuple[str, ...] = ()

    @property
    def relative(self) -> bool:
        return not self.names

    @property
    def label(self) -> str:
        return " - ".join(self.names) or "+1"


def read_intervention(scenario: Scenario, treatment: str, on: str | None) -> Intervention:
    """Return the intervention that a user names. By default, its outcome is the last that it reaches."""
    spec = scenario.spec
    column, cause = column_named(spec, treatment)
    reached = [] if column is None else Intervention(scenario, column, cause, 0).reached
    ends = [j for j in reached if j not in ancestors(spec, reached)]
    if on is None and len(ends) > 1:
        raise InputError(
            f"{treatment!r} acts on {' and '.join(repr(spec.responses[j]) for j in ends)}.",
            "Name one with on=.",
        )
    outcome = find_name(on, spec.responses) if on is not None else next(iter(ends), None)
    if column is None or outcome is None or outcome not in reached:
        raise InputError(
            f"{treatment!r} is in no equation that leads to {repr(on) if on else 'a response'}, so the model "
            "gives it no effect.",
            "Add it to the outcome's equation.",
        )
    return Intervention(scenario, column, cause, outcome)


def read_arms(intervention: Intervention, values: Sequence[object] | None) -> list[Arms]:
    """Return the comparisons of a treatment: a user's, each level with the first, or one more unit."""
    scenario, name = intervention.scenario, intervention.column
    if values is not None:
        require_order(values, "values")
        if len(pair := as_list(values)) != 2 or any(np.ndim(value) or pd.isna(value) for value in pair):
            raise InputError("values holds the control's value and then the treated's, as in values=(0, 1).")
        control, treated = (with_settings(scenario, {name: value})[0].overrides[name] for value in pair)
        return [Arms(control, treated, (str(pair[1]), str(pair[0])))]
    column = scenario.spec.frame[name]
    if is_continuous(scenario.spec, name) and not _is_ordinal(intervention):
        own = scenario.columns([name])[name].to_numpy()
        return [Arms(own, own + 1)]
    first, *others = column.drop_duplicates().sort_values().tolist()
    require_within("categories", len(others), remedy="Name two of its values, with values=.")
    return [Arms(first, level, (str(level), str(first))) for level in others]


def _is_ordinal(intervention: Intervention) -> bool:
    return intervention.cause is not None and intervention.scenario.spec.margins[intervention.cause].ordered


def read_outcomes(spec: Specification, j: int, which: str | None, q: Levels) -> list[Target]:
    """Return what an effect is on: by default the mean, unless the margin models only a quantile."""
    if which is None and q is None and not isinstance(spec.margins[j], AsymmetricLaplace):
        which = "mean"
    targets = read_targets(spec, which, q, [j])
    return [target._replace(request=target.request.under(spec.margins[j])) for target in targets]


def subject(spec: Specification, target: Target) -> str:
    """Say what of the outcome an effect is on."""
    words = {"linear": "linear predictor", "observed": "observed mean"}
    return (
        f"the {words.get(str(target.request.kind), target.request.kind)} of {spec.responses[target.position]}"
    )


def complete_rows(intervention: Intervention, comparisons: Sequence[Arms], kind: str) -> np.ndarray:
    """Tell which rows have the columns that an effect needs."""
    scenario, is_own = intervention.scenario, kind != "ate" or comparisons[0].relative
    spec, seen = scenario.spec, [intervention.outcome, *intervention.conditions(is_own).responses]
    equations = [equation for j in (*seen, *intervention.mediators) for equation in spec.of_response(j)]
    drawn = {intervention.column, *(spec.sample.outcomes[j].column for j in intervention.mediators)}
    equations += spec.dependence if len(seen) > 1 or intervention.mediators else []
    names = [name for name in variables_of(equations) if name not in drawn] + [intervention.column] * is_own
    return scenario.columns(names).notna().all(axis=1).to_numpy()


def _among(intervention: Intervention, arms: Arms, kind: str) -> np.ndarray:
    """Tell which rows an effect is averaged over."""
    scenario, name = intervention.scenario, intervention.column
    if kind == "ate":
        return np.ones(scenario.size, bool)
    own = np.asarray(scenario.columns([name])[name], object)
    found = own == np.asarray(arms.treated if kind == "att" else arms.control, object)
    if arms.relative or not found.any():
        raise UnsupportedError(
            f"kind={kind!r} averages over the rows that have one level of {name!r}, and there are none here.",
            "Use kind='ate', or a treatment with a few levels.",
        )
    return found


def _check_scale(spec: Specification, target: Target, scale: str, contrast: Contrast) -> None:
    name = spec.responses[target.position]
    if scale == "odds_ratio" and target.request.bounds(spec.coded[target.position]) != (0, 1):
        raise UnsupportedError(
            f"An odds ratio compares probabilities, and {name!r} is not binary.",
            "Use scale='difference' or 'ratio', or which='probabilities' for its categories.",
        )
    if scale == "ratio" and any(mean.line.value <= 0 for mean in contrast.means):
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
    for group in groups:
        for arms in comparisons:
            rows = group.among(_among(intervention, arms, kind))
            conditions = intervention.conditions(sees_cause=kind != "ate" or arms.relative)
            for target in targets:
                label, request = (*group.label, arms.label, *target.label[1:]), target.request
                if not len(rows.rows):
                    yield label, Interval(*np.full((len(Interval._fields), 1), np.nan))
                    continue
                means = [
                    intervention.mean(x, request, conditions, rows) for x in (arms.treated, arms.control)
                ]
                contrast = Contrast(means, scale=SCALES[scale])
                _check_scale(spec, target, scale, contrast)
                found = measure.of(contrast, not request.is_modelled(spec.margins[target.position]))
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
    for group in groups:
        for arms in comparisons:
            conditions = intervention.conditions(sees_cause=arms.relative)
            means = [
                intervention.mean(arms[direct], request, conditions, group, {mediator: arms[indirect]})
                for direct, indirect in WORLDS
            ]
            for name, factors in PARTS.items():
                used, signs = zip(*((mean, factor) for mean, factor in zip(means, factors) if factor))
                contrast = Contrast(used, signs, is_product=name == "mediated")
                yield (*group.label, arms.label, name), measure.of(contrast)
