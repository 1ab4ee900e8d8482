"""Arguments typed by the habits of R, Stata and statsmodels work, or are refused with our spelling."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.distributions.copula.api import GumbelCopula
from support import simulate
from three_models import DATA, FORMULA, KINDS, fitted, model_of

import copmodels as cm

each_model = pytest.mark.parametrize("kind", KINDS)
BINARY = simulate(["bernoulli", "normal"], "gaussian", 200, 0)


@pytest.mark.parametrize(("name", "model"), [("probit", sm.Probit), ("Logit", sm.Logit)])
def test_a_link_names_a_binary_margin(name, model):
    results = cm.copreg("y1 + y2 ~ x", BINARY, margins=[name, "gaussian"], copula="normal").fit()
    expected = model(BINARY.y1, sm.add_constant(BINARY.x)).fit(disp=0).params
    np.testing.assert_allclose(results.equations["y1"].params, expected, rtol=1e-6)
    assert (results.model.margins["y2"].name, results.model.copula.name) == ("normal", "gaussian")


def test_the_other_names_serve_everywhere():
    assert model_of("suqr", copula="Normal").copula.name == "gaussian"
    path = model_of("pathmodel", margins="gaussian", copula="normal").fit()
    pd.testing.assert_series_equal(path.params, model_of("pathmodel", margins="normal").fit().params)
    table = cm.select("y1 + y2 ~ x", BINARY, {"y1": ["probit", "logit"], "y2": ["gaussian"]}, ["normal"])
    assert len(table) == 2
    with pytest.raises(cm.InputError, match="its own link"):
        cm.margins.get("probit", link="logit")


def test_logistic_is_not_taken_for_a_logit():
    with pytest.raises(cm.DataError, match="Write 'logit'"):
        cm.copreg("y1 + y2 ~ x", BINARY, margins="logistic")


@pytest.mark.parametrize(
    ("given", "ours"),
    [
        ("binom", "bernoulli"), ("nbinom", "negbin"), ("negative binomial", "negbin"),
        ("ordered", "ordinal"), ("oprobit", "ordinal"), ("inverse.gaussian", "invgauss"), ("GA", "gamma"),
        ("N", "normal"), ("rGU", "gumbel_r"), ("gumbel", "gumbel_r"), ("zip", "zero_inflated_poisson"),
        (sm.families.Binomial(), "bernoulli"), (sm.families.Gaussian(), "normal"),
        (sm.families.Gamma(), "gamma"), (sm.families.Poisson, "poisson"), (stats.norm, "normal"),
    ],
)  # fmt: skip
def test_margins_by_other_names(given, ours):
    for kind in ("copreg", "pathmodel"):
        with pytest.raises(cm.InputError, match=f"Write .*'{ours}'"):
            model_of(kind, margins=given)


@pytest.mark.parametrize(
    ("given", "ours"),
    [
        ("N", "gaussian"), ("F", "frank"), ("PL", "plackett"), ("C0", "clayton"), ("G90", "gumbel90"),
        ("J180", "joe180"), ("GAL270", "galambos270"), ("C0C90", "clayton_signed"), ("indep", "independence"),
        (GumbelCopula(), "gumbel"), (GumbelCopula, "gumbel"),
    ],
)  # fmt: skip
def test_copulas_by_other_names(given, ours):
    for kind in KINDS:
        with pytest.raises(cm.InputError, match=f"Write '{ours}'"):
            model_of(kind, copula=given)


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda: model_of("copreg", family="gamma"), "Write margins="),
        (lambda: model_of("pathmodel", family="gamma"), "Write margins="),
        (lambda: model_of("copreg", link="log"), "belongs to a margin"),
        (lambda: model_of("copreg", exposure="lifeexp"), "offset"),
        (lambda: model_of("copreg", copla="t"), "Did you mean 'copula'"),
        (lambda: model_of("suqr", tau=0.9), "Write q="),
        (lambda: model_of("suqr", quantile=0.9), "Write q="),
        (lambda: model_of("suqr", freq_weights="lifeexp"), "takes none"),
        (lambda: model_of("suqr").fit(q=0.9), r"cm.suqr\(..., q=\)"),
        (lambda: model_of("suqr").fit(seed=1), "Write rng="),
        (lambda: model_of("suqr").fit(iter=100), "Write draws="),
        (lambda: model_of("copreg").fit(method="ml"), "estimator='fml'"),
        (lambda: model_of("copreg").fit(np.zeros(7)), "Unknown estimator"),
        (lambda: model_of("copreg").fit(cov_type="robust"), "HC1"),
        (lambda: model_of("pathmodel").fit(cov_type="robust"), "HC1"),
        (lambda: model_of("pathmodel").fit(method="ml"), "no argument 'method'"),
        (lambda: fitted("copreg").bootstrap(random_state=1), "Write rng="),
        (lambda: fitted("pathmodel").bootstrap(nrep=10), "Write reps="),
        (lambda: fitted("copreg").compare_lr_test(fitted("copreg"), seed=1), "Write rng="),
        (lambda: fitted("pathmodel").effect_intervals(level=0.9), "Write alpha="),
        (lambda: fitted("copreg").get_margeff(DATA), "effects at chosen values"),
        (lambda: fitted("suqr").get_margeff(DATA), "effects at chosen values"),
        (lambda: fitted("copreg").get_margeff(at="mean"), "effects at chosen values"),
        (lambda: cm.select(FORMULA, DATA, copula="t"), "Write copulas="),
        (lambda: cm.suqr_table(FORMULA, DATA, tau=[0.5]), "Write q="),
        (lambda: cm.report(fitted("copreg"), seed=1), "Write rng="),
        (lambda: model_of("copreg").fit(cov_type="cluster", cov_kwds=DATA.country), "must be a dict"),
        (lambda: cm.margins.get("normal").rvs(0, 1, random_state=1), "Write rng="),
        (lambda: cm.copulas.get("clayton").rvs(2, seed=1), "Write rng="),
        (lambda: cm.margins.get("ald", tau=0.9), "Write q="),
    ],
)
def test_an_argument_by_another_name(call, advice):
    with pytest.raises(cm.InputError, match=advice):
        call()


@each_model
def test_habits_that_all_models_meet(kind):
    build = getattr(cm, kind)
    for call, advice in [
        (lambda: build(DATA, FORMULA), "formula comes first"),
        (lambda: build(["water ~ lifeexp", "support ~ lifeexp"], DATA), r"with \|"),
        (lambda: build(FORMULA), "missing .*'data'"),
        (lambda: build(FORMULA, df=DATA), "missing .*'data'"),
        (lambda: build(FORMULA, DATA, "beta"), "by name"),
        (lambda: build(FORMULA, DATA, weights="lifeexp"), "freq_weights=.*sample_weights="),
        (lambda: build(FORMULA, DATA, groups="country"), "cov_kwds"),
        (lambda: model_of(kind).fit(groups="country"), "cov_kwds"),
        (lambda: fitted(kind).predict(newdata=DATA), "Write new="),
    ]:
        with pytest.raises(cm.InputError, match=advice):
            call()
    assert build(data=DATA, formula=FORMULA).endog.shape[0] == 41


def test_an_error_in_the_body_of_a_call_is_left_alone():
    class Broken(cm.margins.Normal):
        def log_density(self, y, mu, sigma):
            raise TypeError("my own mistake")

    with pytest.raises(TypeError, match="my own mistake"):
        model_of("copreg", margins=Broken, copula="frank").fit("fml")
