"""A design with a factor of so many levels that its columns are not written out."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np
import patsy
from patsy.contrasts import _get_level, _name_levels

from copmodels.errors import DataError, UnsupportedError
from copmodels.formula.design import Design
from copmodels.formula.factors import Factor, Scope
from copmodels.formula.limits import MAX_COLUMNS, MAX_LEVELS, quoted, rows
from copmodels.formula.rank import refuse_collinear, triangular_root
from copmodels.formula.smooths import Growth
from copmodels.formula.source import DataLike
from copmodels.formula.state import State
from copmodels.formula.terms import RightSide

# A factor is held as its levels from this many of them, if its columns would have this many values in all.
FEWEST_LEVELS, FEWEST_VALUES = 40, 1_000_000
# The most values of the matrix that are written out when something asks for it.
MOST_VALUES = 100_000_000
# A column with less than this share of its length within levels is constant in each.
WITHIN_TOLERANCE = 1e-11


def _reference(factor: Factor) -> int | None:
    """Return the position of a factor's reference level, if it has the contrast of treatments."""
    if factor.contrast is None or factor.contrast is patsy.Treatment:
        return 0
    try:
        reference = factor.contrast.reference if type(factor.contrast) is patsy.Treatment else np.nan  # type: ignore[attr-defined]
        return 0 if reference is None else _get_level(factor.levels, reference)
    except patsy.PatsyError:
        return None


def _main_factors(side: RightSide, scope: Scope) -> list[Factor]:
    return [f for term in side.terms if len(term) == 1 and (f := scope.factor(term[0])).levels is not None]


def wide_factor(side: RightSide, scope: Scope) -> Factor | None:
    """Return the factor with most levels, if it has enough of them and stands only as a main effect."""
    mains = _main_factors(side, scope)
    factor = max(mains, key=lambda factor: factor.width, default=None)
    if factor is None or factor.width < FEWEST_LEVELS or factor.width * scope.n < FEWEST_VALUES:
        return None
    others = [code for term in side.terms if term != (factor.code,) for code in term]
    others += [smooth.by for smooth in side.smooths if smooth.by]
    is_alone = all(
        scope.factor(code).levels is None or scope.factor(code).variables != factor.variables
        for code in others
    )
    # A level for every row is left to the limit on columns, which refuses it at once.
    is_filled = (
        factor.width <= min(MAX_LEVELS, scope.n - 1)
        and np.bincount(factor.values, minlength=factor.width).all()
    )
    is_plain = (side.intercept or factor is mains[0]) and _reference(factor) is not None
    return factor if is_alone and is_filled and is_plain else None


class WideDesign(Design):
    """A `Design` that holds one factor as each row's level.

    Attributes
    ----------
    wide : Factor
    narrow : Design
        That of an intercept and all the other terms.
    others : ndarray
        Where those other terms' columns lie among `names`.
    reference : int or None
        The level that the intercept stands for, if there is one.
    level_means : ndarray, shape (levels, others)
    within_root : ndarray
        The `root` of the other columns, less their levels' means.
    """

    @np.errstate(all="ignore")
    def __init__(
        self,
        side: RightSide,
        scope: Scope,
        wide: Factor,
        *,
        label: str,
        growth: Growth,
        saved: State | None = None,
    ) -> None:
        where, levels = f" in the part for {quoted(label)}", wide.levels or []
        rest = replace(side, intercept=True, terms=tuple(term for term in side.terms if term != (wide.code,)))
        self.narrow = narrow = Design(rest, scope, intercept=True, label=label, growth=growth, saved=saved)
        self.side, self.wide, self._scope, self._factors = (
            side,
            wide,
            scope,
            {wide.code: wide, **narrow._factors},
        )
        self.offset, self.has_intercept, self.is_constant, self.random = (
            narrow.offset,
            side.intercept,
            False,
            (),
        )
        self.variables = tuple(dict.fromkeys([*wide.variables, *narrow.variables]))
        self.reference = _reference(wide) if side.intercept else None
        self.counts = np.bincount(wide.values)
        self._name_columns(levels)
        if len(self.names) - sum(len(smooth.penalty) for smooth in self.smooths) > scope.n:
            raise DataError(
                f"There are more coefficients than rows{where}: {len(self.names):,}, {wide.width:,} of them "
                f"for {quoted(wide.code)}, against {rows(scope.n)}. Remove terms or merge levels."
            )
        others = narrow.matrix[:, 1:]
        totals = [np.bincount(wide.values, column) for column in others.T]
        self.level_means = np.reshape(totals, (-1, wide.width)).T / self.counts[:, None]
        self.within_root = self._within_root(where) if saved is None else saved["within_root"]

    def _name_columns(self, levels: list) -> None:
        narrow, wide, mains = self.narrow, self.wide, _main_factors(self.side, self._scope)
        own = _name_levels(
            "T." * self.has_intercept, [v for j, v in enumerate(levels) if j != self.reference]
        )
        # As in patsy, main effects of factors come first, in the order written.
        before = 1 + sum(factor.width - 1 for factor in mains[: mains.index(wide)])
        first = 1 - self.has_intercept
        self.names = [
            *narrow.names[first:before],
            *(wide.code + name for name in own),
            *narrow.names[before:],
        ]

        def moved(span: slice) -> slice:
            by = len(own) * (span.start >= before) - first
            return slice(span.start + by, span.stop + by)

        terms = {name: moved(span) for name, span in narrow.terms.items() if span.start >= first}
        terms[wide.code] = slice(before - first, before - first + len(own))
        self.terms = dict(sorted(terms.items(), key=lambda term: term[1].start))
        self.smooths = tuple(replace(smooth, columns=moved(smooth.columns)) for smooth in narrow.smooths)
        self.others = np.array([moved(slice(j, j + 1)).start for j in range(1, len(narrow.names))], int)
        self.references = dict(narrow.references)
        if self.reference is not None:
            self.references = {wide.code: str(levels[self.reference])} | self.references

    def within(self, matrix: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Return the other columns of a matrix of `narrow`, less the means of the rows' levels."""
        return matrix[:, 1:] - self.level_means.T[:, codes].T

    def _within_root(self, where: str) -> np.ndarray:
        narrow, penalty = self.narrow, np.zeros(len(self.narrow.names))
        for smooth in narrow.smooths:
            penalty[smooth.columns] = smooth.penalty
        within = self.within(narrow.matrix, self.wide.values)
        root = triangular_root(within, len(within) * penalty[1:]) / np.sqrt(len(within))
        for j in np.flatnonzero(
            root.diagonal() <= WITHIN_TOLERANCE * np.linalg.norm(narrow.root, axis=0)[1:]
        )[:1]:
            is_between = np.linalg.norm(root[:, j]) <= WITHIN_TOLERANCE * np.linalg.norm(
                narrow.root[:, j + 1]
            )
            raise DataError(
                f"The column {quoted(narrow.names[j + 1])}{where} is collinear with {quoted(self.wide.code)}"
                + (": it is constant within each level." if is_between else " and the columns before it."),
                "Remove one of these terms, or give the levels random effects with re().",
            )
        refuse_collinear(root, narrow.names[1:], where)
        return root

    def levels_on(self, frame: DataLike) -> tuple[np.ndarray, np.ndarray]:
        """Return the level of each new row, and which rows have one."""
        columns, complete = self._scope.complete_rows(frame, self.wide.variables)
        codes = np.zeros(len(complete), np.intp)
        codes[complete] = self.wide.on(columns, int(complete.sum()))
        return codes, complete

    def _written_out(self, narrow: np.ndarray, codes: np.ndarray) -> np.ndarray:
        if len(codes) * len(self.names) > MOST_VALUES and len(self.names) > MAX_COLUMNS:
            raise UnsupportedError(
                f"This needs a column for each of the {self.wide.width:,} levels of {quoted(self.wide.code)}."
            )
        matrix, own = (
            np.zeros((len(codes), len(self.names)), order="F"),
            np.flatnonzero(codes != self.reference),
        )
        matrix[:, self.others], matrix[:, : self.has_intercept] = narrow[:, 1:], 1.0
        after = 0 if self.reference is None else codes[own] > self.reference
        matrix[own, self.terms[self.wide.code].start + codes[own] - after] = 1.0
        return matrix

    @cached_property
    def matrix(self) -> np.ndarray:  # type: ignore[override]
        """The whole matrix, for the few things that need it."""
        return self._written_out(self.narrow.matrix, self.wide.values)

    def columns_of(self, span: slice) -> np.ndarray:
        return self.narrow.matrix[:, 1 + np.searchsorted(self.others, np.arange(span.start, span.stop))]

    def build(self, frame: DataLike) -> tuple[np.ndarray, np.ndarray | None]:
        (narrow, offset), (codes, complete) = self.narrow.build(frame), self.levels_on(frame)
        return np.where(
            (complete & ~np.isnan(narrow[:, 0]))[:, None], self._written_out(narrow, codes), np.nan
        ), offset

    def to_state(self) -> dict[str, object]:
        return self.narrow.to_state() | {"wide": self.wide.code, "within_root": self.within_root}
