"""Splitting and spelling formula text, by Python's own tokens."""

import json
import keyword
import re
import unicodedata
from functools import lru_cache

from patsy.tokens import pretty_untokenize, python_tokenize

from copmodels.errors import FormulaError, ignoring
from copmodels.formula.limits import quoted

Tokens = list[tuple[int, str]]

QUOTE_HINT = 'A column whose name is not a plain Python name is written Q("its name").'
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
# patsy reads the first three as numbers.
_NOT_COLUMNS = {"inf", "infinity", "nan", "intercept"}


def masked(text: str) -> str:
    """Return text whose names are ASCII. Before Python 3.12, `tokenize` breaks names at combining marks."""
    if text.isascii():
        return text
    return "".join(c if c.isascii() or not f"_{c}".isidentifier() else f"_U{ord(c):06x}_" for c in text)


def unmasked(text: str) -> str:
    """Undo `masked`."""
    return re.sub(r"_U(0[0-9a-f]{5})_", lambda match: chr(int(match[1], 16)), text) if "_U" in text else text


def python_name(name: str) -> str:
    """Return a name as Python respells it, which makes a micro sign a Greek mu."""
    return unicodedata.normalize("NFKC", name)


def tokenise(text: str) -> Tokens:
    """Return the type and text of each token, having checked that the brackets match."""
    try:
        with ignoring(SyntaxWarning, DeprecationWarning):
            line = masked(re.sub(r"\\?[\r\n]+", " ", text))
            tokens = [(kind, unmasked(token)) for kind, token, _ in python_tokenize(line)]
    except Exception as error:  # The tokenizer's errors differ between versions of Python.
        raise FormulaError(
            f"Cannot read {quoted(text)}: it has an unclosed quote or bracket, a comment or a stray "
            f"character. {QUOTE_HINT}"
        ) from error
    expected = []
    for _, token in tokens:
        if token in _CLOSERS:
            expected.append(_CLOSERS[token])
        elif token in (")", "]", "}") and (not expected or expected.pop() != token):
            raise FormulaError(f"The bracket '{token}' in {quoted(text)} closes nothing.")
    if expected:
        raise FormulaError(f"A bracket in {quoted(text)} is never closed: '{expected[-1]}' is missing.")
    return tokens


def split(tokens: Tokens, separator: str) -> list[Tokens]:
    """Split at each `separator` that stands outside all brackets."""
    pieces: list[Tokens] = [[]]
    depth = 0
    for kind, token in tokens:
        depth += (token in _CLOSERS) - (token in (")", "]", "}"))
        if depth == 0 and token == separator:
            pieces.append([])
        else:
            pieces[-1].append((kind, token))
    return pieces


def spell(tokens: Tokens) -> str:
    """Return the tokens as text, spaced as patsy spaces the names of terms."""
    try:
        return ":".join(pretty_untokenize(piece).strip() for piece in split(tokens, ":"))
    except AssertionError as error:  # patsy asserts that no token is an indent.
        raise FormulaError("The formula has a stray control character.") from error


@lru_cache(maxsize=4096)
def normalise(code: str) -> str:
    """Return patsy's spelling of a factor: ``I(a-b)`` becomes ``I(a - b)``.

    Text that is not Python, such as a column's name with a stray quote, comes back unchanged.
    """
    try:
        return spell(tokenise(code))
    except FormulaError:
        return code


def quote(column: object) -> str:
    """Return a column's name as a formula must write it: bare if that is safe, else ``Q("...")``."""
    name = str(column)
    is_safe = (
        re.fullmatch(r"\w+", name)
        and name.isidentifier()
        and not keyword.iskeyword(name)
        and name.lower() not in _NOT_COLUMNS
        and unicodedata.is_normalized("NFKC", name)  # Python would respell any other name.
    )
    return name if is_safe else f"Q({json.dumps(name, ensure_ascii=False)})"
