"""Messy and bad input to path models, and saving them."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from models.path_samples import MEDIATION, SYSTEM, system, with_correlation
from numpy.testing import assert_allclose

import copmodels as cm

PATHS = ["a:x", "y:a", "y:x"]


def assert_same(found, expected, names=PATHS):
    assert_allclose(found.params[names], expected.params[names], rtol=1e-6)
    assert_allclose(found.bse[names], expected.bse[names], rtol=1e-5)


@pytest.mark.parametrize("margins", ["empirical", "normal", "logistic"])
@pytest.mark.parametrize(
    "change",
    [
        lambda d: d.sample(frac=1, random_state=0).set_axis(["r"] * len(d)),
        lambda d: d.astype({"x": "Float64", "a": object}).assign(z=np.nan),
        lambda d: d.assign(x=d["x"] * 1e9, a=d["a"] * 1e-9, y=d["y"] + 1e6),
        lambda d: {name: column.to_numpy() for name, column in d.items()},
    ],
)
def test_messy_frames_give_the_clean_fit(change, margins):
    data = system(100)
    assert_same(*(cm.pathmodel(MEDIATION, d, margins=margins).fit() for d in (change(data), data)))


def test_ranks_ignore_any_increasing_transform():
    data = system(100)
    assert_same(*(cm.pathmodel(MEDIATION, d).fit() for d in (np.exp(10 * data), data)))


def test_the_order_of_the_formula_does_not_matter():
    data, formula = system(), "y ~ x + b + c | c ~ a\n | b ~ z + x | a ~ x + z"
    one, two = (cm.pathmodel(text, data).fit() for text in (SYSTEM, formula))
    assert_same(one, two, ["a:x", "b:z", "c:a", "y:b"])
    assert_allclose(two.effects().loc[one.effects().index], one.effects(), atol=1e-7)


def test_missing_rows_are_dropped_jointly_and_counted():
    data = system(100)
    data.loc[3, "x"] = data.loc[7, "y"] = data.loc[9, "z"] = np.nan
    res = cm.pathmodel(MEDIATION, data).fit()
    assert_same(res, cm.pathmodel(MEDIATION, data, subset=~data.index.isin([3, 7])).fit())
    assert res.n_dropped == 2 and "Dropped (missing)" in str(res.summary())
    assert res.predict().index.equals(data.index.drop([3, 7]))


@pytest.mark.parametrize("margins", ["empirical", "normal"])
def test_frequency_weights_repeat_rows(margins):
    data = system(100).assign(w=np.arange(100) % 4)
    weighted = cm.pathmodel("a ~ x | y ~ a", data, margins=margins, freq_weights="w").fit()
    repeated = cm.pathmodel("a ~ x | y ~ a", data.loc[data.index.repeat(data["w"])], margins=margins).fit()
    assert_same(weighted, repeated, PATHS[:2])
    assert_allclose(weighted.predict(data), repeated.predict(data))
    assert_allclose(weighted.normality(), repeated.normality())
    assert_allclose(tuple(weighted.saturated_test()), tuple(repeated.saturated_test()), rtol=1e-5)
    assert_allclose(weighted.cross_validate(folds="w"), repeated.cross_validate(folds="w"))


def test_arrays_and_reserved_names():
    data = system(100)
    expected = cm.pathmodel("y ~ x + z", data).fit().params.to_numpy()
    design = np.column_stack([np.ones(100), data["x"], data["z"]])
    assert_allclose(cm.PathModel(data["y"].to_numpy(), design).fit().params, expected)
    assert_allclose(
        cm.pathmodel("y ~ theta + df", data.assign(theta=data["x"], df=data["z"])).fit().params, expected
    )
    system_of_arrays = cm.PathModel(data[["a", "y"]], [data[["x"]], data[["a", "x"]]]).fit()
    assert_same(system_of_arrays, cm.pathmodel(MEDIATION, data).fit())


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("group ~ x", {}, "'group' is categorical, and its labels have no order"),
        ("y ~ x + flag", {"copula": "t"}, "categorical covariates needs the Gaussian copula"),
        ("I(y > 0) ~ x", {"margins": {"x": "logistic"}}, "cannot give 'x' a logistic margin"),
        ("y ~ x + flag", {"margins": {"x": "logistic"}}, "'x' is conditioned on"),
        ("y ~ x + text", {}, "'text' holds .* Convert it"),
        ("y ~ x + one", {}, "'one' is constant"),
        ("y ~ xx", {}, "Did you mean 'x'"),
        ("y ~ log(x)", {}, "log needs positive"),
        ("y ~ x:group", {}, r"Write x \* group"),
        ("y ~ s(x)", {}, "no smooths"),
        ("a ~ x | y ~ a + x | a ~~ y", {}, "cannot tell the arrow from 'a' to 'y'"),
        ("a ~ x | y ~ a | x ~~ y", {}, "residuals of two responses"),
        ("a ~ x | b ~ z | a ~~ bb", {}, "Did you mean 'b'"),
        ("a ~ x | b ~ z | a ~~ 0.5*b", {}, "Write m1 ~~ m2"),
        ("a ~~ b", {}, "has no path"),
        ("a ~ x | b ~ z | a ~~ b", {"copula": "t"}, "~~ between different equations needs the Gaussian"),
        ("I(x > 0) ~ x2 + flag", {}, "perfect separation"),
        ("flag ~ x | selected(y, flag == 1) ~ z", {}, "censored or selected"),
        ("y ~ x", {"by": "one"}, "no groups to compare"),
        ("y ~ x + flag", {"by": "flag"}, "In the group 0"),
        ("y + a ~ x | theta ~ z", {}, "'theta' has no place"),
        ("y + a ~ 1", {}, "has no path"),
        ("y ~ a | a ~ y", {}, "cycle"),
        ("a ~ x | y ~ I(a**2)", {}, "computed from the response 'a'"),
        ("censored(y, left=y < 0) ~ x", {}, "is censored"),
        ("y ~ a + x + z + I(x + z)", {}, r"variables 'x', 'z', 'I\(x \+ z\)' are collinear"),
        ("y ~ x + exp(x)", {}, r"'x', 'exp\(x\)' are collinear in their ranks"),
        ("y ~ x + z + a", {"subset": [0, 1, 2, 3]}, "more coefficients than rows"),
        ("y ~ x", {"margins": {"x": "poisson"}}, "poisson margin of 'x' is not continuous"),
        ("y ~ x", {"margins": "gamma"}, "gamma margin needs values above 0"),
        ("y ~ x", {"margins": {"z": "normal"}}, "'z' is not a variable"),
        ("y ~ x", {"margins": ["normal"]}, r"1 entries for 2 variables \(y, x\)"),
        ("y ~ x", {"copula": "independence"}, "every path is zero"),
        ("y ~ x + z", {"copula": "plackett"}, "exactly 2"),
        ("a ~ x | y ~ a", {"copula": "gumbel"}, "cannot leave paths out"),
    ],
)
def test_bad_input_is_refused_by_name(formula, options, message):
    rows = np.arange(60)
    data = system(60).assign(
        group=np.array(list("pqr"))[rows % 3],
        flag=rows % 2,
        text=rows.astype(str),
        one=1.0,
        x2=lambda d: np.exp(d["x"]),
    )
    with pytest.raises(cm.InputError, match=message):
        cm.pathmodel(formula, data, **options).fit()


@pytest.mark.parametrize(
    ("formula", "copula", "options", "message"),
    [
        ("a ~ x | y ~ a", "t", {}, "df is on the boundary"),
        ("y ~ I(-c)", "clayton", {}, "clayton90"),
        ("y ~ np.maximum(x, 0)", "frank", {}, "has one value in 48% of the rows"),
        ("y ~ x + c", "gaussian", {"maxiter": 0}, "did not converge"),
    ],
)
def test_a_doubtful_fit_says_so_once(formula, copula, options, message):
    with pytest.warns(cm.FitWarning, match=message) as caught:
        res = cm.pathmodel(formula, system(seed=4), copula=copula).fit(**options)
    assert len(caught) == 1 and np.isfinite(res.bse).all() == res.converged == ("maxiter" not in options)
    assert res.summary().blocks[0].text == res.warnings[0]


@pytest.mark.parametrize("margins", ["normal", "empirical"])
def test_nearly_perfect_dependence_is_fitted(margins):
    rho = np.sin(0.98 * np.pi / 2)
    data = with_correlation([[1, rho, rho**2], [rho, 1, rho], [rho**2, rho, 1]], "xay", 1000)
    res = cm.pathmodel("a ~ x | y ~ a", data, margins=margins).fit()
    assert_allclose(res.params.iloc[:2], rho, atol=3e-4)
    assert res.converged and np.all(res.bse.iloc[:2] < 2e-4)


def test_a_row_forty_deviations_out_keeps_its_exact_likelihood():
    data = system(4000)
    data.loc[0, "y"] = 100
    res = cm.pathmodel("y ~ x", data, margins="normal").fit()
    expected = -4000 * (np.log(2 * np.pi) + 1 + 0.5 * np.linalg.slogdet(data[["x", "y"]].cov(ddof=0))[1])
    assert res.llf == pytest.approx(expected) == res.model.loglike(res.params)


@pytest.mark.parametrize(
    ("formula", "margins", "copula"),
    [
        ('a ~ center(x) | Q("y z") ~ a', {"a": "logistic"}, "t"),
        ("a ~ x", "normal", "gaussian"),
        ("a ~ x", "empirical", "frank"),
    ],
)
def test_saved_results_are_the_same(formula, margins, copula, tmp_path):
    data = system(100, df=3).rename(columns={"y": "y z"})
    res = cm.pathmodel(formula, data, margins=margins, copula=copula).fit()
    res.save(tmp_path / "paths.cm")
    for other in (cm.load(tmp_path / "paths.cm"), pickle.loads(pickle.dumps(res)), copy.deepcopy(res)):
        assert str(other.summary()) == str(res.summary())
        pd.testing.assert_frame_equal(other.predict(data + 1), res.predict(data + 1))
    boot = res.bootstrap(5, rng=0)
    assert pickle.loads(pickle.dumps(boot)).paths().equals(boot.paths())


def test_estimates_outlive_the_data():
    res = cm.pathmodel(MEDIATION, system(100)).fit()
    aic, _ = res.aic, res.least_squares
    res.remove_data()
    assert res.aic == aic and res.wald_test("y:a = 0").pvalue == pytest.approx(res.pvalues["y:a"])
    with pytest.raises(cm.UnsupportedError, match="remove_data"):
        res.least_squares  # noqa: B018
