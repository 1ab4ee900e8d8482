"""Every combination of features either works or is refused cleanly, whatever the order of the rows.

For a longer search, set COPMODELS_MATRIX_SCALE to a multiple of the usual number of seeds.
"""

import inspect
import os
import re
import tempfile
import traceback
import warnings
from collections import Counter
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import FunctionType

import numpy as np
import pandas as pd
import pytest
from feature_matrix import (
    COPULAS,
    MARGINS,
    MODELS,
    OWN_SEEDS,
    SPECIALISED,
    Case,
    covariates,
    generate,
    responses,
)
from matplotlib import pyplot

import copmodels as cm

SCALE = int(os.environ.get("COPMODELS_MATRIX_SCALE", "1"))
SEEDS = {"copreg": 36, "suqr": 8, "pathmodel": 12}
CASES = [(model, seed) for model in MODELS for seed in range(SCALE * SEEDS[model])]

METHODS = (FunctionType, classmethod, staticmethod)
NOT_CALLED = {
    "to_state": "`save` calls it",
    "from_state": "`load` calls it",
    "load": "it opens the file of each `save`",
}
# What these return is searched for public names in its turn.
NESTED = {"bootstrap", "equations", "get_prediction", "quantile_process"}
# Seeded draws are dealt to the rows in their order, and a backtest takes that for time.
RANDOM = {"bootstrap", "simulate", "cross_validate", "backtest"}
FROM_RESIDUALS = {"residuals", "residual_trends", "local_tau", "tail_probabilities", "gof"}
# These tell how the optimiser got there, which rounding may change.
HISTORY = {"mle_retvals"}
ARRAYS_BY_ROW = {"endog", "exog", "score_obsv"}
# One case in this many makes each slow call.
PERIODS = {"return_level": 3, "report": 16, "plot": 16, "influence": 6, "to_arviz": 3, "bootstrap": 3}


def arguments(case, results, folder):
    """Return the calls to make of each method. Any other method is called once, without arguments."""
    first, last, new = case.responses[0], case.responses[-1], case.data.dropna().head(3)
    middle = {name: case.data[name].quantile(0.5, interpolation="nearest") for name in case.responses}
    given, constraint = {first: middle[first]}, np.eye(len(results.params))[[1 % len(results.params)]]
    quantities = [{}, *({"which": which} for which in ("mean", "variance", "linear")), {"q": 0.3}]
    quantities += [{"which": "es", "q": 0.9}] * (case.seed % 3 == 0)
    draws = {"reps": 4, "rng": 0}
    smaller = "theta ~ 1" if "theta" in case.terms else f"{case.left.get(last, last)} ~ 1"
    return {
        "predict": [
            *({"new": new} | quantity for quantity in quantities),
            {"new": new, "given": [first] if case.model == "pathmodel" else given},
        ],
        "get_prediction": [{"new": new}] if case.model != "pathmodel" else [{}],
        "dependence": [{"new": new}],
        "probability": [
            {"new": new, "below": middle},
            {"new": new, "above": middle, "how": "any"},
            {"new": new, "above": {last: middle[last]}, "given": given, "alpha": 0.1},
        ],
        "get_margeff": [{}, {"new": new, "at": {"x": [0.0]}, "which": "observed"}],
        "average_prediction": [{}, {"new": new, "given_above": given}, {"which": "probabilities"}],
        "treatment_effect": [{"treatment": "x", "on": last}, {"treatment": first, "on": last, "kind": "att"}],
        "mediation": [{"treatment": "x", "mediator": first, "outcome": last, "new": new}],
        "expect": [{"function": lambda y: np.arctan(y[last]), "new": new.drop(columns=case.responses)}],
        "survival": [
            {"new": new, "times": [0.5, 2], "responses": last, "which": which}
            for which in ("survival", "hazard", "restricted_mean")
        ]
        + [{"times": 1, "by": "g"}],
        "return_level": [{"periods": 20, "new": new.head(1), "responses": first}],
        "return_period": [{"above": given, "new": new}],
        "plot_return_levels": [{"at": {"x": [0.0]}, "responses": first}],
        "backtest": [{"q": 0.1}],
        "simulate": [{"rng": 0}, {"new": new, "reps": 2, "rng": 0}],
        "residuals": [{"kind": kind} for kind in ("quantile", "cox_snell", "pit", "pearson", "response")],
        "local_tau": [{"covariate": "x"}],
        "quantile_process": [{"qs": [0.3, 0.6]} | ({"draws": 20, "rng": 0} if case.model == "suqr" else {})],
        "bootstrap": [draws | {"kind": [None, "pairs"][case.seed % 2]}],
        "apply": [{"function": lambda params: params.sum()}],
        "gof": [{"reps": 0} if case.seed % 3 else draws],
        "lr_test": [{"formula": smaller} | (draws if case.seed % 3 == 1 else {}), {"copula": "independence"}],
        "cross_validate": [{"k": 2, "rng": 0}],
        "report": [{"path": folder / f"report.{['html', 'tex', 'txt'][case.seed % 3]}", "reps": 0}],
        "save": [{"path": folder / "saved.cm"}],
        **{name: [{"r_matrix": constraint}] for name in ("t_test", "f_test", "wald_test")},
    }


def public_names(owner):
    """Return an object's attributes, and the names that copmodels defines on its class."""
    classes = [cls for cls in type(owner).__mro__ if cls.__module__.startswith("copmodels")]
    names = {name for holder in (owner, *classes) for name in vars(holder) if not name.startswith("_")}
    return sorted(names, key=lambda name: (name == "remove_data", name))


class Tour:
    """A fit of one case, and a call of everything on its results."""

    def __init__(self, case, data, repeat=False):
        self.case, self.data, self.repeat = case, data, repeat
        self.problems, self.values, self.results = [], {}, None
        self.names, self.called, self.answered = set(), set(), set()
        with self.watching("fit"):
            self.results = case.fit(data)
        if self.results is not None:
            self.converged = self.results.converged
            with tempfile.TemporaryDirectory() as folder:
                self.calls = arguments(case, self.results, Path(folder))
                if case.model == "copreg":
                    self.add_comparisons()
                self.visit(self.results)

    @contextmanager
    def watching(self, label):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            warnings.simplefilter("ignore", cm.FitWarning)
            try:
                yield
            except cm.InputError as error:
                self.values[label] = type(error).__name__
            except Exception:
                self.problems.append(f"{label} raised:\n{traceback.format_exc(limit=-3)}")
        self.problems += sorted({f"{label} warned at {w.filename}:{w.lineno}: {w.message!r}" for w in caught})

    def add_comparisons(self):
        case, self.calls = (
            self.case,
            self.calls | {"compare_lr_test": [], "vuong_test": [], "clarke_test": []},
        )
        with self.watching("the fit without a copula"):
            other = cm.copreg(
                " | ".join(
                    part for part in case.formula.split(" | ") if not re.match(r"(theta|df|delta) ", part)
                ),
                self.data,
                copula="independence",
                **case.options,
            ).fit(**case.fit_options)
            self.calls["compare_lr_test"] = [{"restricted": other}]
            self.calls["vuong_test"] = self.calls["clarke_test"] = [{"other": other}]

    def is_due(self, name, prefix):
        kind = "plot" if name.startswith("plot") else name
        if self.repeat and kind in ("plot", "report"):
            return False
        # Nested results are reached on few turns, and their figures are quick.
        period = 1 if prefix else min(PERIODS.get(kind, 1), SEEDS[self.case.model] // 2)
        return (self.case.seed + sum(name.encode())) % period == 0

    def visit(self, owner, prefix=""):
        for name in public_names(owner):
            self.names.add(prefix + name)
            if name in NOT_CALLED or not self.is_due(name, prefix):
                continue
            is_method = isinstance(inspect.getattr_static(owner, name), METHODS)
            for i, options in enumerate(self.calls.get(name, [{}]) if is_method else [{}]):
                is_random = name in RANDOM or options.get("reps")
                if is_random and self.repeat:
                    continue
                self.called.add(prefix + name)
                with self.watching(label := f"{prefix}{name}[{i}]"):
                    value = getattr(owner, name)(**options) if is_method else getattr(owner, name)
                    self.answered.add(prefix + name)
                    self.follow(label, prefix, name, options, value)
                if name.startswith("plot"):
                    pyplot.close("all")

    def follow(self, label, prefix, name, options, value):
        if name == "save":
            value = cm.load(options["path"]).summary_frame()
        if name in NESTED and not prefix:
            self.visit(list(value.values())[-1] if name == "equations" else value, f"{name}.")
        elif name in ARRAYS_BY_ROW and value is not None:
            self.values[label] = np.sort(np.asarray(value), axis=0)
        elif name not in HISTORY and not (name in FROM_RESIDUALS and self.case.has_random_residuals):
            self.values[label] = comparable(value)


def comparable(value):
    """Return a result as plain numbers or text, with its rows in the order of their labels."""
    if isinstance(value, pd.DataFrame | pd.Series):
        return pd.DataFrame(value).sort_index()
    if hasattr(value, "pvalue"):
        return np.append(value.statistic, value.pvalue)
    if hasattr(value, "table"):
        return comparable(value.table)
    if isinstance(value, int | float | np.number | np.ndarray):
        return np.asarray(value, dtype=float)
    return str(value) if hasattr(value, "_repr_html_") or isinstance(value, str | list) else None


NUMBER = re.compile(r"-?\d+\.\d+(?:e[-+]?\d+)?")


def assert_same(first, second):
    """Compare to the optimiser's precision; and text, to its last printed digit."""
    if isinstance(first, str) or isinstance(second, str):
        first, second = (
            re.sub(r"(?i)(iterations|time):? +[\d:]+", "", str(text)) for text in (first, second)
        )
        assert NUMBER.sub("", first).split() == NUMBER.sub("", second).split()
        for a, b in zip(NUMBER.findall(first), NUMBER.findall(second)):
            digit = 10.0 ** -len(a.partition(".")[2].partition("e")[0])
            assert float(a) == pytest.approx(float(b), rel=1e-3, abs=1.01 * digit), f"{a} is now {b}"
    elif isinstance(first, pd.DataFrame):
        pd.testing.assert_frame_equal(*(f.select_dtypes(exclude="floating") for f in (first, second)))
        a, b = (frame.select_dtypes("floating") for frame in (first, second))
        cells = np.argwhere(~np.isclose(a, b, rtol=1e-3, atol=1e-4, equal_nan=True))
        moved = [f"{a.index[i]}, {a.columns[j]}: {a.iat[i, j]:g} is now {b.iat[i, j]:g}" for i, j in cells]
        assert not moved, "; ".join(moved[:3])
    elif first is not None:
        np.testing.assert_allclose(first, second, rtol=1e-3, atol=1e-4)


@cache
def tour(model, seed):
    if model == "suqr":
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # ArviZ announces its next version on import.
            pytest.importorskip("arviz")
    case = generate(model, seed)
    return Tour(case, case.data)


def tours(model):
    return [tour(model, seed) for seed in range(SEEDS[model])]


def order_problems(first):
    """Return what changes when the rows are shuffled."""
    case = first.case
    shuffled = case.data.sample(frac=1, random_state=case.seed)
    if case.model == "suqr":
        # All of a posterior's results are seeded draws, but its likelihood is not.
        before, after = (case.build(data).loglike(first.results.params) for data in (case.data, shuffled))
        return [] if after == pytest.approx(before) else [f"loglike moves from {before} to {after}"]
    second = Tour(case, shuffled, repeat=True)
    changes = {}
    for label, value in second.values.items():
        try:
            assert_same(first.values.get(label, "nothing"), value)
        except AssertionError as error:
            changes[label] = " ".join(str(error).split())[:400]
    problems = [f"after shuffling, {problem}" for problem in second.problems if problem not in first.problems]
    if changes:
        shown = "params[0]" if "params[0]" in changes else next(iter(changes))
        problems.append(f"row order changes {', '.join(changes)}\n{shown}: {changes[shown]}")
    return problems


@pytest.mark.parametrize(("model", "seed"), CASES)
def test_a_case_works_or_is_refused_in_any_row_order(model, seed):
    found = tour(model, seed)
    problems = list(found.problems)
    if found.results is not None and found.case.fit_options.get("cov_type") != "HAC":
        problems += order_problems(found) if found.converged or model == "suqr" else []
    if problems:
        pytest.fail("\n".join([str(found.case), *problems]), pytrace=False)


@pytest.mark.parametrize("model", MODELS)
def test_every_public_name_is_called(model):
    names = {name for found in tours(model) for name in found.names}
    called = {name for found in tours(model) for name in found.called}
    assert {"params", "summary", "report", "plot_coefficients"} <= called
    assert {name for name in names - called if name.rpartition(".")[2] not in NOT_CALLED} == set()


@pytest.mark.parametrize("model", MODELS)
def test_most_cases_and_calls_are_answered(model):
    fitted = [found for found in tours(model) if found.results is not None]
    assert len(fitted) >= 0.75 * SEEDS[model]
    # The chains are too short to converge.
    assert model == "suqr" or sum(found.converged for found in fitted) >= 0.75 * len(fitted)
    assert sum(len(found.answered) for found in fitted) >= 0.7 * sum(len(found.called) for found in fitted)
    answers = Counter(name for found in fitted for name in found.answered)
    assert min(answers[name] for name in ("summary", "predict", "residuals", "save")) >= 0.75 * len(fitted)


def test_the_seeds_reach_every_family():
    cases = [found.case for found in tours("copreg")]
    margins, copulas = zip(*OWN_SEEDS.values())
    assert {name for case in cases for name in case.margins.values()} == {*MARGINS, *SPECIALISED, *margins}
    assert {case.copula for case in cases if len(case.responses) > 1} == {*COPULAS, *copulas}
    assert {len(case.responses) for case in cases} == {1, 2, 3, 4}


@pytest.mark.parametrize(
    ("model", "margins", "options"),
    [
        (
            "copreg",
            ["gamma", "bernoulli", "normal"],
            {"cov_type": "cluster", "cov_kwds": {"groups": "cluster"}},
        ),
        ("copreg", ["normal", "ordinal", "normal"], {"estimator": "fml"}),
        ("suqr", ["normal"] * 3, {"draws": 100, "chains": 4, "rng": 0}),
    ],
)
def test_every_public_method_of_a_vine_answers_or_refuses(model, margins, options):
    case = Case(model, 1, fit_options=options)
    case.margins = {f"y{j + 1}": name for j, name in enumerate(margins)}
    case.options = {"margins": margins} if model == "copreg" else {}
    for fill in (covariates, responses):
        fill(case, np.random.default_rng(0))
    case.terms["theta"], case.copula = ["z"], cm.copulas.Vine(families=["frank", "clayton", "independence"])
    found = Tour(case, case.data)
    assert found.problems == []
    assert {
        "summary",
        "predict",
        "probability",
        "dependence",
        "simulate",
        "save",
        "local_tau",
    } <= found.answered


def periodic(n):
    """Return rows that alternate between strong and no dependence, so that any even stride sees one kind."""
    rng = np.random.default_rng(0)
    kind = np.arange(n) % 2
    x, a, b = rng.normal(size=(3, n))
    rho = 0.9 * kind
    return pd.DataFrame({"kind": kind, "x": x, "y1": x + a, "y2": rho * a + np.sqrt(1 - rho**2) * b})


LARGE = {
    "varying theta": (6_000, lambda d: cm.copreg("y1 + y2 ~ x | theta ~ kind", d)),
    "constant theta": (6_000, lambda d: cm.copreg("y1 + y2 ~ x", d, copula="gumbel")),
    "ranked margins": (52_000, lambda d: cm.copreg("y1 + y2 ~ x | theta ~ kind", d, margins="empirical")),
    "tied paths": (104_000, lambda d: cm.pathmodel("y1 ~ x | y2 ~ y1 + x", (2 * d).round())),
}


@pytest.mark.parametrize("name", LARGE)
def test_large_periodic_samples_fit_alike_in_any_row_order(name):
    n, build = LARGE[name]
    data = periodic(n)
    first, second = (build(rows).fit() for rows in (data, data.sample(frac=1, random_state=0)))
    assert first.converged
    assert ((first.params - second.params) / first.bse).abs().max() < 1e-3
    np.testing.assert_allclose(first.bse, second.bse, rtol=1e-5)
    assert_same(str(first.summary()), str(second.summary()))
