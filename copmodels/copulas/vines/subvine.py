"""The copula of some of a vine's responses, with the others integrated out."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce

import numpy as np

from copmodels.copulas.base import MAX_DIM, Box, Copula
from copmodels.copulas.elliptical import Independence
from copmodels.copulas.vines.integration import Cells, Known, in_turn, log_mass, product_of, rule_over
from copmodels.copulas.vines.likelihood import log_joined
from copmodels.copulas.vines.links import Link, inner, without
from copmodels.copulas.vines.quantiles import quantile_of_density
from copmodels.margins.places import Places
from copmodels.numerics.branches import quiet
from copmodels.numerics.jet import Floats, Real
from copmodels.numerics.quadrature import Rule
from copmodels.numerics.roots import invert
from copmodels.numerics.span import Span

# A node of a product rule with less weight is left out.
LEAST_WEIGHT = 1e-11


class _Rows:
    """Lays arrays that broadcast together along one row each."""

    def __init__(self, arrays: Sequence[Floats]) -> None:
        self.shape = np.broadcast_shapes(*map(np.shape, arrays))

    def __call__(self, array: Floats) -> np.ndarray:
        return np.reshape(array if np.size(array) == 1 else np.broadcast_to(array, self.shape), (1, -1))

    def back(self, flat: np.ndarray) -> np.ndarray:
        """Return one value, or one for each row, in the arrays' own shape."""
        return np.resize(flat, self.shape)


class Subvine(Copula):
    """The copula of the responses `kept`, in that order. Its parameters are those of the whole vine.

    Parameters
    ----------
    links : sequence of Link
    kept : sequence of int
    cells : mapping
        The margins of the responses with point masses through which others depend, where they are known.
    """

    name = "vine"
    max_dim = MAX_DIM

    def __init__(self, links: Sequence[Link], kept: Sequence[int], cells: Mapping[int, Cells]) -> None:
        self.links, self.kept, self.cells = links, list(kept), cells

    def _links_among(self, responses: Sequence[int]) -> list[Link]:
        return without(self.links, set(range(MAX_DIM)).difference(responses))

    def _whole_links(self, responses: Sequence[int]) -> list[Link] | None:
        """Return the links of some responses, unless others would have to be integrated out."""
        links = self._links_among(responses)
        return links if {j for link in links for j in link.edge.pair} <= set(responses) else None

    def among(self, kept: Sequence[int], *params: Real) -> tuple[Copula, Sequence[Real]]:
        responses = [self.kept[j] for j in kept]
        links = self._links_among(responses)
        if not links:
            return Independence(), []
        if len(links) == 1 and len(responses) == 2:
            (link,) = links
            return link.copula.among(list(map(link.side, responses)), *params[link.numbers])
        return Subvine(links, responses, self.cells), params

    @quiet
    def _log_mass(self, given: Sequence[Floats], limits: Box, params: Sequence[Floats]) -> Floats:
        responses = self.kept[: len(given) + len(limits)]
        points = dict(zip(responses, given))
        if not limits and (links := self._whole_links(responses)) is not None:
            return log_joined(links, {j: Span.point(x) for j, x in points.items()}, params)
        rows = _Rows([*given, *(end for ends in limits for end in ends), *params])
        ranges: dict[int, Places] = {
            j: (rows(low), rows(high)) for j, (low, high) in zip(responses[len(given) :], limits)
        }
        flat = {j: rows(x) for j, x in points.items()}
        found = log_mass(self._links_among(responses), self.cells, flat, ranges, list(map(rows, params)))
        missing = sum(np.where(np.isnan(array), np.nan, 0.0) for array in (*given, *params, *sum(limits, ())))
        return rows.back(found) + missing

    def log_density(self, x: Sequence[Real], *params: Real) -> Real:
        return self._log_mass(x, [], params)

    def box(self, given: Sequence[Floats], limits: Box, *params: Floats) -> Floats:
        known = self._log_mass(given, [], params) if len(given) > 1 else 0.0
        return np.minimum(np.exp(self._log_mass(given, limits, params) - known), 1.0)

    def distribution(self, x: Sequence[Real], *params: Real) -> Real:
        return self.box([], [(-np.inf, end) for end in x], *params)

    def conditional(self, x: Sequence[Real], *params: Real) -> Real:
        *given, last = x
        below, above = (self._log_mass(given, [side], params) for side in ((-np.inf, last), (last, np.inf)))
        return below - above

    @quiet
    def conditional_quantile(self, given: Sequence[Floats], level: Floats, *params: Floats) -> Floats:
        responses = *_, last = self.kept[: len(given) + 1]
        links, points = self._links_among(responses), dict(zip(responses, given))
        between = inner(links)
        if self._whole_links(responses) is not None and last not in between:
            *earlier, turn = in_turn(links, responses)
            known: Known = {}
            for before in earlier:
                known = before.after(Span.point(points[before.response]), known, params)[0]
            return turn.place(level, known, params) + 0.0 * sum(given)
        if last in between and last in self.cells:
            count = len(given)
            return invert(lambda x, *a: self.conditional([*a[:count], x], *a[count:]), level, *given, *params)
        rows = _Rows([*given, *params])
        flat, values = {j: rows(x) for j, x in points.items()}, list(map(rows, params))
        return quantile_of_density(
            lambda x: log_mass(links, self.cells, flat | {last: x}, {}, values),
            level,
            np.arange(np.prod(rows.shape, dtype=int)).reshape(rows.shape),
        )

    def nodes_given(self, count: int, rule: Rule) -> tuple[Callable[..., Floats], np.ndarray]:
        responses = *given, last = self.kept[: count + 1]
        links = self._links_among(responses)
        between = sorted({j for link in links for j in link.edge.pair}.difference(responses))
        turns = in_turn(links, [*given, *between, last])
        order = [turn.response for turn in turns]
        if (
            not between
            or {*order[count:-1]} != {*between}
            or order[-1] != last
            or self.cells.keys() & between
        ):
            return super().nodes_given(count, rule)
        # Each response on the way has a closed law given those before, so no density need be inverted.
        rules = [rule] * len(between) if len(between) <= 2 else [rule_over(len(between))]
        every = reduce(product_of, [*rules, rule])
        kept = every.weights > LEAST_WEIGHT

        @quiet
        def places(points: Sequence[Floats], *params: Floats) -> Floats:
            known: Known = {}
            for turn in turns[:count]:
                known = turn.after(Span.point(points[given.index(turn.response)]), known, params)[0]
            for turn, level in zip(turns[count:], every.nodes[:, kept]):
                x = turn.place(level, known, params)
                if turn.matters:
                    known = turn.after(Span.point(x), known, params)[0]
            return x + 0.0 * sum(points)

        return places, every.weights[kept]
