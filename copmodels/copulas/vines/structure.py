"""The trees of a regular vine (Bedford and Cooke 2002): which pairs it joins, and given what."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

from copmodels.copulas.base import Pair
from copmodels.errors import InputError

Node = tuple[int, frozenset[int]]
"""A response, given some others."""


def alone(response: int) -> Node:
    """Return the node of a response that is given nothing."""
    return response, frozenset()


class Edge(NamedTuple):
    """Two responses that a copula joins in this order, given some others."""

    first: int
    second: int
    given: frozenset[int] = frozenset()

    @property
    def pair(self) -> Pair:
        return min(self.first, self.second), max(self.first, self.second)

    @property
    def tree(self) -> int:
        """Its tree, counted from one."""
        return len(self.given) + 1

    @property
    def members(self) -> frozenset[int]:
        return self.given | {self.first, self.second}

    @property
    def inputs(self) -> tuple[Node, Node]:
        """What its copula joins."""
        return (self.first, self.given), (self.second, self.given)

    @property
    def outputs(self) -> tuple[Node, Node]:
        """Each of its two responses, given the other too."""
        return (self.first, self.given | {self.second}), (self.second, self.given | {self.first})

    def label(self, names: Sequence[str]) -> str:
        """Return it as users write it, such as ``a,c;b``."""
        groups = (self.first, self.second), sorted(self.given)
        return ";".join(",".join(names[j] for j in group) for group in groups if group)

    def in_order(self) -> "Edge":
        """Return it with the earlier response first."""
        return Edge(*self.pair, self.given)


def nodes_after(tree: Sequence[Edge], dim: int) -> list[Node]:
    """Return the nodes that the next tree may join. The first follows an empty one."""
    return [node for edge in tree for node in edge.outputs] or list(map(alone, range(dim)))


def allowed_edges(nodes: Iterable[Node]) -> list[Edge]:
    """Return the edges that may join some nodes: those of two responses that are given the same others."""
    alike = defaultdict(list)
    for response, given in nodes:
        alike[given].append(response)
    return [Edge(i, j, given) for given, group in alike.items() for i, j in combinations(sorted(group), 2)]


def spanning(edges: Iterable[Edge]) -> list[Edge]:
    """Return the edges, of one tree, that close no cycle with those before them (Kruskal 1956)."""
    kept, roots = [], dict[frozenset[int], frozenset[int]]()

    def root(vertex: frozenset[int]) -> frozenset[int]:
        while vertex in roots:
            vertex = roots[vertex]
        return vertex

    for edge in edges:
        first, second = (root(given | {response}) for response, given in edge.inputs)
        if first != second:
            roots[first] = second
            kept.append(edge)
    return kept


def _require_valid(stated: Sequence[Edge], earlier: Sequence[Edge], names: Sequence[str]) -> None:
    """Refuse the edges of one tree unless they rest on those of the tree before, and close no cycle."""
    nodes = {node for edge in earlier for node in edge.outputs}
    for edge in stated:
        for response, given in (node for node in edge.inputs if edge.given and node not in nodes):
            needed = [Edge(response, j, given - {j}).in_order().label(names) for j in sorted(given)]
            raise InputError(
                f"The pair {edge.label(names)!r} needs {' or '.join(map(repr, needed[:3]))}"
                f"{' or the like' * (len(needed) > 3)} in the tree before it.",
                "State that pair too, as 'independence' if it has no dependence.",
            )
    kept = spanning(stated)
    for edge in (edge for edge in stated if edge not in kept):
        raise InputError(
            f"The pair {edge.label(names)!r} closes a cycle in tree {edge.tree}.",
            "A pair that others already link belongs to a later tree, given the responses between them, as "
            "in {'a,b': ..., 'b,c': ..., 'a,c;b': ...}.",
        )


def completed(stated: Sequence[Edge], names: Sequence[str]) -> list[Edge]:
    """Return an edge for every pair, tree by tree: those stated, and others wherever they leave room."""
    edges: list[Edge] = []
    earlier: list[Edge] = []
    tree: list[Edge] = []
    for number in range(1, len(names)):
        own = [edge for edge in stated if edge.tree == number]
        _require_valid(own, earlier, names)
        earlier, tree = own, spanning([*own, *allowed_edges(nodes_after(tree, len(names)))])
        edges += tree
    return edges


def _split(text: str, separator: str) -> list[str]:
    """Split text where a separator stands outside brackets and quotes."""
    parts, depth, quote = [""], 0, ""
    for letter in text:
        if quote:
            quote = "" if letter == quote else quote
        elif letter in "'\"" and depth:
            quote = letter
        elif letter == separator and not depth:
            parts.append("")
            continue
        else:
            depth += (letter in "([") - (letter in ")]")
        parts[-1] += letter
    return [part.strip() for part in parts]


def read_label(label: object) -> list[str]:
    """Return the two responses of a label such as ``a,c;b``, and then those given."""
    groups = [_split(group, ",") for group in _split(label, ";")] if isinstance(label, str) else []
    names = [name for group in groups for name in group]
    if len(groups) not in (1, 2) or len(groups[0]) != 2 or not all(names) or len(set(names)) < len(names):
        raise InputError(
            f"Cannot read the pair {label!r}.",
            "Write 'a,b' for two different responses, or 'a,d;b,c' for a and d given b and c.",
        )
    return names
