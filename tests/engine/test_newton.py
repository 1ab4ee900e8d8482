"""The solver alone, on objectives whose maxima are known."""

import numpy as np
import pytest
import statsmodels.api as sm

from copmodels.engine.endings import Status
from copmodels.engine.newton import maximise
from copmodels.engine.objective import Objective
from copmodels.engine.predictor import Predictor
from copmodels.engine.terms import Constant, Dense, Mapped, Term
from copmodels.numerics.parameters import Parameter

NO_PENALTY = np.zeros((4, 4))


def poisson(terms, counts, weights=None):
    """The Poisson log-likelihood of a batch of responses, up to a constant."""

    def summands(pick, params):
        return pick(np.atleast_2d(counts)) * params[0] - np.exp(params[0])

    return Objective([Predictor(Parameter("eta"), terms)], summands, terms[0].nobs, weights)


def of_one_number(function, **limits):
    predictor = Predictor(Parameter("x", **limits), [Constant(1)])
    return Objective([predictor], lambda pick, params: function(params[0]), 1)


def counts_for(matrix, batch=1):
    return np.random.default_rng(1).poisson(np.exp(matrix @ [1, 0.5, -0.3, 0]), (batch, len(matrix)))


@pytest.mark.parametrize("start", [0, -6, 4])
def test_each_member_of_a_batch_reaches_its_own_maximum(matrix, start):
    counts = counts_for(matrix, 3)
    found = maximise(poisson([Dense(matrix)], counts), np.full((3, 4), float(start)), NO_PENALTY)
    assert list(found.status) == [Status.CONVERGED] * 3
    for y, coefs, hessian in zip(counts, found.coefs, found.hessian):
        expected = sm.Poisson(y, matrix).fit(disp=0)
        np.testing.assert_allclose(coefs, expected.params, atol=1e-6)
        np.testing.assert_allclose(np.linalg.inv(-hessian), expected.cov_params(), rtol=1e-3)


def test_weights_count_as_copies_of_rows(matrix):
    counts, copies = counts_for(matrix), np.arange(200) % 3
    found = maximise(poisson([Dense(matrix)], counts, copies[None] * 1.0), np.zeros((1, 4)), NO_PENALTY)
    expected = sm.Poisson(counts[0].repeat(copies), matrix.repeat(copies, axis=0)).fit(disp=0)
    np.testing.assert_allclose(found.coefs[0], expected.params, atol=1e-6)


def test_a_penalty_gives_ridge_regression(matrix):
    y, penalty = counts_for(matrix), np.diag([0, 50.0, 50, 50])
    squares = Objective(
        [Predictor(Parameter("mu"), [Dense(matrix)])], lambda pick, p: -0.5 * (p[0] - y) * (p[0] - y), 200
    )
    expected = np.linalg.solve(matrix.T @ matrix + penalty, matrix.T @ y[0])
    np.testing.assert_allclose(maximise(squares, np.zeros((1, 4)), penalty).coefs[0], expected, rtol=1e-9)


def test_it_climbs_out_of_a_convex_region():
    well = of_one_number(lambda x: -(x * x - 1) * (x * x - 1))
    found = maximise(well, np.array([[0.1], [-0.1]]), np.zeros((1, 1)))
    np.testing.assert_allclose(found.coefs[:, 0], [1, -1], atol=1e-6)


@pytest.mark.parametrize(("below", "status"), [("a proper model", Status.BOUNDARY), ("", Status.RUNAWAY)])
def test_a_limit_is_a_boundary_only_if_the_parameter_says_so(below, status):
    found = maximise(of_one_number(lambda x: -np.exp(x), below=below), np.zeros((1, 1)), np.zeros((1, 1)))
    assert (found.status[0], found.culprits[0, 0]) == (status, True)


def test_a_failure_is_named_and_spares_the_rest_of_the_batch(matrix):
    objective = poisson([Dense(matrix)], counts_for(matrix))
    start = np.array([[0.0] * 4, [1e4] * 4])
    assert list(maximise(objective, start, NO_PENALTY).status) == [Status.CONVERGED, Status.INVALID]
    assert maximise(objective, start[:1], NO_PENALTY, maxiter=1).status[0] == Status.UNFINISHED


class Levels(Term):
    """A dummy for each level of a factor, held as codes alone."""

    def __init__(self, codes, size):
        self.codes, self.nobs, self.size = codes, len(codes), size

    def times(self, coefs, rows=slice(None)):
        return coefs[:, self.codes[rows]]

    def sums(self, values, rows=slice(None)):
        return np.apply_along_axis(lambda v: np.bincount(self.codes[rows], v, self.size), -1, values)

    def scaled(self, values, rows=slice(None)):
        return values[:, None, :] * (self.codes[rows] == np.arange(self.size)[:, None])

    def on_rows(self, rows):
        return Levels(self.codes[rows], self.size)


def test_terms_that_hold_no_matrix_fit_as_their_matrix_does(matrix):
    counts, codes, transform = counts_for(matrix), np.arange(200) % 5, np.triu(np.ones((3, 3)))
    terms = [Levels(codes, 5), Mapped(matrix[:, 1:], transform, np.full(3, 0.5))]
    whole = np.c_[np.eye(5)[codes], matrix[:, 1:] @ transform + 0.5]
    objective, expected = poisson(terms, counts), sm.Poisson(counts[0], whole).fit(disp=0)
    found = maximise(objective, np.zeros((1, 8)), np.zeros((8, 8)))
    np.testing.assert_allclose(found.coefs[0], expected.params, atol=1e-6)
    np.testing.assert_allclose(
        objective.scores(found.coefs[0]), expected.model.score_obs(expected.params), atol=1e-4
    )


def test_a_search_whose_slope_is_only_noise_ends_at_once():
    calls = []

    def falsely_rising(x):
        calls.append(x)
        return x.through(-1e-7 * x.value, 1e-3, -1.0)

    found = maximise(of_one_number(falsely_rising), np.zeros((1, 1)), np.zeros((1, 1)))
    assert found.iterations.item() == 0
    assert len(calls) < 20
