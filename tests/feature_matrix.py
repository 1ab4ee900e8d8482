"""Seeded combinations of the package's features, each with data that suit it.

To add a dimension, write a function that changes a `Case` and mark it with `@dimension`. Each has its own
random stream, so a new one leaves the others' choices as they were.
"""

import re
import zlib
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import stats
from support import SHAPES, shapes_of

import copmodels as cm

# These have a dimension of their own.
SPECIALISED = ["tweedie", "dagum", "singh_maddala", "generalized_gamma", "hurdle_negbin"]
SPECIALISED += ["spline_ph", "beta_binomial", "spline", "binomial", "spline_po"]
# These have seeds of their own, so that a family can be added without changing every other case.
OWN_SEEDS = {
    32: ("gpd", "husler_reiss"),
    33: ("pearson3", "gaussian_ar1"),
    34: ("skew_t", "t_ar1"),
    35: ("normal", "tawn"),
}
APART = {*SPECIALISED, *(name for names in OWN_SEEDS.values() for name in names)} - {"normal"}
GENERAL = [name for name in cm.margins.REGISTRY if name not in APART]
MARGINS = [
    *GENERAL,
    "zero_inflated_gamma",
    "zero_inflated_negbin",
    "one_inflated_mbur",
    "zero_one_inflated_beta",
    "zero_truncated_poisson",
    "zero_truncated_negbin",
]
RANKED = ["ald", "empirical"]
DISCRETE = ["bernoulli", "ordinal", "poisson", "negbin"]
CONTINUOUS = [name for name in GENERAL if name not in DISCRETE]
COPULAS = [
    *(name for name in cm.copulas.REGISTRY if name not in APART),
    *("clayton90", "clayton180", "gumbel180", "gumbel270", "joe90", "bb7270", "galambos180", "t180"),
    *("gaussian180", "frank90", "clayton_signed", "gumbel_signed", "joe_signed"),
]
FOR_PAIRS = [name for name in COPULAS if re.search("amh|fgm|plackett|galambos|bb|90|270|_signed", name)]
MODELS = ("copreg", "suqr", "pathmodel")
DIMENSIONS = []


@dataclass
class Case:
    model: str
    seed: int
    data: pd.DataFrame = None
    copula: str = ""
    margins: dict = field(default_factory=dict)  # Names, by response.
    left: dict = field(default_factory=dict)  # Each response as the formula writes it.
    terms: dict = field(default_factory=dict)  # Right sides, by response or by other parameter.
    options: dict = field(default_factory=dict)
    fit_options: dict = field(default_factory=dict)

    @property
    def responses(self):
        return list(self.margins)

    @property
    def formula(self):
        parts = [f"{self.left.get(key, key)} ~ {' + '.join(own)}" for key, own in self.terms.items() if own]
        return " | ".join(parts)

    @property
    def has_random_residuals(self):
        return bool(self.left) or not set(self.margins.values()) <= set(CONTINUOUS)

    def build(self, data):
        return getattr(cm, self.model)(self.formula, data, copula=self.copula, **self.options)

    def fit(self, data):
        return self.build(data).fit(**self.fit_options)

    def __str__(self):
        options = {"copula": self.copula, **self.options}
        return f"{self.model}({self.formula!r}, **{options}).fit(**{self.fit_options})"


def generate(model, seed):
    case = Case(model, seed)
    for change, models in DIMENSIONS:
        if model in models:
            change(case, np.random.default_rng([seed, zlib.crc32(f"{model} {change.__name__}".encode())]))
    return case


def dimension(*models):
    def add(change):
        DIMENSIONS.append((change, models))
        return change

    return add


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def happens(rng, chance, supported=True):
    """Say whether to use a feature. One that the manual rules out is still tried, but seldom."""
    return rng.random() < (chance if supported else chance / 12)


def is_ranked(case):
    return case.model == "suqr" or bool(set(case.margins.values()) & set(RANKED))


@dimension(*MODELS)
def covariates(case, rng):
    n = int(rng.integers(90, 160))
    columns = {
        "x": rng.normal(size=n),
        "z": rng.uniform(-1, 1, n),
        "g": rng.choice(["a", "b", "c"], n),
        "exposure": rng.uniform(0.8, 1.25, n),
        "count": rng.integers(0, 4, n),
        "weight": rng.uniform(0.5, 3, n),
        "cluster": rng.integers(30, size=n),
    }
    case.data = pd.DataFrame(columns, index=[f"row{i:03}" for i in range(n)])


@dimension("copreg")
def families_in_turn(case, rng):
    """Take copulas and first margins in turn, so that few seeds reach them all."""
    case.copula = COPULAS[case.seed % len(COPULAS)]
    # In the first round, every copula gets a number of responses that it can join.
    sizes = [2, 2, 3, 4] if case.seed < len(COPULAS) else [1, 2, 2, 3, 4]
    size = pick(rng, sizes)
    if case.copula in FOR_PAIRS and (case.seed < len(COPULAS) or not happens(rng, 0.1)):
        size = 2
    names = [MARGINS[case.seed % len(MARGINS)], *(pick(rng, MARGINS) for _ in range(size - 1))]
    if case.seed in OWN_SEEDS:
        first, case.copula = OWN_SEEDS[case.seed]
        names = [first, "gumbel_r"]
    case.margins = {f"y{j + 1}": name for j, name in enumerate(names)}
    case.options["margins"] = dict(case.margins)


@dimension("copreg")
def specialised_margins(case, rng):
    """Give each of these in turn to the last of several responses, in every third case."""
    if case.seed % 3 == 2 and len(case.margins) > 1:
        last = case.responses[-1]
        case.margins[last] = case.options["margins"][last] = SPECIALISED[case.seed // 3 % len(SPECIALISED)]


@dimension("suqr")
def quantile_families(case, rng):
    case.copula = pick(rng, COPULAS)
    size = pick(rng, [2] if case.copula in FOR_PAIRS else [1, 2, 2, 3, 4])
    case.margins = {f"y{j + 1}": pick(rng, ["normal", "t", "ald", "gamma"]) for j in range(size)}
    case.options["q"] = [pick(rng, [0.1, 0.25, 0.5, 0.8]) for _ in range(size)]
    case.fit_options = {
        "posterior": ["calibrated", "joint"][case.seed % 2],
        "prior": pick(rng, ["default", "default", "weak", "diffuse", "informative"]),
        "draws": 100,
        "chains": 4,
        "rng": 0,
    }


@dimension("pathmodel")
def path_families(case, rng):
    case.copula = pick(rng, COPULAS if case.seed % 4 == 3 else ["gaussian", "t"])
    size = pick(rng, [2] if case.copula in FOR_PAIRS else [2, 3, 4, 4])
    choices = [["empirical"], ["normal"], CONTINUOUS][case.seed % 3]
    case.margins = {f"y{j + 1}": pick(rng, choices) for j in range(size)}
    case.options["margins"] = dict(case.margins)


@dimension(*MODELS)
def responses(case, rng):
    n, size = len(case.data), len(case.margins)
    # Heavy joint tails keep most families inside their range.
    scores = (rng.normal(size=(n, 1)) + rng.normal(size=(n, size))) / np.sqrt(rng.chisquare(4, (n, 1)) / 2)
    u = stats.t.cdf(scores, 4)
    if case.copula.endswith(("90", "270")) or happens(rng, 0.1):
        u[:, 0] = 1 - u[:, 0]
    for j, (response, name) in enumerate(case.margins.items()):
        margin = cm.margins.get("normal" if name == "empirical" else name)
        first = margin.parameters[0]
        location = first.natural(first.from_predictor(0.2 + 0.4 * case.data["x"].to_numpy()))
        shapes = shapes_of(margin)
        if name == "ordinal":
            values = np.digitize(stats.logistic.ppf(u[:, j]) + 0.4 * case.data["x"], [-0.6, 0.7])
        else:
            values = margin.ppf(u[:, j], location, *shapes)
        case.data[response], case.terms[response] = values, ["x"]
        if name.endswith("binomial"):
            case.data["n"], case.left[response] = SHAPES["trials"], f"trials({response}, n)"


@dimension("pathmodel")
def arrows(case, rng):
    for j, response in enumerate(case.responses):
        earlier = case.responses[:j]
        kept = [name for name in earlier if not happens(rng, 0.4, case.copula in ("gaussian", "t"))]
        case.terms[response] = kept or earlier[-1:]


@dimension("copreg")
def links(case, rng):
    for response, name in case.margins.items():
        if name in ("bernoulli", "ordinal", "beta", "mbur", "kumaraswamy") and happens(rng, 0.4):
            case.options["margins"][response] = cm.margins.get(
                name, pick(rng, ["probit", "cloglog", "loglog"])
            )
        elif name in ("ald", "mbur", "kumaraswamy") and happens(rng, 0.5):
            case.options["margins"][response] = cm.margins.get(name, q=0.3)


@dimension("copreg", "suqr")
def factors(case, rng):
    for response in case.responses:
        if happens(rng, 0.25):
            case.terms[response].append(pick(rng, ["g", "C(g, Sum)", "g:z"]))


@dimension("copreg", "suqr")
def offsets(case, rng):
    if happens(rng, 0.25):
        case.terms[pick(rng, case.responses)].append("offset(log(exposure))")


@dimension("copreg", "suqr")
def smooths(case, rng):
    terms = case.terms[pick(rng, case.responses)]
    if happens(rng, 0.25):
        terms[0] = pick(rng, ["s(x, k=5)", "s(x, k=5)", "s(x, k=4, by=g)", "x + s(z, k=5, cyclic=True)"])


@dimension("copreg", "suqr")
def varying_shapes(case, rng):
    response = pick(rng, case.responses)
    others = cm.margins.get("ald" if case.model == "suqr" else case.margins[response]).parameters[1:]
    if others and happens(rng, 0.35):
        case.terms[f"{pick(rng, others).name}({response})"] = [pick(rng, ["z", "z", "g", "s(z, k=4)"])]


@dimension("copreg", "suqr")
def varying_dependence(case, rng):
    parameters = cm.copulas.get(case.copula).parameters
    if parameters and happens(rng, 0.4, len(case.responses) > 1):
        name = "theta" if rng.random() < 0.8 else parameters[-1].name
        case.terms[name] = [pick(rng, ["z", "z", "g", "s(z, k=4)", "z + offset(log(exposure))"])]


@dimension("copreg", "suqr")
def recursion(case, rng):
    supported = not is_ranked(case) or case.fit_options.get("posterior") == "joint"
    if len(case.responses) > 1 and happens(rng, 0.2, supported):
        case.terms["y1"].append("exposure")  # An instrument.
        case.terms["y2"].append("y1")


@dimension(*MODELS)
def censoring(case, rng):
    for response, name in case.margins.items():
        supported = case.model == "copreg" and name in CONTINUOUS and not is_ranked(case)
        if not (happens(rng, 0.2, supported) or name.startswith("spline_")):
            continue
        y, kind = case.data[response], pick(rng, ["left", "right", "interval"])
        low, high = y.quantile([0.2, 0.8], interpolation="nearest")
        if kind == "interval":
            inside = y.between(low, y.median())
            case.data[f"{response}_end"] = y.mask(inside, y.median()).mask(y > high)
            case.data[response] = y.mask(inside, low).clip(upper=high)
            case.left[response] = f"interval({response}, {response}_end)"
        else:
            case.data[f"{response}_hidden"] = y < low if kind == "left" else y > high
            case.data[response] = y.clip(lower=low) if kind == "left" else y.clip(upper=high)
            case.left[response] = f"censored({response}, {kind}={response}_hidden)"


@dimension("copreg", "pathmodel")
def weights(case, rng):
    case.options |= pick(rng, [{}, {}, {}, {"freq_weights": "count"}, {"sample_weights": "weight"}])


@dimension(*MODELS)
def missing_values(case, rng):
    if happens(rng, 0.2):
        column = "y1" if case.model == "pathmodel" else "x"
        case.data[column] = case.data[column].mask(rng.random(len(case.data)) < 0.05)


@dimension("copreg")
def estimators(case, rng):
    if happens(rng, 0.35, not is_ranked(case)):
        case.fit_options["estimator"] = "fml"
    elif happens(rng, 0.5, "y1" not in case.terms.get("y2", [])):
        case.fit_options["estimator"] = "ifm"


@dimension("copreg")
def delayed_entry(case, rng):
    """Let right-censored responses enter late where they come in pairs."""
    for response, left in case.left.items():
        if len(case.margins) == 2 and "right=" in left:
            y = case.data[response]
            case.data[f"{response}_entry"] = y.min() - 0.01 + (y - y.min()) * rng.uniform(0, 0.3, len(y))
            case.left[response] = f"{left[:-1]}, entry={response}_entry)"
            case.fit_options.pop("estimator", None)


@dimension("copreg")
def covariances(case, rng):
    case.fit_options["cov_type"] = kind = pick(rng, ["nonrobust"] * 3 + ["HC0", "HC1", "cluster", "HAC"])
    if kind == "cluster":
        case.fit_options["cov_kwds"] = {"groups": "cluster"}


@dimension("pathmodel")
def path_roles(case, rng):
    """Covariates, products and thresholds, in the cases whose families allow them."""
    if case.copula != "gaussian" or not set(case.margins.values()) <= {"empirical", "normal"}:
        return
    first, last = case.responses[0], case.responses[-1]
    case.data["arm"] = rng.permutation(np.arange(len(case.data)) % 2)
    case.terms[last] = [*case.terms[last], *pick(rng, [["arm"], [f"arm * {first}"], ["arm * x"]])]
    if happens(rng, 0.5):
        case.data[last] = np.floor(4 * case.data[last].rank(pct=True) - 1e-9)


@dimension("pathmodel")
def path_covariances(case, rng):
    case.fit_options["cov_type"] = pick(rng, ["nonrobust", "HC0"])
