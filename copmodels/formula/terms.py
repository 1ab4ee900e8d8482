"""Expanding a right side into its terms.

patsy parses the text. Its own evaluator recurses once per term and expands products without a
bound, so the term algebra is done here, by patsy's rules.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import chain, product

from patsy import PatsyError
from patsy.infix_parser import ParseNode
from patsy.parse_formula import parse_formula as parse_tree

from copmodels.errors import FormulaError
from copmodels.formula.bars import USAGE, is_random, read_random
from copmodels.formula.expressions import Expression, analyse, arguments, syntax
from copmodels.formula.habits import FIXED_COEFFICIENTS, TENSORS
from copmodels.formula.limits import MAX_COLUMNS, quoted
from copmodels.formula.tokens import QUOTE_HINT, masked, spell, split, tokenise, unmasked

Term = tuple[str, ...]

_MAX_PRODUCTS = 100 * MAX_COLUMNS


@dataclass(frozen=True)
class SmoothTerm:
    """A call of ``s()`` or ``te()``: its code, and the code of its arguments."""

    code: str
    axes: tuple[str, ...]
    by: str | None
    settings: dict[str, str]


@dataclass(frozen=True)
class RandomTerm:
    """Random `effects` for each combination of the `groups`."""

    name: str
    groups: Term
    effects: "RightSide"

    @property
    def factors(self) -> list[str]:
        """The code that makes each of the groups a factor, whatever it holds."""
        return [code if analyse(code).head == "C" else f"C({code})" for code in self.groups]


@dataclass(frozen=True)
class RightSide:
    """A right side, sorted into plain terms, smooths, random effects and the codes inside ``offset()``.

    `squared` holds the factors that it multiplies by themselves, and `unremoved` the terms that it subtracts
    though they are absent. The algebra of terms ignores both, and the number in ``0*x``, of which
    `has_multiplier` tells.
    """

    text: str
    intercept: bool
    terms: tuple[Term, ...]
    smooths: tuple[SmoothTerm, ...]
    offsets: tuple[str, ...]
    every_term: tuple[Term, ...]
    squared: tuple[str, ...]
    unremoved: tuple[str, ...]
    has_multiplier: bool
    random: tuple[RandomTerm, ...]

    @property
    def is_empty(self) -> bool:
        """Whether it has nothing but any intercept."""
        return not (self.every_term or self.random)

    @property
    def variables(self) -> list[str]:
        """The code of its terms' factors, its smooths' axes, and its random effects' groups and slopes."""
        random = [(*term.groups, *term.effects.factors) for term in self.random]
        return list(chain(*self.terms, *(smooth.axes for smooth in self.smooths), *random))

    @property
    def factors(self) -> tuple[str, ...]:
        """The code of everything that has a value in each row, but for the groups of random effects."""
        inside = [code for s in self.smooths for code in (*s.axes, s.by) if code]
        inside += [code for term in self.random for code in term.effects.factors]
        return tuple(dict.fromkeys(chain(*self.terms, inside, self.offsets)))

    @cached_property
    def expressions(self) -> tuple[Expression, ...]:
        """Every piece of code that building the design runs."""
        settings = [code for smooth in self.smooths for code in smooth.settings.values()]
        groups = [code for term in self.random for code in term.groups]
        return tuple(map(analyse, dict.fromkeys(chain(self.factors, settings, groups))))


@dataclass
class _Sum:
    """Terms in order of appearance. `intercept` is None until a 0 or a 1 decides it."""

    terms: dict[frozenset[str], Term] = field(default_factory=dict)
    intercept: bool | None = None

    def add(self, terms: Iterable[Term]) -> "_Sum":
        for term in terms:
            self.terms.setdefault(frozenset(term), tuple(dict.fromkeys(term)))
            if len(self.terms) > MAX_COLUMNS:
                raise _too_many_terms()
        return self

    def interactable(self) -> list[Term]:
        if self.intercept:
            raise PatsyError("the intercept cannot interact with anything; a reciprocal is written I(1 / x)")
        return list(self.terms.values())


@dataclass
class _Ignored:
    """What the text says, and its terms do not show."""

    squared: list[str] = field(default_factory=list)
    unremoved: list[str] = field(default_factory=list)
    has_multiplier: bool = False


def _too_many_terms() -> FormulaError:
    return FormulaError(f"A right side expands past the limit of {MAX_COLUMNS:,} design columns.")


def _interact(left: list[Term], right: list[Term]) -> Iterable[Term]:
    if len(left) * len(right) > _MAX_PRODUCTS:
        raise _too_many_terms()
    return (first + second for first, second in product(left, right))


def _expand_sum(node: ParseNode, ignored: _Ignored) -> _Sum:
    steps = []
    while node.type in ("+", "-") and len(node.args) == 2:
        steps.append((node.type == "+", node.args[1]))
        node = node.args[0]
    total = _expand(node, ignored)
    for adds, operand in reversed(steps):
        other = _expand(operand, ignored)
        if operand.type == "ZERO":
            total.intercept = not adds
        elif other.intercept:
            total.intercept = adds
        if adds:
            total.add(other.terms.values())
        else:
            if other.terms and total.terms.keys().isdisjoint(other.terms):
                ignored.unremoved.append(":".join(next(iter(other.terms.values()))))
            for key in other.terms:
                total.terms.pop(key, None)
    return total


def _expand_power(base: list[Term], exponent: ParseNode, ignored: _Ignored) -> _Sum:
    digits = exponent.token.extra if exponent.type in ("ONE", "NUMBER") else ""
    if not digits.isdecimal() or int(digits) < 1:
        raise PatsyError("'**' takes a positive whole number; a power of a column is written I(x**2)")
    if len(base) == 1 and int(digits) > 1:
        ignored.squared += base[0]
    total = _Sum().add(base)
    for _ in range(1, min(int(digits), len(base))):
        total.add(_interact(base, total.interactable()))
    return total


def _is_number(node: ParseNode) -> bool:
    return _is_number(node.args[0]) if len(node.args) == 1 else node.type in ("ZERO", "ONE", "NUMBER")


def _expand(node: ParseNode, ignored: _Ignored) -> _Sum:
    if node.type == "PYTHON_EXPR":
        return _Sum().add([(unmasked(node.token.extra),)])
    if node.type in ("ZERO", "ONE"):
        return _Sum(intercept=node.type == "ONE")
    if node.type == "NUMBER":
        raise PatsyError("numbers other than 0 and 1 belong inside I(), as in I(x / 100)")
    if node.type == "~":
        raise PatsyError("a part has only one '~'")
    if len(node.args) == 1:
        if node.type == "+":
            return _expand(node.args[0], ignored)
        if node.args[0].type not in ("ZERO", "ONE"):
            raise PatsyError("a leading minus applies only to 0 or 1; a negated column is written I(-x)")
        return _Sum(intercept=node.args[0].type == "ZERO")
    if node.type in ("+", "-"):
        return _expand_sum(node, ignored)
    if node.type != "**" and any(map(_is_number, node.args)):
        # Saved models may hold the numbers that patsy passes over, 0 and -1, so the review refuses those.
        ignored.has_multiplier = True
        if node.type == "*" and any(operand.type in ("ONE", "NUMBER") for operand in node.args):
            raise FormulaError(FIXED_COEFFICIENTS)
    left = _expand(node.args[0], ignored).interactable()
    if node.type == "**":
        return _expand_power(left, node.args[1], ignored)
    right = _expand(node.args[1], ignored).interactable()
    # (a + b):(a + b) is a way to write all pairs, but in a:(a + b) the square was meant.
    if min(len(left), len(right)) == 1:
        ignored.squared += sorted(set(chain(*left)) & set(chain(*right)))
    if node.type == "/":
        return _Sum().add(left).add(_interact([tuple(chain(*left))], right))
    return _Sum().add(left + right if node.type == "*" else []).add(_interact(left, right))


def _random_terms(code: str) -> list[RandomTerm]:
    """Read a call of ``re()``, which has a term for each that its grouping expands to."""
    grouping, effects = read_random(code)
    groups, side = parse_right_side(grouping), parse_right_side(f"0 + {effects}")
    is_plain = all(not one.random and one.terms == one.every_term for one in (groups, side))
    if not (is_plain and groups.terms and (side.terms or side.intercept)):
        raise FormulaError(f"Cannot read {quoted(code)}. {USAGE}")
    written = "" if side.is_empty else f", {effects}"
    return [RandomTerm(f"re({':'.join(term)}{written})", term, side) for term in groups.terms]


def _is_special(call: Expression) -> bool:
    # Around patsy's own bases, te() is patsy's.
    return call.head in ("s", "offset") or (call.head == "te" and call.calls.isdisjoint(("bs", "cc", "cr")))


def _smooth_term(call: Expression) -> SmoothTerm:
    if call.head == "s":
        given = arguments(call, ("x",), ("k", "by", "cyclic", "period"))
        return SmoothTerm(call.code, (given.pop("x"),), given.pop("by", None), given)
    given = arguments(call, ("x", "z"), ("k", "by"))
    if len(syntax(call.code).args) > 2 or given["x"] == given["z"]:  # type: ignore[attr-defined]
        raise FormulaError(f"Cannot read {quoted(call.code)}. {TENSORS}")
    return SmoothTerm(call.code, (given.pop("x"), given.pop("z")), given.pop("by", None), given)


@lru_cache(maxsize=1024)
def parse_right_side(rhs: str) -> RightSide:
    """Read a right side."""
    tokens = tokenise(rhs)
    text = spell(tokens)
    if len(split(tokens, "^")) > 1:
        raise FormulaError(f"'^' in {quoted(text)} is not a power. Write I(x**2), or (a + b)**2 to interact.")
    if len(split(tokens, "~")) > 1:
        raise FormulaError(f"The right side {quoted(text)} has a '~' of its own.")
    ignored = _Ignored()
    try:
        total = _expand(parse_tree(f"~ {masked(text)}").args[0], ignored)
    except PatsyError as error:
        raise FormulaError(f"Cannot read {quoted(text)}: {unmasked(error.message)}. {QUOTE_HINT}") from None
    except FormulaError:
        raise
    except Exception as error:  # Deep nesting, or tokens that no longer read once respaced.
        raise FormulaError(f"Cannot read {quoted(text)}: it is malformed or nested too deeply.") from error
    terms, smooths, offsets, random = [], [], [], []
    for term in (term for term in total.terms.values() if any(map(is_random, term))):
        if len(term) > 1:
            raise FormulaError(f"re() cannot be part of the interaction {quoted(':'.join(term))}. {USAGE}")
        random += _random_terms(term[0])
    fixed = tuple(term for term in total.terms.values() if not is_random(term[0]))
    for term in fixed:
        special = list(filter(_is_special, map(analyse, term)))
        if not special:
            terms.append(term)
        elif len(term) > 1:
            raise FormulaError(
                f"{quoted(special[0].code)} cannot be part of the interaction {quoted(':'.join(term))}. "
                "A smooth that varies with g is written s(x, by=g)."
            )
        elif special[0].head == "offset":
            offsets.append(arguments(special[0], ("x",))["x"])
        else:
            smooths.append(_smooth_term(special[0]))
    return RightSide(
        text,
        total.intercept is not False,
        tuple(terms),
        tuple(smooths),
        tuple(offsets),
        fixed,
        tuple(ignored.squared),
        tuple(ignored.unremoved),
        ignored.has_multiplier,
        tuple({term.name: term for term in random}.values()),
    )


def term_codes(rhs: str) -> tuple[Term, ...]:
    """Return the names of the factors of each term but the intercept, smooths and the like included."""
    side = parse_right_side(rhs)
    return (*side.every_term, *((term.name,) for term in side.random))
