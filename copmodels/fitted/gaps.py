"""Refusing the models that cannot be fitted to rows which lack some responses."""

from copmodels.errors import DataError, UnsupportedError
from copmodels.fitted.specification import Specification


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
