"""Equations as the parts that Word's own mathematics (OMML) is made of."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from copmodels.reporting.document import equations
from copmodels.reporting.document.blocks import Equations
from copmodels.reporting.document.equations import Token

# Word would break a long line itself, but LibreOffice lets it run off the page.
_LONGEST_LINE = 64
_SYMBOLS = {"-": "−", "~": "∼"}


@dataclass
class Atom:
    """A run of text, which is `literal` unless it is set as mathematics, with its scripts."""

    text: str
    literal: bool
    sub: list["Atom"] = field(default_factory=list)
    sup: list["Atom"] = field(default_factory=list)


def lines(block: Equations) -> list[list[list[Atom]]]:
    """Return each equation as the lines that it is broken into."""
    return [list(map(_atoms, _broken(equations.tokenize(source.strip())))) for source in block.lines]


def _broken(tokens: list[Token]) -> list[list[Token]]:
    """Break a line between its terms, and within any name that is longer than a line."""
    rows: list[list[Token]] = []
    for term in equations.terms(tokens):
        if rows and _length(rows[-1] + term) <= _LONGEST_LINE:
            rows[-1] += [Token("space", " "), *term]
            continue
        rows.append([])
        for token in term:
            first, *others = textwrap.wrap(token.text, _LONGEST_LINE, drop_whitespace=False) or [""]
            rows[-1].append(replace(token, text=first))
            rows += [[replace(token, text=part)] for part in others]
    return rows


def _length(tokens: Sequence[Token]) -> int:
    return sum(len(token.text) + _length(token.parts) for token in tokens)


def _atoms(tokens: Sequence[Token]) -> list[Atom]:
    atoms: list[Atom] = []
    for token in equations.without_operator_spaces(tokens):
        if token.kind in ("sub", "sup"):
            atoms = atoms or [Atom("", literal=True)]
            (atoms[-1].sub if token.kind == "sub" else atoms[-1].sup).extend(_atoms(token.parts))
        elif token.kind in ("variable", "symbol"):
            # A number is one run, or its digits would be spaced apart.
            if atoms and _is_number(atoms[-1]) and token.text in "0123456789.":
                atoms[-1].text += token.text
            else:
                atoms.append(Atom(_SYMBOLS.get(token.text, token.text), literal=False))
        else:
            atoms.append(Atom(token.text, literal=True))
    return atoms


def _is_number(atom: Atom) -> bool:
    return not (atom.literal or atom.sub or atom.sup) and atom.text[0].isdigit()
