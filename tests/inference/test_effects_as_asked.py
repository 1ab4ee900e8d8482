"""Effects that a careless reading of the rows, their weights or a product would get wrong."""

import io
from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import special, stats
from selection_samples import PROBIT, ROY, roy

import copmodels as cm


def trial(first=0.6, second=0.5, seed=0, n=300):
    rng = np.random.default_rng(seed)
    (t, w), x = rng.integers(2, size=(2, n)), rng.uniform(1, 3, n)
    m = first * t + rng.standard_normal(n)
    y = 0.2 * t + second * m + 0.3 * x + rng.standard_normal(n)
    data = {"t": t, "w": w, "x": x, "m": m, "y": y, "g": rng.choice(["a", "b"], n), "n": 1 + 9.0 * (x > 2)}
    return pd.DataFrame(data)


@cache
def chain():
    return cm.copreg("m ~ t | y ~ t + m + x", trial(), copula="independence").fit()


def assert_is_product(row, data, first="m ~ t", term="t"):
    """Compare with draws of two least-squares slopes."""
    fits = smf.ols(first, data).fit(), smf.ols("y ~ t + m", data).fit()
    a, b = (
        stats.t(fit.df_resid, fit.params[name], fit.bse[name]).rvs(400_000, seed)
        for seed, (fit, name) in enumerate(zip(fits, (term, "m")))
    )
    ends = np.quantile(a * b, [0.025, 0.975])
    assert_allclose(row[["lower", "upper"]].astype(float), ends, atol=0.015 * np.ptp(ends))
    assert row["pvalue"] == pytest.approx(2 * min(np.mean(a * b < 0), np.mean(a * b > 0)), abs=0.012)


@pytest.mark.parametrize("seed", range(4))
def test_weak_paths_get_the_distribution_of_their_product(seed):
    data = trial(0.15, 0.08, seed)
    results = cm.copreg("m ~ t | y ~ t + m", data, copula="independence").fit()
    assert_is_product(row := results.mediation("t", "m").loc["mediated"], data)
    touching = results.mediation("t", "m", alpha=row["pvalue"]).loc["mediated", ["lower", "upper"]]
    assert touching.abs().min() < 1e-3 * row["se"]


@pytest.mark.parametrize("seed", range(3))
def test_weak_routes_of_a_path_model_get_it_too(seed):
    data = trial(0.15, 0.08, seed)
    paths = cm.pathmodel("m ~ t | y ~ t + m", data, margins="normal").fit()
    assert_is_product(paths.effect_intervals(standardized=False).loc["t", "mediated"], data)
    assert_is_product(paths.paths(standardized=False).loc["t -> m -> y"], data)
    moderated = cm.pathmodel("m ~ t * w | y ~ t + m", data, margins="normal").fit()
    assert_is_product(moderated.moderated_mediation(standardized=False).iloc[0], data, "m ~ t * w", "t:w")


@pytest.mark.parametrize(
    ("code", "term"),
    [("t * x", "t:x"), ("(t - 0.5) * (x - 2)", "t:x"), ("(t * x).round(3)", "t:x")],
)
def test_a_product_made_by_hand_is_not_held_while_its_factor_changes(code, term):
    data = trial()
    results = cm.copreg("y ~ t + x + made", data.assign(made=data.eval(code, engine="python"))).fit()
    for call in (
        lambda: results.treatment_effect("t"),
        lambda: results.predict(set={"x": 2}),
        lambda: results.average_prediction(set={"t": 1}),
        results.get_margeff,
    ):
        with pytest.raises(cm.UnsupportedError, match=f"write {term} in place of made"):
            call()


@pytest.mark.parametrize(
    ("make", "term"),
    [
        (lambda d: d.x**2, r"I\(x\*\*2\)"),
        (lambda d: d.x**3 / 100, r"I\(x\*\*3\)"),
        (lambda d: np.log(d.x), r"log\(x\)"),
        (lambda d: (d.g == "b") * d.x, "x:g"),
    ],
)
def test_powers_and_products_with_labels_are_found(make, term):
    with pytest.raises(cm.UnsupportedError, match=term):
        cm.copreg("y ~ x + g + made", trial().assign(made=make)).fit().treatment_effect("x")


def test_a_mediators_square_is_refused_only_where_the_mediator_moves():
    data = trial().assign(m2=lambda d: d.m**2)
    made, written = (
        cm.copreg(f"m ~ t | y ~ t + m + x + {term}", data, copula="independence").fit()
        for term in ("m2", "I(m**2)")
    )
    for call in (lambda: made.mediation("t", "m"), lambda: made.treatment_effect("t"), made.simulate):
        with pytest.raises(cm.UnsupportedError, match=r"I\(m\*\*2\)"):
            call()
    assert_allclose(made.treatment_effect("x"), written.treatment_effect("x"), 1e-5)
    assert_allclose(made.predict(given="m"), written.predict(given="m"), 1e-6)
    assert_allclose(made.predict(set={"m": 2, "m2": 4}), written.predict(set={"m": 2}), 1e-6)


def test_columns_are_not_read_from_data_that_were_sorted_since_the_fit():
    data = trial()
    results, groups = cm.copreg("y ~ t * x", data).fit(), data.g.to_numpy(copy=True)
    data["later"] = data.g
    before = results.treatment_effect("t", by="later")
    for name, column in data.sort_values("x", ignore_index=True).items():
        data[name] = column
    for call in (
        lambda: results.treatment_effect("t", by="g"),
        lambda: results.treatment_effect("t", by=data.g),
        lambda: results.bootstrap(9, groups="g"),
        lambda: results.lr_test("y ~ t * x + m"),
    ):
        with pytest.raises(cm.DataError, match="has changed since the model was built"):
            call()
    assert_allclose(results.treatment_effect("t", by=groups), before)


@pytest.mark.parametrize("kind", ["sample_weights", "freq_weights"])
def test_new_rows_and_totals_keep_their_weights(kind):
    data, file = trial(), io.BytesIO()
    cm.copreg("y ~ x", data, **{kind: "n"}).fit().save(file)
    results = cm.load(io.BytesIO(file.getvalue()))
    for new in (None, data):
        assert_allclose(results.average_prediction(new).estimate, np.average(data.y, weights=data.n), 1e-6)
        assert_allclose(results.expect(lambda y: y["y"], new, total=True).estimate, data.y @ data.n, 1e-4)
    means = results.predict()["y"]
    assert_allclose(results.average_prediction(data.assign(n=1)).estimate, means.mean())
    grouped = results.average_prediction(data.assign(n=data.t), by="g").estimate
    assert_allclose(grouped, means[data.t == 1].groupby(data.g).mean())
    with pytest.raises(cm.DataError, match="Give them a column 'n'"):
        results.average_prediction(data[["x"]])


def test_what_is_set_passes_through_a_mediator():
    results, b = chain(), chain().params
    treated, control = (results.average_prediction(set={"t": t}).estimate for t in (1, 0))
    assert_allclose(treated - control, [b["m:t"], b["y:t"] + b["m:t"] * b["y:m"]], 1e-5)
    assert_allclose(results.average_prediction(trial()[["x"]], set={"t": 1}).estimate, treated, 1e-6)
    with pytest.raises(cm.UnsupportedError, match="also moves 'm'"):
        results.predict(set={"t": 1})
    treated, control = (results.predict(set={"t": t, "m": 0})["y"] for t in (1, 0))
    assert_allclose(treated - control, b["y:t"])


def test_a_switch_is_named_by_its_labels_and_has_a_realised_outcome():
    data = roy(np.random.default_rng(0), 400)
    data["s"] = np.where(data.s, "public", "catholic")
    results = cm.copreg(ROY.replace("s == 1", "s"), data, margins={"s": PROBIT}).fit()
    turned = results.treatment_effect("s", kind="att", values=("public", "catholic"))
    assert "s at catholic against public" in " ".join(str(turned).split())
    assert_allclose(turned.estimate, -results.treatment_effect("s", kind="atu").estimate)
    new = data.head(3).drop(columns=["s", "y"])
    chance, seen = special.ndtr(results.predict(new, "linear")["s"]), results.predict(new, "observed")
    realised = results.expect(lambda y: y["y"], new)
    assert_allclose(realised.estimate, chance * seen["y[1]"] + (1 - chance) * seen["y[0]"], 1e-4)
    both = results.expect(lambda y: y["y"], new, given={"s": "public"})
    expected = results.get_prediction(new, "observed").summary_frame()["y[1]"]
    assert_allclose(both[["estimate", "se"]], expected[["estimate", "se"]], 1e-3)
    with pytest.raises(cm.InputError, match="the outcome that is realised"):
        results.probability(above={"y": 0})
