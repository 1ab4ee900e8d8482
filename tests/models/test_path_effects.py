"""Effects and routes, their intervals, and how they are shown."""

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from matplotlib.figure import Figure
from models.path_samples import MEDIATION, SYSTEM, system, with_correlation
from numpy.testing import assert_allclose
from support import PLAIN

import copmodels as cm

KINDS = ["direct", "mediated", "correlated"]


@pytest.fixture(scope="module")
def res():
    return cm.pathmodel(SYSTEM, np.exp(system())).fit()


def test_two_routes_beside_a_direct_path():
    paths = np.zeros((4, 4))
    paths[1:, 0], paths[3, 1:3] = [0.5, 0.3, 0.1], [0.4, 0.2]
    matrix = np.eye(4)
    for v in range(1, 4):
        matrix[v, :v] = matrix[:v, v] = paths[v, :v] @ matrix[:v, :v]
    res = cm.pathmodel("a + b ~ x | y ~ a + b + x", with_correlation(matrix, "xaby"), margins="normal").fit()
    routes = res.paths(source="x")["estimate"].to_dict()
    assert routes == pytest.approx({"x -> y": 0.1, "x -> a -> y": 0.2, "x -> b -> y": 0.06})
    assert list(res.effects()) == [*KINDS, "indirect", "total", "directed"]
    assert_allclose(res.effects().loc["x"], [0.1, 0.26, 0, 0.26, 0.36, 0.36])
    assert_allclose(res.effects().loc["a", KINDS], [0.4, 0, 0.5 * (0.1 + 0.06)])


def test_one_equation_has_no_mediation():
    res = cm.pathmodel("y ~ x + z", system()).fit()
    effects = res.effects()
    assert list(effects) == [*KINDS, "indirect", "total"] and not effects["mediated"].any()
    assert effects.loc["x", "indirect"] == pytest.approx(res.params["corr(x,z)"] * res.params["y:z"])


@pytest.mark.parametrize("seed", range(6))
def test_the_routes_of_any_diagram_add_up_to_its_correlations(seed):
    rng, data = np.random.default_rng(seed), system()
    names = list(data)
    sides = {y: [x for x in names[:i] if rng.random() < 0.5] for i, y in enumerate(names) if i > 1}
    formula = " | ".join(f"{y} ~ {' + '.join(side) or 'x'}" for y, side in reversed(sides.items()))
    res = cm.pathmodel(formula, data).fit()
    for response in sides:
        effects, routes = res.effects(response), res.paths(response)
        sums = routes.pivot_table("estimate", "source", "kind", "sum").reindex(effects.index, columns=KINDS)
        assert_allclose(sums.fillna(0), effects[KINDS], atol=1e-12)
        assert_allclose(
            effects["direct"] + effects["indirect"], res.correlations.loc[effects.index, response], atol=1e-12
        )


def test_routes_can_be_chosen(res):
    every = res.paths()
    for kind in KINDS:
        assert list(res.paths(kind=kind).index) == list(every.index[every["kind"] == kind])
    assert "y" not in res.effects("c").index and res.effects().title == "Standardised effects on y"
    assert res.paths("a", kind="mediated").empty and res.bootstrap(9, rng=0).paths("a", kind="mediated").empty
    for options, message in [
        ({"response": "x"}, "not a response"),
        ({"response": "a", "source": "y"}, "follows it"),
    ]:
        with pytest.raises(cm.InputError, match=message):
            res.paths(**options)


def test_countless_routes_are_summed_but_not_listed():
    names = [f"v{j}" for j in range(20)]
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 20)), columns=names)
    formula = " | ".join(f"{names[j]} ~ {' + '.join(names[:j])}" for j in range(1, 20))
    res = cm.pathmodel(formula, data).fit()
    assert res.effects().loc["v0", "directed"] == pytest.approx(res.correlations.loc["v0", "v19"])
    with pytest.raises(cm.UnsupportedError, match="More than 50,000 routes"):
        res.paths()


def test_a_mediated_effect_has_the_error_of_a_product(res):
    names = ["c:a", "y:c"]
    slopes = res.params[names[::-1]].to_numpy()
    table = res.effect_intervals()
    assert table.loc[("a", "mediated"), "se"] == pytest.approx(
        np.sqrt(slopes @ res.cov_params().loc[names, names] @ slopes)
    )
    assert table.loc[("a", "direct"), "se"] == 0 and np.isnan(table.loc[("a", "direct"), "pvalue"])


@pytest.mark.parametrize(
    ("margins", "kind"), [("empirical", None), ("normal", None), ("empirical", "parametric")]
)
def test_the_bootstrap_agrees_with_the_delta_method(margins, kind):
    res = cm.pathmodel(SYSTEM, system(400), margins=margins).fit()
    boot = res.bootstrap(400, kind, rng=1, progress=False)
    assert boot.n_failed == 0 and list(boot.draws) == list(res.params.index)
    assert_allclose(boot.effect_intervals()["se"], res.effect_intervals()["se"], rtol=0.2)
    route, product = boot.paths().loc["a -> c -> y"], boot.draws["c:a"] * boot.draws["y:c"]
    assert_allclose(list(route[["lower", "upper"]]), np.quantile(product, [0.025, 0.975], method="weibull"))
    assert route["pvalue"] == 2 / 401
    assert_allclose(boot.conf_int(method="bca"), res.conf_int(), atol=res.bse.max())


@pytest.mark.parametrize(
    ("margins", "copula"), [("empirical", "gaussian"), ("normal", "gaussian"), ("logistic", "t")]
)
def test_a_replicate_is_a_fit_to_resampled_rows(margins, copula):
    data = system(150, df=3).assign(g=np.arange(150) % 2)

    def fit(rows):
        return cm.pathmodel("a ~ x | y ~ a + z", rows, margins=margins, copula=copula).fit(cov_kwds=PLAIN)

    # With two clusters, a resample is the data, or one cluster twice.
    samples = [data, *(pd.concat([rows, rows]) for _, rows in data.groupby("g"))]
    draws = fit(data).bootstrap(12, groups="g", rng=0).draws.to_numpy()
    gaps = np.array([np.abs(draws - fit(rows).params.to_numpy()).max(axis=1) for rows in samples])
    assert gaps.min(axis=0).max() < 1e-5 and set(gaps.argmin(axis=0)) == {0, 1, 2}


@pytest.mark.parametrize("margins", ["empirical", "normal"])
@pytest.mark.parametrize("formula", [MEDIATION, "a ~ x | y ~ a"])
def test_singular_resamples_are_counted(formula, margins):
    data = {"x": [1, 2, 3, 4, 5], "a": [2.1, 0.7, 5, 2.9, 4.3], "y": [3.2, 1.9, 4, 0.4, 6]}
    res = cm.pathmodel(formula, data, margins=margins).fit()
    with pytest.warns(cm.FitWarning, match="did not converge"):
        boot = res.bootstrap(100, rng=0, progress=False)
    assert len(boot.draws) == 100 - boot.n_failed and np.isfinite(boot.draws).all(axis=None)


def test_the_bootstrap_does_not_depend_on_the_workers():
    res = cm.pathmodel(MEDIATION, system(3000)).fit()
    with parallel_config("threading"):
        one, two = (res.bootstrap(90, rng=5, n_jobs=jobs, progress=False).draws for jobs in (1, 2))
    assert one.equals(two)


def test_the_summary_sets_least_squares_beside_the_copula(res):
    summary = res.summary()
    paths = summary.tables[0].frame
    assert_allclose(paths["estimate"], res.params)
    assert_allclose(paths["least_squares"], res.least_squares.params[res.params.index])
    for words in (
        "Standardised effects on y",
        "x -> a -> c -> y",
        "Normality",
        "against the saturated model",
    ):
        assert words in summary.as_text()
    assert "Least squares" not in res.least_squares.summary().as_text()


def test_the_diagram_shows_each_coefficient():
    data = system().rename(columns={"z": "cost $ a_b"})
    res = cm.pathmodel('a + b ~ x + Q("cost $ a_b") | c ~ a + b | y ~ c', data).fit()
    ax = Figure((9, 4)).subplots()
    assert res.plot_diagram(ax, labels={"y": "Outcome"}) is ax.figure
    texts = {text.get_text().replace("−", "-").replace("\\$", "$") for text in ax.texts}
    assert {
        "cost $ a_b",
        "Outcome",
        f"R² = {res.rsquared['y']:.2f}",
        *res.params.map("{:z.2f}".format),
    } <= texts
    assert sum(line.is_dashed() for line in ax.lines) == (res.pvalues > 0.05).sum() > 0
    assert len(ax.lines) == len(res.params)
