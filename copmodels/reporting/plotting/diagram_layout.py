"""Where the boxes, arrows and labels of a path diagram go. Lengths are in points, and y runs down."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from itertools import combinations, pairwise

import numpy as np
from scipy.optimize import isotonic_regression

from copmodels.errors import InputError

Pair = tuple[str, str]
Size = tuple[float, float]

_PORT_SPACING = 6.5  # Between the arrows that meet one side of a box.
_LANE_HEIGHT = 2.0  # Of the room kept for an arrow that passes through a layer.
_ROW_GAP = 20.0
_PAGE_WIDTH = 400  # Of the boxes; a narrower diagram may spread out at no cost.
_SAMPLES = 161  # Points along each curve.
_CLEARANCE = 6.0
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
    """An arrow, or if `mutual` a double arrow. `arrange` fills in its `curve` and the place of its label."""

    pair: Pair
    mutual: bool
    label_size: Size
    curve: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))
    label: Box = Box(0, 0, 0, 0)


def assign_layers(nodes: Sequence[str], paths: Sequence[Pair]) -> dict[str, int]:
    """Return the length of the longest route into each node."""
    parents = {node: [source for source, target in paths if target == node] for node in nodes}
    layer: dict[str, int] = {}
    try:
        for node in TopologicalSorter(parents).static_order():
            layer[node] = max((layer[parent] + 1 for parent in parents[node]), default=0)
    except CycleError as error:
        cycle = " -> ".join(map(str, error.args[1]))
        raise InputError(f"The paths form a cycle: {cycle}. Leave one of them out.") from None
    return {node: layer[node] for node in nodes}


def arrange(sizes: Mapping[str, Size], layer: Mapping[str, int], edges: Sequence[Edge]) -> dict[str, Box]:
    """Return a box for each node, and route and label `edges`, spreading out until nothing overlaps."""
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
    while True:
        boxes = _place_boxes(columns, links, sizes, layer, arcs, edges, spread)
        _route(boxes, chains, arcs, layer, spread)
        nodes = {node: boxes[node] for node in sizes}
        crossed = _place_labels(edges, list(nodes.values()))
        # A label that other lines run behind is worth a little more room, but not a huge figure.
        has_room = spread < 2 and max(box.corners[1, 0] for box in nodes.values()) * 1.2 < _PAGE_WIDTH
        if crossed == 0 or (np.isfinite(crossed) and not has_room):
            return nodes
        spread *= 1.2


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
    sizes: Mapping[str, Size],
    layer: Mapping[str, int],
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
        spans = [abs(y[a] - y[b]) for a, b in (arc.pair for arc in arcs) if 0 < depth == layer[a]]
        bulge = max((_bulge(span, spread) for span in spans), default=0)
        # Past an arc and half of its label, the arrows that it crosses need room for labels of their own.
        left += width + max(
            (label_width + 42) * spread, 0.7 * drop, bulge + 1.5 * label_width + 18 if bulge else 0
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
        weight = 4.0 ** sum(isinstance(item, tuple) for item in (a, b))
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
    layer: Mapping[str, int],
    spread: float,
) -> None:
    # Each side of a box lists its edges by the direction in which they leave, so that none cross there.
    sides: dict[tuple[Hashable, int], list[tuple[float, Edge]]] = defaultdict(list)
    for edge, chain in chains.items():
        for node, towards, side in ((chain[0], chain[1], 1), (chain[-1], chain[-2], -1)):
            sides[node, side].append((boxes[towards].y - boxes[node].y, edge))
    outward = {arc: 1 if layer[arc.pair[0]] else -1 for arc in arcs}
    for arc in arcs:
        for node, other in (arc.pair, arc.pair[::-1]):
            sides[node, outward[arc]].append((1e9 / (boxes[other].y - boxes[node].y), arc))
    port = {}
    for (node, side), leaving in sides.items():
        box = boxes[node]
        for rank, (_, edge) in enumerate(sorted(leaving, key=lambda entry: entry[0]), 1):
            level = box.y + box.height * (rank / (len(leaving) + 1) - 0.5)
            port[edge, node] = np.array([box.x + side * box.width / 2, level])

    for arc in arcs:
        start, end = (port[arc, node] for node in arc.pair)
        push = np.array([outward[arc] * _bulge(abs(end[1] - start[1]), spread) * 4 / 3, 0])
        lean = 0.12 * (end - start)
        arc.curve = _smooth([start, start + push + lean, end + push - lean, end])
    solid = [box for item, box in boxes.items() if not isinstance(item, tuple)]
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


def _place_labels(edges: Sequence[Edge], boxes: list[Box]) -> float:
    """Put each label on its edge, clear of boxes and labels, where the fewest other edges pass.

    Returns how many edges pass behind labels, or infinity if some label has no place.
    """
    if not edges:
        return 0
    curves = np.array([edge.curve for edge in edges])
    # Boxes are widened to keep labels off the arrowheads.
    taken = [(box.x, box.y, box.width + 18, box.height + 2) for box in boxes]
    spots = np.arange(8, _SAMPLES - 8, 3)
    crossed = 0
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
        hidden = (np.abs(centres[:, None] - curves[nearby]) < size / 2 + 1).all(axis=-1)
        owners = np.nonzero(nearby)[0]
        passing = np.array([len(set(owners[points])) for points in hidden])
        # The label of an arc is easily misread away from its crown.
        astray = np.abs(spots / _SAMPLES - 0.49) * (5 if edge.mutual else 1)
        cost = np.where(apart.any(axis=-1).all(axis=-1), passing + astray, np.inf)
        best = cost.argmin()
        if np.isinf(cost[best]):
            return np.inf
        edge.label = Box(*centres[best], *size)
        taken.append((*centres[best], *size))
        crossed += passing[best]
    return crossed
