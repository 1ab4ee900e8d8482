"""The grammar of a formula: parts, responses and the labels of parameters."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import chain, groupby
from types import MappingProxyType
from typing import NamedTuple

from copmodels.errors import FormulaError, suggest
from copmodels.formula.bars import without_bars
from copmodels.formula.environment import is_known_function
from copmodels.formula.expressions import Expression, analyse
from copmodels.formula.habits import with_advice
from copmodels.formula.limits import MAX_CHARACTERS, MAX_RESPONSES, quoted
from copmodels.formula.parts import as_call, split_parts
from copmodels.formula.responses import (
    Response,
    causal_order,
    read_responses,
    refuse_unseen_regressors,
    require_two_regimes,
    responses_in,
    selector_of,
)
from copmodels.formula.terms import RightSide, parse_right_side
from copmodels.formula.tokens import Tokens, normalise, spell, split


class GeneratedText(str):
    """Formula text that the package wrote, to which the limit on length does not apply."""


@dataclass(frozen=True)
class Vocabulary:
    """The names of the parameters that may head a part."""

    margin: tuple[str, ...]
    copula: tuple[str, ...]


class Part(NamedTuple):
    """The right side of one parameter. `owner` is the response whose margin has it; None for the copula."""

    parameter: str
    owner: str | None
    rhs: str


@dataclass(frozen=True, eq=False)
class Formula:
    """A parsed formula. Two are equal if their `text` is.

    Attributes
    ----------
    responses : tuple of Response
        In the order written.
    labelled : mapping
        The `Part` of each parameter that has one, by label: ``sigma(y1)``, ``theta``, ``theta(y1,y2)``.
    regressors : mapping
        For each response, the other responses that its right side or its parameters use.
    selectors : mapping
        For each response that has a condition, the response that this is on.
    order : tuple of int
        The responses' positions, each after its regressors and its selector.
    """

    responses: tuple[Response, ...]
    labelled: Mapping[str, Part]
    regressors: Mapping[str, tuple[str, ...]] = field(repr=False)
    selectors: Mapping[str, str] = field(repr=False)
    order: tuple[int, ...] = field(repr=False)
    vocabulary: Vocabulary = field(repr=False)

    @cached_property
    def parts(self) -> dict[str, str]:
        """The right side of each parameter that has one, by label."""
        return {label: part.rhs for label, part in self.labelled.items()}

    @cached_property
    def text(self) -> str:
        """The formula on one line, in normal spelling."""
        shared = groupby(self.responses, lambda response: response.rhs)
        sides = [(" + ".join(response.written for response in group), rhs) for rhs, group in shared]
        # Regimes that share their right side are written once.
        sides = [(re.sub(r"(switching\(.*\))\[0\] \+ \1\[1\]", r"\1", left), rhs) for left, rhs in sides]
        return " | ".join(f"{left} ~ {right}" for left, right in [*sides, *self.parts.items()])

    @cached_property
    def predictors(self) -> tuple[Expression, ...]:
        """The code that the right sides run."""
        return tuple(factor for side in self.sides for factor in side.expressions)

    @cached_property
    def expressions(self) -> tuple[Expression, ...]:
        """All the code that the formula runs."""
        left = (value for response in self.responses for value in response.expressions.values())
        conditions = (analyse(response.condition.code) for response in self.responses if response.condition)
        return (*left, *conditions, *self.predictors)

    @cached_property
    def lone_names(self) -> tuple[str, ...]:
        """The names that stand alone as a response, factor or smooth's variable, and so must be columns."""
        codes = [code for response in self.responses for code in response.arguments.values()]
        codes += [code for side in self.sides for code in side.variables]
        return tuple(name for code in dict.fromkeys(codes) if (name := analyse(code).column) is not None)

    @cached_property
    def sides(self) -> tuple[RightSide, ...]:
        """The distinct right sides."""
        texts = dict.fromkeys([*(response.rhs for response in self.responses), *self.parts.values()])
        return tuple(map(parse_right_side, texts))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Formula) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __str__(self) -> str:
        return self.text

    def __reduce__(self) -> tuple[object, ...]:
        return parse_formula, (GeneratedText(self.text), self.vocabulary.margin, self.vocabulary.copula)

    def replace(self, text: str) -> "Formula":
        """Return the formula with the given parts swapped in, as in ``"water ~ 1 | theta ~ 1"``.

        A bare ``theta`` also replaces the parts of single pairs, such as ``theta(y1,y2)``.
        """
        # In a model that was saved when (p | q) meant "or", it still does.
        is_old = isinstance(text, str) and without_bars(self.text) != self.text
        with with_advice(text := _checked(GeneratedText(text) if is_old else text)):
            given, labelled = _read_parts(text, self.vocabulary, self.responses)
        copula = self.vocabulary.copula
        sides = {old.name: new.rhs for new in given for old in _find(new.name, self.responses, also=copula)}
        responses = [
            replace(response, rhs=sides.get(response.name, response.rhs)) for response in self.responses
        ]
        kept = {
            label: part
            for label, part in self.labelled.items()
            if label in labelled or part.owner or part.parameter not in labelled
        }
        return _assemble(responses, kept | labelled, self.vocabulary)

    def without(self, parameters: Collection[str]) -> "Formula":
        """Return the formula without the parts of these parameters of the copula, or with these labels."""
        kept = {
            label: part
            for label, part in self.labelled.items()
            if part.owner or not (part.parameter in parameters or label in parameters)
        }
        return _assemble(self.responses, kept, self.vocabulary)

    def with_only(self, name: str, rhs: str) -> "Formula":
        """Return the formula of one response on a right side, with no other part."""
        response = replace(_find(name, self.responses)[0], rhs=rhs, condition=None)
        return _assemble([response], {}, self.vocabulary)

    def only(self, name: str) -> "Formula":
        """Return the formula of one response and the parameters of its margin."""
        response = replace(_find(normalise(name), self.responses)[0], condition=None)
        kept = {label: part for label, part in self.labelled.items() if part.owner == response.name}
        return _assemble([response], kept, self.vocabulary)


_Labelled = dict[str, Part]


def _lookup(code: str, responses: Iterable[Response]) -> list[Response]:
    """Return the response that `code` names, if any; or both regimes of one that switches."""
    try:
        key = analyse(code).key
    except FormulaError:
        return []
    return [r for r in responses if key in (analyse(r.name).key, analyse(r.stem).key)]


def _find(
    code: str, responses: Sequence[Response], where: str = "", also: Iterable[str] = ()
) -> list[Response]:
    if not (found := _lookup(code, responses)):
        names = [*(response.name for response in responses), *also]
        raise FormulaError(f"{quoted(code)}{where} is not a response of the model. {suggest(code, names)}")
    return found


def _of_copula(name: str, vocabulary: Vocabulary) -> str | None:
    """Return the copula's parameter that a name such as ``theta`` or ``theta[0]`` stands for, if any."""
    stem = re.sub(r"\[[01]\]$", "", name)
    return stem if stem in vocabulary.copula else None


def _pair_label(name: str, inside: Tokens, responses: Sequence[Response]) -> str:
    written = f"{name}({spell(inside)})"
    groups = [
        [r for code in split(group, ",") for r in _find(spell(code), responses, f" in {quoted(written)}")]
        for group in split(inside, ";")
    ]
    named = [response for group in groups for response in group]
    if len(groups) > 2 or len(groups[0]) != 2 or len(set(named)) < len(named):
        raise FormulaError(
            f"Cannot read {quoted(written)}: write {name} alone, {name}(y1,y2) for a pair, or "
            f"{name}(y2,y3;y1) for a pair given other responses."
        )
    return f"{name}({';'.join(','.join(r.name for r in responses if r in group) for group in groups)})"


def _labels(
    head: Tokens, vocabulary: Vocabulary, responses: Sequence[Response]
) -> list[tuple[str, str, str | None]]:
    """Return the label, name and owner of each parameter that `head` names: none, if it is a response."""
    name, inside = as_call(head)
    if inside is None:
        return [(name, stem, None)] if (stem := _of_copula(name, vocabulary)) else []
    is_pair = len(split(inside, ",")) > 1
    if name in vocabulary.copula and (is_pair or name not in vocabulary.margin):
        return [(_pair_label(name, inside, responses), name, None)]
    owner = _lookup(spell(inside), responses)
    # scale(y) is a parameter if y is a response, and otherwise patsy's transform.
    if name in vocabulary.margin and (owner or not is_known_function(name)):
        owners = _find(spell(inside), responses, f" in {quoted(spell(head))}")
        return [(f"{name}({owner.name})", name, owner.name) for owner in owners]
    if owner and not is_known_function(name):
        raise FormulaError(
            f"Unknown parameter {quoted(name)} in {quoted(spell(head))}. {suggest(name, vocabulary.margin)} "
            f"A function of a response is written I({spell(head)})."
        )
    return []


def _read_parts(
    text: str, vocabulary: Vocabulary, known: Sequence[Response] = ()
) -> tuple[list[Response], _Labelled]:
    parts = split_parts(text)
    # A label can be told from a response only once the responses are known, so it takes two passes.
    # Where the first cannot tell, as with scale(y), the head waits for the second.
    candidates = []
    for heads, rhs in parts:
        for head in heads:
            name, inside = as_call(head)
            if not _of_copula(name, vocabulary) and (
                inside is None or name not in vocabulary.margin or is_known_function(name)
            ):
                candidates += [(head, response) for response in read_responses(spell(head), rhs)]
            # Twice the limit, since each response's scale(y) is counted here.
            _check_count(len(candidates) // 2)
    every = known or [response for _, response in candidates]
    responses = [response for head, response in candidates if not _labels(head, vocabulary, every)]
    for j, response in enumerate(responses):
        if _lookup(response.name, responses[:j]):
            raise FormulaError(
                f"The response {quoted(response.name)} is given twice. Give it one right side."
            )
    labelled: _Labelled = {}
    for heads, rhs in parts:
        labels = [_labels(head, vocabulary, known or responses) for head in heads]
        for label, parameter, owner in chain.from_iterable(labels):
            if not all(labels) and not known:
                raise FormulaError(
                    f"The parameter {quoted(label)} shares a part with a response. Give it its own part, as "
                    f"in '| {label} ~ z'.{_column_hint(label)}"
                )
            if label in labelled:
                raise FormulaError(f"The part {quoted(label)} is given twice.{_column_hint(label)}")
            labelled[label] = Part(parameter, owner, rhs)
    return responses, labelled


def _column_hint(label: str) -> str:
    return f' A data column called {label} is written Q("{label}").' if label.isidentifier() else ""


def _refuse_copula_part(label: str, responses: int) -> None:
    raise FormulaError(
        f"The part {quoted(label)} belongs to the copula, which needs two or more responses, or one and "
        f"within=; the formula has {responses}.{_column_hint(label)}"
    )


def require_joined(formula: Formula) -> None:
    """Refuse a part of the copula in a formula of one response, whose rows are not in groups."""
    for label, part in formula.labelled.items():
        if part.owner is None and len(formula.responses) < 2:
            _refuse_copula_part(label, 1)


def _check_count(responses: int) -> None:
    if responses > MAX_RESPONSES:
        raise FormulaError(f"The formula has more responses than the limit of {MAX_RESPONSES}.")


def _assemble(responses: Sequence[Response], labelled: _Labelled, vocabulary: Vocabulary) -> Formula:
    _check_count(len(responses))
    for label, (_, owner, rhs) in labelled.items():
        if owner is None and not responses:
            _refuse_copula_part(label, 0)
        if owner is None and (used := responses_in([rhs], responses)):
            raise FormulaError(
                f"The copula's part {quoted(label)} uses the response {quoted(used[0])}. Dependence can vary "
                "only with covariates."
            )
    regressors = {
        r.name: responses_in(
            [r.rhs, *(part.rhs for part in labelled.values() if part.owner == r.name)], responses
        )
        for r in responses
    }
    require_two_regimes(responses)
    selectors = {r.name: selector_of(r, responses).name for r in responses if r.condition}
    refuse_unseen_regressors(responses, regressors, selectors)
    earlier = {
        name: (*used, selectors[name]) if name in selectors else used for name, used in regressors.items()
    }
    return Formula(
        tuple(responses),
        MappingProxyType(labelled),
        MappingProxyType(regressors),
        MappingProxyType(selectors),
        causal_order(earlier),
        vocabulary,
    )


def _checked(text: object) -> str:
    if not isinstance(text, str):
        raise FormulaError(f"A formula is text such as 'y1 + y2 ~ x', not {type(text).__name__}.")
    if len(text) > MAX_CHARACTERS and not isinstance(text, GeneratedText):
        raise FormulaError(f"The formula has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}.")
    # A saved formula has no bars left, unless they are from when they meant "or".
    return str(text) if isinstance(text, GeneratedText) else without_bars(str(text))


@lru_cache(maxsize=256)
def _parse(text: str, vocabulary: Vocabulary) -> Formula:
    with with_advice(text):
        parts = _read_parts(text, vocabulary)
    return _assemble(*parts, vocabulary)


def parse_formula(
    text: str, margin_parameters: Collection[str], copula_parameters: Collection[str]
) -> Formula:
    """Read a formula.

    Parameters
    ----------
    text : str
        Parts separated by ``|``, as in ``"y1 + y2 ~ x | sigma(y1) ~ z | theta ~ z"``.
    margin_parameters, copula_parameters : collection of str
        The names of the parameters that may head a part.

    Raises
    ------
    FormulaError
        If the text cannot be read, is past a limit, or makes the responses a cycle.
    """
    vocabulary = Vocabulary(tuple(sorted(margin_parameters)), tuple(sorted(copula_parameters)))
    return _parse(_checked(text), vocabulary)
