"""Labels, codes and units mean what they do in the user's own columns."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import copmodels as cm
from copmodels.errors import DataError, FormulaError

MODELS = [cm.copreg, cm.suqr, cm.pathmodel]
ABSENT = "e"


@pytest.fixture(scope="module")
def coded():
    rng, n = np.random.default_rng(0), 120
    columns = {"died": rng.integers(0, 2, n), "sex": rng.integers(1, 3, n), "ecog": rng.integers(0, 4, n)}
    return pd.DataFrame(columns | {"age": rng.uniform(40, 80, n), "time": rng.gamma(3, size=n)})


@pytest.fixture(scope="module")
def data(coded, tmp_path_factory):
    path = tmp_path_factory.mktemp("stata") / "lung.dta"
    labels = {
        "died": {0: "censored", 1: "dead"},
        "sex": {1: "male", 2: "female"},
        "ecog": {0: "good", 3: "bed"},
    }
    coded.to_stata(path, write_index=False, value_labels=labels)
    return pd.read_stata(path).assign(g=np.array(list("abcd"))[coded.ecog], k=coded.ecog)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    "term",
    [
        "I((sex == 2) | (age > 70))",
        "I(1 == sex)",
        "I(ecog > 0)",
        "ecog.isin([2, 3])",
        "np.isin(ecog, [2, 3])",
        "I(age * (Q('sex') != 'Male'))",
        "I(age * g.eq('A'))",
        "I(lag(sex) == 1)",
        "I(g == ABSENT)",
        "I(g > 1)",
        "ecog.between(1, 3)",
    ],
)
def test_a_value_that_is_no_level_is_refused(model, term, data):
    with pytest.raises(DataError, match=r"not among its levels: '.*convert_categoricals=False"):
        model(f"time ~ {term}", data)


@pytest.mark.parametrize("mask", ["died == 0", "died == 'Censored'"])
def test_a_mask_of_no_level_is_refused(mask, data):
    with pytest.raises(DataError, match="'censored', 'dead'"):
        cm.copreg(f"censored(time, right={mask}) ~ age", data)


def test_numbers_are_not_compared_with_text(coded):
    with pytest.raises(DataError, match="values are 1, 2"):
        cm.copreg("time ~ I((sex == 'male') | (age > 70))", coded)


def test_a_restricted_formula_is_reviewed(data):
    with pytest.raises(DataError, match="not among its levels"):
        cm.copreg("time ~ g", data).fit().lr_test("time ~ g.isin(['a', 'B'])")


@pytest.mark.parametrize(
    "term", ["g.isin(['a', 'b'])", "ecog.isin(['good', 1])", "I(g < 'bb')", "I(ecog <= 1)"]
)
def test_a_level_of_dropped_rows_is_no_typo(term, data):
    kept = data.k != 1
    expected = cm.copreg("time ~ I(k == 0)", data[kept]).fit().params.to_numpy()
    for model in (
        cm.copreg(f"time ~ {term}", data, subset=kept),
        cm.copreg(f"time ~ {term}", data.assign(time=data.time.where(kept))),
    ):
        assert_allclose(pickle.loads(pickle.dumps(model.fit())).params, expected)


def test_a_mask_that_censors_nothing_warns(coded):
    with pytest.warns(cm.FitWarning, match="censors no row.*'status' holds 1, 2"):
        cm.copreg("censored(time, right=status == 0) ~ age", coded.assign(status=coded.died + 1))


@pytest.mark.parametrize("model", MODELS)
def test_codes_are_the_users_own(model, data):
    frame = data.assign(e=pd.Categorical(data.k.replace(2, 4), range(5)))
    frame["v"] = frame.e.cat.codes
    options = {"rng": 0, "draws": 20} if model is cm.suqr else {}
    with cm.errors.without_fit_warnings():
        margins = {"margins": "normal"} if model is cm.pathmodel else {}
        ours, plain = (
            model(f"time ~ {term}", frame, subset=frame.k > 0, **margins).fit(**options)
            for term in ("e.cat.codes", "v")
        )
    assert_allclose(ours.params, plain.params)
    new = {"e": [4, 1], "v": [4, 1]}
    assert_allclose(pickle.loads(pickle.dumps(ours)).predict(new), plain.predict(new))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("term", ["0*k", "k*0", "(-1)*k", "1*k", "0.5*k", "0:k"])
def test_a_number_times_a_term_is_refused(model, term, data):
    with pytest.raises(FormulaError, match="leave the term out"):
        model(f"time ~ age + {term}", data)


@pytest.mark.parametrize("term", ["np.add(p, q)", "p.add(q)", "p.add(other=q)", "p.radd(q)", "p.sub(q)"])
def test_booleans_are_not_added_by_a_function(term, data):
    with pytest.raises(FormulaError, match=r"1\*p"):
        cm.copreg(f"time ~ {term}", data.assign(p=data.age > 60, q=data.k > 1))


@pytest.mark.parametrize("start", [pd.Timestamp("2021"), pd.Timestamp("2021", tz="CET"), pd.Timedelta(0)])
def test_new_times_take_the_fitted_unit(start, data):
    frame = data.assign(when=(start + pd.to_timedelta(data.index, "D")).as_unit("us"))
    results, new = cm.copreg("time ~ I(when.astype('int64') / 1e15)", frame).fit(), frame.tail(3)
    for unit in ("s", "ns"):
        assert_allclose(results.predict(new.assign(when=new.when.dt.as_unit(unit))), results.predict(new))


def test_finer_durations_are_not_rounded(data):
    frame = data.assign(wait=pd.to_timedelta(data.k, "s").dt.as_unit("s"))
    results = cm.copreg("time ~ wait.dt.total_seconds()", frame).fit()
    predicted = results.predict({"wait": pd.to_timedelta([1, 1.5, 2], "s")})["time"]
    assert predicted[1] == pytest.approx(predicted.mean())


@pytest.mark.parametrize(
    ("formula", "options", "advice"),
    [
        ("time ~ ib1.sex", {}, "its label.*position"),
        ("time + age ~ k | rho ~ k", {}, "theta"),
        ("ecog ~ age", {"margins": "poisson"}, "convert_categoricals=False"),
        ("time ~ C(g, levels={'a', 'b', 'c', 'd'})", {}, "no order"),
    ],
)
def test_advice(formula, options, advice, data):
    with pytest.raises(cm.errors.InputError, match=advice):
        cm.copreg(formula, data, **options).fit()
