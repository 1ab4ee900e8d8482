import pickle

import numpy as np
import pytest

from copmodels.errors import FormulaError
from copmodels.formula import normalise, parse_constraint, quote, term_codes


def test_parts_are_labelled_and_normalised(parse):
    formula = parse(
        """y1 + y2 ~ x+a:b | y3 ~ I(a|b)
        | sigma( y1 ) + scale(Q("y2")) ~ z | df(y1) ~ 1 | df ~ w | theta(y3, y2; y1) ~ z"""
    )
    assert [(r.name, r.rhs) for r in formula.responses] == [
        ("y1", "x + a:b"),
        ("y2", "x + a:b"),
        ("y3", "I(a | b)"),
    ]
    assert formula.parts == {
        "sigma(y1)": "z",
        "scale(y2)": "z",
        "df(y1)": "1",
        "df": "w",
        "theta(y2,y3;y1)": "z",
    }
    assert parse(formula.text) == formula == pickle.loads(pickle.dumps(formula))


def test_response_names(parse):
    formula = parse('I(adobe-rf) + Q("a|b") + censored(t, right=d==0) + interval(lo, hi) + scale(u) ~ rf')
    assert [r.name for r in formula.responses] == ["I(adobe - rf)", 'Q("a|b")', "t", "lo", "scale(u)"]
    assert not any(formula.regressors.values())


def test_regressors_and_order(parse):
    formula = parse('c ~ log(Q("b")) | b ~ x | log(a) ~ x | sigma(b) ~ a | I(p - q) ~ q | e ~ s(I(p-q))')
    assert formula.regressors == {
        "c": ("b",),
        "b": ("log(a)",),
        "log(a)": (),
        "I(p - q)": (),
        "e": ("I(p - q)",),
    }
    place = formula.order.index
    assert place(2) < place(1) < place(0) and place(3) < place(4)


def test_replace_and_only(parse):
    formula = parse("a + b + c ~ x | sigma(a) ~ z | theta(a,b) ~ z | df ~ z")
    assert formula.replace("b ~ 1 | theta ~ 1") == parse("a~x | b~1 | c~x | sigma(a)~z | df~z | theta~1")
    assert formula.only("a") == parse("a ~ x | sigma(a) ~ z")
    with pytest.raises(FormulaError, match="Did you mean 'theta'"):
        formula.replace("thetta ~ 1")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y + x", "no '~'"),
        ("y ~ x ~ z", "more than one"),
        ("y ~ x |", "Part 2 .* is empty"),
        ("y ~", "empty right side"),
        ("~ x", "lacks a response"),
        ('y ~ x | Q("y") ~ z', "given twice"),
        ("a + b ~ x | theta ~ x | theta ~ z", "'theta' is given twice"),
        ("a ~ b | b ~ a", "cycle: . -> . -> ."),
        ("a + b ~ log(a)", "own right side"),
        ("a + b ~ x | theta ~ a", "uses the response 'a'"),
        ("y + theta ~ x", r'Q\("theta"\)'),
        ("y ~ x | sigam(y) ~ z", "Did you mean 'sigma'"),
        ("water ~ x | sigma(watr) ~ z", "Did you mean 'water'"),
        ("a + b ~ x | theta(a) ~ z", "for a pair"),
        ("a - b ~ x", r"inside I\(\)"),
        ("y ~ life exp", r"Q\("),
        ("y ~ x^2", "not a power"),
        ("y ~ log(x", "bracket"),
        ("y ~ s(x):g", "by=g"),
        ("y ~ s(x, df=3)", "k="),
        ("censored(y) ~ x", "left= or right="),
        (None, "not NoneType"),
        pytest.param(" + ".join(f"y{j}" for j in range(51)) + " ~ 1", "limit of 50", id="responses"),
        pytest.param("y ~ " + "x + " * 5000 + "x", "limit is 20,000", id="characters"),
        pytest.param("y ~ " + "*".join(f"x{j}" for j in range(60)), "limit of 2,000", id="products"),
        pytest.param("y ~ " + "I(" * 3000 + "x" + ")" * 3000, "Cannot read", id="nesting"),
    ],
)
def test_errors_name_the_cause(parse, text, message):
    with pytest.raises(FormulaError, match=message):
        parse(text)


def test_spelling():
    assert normalise("I(a-b)") == "I(a - b)"
    names = ["x", "größe", "a b", "class", 'q"\\', "nan"]
    assert list(map(quote, names)) == ["x", "größe", 'Q("a b")', 'Q("class")', r'Q("q\"\\")', 'Q("nan")']
    assert term_codes("a*log(b/2) - a") == (("log(b / 2)",), ("a", "log(b / 2)"))


NAMES = ["y:x", "y:x:z", "y:log(lifeexp / 100)", "theta(a,b;c):C(g)[T.a b]", 'Q("a-b"):Intercept']


@pytest.mark.parametrize(
    ("constraint", "coefs", "constants"),
    [
        ("y:log(lifeexp/100) = 1e-3", [[0, 0, 1, 0, 0]], [0.001]),
        ("y : x:z-2*y:x == .5, theta(a, b; c):C(g)[T.a b]", [[-2, 1, 0, 0, 0], [0, 0, 0, 1, 0]], [0.5, 0]),
        (["Q('a-b'):Intercept = y:x", "(y:x + 1)/2 = 3"], [[-1, 0, 0, 0, 1], [0.5, 0, 0, 0, 0]], [0, 2.5]),
        (np.eye(5)[:1], [[1, 0, 0, 0, 0]], [0]),
    ],
)
def test_constraints(constraint, coefs, constants):
    found = parse_constraint(constraint, NAMES)
    assert (found[0].tolist(), found[1].tolist()) == (coefs, constants)


@pytest.mark.parametrize(
    ("constraint", "message"),
    [
        ("y:log(lifexp/100) = 0", r"Did you mean 'y:log\(lifeexp / 100\)'"),
        ("y:x * y:x = 0", "multiply"),
        ("y:x / 0 = 1", "divides by zero"),
        ("", "Cannot read"),
        (np.ones(3), "shape"),
    ],
)
def test_bad_constraints(constraint, message):
    with pytest.raises(FormulaError, match=message):
        parse_constraint(constraint, NAMES)
