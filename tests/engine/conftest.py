import numpy as np
import pytest


@pytest.fixture
def matrix():
    """A design of 200 rows: an intercept and three covariates."""
    return np.c_[np.ones(200), np.random.default_rng(0).normal(size=(200, 3))]
