import joblib
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client, LocalCluster
from scipy import stats
from support import simulate

import copmodels as cm
from copmodels.repetition import Repetition


@pytest.fixture(scope="module")
def results():
    data = simulate(["normal", "gamma"], "gumbel", 1000, 1, [1.8])
    return cm.copreg("y1 + y2 ~ x | theta ~ z", data, margins=["normal", "gamma"], copula="gumbel").fit()


@pytest.mark.parametrize("kind", ["parametric", "pairs", "block"])
def test_bootstrap_errors_match_the_large_sample_ones(results, kind):
    bootstrap = results.bootstrap(400, kind, rng=0)
    assert (bootstrap.n_failed, bootstrap.draws.shape) == (0, (400, 8))
    np.testing.assert_allclose(bootstrap.bse, results.bse, rtol=0.25 if kind == "block" else 0.15)
    assert ((bootstrap.draws.mean() - results.params) / results.bse).abs().max() < 0.3


@pytest.mark.parametrize("cov_type", ["cluster", "HAC"])
def test_dependent_rows_widen_the_default_bootstrap(cov_type):
    data = (
        simulate(["normal", "normal"], "gaussian", 200, 2)
        .iloc[np.repeat(range(200), 4)]
        .assign(g=np.arange(800) // 4)
    )
    model = cm.copreg("y1 + y2 ~ x", data)
    options = {"groups": "g"} if cov_type == "cluster" else {"maxlags": 14}
    robust = model.fit(cov_type=cov_type, cov_kwds=options | {"use_correction": False})
    bootstrap = robust.bootstrap(400, rng=0)
    assert bootstrap.kind == {"cluster": "cluster", "HAC": "block"}[cov_type]
    np.testing.assert_allclose(bootstrap.bse, robust.bse, rtol=0.15)
    assert (bootstrap.bse > 1.5 * model.fit().bse).all()


@pytest.mark.parametrize("kind", ["parametric", "pairs"])
def test_frequency_weights_count_as_rows(kind):
    data = simulate(["normal", "normal"], "gaussian", 100, 3)
    weighted = cm.copreg("y1 + y2 ~ center(x)", data, freq_weights=np.arange(100) % 6 + 1).fit()
    np.testing.assert_allclose(weighted.bootstrap(400, kind, rng=0).bse, weighted.bse, rtol=0.2)


def test_bca_intervals_match_scipys():
    y = np.random.default_rng(4).gamma(0.7, size=60)
    bootstrap = cm.copreg("y ~ 1", {"y": y}).fit().bootstrap(20_000, "pairs", rng=0)
    expected = stats.bootstrap((y,), np.mean, n_resamples=40_000, rng=0).confidence_interval
    np.testing.assert_allclose(bootstrap.conf_int(method="bca").loc["y:Intercept"], expected, rtol=0.01)
    assert bootstrap.conf_int().loc["y:Intercept", 1] < 0.98 * expected.high


def test_intervals_of_derived_quantities(results):
    bootstrap = results.bootstrap(200, rng=0)

    def tau(params):
        return 1 - 1 / (1 + np.exp(params["theta:Intercept"] + 0.5 * params["theta:z"]))

    ends = bootstrap.dependence({"z": 0.5})[["tau_ci_lower", "tau_ci_upper"]]
    np.testing.assert_allclose(bootstrap.conf_int(function=tau)[["lower", "upper"]], ends, atol=0.005)
    np.testing.assert_allclose(
        bootstrap.conf_int(function=tau, method="bca")[["lower", "upper"]], ends, atol=0.03
    )
    event = {"new": {"x": 0.0, "z": 0.0}, "below": {"y1": 0.0, "y2": 1.0}, "alpha": 0.05}
    np.testing.assert_allclose(bootstrap.probability(**event), results.probability(**event), atol=0.01)


def test_a_seed_gives_the_same_draws_whatever_the_workers(results):
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    alone = results.bootstrap(250, "pairs", rng=7).draws
    pd.testing.assert_frame_equal(
        results.bootstrap(250, "pairs", rng=7, n_jobs=4).draws, alone, check_exact=True
    )
    rng = np.random.default_rng(7)
    assert not results.bootstrap(5, rng=rng).draws.equals(results.bootstrap(5, rng=rng).draws)
    np.testing.assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002


def test_the_same_calls_run_on_a_dask_cluster(results):
    def run():
        return results.bootstrap(150, rng=1).draws, results.lr_test("theta ~ 1", 150, rng=1).draws

    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client, joblib.parallel_config(backend="dask"):
        remote = run()
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) >= 2
    for found, expected in zip(remote, run()):
        np.testing.assert_array_equal(found, expected)


def test_progress_shows_on_request_and_an_interrupt_stops_the_run(results, capsys):
    results.bootstrap(5, progress=True)
    assert "Bootstrap" in capsys.readouterr().err
    started = []

    def task(rng, count):
        started.append(count)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Repetition(10_000).run(task, 1000, "")
    assert len(started) == 1


def test_failed_and_boundary_replicates_are_counted():
    data = cm.datasets.oecd()
    model = cm.copreg("water + support ~ lifeexp | theta ~ lifeexp", data, margins="mbur", copula="gumbel")
    with pytest.warns(cm.FitWarning, match="did not converge"):
        bootstrap = model.fit("fml").bootstrap(60, rng=0)
    assert len(bootstrap.draws) == 60 - bootstrap.n_failed < 60
    test = model.fit().lr_test(copula="independence", reps=99, rng=0)
    assert test.n_boundary > 10
    assert test.pvalue == (1 + np.sum(test.draws >= test.statistic)) / 100


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "wild"}, "Unknown kind"),
        ({"kind": "cluster"}, "needs groups"),
        ({"block_length": 600}, "at most half"),
        ({"reps": 9.5}, "whole number"),
    ],
)
def test_bad_arguments_are_named(results, options, message):
    with pytest.raises(cm.InputError, match=message):
        results.bootstrap(**options)
