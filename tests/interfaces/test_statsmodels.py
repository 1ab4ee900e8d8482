"""Whatever models and results inherit from statsmodels works as it does there, or is refused."""

import copy
import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from patsy import EvalEnvironment
from statsmodels.base.model import GenericLikelihoodModel, GenericLikelihoodModelResults
from statsmodels.base.wrapper import ResultsWrapper
from statsmodels.iolib.summary2 import summary_col
from statsmodels.stats.sandwich_covariance import cov_cluster, cov_hac, cov_white_simple
from support import simulate
from three_models import DATA, FORMULA, KINDS, fitted, fresh, model_of

import copmodels as cm

each_model = pytest.mark.parametrize("kind", KINDS)


def calls_of(base, name, values):
    """Yield the arguments that statsmodels' own signature needs, and then those with each other one."""
    parameters = [
        p
        for p in inspect.signature(getattr(base, name)).parameters.values()
        if p.name != "self" and p.kind is p.POSITIONAL_OR_KEYWORD
    ]
    needed = {p.name: values[p.name] for p in parameters if p.default is p.empty}
    if name != "bootstrap":  # Its default is a thousand refits.
        yield list(needed.values()), {}
        yield [], needed
    for p in parameters:
        if p.default is not p.empty:
            yield (
                [],
                needed
                | {p.name: values.get(p.name, p.default)}
                | ({"reps": 5} if name == "bootstrap" else {}),
            )


@each_model
@pytest.mark.parametrize("has_data", [True, False])
@pytest.mark.filterwarnings("ignore::copmodels.errors.FitWarning")
def test_every_inherited_name_works_or_is_refused(kind, has_data, tmp_path):
    results = copy.deepcopy(fitted(kind))
    results.save(tmp_path / "saved")
    size, failures = len(results.params), []
    values = {
        "params": results.params, "r_matrix": np.eye(size)[:2], "cov_p": results.cov_params(), "exog": DATA,
        "fname": tmp_path / "saved", "formula": results.model.formula, "data": DATA, "fun": np.sum,
        "term_name": "lifeexp", "model": results.model, "column": [0, 1], "scale": 2.0, "skip_single": True,
        "combine_terms": ["lifeexp"], "extra_constraints": [("first", np.eye(size)[0])], "use_t": True,
    }  # fmt: skip
    if not has_data:
        results.remove_data()
    for owner, base in (
        (results.model, GenericLikelihoodModel),
        (results, ResultsWrapper),
        (results, GenericLikelihoodModelResults),
    ):
        inspect.getmembers(owner)
        for name in (name for name in dir(base) if not name.startswith("_") and name != "remove_data"):
            is_method = inspect.isroutine(inspect.getattr_static(base, name)) and callable(
                getattr(base, name)
            )
            for args, options in calls_of(base, name, values) if is_method else [((), {})]:
                try:
                    member = getattr(owner, name)
                    if is_method and callable(member):
                        member(*args, **options)
                except cm.InputError:
                    pass
                except Exception as error:
                    failures.append((name, list(options), repr(error)))
    assert failures == []


@each_model
def test_what_has_no_value_is_absent_and_says_why(kind):
    assert not hasattr(fitted(kind), "covjac")
    assert hasattr(fitted(kind), "aic") == (kind != "suqr")
    with pytest.raises(cm.UnsupportedError, match="HC0"):
        _ = fitted(kind).covjac
    with pytest.raises(cm.UnsupportedError, match="offset"):
        fitted(kind).model.expandparams(fitted(kind).params)


@each_model
def test_cov_params_takes_all_of_its_arguments(kind):
    results = fitted(kind)
    whole, names, rows = results.cov_params(), results.params.index, np.eye(len(results.params))
    pd.testing.assert_frame_equal(results.cov_params(column=[names[1], names[0]]), whole.iloc[[1, 0], [1, 0]])
    assert results.cov_params(column=names[1]) == results.cov_params(column=1) == whole.iloc[1, 1]
    np.testing.assert_allclose(results.cov_params(scale=4), 4 * whole)
    np.testing.assert_allclose(results.cov_params(rows[:2], other=rows[1:]), whole.iloc[:2, 1:], atol=1e-12)
    np.testing.assert_allclose(results.cov_params(rows[:2], cov_p=3 * rows), 3 * np.eye(2))
    with pytest.raises(cm.InputError, match="Did you mean 'water:lifeexp'"):
        results.cov_params(column=["water:lifexp"])


@each_model
def test_tests_of_terms_take_their_options(kind):
    results, both = fitted(kind), "water:lifeexp = 0, support:lifeexp = 0"
    single, joint = (float(results.wald_test(text).statistic) for text in ("water:lifeexp = 0", both))
    assert results.wald_test_terms().table.loc["water:lifeexp", "statistic"] == pytest.approx(single)
    table = results.wald_test_terms(True, [("both", both)], ["lifeexp"]).table
    assert (table["df_constraint"] == 2).all()
    assert list(table.loc[["lifeexp", "both"], "statistic"]) == pytest.approx([joint, joint])


@each_model
def test_predict_takes_exog(kind):
    pd.testing.assert_frame_equal(fitted(kind).predict(exog=DATA[:3]), fitted(kind).predict(DATA[:3]))


def test_a_path_model_has_no_intervals_of_prediction():
    with pytest.raises(cm.UnsupportedError, match=r"predict\(new\)"):
        fitted("pathmodel").get_prediction(DATA)


def test_summary_col_takes_every_model():
    single = cm.pathmodel("water ~ lifeexp", DATA).fit()
    results = [*map(fitted, KINDS), single]
    text = summary_col(results, model_names=list("abcd")).as_text()
    assert all(f"{each.params['water:lifeexp']:.4f}" in text for each in results)
    assert f"{single.rsquared['water']:.4f}" in text


@each_model
def test_results_are_saved_with_their_data_or_not_at_all(kind, tmp_path):
    results = fresh(kind)
    results.save(fname=tmp_path / "saved", remove_data=False)
    with pytest.raises(cm.UnsupportedError, match="summary_frame"):
        results.save(tmp_path / "saved", remove_data=True)
    pd.testing.assert_frame_equal(cm.load(tmp_path / "saved").predict(), results.predict())
    results.remove_data()
    for removed in (results, results.model):
        with pytest.raises(cm.UnsupportedError, match="remove_data"):
            pickle.dumps(removed)


@each_model
def test_eval_env_takes_what_patsy_does(kind):
    def halved(x):
        return x / 2

    def nested():
        return getattr(cm, kind)("water ~ halved(lifeexp)", DATA, eval_env=1)

    given = getattr(cm, kind)("water ~ halved(lifeexp)", DATA, eval_env=EvalEnvironment([{"halved": halved}]))
    for model in (given, nested(), getattr(cm, kind)("water ~ halved(lifeexp)", DATA)):
        assert "water:halved(lifeexp)" in model.exog_names
    for depth in (-1, 10**12):
        with pytest.raises(cm.FormulaError, match="Unknown function"):
            getattr(cm, kind)("water ~ halved(lifeexp)", DATA, eval_env=depth)


def test_the_sandwiches_of_statsmodels_are_right_or_refused():
    data = simulate(["gamma", "normal"], "clayton", 300, 0, [2.0])
    model = cm.copreg("y1 + y2 ~ x", data, margins=["gamma", "normal"], copula="clayton")
    own = model.fit("fml", cov_type="HC0", cov_kwds={"use_correction": False}).cov_params()
    np.testing.assert_allclose(cov_white_simple(model.fit("fml"), False), own, rtol=1e-4, atol=1e-8)
    counted = cm.copreg(FORMULA, DATA, freq_weights=np.full(41, 2)).fit("fml")
    for results in (model.fit("ifm"), counted, fitted("suqr"), fitted("pathmodel")):
        for sandwich in (cov_white_simple, cov_hac, lambda r: cov_cluster(r, np.arange(r.nobs) // 3)):
            with pytest.raises(cm.UnsupportedError, match="cov_type"):
                sandwich(results)


def test_a_warning_points_at_the_line_of_the_call():
    with pytest.warns(cm.FitWarning) as caught:
        model_of("copreg", margins="beta").fit(maxiter=1)
    assert [warning.filename for warning in caught] == [__file__]
