"""The responses of a formula, and which of them stand on the right side of which."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from copmodels.errors import FormulaError
from copmodels.formula.expressions import Expression, analyse, arguments, contains
from copmodels.formula.limits import quoted, quoted_list
from copmodels.formula.terms import parse_right_side
from copmodels.formula.tokens import QUOTE_HINT, normalise

REGIMES: tuple[int, ...] = (0, 1)


class Condition(NamedTuple):
    """Where a response is seen: where `code` is true or, in a `regime`, where it takes that of two values."""

    code: str
    regime: int | None = None


@dataclass(frozen=True)
class Response:
    """One response of a formula.

    Attributes
    ----------
    name : str
        patsy's spelling of the factor; for a censored response, of its first argument. That of a regime ends
        in ``[0]`` or ``[1]``.
    rhs : str
        Its right side.
    code : str
        What gives its values, with any ``censored()`` or ``interval()``.
    arguments : mapping
        The code of ``y`` and of any ``left`` and ``right``, or of ``lo`` and ``hi``; and of any ``entry``
        or ``trials``.
    condition : Condition or None
        From any ``selected()`` or ``switching()``.
    """

    name: str
    rhs: str
    code: str
    arguments: Mapping[str, str] = field(compare=False, repr=False)
    condition: Condition | None = None

    @property
    def regime(self) -> int | None:
        """Its regime, if it is one of the two that ``switching()`` makes of a response."""
        return None if self.condition is None else self.condition.regime

    @property
    def stem(self) -> str:
        """Its name without any regime."""
        return self.name if self.regime is None else self.name.removesuffix(f"[{self.regime}]")

    @property
    def written(self) -> str:
        """The left side in full."""
        if self.condition is None:
            return self.code
        inside = f"{self.code}, {self.condition.code}"
        return f"selected({inside})" if self.regime is None else f"switching({inside})[{self.regime}]"

    @cached_property
    def expressions(self) -> dict[str, Expression]:
        """The `arguments`, analysed."""
        return {role: analyse(code) for role, code in self.arguments.items()}

    @property
    def measured(self) -> list[Expression]:
        """The expressions that hold the response's values, as opposed to its masks, entry or trials."""
        return [self.expressions[role] for role in ("y", "lo", "hi") if role in self.arguments]


def read_responses(code: str, rhs: str) -> list[Response]:
    """Read one left side. It is one response, or with ``switching()`` one for each regime."""
    whole, regimes = code, REGIMES
    if found := re.fullmatch(r"(switching\(.*\))\[([01])\]", code):
        whole, regimes = found[1], (int(found[2]),)
    if not re.fullmatch(r"(selected|switching)\(.*\)", whole) or analyse(whole).head is None:
        return [_read_response(code, rhs)]
    call = analyse(whole)
    second = "condition" if call.head == "selected" else "regime"
    given = {role: normalise(text) for role, text in arguments(call, ("y", second)).items()}
    if analyse(given["y"]).head in ("selected", "switching"):
        raise FormulaError(
            f"{quoted(code)} has two conditions. A response takes one selected() or switching()."
        )
    inner = _read_response(given["y"], rhs)
    if call.head == "selected":
        return [replace(inner, condition=Condition(given[second]))]
    return [
        replace(inner, name=f"{inner.name}[{regime}]", condition=Condition(given[second], regime))
        for regime in regimes
    ]


def selector_of(response: Response, responses: Sequence[Response]) -> Response:
    """Return the response that another's condition is on."""
    assert response.condition is not None
    read = set(analyse(response.condition.code).names) - {"np"}
    found = [
        other
        for other in responses
        if other.stem != response.stem
        and (other.condition is None or other.condition.code != response.condition.code)
        and any(read & set(value.names) for value in other.measured)
    ]
    if not found:
        raise FormulaError(
            f"The condition of {quoted(response.written.removesuffix('[0]'))} reads no other response. Give "
            "what decides it an equation, as in 's ~ z | selected(y, s == 1) ~ x'. Rows that a covariate "
            "chooses need only subset=."
        )
    if len(found) > 1:
        raise FormulaError(
            f"The condition of {quoted(response.stem)} reads {quoted_list([other.stem for other in found])}. "
            "It may read one response: for two steps, write 's ~ z | selected(t, s == 1) ~ w | "
            "selected(y, t == 1) ~ x'."
        )
    return found[0]


def require_two_regimes(responses: Sequence[Response]) -> None:
    """Raise unless any ``switching()`` is of one response, in both regimes, beside what it switches on."""
    regimes = [response for response in responses if response.regime is not None]
    if not regimes:
        return
    if len({(r.code, r.condition and r.condition.code) for r in regimes}) > 1 or len(responses) > 3:
        raise FormulaError(
            "A switching model has two responses, as in 'd ~ z | switching(y, d) ~ x'. Fit each outcome in a "
            "model of its own, or let d be a regressor: 'd ~ z | y1 + y2 ~ x * d'."
        )
    if [r.regime for r in regimes] != [*REGIMES]:
        raise FormulaError(f"{quoted(regimes[0].stem)} needs regime [0], and then regime [1].")


def _read_response(code: str, rhs: str) -> Response:
    try:
        side = parse_right_side(code)
    except FormulaError as error:
        raise FormulaError(f"The response {quoted(code)} is not one column or call. {error}") from None
    if side.terms != ((code,),):
        joined = code.replace(" ", "")
        hint = f'A column called {joined} is written Q("{joined}").' if "(" not in code else QUOTE_HINT
        raise FormulaError(
            f"The response {quoted(code)} is not one column or call. Separate responses by '+', and put "
            f"arithmetic inside I(). {hint}"
        )
    call = analyse(code)
    if call.head == "censored":
        given = arguments(call, ("y",), ("left", "right", "entry"))
        if len(given) == 1:
            raise FormulaError(f"{quoted(code)} does not say which rows are censored: give left= or right=.")
    elif call.head == "interval":
        given = arguments(call, ("lo", "hi"), ("entry",))
    elif call.head == "trials":
        given = dict(zip(("y", "trials"), arguments(call, ("k", "n")).values()))
        successes, trials = (set(analyse(code).names) - {"np"} for code in given.values())
        if not trials or trials & successes:
            raise FormulaError(
                f"The trials of {quoted(code)} must be a column apart from the successes, since predictions "
                "need them. Add it to the data, as in data.assign(n=data.k + data.failures) or n=10."
            )
    else:
        given = {"y": code}
    return Response(given.get("y") or given["lo"], rhs, code, given)


def responses_in(sides: Iterable[str], responses: Sequence[Response]) -> tuple[str, ...]:
    """Return the names of the responses that any of the right sides uses."""
    factors = [factor for rhs in sides for factor in parse_right_side(rhs).expressions]
    read = {name for factor in factors for name in factor.names}
    bare = {value.column for response in responses for value in response.measured}

    def is_used(value: Expression) -> bool:
        names = set(value.names) - {"np"}
        if not names or not names <= read:
            return False
        # y gives log(y) away, but rf alone does not give I(adobe - rf) away.
        is_only_source = len(names) == 1 and not names <= bare
        return is_only_source or any(contains(factor, value) for factor in factors)

    return tuple(response.name for response in responses if any(map(is_used, response.measured)))


def causal_order(regressors: Mapping[str, tuple[str, ...]]) -> tuple[int, ...]:
    """Return the responses' positions, each after those it uses and otherwise as written."""
    for name, used in regressors.items():
        if name in used:
            raise FormulaError(
                f"The response {quoted(name)} stands on its own right side, which is a cycle. Give each "
                "response its own part, as in 'y1 ~ x | y2 ~ x + y1'; an earlier row's value is lag(y)."
            )
    position = {name: j for j, name in enumerate(regressors)}
    try:
        return tuple(position[name] for name in TopologicalSorter(regressors).static_order())
    except CycleError as error:
        route = " -> ".join(error.args[1])
        raise FormulaError(f"The responses form a cycle: {route}. Remove one of these regressors.") from None


def refuse_unseen_regressors(
    responses: Sequence[Response], regressors: Mapping[str, tuple[str, ...]], selectors: Mapping[str, str]
) -> None:
    """Refuse a regressor that a condition hides in rows where the response that uses it is seen."""
    own = {response.name: response.condition for response in responses}

    def conditions(name: str) -> list[Condition | None]:
        found = []
        while name in selectors and own[name] not in found:
            found.append(own[name])
            name = selectors[name]
        return found

    for name, used in regressors.items():
        for other in (other for other in used if other != name and own[other]):
            if own[other] not in conditions(name):
                raise FormulaError(
                    f"{quoted(other)} is a regressor of {quoted(name)}, but is seen only under its "
                    f"condition. Give {quoted(name)} the same condition, or remove the term."
                )
