"""The drawing of a vine's trees."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from matplotlib.axes import Axes

from copmodels.copulas import Vine
from copmodels.copulas.vines.structure import Edge
from copmodels.errors import UnsupportedError
from copmodels.fitted.model import FittedModel
from copmodels.predict.dependence import mean_measures
from copmodels.reporting.document.blocks import Figure
from copmodels.reporting.figures.canvas import Canvas
from copmodels.reporting.plotting.lettering import SMALL_SIZE, panel_size, text_width, wrap
from copmodels.reporting.plotting.style import COLOURS, DASHES, GREY, INK, label
from copmodels.reporting.wording import joined, only_if

# The most trees, and the most nodes in all of them, that fit on a page.
MOST_TREES, MOST_NODES = 4, 50
# Inches for each node. The rest are shares of a panel's width.
ROW_HEIGHT, INDENT, DEEPEST, FAMILIES_AT = 0.2, 0.07, 0.4, 0.7
Vertex = frozenset[int]
"""The responses of a node: one in the first tree, and then those of an edge of the tree before."""


class _Row(NamedTuple):
    """A node, how far it is from the root, and the node and edge that it hangs from."""

    vertex: Vertex
    depth: int
    parent: Vertex | None = None
    edge: Edge | None = None


def _rows(edges: Sequence[Edge]) -> list[_Row]:
    """Return a tree's nodes, each after the one that it hangs from, from the node with the most edges."""
    neighbours = defaultdict(list)
    for edge in edges:
        first, second = (given | {response} for response, given in edge.inputs)
        neighbours[first].append((second, edge))
        neighbours[second].append((first, edge))

    def below(row: _Row) -> Iterator[_Row]:
        yield row
        for vertex, edge in neighbours[row.vertex]:
            if vertex != row.parent:
                yield from below(_Row(vertex, row.depth + 1, row.vertex, edge))

    return list(below(_Row(max(neighbours, key=lambda vertex: len(neighbours[vertex])), 0)))


def _draw(
    ax: Axes,
    rows: Sequence[_Row],
    names: Mapping[Vertex, str],
    described: Callable[[Edge], tuple[str, float]],
) -> None:
    indent = min(INDENT, DEEPEST / max(row.depth for row in rows))
    places = {row.vertex: (0.01 + indent * row.depth, y) for y, row in enumerate(rows)}
    width = panel_size(ax)[0]
    ends = (x + text_width(names[vertex], SMALL_SIZE) / width for vertex, (x, _) in places.items())
    column = min(max(ends) + 0.06, FAMILIES_AT)
    write = partial(ax.annotate, textcoords="offset points", size=SMALL_SIZE, va="center", parse_math=False)
    for row in rows:
        x, y = places[row.vertex]
        ax.plot(x, y, "o", color=INK, markersize=4, zorder=3)
        room = (column - x - 0.03) * width
        write(wrap(names[row.vertex], room, SMALL_SIZE, 1), (x, y), (6, 0))
        if row.parent is not None and row.edge is not None:
            (text, tau), (start, top) = described(row.edge), places[row.parent]
            colour = COLOURS[int(tau < 0)] if tau else GREY
            ax.plot([start, start], [top, y], color=GREY, linewidth=0.6)
            ax.plot(
                [start, x],
                [y, y],
                color=colour,
                linewidth=0.8 + 4 * abs(tau),
                linestyle=DASHES[0 if tau else 2],
                solid_capstyle="butt",
            )
            write(text, (column, y), (0, 0), color=colour)
    ax.set(xlim=(0, 1), xticks=[], yticks=[])
    ax.spines[:].set_visible(False)


def trees(model: FittedModel, canvas: Canvas) -> Figure:
    """Draw a vine's first trees, with each edge's family and Kendall's tau."""
    vine = model.spec.copula
    if not isinstance(vine, Vine):
        raise UnsupportedError(f"Only a vine has trees, and the model has the {vine.name} copula.")
    responses, last = (
        list(map(canvas.labels, vine.names)),
        max((link.edge.tree for link in vine.links), default=1),
    )
    count = min(last, MOST_TREES, MOST_NODES // len(responses))
    names = {frozenset([j]): name for j, name in enumerate(responses)}
    names |= {
        edge.members: edge.label(responses).replace(",", ", ").replace(";", "; ") for edge in vine.copulas
    }

    def described(edge: Edge) -> tuple[str, float]:
        if edge.pair not in vine.link_of:
            return "independence", 0.0
        tau = mean_measures(model, edge.pair)["tau"].at(model.coefs[None]).item()
        return f"{vine.copulas[edge].name}, τ = {tau:.2f}".replace("-", "−"), tau

    with canvas.panels(count, columns=1, height=0.6 + ROW_HEIGHT * len(responses)) as (figure, axes):
        for number, ax in enumerate(axes, 1):
            _draw(ax, _rows([edge for edge in vine.copulas if edge.tree == number]), names, described)
            ax.set_ylim(len(responses) - 0.5, -0.5)
            label(ax, title=f"Tree {number}")
    caption = joined(
        "The trees of the vine. Each node is joined to the one that it hangs from by the family beside it.",
        only_if(
            count > 1,
            "The nodes of a later tree are the pairs of the one before. Two of them are joined by the "
            "copula of the responses that they do not share, given those that they do.",
        ),
        only_if(model.spec.likelihood.dependence.varies, "Kendall's tau is averaged over the rows."),
        only_if(count < last, f"The figure shows {count} of the {last} trees that have dependence."),
    )
    return Figure(figure, caption, "The trees of the vine, with the family and tau of each edge.", "vine")
