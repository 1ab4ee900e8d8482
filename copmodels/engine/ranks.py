"""How a row, and the margins' error, reach the copula's estimate through the ranks."""

import numpy as np

from copmodels.engine.components import CopulaComponent, Place
from copmodels.engine.data import Data
from copmodels.engine.likelihood import Snapshot
from copmodels.engine.matrices import positive_inverse, pseudo_power
from copmodels.engine.predictor import Predictor
from copmodels.engine.terms import Constant
from copmodels.engine.weights import Weights
from copmodels.margins import Observed
from copmodels.numerics.branches import quiet
from copmodels.numerics.ranks import rank_log_odds
from copmodels.numerics.span import Span

# The correction is an average over rows, and this many fix it to a fraction of a percent.
CORRECTION_ROWS = 50_000
# The step, in log-odds, of the forward difference.
STEP = 1e-6
# The lines' errors are redrawn in mirrored pairs: as many as fit in so many rows, up to this number.
SCRAMBLED_ROWS, MOST_PAIRS = 5000, 16
# The bias of ranks is simulated on so many rows in all, for samples up to the second size.
SIMULATED_ROWS, MOST_BIASED_ROWS, LONGEST_BIAS = 4000, 1000, 0.5


@quiet
def rank_correction(at: Snapshot) -> np.ndarray:
    """Return what each row adds to the copula's score by shifting the ranks of the others.

    This is the correction of Genest, Ghoudi and Rivest (1995). Its shape is (rows, copula's coefficients).
    """
    likelihood, data = at.likelihood, at.data
    coefs = at.coefs[0, likelihood.dependence.block]
    rows = likelihood.representative_rows(data, CORRECTION_ROWS)
    dependence, some = likelihood.on_rows(rows).dependence, data.on_rows(rows)
    spans = [span.indexed(lambda array: array[:, rows]) for span in at.spans]
    scores, shares = (
        dependence.objective(spans, some).scores(coefs),
        some.row_weights / some.row_weights.sum(),
    )
    correction = np.zeros((data.nobs, len(coefs)))
    for j, ranks in at.ranks.items():
        x, moved = spans[j].upper[0], [*spans[:j], Span.point(spans[j].upper + STEP), *spans[j + 1 :]]
        slopes = (dependence.objective(moved, some).scores(coefs) - scores) / STEP
        # Slopes by log-odds become slopes by probability.
        slopes *= (2.0 * shares * (1.0 + np.cosh(x)))[:, None]
        order = np.argsort(x)
        above = np.vstack([np.cumsum(slopes[order[::-1]], axis=0)[::-1], np.zeros(len(coefs))])
        # A tied row raises the other's average rank by a half.
        first, last = (np.searchsorted(x[order], ranks.upper[0], side) for side in ("left", "right"))
        correction += 0.5 * (above[first] + above[last])
    return correction - np.average(correction, axis=0, weights=data.row_weights)


@quiet
def scrambling(at: Snapshot, cov: np.ndarray) -> np.ndarray:
    """Return the mean change in the copula's score when the ranked margins' lines get their error once more.

    In large samples that error leaves the ranks alone. But where a line is poorly known, or the errors pile
    up against a limit, it scrambles them. This is the simulation step of Cook and Stefanski (1994).
    """
    likelihood, data, spans = at.likelihood, at.data, at.spans
    moved = [component for component in likelihood.ranked if not component.predictors[0].is_constant]
    if not moved or not likelihood.is_joined:
        return np.zeros(likelihood.dependence.size)
    lines = np.r_[tuple(component.columns[0] for component in moved)]
    draws = np.random.default_rng(0).standard_normal(
        (int(np.clip(SCRAMBLED_ROWS // data.nobs, 1, MOST_PAIRS)), len(lines))
    )
    draws *= np.sqrt(len(lines)) / np.linalg.norm(draws, axis=1, keepdims=True)
    spread = np.sqrt(np.diag(cov)[lines]) + 1e-100
    errors = np.zeros((2 * len(draws), likelihood.size))
    errors[:, lines] = (
        np.vstack([draws, -draws])
        @ pseudo_power(cov[np.ix_(lines, lines)] / spread / spread[:, None], 0.5)
        * spread
    )
    for component in moved:
        residuals, scale = component.residuals_and_scale(data, at.coefs)
        location = component.predictors[0]
        changes = location.at(errors[:, component.columns[0]]) - location.at(np.zeros((1, location.size)))
        spans[component.position] = Span.point(rank_log_odds((residuals - changes) / scale, data.weights))
    coefs = at.coefs[:, likelihood.dependence.block]
    after = likelihood.dependence.objective(spans, data)(
        np.repeat(coefs, len(errors), axis=0), order=1
    ).gradient
    return np.nan_to_num(after.mean(axis=0) - at.of_copula()(coefs, order=1).gradient[0])


@quiet
def rank_bias(at: Snapshot, weights: Weights) -> np.ndarray:
    """Return the bias that ranks give the copula's coefficients, by never reaching the tails.

    It is a Newton step on the difference that ranking makes to the score of samples from the copula, with its
    parameters at their mean level.
    """
    likelihood, count, dependence = at.likelihood, round(weights.worth), at.likelihood.dependence
    if not (likelihood.ranked and likelihood.is_joined) or count > MOST_BIASED_ROWS:
        return np.zeros(dependence.size)
    levels = np.array(
        [
            at.data.average(p.at(at.coefs[:, c]) + np.zeros(p.nobs))[0]
            for p, c in zip(dependence.predictors, dependence.columns)
        ]
    ).T
    constant = CopulaComponent(
        dependence.copula,
        [Predictor(p.parameter, [Constant(count)]) for p in dependence.predictors],
        Place(0, 0, 0),
    )
    shape = max(SIMULATED_ROWS // count, 1), count
    places = dependence.copula.sample(
        np.random.default_rng(0), shape, len(likelihood.margins), *constant.parameters(levels)
    )
    ranked = [rank_log_odds(x) if j in at.ranks else x for j, x in enumerate(places)]
    coefs, data = np.repeat(levels, shape[0], axis=0), Data([Observed(np.zeros(shape))])
    exact, coarse = (constant.objective(list(map(Span.point, x)), data) for x in (places, ranked))
    _, gradient, hessian = exact(coefs)
    step = positive_inverse(-hessian.mean(axis=0)) @ (coarse(coefs, order=1).gradient - gradient).mean(axis=0)
    # Near a boundary the step is long, and means nothing on the predictor's scale.
    step = np.clip(np.nan_to_num(step), -LONGEST_BIAS, LONGEST_BIAS)
    return np.concatenate([change * p.mean for change, p in zip(step, dependence.predictors)])
