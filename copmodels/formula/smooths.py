"""Smooth terms: ``s(x, k=10, by=None, cyclic=False, period=None)`` and ``te(x, z, k=5, by=None)``."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from copmodels.errors import DataError, FormulaError
from copmodels.formula.factors import Scope
from copmodels.formula.habits import TENSORS
from copmodels.formula.limits import quoted
from copmodels.formula.program import require_finite
from copmodels.formula.splines import SplineBasis, distinct_positions
from copmodels.formula.state import State
from copmodels.formula.terms import SmoothTerm

_DEFAULT_KNOTS = 10
_MAX_KNOTS = 500
# How often a smooth whose k was not given may halve the gaps between its knots: to 145, or 160 if cyclic.
_MOST_DOUBLINGS = 4
# The same for each side of a surface, which may grow to 17 knots.
_DEFAULT_SIDE_KNOTS, _MAX_SIDE_KNOTS, _MOST_SIDE_DOUBLINGS = 5, 44, 2
_BLOCK_ROWS = 16_384

Growth = Mapping[str, int]
"""By each variable's code, how often an equation's smooths have halved the gaps between their knots."""


@dataclass(frozen=True, eq=False)
class Smooth:
    """One penalised curve or surface of a design.

    Attributes
    ----------
    name : str
        ``s(x)``; ``s(x):g[a]`` for a level of a factor; ``s(x):z`` for a varying coefficient.
    columns : slice
        Its columns in the design matrix.
    roughness : ndarray, shape (axes, columns)
        The diagonal of its penalty along each axis, zero for the unpenalised columns, on the scale of X'X/n.
    variables : tuple of str
        The data columns that it reads, those of `axes` first.
    axes : tuple of str
        The code of each variable that it runs along.
    """

    name: str
    columns: slice
    roughness: np.ndarray
    variables: tuple[str, ...]
    axes: tuple[str, ...]
    _block: "SmoothBlock" = field(repr=False)
    _level: int = field(repr=False)

    @property
    def penalty(self) -> np.ndarray:
        """Its roughness along all axes together."""
        return self.roughness.sum(axis=0)

    def size_along(self, axis: str) -> int:
        """Return how many columns describe its shape along one variable."""
        return len(self.penalty) if len(self.axes) == 1 else len(set(self.roughness[self.axes.index(axis)]))

    @property
    def growing(self) -> tuple[str, ...]:
        """The axes that may have more knots: k was not given, and neither the cap nor the data forbid it."""
        return self._block.growing

    @property
    def can_grow(self) -> bool:
        """Whether any may."""
        return bool(self.growing)

    def curve(self, points: int = 100) -> tuple[np.ndarray, ...]:
        """Return a grid along each axis, and the basis at their combinations, of which the last varies first.

        ``basis @ params[columns]`` is the curve or surface.
        """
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


def _side_knots(term: SmoothTerm, scope: Scope) -> list[int]:
    k = scope.setting(term.settings["k"]) if "k" in term.settings else _DEFAULT_SIDE_KNOTS
    both = list(k) if isinstance(k, list | tuple | np.ndarray) else [k, k]
    if len(both) != 2 or not all(isinstance(k, int | np.integer) and 3 <= k <= _MAX_SIDE_KNOTS for k in both):
        raise FormulaError(
            f"k in {quoted(term.code)} must be a whole number from 3 to {_MAX_SIDE_KNOTS}, or a list of two."
        )
    return np.array(both).tolist()


def _whole_step(x: np.ndarray) -> float:
    """Return the step in which whole numbers move, and 0 for any others."""
    if np.any(x % 1) or np.ptp(x) >= 2**53:
        return 0.0
    return float(np.gcd.reduce((x - x.min()).astype(np.int64)))


class _Axis:
    """One variable of a smooth, and the splines along it."""

    def __init__(
        self, term: SmoothTerm, number: int, scope: Scope, growth: Growth, saved: State | None
    ) -> None:
        self.factor = scope.factor(code := term.axes[number])
        self.factor.require_numbers("the variable of a smooth", allow_time=True)
        x, is_side = require_finite(self.factor.values, code), len(term.axes) > 1
        k, cyclic, period = (
            (_side_knots(term, scope)[number], False, None) if is_side else _settings(term, scope)
        )
        self._range = x.min(), x.max()
        self._span = (np.ptp(x) if period is None else period[1] - period[0]) or 1.0
        if cyclic and period is None and not scope.context.legacy:
            self._span += _whole_step(x)  # December is next to January, not the same month.
        positions = require_finite(self._positions(x), term.code)
        if cyclic:
            positions = (positions % 1).round(10) % 1
        distinct = distinct_positions(positions)
        if len(distinct) < 3:
            remedy = (
                f"Give {quoted(code)} as the by= of s()" if is_side else f"Use {quoted(code)} as a plain term"
            )
            raise DataError(
                f"{quoted(term.code)} needs at least 3 distinct values, but has {len(distinct)}. {remedy}."
            )
        is_free, doublings = "k" not in term.settings and not scope.context.legacy, growth.get(code, 0)
        most = _MOST_SIDE_DOUBLINGS if is_side else _MOST_DOUBLINGS
        if is_free:
            # Every knot stays, so that a smooth is nested in any that has grown further.
            k = k * 2**doublings if cyclic else (k - 1) * 2 ** min(doublings, most) + 1
        self.can_grow = is_free and doublings < most and k < len(distinct)
        if saved is not None:
            self.basis = SplineBasis(**saved)
        else:
            self.basis = (
                SplineBasis.learn_side(distinct, k)
                if is_side
                else SplineBasis.learn(positions, distinct, k, cyclic)
            )

    def _positions(self, x: np.ndarray) -> np.ndarray:
        return (x - self._range[0]) / self._span

    def columns(self, x: np.ndarray) -> np.ndarray:
        """Return the splines at some values, after a column of ones."""
        return np.column_stack([np.ones(len(x)), self.basis(self._positions(x))])

    def grid(self, points: int) -> tuple[np.ndarray, np.ndarray]:
        """Return even values over its range: as numbers, and as the data hold them."""
        grid = np.linspace(*self._range, points)
        if self.factor.time != "dates":
            return grid, grid
        return grid, (grid * 86_400_000).round().astype(np.int64).astype("datetime64[ms]")


class SmoothBlock:
    """The columns of one ``s()`` or ``te()`` term: one smooth, or one for each level of its ``by``."""

    def __init__(self, term: SmoothTerm, scope: Scope, growth: Growth, saved: State | None = None) -> None:
        known = [None] * len(term.axes) if saved is None else saved.get("sides", [saved])
        self._axes = [_Axis(term, number, scope, growth, state) for number, state in enumerate(known)]
        self._by = scope.factor(term.by) if term.by else None
        self.factors = [axis.factor for axis in self._axes] + ([self._by] if self._by else [])
        self._levels = self._by.levels if self._by else None
        self._varies = self._by is not None and self._levels is None
        if self._by and self._varies:
            self._by.require_numbers("the by= of a smooth")
            require_finite(self._by.values, self._by.code)
        self.growing = tuple(axis.factor.code for axis in self._axes if axis.can_grow)
        # A varying coefficient keeps its constant, which is unpenalised.
        sides = np.meshgrid(*(np.append(0.0, axis.basis.penalty) for axis in self._axes), indexing="ij")
        self._roughness = np.reshape(sides, (len(sides), -1))[:, 1 - self._varies :]
        self._count, self._size = len(self._levels) if self._levels else 1, self._roughness.shape[1]
        self.width = self._count * self._size
        self._means: np.ndarray | None = None

    def to_state(self) -> dict[str, object]:
        """Return the splines that it learned."""
        sides = [asdict(axis.basis) for axis in self._axes]
        return sides[0] if len(sides) == 1 else {"sides": sides}

    def _uncentred(self, values: Sequence[np.ndarray]) -> np.ndarray:
        basis, *others = (axis.columns(x) for axis, x in zip(self._axes, values))
        for other in others:
            basis = (basis[:, :, None] * other[:, None]).reshape(len(basis), -1)
        return basis[:, 1 - self._varies :]

    def fill(self, out: np.ndarray, values: Mapping[str, np.ndarray]) -> None:
        """Write the columns into `out`. The first call, on the training rows, learns their means."""
        along, size = [values[axis.factor.code] for axis in self._axes], self._size
        by = values[self._by.code] if self._by else None
        curves = [out[:, level * size : (level + 1) * size] for level in range(self._count)]
        weights: list[Any] = [by == level if self._levels else by for level in range(self._count)]
        for start in range(0, len(out), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            basis = self._uncentred([x[block] for x in along])
            for curve, weight in zip(curves, weights):
                curve[block] = basis if weight is None else basis * weight[block, None]
        if self._means is None:
            counts = [len(out) if weight is None else max(np.count_nonzero(weight), 1) for weight in weights]
            totals = np.array([curve.sum(axis=0) / count for curve, count in zip(curves, counts)])
            self._means = np.zeros_like(totals) if self._varies else totals
        for curve, weight, means in zip(curves, weights, self._means):
            np.subtract(curve, means, out=curve, where=weight[:, None] if self._levels else True)

    def curve(self, level: int, points: int) -> tuple[np.ndarray, ...]:
        """Return a grid along each axis, and one level's basis on them."""
        assert self._means is not None
        numbers, grids = zip(*(axis.grid(points) for axis in self._axes))
        places = [values.ravel() for values in np.meshgrid(*numbers, indexing="ij")]
        return *grids, self._uncentred(places) - self._means[level]

    def smooths(self, start: int) -> list[Smooth]:
        """Describe the curves, given where the block starts in the design."""
        axes = tuple(axis.factor.code for axis in self._axes)
        name, size = f"{'s' if len(axes) == 1 else 'te'}({', '.join(axes)})", self._size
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
                scale * self._roughness,
                variables,
                axes,
                self,
                level,
            )
            for level, (label, scale) in enumerate(scales.items())
        ]
