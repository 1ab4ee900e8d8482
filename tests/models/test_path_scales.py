"""The scale on which a path model takes each variable, and the effects and spellings that depend on it."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import copmodels as cm
from copmodels.errors import DataError, InputError

MEDIATION = "m ~ x | y ~ m + x"


def draws(n=2000, seed=0):
    """Return a generator, a treatment, and three normal columns."""
    rng = np.random.default_rng(seed)
    return rng, rng.integers(2, size=n), *rng.standard_normal((3, n))


def text_of(results):
    return " ".join(str(results.summary()).split())


@pytest.mark.parametrize("arms", [2, 3])
def test_a_cause_that_moderates_its_own_route_has_one_total(arms):
    rng, _, _, first, second = draws(400)
    x = rng.choice(arms, 400, p=[0.7, 0.3] if arms == 2 else None)
    data = pd.DataFrame({"x": x, "m": x + first, "y": (x + first) * x + second})
    results = cm.pathmodel("m ~ C(x) | y ~ m * C(x)", data, margins="normal").fit()
    plain, held = (results.effects(standardized=False, at=at) for at in (None, {"x": [0, 1]}))
    for source, total in smf.ols("y ~ C(x)", data).fit().params.iloc[1:].items():
        assert_allclose(held.loc[source, "directed"], total)
        assert_allclose([plain.loc[source, "directed"], plain.loc[source, "direct":"mediated"].sum()], total)
        routes = results.paths(source=source, kind=["direct", "mediated"], standardized=False)
        assert_allclose(routes["estimate"].sum(), total)


def test_a_binary_mediator_acts_by_its_value_or_the_user_chooses():
    _, x, _, first, second = draws()
    data = pd.DataFrame({"x": x, "m": (m := 1 * (x - 0.5 + first > 0)), "y": m + second})
    results = cm.pathmodel(MEDIATION, data, margins="normal").fit()
    found = results.coefficients(standardized=False)["estimate"]
    assert_allclose(found[["y:m", "y:x"]], smf.ols("y ~ m + x", data).fit().params[["m", "x"]])
    assert "passes on is its observed value" in text_of(results)
    with pytest.raises(DataError, match=r"cannot tell which.*'m': 'normal'.*'m': 'ordinal'"):
        cm.pathmodel(MEDIATION, data).fit()
    assert "its latent score" in text_of(cm.pathmodel(MEDIATION, data, margins={"m": "ordinal"}).fit())


def test_a_count_mediator_acts_by_its_value_where_the_data_say_so(tmp_path):
    rng, x, _, _, error = draws()
    m = rng.poisson(np.exp(x - 0.3))
    results = cm.pathmodel(MEDIATION, {"x": x, "m": m, "y": 0.7 * m + error}).fit()
    assert abs(results.params["y:x"]) < 0.04 and "observed numbers of m" in text_of(results)
    results.save(tmp_path / "paths.cm")
    assert text_of(cm.load(tmp_path / "paths.cm")) == text_of(results)


def test_a_skewed_confounder_is_adjusted_for_on_the_scale_on_which_it_acts():
    _, sex, score, first, second = draws()
    z = np.exp(score)
    data = pd.DataFrame({"z": z, "x": z + first, "y": z + second, "sex": sex})
    alone, beside = (cm.pathmodel(formula, data).fit() for formula in ("y ~ x + z", "y ~ x + z + sex"))
    assert abs(alone.params["y:x"]) < 0.05
    assert alone.params["y:x"] == pytest.approx(beside.params["y:x"], abs=0.002)
    assert list(alone.normality().index) == ["y"] and alone.normality().loc["y", "jb_pvalue"] > 0.01
    # Its score is kept where a dict asks for that, and where that is what acts.
    assert "corr(x,z)" in cm.pathmodel("y ~ x + z", data, margins={"z": "empirical"}).fit().params
    ranked = cm.pathmodel("y ~ x + z", data.assign(x=score + first, y=score + second)).fit()
    assert "corr(x,z)" in ranked.params and abs(ranked.params["y:x"]) < 0.05


def test_skewed_errors_are_not_taken_for_moderation():
    rng, x, w, _, _ = draws()
    data = pd.DataFrame({"x": x, "w": w, "m": 0.8 * x + 0.8 * w + rng.exponential(size=2000)})
    found = cm.pathmodel("m ~ x * w", data).fit().coefficients(standardized=False).loc["m:x:w"]
    expected = smf.ols("m ~ x * w", data).fit(cov_type="HC2")
    assert_allclose(found[["estimate", "se"]], [expected.params["x:w"], expected.bse["x:w"]], rtol=1e-3)
    with pytest.raises(DataError, match=r"Write log\(m\)"):
        cm.pathmodel("m ~ x * w", data.assign(m=np.exp(data["m"])))


@pytest.mark.parametrize("formula", [MEDIATION, "y ~ m"])
@pytest.mark.parametrize("shape", [np.exp, lambda score: np.digitize(score, [-1, 0, 0.7, 1.5])])
def test_groups_are_compared_in_one_unit(formula, shape):
    rng, x, _, first, second = draws(3000)
    g = rng.integers(2, size=3000)
    m = 0.8 * x * (formula == MEDIATION) + first * (1 + g)
    same, unlike = (
        cm.pathmodel(formula, {"x": x, "g": g, "m": shape(m), "y": shape(slope * m + second)}, by="g").fit()
        for slope in (0.5, 0.5 / (1 + g))
    )
    assert same.equality_test("y:m").pvalue > 0.01 > same.equality_test("y:m", standardized=True).pvalue
    assert unlike.equality_test("y:m").pvalue < 1e-4
    assert "is a chi-square" in str(same.equality_test("y:m"))


def test_groups_that_do_not_overlap_have_no_common_unit():
    _, g, w, first, second = draws(200)
    data = {"g": g, "w": w, "m": w + first + 50 * g, "y": first + second}
    results = cm.pathmodel("m ~ w | y ~ m + w", data, by="g").fit()
    with pytest.raises(DataError, match="too few values of 'm'"):
        results.equality_test("y:m")
    assert np.isfinite(results.equality_test("y:w").pvalue) and "too few values of m" in text_of(results)


def test_a_column_that_equals_a_product_keeps_its_effects():
    rng, tone, _, first, second = draws(300)
    eth = rng.integers(2, size=300)
    data = pd.DataFrame({"tone": tone, "eth": eth, "treat": tone * eth, "m": tone * eth + first})
    data["y"] = data["m"] + second
    formula = "m ~ treat + tone + eth | y ~ m + treat + tone + eth"
    results = cm.pathmodel(formula, data, margins="normal").fit()
    a, b = (smf.ols(part, data).fit().params for part in formula.split("|"))
    expected = [b["treat"], a["treat"] * b["m"]]
    assert_allclose(results.effects(standardized=False).loc["treat", ["direct", "mediated"]], expected)
    assert_allclose(results.paths(source="treat", standardized=False)["estimate"], expected)


def test_a_variable_may_be_centred_in_some_terms():
    _, x, w, first, second = draws(300)
    data = pd.DataFrame({"x": x, "w": 5 + w, "m": 3 + x + first, "y": first * w + second})
    for first_part in ("m ~ x + w", "m ~ center(w) * x"):
        for second_part in ("y ~ center(m) * center(w) + x", "y ~ m + w + x"):
            results = cm.pathmodel(f"{first_part} | {second_part}", data, margins="normal").fit()
            found = results.coefficients(standardized=False)["estimate"]
            slopes = found[found.index.str.startswith("y:")].drop("y:Intercept")
            assert_allclose(slopes, smf.ols(second_part, data).fit().params.iloc[1:])


def test_lavaans_labels_are_explained():
    _, x, m, y, _ = draws(50)
    with pytest.raises(InputError, match="'a' is a label, as in lavaan"):
        cm.pathmodel("m ~ a*x | y ~ b*m + x", {"x": x, "m": m, "y": y})


def test_a_scale_mean_can_be_held_at_its_values():
    _, x, w, m, error = draws()
    data = {"x": x, "w": w, "m": np.round(2 * m) / 2, "y": (0.3 + 0.3 * m) * w + error}
    results = cm.pathmodel("m ~ x | y ~ m * w + x", data, margins={"m": "ordinal", "y": "normal"}).fit()
    assert_allclose(
        results.effects(standardized=False, at={"m": [-1, 1]}).loc["w", "direct"], [0, 0.6], atol=0.08
    )
    texts = [text.get_text() for text in results.plot_diagram().axes[0].texts]
    assert any("Dashed: the 95% interval holds zero." in " ".join(text.split()) for text in texts)
