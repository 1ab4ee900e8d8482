import numpy as np
import pandas as pd
import pytest

from copmodels.formula import parse_formula, prepare


@pytest.fixture(scope="session")
def parse():
    margin = ["sigma", "phi", "scale", "shape", "df", "zero"]
    return lambda text: parse_formula(text, margin, ["theta", "df", "delta"])


@pytest.fixture(scope="session")
def sample_of(parse):
    return lambda text, data, environment=None, **options: prepare(parse(text), data, environment, **options)


@pytest.fixture(scope="session")
def design_of(sample_of):
    return lambda rhs, data, environment=None: sample_of(f"y ~ {rhs}", data, environment).design(rhs)


@pytest.fixture
def data():
    rng, n = np.random.default_rng(0), 120
    return pd.DataFrame(
        {
            "y": rng.normal(size=n),
            "v": rng.normal(size=n),
            "x": rng.uniform(1, 5, n),
            "z": rng.normal(size=n),
            "k": rng.integers(1, 4, n),
            "g": rng.choice(["b", "a", "c"], n),
            "h": rng.choice(["no", "yes"], n),
            "flag": rng.random(n) < 0.5,
        }
    )
