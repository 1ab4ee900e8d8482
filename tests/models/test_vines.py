"""Fitting and choosing vines, and what their results say."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from statsmodels.tools.numdiff import approx_fprime
from support import PLAIN
from vine_samples import THREE, counts_between, normal_responses, random_vine

import copmodels as cm
from copmodels.copulas import Vine, get

GAUSSIAN = Vine(dict.fromkeys(THREE, "gaussian"))
NEW = {"x": [0.0]}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    z = rng.normal(size=500)
    return normal_responses(rng, Vine(THREE), [2.0, 2.2, 2 + 2 * z], 500).assign(z=z)


@pytest.fixture(scope="module")
def stated(data):
    return cm.copreg("a + b + c ~ x | theta(a,c;b) ~ z", data, copula=Vine(THREE)).fit()


@pytest.mark.parametrize("estimator", ["ifm", "fml"])
def test_a_gaussian_vine_is_the_gaussian_copula(data, estimator):
    star = Vine({"a,b": "gaussian", "a,c": "gaussian", "b,c;a": "gaussian"})
    plain, vine, other = (
        cm.copreg("a + b + c ~ x", data, copula=copula).fit(estimator, cov_type="HC0")
        for copula in ("gaussian", star, GAUSSIAN)
    )
    pd.testing.assert_series_equal(vine.params, plain.params, atol=1e-6)
    pd.testing.assert_series_equal(vine.bse, plain.bse, rtol=1e-4)
    assert [vine.llf, other.llf] == pytest.approx([plain.llf] * 2, abs=1e-6)
    asked = {"below": {"a": -1, "c": 0}, "given": {"b": 1}}, {"above": {"a": 1, "b": 0}, "given": {"c": -1}}
    for options in (*asked, {"below": {"a": -1, "b": 0, "c": 0.5}}):
        expected = plain.probability(NEW, alpha=0.05, **options)
        pd.testing.assert_frame_equal(other.probability(NEW, alpha=0.05, **options), expected, atol=2e-4)
    for options in ({"given": {"a": 1, "c": 0}}, {"given": {"a": 1}, "q": 0.9}, {"given_below": {"a": -1}}):
        pd.testing.assert_frame_equal(other.predict(NEW, **options), plain.predict(NEW, **options), atol=1e-3)


def test_censored_and_unseen_responses_of_a_gaussian_vine_have_the_normal_likelihood(data):
    some = data.head(150)
    hidden = some.assign(hidden=some["b"] > 0.5, b=some["b"].clip(upper=0.5), a=some["a"].mask(some["z"] > 1))
    hidden["b"] = hidden["b"].mask(some["z"] < -1)
    formula = "a + censored(b, right=hidden) + c ~ x"
    plain, vine = (cm.copreg(formula, hidden, copula=c, missing="available").fit() for c in (None, GAUSSIAN))
    assert vine.llf == pytest.approx(plain.llf, abs=1e-5)
    pd.testing.assert_series_equal(vine.bse[:9], plain.bse[:9], rtol=1e-2)


def test_errors_are_those_of_the_stacked_equations_of_every_stage(data):
    """Each stage's log-likelihood is written out here, from the pair copulas' public methods."""
    results = cm.copreg("a + b + c ~ 1 | theta(b,c) ~ z", data, copula=Vine(THREE)).fit(
        cov_type="HC0", cov_kwds=PLAIN
    )
    clayton, gumbel, frank = map(get, THREE.values())

    def logliks(p):
        laws = [stats.norm(p[2 * j], np.exp(p[2 * j + 1])) for j in range(3)]
        a, b, c = (law.cdf(data[name]) for law, name in zip(laws, "abc"))
        first, second = (np.c_[b, a], np.exp(p[6])), (np.c_[b, c], 1 + np.exp(p[7] + p[8] * data["z"]))
        margins = [law.logpdf(data[name]) for law, name in zip(laws, "abc")]
        last = frank.logpdf(np.c_[clayton.hfunc(*first), gumbel.hfunc(*second)], p[9])
        return np.array([*margins, clayton.logpdf(*first), gumbel.logpdf(*second), last])

    def scores(p):
        stages, steps = [0, 0, 1, 1, 2, 2, 3, 4, 4, 5], 1e-4 * np.eye(10)
        return np.array([(logliks(p + h) - logliks(p - h))[stage] / 2e-4 for stage, h in zip(stages, steps)])

    p = results.params.to_numpy()
    assert np.abs(scores(p).sum(axis=1)).max() < 1e-3
    pulls = np.linalg.solve(approx_fprime(p, lambda p: scores(p).sum(axis=1), 1e-5), scores(p))
    np.testing.assert_allclose(results.bse, np.linalg.norm(pulls, axis=1), rtol=1e-3)


@pytest.mark.parametrize("margins", ["normal", "empirical"])
def test_default_errors_match_the_bootstrap_where_earlier_stages_matter(margins):
    vine = Vine({"a,b": "gumbel", "b,c": "frank", "a,c;b": "frank"})
    sample = normal_responses(np.random.default_rng(1), vine, [3.0, 10.0, 8.0], 600, np.zeros(600))
    results = cm.copreg("a + b + c ~ 1", sample, margins=margins, copula=vine).fit()
    np.testing.assert_allclose(results.bse[-3:], results.bootstrap(200, rng=0).bse[-3:], rtol=0.17)


def test_full_likelihood_is_a_maximum_above_the_trees_own(stated):
    full = stated.model.fit("fml")
    best = optimize.minimize(
        lambda p: -stated.model.loglike(p), stated.params, jac=lambda p: -stated.model.score(p)
    )
    assert full.llf == pytest.approx(-best.fun, abs=1e-5)
    assert full.llf > stated.llf == pytest.approx(stated.model.loglike(stated.params))


def test_a_pair_varies_and_is_tested_alone(stated):
    slope = stated.summary_frame().loc["theta(a,c;b):z"]
    assert slope["lower"] < 2 < slope["upper"]
    taus = stated.dependence({"x": [0, 0], "z": [-1, 1]})["tau"].unstack()
    assert list(np.ptp(taus, axis=0) > 0.2) == [name == "a, c; b" for name in taus]
    constant, truncated = (
        stated.lr_test("theta ~ 1"),
        stated.lr_test(copula=Vine({"b,c": "gumbel", "b,a": "clayton"})),
    )
    assert (constant.df, truncated.df) == (1, 2)
    first_tree = cm.copreg(
        "a + b + c ~ x", stated.model.spec.frame, copula=Vine({"a,b": "clayton", "b,c": "gumbel"})
    ).fit()
    assert truncated.statistic == pytest.approx(2 * (stated.llf - first_tree.llf))
    with pytest.raises(cm.InputError, match="not nested"):
        stated.lr_test(copula=Vine({"a,c": "clayton", "b,c": "gumbel"}))


def test_tests_of_fit_see_a_missing_second_tree():
    sample = normal_responses(np.random.default_rng(2), Vine(THREE), [2.0, 2.2, 4.0], 200)
    right, wrong = (
        cm.copreg("a + b + c ~ x", sample, copula=Vine(pairs)).fit().gof(39, rng=0).loc["cvm", "pvalue"]
        for pairs in (THREE, {"a,b": "clayton", "b,c": "gumbel"})
    )
    assert wrong == 1 / 40 < right


@pytest.mark.parametrize("margin", ["poisson", "zero_inflated_gamma"])
def test_simulations_probabilities_and_the_likelihood_agree_about_point_masses(margin):
    rng = np.random.default_rng(3)
    sample = counts_between(rng, 400, 3.0)
    sample["b"] *= rng.uniform(0.8, 1.2, 400) if margin != "poisson" else 1
    results = cm.copreg("a + b + c ~ x", sample, margins={"b": margin}, copula=Vine(THREE)).fit()
    drawn = results.simulate(pd.DataFrame({"x": np.zeros(20_000)}), rng=0)
    both, none = (drawn["a"] < -0.5) & (drawn["c"] < 0), drawn["b"] == 0
    below = {"a": -0.5, "c": 0}
    assert results.probability(NEW, below=below).item() == pytest.approx(both.mean(), abs=0.01)
    given = results.probability(NEW, below=below, given={"b": 0}).item()
    assert given == pytest.approx(both[none].mean(), abs=0.02)
    # Given the mass at zero, the second tree's copula joins the two conditional probabilities.
    singles = [
        results.probability(NEW, below={name: end}, given={"b": 0}).item() for name, end in below.items()
    ]
    assert given == pytest.approx(get("frank").cdf(singles, results.params.iloc[-1]), abs=1e-5)
    mean = results.predict(NEW, given={"a": 1.0})
    assert mean.iloc[0].tolist() == pytest.approx(
        drawn[drawn["a"].between(0.85, 1.15)][["b", "c"]].mean().tolist(), abs=0.08
    )


def test_the_choice_finds_a_plain_vine_and_is_its_fit(data):
    rng = np.random.default_rng(0)
    pairs = {"a,b": "clayton", "b,c": "joe90", "c,d": "t", "a,c;b": "gumbel180"}
    sample = normal_responses(rng, Vine(pairs), [3.0, 3.0, 0.7, 3.0, 1.4], 1000)
    results = cm.copreg("a + b + c + d ~ x", sample, copula=Vine(criterion="bic")).fit()
    assert results.model.copula.structure == pairs | {"b,d;c": "independence"}
    again = cm.copreg("a + b + c + d ~ x", sample, copula=Vine(pairs)).fit()
    assert results.llf == pytest.approx(again.llf, abs=1e-6)
    words = "take the chosen structure as given"
    assert words in " ".join(str(results.summary()).split())
    assert words not in " ".join(str(again.summary()).split())


@pytest.mark.filterwarnings("ignore::copmodels.FitWarning")
@pytest.mark.parametrize("seed", range(4))
def test_no_family_that_the_search_gave_up_has_a_lower_aic(seed):
    rng = np.random.default_rng(seed)
    sample = normal_responses(rng, *random_vine(rng, 2), [60, 300][seed % 2])
    chosen = cm.copreg("y1 + y2 ~ x", sample, copula="vine").fit()
    assert chosen.aic < cm.select("y1 + y2 ~ x", sample, "normal", Vine().candidates)["aic"].min() + 0.01


def test_the_choice_keeps_to_the_families_trees_and_formulas_that_are_named(data):
    short = cm.copreg("a + b + c ~ x", data, copula=Vine(families=["frank", "joe180"], trees=1)).copula
    assert short.structure == {"a,b": "joe180", "b,c": "frank"}
    varying = cm.copreg("a + b + c ~ x | theta(b,c;a) ~ z", data, copula="vine")
    assert set(varying.copula.structure) == {"a,b", "a,c", "b,c;a"}
    assert "theta(b,c;a):z" in varying.exog_names


def test_a_pair_whose_dependence_changes_sign_is_chosen_with_its_formula():
    rng = np.random.default_rng(4)
    z = np.tile([-1.0, 1.0], 150)
    sample = normal_responses(rng, Vine(THREE), [3.0, 3.0, 6 * z], 300).assign(z=z)
    results = cm.copreg(
        "a + b + c ~ x | theta ~ z", sample, copula=Vine(families=["independence", "frank"])
    ).fit()
    assert results.tvalues["theta(a,c;b):z"] > 5


# Rows that are repeated at will are no sample of their margin.
@pytest.mark.filterwarnings("ignore:The margin of")
def test_frequency_weights_choose_as_repeated_rows_do(data):
    counted = data.head(150).assign(count=np.arange(150) % 4)
    weighted = cm.copreg("a + b + c ~ x", counted, copula="vine", freq_weights="count").fit()
    repeated = cm.copreg(
        "a + b + c ~ x", counted.loc[counted.index.repeat(counted["count"])], copula="vine"
    ).fit()
    pd.testing.assert_series_equal(weighted.params, repeated.params, atol=1e-4)
    pd.testing.assert_series_equal(weighted.bse, repeated.bse, rtol=1e-3)


def test_odd_names_survive_saving_and_reports(data, tmp_path):
    odd = data.head(150).rename(columns={"a": "my $a, b$"}).assign(c=lambda d: np.exp(d["c"]))
    formula = 'Q("my $a, b$") + b + np.log(c) ~ x'
    results = cm.copreg(formula, odd, copula="vine").fit()
    results.save(tmp_path / "vine.cm")
    assert str(cm.load(tmp_path / "vine.cm").summary()) == str(results.summary())
    results.report(tmp_path / "vine.html", reps=0, sections=["dependence"])
    assert "The trees of the vine" in (tmp_path / "vine.html").read_text(encoding="utf-8")
    assert {text.get_text() for text in results.plot_vine().axes[0].texts} >= {"b", "np.log(c)"}


def test_quantile_regression_takes_a_vine(data):
    results = cm.suqr("a + b + c ~ x", data.head(200), copula=Vine(THREE)).fit(rng=0)
    ranked = cm.copreg("a + b + c ~ x", data.head(200), margins="ald", copula=Vine(THREE)).fit()
    assert ((results.params - ranked.params) / ranked.bse)[-3:].abs().max() < 0.7
    np.testing.assert_allclose(results.bse[-3:], ranked.bse[-3:], rtol=0.15)
    assert "tau(a,c;b)" in str(results.summary())


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("a + b + z ~ x", {"copula": Vine(THREE)}, "names 'c', which is not a response"),
        ("a + b + c + z ~ x", {"copula": Vine(THREE)}, "leaves out the response 'z'"),
        ("a + b + c ~ x | theta(a,c) ~ z", {"copula": Vine(THREE)}, r"Did you mean 'theta\(a,c;b\)'"),
        ("a ~ z | b + c ~ x + a", {"copula": "vine"}, "State the vine"),
        ("a ~ x", {"copula": "vine", "within": "group"}, "cannot join groups"),
        ("a + b + c ~ x + re(group)", {"copula": "vine"}, "random effects"),
        ("a + b + c ~ x | theta(a,c;b) ~ z", {"copula": Vine(trees=1)}, "has no parameter for the part"),
        ("a + b ~ x", {"copula": "vine180"}, "not rotated as a whole"),
    ],
)
def test_a_model_that_no_vine_suits_is_refused(data, formula, options, message):
    with pytest.raises(cm.InputError, match=message):
        cm.copreg(formula, data.assign(group=np.arange(500) // 2), **options)


def test_a_path_model_refuses_a_vine(data):
    with pytest.raises(cm.InputError, match="takes no vine"):
        cm.pathmodel("b ~ a | c ~ a + b", data, copula="vine")


def test_a_choice_under_a_margin_that_an_outlier_has_flattened_is_warned_of(data):
    wild = data.assign(a=data["a"].mask(data.index == 0, 1e4))
    with pytest.warns(cm.FitWarning) as caught:
        cm.copreg("a + b + c ~ x", wild, copula="vine").fit()
    assert any("margin of a plainly does not fit" in str(warning.message) for warning in caught)


@pytest.mark.parametrize(("length", "error"), [(3, 1e-6), (4, 1e-6), (6, 2e-3)])
def test_a_mean_given_the_far_end_of_a_chain_is_the_lognormal_one(length, error):
    rng, names = np.random.default_rng(length), list("abcdef"[:length])
    logs = np.cumsum(rng.normal(0, 0.5, (300, length)), axis=1)
    chain = Vine({f"{j},{k}": "gaussian" for j, k in pairwise(names)})
    frame = pd.DataFrame(np.exp(logs), columns=names)
    res = cm.copreg(" + ".join(names) + " ~ 1", frame, margins="lognormal", copula=chain).fit()
    rho = np.tanh(res.params.filter(like="theta")).prod()
    z = (logs[:5, 0] - logs[:, 0].mean()) / logs[:, 0].std()
    centre, spread = logs[:, -1].mean(), logs[:, -1].std()
    expected = np.exp(centre + spread * rho * z + spread**2 * (1 - rho**2) / 2)
    np.testing.assert_allclose(res.predict(frame[:5], "mean", given=["a"])[names[-1]], expected, rtol=error)
