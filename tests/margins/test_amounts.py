"""What the shared tests leave out for amounts: the Tweedie's series, limits of families, and hurdles."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from support import REFERENCE, assert_derivatives, assert_exact, simulate

import copmodels as cm
from copmodels import margins

TWEEDIE = margins.get("tweedie")


def test_the_tweedie_on_many_rows_matches_mpmath():
    table = pd.read_csv(REFERENCE / "families" / "margins.csv").query("family == 'tweedie'")
    for params, rows in table.groupby(["p1", "p2", "p3"]):
        rows = pd.concat([rows] * 4)
        for method in ("logpdf", "logcdf", "logsf"):
            assert_exact(getattr(TWEEDIE, method)(rows.y, *params), rows[method])


@pytest.mark.parametrize(("phi", "power"), [(2, 1.1), (0.5, 1.5), (1, 1.9), (0.004, 1.4)])
def test_the_tweedie_on_many_rows_has_exact_derivatives(phi, power):
    y = TWEEDIE.ppf(np.r_[np.linspace(0.02, 0.98, 24), 1 - 1e-8], 1.5, phi, power)[None]

    def terms(mu, phi, power):
        params = np.exp(mu), np.exp(phi), power
        return TWEEDIE.log_density(y, *params) + 0.7 * TWEEDIE.log_odds(y, *params)

    assert_derivatives(terms, np.full(y.shape, np.log(1.5)), [[np.log(phi)]], [[power]], tolerance=2e-5)


def test_a_tweedie_regression_is_the_glm_of_its_power():
    data = simulate(["tweedie", "normal"], "gaussian", 1000, 0)
    results = cm.copreg("y1 ~ x", data, margins="tweedie").fit()
    power = TWEEDIE.parameters[2].from_predictor(results.params["power(y1):Intercept"])
    glm = sm.GLM(data.y1, sm.add_constant(data.x), sm.families.Tweedie(var_power=power)).fit(tol=1e-12)
    np.testing.assert_allclose(results.params[:2], glm.params, atol=1e-6)
    assert power == pytest.approx(1.4, abs=0.05)


@pytest.mark.parametrize("kappa", [-0.6, -0.101, -0.03, 0.0, 1e-6, 0.09, 0.11])
def test_the_generalised_gamma_is_smooth_through_the_lognormal(kappa):
    margin, y = margins.get("generalized_gamma"), np.exp(np.linspace(-3, 3, 9))

    def terms(*params):
        return margin.log_density(y, *params) + 0.7 * margin.log_odds(y, *params)

    assert_derivatives(terms, 0.1, 0.8, kappa, tolerance=2e-5)
    levels = [1e-9, 0.3, 1 - 1e-9]
    np.testing.assert_allclose(margin.cdf(margin.ppf(levels, 0.1, 0.8, kappa), 0.1, 0.8, kappa), levels, 1e-7)


def test_families_become_the_simpler_ones():
    y, general = np.array([0.2, 1.0, 7.0]), margins.get("generalized_gamma")
    for found, exact in [
        (general.logsf(y, 0.3, 0.5, 1), stats.weibull_min.logsf(y, 2, scale=np.exp(0.3))),
        (general.logpdf(y, 0.3, 0.5, 0.5), stats.gamma.logpdf(y, 4, scale=np.exp(0.3) / 4)),
        (general.mean(0.3, 0.5, 0), np.exp(0.425)),
        (margins.SinghMaddala().logpdf(y, 2, 3, 4), stats.burr12.logpdf(y, 3, 4, scale=2 * 4 ** (1 / 3))),
        (margins.Dagum().logpdf(y, 2, 3, 4), stats.burr.logpdf(y, 3, 4, scale=2 / 4 ** (1 / 3))),
    ]:
        np.testing.assert_allclose(found, exact, 1e-7)
    assert margins.Dagum().mean(1, 0.9, 2) == margins.SinghMaddala().var(1, 2, 0.9) == np.inf


def test_tails_lighter_than_a_weibulls_put_singh_maddala_on_its_boundary():
    data = {"y": np.random.default_rng(0).uniform(1, 9, 300)}
    with pytest.warns(cm.FitWarning, match="a Weibull margin"):
        results = cm.copreg("y ~ 1", data, margins="singh_maddala").fit()
    assert results.llf == pytest.approx(cm.copreg("y ~ 1", data, margins="weibull").fit().llf, abs=1e-4)


def test_a_hurdle_is_a_logit_and_a_truncated_count():
    data = simulate(["hurdle_negbin", "normal"], "gaussian", 500, 0)
    results = cm.copreg("y1 ~ x | zero(y1) ~ x", data, margins="hurdle_negbin").fit()
    zero = sm.Logit(data.y1 == 0, sm.add_constant(data.x)).fit(disp=0)
    rest = cm.copreg("y1 ~ x", data[data.y1 > 0], margins="zero_truncated_negbin").fit()
    assert results.llf == pytest.approx(zero.llf + rest.llf, abs=1e-6)
    poisson = cm.copreg("y1 ~ x | zero(y1) ~ x", data, margins="hurdle_poisson").fit()
    assert results.compare_lr_test(poisson).statistic == pytest.approx(2 * (results.llf - poisson.llf))


@pytest.mark.parametrize(
    ("name", "message"),
    [("hurdle_normal", "counts or positive"), ("zero_inflated_tweedie", "cannot be zero-inflated")],
)
def test_masses_that_make_no_sense_are_refused(name, message):
    with pytest.raises(cm.InputError, match=message):
        margins.get(name)


@pytest.mark.parametrize("truth", ["tweedie", "hurdle_poisson"])
def test_select_finds_the_margin_and_takes_sampling_weights(truth):
    data = simulate([truth, "normal"], "gaussian", 1500, 3, slope=0.8).assign(w=lambda d: 2 + d.z)
    chosen = cm.select("y1 ~ x", data, criterion="bic", sample_weights="w")
    assert chosen.best.model.margins["y1"].name == truth
    direct = cm.copreg("y1 ~ x", data, margins=truth, sample_weights="w").fit()
    np.testing.assert_allclose(chosen.best.bse, direct.bse, 1e-4)
    rescaled = cm.select("y1 ~ x", data, criterion="bic", sample_weights=1000 * data.w)
    np.testing.assert_allclose(rescaled["delta"], chosen["delta"], atol=1e-4)
