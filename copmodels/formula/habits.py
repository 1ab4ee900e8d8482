"""What users of R, Stata and other packages type by habit, and how a formula here says it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from copmodels.errors import FormulaError
from copmodels.formula.limits import quoted

RANDOM_EFFECTS = (
    "A random intercept is added as + re(g) or + (1 | g), and a random slope as + re(g, x) or + (0 + x | g)."
)
TENSORS = "A surface over two variables, with their main effects, is written te(x, z) or te(x, z, k=[5, 8])."
CONDITIONS = "Join conditions with & or |, each in brackets, and negate with ~, as in I((x > 0) & ~(z > 0))."
MEMBERSHIP = 'Membership is written g.isin(["a", "b"]).'
VALUE_LABELS = (
    "pd.read_stata and pd.read_spss put value labels in place of numbers; convert_categoricals=False keeps "
    "the numbers."
)
FIXED_COEFFICIENTS = (
    "A number times a term does not fix its coefficient. For zero, leave the term out; for another value, "
    "write offset(0.5 * x), which path models do not take. A rescaled column is written I(2 * x)."
)
_REFERENCE = 'A factor with a chosen reference level is written C(g, Treatment("b")).'
_CONTRASTS = "Contrasts are written C(g, Treatment), C(g, Sum), C(g, Helmert), C(g, Diff) or C(g, Poly)."
_LAGS = "Earlier rows are written lag(x, k=1, by=g) and diff(x, by=g)."
_MISSING = "Rows with a missing value are dropped. To keep them, fill or flag the gaps in the data first."


def _by_name(advice: dict[str, str]) -> dict[str, str]:
    return {name: sentence for names, sentence in advice.items() for name in names.split()}


#: Advice on functions that a formula does not have.
FUNCTIONS = _by_name(
    {
        "factor as.factor as_factor as.character categorical i": "A factor is written C(g).",
        "ordered as.ordered": 'Levels are put in order by C(g, levels=["low", "high"]).',
        "relevel fct_relevel": _REFERENCE,
        "poly polym": "A polynomial is written x + I(x**2), and a smooth curve s(x).",
        "ns rcs": 'A natural spline is written cr(x, df=4, constraints="center"), or s(x) if penalised.',
        "lo pb ps cs pspline": "A smooth curve is written s(x).",
        "ti t2": TENSORS,
        "random ranef frailty Error dummy us diag": RANDOM_EFFECTS,
        "cbind mvbind": "Several responses are written y1 + y2 ~ x, and k successes in n as trials(k, n).",
        "Surv": "Write censored(time, right=status == 0), with any entry=start, or interval(lo, hi).",
        "ifelse if_else cond where": "Write np.where(condition, a, b).",
        "as.numeric as.integer as.double": "Write x.astype(float), or I(1 * (x > 0)) for a condition.",
        "is.na missing": _MISSING,
        "c": "A list is written [1, 2, 3].",
        "inlist": MEMBERSHIP,
        "inrange between": "Write x.between(a, b).",
        "cut": "Write pd.cut(x, [0, 10, 20]), with pandas imported as pd.",
        "pmin pmax": "The lesser or greater value in each row is np.minimum(x, z) or np.maximum(x, z).",
        "mean sd": "Write center(x) or standardize(x), which remember the training rows.",
        "ln": "The natural logarithm is log(x).",
        "ceiling": "Write np.ceil(x).",
        "logit qlogis": "Write log(p / (1 - p)).",
        "interaction": "An interaction is written a:b, or a*b with its main effects.",
        "strata fe absorb": "Write C(g) for an effect of each group, and 'sigma(y) ~ C(g)' for its spread.",
        "cluster": 'Clustered errors come from fit(cov_type="cluster", cov_kwds={"groups": "g"}).',
        "weights": "Weights are the arguments freq_weights= and sample_weights=.",
        "exposure": "An exposure is written offset(log(t)).",
        "L l D d Lag shift": _LAGS,
        "lead": "A later row's value needs a column of its own, such as data['x'].shift(-1).",
    }
)
#: Advice on functions that a formula has, for when a call of one fails.
USAGE = _by_name(
    {
        "C": _REFERENCE,
        "log": "log(x) is the natural logarithm; others are np.log10(x) and np.log2(x).",
        "min max": FUNCTIONS["pmin"],
        "int float": FUNCTIONS["as.numeric"],
        "str": FUNCTIONS["factor"],
        "scale standardize": "Its arguments are center= and rescale=, each True or False, and ddof=.",
        "Treatment Sum Helmert Diff Poly ContrastMatrix": _CONTRASTS,
    }
)
#: Advice on names that are neither columns nor variables.
NAMES = _by_name(
    {
        "TRUE FALSE T F true false": "Python writes True and False.",
        "NA NULL": _MISSING,
        "pi": "The constant is np.pi.",
        "Inf": "Infinity is np.inf.",
        "contr": _CONTRASTS,
        "Intercept const _cons": "The intercept is there unless the right side begins with '0 +'.",
        "EntityEffects TimeEffects": "Fixed effects are written C(g).",
        "pd": "Import pandas as pd where the model is built.",
    }
)
#: A prefix of Stata's, as in ``i.g``, ``ib2.g``, ``c.x`` and ``L2.x``.
STATA_PREFIX = r"(?:[ic]|i?bn?\d*|[ioLlDdFf]\d*)"
STATA = (
    "Stata's i.g is written C(g), c.x is x, a#b is a:b, a##b is a*b, c.x#c.x is I(x**2), L.x is lag(x) and "
    'D.x is diff(x). For ib2.g, name the level as the column holds it: C(g, Treatment("its label")) under '
    "value labels, and C(g, Treatment(2)) only if g holds numbers, since a number that is no level is read "
    "as a position from 0."
)
# Text that no formula holds outside quotes, with the likeliest meaning first.
_SYNTAX = {
    r"#": f"{STATA} A formula holds no comments.",
    r"%in%": f"{MEMBERSHIP} Nested terms are written a/b.",
    r"%%|%/%": "The remainder is written I(x % 2), and whole division I(x // 2).",
    r"~[^~]*[^(~\s]\s+1\s*\|\s*\w+\s*$": RANDOM_EFFECTS,
    r"&&|\|\||!(?!=)": CONDITIONS,
    r"`": 'A name in backticks is written Q("its name").',
    r"\w\$\w": "A column is written by its name alone, without the table's.",
    r"(?<![\w.)\]])\.(?![\w.])": "There is no '.' for the other columns. Name each, as in x1 + x2.",
    r"~=|<>": "'Not equal' is written !=.",
    r"=~": "Latent variables are not offered.",
    r"~~": "Stated covariances belong to cm.pathmodel. A regression's copula already joins every pair.",
    r":=": "Products of paths come from the results' paths() and effects().",
    r"\bif\b(?!.*\belse\b)": "Rows are chosen with subset=.",
    r"\[\s*[afip]w(eight)?\s*=": FUNCTIONS["weights"],
    r"\b(s|te)\([^()]*\bbs\s*=": "A smooth is cubic. s(x, cyclic=True) wraps, and re(g) is a random effect.",
    rf"(?<![\w.]){STATA_PREFIX}\.[^\W\d]\w*(?![\w(.])": STATA,
}


def _advice(text: str) -> str | None:
    code = re.sub(r"\"[^\"]*\"|'[^']*'", "''", text)
    found = [advice for pattern, advice in _SYNTAX.items() if re.search(pattern, code)]
    # These are keywords to Python, or name a package, so they never get as far as a lookup.
    called = re.findall(r"\b([ai]s\.\w+)\(|::(\w+)\(", code)
    found += [FUNCTIONS[name] for pair in called for name in pair if name in FUNCTIONS]
    return found[0] if found else None


@contextmanager
def with_advice(text: str) -> Iterator[None]:
    """Explain a failure to read `text` by the habit that it shows, if any."""
    try:
        yield
    except FormulaError as error:
        if advice := _advice(text):
            raise FormulaError(f"Cannot read {quoted(text)}. {advice}") from error
        raise
