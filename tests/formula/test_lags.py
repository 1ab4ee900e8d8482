"""Earlier rows are those of the caller's data, whichever rows are dropped."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import copmodels as cm

pytestmark = pytest.mark.filterwarnings("ignore::copmodels.FitWarning")
TERMS = {
    "lag(x)": lambda d: d.x.shift(1),
    "lag(x, 2)": lambda d: d.x.shift(2),
    "lag(x, k=back)": lambda d: d.x.shift(3),
    "lag(k)": lambda d: d.k.shift(1),
    "lag(y)": lambda d: d.y.shift(1),
    "diff(x)": lambda d: d.x.diff(),
    "diff(flag)": lambda d: d.flag.astype(int).diff(),
    "lag(x, by=g)": lambda d: d.x.groupby(d.g).shift(1),
    "lag(x, 2, by=[g, 'h'])": lambda d: d.x.groupby([d.g, d.h]).shift(2),
    "diff(log(x), by=g)": lambda d: np.log(d.x).groupby(d.g).diff(),
    "lag(diff(y))": lambda d: d.y.diff().shift(1),
    "lag(np.sin(x**back))": lambda d: np.sin(d.x**3).shift(1),
    "I(z * lag(x))": lambda d: d.z * d.x.shift(1),
}
back = 3


@pytest.fixture
def data(data):
    data.loc[::3, "v"] = data.loc[50, "x"] = data.loc[70, "g"] = np.nan
    return data.set_axis(data.index[::-1])


def fit(model, formula, data, **options):
    built = model(formula, data, **options)
    return built.fit(draws=40, chains=2, rng=0) if model is cm.suqr else built.fit()


@pytest.mark.parametrize("term", TERMS)
def test_terms_equal_columns_made_beforehand(term, data, tmp_path):
    made, subset = data.assign(made=TERMS[term]), data.z < 1
    results = cm.copreg(f"y + v ~ {term}", data, subset=subset).fit()
    truth = cm.copreg("y + v ~ made", made, subset=subset).fit()
    assert_allclose(results.params, truth.params, rtol=1e-9)
    results.save(tmp_path / "fit")
    for other in (results, cm.load(tmp_path / "fit"), pickle.loads(pickle.dumps(results))):
        pd.testing.assert_frame_equal(other.predict(data), truth.predict(made))
        pd.testing.assert_frame_equal(other.predict(), truth.predict())


@pytest.mark.parametrize("model", [cm.copreg, cm.suqr, cm.pathmodel])
def test_every_model_takes_lags(model, data, tmp_path):
    made = data.assign(dy=data.y.diff(), ly=data.y.shift(1), dx=data.x.diff())
    results = fit(model, "diff(y) + v ~ lag(y) + diff(x)", data)
    truth = fit(model, "dy + v ~ ly + dx", made)
    results.save(tmp_path / "fit")
    loaded = cm.load(tmp_path / "fit")
    assert_allclose(loaded.params, truth.params, rtol=1e-6)
    assert_allclose(loaded.predict(data), truth.predict(made), rtol=1e-6)
    assert "lag(y)" in loaded.report(reps=0).to_text()


def test_lags_in_factors_smooths_and_recursive_models(data):
    made = data.assign(lg=data.g.shift(1), lx=data.x.shift(1), dy=data.y.diff())
    results = cm.copreg("y ~ lag(g) + s(lag(x)) | v ~ diff(y)", data, copula="independence").fit()
    truth = cm.copreg("y ~ lg + s(lx) | v ~ dy", made, copula="independence").fit()
    assert_allclose(results.predict(data), truth.predict(made), rtol=1e-6)
    assert results.model.spec.formula.regressors["v"] == ("y",)
    assert results.simulate(data, reps=2, rng=0).notna().any(axis=None)
    assert results.lr_test("y ~ s(lag(x))").statistic == pytest.approx(truth.lr_test("y ~ s(lx)").statistic)


def test_a_row_alone_needs_its_lag(data):
    results = cm.copreg("y ~ lag(x, k=1)", data).fit()
    with pytest.raises(cm.InputError, match=r"a column called 'lag\(x\)'"):
        results.predict({"x": 2.0})
    assert results.predict({"lag(x)": 2.0}).iloc[0, 0] == pytest.approx(results.params.iloc[:2] @ [1, 2])
    assert results.get_margeff().loc[("y", "lag(x)"), "estimate"] == pytest.approx(results.params.iloc[1])


@pytest.mark.parametrize(
    "term", ["lag(x, 0)", "lag(x, -1)", "lag(x, 1.5)", "lag(x, g)", "lag()", "diff(x, 2)", "lag(x, by=z > 0)"]
)
def test_bad_arguments(term, data):
    with pytest.raises(cm.InputError, match="whole number of 1 or more"):
        cm.copreg(f"y ~ {term}", data)


def test_a_function_of_the_users_own_keeps_its_name(data):
    def diff(a):
        return a - 1

    results = cm.copreg("y ~ diff(x)", data).fit()
    assert_allclose(results.predict(data), cm.copreg("y ~ x", data).fit().predict(data))
    model = cm.CopulaRegression.from_formula("y ~ diff(z)", data, eval_env={"diff": np.diff})
    assert model.fit().nobs == len(data) - 1


@pytest.mark.parametrize("model", [cm.copreg, cm.suqr, cm.pathmodel])
@pytest.mark.parametrize(
    "term",
    [
        "z.diff().fillna(0)",
        "z.shift(1)",
        "np.cumsum(z)",
        "np.roll(z, 1)",
        "np.diff(z)",
        "z.rolling(3, min_periods=1).mean()",
        "z.groupby(h).cumcount()",
        "C(h.shift(1))",
        "x.ffill()",
    ],
)
def test_other_code_that_reads_neighbours_is_refused(model, term, data):
    with pytest.raises(cm.InputError, match=r"lag\(x"):
        model(f"y + v ~ {term}", data)


def test_neighbours_may_be_read_while_every_row_is_there(data):
    results = cm.copreg("y ~ z.cumsum()", data).fit()
    assert_allclose(results.params, cm.copreg("y ~ t", data.assign(t=data.z.cumsum())).fit().params)
    for options in ({"subset": data.flag}, {"freq_weights": data.k - 1}):
        with pytest.raises(cm.InputError, match="left out"):
            cm.copreg("y ~ z.cumsum()", data, **options)
    with pytest.raises(cm.InputError, match="without a value"):
        cm.copreg("y ~ z.shift(1)", data)
    assert cm.copreg("y + v ~ I(z - z.mean()) + z.groupby(h).transform('max')", data).fit().nobs == 80
