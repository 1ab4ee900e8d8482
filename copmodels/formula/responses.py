"""The responses of a formula, and which of them stand on the right side of which."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

from copmodels.errors import FormulaError
from copmodels.formula.expressions import Expression, analyse, arguments, contains
from copmodels.formula.limits import quoted
from copmodels.formula.terms import parse_right_side
from copmodels.formula.tokens import QUOTE_HINT


@dataclass(frozen=True)
class Response:
    """One response of a formula.

    Attributes
    ----------
    name : str
        patsy's spelling of the factor; for a censored response, of its first argument.
    rhs : str
        Its right side.
    code : str
        The left side in full, with any ``censored()`` or ``interval()``.
    arguments : mapping
        The code of ``y`` and of any ``left`` and ``right``, or of ``lo`` and ``hi``.
    """

    name: str
    rhs: str
    code: str
    arguments: Mapping[str, str] = field(compare=False, repr=False)

    @cached_property
    def expressions(self) -> dict[str, Expression]:
        """The `arguments`, analysed."""
        return {role: analyse(code) for role, code in self.arguments.items()}

    @property
    def measured(self) -> list[Expression]:
        """The expressions that hold the response's values, as opposed to its censoring masks."""
        return [self.expressions[role] for role in ("y", "lo", "hi") if role in self.arguments]


def read_response(code: str, rhs: str) -> Response:
    """Read one left side."""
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
        given = arguments(call, ("y",), ("left", "right"))
        if len(given) == 1:
            raise FormulaError(f"{quoted(code)} does not say which rows are censored: give left= or right=.")
    elif call.head == "interval":
        given = arguments(call, ("lo", "hi"))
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
