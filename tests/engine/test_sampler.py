"""The samplers, on targets whose distributions are known."""

import numpy as np
import pytest
from scipy import special, stats

from copmodels.engine.mcmc.approximation import Approximation, climb, fit_normal
from copmodels.engine.mcmc.convergence import Schedule, run_chains
from copmodels.engine.mcmc.sampler import Hamiltonian, Mirrored, warmed_up

MIXING = np.array([[1.0, 0.0, 0.0], [2.0, 0.5, 0.0], [-1.0, 1.0, 3.0]])
SHAPE = 3.0


def skewed(points, order):
    """Linear mixtures of the logs of gamma variables."""
    logs = np.linalg.solve(MIXING, points.T).T
    return (SHAPE * logs - np.exp(logs)).sum(axis=1), (SHAPE - np.exp(logs)) @ np.linalg.inv(MIXING)


def two_modes(points, order):
    gaps = points[:, None] - np.array([[-12.0], [12.0]])
    heights = -0.5 * (gaps**2).sum(axis=2)
    return special.logsumexp(heights, axis=1), -(special.softmax(heights, axis=1)[..., None] * gaps).sum(
        axis=1
    )


def standard(size):
    return Approximation(np.zeros(size), np.eye(size))


@pytest.mark.parametrize("kind", [Mirrored, Hamiltonian])
def test_draws_follow_a_skewed_target(kind):
    rng = np.random.default_rng(0)
    sampler = kind(skewed, fit_normal(skewed, standard(3), rng), np.zeros((16, 3)), rng)
    # Odd lengths cut a mirrored pair in two.
    draws = np.concatenate([sampler.run(count) for count in (1, 999, 2000)], axis=1).reshape(-1, 3)
    levels = np.array([0.025, 0.25, 0.5, 0.75, 0.975])
    for column in np.exp(np.linalg.solve(MIXING, draws.T)):
        shares = (column[:, None] < stats.gamma(SHAPE).ppf(levels)).mean(axis=0)
        assert np.all(np.abs(shares - levels) < 0.04 * np.sqrt(levels * (1 - levels)))


def test_the_optimiser_climbs_from_far_away():
    starts = np.array([[0.0, 0.0, 0.0], [-20.0, 10.0, 5.0], [4.0, 6.0, 0.0]])
    top = 3 * (SHAPE * np.log(SHAPE) - SHAPE)
    assert np.all(climb(skewed, starts)[1] > top - 0.3)


def test_a_normal_target_is_fitted_exactly():
    precision, centre = np.linalg.inv(MIXING @ MIXING.T), np.array([1.0, -2.0, 0.5])

    def target(points, order):
        gradient = (centre - points) @ precision
        return 0.5 * (gradient * (points - centre)).sum(axis=1), gradient

    normal = fit_normal(target, standard(3), np.random.default_rng(0))
    np.testing.assert_allclose(normal.centre, centre, atol=1e-8)
    np.testing.assert_allclose(normal.root @ normal.root.T, MIXING @ MIXING.T, atol=1e-8)


def test_a_second_mode_shows_in_rhat():
    sampler = warmed_up(two_modes, standard(2), np.array([[-9.0, -9], [9, 9]]), 8, np.random.default_rng(0))
    assert run_chains([sampler], lambda raw: raw, Schedule(8, progress=False)).rhat.min() > 1.5


def test_gradients_take_over_from_a_proposal_that_stalls():
    rng = np.random.default_rng(0)
    poor = Mirrored(skewed, Approximation(np.zeros(3), 0.15 * MIXING), np.zeros((8, 3)), rng)
    run = run_chains([poor], lambda raw: raw, Schedule(8, progress=False))
    assert run.method == Hamiltonian.name and run.rhat.max() < 1.01 and run.ess.min() > 1000
    np.testing.assert_allclose(
        run.draws.mean(axis=(0, 1)), MIXING.sum(axis=1) * special.digamma(SHAPE), atol=0.15
    )
