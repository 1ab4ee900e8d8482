"""Refusing the models whose copula the groups of their rows cannot determine."""

import numpy as np

from copmodels.engine.groups.panel import Panel
from copmodels.engine.groups.structures import Autoregression, GroupStructure, Waves
from copmodels.engine.weights import Frequencies
from copmodels.errors import DataError, UnsupportedError
from copmodels.fitted.grouping import Grouping
from copmodels.fitted.specification import Specification
from copmodels.formula.limits import quoted, quoted_list

# A pairwise likelihood takes some microseconds for each pair, at every step of a fit.
MOST_PAIRS = 30_000_000
# Groups that a correlation of two waves must rest on.
FEWEST_SHARED = 4
# Series are long if they have this many times as many rows each as there are series.
LONG = 10
CLUSTERED = "copula='independence' fits the margin alone, with errors that allow for the groups."


def _require_weights_by_group(spec: Specification, grouping: Grouping) -> None:
    if isinstance(spec.weights, Frequencies):
        raise UnsupportedError(
            "freq_weights count independent rows, which the rows of a group are not.",
            "Repeat the groups under new labels, or give survey weights as sample_weights.",
        )
    if spec.likelihood.is_joined and grouping.panel.varies_within(spec.weights.per_row):
        raise DataError(
            f"sample_weights differ within a {grouping.name}, and a copula weighs whole groups.",
            f"Give each group one weight. Otherwise, {CLUSTERED}",
        )


def _require_dependence_by_group(spec: Specification, grouping: Grouping) -> None:
    for equation in spec.dependence:
        design = equation.design
        values = [array for array in (design.matrix, design.offset) if array is not None]
        if not design.is_constant and any(map(grouping.panel.varies_within, values)):
            names = [n for n in design.variables if grouping.panel.varies_within(spec.sample.columns[n])]
            raise DataError(
                f"{quoted_list(names or [design.side.text])}, in the part for {equation.parameter.stem!r}, "
                "varies inside a group, and a group has one copula.",
                "Use a value that a group's rows share, such as their mean or the first.",
            )


def _refuse_own_past(spec: Specification) -> None:
    (outcome,) = spec.sample.outcomes
    lags = [
        lag for code in spec.formula.expressions for lag in code.lags.values() if lag.name in spec.covariates
    ]
    if own := [lag.name for lag in lags if lag.root in outcome.variables]:
        raise UnsupportedError(
            f"{quoted(own[0])} is an earlier row's response, which the copula ties to this row's error, so "
            "its coefficient would be biased.",
            f"Drop it, and let copula='gaussian_ar1' describe the persistence. Otherwise, {CLUSTERED}",
        )


def _require_shared_waves(structure: Waves, grouping: Grouping) -> None:
    panel, names = structure.panel, structure.members
    remedy = f"Use copula='{structure.copula.name}_ar1' or '{structure.copula.name}_exchangeable'."
    if len(panel.sizes) <= len(names) + 1:
        raise DataError(
            f"{len(panel.sizes)} groups are too few for a correlation for each pair of {len(names)} waves.",
            remedy,
        )
    has = np.zeros((len(panel.sizes), len(names)))
    has[panel.groups, panel.waves] = 1.0
    shared = has.T @ has
    first, second = min(structure.copula.edges, key=lambda pair: shared[pair])
    if shared[first, second] < FEWEST_SHARED:
        raise DataError(
            f"{shared[first, second]:g} groups have both {quoted(names[first])} and {quoted(names[second])} "
            f"of {grouping.columns['time']}, too few for a correlation of their own.",
            remedy,
        )


def _has_group_effects(spec: Specification, panel: Panel) -> bool:
    """Tell whether the location can give every group a level of its own."""
    location = spec.likelihood.margins[0].predictors[0]
    if location.size + spec.margins[0].ordered < len(panel.sizes):
        return False
    levels = np.cos(panel.groups)
    design = np.column_stack([location.dense(), np.ones(location.nobs)])
    return bool(np.allclose(design @ np.linalg.lstsq(design, levels)[0], levels, 0, 1e-6))


def _require_groups(spec: Specification, structure: GroupStructure, grouping: Grouping) -> None:
    panel, copula = structure.panel, structure.copula
    joined = int(np.sum(panel.sizes > 1))
    if not joined:
        raise DataError(
            f"Every {grouping.name} has a single row, so there is nothing for a copula to join.",
            "within= names the column that the rows of a group share. The data must be in long form.",
        )
    if joined == 1 and not structure.is_serial:
        raise UnsupportedError(
            f"Only one group has several rows, and what the {copula.name} copula makes all of a group's rows "
            "share cannot then be told from the margin.",
            "For a single series, give time= and copula='gaussian_ar1'.",
        )
    if isinstance(structure, Waves):
        _require_shared_waves(structure, grouping)
    # Effects bias an AR(1) by about one over a group's length (Nickell 1981), which few long series can bear.
    can_bear = isinstance(structure, Autoregression) and panel.sizes.mean() >= LONG * len(panel.sizes)
    if not (can_bear or panel.is_series) and _has_group_effects(spec, panel):
        raise UnsupportedError(
            f"The formula gives each {grouping.name} a level of its own, which takes up the dependence that "
            f"the {copula.name} copula is to measure.",
            f"Drop that term. To keep it, {CLUSTERED}",
        )
    if spec.is_pairwise and (pairs := structure.pair_count) > MOST_PAIRS:
        raise UnsupportedError(
            f"The pairwise likelihood of these groups has {pairs:,} pairs, and the limit is {MOST_PAIRS:,}.",
            f"copula='gaussian_ar1' pairs only neighbours in time, and {CLUSTERED}",
        )


def require_joinable(spec: Specification) -> None:
    """Refuse a model of grouped rows that has no likelihood, or that would mislead."""
    if spec.grouping is None or spec.within is None:
        return
    _require_weights_by_group(spec, spec.grouping)
    if not spec.likelihood.is_joined:
        return
    if spec.data.delayed:
        raise UnsupportedError(
            "With delayed entry, a group's likelihood depends on the members who never entered.", CLUSTERED
        )
    _refuse_own_past(spec)
    _require_dependence_by_group(spec, spec.grouping)
    _require_groups(spec, spec.within, spec.grouping)
