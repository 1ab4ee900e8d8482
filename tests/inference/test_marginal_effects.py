"""For every kind of term, a marginal effect is a difference of predictions over the step that it names."""

import numpy as np
import pandas as pd
import pytest

import copmodels as cm

SCORES = {0: 0.0, 1: 1.0, 2: 1.5, 3: 4.0, 4: 4.5, 5: 4.6}
SLOPES = [
    "x",
    "x + I(x**2)",
    "x*z",
    "x:g",
    "log(x)",
    "sqrt(x)",
    "center(x)",
    "np.sin(20 * x)",
    "np.maximum(x, 3)",
    "I((x > 3) * (x - 3))",
    "bs(x, df=5)",
    "cr(x, df=4, constraints='center')",
    "s(x)",
    "s(z, by=x)",
    "z + offset(log(x))",
    "log(wide)",
    "kids",
    "center(kids)",
    "age + I(age**2)",
]
# For each right side, the label and the two values of its first contrast.
CONTRASTS = {
    "I(kids > 0)": ("kids[(1 to 5) - 0]", 3, 0),
    "I(1 * (kids > 0))": ("kids[(1 to 5) - 0]", 3, 0),
    "I((kids > 0) * z)": ("kids[(1 to 5) - 0]", 3, 0),
    "I((kids > 0) & (z > 0))": ("kids[(1 to 5) - 0]", 3, 0),
    "z * C(kids > 2)": ("kids[(3 to 5) - (0 to 2)]", 5, 1),
    "I(kids == 2)": ("kids[2 - (0 to 1, 3 to 5)]", 2, 4),
    "C(kids % 2)": ("kids[(1, 3, 5) - (0, 2, 4)]", 3, 2),
    "C(kids)": ("kids[1 - 0]", 1, 0),
    "kids.map(SCORES)": ("kids[1 - 0]", 1, 0),
    "np.where(age >= 65, 2, 0)": ("age[(65 to 89) - (18 to 64)]", 70, 30),
    "pd.cut(age, [0, 30, 60, 99])": ("age[(31 to 60) - (18 to 30)]", 45, 20),
    "np.floor(age / 10)": ("age[(20 to 29) - (18 to 19)]", 25, 19),
    "retired(age)": ("age[(65 to 89) - (18 to 64)]", 70, 30),
    "g": ("g[b - a]", "b", "a"),
}
STEPS = {
    "age + I(age >= 65)": ("age", 1),
    "I(age * (age >= 65))": ("age", 1),
    "I(age + 3 * retired(age))": ("age", 1),
    "x + I(x > 3)": ("x", 1),
    "I(x + (x > 3) / 100)": ("x", 1),
    "I(1 * (x > z + 3))": ("x", 1),
    "np.round(x, 1)": ("x", 1),
    "sqrt(kids)": ("kids", 1),
    "np.log1p(kids)": ("kids", 1),
    "kids + I(kids > 0)": ("kids", 1),
    "sqrt(spend)": ("spend", 1),
    "np.log1p(spend)": ("spend", 1),
    "share + I(share > 0.5)": ("share", 0.1),
}


def retired(age):
    return (age >= 65).astype(float)


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 600
    frame = pd.DataFrame({"x": rng.uniform(1, 5, n), "z": rng.normal(size=n), "g": rng.choice(["a", "b"], n)})
    frame = frame.assign(kids=rng.integers(0, 6, n), age=rng.integers(18, 90, n), share=rng.random(n))
    frame = frame.assign(spend=rng.exponential(2000, n) * (frame.z > 0), wide=rng.lognormal(0, 3, n))
    mean = 0.2 * frame.x + 0.3 * frame.z + 0.5 * (frame.kids > 0) + 0.3 * retired(frame.age)
    return frame.assign(y=rng.poisson(np.exp(mean)), v=mean + rng.normal(size=n))


def fitted(rhs, data):
    return cm.copreg(f"y ~ {rhs}", data, margins="poisson").fit()


def difference(results, data, name, high, low, response="y"):
    up, down = (results.predict(data.assign(**{name: value}))[response] for value in (high, low))
    return up - down


@pytest.mark.parametrize("rhs", SLOPES)
def test_smooth_terms_give_slopes(rhs, data):
    results, name = fitted(rhs, data), next(name for name in ("wide", "kids", "age", "x") if name in rhs)
    column = data[name]
    step = 1e-6 * (column if name == "wide" else 1)
    high, low = (column + step).clip(upper=column.max()), (column - step).clip(lower=column.min())
    expected = (difference(results, data, name, high, low) / (high - low)).mean()
    assert results.get_margeff().loc[("y", name), "estimate"] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("rhs", CONTRASTS)
def test_stepped_terms_give_contrasts(rhs, data):
    results, (label, high, low) = fitted(rhs, data), CONTRASTS[rhs]
    expected = difference(results, data, label.partition("[")[0], high, low).mean()
    assert results.get_margeff().loc[("y", label), "estimate"] == pytest.approx(expected)


@pytest.mark.parametrize("rhs", STEPS)
def test_counts_and_mixed_terms_give_one_more_unit(rhs, data):
    results, (name, step) = fitted(rhs, data), STEPS[rhs]
    expected = difference(results, data, name, data[name] + step, data[name]).mean()
    assert results.get_margeff().loc[("y", f"{name}[+{step}]"), "estimate"] == pytest.approx(expected)


def test_a_term_that_ends_with_the_data_takes_its_last_step_within_them(data):
    results, low = fitted("bs(kids, df=3)", data), data.kids.clip(upper=4)
    expected = difference(results, data, "kids", low + 1, low).mean()
    assert results.get_margeff().loc[("y", "kids[+1]"), "estimate"] == pytest.approx(expected)


def test_each_outcome_gets_the_change_that_suits_its_terms(data):
    results = cm.copreg("v ~ I(kids > 0) | z ~ kids | theta ~ I(x > 3)", data).fit()
    effects, name = results.get_margeff(), "v:I(kids > 0)[T.True]"
    contrast = effects.loc[("v", "kids[(1 to 5) - 0]")]
    assert contrast["estimate"] == pytest.approx(results.params[name])
    assert contrast["se"] == pytest.approx(results.bse[name])
    assert effects.loc[("z", "kids"), "estimate"] == pytest.approx(results.params["z:kids"])
    taus = results.dependence({"x": [2, 4]})["tau"]
    assert effects.loc["tau", "estimate"].item() == pytest.approx(taus[1] - taus[0])


@pytest.mark.filterwarnings("ignore::copmodels.FitWarning")
def test_posteriors_and_reports_name_the_change(data):
    results = cm.suqr("v ~ I(kids > 0) + age + I(age >= 65)", data).fit(draws=200, chains=2, rng=0)
    effect = results.get_margeff().loc[("v", "kids[(1 to 5) - 0]"), "estimate"]
    assert effect == pytest.approx(difference(results, data, "kids", 1, 0, "v").mean())
    text = " ".join(fitted("I(kids > 0) + x + I(x > 3)", data).report(reps=0).to_text().split())
    assert "Where kids is 1 to 5 rather than 0" in text and "For one unit more of x" in text


@pytest.mark.parametrize("margin", ["poisson", "ordinal"])
def test_effects_on_the_fits_rows_equal_those_on_a_copy_of_them(margin):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"a": rng.normal(2020, 1, 200), "b": rng.random(200), "g": rng.choice([*"pqr"], 200)})
    rows["y"] = rng.binomial(3, rows["b"])
    results = cm.copreg("y ~ a * g + I(b**2) + a:b", rows, margins=margin).fit()
    own, copied = (results.get_margeff(new=new)["estimate"] for new in (None, rows))
    np.testing.assert_allclose(own, copied, rtol=1e-6)
