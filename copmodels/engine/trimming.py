"""Starts that ignore outliers, for margins that have another maximum there."""

import numpy as np

from copmodels.engine.components import MarginComponent
from copmodels.engine.likelihood import Snapshot

# Rows that are looked at, the random subsets that searches start from, and the steps of each.
MOST_ROWS, STARTS, STEPS = 400, 30, 4
# With more coefficients than this, hardly any subset is free of outliers.
MOST_COEFFICIENTS = 20
# The trimmed line is another one if its residuals are at most this share of the fit's.
CLOSER = 0.6


def _trimmed_line(design: np.ndarray, y: np.ndarray, half: int) -> np.ndarray:
    """Return least trimmed squares, by the concentration steps of Rousseeuw and Van Driessen (2006)."""
    size, rng = design.shape[1], np.random.default_rng(0)
    rows = rng.permuted(np.tile(np.arange(len(y)), (STARTS, 1)), axis=1)[:, : size + 1]
    for _ in range(STEPS):
        chosen = design[rows].swapaxes(1, 2)
        lines = np.linalg.solve(chosen @ design[rows] + 1e-9 * np.eye(size), chosen @ y[rows, None])[..., 0]
        squares = (y - lines @ design.T) ** 2
        rows = np.argpartition(squares, half - 1, axis=1)[:, :half]
    return lines[np.take_along_axis(squares, rows, axis=1).sum(axis=1).argmin()]


def trimmed_start(at: Snapshot, component: MarginComponent) -> np.ndarray | None:
    """Return the coefficients with one margin started from the half of the rows that a line fits best.

    The copula's are NaN. There is no such start where that line is much like the fit's.
    """
    location, line = component.predictors[0], component.columns[0]
    if not component.margin.discounts_outliers or not 0 < location.size <= MOST_COEFFICIENTS:
        return None
    order = at.likelihood.content_order(at.data)
    rows = order[np.unique(np.linspace(0, len(order) - 1, MOST_ROWS).round().astype(int))]
    target = np.ravel(
        location.parameter.to_predictor(component.margin.rough_location(component.values(at.data)))
    )
    design, y = (
        location.on_rows(rows).dense(),
        (target if location.offset is None else target - location.offset)[rows],
    )
    half, start = (len(rows) + location.size + 1) // 2, at.coefs.copy()
    start[0, line] = _trimmed_line(design, y, half)
    before, after = (
        np.sort(np.abs(component.residuals(at.data, coefs))[0, rows])[half - 1] for coefs in (at.coefs, start)
    )
    if not 0 < after < CLOSER * before:
        return None
    component.start_at(start, [after, *np.ones(len(component.predictors) - 2)], first=1)
    start[:, at.likelihood.dependence.block] = np.nan
    return start[0]
