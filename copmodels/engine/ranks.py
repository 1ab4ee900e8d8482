"""How a row reaches the copula's estimate through the ranks of all the others."""

from collections.abc import Callable

import numpy as np

from copmodels.engine.groups.likelihood import GroupComponent
from copmodels.engine.likelihood import Snapshot
from copmodels.numerics.branches import quiet
from copmodels.numerics.span import Span

# The correction is an average over rows, and this many fix it to a fraction of a percent.
CORRECTION_ROWS = 50_000
# The step, in log-odds, of the forward difference.
STEP = 1e-6


def through_ranks(x: np.ndarray, every: np.ndarray, shares: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Return a map from some rows' scores' slopes by their ranks `x` to what `every` row adds to them."""
    order = np.argsort(x)
    # A tied row raises the other's average rank by a half.
    first, last = np.empty((2, len(every)), int)
    ordered, is_every = x[order], np.array_equal(x, every)
    if is_every and np.all(ordered[1:] > ordered[:-1]):
        first[order] = np.arange(len(x))
        last = first + 1
    else:
        # Searching in order is several times quicker.
        rising = order if is_every else np.argsort(every)
        first[rising], last[rising] = (np.searchsorted(ordered, every[rising], s) for s in ("left", "right"))
    # Slopes by log-odds become slopes by probability.
    factors = (2.0 * shares * (1.0 + np.cosh(x)))[:, None]

    def added(slopes: np.ndarray) -> np.ndarray:
        above = np.cumsum((slopes * factors)[order[::-1]], axis=0)[::-1]
        above = np.vstack([above, np.zeros(slopes.shape[1])])
        return 0.5 * (above[first] + above[last])

    return added


def _of_responses(at: Snapshot, coefs: np.ndarray, scores: np.ndarray) -> np.ndarray:
    likelihood, data = at.likelihood, at.data
    rows = likelihood.representative_rows(data, CORRECTION_ROWS)
    dependence, some = likelihood.on_rows(rows).dependence, data.on_rows(rows)
    spans = [span.indexed(lambda array: array[:, rows]) for span in at.spans]
    scores, shares = scores[rows], some.row_weights / some.row_weights.sum()
    correction = np.zeros((data.nobs, len(coefs)))
    for j, ranks in at.ranks.items():
        x, moved = spans[j].upper[0], [*spans[:j], Span.point(spans[j].upper + STEP), *spans[j + 1 :]]
        slopes = (dependence.objective(moved, some).scores(coefs) - scores) / STEP
        correction += through_ranks(x, ranks.upper[0], shares)(slopes)
    return correction


@quiet
def rank_correction(at: Snapshot, scores: np.ndarray) -> np.ndarray:
    """Return what each row adds to the copula's `scores` by shifting the ranks of the others.

    This is the correction of Genest, Ghoudi and Rivest (1995). Its shape is (rows, copula's coefficients).
    """
    dependence, weights = at.likelihood.dependence, at.data.row_weights
    coefs = at.coefs[0, dependence.block]
    if isinstance(dependence, GroupComponent):
        (span,) = at.spans
        added = through_ranks(span.upper[0], span.upper[0], weights / weights.sum())
        correction = added(dependence.score_slopes(span, at.data, coefs, STEP))
    else:
        correction = _of_responses(at, coefs, scores)
    return correction - weights @ correction / weights.sum()
