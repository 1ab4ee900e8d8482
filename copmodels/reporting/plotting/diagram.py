"""Path diagrams."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from types import MappingProxyType

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, FancyBboxPatch, Polygon

from copmodels.errors import InputError, suggest
from copmodels.reporting.plotting import style
from copmodels.reporting.plotting.diagram_layout import Box, Edge, Joint, Node, Size, arrange, assign_layers
from copmodels.reporting.plotting.lettering import (
    FONT_SIZE,
    LINE_HEIGHT,
    SMALL_SIZE,
    panel_size,
    text_width,
    wrap,
)
from copmodels.reporting.plotting.style import COLOURS, GREY, INK

MAX_CORRELATIONS = 10  # In one layer: all the pairs of five variables.
MAX_LINES = 6  # On one arrow.
_NAME_WIDTH = 92
_HEAD_LENGTH, _HEAD_WIDTH = 6.0, 4.2
_MARGIN = 6
_JOINT_SIZE, _DOT = (26.0, 44.0), 1.8

Pair = tuple[str, str]
Values = float | Mapping[str, float]
"""The number on an arrow, or several by name, as for the levels of a factor."""


def draw_path_diagram(
    nodes: Sequence[str],
    paths: Mapping[Pair, Values],
    correlations: Mapping[Pair, float],
    *,
    digits: int = 2,
    moderators: Mapping[tuple[str, str, str], Values] = MappingProxyType({}),
    weak: Collection[tuple[str, ...]] = (),
    note: str = "",
    captions: Mapping[str, str] = MappingProxyType({}),
    ax: Axes | None = None,
    pyplot: bool = True,
) -> Figure:
    """Draw variables as boxes in layers from left to right, joined by labelled arrows.

    Parameters
    ----------
    nodes : sequence of str
        The variables. Their order is kept unless another has fewer crossings.
    paths : mapping
        From (source, target) to the number or numbers on an arrow. The paths may not form a cycle.
    correlations : mapping
        From a pair to the number on a curved double arrow. Of more than ten in one layer, the largest in
        size are drawn, and the figure says so.
    digits : int
        Decimal places of the numbers.
    moderators : mapping
        From (moderator, source, target) to the number on an arrow that ends on one of the `paths`.
    weak : collection
        The paths, correlations and moderators to dash.
    note : str
        A line under the diagram.
    captions : mapping
        From a variable to a line under its name, such as its R².
    ax : Axes, optional
        The diagram is shrunk to fit it. By default a figure is made to the diagram's size.
    pyplot : bool
        Whether a new figure shows in a notebook and with ``plt.show()``.

    Returns
    -------
    Figure
    """
    _check(nodes, [*paths, *correlations])
    joints = list(dict.fromkeys(Joint(source, target) for _, source, target in moderators))
    arrows = _through_joints(paths, moderators)
    layer = assign_layers([*nodes, *joints], list(arrows))
    strongest = _strongest(correlations, layer)
    names = {node: wrap(node, _NAME_WIDTH, max_lines=5) for node in nodes}
    under = {node: wrap(captions.get(node, ""), _NAME_WIDTH, SMALL_SIZE) for node in nodes}
    sizes: dict[Node, Size] = dict.fromkeys(joints, _JOINT_SIZE)
    for node in nodes:
        name, caption = _text_size(names[node], FONT_SIZE), _text_size(under[node], SMALL_SIZE)
        sizes[node] = (max(name[0], caption[0], 26) + 14, name[1] + caption[1] + 11)
    labels = {}
    for mutual, values in ((False, arrows.items()), (True, strongest.items())):
        for pair, value in values:
            text = _label(value, digits)
            labels[Edge(pair, mutual, _text_size(text, SMALL_SIZE, pad=2))] = text
    boxes = arrange(sizes, layer, list(labels))

    everything = [box.corners for box in boxes.values()] + [edge.curve for edge in labels]
    points = np.vstack(everything + [edge.label.corners for edge in labels])
    low, high = points.min(axis=0) - _MARGIN, points.max(axis=0) + _MARGIN
    if len(strongest) < len(correlations):
        note = f"Only the {len(strongest)} strongest of {len(correlations)} correlations are drawn. {note}"
    if note:
        note = wrap(note, high[0] - low[0] - 2 * _MARGIN, SMALL_SIZE)
        high[1] += _text_size(note, SMALL_SIZE)[1] + _MARGIN
    if ax is None:
        width, height = (high - low) / 72
        figure = style.new_figure(width, height, pyplot)

    with style.styled():
        ax = ax or figure.add_axes((0, 0, 1, 1))
        scale = _frame(ax, low, high)
        for edge, text in labels.items():
            dashed = _subject(edge) in weak or (edge.mutual and edge.pair[::-1] in weak)
            _draw_edge(ax, edge, text, dashed, scale)
        for node in nodes:
            _draw_node(ax, boxes[node], names[node], under[node], layer[node] > 0, scale)
        for box in map(boxes.__getitem__, joints):
            ax.add_patch(Circle((box.x + box.width / 2, box.y), _DOT, color=INK, linewidth=0, zorder=3))
        if note:
            ax.text(
                low[0] + _MARGIN, high[1] - _MARGIN, note, size=SMALL_SIZE * scale, color=GREY, va="bottom"
            )
    return style.figure_of(ax)


def _check(nodes: Sequence[str], pairs: list[Pair]) -> None:
    if len(nodes) == 0 or len(set(nodes)) < len(nodes):
        raise InputError("A path diagram needs at least one variable, and each only once.")
    for pair in pairs:
        if pair[0] == pair[1]:
            raise InputError(f"An arrow joins {pair[0]!r} to itself. Leave it out.")
        for node in pair:
            if node not in nodes:
                raise InputError(f"An arrow ends at {node!r}, which is not a node. {suggest(node, nodes)}")


def _strongest(correlations: Mapping[Pair, float], layer: Mapping[Node, int]) -> dict[Pair, float]:
    def strength(pair: Pair) -> float:
        # NaN would upset the sort.
        return 0.0 if np.isnan(correlations[pair]) else abs(correlations[pair])

    counts: Counter[int] = Counter()
    strongest = {}
    for pair in sorted(correlations, key=strength, reverse=True):
        depth = max(layer[node] for node in pair)
        counts[depth] += 1
        if counts[depth] <= MAX_CORRELATIONS:
            strongest[pair] = correlations[pair]
    return strongest


def _through_joints(
    paths: Mapping[Pair, Values], moderators: Mapping[tuple[str, str, str], Values]
) -> dict[tuple[Node, Node], Values]:
    """Return the arrows, with each that is moderated split at a joint, and its number on the second part."""
    arrows: dict[tuple[Node, Node], Values] = {}
    for (source, target), value in paths.items():
        if any(key[1:] == (source, target) for key in moderators):
            arrows |= {(source, (joint := Joint(source, target))): {}, (joint, target): value}
        else:
            arrows[source, target] = value
    return arrows | {(moderator, Joint(*pair)): value for (moderator, *pair), value in moderators.items()}


def _subject(edge: Edge) -> tuple[Node, ...]:
    """Return the path, correlation or moderator that an edge is a part of."""
    start, end = edge.pair
    if isinstance(end, Joint):
        return end if start == end.source else (start, *end)
    return start if isinstance(start, Joint) else edge.pair


def _label(values: Values, digits: int) -> str:
    if not isinstance(values, Mapping):
        return _signed(values, digits)
    lines = [
        f"{wrap(name, _NAME_WIDTH / 1.5, SMALL_SIZE, 1)}{': ' * bool(name)}{_signed(value, digits)}"
        for name, value in values.items()
    ]
    more = f"and {len(lines) - MAX_LINES + 1} more"
    return "\n".join(lines if len(lines) <= MAX_LINES else [*lines[: MAX_LINES - 1], more])


def _signed(value: float, digits: int) -> str:
    """Write a number with a true minus sign, and none on a zero."""
    return f"{value:z.{digits}f}".replace("-", "−")


def _text_size(text: str, size: float, pad: float = 0) -> Size:
    if not text:
        return 0, 0
    return text_width(text, size) + 2 * pad, len(text.splitlines()) * size * LINE_HEIGHT + pad


def _frame(ax: Axes, low: np.ndarray, high: np.ndarray) -> float:
    """Centre the rectangle from `low` to `high` in `ax`, and return the scale at which it fits."""
    room = np.array(panel_size(ax))
    scale = min(*(room / (high - low)), 1.25)
    start, end = (low + high - room / scale) / 2, (low + high + room / scale) / 2
    ax.set(xlim=(start[0], end[0]), ylim=(end[1], start[1]), aspect="equal")
    ax.set_axis_off()
    return scale


def _draw_node(ax: Axes, box: Box, name: str, caption: str, is_response: bool, scale: float) -> None:
    ax.add_patch(
        FancyBboxPatch(
            tuple(box.corners[0]),
            box.width,
            box.height,
            "round,pad=0,rounding_size=2.5",
            facecolor="#e8f1f8" if is_response else "white",
            edgecolor=INK,
            linewidth=0.8 * scale,
            zorder=3,
        )
    )
    above = box.y - _text_size(caption, SMALL_SIZE)[1] / 2
    below = box.y + _text_size(name, FONT_SIZE)[1] / 2 + 1
    for text, y, size in ((name, above, FONT_SIZE), (caption, below, SMALL_SIZE)):
        if text:
            ax.text(box.x, y, text, size=size * scale, ha="center", va="center", zorder=4, parse_math=False)


def _draw_edge(ax: Axes, edge: Edge, text: str, dashed: bool, scale: float) -> None:
    moderates, curve = len(_subject(edge)) == 3, edge.curve
    colour = COLOURS[0] if edge.mutual else COLOURS[1] if moderates else INK
    if moderates:
        curve = curve[np.hypot(*(curve - curve[-1]).T) > _DOT]
    for _ in range(2 if edge.mutual else 1 if text else 0):
        # The line stops at the base of the head, which keeps the tip sharp.
        tip = curve[-1]
        curve = curve[np.hypot(*(curve - tip).T) > _HEAD_LENGTH]
        back = (curve[-1] - tip) / np.hypot(*(curve[-1] - tip))
        base, across = tip + _HEAD_LENGTH * back, np.array([-back[1], back[0]]) * _HEAD_WIDTH / 2
        ax.add_patch(Polygon([tip, base + across, base - across], facecolor=colour, linewidth=0, zorder=2))
        curve = np.vstack([curve, base])[::-1]
    ax.plot(*curve.T, "--" if dashed else "-", color=colour, linewidth=0.8 * scale)
    if not text:
        return
    ax.text(
        edge.label.x,
        edge.label.y,
        text,
        size=SMALL_SIZE * scale,
        color=colour,
        ha="center",
        va="center",
        # A dash that touched the number would read as a minus sign.
        bbox={"facecolor": "white", "linewidth": 0, "pad": (3 if dashed else 1) * scale},
        zorder=4,
        parse_math=False,
    )
