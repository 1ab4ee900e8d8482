"""The degrees of freedom that a margin's location takes from its dispersion, and from the copula.

Maximum likelihood leaves a variance too small by the share of the rows that the location has used up.
Allowing for that gives one normal response the errors and t tests of least squares.
"""

from typing import NamedTuple

import numpy as np

from copmodels.engine.components import MarginComponent
from copmodels.engine.errors import EvenFreedom, Freedom
from copmodels.engine.estimating import EstimatingEquations
from copmodels.engine.matrices import (
    positive_inverse,
    positive_root,
    pseudo_power,
    quadratic_forms,
    whitening,
)

# Rows that share a dispersion count as keeping at least this share of their degrees of freedom.
LEAST_KEPT = 0.02


class WelchFreedom(NamedTuple):
    """The degrees of freedom of a variance that mixes several estimated ones (Satterthwaite 1946).

    Each of `pieces` is the change in the covariance that one standard error of the dispersion makes, over
    root two, in the coordinates that `whiten` leads to.
    """

    columns: slice
    whiten: np.ndarray
    pieces: np.ndarray

    def inverse(self, slopes: np.ndarray) -> np.ndarray:
        along = slopes @ self.whiten
        along /= np.linalg.norm(along, axis=1, keepdims=True) + 1e-300
        return np.minimum(sum(quadratic_forms(along, piece) ** 2 for piece in self.pieces), 1.0)


def used_up(equations: EstimatingEquations, columns: slice) -> float:
    """Return the effective number of some coefficients."""
    absorbed = float(equations.absorbed[columns].sum())
    if not equations.penalty[columns].any():
        return absorbed + columns.stop - columns.start
    return absorbed + float(np.trace(equations.freedom[columns, columns]))


def _allow_for_location(
    equations: EstimatingEquations,
    component: MarginComponent,
    used: float,
    stretch: np.ndarray,
    shift: np.ndarray,
) -> list[Freedom]:
    """Correct one margin, if it estimates a dispersion, and return its equations' degrees of freedom.

    Its location has `used` up so many observations. It writes its part of `stretch`, a matrix for the errors
    of all the coefficients, and of their `shift`.
    """
    core = component.margin.core
    if core.ordered or not core.has_shape:
        return []
    (location, scale, *_), columns = component.predictors, component.columns[: len(core.parameters)]
    # Rows on a point mass say nothing of the family inside it.
    copies = equations.weights.copies * core.allows(component.values(equations.at.data)[0])
    count = copies.sum()
    left = max(count - used, min(count, 1.0))
    stretch[columns[0].start : columns[-1].stop] *= np.sqrt(count / left)
    freedoms: list[Freedom] = [EvenFreedom(c, left) for c in columns]
    (line, spread, *_), kept = columns, np.full((1, 1), left / count)
    if not scale.is_constant and location.size:
        kept, stretch[line, line], freedoms[0] = _by_row(equations, component, copies, used)
        stretch[spread, spread] = _stretch(scale.dense(), copies, kept[0], np.zeros((scale.size,) * 2))
    if power := scale.parameter.variance_power:
        shift[spread] = scale.sums(-np.log(kept[0]) / power + np.zeros(scale.nobs)) / scale.nobs
    return freedoms


def _stretch(design: np.ndarray, weights: np.ndarray, kept: np.ndarray, penalty: np.ndarray) -> np.ndarray:
    """Return the matrix that takes errors to those they would be if rows `kept` a share of their weight."""
    whiten = whitening((design.T * weights) @ design + penalty)
    smaller = whiten.T @ ((design.T * (weights * kept)) @ design + penalty) @ whiten
    return whiten @ pseudo_power(smaller, -0.5) @ np.linalg.inv(whiten)


def _by_row(
    equations: EstimatingEquations, component: MarginComponent, copies: np.ndarray, used: float
) -> tuple[np.ndarray, np.ndarray, WelchFreedom]:
    """Return, where the dispersion varies, the share that each row keeps, and the location's correction."""
    at, (line, spread, *_) = equations.at, component.columns
    design, scale = (predictor.dense() for predictor in component.predictors[:2])
    curvature, penalty = component.curvature(at.data, at.coefs, 0), equations.penalty[line, line]
    whiten = whitening((design.T * (curvature * copies)) @ design + penalty)
    rows = np.sqrt(curvature)[:, None] * (design @ whiten)
    # Each row holds an information of two on a log sigma.
    smoothing = equations.penalty[spread, spread] / 2
    pooled = scale @ positive_inverse((scale.T * copies) @ scale + smoothing)
    leverages = copies * (rows**2).sum(axis=1)
    kept = np.clip(1 - pooled @ (scale.T @ leverages) * used / leverages.sum(), LEAST_KEPT, 1.0)
    moves = scale @ positive_root(positive_inverse((scale.T * (copies * kept)) @ scale + smoothing))
    whiten = whitening((design.T * (curvature * copies * kept)) @ design + penalty)
    rows = np.sqrt(curvature * kept)[:, None] * (design @ whiten)
    pieces = np.array([(rows.T * (copies * move)) @ rows for move in moves.T])
    return kept[None], _stretch(design, curvature * copies, kept, penalty), WelchFreedom(line, whiten, pieces)


def allowances(
    equations: EstimatingEquations, cov: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, list[Freedom]]:
    """Return a matrix for the model's errors, the estimate's shift, and the margins' degrees of freedom.

    Where rows are dependent, a location uses up more of them, as their covariance `cov` shows.
    """
    likelihood, count = equations.at.likelihood, equations.weights.count
    stretch, shift, freedoms = np.eye(likelihood.size), np.zeros(likelihood.size), []
    used = [used_up(equations, margin.columns[0]) for margin in likelihood.margins]
    for j, margin in enumerate(likelihood.margins):
        if cov is not None and margin.assumes_distribution:
            line = margin.columns[0]
            used[j] = max(
                used[j], min(np.sum(equations.information[line, line] * cov[line, line]), count / 2)
            )
        freedoms += _allow_for_location(equations, margin, used[j], stretch, shift)
    # A correlation of residuals loses what the locations used up, and one for each that it is, on average,
    # partial to. In two stages, the slopes of dependence already get as much from the noise in their
    # derivatives by the margins.
    dependence = likelihood.dependence
    partial = max(len(dependence.copula.edges) / dependence.dim - 0.5, 0.0)
    for predictor, columns in zip(dependence.predictors, dependence.columns):
        if predictor.is_constant or likelihood.ranked or equations.is_maximum or cov is not None:
            stretch[columns] *= np.sqrt(
                count / max(count - np.mean(used) - used_up(equations, columns) - partial, 1)
            )
    return stretch, shift, freedoms
