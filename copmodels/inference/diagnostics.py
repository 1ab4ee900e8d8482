"""Influence, and descriptive checks of the margins and the copula."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special, stats

from copmodels.arguments import Seed, as_list, checked_count
from copmodels.copulas.base import Pair
from copmodels.engine.data import Data
from copmodels.engine.endings import has_converged
from copmodels.engine.weights import group_totals
from copmodels.fitted.fit import Fit
from copmodels.fitted.model import FittedModel
from copmodels.fitted.specification import Specification
from copmodels.inference.couples import pair_places
from copmodels.inference.description import level_codes
from copmodels.numerics.branches import quiet
from copmodels.numerics.quadrature import slices
from copmodels.predict.residuals import places

# Leaving out every row in turn costs the square of their number, so it stops at this many values.
REFIT_VALUES = 250_000


def left_out(spec: Specification) -> tuple[np.ndarray, pd.Index]:
    """Return, for each row, the number of what `influence` leaves it out with; and the labels of those."""
    if spec.grouping is None or spec.grouping.panel.is_series:
        return np.arange(spec.nobs), spec.index
    return spec.grouping.panel.groups, spec.grouping.labels.rename(spec.grouping.name)


@quiet
def influence(fit: Fit, standardize: bool, refits: int | None = None) -> pd.DataFrame:
    """Return how much each coefficient falls when one observation of each row is left out.

    Small samples are refitted without each row. In large ones a first-order formula serves, except for
    the rows of greatest pull or leverage, where it can be far off. `refits` is how many rows to refit.
    Where rows come in several groups, whole groups take their place.
    """
    spec, weights, known = fit.spec, fit.spec.weights, fit.estimates
    one_copy = weights.each * np.minimum(weights.copies, 1.0)
    units, index = left_out(spec)
    changes = group_totals(fit.pulls() * one_copy[:, None], units)
    pull = np.nan_to_num(np.abs(changes / known.se)).max(axis=1)
    leverage = np.max(
        [np.bincount(units, np.einsum("ij,ij->i", p.dense(), p.dense())) for p in spec.likelihood.predictors],
        axis=0,
    )
    # Rows of equal leverage, as in one level of a factor, are taken in the order of their pull.
    by_pull, by_leverage = (np.argsort(np.lexsort(keys)) for keys in ([-pull], [-pull, -leverage.round(9)]))
    chosen = np.lexsort([by_pull, np.minimum(by_pull, by_leverage)])
    chosen = chosen[: REFIT_VALUES // spec.footprint if refits is None else refits]
    for part in slices(len(chosen), 100) if len(chosen) else ():
        rows = chosen[part]
        kept = weights.per_row - one_copy * (units == rows[:, None])
        estimate = fit.refit(Data(spec.data.responses, kept)).estimate
        done = has_converged(estimate.status)
        exact = known.values - fit.coefficients.at(estimate.coefs[done])
        # On a boundary a coefficient has no value but where the search stopped, so the formula stands.
        sizes = [predictor.size for predictor in spec.likelihood.predictors]
        on_boundary = np.repeat(estimate.flags[done] > 0, sizes, axis=1)
        changes[rows[done]] = np.where(on_boundary, changes[rows[done]], exact)
    return pd.DataFrame(changes / known.se if standardize else changes, index, spec.names)


def _trend(column: pd.Series, values: np.ndarray) -> tuple[float, float]:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return np.nan, stats.kruskal(*(g for _, g in pd.Series(values).groupby(column, observed=True))).pvalue
    return stats.kendalltau(column if column.dtype == float else column.rank(), values, method="asymptotic")


def residual_trends(model: FittedModel, rng: Seed) -> pd.DataFrame:
    """Test whether the level, or the spread, of each response's quantile residuals moves with a covariate."""
    spec, rows = model.spec, {}
    # A response is tied to the other residuals by the copula, and to its own by definition.
    responses = {outcome.column for outcome in spec.sample.outcomes}
    covariates = [name for name in spec.covariates if name not in responses and name not in spec.crowded]
    frame = spec.frame.astype(
        dict.fromkeys(level_codes([e.design for e in spec.equations], spec.frame), "category")
    )
    for name, x in zip(spec.responses, places(model, rng)):
        # Rounding lets tie what only the order of a sum has told apart.
        level, spread = x.round(9), np.abs(x - np.nanmedian(x)).round(9)
        for covariate in covariates:
            known = ~np.isnan(x) & frame[covariate].notna().to_numpy()
            if (column := frame[covariate][known].reset_index(drop=True)).nunique() > 1:
                rows[name, covariate] = (*_trend(column, level[known]), *_trend(column, spread[known]))
    index = pd.MultiIndex.from_tuples(list(rows), names=["response", "covariate"])
    return pd.DataFrame(
        list(rows.values()), index, ["trend_tau", "trend_pvalue", "spread_tau", "spread_pvalue"]
    )


@quiet
def tail_probabilities(
    model: FittedModel, levels: float | Sequence[float], pair: Pair, rng: Seed
) -> pd.DataFrame:
    """Return the share of rows with both responses in a tail, observed and fitted, with a 95% range."""
    (u, v), (_, (copula, params), (_, used)) = pair_places(model, pair, rng)
    weights, rows = model.spec.weights, {}
    shares, count = weights.per_row[used] / weights.per_row[used].sum(), round(weights.copies[used].sum())
    for tail, side in (("lower", 1.0), ("upper", -1.0)):
        for level in as_list(levels):
            edge = special.logit(level)
            box = (-np.inf, edge) if side > 0 else (-edge, np.inf)
            fitted = np.resize(copula.box([], [box, box], *params), len(shares)) @ shares
            empirical = ((side * u <= edge) & (side * v <= edge)) @ shares
            rows[tail, level] = (
                empirical,
                fitted,
                *(np.array(stats.binom.interval(0.95, count, fitted)) / count),
            )
    index = pd.MultiIndex.from_tuples(list(rows), names=["tail", "level"])
    return pd.DataFrame(list(rows.values()), index, ["empirical", "fitted", "lower", "upper"])


@quiet
def local_tau(model: FittedModel, column: pd.Series, bins: int | None, pair: Pair, rng: Seed) -> pd.DataFrame:
    """Return Kendall's tau of the residuals within groups of a column, beside the mean fitted tau."""
    (u, v), (_, (copula, params), (_, used)) = pair_places(model, pair, rng, conditional=True)
    column = column.iloc[used].reset_index(drop=True)
    bins = checked_count(int(np.clip(len(column) // 14, 1, 8)) if bins is None else bins, "bins")
    numeric = pd.api.types.is_numeric_dtype(column) and column.nunique() > bins
    groups = pd.qcut(column, bins, duplicates="drop") if numeric else column
    table = pd.DataFrame({"u": u, "v": v, "fitted": np.resize(copula.kendall(*params), len(u))})
    rows = {}
    for label, part in table.groupby(groups, observed=True):
        if len(part) >= 5:
            tau = stats.kendalltau(part["u"], part["v"]).statistic
            # Fisher's z of tau has about this variance (Fieller, Hartley and Pearson 1957).
            reach = 1.96 * np.sqrt(0.437 / (len(part) - 4))
            ends = np.tanh(np.arctanh(np.clip(tau, -0.999, 0.999)) + np.array([-reach, reach]))
            centre = column[part.index].mean() if numeric else label
            rows[label] = centre, len(part), tau, *ends, part["fitted"].mean()
    columns = ["centre", "nobs", "tau", "lower", "upper", "fitted"]
    return pd.DataFrame(list(rows.values()), list(rows), columns).rename_axis(column.name)
