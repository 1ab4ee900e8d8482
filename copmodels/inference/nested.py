"""Likelihood-ratio tests between nested models."""

from dataclasses import replace

import numpy as np
from scipy import special

from copmodels import copulas
from copmodels.engine.endings import has_converged
from copmodels.errors import InputError, UnsupportedError
from copmodels.fitted.families import CopulaLike
from copmodels.fitted.fit import Fit
from copmodels.fitted.growth import with_growth
from copmodels.fitted.specification import Specification
from copmodels.formula import Environment
from copmodels.inference.hypotheses import Tally, TestResult, exceedance_pvalues, same_responses
from copmodels.inference.nesting import Nesting
from copmodels.predict.simulation import simulated
from copmodels.repetition import Repetition

# A statistic under this is only the rounding of two searches for the same maximum.
ROUNDING_GAIN = 1e-6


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


def ratio_pvalue(statistic: float, weights: np.ndarray, on_boundary: bool = False) -> tuple[float, str]:
    """Return the large-sample p-value of a ratio whose law has these weights, and that law's name."""
    law = "chi-square" if np.allclose(weights, 1, atol=1e-6) else "weighted chi-square"
    pvalue = weighted_chi2_sf(statistic, weights)
    if not on_boundary:
        return pvalue, law
    pvalue = 0.5 * (pvalue + weighted_chi2_sf(statistic, np.sort(weights)[1:]))
    return pvalue, f"mixture of {law}s, since the null is on a boundary"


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
    lost = {p.name for p in spec.family.parameters} - {p.name for p in family.parameters}
    return Specification(spec.sample.with_formula(parsed.without(lost), environment), spec.margins, family)


def _weights(full: Fit, null: Fit, nesting: Nesting) -> np.ndarray:
    """Return the weights of the statistic's law, which are all 1 for a true likelihood at its maximum."""
    plain = np.ones(len(nesting.directions))
    # Under independence the margins' errors do not reach the copula's score, so only a sandwich matters.
    only_independence = not null.spec.likelihood.is_joined and nesting.changed == {len(full.spec.responses)}
    if only_independence and full.covariance.assumes_model:
        return plain
    # The law is that under the null, so it is evaluated at the null's estimate where that lies inside.
    coefs = nesting.embedded(null)
    if not np.isnan(coefs).any() and not full.smoothing.size:
        estimate = replace(full.estimate, coefs=coefs[None], hessians={}, flags=0 * full.estimate.flags)
        full = Fit(full.spec, estimate, full.settings)
    return plain if full.flags.any() else chi2_weights(nesting.directions, full.cov, full.equations.naive)


def _asymptotic(full: Fit, null: Fit, nesting: Nesting, name: str) -> TestResult:
    fitter = null.fitter(null.spec.data)
    statistic = float(full.estimator.gain(full.at, full.estimate.loglik, fitter, nesting.changed)[0])
    statistic, weights = statistic if statistic > ROUNDING_GAIN else 0.0, _weights(full, null, nesting)
    if full.smoothing.size:
        df = max(full.reference_df.sum() - null.reference_df.sum(), 1.0)
        pvalue = float(special.chdtrc(df, statistic / weights.mean()))
        return TestResult(
            name, statistic, pvalue, df, "chi-square on effective degrees of freedom; approximate"
        )
    pvalue, law = ratio_pvalue(statistic, weights, nesting.on_boundary)
    return TestResult(name, statistic, pvalue, len(weights), law)


def _bootstrapped(
    test: TestResult, full: Fit, null: Fit, nesting: Nesting, repetition: Repetition
) -> TestResult:
    if not full.assumes_independent_rows:
        raise UnsupportedError(
            "A parametric bootstrap draws independent rows, which clustered or serial data are not. Use "
            "reps=0, whose weighted chi-square allows for them."
        )
    start, changed = nesting.embedded(null), nesting.changed
    full, null = full.unweighted, null.unweighted

    def task(rng: np.random.Generator, count: int) -> np.ndarray:
        rows = []
        for batch in simulated(null, rng, count, frames=full.spec.is_recursive):
            free, restricted = full.refit(*batch, start=start), null.fitter(*batch)
            gain = full.estimator.gain(free.at, free.estimate.loglik, restricted, changed)
            rows.append(np.column_stack([gain, np.maximum(free.estimate.status, restricted.estimate.status)]))
        return np.vstack(rows)

    gains, status = repetition.run(task, full.spec.footprint, "Likelihood-ratio test").T
    tally = Tally.of(status)
    draws = np.where(has_converged(status), np.maximum(gains, 0.0), np.inf)
    return replace(
        test,
        pvalue=float(exceedance_pvalues(draws, test.statistic)),
        method=f"parametric bootstrap of {tally.reps} replicates; {tally.phrase}",
        draws=draws,
        n_failed=tally.failed,
        n_boundary=tally.boundary,
    )


def lr_test(full: Fit, null: Fit, name: str, repetition: Repetition) -> TestResult:
    """Test a restricted fit against a full one; by parametric bootstrap if there are any replicates."""
    same_responses(full, null)
    # Smooths that grew apart need not be nested.
    spec = with_growth(null.spec, full.spec.sample.growth)
    if full.estimator.tag != null.estimator.tag or spec is not null.spec:
        null = full.on(spec)
    nesting = Nesting(full.spec, null.spec)
    if not all(full.spec.likelihood.components[position].is_likelihood for position in nesting.changed):
        raise UnsupportedError(
            "An empirical margin has no likelihood to compare. Use wald_test for its terms."
        )
    test = _asymptotic(full, null, nesting, name)
    return _bootstrapped(test, full, null, nesting, repetition) if repetition.reps else test
