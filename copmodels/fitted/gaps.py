"""Refusing the models that cannot be fitted to rows which lack some responses."""

import numpy as np

from copmodels.errors import DataError, UnsupportedError
from copmodels.fitted.specification import Specification

# With so many zeros to be expected, it is no chance that there are none.
EXPECTED_ZEROS = 7


def _refuse_truncated_counts(spec: Specification) -> None:
    """Refuse a count whose zeros are the unselected rows, under a margin that expects more of them."""
    for j in spec.selections:
        margin, y = spec.margins[j], spec.coded[j].outcome.where_seen().values
        if margin.name not in ("poisson", "negbin") or y.min() == 0:
            continue
        # A Poisson count has a zero for every so many ones as its mean, and a negative binomial more.
        if np.sum(y == 1) > EXPECTED_ZEROS * y.mean():
            raise DataError(
                f"{spec.responses[j]!r} is never 0 in the selected rows, unlike a {margin.name} count.",
                f"Use the margin 'zero_truncated_{margin.name}' or, in place of selected(), a hurdle one.",
            )


def require_estimable(spec: Specification) -> None:
    """Refuse a model that the rows which have each response do not determine, or that has no likelihood."""
    data, likelihood = spec.data, spec.likelihood
    if not data.has_gaps:
        return
    if likelihood.ranked:
        raise UnsupportedError(
            "The ald and empirical margins have no likelihood, which rows that lack a response need.",
            "Use cm.copreg with a margin such as 'spline', and read its quantiles from predict().",
        )
    _refuse_truncated_counts(spec)
    intervals = [not component.is_point(data) for component in likelihood.margins]
    for seen in (pattern.seen for pattern in data.patterns(range(len(intervals))) if likelihood.is_joined):
        if len(seen) > 2 and sum(intervals[j] for j in seen) > spec.copula.most_intervals:
            raise UnsupportedError(
                f"Where rows lack responses, the {spec.copula.name} copula joins at most "
                f"{spec.copula.most_intervals} that are discrete or censored: more have no exact likelihood.",
                "Model fewer of them together.",
            )
    for equation in spec.equations:
        rows = likelihood.components[equation.position].informed(data)[0]
        owner = [*map(repr, spec.responses), "two responses"][equation.position]
        where = f" in the part for {equation.label!r}, among the rows that have {owner},"
        if rows.sum() <= len(equation.keys) - sum(len(s.penalty) for s in equation.design.smooths):
            raise DataError(
                f"Only {rows.sum()} rows have {owner}, too few for the part {equation.label!r}. Remove "
                "terms, or use more rows."
            )
        equation.design.require_rank_on(rows, where)
    for i, j in spec.copula.edges:
        if not (data.seen_count([i, j]) == 2).any():
            raise DataError(
                f"No row has both {spec.responses[i]!r} and {spec.responses[j]!r}, so their dependence "
                "cannot be estimated. For the outcomes of two regimes, write switching(y, d)."
            )
