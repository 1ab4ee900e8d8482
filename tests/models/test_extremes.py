"""Right values, or NaN, where parameters, counts or covariances are extreme."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import copmodels as cm
from copmodels.copulas.rectangles import log_pair_probability
from copmodels.engine.errors import Errors
from copmodels.fitted.fit import Fit
from copmodels.numerics.jet import variable
from copmodels.numerics.span import Span

pytestmark = pytest.mark.filterwarnings("ignore::copmodels.FitWarning")


@pytest.mark.parametrize(("median", "shape"), [(0.02, 324), (1e-9, 50), (0.5, 3000), (0.3, 2), (0.98, 324)])
def test_kumaraswamy_moments_where_b_overflows(median, shape):
    def ratio(u):
        """The quantile over the median, from 1 - y^shape = (1 - u)^(1 / b)."""
        hazard, power = -np.log2(1 - u), median**shape
        return (hazard if power < 1e-20 else -np.expm1(hazard * np.log1p(-power)) / power) ** (1 / shape)

    mean = integrate.quad(ratio, 0, 1, epsabs=1e-12, epsrel=1e-12, limit=200)[0]
    variance = integrate.quad(lambda u: (ratio(u) - mean) ** 2, 0, 1, epsabs=0, epsrel=1e-8, limit=200)[0]
    margin = cm.margins.get("kumaraswamy")
    assert margin.mean(median, shape) / median == pytest.approx(mean, rel=1e-9)
    assert margin.var(median, shape) / median**2 == pytest.approx(variance, rel=1e-6)


@pytest.mark.parametrize("weight", [1, 3e7, 1e18])
def test_clarkes_test_with_any_total_weight(weight):
    data = pd.DataFrame({"y": np.random.default_rng(0).standard_t(3, 100), "w": weight})
    first, second = (
        cm.copreg("y ~ 1", data, margins=m, freq_weights="w").fit() for m in ("logistic", "normal")
    )
    found = first.clarke_test(second)
    expected = stats.binomtest(int(found.statistic), 100).pvalue if weight == 1 else 0.0
    assert found.pvalue == pytest.approx(expected, rel=1e-9, abs=1e-300)


@pytest.mark.parametrize("df", [0.8, 2.0, 8.0])
@pytest.mark.parametrize("end", [700.0, 3000.0, 1e9])
@pytest.mark.parametrize(
    "other", [Span.point(np.array([0.4])), Span.between(np.array([-1.0]), np.array([0.5]))]
)
def test_an_interval_that_is_all_but_open_counts_as_open(df, end, other):
    @np.errstate(all="ignore")
    def found(upper):
        params = [variable(np.array([value]), k, 2) for k, value in enumerate((0.5, df))]
        span = Span.between(np.array([-0.3]), np.array([upper]))
        jet = log_pair_probability(cm.copulas.StudentT(), other, span, params).expanded()
        return np.ravel([jet.value, jet.grad[0], jet.grad[1], jet.hess[0, 0], jet.hess[0, 1]])

    np.testing.assert_allclose(found(end), found(np.inf), atol=1e-7)


@pytest.mark.parametrize("x", [(5000, 0.3), (-5000, 4990), (0.3, -900), (2000, -0.5, 7000), (3000, 3001, 1)])
def test_the_t_copula_where_its_scores_would_overflow(x):
    # With two degrees of freedom the score is √2 sinh(x / 2), whose powers a Decimal can hold.
    z = [((Decimal(v) / 2).exp() - (Decimal(-v) / 2).exp()) / Decimal(2).sqrt() for v in x]
    dim, matrix = len(x), 0.5 + 0.5 * np.eye(len(x))
    square = sum(Decimal(p) * z[i] * z[j] for (i, j), p in np.ndenumerate(np.linalg.inv(matrix)))
    centre = stats.multivariate_t(shape=matrix, df=2).logpdf(np.zeros(dim)) - dim * stats.t.logpdf(0, 2)
    singles = sum(1.5 * float((1 + score**2 / 2).ln()) for score in z)
    expected = centre - (1 + dim / 2) * float((1 + square / 2).ln()) + singles
    family, odds, df = cm.copulas.StudentT(), [np.array([float(v)]) for v in x], np.array(2.0)
    with np.errstate(all="ignore"):
        for theta in (0.5, matrix):
            copula, params = family.stated(dim, [theta, df])
            assert copula.log_density(odds, *params) == pytest.approx(expected, rel=1e-9)
        given = family.conditional(odds[:2], np.array(0.5), df)
    residual = (z[1] - z[0] / 2) / ((2 + z[0] ** 2) / 4).sqrt()
    if abs(residual) < 1e30:
        assert given == pytest.approx(stats.t.logcdf(float(residual), 3) - stats.t.logsf(float(residual), 3))
    else:
        log_tail = np.log(2 * np.sqrt(3) / np.pi) - 3 * float(abs(residual).ln())
        assert given == pytest.approx(np.copysign(log_tail, x[1]))


@pytest.mark.parametrize("other", ["normal", "bernoulli"])
def test_the_t_copula_fits_beside_a_gross_outlier(other):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(8000, 2)), columns=[*"ab"])
    data.loc[0, "a"], data["b"] = 99999999, data["b"] if other == "normal" else data["b"] > 0
    fits = [
        cm.copreg("a + b ~ 1", data, margins=["normal", other], copula=c).fit() for c in ("gaussian", "t")
    ]
    assert fits[1].llf >= fits[0].llf - 1e-3


def test_the_t_copula_fits_where_a_point_mass_is_certain_in_some_rows():
    rng = np.random.default_rng(0)
    z, u = np.r_[rng.uniform(-1, 1, 98), -0.001, -90], cm.copulas.get("t").rvs(0.5, 4, size=100, rng=rng)
    counts = np.where(z < 0, 0, 1 + stats.poisson.ppf(u[:, 0], 4))
    data = pd.DataFrame({"z": z, "k": counts, "y": special.ndtri(u[:, 1])})
    fits = [
        cm.copreg("k + y ~ 1 | zero(k) ~ z", data, margins={"k": "zero_inflated_poisson"}, copula=name).fit()
        for name in ("gaussian", "t")
    ]
    assert fits[1].llf >= fits[0].llf - 1e-4


@pytest.fixture(
    scope="module", params=["gaussian_exchangeable", "t_exchangeable", "gaussian_exchangeable180"]
)
def exchangeable(request):
    rng = np.random.default_rng(0)
    z = rng.uniform(-1, 1, 150)
    u = cm.copulas.get("t_exchangeable").rvs(np.tanh(0.1 + 0.4 * z), 5, dim=3, rng=rng)
    data = pd.DataFrame(special.ndtri(u), columns=[*"abc"]).assign(z=z)
    return cm.copreg("a + b + c ~ 1 | theta ~ z", data, copula=request.param).fit()


def test_a_shared_correlation_is_never_impossible(exchangeable):
    new = pd.DataFrame({"z": np.linspace(-6, 2, 81)})
    theta = np.tanh(exchangeable.params["theta:Intercept"] + exchangeable.params["theta:z"] * new["z"])
    possible = theta > -0.5
    with pytest.warns(cm.FitWarning, match=f"In {(~possible).sum()} of 81 rows.*below -0.5"):
        found = exchangeable.dependence(new)
    np.testing.assert_allclose(found["theta"], theta.where(possible))
    assert found["theta_ci_lower"].min() == pytest.approx(-0.5) and found["tau_ci_lower"].min() >= -1 / 3
    assert exchangeable.bootstrap(20, rng=0).dependence(new)["theta_ci_lower"].min() >= -0.5
    three = exchangeable.probability(new, below=dict.fromkeys("abc", 0), alpha=0.05)
    for frame in (
        found,
        three,
        exchangeable.probability(new, below=dict.fromkeys("ab", 0), alpha=0.05),
        exchangeable.get_prediction(new, given={"a": 1}).summary_frame(),
        exchangeable.simulate(new, rng=0),
    ):
        assert frame[possible].notna().all(axis=None) and frame[~possible].isna().all(axis=None)
    assert exchangeable.predict(new).notna().all(axis=None)


@pytest.mark.parametrize(
    "partials", [(1.0, 0.3, 0.2), (0.5, 0.99, -1.0), (-1.0, 1.0, 1.0), (np.nan, 0.1, 0.1)]
)
def test_responses_can_be_reordered_under_singular_correlations(partials):
    copula = cm.copulas.Gaussian().for_responses([*"abc"])
    other, values = copula.among([2, 0, 1], *map(np.array, partials))
    before, after = copula.factor(*partials)[[2, 0, 1]], other.factor(*values)
    if np.isnan(partials).any():
        assert np.isnan(values).any()
    else:
        np.testing.assert_allclose(after @ after.T, before @ before.T, atol=1e-7)


def test_a_covariance_of_nan_gives_nan(monkeypatch):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 4)), columns=[*"abcx"])
    monkeypatch.setattr(Fit, "_measured", lambda fit: Errors(np.full((len(fit.coefs),) * 2, np.nan)))
    results = cm.copreg("a ~ s(x, k=4) | b + c ~ x", data).fit()
    assert str(results.summary()) and results.wald_test_terms().table["pvalue"].isna().all()
    found = results.probability(below=dict.fromkeys("abc", 0), alpha=0.05)
    assert found["estimate"].notna().all() and found[["se", "lower", "upper"]].isna().all(axis=None)


def test_an_unconverged_fit_gives_a_probability_no_interval():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3)), columns=[*"abc"])
    results = cm.copreg("a + b + c ~ 1", data, margins="logistic").fit(maxiter=0)
    assert results.probability(below=dict.fromkeys("abc", 0)).notna().all()
    with pytest.raises(cm.UnsupportedError, match="did not converge"):
        results.probability(below=dict.fromkeys("abc", 0), alpha=0.05)
