"""Literal text and equations as LaTeX that pdflatex can set."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache

from pylatexenc.latexencode import unicode_to_latex

from copmodels.reporting.document.equations import Token, without_operator_spaces
from copmodels.reporting.document.grid import LONG_WORD
from copmodels.reporting.document.numbers import with_minus
from copmodels.reporting.document.panels import serif_width

# Where pylatexenc leaves a character that would curl, join its neighbour or be read as an argument.
_OWN = {
    '"': r"\textquotedbl{}",
    "'": r"\textquotesingle{}",
    "`": r"\textasciigrave{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "−": r"\ensuremath{-}",
    "‑": r"\mbox{-}",
    **{letter: rf"\textcommabelow{{{base}}}" for letter, base in zip("ȘșȚț", "SsTt")},
}
# Latin, Greek, punctuation and common mathematics. For much else pylatexenc needs further packages.
_SETTABLE = re.compile("[ -\u0148\u014a-\u017f\u0391-\u03ceϑϕϖϱϵ\u2000-\u2152←-↙⇐-⇕∀-∞∠-∮∼≃≅≈≠-≥≪≫⊂-⊇⊥⋅⋯]")
_BREAK = r"\allowbreak{}"
_PIECE = re.compile(r"[^\W_]{1,12}(?![^\W_])[\W_]?|.{1,6}")


@cache
def _character(character: str) -> str:
    if character in _OWN:
        return _OWN[character]
    if unicodedata.category(character) in ("Cc", "Cf"):
        return ""
    spelled = unicode_to_latex(
        character,
        unknown_char_policy="ignore",
        unknown_char_warning=False,
        replacement_latex_protection="braces-after-macro",
    )
    if spelled and _SETTABLE.match(character):
        return spelled.replace(r"\mathscr", r"\mathcal")
    # Accents that LaTeX cannot stack, as in Vietnamese, are dropped one by one.
    parts = unicodedata.normalize("NFD", character)
    if len(parts) > 1 and _SETTABLE.match(parts[0]) and parts[0].isalpha():
        return _character(unicodedata.normalize("NFC", parts[:-1]))
    return rf"\mbox{{\scriptsize[U+{ord(character):04X}]}}{_BREAK}"


def _characters(text: str) -> str:
    # An empty group stops the ligatures of -- and ,, in T1 fonts.
    return re.sub(r"([-,])(?=\1)", r"\1{}", "".join(map(_character, text)))


def escape(text: object) -> str:
    """Return `text` as LaTeX that prints it literally, with places to break in words too long for a cell."""
    words = re.split(r"\s+", unicodedata.normalize("NFC", str(text)))
    pieces = (_PIECE.findall(word) if width(word) > LONG_WORD else [word] for word in words)
    return " ".join(_BREAK.join(map(_characters, word)) for word in pieces)


def number(text: str) -> str:
    """Return a formatted number as LaTeX, with true minus signs."""
    return _characters(with_minus(text))


def width(text: str) -> float:
    """Return an upper estimate of the width of `text` in Latin Modern, counted in digits."""
    return sum(map(_character_width, text))


@cache
def _character_width(character: str) -> float:
    return 9 if "[U+" in _character(character) else serif_width(character)


def math(tokens: Sequence[Token]) -> str:
    """Return `tokens` for math mode."""
    pieces = []
    for token in without_operator_spaces(tokens):
        if token.kind in ("sub", "sup"):
            pieces.append(("_" if token.kind == "sub" else "^") + f"{{{math(token.parts)}}}")
        elif token.kind == "space":
            pieces.append(r"\ ")
        elif token.kind in ("name", "word"):
            pieces.append(_BREAK.join(rf"\textrm{{{part}}}" for part in escape(token.text).split(_BREAK)))
        elif token.text == "~":
            pieces.append(r"\sim ")
        elif token.text.isascii() and (token.text.isalnum() or token.text in "+-=<>()[]|/,.;:!*"):
            pieces.append(token.text)
        else:
            spelled = _character(token.text)
            pieces.append(spelled if spelled.startswith(r"\ensuremath") else rf"\textrm{{{spelled}}}")
    return "".join(pieces)
