"""The choice of smoothing, against criteria that are computed from the hat matrix."""

import numpy as np
import pytest

from copmodels.engine.newton import maximise
from copmodels.engine.objective import Objective
from copmodels.engine.predictor import Predictor, penalised_directions
from copmodels.engine.smoothing import smooth, starting_smoothing
from copmodels.engine.terms import Dense, Penalty
from copmodels.numerics.parameters import Parameter

ROWS, WAVES = 300, np.arange(12)
X = (np.arange(ROWS) + 0.5) / ROWS
BASIS = np.cos(np.pi * X[:, None] * WAVES) * np.where(WAVES, np.sqrt(2), 1)
ROUGHNESS = WAVES[1:] ** 4.0


def chosen_curve(y):
    """Smooth `y`, whose noise has unit variance, and return the coefficients."""
    predictors = [Predictor(Parameter("mu"), [Dense(BASIS, (Penalty(np.eye(12)[1:], ROUGHNESS),))])]
    squares = Objective(predictors, lambda pick, p: -0.5 * (p[0] - y) * (p[0] - y), ROWS)
    directions = penalised_directions(predictors)

    def solve(coefs, smoothing, roughly):
        return maximise(squares, coefs, (directions.T * smoothing) @ directions)

    return smooth(predictors, solve, np.zeros((1, 12)), starting_smoothing(predictors, ROWS), ROWS).coefs[0]


def searched_curve(y):
    """The same by brute force: the smoother of the choices of REML and of the AIC."""
    curves, reml, aic = [], [], []
    for multiplier in np.exp(np.arange(-12, 20, 0.01)):
        penalty = np.diag(np.r_[0, multiplier * ROUGHNESS])
        precision = BASIS.T @ BASIS + penalty
        coefs = np.linalg.solve(precision, BASIS.T @ y)
        squares = np.sum((y - BASIS @ coefs) ** 2)
        curves.append(coefs)
        reml.append(
            squares + coefs @ penalty @ coefs + np.linalg.slogdet(precision)[1] - 11 * np.log(multiplier)
        )
        aic.append(squares + 2 * np.trace(np.linalg.solve(precision, BASIS.T @ BASIS)))
    return curves[max(np.argmin(reml), np.argmin(aic))]


@pytest.mark.parametrize("truth", [np.sin(9 * X), 3 * X**2, np.zeros(ROWS), 4 * np.sin(25 * X)])
def test_the_choice_is_the_smoother_of_reml_and_the_aic(truth):
    y = truth + np.random.default_rng(0).normal(size=ROWS)
    # The grid of multipliers has steps of 5%, so a coefficient may be off by a quarter of half a step.
    np.testing.assert_allclose(
        chosen_curve(y), searched_curve(y), atol=0.007 * np.abs(BASIS.T @ y).max() / ROWS
    )
