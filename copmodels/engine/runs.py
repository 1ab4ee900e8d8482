"""Taking the effects of a run of levels out of a stage's objective.

Fixed effects are maximised out, which leaves the Schur complement of their diagonal for a Hessian. Random
ones are integrated out by adaptive Gauss-Hermite quadrature (Liu and Pierce 1994), with the derivatives of
Louis (1982). The nodes follow each level's mode as the coefficients move, which keeps those derivatives
accurate however large the level. Maximising is the same with one node and no prior.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from copmodels.engine.by_row import ByRow, Derivatives
from copmodels.engine.layout import Layout, placed_terms
from copmodels.engine.levels import Levels, Loading
from copmodels.engine.matrices import Matrix, dense
from copmodels.engine.newton import BACK_OFF
from copmodels.engine.objective import Objective
from copmodels.engine.predictor import Predictor, laid_out
from copmodels.numerics.hermite import NormalRule

# A level's mode is found once a step gains less than this. No step moves a row by more units than this.
MODE_GAIN, LONGEST_STEP, MOST_STEPS = 1e-4, 3.0, 60
# A fixed effect with less information than this is on its way to a limit, and is left where it is.
NO_INFORMATION = 1e-10
# A level's precision counts as at least this share of its prior's or, without one, of that.
LEAST_PRECISION = 1e-3


class Eliminated(NamedTuple):
    """What a run of levels contributes, by the kept coefficients at `columns`, with minor effects centred.

    Attributes
    ----------
    hessian, conditional : ndarray
        With the effects taken out, and if they were known.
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
    conditional: np.ndarray
    scores: np.ndarray
    effects: np.ndarray
    moves: np.ndarray
    spread: np.ndarray

    def places_of(self, columns: np.ndarray) -> np.ndarray:
        """Return where some kept coefficients lie among its own."""
        order = np.argsort(self.columns)
        return order[np.searchsorted(self.columns[order], columns)]


class Scored(NamedTuple):
    """Each level's log-likelihood, and its `scores` by the kept coefficients at `columns`."""

    columns: np.ndarray
    values: np.ndarray
    scores: np.ndarray


def inverse_root(precision: np.ndarray, least: float) -> np.ndarray:
    """Return the symmetric inverse roots of small matrices, with any negative curvature reflected."""
    if precision.shape[-1] == 1:
        return np.maximum(np.abs(precision), least) ** -0.5
    values, vectors = np.linalg.eigh(np.nan_to_num(precision, posinf=1e100, neginf=1e100))
    return (vectors * np.maximum(np.abs(values), least)[:, None] ** -0.5) @ vectors.swapaxes(1, 2)


def _product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Multiply stacks of small matrices. Those of one column are far quicker without `matmul`."""
    return left * right if left.shape[-1] == 1 else left @ right


def _flat(array: np.ndarray) -> np.ndarray:
    return array.reshape(int(np.prod(array.shape[:-1])), array.shape[-1])


class _Design:
    """The kept columns of a predictor that some rows meet, as a matrix of shape (columns, rows).

    That is sparse if some are a minor grouping's. `columns` tells where they lie among the kept coefficients.
    """

    def __init__(self, predictor: Predictor, own: slice, rows: np.ndarray, codes: np.ndarray) -> None:
        blocks: list[Matrix] = []
        columns = []
        for _, term, places in placed_terms([predictor]):
            if isinstance(term, Levels):
                met, which = np.unique(term.codes[rows], return_inverse=True)
                blocks.append(sparse.csr_array((term.values[rows], (which, np.arange(len(rows))))))
                columns.append(places[met])
            elif not isinstance(term, Loading):
                blocks.append(
                    np.ones((1, len(rows))) if term.is_constant else term.dense().T.take(rows, axis=1)
                )
                columns.append(places)
        self.columns, self._starts = (
            own.start + np.concatenate(columns),
            np.flatnonzero(np.diff(codes, prepend=-1)),
        )
        self._by_level: sparse.csr_array | None = None
        if len(blocks) == 1:
            self.matrix = blocks[0]
            return
        entries = sparse.vstack(list(map(sparse.csr_array, blocks)), "coo")
        self.matrix, cells = entries.tocsr(), codes[entries.col] * len(self.columns) + entries.row
        shape = len(self._starts) * len(self.columns), len(rows)
        self._by_level = sparse.csr_array((entries.data, (cells, entries.col)), shape)

    def by_level(self, values: np.ndarray) -> np.ndarray:
        """Return X'g within each level, of shape (nodes, levels, columns)."""
        if self._by_level is None:
            return np.add.reduceat(values[:, None] * self.matrix, self._starts, axis=-1).swapaxes(1, 2)
        return (self._by_level @ values.T).T.reshape(len(values), len(self._starts), -1)


class _Modes(NamedTuple):
    """Each level's z at the last point tried, the step that is left from there, and its covariance's root.

    `found` holds the rows' derivatives there, unless some level had to turn back.
    """

    z: np.ndarray
    step: np.ndarray
    scale: np.ndarray
    gain: float
    found: Derivatives | None


class Run:
    """Some consecutive `levels` of the leading grouping, and their `rows` in order of level."""

    def __init__(self, objective: Objective, layout: Layout, levels: slice, rows: np.ndarray, member: int):
        self.layout, self.levels, self.by_row = layout, levels, ByRow(objective, rows, member)
        leading = layout.leading
        self.codes = leading.codes[rows] - levels.start
        self.starts = np.flatnonzero(np.diff(self.codes, prepend=-1))
        self.values = np.array([term.values[rows] for term in leading.terms])
        self.reach = np.maximum.reduceat(np.abs(self.values), self.starts, axis=1).T / leading.units
        self.offsets = [None if p.offset is None else p.offset[rows] for p in layout.predictors]
        self.designs = [
            _Design(predictor, own, rows, self.codes)
            for predictor, own in zip(layout.predictors, laid_out(p.size for p in layout.predictors))
        ]
        self.columns = np.concatenate([*(design.columns for design in self.designs), layout.loadings])
        self.places = laid_out(len(design.columns) for design in self.designs)
        self.loadings = np.arange(self.places[-1].stop, len(self.columns))
        self._every = [j for j, predictor in enumerate(layout.whole) if predictor.size]
        # The coefficients of its last evaluation, and how the modes then followed them.
        self._last: tuple[np.ndarray, np.ndarray] | None = None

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

    def _scale(self, root: np.ndarray, curve: np.ndarray) -> np.ndarray:
        """Return the root of the covariance of each level's z, given the curvature by its effects."""
        prior = float(self.layout.leading.is_random)
        precision = prior * np.eye(len(root)) - root.T @ curve @ root
        return inverse_root(precision, LEAST_PRECISION * (prior or NO_INFORMATION))

    def _modes(
        self, etas: Sequence[np.ndarray], root: np.ndarray, z: np.ndarray, by: Collection[int]
    ) -> _Modes:
        """Find each level's most likely z, by Newton's method."""
        prior = float(self.layout.leading.is_random)
        step, height, gain = np.zeros_like(z), np.full(len(z), -np.inf), np.zeros(len(z))
        scale = np.tile(np.eye(len(root)), (len(z), 1, 1))
        for _ in range(MOST_STEPS):
            trial = z + step
            found = self.by_row(self._with_effects(etas, (trial @ root.T)[None]), by)
            (slope,), (curve,) = self._by_effects(found)
            value = self._totals(found.value[0]) - 0.5 * prior * (trial**2).sum(axis=1)
            slope, inverse = slope @ root - prior * trial, self._scale(root, curve)
            half = np.einsum("gab,gb->ga", inverse, slope)
            full, promised = np.einsum("gab,gb->ga", inverse, half), (half**2).sum(axis=1)
            length = (np.abs(full @ root.T) * self.reach).max(axis=1)
            full *= (np.minimum(1.0, LONGEST_STEP / length) * (promised > NO_INFORMATION * length))[:, None]
            better, is_finite = (
                (value >= height - MODE_GAIN) & np.isfinite(value + promised),
                np.isfinite(height),
            )
            # A level that has no finite value yet falls back towards zero.
            back = np.where(is_finite[:, None], BACK_OFF * step, BACK_OFF * trial - z)
            z, step = np.where(better[:, None], trial, z), np.where(better[:, None], full, back)
            height, scale = np.where(better, value, height), np.where(better[:, None, None], inverse, scale)
            gain = np.where(
                better, promised, np.where(is_finite, BACK_OFF * gain, np.abs(z + step).sum(axis=1))
            )
            if gain.max() < MODE_GAIN:
                break
        return _Modes(z, step, scale, gain.sum(), found if better.all() else None)

    def _start(self, local: np.ndarray, latent: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        """Return the predictors without the effects, and a guess at the modes, at its own coefficients."""
        etas = [
            local[None, place]
            if predictor.is_constant
            else (local[place] @ design.matrix + (0.0 if offset is None else offset))[None]
            for predictor, place, design, offset in zip(
                self.layout.whole, self.places, self.designs, self.offsets
            )
        ]
        return etas, latent if self._last is None else latent + self._last[1] @ (local - self._last[0])

    def _at_nodes(
        self, etas: Sequence[np.ndarray], root: np.ndarray, modes: _Modes, rule: NormalRule
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, Derivatives]:
        """Return each level's z at the nodes of a rule, and the `_integral` over them."""
        z = modes.z + modes.step + np.einsum("gab,kb->kga", modes.scale, rule.nodes)
        found = self.by_row(self._with_effects(etas, z @ root.T), self._every)
        return z, *self._integral(found, z, modes.scale, rule)

    def scored(self, coefs: np.ndarray, root: np.ndarray, latent: np.ndarray, rule: NormalRule) -> Scored:
        """Return only the values and scores of `eliminated`, for random effects, far more cheaply."""
        leading, (etas, start) = self.layout.leading, self._start(coefs[self.columns], latent)
        modes = self._modes(etas, root, start, leading.owners.tolist())
        z, values, shares, found = self._at_nodes(etas, root, modes, rule)
        slope, by_row = self._by_effects(found)[0], shares.take(self.codes, axis=1)
        scores = np.zeros((len(values), len(self.columns)))
        for j, grad in found.grad.items():
            scores[:, self.places[j]] = self.designs[j].by_level((grad * by_row).sum(axis=0)[None])[0]
        scores[:, self.loadings] = np.einsum(
            "kg,kgd->gd", shares, slope[..., leading.takers] * z[..., leading.sources]
        )
        if self._last is not None:
            # The slope by z has a mean of zero. What the rule makes of it is most of that rule's error.
            scores += np.einsum(
                "ga,gat->gt", np.einsum("kg,kga->ga", shares, slope @ root - z), self._last[1]
            )
        return Scored(self.columns, values, scores)

    def eliminated(
        self, coefs: np.ndarray, root: np.ndarray, latent: np.ndarray, rule: NormalRule
    ) -> Eliminated:
        """Return its part at some centred coefficients. Its `latent` modes are the start, and are updated."""
        layout, local = self.layout, coefs[self.columns]
        (etas, start), is_random = self._start(local, latent), layout.leading.is_random
        modes = self._modes(etas, root, start, layout.leading.owners.tolist() if is_random else self._every)
        if is_random or modes.found is None:
            z, values, shares, found = self._at_nodes(etas, root, modes, rule)
            value = values.sum()
        else:
            # The last step is so short that the quadratic model serves for it.
            z, found, shares = modes.z[None], modes.found, np.ones((1, len(latent)))
            value = found.value.sum() + 0.5 * modes.gain
        hessian, conditional, scores, moves, follows, scale = self._derivatives(found, root, z, shares)
        if np.isfinite(value + hessian.sum()):
            latent[:], self._last = modes.z + modes.step, (local, follows)
        return Eliminated(
            self.columns,
            value,
            hessian,
            conditional,
            scores,
            latent @ root.T,
            moves,
            root @ scale @ scale @ root.T,
        )

    def _integral(
        self, found: Derivatives, z: np.ndarray, scale: np.ndarray, rule: NormalRule
    ) -> tuple[np.ndarray, np.ndarray, Derivatives]:
        """Return each level's log-likelihood, each node's share in it, and finite derivatives."""
        logs = self._totals(found.value)
        if self.layout.leading.is_random:
            logs += 0.5 * ((rule.nodes**2).sum(axis=1)[:, None] - (z**2).sum(axis=2)) + np.log(
                np.linalg.det(scale)
            )
        if not np.isfinite(logs).all():
            logs, found = np.nan_to_num(logs, nan=-np.inf, neginf=-np.inf), _finite(found)
        top = logs.max(axis=0)
        shares = rule.weights[:, None] * np.exp(logs - top)
        total = shares.sum(axis=0)
        return top + np.log(total), shares / total, found

    def _by_coefficients(
        self, found: Derivatives, shares: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each level's scores and their slopes by its effects, by node; and the mean Hessian."""
        size, owners = len(self.columns), self.layout.leading.owners
        scores, mixed = np.zeros((*shares.shape, size)), np.zeros((*shares.shape, len(owners), size))
        hessian, by_row = np.zeros((size, size)), shares.take(self.codes, axis=1)
        for j, (design, place) in enumerate(zip(self.designs, self.places)):
            if j in found.grad:
                scores[..., place] = design.by_level(found.grad[j])
            for a, i in enumerate(owners):
                if (second := found.second(i, j)) is not None:
                    mixed[:, :, a, place] = design.by_level(second * self.values[a])
        for (i, j), second in found.hess.items():
            block = dense(
                (self.designs[i].matrix * np.einsum("kr,kr->r", second, by_row)) @ self.designs[j].matrix.T
            )
            hessian[self.places[i], self.places[j]], hessian[self.places[j], self.places[i]] = block, block.T
        return scores, mixed, hessian

    def _derivatives(
        self, found: Derivatives, root: np.ndarray, z: np.ndarray, shares: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """Return both Hessians, each level's scores, how its effects and its z move, and the scale of z."""
        leading, mode = self.layout.leading, len(z) // 2
        prior, takers, sources = float(leading.is_random), leading.takers, leading.sources
        slope, curve = self._by_effects(found)
        scores, mixed, conditional = self._by_coefficients(found, shares)
        # How the effects at each node move: with the loadings, and with the mode of z, which `follows`.
        moves = np.zeros_like(mixed)
        moves[:, :, takers, self.loadings] = z[:, :, sources]
        pull = _product(root.T, mixed[mode] + _product(curve[mode], moves[mode]))
        pull[:, sources, self.loadings] += slope[mode][:, takers]
        scale = self._scale(root, curve[mode])
        follows = _product(_product(scale, scale), pull)
        moves += _product(root, follows)
        scores += np.einsum("kga,kgat->kgt", slope, moves) - prior * np.einsum("kga,gat->kgt", z, follows)
        half = _flat(moves * shares[:, :, None, None]).T @ _flat(mixed + 0.5 * _product(curve, moves))
        mean = np.einsum("kg,kgt->gt", shares, scores)
        if prior:
            mean_slope = np.einsum("kg,kga->ga", shares, slope)
            half[self.loadings] += np.einsum("gd,gdt->dt", mean_slope[:, takers], follows[:, sources])
            scores -= mean
            half += 0.5 * (
                _flat(scores * shares[..., None]).T @ _flat(scores) - _flat(follows).T @ _flat(follows)
            )
        return conditional + half + half.T, conditional, mean, moves[mode], follows, scale


def _finite(found: Derivatives) -> Derivatives:
    """Return derivatives that are zero where they overflow, as they may at a node that has no weight."""

    def cleaned(array: np.ndarray) -> np.ndarray:
        return np.where(np.abs(array) < 1e100, array, 0.0)

    grad = {i: cleaned(slope) for i, slope in found.grad.items()}
    return Derivatives(found.value, grad, {pair: cleaned(curve) for pair, curve in found.hess.items()})
