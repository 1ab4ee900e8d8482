"""Reading the notation of `Equations` into tokens that each renderer sets in its own way."""

import re
from dataclasses import dataclass

_NAME = r"`(?:[^`]|``)*`"
_TOKEN = re.compile(
    rf"(?P<name>{_NAME})"
    rf"|(?P<script>[_^](?:\{{(?:{_NAME}|[^{{}}`])*\}}|{_NAME}|\S))"
    r"|(?P<word>[A-Za-z]{2,})|(?P<variable>[A-Za-zα-ωϑϕϵ])|(?P<space>\s+)|(?P<symbol>.)"
)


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
    tokens = _tokenize(line.strip())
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


def _tokenize(source: str) -> list[Token]:
    tokens = []
    for match in _TOKEN.finditer(source):
        kind, text = str(match.lastgroup), match.group()
        if kind == "script":
            inner = text[2:-1] if text[1] == "{" else text[1:]
            tokens.append(Token("sub" if text[0] == "_" else "sup", parts=tuple(_tokenize(inner))))
        elif kind == "name":
            tokens.append(Token(kind, text[1:-1].replace("``", "`")))
        else:
            tokens.append(Token(kind, " " if kind == "space" else text))
    return tokens
