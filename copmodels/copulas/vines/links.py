"""The pairs of a vine that have dependence, and the conditional spans that pass between them."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from copmodels.copulas.base import Copula
from copmodels.copulas.rectangles import by_rows, log_pair_probability, rectangle
from copmodels.copulas.vines.structure import Edge, Node, alone
from copmodels.numerics.branches import patch, quiet
from copmodels.numerics.jet import Floats, Real, chain
from copmodels.numerics.roots import invert
from copmodels.numerics.span import Span

# A difference of distribution functions keeps about four digits down to this.
FAINT = 1e-10
GivenInterval = Callable[[Copula, Sequence[Span], Sequence[Real]], Real]
"""Gives the log-odds that a pair's second response is at most a point, given an interval of the first."""


def _given_point(copula: Copula, spans: Sequence[Span], params: Sequence[Real]) -> Real:
    return chain(lambda u, v, *p: copula.conditional([u, v], *p), *(span.upper for span in spans), *params)


def exactly(copula: Copula, spans: Sequence[Span], params: Sequence[Real]) -> Real:
    """Condition on an interval as a likelihood must, keeping its digits in any row."""
    given, end = spans[0]._replace(exact=False), spans[1].upper
    below, above = (
        log_pair_probability(copula, given, side, params)
        for side in (Span(end, end, open_below=True), Span(end, end, open_above=True))
    )
    return below - above


def quickly(copula: Copula, spans: Sequence[Span], params: Sequence[Floats]) -> Floats:
    """Condition on an interval for draws and integrals: roughly, where there is next to no mass."""
    given, end = spans[0]._replace(exact=False), spans[1].upper
    below = rectangle(copula, [given, Span(end, end, open_below=True)], params)
    above = np.exp(given.log_probability()) - below
    is_faint = np.minimum(below, above) < FAINT
    return patch(
        np.log(below / above),
        is_faint,
        lambda u, v, *p: copula.conditional([u, v], *p),
        given.at(0.0),
        end,
        *params,
    )


def _place_given(copula: Copula, given: Span, x: Real, params: Sequence[Real], how: GivenInterval) -> Real:
    cases = [
        (given.exact, partial(_given_point, copula)),
        (np.logical_not(given.exact), partial(how, copula)),
    ]
    return by_rows(cases, [given, Span.point(x)], params)


def conditioned(
    copula: Copula, side: int, spans: Sequence[Span], params: Sequence[Real], how: GivenInterval = exactly
) -> Span:
    """Return the span of a pair's first or second response, given that of the other."""
    turned, values = copula.among([1 - side, side], *params)
    return spans[side].with_ends(lambda end: _place_given(turned, spans[1 - side], end, values, how))


def unconditioned(copula: Copula, side: int, other: Span, level: Floats, params: Sequence[Floats]) -> Floats:
    """Return the place that `conditioned` takes to `level`."""
    turned, values = copula.among([1 - side, side], *params)
    if other.exact is True:
        return turned.conditional_quantile([other.upper], level, *values)

    def place(x: Floats, lower: Floats, upper: Floats, exact: Floats, *values: Floats) -> Floats:
        return _place_given(turned, Span.between(lower, upper, exact > 0), x, values, quickly)

    return invert(place, level, *other.limits(), 1.0 * other.exact, *values, start=level)


class Link(NamedTuple):
    """An edge whose copula has dependence.

    Attributes
    ----------
    numbers : slice
        Its parameters, among the vine's.
    inputs : tuple of Node
        The edge's, or the earlier nodes that equal them because the edges between are independent.
    """

    edge: Edge
    copula: Copula
    numbers: slice
    inputs: tuple[Node, Node]

    @property
    def is_exchangeable(self) -> bool:
        """Whether its copula is the same with the two responses in the other order."""
        return self.copula.among([1, 0], *[0.0] * len(self.copula.parameters))[0] is self.copula

    def side(self, response: int) -> int:
        """Return 0 for its first response, and 1 for its second."""
        return int(response == self.edge.second)


def linked(copulas: Mapping[Edge, Copula]) -> tuple[list[Link], dict[Node, Node]]:
    """Return the links among a vine's edges, and the earlier node that each output of the others equals."""
    links: list[Link] = []
    same: dict[Node, Node] = {}
    start = 0
    for edge, copula in copulas.items():
        first, second = (same.get(node, node) for node in edge.inputs)
        if copula.parameters:
            links.append(
                Link(edge, copula, slice(start, start := start + len(copula.parameters)), (first, second))
            )
        else:
            same |= zip(edge.outputs, (first, second))
    return links, same


def inner(links: Sequence[Link]) -> set[int]:
    """Return the responses through which others depend. Any other has a conditional law in closed form."""
    uses = Counter(node for link in links for node in link.inputs)
    found = {response for (response, _), count in uses.items() if count > 1}
    for link in links:
        first, second = link.edge.outputs
        found |= {other[0] for node, other in ((first, second), (second, first)) if node in uses}
    return found


def without(links: Sequence[Link], dropped: Collection[int]) -> list[Link]:
    """Return the links that remain once all the `dropped` responses that are not `inner` have gone."""
    while outer := {j for link in links for j in link.edge.pair if j in dropped} - inner(links):
        links = [link for link in links if outer.isdisjoint(link.edge.pair)]
    return list(links)


class Conditionals:
    """The span of each response given others, found when it is first needed.

    Parameters
    ----------
    links : sequence of Link
    spans : mapping
        The responses' own, by position.
    params : callable
        Gives the vine's parameters at some positions.
    same : mapping, optional
        As from `linked`.
    cut : callable, optional
        Is applied to the ends of each span that is found.
    """

    def __init__(
        self,
        links: Sequence[Link],
        spans: Mapping[int, Span],
        params: Callable[[slice], Sequence[Real]],
        same: Mapping[Node, Node] | None = None,
        cut: Callable[[Real], Real] = lambda end: end,
    ) -> None:
        self._makers = {node: link for link in links for node in link.edge.outputs}
        self._known = {alone(j): span for j, span in spans.items()}
        self._params, self._same, self._cut = params, same or {}, cut

    @quiet
    def _span(self, node: Node) -> Span:
        node = self._same.get(node, node)
        if node not in self._known:
            link = self._makers[node]
            found = conditioned(
                link.copula, link.side(node[0]), self.of(link.inputs), self._params(link.numbers)
            )
            self._known[node] = found.with_ends(self._cut)
        return self._known[node]

    def of(self, nodes: Sequence[Node]) -> list[Span]:
        """Return the spans of some nodes."""
        return list(map(self._span, nodes))
