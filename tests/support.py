"""Paths and helpers that several test modules share."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import copmodels as cm
from copmodels.numerics.jet import variable

ROOT = Path(__file__).parents[1]
REFERENCE = ROOT / "tests" / "reference"
OUTSIDE_DATA = ROOT.parent / "shared" / "data"
# References and closed forms give the errors of a large sample.
PLAIN = {"use_correction": False}
SHAPES = {
    "sigma": 0.6,
    "shape": 2.5,
    "phi": 9,
    "df": 5,
    "xi": 0.1,
    "power": 1.4,
    "shape2": 1.8,
    "kappa": 0.5,
    "slope1": 0.6,
    "slope3": 2.2,
    "trials": 12,
    "alpha": 0.5,
    "cut1": -0.4,
    "cut2": 0.9,
    "zero": 0.25,
    "one": 0.15,
}


def shapes_of(margin):
    """Return the usual values of a margin's parameters but the first. A Tweedie's phi is no precision."""
    shapes = SHAPES | ({"phi": 2.0} if margin.name == "tweedie" else {})
    return [shapes.get(parameter.name, 1.5) for parameter in margin.parameters[1:]]


def outside_csv(name):
    """Read a data set whose licence keeps it out of the repository, or skip the test."""
    if not (OUTSIDE_DATA / name).exists():
        pytest.skip(f"{name} may not be redistributed and is not in ../shared/data")
    return pd.read_csv(OUTSIDE_DATA / name)


def assert_exact(found, expected):
    """Compare to 1e-8, relative for values larger than one."""
    expected = np.asarray(expected, dtype=float)
    error = np.abs(found - expected) / np.maximum(1, np.abs(expected))
    assert np.all(error <= 1e-8), f"{np.sum(~(error <= 1e-8))} differ, by up to {error.max():.2g}"


def assert_derivatives(function, *points, tolerance=2e-6):
    """Check a function's jet against central differences of its values, and of its checked slopes."""
    points, step = [np.asarray(point, dtype=float) for point in points], 1e-5

    def jet(order, moved=None, shift=0.0):
        with np.errstate(all="ignore"):
            return function(*[variable(p + shift * (i == moved), i, order) for i, p in enumerate(points)])

    def close(found, expected, scale):
        assert np.all(np.abs(found - expected) <= scale * tolerance * (1 + np.abs(expected)))

    exact = jet(2).expanded()
    for i in range(len(points)):
        close(exact.grad.get(i, 0), (jet(0, i, step) - jet(0, i, -step)) / (2 * step), 1)
        up, down = jet(1, i, step).grad, jet(1, i, -step).grad
        for j in range(i, len(points)):
            close(exact.hess.get((i, j), 0), (up.get(j, 0) - down.get(j, 0)) / (2 * step), 10)


def simulate(margins, copula, n, seed, theta=None, slope=0.4):
    """Return responses y1, y2, ... whose first predictors are 0.2 + slope * x, with the usual shapes."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=n), "z": rng.uniform(-1, 1, n)})
    family = cm.copulas.get(copula)
    params = [0.5] * len(family.parameters) if theta is None else theta(data) if callable(theta) else theta
    u = family.rvs(*params, size=n, dim=len(margins), rng=rng)
    for j, name in enumerate(margins):
        margin = cm.margins.get(name)
        first = margin.parameters[0]
        location = first.natural(first.from_predictor(0.2 + slope * data["x"].to_numpy()))
        data[f"y{j + 1}"] = margin.ppf(u[:, j], location, *shapes_of(margin))
    return data
