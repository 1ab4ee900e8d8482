"""Drawing a vine's responses one after another, at random or at the nodes of an integral (Genz 1992)."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from math import prod
from typing import NamedTuple

import numpy as np
from scipy import special

from copmodels.copulas.radial import cube_points
from copmodels.copulas.vines.links import Link, conditioned, inner, quickly, unconditioned
from copmodels.copulas.vines.structure import Node, alone
from copmodels.errors import UnsupportedError
from copmodels.margins import Margin
from copmodels.margins.places import EVERYWHERE, Places, pieces_within
from copmodels.numerics.branches import quiet
from copmodels.numerics.jet import Floats
from copmodels.numerics.quadrature import Rule, slices, tanh_sinh
from copmodels.numerics.span import Span

# The most terms in one row's sum, and those that are worked on at once.
MOST_TERMS, AT_ONCE = 2_000_000, 32768
Known = dict[Node, Span]


class Cells(NamedTuple):
    """The margin of a response with point masses, and where its parameters lie after the vine's own."""

    margin: Margin
    numbers: slice

    def around(self, x: Floats, params: Sequence[Floats]) -> Span:
        """Return the span of the value that lies at a place."""
        own = params[self.numbers]
        return self.margin.span(self.margin.value_at(np.asarray(x), *own), *own)


class Turn(NamedTuple):
    """A response, the `chain` of links that join it to earlier ones, and the nodes that later ones need."""

    response: int
    chain: Sequence[Link]
    needed: Collection[Node]

    def _sides(self, link: Link, span: Span, known: Known) -> list[Span]:
        return [span if node[0] == self.response else known[node] for node in link.inputs]

    def level(self, span: Span, known: Known, params: Sequence[Floats]) -> Span:
        """Return one of its spans, given the earlier responses."""
        for link in self.chain:
            sides = self._sides(link, span, known)
            span = conditioned(link.copula, link.side(self.response), sides, params[link.numbers], quickly)
        return span

    def place(self, level: Floats, known: Known, params: Sequence[Floats]) -> Floats:
        """Undo `level`, for a point."""
        for link in reversed(self.chain):
            side = link.side(self.response)
            level = unconditioned(
                link.copula, side, known[link.inputs[1 - side]], level, params[link.numbers]
            )
        return level

    def after(
        self, span: Span, known: Known, params: Sequence[Floats], scored: bool = False
    ) -> tuple[Known, Floats]:
        """Return all that is known once it has a span and, if `scored`, its conditional log density."""
        known, found = known | {alone(self.response): span}, 0.0
        for link in self.chain:
            sides, own = [known[node] for node in link.inputs], params[link.numbers]
            if scored:
                found = found + link.copula.log_likelihood(sides, *own)
            for side, node in enumerate(link.edge.outputs):
                if node in self.needed or (node[0] == self.response and link is not self.chain[-1]):
                    known[node] = conditioned(link.copula, side, sides, own, quickly)
        return known, found

    @property
    def matters(self) -> bool:
        """Whether a later response depends on its value."""
        made = [alone(self.response), *(node for link in self.chain for node in link.edge.outputs)]
        return any(node in self.needed for node in made)


def in_turn(links: Sequence[Link], wished: Sequence[int]) -> list[Turn]:
    """Return responses in an order near the `wished`, in which each has a closed law given those before."""
    left, turns = list(wished), []
    needed: frozenset[Node] = frozenset()
    while left:
        between = inner(links)
        left.remove(last := next(j for j in reversed(left) if j not in between))
        chain = [link for link in links if last in link.edge.pair]
        links = [link for link in links if last not in link.edge.pair]
        turns.append(Turn(last, chain, needed))
        needed = needed.union(*(link.inputs for link in chain))
    return turns[::-1]


@quiet
def drawn(
    turns: Sequence[Turn], cells: Mapping[int, Cells], levels: Sequence[Floats], params: Sequence[Floats]
) -> list[Floats]:
    """Return the responses' places, from independent `levels`: the inverse of Rosenblatt's transform."""
    known: Known = {}
    places = list(levels)
    for turn in turns:
        j = turn.response
        places[j] = x = turn.place(levels[j], known, params)
        if turn.matters:
            known = turn.after(cells[j].around(x, params) if j in cells else Span.point(x), known, params)[0]
    return places


@cache
def _rule(dim: int) -> Rule:
    """Return nodes of shape (dim, points): a product rule for one or two integrals, and Sobol's for more."""
    if dim > 2:
        points = cube_points(dim)
        return Rule(special.logit(points), np.full(points.shape[1], -np.log(points.shape[1])))
    if not dim:
        return Rule(np.zeros((0, 1)), np.zeros(1))
    rule = tanh_sinh(1 / 20, 3.0) if dim == 1 else tanh_sinh(1 / 8, 2.6)
    nodes, log_weights = (np.reshape(np.meshgrid(*[part] * dim), (dim, -1)) for part in rule)
    return Rule(nodes, log_weights.sum(axis=0))


class _Block(NamedTuple):
    """Some rows of an integral. Its arrays' last axes are a grid, the rows and the nodes."""

    turns: Sequence[Turn]
    cells: Mapping[int, Cells]
    points: Mapping[int, np.ndarray]
    pieces: Mapping[int, Sequence[Places]]
    nodes: Mapping[int, np.ndarray]
    params: Sequence[np.ndarray]

    def log_weights(self, position: int, known: Known, axes: int) -> Floats:
        """Return the log of what the turns from a `position` on contribute. Arrays have so many `axes`."""
        if position == len(self.turns):
            return 0.0
        turn, params = self.turns[position], self.params
        j = turn.response
        if j in self.points:
            known, own = turn.after(Span.point(self.points[j]), known, params, scored=True)
            return own + self.log_weights(position + 1, known, axes)
        # The pieces of its range take a new first axis.
        ends = np.stack(np.broadcast_arrays(*(end for piece in self.pieces[j] for end in piece)))
        low, high = (
            part.reshape(len(part), *[1] * (axes - 3), *part.shape[1:]) for part in (ends[::2], ends[1::2])
        )
        is_empty = ~(low < high)
        span = Span.between(np.where(is_empty, -np.inf, low), np.where(is_empty, 0.0, high))
        is_free = np.all(span.open_below & span.open_above)
        levels = span if is_free else turn.level(span, known, params)
        found = np.where(is_empty, -np.inf, levels.log_probability())
        if turn.matters:
            x = turn.place(levels.at(self.nodes[j]), known, params) if j in self.nodes else span.at(0.0)
            seen = self.cells[j].around(x, params) if j in self.cells else Span.point(x)
            known = turn.after(seen, known, params)[0]
        found = found + self.log_weights(position + 1, known, axes + 1)
        # A piece whose chance has rounded to zero leaves the later responses undefined.
        found = np.where(np.isnan(found), -np.inf, found)
        return found[0] if len(found) == 1 else special.logsumexp(found, axis=0)


def log_mass(
    links: Sequence[Link],
    cells: Mapping[int, Cells],
    points: Mapping[int, np.ndarray],
    limits: Mapping[int, Places],
    params: Sequence[np.ndarray],
) -> np.ndarray:
    """Return the log density of some responses at `points`, times the chance that others are within `limits`.

    The rest of those that the links join are integrated out. Every array has shape (grid or 1, rows or 1).
    """
    free = sorted({j for link in links for j in link.edge.pair} - {*points, *limits})
    # A point that comes after a draw can only weigh it, so points come first.
    turns = in_turn(links, [*points, *limits, *free])
    random = [turn.response for turn in turns if turn.matters and turn.response not in points]
    cells = {j: cells[j] for j in inner(links).intersection(cells, random)}
    pieces = {j: [limits.get(j, EVERYWHERE)] for j in (*limits, *free)}
    pieces |= {j: pieces_within(own.margin, params[own.numbers], pieces[j][0]) for j, own in cells.items()}
    integrated = [j for j in random if j not in cells or not cells[j].margin.support.discrete]
    rule = _rule(len(integrated))
    if (terms := len(rule.log_weights) * prod(map(len, pieces.values()))) > MOST_TERMS:
        raise UnsupportedError(
            "This would sum over too many values of the discrete responses that the vine joins others by.",
            "Put them in given, or use simulate().",
        )
    ends = [end for own in pieces.values() for piece in own for end in piece]
    result = np.empty(np.broadcast_shapes((1, 1), *map(np.shape, [*points.values(), *ends, *params])))
    for rows in slices(result.shape[1], AT_ONCE // (terms * len(result))):

        def cut(array: Floats, rows: slice = rows) -> np.ndarray:
            array = np.atleast_2d(array)
            return (array if array.shape[1] == 1 else array[:, rows])[..., None]

        block = _Block(
            turns,
            cells,
            {j: cut(x) for j, x in points.items()},
            {j: [(cut(low), cut(high)) for low, high in own] for j, own in pieces.items()},
            dict(zip(integrated, rule.nodes)),
            list(map(cut, params)),
        )
        found = block.log_weights(0, {}, 3) + rule.log_weights
        result[:, rows] = special.logsumexp(np.where(np.isnan(found), -np.inf, found), axis=-1)
    return result


# The sizes of the grids that close in on a density, and their reach in the arcsinh of its deviations.
GRIDS, REACH = (33, 33, 161), 3.6


def quantile_of_density(
    log_density: Callable[[np.ndarray], np.ndarray], level: Floats, rows: np.ndarray
) -> np.ndarray:
    """Return quantiles of a place, from its log density relative to the logistic one, to about four digits.

    `log_density` takes places of shape (grid, rows or 1), and `rows` says which row each level belongs to.
    """
    centre, scale = np.zeros(1), np.full(1, 1.8)
    for size in GRIDS:
        grid = np.linspace(-REACH, REACH, size)[:, None]
        x = centre + scale * np.sinh(grid)
        logs = log_density(x) + special.log_expit(x) + special.log_expit(-x) + np.log(np.cosh(grid))
        logs = np.maximum(logs - logs.max(axis=0), -500.0)
        if size != GRIDS[-1]:
            weights = special.softmax(logs, axis=0)
            centre = (weights * x).sum(axis=0)
            scale = np.hypot(np.sqrt((weights * (x - centre) ** 2).sum(axis=0)), 0.1 * scale)
    # The log density is taken to be straight between the points of the last grid.
    rises = np.diff(logs, axis=0) + 1e-12
    masses = np.exp(logs[:-1]) * special.exprel(rises)
    masses /= masses.sum(axis=0)
    reached = np.cumsum(masses, axis=0)
    chance, rows = np.broadcast_arrays(special.expit(level), rows)
    step = sum(1 * (row[rows] < chance) for row in reached[:-1])
    share = np.clip(1 - (reached[step, rows] - chance) / masses[step, rows], 0.0, 1.0)
    within = np.clip(np.log1p(share * np.expm1(rises[step, rows])) / rises[step, rows], 0.0, 1.0)
    return centre[rows] + scale[rows] * np.sinh(-REACH + 2 * REACH * (step + within) / len(masses))
