import math

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose

from copmodels.errors import DataError, FormulaError, InputError

SIDES = [
    "1",
    "x + g + flag",
    "0 + g + h",
    "x*g*h",
    "g:h + x:g - 1",
    "(x + z + g)**2 - x:z",
    "g/x + (h + flag)/z",
    "C(k) + C(g, Treatment('b')):z",
    "C(g, Sum) + C(k, Poly) + C(h, levels=['yes', 'no'])",
    "bs(x, df=5):h + cr(z, df=4, constraints='center')",
    "center(np.log(center(x) + 9)) + standardize(z, ddof=1) + I(x > 2) + I(k**2)",
    "np.where(g == 'a', x, 0) + pd.cut(x, [0, 2, 3, 9])",
]


@pytest.mark.parametrize("rhs", SIDES)
def test_designs_equal_patsys_on_old_and_new_rows(design_of, data, rhs):
    design = design_of(rhs, data, {"pd": pd})
    truth = patsy.dmatrix(rhs, data)
    assert design.names == truth.design_info.column_names
    assert design.terms == truth.design_info.term_name_slices
    assert design.matrix.flags.f_contiguous
    assert_allclose(design.matrix, truth, atol=1e-12)
    assert_allclose(design.root.T @ design.root, truth.T @ truth / len(data), atol=1e-11)
    assert not np.tril(design.root, -1).any()
    for rows in ([7], [5, 3, 90]):
        assert_allclose(design.build(data.iloc[rows])[0], truth[rows], atol=1e-12)


def test_root_is_accurate_across_blocks(design_of):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"y": rng.normal(size=9000), "year": rng.integers(1990, 2020, 9000)})
    design = design_of("year + I(year**2) + I(year**3)", frame)
    whitened = np.linalg.solve(design.root.T, design.matrix.T)
    assert_allclose(whitened @ whitened.T / 9000, np.eye(4), atol=1e-6)


def test_without_intercept_factors_keep_a_reference(sample_of, data):
    sample = sample_of("y ~ g + x", data)
    design = sample.design("0 + g + x", intercept=False)
    assert design.terms == {"g": slice(0, 2), "x": slice(2, 3)}
    assert design.references == {"g": "a"}
    assert_allclose(design.matrix, patsy.dmatrix("g + x", data)[:, 1:])
    assert_allclose(design.root.T @ design.root, design.matrix.T @ design.matrix / len(data), atol=1e-12)
    assert sample.design("1", intercept=False).matrix.shape == (len(data), 0)
    assert sample.design("g+x") is sample.design("g + x")


def test_offsets(design_of, data):
    design = design_of("0 + offset(log(x)) + offset(z) + offset(2)", data)
    assert design.matrix.shape == (len(data), 0) and not design.is_constant
    assert design.variables == ("x", "z")
    assert_allclose(design.offset, np.log(data.x) + data.z + 2)
    assert_allclose(design.build({"x": [1, None], "z": [3, 3]})[1], [5, np.nan])


def test_missing_values_give_nan_rows_in_place(sample_of, data):
    sample = sample_of("y ~ bs(x, df=4) + g + flag + C(k)", data)
    design = sample.design(sample.formula.responses[0].rhs)
    new = data[:6].astype(object).set_axis(list("uvwxyz"))
    for row, name in enumerate(["x", "g", "flag", "k"]):
        new.loc[new.index[row], name] = None
    frame = sample.clean(new, design.variables)
    matrix, _ = design.build(frame)
    assert list(frame.index) == list("uvwxyz")
    assert np.isnan(matrix[:4]).all()
    assert_allclose(matrix[4:], design.matrix[4:6])
    assert np.isnan(design.build(frame[:2])[0]).all()


@pytest.mark.parametrize("factor", [1e-9, 1e9, 1e150])
def test_collinearity_is_scale_free(design_of, data, factor):
    data["x"] *= factor
    assert design_of("x + z", data).names == ["Intercept", "x", "z"]
    with pytest.raises(DataError, match="'w' .* collinear with 'x', 'z':"):
        design_of("x + v + z + w", data.assign(w=data.x / factor - 2 * data.z))


def test_names_do_not_hide_functions(design_of, data):
    data = data.assign(C=data.z, log=data.x)
    design = design_of("C(k) + C + log(log)", data, {"log": math.log, "C": 3})
    assert_allclose(design.matrix[:, -2:], np.column_stack([data.z, np.log(data.x)]))


@pytest.mark.parametrize("rhs", ["I(k**3)", "pow(k, 3)", "np.power(k, 3)"])
def test_integer_powers_do_not_overflow(design_of, data, rhs):
    assert_allclose(design_of(rhs, data.assign(k=data.k * 10**7)).matrix[:, 1], data.k**3 * 1e21)


@pytest.mark.parametrize(
    ("rhs", "message"),
    [
        ("log(k - 1)", r"'log\(k - 1\)' is infinite or undefined in 3 rows"),
        ("center(log(k - 1))", "in 3 rows"),
        ("I(x * 0 + 2)", "is constant"),
        ("I(x * 0)", "zero in every row"),
        ("C(k > 9, levels=[False])", "only level"),
        ("C(x) + z", "more coefficients than rows"),
        ("C(x):C(z)", "limit is 2,000"),
        ("bs(x, df=10**9)", "limit of 2,000"),
        ("C(g, Treatment('q'))", "contrast"),
        ("lgo(x)", "Did you mean 'log'"),
        ("sin(x)", "np.sin"),
        ("flga", "Did you mean 'flag'"),
        ("offset(g)", "must be numeric"),
        ("np.arange(120)", "reads no column"),
        ("0", "no term"),
    ],
)
def test_errors_name_the_cause(design_of, data, rhs, message):
    data["k"] = [1] * 3 + [2, 3, 4] * 39
    with pytest.raises(InputError, match=message):
        design_of(rhs, data)


@pytest.mark.parametrize("rhs", ["I(x - x.mean())", "I(x / x.max())", "I(x > x.median())", "x.rank()"])
def test_code_that_depends_on_other_rows_cannot_predict(design_of, data, rhs):
    with pytest.raises(FormulaError, match=r"center\(\)"):
        design_of(rhs, data).build(data[:5])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": 99.0}, "outside the outer knots"),
        ({"g": "q"}, "'g' has the new level 'q'"),
        ({"k": 7}, r"'C\(k\)' has the new level '7'"),
        ({"x": "two"}, "'x' held numbers"),
    ],
)
def test_bad_new_rows(design_of, data, change, message):
    with pytest.raises(DataError, match=message):
        design_of("bs(x, df=4) + g + C(k)", data).build({"x": 2, "g": "a", "k": 1} | change)


def test_overflow_on_new_rows_is_named(design_of, data):
    with pytest.raises(DataError, match="'x:z' is infinite or undefined in 1 row"):
        design_of("x:z", data).build({"x": 1e200, "z": 1e200})
