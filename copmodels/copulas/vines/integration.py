"""Drawing a vine's responses one after another, at random or at the nodes of an integral (Genz 1992)."""

from collections.abc import Collection, Mapping, Sequence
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
from copmodels.numerics.peaks import log_logistic
from copmodels.numerics.quadrature import Rule, slices, tanh_sinh
from copmodels.numerics.span import Span

# The most terms in one row's sum, and those that are worked on at once.
MOST_TERMS, AT_ONCE = 10_000_000, 32768
# How often a rule is fitted to its integrand.
ADAPTATIONS = 3
LOGISTIC_VARIANCE = np.pi**2 / 3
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


def product_of(first: Rule, second: Rule) -> Rule:
    """Return the rule of all pairs of nodes, which have shape (dim, points)."""
    a, b = np.indices((len(first.log_weights), len(second.log_weights))).reshape(2, -1)
    nodes = np.vstack([first.nodes[..., a], second.nodes[..., b]])
    return Rule(nodes, first.log_weights[a] + second.log_weights[b])


@cache
def rule_over(dim: int) -> Rule:
    """Return nodes of shape (dim, points): a product rule for one or two integrals, and Sobol's for more."""
    if dim > 2:
        points = cube_points(dim)
        return Rule(special.logit(points), np.full(points.shape[1], -np.log(points.shape[1])))
    if not dim:
        return Rule(np.zeros((0, 1)), np.zeros(1))
    if dim == 2:
        return product_of(*[tanh_sinh(1 / 8, 2.6)] * 2)
    return product_of(rule_over(0), tanh_sinh(1 / 20, 3.0))


class _Block(NamedTuple):
    """Some rows of an integral. Its arrays' last axes are a grid, the rows and the nodes."""

    turns: Sequence[Turn]
    cells: Mapping[int, Cells]
    points: Mapping[int, np.ndarray]
    pieces: Mapping[int, Sequence[Places]]
    nodes: Mapping[int, np.ndarray]
    params: Sequence[np.ndarray]

    def log_terms(self, nodes: np.ndarray, log_weights: np.ndarray) -> np.ndarray:
        """Return the log of each term of the sum, given nodes with a first axis for the responses."""
        found = self._replace(nodes=dict(zip(self.nodes, nodes))).log_weights(0, {}, 3) + log_weights
        return np.where(np.isnan(found), -np.inf, found)

    def adapted(self, rule: Rule) -> Rule:
        """Return a rule for each row, moved and shaped to where the `points` leave the integrand its mass."""
        few = self._replace(points={j: x[:: max(len(x) // 8, 1)] for j, x in self.points.items()})
        prior = sum(log_logistic(x) for x in few.points.values())
        moved, spread = rule, np.eye(len(rule.nodes))
        for _ in range(ADAPTATIONS):
            shares = np.nan_to_num(
                special.softmax(special.logsumexp(few.log_terms(*moved) + prior, axis=0), axis=-1)
            )
            nodes = np.moveaxis(moved.nodes.reshape(len(rule.nodes), -1, shares.shape[-1]), 0, 1)
            centre = nodes @ shares[..., None]
            variance = (nodes - centre) * shares[:, None] @ np.swapaxes(nodes - centre, 1, 2)
            # The fewer nodes have weight, the less their variance tells, and the more of the last is kept.
            spread = variance / LOGISTIC_VARIANCE + np.linalg.norm(shares, axis=-1)[:, None, None] * spread
            root = np.linalg.cholesky(spread)
            nodes = np.moveaxis(centre + root @ rule.nodes, 1, 0)
            volume = np.log(np.diagonal(root, 0, 1, 2)).sum(axis=1, keepdims=True)
            ratio = log_logistic(nodes).sum(axis=0) - log_logistic(rule.nodes).sum(axis=0)
            moved = Rule(nodes, rule.log_weights + ratio + volume)
        return moved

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
    rule, order = rule_over(len(integrated)), [turn.response for turn in turns]
    # A point that follows a draw may leave few nodes any weight. A grid of points covers them all.
    is_weighed = len(integrated) > 1 and any(
        len(x) == 1 and order.index(j) > order.index(integrated[0]) for j, x in points.items()
    )
    ends = [end for own in pieces.values() for piece in own for end in piece]
    grid, count = np.broadcast_shapes((1, 1), *map(np.shape, [*points.values(), *ends, *params]))
    result = np.empty((grid, count))
    if (terms := grid * len(rule.log_weights) * prod(map(len, pieces.values()))) > MOST_TERMS:
        raise UnsupportedError(
            "This would sum over too many values of the discrete responses that the vine joins others by.",
            "Put them in given, or use simulate().",
        )
    for rows in slices(count, AT_ONCE // terms):

        def cut(array: Floats, rows: slice = rows) -> np.ndarray:
            table = np.atleast_2d(array)
            return (table if table.shape[-1] == 1 else table[:, rows])[..., None]

        block = _Block(
            turns,
            cells,
            {j: cut(x) for j, x in points.items()},
            {j: [(cut(low), cut(high)) for low, high in own] for j, own in pieces.items()},
            dict(zip(integrated, rule.nodes)),
            list(map(cut, params)),
        )
        result[:, rows] = special.logsumexp(
            block.log_terms(*(block.adapted(rule) if is_weighed else rule)), axis=-1
        )
    return result
