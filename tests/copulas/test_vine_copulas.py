"""A vine as a distribution: its statement, its likelihood and its probabilities."""

import json
from itertools import pairwise, product

import numpy as np
import pytest
from scipy import integrate, special, stats
from support import REFERENCE, assert_derivatives, assert_exact
from vine_samples import THREE, random_vine

import copmodels as cm
from copmodels.copulas import Vine, get
from copmodels.numerics.span import Span

PEER = json.loads((REFERENCE / "vines.json").read_text())
ALL_GAUSSIAN = dict.fromkeys(["a,b", "b,c", "c,d", "a,c;b", "b,d;c", "a,d;b,c"], "gaussian")
CORRELATION = np.array([[1, 0.7, 0.4, 0.3], [0.7, 1, 0.6, 0.1], [0.4, 0.6, 1, -0.3], [0.3, 0.1, -0.3, 1]])


def partials(vine):
    """Return the partial correlations that give `ALL_GAUSSIAN` the matrix `CORRELATION`."""
    found = []
    for pair in vine.edges:
        members = [*pair, *vine.given(pair)]
        precision = np.linalg.inv(CORRELATION[np.ix_(members, members)])
        found.append(-precision[0, 1] / np.sqrt(precision[0, 0] * precision[1, 1]))
    return found


@pytest.mark.parametrize("case", PEER, ids=lambda case: "-".join(case["margins"]))
def test_the_likelihood_is_pyvinecopulibs(case):
    model = cm.copreg(
        "a + b + c + d + e ~ 1", case["data"], margins=case["margins"], copula=Vine(case["pairs"])
    )
    laws = {"normal": ([0, 0], stats.norm.logpdf), "poisson": ([np.log(2)], stats.poisson(2).logpmf)}
    params = [value for name in case["margins"] for value in laws[name][0]]
    params += [p.to_predictor(value) for p, value in zip(model.copula.parameters, case["parameters"])]
    margins = sum(laws[name][1](y).sum() for name, y in zip(case["margins"], case["data"].values()))
    assert_exact(model.loglike(params) - margins, case["loglik"])


def test_a_gaussian_vine_has_the_gaussian_copulas_density_and_probabilities():
    vine, gaussian = Vine(ALL_GAUSSIAN), get("gaussian")
    u, values = np.random.default_rng(0).uniform(0.02, 0.98, size=(3, 4)), partials(vine)
    assert_exact(vine.logpdf(u, *values), gaussian.logpdf(u, CORRELATION))
    normal = stats.multivariate_normal(cov=CORRELATION, seed=0, abseps=1e-6, releps=1e-6)
    np.testing.assert_allclose(vine.cdf(u, *values), normal.cdf(special.ndtri(u)), atol=2e-4)


@pytest.mark.parametrize(
    "kept", [(0, 2), (3, 0), (0, 2, 1), (3, 1, 2), (0, 3, 1), (3, 0, 2, 1), (0, 1, 2, 3)]
)
def test_any_response_of_a_gaussian_vine_is_normal_given_any_others(kept):
    vine, z = Vine(ALL_GAUSSIAN), np.array([-1.5, 0.4, 1.0])[: len(kept) - 1]
    matrix = CORRELATION[np.ix_(kept, kept)]
    slopes = np.linalg.solve(matrix[:-1, :-1], matrix[-1, :-1])
    law = stats.norm(slopes @ z, np.sqrt(1 - slopes @ matrix[-1, :-1]))
    (family, values), given = vine.among(kept, *partials(vine)), list(special.logit(special.ndtr(z))[:, None])
    levels = np.array([0.01, 0.3, 0.95])
    with np.errstate(all="ignore"):
        found = family.conditional_quantile(given, special.logit(levels), *values)
        below = family.box(given, [(-np.inf, special.logit(special.ndtr(law.ppf(levels))))], *values)
    np.testing.assert_allclose(special.ndtri(special.expit(found)), law.ppf(levels), atol=1e-3)
    np.testing.assert_allclose(below, levels, atol=1e-5)


def test_responses_that_are_given_far_apart_and_far_out_keep_the_integral_accurate():
    names, rho = "abcdefg", 0.8
    vine = Vine({f"{first},{second}": "gaussian" for first, second in pairwise(names)})
    family, values = vine.among([0, 6, 3], *[rho] * 6)
    # In a chain, d is normal given a and g, each three steps away.
    mean, spread = 5.5 * rho**3 / (1 + rho**6), np.sqrt((1 - rho**6) / (1 + rho**6))
    given = [special.logit(special.ndtr(np.array([z]))) for z in (0.5, 5.0)]
    with np.errstate(all="ignore"):
        found = family.box(given, [(-np.inf, special.logit(special.ndtr(mean + spread)))], *values)
    np.testing.assert_allclose(found, special.ndtr(1), rtol=5e-3)


@pytest.mark.parametrize("seed", range(3))
def test_draws_follow_the_distribution_function_of_any_regular_vine(seed):
    rng = np.random.default_rng(seed)
    vine, params = random_vine(rng, 6, trees=2 + seed)
    u, corners = vine.rvs(*params, size=10_000, dim=6, rng=rng), rng.uniform(0.5, 1, size=(3, 6))
    shares = (u[:, None] <= corners).all(axis=-1).mean(axis=0)
    assert np.abs(vine.cdf(corners, *params) - shares).max() < 0.015
    assert min(stats.kstest(column, "uniform").pvalue for column in u.T) > 1e-3


def test_the_probabilities_of_discrete_responses_sum_to_one_and_keep_their_margins():
    rows = np.array(list(product([0, 1], repeat=4)))
    vine = Vine(
        {
            "a,b": "clayton",
            "b,c": "gumbel90",
            "b,d": "t",
            "a,c;b": "frank",
            "d,c;b": "joe270",
            "a,d;b,c": "bb1",
        }
    )
    model = cm.copreg("a + b + c + d ~ 1", dict(zip("abcd", rows.T)), margins="bernoulli", copula=vine)
    levels = np.array([-1.0, 0.3, 0.8, -0.2])
    chances = np.exp(model.loglikeobs([*levels, 0.5, 0.2, 0.6, 1.5, 3.0, -0.3, -0.5, -1.0]))
    assert_exact(chances.sum(), 1)
    assert_exact(chances @ rows, special.expit(levels))


@pytest.mark.parametrize("limits", [(0.7, 1.0), (0.1, 0.3), (0.0, 1.0)])
@pytest.mark.parametrize("params", [(3.0, 2.5, -2.0), (14.0, 9.0, 1.0)])
def test_a_hidden_response_between_others_is_integrated_over(limits, params):
    vine = Vine(THREE)
    exact = integrate.quad(lambda b: vine.pdf([0.4, b, 0.8], *params), *limits, epsabs=0, epsrel=1e-10)[
        0
    ] / np.ptp(limits)
    a, c = (Span.point(special.logit(np.array([u]))) for u in (0.4, 0.8))
    with np.errstate(all="ignore"):
        if limits == (0.0, 1.0):
            found = vine.log_likelihood_among([0, 2], [a, c], *params)
        else:
            found = vine.log_likelihood(
                [a, Span.between(*special.logit(np.array(limits))[:, None]), c], *params
            )
    np.testing.assert_allclose(found, np.log(exact), atol=1e-7)


def test_derivatives_pass_through_every_tree():
    vine = Vine(
        {
            "a,b": "clayton",
            "b,c": "t",
            "c,d": "joe90",
            "a,c;b": "frank",
            "a,d;b,c": "gumbel",
            "b,d;c": "independence",
        }
    )

    def loglik(a, b, c, d, *params):
        return vine.log_likelihood([*map(Span.point, (a, b, c)), Span(d, d + 0.7)], *params)

    assert_derivatives(loglik, [0.3, -2], [1, -1.2], [-0.4, 0.5], [0.2, 1.5], 1.5, 0.4, 5.0, 1.6, 2.0, 1.3)


def test_a_pair_keeps_the_order_in_which_it_is_written():
    u = [[0.2, 0.7], [0.9, 0.6]]
    turned = Vine({"b,a": "clayton90"}).for_responses(["a", "b"])
    assert [p.name for p in turned.parameters] == ["theta(a,b)"]
    assert_exact(turned.logpdf(u, 2.0), get("clayton270").logpdf(u, 2.0))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"pairs": {"a,b": "frank", "b,c": "frank", "a,c": "frank"}}, "'a,c' closes a cycle in tree 1"),
        ({"pairs": {"a,b": "frank", "a,c;b": "frank"}}, "needs 'b,c' in the tree before"),
        ({"pairs": {"a,b": "frank", "b,a": "joe"}}, "twice"),
        ({"pairs": {"a,b|c": "frank", "a": "joe"}}, "Cannot read the pair"),
        ({"pairs": {"a,b": "frnak"}}, "Did you mean 'frank'"),
        ({"pairs": {"a,b": "vine"}}, "cannot itself be a vine"),
        ({"pairs": ["clayton", "frank"]}, r"families=\["),
        ({"pairs": THREE, "trees": 1}, "either stated"),
        ({"families": []}, "empty"),
        ({"trees": 0}, "trees"),
        ({"criterion": "hqic"}, "criterion"),
    ],
)
def test_a_statement_that_is_no_vine_is_refused(arguments, message):
    with pytest.raises(cm.InputError, match=message):
        Vine(**arguments)
