"""How a copula joins the rows of a group: all alike, by their distance in time, or by their waves."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from copy import copy
from functools import partial
from itertools import combinations, pairwise
from typing import Self

import numpy as np

from copmodels.copulas import Copula
from copmodels.copulas.archimedean import Archimedean
from copmodels.copulas.base import MAX_DIM, Pair
from copmodels.copulas.elliptical import Elliptical
from copmodels.copulas.radial import NORMAL, Radial
from copmodels.copulas.serial import decayed
from copmodels.copulas.waves import ByWave, distance_and_volume
from copmodels.engine.groups.panel import Panel
from copmodels.engine.groups.tape import Stretch, Summand, Tape
from copmodels.numerics.jet import Floats, Real, total, value_of
from copmodels.numerics.quadrature import slices
from copmodels.numerics.span import Span

# Second derivatives by two correlations that are held at once, over all the groups in hand.
COUPLINGS_AT_ONCE = 4_000_000


class GroupStructure:
    """A copula under which every pair of a group's rows is alike. It is fitted through those pairs.

    Attributes
    ----------
    title : str
    members : list of str
        What the copula's pairs are of.
    dim : int
        How many rows its parameters must be valid for.
    reach : int
        With how many of the rows that follow it a row is paired, in a pairwise likelihood.
    is_serial : bool
        Whether any dependence dies away with time, so that a long series holds many independent stretches.
    """

    title = "exchangeable"
    members: Sequence[str] = ("one row", "another row")

    def __init__(self, copula: Copula, panel: Panel) -> None:
        self.copula, self.panel = copula, panel
        self.dim = self.reach = int(panel.sizes.max())
        self.is_serial = not copula.parameters

    def on(self, panel: Panel) -> Self:
        """Return the same structure over other rows."""
        other = copy(self)
        other.panel = panel
        return other

    @property
    def compared(self) -> GroupStructure:
        """The structure with the pairs over which it is compared with others."""
        return self

    @property
    def pair_count(self) -> int:
        """The pairs in a pairwise likelihood."""
        return int(np.minimum(self.panel.followers, self.reach).sum())

    @property
    def has_density(self) -> bool:
        """Whether the likelihood of rows that are points is exact."""
        return self.panel.sizes.max() <= 2

    def between(
        self, first: np.ndarray, second: np.ndarray, params: Sequence[Real]
    ) -> tuple[Copula, Sequence[Real]]:
        """Return the copula of pairs of rows, the earlier first, given their groups' parameters."""
        return self.copula, params

    def described(self, pair: Pair) -> tuple[np.ndarray, np.ndarray]:
        """Return the pairs of rows that a `pair` of `members` stands for: here, those so far apart."""
        apart = pair[1] - pair[0]
        first = np.flatnonzero(self.panel.followers >= apart)
        return self.panel.order[first], self.panel.order[first + apart]

    @property
    def checked_pairs(self) -> list[Pair]:
        """The pairs that tests of fit look at. Neighbours alone would not show how dependence decays."""
        return [(0, 1), (0, 2)] if self.panel.sizes.max() > 2 else [(0, 1)]

    def _of_pairs(
        self,
        rows: np.ndarray,
        ends: tuple[np.ndarray, np.ndarray],
        tape: Tape,
        span: Span,
        params: Sequence[Real],
    ) -> list[Summand]:
        first, second = ends
        copula, values = self.between(rows[first], rows[second], [tape.take(p, second) for p in params])
        found = copula.log_likelihood([span.indexed(partial(tape.take, rows=end)) for end in ends], *values)
        if self.reach > 1:
            # This is the mean, over every order of the rows, of the likelihood of each given the last.
            found = found * (2.0 / self.panel.sizes[self.panel.groups[rows[second]]])
        return [Summand(found, second)]

    def in_pairs(self, most: int) -> Iterator[Stretch]:
        """Yield the pairwise likelihood, in stretches of about `most` pairs."""
        before = np.cumsum(np.minimum(self.panel.followers, self.reach))
        cuts = np.searchsorted(before, np.arange(most, before[-1], most), "right")
        for start, stop in pairwise([0, *np.unique(cuts), len(before)]):
            first, second = self.panel.pairs(self.reach, slice(start, stop))
            if len(first):
                rows = self.panel.order[first[0] : second.max() + 1]
                ends = first - first[0], second - first[0]
                yield Stretch(rows, len(first), partial(self._of_pairs, rows, ends))

    def _of_groups(self, rows: np.ndarray, tape: Tape, span: Span, params: Sequence[Real]) -> list[Summand]:
        """Return the log density of groups whose rows have the shape (size, groups)."""
        raise NotImplementedError

    def _groups_at_once(self, size: int, most: int) -> int:
        return most // size

    def whole(self, most: int) -> Iterator[Stretch]:
        """Yield the exact likelihood of rows that are points, in stretches of about `most` rows."""
        if self.panel.sizes.max() <= 2:
            yield from self.in_pairs(most)
            return
        for rows in self.panel.by_size():
            for part in slices(rows.shape[1], self._groups_at_once(len(rows), most)):
                some = rows[:, part]
                yield Stretch(some.ravel(), some.size, partial(self._of_groups, some))

    def closest(self, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return, for each sample of normal scores, their correlation within groups."""
        order, starts, sizes = self.panel.order, self.panel.starts, self.panel.sizes
        sums, squares = (np.add.reduceat(values[:, order], starts, axis=1) for values in (scores, scores**2))
        weights = weights[:, order[starts]] * (sizes > 1)
        products = (weights * (sums**2 - squares) / np.maximum(sizes - 1, 1)).sum(axis=1)
        return np.maximum(products / ((weights * squares).sum(axis=1) + 1e-100), -0.9 / max(self.dim - 1, 1))

    def start(self, correlation: np.ndarray) -> list[Floats]:
        """Return starting values from a batch of the correlation matrices of two rows."""
        return self.copula.start(correlation)

    def _drawn(
        self, rng: np.random.Generator, count: int, rows: np.ndarray, params: Sequence[Floats]
    ) -> Sequence[Floats]:
        size, groups = rows.shape
        valid = self.copula.nearest_valid(size, list(map(np.asarray, params)))
        return self.copula.sample(rng, (count, groups), size, *valid)

    def sample(self, rng: np.random.Generator, count: int, params: Sequence[np.ndarray]) -> np.ndarray:
        """Draw each row's probability `count` times, as log-odds."""
        drawn = np.empty((count, len(self.panel.groups)))
        alone = self.panel.order[self.panel.starts[self.panel.sizes == 1]]
        drawn[:, alone] = rng.logistic(size=(count, len(alone)))
        for rows in self.panel.by_size():
            own = [p if p.shape[1] == 1 else p[:, rows[0]] for p in params]
            drawn[:, rows] = np.stack(self._drawn(rng, count, rows, own), axis=1)
        return drawn


class SharedFrailty(GroupStructure):
    """An Archimedean copula, perhaps of the reversed rows. Its density needs only their generators' sum."""

    @property
    def has_density(self) -> bool:
        return self.panel.sizes.max() <= MAX_DIM

    def _of_groups(self, rows: np.ndarray, tape: Tape, span: Span, params: Sequence[Real]) -> list[Summand]:
        family, (theta,), every = self.copula.core, params, np.arange(rows.size).reshape(rows.shape)
        assert isinstance(family, Archimedean)
        logs, slopes = family.generator(span.upper if family is self.copula else -span.upper, theta)
        top = value_of(logs)[:, every].max(axis=1)
        log_sum = np.log(tape.totals(np.exp(logs - np.tile(top, len(rows))), every.shape)) + top
        kernel = family.log_derivative(log_sum, tape.take(theta, every[0]), len(rows))
        return [Summand(kernel, every[0]), Summand(slopes, every.ravel())]


class _OfScores(GroupStructure):
    """An elliptical copula, whose density needs a squared distance and the volume of the correlations."""

    radial: Radial

    @property
    def has_density(self) -> bool:
        return True

    def _distance_and_volume(
        self, rows: np.ndarray, every: np.ndarray, tape: Tape, z: Real, thetas: Sequence[Real]
    ) -> tuple[Real, Real]:
        """Return z' R⁻¹ z and log |R| for each group. `every` has the places of `rows` on the tape."""
        raise NotImplementedError

    def _of_groups(self, rows: np.ndarray, tape: Tape, span: Span, params: Sequence[Real]) -> list[Summand]:
        split, every = len(params) - len(self.radial.start), np.arange(rows.size).reshape(rows.shape)
        thetas, shape = params[:split], params[split:]
        z = self.radial.score(span.upper, *shape)
        distance, volume = self._distance_and_volume(rows, every, tape, z, thetas)
        kernel = self.radial.log_kernel(distance, len(rows), *(tape.take(p, every[0]) for p in shape))
        singles = self.radial.log_kernel(z**2, 1, *shape)
        return [Summand(kernel - 0.5 * volume, every[0]), Summand(-singles, every.ravel())]


class Exchangeable(_OfScores):
    """A Gaussian or t copula with one correlation for all pairs."""

    def __init__(self, copula: Elliptical, panel: Panel) -> None:
        super().__init__(copula, panel)
        self.radial = copula.radial

    def _distance_and_volume(
        self, rows: np.ndarray, every: np.ndarray, tape: Tape, z: Real, thetas: Sequence[Real]
    ) -> tuple[Real, Real]:
        along, length = tape.totals(z, every.shape), tape.totals(z**2, every.shape)
        return Elliptical.distance_and_volume(along, length, tape.take(thetas[0], every[0]), len(rows))


class Autoregression(_OfScores):
    """A Gaussian or t copula in which rows that are k steps apart have the correlation theta^k."""

    title = "AR(1)"
    members = ("one row", "the next")

    def __init__(self, copula: Elliptical, panel: Panel) -> None:
        super().__init__(copula, panel)
        # Neighbours hold nearly all the information, and under the Gaussian copula of points, all of it.
        self.radial, self.reach, self.dim = copula.radial, 1, 2
        # Under the t copula, all of a group's rows share a scale.
        self.is_serial = self.radial is NORMAL

    @property
    def compared(self) -> GroupStructure:
        # Over neighbours alone it could not be told from an exchangeable copula.
        if not 2 < (longest := int(self.panel.sizes.max())) <= MAX_DIM:
            return self
        other = copy(self)
        other.reach = longest
        return other

    def _steps(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        assert self.panel.times is not None
        return self.panel.times[second] - self.panel.times[first]

    def between(
        self, first: np.ndarray, second: np.ndarray, params: Sequence[Real]
    ) -> tuple[Copula, Sequence[Real]]:
        return self.copula, [decayed(params[0], self._steps(first, second)[None]), *params[1:]]

    def whole(self, most: int) -> Iterator[Stretch]:
        return self.in_pairs(most) if self.is_serial else super().whole(most)

    def _distance_and_volume(
        self, rows: np.ndarray, every: np.ndarray, tape: Tape, z: Real, thetas: Sequence[Real]
    ) -> tuple[Real, Real]:
        earlier, later, links = every[:-1].ravel(), every[1:].ravel(), every[1:].shape
        rho = decayed(tape.take(thetas[0], later), self._steps(rows[:-1], rows[1:]).reshape(1, -1))
        left = (1.0 - rho) * (1.0 + rho)
        news = (tape.take(z, later) - rho * tape.take(z, earlier)) ** 2 / left
        return tape.take(z, every[0]) ** 2 + tape.totals(news, links), tape.totals(np.log(left), links)

    def closest(self, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
        first, second = self.panel.neighbours
        steps = self._steps(first, second)
        near = steps <= np.median(steps)
        a, b, weights = scores[:, first[near]], scores[:, second[near]], weights[:, second[near]]
        found = 2 * (weights * a * b).sum(axis=1) / ((weights * (a**2 + b**2)).sum(axis=1) + 1e-100)
        found = np.sign(found) * np.abs(found) ** (1 / steps[near].mean())
        return np.maximum(found, 0.05) if self.copula.independence_on_boundary else found

    def _drawn(
        self, rng: np.random.Generator, count: int, rows: np.ndarray, params: Sequence[Floats]
    ) -> Sequence[Floats]:
        rho = np.zeros((len(rows), 1, rows.shape[1]))
        rho[1:] = params[0] ** self._steps(rows[:-1], rows[1:])[:, None]
        z = np.sqrt(1 - rho**2) * rng.standard_normal((len(rows), count, rows.shape[1]))
        # Each round doubles how far back the recursion reaches.
        for lag in 2 ** np.arange((len(rows) - 1).bit_length()):
            z[lag:] += rho[lag:] * z[:-lag]
            rho[lag:] = rho[lag:] * rho[:-lag]
        return self.radial.mixed(rng, z, params[1:])


class Waves(_OfScores):
    """A Gaussian or t copula with a correlation for each pair of waves."""

    title = "unstructured"
    copula: ByWave

    def __init__(self, copula: ByWave, panel: Panel) -> None:
        super().__init__(copula, panel)
        self.radial, self.members, self.dim = copula.base.radial, copula.names, copula.max_dim

    @property
    def _waves(self) -> np.ndarray:
        assert self.panel.waves is not None
        return self.panel.waves

    def _groups_at_once(self, size: int, most: int) -> int:
        # Each wave is a variable of its own, with a value for each group.
        return min(most, COUPLINGS_AT_ONCE // len(self.copula.edges) ** 2)

    def _correlations(self, first: np.ndarray, second: np.ndarray, thetas: Sequence[Real]) -> Real:
        edges = self.copula.edge(self._waves[first], self._waves[second])
        present = np.unique(edges)
        return (
            total(thetas[k] * (edges == k)[None] for k in present) if len(present) > 1 else thetas[edges[0]]
        )

    def between(
        self, first: np.ndarray, second: np.ndarray, params: Sequence[Real]
    ) -> tuple[Copula, Sequence[Real]]:
        return self.copula.base, [
            self._correlations(first, second, params),
            *params[len(self.copula.edges) :],
        ]

    @property
    def checked_pairs(self) -> list[Pair]:
        return list(self.copula.edges)

    def described(self, pair: Pair) -> tuple[np.ndarray, np.ndarray]:
        earlier, later = (np.flatnonzero(self._waves == wave) for wave in pair)
        groups = self.panel.groups
        _, first, second = np.intersect1d(groups[earlier], groups[later], return_indices=True)
        return earlier[first], later[second]

    def _distance_and_volume(
        self, rows: np.ndarray, every: np.ndarray, tape: Tape, z: Real, thetas: Sequence[Real]
    ) -> tuple[Real, Real]:
        thetas = [tape.take(theta, every[0]) for theta in thetas]
        correlations = [self._correlations(first, second, thetas) for first, second in combinations(rows, 2)]
        return distance_and_volume([tape.take(z, places) for places in every], correlations)

    def start(self, correlation: np.ndarray) -> list[Floats]:
        theta, *shape = self.copula.base.start(correlation)
        return [*[theta] * len(self.copula.edges), *shape]

    def _drawn(
        self, rng: np.random.Generator, count: int, rows: np.ndarray, params: Sequence[Floats]
    ) -> Sequence[Floats]:
        size, groups = rows.shape
        matrix = np.tile(np.eye(size), (groups, 1, 1))
        for a, b in combinations(range(size), 2):
            matrix[:, a, b] = matrix[:, b, a] = np.ravel(self._correlations(rows[a], rows[b], params))
        # Correlations that were fitted pair by pair may fall just outside the valid matrices.
        values, vectors = np.linalg.eigh(matrix)
        root = vectors * np.sqrt(np.maximum(values, 0.0))[:, None]
        root /= np.linalg.norm(root, axis=2, keepdims=True)
        z = (root @ rng.standard_normal((groups, size, count))).transpose(1, 2, 0)
        return self.radial.mixed(rng, z, params[len(self.copula.edges) :])
