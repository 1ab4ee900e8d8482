"""What users do with a SUQR model and its results."""

import copy
import pickle
import runpy
import warnings

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from scipy import stats
from statsmodels.tools.numdiff import approx_fprime
from support import REFERENCE, ROOT, outside_csv

import copmodels as cm
from copmodels.models.suqr import criteria as posterior_criteria

FORMULA = "y1 ~ x1 | y2 ~ x2"
DATA = pd.read_csv(REFERENCE / "suqr" / "P2.csv").head(120).set_axis(range(500, 620))


@pytest.fixture(scope="module")
def model():
    return cm.suqr(FORMULA, DATA, q=0.25, copula="gumbel")


@pytest.fixture(scope="module", params=["calibrated", "joint"])
def results(request, model):
    return model.fit(request.param, rng=0)


def test_the_likelihood_is_that_of_ald_errors_under_the_copula():
    model, q, theta = cm.suqr(FORMULA, DATA, q=0.25, copula="clayton"), 0.25, np.exp(0.3)
    params = np.array([1, 0.5, 0.1, -1, 2, -0.6, 0.3])
    scales = np.exp([0.1, -0.6]) / np.sqrt(q * (1 - q))
    law = stats.laplace_asymmetric(
        np.sqrt(q / (1 - q)), [1, -1] + [0.5, 2] * DATA[["x1", "x2"]].values, scales
    )
    y = DATA[["y1", "y2"]].values
    u = law.cdf(y)
    joined = (
        np.log1p(theta) - (1 + theta) * np.log(u).sum(1) - (2 + 1 / theta) * np.log((u**-theta).sum(1) - 1)
    )
    np.testing.assert_allclose(model.loglikeobs(params), law.logpdf(y).sum(1) + joined)
    np.testing.assert_allclose(
        model.score(params), approx_fprime(params, model.loglike, centered=True), atol=1e-4
    )
    np.testing.assert_allclose(
        model.hessian(params), approx_fprime(params, model.score, centered=True), atol=1e-4
    )
    np.testing.assert_allclose(model.predict(params)["y2"], -1 + 2 * DATA["x2"])
    designs = [np.c_[np.ones(120), DATA[x]] for x in ("x1", "x2")]
    assert cm.SUQR(y, designs, q, "clayton").loglike(params) == pytest.approx(model.loglike(params))


def test_estimates_are_those_of_the_draws(results):
    draws, diagnostics = results.draws, results.diagnostics()
    assert draws.index.names == ["chain", "draw"] and list(draws) == list(results.params.index)
    np.testing.assert_allclose(results.params, draws.mean())
    np.testing.assert_allclose(results.cov_params(), draws.cov(), atol=1e-12)
    np.testing.assert_allclose(results.conf_int(0.2), draws.quantile([0.1, 0.9]).T)
    tails = 2 * np.minimum((draws > 0).mean(), (draws < 0).mean())
    np.testing.assert_allclose(results.pvalues, tails, atol=1e-3)
    np.testing.assert_allclose(results.natural_draws["tau"], 1 - 1 / (1 + np.exp(draws["theta:Intercept"])))
    assert results.converged and diagnostics["rhat"].max() < 1.01 and diagnostics["ess_bulk"].min() > 1000
    assert "credible" in str(results.summary()) and "Post. mean" in str(results.summary())


def test_predictions_are_quantiles_with_credible_intervals(results):
    found = results.get_prediction({"x1": [2.0], "x2": [0.0]}).summary_frame(0.1)["y1"].iloc[0]
    line = results.draws["y1:Intercept"] + 2 * results.draws["y1:x1"]
    np.testing.assert_allclose(found[["estimate", "se"]], [line.mean(), line.std()])
    shares = [(line < found[end]).mean() for end in ("lower", "upper")]
    np.testing.assert_allclose(shares, [0.05, 0.95], atol=5 / len(line))
    np.testing.assert_allclose(results.coverage()["share"], (DATA[["y1", "y2"]] < results.predict()).mean())
    simulated = results.simulate(reps=100, rng=0)
    assert (simulated["y1"].unstack(0).lt(results.predict()["y1"], axis=0)).mean(axis=None) == pytest.approx(
        0.25, abs=0.03
    )


def test_saving_keeps_the_draws_and_the_summary(results, tmp_path):
    results.save(tmp_path / "fit")
    text = str(results.summary())
    for again in (cm.load(tmp_path / "fit"), pickle.loads(pickle.dumps(results)), copy.deepcopy(results)):
        pd.testing.assert_frame_equal(again.draws, results.draws)
        assert str(again.summary()) == text and again.llf == results.llf
    again.remove_data()
    assert again.dic == results.dic and again.conf_int().equals(results.conf_int())
    with pytest.raises(cm.UnsupportedError, match="remove_data"):
        again.coverage()


def test_arviz_agrees(results):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        arviz = pytest.importorskip("arviz")
    exported, own = results.to_arviz(), results.diagnostics().loc["y1:x1"]
    assert float(arviz.rhat(exported)["y1:x1"]) == pytest.approx(own["rhat"])
    assert float(arviz.ess(exported, method="tail", prob=(0.05, 0.95))["y1:x1"]) == pytest.approx(
        own["ess_tail"]
    )
    assert float(arviz.mcse(exported)["y1:x1"]) == pytest.approx(own["mcse"], rel=0.01)
    assert float(arviz.loo(exported, pointwise=True).pareto_k.max()) < 0.7
    assert results.loo()["looic"] == pytest.approx(results.waic, abs=0.5)
    assert results.loo(pointwise=True).index.equals(DATA.index)


def test_criteria_do_not_depend_on_the_blocks_of_rows(results, monkeypatch):
    expected = results.dic, results.waic
    monkeypatch.setattr(posterior_criteria, "HELD_VALUES", 200_000)
    again = copy.deepcopy(results)
    assert (again.dic, again.waic) == pytest.approx(expected, abs=1e-8)


def test_the_copula_test_tells_right_from_wrong():
    data = pd.read_csv(REFERENCE / "suqr" / "P2.csv")
    right, wrong = (
        cm.suqr(FORMULA, data, q=0.25, copula=name).fit(draws=300, rng=0).gof(39, rng=0).loc["cvm", "pvalue"]
        for name in ("gumbel", "clayton")
    )
    assert wrong < 0.05 < right


def test_figures(results):
    assert [ax.get_title() for ax in results.plot_trace().axes][-2:] == ["y2:x2", "theta"]
    _, ax = plt.subplots()
    assert results.plot_posterior("tau", ax=ax) is ax.figure
    assert ax.lines[0].get_xdata()[0] == pytest.approx(results.natural_draws["tau"].mean())
    points = results.plot_residual_scatter().axes[0].lines[0].get_xydata()
    np.testing.assert_allclose(points, results.residuals("pit"))
    with pytest.raises(cm.InputError, match="Did you mean 'theta'"):
        results.plot_trace("thetta")
    plt.close("all")


def test_a_short_run_warns_and_a_seed_repeats_it(model, capsys):
    with pytest.warns(cm.FitWarning, match="did not converge in 11 draws of 2 chains"):
        first, second = (model.fit(draws=11, chains=2, rng=3, progress=shown) for shown in (True, False))
    assert first.draws.equals(second.draws) and len(first.draws) == 22 and not first.converged
    assert "did not converge" in str(first.summary()) and "Sampling" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"posterior": "joined"}, "Did you mean 'joint'"),
        ({"prior": "week"}, "Did you mean 'weak'"),
        ({"prior": cm.Prior(coef_mean={"y1:x3": 0})}, "y1:x1"),
        ({"prior": cm.Prior(coef_var=[1, 2])}, "2 entries for 4"),
        ({"draws": 0}, "draws"),
        ({"chains": 1}, "chains"),
        ({"rng": -1}, "rng"),
    ],
)
def test_bad_options_are_refused(model, options, message):
    with pytest.raises(cm.InputError, match=message):
        model.fit(**options)


def test_models_that_cannot_be_fitted_are_refused():
    with pytest.raises(cm.InputError, match="between 0 and 1"):
        cm.suqr(FORMULA, DATA, q=50)
    with pytest.raises(cm.UnsupportedError, match="posterior='joint'"):
        cm.suqr("y1 ~ x1 | y2 ~ y1", DATA).fit()
    with pytest.raises(cm.DataError, match="exactly"):
        cm.suqr(FORMULA, DATA.assign(y1=2 * DATA["x1"])).fit()


def test_what_needs_a_maximum_is_refused(results):
    for ask in (lambda: results.aic, results.bootstrap):
        with pytest.raises(cm.UnsupportedError, match="posterior"):
            ask()


def test_the_table_ranks_within_each_level_and_lists_failures():
    with pytest.warns(cm.FitWarning, match="2 of 6"):
        table = cm.suqr_table(
            "y1 ~ x1 | y2 ~ x2 | y3 ~ x3",
            DATA,
            ["independence", "gumbel", "fgm"],
            [0.25, [0.5, 0.5, 0.6]],
            rng=0,
        )
    assert table["rank"].fillna(0).tolist() == [2, 1, 0] * 2 and "exactly 2" in table.notes[1]
    best = table.fits["0.5, 0.5, 0.6", "default", "gumbel"]
    assert best.q.tolist() == [0.5, 0.5, 0.6] and table["dic"].iloc[4] == best.dic
    assert table.estimates().loc["y1:x1"].iloc[-1] == pytest.approx(best.params["y1:x1"])
    assert "gumbel" in table.summary().to_latex()


def test_the_table_compares_priors():
    priors = {"flat": "diffuse", "firm": cm.Prior({"y1:x1": -0.5}, {"y1:x1": 1e-4})}
    table = cm.suqr_table(FORMULA, DATA, "gumbel", 0.25, priors, draws=300, rng=0)
    assert table["rank"].tolist() == [1, 2]
    assert table.estimates().loc["y1:x1"].iloc[1] == pytest.approx(-0.5, abs=0.02)


def test_the_simulation_example():
    tables = runpy.run_path(str(ROOT / "docs/examples/suqr_simulation.py"))["main"](["quick"])
    assert (tables["accuracy"]["estimate"] - tables["accuracy"]["truth"]).abs().max() < 0.6
    assert (
        0
        < tables["divergence"].loc[(0.25, "gaussian"), "kl"]
        < tables["divergence"].loc[(0.25, "independence"), "kl"]
    )


def test_the_stock_example(tmp_path, capsys):
    outside_csv("stocks_ff.csv").to_csv(tmp_path / "stocks.csv", index=False)
    runpy.run_path(str(ROOT / "docs/examples/fama_french.py"))["main"](
        [str(tmp_path / "stocks.csv"), "--quick"]
    )
    assert "The best copula at q = 0.25" in capsys.readouterr().out


def test_marginal_effects_that_are_straight_in_the_coefficients_follow_the_draws():
    results = cm.suqr("y1 ~ x1 + I(x1**2) | y2 ~ x2", DATA, q=0.25).fit(rng=0)
    draws = results.draws
    slope = draws["y1:x1"] + 2 * DATA["x1"].mean() * draws["y1:I(x1 ** 2)"]
    wanted = [own.quantile([0.025, 0.975]) for own in (slope, draws["y2:x2"])]
    np.testing.assert_allclose(results.get_margeff()[["lower", "upper"]], wanted, rtol=1e-5)
