"""What users of R, Stata and statsmodels type works, or is refused with our spelling."""

import re
import unicodedata

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose

import copmodels as cm

MODELS = [cm.copreg, cm.suqr, cm.pathmodel]
RIGHT_SIDES = {
    "x + (1 | )": "re(g, 1 + x)",
    "x + (0 | g)": "re(g, 1 + x)",
    "x + re(g, by=x)": "re(g, 1 + x)",
    "x:(1 | g)": "re(g, x)",
    "x + random(g)": "(1 | g)",
    "s(g, bs='re')": "re(g)",
    "x | g": "C(g)",
    "te(x, z, k)": "te(x, z)",
    "te(cr(x, 3), cr(z, 3))": "patsy.te",
    "ti(x, z)": "te(x, z)",
    "x^2": "I(x**2)",
    "I(k^2)": "I(x**2)",
    "I(x^2)": "I(x**2)",
    "log(k^2 + 1)": "I(x**2)",
    "I(x * 10^3)": "I(x**2)",
    "I(flag + other)": "I(1*p + 1*q)",
    "I((x > 2) + (z > 0) + k)": "I(1*p + 1*q)",
    "I(flag - other)": "I(1*p + 1*q)",
    "I(-flag)": "I(1*p + 1*q)",
    "I(~k)": "I(x == 0)",
    "I(k | flag)": "(x > 0) & (z > 0)",
    "I(flag & k > 1)": "each in brackets",
    "I(k == 1 | k == 2)": "each in brackets",
    "I(x > 2 & z > 0)": "each in brackets",
    "I(x > 2 && z > 0)": "each in brackets",
    "I(x > 2 || z > 0)": "each in brackets",
    "I(flag || other)": "each in brackets",
    "I(flag and other)": "each in brackets",
    "I(1 < x < 2)": "each in brackets",
    "I(!flag)": "negate with ~",
    "I(not flag)": "negate with ~",
    "I(x if flag else z)": "np.where",
    "I(g in ['a'])": "isin",
    "I(g %in% c('a', 'b'))": "isin",
    "I(k %% 2)": "I(x % 2)",
    "I(flag == TRUE)": "True and False",
    "k + k**2": "I(k**2)",
    "k + k*k": "I(k**2)",
    "k + k:k": "I(k**2)",
    "x*(x + z)": "I(x**2)",
    "x:z:x": "I(x**2)",
    "log(x) + log(x)**2": "I(log(x)**2)",
    "x - z": "I(a - b)",
    ".": "Name each",
    ". - v": "Name each",
    "factor(k)": "C(g)",
    "as.factor(k)": "C(g)",
    "as.numeric(flag)": "astype(float)",
    "is.na(x)": "dropped",
    "relevel(g, ref='b')": 'Treatment("b")',
    "C(g, ref='b')": 'Treatment("b")',
    "C(g, contr.sum)": "C(g, Sum)",
    "poly(x, 2)": "x + I(x**2)",
    "poly(x, 2, raw=TRUE)": "x + I(x**2)",
    "ns(x, 3)": "cr(x, df=4",
    "splines::ns(x, 3)": "cr(x, df=4",
    "ifelse(x > 2, 1, 0)": "np.where",
    "cut(x, 3)": "pd.cut",
    "log1p(x)": "np.log1p",
    "log(x, 10)": "np.log10",
    "log(x, z)": "np.log10",
    "np.maximum(x, z, v)": "takes 2 arguments",
    "ln(x)": "log(x)",
    "max(x, 2)": "np.maximum",
    "pmin(x, 2)": "np.minimum",
    "str(k)": "C(g)",
    "I(x - mean(x))": "center(x)",
    "scale(x, scale=False)": "rescale=",
    "scale(x, center=3)": "I((x - 50) / 10)",
    "x + strata(g)": "C(g)",
    "x + cluster(g)": "cov_type",
    "`x`": 'Q("its name")',
    "data$x": "name alone",
    "i.k": "C(g)",
    "ib2.k + c.x": "Treatment(2)",
    "c.x#c.z": "a:b",
    "i.g##c.x": "a*b",
    "L.x": "lag(x)",
    "x if z > 0": "subset=",
    "x [aw=k]": "sample_weights",
    "x + EntityEffects": "C(g)",
    **{f"{name}(k)": "C(g, Sum)" for name in ("Treatment", "Sum", "Helmert", "Diff", "Poly")},
    "ContrastMatrix(k)": "C(g, Sum)",
}
FORMULAS = {f"y ~ {side}": advice for side, advice in RIGHT_SIDES.items()} | {
    "cbind(y, v) ~ x": "y1 + y2",
    "Surv(x, flag) ~ z": "censored(time, right=",
    "factor(k) ~ z": "C(g)",
    "censored(x, flag) ~ z": "right=status == 0",
    "censored(x, flag, right=other) ~ z": "right=status == 0",
    "y ~ x | y ~~ v": "covariances",
}


@pytest.fixture
def data(data):
    return data.assign(other=data.v > 0)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("formula", FORMULAS)
def test_habits_are_refused_with_our_spelling(model, formula, data):
    with pytest.raises(cm.InputError, match=re.escape(FORMULAS[formula])):
        model(formula, data)


def test_other_parts_and_restrictions_are_reviewed(data):
    with pytest.raises(cm.InputError, match=r"I\(k\*\*2\)"):
        cm.copreg("y + v ~ x | theta ~ k + k**2", data)
    results = cm.copreg("y ~ k + I(k**2) + x", data).fit()
    for restriction in ("y ~ k + k**2", "y ~ I(k^2)"):
        with pytest.raises(cm.InputError, match=r"\*\*2"):
            results.lr_test(restriction)


@pytest.mark.parametrize(
    "rhs",
    [
        "I(flag | other) + I(flag & (k > 1)) + I(~other) + I(1*flag + 1*(x > 2))",
        "I(flag ^ other) + I((k & 1) == 1) + I(x + flag + other)",
        "g.isin(['a', 'c']) + x.between(2, 3) + np.maximum(x, 2) + np.log1p(k)",
        "(x + z + k)**2 - x:z",
        "(x + z):(x + z)",
        "flag*(flag + x) + g**2",
        "scale(x) + standardize(z, center=False) + cc(v, df=4, constraints='center')",
        "C(g, Helmert) + C(k, Diff) + C(h, ContrastMatrix([[0], [2]], ['two']))",
        "patsy.te(cr(x, df=3), cr(z, df=3), constraints='center')",
        "g.map(doses) + h.replace({'no': 'off'})",
        "I(g + h) + I(x * (g > 'a'))",
    ],
)
def test_what_is_unambiguous_is_patsys(design_of, data, rhs):
    names = {"np": np, "patsy": patsy, "doses": {"a": 1, "b": 2, "c": 5}}
    design = design_of(rhs, data, names)
    # patsy keeps no state for a transform that is called through its module.
    truth = patsy.dmatrix(rhs.replace("patsy.", ""), data, patsy.EvalEnvironment([names]))
    assert_allclose(design.matrix, truth, atol=1e-12)
    assert_allclose(design.build(data[3:6])[0], truth[3:6], atol=1e-12)


def test_a_spline_with_its_own_constant_names_the_constraint(data):
    with pytest.raises(cm.InputError, match='constraints="center"'):
        cm.copreg("y ~ cr(x, df=4)", data)


def test_the_summary_counts_each_side_of_the_censoring(data):
    results = cm.copreg("censored(y, right=flag) ~ x", data).fit()
    expected = f"right-censored in {data.flag.sum()} rows"
    assert expected in " ".join(str(results.summary()).split())


@pytest.mark.parametrize("name", ["dose_µg", "nº", "ｘ１", "आयु", unicodedata.normalize("NFD", "café")])
def test_any_python_name_is_a_column(data, name):
    # The other columns are what Python would respell two of the names to.
    frame = data.rename(columns={"x": name}).assign(no=data.v, x1=data.v)
    for template in ("y ~ {0} + log({0}):z + s(I({0} * k), k=4)", "log({0}) ~ z | sigma(log({0})) ~ k"):
        results, truth = (
            cm.copreg(template.format(name), frame).fit(),
            cm.copreg(template.format("x"), data).fit(),
        )
        assert_allclose(results.predict(frame), truth.predict(data))
    paths = cm.pathmodel(f"{name} ~ z | y ~ {name}", frame).fit()
    assert_allclose(paths.params, cm.pathmodel("x ~ z | y ~ x", data).fit().params)
    assert f"y:{name}" in cm.suqr(f"y ~ {name}", frame).exog_names


def test_names_that_look_alike_match(data):
    frame = data.rename(columns={"x": unicodedata.normalize("NFD", "café"), "z": "dose_\u03bcg"})
    results = cm.copreg("y ~ caf\u00e9 + I(dose_\u00b5g)", frame).fit()
    assert_allclose(results.predict(frame), cm.copreg("y ~ x + z", data).fit().predict())


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("formula", "columns", "advice"),
    [
        ("y ~ pre-test", ["pre-test"], 'Q("pre-test")'),
        ("y ~ x + pre-test", ["pre-test", "pre", "test"], 'Q("pre-test")'),
        ("y ~ log(pre-test)", ["pre-test"], 'Q("pre-test")'),
        ("pre-test ~ x", ["pre-test"], 'Q("pre-test")'),
        ("y ~ x-1", ["x-1"], 'Q("x-1")'),
        ("y ~ x/z", ["x/z"], 'Q("x/z")'),
        ("y ~ x.real", ["x.real"], 'Q("x.real")'),
    ],
)
def test_names_that_a_formula_would_take_apart(model, formula, columns, advice, data):
    with pytest.raises(cm.InputError, match=re.escape(advice)):
        model(formula, data.assign(**dict.fromkeys(columns, data.v)))


@pytest.mark.parametrize("model", MODELS)
def test_data_of_the_wrong_shape_name_the_remedy(model, data):
    with pytest.raises(cm.InputError, match="'x' is in the data's index.*reset_index"):
        model("y ~ log(x)", data.set_index(["g", "x"]))
    with pytest.raises(cm.InputError, match=r"sheet_name=None.*data\['first'\]"):
        model("y ~ x", {"first": data, "second": pd.DataFrame()})
    with pytest.raises(cm.InputError, match="read_csv"):
        model("y ~ x", "data.csv")


def test_new_rows_and_groups_in_the_index(data):
    model = cm.copreg("y ~ x", data.set_index("g"))
    with pytest.raises(cm.InputError, match="reset_index"):
        model.fit(cov_type="cluster", cov_kwds={"groups": "g"})
    with pytest.raises(cm.InputError, match="reset_index"):
        model.fit().predict(data.set_index("x"))
