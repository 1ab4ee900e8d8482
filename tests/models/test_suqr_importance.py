"""Smoothed importance sampling, against ArviZ's."""

import numpy as np
import pytest
from arviz_stats.base import array_stats

from copmodels.models.suqr.importance import leave_one_out


@pytest.mark.parametrize("draws", [40, 1000])
def test_light_and_heavy_tails_equal_arviz(draws):
    logliks = -np.abs(np.random.default_rng(0).standard_t(5, (4, draws))) * np.c_[[0.01, 0.1, 1, 3]]
    expected = array_stats.loo(logliks[:, None], chain_axis=1, draw_axis=2)
    np.testing.assert_allclose(leave_one_out(logliks).T, expected, rtol=1e-7, atol=1e-10)


def test_a_tail_of_ties_is_left_as_it_is_and_is_not_trusted():
    logliks = -np.repeat([[0.0, 1.0]], 50, axis=1)
    left_out, shape, _ = leave_one_out(logliks)[0]
    assert (left_out, shape) == (pytest.approx(-np.log(np.exp(-logliks).mean())), np.inf)
