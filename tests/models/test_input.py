"""All three models take a frame as users hold it, or name what is wrong with it."""

import io
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import copmodels as cm

CLEAN = cm.datasets.oecd().reset_index(drop=True).assign(rank=np.arange(41) % 7, other=np.nan)
FORMULA = "water + support ~ center(lifeexp) + rank"
FITS = {
    "copreg": lambda *args, **options: cm.copreg(*args, **options).fit(),
    "suqr": lambda *args, **options: cm.suqr(*args, **options).fit(rng=0),
    "pathmodel": lambda *args, **options: cm.pathmodel(*args, **options).fit(),
}


@pytest.fixture(params=FITS, scope="module")
def fit(request):
    return FITS[request.param]


@pytest.fixture(scope="module")
def clean(fit):
    return fit(FORMULA, CLEAN)


def gaps(frame):
    extra = frame.iloc[:3].astype({"rank": float})
    extra.iloc[0, 1], extra.iloc[1, 3], extra.iloc[2] = np.nan, np.nan, np.nan
    return pd.concat([extra, frame])


SAME = {
    "nullable": lambda d: d.convert_dtypes(),
    "arrow": lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda d: d.astype(object),
    "small integers": lambda d: d.astype({"rank": "int8"}),
    "dict": lambda d: {name: column.to_numpy() for name, column in d.items()},
    "polars": lambda d: pl.from_pandas(d),
    "duplicate index": lambda d: d.set_axis([0] * 41),
    "two-level index": lambda d: d.set_index(["rank", "country"], drop=False),
    "missing values": gaps,
}


@pytest.mark.parametrize("change", SAME)
def test_the_same_fit_as_the_clean_frame(fit, clean, change):
    data = SAME[change](CLEAN)
    before = data.copy() if isinstance(data, pd.DataFrame) else None
    results = fit(FORMULA, data)
    pd.testing.assert_series_equal(results.params, clean.params, rtol=1e-9)
    assert (results.nobs, results.n_dropped) == (41, 3 * (change == "missing values"))
    assert ("Dropped" in str(results.summary())) == (change == "missing values")
    if before is not None:
        pd.testing.assert_frame_equal(data, before)
        assert results.predict().index.equals(data.index[-41:])


@pytest.mark.parametrize(
    ("formula", "change"),
    [
        (FORMULA, lambda d: d.sample(frac=1, random_state=0)),
        ("water + support\n    ~ center(lifeexp)\n    + rank", lambda d: d),
        (
            'Q("wa ter") + Q("sup.port") ~ center(Q("é")) + rank',
            lambda d: d.rename(columns={"water": "wa ter", "support": "sup.port", "lifeexp": "é"}),
        ),
        (FORMULA, lambda d: d.assign(lifeexp=d.lifeexp * 1e9, water=d.water * 1e-6)),
        (FORMULA, lambda d: d.assign(lifeexp=d.lifeexp * 1e-9, water=d.water * 1e6)),
        (FORMULA, lambda d: d.astype({"lifeexp": "float32"})),
    ],
)
def test_order_names_and_units_leave_the_tests_alone(fit, clean, formula, change):
    results, slopes = fit(formula, change(CLEAN)), clean.params.index.str.contains(":(?:center|rank)")
    # A posterior's draws follow the order of the rows, so it agrees only to Monte Carlo error.
    tolerance = 0.35 if isinstance(clean.model, cm.SUQR) else 1e-4
    np.testing.assert_allclose(
        (results.params / results.bse)[slopes], (clean.params / clean.bse)[slopes], atol=tolerance
    )


WRONG = [
    (FORMULA, {"rank": CLEAN["rank"].astype(str)}, "rank.*(convert|to_numeric)"),
    (FORMULA, {"water": CLEAN.water.map("{:.0%}".format)}, "water"),
    (
        "water ~ lifeexp",
        {"lifeexp": CLEAN.lifeexp.astype(object).where(CLEAN.index != 3, "n/a")},
        "lifeexp.*n/a",
    ),
    ("water ~ day", {"day": pd.date_range("2020", periods=41)}, "day"),
    ("water ~ log(rank)", {}, r"log\(rank\).*6 rows"),
    (FORMULA, {"water": CLEAN.water.where(CLEAN.index != 3, np.inf)}, "water.*1 row"),
    ("water ~ lifexp", {}, "Did you mean 'lifeexp'"),
    ("water ~ life.exp", {"life.exp": CLEAN.lifeexp}, r'Q\("life.exp"\)'),
    ("water ~ age", {" age ": CLEAN.lifeexp}, "' age '"),
    ("water ~ lifeexp + twice", {"twice": 2 * CLEAN.lifeexp}, "twice.*lifeexp|lifeexp.*twice"),
    (FORMULA, {"water": 0.5}, "water.*constant"),
    (FORMULA, {"water": CLEAN.support}, "identical"),
    ("water + support", {}, "no '~'"),
    ("water ~ rank |", {}, "empty"),
    ("water ~ rank | water ~ lifeexp", {}, "twice"),
    ("water ~ support | support ~ water", {}, "cycle"),
    ("water + theta ~ rank", {"theta": CLEAN.lifeexp}, r'Q\("theta"\)'),
    ("water ~ " + " + ".join(["rank"] * 4000), {}, "20,000"),
]


@pytest.mark.parametrize(
    ("formula", "columns", "message"), WRONG, ids=lambda v: v[:30] if isinstance(v, str) else ""
)
def test_a_message_names_the_cause(fit, formula, columns, message):
    with pytest.raises(cm.InputError, match=f"(?si){message}"):
        fit(formula, CLEAN.assign(**columns))


def test_families_and_new_rows_are_checked(fit, clean):
    with pytest.raises(cm.InputError, match="Did you mean 'gaussian'"):
        fit(FORMULA, CLEAN, copula="gausian")
    with pytest.raises(cm.InputError, match="rank"):
        clean.predict({"lifeexp": 80})
    assert clean.predict({"lifeexp": [80, None], "rank": 1}).isna().all(axis=1).tolist() == [False, True]


def test_missing_weights_and_groups_drop_rows_jointly():
    data = CLEAN.assign(w=np.r_[np.nan, np.ones(40)], g=[None if i == 5 else f"g{i % 9}" for i in range(41)])
    options = {"cov_type": "cluster", "cov_kwds": {"groups": "g"}}
    results = cm.copreg(FORMULA, data, freq_weights="w").fit(**options)
    assert results.n_dropped == 2
    pd.testing.assert_frame_equal(
        results.summary_frame(), cm.copreg(FORMULA, data.drop([0, 5])).fit(**options).summary_frame()
    )


@pytest.mark.parametrize("labels", [(False, True), ("no", "yes")])
def test_a_binary_response_as_booleans_or_labels(labels):
    high, margins = (CLEAN.water > 0.82).astype(int), ["bernoulli", "beta"]
    coded, labelled = (
        cm.copreg(FORMULA, CLEAN.assign(water=y), margins=margins).fit()
        for y in (high, np.array(labels)[high])
    )
    pd.testing.assert_series_equal(labelled.params, coded.params)
    assert set(labelled.simulate(rng=0)["water"]) == set(labels)


TABLE = CLEAN[["country", "water", "support", "lifeexp", "rank"]]
SAVED = {
    "byte-order mark and CRLF": ("\ufeff" + TABLE.to_csv(index=False, lineterminator="\r\n"), None),
    "empty rows and columns": (TABLE.to_csv(index=False).replace("\n", ",,\n") + ",,,,,,\n" * 3, None),
    "quoted numbers": (TABLE.to_csv(index=False, quoting=1), None),
    "semicolons": (TABLE.to_csv(index=False, sep=";"), "sep"),
    "tabs": (TABLE.to_csv(index=False, sep="\t"), "sep"),
    "decimal commas": (TABLE.to_csv(index=False, decimal=","), "decimal="),
    "spaces after commas": (TABLE.to_csv(index=False).replace(",", ", "), "' water'"),
    "a title": ("Better life,,,,\n" + TABLE.to_csv(index=False), "skiprows|header"),
}


@pytest.mark.parametrize("how", SAVED)
def test_the_table_as_spreadsheets_save_it(fit, clean, how):
    text, message = SAVED[how]
    data = pd.read_csv(io.BytesIO(text.encode()))
    if message is None:
        pd.testing.assert_series_equal(fit(FORMULA, data).params, clean.params)
    else:
        with pytest.raises(cm.InputError, match=message):
            fit(FORMULA, data)


@pytest.mark.skipif(sys.platform != "linux", reason="resource limits are set as on Linux")
def test_input_past_a_limit_is_refused_under_a_cap_on_memory_and_time():
    code = """
import resource, numpy as np, copmodels as cm
n = 300_000
data = {f"y{j}": np.arange(n) * (j + 1.0) % 97 for j in range(51)} | {"id": np.arange(n)}
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**29,) * 2)
for model in (cm.copreg, cm.suqr, cm.pathmodel):
    for formula in ("y0 + y1 ~ C(id)", "+".join(list(data)[:51]) + " ~ id", "y0 ~ id" + "+id" * 9000):
        try:
            model(formula, data)
        except cm.InputError as error:
            print("limit" in str(error) or "categor" in str(error))
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)
    assert done.stdout.split() == ["True"] * 9, done.stderr


COLUMNS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "unit": lambda rng, n: rng.uniform(size=n).round(rng.integers(1, 4)),
    "wild": lambda rng, n: np.exp(rng.normal(size=n) * 12),
    "counts": lambda rng, n: rng.poisson(rng.choice([0.3, 4, 3000]), n),
    "binary": lambda rng, n: rng.random(n) < 0.3,
    "labels": lambda rng, n: rng.choice(list("abc"), n),
    "gaps": lambda rng, n: np.where(rng.random(n) < 0.4, np.nan, rng.gamma(2, size=n)),
}
SUITED = {
    "normal": ["normal", "t", "gev", "gumbel_l", "ald", "empirical"],
    "unit": ["mbur", "kumaraswamy", "zero_one_inflated_beta"],
    "wild": ["gamma", "invgauss", "weibull", "normal"],
    "counts": ["poisson", "negbin", "zero_inflated_negbin", "ordinal"],
    "binary": ["bernoulli", "ordinal"],
    "labels": ["ordinal"],
    "gaps": ["fisk", "lognormal", "beta"],
}


def fit_generated(model, seed):
    rng = np.random.default_rng(seed)
    kinds, n = rng.choice(list(COLUMNS), 4), rng.choice([3, 6, 12, 30])
    data = {name: COLUMNS[kind](rng, n) for name, kind in zip("abxz", kinds)}
    formula = rng.choice(
        [
            "a + b ~ x",
            "a ~ x + z",
            "a + b ~ 1 | theta ~ z",
            "a ~ x | b ~ a + z",
            "a + b + z ~ x",
            "a + b ~ s(x)",
        ]
    )
    options = {
        "copula": rng.choice(
            [*cm.copulas.REGISTRY, "joe90", "clayton_signed"] if rng.random() < 0.6 else ["gaussian", "t"]
        )
    }
    if model == "copreg":
        options["margins"] = {
            name: rng.choice(SUITED[kind]) for name, kind in zip("ab", kinds) if name in formula
        }
    built = getattr(cm, model)(str(formula), data, **options)
    settings = {"copreg": {"estimator": rng.choice([None, "fml"])}, "suqr": {"draws": 40, "rng": 0}}.get(
        model, {}
    )
    results = built.fit(**settings)
    assert not results.converged or not results.bse.isna().any() or "No error" in " ".join(results.warnings)
    return str(results.summary()), results.predict()


@pytest.mark.parametrize("model", FITS)
@settings(max_examples=50)
@given(seed=st.integers(0, 10**9))
def test_generated_frames_fit_or_raise_our_own_errors(model, seed):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", cm.FitWarning)
        try:
            assert fit_generated(model, seed)[0]
        except cm.InputError as error:
            assert len(str(error)) > 20
