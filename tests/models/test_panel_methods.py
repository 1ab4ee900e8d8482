"""Grouped rows as users hold them, the defaults that they get, and every method of their results."""

import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from panel_samples import RHO, SLOPE, panel

import copmodels as cm

WAVES = {"within": "id", "time": "wave"}
PLAIN = {"use_correction": False}


@pytest.fixture(scope="module")
def data():
    return panel(np.random.default_rng(0), 80, 4, missed=0.2)


@pytest.fixture(scope="module")
def series():
    return panel(np.random.default_rng(1), 1, 150, missed=0.1)


@pytest.fixture(scope="module")
def plain(data):
    return cm.copreg("normal ~ x", data, **WAVES).fit()


def same_tables(first, second):
    pd.testing.assert_frame_equal(first.summary_frame(), second.summary_frame(), rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize(
    ("y", "options"),
    [
        ("poisson", WAVES),
        ("bernoulli", {"within": "id"}),
        ("normal", WAVES | {"copula": "gaussian"}),
        ("normal", {"time": "wave"}),
    ],
)
def test_the_order_of_rows_does_not_matter(data, series, y, options):
    rows = data if "within" in options else series
    first, second = (
        cm.copreg(f"{y} ~ x", d, margins=y, **options).fit() for d in (rows, rows.sort_values(y))
    )
    same_tables(first, second)
    np.testing.assert_allclose(first.bootstrap(5, rng=0).draws, second.bootstrap(5, rng=0).draws, 1e-4, 1e-6)
    pd.testing.assert_frame_equal(first.tail_probabilities(), second.tail_probabilities(), rtol=1e-5)


@pytest.mark.parametrize(
    "coded",
    [
        lambda wave: 1990 + 5 * wave,
        lambda wave: 0.1 * wave,
        lambda wave: wave.astype("Int64"),
        lambda wave: pd.date_range("2020-01-31", periods=5, freq="ME")[wave],
        lambda wave: pd.date_range("2020-03-15", periods=5, freq="7D", tz="Europe/Paris")[wave],
        lambda wave: pd.period_range("2019Q3", periods=5, freq="Q")[wave],
        lambda wave: pd.to_timedelta(wave, "h"),
        lambda wave: pd.Categorical.from_codes(wave, ["pre", "mid", "post", "late", "end"], ordered=True),
    ],
)
def test_times_of_any_kind_and_text_ids_give_the_same_fit_also_after_saving(data, plain, coded):
    rows = data.assign(wave=coded(data["wave"]), id="p" + data["id"].astype(str))
    file = io.BytesIO()
    cm.copreg("normal ~ x", rows, **WAVES).fit().save(file)
    loaded = cm.load(io.BytesIO(file.getvalue()))
    same_tables(loaded, plain)
    pd.testing.assert_frame_equal(loaded.simulate(rows, rng=0), loaded.simulate(rng=0))


def test_a_wave_that_everyone_missed_is_a_gap(data):
    rows = data[data["wave"] != 2]
    levels = pd.Categorical.from_codes(rows["wave"], list("edcba"), ordered=True)
    first, second = (cm.copreg("normal ~ x", rows, within="id", time=time).fit() for time in ("wave", levels))
    same_tables(first, second)


def test_irregular_times_recover_the_correlation_per_unit():
    rng = np.random.default_rng(0)
    times = np.cumsum(rng.uniform(0.2, 2, (500, 4)), axis=1)
    y = np.linalg.cholesky(RHO ** np.abs(times[..., None] - times[:, None])) @ rng.normal(size=(500, 4, 1))
    rows = {"y": y.ravel(), "wave": times.ravel(), "id": np.repeat(range(500), 4)}
    assert cm.copreg("y ~ 1", rows, **WAVES).fit().dependence()["theta"][0] == pytest.approx(RHO, abs=0.05)


def test_rows_that_lack_a_value_are_dropped_and_leave_their_gap(data):
    rows = data.astype({"id": float, "wave": float})
    for row, column in enumerate(["id", "wave", "normal"]):
        rows.loc[rows.index[row], column] = np.nan
    results = cm.copreg("normal ~ x", rows, **WAVES).fit()
    assert results.n_dropped == 3
    same_tables(results, cm.copreg("normal ~ x", data[3:], **WAVES).fit())


def test_the_default_errors_are_a_sandwich_over_whole_groups(data, series):
    results = cm.copreg("normal ~ x", data, **WAVES).fit(cov_kwds=PLAIN)
    scores = pd.DataFrame(results.score_obsv).groupby(data["id"].to_numpy()).sum().to_numpy()
    pulls = scores @ np.linalg.inv(results.hessv)
    np.testing.assert_allclose(results.cov_params(), pulls.T @ pulls, 1e-3)
    assert cm.copreg("normal ~ x", series, time="wave").fit().cov_type == "HAC"
    assert (
        cm.copreg("poisson ~ x", data, margins="poisson", **WAVES).fit(cov_type="nonrobust").cov_type
        == "cluster"
    )
    assert cm.copreg("normal ~ x", data, **WAVES).fit("ifm", cov_type="nonrobust").cov_type == "cluster"


@pytest.mark.parametrize("options", [{"copula": "independence"}, {"estimator": "ifm"}])
def test_a_margin_alone_has_the_errors_of_clustered_rows(data, options):
    model = cm.copreg("poisson ~ x", data, margins="poisson", copula=options.get("copula"), **WAVES)
    alone = cm.copreg("poisson ~ x", data, margins="poisson").fit(
        cov_type="cluster", cov_kwds={"groups": "id"}
    )
    np.testing.assert_allclose(model.fit(options.get("estimator")).bse[:2], alone.bse, 1e-6)


def test_a_wrong_copula_that_biases_the_margin_turns_the_default_to_two_stages():
    rows = panel(np.random.default_rng(0), 3000, 5, "exchangeable")
    model = cm.copreg("normal ~ x", rows, copula="gumbel", within="id")
    default, full = model.fit(), model.fit("fml")
    assert default.estimator == "ifm" and abs(default.tvalues["normal:Intercept"]) < 2.5
    assert abs(full.params["normal:Intercept"] - default.params["normal:Intercept"]) > default.bse.iloc[0]
    assert cm.copreg("gamma ~ x", rows, margins="lognormal", within="id").fit().estimator == "fml"


def test_dropping_out_after_a_low_response_keeps_the_full_likelihood():
    rows = panel(np.random.default_rng(0), 2000, 4, "exchangeable").sort_index()
    low = (rows["normal"] - SLOPE * rows["x"] < -0.3).groupby(rows["id"]).shift(fill_value=False)
    rows = rows[~low.groupby(rows["id"]).cummax()]
    model = cm.copreg("gamma ~ x", rows, margins="gamma", within="id")
    default, alone = model.fit(), model.fit("ifm")
    assert default.params["gamma:Intercept"] == pytest.approx(0.5, abs=0.03)
    assert alone.params["gamma:Intercept"] > 0.55 and "drops out" in " ".join(str(alone.summary()).split())


def test_the_errors_of_ranks_match_a_bootstrap_of_groups():
    rows = panel(np.random.default_rng(3), 150, 4, "exchangeable")
    results = cm.copreg("normal ~ 1", rows, margins="empirical", within="id").fit()
    assert results.bse.iloc[-1] == pytest.approx(results.bootstrap(300, rng=0).bse.iloc[-1], rel=0.15)


def test_bootstraps_redraw_whole_groups():
    results = cm.copreg(
        "normal ~ w", panel(np.random.default_rng(4), 60, 10, "exchangeable"), within="id"
    ).fit()
    for kind in (None, "pairs", "parametric"):
        assert results.bootstrap(150, kind, rng=0).bse["normal:w"] == pytest.approx(
            results.bse["normal:w"], rel=0.2
        )


def test_influence_is_that_of_leaving_out_a_group(data, plain):
    without = cm.copreg("normal ~ x", data[data["id"] != 7], **WAVES).fit()
    np.testing.assert_allclose(plain.influence(False).loc[7], plain.params - without.params, atol=1e-6)


@pytest.mark.parametrize(("form", "wrong"), [("ar1", "exchangeable"), ("exchangeable", "ar1")])
def test_criteria_and_tests_tell_the_structures_of_counts_apart(form, wrong):
    rows = panel(np.random.default_rng(5), 300, 5, form)
    right, other = (
        cm.copreg("poisson ~ x", rows, margins="poisson", copula=f"gaussian_{name}", **WAVES).fit("fml")
        for name in (form, wrong)
    )
    assert right.llf == pytest.approx(right.model.loglike(right.params))
    assert right.aic < other.aic and right.vuong_test(other).statistic > 2


def test_models_of_other_groups_are_not_compared(data):
    first, second = (
        cm.copreg(f, data, within=g).fit() for f, g in (("normal ~ x", "id"), ("normal ~ 1", data["id"] // 2))
    )
    for test in (first.compare_lr_test, first.vuong_test):
        with pytest.raises(cm.InputError, match="within="):
            test(second)


def test_select_and_tests_of_fit_find_the_structure():
    rows = panel(np.random.default_rng(6), 200, 4)
    ranked = cm.select("normal ~ x", rows, margins=["normal"], criterion="bic", **WAVES)
    assert ranked["copula"][0] == "gaussian_ar1" and ranked.best.cov_type == "cluster"
    assert ranked.best.params["normal:x"] == pytest.approx(SLOPE, abs=0.1)
    wrong = cm.copreg("normal ~ x", rows, copula="gaussian_exchangeable", **WAVES).fit()
    assert wrong.gof(49, rng=0)["pvalue"][["cvm", "ad", "kendall"]].min() < 0.05
    assert ranked.best.gof(49, rng=0)["pvalue"].min() > 0.05


@pytest.mark.parametrize(
    ("formula", "margin", "copula"),
    [
        ("poisson ~ x + w | theta ~ w", "poisson", "gaussian_ar1"),
        ("normal ~ s(x) + w", "normal", "gaussian"),
        ("normal ~ x + w", "ald", "frank"),
        ("normal ~ x + w", "normal", None),
    ],
)
def test_every_method_answers(data, series, formula, margin, copula):
    rows, y = (data if copula else series.assign(w=series["z"] > 0)), formula.split()[0]
    results = cm.copreg(formula, rows, margins=margin, copula=copula, **WAVES).fit()
    tables = [
        results.get_prediction(rows[:3]).summary_frame(),
        results.dependence(rows[:3]),
        results.get_margeff()[["estimate", "lower", "upper"]],
        results.average_prediction().drop(columns="pvalue"),
        results.treatment_effect("w", on=y),
        results.simulate(rows[:9], reps=2, rng=0),
        results.residuals(),
        results.tail_probabilities(),
        results.local_tau("w").drop(columns="centre"),
        results.bootstrap(9, rng=0).conf_int(method="bca"),
        results.wald_test_terms().table,
    ]
    assert all(len(table) and np.isfinite(table.to_numpy(float)).all() for table in tables)
    assert results.lr_test(copula="independence", reps=5, rng=0).statistic > 5
    text = " ".join(
        results.report(reps=0, sections=["summary", "specification", "dependence"]).to_text().split()
    )
    assert "joins a group's rows" in text and "Groups" in cm.compare([results]).to_html()
    for plot in (results.plot_dependence, results.plot_copula, results.plot_tails):
        assert plot().axes
    plt.close("all")


@pytest.mark.parametrize(
    ("formula", "change", "options", "message"),
    [
        ("normal ~ x | theta ~ w + z", None, {}, "'z', in the part for 'theta', varies inside a group"),
        ("normal ~ x | theta ~ x", None, {"within": None, "time": None}, r'within=.*Q\("theta"\)'),
        ("normal + gamma ~ x", None, {}, "in place of several responses"),
        ("normal ~ x", lambda d: pd.concat([d, d[:2]]), {}, "2 of the rows repeat a time"),
        ("normal ~ x", lambda d: d.assign(wave="w" + d["wave"].astype(str)), {}, "'wave' is text"),
        ("normal ~ x", None, {"time": None, "copula": "t_ar1"}, "Give time="),
        ("normal ~ x", lambda d: d.assign(id=range(len(d))), {}, "Every id has a single row"),
        ("normal ~ x", lambda d: d.assign(id=0), {"copula": "clayton"}, "Only one group"),
        ("normal ~ x", lambda d: d.assign(wave=d["wave"] + d["id"]), {"copula": "t"}, "'t_ar1'"),
        (
            "normal ~ x",
            lambda d: d.assign(wave=d["wave"] + 5 * d["w"]),
            {"copula": "t"},
            "0 groups have both",
        ),
        ("normal ~ x", None, {"copula": "plackett"}, "joins only two rows"),
        ("normal ~ x", None, {"copula": "vine"}, "cannot join groups"),
        ("normal ~ x", lambda d: d[d["wave"] < 2], {"copula": "joe90", "time": None}, "needs the order"),
        ("normal ~ x + C(id)", None, {"copula": "gaussian_exchangeable"}, "a level of its own"),
        ("normal ~ x + C(id)", None, {}, "a level of its own"),
        ("normal ~ lag(normal, by=id)", lambda d: d.sort_index(), {}, "an earlier row's response"),
        ("normal ~ x", None, {"sample_weights": "gamma"}, "weighs whole groups"),
        ("normal ~ x", None, {"freq_weights": "gamma"}, "count independent rows"),
    ],
)
def test_models_that_would_mislead_are_refused(data, formula, change, options, message):
    with pytest.raises(cm.InputError, match=message):
        cm.copreg(formula, change(data) if change else data, **WAVES | options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: r.model.fit(cov_type="HC1"), "take the rows to be independent"),
        (lambda r: r.model.fit(cov_type="HAC"), "dies away with time"),
        (lambda r: r.model.fit(cov_type="cluster", cov_kwds={"groups": "wave"}), "splits the rows"),
        (lambda r: r.model.fit(cov_type="cluster", cov_kwds={"groups": ["id", "wave"]}), "splits the rows"),
        (lambda r: r.model.fit(cov_type="cluster", cov_kwds={"groups": "w"}).gof(5), "clustered"),
        (lambda r: r.bootstrap(5, groups="wave"), "splits the rows"),
        (lambda r: r.bootstrap(5, "block"), "dies away with time"),
        (lambda r: r.simulate({"x": [0.0]}), "needs a value of 'id'"),
        (lambda r: r.simulate({"x": [0.0], "id": [1], "wave": [9]}), "'9' is new"),
        (lambda r: r.simulate({"x": [0, 0], "id": [1, 1], "wave": [2, 2]}), "'2' in more than one row"),
        (lambda r: r.path_model(), "does not join the rows"),
    ],
)
def test_methods_that_would_split_a_group_are_refused(data, call, message):
    with pytest.raises(cm.InputError, match=message):
        call(cm.copreg("normal ~ x", data, copula="gaussian", **WAVES).fit())
