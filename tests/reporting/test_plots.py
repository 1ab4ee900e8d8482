import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from reporting.fitted import mixed, oecd
from scipy import stats

import copmodels as cm


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def normal():
    return cm.copreg("y1 + y2 ~ x", mixed()).fit()


def line(ax, label):
    return next(own for own in ax.lines if own.get_label() == label).get_data()


def band(ax, x):
    """Return the ends of the first band of a panel at `x`."""
    vertices = ax.collections[0].get_paths()[0].vertices
    heights = vertices[np.isclose(vertices[:, 0], x), 1]
    return heights.min(), heights.max()


def test_fitted_density_is_the_mean_of_the_rows_densities(normal):
    x, density = normal.plot_distributions("y1").axes[0].lines[0].get_data()
    sigma = np.exp(normal.params["sigma(y1):Intercept"])
    np.testing.assert_allclose(
        density, stats.norm.pdf(x[:, None], normal.predict()["y1"], sigma).mean(axis=1)
    )


def test_discrete_bars_are_weighted_shares_under_their_levels():
    res = cm.copreg("grade ~ 1", mixed(), margins="ordinal", freq_weights="copies").fit()
    (ax,) = res.plot_distributions().axes
    shares = mixed().groupby("grade", observed=True)["copies"].sum() / mixed()["copies"].sum()
    np.testing.assert_allclose([bar.get_height() for bar in ax.patches], shares)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), shares, atol=1e-6)
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["low", "fair", "high"]


def test_fitted_curves_are_the_predicted_quantiles():
    res, ax = oecd(), oecd().plot_fitted(qs=[0.2], alpha=0.1).axes[1]
    x, lower = line(ax, "0.2 quantile")
    np.testing.assert_allclose(lower, res.predict({"lifeexp": x}, q=0.2)["support"])
    np.testing.assert_allclose(line(ax, "Median")[1], res.predict({"lifeexp": x})["support"])
    np.testing.assert_allclose(
        band(ax, x[0]), res.get_prediction({"lifeexp": x[:1]}).conf_int(0.1)["support"].iloc[0]
    )
    np.testing.assert_allclose(ax.lines[0].get_ydata(), cm.datasets.oecd()["support"])


def test_each_response_is_drawn_against_its_closest_covariate():
    res = cm.copreg("y1 + y2 ~ z + x + g", mixed()).fit()
    first, second = res.plot_fitted(labels={"g": "Group"}).axes
    assert (first.get_xlabel(), second.get_xlabel()) == ("x", "Group")
    typical = mixed()[["x", "z"]].quantile(0.5, interpolation="higher").to_dict()
    np.testing.assert_allclose(
        line(second, "Median")[1], res.predict(pd.DataFrame({"g": list("abc")} | typical))["y2"]
    )


def test_qq_and_residual_plots_show_the_quantile_residuals(normal):
    residuals = normal.residuals()["y2"]
    ax = normal.plot_qq("y2").axes[0]
    expected, observed = ax.lines[1].get_data()
    np.testing.assert_allclose(observed, np.sort(residuals))
    # The least of n normals is below b with probability 1 - (1 - Φ(b))^n.
    np.testing.assert_allclose(1 - stats.norm.sf(band(ax, expected[0])) ** 150, [0.025, 0.975])
    np.testing.assert_allclose(
        normal.plot_residuals("x", "y2").axes[0].lines[0].get_data(), [mixed()["x"], residuals]
    )


def test_dependence_has_the_bootstrap_band_and_the_local_taus():
    res = oecd()
    boot = res.bootstrap(99, rng=0)
    theta, tau = res.plot_dependence(bootstrap=boot).axes
    x, curve = line(tau, "Fitted")
    table = boot.dependence({"lifeexp": x})
    np.testing.assert_allclose([theta.lines[0].get_ydata(), curve], table[["theta", "tau"]].T)
    np.testing.assert_allclose(band(tau, x[-1]), table[["tau_ci_lower", "tau_ci_upper"]].iloc[-1])
    np.testing.assert_allclose(
        line(tau, "Residuals in groups"), res.local_tau("lifeexp")[["centre", "tau"]].T
    )


def test_constant_dependence_is_drawn_by_pair():
    res = cm.copreg("y1 + y2 + y3 ~ x", mixed()).fit()
    (ax,) = res.plot_dependence().axes
    taus = res.dependence(mixed()[:1])["tau"].droplevel(0).sort_values(ascending=False)
    np.testing.assert_allclose(ax.lines[1].get_xdata(), taus)
    assert [tick.get_text() for tick in ax.get_yticklabels()] == list(taus.index.str.replace(",", " and"))


def test_contours_enclose_the_stated_probability(normal):
    ax = normal.plot_contours({"x": [0.0, 1.0]}).axes[1]
    sigma = np.exp(normal.params[["sigma(y1):Intercept", "sigma(y2):Intercept"]].to_numpy())
    rho, centre = np.tanh(normal.params["theta:Intercept"]), normal.predict({"x": [1.0]}).to_numpy()
    for path, mass in zip(ax.collections[0].get_paths(), [0.95, 0.75, 0.5, 0.25], strict=True):
        a, b = ((path.vertices - centre) / sigma).T
        np.testing.assert_allclose(
            stats.chi2.cdf((a * a - 2 * rho * a * b + b * b) / (1 - rho**2), 2), mass, atol=0.02
        )
    assert ax.get_title() == "x = 1"


def test_copula_and_tail_plots_compare_counts_with_the_fitted_copula(normal):
    u, rho = normal.residuals("pit").to_numpy(), np.tanh(normal.params["theta:Intercept"])
    fitted, empirical = (
        cm.copulas.get("gaussian").cdf(u, rho),
        (u[None] <= u[:, None]).all(axis=2).mean(axis=1),
    )
    order = np.argsort(fitted)
    np.testing.assert_allclose(
        normal.plot_copula().axes[0].lines[1].get_data(), [fitted[order], empirical[order]]
    )
    upper = normal.plot_tails().axes[1]
    q, observed = line(upper, "Observed")
    np.testing.assert_allclose(observed * q, (u.min(axis=1)[:, None] >= 1 - q).mean(axis=0))
    np.testing.assert_allclose(line(upper, "Fitted")[1] * q, cm.copulas.get("gaussian").cdf(np.c_[q, q], rho))


def test_a_smooth_follows_the_truth_within_its_band():
    res = cm.copreg("wave ~ s(z)", mixed()).fit()
    (ax,) = res.plot_smooths().axes
    z, curve = ax.lines[1].get_data()
    np.testing.assert_allclose(curve + res.params["wave:Intercept"], res.predict({"z": z})["wave"])
    truth = 3 * np.sin(2 * z) - (3 * np.sin(2 * mixed()["z"])).mean()
    lower, upper = np.transpose([band(ax, value) for value in z])
    assert np.mean((lower < truth) & (truth < upper)) > 0.85 and np.median(upper - lower) < 1.5


def test_coefficients_influence_bootstrap_and_process_draw_their_numbers():
    res, name = oecd(), "water:log(lifeexp / 100)"
    (segment,) = res.plot_coefficients(name).axes[0].collections[0].get_segments()
    np.testing.assert_allclose(segment[:, 0], res.conf_int().loc[name])
    (ax,), pulls = res.plot_influence(name).axes, res.influence()[name]
    assert [text.get_text() for text in ax.texts] == list(pulls.abs().nlargest(3).index)
    boot = res.bootstrap(99, rng=0)
    marks = [own.get_xdata()[0] for own in boot.plot_distributions(name).axes[0].lines]
    np.testing.assert_allclose(marks, [res.params[name], *boot.conf_int().loc[name]])
    process = res.quantile_process([0.25, 0.75])
    np.testing.assert_allclose(
        process.plot_coefficients().axes[0].lines[1].get_data(), [[0.25, 0.75], process.params[name]]
    )


def test_plots_use_the_given_axes_and_leave_settings_alone():
    figure, settings = Figure(), dict(mpl.rcParams.copy())
    left, right = figure.subplots(1, 2)
    assert oecd().plot_dependence(ax=left) is oecd().plot_qq("water", ax=right) is figure
    assert (left.get_ylabel(), right.get_title()) == ("Kendall's tau", "water")
    assert not plt.get_fignums() and {**mpl.rcParams.copy(), "backend": 0} == {**settings, "backend": 0}


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda res: res.plot_smooths(), "has no smooth"),
        (lambda res: res.plot_fitted("life"), "Did you mean 'lifeexp'"),
        (lambda res: res.plot_qq("waters"), "Did you mean 'water'"),
        (lambda res: res.plot_qq(ax=Figure().subplots()), "2 panel"),
        (lambda res: res.plot_tails(["water", "water"]), "two different responses"),
        (lambda res: res.plot_contours([70, 80]), "at must map"),
        (lambda res: res.plot_dependence(bootstrap=99), "what bootstrap"),
        (lambda res: oecd("water ~ 1").plot_copula(), "two or more responses"),
        (lambda res: oecd("water ~ 1").plot_fitted(), "without covariates"),
    ],
)
def test_a_plot_that_cannot_be_drawn_says_why(draw, message):
    with pytest.raises(cm.InputError, match=message):
        draw(oecd())
    assert not plt.get_fignums()


def test_the_fitted_histogram_of_a_censored_response_has_its_spike():
    (ax,) = cm.copreg("censored(floored, left=floored <= 0) ~ x", mixed()).fit().plot_distributions().axes
    observed, fitted = ax.patches[0].get_data().values[0], ax.lines[0].get_ydata()[0]
    assert fitted == pytest.approx(observed, rel=0.2)


def test_a_far_tail_does_not_squeeze_the_histogram():
    cost = np.random.default_rng(0).lognormal(0, 2, 2000)
    (ax,) = cm.copreg("cost ~ 1", {"cost": cost}, margins="lognormal").fit().plot_distributions().axes
    shown = ax.lines[0].get_xdata().max()
    assert shown < 0.1 * cost.max()
    assert f"not shown: {np.sum(cost > shown)})" in ax.get_xlabel().replace("\n", " ")
