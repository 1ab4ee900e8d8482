"""The standardised coordinates of designs with a factor of very many levels, or with random effects."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy import sparse

from copmodels.engine.levels import Effect, Levels, Loading, RandomLevels
from copmodels.engine.matrices import Entries, assembled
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
        self._effect = Effect(self.design.wide.code, equation.number, 0)
        self._scales = np.sqrt(self.design.counts.sum() / self.design.counts)
        self._within = np.linalg.inv(self.design.within_root)

    @cached_property
    def _places(self) -> np.ndarray:
        """Each level's named coefficient. That of the reference level is the intercept."""
        design = self.design
        own = np.arange(len(design.names))[design.terms[design.wide.code]]
        return own if design.reference is None else np.insert(own, design.reference, 0)

    @cached_property
    def _contrasted(self) -> np.ndarray:
        """The levels whose coefficients are differences from the reference level."""
        reference = self.design.reference
        return np.zeros(0, int) if reference is None else np.delete(np.arange(len(self._scales)), reference)

    @cached_property
    def root(self) -> sparse.csr_array:
        design, levels, rest = self.design, np.arange(len(self._scales)), self._contrasted
        return assembled(
            (len(design.names),) * 2,
            (1 / self._scales, levels, self._places),
            (1 / self._scales[rest], rest, 0),
            (design.level_means / self._scales[:, None], levels[:, None], design.others),
            (design.within_root, len(levels) + np.arange(len(design.others))[:, None], design.others),
        )

    def _level_entries(self, rows: np.ndarray, levels: np.ndarray, sign: float) -> list[Entries]:
        """Return the entries that give some levels' own intercepts, from the standardised coefficients."""
        others = len(self._scales) + np.arange(len(self._within))
        moves = -sign * self.design.level_means[levels] @ self._within
        return [(sign * self._scales[levels], rows, levels), (moves, rows[:, None], others)]

    @property
    def level_rows(self) -> sparse.csr_array:
        """The matrix that takes the standardised coefficients to each level's own intercept."""
        levels = np.arange(len(self._scales))
        return assembled((len(levels), len(self.design.names)), *self._level_entries(levels, levels, 1.0))

    @cached_property
    def transform(self) -> sparse.csr_array:
        design, levels, rest = self.design, np.arange(len(self._scales)), self._contrasted
        return assembled(
            (len(design.names),) * 2,
            *self._level_entries(self._places, levels, 1.0),
            *self._level_entries(self._places[rest], np.full(len(rest), design.reference or 0), -1.0),
            (self._within, design.others[:, None], len(levels) + np.arange(len(design.others))),
        )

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
