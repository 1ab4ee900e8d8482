"""Treatment effects, mediation and averaged predictions, against closed forms and simulation."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import special, stats
from support import PLAIN

import copmodels as cm

PROBIT = cm.margins.Bernoulli("probit")
COLUMNS = ["estimate", "se", "lower", "upper", "pvalue"]


def confounded(n=600, seed=0):
    rng = np.random.default_rng(seed)
    x, z, first, noise = rng.standard_normal((4, n))
    d, error = 1 * (0.5 * x + z + first > 0), 0.5 * first + np.sqrt(0.75) * noise
    latent = 0.6 * d + 0.4 * x + 0.5 * d * x + error
    counts = stats.poisson.ppf(special.ndtr(error), np.exp(0.5 * d + 0.2 * x))
    data = pd.DataFrame({"x": x, "z": z, "d": d, "y": latent, "b": 1 * (latent > 0.3), "k": counts})
    amounts = stats.gamma.ppf(np.maximum(special.ndtr(error) - 0.3, 0) / 0.7, 2) * np.exp(0.4 * d)
    return data.assign(g=rng.choice(["old", "young"], n), a=amounts, word=np.where(d, "yes", "no"))


DATA = confounded()


@cache
def endogenous(outcome, margin, copula="gaussian"):
    margins = [PROBIT, PROBIT if margin == "probit" else margin]
    formula = f"d ~ x + z | {outcome} ~ d * x"
    return cm.copreg(formula, DATA, margins=margins, copula=copula).fit(cov_kwds=PLAIN)


def indices(b, name):
    """Return the treatment's index, the outcome's without and with it, and the correlation."""
    control = b[f"{name}:Intercept"] + b[f"{name}:x"] * DATA.x
    selection = b["d:Intercept"] + b["d:x"] * DATA.x + b["d:z"] * DATA.z
    treated = control + b[f"{name}:d"] + b[f"{name}:d:x"] * DATA.x
    return selection, control, treated, np.tanh(b["theta:Intercept"])


def delta_error(function, results):
    steps = np.diag(1e-4 * results.bse)
    slopes = [(function(results.params + s) - function(results.params - s)) / (2 * s.sum()) for s in steps]
    return np.sqrt(slopes @ results.cov_params().to_numpy() @ slopes)


def both_below(a, b, rho):
    """The bivariate normal distribution function, by Plackett's integral."""
    nodes, weights = np.polynomial.legendre.leggauss(40)
    r, a, b = rho * (nodes + 1) / 2, np.asarray(a)[:, None], np.asarray(b)[:, None]
    density = np.exp(-(a**2 - 2 * r * a * b + b**2) / (2 * (1 - r**2))) / (2 * np.pi * np.sqrt(1 - r**2))
    return special.ndtr(a[:, 0]) * special.ndtr(b[:, 0]) + density @ weights * rho / 2


@pytest.mark.parametrize("kind", ["ate", "att", "atu"])
@pytest.mark.parametrize("scale", ["difference", "ratio", "odds_ratio"])
def test_the_recursive_bivariate_probit(kind, scale):
    def effect(b):
        selection, control, treated, rho = indices(b, "b")
        sign, rows = (1, DATA.d == 1) if kind == "att" else (-1, DATA.d == 0)
        high, low = (
            special.ndtr(index).mean()
            if kind == "ate"
            else (both_below(index, sign * selection, sign * rho) / special.ndtr(sign * selection))[
                rows
            ].mean()
            for index in (treated, control)
        )
        odds = high / (1 - high) * (1 - low) / low
        return {"difference": high - low, "ratio": high / low, "odds_ratio": odds}[scale]

    results = endogenous("b", "probit")
    found = results.treatment_effect("d", "b", kind, scale, new=DATA)
    assert list(found.columns) == COLUMNS and list(found.index) == [kind]
    assert_allclose(found["estimate"], effect(results.params), rtol=1e-8)
    assert_allclose(found["se"], delta_error(effect, results), rtol=1e-5)


def test_a_probit_treatment_with_a_normal_outcome():
    results = endogenous("y", "normal")
    selection, control, treated, rho = indices(results.params, "y")
    for kind, rows in {"ate": DATA.d >= 0, "att": DATA.d == 1, "atu": DATA.d == 0}.items():
        assert_allclose(
            results.treatment_effect("d", kind=kind)["estimate"], (treated - control)[rows].mean()
        )
    bias = (
        rho
        * np.exp(results.params["sigma(y):Intercept"])
        * stats.norm.pdf(selection)
        / special.ndtr(selection)
    )
    untreated = results.predict(given={"d": 1}, set={"d": 0})["y"]
    assert_allclose(untreated, control + bias, atol=1e-6)
    by_group = results.treatment_effect("d", kind="att", by="g")["estimate"]
    assert_allclose(by_group, (treated - control)[DATA.d == 1].groupby(DATA.g).mean())


@pytest.mark.parametrize(
    ("outcome", "margin", "copula"), [("k", "poisson", "clayton180"), ("a", "zero_inflated_gamma", "frank")]
)
def test_the_effect_on_the_treated_under_other_families(outcome, margin, copula):
    results, rows = endogenous(outcome, margin, copula), DATA[DATA.d == 1].head(5)
    family, theta = results.model.margins[outcome], results.dependence(rows)["theta"].iloc[0]
    levels = (np.arange(40_000)[:, None] + 0.5) / 40_000
    untreated = 1 - results.predict(rows)["d"].to_numpy()
    pairs = np.stack(np.broadcast_arrays(untreated, levels), axis=-1)
    weights = 1 - results.model.copula.hfunc(pairs, theta, given=1)
    means = []
    for d in (1, 0):
        params = [results.predict(rows.assign(d=d), p.name)[outcome].to_numpy() for p in family.parameters]
        means.append(np.average(family.ppf(levels, *params), axis=0, weights=weights).mean())
    found = results.treatment_effect("d", kind="att", new=rows)["estimate"]
    assert_allclose(found, means[0] - means[1], rtol=1e-3)


def test_errors_allow_for_the_rows_being_a_sample():
    results = cm.copreg("y ~ d * x", DATA).fit("fml", cov_type="HC0", cov_kwds=PLAIN)
    ols, n = smf.ols("y ~ d * x", DATA).fit(), len(DATA)
    pulls = ols.model.exog * ols.resid.to_numpy()[:, None] @ ols.normalized_cov_params.to_numpy()
    for kind, shares in {"ate": np.full(n, 1 / n), "att": DATA.d / DATA.d.sum()}.items():
        centre = shares @ DATA.x
        influence = pulls @ [0, 1, 0, centre] + shares * ols.params["d:x"] * (DATA.x - centre)
        assert_allclose(results.treatment_effect("d", kind=kind)["se"], np.linalg.norm(influence), rtol=1e-3)
    mean = results.average_prediction().loc["y"]
    assert_allclose(mean[["estimate", "se"]], [DATA.y.mean(), DATA.y.sem()], rtol=2e-3)
    assert_allclose(results.average_prediction(DATA)["se"], np.sqrt(ols.ssr) / n, rtol=1e-6)


def test_counted_rows_equal_repeated_ones_and_clusters_count_once():
    data, formula = DATA.head(200).assign(w=np.arange(200) % 3 + 1), "b ~ d * x"
    repeated = data.loc[data.index.repeat(data.w)]
    tables = [
        cm.copreg(formula, rows, margins="logit", **weights).fit(**options).treatment_effect("d", kind="att")
        for rows, weights, options in (
            (data, {"freq_weights": "w"}, {}),
            (repeated, {}, {}),
            (data, {"sample_weights": "w"}, {"cov_type": "HC0", "cov_kwds": PLAIN}),
            (
                repeated,
                {},
                {"cov_type": "cluster", "cov_kwds": PLAIN | {"groups": repeated.index.to_numpy()}},
            ),
        )
    ]
    assert_allclose(tables[0].iloc[:, :4], tables[1].iloc[:, :4], rtol=1e-6)
    assert_allclose(tables[2].iloc[:, :4], tables[3].iloc[:, :4], rtol=1e-5)
    assert tables[2]["se"].item() > 1.2 * tables[0]["se"].item()


def test_treatments_as_users_hold_them():
    data = DATA.assign(arm=pd.Categorical(np.arange(len(DATA)) % 3).rename_categories(["c", "a", "b"]))
    results = cm.copreg("word ~ x + z | y ~ word * x", data, margins=[PROBIT, "normal"]).fit(cov_kwds=PLAIN)
    expected = endogenous("y", "normal").treatment_effect("d", kind="att")
    assert_allclose(results.treatment_effect("word", kind="att"), expected, rtol=1e-5)
    turned = results.treatment_effect("word", kind="atu", values=("yes", "no"))
    assert_allclose(turned["estimate"], -expected["estimate"], rtol=1e-5)
    results = cm.copreg("y ~ arm + x", data).fit()
    effects = results.treatment_effect("arm")
    assert list(effects.index) == ["a - c", "b - c"]
    assert_allclose(effects, results.summary_frame().iloc[1:3][COLUMNS], rtol=1e-6)
    assert_allclose(results.treatment_effect("x", values=(1, 3))["estimate"], 2 * results.params["y:x"])


def test_intervals_follow_the_profile_under_a_weak_instrument():
    weak = np.random.default_rng(5).standard_normal(len(DATA))
    data = DATA.assign(d=1 * (weak + 0.1 * DATA.z > 0), y=DATA.x + 0.5 * weak + DATA.y).head(200)
    with pytest.warns(cm.FitWarning, match="another maximum"):
        results = cm.copreg("d ~ x + z | y ~ d + x", data, margins=[PROBIT, "normal"]).fit()
    expected = results.summary_frame().loc["y:d", COLUMNS].astype(float)
    assert abs((expected["upper"] + expected["lower"]) / 2 - expected["estimate"]) > 0.05 * expected["se"]
    for kind in ("ate", "att"):
        assert_allclose(results.treatment_effect("d", kind=kind).iloc[0], expected, rtol=1e-3)


def test_a_bootstrap_and_a_posterior_give_their_own_intervals():
    data = DATA.head(150)
    bootstrap = cm.copreg("y ~ d + x", data).fit().bootstrap(99, rng=0, progress=False)
    assert_allclose(bootstrap.treatment_effect("d")[["lower", "upper"]], bootstrap.conf_int().loc[["y:d"]])
    assert_allclose(bootstrap.get_margeff()[["lower", "upper"]], bootstrap.conf_int().iloc[1:3])
    again = bootstrap.conf_int(function=lambda refit: refit.treatment_effect("d"))
    assert_allclose(again, bootstrap.treatment_effect("d"), rtol=1e-6)
    gaps = bootstrap.conf_int(
        function=lambda refit: refit.predict({"d": [0], "x": [0.0]}) - refit.params.iloc[0]
    )
    assert_allclose(gaps[["lower", "upper"]], 0, atol=1e-10)
    posterior = cm.suqr("y + z ~ d + x", data).fit(draws=500, chains=4, rng=0, progress=False)
    assert_allclose(
        posterior.treatment_effect("d", "y")[["lower", "upper"]], posterior.conf_int().loc[["y:d"]]
    )


def test_a_wider_interval_far_from_zero_keeps_its_small_pvalue():
    posterior = cm.suqr("m + y ~ t + x", CHAIN).fit(draws=500, chains=4, rng=0, progress=False)
    found = posterior.average_prediction(q=0.9)
    assert (found["lower"] > 5 * found["se"]).all() and (found["pvalue"] < 0.005).all()


def test_a_report_shows_the_treatment_effect():
    results = endogenous("y", "normal")
    report = results.report(sections=["summary", "coefficients"], reps=0, labels={"d": "training"})
    expected = pd.concat([results.treatment_effect("d", kind=kind) for kind in ("ate", "att")])
    assert_allclose(report.tables["treatment_effects"].frame.loc["training on y"], expected)
    assert f"effect of training on y is {expected['estimate'].iloc[0]:.3f}" in " ".join(
        report.to_text().split()
    )


def mediated(n=400, seed=1):
    rng = np.random.default_rng(seed)
    x, first, second = rng.standard_normal((3, n))
    t = rng.integers(2, size=n)
    m = 0.6 * t + 0.4 * x + first
    y = 0.3 * t + 0.5 * m + 0.3 * t * m - 0.2 * x + second
    counts = rng.poisson(np.exp(0.5 * t + 0.3 * x))
    return pd.DataFrame(
        {"x": x, "t": t, "m": m, "y": y, "b": 1 * (y > 0.5), "high": 1 * (m > 0), "k": counts}
    )


CHAIN = mediated()


def chain(formula, margins=None):
    return cm.copreg(formula, CHAIN, margins=margins, copula="independence").fit(cov_kwds=PLAIN)


def parts(mean):
    """Return the mediated, direct and total effects, from the mean outcome under two treatments."""
    through = (mean(1, 1) - mean(1, 0) + mean(0, 1) - mean(0, 0)) / 2
    return np.array([through, mean(1, 1) - mean(0, 0) - through, mean(1, 1) - mean(0, 0)])


def index(b, name, t):
    return b[f"{name}:Intercept"] + b[f"{name}:t"] * t + b[f"{name}:x"] * CHAIN.x


def linear_mean(b, t, s):
    return (index(b, "y", t) + (b["y:m"] + b["y:t:m"] * t) * index(b, "m", s)).mean()


def probit_mean(b, t, s):
    spread = np.hypot(1, b["b:m"] * np.exp(b["sigma(m):Intercept"]))
    return special.ndtr((index(b, "b", t) + b["b:m"] * index(b, "m", s)) / spread).mean()


def binary_mediator_mean(b, t, s):
    return (index(b, "y", t) + b["y:high"] * special.expit(index(b, "high", s))).mean()


def count_mediator_mean(b, t, s):
    return np.exp(index(b, "a", t) + np.exp(index(b, "k", s)) * np.expm1(b["a:k"])).mean()


@pytest.mark.parametrize(
    ("formula", "margins", "mean"),
    [
        ("m ~ t + x | y ~ t * m + x", None, linear_mean),
        ("m ~ t + x | b ~ t + m + x", ["normal", PROBIT], probit_mean),
        ("high ~ t + x | y ~ t + high + x", ["logit", "normal"], binary_mediator_mean),
        ("k ~ t + x | a ~ t + k + x", ["poisson", "gamma"], count_mediator_mean),
    ],
)
def test_mediation_against_closed_forms(formula, margins, mean):
    data = CHAIN.assign(a=np.exp(0.2 * CHAIN.k + CHAIN.y / 4))
    results = cm.copreg(formula, data, margins=margins, copula="independence").fit(cov_kwds=PLAIN)
    found = results.mediation("t", formula.split()[0], new=data)
    assert list(found.index) == ["mediated", "direct", "total"] and list(found.columns) == COLUMNS
    assert_allclose(found["estimate"], parts(lambda t, s: mean(results.params, t, s)), rtol=1e-6)
    errors = [delta_error(lambda b, k=k: parts(lambda t, s: mean(b, t, s))[k], results) for k in range(3)]
    assert_allclose(found["se"], errors, rtol=1e-4)
    assert_allclose(results.treatment_effect("t", new=data).iloc[0], found.loc["total"], rtol=1e-8)


def test_mediation_is_that_of_rs_package():
    """The figures are from mediation 4.5.1 on `CHAIN`: mediate with 5,000 simulations, and medsens."""
    linear = chain("m ~ t + x | y ~ t * m + x").mediation("t", "m", new=CHAIN)
    assert_allclose(linear["estimate"], [0.32344, 0.26821, 0.59165], atol=0.004)
    assert_allclose(linear["se"], [0.06787, 0.10934, 0.12491], rtol=0.04)
    probit = chain("m ~ t + x | b ~ t + m + x", ["normal", PROBIT]).mediation("t", "m", new=CHAIN)
    assert_allclose(probit["estimate"], [0.10030, 0.09527, 0.19557], atol=0.004)
    assert_allclose(probit["se"], [0.02190, 0.04545, 0.04788], rtol=0.04)
    taus = 2 / np.pi * np.arcsin([-0.7, 0.5])
    held = chain("m ~ t + x | y ~ t + m + x").mediation("t", "m", tau=taus).xs("mediated", level="effect")
    assert_allclose(held["estimate"], [0.834675, 0.017039], atol=1e-3)
    # medsens takes the two deviations as known. Their error raises the variance of the mediator's slope by
    # 1 / (1 - rho**2), which is nearly all of the effect's where that slope is near zero.
    assert_allclose(held["se"], [0.166085, 0.026493 / np.sqrt(1 - 0.5**2)], rtol=0.02)


def test_sensitivity_in_a_large_sample():
    results = cm.copreg("m ~ t + x | y ~ t + m + x", mediated(5000), copula="independence").fit()
    found, expected = (results.mediation("t", "m", tau=tau, new=CHAIN.head(2)) for tau in (0.2, None))
    assert_allclose(found.loc["total", "estimate"], expected.loc["total", "estimate"], rtol=1e-5)


def test_a_step_in_the_mediator():
    results = chain("m ~ t | y ~ t + I(m > 0.2)")
    b = results.params
    above = special.ndtr((b["m:Intercept"] + b["m:t"] * np.arange(2) - 0.2) / np.exp(b["sigma(m):Intercept"]))
    expected = b["y:I(m > 0.2)[T.True]"] * (above[1] - above[0])
    assert_allclose(results.mediation("t", "m").loc["mediated", "estimate"], expected, rtol=5e-3)


def test_two_mediators_in_a_row():
    results = cm.copreg("m ~ t | x ~ m | y ~ x + t", CHAIN.head(40), copula="independence").fit()
    b = results.params
    assert_allclose(
        results.mediation("t", "m")["estimate"][:2], [b["m:t"] * b["x:m"] * b["y:x"], b["y:t"]], 1e-6
    )
    with pytest.raises(cm.UnsupportedError, match="not identified"):
        results.mediation("t", "x")


def test_sensitivity_is_that_of_imai_keele_and_yamamoto():
    """Their theorem 4 gives the mediated effect of linear models at each correlation of the errors."""
    data, taus = CHAIN.head(120), np.array([-0.3, 0.0, 0.4])
    results = cm.copreg("m ~ t + x | y ~ t + m + x", data, copula="independence").fit()
    total, first = (smf.ols(f"{name} ~ t + x", data).fit() for name in "ym")
    seen, rho = np.corrcoef(total.resid, first.resid)[0, 1], np.sin(np.pi / 2 * taus)
    slope = total.resid.std() / first.resid.std() * (seen - rho * np.sqrt((1 - seen**2) / (1 - rho**2)))
    found = results.mediation("t", "m", "y", tau=list(taus))["estimate"].unstack()
    assert_allclose(found["mediated"], first.params["t"] * slope, rtol=1e-5)
    assert_allclose(found["total"], total.params["t"], rtol=1e-5)
    bootstrap = results.bootstrap(19, "pairs", rng=0, progress=False)
    assert_allclose(bootstrap.mediation("t", "m", tau=0.4)["estimate"]["mediated"], found["mediated"][0.4])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: r.treatment_effect("w"), "not a variable"),
        (lambda r: r.treatment_effect("y"), "gives it no effect"),
        (lambda r: r.treatment_effect("m", on="m"), "gives it no effect"),
        (lambda r: r.treatment_effect("t", kind="late"), "Unknown kind"),
        (lambda r: r.treatment_effect("t", scale="odds_ratio"), "not binary"),
        (lambda r: r.treatment_effect("t", scale="ratio", new={"x": [-9.0]}), "positive means"),
        (lambda r: r.treatment_effect("x", kind="att"), "one level"),
        (lambda r: r.treatment_effect("t", q=0.5), "only on a mean"),
        (lambda r: r.treatment_effect("t", values=[0]), "control's value"),
        (lambda r: r.treatment_effect("t", by="nowhere"), "nowhere"),
        (lambda r: r.treatment_effect("t", new={"x": [np.nan]}), "nothing to average"),
        (lambda r: r.mediation("t", "y", "m"), "does not lie between"),
        (lambda r: r.mediation("t", "m", tau=1), "strictly between"),
        (lambda r: r.mediation("t", "m", tau=[]), "empty"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(cm.InputError, match=message):
        call(chain("m ~ t + x | y ~ t + m"))
