"""The two stages for margins that the copula sees only through the ranks of their residuals."""

from dataclasses import replace
from typing import Any

import numpy as np

from copmodels.engine.likelihood import Data, Likelihood
from copmodels.engine.newton import Optimum, maximise
from copmodels.engine.objective import Objective, Pick
from copmodels.engine.predictor import Predictor
from copmodels.numerics.branches import quiet
from copmodels.numerics.jet import Real
from copmodels.numerics.parameters import Parameter
from copmodels.numerics.ranks import rank_log_odds
from copmodels.numerics.span import Span

# The rank correction is an average over rows, and this many fix it to a fraction of a percent.
CORRECTION_ROWS = 50_000


def margin_hessian(likelihood: Likelihood, j: int, data: Data, coefs: np.ndarray) -> np.ndarray:
    """Return the Hessian of one margin's log-likelihood. Where that has corners, return its average."""
    margin: Any = likelihood.margins[j]
    if hasattr(margin, "near"):
        location, scale = likelihood.parameters(j, coefs)
        residuals = (data.responses[j].values[0] - location[0]) / scale[0]
        margin = margin.near(residuals, data.row_weights)
    return likelihood.of_margin(j, data, margin)(coefs[:, likelihood.blocks[j]]).hessian


@quiet
def fit_quantile(
    likelihood: Likelihood, j: int, data: Data, start: np.ndarray, penalty: np.ndarray
) -> Optimum:
    """Alternate an exact quantile regression with the scale. A constant scale needs one round."""
    margin: Any = likelihood.margins[j]
    location, scale = likelihood.predictors[likelihood.parts[j]]
    y, own, rest = data.responses[j].values, slice(location.size), slice(location.size, None)
    coefs, centre = start.copy(), location.at(start[:, own])
    for _ in range(1 if scale.constant else 30):
        weights = (1.0 if data.weights is None else data.weights) / np.exp(scale.at(coefs[:, rest]))
        before, shift = coefs[:, own].copy(), 0.0 if location.offset is None else location.offset
        coefs[:, own] = margin.locate(y - shift, location.basis, weights, penalty[own, own])
        centre = location.at(coefs[:, own])

        def terms(pick: Pick, params: list[Real], centre: np.ndarray = centre) -> Real:
            return margin.log_density(pick(y), pick(centre), *params)

        spread = maximise(
            Objective([scale], terms, data.nobs, data.weights), coefs[:, rest], penalty[rest, rest]
        )
        coefs[:, rest] = spread.coefs
        if np.abs(coefs[:, own] - before).max(initial=0.0) < 1e-8 * location.unit:
            break
    whole = np.zeros((len(coefs), likelihood.size))
    whole[:, likelihood.blocks[j]] = coefs
    hessian = margin_hessian(likelihood, j, data, whole[:1])
    return Optimum(
        coefs, spread.value, coefs @ penalty, hessian,
        np.pad(spread.remaining, ((0, 0), (location.size, 0))), spread.status,
        np.pad(spread.culprits, ((0, 0), (1, 0))), spread.iterations,
    )  # fmt: skip


@quiet
def residual_scale(
    likelihood: Likelihood, j: int, data: Data, coefs: np.ndarray
) -> tuple[int, np.ndarray] | None:
    """Fit the log of the residuals' size, since ranks of residuals of unequal spread distort dependence.

    Returns the number of the predictor whose design it uses, and the coefficients; or None if the margin
    has no scale. A margin whose own scale is constant lends the design of its location.
    """
    part = likelihood.parts[j]
    if part.stop - part.start == 1:
        return None
    location, scale = likelihood.predictors[part]
    mean = location.basis.mean(axis=0)
    if not scale.constant or location.constant or mean @ mean < 1 - 1e-8:
        return part.start + 1, coefs[:, likelihood.columns[part.start + 1]]
    size = np.abs(data.responses[j].values - likelihood.parameters(j, coefs)[0])
    # The fit passes exactly through some rows, whose size of zero must not drag the scale with it.
    size = size + 0.01 * data.average(size)
    log_scale = Predictor(Parameter("log_scale"), location.basis)
    objective = Objective(
        [log_scale], lambda pick, eta: -eta[0] - pick(size) * np.exp(-eta[0]), data.nobs, data.weights
    )
    ridge = 4.0 * (np.eye(len(mean)) - np.outer(mean, mean)) + 4.0 * sum(
        (p.directions.T * p.roughness) @ p.directions for p in location.penalties
    )
    return part.start, maximise(objective, log_scale.closest(np.log(data.average(size))), ridge).coefs


def scaled_residuals(likelihood: Likelihood, j: int, data: Data, coefs: np.ndarray) -> np.ndarray:
    """Return the residuals of margin `j`, each divided by its fitted scale."""
    residuals = data.responses[j].values - likelihood.parameters(j, coefs)[0]
    fitted = residual_scale(likelihood, j, data, coefs)
    if fitted is None:
        return residuals
    # A quantile regression passes exactly through some rows, which tie whatever their rounding.
    residuals[np.abs(residuals) < 1e-9 * np.median(np.abs(residuals), axis=1, keepdims=True)] = 0.0
    number, scale_coefs = fitted
    predictor = likelihood.predictors[number]
    if number == likelihood.parts[j].start:
        predictor = replace(predictor, offset=None)
    return residuals / np.exp(predictor.at(scale_coefs))


def rank_spans(likelihood: Likelihood, data: Data, coefs: np.ndarray) -> dict[int, Span]:
    """Return the ranks of each ranked margin's residuals."""
    return {
        j: Span.point(rank_log_odds(scaled_residuals(likelihood, j, data, coefs), data.weights))
        for j, margin in enumerate(likelihood.margins)
        if margin.ranked
    }


def whole_objective(likelihood: Likelihood, data: Data, coefs: np.ndarray) -> Objective:
    """Return the whole log-likelihood, with any ranks held where these coefficients put them."""
    return likelihood.joint(data, rank_spans(likelihood, data, coefs))


def all_spans(likelihood: Likelihood, data: Data, coefs: np.ndarray) -> list[Span]:
    """Return what the copula sees of each response."""
    ranks = rank_spans(likelihood, data, coefs)
    return [ranks.get(j) or likelihood.span(j, data, coefs) for j in range(len(likelihood.margins))]


@quiet
def rank_correction(likelihood: Likelihood, data: Data, coefs: np.ndarray, spans: list[Span]) -> np.ndarray:
    """Return what each row adds to the copula's score by shifting the ranks of the others.

    This is the correction of Genest, Ghoudi and Rivest (1995). `coefs` are the copula's.
    """
    rows = slice(None, None, -(-data.nobs // CORRECTION_ROWS))
    thinned, some = likelihood.on_rows(rows), data.on_rows(rows)
    kept = [span.indexed(lambda a: a[:, rows]) for span in spans]
    weights = some.row_weights
    correction, step = np.zeros((data.nobs, len(coefs))), 1e-6
    scores = thinned.of_copula(kept, some).scores(coefs)
    for j in (j for j, margin in enumerate(likelihood.margins) if margin.ranked):
        x, moved = kept[j].upper[0], [*kept[:j], Span.point(kept[j].upper + step), *kept[j + 1 :]]
        slopes = thinned.of_copula(moved, some).scores(coefs) - scores
        # Slopes by log-odds become slopes by probability.
        slopes *= (2.0 * weights * (1.0 + np.cosh(x)) / (step * weights.sum()))[:, None]
        order = np.argsort(x)
        above = np.vstack([np.cumsum(slopes[order[::-1]], axis=0)[::-1], np.zeros(len(coefs))])
        # A tied row raises the other's average rank by a half.
        first, last = (np.searchsorted(x[order], spans[j].upper[0], side) for side in ("left", "right"))
        correction += 0.5 * (above[first] + above[last])
    return correction - np.average(
        correction, axis=0, weights=None if data.weights is None else data.weights[0]
    )
