"""Influence, and descriptive checks of the margins and the copula."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy import special, stats

from copmodels.arguments import Seed, as_list, checked_count, generator
from copmodels.copulas import Copula
from copmodels.copulas.base import Pair
from copmodels.engine.data import Data
from copmodels.engine.endings import has_converged
from copmodels.engine.likelihood import Snapshot
from copmodels.errors import UnsupportedError
from copmodels.fitted.fit import Fit
from copmodels.fitted.model import FittedModel
from copmodels.numerics.branches import quiet
from copmodels.numerics.quadrature import slices
from copmodels.numerics.span import Span
from copmodels.predict.dependence import measures
from copmodels.predict.residuals import draws_by_content, places
from copmodels.predict.scenario import Distribution, Scenario, among

# Leaving out every row in turn costs the square of their number, so it stops at this many values.
REFIT_VALUES = 250_000
# Rounds of filling in each of two coarse responses given the other.
GIBBS_ROUNDS = 6


@quiet
def filled_in(
    spans: Sequence[Span], pair: Pair, whole: Distribution[Copula], draw: Callable[[], np.ndarray]
) -> list[np.ndarray]:
    """Return two responses' probabilities as log-odds, with intervals filled in from the fitted copula.

    Filling them independently would weaken the dependence that is to be compared with the fitted one. `draw`
    gives a logistic value for each row.
    """
    spans = [spans[j] for j in pair]
    x = [np.asarray(span.upper if span.exact is True else span.at(draw())) for span in spans]

    def redrawn(k: int) -> np.ndarray:
        (copula, params), given = among(whole, (pair[1 - k], pair[k])), x[1 - k]
        levels = spans[k].with_ends(lambda end: copula.conditional([given, end], *params))
        drawn = copula.conditional_quantile([given], levels.at(draw()), *params)
        return np.where(np.isfinite(drawn), np.clip(drawn, *spans[k].limits()), x[k])

    coarse = [k for k in (0, 1) if spans[k].exact is not True]
    for k in coarse:
        # A response of which nothing is known follows the other at once.
        if np.any(unseen := spans[k].open_below & spans[k].open_above):
            x[k] = np.where(unseen, redrawn(k), x[k])
    for _ in range(GIBBS_ROUNDS if len(coarse) == 2 else 1):
        for k in coarse:
            x[k] = redrawn(k)
    return x


def copula_at(at: Snapshot) -> Distribution[Copula]:
    """Return the copula in every row of a batch of fits."""
    return Distribution(at.likelihood.dependence.copula, at.likelihood.dependence.parameters(at.coefs))


def pair_places(model: FittedModel, pair: Pair, rng: Seed) -> list[np.ndarray]:
    """Return a pair of a fit's responses `filled_in`, whatever the order of its rows."""
    if model.spec.data.delayed:
        raise UnsupportedError(
            "With delayed entry the rows are no sample of the copula, so they cannot be compared with it.",
            "Use gof(), whose replicates enter as the data did.",
        )
    draw = partial(draws_by_content, model, generator(rng))
    return [x[0] for x in filled_in(model.at.spans, pair, copula_at(model.at), draw)]


@quiet
def influence(fit: Fit, standardize: bool, refits: int | None = None) -> pd.DataFrame:
    """Return how much each coefficient falls when one observation of each row is left out.

    Small samples are refitted without each row. In large ones a first-order formula serves, except for
    the rows of greatest pull or leverage, where it can be far off. `refits` is how many rows to refit.
    """
    spec, weights, known = fit.spec, fit.spec.weights, fit.estimates
    one_copy = weights.each * np.minimum(weights.copies, 1.0)
    changes = fit.pulls() * one_copy[:, None]
    pull = np.nan_to_num(np.abs(changes / known.se)).max(axis=1)
    leverage = np.max(
        [np.einsum("ij,ij->i", p.dense(), p.dense()) for p in spec.likelihood.predictors], axis=0
    )
    # Rows of equal leverage, as in one level of a factor, are taken in the order of their pull.
    by_pull, by_leverage = (np.argsort(np.lexsort(keys)) for keys in ([-pull], [-pull, -leverage.round(9)]))
    chosen = np.lexsort([by_pull, np.minimum(by_pull, by_leverage)])
    chosen = chosen[: REFIT_VALUES // spec.footprint if refits is None else refits]
    for part in slices(len(chosen), 100) if len(chosen) else ():
        rows = chosen[part]
        kept = np.tile(weights.per_row, (len(rows), 1))
        kept[np.arange(len(rows)), rows] -= one_copy[rows]
        estimate = fit.refit(Data(spec.data.responses, kept)).estimate
        done = has_converged(estimate.status)
        exact = known.values - fit.coefficients.at(estimate.coefs[done])
        # On a boundary a coefficient has no value but where the search stopped, so the formula stands.
        sizes = [predictor.size for predictor in spec.likelihood.predictors]
        on_boundary = np.repeat(estimate.flags[done] > 0, sizes, axis=1)
        changes[rows[done]] = np.where(on_boundary, changes[rows[done]], exact)
    return pd.DataFrame(changes / known.se if standardize else changes, spec.index, spec.names)


def _trend(column: pd.Series, values: np.ndarray) -> tuple[float, float]:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return np.nan, stats.kruskal(*(g for _, g in pd.Series(values).groupby(column, observed=True))).pvalue
    return stats.kendalltau(column.rank(), values, method="asymptotic")


def residual_trends(model: FittedModel, rng: Seed) -> pd.DataFrame:
    """Test whether the level, or the spread, of each response's quantile residuals moves with a covariate."""
    spec, rows = model.spec, {}
    # A response is tied to the other residuals by the copula, and to its own by definition.
    responses = {outcome.column for outcome in spec.sample.outcomes}
    covariates = [name for name in spec.covariates if name not in responses]
    for name, x in zip(spec.responses, places(model, rng)):
        # Rounding lets tie what only the order of a sum has told apart.
        level, spread = x.round(9), np.abs(x - np.nanmedian(x)).round(9)
        for covariate in covariates:
            known = ~np.isnan(x) & spec.frame[covariate].notna().to_numpy()
            if (column := spec.frame[covariate][known].reset_index(drop=True)).nunique() > 1:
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
    (u, v), shares, count = pair_places(model, pair, rng), model.spec.weights.shares, round(model.spec.count)
    (copula, params), rows = among(copula_at(model.at), pair), {}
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


def local_tau(model: FittedModel, column: pd.Series, bins: int | None, pair: Pair, rng: Seed) -> pd.DataFrame:
    """Return Kendall's tau of the residuals within groups of a column, beside the mean fitted tau."""
    u, v = pair_places(model, pair, rng)
    bins = checked_count(int(np.clip(len(column) // 14, 1, 8)) if bins is None else bins, "bins")
    numeric = pd.api.types.is_numeric_dtype(column) and column.nunique() > bins
    groups = pd.qcut(column, bins, duplicates="drop") if numeric else column
    table = pd.DataFrame(
        {"u": u, "v": v, "fitted": measures(Scenario(model), pair)["tau"].values(model.coefs)}
    )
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
