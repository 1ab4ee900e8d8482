"""The errors of a location that is fitted together with the AR(1) of a single series.

They shrink with the estimated correlation, which is too low in just those samples that wander like a
covariate. The scores of such a covariate gather in the first and last rows, where a kernel cannot see them.
"""

import numpy as np

from copmodels.engine.estimating import EstimatingEquations
from copmodels.engine.groups.likelihood import GroupLikelihood
from copmodels.engine.matrices import pseudo_power, whitening
from copmodels.engine.persistence import cautious


def _information(design: np.ndarray, steps: np.ndarray, rho: float) -> np.ndarray:
    """Return that of a regression whose errors are an AR(1) with innovations of unit variance."""
    decay = rho ** steps[:, None]
    changes = (design[1:] - decay * design[:-1]) / np.sqrt(1 - decay**2)
    return (1 - rho**2) * (np.outer(design[0], design[0]) + changes.T @ changes)


def for_one_series(equations: EstimatingEquations, cov: np.ndarray) -> np.ndarray:
    """Return a covariance in which a series' location has at least the errors of a more persistent AR(1)."""
    at, likelihood = equations.at, equations.at.likelihood
    if not (isinstance(likelihood, GroupLikelihood) and likelihood.is_joined and equations.is_maximum):
        return cov
    panel, (margin,) = likelihood.structure.panel, likelihood.margins
    rho, location = float(likelihood.dependence.parameters(at.coefs)[0].max()), margin.predictors[0]
    if not panel.is_series or panel.times is None or likelihood.is_pairwise(at.data) or rho <= 0:
        return cov
    line, design, steps = margin.columns[0], location.dense()[panel.order], np.diff(panel.times[panel.order])
    higher = max(float(cautious(np.array(rho), steps.sum() + 1)), rho)
    model, fitted = equations.naive[line, line], _information(design, steps, rho)
    # A smooth's penalty holds its curve as firmly under either.
    penalty = equations.penalty[line, line] * np.trace(fitted) / np.trace(equations.information[line, line])
    white = whitening(fitted + penalty)
    stretch = white @ pseudo_power(white.T @ (_information(design, steps, higher) + penalty) @ white, -0.5)
    stretch = stretch @ np.linalg.inv(white)
    white = whitening(least := stretch @ model @ stretch.T)
    shares, directions = np.linalg.eigh(white.T @ cov[line, line] @ white)
    axes, found = least @ white @ directions, cov.copy()
    found[line, line] += (axes * np.maximum(1 - shares, 0.0)) @ axes.T
    return found
