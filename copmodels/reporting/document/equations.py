"""Reading the notation of `Equations` into tokens that each renderer sets in its own way."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

_NAME = r"`(?:[^`]|``)*`"
_TOKEN = re.compile(
    rf"(?P<name>{_NAME})"
    rf"|(?P<script>[_^](?:\{{(?:{_NAME}|[^{{}}`])*\}}|{_NAME}|\S))"
    r"|(?P<word>[A-Za-z]{2,})|(?P<variable>[A-Za-zα-ωϑϕϵ])|(?P<space>\s+)|(?P<symbol>.)"
)
_TAGS = {"variable": "var", "sub": "sub", "sup": "sup"}


@dataclass(frozen=True)
class Token:
    """A "name", "word", "variable", "space" or "symbol" with its text, or a "sub" or "sup" with its parts."""

    kind: str
    text: str = ""
    parts: tuple["Token", ...] = ()


@dataclass(frozen=True)
class Line:
    """The two sides of a relation. A line without one is all `right`."""

    left: list[Token]
    relation: str
    right: list[Token]


def parse(line: str) -> Line:
    """Split `line` at its first ``=`` or ``~`` that is between spaces and outside brackets."""
    tokens = tokenize(line.strip())
    depth = 0
    for position, token in enumerate(tokens[:-1]):
        if token.kind != "symbol":
            continue
        depth += (token.text in "([{") - (token.text in ")]}")
        spaced = tokens[position - 1].kind == tokens[position + 1].kind == "space"
        if token.text in "=~" and spaced and depth == 0:
            return Line(tokens[: position - 1], token.text, tokens[position + 2 :])
    return Line([], "", tokens)


def terms(tokens: list[Token]) -> list[list[Token]]:
    """Split at the spaces where a line best breaks: before a plus or minus sign, and after a comma."""
    pieces: list[list[Token]] = [[]]
    for before, token, after in zip([Token("space"), *tokens], tokens, [*tokens[1:], Token("space")]):
        signed = after.kind == "symbol" and after.text in "+-−"
        if token.kind == "space" and (signed or before == Token("symbol", ",")):
            pieces.append([])
        else:
            pieces[-1].append(token)
    return pieces


def without_operator_spaces(tokens: Sequence[Token]) -> list[Token]:
    """Drop the spaces beside operators and punctuation, which a typesetter of mathematics spaces itself."""
    return [
        token
        for before, token, after in zip([Token(""), *tokens], tokens, [*tokens[1:], Token("")])
        if token.kind != "space"
        or not any(t.kind == "symbol" and t.text in "+-−=<>~×·≤≥,;" for t in (before, after))
    ]


def tagged(tokens: Sequence[Token], escape: Callable[[str], str]) -> str:
    """Return `tokens` with HTML's tags for variables and scripts, and their text passed through `escape`."""
    pieces = []
    for token in tokens:
        text = "−" if token == Token("symbol", "-") else token.text
        inner = tagged(token.parts, escape) if token.parts else escape(text)
        tag = _TAGS.get(token.kind)
        pieces.append(f"<{tag}>{inner}</{tag}>" if tag else inner)
    return "".join(pieces)


def tokenize(source: str) -> list[Token]:
    """Return the tokens of a line, or of part of one."""
    tokens = []
    for match in _TOKEN.finditer(source):
        kind, text = str(match.lastgroup), match.group()
        if kind == "script":
            inner = text[2:-1] if text[1] == "{" else text[1:]
            tokens.append(Token("sub" if text[0] == "_" else "sup", parts=tuple(tokenize(inner))))
        elif kind == "name":
            tokens.append(Token(kind, text[1:-1].replace("``", "`")))
        else:
            tokens.append(Token(kind, " " if kind == "space" else text))
    return tokens
