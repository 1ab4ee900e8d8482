"""How well a diagram fits: the test of what it leaves out, the usual indices, and what is left over."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from copmodels.errors import UnsupportedError
from copmodels.fitted.uncertainty import Interval
from copmodels.inference.hypotheses import TestResult
from copmodels.inference.nested import ratio_pvalue
from copmodels.models.path.fit import PathFit
from copmodels.models.path.structure import Pair
from copmodels.models.path.system import System

# The RMSEA's interval is one of 90%, as is the custom.
RMSEA_TAIL = 0.05


def saturated_test(fit: PathFit) -> TestResult:
    """Test a path model against the one that joins every pair, by the ratio of likelihoods."""
    if not fit.spec.structure.restrictions:
        raise UnsupportedError("The model joins every pair of variables, so it is saturated already.")
    statistic, weights, directions = fit.misfit
    pvalue, law = ratio_pvalue(fit.saturated, statistic, directions, weights)
    if fit.spec.thresholded:
        law += ", which allows for the thresholds"
    elif fit.spec.likelihood.ranked:
        law += ", which allows for the ranks"
    return TestResult(
        "Likelihood-ratio test against the saturated model", statistic, pvalue, len(weights), law
    )


def _baseline(fit: PathFit) -> tuple[float, int]:
    """Return the ratio, and its degrees of freedom, of the model in which no response goes with anything."""
    full, structure = fit.saturated, fit.spec.structure
    exogenous, covariates = (
        np.linalg.slogdet(full.correlation[:count, :count])[1]
        for count in (len(structure.exogenous), len(structure.covariates))
    )
    # A response has as many columns before it as its number.
    return 2 * full.logliks[-1] + fit.spec.count * (exogenous - covariates), sum(structure.responses)


def _srmr(fit: PathFit, with_means: bool) -> float:
    """Return Bentler's standardised root mean square residual."""
    model, sample = fit.system, fit.saturated.system
    ratios = (model.scales / sample.scales)[0]
    gaps = (sample.correlation - model.correlation * ratios * ratios[:, None])[0][
        np.triu_indices(len(ratios))
    ]
    if with_means:
        gaps = np.r_[gaps, ((sample.means - model.means) / sample.scales)[0]]
    return float(np.sqrt(np.mean(gaps**2)))


def _noncentrality(statistic: float, df: int, level: float) -> float:
    """Return the noncentrality at which a chi-square has this probability of being under a statistic."""
    return float(special.chndtrinc(statistic, df, level)) if special.chdtr(df, statistic) > level else 0.0


def _pooled_pvalue(fits: Sequence[PathFit]) -> float:
    """Return the p-value of the sum of the chi-squares that are as significant as each group's test."""
    tests = [saturated_test(fit) for fit in fits if fit.spec.structure.restrictions]
    return special.chdtrc(sum(test.df for test in tests), sum(special.chdtri(t.df, t.pvalue) for t in tests))


def fit_indices(fits: Sequence[PathFit]) -> pd.Series:
    """Return the indices of the fits of some groups, or of one.

    Unless the objective is a likelihood of independent rows, the ratio is divided by the mean weight of its
    law (Satorra and Bentler 1994), and the indices allow for that (Brosseau-Liard, Savalei and Li 2012).
    """
    misfits, counts = [fit.misfit for fit in fits], [fit.spec.count for fit in fits]
    weights = np.concatenate([misfit.weights for misfit in misfits])
    df, is_plain = len(weights), all(f.covariance.assumes_model and f.spec.is_normal for f in fits)
    scale = 1.0 if is_plain or not df else float(weights.mean())
    chisq = sum(misfit.statistic for misfit in misfits) / scale
    baseline, baseline_df = np.sum(list(map(_baseline, fits)), axis=0)
    excess, most = max(chisq - df, 0.0), baseline / scale - baseline_df
    noncentralities = [
        excess,
        *(_noncentrality(chisq, df, p) if df else 0.0 for p in (1 - RMSEA_TAIL, RMSEA_TAIL)),
    ]
    rmsea = np.sqrt(scale * len(fits) * np.array(noncentralities) / (max(df, 1) * sum(counts)))
    # As in lavaan, means count where groups or gaps make them part of the model.
    with_means = len(fits) > 1 or fits[0].spec.data.has_gaps
    found = {
        "chisq": chisq,
        "df": df,
        "pvalue": np.nan if not df else special.chdtrc(df, chisq) if is_plain else _pooled_pvalue(fits),
        "cfi": 1 - excess / max(most, excess) if excess else 1.0,
        "tli": 1 - (chisq / df - 1) / (most / baseline_df) if df else 1.0,
        **dict(zip(("rmsea", "rmsea_lower", "rmsea_upper"), rmsea)),
        "srmr": np.average([_srmr(fit, with_means) for fit in fits], weights=counts),
    }
    return pd.Series(found, dtype=float, name="fit")


def residual_correlations(fit: PathFit) -> pd.DataFrame:
    """Return the correlations of the scores, less those that the model implies."""
    names = fit.spec.structure.names
    # What the model fits exactly is zero, not rounding error.
    return pd.DataFrame((fit.saturated.correlation - fit.correlation).round(9) + 0.0, names, names)


def left_over(fit: PathFit, pairs: Sequence[Pair], alpha: float) -> Interval:
    """Return the correlation, in the data, of the residuals of each pair of responses."""
    structure = fit.spec.structure

    def residual(correlation: np.ndarray, v: int) -> np.ndarray:
        """Return the combination of columns that is a response's least-squares residual."""
        parents, row = np.array(structure.parents[v]), np.zeros(correlation.shape[:2])
        slopes = np.linalg.solve(correlation[:, parents[:, None], parents], correlation[:, parents, v, None])
        row[:, v], row[:, parents] = 1.0, -slopes[..., 0]
        return row

    def correlations(system: System) -> np.ndarray:
        rows = np.stack([residual(system.correlation, v) for v in involved], axis=1)
        cov = rows @ system.correlation @ rows.swapaxes(1, 2)
        return cov[:, a, b] / np.sqrt(cov[:, a, a] * cov[:, b, b])

    involved = np.unique(pairs).tolist()
    a, b = np.searchsorted(involved, pairs).T
    return fit.saturated.derived(correlations, alpha)
