"""The standardised coordinates of designs with a factor of very many levels, or with random effects."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy import sparse

from copmodels.engine.levels import Effect, Levels, Loading, RandomLevels
from copmodels.engine.terms import Dense, Term
from copmodels.fitted.bases import Basis, penalty_of
from copmodels.fitted.equations import Equation
from copmodels.formula import DataLike
from copmodels.formula.wide import WideDesign


class WideBasis(Basis):
    """Each level's indicator, scaled; and then the other columns, less their levels' means and orthogonal."""

    design: WideDesign

    def __init__(self, equation: Equation) -> None:
        super().__init__(equation.design)
        self._effect = Effect(
            ":".join(self.design.wide.variables) + f" ({self.design.wide.width})", equation.number, 0
        )
        self._scales = np.sqrt(self.design.counts.sum() / self.design.counts)
        self._within = np.linalg.inv(self.design.within_root)

    @cached_property
    def _by_level(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        """What takes the named coefficients to each level's intercept and the others, and back."""
        design, count = self.design, self.design.wide.width
        places = np.arange(len(design.names))[design.terms[design.wide.code]]
        places = places if design.reference is None else np.insert(places, design.reference, 0)
        size, named = len(design.names), np.r_[places, design.others]
        order = sparse.csr_array((np.ones(size), (np.arange(size), named)))
        if design.reference is None:
            return order, order.T
        rest = np.delete(np.arange(count), design.reference)
        base = sparse.csr_array(
            (np.ones(count - 1), (rest, np.full(count - 1, design.reference))), (size, size)
        )
        return order + base @ order, order.T - order.T @ base

    @cached_property
    def root(self) -> sparse.csr_array:
        design = self.design
        blocks = [
            [
                sparse.diags_array(1 / self._scales),
                sparse.csr_array(design.level_means / self._scales[:, None]),
            ],
            [None, sparse.csr_array(design.within_root)],
        ]
        return sparse.block_array(blocks, format="csr") @ self._by_level[0]

    @cached_property
    def _to_levels(self) -> sparse.csr_array:
        blocks = [
            [sparse.diags_array(self._scales), sparse.csr_array(-self.design.level_means @ self._within)],
            [None, sparse.csr_array(self._within)],
        ]
        return sparse.block_array(blocks, format="csr")

    @property
    def level_rows(self) -> sparse.csr_array:
        """The matrix that takes the standardised coefficients to each level's own intercept."""
        return self._to_levels[: len(self._scales)]

    @cached_property
    def transform(self) -> sparse.csr_array:
        return sparse.csr_array(self._by_level[1] @ self._to_levels)

    @property
    def removed(self) -> np.ndarray:
        return np.zeros(len(self.design.names))

    @cached_property
    def means(self) -> np.ndarray:
        return np.r_[1 / self._scales, np.zeros(len(self._within))] @ self.root

    @cached_property
    def terms(self) -> list[Term]:
        return self._terms(
            self.design.narrow.matrix, self.design.wide.values, self._scales[self.design.wide.values]
        )

    def _terms(self, narrow: np.ndarray, codes: np.ndarray, values: np.ndarray) -> list[Term]:
        smooths = self.design.narrow.smooths
        penalties = tuple(
            penalty_of(s, self._within[s.columns.start - 1 : s.columns.stop - 1]) for s in smooths
        )
        others = (self._within.T @ self.design.within(narrow, codes).T).T
        return [Levels(self._effect, codes, values, len(self._scales)), Dense(others, penalties)]

    def on_new(self, frame: DataLike) -> tuple[list[Term], np.ndarray | None]:
        (narrow, offset), (codes, complete) = self.design.narrow.build(frame), self.design.levels_on(frame)
        return self._terms(narrow, codes, np.where(complete, self._scales[codes], np.nan)), offset


class RandomBasis(Basis):
    """A `plain` basis, and then for each ``re()`` its effects, on orthogonal columns, and their loadings."""

    def __init__(self, plain: Basis, equation: Equation) -> None:
        super().__init__(plain.design)
        self.plain, self._random = plain, equation.random

    def _joined(self, plain: np.ndarray, which: str) -> sparse.csr_array:
        blocks = [sparse.csr_array(plain)]
        for key in self._random:
            blocks.append(sparse.kron(getattr(key.block.design, which), sparse.eye_array(key.block.count)))
            blocks.append(sparse.eye_array(len(key.pairs)))
        return sparse.csr_array(sparse.block_diag(blocks))

    @cached_property
    def root(self) -> sparse.csr_array:
        return self._joined(self.plain.root, "root")

    @cached_property
    def transform(self) -> sparse.csr_array:
        return self._joined(self.plain.transform, "transform")

    @cached_property
    def removed(self) -> np.ndarray:
        return np.pad(self.plain.removed, (0, self.root.shape[0] - len(self.plain.removed)))

    def _random_terms(self, rows: list[tuple[np.ndarray, np.ndarray]]) -> list[Term]:
        """Return the terms of the effects, given each block's levels and standardised columns."""
        terms: list[Term] = []
        for key, (codes, columns) in zip(self._random, rows):
            is_new, values = codes >= key.block.count, dict(zip(key.effects, np.ascontiguousarray(columns.T)))
            known = np.where(is_new, 0, codes)
            terms += [
                RandomLevels(effect, known, values[effect] * ~is_new, key.block.count) for effect in values
            ]
            terms += [
                Loading(effect, source, len(codes), values[effect] * is_new if is_new.any() else None)
                for effect, source in key.pairs
            ]
        return terms

    @cached_property
    def terms(self) -> list[Term]:
        rows = [(key.block.codes, key.block.design.basis) for key in self._random]
        return [*self.plain.terms, *self._random_terms(rows)]

    def terms_on(self, matrix: np.ndarray) -> list[Term]:
        return self.plain.terms_on(matrix)

    def on_new(self, frame: DataLike) -> tuple[list[Term], np.ndarray | None]:
        (terms, offset), rows = self.plain.on_new(frame), []
        for key in self._random:
            codes, columns = key.block.build(frame)
            rows.append((codes, columns @ key.block.design.transform))
        return [*terms, *self._random_terms(rows)], offset
