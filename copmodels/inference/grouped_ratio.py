"""Likelihood-ratio tests of models with random effects, or with more fixed ones than a matrix can hold."""

from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy import special

from copmodels.engine.covariance import ModelBased
from copmodels.errors import InputError, UnsupportedError
from copmodels.fitted.estimands import Linear
from copmodels.fitted.fit import Fit
from copmodels.fitted.grouped_fit import SMALL_LEVELS, MixedFit
from copmodels.fitted.keys import Kind
from copmodels.fitted.specification import Specification
from copmodels.fitted.uncertainty import Delta
from copmodels.formula.limits import MAX_COLUMNS
from copmodels.inference.hypotheses import TestResult, by_replicates
from copmodels.inference.nesting import held_parameters
from copmodels.inference.variances import components_of
from copmodels.predict.simulation import simulated
from copmodels.repetition import Repetition


def is_grouped(full: Fit, null: Fit) -> bool:
    """Tell whether two fits need the test of this module."""
    is_wide = not full.equations.is_written_out and len(full.coefs) > MAX_COLUMNS
    return is_wide or bool(full.spec.random or null.spec.random)


def _fixed_terms(spec: Specification) -> set[tuple[str, str]]:
    return {(e.label, term) for e in spec.equations for term in (*e.design.terms, *e.design.side.offsets)}


def _covariances(spec: Specification) -> set[frozenset[str]]:
    """Return the named effects that have a variance, and the pairs of them that have a covariance."""
    components = components_of(spec) if spec.random else []
    pairs = [pair for pair in combinations(components, 2) if pair[0].sources[0] == pair[1].sources[0]]
    return {frozenset(one.name for one in members) for members in [*zip(components), *pairs]}


def _main_effects(spec: Specification) -> set[tuple[str, str]]:
    """Return the lines and curves that a model's smooths hold."""
    return {
        (key.equation.label, term)
        for key in spec.smooths
        for axis in key.smooth.axes
        for term in (axis, f"s({axis})")
        if key.smooth.name.endswith(f"({', '.join(key.smooth.axes)})")
    }


def _held(full: Specification, null: Specification) -> list[float] | None:
    """Return where parameters are held to give the restricted model's families, or None if that cannot be."""
    steps = [held_parameters(*margins) for margins in zip(full.margins, null.margins)]
    steps += [held_parameters(full.copula, null.copula)] if null.likelihood.is_joined else []
    return None if None in steps else [value for step in steps for value in (step or {}).values()]


def _require_nested(full: Specification, null: Specification) -> None:
    offsets = [
        {(e.label, code) for e in spec.equations for code in e.design.side.offsets} for spec in (full, null)
    ]
    larger, smaller = (_fixed_terms(spec) | _covariances(spec) for spec in (full, null))
    is_within = smaller != larger and smaller <= larger | _main_effects(full)
    if not (is_within and offsets[0] == offsets[1] and _held(full, null) is not None):
        raise InputError(
            "With random effects or very many levels, the restricted model must be this one with some terms "
            "left out, or a simpler margin or copula. Its other terms must be written alike.",
            "Call the test on the larger model, or compare the two by their AIC.",
        )


def _judged(full: Fit, null: Specification) -> slice:
    """Return the components whose log-likelihoods make the ratio: in two stages, the one that changed."""
    spec = full.spec
    if full.equations.is_maximum or not spec.likelihood.is_joined:
        return slice(None)
    lost = {label for label, _ in _fixed_terms(spec) - _fixed_terms(null)}
    first, *others = {equation.position for equation in spec.equations if equation.label in lost}
    if others or (first == len(spec.responses) and null.likelihood.is_joined):
        raise UnsupportedError(
            "With so many levels, a likelihood ratio of two stages tests one margin, or independence.",
            "Use wald_test or wald_test_terms, or fit with estimator='fml'.",
        )
    return slice(first, first + 1)


def _by_maximum(fit: Fit, like: Fit) -> Fit:
    """Return a model fitted by maximum likelihood, since restricted likelihoods do not compare."""
    if not fit.spec.random and fit.estimator.tag == like.estimator.tag:
        return fit
    return Fit.of(
        fit.spec, replace(like.settings, optimiser=replace(like.settings.optimiser, restricted=False))
    )


def _asymptotic(full: Fit, null: Specification, statistic: float, df: float) -> tuple[float, str]:
    """Return a ratio's p-value, and the name of its law."""
    spec = full.spec
    lost = _covariances(spec) - _covariances(null)
    is_edge = spec.copula.independence_on_boundary and spec.likelihood.is_joined > null.likelihood.is_joined
    is_edge |= bool(np.isinf(_held(spec, null) or []).any())
    if is_edge or any(len(members) == 1 for members in lost):
        fewer = special.chdtrc(df - 1, statistic) if df > 1 else float(statistic == 0)
        law = "chi-square, in an even mixture with one df fewer, since the null is on a boundary"
        return 0.5 * (special.chdtrc(df, statistic) + fewer), law
    kept = set(null.names)
    tested = [i for i, key in enumerate(spec.keys) if key.kind is not Kind.RANDOM and key.name not in kept]
    if lost or not tested or (full.covariance.assumes_model and not spec.random):
        return special.chdtrc(df, statistic), "chi-square"
    tangent = Linear.of_rows(spec.coordinates.transform[tested]).tangent(full.coefs)
    left = full.delta.wald(tangent).denominator
    if not full.covariance.assumes_model:
        modelled = Delta(full.coefs, full.errors_under(ModelBased())).covariance(tangent)
        weight = np.trace(np.linalg.solve(modelled, full.delta.covariance(tangent))) / len(tested)
        scaled = statistic / weight
        pvalue = special.fdtrc(df, left, scaled / df) if left < np.inf else special.chdtrc(df, scaled)
        return pvalue, f"chi-square, scaled by {weight:.3g} for the sandwich"
    if not left < np.inf:
        return special.chdtrc(df, statistic), "chi-square"
    # That is the ratio's exact law in a regression of the groups' means, on the terms that vary among them.
    equation = [
        i
        for i, key in enumerate(spec.keys)
        if key.equation == spec.keys[tested[0]].equation and key.is_readable
    ]
    between = max(np.minimum(left / full.estimates.df[equation], 1.0).sum(), df)
    ratio = np.expm1(statistic / (left + between)) * left / df
    return special.fdtrc(df, left, ratio), f"as an F on {round(left, 1):,g} df"


def grouped_lr_test(full: Fit, null: Fit, name: str, repetition: Repetition) -> TestResult:
    """Test a restricted fit against a full one; by parametric bootstrap if there are any replicates."""
    _require_nested(full.spec, null.spec)
    judged = _judged(full, null.spec)
    if any(isinstance(fit, MixedFit) and fit.equations.misintegrated for fit in (full, null)):
        raise UnsupportedError(f"There is no likelihood to compare: {SMALL_LEVELS}.")
    if repetition.reps and not full.covariance.assumes_model:
        raise UnsupportedError(
            "A parametric bootstrap rests on the model, which this fit's errors do not.",
            "Use reps=0, or fit with cov_type='nonrobust'.",
        )
    free, restricted = _by_maximum(full, full), _by_maximum(null, full)
    if not (free.converged and restricted.converged):
        raise InputError("One of the two models did not converge.")
    # The effects of many levels use up rows, as any coefficients do.
    dispersed = [
        m.predictors[0].free
        for m in full.spec.likelihood.margins
        if m.margin.has_shape and not full.spec.random
    ]
    statistic = max(2 * (free.logliks - restricted.logliks)[judged].sum(), 0.0)
    df = max(round(free.reference_df.sum() - restricted.reference_df.sum(), 6), 1.0)
    scaled = statistic * (1 - (max(dispersed) - df / 2) / full.spec.count if dispersed else 1.0)
    pvalue, law = _asymptotic(full, null.spec, scaled, df)
    test = TestResult(name, statistic, float(pvalue), df, law)
    if not repetition.reps:
        return test
    free, restricted = free.unweighted, restricted.unweighted

    def task(rng: np.random.Generator, count: int) -> np.ndarray:
        rows = []
        for batch in simulated(restricted, rng, count, frames=full.spec.is_recursive):
            one, two = (fit.refit(*batch).estimate for fit in (free, restricted))
            rows.append(
                np.column_stack(
                    [2 * (one.loglik - two.loglik)[:, judged].sum(axis=1), np.maximum(one.status, two.status)]
                )
            )
        return np.vstack(rows)

    gains, status = repetition.run(task, full.spec.footprint, "Likelihood-ratio test").T
    return by_replicates(test, gains, status)
