"""Where the boxes, arrows and labels of a path diagram go. Lengths are in points, and y runs down."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from itertools import combinations, pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.optimize import isotonic_regression

from copmodels.errors import InputError


class Joint(NamedTuple):
    """The point on the arrow from `source` to `target` at which its moderators aim."""

    source: str
    target: str


Node: TypeAlias = str | Joint
Pair = tuple[Node, Node]
Size = tuple[float, float]

_PORT_SPACING = 6.5  # Between the arrows that meet one side of a box.
_LANE_HEIGHT = 2.0  # Of the room kept for an arrow that passes through a layer.
_ROW_GAP = 20.0
_PAGE_WIDTH = 400  # Of the boxes; a narrower diagram may spread out at no cost.
_SAMPLES = 161  # Points along each curve.
_CLEARANCE = 6.0
_LABEL_MARGIN = 2.5  # That other lines keep from a label.
_STUB_SPARE = 24.0  # Of a level stub, beside its label.
_TOUCHING, _LONGEST_TOUCH = 2.5, 25.0  # How near two lines may be, and over what length.
# The corners of a lane: the side of its layer, and how far outside. Rounding these cuts no box.
_TURNS = ((-1, 12), (-1, -6), (1, -6), (1, 12))


@dataclass(frozen=True)
class Box:
    """A rectangle by its centre and size."""

    x: float
    y: float
    width: float
    height: float

    def covers(self, points: np.ndarray, margin: float = 0) -> np.ndarray:
        """Tell which of `points`, of shape (..., 2), are within `margin` of the rectangle."""
        half = np.array([self.width, self.height]) / 2 + margin
        return (np.abs(points - [self.x, self.y]) < half).all(axis=-1)

    @property
    def corners(self) -> np.ndarray:
        """The corners with the least and the greatest coordinates."""
        return np.array([self.x, self.y]) + np.outer([-0.5, 0.5], [self.width, self.height])


@dataclass(eq=False)
class Edge:
    """An arrow, or if `mutual` a double arrow. `arrange` fills in its `curve` and the place of its label.

    A `Joint` is a point on an arrow. The edge that leads up to it has no label, and those that moderate do.
    """

    pair: Pair
    mutual: bool
    label_size: Size
    curve: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))
    label: Box = Box(0, 0, 0, 0)


def assign_layers(nodes: Sequence[Node], paths: Sequence[Pair]) -> dict[Node, int]:
    """Return the length of the longest route into each node."""
    parents = {node: [source for source, target in paths if target == node] for node in nodes}
    layer: dict[Node, int] = {}
    try:
        for node in TopologicalSorter(parents).static_order():
            layer[node] = max((layer[parent] + 1 for parent in parents[node]), default=0)
    except CycleError as error:
        cycle = " -> ".join(map(str, error.args[1]))
        raise InputError(f"The paths form a cycle: {cycle}. Leave one of them out.") from None
    return {node: layer[node] for node in nodes}


def arrange(sizes: Mapping[Node, Size], layer: Mapping[Node, int], edges: Sequence[Edge]) -> dict[Node, Box]:
    """Return a box for each node, and route and label `edges`, so that no line runs behind a label.

    Labels go midway along their edges if a little spreading out allows. Otherwise each edge ends in a level
    stub, which no other crosses, and has its label there.
    """
    # An edge's chain is its two nodes, from left to right, with a lane between them for each layer it passes.
    chains: dict[Edge, list[Hashable]] = {}
    columns: list[list[Hashable]] = [[] for _ in range(max(layer.values()) + 1)]
    for node, depth in layer.items():
        columns[depth].append(node)
    for edge in edges:
        left, right = sorted(edge.pair, key=layer.__getitem__)
        if layer[left] < layer[right]:
            lanes = [(edge, depth) for depth in range(layer[left] + 1, layer[right])]
            chains[edge] = [left, *lanes, right]
            for lane in lanes:
                columns[lane[1]].append(lane)
    links = [link for chain in chains.values() for link in pairwise(chain)]
    columns = _untangle(columns, links)
    arcs = [edge for edge in edges if edge not in chains]

    spread = 1.0
    while spread < 2:
        boxes = _place_boxes(columns, links, sizes, layer, arcs, edges, spread)
        _route(boxes, chains, arcs, layer, spread)
        nodes = {node: boxes[node] for node in sizes}
        if _place_labels(edges, [box for node, box in nodes.items() if not isinstance(node, Joint)]):
            return nodes
        if max(box.corners[1, 0] for box in nodes.values()) * 1.2 > _PAGE_WIDTH:
            break
        spread *= 1.2
    stubs = _Stubs(sizes, layer, edges)
    boxes = _place_boxes(columns, links, stubs.sizes, layer, arcs, [], 1.0)
    _route(boxes, chains, arcs, layer, 1.0, stubs=True)
    return stubs.drawn(boxes)


class _Stubs:
    """Room at the left of each box for a level end of each edge that arrives there, with its label."""

    def __init__(self, sizes: Mapping[Node, Size], layer: Mapping[Node, int], edges: Sequence[Edge]) -> None:
        self._layer, self._edges = layer, edges
        self._lengths: dict[int, float] = defaultdict(float)
        arriving: dict[Node, list[float]] = defaultdict(list)
        for edge in edges:
            depth = max(layer[node] for node in edge.pair)
            self._lengths[depth] = max(self._lengths[depth], edge.label_size[0] + _STUB_SPARE)
            for node in (node for node in edge.pair if layer[node] == depth):
                arriving[node].append(edge.label_size[1] + _LABEL_MARGIN)
        self.sizes = {
            node: (
                width + self._lengths[layer[node]],
                max(height, max(arriving[node], default=0) * len(arriving[node])),
            )
            for node, (width, height) in sizes.items()
        }

    def drawn(self, boxes: Mapping[Hashable, Box]) -> dict[Node, Box]:
        """Run each edge on along its stub, put its label there, and return the boxes without that room."""
        for edge in self._edges:
            ends = [edge.curve[0], edge.curve[-1]]
            length = self._lengths[max(self._layer[node] for node in edge.pair)]
            edge.label = Box(ends[1][0] + length / 2 - 4, ends[1][1], *edge.label_size)
            onward = np.linspace(0, length, 30)[1:, None] * [1, 0]
            start = (
                (ends[0] + onward)[::-1]
                if len({self._layer[node] for node in edge.pair}) == 1
                else onward[:0]
            )
            edge.curve = np.vstack([start, edge.curve, ends[1] + onward])
            if isinstance(edge.pair[1], Joint):
                edge.curve = np.vstack(
                    [edge.curve, np.linspace(edge.curve[-1], _dot(boxes[edge.pair[1]]), 20)[1:]]
                )
        lengths = {node: self._lengths[self._layer[node]] for node in self.sizes}
        return {
            node: replace(boxes[node], x=boxes[node].x + length / 2, width=boxes[node].width - length)
            for node, length in lengths.items()
        }


def _dot(box: Box) -> np.ndarray:
    """Return where a joint is in its box: at the middle of the right side, from which its arrow goes on."""
    return np.array([box.x + box.width / 2, box.y])


def _is_lane(item: Hashable) -> bool:
    return not isinstance(item, str | Joint)


def _untangle(columns: list[list[Hashable]], links: list[tuple[Hashable, Hashable]]) -> list[list[Hashable]]:
    """Order each column by the mean position of its neighbours, and keep the order that crosses least."""

    def ranks(order: list[list[Hashable]]) -> dict[Hashable, float]:
        return {item: rank - (len(column) - 1) / 2 for column in order for rank, item in enumerate(column)}

    before, after = defaultdict(list), defaultdict(list)
    for left, right in links:
        before[right].append(left)
        after[left].append(right)

    def crossings(order: list[list[Hashable]]) -> int:
        rank = ranks(order)
        gutters = ([(rank[a], rank[b]) for a in column for b in after[a]] for column in order)
        return sum((a - c) * (b - d) < 0 for gutter in gutters for (a, b), (c, d) in combinations(gutter, 2))

    orders = [columns]
    for sweep in range(8):
        order = list(orders[-1])
        neighbours = after if sweep % 2 else before
        for depth in range(len(order))[:: -1 if sweep % 2 else 1]:
            rank = ranks(order)
            pull = {item: np.mean([rank[n] for n in neighbours[item] or [item]]) for item in order[depth]}
            order[depth] = sorted(order[depth], key=pull.__getitem__)
        orders.append(order)
    return min(orders, key=crossings)


def _place_boxes(
    columns: list[list[Hashable]],
    links: list[tuple[Hashable, Hashable]],
    sizes: Mapping[Node, Size],
    layer: Mapping[Node, int],
    arcs: Sequence[Edge],
    edges: Sequence[Edge],
    spread: float,
) -> dict[Hashable, Box]:
    heights: dict[Hashable, float] = defaultdict(lambda: _LANE_HEIGHT)
    for node, (_, height) in sizes.items():
        ports = [sum(link[side] == node for link in links) for side in (0, 1)]
        ports[layer[node] == 0] += sum(node in arc.pair for arc in arcs)
        heights[node] = max(height, _PORT_SPACING * (max(ports) + 1))
    y = _levels(columns, links, heights, _ROW_GAP * spread)

    label_width = max((edge.label_size[0] for edge in edges), default=0)
    boxes, left = {}, 0.0
    for depth, column in enumerate(columns):
        # One width for a layer keeps its boxes out of the gutters, where all the slanting is done.
        width = max(size[0] for node, size in sizes.items() if layer[node] == depth)
        boxes.update({item: Box(left + width / 2, y[item], width, heights[item]) for item in column})
        drop = max((abs(y[a] - y[b]) for a, b in links if a in column), default=0)
        # Without `edges` to label in the gutters, arcs are at the left of their layer.
        spans = [
            abs(y[a] - y[b]) for a, b in (arc.pair for arc in arcs) if 0 < layer[a] == depth + (not edges)
        ]
        bulge = max((_bulge(span, spread) for span in spans), default=0)
        # Past an arc and half of its label, the arrows that it crosses need room for labels of their own.
        left += width + max(
            (label_width + 42) * spread,
            (0.7 if edges else 0.5) * drop,
            bulge + 1.5 * label_width + 18 if bulge else 0,
        )
    return boxes


def _levels(
    columns: list[list[Hashable]],
    links: list[tuple[Hashable, Hashable]],
    heights: Mapping[Hashable, float],
    gap: float,
) -> dict[Hashable, float]:
    """Move each item towards its neighbours, in order and `gap` apart. Lanes pull hardest."""
    neighbours = defaultdict(list)
    for a, b in links:
        weight = 4.0 ** sum(_is_lane(item) for item in (a, b))
        neighbours[a].append((b, weight))
        neighbours[b].append((a, weight))
    offsets = [
        np.cumsum([0, *((heights[a] + heights[b]) / 2 + gap for a, b in pairwise(column))])
        for column in columns
    ]
    y = {
        item: at - packed[-1] / 2
        for column, packed in zip(columns, offsets)
        for item, at in zip(column, packed)
    }
    for _ in range(20):
        for column, packed in zip(columns, offsets):
            ties = [neighbours[item] or [(item, 0.01)] for item in column]
            weights = np.array([sum(weight for _, weight in tie) for tie in ties])
            wanted = np.array([sum(y[other] * weight for other, weight in tie) for tie in ties]) / weights
            y.update(zip(column, isotonic_regression(wanted - packed, weights=weights).x + packed))
    return y


def _bulge(span: float, spread: float) -> float:
    return (14 + 0.3 * span) * spread**0.5


def _route(
    boxes: Mapping[Hashable, Box],
    chains: Mapping[Edge, list[Hashable]],
    arcs: Sequence[Edge],
    layer: Mapping[Node, int],
    spread: float,
    stubs: bool = False,
) -> None:
    # Each side of a box lists its edges by the direction in which they leave, so that none cross there.
    sides: dict[tuple[Hashable, int], list[tuple[float, Edge]]] = defaultdict(list)
    for edge, chain in chains.items():
        for node, towards, side in ((chain[0], chain[1], 1), (chain[-1], chain[-2], -1)):
            sides[node, side].append((boxes[towards].y - boxes[node].y, edge))
    outward = {arc: 1 if layer[arc.pair[0]] and not stubs else -1 for arc in arcs}
    for arc in arcs:
        for node, other in (arc.pair, arc.pair[::-1]):
            sides[node, outward[arc]].append((1e9 / (boxes[other].y - boxes[node].y), arc))
    port = {}
    for (node, side), leaving in sides.items():
        box = boxes[node]
        for rank, (_, edge) in enumerate(sorted(leaving, key=lambda entry: entry[0]), 1):
            share = (rank - 0.5) / len(leaving) if stubs and side < 0 else rank / (len(leaving) + 1)
            level = box.y + box.height * (share - 0.5)
            port[edge, node] = np.array([box.x + side * box.width / 2, level])

    for arc in arcs:
        start, end = (port[arc, node] for node in arc.pair)
        push = np.array([outward[arc] * _bulge(abs(end[1] - start[1]), spread) * 4 / 3, 0])
        lean = 0.12 * (end - start)
        arc.curve = _smooth([start, start + push + lean, end + push - lean, end])
    solid = [box for item, box in boxes.items() if isinstance(item, str)]
    for edge, chain in chains.items():
        start, end = port[edge, chain[0]], port[edge, chain[-1]]
        edge.curve = _smooth([start, end])
        others = (box for box in solid if box not in (boxes[chain[0]], boxes[chain[-1]]))
        if len(chain) == 2 and edge.mutual:
            edge.curve = _smooth([start, (start + end) / 2 + [0, 20], end])
        elif len(chain) > 2 and (edge.mutual or any(b.covers(edge.curve, _CLEARANCE).any() for b in others)):
            _take_lanes(edge, [boxes[lane] for lane in chain[1:-1]])
    # A straight line may stray onto another edge's lane, where the two could not be told apart.
    for edge, chain in chains.items():
        if len(chain) > 2 and any(_runs_along(edge, other) for other in chains if other is not edge):
            _take_lanes(edge, [boxes[lane] for lane in chain[1:-1]])
    for edge in () if stubs else chains:
        if isinstance(edge.pair[1], Joint):
            edge.curve = _smooth([*edge.curve[:-1:20], edge.curve[-1], _dot(boxes[edge.pair[1]])])


def _take_lanes(edge: Edge, lanes: Sequence[Box]) -> None:
    turns = [(lane.x + side * (lane.width / 2 + by), lane.y) for lane in lanes for side, by in _TURNS]
    edge.curve = _smooth([edge.curve[0], *np.array(turns), edge.curve[-1]])


def _runs_along(edge: Edge, other: Edge) -> bool:
    """Tell whether two edges, each from left to right, touch for longer than it takes to cross."""
    x, y = edge.curve.T
    gap = np.abs(y - np.interp(x, other.curve[:, 0], other.curve[:, 1], left=np.inf, right=np.inf))
    return bool(np.diff(x)[gap[1:] < _TOUCHING].sum() > _LONGEST_TOUCH)


def _smooth(corners: Sequence[np.ndarray]) -> np.ndarray:
    """Round a line's corners by Chaikin's cutting, and return evenly spaced points along it."""
    points = np.array(corners)
    for _ in range(5):
        cuts = np.stack(
            [0.75 * points[:-1] + 0.25 * points[1:], 0.25 * points[:-1] + 0.75 * points[1:]], axis=1
        )
        points = np.vstack([points[:1], cuts.reshape(-1, 2)[1:-1], points[-1:]])
    along = np.r_[0, np.cumsum(np.hypot(*np.diff(points, axis=0).T))]
    even = np.linspace(0, along[-1], _SAMPLES)
    return np.column_stack([np.interp(even, along, coordinate) for coordinate in points.T])


def _place_labels(edges: Sequence[Edge], boxes: list[Box]) -> bool:
    """Put each label on its edge, clear of boxes, labels and other edges. Tell whether all found a place."""
    if not edges:
        return True
    curves = np.array([edge.curve for edge in edges])
    # Boxes are widened to keep labels off the arrowheads.
    taken = [(box.x, box.y, box.width + 18, box.height + 2) for box in boxes]
    spots = np.arange(8, _SAMPLES - 8, 3)
    # Arcs and short edges have the least choice, so they choose first.
    steps = np.hypot(*(curves[:, 1] - curves[:, 0]).T)
    for index in np.lexsort((steps, [not edge.mutual for edge in edges])):
        edge = edges[index]
        if not edge.label_size[0]:
            continue
        centres, size, blocked = edge.curve[spots], np.array(edge.label_size), np.array(taken)
        apart = np.abs(centres[:, None] - blocked[:, :2]) >= (size + blocked[:, 2:]) / 2 + 1
        nearby = ((curves > edge.curve.min(axis=0) - size) & (curves < edge.curve.max(axis=0) + size)).all(
            axis=-1
        )
        nearby[index] = False
        hidden = (
            (np.abs(centres[:, None] - curves[nearby]) < size / 2 + _LABEL_MARGIN).all(axis=-1).any(axis=-1)
        )
        # The label of an arc is easily misread away from its crown.
        astray = np.abs(spots / _SAMPLES - 0.49) * (5 if edge.mutual else 1)
        cost = np.where(apart.any(axis=-1).all(axis=-1) & ~hidden, astray, np.inf)
        best = cost.argmin()
        if np.isinf(cost[best]):
            return False
        edge.label = Box(*centres[best], *size)
        taken.append((*centres[best], *size))
    return True
