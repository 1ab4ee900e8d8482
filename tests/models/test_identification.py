"""Models whose effects rest on functional form, or on nothing, and defaults that would hide it."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import copmodels as cm
from copmodels.fitted.specification import Specification


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 400
    x, z, w, shared, *errors = rng.normal(size=(7, n))
    m = 0.5 * x + z + 0.6 * shared + errors[0]
    y = 0.5 * m + 0.3 * x + 0.6 * shared + errors[1]
    columns = {
        "x": x,
        "z": z,
        "w": w,
        "m": m,
        "y": y,
        "v": 0.4 * y + w + errors[2],
        "g": rng.choice([*"abc"], n),
    }
    return pd.DataFrame(columns).assign(
        d=(m > 0) * 1,
        b=(y > 0) * 1,
        grade=np.digitize(m, [-1, 0, 1]),
        amount=np.exp(m),
        visits=rng.poisson(np.exp(1.2 + 0.6 * m)),
        x_again=2 * x + 1e6,
        x_single=x.astype(np.float32),
        total=x + z,
        g_again=lambda frame: frame["g"].str.upper(),
    )


BINARY = {"d": "bernoulli"}


@pytest.mark.parametrize(
    "formula",
    [
        "d ~ x | y ~ d + x",
        "d ~ 1 | y ~ d",
        "d ~ x | y ~ C(d) * x + z",
        "d ~ x_again | y ~ d + x",
        "d ~ x_single | y ~ d + x",
        "d ~ total | y ~ d + x + z",
        "d ~ g_again | y ~ d + g",
        "d ~ x | y ~ d + s(x)",
        "d ~ s(x, k=5) | y ~ d + s(x, k=7)",
        "d ~ x + offset(w) | y ~ d + x + offset(w)",
        "d ~ x + z | v ~ x + z | y ~ d + v + x",
        "d ~ x + z + w | v ~ d + x | y ~ d + v + x",
        "d ~ x | v ~ d + w | y ~ v + x + w",
    ],
)
def test_the_copula_must_be_named_where_nothing_is_excluded(data, formula):
    with pytest.raises(cm.InputError, match="functional form.*copula='independence'.*name a copula"):
        cm.copreg(formula, data, margins=BINARY | {"y": "logistic"})
    cm.copreg(formula, data, margins=BINARY, copula="frank")


@pytest.mark.parametrize(
    "formula",
    [
        "d ~ x + z | y ~ d + x",
        "d ~ x + z | y ~ d * x + d:z",
        "d ~ x + I(x**2) | y ~ d + x",
        "d ~ x + offset(z) | y ~ d + x",
        "d ~ x + z | y ~ d + x | sigma(y) ~ z",
        "d ~ x + z | v ~ x + w | y ~ d + v + x",
        "d ~ x + z | v ~ d + x | y ~ s(v) + x",
        "d + y ~ x",
    ],
)
def test_an_excluded_regressor_keeps_the_default(data, formula):
    assert cm.copreg(formula, data, margins=BINARY).copula.name == "gaussian"


def test_every_way_in_asks_for_the_copula(data):
    formula = "m ~ x | y ~ m + x"
    designs = [data[["x"]].assign(one=1), data[["x", "d"]].assign(one=1)]
    for build in (
        lambda: cm.suqr(formula, data),
        lambda: cm.suqr_table(formula, data, posterior="joint"),
        lambda: cm.select(formula, data, margins=["normal", "logistic"]),
        lambda: cm.CopulaRegression(data[["d", "y"]], designs, margins=BINARY),
    ):
        with pytest.raises(cm.InputError, match="functional form"):
            build()


def test_the_summary_and_the_report_say_what_identifies_an_effect(data, tmp_path):
    def fitted(formula, copula):
        return cm.copreg(formula, data, margins=BINARY, copula=copula).fit()

    def says_so(text):
        return "identified by functional form alone" in " ".join(str(text).split())

    results, plain = fitted("d ~ x | y ~ d + x", "gaussian"), fitted("d ~ x | y ~ d + x", "independence")
    results.report(tmp_path / "report.txt", sections=["specification"])
    assert says_so(results.summary()) and says_so((tmp_path / "report.txt").read_text())
    assert not says_so(plain.summary()) and not says_so(fitted("d ~ x + z | y ~ d + x", None).summary())
    assert plain.params["y:d"] == pytest.approx(smf.ols("y ~ d + x", data).fit().params["d"])


@pytest.mark.filterwarnings("ignore::copmodels.FitWarning")
def test_a_posterior_says_what_identifies_an_effect(data):
    model = cm.suqr("m ~ x | y ~ m + x", data.head(80), copula="frank")
    assert "functional form" in " ".join(str(model.fit("joint", draws=20, chains=2, rng=0).summary()).split())


PROBIT = cm.margins.get("bernoulli", "probit")


def rank_lost(formula, data, margins, copula):
    """Tell whether the rows' scores are linearly dependent, which is what leaves a likelihood flat."""
    spec = cm.copreg(formula, data, margins=margins, copula="independence").spec
    model = cm.CopulaRegression.of(Specification(spec.sample, spec.margins, cm.copulas.get(copula)))
    scores = model.score_obs(np.random.default_rng(1).uniform(0.1, 0.3, model.nparams))
    return np.linalg.svd(scores / np.linalg.norm(scores, axis=0), compute_uv=False)[-1] < 1e-9


@pytest.mark.parametrize(
    ("formula", "margins", "copula", "flat"),
    [
        ("m ~ x | y ~ m + x", None, "gaussian", True),
        ("m ~ x | y ~ m + x", None, "gaussian180", True),
        ("m ~ x | y ~ m + x", None, "gaussian_exchangeable", True),
        ("m ~ total | y ~ m * x + z + I(m**2)", None, "gaussian", True),
        ("m ~ x | b ~ m + x", {"b": PROBIT}, "gaussian", True),
        ("m ~ x | censored(y, left=y < -1) ~ m + x", None, "gaussian", True),
        ("amount ~ x | y ~ log(amount) + x", {"amount": "lognormal"}, "gaussian", True),
        ("m ~ x | y ~ m + x | v ~ w", None, "gaussian", True),
        ("m ~ x + z | v ~ x + z | y ~ m + v + x", None, "gaussian", True),
        ("m ~ x + z | y ~ m + x | v ~ y + m + x", None, "gaussian", True),
        ("m ~ x + z | y ~ m + x", None, "gaussian", False),
        ("m ~ x + z | y ~ m + x | v ~ y + x", None, "gaussian", False),
        ("m ~ x | y ~ m + x | v ~ w", None, "gaussian_exchangeable", False),
        ("m ~ x | y ~ m + x | sigma(m) ~ z", None, "gaussian", False),
        ("m ~ x + offset(z) | y ~ m + x + offset(z)", None, "gaussian", False),
        ("m ~ x | y ~ I(m**2) + x", None, "gaussian", False),
        ("m ~ x | y ~ m + x", None, "frank", False),
        ("m ~ x | y ~ m + x", {"y": "logistic"}, "gaussian", False),
        ("d ~ x | y ~ d + x", {"d": PROBIT}, "gaussian", False),
    ],
)
def test_a_model_is_refused_exactly_if_its_likelihood_is_flat(data, formula, margins, copula, flat):
    assert rank_lost(formula, data, margins, copula) == flat
    if flat:
        with pytest.raises(cm.UnsupportedError, match="not identified.*instrument"):
            cm.copreg(formula, data, margins=margins, copula=copula)
    else:
        cm.copreg(formula, data, margins=margins, copula=copula)


def test_groups_with_their_own_scales_and_correlations_identify_nothing(data):
    with pytest.raises(cm.UnsupportedError, match="not identified"):
        cm.copreg("m ~ x | y ~ m + x | sigma(y) ~ g | theta ~ g", data, copula="gaussian")


def test_select_lists_a_candidate_that_is_not_identified(data):
    table = cm.select("m ~ x | y ~ m + x", data, ["normal"], ["gaussian", "independence"])
    assert table["copula"].tolist() == ["independence", "gaussian"] and "not identified" in table["note"][1]


def test_refits_and_saved_results_are_not_refused(data, tmp_path):
    results = cm.copreg("d ~ x + z | y ~ d + x", data, margins=BINARY).fit()
    assert results.lr_test("d ~ x").pvalue < 1e-6
    # A release that knew no better could save this.
    spec = cm.copreg("m ~ x | y ~ I(m > 0) + d", data.assign(d=data["m"] > 1), copula="independence").spec
    old = cm.CopulaRegression.of(Specification(spec.sample, spec.margins, cm.copulas.Gaussian())).fit()
    old.save(tmp_path / "old.cm")
    for again in (cm.load(tmp_path / "old.cm"), pickle.loads(pickle.dumps(old))):
        pd.testing.assert_series_equal(again.params, old.params)


@pytest.mark.parametrize(
    ("response", "margin", "recode"),
    [
        ("d", "bernoulli", lambda d: np.where(d == 1, "yes", "no")),
        ("d", "bernoulli", lambda d: 1 - d),
        ("d", "normal", lambda d: d == 1),
        ("d", "bernoulli", lambda d: d * (1 + np.arange(len(d)) % 2)),
        ("grade", "ordinal", lambda grade: grade.map({0: "b", 1: "a", 2: "c", 3: "a"})),
        ("grade", "normal", lambda grade: grade >= 2),
        ("visits", "negbin", lambda visits: visits > 0),
        ("visits", "negbin", lambda visits: visits + 1),
        ("visits", "negbin", np.log1p),
        ("m", "normal", lambda m: 1 - 3 * m),
        ("m", "normal", np.exp),
        ("m", "normal", np.round),
        ("m", "normal", np.abs),
        ("m", "normal", lambda m: m.between(-1, 1)),
        ("m", "normal", lambda m: pd.cut(m, 4, labels=[*"cadb"]).astype(str)),
    ],
)
def test_a_regressor_that_recodes_a_response_is_refused(data, response, margin, recode):
    frame, formula = data.assign(other=recode(data[response])), f"{response} ~ x + z | y ~ other + x"
    with pytest.raises(cm.DataError, match=f"'other' recodes the response '{response}'"):
        cm.copreg(formula, frame, margins={response: margin}, copula="frank")
    cm.copreg(formula, frame, margins={response: margin}, copula="independence")


def test_every_way_in_refuses_a_recoding(data):
    formula, table = "m ~ x + z | y ~ d + x", data.groupby(["d", "b"]).size().rename("n").reset_index()
    table["said"] = table["d"].map({0: "no", 1: "yes"})
    for build in (
        lambda: cm.suqr(formula, data),
        lambda: cm.suqr_table(formula, data, ["independence", "frank"]),
        lambda: cm.select(formula, data, ["normal"]),
        lambda: cm.copreg("m + y ~ x | theta ~ d", data),
        lambda: cm.pathmodel("m ~ x | y ~ grade + x", data),
        lambda: cm.pathmodel("m ~ x | y ~ amount + x", data, margins="normal"),
        lambda: cm.copreg("d ~ 1 | b ~ said", table, margins="bernoulli", freq_weights="n"),
        lambda: cm.CopulaRegression(
            data[["m", "y"]].to_numpy(), [data[["z"]].to_numpy(), data[["m"]].to_numpy()]
        ),
    ):
        with pytest.raises(cm.DataError, match="recodes the response"):
            build()


def test_columns_that_only_look_like_recodings_pass(data):
    ordered = data.sort_values("m").assign(row=np.arange(len(data)), unit=np.arange(len(data)) // 2)
    clusters = np.arange(len(data)) % 40
    by_cluster = data.assign(m=data["m"][clusters].to_numpy(), w=data["w"][clusters].to_numpy(), c=clusters)
    cm.copreg("m ~ x | y ~ row", ordered)
    cm.copreg("m ~ x | y ~ w + I(c < 20)", by_cluster)
    cm.copreg("d ~ x | y ~ C(row) - 1", data.assign(row=np.arange(len(data)) % 100), margins=BINARY)
    cm.copreg("m + y ~ g", data.assign(m=data["x"] + 20 * (data["g"] == "a")))
    cm.copreg("m ~ x | y ~ close", data.assign(close=data["m"] + 0.01 * data["w"]))
    for rows in np.arange(len(data)).reshape(-1, 8):
        if 1 < data["d"][rows].sum() < 7 and data["b"][rows].nunique() == 2:
            cm.copreg("d ~ 1 | y ~ b + x", data.loc[rows], margins=BINARY)


@pytest.mark.parametrize("values", [(0, 1), (False, True), ("no", "yes"), (1, 2), (-1.0, 1.0)])
@pytest.mark.parametrize("margins", [None, {"y": "normal"}])
def test_a_binary_response_needs_its_margin_named(data, values, margins):
    frame = data.assign(d=np.array(values)[data["d"]])
    for build in (
        lambda: cm.copreg("d + y ~ x", frame, margins=margins),
        lambda: cm.CopulaRegression(frame[["d", "y"]], margins=margins),
        lambda: cm.suqr("d + y ~ x", frame),
    ):
        with pytest.raises(cm.DataError, match="'d' has only two values.*'bernoulli'"):
            build()


def test_a_normal_margin_that_is_named_gives_the_linear_probability_model(data):
    found = cm.copreg("d ~ x", data, margins="normal").fit().params
    np.testing.assert_allclose(found[:2], smf.ols("d ~ x", data).fit().params)
