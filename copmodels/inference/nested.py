"""Likelihood-ratio tests between nested models."""

from dataclasses import replace

import numpy as np
from scipy import special

from copmodels import copulas
from copmodels.copulas import Copula
from copmodels.engine.covariance import ModelBased
from copmodels.engine.dispersion import allowances
from copmodels.engine.endings import Status
from copmodels.engine.fitter import Estimate, Fitter
from copmodels.engine.likelihood import Snapshot
from copmodels.engine.matrices import quadratic_forms
from copmodels.errors import InputError, UnsupportedError
from copmodels.fitted.families import CopulaLike
from copmodels.fitted.fit import Fit
from copmodels.fitted.grouped_errors import has_own_errors
from copmodels.fitted.growth import with_growth
from copmodels.fitted.profiles import free_margins, freedom_factor, profiled_coefficients
from copmodels.fitted.selection import joining
from copmodels.fitted.specification import Specification
from copmodels.formula import Environment, Formula
from copmodels.inference.grouped_ratio import grouped_lr_test, is_grouped
from copmodels.inference.hypotheses import (
    TestResult,
    by_replicates,
    same_responses,
    usable_refits,
)
from copmodels.inference.nesting import Nesting, on_knots_of_surfaces
from copmodels.predict.simulation import simulated
from copmodels.repetition import Repetition

# A statistic under this is only the rounding of two searches for the same maximum.
ROUNDING_GAIN = 1e-6


def weighted_chi2_sf(x: float, weights: np.ndarray) -> float:
    """Return P(Σ weight · χ²₁ > x), as a mixture of chi-squares (Ruben 1962)."""
    if not weights.size or x <= 0:
        return float(x <= 1e-9)
    if np.isnan(weights).any():
        return np.nan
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
    if not np.isfinite([assumed, true]).all():
        return np.full(len(directions), np.nan)
    return np.linalg.eigvals(np.linalg.solve(assumed, true)).real


def ratio_pvalue(
    fit: Fit, statistic: float, directions: np.ndarray, weights: np.ndarray, on_boundary: bool = False
) -> tuple[float, str]:
    """Return the p-value of a ratio that restricts a fit's `directions`, and the name of its law."""
    law = "chi-square" if np.allclose(weights, 1, atol=1e-6) else "weighted chi-square"
    pvalue = weighted_chi2_sf(statistic, weights)
    if fit.errors.is_sandwich:
        # The weights are estimated, which costs what it costs a Wald test that is as significant.
        scaled = special.chdtri(len(weights), pvalue) if pvalue > 1e-12 else statistic / weights.mean()
        test = fit.delta.joint_law(directions, scaled)
        if np.isnan(test.pvalue):
            reason = f"the {fit.covariance.unit}s are too few to measure what is tested"
            return np.nan, f"no p-value: {reason}; cov_type='nonrobust' gives one that assumes the model"
        pvalue, law = test.pvalue, f"{law}, as an F on {round(test.denominator, 1):,g} df"
    if not on_boundary:
        return pvalue, law
    pvalue = 0.5 * (pvalue + weighted_chi2_sf(statistic, np.sort(weights)[1:]))
    return pvalue, f"{law}, in an even mixture with one df fewer, since the null is on a boundary"


def _names_in(family: Copula, formula: Formula) -> set[str]:
    """Return the names by which a formula may give parts to a copula's parameters."""
    copula = joining(family, formula) if len(formula.responses) > 1 else family
    return {name for parameter in copula.parameters for name in (parameter.name, parameter.stem)}


def restricted_spec(
    spec: Specification,
    formula: str | None,
    copula: CopulaLike | None,
    environment: Environment | None = None,
) -> Specification:
    """Return the specification with some parts, or the copula, replaced."""
    if formula is None and copula is None:
        raise InputError("Say what to test: a restricted part such as 'theta ~ 1', or copula='independence'.")
    family = spec.family if copula is None else copulas.get(copula)
    parsed = spec.formula if formula is None else spec.formula.replace(formula)
    lost = _names_in(spec.family, parsed) - _names_in(family, parsed)
    return Specification(spec.sample.with_formula(parsed.without(lost), environment), spec.margins, family)


def _weights(full: Fit, null: Fit, nesting: Nesting) -> np.ndarray:
    """Return the weights of the statistic's law, which are all 1 for a true likelihood in a large sample."""
    # Under independence the margins' errors do not reach the copula's score, so only a sandwich matters.
    only_independence = not null.spec.likelihood.is_joined and nesting.changed == {len(full.spec.responses)}
    tested = [equation for equation in full.spec.equations if nesting.directions[:, equation.columns].any()]
    is_flat = any(full.flags[equation.number] for equation in tested)
    if full.covariance.assumes_model and (only_independence or is_flat):
        factors = np.diag(allowances(full.equations)[0]) ** 2 if full.covariance.correction else 1.0
        return (nesting.directions**2 * factors).sum(axis=1)
    # The law is that under the null, so it is evaluated at the null's estimate where that lies inside. An
    # allowance for leverage holds only at the fit itself.
    coefs, flags = nesting.embedded(null), full.estimate.flags.copy()
    for equation in full.spec.equations:
        if equation in tested:
            flags[:, equation.number] = 0
        elif np.isnan(coefs[equation.columns]).any():
            coefs[equation.columns] = full.coefs[equation.columns]
    if not (np.isnan(coefs).any() or full.smoothing.size or full.errors.is_sandwich):
        full = Fit(
            full.spec,
            replace(full.estimate, coefs=coefs[None], hessians={}, slopes={}, flags=flags),
            full.settings,
        )
    return chi2_weights(nesting.directions, full.cov, full.equations.naive)


def _gain(full: Fit, at: Snapshot, free: Estimate, null: Fitter, nesting: Nesting) -> np.ndarray:
    """Fit the null, and return the statistic. Margins' own curves count with the penalty that both share."""
    gain = full.estimator.gain(at, free.loglik, null, nesting.changed)
    if full.spec.smooths or not full.smoothing.size:
        return gain
    for likelihood, estimate, sign in ((null.likelihood, null.estimate, 1), (at.likelihood, free, -1)):
        gain = gain + sign * quadratic_forms(estimate.coefs, likelihood.penalty(estimate.smoothing))
    return gain


def _smooth_pvalue(
    full: Fit, null: Fit, nesting: Nesting, statistic: float, weights: np.ndarray
) -> tuple[float, float]:
    """Return the p-value of a ratio under a penalty, and its effective degrees of freedom."""
    df, directions = max(full.reference_df.sum() - null.reference_df.sum(), 1.0), nesting.directions
    # A direction that the penalty holds has a weight of one, and no part in the statistic.
    free = np.trace(directions @ full.equations.freedom @ directions.T)
    scaled = statistic / max(1 + (weights - 1).sum() / max(free, 1.0), weights.mean())
    if not full.errors.is_sandwich:
        return float(special.chdtrc(df, scaled)), df
    freest = (
        np.linalg.eigh(directions @ full.equations.naive @ directions.T)[1][:, -round(df) :].T @ directions
    )
    return float(special.fdtrc(df, 1 / np.mean(1 / full.errors.df(freest)), scaled / df)), df


def _asymptotic(full: Fit, null: Fit, nesting: Nesting, name: str) -> TestResult:
    fitter = null.fitter(null.spec.data)
    statistic = float(_gain(full, full.at, full.estimate, fitter, nesting)[0])
    statistic, weights = statistic if statistic > ROUNDING_GAIN else 0.0, _weights(full, null, nesting)
    lacking = full.errors.lacking(nesting.directions, quadratic_forms(nesting.directions, full.cov))
    # Unlike an error, a likelihood ratio stays valid where a fit has run away.
    for part in (
        part for part, rows in zip(full.errors.unmeasured, lacking) if rows.any() and full.converged
    ):
        return TestResult(name, statistic, np.nan, len(weights), f"no p-value: {part.reason}")
    if full.spec.smooths:
        law = "chi-square on effective degrees of freedom; approximate"
        return TestResult(name, statistic, *_smooth_pvalue(full, null, nesting, statistic, weights), law)
    is_of_slopes = (
        nesting.changed == {len(full.spec.responses)} and null.spec.copula.name == full.spec.copula.name
    )
    if is_of_slopes and profiled_coefficients(full).any() and (free := free_margins(full)):
        # As in the profiles, so that a single slope has one p-value.
        block, directions = full.spec.likelihood.dependence.block, nesting.directions
        gap = np.nan_to_num(nesting.embedded(null)) - full.coefs
        ratio = min(
            statistic, 2 * free.losses(free.completed((directions @ gap @ directions)[block])[None])[0]
        )
        pvalue = float(special.chdtrc(len(weights), max(ratio, 0.0) / freedom_factor(full)))
        return TestResult(name, statistic, pvalue, len(weights), "chi-square, with the margins free to adapt")
    pvalue, law = ratio_pvalue(full, statistic, nesting.directions, weights, nesting.on_boundary)
    return TestResult(name, statistic, pvalue, len(weights), law)


def _beyond_the_model(full: Fit, nesting: Nesting) -> float:
    """Return how much more the statistic varies under a sandwich that the user chose than under the model."""
    if full.covariance.assumes_model or not has_own_errors(full.spec, full.estimator):
        return 1.0
    modelled = ModelBased(correction=full.covariance.correction).errors(full.equations, full.flags > 0)
    return float(chi2_weights(nesting.directions, full.cov, modelled.cov).mean())


def _bootstrapped(
    test: TestResult, full: Fit, null: Fit, nesting: Nesting, repetition: Repetition
) -> TestResult:
    if not full.describes_its_rows:
        raise UnsupportedError(
            "A parametric bootstrap draws independent rows, which clustered or serial data are not.",
            "Use reps=0, whose weighted chi-square allows for them.",
        )
    start, changed = nesting.embedded(null), nesting.changed
    stretch = _beyond_the_model(full, nesting)
    full, null = full.unweighted, null.unweighted

    def task(rng: np.random.Generator, count: int) -> np.ndarray:
        rows = []
        for batch in simulated(null, rng, count, frames=full.spec.is_recursive):
            free, restricted = full.refit(*batch, start=start), null.fitter(*batch)
            gain = _gain(full, free.at, free.estimate, restricted, nesting)
            # Two stages leave the margins that are not tested out of the statistic, and so out of its
            # failures.
            judged = slice(None) if full.equations.is_maximum else sorted(changed)
            usable = [
                usable_refits(f.estimate, f.likelihood)[:, judged].all(axis=1) for f in (free, restricted)
            ]
            status = np.maximum(free.estimate.status, restricted.estimate.status)
            rows.append(
                np.column_stack(
                    [gain, np.where(np.all(usable, axis=0), np.minimum(status, Status.BOUNDARY), status)]
                )
            )
        return np.vstack(rows)

    gains, status = repetition.run(task, full.spec.footprint, "Likelihood-ratio test").T
    return by_replicates(test, stretch * gains, status)


def lr_test(full: Fit, null: Fit, name: str, repetition: Repetition) -> TestResult:
    """Test a restricted fit against a full one; by parametric bootstrap if there are any replicates."""
    same_responses(full, null)
    if (spec := on_knots_of_surfaces(full.spec, null.spec)) is not null.spec:
        null = full.on(spec)
    if is_grouped(full, null):
        return grouped_lr_test(full, null, name, repetition)
    # Smooths that grew apart need not be nested.
    spec = with_growth(null.spec, full.spec.sample.growth)
    if full.estimator.tag != null.estimator.tag or spec is not null.spec:
        null = full.on(spec)
    nesting = Nesting(full.spec, null.spec)
    if full.smoothing.size and not full.spec.smooths:
        # The margins' own curves are no part of the hypothesis, so they are as flexible under it.
        fitter = Fitter(spec.likelihood, spec.data, null.settings.optimiser, null.coefs, full.smoothing)
        null = Fit(spec, full.estimator.run(fitter), null.settings)
    if not all(full.spec.likelihood.components[position].is_likelihood for position in nesting.changed):
        raise UnsupportedError(
            "An empirical margin has no likelihood to compare. Use wald_test for its terms."
        )
    test = _asymptotic(full, null, nesting, name)
    is_withheld = np.isnan(test.pvalue) and full.converged
    return (
        _bootstrapped(test, full, null, nesting, repetition) if repetition.reps and not is_withheld else test
    )
