"""Penalised smooth terms: ``s(x, k=10, by=None, cyclic=False, period=None)``."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from copmodels.errors import DataError, FormulaError
from copmodels.formula.factors import Scope
from copmodels.formula.habits import TENSORS
from copmodels.formula.limits import quoted
from copmodels.formula.program import require_finite
from copmodels.formula.splines import SplineBasis, distinct_positions
from copmodels.formula.terms import SmoothTerm

_DEFAULT_KNOTS = 10
_MAX_KNOTS = 500
# How often a smooth whose k was not given may halve the gaps between its knots: to 145, or 160 if cyclic.
_MOST_DOUBLINGS = 4
_BLOCK_ROWS = 16_384

Growth = Mapping[str, int]
"""By the code of their x, how often the smooths of an equation have halved the gaps between their knots."""


@dataclass(frozen=True, eq=False)
class Smooth:
    """One penalised curve of a design.

    Attributes
    ----------
    name : str
        ``s(x)``; ``s(x):g[a]`` for a level of a factor; ``s(x):z`` for a varying coefficient.
    columns : slice
        Its columns in the design matrix.
    penalty : ndarray
        The diagonal of its penalty, zero for the unpenalised columns, on the scale of X'X/n.
    variables : tuple of str
        The data columns that it reads, those of `x` first.
    x : str
        The code of the variable that it runs along.
    """

    name: str
    columns: slice
    penalty: np.ndarray
    variables: tuple[str, ...]
    x: str
    _block: "SmoothBlock" = field(repr=False)
    _level: int = field(repr=False)

    @property
    def can_grow(self) -> bool:
        """Whether it may have more knots: its k was not given, and neither the cap nor the data forbid it."""
        return self._block.can_grow

    def curve(self, points: int = 100) -> tuple[np.ndarray, np.ndarray]:
        """Return a grid over the range of x and the basis on it; ``basis @ params[columns]`` is the curve."""
        return self._block.curve(self._level, points)


def _settings(term: SmoothTerm, scope: Scope) -> tuple[int, bool, np.ndarray | None]:
    given = {name: scope.setting(code) for name, code in term.settings.items()}
    k, period = given.get("k", _DEFAULT_KNOTS), given.get("period")
    if not isinstance(k, int | np.integer) or not 3 <= k <= _MAX_KNOTS:
        advice = f" {TENSORS}" if np.ndim(k) else ""  # type: ignore[arg-type]
        raise FormulaError(f"k in {quoted(term.code)} must be a whole number from 3 to {_MAX_KNOTS}.{advice}")
    cyclic = given.get("cyclic", period is not None)
    if not isinstance(cyclic, bool | np.bool_) or (period is not None and not cyclic):
        raise FormulaError(f"cyclic in {quoted(term.code)} must be True or False, and True with a period.")
    if period is None:
        return int(k), bool(cyclic), None
    ends = period if isinstance(period, list | tuple) else (0, period)
    is_numeric = len(ends) == 2 and all(isinstance(end, int | float | np.number) for end in ends)
    if not is_numeric or not 0 < ends[1] - ends[0] < np.inf:
        raise FormulaError(f"period in {quoted(term.code)} must be a positive number or a pair (start, end).")
    return int(k), True, np.array(ends, dtype=float)


def _whole_step(x: np.ndarray) -> float:
    """Return the step in which whole numbers move, and 0 for any others."""
    if np.any(x % 1) or np.ptp(x) >= 2**53:
        return 0.0
    return float(np.gcd.reduce((x - x.min()).astype(np.int64)))


class SmoothBlock:
    """The columns of one ``s()`` term: one curve, or one for each level of its ``by``."""

    def __init__(
        self, term: SmoothTerm, scope: Scope, doublings: int, saved: SplineBasis | None = None
    ) -> None:
        self._x = scope.factor(term.x)
        self._x.require_numbers("the variable of a smooth", allow_time=True)
        self._by = scope.factor(term.by) if term.by else None
        self.factors = [self._x, self._by] if self._by else [self._x]
        self._levels = self._by.levels if self._by else None
        self._varies = self._by is not None and self._levels is None
        if self._by and self._varies:
            self._by.require_numbers("the by= of a smooth")
            require_finite(self._by.values, self._by.code)
        x = require_finite(self._x.values, term.x)
        k, cyclic, period = _settings(term, scope)
        self._range = x.min(), x.max()
        self._span = (np.ptp(x) if period is None else period[1] - period[0]) or 1.0
        if cyclic and period is None and not scope.context.legacy:
            self._span += _whole_step(x)  # December is next to January, not the same month.
        positions = require_finite(self._positions(x), term.code)
        if cyclic:
            positions = (positions % 1).round(10) % 1
        distinct = distinct_positions(positions)
        if len(distinct) < 3:
            raise DataError(
                f"{quoted(term.code)} needs at least 3 distinct values, but has {len(distinct)}. Use "
                f"{quoted(term.x)} as a plain term."
            )
        is_free = "k" not in term.settings and not scope.context.legacy
        if is_free:
            # Every knot stays, so that a smooth is nested in any that has grown further.
            k = k * 2**doublings if cyclic else (k - 1) * 2**doublings + 1
        self.can_grow = is_free and doublings < _MOST_DOUBLINGS and k < len(distinct)
        self.basis = saved or SplineBasis.learn(positions, distinct, k, cyclic)
        # A varying coefficient keeps its constant, which is unpenalised.
        self._penalty = np.append([0.0] if self._varies else [], self.basis.penalty)
        self._count = len(self._levels) if self._levels else 1
        self.width = self._count * len(self._penalty)
        self._means: np.ndarray | None = None

    def _positions(self, x: np.ndarray) -> np.ndarray:
        return (x - self._range[0]) / self._span

    def _uncentred(self, x: np.ndarray) -> np.ndarray:
        basis = self.basis(self._positions(x))
        return np.column_stack([np.ones(len(x)), basis]) if self._varies else basis

    def fill(self, out: np.ndarray, values: Mapping[str, np.ndarray]) -> None:
        """Write the columns into `out`. The first call, on the training rows, learns their means."""
        x, size = values[self._x.code], len(self._penalty)
        by = values[self._by.code] if self._by else None
        curves = [out[:, level * size : (level + 1) * size] for level in range(self._count)]
        weights: list[Any] = [by == level if self._levels else by for level in range(self._count)]
        for start in range(0, len(x), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            basis = self._uncentred(x[block])
            for curve, weight in zip(curves, weights):
                curve[block] = basis if weight is None else basis * weight[block, None]
        if self._means is None:
            counts = [len(x) if weight is None else max(np.count_nonzero(weight), 1) for weight in weights]
            totals = np.array([curve.sum(axis=0) / count for curve, count in zip(curves, counts)])
            self._means = np.zeros_like(totals) if self._varies else totals
        for curve, weight, means in zip(curves, weights, self._means):
            np.subtract(curve, means, out=curve, where=weight[:, None] if self._levels else True)

    def curve(self, level: int, points: int) -> tuple[np.ndarray, np.ndarray]:
        """Return a grid of x, and one curve's basis on it."""
        assert self._means is not None
        grid = np.linspace(*self._range, points)
        basis = self._uncentred(grid) - self._means[level]
        if self._x.time == "dates":
            grid = (grid * 86_400_000).round().astype(np.int64).astype("datetime64[ms]")
        return grid, basis

    def smooths(self, start: int) -> list[Smooth]:
        """Describe the curves, given where the block starts in the design."""
        name, size = f"s({self._x.code})", len(self._penalty)
        if self._by is None:
            scales = {name: 1.0}
        elif self._levels is None:
            scales = {f"{name}:{self._by.code}": float(np.mean(self._by.values**2))}
        else:
            shares = np.bincount(self._by.values, minlength=self._count) / len(self._by.values)
            scales = {f"{name}:{self._by.code}[{level}]": share for level, share in zip(self._levels, shares)}
        variables = tuple(dict.fromkeys(name for factor in self.factors for name in factor.variables))
        return [
            Smooth(
                label,
                slice(start + level * size, start + (level + 1) * size),
                scale * self._penalty,
                variables,
                self._x.code,
                self,
                level,
            )
            for level, (label, scale) in enumerate(scales.items())
        ]
