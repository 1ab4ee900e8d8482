"""What the Python code of one factor reads and calls, found without running it."""

import ast
import inspect
import warnings
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType

from copmodels.errors import FormulaError
from copmodels.formula.limits import quoted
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
        The columns and constants that it reads.
    settings : frozenset of str
        Those of `names` given as knots, levels and the like, which never hold a value per row.
    functions : tuple of str
        The bare names that it calls.
    head : str or None
        The function's name, if the whole code is a call.
    multiplies : bool
        Whether it takes products or powers, which can overflow integers.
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
    multiplies: bool = False
    program: CodeType | None = None

    @property
    def column(self) -> str | None:
        """The name, if the code is nothing but a bare or quoted name."""
        return self.names[0] if self.program is None else None


def _call(function: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(function, ast.Load()), list(arguments), [])


def _callee(node: ast.AST) -> str | None:
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else None


class _Rewriter(ast.NodeTransformer):
    """Routes names and calls through `value` and `site`, and notes what it meets."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.settings: set[str] = set()
        self.functions: list[str] = []
        self.sites = 0

    def _read(self, name: str) -> ast.expr:
        self.names.append(name)
        return _call("value", ast.Constant(name))

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self._read(node.id)

    def visit_keyword(self, node: ast.keyword) -> ast.AST:
        if node.arg in _SETTING_KEYWORDS and isinstance(node.value, ast.Name):
            self.settings.add(node.value.id)
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        name = _callee(node)
        if name == "Q":
            if len(node.args) != 1 or node.keywords or not isinstance(node.args[0], ast.Constant):
                raise SyntaxError("Q() takes one name, in quotes")
            return self._read(str(node.args[0].value))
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
def analyse(code: str) -> Expression:
    """Read the code of one factor."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(code, mode="eval")
            if isinstance(tree.body, ast.Name):
                return _lone_name(code, code if code.isidentifier() else tree.body.id)
            nodes, head, rewriter = list(ast.walk(tree)), _callee(tree.body), _Rewriter()
            if any(isinstance(node, _REFUSED) for node in nodes):
                raise SyntaxError("lambdas, comprehensions and assignments are not allowed")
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
                any(isinstance(node, ast.Mult | ast.Pow) for node in nodes),
                compile(tree, "<formula>", "eval"),
            )
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        reason = error.msg if isinstance(error, SyntaxError) else "it is malformed or nested too deeply"
        raise FormulaError(f"Cannot read {quoted(code)}: {reason}. {QUOTE_HINT}") from error


def _syntax(code: str) -> ast.expr:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(code, mode="eval").body


def _source(code: str, node: ast.AST) -> str:
    return normalise(ast.get_source_segment(code, node) or "")


def contains(outer: Expression, inner: Expression) -> bool:
    """Return whether `inner` is `outer` or a piece of it."""
    if not set(inner.names) <= set(outer.names):
        return False
    if inner.column is not None:
        return True
    whole = _syntax(inner.code)
    pieces = (node for node in ast.walk(_syntax(outer.code)) if type(node) is type(whole))
    return any(ast.dump(piece) == ast.dump(whole) for piece in pieces)


def arguments(call: Expression, required: tuple[str, ...], optional: tuple[str, ...] = ()) -> dict[str, str]:
    """Return the code of each argument of a call such as ``s(x, k=5)``, by name, leaving out any None."""
    node = _syntax(call.code)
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
