"""What the formula of a path model states: its equations, and the residuals that ``~~`` joins."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product

from copmodels.errors import FormulaError, InputError, UnsupportedError, suggest
from copmodels.formula import Formula, parse_formula, term_codes
from copmodels.formula.bars import is_random
from copmodels.formula.expressions import analyse, syntax
from copmodels.formula.grammar import GeneratedText
from copmodels.formula.limits import MAX_CHARACTERS
from copmodels.formula.state import State
from copmodels.formula.terms import Term
from copmodels.formula.tokens import spell, split, tokenise
from copmodels.numerics.products import Product

Links = Mapping[tuple[str, str], bool]
"""For each pair in a ``~~``, whether its correlation is free, rather than fixed at zero."""


def generated(text: str) -> Formula:
    """Read a formula in which no name is reserved, so that a variable may be called theta or df."""
    return parse_formula(GeneratedText(text), (), ())


def regressing(responses: Sequence[str], covariates: Sequence[str]) -> Formula:
    """Return the formula that gives all responses the same covariates."""
    return generated(f"{' + '.join(responses)} ~ {' + '.join(covariates) or 1}")


def without_links(text: str) -> tuple[str, Links]:
    """Return a formula's equations, and what its parts with ``~~`` say."""
    if "~~" not in text or (len(text) > MAX_CHARACTERS and not isinstance(text, GeneratedText)):
        return text, {}
    equations, links = [], {}
    for part in split(tokenise(text), "|"):
        sides = split(part, "~")
        if len(sides) != 3 or sides[1]:
            equations.append(spell(part))
            continue
        for left, right in product(split(sides[0], "+"), split(sides[2], "+")):
            *fixed, name = split(right, "*")
            if not left or not name or [spell(value) for value in fixed] not in ([], ["0"]):
                raise FormulaError(
                    f"Cannot read {spell(part).replace('~ ~', '~~')!r}.",
                    "Write m1 ~~ m2 to let two residuals correlate, or m1 ~~ 0*m2 to keep them apart.",
                )
            links[spell(left), spell(name)] = not fixed
    if not equations:
        raise FormulaError(f"{text!r} has no path.", "Give a response a regressor, as in 'y ~ x'.")
    return " | ".join(equations), links


def refuse_labels(text: str, error: InputError) -> None:
    """Explain an error about a missing column that stands where lavaan has a label, as in ``a*x``."""
    for name in re.findall(r"[~+]\s*(\w+)\s*\*", text[:MAX_CHARACTERS]):
        if f"no column {name!r}" in str(error):
            raise type(error)(
                f"{error} If {name!r} is a label, as in lavaan, leave it out: here * makes an interaction. "
                "Paths are named as in 'm:x', and paths() gives their products."
            ) from error


@dataclass(frozen=True, eq=False)
class Diagram:
    """The equations of a path model, and the part that each of their factors plays.

    Attributes
    ----------
    formula : Formula
    stated : mapping
        The `Links`, as they were written.
    covariates : tuple of str
        The factors that are conditioned on.
    products : mapping
        The factors that the data show to be products of others.
    observed : tuple of str
        The variables that stand as they are because the data favour that over their scores.
    undecided : tuple of str
        The mediators with thresholds of which neither the user nor the data say that their scores act.
    """

    formula: Formula
    stated: Links = field(default_factory=dict)
    covariates: tuple[str, ...] = ()
    products: Mapping[str, Product] = field(default_factory=dict)
    observed: tuple[str, ...] = ()
    undecided: tuple[str, ...] = ()

    @classmethod
    def of(cls, formula: Formula, links: Links | None = None) -> Diagram:
        """Return the diagram of a formula's responses, without the parts of any parameters."""
        for response in formula.responses:
            if "trials" in response.arguments:
                raise UnsupportedError(
                    f"{response.name!r} counts successes in trials(), which a path model does not allow for.",
                    "Use the share of successes as a variable, or cm.copreg with the same equations.",
                )
            if response.code != response.name or response.condition:
                raise UnsupportedError(
                    f"{response.name!r} is censored or selected, which a path model does not allow for."
                )
            for code in (code for term in term_codes(response.rhs) for code in term):
                if is_random(code) or analyse(code).head in ("s", "offset", "te"):
                    raise FormulaError(
                        f"A path model has no smooths, random effects or offsets, such as {code!r}.",
                        "Use the variable itself, with I(x**2) beside it for a curve.",
                    )
        return cls(generated(" | ".join(f"{r.code} ~ {r.rhs}" for r in formula.responses)), links or {})

    @cached_property
    def _spelling(self) -> dict[str, str]:
        """The first spelling of each factor, by the key that its spellings share."""
        found: dict[str, str] = {}
        for response in self.formula.responses:
            for code in (response.name, *(code for term in term_codes(response.rhs) for code in term)):
                found.setdefault(analyse(code).key, code)
        return found

    @cached_property
    def centred(self) -> dict[str, str]:
        """For each ``center(v)`` beside v itself, that v. They differ only in the zero of a product."""
        found = {}
        for code in (code for code in self._spelling.values() if analyse(code).head == "center"):
            match syntax(code):
                case ast.Call(_, [inner], []) if (key := analyse(ast.unparse(inner)).key) in self._spelling:
                    found[code] = self._spelling[key]
        return {code: v for code, v in found.items() if code not in (r.name for r in self.formula.responses)}

    def _spelled(self, code: str) -> str:
        if (key := analyse(code).key) not in self._spelling:
            raise FormulaError(
                f"Stated covariances join responses, but {code!r} is in no equation.",
                suggest(code, self.factors),
            )
        return self._spelling[key]

    @property
    def factors(self) -> list[str]:
        """Every response and regressor, in the order in which the formula first mentions them."""
        return list(dict.fromkeys(self.centred.get(code, code) for code in self._spelling.values()))

    @property
    def variables(self) -> list[str]:
        """The factors that have a margin."""
        return [code for code in self.factors if code not in (*self.covariates, *self.products)]

    @cached_property
    def sides(self) -> dict[str, list[Term]]:
        """The terms of each left side, which has none if it was written as ``x ~ 1``."""
        return {name: list(dict.fromkeys(map(self.uncentred, terms))) for name, terms in self.written.items()}

    @cached_property
    def written(self) -> dict[str, list[Term]]:
        """The same, with any `centred` factors."""
        return {
            self._spelled(r.name): [tuple(map(self._spelled, term)) for term in term_codes(r.rhs)]
            for r in self.formula.responses
        }

    def uncentred(self, codes: Sequence[str]) -> Term:
        """Return factors with each that is `centred` replaced by its variable."""
        return tuple(self.centred.get(code, code) for code in codes)

    @cached_property
    def links(self) -> Links:
        """The stated links, under the spellings of `factors`."""
        return {(self._spelled(a), self._spelled(b)): is_free for (a, b), is_free in self.stated.items()}

    @property
    def text(self) -> str:
        """The whole formula on one line."""
        links = (f"{a} ~~ {'' if is_free else '0*'}{b}" for (a, b), is_free in self.links.items())
        return " | ".join([self.formula.text, *links])

    def to_state(self) -> dict[str, object]:
        """Return the diagram as plain data."""
        roles = {"covariates": self.covariates, "observed": self.observed, "undecided": self.undecided}
        return {"diagram": self.text, "products": dict(self.products), **roles}

    @classmethod
    def from_state(cls, state: State) -> Diagram:
        """Undo `to_state`. Format 1 had neither covariates nor products."""
        text, links = without_links(GeneratedText(state["diagram"]))
        products = {code: Product(*saved) for code, saved in state.get("products", {}).items()}
        roles = {role: tuple(state.get(role, ())) for role in ("covariates", "observed", "undecided")}
        return cls(generated(text), links, products=products, **roles)
