"""Likelihood-ratio tests between nested models."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg, special

from copmodels import copulas
from copmodels.engine.newton import Status
from copmodels.engine.stages import Estimate, Fitter
from copmodels.errors import InputError, UnsupportedError
from copmodels.fitted.fit import Fit
from copmodels.fitted.specification import Specification
from copmodels.inference.hypotheses import TestResult, same_responses
from copmodels.predict.simulation import simulated
from copmodels.repetition import Repetition


def weighted_chi2_sf(x: float, weights: np.ndarray) -> float:
    """Return P(Σ weight · χ²₁ > x), as a mixture of chi-squares (Ruben 1962)."""
    if not weights.size or x <= 0:
        return float(x <= 1e-9)
    weights = np.maximum(weights, weights.max() / 300)
    least = weights.min()
    terms = 2 ** int(np.ceil(np.log2(64 + 40 * weights.max() / least + 2 * np.sum(weights / least - 1))))
    circle = np.exp(-2j * np.pi * np.arange(terms // 2 + 1) / terms)
    shares = np.fft.irfft(np.exp(-0.5 * sum(np.log(w / least - (w / least - 1) * circle) for w in weights)))
    return float(
        np.where(shares > 1e-14, shares, 0.0) @ special.chdtrc(len(weights) + 2 * np.arange(terms), x / least)
    )


def chi2_weights(directions: np.ndarray, actual: np.ndarray, naive: np.ndarray) -> np.ndarray:
    """Return the weights of a likelihood ratio's law, from the true covariance and the inverse curvature."""
    assumed, true = (directions @ matrix @ directions.T for matrix in (naive, actual))
    return np.linalg.eigvals(np.linalg.solve(assumed, true)).real


def restricted_spec(spec: Specification, formula: str | None, copula: Any) -> Specification:
    """Return the specification with some parts, or the copula, replaced."""
    if formula is None and copula is None:
        raise InputError("Say what to test: a restricted part such as 'theta ~ 1', or copula='independence'.")
    family = spec.family if copula is None else copulas.get(copula)
    parsed = spec.formula if formula is None else spec.formula.replace(formula)
    lost = {p.name for p in spec.family.parameters} - {p.name for p in family.parameters}
    return Specification(spec.sample.with_formula(parsed.without(lost)), spec.margins, family)


class Nesting:
    """How one specification restricts another.

    Attributes
    ----------
    directions : ndarray, shape (restrictions, coefficients)
        The combinations of the full model's standardised coefficients that the null fixes.
    changed : list of int
        The margins that the null restricts, and -1 if it restricts the copula.
    on_boundary : bool
        Whether the null lies on the edge of the full model.
    """

    def __init__(self, full: Specification, null: Specification) -> None:
        if full.responses != null.responses or list(map(repr, full.margins)) != list(map(repr, null.margins)):
            raise InputError(
                "The models are not nested: their margins, or the order of their responses, differ. Compare "
                "them with vuong_test or cm.compare."
            )
        kept = {e.label: p for e, p in zip(null.equations, null.likelihood.predictors)}
        limit = f"a {null.copula.name.removesuffix('_exchangeable')} copula"
        remaining = [p.name for p in full.copula.parameters if (p.below or p.above).lower() != limit]
        if null.copula.parameters and null.copula.name != full.copula.name:
            if not len(null.copula.parameters) == len(remaining) < len(full.copula.parameters):
                raise InputError(
                    f"The {null.copula.name} copula is not nested in the {full.copula.name} copula by "
                    "fixing parameters. Compare the two fits with vuong_test or cm.compare."
                )
            # The parameter that remains may go by another name.
            renamed = {name: kept.pop(p.name) for name, p in zip(remaining, null.copula.parameters)}
            kept |= renamed
        self.on_boundary = null.copula.name != full.copula.name and full.copula.independence_on_boundary
        self.changed, rows = [], [np.zeros((0, len(full.names)))]
        for equation, own, columns in zip(
            full.equations, full.likelihood.predictors, full.likelihood.columns
        ):
            fixed = _complement(own, kept.get(equation.label), equation.label)
            if len(fixed):
                rows.append(np.pad(fixed, ((0, 0), (columns.start, len(full.names) - columns.stop))))
                self.changed.append(-1 if equation.response is None else equation.response)
        self.directions = np.vstack(rows)
        if not self.changed:
            raise InputError("The restricted model is the same as the full one, so there is nothing to test.")


def _complement(full: Any, null: Any, label: str) -> np.ndarray:
    """Return the directions of a predictor's coefficients that a restricted predictor leaves out."""
    if null is None or not null.size:
        return np.eye(full.size)
    if null.basis is full.basis and null.offset is full.offset:
        return np.zeros((0, full.size))
    gap = (
        np.zeros(len(full.basis))
        + (0 if null.offset is None else null.offset)
        - (0 if full.offset is None else full.offset)
    )
    targets = np.column_stack([null.basis, gap])
    coefs = np.linalg.solve(
        full.basis.T @ full.basis + 1e-11 * len(gap) * np.eye(full.size), full.basis.T @ targets
    )
    if np.any(np.abs(targets - full.basis @ coefs).max(axis=0) > 1e-5 * (1 + np.abs(targets).max(axis=0))):
        raise InputError(
            f"The restricted model is not nested in the full one: its part for {label} has terms that the "
            "full model lacks. Call the test on the larger model, or use vuong_test."
        )
    return linalg.null_space(coefs[:, :-1].T).T


def _gain(nesting: Nesting, full: Fitter, fitter: Fitter) -> tuple[np.ndarray, Estimate]:
    """Return the statistic for a batch, given its full fit and a fitter of the null on the same data.

    Under two stages it adds up each restricted stage's own gain, with the earlier stages at their full fit.
    """
    fitted = full.estimate
    if full.settings.estimator == "fml":
        estimate = fitter.run()
        return 2 * (fitted.loglik - estimate.loglik).sum(axis=1), estimate
    changed = sorted(set(nesting.changed) - {-1})
    for j in changed:
        fitter.margin(j)
    if -1 in nesting.changed:
        fitter.copula(full.spans)
        changed.append(-1)
    return 2 * (fitted.loglik - fitter.estimate.loglik)[:, changed].sum(axis=1), fitter.estimate


def _asymptotic(full: Fit, null: Fit, nesting: Nesting, statistic: float) -> tuple[float, float, str]:
    directions = nesting.directions
    weights = np.ones(len(directions))
    # Under independence the margins' errors do not reach the copula's score, so only a sandwich matters.
    plain = not null.spec.copula.parameters and full.choice.kind == "nonrobust" and nesting.changed[0] == -1
    start = _embedded(full, null)
    # The law is that under the null, so it is evaluated at the null's estimate where that lies inside.
    if not plain and not np.isnan(start).any() and not full.estimate.smoothing.size:
        estimate = replace(full.estimate, coefs=start, hessians={}, flags=0 * full.estimate.flags)
        full = Fit(full.spec, estimate, full.settings, full.choice)
    if not plain and not full.estimate.flags.any():
        weights = chi2_weights(directions, full.standard_cov, full.equations.naive)
    law = "chi-square" if np.allclose(weights, 1, atol=1e-6) else "weighted chi-square"
    if full.estimate.smoothing.size:
        df = max(full.reference_df.sum() - null.reference_df.sum(), 1.0)
        return (
            float(special.chdtrc(df, statistic / weights.mean())),
            df,
            "chi-square on effective degrees of freedom; approximate",
        )
    pvalue = weighted_chi2_sf(statistic, weights)
    if nesting.on_boundary:
        pvalue = 0.5 * (pvalue + weighted_chi2_sf(statistic, np.sort(weights)[1:]))
        law = f"mixture of {law}s, since the null is on a boundary"
    return pvalue, len(weights), law


def lr_test(full: Fit, null: Fit, name: str, repetition: Repetition) -> TestResult:
    """Test a restricted fit against a full one; by parametric bootstrap if there are any replicates."""
    same_responses(full, null)
    if full.settings.estimator != null.settings.estimator:
        null = full.on(null.spec)
    nesting = Nesting(full.spec, null.spec)
    if any(full.spec.margins[j].is_likelihood is False for j in nesting.changed if j >= 0):
        raise UnsupportedError(
            "An empirical margin has no likelihood to compare. Use wald_test for its terms."
        )
    statistic = float(_gain(nesting, full.fitter, null.refit(null.spec.data))[0][0])
    statistic = statistic if statistic > 1e-6 else 0.0
    pvalue, df, method = _asymptotic(full, null, nesting, statistic)
    if not repetition.reps:
        return TestResult(name, statistic, pvalue, df, method)
    if full.choice.kind in ("cluster", "HAC"):
        raise UnsupportedError(
            "A parametric bootstrap draws independent rows, which clustered or serial data are not. Use "
            "reps=0, whose weighted chi-square allows for them."
        )
    full, null = full.unweighted, null.unweighted
    start = _embedded(full, null)

    def task(rng: np.random.Generator, count: int) -> np.ndarray:
        rows = []
        for batch in simulated(null, rng, count, frames=full.spec.is_recursive):
            fitter = full.refit(*batch, start=start)
            fitted = fitter.run()
            gain, restricted = _gain(nesting, fitter, null.refit(*batch))
            rows.append(np.column_stack([gain, np.maximum(fitted.status, restricted.status)]))
        return np.vstack(rows)

    gains, status = repetition.run(task, full.spec.footprint, "Likelihood-ratio test").T
    failed, boundary = status > Status.BOUNDARY, int(np.sum(status == Status.BOUNDARY))
    draws = np.where(failed, np.inf, np.maximum(gains, 0.0))
    method = (
        f"parametric bootstrap of {len(draws)} replicates; {boundary} ended on a boundary, and "
        f"{failed.sum()} did not converge and count as exceedances"
    )
    pvalue = (1 + np.sum(draws >= statistic)) / (1 + len(draws))
    return TestResult(name, statistic, float(pvalue), df, method, draws, int(failed.sum()), boundary)


def _embedded(full: Fit, null: Fit) -> np.ndarray:
    """Return the null's estimate in the full model's coordinates; NaN where it has no place inside."""
    start = np.full_like(full.estimate.coefs, np.nan)
    known = {
        equation.label: i for i, equation in enumerate(null.spec.equations) if not null.estimate.flags[0, i]
    }
    for equation, own, columns in zip(
        full.spec.equations, full.spec.likelihood.predictors, full.spec.likelihood.columns
    ):
        if equation.label in known and (
            equation.response is not None or full.spec.copula.name == null.spec.copula.name
        ):
            i, theirs = known[equation.label], null.spec.likelihood
            start[:, columns] = own.closest(
                theirs.predictors[i].at(null.estimate.coefs[:, theirs.columns[i]])
            )
    return start
