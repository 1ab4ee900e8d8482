"""Generated input gives a result or one of the package's own errors."""

from contextlib import suppress

import numpy as np
import pandas as pd
import patsy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from copmodels.errors import InputError
from copmodels.formula import Sample, parse_constraint, quote, term_codes
from copmodels.formula.terms import parse_right_side

SCRAPS = [*"ab~|+-*/:()[],;=.'\"#\\ \n\t\0$é01", "**", "theta", "sigma(", "s(", "Q(", "I(", "2", "1e9", "if"]
scraps = st.lists(st.sampled_from(SCRAPS), max_size=10).map("".join)
algebra = st.recursive(
    st.sampled_from([*"abcd", "0", "1", "-1"]),
    lambda inner: st.one_of(
        st.tuples(inner, st.sampled_from("++-*/:"), inner).map(" ".join),
        inner.map("({})".format),
        inner.map("({})**2".format),
    ),
    max_leaves=8,
)
CELLS = [
    st.floats(),
    st.floats(-9, 9),
    st.integers(0, 3),
    st.integers(),
    st.booleans(),
    st.sampled_from(["u", "v", "1", ""]),
    st.dates(),
    st.timedeltas(),
    st.sampled_from([1.5, "u", [1], 2j, b"b", pd.NA]),
]
columns = st.sampled_from(CELLS).flatmap(
    lambda cell: st.lists(cell | cell | st.none(), min_size=9, max_size=9)
)
LEFT = ["y", "y", "y", "a", "y + b", "interval(a, b)", "censored(y, left=a)", "log(a)", "C(a)"]
RIGHT = [
    "a",
    "a*b",
    "C(a)",
    "s(a)",
    "s(y2, by=a)",
    "s(a, period=2)",
    "bs(a, 3)",
    "center(a)",
    "offset(a)",
    "lag(a)",
    "diff(y2, by=a)",
    "I(a + b)",
    "a.shift(1)",
    "1",
]


@settings(max_examples=600)
@given(st.sampled_from(["{}", "y ~ {}", "y ~ I({})", "y ~ s({})", "{} ~ x", "a + b ~ x | {} ~ 1"]), scraps)
def test_formula_text(parse, template, text):
    try:
        formula = parse(template.format(text))
    except InputError:
        return
    again = parse(formula.text)
    assert (again.responses, again.parts) == (formula.responses, formula.parts)


@settings(max_examples=300)
@given(algebra)
def test_term_algebra_is_patsys(rhs):
    try:
        terms = [
            tuple(f.code for f in term.factors) for term in patsy.ModelDesc.from_formula(rhs).rhs_termlist
        ]
    except patsy.PatsyError:
        terms = None
    try:
        found = [()] * parse_right_side(rhs).intercept + list(term_codes(rhs))
    except InputError:
        found = None
    assert found == terms


@settings(max_examples=400)
@given(scraps)
def test_constraint_text(text):
    with suppress(InputError):
        coefs, constants = parse_constraint(text, ["a", "b", "a:b"])
        assert coefs.shape == (len(constants), 3)


@given(st.text(max_size=6))
def test_any_column_name_can_be_quoted(design_of, name):
    design = design_of(quote(name + "_"), {"y": [1, 2, 4], name + "_": [3, 1, 2]})
    assert list(design.matrix[:, 1]) == [3, 1, 2]


@settings(max_examples=400)
@given(st.sampled_from(LEFT), st.sampled_from(RIGHT), columns, columns, st.booleans())
@pytest.mark.filterwarnings("ignore:The mask .* censors no row")
def test_frames(sample_of, left, rhs, a, b, as_objects):
    cells = {"a": a, "b": b, "y": np.arange(9.0), "y2": np.arange(9.0) ** 2}
    frame = {name: pd.Series(values, dtype=object) for name, values in cells.items()} if as_objects else cells
    with suppress(InputError):
        sample = sample_of(f"{left} ~ {rhs}", frame)
        design = sample.design(rhs)
        assert np.isfinite(design.root).all() and np.isfinite(sample.outcomes[0].values).all()
        np.testing.assert_array_equal(Sample.from_state(sample.to_state()).design(rhs).matrix, design.matrix)
        assert len(design.build(sample.clean(frame | {"a": b, "b": a}, design.variables))[0]) == 9
