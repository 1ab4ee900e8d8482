"""A stage's objective with the effects of its leading grouping taken out, level by level.

Fixed effects are maximised out, which leaves the Schur complement of their diagonal for a Hessian. Random
ones are integrated out by adaptive Gauss-Hermite quadrature (Liu and Pierce 1994), with the derivatives of
Louis (1982). The nodes follow each level's mode as the coefficients move, which keeps those derivatives
accurate however large the level. Maximising is the same with one node and no prior.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from copmodels.engine.by_row import ByRow, Derivatives
from copmodels.engine.layout import Layout, placed_terms
from copmodels.engine.levels import Levels, Loading
from copmodels.engine.objective import Evaluation, Objective
from copmodels.engine.predictor import laid_out
from copmodels.numerics.branches import quiet
from copmodels.numerics.hermite import NormalRule, gauss_hermite

# Rows times nodes in a run of levels, and the most levels of minor groupings that it may meet.
RUN_VALUES, RUN_COLUMNS = 40_000, 200
# A level's mode is found once a step gains less than this. No step moves a row by more units than this.
MODE_GAIN, LONGEST_STEP, MOST_STEPS = 1e-4, 3.0, 60
# A fixed effect with less information than this is on its way to a limit, and is left where it is.
NO_INFORMATION = 1e-10


class Eliminated(NamedTuple):
    """What a run of levels contributes, by the kept coefficients at `columns`, with minor effects centred.

    Attributes
    ----------
    scores : ndarray, shape (levels, columns)
    effects : ndarray, shape (levels, effects)
    moves : ndarray, shape (levels, effects, columns)
        The derivatives of the effects.
    spread : ndarray, shape (levels, effects, effects)
        Their covariance, given the kept coefficients.
    """

    columns: np.ndarray
    value: float
    hessian: np.ndarray
    scores: np.ndarray
    effects: np.ndarray
    moves: np.ndarray
    spread: np.ndarray

    def scores_by(self, columns: np.ndarray) -> np.ndarray:
        """Return the scores by some kept coefficients, which must be among its own."""
        order = np.argsort(self.columns)
        return self.scores[:, order[np.searchsorted(self.columns[order], columns)]]


def _inverse_root(precision: np.ndarray, least: float) -> np.ndarray:
    """Return the symmetric inverse roots of small matrices, with any negative curvature reflected."""
    if precision.shape[-1] == 1:
        return np.maximum(np.abs(precision), least) ** -0.5
    values, vectors = np.linalg.eigh(np.nan_to_num(precision, posinf=1e100, neginf=1e100))
    return (vectors * np.maximum(np.abs(values), least)[:, None] ** -0.5) @ vectors.swapaxes(1, 2)


def _flat(array: np.ndarray) -> np.ndarray:
    return array.reshape(int(np.prod(array.shape[:-1])), array.shape[-1])


class _Run:
    """Some consecutive `levels` of the leading grouping, and their `rows` in order of level."""

    def __init__(self, objective: Objective, layout: Layout, levels: slice, rows: np.ndarray, member: int):
        self.layout, self.levels, self.by_row = layout, levels, ByRow(objective, rows, member)
        leading = layout.leading
        self.codes = leading.codes[rows] - levels.start
        self.starts = np.flatnonzero(np.diff(self.codes, prepend=-1))
        self.values = np.array([term.values[rows] for term in leading.terms])
        self.reach = np.maximum.reduceat(np.abs(self.values), self.starts, axis=1).T / leading.units
        self.offsets = [None if p.offset is None else p.offset[rows] for p in layout.predictors]
        # For each predictor, its dense columns, and each minor term as every row's column and value.
        self.dense = [np.zeros((0, len(rows)))] * len(layout.predictors)
        self.minor: list[list[tuple[np.ndarray, np.ndarray]]] = [[] for _ in layout.predictors]
        columns = [np.zeros(0, int)] * len(layout.predictors)
        for j, term, own in sorted(placed_terms(layout.predictors), key=lambda p: isinstance(p.term, Levels)):
            if isinstance(term, Levels):
                met, codes = np.unique(term.codes[rows], return_inverse=True)
                self.minor[j].append((len(columns[j]) + codes, term.values[rows]))
                columns[j] = np.r_[columns[j], own[met]]
            elif not isinstance(term, Loading):
                self.dense[j] = np.vstack([self.dense[j], term.on_rows(rows).dense().T])
                columns[j] = np.r_[columns[j], own]
        self.columns = np.concatenate([*columns, layout.loadings])
        self.places = laid_out(map(len, columns))
        self.loadings = np.arange(self.places[-1].stop, len(self.columns))

    def _designs(self) -> Iterator[np.ndarray]:
        """Yield each predictor's columns that these rows meet, with shape (columns, rows)."""
        for design, minor, place in zip(self.dense, self.minor, self.places):
            if minor:
                design = np.vstack(
                    [design, np.zeros((place.stop - place.start - len(design), len(self.codes)))]
                )
                for columns, values in minor:
                    design[columns, np.arange(len(columns))] = values
            yield design

    def _totals(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.starts, axis=-1)

    def _with_effects(self, etas: Sequence[np.ndarray], effects: np.ndarray) -> list[np.ndarray]:
        etas = list(etas)
        for a, j in enumerate(self.layout.leading.owners):
            etas[j] = etas[j] + effects[:, :, a].take(self.codes, axis=1) * self.values[a]
        return etas

    def _by_effects(self, found: Derivatives) -> tuple[np.ndarray, np.ndarray]:
        """Return each level's first and second derivatives by its effects, at each node."""
        owners, shape = self.layout.leading.owners, (len(found.value), len(self.starts), len(self.values))
        slope, curve = np.zeros(shape), np.zeros((*shape, shape[2]))
        for a, i in enumerate(owners):
            if i in found.grad:
                slope[..., a] = self._totals(found.grad[i] * self.values[a])
            for b, j in enumerate(owners[: a + 1]):
                if (second := found.second(i, j)) is not None:
                    curve[..., a, b] = curve[..., b, a] = self._totals(
                        second * (self.values[a] * self.values[b])
                    )
        return slope, curve

    def _modes(
        self, etas: Sequence[np.ndarray], root: np.ndarray, start: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """Return each level's most likely z, by Newton's method, and the root of its covariance."""
        leading = self.layout.leading
        prior, moving = float(leading.is_random), set(leading.owners.tolist())
        z, step, height = start.copy(), np.zeros_like(start), np.full(len(start), -np.inf)
        gain, scale = np.zeros(len(z)), np.tile(np.eye(leading.dim), (len(z), 1, 1))
        for _ in range(MOST_STEPS):
            trial = z + step
            found = self.by_row(self._with_effects(etas, (trial @ root.T)[None]), moving)
            (slope,), (curve,) = self._by_effects(found)
            value = self._totals(found.value[0]) - 0.5 * prior * (trial**2).sum(axis=1)
            slope = slope @ root - prior * trial
            precision = prior * np.eye(leading.dim) - root.T @ curve @ root
            better = (value >= height - MODE_GAIN) & np.isfinite(value + slope.sum(axis=1))
            inverse = _inverse_root(precision, max(1e-3 * prior, 1e-3 * NO_INFORMATION))
            half = np.einsum("gab,gb->ga", inverse, slope)
            full = np.einsum("gab,gb->ga", inverse, half)
            length = (np.abs(full @ root.T) * self.reach).max(axis=1, keepdims=True)
            full *= (
                np.minimum(1.0, LONGEST_STEP / length)
                * (np.abs(half).max(axis=1) ** 2 > NO_INFORMATION * length[:, 0])[:, None]
            )
            # A level that has no finite value yet falls back towards zero.
            back = np.where(np.isfinite(height)[:, None], 0.3 * step, 0.3 * trial - z)
            z, step = np.where(better[:, None], trial, z), np.where(better[:, None], full, back)
            height, scale = np.where(better, value, height), np.where(better[:, None, None], inverse, scale)
            gain = np.where(
                better,
                (half**2).sum(axis=1),
                np.where(np.isfinite(height), 0.3 * gain, np.abs(z + step).sum(axis=1)),
            )
            if gain.max() < MODE_GAIN:
                break
        return z + step, scale

    def eliminated(
        self, coefs: np.ndarray, root: np.ndarray, latent: np.ndarray, rule: NormalRule
    ) -> Eliminated:
        """Return its part at some centred coefficients. Its `latent` modes are the start, and are updated."""
        leading, designs, local = self.layout.leading, list(self._designs()), coefs[self.columns]
        prior = float(leading.is_random)
        etas = [
            local[None, place]
            if predictor.is_constant
            else (local[place] @ design + (0.0 if offset is None else offset))[None]
            for predictor, place, design, offset in zip(self.layout.whole, self.places, designs, self.offsets)
        ]
        latent[:], scale = self._modes(etas, root, latent)
        z = latent + np.einsum("gab,kb->kga", scale, rule.nodes)
        moving = [j for j, predictor in enumerate(self.layout.whole) if predictor.size]
        found = self.by_row(self._with_effects(etas, z @ root.T), moving)
        logs = self._totals(found.value) + 0.5 * prior * (
            (rule.nodes**2).sum(axis=1)[:, None] - (z**2).sum(axis=2)
        )
        if not np.isfinite(logs).all():
            logs, found = np.nan_to_num(logs, nan=-np.inf, neginf=-np.inf), _finite(found)
        top = logs.max(axis=0)
        shares = rule.weights[:, None] * np.exp(logs - top)
        total = shares.sum(axis=0)
        value = (top + np.log(total)).sum() + (np.log(np.linalg.det(scale)).sum() if prior else 0.0)
        return Eliminated(self.columns, value, *self._derivatives(found, designs, root, z, shares / total))

    def _by_coefficients(
        self, found: Derivatives, designs: Sequence[np.ndarray], shares: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each level's scores and their slopes by its effects, by node; and the mean Hessian."""
        size, owners = len(self.columns), self.layout.leading.owners
        scores, mixed = np.zeros((*shares.shape, size)), np.zeros((*shares.shape, len(owners), size))
        hessian, by_row = np.zeros((size, size)), shares.take(self.codes, axis=1)
        for j, (design, place) in enumerate(zip(designs, self.places)):
            if j in found.grad:
                scores[..., place] = self._totals(found.grad[j][:, None] * design).swapaxes(1, 2)
            for a, i in enumerate(owners):
                if (second := found.second(i, j)) is not None:
                    mixed[:, :, a, place] = self._totals(
                        (second * self.values[a])[:, None] * design
                    ).swapaxes(1, 2)
        for (i, j), second in found.hess.items():
            block = (designs[i] * np.einsum("kr,kr->r", second, by_row)) @ designs[j].T
            hessian[self.places[i], self.places[j]], hessian[self.places[j], self.places[i]] = block, block.T
        return scores, mixed, hessian

    def _derivatives(
        self,
        found: Derivatives,
        designs: Sequence[np.ndarray],
        root: np.ndarray,
        z: np.ndarray,
        shares: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        leading, mode = self.layout.leading, len(z) // 2
        prior, takers, sources = float(leading.is_random), leading.takers, leading.sources
        slope, curve = self._by_effects(found)
        scores, mixed, hessian = self._by_coefficients(found, designs, shares)
        # How the effects at each node move: with the loadings, and with the mode of z, which `follows`.
        moves = np.zeros_like(mixed)
        moves[:, :, takers, self.loadings] = z[:, :, sources]
        pull = root.T @ (mixed[mode] + curve[mode] @ moves[mode])
        pull[:, sources, self.loadings] += slope[mode][:, takers]
        scale = _inverse_root(
            prior * np.eye(leading.dim) - root.T @ curve[mode] @ root,
            max(1e-3 * prior, 1e-3 * NO_INFORMATION),
        )
        follows = scale @ scale @ pull
        moves += root @ follows
        scores += np.einsum("kga,kgat->kgt", slope, moves) - prior * np.einsum("kga,gat->kgt", z, follows)
        half = _flat(moves * shares[:, :, None, None]).T @ _flat(mixed + 0.5 * curve @ moves)
        mean = np.einsum("kg,kgt->gt", shares, scores)
        if prior:
            mean_slope = np.einsum("kg,kga->ga", shares, slope)
            half[self.loadings] += np.einsum("gd,gdt->dt", mean_slope[:, takers], follows[:, sources])
            scores -= mean
            hessian += _flat(scores * shares[..., None]).T @ _flat(scores) - _flat(follows).T @ _flat(follows)
        return hessian + half + half.T, mean, z[mode] @ root.T, moves[mode], root @ scale @ scale @ root.T


def _finite(found: Derivatives) -> Derivatives:
    """Return derivatives that are zero where they overflow, as they may at a node that has no weight."""

    def cleaned(array: np.ndarray) -> np.ndarray:
        return np.where(np.abs(array) < 1e100, array, 0.0)

    grad, hess = ({key: cleaned(array) for key, array in part.items()} for part in (found.grad, found.hess))
    return Derivatives(found.value, grad, hess)


class Marginal(Objective):
    """One member of an objective's batch, as a function of the kept coefficients of its `layout`.

    It includes the normal log-densities of the minor groupings' effects.

    Attributes
    ----------
    parts : list of Eliminated
        Those of the last evaluation.
    """

    def __init__(self, objective: Objective, layout: Layout, coefs: np.ndarray, member: int = 0) -> None:
        super().__init__(layout.predictors, objective.summands, objective.nobs)
        self.whole, self.layout, self._member = objective, layout, member
        self._latent, self._order = (
            layout.leading.latent(coefs),
            np.argsort(layout.leading.codes, kind="stable"),
        )
        self._ends = np.r_[0, np.cumsum(np.bincount(layout.leading.codes, minlength=layout.leading.count))]
        self._minor_terms = [p.term for p in placed_terms(layout.predictors) if isinstance(p.term, Levels)]
        self._last: tuple[np.ndarray, Evaluation] | None = None
        self._runs: list[_Run] = []
        self._length = 0
        self.parts: list[Eliminated] = []
        self.rule = gauss_hermite(1, layout.leading.dim)

    def use(self, rule: NormalRule) -> None:
        """Integrate by another rule from now on."""
        self.rule, self._last = rule, None

    def _split(self, first: int, stop: int) -> Iterator[_Run]:
        rows = self._order[self._ends[first] : self._ends[stop]]
        met = (len(np.unique(term.codes[rows])) for term in self._minor_terms)
        if stop - first > 1 and (len(rows) > self._length or sum(met) > RUN_COLUMNS):
            yield from self._split(first, middle := (first + stop) // 2)
            yield from self._split(middle, stop)
        else:
            yield _Run(self.whole, self.layout, slice(first, stop), rows, self._member)

    def _evaluate(self, kept: np.ndarray) -> Evaluation:
        layout, length = self.layout, RUN_VALUES // len(self.rule.weights)
        if not length / 2 <= self._length <= 2 * length:
            self._length = length
            self._runs = list(self._split(0, layout.leading.count))
        centred, root = layout.centred(kept), layout.leading.root(kept[layout.loadings])
        self.parts = [
            run.eliminated(centred, root, self._latent[run.levels], self.rule) for run in self._runs
        ]
        value, gradient, hessian = 0.0, np.zeros(self.size), np.zeros((self.size, self.size))
        for part in self.parts:
            value += part.value
            gradient[part.columns] += part.scores.sum(axis=0)
            hessian[np.ix_(part.columns, part.columns)] += part.hessian
        if layout.minors:
            jacobian, slope = layout.jacobian(kept).T, gradient
            gradient, hessian = jacobian @ slope, jacobian @ (jacobian @ hessian).T
            for minor in layout.minors:
                z = kept[minor.columns] / minor.units
                value -= 0.5 * (z**2).sum()
                gradient[minor.columns] -= z / minor.units
                hessian[minor.columns, minor.columns] -= minor.units**-2.0
                cross = slope[minor.columns[:, minor.takers]] / minor.units[minor.sources]
                hessian[minor.columns[:, minor.sources], minor.loadings] += cross
                hessian[minor.loadings, minor.columns[:, minor.sources]] += cross
        return Evaluation(np.array([value]), gradient[None], hessian[None])

    @quiet
    def __call__(self, coefs: np.ndarray, members: np.ndarray | None = None, order: int = 2) -> Evaluation:
        if self._last is None or not np.array_equal(self._last[0], coefs):
            self._last = coefs.copy(), self._evaluate(coefs[0])
        return Evaluation(*(array.copy() for array in self._last[1]))

    @property
    def effects(self) -> np.ndarray:
        """The leading grouping's effects at the last evaluation."""
        return np.vstack([part.effects for part in self.parts])
