"""Refusing the random effects that a model cannot take, or that its rows cannot tell from something else."""

from itertools import combinations

import numpy as np
from scipy import linalg

from copmodels.engine.covariance import Clustered, Covariance
from copmodels.engine.layout import groupings_of
from copmodels.engine.weights import group_totals
from copmodels.errors import DataError, UnsupportedError
from copmodels.fitted.equations import Equation, RandomKey
from copmodels.fitted.keys import Role
from copmodels.fitted.specification import Specification
from copmodels.formula.limits import quoted

# The most effects of one level, and of all levels of the groupings other than the largest.
MOST_EFFECTS, MOST_MINOR_EFFECTS = 10, 5_000
CLUSTER = "Drop re(), and allow for the groups with fit(cov_type='cluster', cov_kwds={'groups': ...})."


def _lies_within(inner: np.ndarray, outer: np.ndarray) -> bool:
    """Tell whether each level of one grouping has a single level of another."""
    owners = np.zeros(inner.max() + 1, outer.dtype)
    owners[inner] = outer
    return np.array_equal(owners[inner], outer)


def holding_groups(spec: Specification) -> np.ndarray | None:
    """Return the rows' levels of a grouping within which all others lie, if there is one."""
    every = [spec.used(key.block.codes) for key in spec.random]
    widest = min(every, key=np.max)
    return widest if all(_lies_within(codes, widest) for codes in every) else None


def require_whole_groups(spec: Specification, covariance: Covariance) -> None:
    """Refuse errors that take the rows of one group for independent."""
    if covariance.assumes_model:
        return
    name = spec.random[0].block.grouping
    if type(covariance) is not Clustered:
        raise UnsupportedError(
            f"The rows of a group share their random effects, which the covariance {covariance.title!r} does "
            "not allow for.",
            f"For errors that are robust, use cov_type='cluster' with cov_kwds={{'groups': {name!r}}}.",
        )
    for key in (
        key for key in spec.random if not _lies_within(spec.used(key.block.codes), covariance.groups)
    ):
        raise UnsupportedError(
            f"Some levels of {quoted(key.block.name)} lie in several clusters, which ties those together.",
            "Cluster by groups that hold whole levels, or use the model's own errors.",
        )


def _require_kind_of_model(spec: Specification) -> None:
    reasons = {
        "within= already joins the rows of each group": spec.grouping is not None,
        "a quantile or an empirical margin has no likelihood to integrate": any(
            m.ranked for m in spec.margins
        ),
        "sampling weights would bias their variance": not spec.weights.is_likelihood,
        "a pairwise likelihood cannot be integrated over them": spec.is_pairwise,
        "a vine is fitted pair by pair": spec.copula.is_layered,
        "entering late tells of a group's effect": bool(spec.data.delayed),
    }
    for reason in (reason for reason, holds in reasons.items() if holds):
        remedy = "Drop one of the two." if spec.grouping is not None else CLUSTER
        raise UnsupportedError(f"This model cannot have random effects: {reason}.", remedy)


def _require_distinct(spec: Specification, equation: Equation, key: RandomKey) -> None:
    """Refuse effects that the rows' own errors, or fixed effects, would repeat."""
    block, name = key.block, quoted(key.name)
    columns = {outcome.column for outcome in spec.sample.outcomes}
    for column in columns.intersection([*block.variables, *block.design.variables]):
        raise UnsupportedError(
            f"{name} reads the response {quoted(column)}. Random effects take only covariates."
        )
    if block.count == spec.count and block.design.has_intercept:
        margin = spec.margins[equation.position] if equation.role is Role.LOCATION else None
        if margin is None or margin.has_shape or margin.ordered or margin.support.high == 1:
            raise DataError(
                f"{name} has a level for every row, so its effects cannot be told from the rows' own errors.",
                "Name a column that groups the rows.",
            )
    if equation.role is Role.LOCATION and block.count < len(block.codes) and block.design.has_intercept:
        y = spec.sample.outcomes[equation.position].values
        if not np.isnan(y).any() and _lies_within(block.codes, y):
            raise DataError(
                f"{quoted(equation.label)} never varies within a level of {name}.",
                "Fit one row for each group, without re().",
            )
    design = equation.design
    plain = [j for j, own in enumerate(equation.keys[: len(design.names)]) if own.is_readable]
    if block.count > len(plain) + 1:
        return
    fixed = linalg.orth(np.column_stack([design.basis[:, : len(plain)], np.ones(len(block.codes))]))
    for values in block.design.basis.T:
        if (group_totals(fixed * values[:, None], block.codes) ** 2).sum() > (1 - 1e-8) * len(values):
            raise DataError(
                f"The other terms already fit each level of {name}, which leaves no variance to measure.",
                "Keep either the fixed effects or the random ones.",
            )


def _with_bar(key: RandomKey) -> str:
    """Return a term in lme4's spelling, which shows whether it has an intercept."""
    design = key.block.design
    terms = [str(int(design.has_intercept)), *(term for term in design.terms if term != "Intercept")]
    return quoted(f"({' + '.join(terms)} | {key.block.grouping})")


def _require_different(first: RandomKey, second: RandomKey) -> None:
    one, two = first.block, second.block
    if one.count == two.count and _lies_within(one.codes, two.codes):
        overlap = np.linalg.svd(one.design.basis.T @ two.design.basis / len(one.codes), compute_uv=False)
        if overlap[0] > 1 - 1e-9:
            terms = f"{_with_bar(first)} and {_with_bar(second)}"
            raise DataError(
                f"The random effects {terms} of {first.label} give the same groups the same effect.",
                "Remove one: (x | g) has an intercept of its own, and (0 + x | g) has none. A factor's "
                "levels add up to an intercept, so for (f || g) write (f | g), or code f as 0 and 1.",
            )


def require_mixable(spec: Specification) -> None:
    """Raise unless a model's random effects can be estimated."""
    _require_kind_of_model(spec)
    for equation in spec.equations:
        for key in equation.random:
            _require_distinct(spec, equation, key)
        for pair in combinations(equation.random, 2):
            _require_different(*pair)
    likelihood = spec.likelihood
    stages = [likelihood.predictors] if likelihood.is_joined else [m.predictors for m in likelihood.margins]
    for leading, *minors in filter(None, map(groupings_of, stages)):
        if leading.dim > MOST_EFFECTS:
            raise DataError(f"Each level has {leading.dim} random effects; the limit is {MOST_EFFECTS}.")
        if (count := sum(minor.columns.size for minor in minors)) > MOST_MINOR_EFFECTS:
            raise DataError(
                f"Beside the grouping with most levels, the others have {count:,} random effects; the limit "
                f"is {MOST_MINOR_EFFECTS:,}.",
                "Merge their rare levels, or drop one.",
            )
