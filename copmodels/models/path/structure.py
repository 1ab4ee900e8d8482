"""The diagram that a formula describes, and the algebra between its paths and its correlations."""

from collections.abc import Callable
from functools import cached_property
from itertools import combinations

import numpy as np

from copmodels.errors import FormulaError, UnsupportedError
from copmodels.fitted.keys import CoefficientKey, Kind, Role, distinct
from copmodels.formula import Formula, Response, term_codes
from copmodels.formula.expressions import analyse
from copmodels.formula.responses import responses_in

Derived = Callable[[np.ndarray], np.ndarray]
"""Maps a batch of correlation matrices to a row of values for each."""


def _regressors(response: Response, formula: Formula) -> list[str]:
    """Return the code of each variable on a response's right side."""
    if response.code != response.name:
        raise UnsupportedError(f"{response.code!r} is censored, which a path model does not allow for.")
    keys, codes = {analyse(other.name).key for other in formula.responses}, []
    for code, *others in term_codes(response.rhs):
        if others:
            raise FormulaError(
                f"The interaction {':'.join([code, *others])!r} is not a variable, and a path joins two "
                "variables.",
                f"Remove it, or make it one with I({' * '.join([code, *others])}).",
            )
        if analyse(code).head in ("s", "offset"):
            raise FormulaError(
                f"A path model has no smooths or offsets, so it cannot take {code!r}.",
                "Use the variable itself: its margin already allows for a monotone curve.",
            )
        if analyse(code).key not in keys and (used := responses_in([code], formula.responses)):
            raise FormulaError(
                f"{code!r} is computed from the response {used[0]!r}, so it is no separate variable.",
                "Write each variable in the same way wherever it appears.",
            )
        codes.append(code)
    return codes


class Structure:
    """A recursive system of variables, numbered so that every path runs forwards.

    Attributes
    ----------
    names : list of str
        The variables, the exogenous ones first.
    written : list of int
        The variables in the order in which the formula first mentions them.
    parents : list of list of int
        The regressors of each variable.
    blocks : list of list of int
        The exogenous variables, then each group of responses with the same regressors. Residuals are
        correlated within a block only.
    responses : list of int
        The variables that have regressors, in the order of the formula.
    """

    def __init__(self, formula: Formula) -> None:
        spelling: dict[object, str] = {}
        sides: dict[str, list[str]] = {}
        for response in formula.responses:
            codes = [response.name, *_regressors(response, formula)]
            name, *regressors = (spelling.setdefault(analyse(code).key, code) for code in codes)
            sides[name] = list(dict.fromkeys(regressors))
        groups: dict[frozenset[str], list[str]] = {frozenset(): []}
        for name in spelling.values():
            groups.setdefault(frozenset(sides.get(name, ())), []).append(name)
        if len(groups) == 1:
            raise FormulaError(
                f"{formula.text!r} has no path.", "Give a response a regressor, as in 'y ~ x'."
            )
        self.names: list[str] = []
        self.blocks: list[list[int]] = []
        while groups:
            members = groups.pop(next(side for side in groups if side <= set(self.names)))
            self.blocks.append(list(range(len(self.names), len(self.names) + len(members))))
            self.names += members
        position = self.names.index
        self.written = list(map(position, spelling.values()))
        self.parents = [list(map(position, sides.get(name, ()))) for name in self.names]
        self.responses = [position(name) for name, regressors in sides.items() if regressors]
        self.size = len(self.names)

    @cached_property
    def paths(self) -> list[tuple[int, int]]:
        """The source and target of each arrow, in the order of the formula."""
        return [(source, target) for target in self.responses for source in self.parents[target]]

    @cached_property
    def links(self) -> list[tuple[int, int]]:
        """The pairs whose values, or residuals, are freely correlated."""
        return [pair for block in self.blocks for pair in combinations(block, 2)]

    @property
    def restrictions(self) -> int:
        """The number of pairs that neither a path nor a correlation joins."""
        return self.size * (self.size - 1) // 2 - len(self.paths) - len(self.links)

    @property
    def outcome(self) -> int:
        """The last response that is not a regressor of another."""
        return [v for v in self.responses if not any(v in regressors for regressors in self.parents)][-1]

    def predecessors(self) -> list[list[int]]:
        """Return each variable's parents and the earlier members of its block, which give the same model."""
        return [self.parents[v] + block[:i] for block in self.blocks for i, v in enumerate(block)]

    def reach(self, without: int | None = None) -> np.ndarray:
        """Tell, at (v, u), whether u is v or has a directed route to it that avoids `without`."""
        reached = np.eye(self.size, dtype=bool)
        for v, regressors in enumerate(self.parents):
            reached[v] = v != without and reached[[v, *regressors]].any(axis=0)
        return reached

    def decompose(self, correlation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the paths, at (target, source), and the residuals' covariances, for a batch of matrices."""
        paths, residual = np.zeros_like(correlation), np.zeros_like(correlation)
        for block in self.blocks:
            rows, regressors = np.array(block)[:, None], np.array(self.parents[block[0]], int)
            cross = correlation[:, regressors[:, None], block]
            slopes = np.linalg.solve(correlation[:, regressors[:, None], regressors], cross).swapaxes(1, 2)
            paths[:, rows, regressors], residual[:, rows, block] = (
                slopes,
                correlation[:, rows, block] - slopes @ cross,
            )
        return paths, residual

    def coefficients(self, correlation: np.ndarray) -> np.ndarray:
        """Return the values of `paths` and then the correlations of `links`, for a batch of matrices."""
        paths, residual = self.decompose(correlation)
        values = [paths[:, target, source] for source, target in self.paths]
        values += [residual[:, a, b] / np.sqrt(residual[:, a, a] * residual[:, b, b]) for a, b in self.links]
        return np.column_stack(values)

    def implied(self, coefficients: np.ndarray) -> np.ndarray:
        """Undo `coefficients` for one model. The matrix has NaN where a response's R² would pass one."""
        paths, linked, matrix = np.zeros((self.size,) * 2), np.eye(self.size), np.zeros((self.size,) * 2)
        for (source, target), value in zip(self.paths, coefficients):
            paths[target, source] = value
        for (a, b), value in zip(self.links, coefficients[len(self.paths) :]):
            linked[a, b] = linked[b, a] = value
        for block in self.blocks:
            these, before = slice(block[0], block[-1] + 1), slice(block[0])
            matrix[these, before] = paths[these, before] @ matrix[before, before]
            matrix[before, these] = matrix[these, before].T
            explained = matrix[these, before] @ paths[these, before].T
            spread = np.sqrt(1.0 - np.diag(explained))
            matrix[these, these] = explained + np.outer(spread, spread) * linked[these, these]
        return matrix

    @cached_property
    def keys(self) -> list[CoefficientKey]:
        """The keys of `coefficients`, which are named ``response:regressor`` and ``corr(a,b)``."""
        names, heading = self.names, distinct("corr", self.names, "correlations of pairs")
        paths = [(names[target], names[source]) for source, target in self.paths]
        pairs = [f"{names[a]},{names[b]}" for a, b in self.links]
        return [
            *(CoefficientKey(f"{y}:{x}", y, x, Role.LOCATION, Kind.SLOPE) for y, x in paths),
            *(CoefficientKey(f"corr({pair})", heading, pair, Role.DEPENDENCE, Kind.SLOPE) for pair in pairs),
        ]
