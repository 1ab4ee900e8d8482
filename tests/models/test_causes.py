"""Fits that cannot go on name the cause: shares as counts, separation, and a family's starting values."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from three_models import model_of

import copmodels as cm


@pytest.mark.parametrize("kind", ["copreg", "pathmodel"])
@pytest.mark.parametrize("total", [1, 0.93])
def test_shares_are_not_frequencies(kind, total):
    with pytest.raises(cm.DataError, match=f"sum to only {total}.*sample_weights"):
        model_of(kind, freq_weights=np.full(41, total / 41))


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"x": rng.normal(size=240), "g": np.resize(list("abc"), 240), "w": rng.normal(size=240)}
    )
    return frame.assign(d=np.arange(240) % 2, k=rng.poisson(2, 240), b=rng.integers(2, size=240))


@pytest.mark.parametrize(
    ("margin", "rhs", "response", "named"),
    [
        ("poisson", "x + g", lambda d: d.k * (d.g != "c"), "y is always 0 where 'g' is 'c'"),
        ("negbin", "x + g", lambda d: d.k**2 * (d.g != "a"), "y is always 0 where 'g' is 'a'"),
        ("poisson", "x + d", lambda d: d.k * (1 - d.d), "y is always 0 where 'd' is '1'"),
        ("poisson", "g * C(d)", lambda d: d.k * ((d.g != "b") | (d.d == 0)), "where 'g:C(d)' is 'b:1'"),
        ("zero_truncated_poisson", "g", lambda d: 1 + d.k * (d.g != "c"), "always 1 where 'g' is 'c'"),
        ("probit", "x + g", lambda d: np.where(d.b | (d.g == "b"), "yes", "no"),
         "always yes where 'g' is 'b'"),
        ("logit", "x + g", lambda d: 1 * (d.x > 0), "always 1 where 'x' is above"),
        ("ordinal", "g", lambda d: np.where(d.g == "c", 3, d.k % 3 + 1), "always 3 where 'g' is 'c'"),
        ("zero_inflated_gamma", "x | zero(y) ~ g", lambda d: np.exp(d.x + d.w / 2) * (d.b * (d.g != "c")),
         "always 0 where 'g' is 'c'"),
    ],
)  # fmt: skip
def test_separation_names_the_term_and_the_level(data, margin, rhs, response, named):
    with pytest.warns(cm.FitWarning):
        results = cm.copreg(f"w ~ 1 | y ~ {rhs}", data.assign(y=response(data)), margins={"y": margin}).fit()
    assert named in results.warnings[0]


class Pareto(cm.margins.Margin):
    name = "gpd"
    parameters = (cm.margins.Parameter("scale", link="log"), cm.margins.Parameter("xi"))
    support = cm.margins.POSITIVE

    def log_density(self, y, scale, xi):
        return -np.log(scale) - (1 + 1 / xi) * np.log1p(xi * y / scale)

    def log_odds(self, y, scale, xi):
        return np.log(np.expm1(np.log1p(xi * y / scale) / xi))


class StartedPareto(Pareto):
    def rough_shape(self, y, location, average):
        return [0.1]


@pytest.mark.parametrize(("kind", "formula"), [("copreg", "y + w ~ 1"), ("pathmodel", "y ~ w")])
def test_a_margin_of_ones_own_is_told_to_give_starting_values(data, kind, formula):
    data["y"] = stats.genpareto.rvs(0.3, size=240, random_state=1)
    with pytest.raises(cm.DataError, match="Pareto.*rough_shape.*'Starting values'"):
        getattr(cm, kind)(formula, data, margins={"y": Pareto}).fit()
    params = getattr(cm, kind)(formula, data, margins={"y": StartedPareto}).fit().params
    assert params.filter(like="xi(y)").item() == pytest.approx(
        stats.genpareto.fit(data.y, floc=0)[0], abs=1e-4
    )
