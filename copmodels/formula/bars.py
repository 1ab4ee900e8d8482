"""Reading ``re(g, x)``, and lme4's ``(x | g)`` as another spelling of it."""

from functools import lru_cache

from copmodels.errors import FormulaError
from copmodels.formula.habits import with_advice
from copmodels.formula.limits import quoted
from copmodels.formula.tokens import Tokens, spell, split, tokenise

USAGE = (
    "Write re(g) for a random intercept, re(g, x) for a random slope, re(g, 1 + x) for both with a "
    "correlation, and re(a/b) for groups b within groups a."
)
_COMPARISONS = {"<", ">", "<=", ">=", "==", "!=", "&", "isin"}


def is_random(code: str) -> bool:
    """Tell whether the code of a term is a call of ``re()``."""
    return code.startswith("re(") and not split(tokenise(code), ")")[1]


def read_random(code: str) -> tuple[str, str]:
    """Return the grouping of a call of ``re()``, and the right side of its effects."""
    grouping, *effects = split(tokenise(code)[2:-1], ",")
    if (
        len(effects) > 1
        or not all([grouping, *effects])
        or any(split(t, "=")[1:] for t in [grouping, *effects])
    ):
        raise FormulaError(f"Cannot read {quoted(code)}. {USAGE}")
    return spell(grouping), spell(effects[0]) if effects else "1"


def _calls(inside: Tokens) -> list[str]:
    """Return the calls of ``re()`` that the inside of lme4's brackets stands for."""
    effects, *middle, grouping = split(inside, "|")
    if not effects or not grouping or middle not in ([], [[]]):
        raise FormulaError(f"Cannot read ({spell(inside)}). {USAGE}")
    # lme4 adds an intercept unless that is removed.
    written = [spell(piece) for piece in split(effects, "+")]
    slopes = [term.removesuffix(" - 1") for term in written if term not in ("0", "1", "-1")]
    has_intercept = not any(term in ("0", "-1") or term.endswith(" - 1") for term in written)
    terms = ["1"] * has_intercept + slopes
    parts = terms if middle and terms else [" + ".join(terms) or "0"]
    return [f"re({spell(grouping)})" if part == "1" else f"re({spell(grouping)}, {part})" for part in parts]


@lru_cache(maxsize=256)
def without_bars(text: str) -> str:
    """Return a formula with each term such as ``(1 + x | g)`` written as a call of ``re()``."""
    if "|" not in text or "(" not in text:
        return text
    with with_advice(text):
        tokens = tokenise(text)
    first, depth, is_changed, result = 0, 0, False, Tokens()
    for position, (_, token) in enumerate(tokens):
        first = position if not depth else first
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if depth:
            continue
        piece = tokens[first : position + 1]
        is_term = token == ")" and first and tokens[first - 1][1] in ("~", "+", "-", ":", "*")
        sides = split(piece[1:-1], "|")
        # Conditions that are joined by | are a logical "or".
        if is_term and len(sides) > 1 and not any(word in _COMPARISONS for _, word in sides[-1]):
            calls = _calls(piece[1:-1])
            piece, is_changed = tokenise(calls[0] if len(calls) == 1 else f"({' + '.join(calls)})"), True
            piece = piece[1:-1] if len(calls) > 1 and result[-1][1] in "~+" else piece
        result += piece
    return spell(result) if is_changed else text
