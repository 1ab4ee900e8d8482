"""The statsmodels interface, models built from arrays, and users' own families."""

import numpy as np
import pandas as pd
import pytest
from scipy import special
from statsmodels.base.model import GenericLikelihoodModel, GenericLikelihoodModelResults
from statsmodels.base.wrapper import ResultsWrapper
from statsmodels.iolib.summary2 import summary_col
from support import PLAIN, simulate

import copmodels as cm

DATA = cm.datasets.oecd()


@pytest.fixture
def results():
    return cm.copreg(
        "water + support ~ log(lifeexp/100) | theta ~ lifeexp", DATA, margins="MBUR", copula="Gumbel"
    ).fit("fml")


def test_the_results_are_statsmodels_results(results):
    assert isinstance(results.model, GenericLikelihoodModel)
    assert isinstance(results, GenericLikelihoodModelResults)
    assert isinstance(results, ResultsWrapper)
    assert results.model.exog_names == list(results.params.index)
    assert (results.df_model, results.df_resid, results.conf_int().columns.tolist()) == (5, 35, [0, 1])
    assert "theta:lifeexp" in summary_col([results, results], model_names=["a", "b"]).as_text()


def test_the_likelihood_interface_agrees_with_the_fit(results):
    model, params = results.model, results.params
    assert model.loglike(params[::-1]) == pytest.approx(results.llf) == -model.nloglike(params.to_numpy())
    np.testing.assert_allclose(results.score_obsv.sum(axis=0), 0, atol=1e-4)
    plain = model.fit(results.estimator, cov_kwds=PLAIN)
    np.testing.assert_allclose(np.linalg.inv(model.information(params)), plain.cov_params(), rtol=1e-3)
    pd.testing.assert_frame_equal(model.predict(params, DATA), results.fittedvalues)


def test_information_criteria(results):
    deviance = -2 * results.llf
    expected = [12, 12 + 84 / 34, 6 * np.log(41), 6 * np.log(41) + 6, 12 * np.log(np.log(41))]
    assert [results.aic, results.aicc, results.bic, results.caic, results.hqic] == pytest.approx(
        deviance + np.array(expected)
    )


def test_cov_params_takes_statsmodels_arguments(results):
    whole = results.cov_params()
    pd.testing.assert_frame_equal(results.cov_params(column=[0, 5]), whole.iloc[[0, 5], [0, 5]])
    assert results.cov_params(r_matrix=np.ones(6)).squeeze() == pytest.approx(whole.sum().sum())


def test_the_summary_states_the_fit(results):
    text = str(results.summary())
    for expected in [
        "full ML",
        "nonrobust",
        "Kendall's tau",
        f"{results.aic:.3f}",
        "theta: gumbel",
        f"{results.bse.iloc[0]:.3f}",
    ]:
        assert expected in text


def test_removing_the_data_keeps_the_estimates(results):
    model, aic, table = results.model, results.aic, results.summary_frame()
    results.remove_data()
    assert (results.aic, results.model.endog) == (aic, None)
    pd.testing.assert_frame_equal(results.summary_frame(), table)
    assert results.wald_test("theta:lifeexp = 0").pvalue == pytest.approx(table["pvalue"].iloc[-1])
    with pytest.raises(cm.UnsupportedError, match="remove_data"):
        results.predict()
    assert model.fit().converged


def test_methods_that_would_be_wrong_refuse(results):
    for call in (lambda: results.bsejac, lambda: results.t_test_pairwise("lifeexp")):
        with pytest.raises(cm.UnsupportedError):
            call()


def test_arrays_give_the_fit_of_the_formula(results):
    ones = np.ones(41)
    model = cm.CopulaRegression(
        DATA[["water", "support"]].to_numpy(),
        np.c_[ones, np.log(DATA.lifeexp / 100)],
        "mbur",
        "gumbel",
        parts={"theta": np.c_[ones, DATA.lifeexp]},
    )
    np.testing.assert_allclose(model.fit("fml").params, results.params)


class Rayleigh(cm.margins.Margin):
    name = "rayleigh"
    parameters = (cm.margins.Parameter("scale", "log"),)
    support = cm.margins.POSITIVE

    def log_density(self, y, scale):
        return np.log(2 * y / scale**2) - (y / scale) ** 2

    def log_odds(self, y, scale):
        return np.log(np.expm1((y / scale) ** 2))


class PlainClayton(cm.copulas.Copula):
    name = "plain_clayton"
    parameters = (cm.copulas.Parameter("strength", "log"),)

    def distribution(self, x, strength):
        return (special.expit(x[0]) ** -strength + special.expit(x[1]) ** -strength - 1) ** (-1 / strength)

    def log_density(self, x, strength):
        product = special.expit(x[0]) * special.expit(x[1])
        return (
            np.log1p(strength)
            - (1 + strength) * np.log(product)
            + (1 + 2 * strength) * np.log(self.distribution(x, strength))
        )

    def conditional(self, x, strength):
        h = (self.distribution(x, strength) / special.expit(x[0])) ** (1 + strength)
        return np.log(h / (1 - h))


def test_a_users_own_margin_gets_everything():
    data = simulate(["weibull", "normal"], "gaussian", 200, 0)
    own = cm.copreg("y1 + y2 ~ x", data, margins=[Rayleigh, "normal"]).fit("fml", cov_type="nonrobust")
    weibull = cm.copreg(
        "y1 + y2 ~ x | shape(y1) ~ 0 + offset(0 * x + log(2))", data, margins=["weibull", "normal"]
    ).fit("fml", cov_type="nonrobust")
    pd.testing.assert_frame_equal(own.summary_frame(), weibull.summary_frame(), rtol=1e-5)
    for which in ("mean", "variance", "median"):
        pd.testing.assert_frame_equal(own.predict(which=which), weibull.predict(which=which), rtol=1e-6)
    np.testing.assert_allclose(own.simulate(rng=0), weibull.simulate(rng=0), atol=1e-6)


def test_a_users_own_copula_gets_everything():
    data = simulate(["poisson", "normal"], "clayton", 200, 0, [1.5])
    own, known = (
        cm.copreg(f"y1 + y2 ~ x | {name} ~ z", data, margins=["poisson", "normal"], copula=copula).fit()
        for name, copula in (("strength", PlainClayton()), ("theta", "clayton"))
    )
    np.testing.assert_allclose(own.bse, known.bse, rtol=1e-5)
    np.testing.assert_allclose(
        own.dependence()[["tau", "tail_upper"]], known.dependence()[["tau", "tail_upper"]], atol=1e-5
    )
    np.testing.assert_allclose(own.dependence()["tail_lower"], known.dependence()["tail_lower"], atol=1e-3)
    np.testing.assert_allclose(own.bootstrap(100, rng=0).bse, known.bse, rtol=0.3)


@pytest.mark.parametrize(
    ("options", "fit", "message"),
    [
        ({"margins": "gama"}, {}, "Did you mean 'gamma'"),
        ({"margins": ["mbur"]}, {}, "1 entries for 2"),
        ({"margins": {"watr": "beta"}}, {}, "Did you mean 'water'"),
        ({"margins": 3}, {}, "Unknown margin"),
        ({"margins": "poisson"}, {}, "41 of the 41 rows.*'beta'"),
        ({"copula": "fgm", "formula": "water + support + lifeexp ~ 1"}, {}, "exactly 2"),
        ({"formula": "I(100 * water) + support ~ 1", "margins": "beta"}, {}, "percentages"),
        ({"formula": "I(water - 0.7) + support ~ 1", "margins": "gamma"}, {}, "5 of the 41 rows.*'normal'"),
        ({"formula": "water + support ~ 1 | phi(water) ~ lifeexp"}, {}, "normal margin has no parameter"),
        ({"formula": "water + support ~ 1 | df ~ lifeexp"}, {}, "gaussian copula has no parameter"),
        ({"formula": "water + country ~ 1"}, {}, "41 categories"),
        ({"formula": "water + country ~ 1", "margins": ["normal", "ordinal"]}, {}, "no order"),
        (
            {"formula": "water + support ~ lifeexp", "subset": DATA.index[:2]},
            {},
            "more coefficients|constant",
        ),
        ({"formula": "water ~ I(2 * support) + twice"}, {}, "exactly"),
        ({"freq_weights": -np.ones(41)}, {}, "0 or more"),
        ({"freq_weights": np.ones(41), "sample_weights": np.ones(41)}, {}, "not both"),
        ({"margins": "ald"}, {"estimator": "fml"}, "two stages only"),
        ({}, {"estimator": "ml"}, "Did you mean 'fml'"),
        ({}, {"cov_type": "HC4"}, "Unknown cov_type"),
        ({}, {"cov_type": "cluster"}, "groups"),
        ({}, {"cov_type": "cluster", "cov_kwds": {"groups": np.ones(41)}}, "one group"),
        ({}, {"cov_type": "HAC", "cov_kwds": {"maxlag": 2}}, "Did you mean 'maxlags'"),
        ({}, {"start_params": [0, 1]}, "Expected 7"),
    ],
)
def test_bad_choices_are_named(options, fit, message):
    options = {"formula": "water + support ~ lifeexp", "data": DATA.assign(twice=2 * DATA.water)} | options
    with pytest.raises(cm.InputError, match=message):
        cm.copreg(**options).fit(**fit)
