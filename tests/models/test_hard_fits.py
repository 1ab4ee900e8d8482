"""Fits at extremes, on boundaries and in awkward units end well, and say what happened."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import simulate

import copmodels as cm


def warned_fit(model, message, *args):
    with pytest.warns(cm.FitWarning, match=message) as caught:
        results = model.fit(*args)
    assert len(caught) == 1
    assert caught[0].filename == __file__
    assert str(results.summary()).splitlines()[2].startswith("Warning")
    return results


@pytest.mark.parametrize("estimator", ["ifm", "fml"])
@pytest.mark.parametrize("theta", ["1", "z"])
@pytest.mark.parametrize("copula", ["clayton", "gumbel", "joe"])
def test_negative_dependence_is_on_the_boundary(copula, theta, estimator):
    data = simulate(["normal", "gamma"], "gaussian", 300, 1, [-0.6])
    model = cm.copreg(f"y1 + y2 ~ x | theta ~ {theta}", data, margins=["normal", "gamma"], copula=copula)
    results = warned_fit(model, f"boundary.*'{copula}90'", estimator)
    alone = cm.copreg("y1 ~ x", data).fit()
    assert results.converged
    assert np.isfinite(results.bse).all()
    pd.testing.assert_frame_equal(
        results.equations["y1"].summary_frame(), alone.equations["y1"].summary_frame(), rtol=1e-3
    )
    assert results.lr_test(copula="independence").pvalue == 1


def test_a_t_copula_on_gaussian_data_has_df_at_its_upper_bound():
    data = simulate(["normal", "normal"], "gaussian", 600, 3)
    results = warned_fit(cm.copreg("y1 + y2 ~ x", data, copula="t"), "df.*upper bound")
    assert results.converged
    assert np.isfinite(results.bse).all()
    assert results.llf == pytest.approx(cm.copreg("y1 + y2 ~ x", data).fit().llf, abs=1e-5)
    assert results.aic == pytest.approx(2 * 8 - 2 * results.llf)


@pytest.mark.parametrize("estimator", ["ifm", "fml"])
def test_df_is_found_from_any_start(estimator):
    model = cm.copreg("y1 + y2 ~ x", simulate(["normal", "normal"], "t", 800, 3, [0.5, 3]), copula="t")
    results = model.fit(estimator)
    for df in (0.5, 2.1, 30, 1e3, 1e6):
        start = results.params.copy()
        start["df:Intercept"] = np.log(df)
        np.testing.assert_allclose(model.fit(estimator, start_params=start).params, results.params, atol=1e-5)


@pytest.mark.parametrize(
    "copula", ["gaussian", "t", "clayton", "gumbel", "frank", "joe180", "plackett", "bb1"]
)
@pytest.mark.filterwarnings("ignore::copmodels.FitWarning")
def test_a_row_forty_deviations_out(copula):
    data = simulate(["normal", "normal"], "t", 5000, 4, [0.5, 4])
    data.loc[0, "y1"] = 40
    results = cm.copreg("y1 + y2 ~ x", data, copula=copula).fit(cov_kwds={"use_correction": False})
    assert results.residuals()["y1"][0] > 40
    assert results.converged
    assert np.isfinite([results.llf, *results.bse]).all()
    if copula == "gaussian":
        residuals = data[["y1", "y2"]] - results.predict()
        exact = stats.multivariate_normal(cov=np.cov(residuals.T, ddof=0)).logpdf(residuals).sum()
        assert results.llf == pytest.approx(exact, abs=1e-6)


@pytest.mark.parametrize("estimator", ["ifm", "fml"])
@pytest.mark.parametrize("copula", ["gaussian", "clayton", "gumbel", "frank", "joe"])
def test_tau_of_098(copula, estimator):
    data = simulate(["normal", "logistic"], copula, 3000, 5, [cm.copulas.get(copula).tau_inverse(0.98)])
    results = cm.copreg("y1 + y2 ~ x", data, margins=["normal", "logistic"], copula=copula).fit(estimator)
    assert results.dependence()["tau"][0] == pytest.approx(0.98, abs=0.002 if estimator == "fml" else 0.02)


@pytest.mark.parametrize("copula", ["frank", "clayton_signed", "gumbel_signed", "joe_signed"])
@pytest.mark.parametrize("seed", range(3))
def test_dependence_passes_through_zero(copula, seed):
    data = simulate(["normal", "gamma"], copula, 1000, seed, lambda d: [0.2 + 2 * d.z])
    results = cm.copreg("y1 + y2 ~ x | theta ~ z", data, margins=["normal", "gamma"], copula=copula).fit(
        "fml"
    )
    assert abs(results.params["theta:z"] - 2) < 3.5 * results.bse["theta:z"]
    assert np.sign(results.dependence({"z": [-1, 1]})["tau"]).tolist() == [-1, 1]


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize("complete", [True, False])
def test_separation_is_not_convergence(link, complete):
    data = simulate(["bernoulli", "normal"], "gaussian", 200, 6)
    data["y1"] = data.x > 0 if complete else data.y1.where(data.z < 0.7, 1)
    model = cm.copreg("y1 + y2 ~ x + I(z >= 0.7)", data, margins=[cm.margins.Bernoulli(link), "normal"])
    assert not warned_fit(model, "y1 ran away.*separation").converged


def test_a_full_ml_runaway_is_reported():
    data = cm.datasets.oecd()
    formula, options = (
        "water + support ~ log(lifeexp / 100) | theta ~ lifeexp",
        {"margins": "mbur", "copula": "gumbel"},
    )
    fitted = cm.copreg(formula, data, **options).fit()
    outcomes = []
    for seed in range(12):
        model = cm.copreg(formula, data.assign(**fitted.simulate(rng=seed)), **options)
        assert model.fit().converged
        try:
            outcomes.append(model.fit("fml").converged)
        except cm.FitWarning:
            outcomes.append(warned_fit(model, "theta ran away.*estimator='ifm'", "fml").converged)
    assert set(outcomes) == {True, False}


def test_running_out_of_iterations_is_reported():
    model = cm.copreg("water + support ~ lifeexp", cm.datasets.oecd(), margins="mbur", copula="gumbel")
    with pytest.warns(cm.FitWarning, match="Raise maxiter"):
        assert not model.fit(maxiter=1).converged


@pytest.mark.parametrize("margin", ["normal", "t", "gev", "gamma", "invgauss", "weibull", "lognormal", "ald"])
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e9, 1e-6), (1e-9, 1e6)])
def test_units_do_not_matter(margin, x_unit, y_unit):
    data = simulate([margin, "normal"], "gumbel", 400, 8, [1.6])
    estimator = "ifm" if margin == "ald" else "fml"
    plain, scaled = (
        cm.copreg("y1 + y2 ~ x | theta ~ x", frame, margins=[margin, "normal"], copula="gumbel").fit(
            estimator
        )
        for frame in (data, data.assign(x=data.x * x_unit, y1=data.y1 * y_unit))
    )
    assert scaled.llf == pytest.approx(plain.llf - 400 * np.log(y_unit), abs=1e-6)
    slopes = ["y1:x", "y2:x", "theta:x"]
    np.testing.assert_allclose(scaled.tvalues[slopes], plain.tvalues[slopes], rtol=1e-4)
    joint = "y1:x = 0, theta:x = 0, theta:Intercept = 0"
    assert scaled.wald_test(joint).statistic == pytest.approx(plain.wald_test(joint).statistic, rel=1e-4)


def test_a_year_and_its_square():
    data = simulate(["gamma", "beta"], "gumbel", 400, 9, [1.6]).assign(year=2000 + np.arange(400) % 21)
    raw, centred = (
        cm.copreg(
            f"y1 + y2 ~ {t} + I({t}**2) | theta ~ {t} + I({t}**2)",
            data.assign(c=data.year - 2010),
            margins=["gamma", "beta"],
            copula="gumbel",
        ).fit()
        for t in ("year", "c")
    )
    assert raw.llf == pytest.approx(centred.llf, abs=1e-7)
    assert raw.bse["theta:I(year ** 2)"] == pytest.approx(centred.bse["theta:I(c ** 2)"], rel=1e-5)
    pd.testing.assert_frame_equal(raw.dependence(), centred.dependence(), rtol=1e-4)


@pytest.mark.parametrize("margins", [["poisson", "gamma"], ["bernoulli", "ordinal"]], ids="+".join)
def test_the_order_of_responses_does_not_matter(margins):
    data = simulate(margins, "clayton90", 300, 10, [1.5])
    by_name = dict(zip(["y1", "y2"], margins))
    forward = cm.copreg("y1 + y2 ~ x", data, margins=by_name, copula="clayton90").fit("fml")
    backward = cm.copreg("y2 + y1 ~ x", data, margins=by_name, copula="clayton270").fit("fml")
    np.testing.assert_allclose(backward.params[forward.params.index], forward.params, atol=1e-6)


@pytest.mark.parametrize("estimator", ["ifm", "fml"])
@pytest.mark.parametrize("margin", ["negbin", "zero_truncated_negbin"])
def test_a_boundary_in_one_level_is_named(margin, estimator):
    rng, g = np.random.default_rng(0), np.arange(300) % 2
    counts = 1 + np.where(g, rng.binomial(6, 0.5, 300), rng.negative_binomial(2, 0.4, 300))
    data = {"k": counts, "y": rng.normal(size=300) + 0.1 * counts, "g": g}
    with pytest.warns(cm.FitWarning, match=r"alpha\(k\) is on the boundary in some rows"):
        results = cm.copreg("k + y ~ g | alpha(k) ~ g", data, margins=[margin, "normal"]).fit(estimator)
    assert results.bse["alpha(k):g"] > 100


@pytest.mark.parametrize("alpha", [1e-9, 1e-7, 1e-6, 1e-5])
def test_a_negative_binomial_near_the_poisson_sums_its_masses(alpha):
    margin, y = cm.margins.get("negbin"), np.arange(12)
    np.testing.assert_allclose(margin.cdf(y, 2.0, alpha), margin.pdf(y, 2.0, alpha).cumsum(), rtol=1e-10)
