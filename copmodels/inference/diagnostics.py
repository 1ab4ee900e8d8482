"""Residuals, influence, and descriptive checks of the margins and the copula."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

from copmodels.arguments import checked_count, generator
from copmodels.engine.likelihood import Data
from copmodels.engine.newton import Status
from copmodels.errors import choose
from copmodels.fitted.families import find_name
from copmodels.fitted.fit import Fit
from copmodels.inference.goodness import randomised
from copmodels.numerics.branches import quiet
from copmodels.numerics.quadrature import slices
from copmodels.numerics.special import softplus
from copmodels.numerics.tails import normal_score
from copmodels.predict.dependence import distinct_pairs, measures
from copmodels.predict.prediction import predictions
from copmodels.predict.scenario import Law

SCALES = {"quantile": normal_score, "cox_snell": softplus, "pit": special.expit}
# Leaving out every row in turn costs the square of their number, so it stops at this many values.
REFIT_VALUES = 250_000


@quiet
def probabilities(fit: Fit, rng: Any) -> list[np.ndarray]:
    """Return each response's randomised probability in each row, as log-odds."""
    return [x[0] for x in randomised(fit.fitter.spans, generator(rng))]


@quiet
def pair_probabilities(fit: Fit, pair: tuple[int, int], rng: Any) -> list[np.ndarray]:
    """Return two responses' probabilities as log-odds, with intervals filled in from the fitted copula.

    Filling them independently would weaken the dependence that is to be compared with the fitted one.
    """
    rng, spans = generator(rng), [fit.fitter.spans[j] for j in pair]
    x, (whole, params) = randomised(spans, rng), Law(fit).part(-1)
    coarse = [k for k in (0, 1) if spans[k].exact is not True]
    for k in coarse * (6 if len(coarse) == 2 else 1):
        copula, values = whole.among((pair[1 - k], pair[k]), *params)
        given = x[1 - k]
        levels = spans[k].with_ends(lambda end: copula.conditional([given, end], *values))  # noqa: B023
        drawn = copula.conditional_quantile([given], levels.at(rng.logistic(size=given.shape)), *values)
        x[k] = np.where(np.isfinite(drawn), np.clip(drawn, *spans[k].limits()), x[k])
    return [own[0] for own in x]


@quiet
def residuals(fit: Fit, kind: str, rng: Any) -> pd.DataFrame:
    """Return residuals, a column per response."""
    spec, kind = fit.spec, choose("kind of residual", kind, [*SCALES, "pearson", "response"])
    if kind in SCALES:
        return pd.DataFrame(dict(zip(spec.responses, map(SCALES[kind], probabilities(fit, rng)))), spec.index)
    law, columns = Law(fit), {}
    centres, variances = (
        predictions(law, which, None, None)[1]
        for which in ("mean" if kind == "pearson" else None, "variance")
    )
    for j, outcome in enumerate(spec.sample.outcomes):
        gap = outcome.values - law.evaluate(centres[j])
        gap = gap / np.sqrt(law.evaluate(variances[j])) if kind == "pearson" else gap
        columns[outcome.name] = (
            gap if outcome.lower is None else np.where(outcome.lower == outcome.upper, gap, np.nan)
        )
    return pd.DataFrame(columns, spec.index)


@quiet
def influence(fit: Fit, refits: int | None = None) -> pd.DataFrame:
    """Return how much each coefficient falls when each row is left out.

    Small samples are refitted without each row. In large ones a first-order formula serves, except for
    the rows of greatest pull or leverage, where it can be far off. `refits` is how many rows to refit.
    """
    spec, weights = fit.spec, fit.equations.weights
    one_copy = weights if spec.sampled else np.minimum(weights, 1.0)
    changes = fit.pulls() * one_copy[:, None]
    pull = np.abs(changes / np.sqrt(np.diag(fit.cov))).max(axis=1)
    leverage = np.max([np.einsum("ij,ij->i", p.basis, p.basis) for p in spec.likelihood.predictors], axis=0)
    ranks = np.minimum(stats.rankdata(-pull, "ordinal"), stats.rankdata(-leverage, "ordinal"))
    chosen = np.argsort(ranks, kind="stable")[: REFIT_VALUES // spec.footprint if refits is None else refits]
    for part in slices(len(chosen), 100) if len(chosen) else ():
        rows = chosen[part]
        kept = np.tile(weights, (len(rows), 1))
        kept[np.arange(len(rows)), rows] -= one_copy[rows]
        estimate = fit.refit(Data(spec.data.responses, kept)).run()
        done = estimate.status <= Status.BOUNDARY
        changes[rows[done]] = fit.params - spec.to_user(estimate.coefs[done])
    return pd.DataFrame(changes, spec.index, spec.names)


def residual_trends(fit: Fit, rng: Any) -> pd.DataFrame:
    """Test whether the level, or the spread, of each response's quantile residuals moves with a covariate."""
    rows, frame = {}, fit.spec.frame
    # A response is tied to the other residuals by the copula, and to its own by definition.
    responses = {outcome.column for outcome in fit.spec.sample.outcomes}
    covariates = [name for name in fit.spec.covariates if name not in responses]
    for name, x in zip(fit.spec.responses, probabilities(fit, rng)):
        for covariate in covariates:
            column, found = frame[covariate], []
            for values in (x, np.abs(x - np.median(x))):
                if isinstance(column.dtype, pd.CategoricalDtype):
                    found += [
                        np.nan,
                        stats.kruskal(
                            *(g for _, g in pd.Series(values).groupby(column, observed=True))
                        ).pvalue,
                    ]
                else:
                    found += stats.kendalltau(column.rank(), values, method="asymptotic")
            rows[name, covariate] = found
    index = pd.MultiIndex.from_tuples(list(rows), names=["response", "covariate"])
    return pd.DataFrame(
        list(rows.values()), index, ["trend_tau", "trend_pvalue", "spread_tau", "spread_pvalue"]
    )


def read_pair(fit: Fit, pair: Any) -> tuple[int, int]:
    """Return the positions of two responses that a user names; by default, the first two."""
    distinct_pairs(fit.spec)
    first, second = (0, 1) if pair is None else sorted(find_name(name, fit.spec.responses) for name in pair)
    return first, second


@quiet
def tail_probabilities(fit: Fit, levels: Any, pair: Any, rng: Any) -> pd.DataFrame:
    """Return the share of rows with both responses in a tail, observed and fitted, with a 95% range."""
    first, second = read_pair(fit, pair)
    (u, v), weights, rows = pair_probabilities(fit, (first, second), rng), fit.equations.weights, {}
    copula, params = Law(fit).part(-1)
    copula, params = copula.among((first, second), *params)
    for tail, side in (("lower", 1.0), ("upper", -1.0)):
        for level in np.atleast_1d(levels):
            edge = special.logit(level)
            box = (-np.inf, edge) if side > 0 else (-edge, np.inf)
            fitted = np.average(np.resize(copula.box([], [box, box], *params), len(weights)), weights=weights)
            empirical = np.average((side * u <= edge) & (side * v <= edge), weights=weights)
            count = round(fit.spec.count)
            rows[tail, level] = (
                empirical,
                fitted,
                *(np.array(stats.binom.interval(0.95, count, fitted)) / count),
            )
    index = pd.MultiIndex.from_tuples(list(rows), names=["tail", "level"])
    return pd.DataFrame(list(rows.values()), index, ["empirical", "fitted", "lower", "upper"])


def local_tau(fit: Fit, covariate: Any, bins: int | None, pair: Any, rng: Any) -> pd.DataFrame:
    """Return Kendall's tau of the residuals within groups of a covariate, beside the mean fitted tau."""
    first, second = read_pair(fit, pair)
    column, law = fit.spec.sample.align(covariate, "the covariate"), Law(fit)
    u, v = pair_probabilities(fit, (first, second), rng)
    bins = checked_count(int(np.clip(len(column) // 14, 1, 8)) if bins is None else bins, "bins")
    numeric = pd.api.types.is_numeric_dtype(column) and column.nunique() > bins
    groups = pd.qcut(column, bins, duplicates="drop") if numeric else column
    table = pd.DataFrame({"u": u, "v": v, "fitted": law.evaluate(measures(law, (first, second))["tau"])})
    rows = {}
    for label, part in table.groupby(groups, observed=True):
        if len(part) >= 5:
            tau = stats.kendalltau(part["u"], part["v"]).statistic
            # Fisher's z of tau has about this variance (Fieller, Hartley and Pearson 1957).
            ends = np.tanh(
                np.arctanh(np.clip(tau, -0.999, 0.999))
                + np.array([-1.96, 1.96]) * np.sqrt(0.437 / (len(part) - 4))
            )
            rows[label] = (
                column[part.index].mean() if numeric else label,
                len(part),
                tau,
                *ends,
                part["fitted"].mean(),
            )
    return pd.DataFrame(
        list(rows.values()), list(rows), ["centre", "nobs", "tau", "lower", "upper", "fitted"]
    ).rename_axis(column.name)
