"""What the Python code of one factor reads and calls, found without running it."""

import ast
import inspect
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType

from copmodels.errors import FormulaError, ignoring
from copmodels.formula.lags import LAG_FUNCTIONS, Lag, Step, read_step
from copmodels.formula.limits import MAX_NESTED_LAGS, quoted
from copmodels.formula.operators import OPERATORS
from copmodels.formula.tokens import QUOTE_HINT, normalise

_REFUSED = (ast.Lambda, ast.comprehension, ast.NamedExpr, ast.Yield, ast.YieldFrom, ast.Await)
_SETTING_KEYWORDS = {"knots", "levels", "period", "bins", "labels"}


@dataclass(frozen=True)
class Expression:
    """The code of one factor.

    Attributes
    ----------
    code : str
        The code as the formula spells it.
    key : str
        Equal for codes that differ only in spelling, such as ``x`` and ``Q("x")``.
    names : tuple of str
        The columns and constants that it reads. An earlier row's value counts as a column, ``lag(x)``.
    settings : frozenset of str
        Those of `names` given as knots, levels and the like, which never hold a value per row.
    functions : tuple of str
        The functions that `program` looks up by name.
    head : str or None
        The function's name, if the whole code is a call.
    kinds, calls, attributes : frozenset of str
        As it is written: the classes of its syntax, the bare names that it calls, and the names after dots.
    lags : mapping
        The `Lag` behind each of `names` that is one.
    program : code or None
        None for a lone name. Reads each name as ``value(name)`` and each function as
        ``site(number, function)``, so that a column cannot hide a function of the same name and each
        call of a stateful transform keeps its own state.
    """

    code: str
    key: str
    names: tuple[str, ...]
    settings: frozenset[str] = frozenset()
    functions: tuple[str, ...] = ()
    head: str | None = None
    kinds: frozenset[str] = frozenset()
    calls: frozenset[str] = frozenset()
    attributes: frozenset[str] = frozenset()
    lags: Mapping[str, Lag] = field(default_factory=dict, compare=False)
    program: CodeType | None = None

    @property
    def column(self) -> str | None:
        """The name, if the code is nothing but a bare or quoted name."""
        return self.names[0] if self.program is None else None

    @property
    def multiplies(self) -> bool:
        """Whether it takes products or powers, which can overflow integers."""
        return not self.kinds.isdisjoint(("Mult", "Pow"))

    @property
    def calls_power(self) -> bool:
        """Whether it does so by a function."""
        return not (self.calls | self.attributes).isdisjoint(("pow", "power", "square", "multiply", "mul"))


def _call(function: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(function, ast.Load()), list(arguments), [])


def _callee(node: ast.AST) -> str | None:
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else None


class _Rewriter(ast.NodeTransformer):
    """Routes names, calls and operators through `value`, `site` and `operate`, and notes what it meets."""

    def __init__(self, code: str, with_lags: bool, legacy: bool) -> None:
        self._code, self._with_lags, self._legacy = code, with_lags and not legacy, legacy
        self._steps: tuple[Step, ...] = ()
        self.names: list[str] = []
        self.settings: set[str] = set()
        self.functions: list[str] = []
        self.lags: dict[str, Lag] = {}
        self.sites = 0

    def _as_typed(self, node: ast.Name) -> str:
        # Python respells names, which could turn one column's into another's.
        is_exact = self._legacy or self._code.isascii()
        return node.id if is_exact else ast.get_source_segment(self._code, node) or node.id

    def _read(self, name: str) -> ast.expr:
        if self._steps and name != "np":
            lag = Lag(name, self._steps)
            self.lags[name := lag.name] = lag
        self.names.append(name)
        return _call("value", ast.Constant(name))

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self._read(self._as_typed(node))

    def visit_keyword(self, node: ast.keyword) -> ast.AST:
        if node.arg in _SETTING_KEYWORDS and isinstance(node.value, ast.Name):
            self.settings.add(self._as_typed(node.value))
        return self.generic_visit(node)

    def _operation(self, node: ast.BinOp | ast.UnaryOp, operands: list[ast.expr]) -> ast.expr:
        kind = type(node.op).__name__
        return (
            _call("operate", ast.Constant(kind), *operands)
            if kind in OPERATORS and not self._legacy
            else node
        )

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        return self._operation(node, [node.left, node.right])

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        return self._operation(node, [node.operand])

    def _earlier(self, node: ast.expr, step: Step) -> ast.expr:
        """Return code that reads an earlier row of each of its columns."""
        if isinstance(step.k, str):
            self.names.append(step.k)
            self.settings.add(step.k)
        outer, self._steps = self._steps, (step, *self._steps)
        result = self.visit(deepcopy(node))
        self._steps = outer
        return result

    def visit_Call(self, node: ast.Call) -> ast.expr:
        name = _callee(node)
        if name == "Q":
            if len(node.args) != 1 or node.keywords or not isinstance(node.args[0], ast.Constant):
                raise SyntaxError("Q() takes one name, in quotes")
            return self._read(str(node.args[0].value))
        if self._with_lags and name in LAG_FUNCTIONS and (step := read_step(node, self._as_typed)):
            if len(self._steps) == MAX_NESTED_LAGS:
                raise SyntaxError(f"lag() and diff() nest at most {MAX_NESTED_LAGS} deep")
            before = self._earlier(node.args[0], step)
            if name == "lag":
                return before
            return _call("operate", ast.Constant("Change"), self.visit(node.args[0]), before)
        if name:
            self.functions.append(name)
            node.func = ast.Constant(name)
        self.generic_visit(node)
        self.sites += 1
        node.func = _call("site", ast.Constant(self.sites), node.func)
        return node


def _lone_name(code: str, name: str) -> Expression:
    return Expression(code, f"value({name!r})", (name,))


@lru_cache(maxsize=8192)
def analyse(code: str, with_lags: bool = True, legacy: bool = False) -> Expression:
    """Read the code of one factor.

    Without `with_lags`, ``lag`` and ``diff`` are ordinary functions. `legacy` code is plain Python.
    """
    try:
        with ignoring(SyntaxWarning, DeprecationWarning):
            tree = ast.parse(code, mode="eval")
            if isinstance(tree.body, ast.Name):
                return _lone_name(code, code if code.isidentifier() else tree.body.id)
            nodes, head, rewriter = (
                list(ast.walk(tree)),
                _callee(tree.body),
                _Rewriter(code, with_lags, legacy),
            )
            if any(isinstance(node, _REFUSED) for node in nodes):
                raise SyntaxError("lambdas, comprehensions and assignments are not allowed")
            calls = frozenset(filter(None, map(_callee, nodes)))
            tree = ast.fix_missing_locations(rewriter.visit(tree))
            if head == "Q":
                return _lone_name(code, rewriter.names[0])
            return Expression(
                code,
                ast.unparse(tree),
                tuple(dict.fromkeys(rewriter.names)),
                frozenset(rewriter.settings),
                tuple(dict.fromkeys(rewriter.functions)),
                head,
                frozenset(type(node).__name__ for node in nodes),
                calls,
                frozenset(node.attr for node in nodes if isinstance(node, ast.Attribute)),
                rewriter.lags,
                compile(tree, "<formula>", "eval"),
            )
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        reason = error.msg if isinstance(error, SyntaxError) else "it is malformed or nested too deeply"
        raise FormulaError(f"Cannot read {quoted(code)}: {reason}. {QUOTE_HINT}") from error


def syntax(code: str) -> ast.expr:
    """Return the tree of code that `analyse` has accepted."""
    with ignoring(SyntaxWarning, DeprecationWarning):
        return ast.parse(code, mode="eval").body


def _source(code: str, node: ast.AST) -> str:
    return normalise(ast.get_source_segment(code, node) or "")


def contains(outer: Expression, inner: Expression) -> bool:
    """Return whether `inner` is `outer` or a piece of it."""
    if not set(inner.names) <= set(outer.names):
        return False
    if inner.column is not None:
        return True
    whole = syntax(inner.code)
    pieces = (node for node in ast.walk(syntax(outer.code)) if type(node) is type(whole))
    return any(ast.dump(piece) == ast.dump(whole) for piece in pieces)


def arguments(call: Expression, required: tuple[str, ...], optional: tuple[str, ...] = ()) -> dict[str, str]:
    """Return the code of each argument of a call such as ``s(x, k=5)``, by name, leaving out any None."""
    node = syntax(call.code)
    assert isinstance(node, ast.Call)
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    signature = inspect.Signature(
        [inspect.Parameter(name, kind) for name in required]
        + [inspect.Parameter(name, kind, default=None) for name in optional]
    )
    try:
        bound = signature.bind(*node.args, **{str(keyword.arg): keyword.value for keyword in node.keywords})
    except TypeError as error:
        usage = ", ".join([*required, *(f"{name}=" for name in optional)])
        raise FormulaError(f"Cannot read {quoted(call.code)}: {error}. Write {call.head}({usage}).") from None
    codes = {name: _source(call.code, value) for name, value in bound.arguments.items()}
    return {name: code for name, code in codes.items() if code != "None" or name in required}
