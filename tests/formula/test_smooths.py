import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import make_smoothing_spline

from copmodels.errors import InputError


def penalties(design):
    diagonal = np.zeros(len(design.names))
    for smooth in design.smooths:
        diagonal[smooth.columns] = smooth.penalty
    return np.diag(diagonal)


def test_with_a_knot_per_value_it_is_scipys_smoothing_spline(design_of):
    rng = np.random.default_rng(2)
    x = np.sort(rng.lognormal(size=15))
    y = np.sin(x) + rng.normal(size=15) / 5
    design = design_of("s(x, k=40)", pd.DataFrame({"x": x, "y": y}))
    assert design.matrix.shape == (15, 15)
    # One multiplier converts the penalty to the integral of the squared second derivative.
    grid, basis = design.smooths[0].curve(20001)
    step = grid[1] - grid[0]
    integrals = ((np.diff(basis, 2, axis=0) / step**2) ** 2).sum(axis=0) * step
    multiplier = 0.3 * integrals[1] / design.smooths[0].penalty[1]
    X = design.matrix
    coefs = np.linalg.solve(X.T @ X + multiplier * penalties(design), X.T @ y)
    assert_allclose(coefs[0] + basis @ coefs[1:], make_smoothing_spline(x, y, lam=0.3)(grid), atol=1e-5)


def test_columns_are_centred_and_extend_linearly(design_of, data):
    design = design_of("z + s(x)", data)
    (smooth,) = design.smooths
    assert design.names[2:] == [f"s(x)[{j}]" for j in range(1, 10)]
    assert smooth.penalty[0] == 0 and (smooth.penalty[1:] > 0).all()
    assert_allclose(design.matrix[:, smooth.columns].sum(axis=0), 0, atol=1e-10)
    gram = design.matrix.T @ design.matrix / len(data)
    assert_allclose(design.root.T @ design.root, gram + penalties(design), atol=1e-10)
    end = data.x.max()
    basis = design.build({"x": [end - 1e-5, end, end + 1, end + 7], "z": 0})[0]
    assert_allclose(basis[2] - basis[1], (basis[1] - basis[0]) / 1e-5, atol=1e-5)
    assert_allclose(basis[3] - basis[1], 7 * (basis[2] - basis[1]), atol=1e-10)
    assert_allclose(design.build(data[4:5])[0], design.matrix[4:5], atol=1e-13)


def test_very_skewed_values_stay_well_conditioned(design_of):
    x = np.random.default_rng(3).lognormal(sigma=3, size=20_000)
    design = design_of("s(x)", {"x": x, "y": np.log(x)})
    assert np.linalg.cond(design.matrix) < 100
    assert_allclose(design.build({"x": x[-3:]})[0], design.matrix[-3:], atol=1e-12)


def test_cyclic_smooths_wrap(design_of, data):
    data["month"] = np.arange(120) % 12 + 1
    design = design_of("s(month, period=12, k=20)", data)
    assert design.matrix.shape[1] == 12 and (design.smooths[0].penalty > 0).all()
    basis = design.build({"month": [0.5, 12.5, -23.5, 1, 12]})[0]
    assert_allclose(basis[1:3], basis[[0, 0]], atol=1e-10)
    assert np.abs(basis[3] - basis[4]).max() > 0.1
    ends = design_of("s(x, cyclic=True)", data).smooths[0].curve(2)[1]
    assert_allclose(ends[0], ends[1], atol=1e-8)


@pytest.mark.parametrize("rhs", ["s(x, by=g, k=5)", "C(g) + s(x, 5, g)"])
def test_by_a_factor(design_of, data, rhs):
    design = design_of(rhs, data)
    assert [smooth.name for smooth in design.smooths] == ["s(x):g[a]", "s(x):g[b]", "s(x):g[c]"]
    assert len(design.names) == 3 + 3 * 4
    for level, smooth in zip("abc", design.smooths):
        block = design.matrix[:, smooth.columns]
        assert not block[data.g != level].any()
        assert_allclose(block.sum(axis=0), 0, atol=1e-10)
        at_start = design.build({"x": data.x.min(), "g": level})[0][:, smooth.columns]
        assert_allclose(smooth.curve()[1][:1], at_start)


def test_by_a_number_leaves_a_linear_coefficient_unpenalised(design_of, data):
    design = design_of("s(x, by=z)", data)
    free = design.matrix[:, 1:][:, design.smooths[0].penalty == 0]
    target = data.z * (2 + 3 * data.x)
    assert_allclose(free @ np.linalg.lstsq(free, target)[0], target)


def test_dates(design_of, data):
    data = data.assign(day=pd.date_range("2020-01-01", periods=120), t=np.arange(120))
    design = design_of("s(day)", data)
    assert_allclose(design.matrix, design_of("s(t)", data).matrix, atol=1e-9)
    assert design.smooths[0].curve()[0][0] == np.datetime64("2020-01-01")
    assert_allclose(design.build({"day": "2020-01-03"})[0], design.matrix[2:3])


@pytest.mark.parametrize(
    ("rhs", "message"),
    [
        ("s(g)", "categorical"),
        ("s(x, k=2)", "from 3 to"),
        ("s(x, period=-1)", "positive"),
        ("s(k // 2)", "at least 3 distinct"),
        ("x + s(x)", "collinear with .*'x'"),
        ("s(x) + s(x, k=5)", "twice"),
    ],
)
def test_errors(design_of, data, rhs, message):
    with pytest.raises(InputError, match=message):
        design_of(rhs, data)
