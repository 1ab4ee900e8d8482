"""Labelled arguments go by their labels, and the habits of statsmodels work or are refused."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from three_models import DATA, FORMULA, KINDS, fitted, model_of

import copmodels as cm
from copmodels.errors import InputError


@pytest.mark.parametrize("kind", ["copreg", "pathmodel"])
def test_margins_go_by_label(kind):
    given = {"support": "gamma", "water": "normal"}
    margins = model_of(kind, margins=pd.Series(given)).margins
    assert {name: margins[name].name for name in given} == given
    with pytest.raises(InputError, match="no order"):
        model_of(kind, margins={"gamma", "normal"})


def test_levels_go_by_label():
    assert model_of("suqr", q=pd.Series({"support": 0.2, "water": 0.7})).q.tolist() == [0.7, 0.2]
    assert model_of("suqr", q=pd.Series([0.2, 0.7])).q.tolist() == [0.2, 0.7]
    with pytest.raises(InputError, match="no order"):
        cm.suqr(FORMULA, DATA, q={0.2, 0.7})


@pytest.mark.parametrize("kind", KINDS)
def test_constraints_and_covariances_go_by_label(kind):
    results = fitted(kind)
    rows = pd.DataFrame(np.eye(2, len(results.params)), ["a", "b"], results.params.index)
    turned, cov, values = rows.iloc[:, ::-1], results.cov_params(), pd.Series({"b": 2.0, "a": 1.0})
    for given in (turned, [turned.iloc[0], turned.iloc[1]]):
        assert_allclose(results.t_test(given).effect, results.params[:2])
    assert_allclose(results.t_test(turned.iloc[0]).effect, results.params[:1])
    expected = results.wald_test((rows.to_numpy(), [1, 2])).statistic
    assert results.wald_test((turned, values)).statistic == pytest.approx(expected)
    assert_allclose(results.cov_params(turned), cov.iloc[:2, :2])
    assert_allclose(results.t_test(rows, cov_p=cov.iloc[::-1, ::-1]).sd, results.t_test(rows, cov_p=cov).sd)
    with pytest.raises(InputError, match="no coefficient"):
        results.t_test(rows.add_suffix("!"))
    with pytest.raises(InputError, match="no order"):
        results.cov_params(column={0, 1})


def test_given_values_and_limits_go_by_label():
    results, known = fitted("copreg"), {"water": 0.8}
    assert_allclose(results.predict(given=pd.Series(known)), results.predict(given=known))
    assert_allclose(results.probability(below=pd.Series(known)), results.probability(below=known))


@pytest.mark.parametrize("kind", ["copreg", "suqr"])
def test_effects_are_not_taken_at_the_mean(kind):
    results = fitted(kind)
    for place in ("mean", "median"):
        with pytest.raises(InputError, match=r"averaged over the rows.*which="):
            results.get_margeff(place)
    assert len(results.get_margeff(which="mean"))
    assert_allclose(results.get_margeff("quantile", 0.5), results.get_margeff(which="median"))
    with pytest.raises(InputError, match="elasticity"):
        results.get_margeff(method="eyex")


@pytest.mark.parametrize("kind", ["copreg", "suqr"])
def test_predictions_pickle(kind):
    new = DATA.head(3).copy()
    prediction = fitted(kind).get_prediction(new)
    expected, new["lifeexp"] = prediction.summary_frame(), 0.0
    assert_allclose(pickle.loads(pickle.dumps(prediction)).summary_frame(), expected)


@pytest.mark.parametrize("kind", KINDS)
def test_results_save_to_an_open_file(kind):
    fitted(kind).save(file := io.BytesIO())
    assert_allclose(cm.load(file).params, fitted(kind).params)
    with pytest.raises(InputError, match="binary"):
        fitted(kind).save(io.StringIO())


@pytest.mark.parametrize("kind", KINDS)
def test_habits_are_refused_with_a_remedy(kind):
    results = fitted(kind)
    with pytest.raises(InputError, match=r"residuals\(\)"):
        _ = results.resid
    with pytest.raises(InputError, match="one table"):
        results.predict(DATA, DATA)
    with pytest.raises(InputError, match="True or False"):
        results.model.fit(cov_kwds={"use_correction": "False"})
    for groups in (["water", "support"], DATA[["water", "support"]]):
        with pytest.raises(InputError, match="a posterior" if kind == "suqr" else "two-way"):
            results.bootstrap(10, groups=groups)


@pytest.mark.parametrize("test", ["compare_lr_test", "vuong_test", "clarke_test"])
def test_only_results_are_compared(test):
    with pytest.raises(InputError, match="two fits"):
        getattr(fitted("copreg"), test)(3)
