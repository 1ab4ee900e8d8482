"""Splitting a formula's text into its parts and their heads."""

from copmodels.errors import FormulaError
from copmodels.formula.limits import quoted
from copmodels.formula.terms import parse_right_side
from copmodels.formula.tokens import Tokens, spell, split, tokenise


def as_call(head: Tokens) -> tuple[str, Tokens | None]:
    """Return the name and the inside of ``name(inside)``; of anything else, its text and None."""
    is_call = len(head) > 2 and head[0][1].isidentifier() and head[1][1] == "("
    if is_call and len(split(head, ")")) == 2 and not split(head, ")")[1]:
        return head[0][1], head[2:-1]
    return spell(head), None


def split_parts(text: str) -> list[tuple[list[Tokens], str]]:
    """Return the heads and the right side of each part."""
    parts = []
    for number, part in enumerate(split(tokenise(text), "|"), start=1):
        sides = split(part, "~")
        if not part:
            raise FormulaError(
                f"Part {number} of {quoted(text)} is empty. Write it as 'y ~ x', or remove it."
            )
        if len(sides) != 2:
            raise FormulaError(
                f"The part {quoted(spell(part))} has {'no' if len(sides) == 1 else 'more than one'} '~'. "
                "Each part reads 'y ~ x' or 'theta ~ x', and '|' separates parts."
                + (
                    " Fixed effects are written + C(g), and random ones + (1 | g)."
                    if len(sides) == 1 and number > 1
                    else ""
                )
            )
        heads = split(sides[0], "+")
        if not all(heads):
            raise FormulaError(
                f"The part {quoted(spell(part))} lacks a response or parameter before its '~'."
            )
        if not sides[1]:
            raise FormulaError(
                f"The part {quoted(spell(part))} has an empty right side. Write 1 for a constant."
            )
        parts.append((heads, parse_right_side(spell(sides[1])).text))
    return parts
